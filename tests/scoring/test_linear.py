"""The linear scorers beyond the conformance suite: long, wide and dependent subsets."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bidsfibe.scoring.kernels.linear import axes, lasso, moments
from bidsfibe.scoring.kernels.logistic import _sweep as logistic_sweep
from bidsfibe.scoring.kernels.penalty import ridge_fit
from bidsfibe.scoring.kernels.problem import Problem
from bidsfibe.scoring.refit import RefitScorer
from bidsfibe.scoring.registry import model_scorer
from tests.scoring.problems import make_problem, model_for


def both(problem, name, **exact):
    model = model_for(name, problem)
    return model_scorer(problem, model), RefitScorer(problem, model.with_params(**exact))


def assert_sweeps_agree(fast, slow, subset, outside):
    members = np.array(subset[:: max(1, len(subset) // 3)], dtype=np.intp)
    close = {"rtol": 1e-10, "atol": fast.tolerance}  # an untuned Lars can lose 1e14
    assert_allclose(fast.loss(subset), slow.loss(subset), **close)
    assert_allclose(fast.additions(subset, outside), slow.additions(subset, outside), **close)
    assert_allclose(fast.removals(subset, members), slow.removals(subset, members), **close)


@pytest.mark.parametrize(
    ("n_classes", "metric"), [(0, "mae"), (0, "pearson"), (2, "brier"), (3, "auc")]
)
@pytest.mark.parametrize("tall", [False, True])
def test_ridge_along_a_random_walk(n_classes, metric, tall, monkeypatch):
    monkeypatch.setattr(axes, "TALL", 0 if tall else np.inf)
    monkeypatch.setattr(moments, "CACHE_BYTES", 2**16)
    monkeypatch.setattr("bidsfibe.scoring.scorer.BATCH_VALUES", 100)
    problem = make_problem(n_classes, columns=160, metric=metric, balance=True)
    fast, slow = both(problem, "ridge")
    order = np.random.default_rng(0).permutation(160).tolist()
    for subset in (order[:20], order[:70], order[:9] + order[10:30], order[:150]):
        outside = np.array(order[-3:])
        assert_sweeps_agree(fast, slow, subset, outside)
        fresh = model_scorer(problem, fast.model)
        assert_array_equal(fast.additions(subset, outside), fresh.additions(subset, outside))


def test_ridge_on_a_long_subset_with_still_more_rows():
    problem = make_problem(3, rows=240, columns=135, balance=True)
    assert_sweeps_agree(*both(problem, "ridge"), list(range(132, 0, -1)), np.array([0, 134]))


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("rows", [40, 150])
def test_ridge_on_raw_volumes(rows, large, monkeypatch):
    monkeypatch.setattr(Problem, "is_large", large)
    problem = make_problem(rows=rows, columns=20)
    problem.X[:] = 15_000 + 2_000 * problem.X
    problem.y[:] = 1_000 + problem.y
    assert_sweeps_agree(*both(problem, "ridge"), [2, 0, 5], np.array([1, 3]))


@pytest.mark.parametrize("columns", [20, 200])
def test_a_ridge_fit_loses_no_digits_to_a_large_mean(columns):
    X, ones = np.random.default_rng(0).normal(size=(60, columns)), np.ones(60)
    X[:, 0] = 0
    expected, _ = ridge_fit(X, X[:, 1:2], ones, 0.01)
    moved, _ = ridge_fit(X + 2.0**40 * (np.arange(columns) == 0), X[:, 1:2], ones, 0.01)
    assert_allclose(moved, expected, atol=1e-9)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("name", ["ridge", "elastic-net"])
def test_any_size_and_folds_that_overlap_or_repeat_rows(name, seed, monkeypatch):
    monkeypatch.setattr(lasso, "WIDE", 0)
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(20, 2 * axes.TALL), rng.integers(9, 100)
    orders = [rng.permutation(rows) for _ in range(rng.integers(1, 7))]
    folds = [(rng.choice(order[7:], rows - 9), order[: rng.integers(1, 8)]) for order in orders]
    problem = replace(make_problem(rows=rows, columns=columns, seed=seed), folds=folds)
    fast, slow = both(problem, name, **({} if name == "ridge" else {"tol": 1e-10}))
    subset, variants = [columns - 1, 0, 3], fast.model.variants(0)[:3]
    assert fast.best_variant(variants, subset)[1] == pytest.approx(
        slow.variant_losses(variants, subset).min(), rel=1e-3
    )
    if name == "ridge":
        assert_sweeps_agree(fast, slow, subset, np.array([1, columns - 2]))


@pytest.mark.parametrize("balance", [False, True])
@pytest.mark.parametrize("rows", [60, 240])
def test_ridge_on_many_columns_agrees_with_refitting(rows, balance):
    problem = replace(make_problem(3, rows=rows, columns=140), balance=balance)
    fast, slow = both(problem, "ridge")
    assert fast.loss(range(140)) == pytest.approx(slow.loss(range(140)), rel=1e-8)


def test_a_gram_row_has_the_same_bits_in_any_batch(monkeypatch):
    monkeypatch.setattr(moments, "TILE", 16)
    problem = make_problem(rows=43, columns=37)
    alone, together = moments.Gram(problem), moments.Gram(problem)
    together.expected = list(range(37))
    for column in (30, 2, 11, 36):
        assert_array_equal(together.row(column), alone.row(column))
    centred = problem.X[problem.folds[1][0]] - problem.X[problem.folds[1][0]].mean(axis=0)
    assert_allclose(alone.row(2)[1], centred[:, 2] @ centred, atol=1e-10)


@pytest.mark.parametrize(
    ("name", "n_classes", "is_large"),
    [("lasso", 0, False), ("lasso", 0, True), ("logistic", 2, False)],
)
def test_wide_tuning_goes_on_where_the_loss_first_rises(name, n_classes, is_large, monkeypatch):
    """A contrast of columns that share a factor shows only under a weak penalty."""
    monkeypatch.setattr("bidsfibe.scoring.kernels.problem.Problem.is_large", is_large)
    rose = 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(50, 1)) + 0.2 * rng.normal(size=(50, 150))
        y = X[:, :4].sum(axis=1) - X[:, 4:8].sum(axis=1)
        problem = make_problem(n_classes, rows=50, columns=150, n_folds=5)
        problem = replace(problem, X=X, y=(y > 0) * 1 if n_classes else y / y.std())
        scorer = model_scorer(problem, model_for(name, problem))
        variants = scorer.model.variants(0)
        losses = scorer.variant_losses(variants, range(150))
        rose += losses[1] > losses[0] > losses.min()
        assert scorer.best_variant(variants, range(150))[0] == variants[losses.argmin()]
    assert rose


@pytest.mark.parametrize("name", ["lasso", "elastic-net", "lars"])
@pytest.mark.parametrize(("seed", "size"), [(0, 12), (1, 20), (2, 28), (3, 50)])
def test_paths_where_columns_leave_and_outnumber_the_rows(name, seed, size):
    problem = make_problem(columns=56, seed=seed)
    exact = {} if name == "lars" else {"tol": 1e-12, "max_iter": 10**6}
    fast, slow = both(problem, name, **exact)
    assert_sweeps_agree(fast, slow, list(range(size)), np.arange(52, 56))


@pytest.mark.parametrize("rows", [30, 90])
def test_wide_subsets_agree_to_the_tolerance_of_coordinate_descent(rows, monkeypatch):
    problem = make_problem(rows=rows, columns=30)
    scorer = model_scorer(problem, model_for("elastic-net", problem))
    variants = scorer.model.variants(0)
    exact = scorer.variant_losses(variants, range(30))
    monkeypatch.setattr(lasso, "WIDE", 10)
    monkeypatch.setattr(lasso, "ENTRANTS", 2)
    assert_allclose(scorer.variant_losses(variants, range(30)), exact, rtol=0.01)
    best, loss = scorer.best_variant(variants, range(30))
    assert (best, loss) == (variants[exact.argmin()], pytest.approx(exact.min(), rel=1e-4))


@pytest.mark.parametrize(("n_classes", "metric"), [(0, "mae"), (0, "mse"), (3, "brier")])
@pytest.mark.parametrize("rows", [45, 130])
def test_looking_ahead_gives_the_bits_of_one_sweep_at_a_time(n_classes, metric, rows):
    problem = make_problem(
        n_classes, rows=rows, columns=72, metric=metric, y_scale=3.0 ** (not n_classes)
    )
    problem.X[:, 9] = problem.X[:, 0]
    ahead, plain = (model_scorer(problem, model_for("ridge", problem)) for _ in range(2))
    subset = [5]
    while len(subset) < 72:
        for feature, loss in ahead.look_ahead(subset, 50, plain.loss(subset), 3):
            outside = np.setdiff1d(np.arange(72), subset)
            losses = plain.additions(subset, outside)
            assert (feature, loss) == (outside[losses.argmin()], losses.min())
            subset.append(feature)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("columns", [6, 90])
def test_a_path_of_logistic_penalties_matches_separate_fits(n_classes, columns):
    problem = make_problem(n_classes, columns=columns, balance=True)
    fast, slow = both(problem, "logistic", tol=1e-10)
    for subset in ([0, 1], range(columns)):
        fast.loss(subset)
    assert len(logistic_sweep.signatures) == 1  # Each takes seconds to compile.
    expected = slow.variant_losses(slow.model.variants(0), range(columns))
    assert_allclose(
        fast.variant_losses(fast.model.variants(0), range(columns)), expected, atol=2e-5
    )


@pytest.mark.parametrize("rows", [40, 150, 500])
def test_stopping_at_the_first_rise_finds_the_best_logistic_penalty(rows):
    problem = make_problem(2, rows=rows, columns=130)
    scorer = model_scorer(problem, model_for("logistic", problem))
    variants = scorer.model.variants(0)
    losses = scorer.variant_losses(variants, range(130))
    expected = variants[losses.argmin()], pytest.approx(losses.min(), abs=1e-6)
    assert scorer.best_variant(variants, range(130)) == expected
