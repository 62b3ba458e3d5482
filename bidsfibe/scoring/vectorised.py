"""Arithmetic that the compiler can vectorise, for the solvers' inner loops."""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from bidsfibe.arrays import Floats
from bidsfibe.scoring.compiling import compilers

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
