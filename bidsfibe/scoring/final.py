"""The model that is tested and saved, made only of scikit-learn's and xgboost's own classes."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.frozen import FrozenEstimator

from bidsfibe.arrays import Floats, Ints
from bidsfibe.errors import UsageError
from bidsfibe.models.catalogue import Model
from bidsfibe.scoring.calibration import logistic_layer, platt
from bidsfibe.scoring.fitting import fit, predict, quietly
from bidsfibe.scoring.penalty import ridge_fit
from bidsfibe.scoring.problem import Problem


def fit_final(problem: Problem, models: list[Model], columns: Ints) -> Any:
    """Fit the models, with the settings they have, to all rows of some columns."""
    X, y = problem.X[:, np.asarray(columns, dtype=np.intp)], problem.y
    if not X.shape[1] or not problem.can_learn(np.arange(len(y))):
        dummy = DummyClassifier() if problem.n_classes else DummyRegressor()
        return fit(dummy, X, y, _weights(problem, np.arange(len(y))))
    inner = replace(problem, X=X, blocks=None)
    if problem.n_classes:
        present, codes = np.unique(y, return_inverse=True)
        inner = replace(inner, y=codes, n_classes=len(present))
    with quietly():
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
    if problem.n_classes and model.name == "ridge":
        # A calibrated linear classifier is a logistic model with other coefficients.
        coef, intercept = _ridge_classifier(problem, model, rows)
        slope, offsets = _calibrate(problem, model, problem.X @ coef + intercept)
        return logistic_layer(slope * coef.T, slope * intercept + offsets)
    estimator = _fit_rows(problem, model, rows)
    if not problem.n_classes or hasattr(estimator, "predict_proba"):
        return _flattened(estimator)
    from sklearn.ensemble import StackingClassifier

    slope, offsets = _calibrate(problem, model, _decisions(estimator, problem.X))
    # For two classes, scikit-learn passes on only the decision value of the second.
    inputs = np.array([[-1.0], [1.0]]) if problem.n_classes == 2 else np.eye(problem.n_classes)
    layer = FrozenEstimator(logistic_layer(slope * inputs, offsets))
    return StackingClassifier([("model", estimator)], layer, cv="prefit").fit(problem.X, problem.y)


def _ridge_classifier(problem: Problem, model: Model, rows: Ints) -> tuple[Floats, Floats]:
    signs = 2 * np.eye(problem.n_classes)[problem.y[rows]] - 1
    return ridge_fit(problem.X[rows], signs, problem.weights(rows), model.params["alpha"])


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


def _calibrate(problem: Problem, model: Model, fitted: Floats) -> tuple[float, Floats]:
    """Fit Platt's scaling to the inner folds' held-out decision values.

    Each model's values are centred first: under a heavy penalty, the differences between the
    folds' intercepts would drown what the features say.
    """
    decisions, rows = [], []
    for train, test in problem.folds:
        if len(np.unique(problem.y[train])) == problem.n_classes:
            values = _fold_decisions(problem, model, train)
            decisions.append(values[test] - values.mean(0))
            rows.append(test)
    if not rows:  # every fold lacks some rare class
        decisions, rows = [fitted - fitted.mean(0)], [np.arange(len(fitted))]
    held_out = np.concatenate(rows)
    weights = problem.weights(np.arange(len(fitted)))[held_out]
    slope, offsets = platt(np.concatenate(decisions), problem.y[held_out], weights)
    return slope, offsets - slope * fitted.mean(0)


def _fold_decisions(problem: Problem, model: Model, train: Ints) -> Floats:
    X = problem.X
    if model.name != "ridge":
        return _decisions(_fit_rows(problem, model, train), X)
    coef, intercept = _ridge_classifier(problem, model, train)
    return X @ coef + intercept
