"""Sums of products over every fold's training rows: all that linear models need of the data."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from bidsfibe.arrays import Floats, Ints
from bidsfibe.scoring.kernels.compiling import ORDERED_SUMS, compilers
from bidsfibe.scoring.kernels.penalty import ridge_targets
from bidsfibe.scoring.kernels.problem import Problem
from bidsfibe.scoring.kernels.vectorised import dot

CACHE_BYTES = 2**28
BATCH = 12
"""The most rows of the Gram matrices that one pass over the table yields."""
TILE = 2048
"""A pass takes this many columns at a time, so that their sums stay in the processor's cache."""
TRANSPOSED_BYTES = 2**23
"""A larger table is not copied for the sake of a few columns."""

kernel, inner, _ = compilers(fastmath=ORDERED_SUMS, allocates=True)


class Groups(NamedTuple):
    """Rows that every fold weighs alike, whose products are summed once for all folds."""

    rows: Ints
    """One group after another."""
    bounds: Ints
    """Where each group starts in `rows`, and where the last ends."""
    weights: Floats
    """(folds, groups)"""

    @classmethod
    def of(cls, problem: Problem) -> "Groups":
        n_rows = len(problem.y)
        weights = np.array(
            [np.bincount(train, problem.weights(train), n_rows) for train, _ in problem.folds]
        )
        order = np.lexsort(weights)
        weights = weights[:, order]
        firsts = np.flatnonzero(np.append(True, (weights[:, 1:] != weights[:, :-1]).any(0)))
        return cls(order, np.append(firsts, n_rows), np.ascontiguousarray(weights[:, firsts]))


class Moments(NamedTuple):
    X: Floats
    x_mean: Floats
    """(folds, columns)"""
    xx: Floats
    """(folds, columns): the diagonal of each fold's centred Gram matrix."""
    xy: Floats
    """(folds, targets, columns)"""
    y_mean: Floats
    """(folds, targets)"""
    tests: Ints
    """The rows of `X` that one fold after another tests."""
    starts: Ints
    """Where each fold starts in `tests`, and where the last ends."""
    groups: Groups


class Gram:
    """The folds' Gram matrices, a row at a time: with many columns the whole would not fit."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._rows: dict[int, Floats] = {}
        self._columns: dict[int, Floats] = {}
        self._tests: dict[int, Floats] = {}
        self.expected: list[int] = []
        """Rows that may be asked for next. One pass over the table yields several."""

    @cached_property
    def moments(self) -> Moments:
        problem = self._problem
        folds, groups = problem.folds, Groups.of(problem)
        X, Y = np.ascontiguousarray(problem.X, dtype=float), ridge_targets(problem)
        totals = groups.weights @ np.diff(groups.bounds)[:, None]
        y_mean = groups.weights @ np.add.reduceat(Y[groups.rows], groups.bounds[:-1]) / totals
        sums, squares = _shifted_sums(X, groups)
        x_mean, xx = X[0] + sums / totals, np.maximum(squares - sums**2 / totals, 0)
        xy = _centred_products(Y.T, X, x_mean, groups).swapaxes(0, 1).copy()
        tests = np.concatenate([test for _, test in folds], dtype=np.intp)
        starts = np.cumsum([0] + [len(test) for _, test in folds])
        return Moments(X, x_mean, xx, xy, y_mean, tests, starts, groups)

    def tests(self, fold: int, columns: Ints) -> Floats:
        """Return some columns of a fold's test rows, centred, a column to a row."""
        X, mean = self.moments.X, self.moments.x_mean[fold]
        rows = self.moments.tests[self.test_rows(fold)]
        if X.nbytes > TRANSPOSED_BYTES and 8 * len(columns) < len(mean):
            values = np.empty((len(columns), len(rows)))
            for out, column in zip(values, self._gathered(columns.tolist()), strict=True):
                column.take(rows, out=out, mode="clip")
            return np.subtract(values, mean[columns, None], out=values)
        if fold not in self._tests:
            self._tests[fold] = np.subtract(X[rows].T, mean[:, None], order="C")
        return self._tests[fold][columns]

    def row(self, column: int) -> Floats:
        """Return shape (folds, columns)."""
        if column not in self._rows:
            X, x_mean, *_, groups = self.moments
            others = [one for one in self.expected if one != column and one not in self._rows]
            batch = [column, *others[: BATCH - 1]]
            rows = _centred_products(np.array(self._gathered(batch)), X, x_mean, groups)
            _remember(self._rows, batch, rows)
        return self._rows[column]

    def _gathered(self, columns: list[int]) -> list[Floats]:
        """A column's values lie far apart in memory, and the same ones are finalists for long."""
        known = {column: self._columns[column] for column in columns if column in self._columns}
        if new := [column for column in columns if column not in known]:
            values = self.moments.X.take(new, axis=1).T.copy()
            known.update(zip(new, values, strict=True))
            _remember(self._columns, new, values)
        return [known[column] for column in columns]

    def block(self, fold: int, rows: Ints, columns: Ints) -> Floats:
        """Return part of one fold's Gram matrix."""
        block = np.empty((len(rows), len(columns)))
        for out, row in zip(block, rows.tolist(), strict=True):
            self.row(row)[fold].take(columns, out=out, mode="clip")
        return block

    def test_rows(self, fold: int) -> slice:
        """Return a fold's part of `tests`."""
        return slice(self.moments.starts[fold], self.moments.starts[fold + 1])


def _remember(cache: dict[int, Floats], keys: list[int], values: Floats) -> None:
    while len(cache) * values[0].nbytes > CACHE_BYTES:
        del cache[next(iter(cache))]
    cache.update(zip(keys, values, strict=True))


def _centred_products(values: Floats, X: Floats, x_mean: Floats, groups: Groups) -> Floats:
    """Return values @ (X - x_mean) in each fold, with shape (values, folds, columns)."""
    # Centred, so that the sums lose few digits to a large mean.
    values = np.ascontiguousarray(values)
    values = values - values.mean(axis=1, keepdims=True)
    result = np.empty((len(values), *x_mean.shape))
    for start in range(0, X.shape[1], TILE):
        sums = np.zeros((len(values), len(groups.bounds) - 1, min(TILE, X.shape[1] - start)))
        _products(values, X, x_mean, groups, start, sums, np.zeros(sums.shape[:2]), result)
    return result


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
def _products(
    values: Floats,
    X: Floats,
    x_mean: Floats,
    groups: Groups,
    start: int,
    sums: Floats,
    totals: Floats,
    result: Floats,
) -> None:
    rows, bounds, weights = groups
    for group in range(len(bounds) - 1):
        last = bounds[group + 1] - 1
        for i in range(bounds[group], last + 1, 4):  # A last row that comes again counts as 0.
            r, s, t, u = (
                rows[i],
                rows[min(i + 1, last)],
                rows[min(i + 2, last)],
                rows[min(i + 3, last)],
            )
            first, second, third, fourth = X[r, start:], X[s, start:], X[t, start:], X[u, start:]
            for k in range(len(values)):
                a, b = values[k, r], values[k, s] * (i + 1 <= last)
                c, d = values[k, t] * (i + 2 <= last), values[k, u] * (i + 3 <= last)
                out = sums[k, group]
                totals[k, group] += a + b + c + d
                for j in range(len(out)):
                    out[j] = out[j] + a * first[j] + b * second[j] + c * third[j] + d * fourth[j]
    for k in range(len(values)):
        for fold in range(len(weights)):
            total = dot(totals[k], weights[fold])
            out, means = result[k, fold, start : start + sums.shape[2]], x_mean[fold, start:]
            for j in range(len(out)):
                out[j] = -total * means[j]
            add_rows(out, 1.0, weights[fold], sums[k], 0, len(bounds) - 1)


def _shifted_sums(X: Floats, groups: Groups) -> tuple[Floats, Floats]:
    """Return each fold's weighted sums and sums of squares, of the table less its first row."""
    sums, squares = np.zeros((2, len(groups.bounds) - 1, X.shape[1]))
    _sum_groups(X, groups, sums, squares)
    return np.einsum("fg,gc->fc", groups.weights, sums), np.einsum(
        "fg,gc->fc", groups.weights, squares
    )


@kernel
def _sum_groups(X: Floats, groups: Groups, sums: Floats, squares: Floats) -> None:
    for group in range(len(sums)):
        for row in groups.rows[groups.bounds[group] : groups.bounds[group + 1]]:
            for j in range(X.shape[1]):
                value = X[row, j] - X[0, j]
                sums[group, j] += value
                squares[group, j] += value * value
