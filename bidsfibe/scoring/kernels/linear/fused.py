"""Ridge sweeps for MAE, MSE and Brier's loss, which compiled code scores as it goes.

Taking the subset's axes out of a column leaves what they do not explain of it. Adding the column
changes a test row's prediction by that residual times one coefficient.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from bidsfibe.arrays import Floats, Ints
from bidsfibe.scoring.kernels.linear import lanes
from bidsfibe.scoring.kernels.linear.axes import (
    Axes,
    Folds,
    add_axis,
    combined,
    inlined,
    inner,
    kernel,
    row_loss,
    score_subset,
)
from bidsfibe.scoring.kernels.linear.lanes import WIDTH, load, spread, store
from bidsfibe.scoring.scorer import TIE


class Residuals(NamedTuple):
    """What the axes leave of each column. A last dimension holds a block of WIDTH columns."""

    X: Floats
    """(blocks, rows): the table itself."""
    sums: Floats
    """(blocks, folds, 1 + targets): products with itself and with each target, in training."""
    tests: Floats
    """(blocks, the test rows of one fold after another)"""
    errors: Floats
    """(folds, targets, places): the subset's own."""
    weighted: Floats
    """(folds, places): the axis that is being taken out, times the rows' weights."""
    losses: Floats
    """By column, if it were added. A member's own entry means nothing."""
    products: Floats
    """Of a tall table, (blocks, folds, axes): each axis's product with the columns."""
    member: Floats
    """Of a tall table, the new member's values, one group of rows after another."""
    by_group: Floats
    """(groups): their product with the columns of one block."""

    @classmethod
    def empty(cls, folds: Folds, n_axes: int) -> "Residuals":
        n_folds, n_targets, _ = folds.targets.shape
        n_blocks = lanes.padded(folds.X.shape[1]) // WIDTH
        n_tests = int((folds.ends[:, 1] - folds.ends[:, 0]).sum())
        return cls(
            lanes.empty(n_blocks, len(folds.X), WIDTH),
            lanes.empty(n_blocks, n_folds, 1 + n_targets, WIDTH),
            lanes.empty(n_blocks, n_tests, WIDTH),
            np.empty(folds.targets.shape),
            np.empty(folds.weights.shape),
            lanes.empty(n_blocks * WIDTH),
            lanes.empty(n_blocks, n_folds, n_axes if len(folds.groups.rows) else 0, WIDTH),
            np.empty(len(folds.groups.rows)),
            lanes.empty(len(folds.groups.bounds) - 1, WIDTH),
        )


class FusedSweeps:
    """Losses of one penalty, in the units of `problem.y`. It keeps what the last subset left."""

    def __init__(self, folds: Folds, alpha: float) -> None:
        self._folds = folds
        self._axes = Axes.empty(folds, 2 * WIDTH, alpha)
        self._members: list[int] = []
        self._n_axes = 0
        self._n_taken = 0
        """How many axes are out of the residuals."""

    def loss(self, columns: Ints) -> float:
        return float(self._score(columns, 1)[0])

    def dropping(self, columns: Ints) -> Floats:
        return self._score(columns, 1 + len(columns))[1:]

    def adding(self, columns: Ints) -> Floats:
        self.greedy(columns, 0, np.inf, 1)
        return self._left.losses

    def greedy(self, columns: Ints, most: int, lowest: float, patience: int) -> tuple[Ints, Floats]:
        """Return one best addition after another, and their losses."""
        self._keep_shared(columns, most)
        members, losses = np.concatenate([columns, np.zeros(most, np.intp)]), np.empty(most)
        state = self._folds, self._axes, self._left, members, self._n_axes, self._n_taken
        found = advance(*state, losses, lowest, patience)
        self._members = members[: len(columns) + found].tolist()
        self._n_axes = self._n_taken = 1 + len(self._members)
        return members[len(columns) :][:found], losses[:found]

    @cached_property
    def _left(self) -> Residuals:
        return Residuals.empty(self._folds, self._axes.values.shape[1])

    def _score(self, columns: Ints, count: int) -> Floats:
        self._keep_shared(columns, 0)
        size, losses = 1 + len(columns), np.zeros(count)
        work = lanes.empty(size + self._folds.targets.shape[1] + 2, lanes.padded(size))
        score_subset(self._folds, self._axes, columns, self._n_axes, work, losses)
        self._members, self._n_axes = columns.tolist(), size
        return losses

    def _keep_shared(self, columns: Ints, spare: int) -> None:
        """Keep the axes that `columns` shares with the last subset, and make room for more."""
        self._n_axes = min(self._n_axes, 1 + shared_start(columns.tolist(), self._members))
        if len(columns) + spare >= self._axes.values.shape[1]:
            self._axes = Axes.empty(self._folds, 2 * (len(columns) + spare), self._axes.alpha)
            self._n_axes = 0
            vars(self).pop("_left", None)
        if self._n_axes < self._n_taken:
            self._n_taken = 0


def shared_start(first: list[int], second: list[int]) -> int:
    size = min(len(first), len(second))
    if first[:size] == second[:size]:
        return size
    return next(at for at in range(size) if first[at] != second[at])


@kernel
def advance(
    folds: Folds,
    axes: Axes,
    left: Residuals,
    members: Ints,
    n_axes: int,
    n_taken: int,
    losses: Floats,
    lowest: float,
    patience: int,
) -> int:
    """Take the members out of every column, given that `n_taken` of `n_axes` ready axes are.

    The last `len(losses)` members are to be found: each is the best addition to those before it.
    Return how many were, when `patience` in a row have not lowered the loss below `lowest`.
    """
    n_given, misses = len(members) - len(losses), 0
    if not n_taken:
        _start(folds, left)
    for axis in range(len(members) + 1):
        if axis >= n_axes:
            add_axis(folds, axes, members, axis)
        if axis >= n_taken:
            _take_out(folds, axes, left, members, axis)
        if misses == patience:
            return axis - n_given
        if n_given <= axis < len(members):
            members[axis] = _first_best(left.losses[: folds.X.shape[1]], members[:axis])
            loss = losses[axis - n_given] = left.losses[members[axis]]
            lowest, misses = min(lowest, loss), 0 if loss < lowest else misses + 1
    return len(losses)


@inner
def _start(folds: Folds, left: Residuals) -> None:
    """Set the residuals to what they are before any axis is out."""
    X, n_targets = folds.X, folds.targets.shape[1]
    for block in range(len(left.X)):
        table, start, test = left.X[block], block * WIDTH, 0
        for row in range(len(X)):
            if start + WIDTH <= X.shape[1]:
                store(table[row], 0, load(X[row], start) - load(X[0], start))
            else:
                store(table[row], 0, spread(0.0))
                for column in range(start, X.shape[1]):
                    table[row, column - start] = X[row, column] - X[0, column]
        for fold in range(len(folds.rows)):
            rows, weights = folds.rows[fold], folds.weights[fold]
            for part in range(1 + n_targets):
                sums = spread(0.0)
                for place in range(folds.ends[fold, 0]):
                    values = load(table[rows[place]], 0)
                    other = spread(folds.targets[fold, part - 1, place]) if part else values
                    sums += weights[place] * other * values
                store(left.sums[block, fold, part], 0, sums)
            for place in range(folds.ends[fold, 0], folds.ends[fold, 1]):
                store(left.tests[block, test], 0, load(table[rows[place]], 0))
                test += 1


@inner
def _take_out(folds: Folds, axes: Axes, left: Residuals, members: Ints, axis: int) -> None:
    """Take one axis out of the targets and the columns, and score the columns."""
    n_folds, n_targets, n_places = folds.targets.shape
    for fold in range(n_folds):
        for at in range(0, n_places, WIDTH):
            along = load(axes.values[fold, axis], at)
            store(left.weighted[fold], at, along * load(folds.weights[fold], at))
            for target in range(n_targets):
                errors = left.errors[fold, target]
                before = load(errors, at) if axis else 0.0 - load(folds.targets[fold, target], at)
                store(errors, at, before + axes.loadings[fold, target, axis] * along)
    X, (rows, bounds, weights), column = folds.X, folds.groups, members[axis - 1] if axis else 0
    for i in range(len(rows)):
        left.member[i] = X[rows[i], column] - X[0, column] if axis else 1.0
    for block in range(len(left.X)):
        table, tests, offset = left.X[block], left.tests[block], 0
        for group in range(len(left.by_group)):
            start, stop = bounds[group], bounds[group + 1]
            store(left.by_group[group], 0, _gathered(left.member[start:stop], table, rows[start:]))
        store(left.losses, block * WIDTH, spread(0.0))
        for fold in range(n_folds):
            first, last = folds.ends[fold, 0], folds.ends[fold, 1]
            along, sums = axes.values[fold, axis], left.sums[block, fold]
            if len(rows):
                earlier, factors = left.products[block, fold], axes.factor[fold, axis]
                gram = combined(weights[fold], left.by_group, 0)
                products = (gram - combined(factors[:axis], earlier, 0)) * (1 / factors[axis])
                store(earlier[axis], 0, products)
            else:
                products = _gathered(left.weighted[fold, :first], table, folds.rows[fold])
            xx = load(sums[0], 0) - products * products
            store(sums[0], 0, xx)
            loss = spread(0.0)
            for target in range(n_targets):
                xy = load(sums[1 + target], 0) - axes.loadings[fold, target, axis] * products
                store(sums[1 + target], 0, xy)
                coefs = xy / (max(xx, 0.0) + axes.alpha)
                errors, observed = left.errors[fold, target], folds.targets[fold, target]
                for i in range(last - first):
                    # Unsigned indices spare the sign checks.
                    place, test = np.uintp(first + i), tests[np.uintp(offset + i)]
                    # The axis leaves the test rows once, with the first target.
                    residual = load(test, 0) - (0.0 if target else along[place]) * products
                    store(test, 0, residual)
                    loss += row_loss(errors[place] + residual * coefs, observed[place], folds.loss)
            loss = load(left.losses, block * WIDTH) + loss * (1 / (n_folds * (last - first)))
            store(left.losses, block * WIDTH, loss)
            offset += last - first


@inlined
def _gathered(factors: Floats, table: Floats, rows: Ints) -> float:
    """Return `factors @ table[rows]`, in two sums, so that neither waits for the other."""
    even = odd = spread(0.0)
    for pair in range(len(factors) // 2):
        even += factors[2 * pair] * load(table[np.uintp(rows[2 * pair])], 0)
        odd += factors[2 * pair + 1] * load(table[np.uintp(rows[2 * pair + 1])], 0)
    if len(factors) % 2:
        even += factors[-1] * load(table[rows[len(factors) - 1]], 0)
    return even + odd


@inlined
def _first_best(losses: Floats, members: Ints) -> int:
    for member in members:
        losses[member] = np.inf
    lowest, column = np.inf, 0
    for j in range(len(losses)):
        lowest = min(lowest, losses[j])
    while losses[column] > lowest * (1 + TIE):
        column += 1
    return column
