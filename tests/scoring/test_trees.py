"""The Numba trees against scikit-learn's, and their sweeps against growing each forest alone."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeRegressor

from bidsfibe.scoring.kernels.trees.forest import (
    Forest,
    ForestSettings,
    TreeScorer,
    random_tags,
    rank_rows,
)
from bidsfibe.scoring.kernels.trees.splits import SplitColumns
from bidsfibe.scoring.refit import RefitScorer
from bidsfibe.scoring.registry import model_scorer
from tests.scoring.problems import make_problem, model_for


def table_of(X, n_train):
    values = np.ascontiguousarray(X.T, np.float32)
    tags = random_tags(np.random.default_rng(0), len(values))
    return SplitColumns(values, rank_rows(values[:, :n_train]), tags, len(values))


@pytest.mark.parametrize("rows", [45, 150, 600])
@pytest.mark.parametrize(("n_classes", "balance"), [(0, False), (2, False), (2, True), (3, True)])
@pytest.mark.parametrize("decimals", [1, 8])
def test_a_tree_without_ties_between_columns_is_scikit_learns(rows, n_classes, balance, decimals):
    problem = make_problem(n_classes, rows, balance=balance)
    problem = replace(problem, X=problem.X.round(decimals))
    model = model_for("tree", problem)
    for settings, columns in [
        ({"max_depth": None}, [0]),
        ({"max_depth": 2, "min_samples_leaf": rows // 8}, [0, 1, 2]),
    ]:
        variant = model.with_params(**settings)
        assert_allclose(
            TreeScorer(problem, variant).outputs(0, np.array(columns)),
            RefitScorer(problem, variant).outputs(0, np.array(columns)),
            atol=1e-7,
        )


def test_importance_is_scikit_learns():
    problem = make_problem(rows=300)
    settings = {"max_depth": 4, "min_samples_leaf": 10}
    forest = Forest(ForestSettings(**settings), problem.y, 0, None, np.random.default_rng(0))
    expected = DecisionTreeRegressor(**settings).fit(problem.X, problem.y).feature_importances_
    assert_allclose(forest.importance(table_of(problem.X, 300)), expected, atol=1e-7)


@pytest.mark.parametrize("name", ["forest", "extra-trees"])
@pytest.mark.parametrize(("n_classes", "leaf"), [(0, 1), (2, 3), (3, 1)])
def test_forests_are_as_near_to_scikit_learn_as_it_is_to_itself(name, n_classes, leaf):
    problem = make_problem(n_classes, rows=120, n_folds=2, balance=True)
    problem.X[:, 4:6], problem.X[:, 6] = 0.0, problem.X[:, 6] > 1
    model = model_for(name, problem).with_params(min_samples_leaf=leaf)

    train, test = problem.folds[0]
    peer = model.with_params(n_estimators=400).build()
    peer.fit(problem.X[train], problem.y[train], problem.weights(train))
    method = "predict_proba" if n_classes else "predict"
    trees = np.array([getattr(tree, method)(problem.X[test]) for tree in peer.estimators_])
    tree_variance = trees.var(axis=0).mean()
    model = model.with_params(n_estimators=20)
    scorers = [TreeScorer(replace(problem, seed=seed), model) for seed in range(200)]
    ours = np.array([scorer.outputs(0, np.arange(8)) for scorer in scorers])
    # Resampling their trees shows how far chance alone puts one of their forests from its mean.
    trees = trees.reshape(len(trees), -1)
    resampled = np.random.default_rng(0).multinomial(400, np.full(400, 1 / 400), 2000) / 400
    by_chance = np.mean((resampled @ trees - trees.mean(axis=0)) ** 2, axis=1)
    distance = np.mean((ours.mean(axis=0).ravel() - trees.mean(axis=0)) ** 2)
    assert distance < np.quantile(by_chance, 0.995)
    assert ours.var(axis=0).mean() == pytest.approx(tree_variance / 20, rel=0.15)


@pytest.mark.parametrize("max_features", [None, "sqrt"])
def test_ties_favour_no_column(max_features):
    """Every column parts the training rows alike, and only its own test row goes right."""
    rng = np.random.default_rng(0)
    y = np.repeat([0.1, 0.7], 15)
    signs = np.array([1, -1, 1, -1])
    X = np.vstack([y[:, None] + rng.uniform(0, 0.1, (30, 4)), np.eye(4)]) * signs
    settings = ForestSettings(n_estimators=4000, bootstrap=True, max_features=max_features)
    predicted = Forest(settings, y, 0, None, rng).predict(table_of(X, 30))
    assert_allclose((predicted - 0.1) / 0.6, 0.25, atol=0.025)


@pytest.mark.parametrize("seed", range(60))
def test_a_set_has_one_loss_however_it_is_reached(seed):
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    problem = make_problem(pick(0, 2, 3), pick(12, 60, 150, 240), 20, balance=pick(False, True))
    problem.X[:, rng.choice(20, pick(0, 4, 14))] = 1.0
    problem.X[:, rng.choice(20, 4)] = problem.X[:, :4] > 0.8
    model = model_for(pick("tree", "forest", "extra-trees"), problem).with_params(
        n_estimators=5,
        max_depth=pick(2, 5, None),
        min_samples_leaf=pick(1, 4),
        max_features=pick(None, "sqrt", "log2", 0.5, 1),
    )
    scorer = TreeScorer(problem, model)
    order, size = rng.permutation(20), pick(1, 2, 3, 4, 8, 9, 16)
    subset, others = list(order[:size]), order[size:]
    assert_array_equal(
        scorer.additions(subset, others), [scorer.loss([other, *subset]) for other in others]
    )
    assert_array_equal(
        scorer.removals(subset, order[:size]),
        [scorer.loss(sorted(set(subset) - {member})) for member in subset],
    )


def test_a_constant_target_is_predicted():
    problem = make_problem()
    problem = replace(problem, y=np.full(len(problem.y), 3.0))
    assert model_scorer(problem, model_for("forest", problem)).loss([0, 1]) == 0


def test_a_setting_that_the_kernels_lack_is_refitted():
    problem = make_problem(2)
    model = model_for("forest", problem)
    assert isinstance(model_scorer(problem, model), TreeScorer)
    assert isinstance(model_scorer(problem, model.with_params(criterion="entropy")), RefitScorer)
