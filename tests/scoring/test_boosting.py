"""Boosting and SGD against their libraries: exactly, wherever chance can be held equal."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bidsfibe.scoring.refit import RefitScorer
from bidsfibe.scoring.registry import model_scorer
from tests.scoring.problems import make_problem, model_for
from tests.scoring.test_conformance import rare_class

COLUMNS = np.array([2, 0, 1])
TREES = ["gradient-boosting", "xgboost", "adaboost-tree"]


def shortened(name, problem, depth=None, **params):
    model = model_for(name, problem)
    if depth:
        params["estimator__max_depth" if name == "adaboost-tree" else "max_depth"] = depth
    if "n_estimators" in model.params:
        params["n_estimators"] = min(model.params["n_estimators"], 15)
    return model.with_params(**params)


def ours(problem, model):
    """The scorer, with the bootstraps that scikit-learn's AdaBoost would draw."""
    scorer = model_scorer(problem, model)

    def draws(n_rows):
        rng, stages = np.random.RandomState(problem.seed), []
        for _ in range(model.params["n_estimators"]):
            if model.name == "adaboost-tree":
                rng.randint(np.iinfo(np.int32).max)  # the tree's own seed
            stages.append(rng.random_sample(n_rows))
        return np.array(stages)

    scorer.draws = draws
    return scorer


@pytest.mark.parametrize("name", TREES)
@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize(("depth", "columns"), [(3, [0]), (1, [2, 0, 1])])
def test_boosted_trees_without_ties_are_the_librarys(name, n_classes, depth, columns):
    problem = make_problem(n_classes, rows=120, balance=True)
    problem.X[:, 1] = problem.X[:, 1].round(1)
    model, columns = shortened(name, problem, depth), np.array(columns)
    expected = RefitScorer(problem, model).outputs(0, columns)
    assert_allclose(ours(problem, model).outputs(0, columns), expected, atol=2e-6)


@pytest.mark.parametrize("name", TREES)
def test_deep_trees_on_several_columns_differ_only_where_columns_tie(name):
    problem = make_problem(rows=300)
    model = shortened(name, problem, 3)
    gaps = ours(problem, model).outputs(0, COLUMNS) - RefitScorer(problem, model).outputs(
        0, COLUMNS
    )
    assert np.mean(abs(gaps) < 2e-6) > 0.8


@pytest.mark.parametrize("name", [*TREES, "adaboost-svm"])
def test_a_class_that_the_training_rows_lack_gets_nothing(name):
    problem = rare_class(make_problem(3, rows=120, balance=True))
    model = shortened(name, problem, 1 if name in TREES else None)
    expected = RefitScorer(problem, model).outputs(0, COLUMNS)
    assert not expected[:, 1].any()
    assert_allclose(ours(problem, model).outputs(0, COLUMNS), expected, atol=2e-6)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_boosted_machines_are_scikit_learns(n_classes):
    problem = make_problem(n_classes, rows=120, balance=True)
    # A solver's last digits can move a row in or out of a bootstrap, and then the stages part.
    model = model_for("adaboost-svm", problem).with_params(n_estimators=10 if n_classes else 3)
    expected = RefitScorer(problem, model).outputs(0, COLUMNS)
    assert_allclose(ours(problem, model).outputs(0, COLUMNS), expected, atol=3e-3)


@pytest.mark.parametrize("name", ["gradient-boosting", "xgboost"])
def test_subsampled_boosting_agrees_on_average(name):
    problem = make_problem(rows=90)
    model = shortened(name, problem, 2, subsample=0.6)
    seeded = [replace(problem, seed=seed) for seed in range(30)]
    theirs = np.array([RefitScorer(each, model).outputs(0, COLUMNS) for each in seeded])
    mine = np.array([model_scorer(each, model).outputs(0, COLUMNS) for each in seeded])
    by_chance = 2 * theirs.var(axis=0).mean() / len(seeded)
    assert np.mean((mine.mean(axis=0) - theirs.mean(axis=0)) ** 2) < 2 * by_chance
    assert mine.var(axis=0).mean() == pytest.approx(theirs.var(axis=0).mean(), rel=0.3)


def test_xgboost_on_more_rows_than_it_has_bins_has_nearly_the_same_loss():
    problem = make_problem(rows=1500)
    model = model_for("xgboost", problem)
    expected = RefitScorer(problem, model).loss(COLUMNS)
    assert model_scorer(problem, model).loss(COLUMNS) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0.01, 0.15), (0.3, 0.5), (0.001, 0.0)])
def test_sgd_in_a_fixed_order_is_scikit_learns(n_classes, alpha, l1_ratio):
    problem = make_problem(n_classes, rows=120, balance=True)
    model = model_for("sgd", problem).with_params(alpha=alpha, l1_ratio=l1_ratio)
    scorer = model_scorer(problem, model)
    scorer.orders = lambda n_rows: [np.arange(n_rows)] * 1000
    expected = RefitScorer(problem, model.with_params(shuffle=False)).outputs(0, COLUMNS)
    assert_allclose(scorer.outputs(0, COLUMNS), expected, atol=1e-8)


@pytest.mark.parametrize("seed", range(30))
def test_a_set_has_one_loss_however_it_is_reached(seed):
    rng = np.random.default_rng(seed)
    n_classes, rows = int(rng.choice([0, 2, 3])), int(rng.choice([15, 40, 90]))
    problem = make_problem(n_classes, rows, seed=seed, balance=bool(seed % 2))
    problem.X[:, 6], problem.X[:, 7] = 1.0, problem.X[:, 7] > 0.5
    scorer = model_scorer(problem, shortened([*TREES, "sgd"][seed % 4], problem))
    order, size = rng.permutation(8), rng.integers(1, 6)
    subset, others = list(order[:size]), order[size:]
    added = [scorer.loss([other, *subset]) for other in others]
    assert_allclose(scorer.additions(subset, others), added, rtol=1e-9)
    removed = [scorer.loss(sorted(set(subset) - {member})) for member in subset]
    assert_allclose(scorer.removals(subset, order[:size]), removed, rtol=1e-9)


def test_boosted_machines_are_swept_as_they_are_fitted_alone():
    problem = make_problem(2, rows=90)
    scorer = model_scorer(problem, model_for("adaboost-svm", problem))
    assert scorer.additions([0, 1], np.array([5, 2]))[1] == pytest.approx(scorer.loss([0, 1, 2]))
    assert scorer.removals([0, 5, 1], np.array([5]))[0] == pytest.approx(scorer.loss([0, 1]))
