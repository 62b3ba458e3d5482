"""The Cox scorer and final model against lifelines."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from bidsfibe.models.catalogue import resolve_models
from bidsfibe.models.metrics import get_metric
from bidsfibe.models.survival import (
    expected_events,
    partial_likelihood,
    signed_times,
    times_and_events,
    with_entries,
)
from bidsfibe.scoring.kernels.cox import CoxRegression
from bidsfibe.scoring.kernels.estimators import fit_final
from bidsfibe.scoring.refit import RefitScorer
from bidsfibe.scoring.registry import model_scorer
from tests.scoring.problems import make_problem
from tests.scoring.test_conformance import OTHERS, SHARED, SUBSET, answers

pytestmark = pytest.mark.filterwarnings("ignore:::lifelines")
[COX] = resolve_models("cox", "survival")


def survival_problem(resolution=0.25, **fields):
    """Times are rounded, so that many are tied and some are 0."""
    problem, rng = make_problem(**fields), np.random.default_rng(1)
    event_time = rng.exponential(np.exp(-problem.y))
    last_visit = rng.exponential(3, len(event_time))
    time = (np.minimum(event_time, last_visit) / resolution).round() * resolution
    y = signed_times(time, event_time <= last_visit)
    return replace(problem, y=y, metric=get_metric("partial-likelihood", "survival"))


def lifelines_fit(X, y, alpha):
    """lifelines penalises the mean likelihood, and the coefficients of standardised columns."""
    time, event = times_and_events(y)
    fitter = CoxPHFitter(penalizer=alpha / len(y) / X.var(axis=0, ddof=1))
    table = pd.DataFrame(X).add_prefix("x").assign(time=time, event=event)
    options = {"precision": 1e-11, "r_precision": 1e-14}
    return fitter.fit(table, "time", "event", fit_options=options)


def lifelines_loss(problem, subset):
    losses = []
    for train, test in problem.folds:
        X, (time, event) = problem.X[:, subset], times_and_events(problem.y[test])
        held_out = pd.DataFrame(X[test]).add_prefix("x").assign(time=time, event=event)
        losses.append(-lifelines_fit(X[train], problem.y[train], 1.0).score(held_out))
    return np.mean(losses)


@pytest.mark.parametrize("resolution", [1e-9, 0.25, 2.0])
@pytest.mark.parametrize(("rows", "columns", "alpha"), [(48, 8, 1.0), (20, 30, 10.0)])
def test_coefficients_equal_lifelines(resolution, rows, columns, alpha):
    problem = survival_problem(resolution, rows=rows, columns=columns)
    X = problem.X * np.linspace(0.5, 2, columns) + 3
    expected = lifelines_fit(X, problem.y, alpha).params_
    assert_allclose(CoxRegression(alpha).fit(X, problem.y).coef_, expected, atol=1e-5)


def test_sweeps_equal_a_loop_of_lifelines_fits():
    problem = survival_problem()
    scorer = model_scorer(problem, COX)
    losses = [*scorer.additions(SUBSET, OTHERS[:2]), *scorer.removals(SUBSET, np.array([0]))]
    expected = [lifelines_loss(problem, s) for s in ([*SUBSET, 1], [*SUBSET, 3], [2, 5])]
    assert_allclose(losses, expected, rtol=0, atol=scorer.tolerance)


def outliers(problem):
    return replace(problem, X=np.exp(2 * problem.X) / 10)


def perfect_order(problem):
    return replace(problem, y=np.exp(-problem.X[:, 1]))


def one_event(problem):
    """The first fold trains on no event, and the others test none."""
    y = -1 - np.abs(problem.y)
    y[problem.folds[0][1][0]] = 0.5
    return replace(problem, y=y)


@pytest.mark.parametrize("case", [*SHARED, outliers, perfect_order, one_event])
def test_sweeps_equal_refitting_whatever_was_asked_before(case):
    problem = case(survival_problem())
    scorer = model_scorer(problem, COX)
    first = answers(scorer)
    assert_allclose(first, answers(RefitScorer(problem, COX)), atol=scorer.tolerance, rtol=1e-4)
    assert np.isfinite(first).all()
    assert_array_equal(answers(scorer), first)


def test_the_fit_is_the_optimum_when_times_are_in_perfect_order():
    problem = perfect_order(survival_problem())
    X = problem.X[np.argsort(problem.y)]
    coef = CoxRegression(0.01).fit(X, np.sort(problem.y)).coef_
    risk = X @ coef
    means = [np.exp(risk[at:] - logsumexp(risk[at:])) @ X[at:] for at in range(len(X))]
    assert_allclose((X - means).sum(axis=0), 0.01 * coef, atol=1e-5)


def test_tuning_losses_equal_refitting():
    problem, variants = survival_problem(), COX.variants(0)
    expected = RefitScorer(problem, COX).variant_losses(variants, SUBSET)
    assert_allclose(model_scorer(problem, COX).variant_losses(variants, SUBSET), expected, 1e-6)


def test_late_entry_gives_the_coefficients_and_likelihood_of_lifelines():
    rng = np.random.default_rng(0)
    X, entry, event = rng.normal(size=(150, 3)), rng.integers(6, size=150), rng.random(150) < 0.7
    time = entry + np.ceil(rng.exponential(4 * np.exp(X[:, 0])))
    table = pd.DataFrame(X).add_prefix("x").assign(time=time, event=event, entry=entry)
    fitted = CoxPHFitter().fit(table, "time", "event", entry_col="entry")
    y = with_entries(signed_times(time, event), 1.0 * entry, np.zeros(150, dtype=bool))
    coef = CoxRegression(1e-9).fit(X, y).coef_
    assert_allclose(coef, fitted.params_, atol=1e-4)
    assert -150 * partial_likelihood(y, X @ coef) == pytest.approx(fitted.log_likelihood_)


def test_without_ties_the_final_model_and_its_baseline_hazard_equal_lifelines():
    problem = survival_problem()
    apart = np.copysign(np.linspace(1e-4, 1e-3, len(problem.y)), problem.y)
    problem = replace(problem, y=problem.y + apart)
    fitted = lifelines_fit(problem.X, problem.y, 1.0)
    risk = fit_final(problem, [COX], np.arange(8)).predict(problem.X)
    until = np.sort(np.abs(problem.y))[24]
    _, baseline = expected_events(problem.y, risk, until=until)
    table = pd.DataFrame(problem.X).add_prefix("x")
    expected = fitted.predict_survival_function(table, times=[until]).iloc[0]
    assert_allclose(np.exp(-baseline * np.exp(risk)), expected, atol=1e-5)


def test_models_of_several_subsets_are_averaged_into_one():
    problem, subsets = survival_problem(), [np.array([0, 1]), np.array([1, 2]), np.arange(0)]
    expected = np.zeros(3)
    for columns in subsets[:2]:
        expected[columns] += lifelines_fit(problem.X[:, columns], problem.y, 1.0).params_ / 3
    assert_allclose(fit_final(problem, [COX] * 3, np.arange(3), subsets).coef_, expected, atol=1e-5)
