"""The model that is tested and saved, made only of scikit-learn's and xgboost's own classes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression

from bidsfibe.arrays import Floats, Ints, take_columns
from bidsfibe.errors import UsageError
from bidsfibe.models.catalogue import Model
from bidsfibe.scoring.calibration import logistic_layer, platt
from bidsfibe.scoring.fitting import fit, predict, quietly
from bidsfibe.scoring.penalty import ridge_fit
from bidsfibe.scoring.problem import Problem


def fit_final(
    problem: Problem, models: list[Model], columns: Ints, subsets: Sequence[Ints] = ()
) -> Any:
    """Fit the models, with the settings they have, to all rows of some columns.

    With `subsets`, the models are linear, each of its own part of those columns, and are averaged
    into one. Subset i was chosen without the test rows of the problem's fold i.
    """
    X, y = take_columns(problem.X, np.asarray(columns, dtype=np.intp)), problem.y
    if any(model.estimator is not None for model in models):
        X = X.copy()  # A user's estimator may work in place, on rows that other jobs share.
    if problem.metric.task == "survival":
        return _fit_cox(X, y, models, subsets or [np.arange(X.shape[1])])
    if not X.shape[1] or not problem.can_learn(np.arange(len(y))):
        dummy = DummyClassifier() if problem.n_classes else DummyRegressor()
        return fit(dummy, X, y, _weights(problem, np.arange(len(y))))
    inner = replace(problem, X=X, blocks=None)
    if problem.n_classes:
        present, codes = np.unique(y, return_inverse=True)
        inner = replace(inner, y=codes, n_classes=len(present))
    with quietly():
        if subsets:
            members = [_fit_ridges(inner, list(zip(models, subsets, strict=True)))]
        else:
            members = [_fit_member(inner, model) for model in models]
        if len(members) == 1 and inner.n_classes == problem.n_classes:
            return members[0]
        from sklearn.ensemble import VotingClassifier, VotingRegressor

        # A vote also maps its members' consecutive codes back to the classes that are present.
        named = [(f"model{at}", FrozenEstimator(member)) for at, member in enumerate(members)]
        vote = VotingClassifier(named, voting="soft") if inner.n_classes else VotingRegressor(named)
        return vote.fit(X, y)


def predict_final(estimator: Any, X: Floats, n_classes: int) -> tuple[Floats, np.ndarray]:
    """Return outputs of shape (rows, outputs), and the predicted values or class codes."""
    with quietly():
        if not n_classes:
            outputs = predict(estimator, X, 0)
            return outputs, outputs[:, 0]
        outputs = np.zeros((len(X), n_classes))
        outputs[:, estimator.classes_] = estimator.predict_proba(X)
        votes = np.zeros_like(outputs)
        if _is_vote(estimator):
            for member in estimator.estimators_:
                votes[np.arange(len(X)), estimator.classes_[member.predict(X)]] += 1
    # The majority decides, and the mean probability settles a tie.
    return outputs, np.argmax(2 * votes + outputs, axis=1)


def _is_vote(estimator: Any) -> bool:
    return hasattr(estimator, "voting") and isinstance(estimator.estimators_[0], FrozenEstimator)


def _weights(problem: Problem, rows: Ints) -> Floats | None:
    return problem.weights(rows) if problem.balance and problem.n_classes else None


def _fit_rows(problem: Problem, model: Model, rows: Ints) -> Any:
    estimator = model.build(problem.seed, problem.X.shape[1])
    return fit(estimator, problem.X[rows], problem.y[rows], _weights(problem, rows))


def _fit_member(problem: Problem, model: Model) -> Any:
    rows = np.arange(len(problem.y))
    if model.name == "ridge":
        return _fit_ridges(problem, [(model, np.arange(problem.X.shape[1]))])
    estimator = _fit_rows(problem, model, rows)
    if not problem.n_classes or hasattr(estimator, "predict_proba"):
        return _flattened(estimator)
    from sklearn.ensemble import StackingClassifier

    def refitted(_: int, train: Ints) -> Floats:
        return _decisions(_fit_rows(problem, model, train), problem.X)

    slope, offsets = _calibrate(problem, refitted, _decisions(estimator, problem.X))
    # For two classes, scikit-learn passes on only the decision value of the second.
    inputs = np.array([[-1.0], [1.0]]) if problem.n_classes == 2 else np.eye(problem.n_classes)
    layer = FrozenEstimator(logistic_layer(slope * inputs, offsets))
    return StackingClassifier([("model", estimator)], layer, cv="prefit").fit(problem.X, problem.y)


def _fit_ridges(problem: Problem, ridges: list[tuple[Model, Ints]]) -> Any:
    """A mean of linear models is linear, and a calibrated linear classifier is a logistic model."""
    X, y, every_row = problem.X, problem.y, np.arange(len(problem.y))
    targets = 2 * np.eye(problem.n_classes)[y] - 1 if problem.n_classes else y[:, None]

    def solve(model: Model, columns: Ints, rows: Ints) -> tuple[Floats, Floats]:
        coef = np.zeros((X.shape[1], targets.shape[1]))
        values = take_columns(X if rows is every_row else X[rows], columns)
        coef[columns], intercept = ridge_fit(
            values, targets[rows], problem.weights(rows), model.params["alpha"]
        )
        return coef, intercept

    def refitted(fold: int, train: Ints) -> Floats:
        coef, intercept = solve(*ridges[fold % len(ridges)], train)
        return X @ coef + intercept

    fits = [solve(*ridge, every_row) for ridge in ridges]
    coef, intercept = (np.mean(part, axis=0) for part in zip(*fits, strict=True))
    if problem.n_classes:
        slope, offsets = _calibrate(problem, refitted, X @ coef + intercept)
        return logistic_layer(slope * coef.T, slope * intercept + offsets)
    return linear_estimator(coef[:, 0], intercept[0])


def _fit_cox(X: Floats, y: Floats, models: list[Model], subsets: Sequence[Ints]) -> Any:
    """Return an estimator of the models' mean log hazard ratio against the mean row."""
    if not X.shape[1]:
        return DummyRegressor(strategy="constant", constant=0.0).fit(X, y)
    coef = np.zeros(X.shape[1])
    for model, columns in zip(models, subsets, strict=True):
        if len(columns):
            coef[columns] += model.build().fit(X[:, columns], y).coef_ / len(models)
    return linear_estimator(coef, -X.mean(axis=0) @ coef)


def linear_estimator(coef: Floats, intercept: float) -> LinearRegression:
    linear = LinearRegression()
    linear.coef_, linear.intercept_, linear.n_features_in_ = coef, intercept, len(coef)
    return linear


def _flattened(estimator: Any) -> Any:
    """Make a multi-task lasso of one task predict a vector, as every other regressor does."""
    if type(estimator).__name__ == "MultiTaskLasso":
        estimator.coef_, estimator.intercept_ = estimator.coef_[0], estimator.intercept_[0]
    return estimator


def _decisions(estimator: Any, X: Floats) -> Floats:
    """Return one decision value a class."""
    if not hasattr(estimator, "decision_function"):
        raise UsageError(f"{type(estimator).__name__} gives no probabilities or decision values.")
    values = estimator.decision_function(X)
    return np.column_stack([-values, values]) if values.ndim == 1 else values


def _calibrate(
    problem: Problem, refitted: Callable[[int, Ints], Floats], fitted: Floats
) -> tuple[float, Floats]:
    """Fit Platt's scaling to the inner folds' held-out decision values.

    Each model's values are centred first: under a heavy penalty, the differences between the
    folds' intercepts would drown what the features say.
    """
    decisions, rows = [], []
    for fold, (train, test) in enumerate(problem.folds):
        if len(np.unique(problem.y[train])) == problem.n_classes:
            values = refitted(fold, train)
            decisions.append(values[test] - values.mean(0))
            rows.append(test)
    if not rows:  # every fold lacks some rare class
        decisions, rows = [fitted - fitted.mean(0)], [np.arange(len(fitted))]
    held_out = np.concatenate(rows)
    weights = problem.weights(np.arange(len(fitted)))[held_out]
    slope, offsets = platt(np.concatenate(decisions), problem.y[held_out], weights)
    return slope, offsets - slope * fitted.mean(0)
