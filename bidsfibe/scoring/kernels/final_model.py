"""A fitted estimator with the outcome's own scale, and its weights if it is linear."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from bidsfibe.arrays import Floats, Ints
from bidsfibe.scoring.kernels.estimators import predict_final

# A model without features gives everyone the threshold itself, up to rounding.
_ROUNDING = 1e-9


class Predictions(NamedTuple):
    outputs: Floats
    """One column of predicted values, or one of probabilities for each class."""
    predicted: np.ndarray
    threshold: Floats | None = None
    """Of two classes: the probability above which each row is predicted as positive."""

    def only(self, rows: Ints | slice) -> "Predictions":
        threshold = None if self.threshold is None else self.threshold[rows]
        return Predictions(self.outputs[rows], self.predicted[rows], threshold)

    def plus(self, amounts: Floats) -> "Predictions":
        """Add an amount to each predicted value."""
        return Predictions(self.outputs + amounts[:, None], self.predicted + amounts)


@dataclass(frozen=True, eq=False)
class FinalModel:
    estimator: Any
    n_classes: int
    y_offset: float
    y_scale: float
    site_intercepts: Floats | None = None
    """Added to the outputs, or to their log odds. One row a site, and a last for a new site."""
    threshold: float | None = None
    """Of two classes, before any site's intercept. Without it, the likeliest class is predicted."""

    def predict(self, X: Floats, site: Ints | None = None) -> Predictions:
        outputs, predicted = predict_final(self.estimator, X, self.n_classes)
        added = None if site is None or self.site_intercepts is None else self.site_intercepts[site]
        if not self.n_classes:
            outputs = outputs * self.y_scale + self.y_offset
            made = Predictions(outputs, outputs[:, 0])
            return made if added is None else made.plus(added[:, 0])

        def at_site(chances: Floats) -> Floats:
            return chances if added is None else with_log_odds(chances, added)

        # The class is that of the features, so a scanner earns no accuracy.
        if self.threshold is None:
            return Predictions(at_site(outputs), predicted)
        predicted = (outputs[:, 1] > self.threshold + _ROUNDING).astype(np.intp)
        borderline = np.tile([1 - self.threshold, self.threshold], (len(X), 1))
        return Predictions(at_site(outputs), predicted, at_site(borderline)[:, 1])

    def linear_weights(self, n_columns: int, site: int | None = None) -> Floats | None:
        """Return the estimator's intercept and weights, if they do give its predictions."""
        weights = _weights(self.estimator)
        width = self.n_classes if self.n_classes > 2 else 1
        if weights is None or weights.shape != (1 + n_columns, width):
            return None
        if not self.n_classes:
            weights = weights * self.y_scale
            weights[0] += self.y_offset
        X = np.random.default_rng(0).normal(size=(4, n_columns))
        expected = weights[0] + X @ weights[1:]
        if self.n_classes:
            expected = softmax(np.pad(expected, ((0, 0), (self.n_classes - width, 0))), axis=1)
        if not np.allclose(self.predict(X).outputs[:, : expected.shape[1]], expected):
            return None
        if site is not None and self.site_intercepts is not None:
            own = self.site_intercepts[site]
            weights[0] += own[1] - own[0] if self.n_classes == 2 else own
        return weights


def with_log_odds(probabilities: Floats, added: Floats) -> Floats:
    odds = probabilities * np.exp(added)
    return np.asarray(odds / np.einsum("ij->i", odds)[:, None])


def _weights(estimator: Any) -> Floats | None:
    if hasattr(estimator, "coef_") and hasattr(estimator, "intercept_"):
        slopes = np.atleast_2d(estimator.coef_).T
        return np.vstack([np.broadcast_to(estimator.intercept_, slopes.shape[1]), slopes])
    kind = type(estimator).__name__
    if kind not in ("StackingClassifier", "VotingRegressor"):
        return None
    members = [found for one in estimator.estimators_ if (found := _weights(one)) is not None]
    if len(members) < len(estimator.estimators_):
        return None
    if kind == "VotingRegressor":
        return np.asarray(np.mean(members, axis=0))
    layer = _weights(estimator.final_estimator_)
    if layer is None or len(layer) != 1 + members[0].shape[1]:
        return None
    weights = members[0] @ layer[1:]
    weights[0] += layer[0]
    return weights
