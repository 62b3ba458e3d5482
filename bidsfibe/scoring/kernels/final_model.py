"""A fitted estimator with the outcome's own scale, and its weights if it is linear."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from bidsfibe.arrays import Floats
from bidsfibe.scoring.kernels.estimators import predict_final


class Predictions(NamedTuple):
    outputs: Floats
    """One column of predicted values, or one of probabilities for each class."""
    predicted: np.ndarray


@dataclass(frozen=True, eq=False)
class FinalModel:
    estimator: Any
    n_classes: int
    y_offset: float
    y_scale: float

    def predict(self, X: Floats) -> Predictions:
        outputs, predicted = predict_final(self.estimator, X, self.n_classes)
        if self.n_classes:
            return Predictions(outputs, predicted)
        outputs = outputs * self.y_scale + self.y_offset
        return Predictions(outputs, outputs[:, 0])

    def linear_weights(self, n_columns: int) -> Floats | None:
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
        return (
            weights
            if np.allclose(self.predict(X).outputs[:, : expected.shape[1]], expected)
            else None
        )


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
