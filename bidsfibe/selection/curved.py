"""The Bayes method's fitted model, and its parts. None of them holds a training row."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bidsfibe.arrays import Bools, Floats, Ints, row_blocks
from bidsfibe.scoring.kernels.estimators import class_probabilities
from bidsfibe.selection.scaling import Scaling

MAX_SKEW = 1.5
MAX_DEVIATIONS = 3
_LINEAR_WIDTH = 2
"""In mean absolute deviations. So a few outliers do not bend the scale of everyone else."""
_KNOT_BINS = 20
_ROWS_IN_A_BIN = 3


@dataclass(frozen=True, eq=False)
class Taming:
    """Puts skewed columns on a log scale, and clips outliers. Missing values stay missing."""

    skewed: Ints
    centre: Floats
    width: Floats
    """Of each skewed column. The scale is linear this near the centre, and logarithmic beyond."""
    low: Floats
    high: Floats

    @classmethod
    def fit(cls, X: Floats, tamed: Bools) -> Self:
        """Columns that are not `tamed` pass unchanged."""
        scaling = Scaling.fit(X)
        cubes = np.zeros(X.shape[1])
        for rows in row_blocks(X):
            block = scaling.apply(X[rows])
            cubes += np.einsum("ij,ij,ij->j", block, block, block)
        skewed = np.flatnonzero(tamed & (np.abs(cubes) > MAX_SKEW * len(X)))
        centre, width = np.empty((2, len(skewed)))
        mean, spread = scaling.mean.copy(), scaling.spread.copy()
        for at, column in enumerate(skewed):
            values = np.sort(X[~np.isnan(X[:, column]), column])
            # The middle half's mean is as robust as the median, and is no one person's value.
            centre[at] = values[len(values) // 4 : len(values) - len(values) // 4].mean()
            width[at] = _LINEAR_WIDTH * np.abs(values - centre[at]).mean()
            logs = np.arcsinh((values - centre[at]) / width[at])
            mean[column], spread[column] = logs.mean(), logs.std()
        reach = np.where(tamed, MAX_DEVIATIONS * spread, np.inf)
        return cls(skewed, centre, width, mean - reach, mean + reach)

    def apply(self, X: Floats, in_place: bool = False) -> Floats:
        tamed = X if in_place else np.array(X, dtype=float)
        for rows in row_blocks(X):
            block = tamed[rows]
            block[:, self.skewed] = np.arcsinh((block[:, self.skewed] - self.centre) / self.width)
            np.clip(block, self.low, self.high, out=block)
        return tamed


@dataclass(frozen=True, eq=False)
class Splines:
    """The terms that natural cubic splines add to straight lines, one for every three knots."""

    columns: Ints
    """The column that each term reads."""
    knots: Floats

    @classmethod
    def fit(cls, X: Floats, columns: Ints, n_terms: int) -> Self:
        """Give each column up to `n_terms`. Knots are means of bins, and so nobody's own value."""
        owners, triples = [], []
        n_bins = int(np.clip(len(X) // _ROWS_IN_A_BIN, 1, _KNOT_BINS))
        chosen = np.linspace(0, n_bins - 1, n_terms + 2).round().astype(np.intp)
        for column in columns:
            bins = np.array_split(np.sort(X[:, column]), n_bins)
            knots = np.array([bins[at].mean() for at in chosen])
            knots = knots[np.diff(knots, prepend=-np.inf) > 1e-6 * X[:, column].std() + 1e-12]
            for first in range(len(knots) - 2):
                owners.append(column)
                triples.append(knots[first : first + 3])
        return cls(np.array(owners, dtype=np.intp), np.reshape(triples, (-1, 3)))

    def apply(self, X: Floats) -> Floats:
        """Each term is 0 below its first knot, and rises with a slope of 1 above its last."""
        first, middle, last = self.knots.T
        values = X[:, self.columns]
        inside = np.clip(values, first, last)
        cubic = (inside - first) ** 3 / (last - first)
        cubic -= np.maximum(inside - middle, 0) ** 3 / (last - middle)
        return cubic / (3 * (middle - first)) + np.maximum(values - last, 0)


@dataclass(frozen=True, eq=False)
class Waves:
    """Random Fourier features of leading components, which approximate a Gaussian kernel."""

    loadings: Floats
    """From columns to components."""
    centre: Floats
    frequencies: Floats

    def apply(self, X: Floats) -> np.ndarray:
        return fourier_features(X @ self.loadings - self.centre, self.frequencies)


def fourier_features(components: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Return cosines and then sines, in single precision, which is ten times as fast."""
    features = np.empty((len(components), 2, frequencies.shape[1]), np.float32)
    for rows in row_blocks(features[:, 0]):
        angles = (components[rows] @ frequencies).astype(np.float32)
        np.cos(angles, out=features[rows, 0])
        np.sin(angles, out=features[rows, 1])
    return features.reshape(len(components), 2 * frequencies.shape[1])


@dataclass(frozen=True, eq=False)
class Bend:
    """Turns each column of scores into an output."""

    intercept: Floats
    slope: Floats
    splines: Splines
    weights: Floats

    def apply(self, scores: Floats) -> Floats:
        return self.intercept + self.slope * scores + self.splines.apply(scores) @ self.weights


@dataclass(frozen=True, eq=False)
class CurvedModel:
    """A score with a linear part, curves in kept columns and a smooth part, and then one bend.

    All weights have a column for each output: the value, the log hazard ratio, the log odds of
    the second of two classes, or each class's log odds up to a shared constant.
    """

    taming: Taming
    linear_weights: Floats
    kept_curves: Splines
    kept_weights: Floats
    smooth: Waves
    smooth_weights: Floats
    bend: Bend
    classes_: Ints | None = None

    def score(self, X: Floats) -> Floats:
        tamed = self.taming.apply(X)
        score = tamed @ self.linear_weights + self.kept_curves.apply(tamed) @ self.kept_weights
        return score + self.smooth.apply(tamed) @ self.smooth_weights

    def outputs(self, X: Floats) -> Floats:
        return self.bend.apply(self.score(X))

    def predict(self, X: Floats) -> np.ndarray:
        if self.classes_ is None:
            return self.outputs(X)[:, 0]
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def predict_proba(self, X: Floats) -> Floats:
        return class_probabilities(self.outputs(X))
