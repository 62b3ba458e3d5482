"""Lasso and least-angle fits on a Gram matrix, keeping the inverse of its active part."""

from typing import NamedTuple

import numpy as np

from bidsfibe.arrays import Floats, Ints
from bidsfibe.scoring.kernels.linear.moments import add_rows, inner, kernel

SLACK = 1e-10
"""A gradient within this share of the penalty has not passed it."""
EXHAUSTED = float(np.finfo(np.float32).eps)
"""scikit-learn ends a least-angle path at this covariance."""


class LassoFit(NamedTuple):
    coef: Floats
    gradient: Floats
    """Each column's product with the residual."""
    active: Ints
    """The first `size[0]` entries are the columns in use."""
    size: Ints
    inverse: Floats
    """Of the active columns' Gram matrix, in the order of `active`."""
    direction: Floats
    scratch: Floats


def empty_fit(width: int) -> LassoFit:
    """Allocate a fit for that many columns."""
    coef, gradient, direction, scratch = np.zeros((4, width))
    active, size = np.zeros(width, dtype=np.intp), np.zeros(1, dtype=np.intp)
    return LassoFit(coef, gradient, active, size, np.empty((width, width)), direction, scratch)


@kernel
def elastic_nets(gram: Floats, xy: Floats, penalties: Floats, fit: LassoFit) -> Floats:
    """Minimise b'Gb / 2 - xy'b + l1 |b| + l2 b'b / 2 for each pair of penalties. Overwrites G."""
    coefs, diagonal = np.empty((len(penalties), len(xy))), np.empty(len(xy))
    for j in range(len(xy)):
        diagonal[j] = gram[j, j]
    for at in range(len(penalties)):
        for j in range(len(xy)):
            gram[j, j] = diagonal[j] + penalties[at, 1]
        _start(xy, fit)
        _optimise(gram, penalties[at, 0], fit, len(xy))
        for j in range(len(xy)):
            coefs[at, j] = fit.coef[j]
    return coefs


@kernel
def lasso_adding(
    gram: Floats, xy: Floats, borders: Floats, penalty: float, base: LassoFit, fit: LassoFit
) -> Floats:
    """Return the coefficients with each candidate in the last place of `gram`.

    A border holds the candidate's products with the subset, with itself and with the target.
    """
    last = len(xy) - 1
    coefs = np.empty((len(borders), last + 1))
    _start(xy, base)
    _optimise(gram, penalty, base, last)
    for candidate in range(len(borders)):
        gradient = borders[candidate, last + 1]
        for j in range(last):
            gradient -= borders[candidate, j] * base.coef[j]
        coef = base.coef
        if abs(gradient) > penalty:  # otherwise the subset's own fit is still optimal
            _set_border(gram, borders[candidate])
            _copy(base, fit)
            fit.gradient[last] = gradient
            _optimise(gram, penalty, fit, len(xy))
            coef = fit.coef
        for j in range(last + 1):
            coefs[candidate, j] = coef[j]
    return coefs


@kernel
def lasso_dropping(
    gram: Floats, xy: Floats, positions: Ints, penalty: float, base: LassoFit, fit: LassoFit
) -> Floats:
    """Return the coefficients with each of some columns held at zero."""
    coefs = np.empty((len(positions), len(xy)))
    _start(xy, base)
    _optimise(gram, penalty, base, len(xy))
    for candidate, column in enumerate(positions):
        _copy(base, fit)
        for slot in range(base.size[0]):
            if base.active[slot] == column:
                _leave(fit, slot)
                while fit.coef[column] != 0:
                    _follow(gram, fit, column)
                    _advance(gram, fit, column, -fit.coef[column])
                _optimise(gram, penalty, fit, column)
        for j in range(len(xy)):
            coefs[candidate, j] = fit.coef[j]
    return coefs


@inner
def _optimise(gram: Floats, penalty: float, fit: LassoFit, barred: int) -> None:
    """Bring in the column that most breaks the optimality conditions, until none does."""
    coef, gradient = fit.coef, fit.gradient
    for _ in range(100 * len(coef)):  # the objective falls each time, so only rounding could cycle
        column, largest = -1, penalty * (1 + SLACK)
        for j in range(len(coef)):
            if abs(gradient[j]) > largest and coef[j] == 0 and j != barred:
                column, largest = j, abs(gradient[j])
        if column < 0:
            return
        goal = penalty if gradient[column] > 0 else -penalty
        while True:
            curvature = _follow(gram, fit, column)
            if _advance(gram, fit, column, (gradient[column] - goal) / curvature):
                break
        _enter(fit, column, curvature)


@inner
def _follow(gram: Floats, fit: LassoFit, column: int) -> float:
    """Regress a column on the active ones, into `direction`, and return what is left of it."""
    size, active, inverse, direction = fit.size[0], fit.active, fit.inverse, fit.direction
    for i in range(size):
        fit.scratch[i] = gram[column, active[i]]
        direction[i] = 0.0
    add_rows(direction[:size], 1.0, fit.scratch, inverse, 0, size)
    curvature = gram[column, column]
    for i in range(size):
        curvature -= direction[i] * fit.scratch[i]
    return max(curvature, 1e-14 * gram[column, column])


@inner
def _advance(gram: Floats, fit: LassoFit, column: int, step: float) -> bool:
    """Move a coefficient by `step`, the active ones following so as to keep their gradients.

    Stop short, drop it and return False if one of them reaches zero.
    """
    coef, gradient, active, direction = fit.coef, fit.gradient, fit.active, fit.direction
    blocker = -1
    for i in range(fit.size[0]):
        value, change = coef[active[i]], step * direction[i]
        if value * change > 0 and abs(change) >= abs(value):
            blocker, step = i, value / direction[i]
    coef[column] += step
    for j in range(len(coef)):
        gradient[j] -= step * gram[column, j]
    for i in range(fit.size[0]):
        member, change = active[i], step * direction[i]
        coef[member] -= change
        for j in range(len(coef)):
            gradient[j] += change * gram[member, j]
    if blocker >= 0:
        coef[active[blocker]] = 0.0
        _leave(fit, blocker)
    return blocker < 0


@inner
def _enter(fit: LassoFit, column: int, curvature: float) -> None:
    """Border the inverse with the column that `_follow` has just regressed."""
    size, inverse, direction = fit.size[0], fit.inverse, fit.direction
    scale = 1 / curvature
    for i in range(size):
        factor = direction[i] * scale
        for j in range(size):
            inverse[i, j] += factor * direction[j]
        inverse[i, size] = inverse[size, i] = -factor
    inverse[size, size] = scale
    fit.active[size] = column
    fit.size[0] = size + 1


@inner
def _leave(fit: LassoFit, slot: int) -> None:
    """Take a column out of the inverse, and move the last one into its slot."""
    last, inverse, leaving = fit.size[0] - 1, fit.inverse, fit.scratch
    for j in range(last + 1):
        leaving[j] = inverse[slot, j]
    for i in range(last + 1):
        factor = leaving[i] / leaving[slot]
        for j in range(last + 1):
            inverse[i, j] -= factor * leaving[j]
    for j in range(last + 1):
        inverse[slot, j] = inverse[last, j]
    for i in range(last):
        inverse[i, slot] = inverse[i, last]
    fit.active[slot] = fit.active[last]
    fit.size[0] = last


@inner
def _start(xy: Floats, fit: LassoFit) -> None:
    fit.size[0] = 0
    for j in range(len(xy)):
        fit.coef[j], fit.gradient[j] = 0.0, xy[j]


@inner
def _copy(source: LassoFit, fit: LassoFit) -> None:
    size = fit.size[0] = source.size[0]
    for j in range(len(fit.coef)):
        fit.coef[j], fit.gradient[j] = source.coef[j], source.gradient[j]
    for i in range(size):
        fit.active[i] = source.active[i]
        for j in range(size):
            fit.inverse[i, j] = source.inverse[i, j]


@inner
def _set_border(gram: Floats, border: Floats) -> None:
    last = len(gram) - 1
    for j in range(last + 1):
        gram[last, j] = gram[j, last] = border[j]


@kernel
def least_angle(
    gram: Floats, xy: Floats, borders: Floats, steps: int, n_rows: int, fit: LassoFit
) -> Floats:
    """Return the coefficients with each candidate in the last place, as for `lasso_adding`.

    The columns must be independent. Where a coefficient crosses zero, scikit-learn's `Lars` turns
    its sign round and adds no column at the next step; so does this, since that model is saved.
    """
    width = len(xy)
    coefs = np.empty((len(borders), width))
    signs = np.empty(width)  # of the gradients that the path holds level; 0 while inactive
    slopes = np.empty(width)
    for candidate in range(len(borders)):
        _set_border(gram, borders[candidate])
        _start(xy, fit)
        fit.gradient[width - 1] = borders[candidate, width]
        signs.fill(0.0)
        crossed = False
        for _ in range(steps):
            column, level = -1, 0.0
            for j in range(width):
                if signs[j] == 0 and abs(fit.gradient[j]) > level:
                    column, level = j, abs(fit.gradient[j])
            if level <= EXHAUSTED * n_rows:
                break
            if not crossed:
                _enter(fit, column, _follow(gram, fit, column))
                signs[column] = 1.0 if fit.gradient[column] > 0 else -1.0
            crossed = _bisect(gram, fit, signs, slopes, level)
        for j in range(width):
            coefs[candidate, j] = fit.coef[j]
    return coefs


@inner
def _bisect(gram: Floats, fit: LassoFit, signs: Floats, slopes: Floats, level: float) -> bool:
    """Move at equal angles to the active columns until another ties. Say if a sign turned."""
    coef, gradient, active, direction = fit.coef, fit.gradient, fit.active, fit.direction
    size, width = fit.size[0], len(coef)
    for j in range(width):
        direction[j] = slopes[j] = 0.0
    for i in range(size):
        sign = signs[active[i]]
        for j in range(size):
            direction[j] += sign * fit.inverse[i, j]
    for i in range(size):
        member, rate = active[i], direction[i]
        for j in range(width):
            slopes[j] += rate * gram[member, j]
    step = level
    for j in range(width):
        if signs[j] == 0:
            above = (level - gradient[j]) / (1 - slopes[j])
            below = (level + gradient[j]) / (1 + slopes[j])
            step = min(step, above if above > 0 else step, below if below > 0 else step)
    crossed, soonest = -1, step
    for i in range(size):
        zero = -coef[active[i]] / direction[i]
        if 0 < zero < soonest:
            crossed, soonest = active[i], zero
        coef[active[i]] += step * direction[i]
    if crossed >= 0:
        signs[crossed] *= -1
    for j in range(width):
        gradient[j] -= step * slopes[j]
    return crossed >= 0
