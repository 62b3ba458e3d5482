"""Fit scikit-learn's estimators, and put what they predict on the scale that metrics read.

The final model, which is tested and saved, is made of scikit-learn's and xgboost's classes.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import LinAlgWarning
from scipy.special import softmax
from sklearn import config_context
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, MultiTaskLasso
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC
from sklearn.utils.validation import has_fit_parameter

from bidsfibe.arrays import Floats, Fold, Ints, take_columns
from bidsfibe.errors import UsageError
from bidsfibe.models.catalogue import Model
from bidsfibe.scoring.kernels.penalty import ridge_fit
from bidsfibe.scoring.kernels.problem import Problem

LEAST_SLOPE = 1e-3
"""In log odds per standard deviation. Platt's own fit would reverse a model that scored badly."""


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
        return DummyRegressor(strategy="constant", constant=0.0).fit(X, y.real)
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
    if isinstance(estimator, MultiTaskLasso):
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


@contextmanager
def quietly() -> Iterator[None]:
    """Skip the checks of data known to be finite, and the warnings that poor subsets set off."""
    with config_context(assume_finite=True), warnings.catch_warnings():
        for category in (ConvergenceWarning, LinAlgWarning, RuntimeWarning):
            warnings.simplefilter("ignore", category)
        yield


def fit(estimator: Any, X: Floats, y: np.ndarray, weights: Floats | None) -> Any:
    """Return the fitted estimator, or a dummy where these columns give it nothing to go on."""
    if weights is not None and not has_fit_parameter(estimator, "sample_weight"):
        raise UsageError(
            f"{type(estimator).__name__} takes no sample_weight, so classes cannot be balanced."
        )
    if isinstance(estimator, MultiTaskLasso):
        y = y[:, None]
    if isinstance(estimator, GaussianNB) and not np.ptp(X, axis=0).any():
        estimator = DummyClassifier()
    try:
        estimator.fit(X, y, **({} if weights is None else {"sample_weight": weights}))
    except ValueError as error:
        if "worse than random" not in str(error):  # AdaBoost, when its first learner is no use
            raise
        return fit(DummyClassifier(), X, y, weights)
    # With every weight at 0, saga stops before its intercept has reached the class shares.
    if isinstance(estimator, LogisticRegression) and not estimator.coef_.any():
        return fit(DummyClassifier(), X, y, weights)
    return estimator


def predict(estimator: Any, X: Floats, n_classes: int) -> Floats:
    """Return shape (rows, outputs), for an estimator that was fitted to `n_classes` classes."""
    if not n_classes:
        return np.asarray(estimator.predict(X), dtype=float).reshape(len(X), 1)
    if hasattr(estimator, "predict_proba"):
        return np.asarray(estimator.predict_proba(X), dtype=float)
    if not hasattr(estimator, "decision_function"):
        return np.eye(n_classes)[estimator.predict(X)]
    if n_classes > 2 and isinstance(estimator, SVC):
        return from_pairs(_pairwise_decisions(estimator, X), n_classes)
    decisions = estimator.decision_function(X)
    return from_pairs(-decisions[:, None], 2) if n_classes == 2 else (1 + decisions) / 2


def held_out_outputs(problem: Problem, estimator: Any, fold: Fold, columns: Ints) -> Floats:
    """Fit to a fold's training rows, and return shape (test rows, outputs)."""
    train, test = fold
    X, y = problem.X[:, columns], problem.y[train]
    present = np.zeros(1, dtype=np.intp)
    if problem.n_classes:
        present, y = np.unique(y, return_inverse=True)
    outputs = np.zeros((len(test), problem.n_outputs))
    with quietly():
        estimator = fit(estimator, X[train], y, _weights(problem, train))
        outputs[:, present] = predict(estimator, X[test], problem.n_classes and len(present))
    return outputs if np.isfinite(outputs).all() else np.tile(problem.prior(train), (len(test), 1))


def from_pairs(decisions: Floats, n_classes: int) -> Floats:
    """Map one-against-one decision values, shape (..., pairs), to the probability scale.

    Pairs run (0, 1), (0, 2), ..., and a positive value favours the first of a pair. A class gets
    its margin over its closest rival, with -1 mapped to 0 and 1 to 1.
    """
    margins = np.full((*decisions.shape[:-1], n_classes), np.inf)
    for pair, (first, second) in enumerate(zip(*np.triu_indices(n_classes, 1), strict=True)):
        np.minimum(margins[..., first], decisions[..., pair], out=margins[..., first])
        np.minimum(margins[..., second], -decisions[..., pair], out=margins[..., second])
    return (1 + margins) / 2


def _pairwise_decisions(estimator: SVC, X: Floats) -> Floats:
    shape, estimator.decision_function_shape = estimator.decision_function_shape, "ovo"
    decisions = estimator.decision_function(X)
    estimator.decision_function_shape = shape
    return decisions


def platt(decisions: Floats, y: Ints, weights: Floats) -> tuple[float, Floats]:
    """Fit softmax(slope * decisions + offsets) to held-out rows, with a slope above 0."""
    n_classes = decisions.shape[1]
    spread = float((decisions - decisions.mean(0)).std())
    spread = spread if spread > 1e-12 else 1.0
    # Platt's softened targets keep the fit finite when classes separate.
    doubt = 1 / (np.bincount(y, minlength=n_classes)[y, None] + 2)
    targets = np.where(np.eye(n_classes, dtype=bool)[y], 1 - doubt, doubt / (n_classes - 1))
    design = np.zeros((*decisions.shape, n_classes))
    design[:, :, 0] = decisions / spread
    design[:, 1:, 1:] = np.eye(n_classes - 1)
    fitted = _softmax_regression(design, targets, weights)
    if fitted[0] < LEAST_SLOPE:
        shares = weights @ targets
        return LEAST_SLOPE / spread, np.log(shares / shares[0])
    return fitted[0] / spread, np.append(0.0, fitted[1:])


def logistic_layer(coef: Floats, intercept: Floats) -> LogisticRegression:
    """Return an estimator of softmax(X @ coef.T + intercept)."""
    layer = LogisticRegression()
    layer.classes_, layer.n_features_in_ = np.arange(len(coef)), coef.shape[1]
    if len(coef) == 2:
        coef, intercept = np.diff(coef, axis=0), np.diff(intercept)
    layer.coef_, layer.intercept_ = coef, intercept
    return layer


def class_probabilities(log_odds: Floats) -> Floats:
    """One column is the log odds of the second of two classes."""
    if log_odds.shape[1] == 1:
        log_odds = np.pad(log_odds, ((0, 0), (1, 0)))
    return np.asarray(softmax(log_odds, axis=1))


def _softmax_regression(design: Floats, targets: Floats, weights: Floats) -> Floats:
    """Newton's method, halving any step that overshoots."""
    size = design.shape[-1]
    step: np.ndarray = np.zeros(size)
    fitted, lowest = np.zeros(size), np.inf
    for _ in range(100):
        logits = design @ (fitted + step)
        logits -= np.logaddexp.reduce(logits, axis=1, keepdims=True)
        loss = -weights @ (targets * logits).sum(1)
        if loss > lowest:
            step /= 2
        else:
            fitted, lowest, shares = fitted + step, loss, np.exp(logits)
            centred = (design - shares[:, None] @ design).reshape(-1, size)
            curvature = centred.T * (weights[:, None] * shares).ravel() @ centred
            descent = (weights[:, None] * targets).ravel() @ centred
            step = np.linalg.solve(curvature + 1e-9 * np.eye(size), descent)
        if np.abs(step).max() < 1e-5:
            break
    return fitted
