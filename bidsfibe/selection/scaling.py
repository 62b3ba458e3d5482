"""Mean imputation and standardisation, fitted on training rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bidsfibe.arrays import Floats

# A spread this small beside the size of the values is rounding error.
_ROUNDING = 1e-10


def observed_mean(X: Floats) -> Floats:
    """Column means without the missing values; 0 where all are missing."""
    observed = ~np.isnan(X)
    return X.sum(axis=0, where=observed) / np.maximum(observed.sum(axis=0), 1)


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
        spread = np.sqrt(observed_mean((X - mean) ** 2))
        varies = spread > _ROUNDING * (np.abs(mean) if size is None else size)
        if not standardize:
            return cls(mean, spread, varies.astype(float), mean)
        gain = np.divide(1.0, spread, out=np.zeros_like(spread), where=varies)
        return cls(mean, spread, gain, np.zeros_like(mean))

    def apply(self, X: Floats) -> Floats:
        scaled = X - self.mean
        scaled[np.isnan(scaled)] = 0.0
        scaled *= self.gain
        scaled += self.level
        return scaled
