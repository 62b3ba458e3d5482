"""Least squares for many columns at once, each with its own missing rows."""

import numpy as np

from bidsfibe.arrays import Floats
from bidsfibe.selection.scaling import Scaling

_KNOTS = (-1.2, 0.0, 1.2)  # standard deviations
_CONTINUOUS = 10  # different values
_ROWS_PER_TERM = 10


def with_intercept(predictors: Floats) -> Floats:
    return np.column_stack([np.ones(len(predictors)), predictors])


def curves(columns: Floats) -> Floats:
    """Return terms that let a linear fit bend in each continuous column, if the rows allow it.

    Brain and outcome may follow the same curve in age, which a straight line would leave in both.
    """
    varied = [len(np.unique(column)) >= _CONTINUOUS for column in columns.T]
    continuous = columns[:, np.array(varied, dtype=bool)]
    if len(columns) < _ROWS_PER_TERM * (columns.shape[1] + len(_KNOTS) * continuous.shape[1]):
        return columns[:, :0]
    z = Scaling.fit(continuous).apply(continuous)
    return np.hstack([np.hypot(z - knot, 0.5) for knot in _KNOTS])


def least_squares(design: Floats, X: Floats) -> Floats:
    """Regress each column of X on `design`, over the rows where that column is observed."""
    missing = np.isnan(X)
    moments = design.T @ np.where(missing, 0.0, X)
    gram = design.T @ design
    slopes = _inverse(gram) @ moments
    for column in np.flatnonzero(missing.any(axis=0)):
        absent = design[missing[:, column]]
        slopes[:, column] = _inverse(gram - absent.T @ absent) @ moments[:, column]
    return slopes


def residuals(design: Floats, X: Floats) -> Floats:
    return X - design @ least_squares(design, X)


def _inverse(gram: Floats) -> Floats:
    # A category's indicators sum to the intercept, so the design is seldom of full rank.
    return np.asarray(np.linalg.pinv(gram, rcond=1e-10, hermitian=True), dtype=float)
