"""Racing scores few candidates, scores them exactly, and finds what a linear screen would miss."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bidsfibe import FIBE, FVS
from bidsfibe.models.catalogue import resolve_models
from bidsfibe.models.metrics import get_metric
from bidsfibe.models.survival import signed_times
from bidsfibe.scoring import racing
from bidsfibe.scoring.kernels.kernel_ridge import LandmarkScorer
from bidsfibe.scoring.kernels.linear import moments
from bidsfibe.scoring.refit import RefitScorer
from bidsfibe.scoring.registry import make_scorer
from bidsfibe.selection import fvs
from bidsfibe.selection.training import Training
from bidsfibe.tasks.regression import Regression
from tests.scoring.problems import make_problem, task_of


def both(problem, name):
    models = resolve_models(name, "survival" if name == "cox" else task_of(problem.n_classes))
    assert racing.races(problem, models)
    return racing.racing(make_scorer(problem, models), problem, models), make_scorer(
        problem, models
    )


def assert_same_winner(problem, name, subset, winner):
    raced, exact = both(problem, name)
    candidates = np.setdiff1d(np.arange(problem.n_features), subset)
    losses = raced.additions(subset, candidates)
    scored = np.isfinite(losses)
    assert scored.sum() == racing.MIN_FINALISTS
    assert candidates[losses.argmin()] == winner
    assert_allclose(losses[scored], exact.additions(subset, candidates[scored]), atol=1e-12)


@pytest.mark.parametrize("n_classes", [0, 2])
@pytest.mark.parametrize("name", ["forest", "xgboost", "rbf-svm"])
def test_an_interaction_is_found(name, n_classes):
    problem = make_problem(n_classes, rows=750 if name == "rbf-svm" else 300, columns=30)
    X = np.random.default_rng(0).normal(size=problem.X.shape)
    y = X[:, 0] * X[:, 27]
    assert_same_winner(replace(problem, X=X, y=(y > 0) * 1 if n_classes else y), name, [0], 27)


@pytest.mark.parametrize(
    ("name", "n_classes"), [("ridge", 0), ("ridge", 3), ("elastic-net", 0), ("logistic", 2)]
)
def test_linear_models_race_only_on_large_tables(name, n_classes, monkeypatch):
    problem = make_problem(n_classes, rows=600, columns=120)
    assert not racing.races(problem, resolve_models(name, task_of(n_classes)))
    monkeypatch.setattr("bidsfibe.scoring.kernels.problem._MANY_VALUES", problem.X.size)
    monkeypatch.setattr(moments, "TRANSPOSED_BYTES", 0)
    assert_same_winner(problem, name, [0], 1)


def test_cox_races_on_large_tables(monkeypatch):
    problem, rng = make_problem(rows=600, columns=120), np.random.default_rng(0)
    times = rng.exponential(np.exp(-problem.X[:, 0] - problem.X[:, 70] / 2))
    y = signed_times(np.minimum(times, 1.0), times <= 1)
    problem = replace(problem, y=y, metric=get_metric("partial-likelihood", "survival"))
    assert not racing.races(problem, resolve_models("cox", "survival"))
    monkeypatch.setattr("bidsfibe.scoring.kernels.problem._MANY_VALUES", problem.X.size)
    assert_same_winner(problem, "cox", [0], 70)


@pytest.mark.parametrize("name", ["kernel-ridge", "gaussian-process"])
def test_with_every_row_a_landmark_the_stand_in_is_the_model(name):
    problem = make_problem(rows=36, n_folds=2)
    for train, _ in problem.folds:
        problem.y[train] -= problem.y[train].mean()  # These models have no intercept.
    model, candidates = resolve_models(name, "regression")[0], np.arange(2, 8)
    expected = RefitScorer(problem, model).additions([0, 1], candidates)
    assert_allclose(LandmarkScorer(problem, model).additions([0, 1], candidates), expected, 1e-3)


def test_a_categorical_feature_is_always_scored():
    blocks = (*np.arange(30)[:, None], np.array([30, 31]))
    raced, exact = both(make_problem(columns=32, blocks=blocks), "sgd")
    assert raced.additions([0], np.arange(1, 31))[-1] == exact.loss([0, 30])


@pytest.mark.parametrize(
    ("selector", "races"),
    [
        (FVS(), True),
        (FVS(exhaustive=True), False),
        (FIBE(), True),
        (FIBE(exhaustive=True), False),
        (FIBE(step="first"), False),
    ],
)
def test_a_selection_says_whether_it_raced(selector, races, monkeypatch):
    problem, seen = make_problem(columns=20), []
    monkeypatch.setattr(type(selector), "_publish", lambda _, selection: seen.append(selection))
    selector.set_params(model="sgd", tune=False, cv=2, max_features=2).fit(problem.X, problem.y)
    assert seen[0].raced == races


def test_a_large_table_ranks_its_models_on_a_sample_and_selects_on_all_rows(monkeypatch):
    problem = make_problem(rows=600, columns=40)
    monkeypatch.setattr("bidsfibe.scoring.kernels.problem._MANY_VALUES", 1000)
    monkeypatch.setattr(fvs, "_RANKING_ROWS", 200)
    raced, full = (FVS(exhaustive=flag).fit(problem.X, problem.y) for flag in (False, True))
    assert raced.selected_[:3] == full.selected_[:3] == [0, 1, 2]
    assert min(raced.model_ranking_.values()) != min(full.model_ranking_.values())
    assert raced.history_["loss"][2] == pytest.approx(full.history_["loss"][2], rel=0.01)


@pytest.mark.parametrize(("model", "n_rows"), [("linear", 1000), (["ridge", "forest"], 1500)])
def test_only_linear_models_are_ranked_on_fewer_rows_of_a_wide_table(model, n_rows):
    rng, task = np.random.default_rng(0), Regression()
    training = Training(rng.random((1500, 2000)), np.arange(2000), rng.random(1500), task)
    selector = FVS(model=model).checked(task)
    assert len(selector._ranking_rows(lambda: training, selector.models(task)).y) == n_rows
