"""What the solvers' inner loops share: arithmetic that the compiler can vectorise, and active sets.

An active set holds the variables that are off their bounds, with a Cholesky factor for Newton
steps on them. One joins or leaves in time proportional to the square of their number, not the cube.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from bidsfibe.arrays import Floats, Ints
from bidsfibe.scoring.kernels.compiling import compilers

# `fastmath` assumes finite numbers, so FAR stands in for infinity.
kernel, inner, inlined = compilers(fastmath=True)
FAR = 1e30

_LOG2_E = math.log2(math.e)
_SERIES = tuple(math.log(2) ** order / math.factorial(order) for order in range(11, -1, -1))
_SERIES_32 = tuple(
    Chebyshev.interpolate(np.exp2, 5, (-0.5, 0.5)).convert(kind=Polynomial).coef[::-1].astype("f4")
)


@inlined
def decay(x: float) -> float:
    """Return exp(-x) for x >= 0, to 14 digits. The C library's takes one number at a time."""
    power = max(-x * _LOG2_E, -500.0)
    whole = np.rint(power)
    total = 0.0
    for term in _SERIES:
        total = total * (power - whole) + term
    return total * np.int64((np.int32(whole) + 1023) << 52).view(np.float64)


@inlined
def decay32(x: np.float32) -> np.float32:
    """Return exp(-x) in single precision, never so small that products become subnormal."""
    power = max(-x * np.float32(_LOG2_E), np.float32(-60))
    whole = np.rint(power)
    total = np.float32(0)
    for term in _SERIES_32:
        total = total * (power - whole) + term
    return total * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@inlined
def dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@inner
def combine(weights: Floats, columns: Floats, total: Floats) -> None:
    """Write `weights @ columns`. Taking four at a time saves most of the stores."""
    whole = len(columns) // 4
    for i in range(len(total)):
        total[i] = 0.0
    for block in range(whole):
        j = 4 * block
        a, b, c, d = weights[j], weights[j + 1], weights[j + 2], weights[j + 3]
        for i in range(len(total)):
            first = a * columns[j, i] + b * columns[j + 1, i]
            total[i] += first + c * columns[j + 2, i] + d * columns[j + 3, i]
    for j in range(4 * whole, len(columns)):
        a = weights[j]
        if a:
            for i in range(len(total)):
                total[i] += a * columns[j, i]


@inner
def project(columns: Floats, vector: Floats, products: Floats) -> None:
    """Write `columns @ vector`. Taking four at a time saves most of the vector's loads."""
    whole = len(columns) // 4
    for block in range(whole):
        j = 4 * block
        a = b = c = d = 0.0
        for i in range(len(vector)):
            a += columns[j, i] * vector[i]
            b += columns[j + 1, i] * vector[i]
            c += columns[j + 2, i] * vector[i]
            d += columns[j + 3, i] * vector[i]
        products[j], products[j + 1], products[j + 2], products[j + 3] = a, b, c, d
    for j in range(4 * whole, len(columns)):
        products[j] = dot(columns[j], vector)


@inlined
def assign(target: np.ndarray, source: np.ndarray) -> None:
    """Fill the target from the start of the source. Numba's slice assignment is far slower."""
    for i in range(len(target)):
        target[i] = source[i]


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
