"""Fit one scikit-learn estimator, and put what it predicts on the scale that metrics read."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy.linalg import LinAlgWarning
from sklearn import config_context
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, MultiTaskLasso
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC
from sklearn.utils.validation import has_fit_parameter

from bidsfibe.arrays import Floats
from bidsfibe.errors import UsageError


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
