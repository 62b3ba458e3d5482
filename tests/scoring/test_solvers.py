"""The SVM and logistic solvers where the conformance suite's small problems do not reach."""

from dataclasses import replace

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal

from bidsfibe.scoring.kernels import logistic
from bidsfibe.scoring.kernels.vectorised import decay, decay32, descend, empty_set, join
from bidsfibe.scoring.refit import RefitScorer
from bidsfibe.scoring.registry import model_scorer
from tests.scoring.oracles import oracle
from tests.scoring.problems import make_problem, model_for

SVMS = ["linear-svm", "rbf-svm"]


def assert_sweeps_agree(problem, model, subset, candidates):
    fast, slow = model_scorer(problem, model), oracle(problem, model)

    def answers(scorer):
        added = scorer.additions(subset, np.array(candidates))
        return [scorer.loss(subset), *added, *scorer.removals(subset, np.array(subset[:1]))]

    assert_allclose(answers(fast), answers(slow), rtol=0, atol=fast.tolerance)


def test_exponentials_equal_numpys():
    @njit
    def both(x):
        return [decay(value) for value in x], [decay32(np.float32(value)) for value in x]

    x = np.append(np.linspace(0, 40, 999), 1e9)
    double, single = both(x)
    assert_allclose(double, np.exp(-x), rtol=1e-13, atol=1e-100)
    assert_allclose(single, np.exp(-x), rtol=1e-5, atol=1e-18)
    assert_allclose(single, np.exp(-x), rtol=0, atol=3e-7)


@pytest.mark.parametrize("keep_sum", [False, True])
def test_descent_ends_at_the_minimum_over_the_members_left(keep_sum):
    @njit
    def run(active, hessian, values, keep_sum):
        for size in range(len(values)):
            for other in range(size + 1):
                active.scratch[other] = hessian[size, other]
            join(active, size, size, 0.0)
        return descend(active, len(values), values, keep_sum)

    rng = np.random.default_rng(0)
    root, slope, values = rng.normal(size=(12, 9)), 3 * rng.normal(size=9), np.zeros(9)
    active = empty_set(9, 9)
    active.slope[:], active.lower[:], active.upper[:] = slope, -0.4, 0.4
    size = run(active, root.T @ root, values, keep_sum)
    left = (slope - root.T @ root @ values)[active.members[:size]]
    assert 1 < size < 9
    assert_allclose(left, left.mean() if keep_sum else 0, atol=1e-10)
    assert_array_equal(abs(values[active.members[size:]]), 0.4)
    assert (abs(values.sum()) < 1e-12) == keep_sum


@pytest.mark.parametrize("name", SVMS)
@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_svms_on_many_rows_when_a_strong_column_moves_the_margin(name, n_classes):
    problem = make_problem(n_classes, rows=330, n_folds=2, balance=True)
    assert_sweeps_agree(problem, model_for(name, problem), [1, 4, 5], [0, 6])


@pytest.mark.parametrize("name", SVMS)
@pytest.mark.parametrize("n_classes", [0, 2])
def test_svms_on_noise_and_few_distinct_values(name, n_classes):
    """The best machine is nearly flat, so that most rows tie on the margin."""
    problem = make_problem(n_classes, rows=120, n_folds=2)
    X = np.random.default_rng(1).integers(3, size=problem.X.shape).astype(float)
    problem = replace(problem, X=X, y=problem.y.round())
    assert_sweeps_agree(problem, model_for(name, problem), [1, 4], [0, 6])


@pytest.mark.parametrize("name", [*SVMS, "logistic", "logistic-l1", "naive-bayes"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_more_columns_than_rows(name, n_classes):
    problem = make_problem(n_classes, rows=30, columns=42, n_folds=2)
    assert_sweeps_agree(problem, model_for(name, problem), list(range(1, 41)), [0])


@pytest.mark.parametrize(("name", "C"), [("logistic", 100.0), ("logistic-l1", 3.0)])
def test_logistic_when_a_column_separates_the_classes(name, C):
    problem = make_problem(2, n_folds=2)
    problem.X[:, 6] = 2 * problem.y - 1 + 0.2 * problem.X[:, 6]
    model = model_for(name, problem).with_params(C=C)
    assert_sweeps_agree(problem, model, [1, 4], [6])
    assert_sweeps_agree(problem, model, [6, 4], [0])


def test_a_candidate_that_l1_keeps_at_zero_is_no_gain():
    problem = make_problem(2)
    problem.X[:, 4] *= 1e-3
    scorer = model_scorer(problem, model_for("logistic-l1", problem))
    added = scorer.additions([0, 1], np.array([4, 2]))
    assert added[0] == pytest.approx(scorer.loss([0, 1]), abs=1e-15)
    assert abs(added[1] - added[0]) > 1e-4


def test_wide_l2_fits_are_left_to_scikit_learn():
    columns = range(logistic.MAX_DENSE_WEIGHTS + 1)
    problem = make_problem(2, rows=2 * len(columns), columns=len(columns))
    model = model_for("logistic", problem)
    assert model_scorer(problem, model).loss(columns) == RefitScorer(problem, model).loss(columns)


def test_a_kernel_too_large_for_memory_is_refitted():
    problem = make_problem(rows=12_000)
    assert isinstance(model_scorer(problem, model_for("rbf-svm", problem)), RefitScorer)
