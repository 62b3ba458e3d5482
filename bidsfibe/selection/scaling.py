"""Imputation and standardisation, fitted on training rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from bidsfibe.arrays import Bools, Floats, row_blocks

# A spread this small beside the size of the values is rounding error.
_ROUNDING = 1e-10
# Wider tables are filled in blocks of neighbouring columns, so that time grows linearly.
_BLOCK = 1000
_ROUNDS = 2
# The penalty per feature, chosen so that filled brain measures are right on average.
_RIDGE = 0.3


def observed_mean(X: Floats) -> Floats:
    """Column means without the missing values; 0 where all are missing."""
    return _observed_mean(X, lambda block: block)


def _observed_mean(X: Floats, change: Callable[[Floats], Floats]) -> Floats:
    sums, counts = np.zeros(X.shape[1]), np.full(X.shape[1], len(X))
    for rows in row_blocks(X):
        block = change(X[rows])
        if np.isnan(found := block.sum(axis=0)).any():
            missing = np.isnan(block)
            found = np.where(missing, 0.0, block).sum(axis=0)
            counts -= missing.sum(axis=0)
        sums += found
    return sums / np.maximum(counts, 1)


@dataclass(frozen=True, eq=False)
class Scaling:
    mean: Floats
    spread: Floats
    gain: Floats
    """0 for a column that was constant in training, so that no model can meet it varying."""
    level: Floats
    """Where the mean ends up."""

    @classmethod
    def fit(cls, X: Floats, standardize: bool = True, size: Floats | None = None) -> Self:
        """`size` is how large the values were before anything was subtracted from them."""
        mean = observed_mean(X)
        spread = np.sqrt(_observed_mean(X, lambda block: (block - mean) ** 2))
        varies = spread > _ROUNDING * (np.abs(mean) if size is None else size)
        if not standardize:
            return cls(mean, spread, varies.astype(float), mean)
        gain = np.divide(1.0, spread, out=np.zeros_like(spread), where=varies)
        return cls(mean, spread, gain, np.zeros_like(mean))

    def apply(self, X: Floats, in_place: bool = False) -> Floats:
        scaled = X if in_place else np.empty(X.shape)
        for rows in row_blocks(X):
            block = np.subtract(X[rows], self.mean, out=scaled[rows])
            if (missing := np.isnan(block)).any():
                block[missing] = 0.0
            block *= self.gain
            if self.level.any():
                block += self.level
        return scaled


def imputed(X: Floats, in_place: bool = False) -> Floats:
    """Return the features standardised, with each NaN replaced by its expectation given its row.

    Filled with a mean, a feature would leave part of its effect to the features that resemble it,
    and those would be confirmed falsely.
    """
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
