from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso, Ridge, RidgeClassifierCV, RidgeCV
from sklearn.model_selection import GridSearchCV, cross_val_predict

from bidsfibe.scoring.kernels import penalty
from bidsfibe.scoring.kernels.penalty import penalty_errors
from bidsfibe.scoring.tuning import Tuner, tuned
from tests.scoring.problems import make_problem, model_for

ALPHAS = np.logspace(-1, 5, 25)


@pytest.mark.parametrize("columns", [8, 47, 120])
@pytest.mark.parametrize(("n_classes", "balance"), [(0, False), (2, False), (3, True)])
def test_ridges_penalty_is_that_of_ridgecv(columns, n_classes, balance):
    problem = make_problem(n_classes, columns=columns, balance=balance)
    search = (RidgeClassifierCV if n_classes else RidgeCV)(ALPHAS, store_cv_results=True)
    search.fit(problem.X, problem.y, sample_weight=problem.weights(np.arange(48)))
    expected = search.cv_results_.reshape(-1, len(ALPHAS)).sum(0) / (4 if n_classes else 1)
    assert_allclose(penalty_errors(problem, np.arange(columns), ALPHAS), expected, rtol=1e-7)
    model = tuned(problem, model_for("ridge", problem), range(columns))
    assert model.params["alpha"] == pytest.approx(search.alpha_)


@pytest.mark.parametrize("columns", [8, 120])
def test_related_rows_are_left_out_together(columns):
    problem = make_problem(columns=columns, grouped=True)
    X, y, alphas = problem.X, problem.y, ALPHAS[::8]
    held_out = [cross_val_predict(Ridge(alpha), X, y, cv=problem.folds) for alpha in alphas]
    assert_allclose(
        penalty_errors(problem, np.arange(columns), alphas), ((held_out - y) ** 2).sum(1)
    )


def test_a_grid_agrees_with_gridsearchcv():
    problem = make_problem()
    model = model_for("lasso", problem)
    grid, scoring = dict(model.recipe.space), "neg_mean_squared_error"
    search = GridSearchCV(Lasso(tol=1e-10), grid, scoring=scoring, cv=problem.folds)
    search.fit(problem.X, problem.y)
    tuner = Tuner(problem, model)
    best, loss = tuner.best(range(8))
    assert best.params == search.best_params_
    assert loss == pytest.approx(-search.best_score_)
    assert tuner.scorer(best).loss(range(8)) == pytest.approx(loss)


def test_fixed_models_and_users_estimators_stay_as_they_are():
    problem = make_problem()
    models = [replace(model_for("ridge", problem), fixed=True), model_for(Ridge(), problem)]
    (first, loss), (second, same_loss) = (Tuner(problem, model).best([0, 1]) for model in models)
    assert [first, second] == models
    assert loss == pytest.approx(same_loss)


@pytest.mark.parametrize("rows", [40, 400])
def test_shuffles_share_one_decomposition(rows, monkeypatch):
    problem, alphas = make_problem(rows=rows, columns=130), np.array([10.0, 1000.0])
    penalty.penalty_errors(problem, np.arange(130), alphas)
    monkeypatch.delattr(penalty, "eigenvectors")
    y = problem.y[::-1]
    errors = penalty.penalty_errors(replace(problem, y=y), np.arange(130), alphas)
    assert errors == pytest.approx(
        RidgeCV(alphas, store_cv_results=True).fit(problem.X, y).cv_results_.sum(0)
    )


def test_on_many_rows_the_mean_leverage_is_as_good():
    problem, alphas = make_problem(rows=penalty.MANY_ROWS, columns=50), np.logspace(0, 4, 9)
    exact = RidgeCV(alphas, store_cv_results=True).fit(problem.X, problem.y).cv_results_.sum(0)
    assert penalty.penalty_errors(problem, np.arange(50), alphas) == pytest.approx(exact, rel=2e-4)


def test_on_many_related_rows_one_fold_is_enough():
    problem = make_problem(rows=8000, columns=20, n_folds=5, grouped=True)
    (train, test), X, y, alphas = problem.folds[0], problem.X, problem.y, np.array([1.0, 1e4])
    fits = [Ridge(alpha).fit(X[train], y[train]) for alpha in alphas]
    expected = [((fit.predict(X[test]) - y[test]) ** 2).sum() for fit in fits]
    assert penalty_errors(problem, np.arange(20), alphas) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("alpha", "unshared"), [(100.0, 1.0), (30.0, 0.3), (1e-3, 1e-4)])
def test_ridge_on_very_many_rows_equals_scikit_learns(alpha, unshared):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(penalty.MANY_ROWS, 1)) + unshared * rng.normal(
        size=(penalty.MANY_ROWS, 130)
    )
    y, weights = X[:, :3].sum(axis=1) + rng.normal(size=len(X)), rng.uniform(0.5, 2, len(X))
    coef, intercept = penalty.ridge_fit(X, y[:, None], weights, alpha)
    expected = Ridge(alpha).fit(X, y, weights).predict(X)
    assert_allclose((X @ coef + intercept)[:, 0], expected, atol=1e-6)
