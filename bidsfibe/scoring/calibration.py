"""Turn decision values into probabilities without changing their order."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from bidsfibe.arrays import Floats, Ints

LEAST_SLOPE = 1e-3
"""In log odds per standard deviation. Platt's own fit would reverse a model that scored badly."""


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
