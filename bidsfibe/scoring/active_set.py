"""Newton steps on the variables that are off their bounds, with an updated Cholesky factor.

A variable joins or leaves in time proportional to the square of their number, not the cube.
"""

import math
from typing import NamedTuple

import numpy as np

from bidsfibe.arrays import Floats, Ints
from bidsfibe.scoring.vectorised import inlined, inner


class ActiveSet(NamedTuple):
    """Room for the members. Their number is passed beside it, as `size`."""

    members: Ints
    factor: Floats
    """Upper triangular: `factor.T @ factor` is the members' Hessian."""
    slope: Floats
    """By member: minus the gradient."""
    ones: Floats
    scratch: Floats
    lower: Floats
    """By variable: the bounds that hold while it is a member."""
    upper: Floats


def empty_set(n_variables: int, capacity: int) -> ActiveSet:
    members, factor = np.zeros(capacity, np.intp), np.zeros((capacity, capacity))
    return ActiveSet(members, factor, *np.zeros((3, capacity)), *np.zeros((2, n_variables)))


@inner
def join(active: ActiveSet, size: int, variable: int, ridge: float) -> int:
    """Add a member, whose row of the Hessian is in `scratch[: size + 1]`. Return the new size.

    The tiny ridge turns a direction with no curvature into a long step, which a bound cuts short.
    """
    factor, row = active.factor, active.scratch
    for i in range(size):
        solved = row[i] / factor[i, i]
        factor[i, size] = solved
        for j in range(i + 1, size + 1):
            row[j] -= solved * factor[i, j]
    factor[size, size] = math.sqrt(max(row[size], 0.0) + ridge)
    active.members[size] = variable
    return size + 1


@inner
def leave(active: ActiveSet, size: int, position: int) -> int:
    """Move a member to just past the others, and rotate the factor back to a triangle."""
    factor, members, slope, ones = active.factor, active.members, active.slope, active.ones
    position, size = max(position, 0), size - 1  # Known not to be negative, indices vectorise.
    for i in range(position + 1):
        for j in range(position, size):
            factor[i, j] = factor[i, j + 1]
    for i in range(position, size):
        members[i], members[i + 1] = members[i + 1], members[i]
        above, below = factor[i, i], factor[i + 1, i + 1]
        length = math.sqrt(above * above + below * below)
        cos, sin = above / length, below / length
        factor[i, i] = length
        for j in range(i + 1, size):
            factor[i, j], factor[i + 1, j] = _turn(factor[i, j], factor[i + 1, j + 1], cos, sin)
        slope[i], slope[i + 1] = _turn(slope[i], slope[i + 1], cos, sin)
        ones[i], ones[i + 1] = _turn(ones[i], ones[i + 1], cos, sin)
    return size


@inner
def descend(active: ActiveSet, size: int, values: Floats, keep_sum: bool) -> int:
    """Move the members' values to the minimum of the quadratic. Those that meet a bound leave."""
    members, factor, slope, ones, step, lower, upper = active
    for i in range(size):
        ones[i] = 1.0
    for i in range(size):  # `leave` keeps these two solved, so this is needed only once.
        inverse = 1 / factor[i, i]
        solved_slope, solved_one = slope[i] * inverse, ones[i] * inverse
        slope[i], ones[i] = solved_slope, solved_one
        for j in range(i + 1, size):
            slope[j] -= solved_slope * factor[i, j]
            ones[j] -= solved_one * factor[i, j]
    while size > keep_sum:
        _newton_step(active, size, keep_sum)
        length, blocked, bound = 1.0, -1, 0.0
        for i in range(size):
            ahead = upper[members[i]] if step[i] > 0 else lower[members[i]]
            room = abs(ahead - values[members[i]])
            if room < length * abs(step[i]):
                length, blocked, bound = room / abs(step[i]), i, ahead
        for i in range(size):
            moved = values[members[i]] + length * step[i]
            values[members[i]] = min(max(moved, lower[members[i]]), upper[members[i]])
            slope[i] *= 1 - length
        if blocked < 0:
            break
        values[members[blocked]] = bound
        size = leave(active, size, blocked)
    return size


@inlined
def _newton_step(active: ActiveSet, size: int, keep_sum: bool) -> None:
    factor, slope, ones, step = active.factor, active.slope, active.ones, active.scratch
    if keep_sum:
        along, length = 0.0, 0.0
        for i in range(size):
            along += ones[i] * slope[i]
            length += ones[i] * ones[i]
        for i in range(size):
            slope[i] -= along / length * ones[i]
    for back in range(size):
        i = max(size - 1 - back, 0)
        total = slope[i]
        for j in range(i + 1, size):
            total -= factor[i, j] * step[j]
        step[i] = total / factor[i, i]


@inlined
def _turn(x: float, y: float, cos: float, sin: float) -> tuple[float, float]:
    return cos * x + sin * y, cos * y - sin * x
