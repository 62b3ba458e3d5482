"""Ridge on one subset, by Gram-Schmidt: the intercept and each member become an axis over the rows.

This reads only the subset's own columns, so its cost does not grow with the table's width.
"""

from typing import NamedTuple

import numpy as np

from bidsfibe.arrays import Floats, Ints
from bidsfibe.scoring.kernels.compiling import ORDERED_SUMS, compilers
from bidsfibe.scoring.kernels.linear import lanes
from bidsfibe.scoring.kernels.linear.lanes import WIDTH, load, spread, store, total
from bidsfibe.scoring.kernels.linear.moments import Groups
from bidsfibe.scoring.kernels.penalty import ridge_targets
from bidsfibe.scoring.kernels.problem import Problem

MAE, MSE, BRIER = range(3)
LOSSES = {"mae": MAE, "mse": MSE, "brier": BRIER}
TALL = 110
"""From this many rows on, an axis's products with the columns are quicker from the Gram matrix."""
_NO_GROUPS = Groups(np.zeros(0, np.intp), np.zeros(1, np.intp), np.zeros((0, 0)))

kernel, inner, inlined = compilers(fastmath=ORDERED_SUMS)


class Folds(NamedTuple):
    """Each fold lists its training rows, then its test rows, then padding."""

    X: Floats
    rows: Ints
    """(folds, places)"""
    weights: Floats
    """(folds, places): 0 after the training rows."""
    targets: Floats
    """(folds, targets, places)"""
    ends: Ints
    """(folds, 2): of the training rows and of the test rows."""
    groups: Groups
    """Empty unless the table is tall."""
    loss: int

    @classmethod
    def of(cls, problem: Problem) -> "Folds":
        ends = np.array([(len(train), len(train) + len(test)) for train, test in problem.folds])
        rows = np.zeros((len(ends), lanes.padded(int(ends.max()))), dtype=np.intp)
        weights = np.zeros(rows.shape)
        for fold, (train, test) in enumerate(problem.folds):
            rows[fold, : len(train)], weights[fold, : len(train)] = train, problem.weights(train)
            rows[fold, len(train) : len(train) + len(test)] = test
        targets = np.ascontiguousarray(ridge_targets(problem)[rows].swapaxes(1, 2))
        X = np.ascontiguousarray(problem.X, dtype=float)
        groups = Groups.of(problem) if len(X) >= TALL else _NO_GROUPS
        return cls(X, rows, weights, targets, ends, groups, LOSSES[problem.metric.name])


class Axes(NamedTuple):
    """The first is the intercept's, and the others are the members' in their order."""

    values: Floats
    """(folds, axes, places)"""
    factor: Floats
    """(folds, axes, axes): the Cholesky factor of the penalised Gram matrix."""
    loadings: Floats
    """(folds, targets, axes). Their product with `values` is the prediction."""
    scratch: Floats
    alpha: float

    @classmethod
    def empty(cls, folds: Folds, capacity: int, alpha: float) -> "Axes":
        (n_folds, n_targets, n_places), size = folds.targets.shape, lanes.padded(capacity)
        return cls(
            lanes.empty(n_folds, size, n_places),
            np.empty((n_folds, size, size)),
            np.empty((n_folds, n_targets, size)),
            lanes.empty(n_places),
            alpha,
        )


@inner
def add_axis(folds: Folds, axes: Axes, members: Ints, axis: int) -> None:
    X, weighted, column = folds.X, axes.scratch, members[axis - 1] if axis else 0
    for fold in range(len(folds.rows)):
        rows, weights, earlier = folds.rows[fold], folds.weights[fold], axes.values[fold]
        new, factors = earlier[axis], axes.factor[fold, axis]
        for place in range(len(new)):
            # Less its first value, so that the sums lose no digits to a large mean.
            new[place] = X[rows[place], column] - X[0, column] if axis else 1.0
            weighted[place] = weights[place] * new[place]
        left = _dot(new, weighted)
        for i in range(axis):
            factors[i] = _dot(earlier[i], weighted)
            left -= factors[i] * factors[i]
        factors[axis] = np.sqrt(max(left, 0.0) + (axes.alpha if axis else 0.0))
        scale = 1 / factors[axis]
        for at in range(0, len(new), WIDTH):
            values = (load(new, at) - combined(factors[:axis], earlier, at)) * scale
            store(new, at, values)
            store(weighted, at, values * load(weights, at))
        for target in range(folds.targets.shape[1]):
            axes.loadings[fold, target, axis] = _dot(folds.targets[fold, target], weighted)


@kernel
def score_subset(
    folds: Folds, axes: Axes, members: Ints, n_axes: int, work: Floats, losses: Floats
) -> None:
    """Add to `losses` the subset's own and then, if there is room, that without each member.

    `work` has a column for each axis, and rows for the factor's inverse, for each target's
    coefficients, and two for one test row.
    """
    size, n_folds, n_targets = len(members) + 1, len(folds.rows), folds.targets.shape[1]
    for axis in range(n_axes, size):
        add_axis(folds, axes, members, axis)
    width = len(losses) if len(losses) > 1 else 0
    inverse, coefs, shifts, along = work[:size], work[size:-2], work[-2], work[-1]
    for fold in range(n_folds):
        first, last = folds.ends[fold, 0], folds.ends[fold, 1]
        share, values, factor = 1 / (n_folds * (last - first)), axes.values[fold], axes.factor[fold]
        for at in range(0, width, WIDTH):
            # Without a member, predictions move along its column of the inverse Gram matrix.
            norms = spread(1e-300)
            for i in range(size):
                store(inverse[i], at, spread(0.0))
                inverse[i, i] += at <= i < at + WIDTH
                if i >= at:
                    row = load(inverse[i], at) - combined(factor[i, at:i], inverse[at:], at)
                    row *= 1 / factor[i, i]
                    store(inverse[i], at, row)
                    norms += row * row
            for target in range(n_targets):
                row = combined(axes.loadings[fold, target, :size], inverse, at)
                store(coefs[target], at, row / norms)
        for place in range(first, last):
            for i in range(size):
                along[i] = values[i, place]
            for at in range(0, width, WIDTH):
                store(shifts, at, combined(along[:size], inverse, at))
            for target in range(n_targets):
                observed = folds.targets[fold, target, place]
                error = -observed
                for i in range(size):
                    error += along[i] * axes.loadings[fold, target, i]
                losses[0] += share * row_loss(error, observed, folds.loss)
                for i in range(1, width):
                    changed = error - shifts[i] * coefs[target, i]
                    losses[i] += share * row_loss(changed, observed, folds.loss)


@inlined
def row_loss(error: float, observed: float, kind: int) -> float:
    if kind == MAE:
        return abs(error)
    if kind == BRIER:
        error = min(max(error, -observed), 1.0 - observed)
    return error * error


@inlined
def combined(factors: Floats, rows: Floats, at: int) -> float:
    """Return the lanes of `factors @ rows` that start at `at`."""
    sums = spread(0.0)
    for i in range(len(factors)):
        sums += factors[i] * load(rows[i], at)
    return sums


@inlined
def _dot(first: Floats, second: Floats) -> float:
    sums = spread(0.0)
    for at in range(0, len(first), WIDTH):
        sums += load(first, at) * load(second, at)
    return total(sums)
