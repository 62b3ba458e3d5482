"""Sums of products over every fold's training rows: all that linear models need of the data."""

from typing import NamedTuple

import numpy as np
from numba import njit

from bidsfibe.arrays import Floats, Ints
from bidsfibe.scoring.penalty import ridge_targets
from bidsfibe.scoring.problem import Problem

CACHE_BYTES = 2**28

# Sums keep their order, so copies of a column tie exactly and a replay gives the same bits.
_OPTIONS = {
    "error_model": "numpy",
    "fastmath": {"contract", "nnan", "nsz"},
    "no_cfunc_wrapper": True,
}
kernel = njit(cache=True, **_OPTIONS)
# These allocate nothing, and are several times quicker to call for not counting references.
in_place = njit(cache=True, _nrt=False, **_OPTIONS)
inner = njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)


class Moments(NamedTuple):
    X: Floats
    """(rows, columns), centred so that the sums lose no digits."""
    weights: Floats
    """(folds, rows), 0 outside a fold's training rows."""
    x_mean: Floats
    """(folds, columns)"""
    xx: Floats
    """(folds, columns): the diagonal of each fold's centred Gram matrix."""
    xy: Floats
    """(folds, targets, columns)"""
    y_mean: Floats
    """(folds, targets)"""
    tests: Ints
    """The test rows of one fold after another."""
    starts: Ints
    """Where each fold starts in `tests`, and where the last ends."""
    observed: Floats
    """(tests, targets)"""


class Gram:
    """The folds' Gram matrices, a row at a time: with many columns the whole would not fit."""

    def __init__(self, problem: Problem) -> None:
        self.moments = _moments(problem)
        self._rows: dict[int, Floats] = {}

    def row(self, column: int) -> Floats:
        """Return shape (folds, columns)."""
        row = self._rows.get(column)
        if row is None:
            if len(self._rows) * self.moments.xx.nbytes > CACHE_BYTES:
                del self._rows[next(iter(self._rows))]
            row = self._rows[column] = _gram_row(self.moments, column)
        return row

    def block(self, fold: int, rows: Ints, columns: Ints) -> Floats:
        """Return part of one fold's Gram matrix."""
        block = np.empty((len(rows), len(columns)))
        for out, row in zip(block, rows.tolist(), strict=True):
            self.row(row)[fold].take(columns, out=out, mode="clip")
        return block

    def test_rows(self, fold: int) -> slice:
        """Return a fold's part of `tests`."""
        return slice(self.moments.starts[fold], self.moments.starts[fold + 1])


def _moments(problem: Problem) -> Moments:
    X = np.subtract(problem.X, problem.X.mean(0), order="C", dtype=float)
    Y = ridge_targets(problem)
    weights = np.array(
        [np.bincount(train, problem.weights(train), len(X)) for train, _ in problem.folds]
    )
    totals = weights.sum(1, keepdims=True)
    y_mean = weights @ Y / totals
    x_mean = weighted_sums(weights, X) / totals
    xx = np.maximum(weighted_sums(weights, X * X) - totals * x_mean**2, 0)
    weighted_y = weights[:, None] * (Y.T - y_mean[:, :, None])
    xy = weighted_sums(np.ascontiguousarray(weighted_y.reshape(-1, len(X))), X)
    tests = np.concatenate([test for _, test in problem.folds], dtype=np.intp)
    starts = np.cumsum([0] + [len(test) for _, test in problem.folds])
    return Moments(
        X, weights, x_mean, xx, xy.reshape(*y_mean.shape, -1), y_mean, tests, starts, Y[tests]
    )


@inner
def add_rows(
    out: Floats, sign: float, factors: Floats, rows: Floats, start: int, stop: int
) -> None:
    """Add sign * factors[start:stop] @ rows[start:stop] to `out`, four rows at a pass."""
    i = start
    while i + 4 <= stop:
        a, b = sign * factors[i], sign * factors[i + 1]
        c, d = sign * factors[i + 2], sign * factors[i + 3]
        for j in range(len(out)):
            out[j] = (
                out[j]
                + a * rows[i, j]
                + b * rows[i + 1, j]
                + c * rows[i + 2, j]
                + d * rows[i + 3, j]
            )
        i += 4
    while i < stop:
        a = sign * factors[i]
        for j in range(len(out)):
            out[j] += a * rows[i, j]
        i += 1


@kernel
def weighted_sums(weights: Floats, X: Floats) -> Floats:
    """Return weights @ X, reading X from memory once."""
    sums = np.zeros((len(weights), X.shape[1]))
    for start in range(0, len(X), 4):
        for i in range(len(weights)):
            add_rows(sums[i], 1.0, weights[i], X, start, min(start + 4, len(X)))
    return sums


@kernel
def _gram_row(moments: Moments, column: int) -> Floats:
    X, weights, x_mean = moments.X, moments.weights, moments.x_mean
    weighted = np.empty(weights.shape)
    for row in range(len(X)):
        for fold in range(len(weights)):
            weighted[fold, row] = weights[fold, row] * (X[row, column] - x_mean[fold, column])
    return weighted_sums(weighted, X)
