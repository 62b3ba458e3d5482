"""Mean imputation and standardisation, fitted on training rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from bidsfibe.arrays import Floats, row_blocks

# A spread this small beside the size of the values is rounding error.
_ROUNDING = 1e-10


def observed_mean(X: Floats) -> Floats:
    """Column means without the missing values; 0 where all are missing."""
    return _observed_mean(X, lambda block: block)


def _observed_mean(X: Floats, change: Callable[[Floats], Floats]) -> Floats:
    sums, counts = np.zeros(X.shape[1]), np.full(X.shape[1], len(X))
    for rows in row_blocks(X):
        block = change(X[rows])
        if (missing := np.isnan(block)).any():
            block = np.where(missing, 0.0, block)
            counts -= missing.sum(axis=0)
        sums += block.sum(axis=0)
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
            block[np.isnan(block)] = 0.0
            block *= self.gain
            block += self.level
        return scaled
