"""Fill each missing value with its expectation, given the other features of its row.

Filled with a mean, a feature would leave part of its effect to the features that resemble it, and
those would be confirmed falsely.
"""

import math

import numpy as np

from bidsfibe.arrays import Bools, Floats
from bidsfibe.selection.scaling import Scaling

# Wider tables are filled in blocks of neighbouring columns, so that time grows linearly.
_BLOCK = 1000
_ROUNDS = 2
# Per feature. On brain measures, this makes the filled values right on average.
_RIDGE = 0.3


def imputed(X: Floats, in_place: bool = False) -> Floats:
    """Return the features standardised, and without NaN."""
    missing, filled = np.isnan(X), Scaling.fit(X).apply(X, in_place)
    n_blocks = max(math.ceil(X.shape[1] / _BLOCK), 1)
    blocks = zip(*(np.array_split(a, n_blocks, axis=1) for a in (filled, missing)), strict=True)
    for values, absent in blocks:
        for _ in range(_ROUNDS if absent.any() else 0):
            _fill(values, absent)
    return filled


def _fill(X: Floats, missing: Bools) -> None:
    precision = np.linalg.inv(X.T @ X + _RIDGE * X.shape[1] * np.eye(X.shape[1]))
    rows = np.flatnonzero(missing.any(axis=1))
    for row, pull in zip(rows, X[rows] @ precision, strict=True):
        absent = np.flatnonzero(missing[row])
        # Take the row out of the covariance (Sherman-Morrison), or it would predict itself.
        system = (1 - pull @ X[row]) * precision[np.ix_(absent, absent)]
        system += np.outer(pull[absent], pull[absent])
        X[row, absent] -= np.linalg.solve(system, pull[absent])
