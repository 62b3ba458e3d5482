"""Every registered fast scorer against refitting scikit-learn's estimator."""

from dataclasses import replace
from pkgutil import resolve_name

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bidsfibe.models.recipes import RECIPES
from bidsfibe.scoring.registry import FAST_SCORERS, model_scorer
from tests.scoring.oracles import oracle
from tests.scoring.problems import make_problem, model_for

SUBSET = [2, 0, 5]
OTHERS = np.array([1, 3, 4, 6])


def plain(problem):
    return problem


def degenerate(problem):
    """Column 3 copies a member, 4 is constant, and 6 is a sum of members."""
    X = problem.X.copy()
    X[:, 3], X[:, 4], X[:, 6] = X[:, 0], 0.0, 0.6 * X[:, 0] - 0.3 * X[:, 2]
    return replace(problem, X=X)


def degenerate_members(problem):
    X = problem.X.copy()
    X[:, 5], X[:, 2] = X[:, 0], 1.0
    return replace(problem, X=X)


def tied_values(problem):
    return replace(problem, X=problem.X.round())


def unstandardised(problem):
    return replace(problem, X=problem.X * np.linspace(0.5, 2, 8) + np.arange(8) / 2)


def blocks(problem):
    groups = ([0, 7], [1], [2], [3, 8], [4], [5], [6])
    X = np.column_stack([problem.X, problem.X[:, 1] > 0])
    return replace(problem, X=X, blocks=tuple(map(np.array, groups)))


def overlapping_folds(problem):
    orders = [np.random.default_rng(seed).permutation(len(problem.y)) for seed in range(2)]
    return replace(
        problem, folds=[(orders[0][:30], orders[0][30:41]), (orders[1][:35], orders[1][35:])]
    )


def target_units(problem):
    metric = make_problem(metric="mae").metric
    return replace(problem, metric=metric, y_offset=40.0, y_scale=1.5)


def balanced(problem):
    return replace(problem, balance=True)


def rare_class(problem):
    """Class 1 is missing from the training rows of the first fold."""
    y = np.where(problem.y == 1, 0, problem.y)
    y[problem.folds[0][1][:2]] = 1
    return replace(problem, y=y)


def rare_class_balanced(problem):
    return balanced(rare_class(problem))


SHARED = [
    plain,
    degenerate,
    degenerate_members,
    tied_values,
    unstandardised,
    blocks,
    overlapping_folds,
]
CASES = {
    0: [*SHARED, target_units],
    2: [*SHARED, balanced, rare_class],
    3: [plain, degenerate, balanced, rare_class_balanced],
}
SCORERS = [
    (name, n_classes)
    for name in FAST_SCORERS
    for n_classes in CASES
    if ("classification" if n_classes else "regression") in RECIPES[name]
]
EXACT = [pair for pair in SCORERS if not resolve_name(FAST_SCORERS[pair[0]]).own_random_stream]


def with_cases(scorers):
    return [(name, n_classes, case) for name, n_classes in scorers for case in CASES[n_classes]]


def answers(scorer):
    return np.concatenate(
        [
            [scorer.loss([]), scorer.loss(SUBSET)],
            scorer.additions([], OTHERS[:3]),
            scorer.additions(SUBSET, OTHERS),
            scorer.removals(SUBSET, np.array([0, 5, 2])),
            scorer.removals([1], np.array([1])),
        ]
    )


@pytest.mark.parametrize(("name", "n_classes", "case"), with_cases(EXACT))
def test_losses_equal_refitting(name, n_classes, case):
    problem = case(make_problem(n_classes))
    model = model_for(name, problem)
    fast = model_scorer(problem, model)
    if name == "lasso-lars" and case in (degenerate, degenerate_members):
        # Given copies of a column, LassoLars can miss the optimum that Lasso finds.
        model = model_for("lasso", problem)
    assert_allclose(answers(fast), answers(oracle(problem, model)), rtol=0, atol=fast.tolerance)


@pytest.mark.parametrize(("name", "n_classes"), EXACT)
def test_tuning_losses_equal_refitting(name, n_classes):
    problem = make_problem(n_classes)
    model = model_for(name, problem)
    variants = model.variants(0)
    variants = [variants[0], variants[len(variants) // 2], variants[-1]]
    fast = model_scorer(problem, model)
    expected = [oracle(problem, variant).loss(SUBSET) for variant in variants]
    assert_allclose(fast.variant_losses(variants, SUBSET), expected, rtol=0, atol=fast.tolerance)


@pytest.mark.parametrize(("name", "n_classes", "case"), with_cases(SCORERS))
def test_answers_are_finite_and_depend_on_the_arguments_alone(name, n_classes, case):
    problem = case(make_problem(n_classes))
    model = model_for(name, problem)
    expected = answers(model_scorer(problem, model))
    used = model_scorer(problem, model)
    used.additions([2, 0, 5, 1], np.array([3, 6]))
    used.removals([2, 6, 1], np.array([6]))
    after_others = used.additions(SUBSET, OTHERS)
    assert np.isfinite(expected).all()
    assert_array_equal(after_others, expected[5:9])
    assert_array_equal(answers(used), expected)


@pytest.mark.parametrize(("name", "n_classes"), SCORERS)
def test_other_settings_share_no_stale_state(name, n_classes):
    problem = make_problem(n_classes)
    model = model_for(name, problem)
    variant = model.variants(0)[1]
    first = model_scorer(problem, model)
    before = answers(first)
    assert_array_equal(answers(first.with_model(variant)), answers(model_scorer(problem, variant)))
    assert_array_equal(answers(first), before)


@pytest.mark.parametrize(("name", "n_classes"), EXACT)
def test_copies_of_a_column_tie(name, n_classes):
    problem = make_problem(n_classes)
    problem.X[:, 6] = problem.X[:, 1]
    losses = model_scorer(problem, model_for(name, problem)).additions(SUBSET, OTHERS)
    assert losses[0] == pytest.approx(losses[3], abs=1e-12)


@pytest.mark.parametrize(("name", "n_classes"), SCORERS)
def test_the_planted_column_wins_and_no_candidates_is_no_error(name, n_classes):
    problem = make_problem(n_classes)
    problem.X[:, 4] = (problem.y - problem.y.mean()) / problem.y.std() + 0.05 * problem.X[:, 4]
    scorer = model_scorer(problem, model_for(name, problem))
    assert scorer.additions([], np.arange(8)).argmin() == 4
    assert scorer.additions(SUBSET, np.array([], dtype=np.intp)).shape == (0,)
