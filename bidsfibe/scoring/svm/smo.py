"""Sequential minimal optimisation for the RBF kernel, in single precision.

Pairs are chosen by second-order gain (Fan, Chen and Lin 2005), and the stopping rule is LIBSVM's.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bidsfibe.arrays import Bools, Floats
from bidsfibe.scoring.distances import shared_distances
from bidsfibe.scoring.svm.dual import Dual, rise_and_fall, stretch
from bidsfibe.scoring.swaps import Swaps
from bidsfibe.scoring.vectorised import FAR, assign, decay32, inlined, inner, kernel

Singles = NDArray[np.float32]

GAP = 1e-3
STEPS_PER_ROW = 2000
"""A guard against stalling on rounding errors. A fit takes a few."""
LANES = 32
"""Rows are padded to a multiple of this, so that loops run in whole vectors."""
MAX_ROWS = 2**14


class Kernel(NamedTuple):
    """exp(-gamma (distances + squared differences in one more column)), a row when first needed."""

    distances: Singles
    """From each training row to every row: training, test and padding."""
    values: Singles
    ready: Bools
    column: Singles


class Machine(NamedTuple):
    coefficients: Floats
    residuals: Singles
    """Of every row. The targets of test rows count as 0."""
    rise: Singles
    fall: Singles


def rbf_decisions(dual: Dual, swaps: Swaps, gammas: Floats) -> Floats:
    """Return shape (1 + variants, test rows), starting each variant from the subset's solution."""
    n_train, n_rows = len(dual.y), swaps.columns.shape[1]
    width = _padded(n_rows)
    rise, fall = np.full((2, _padded(n_train)), [[-FAR], [FAR]], np.float32)
    machine = Machine(np.zeros(n_train), np.empty(width, np.float32), rise, fall)
    room = np.empty((n_train, width), np.float32), np.empty(n_train, bool)
    start, decisions = np.zeros(n_train), np.empty((len(gammas), n_rows - n_train))
    for distances, group, extra in shared_distances(swaps, n_train, width, np.float32):
        gram, found = Kernel(distances, *room, np.zeros(width, np.float32)), decisions[group]
        _sweep(dual, gram, machine, extra, gammas[group], start, found)
        decisions[group] = found
        if group[0] == 0:
            start = machine.coefficients.copy()
    return decisions


def _padded(n_rows: int) -> int:
    return -(-n_rows // LANES) * LANES


@kernel
def _sweep(
    dual: Dual,
    gram: Kernel,
    machine: Machine,
    extra: Floats,
    gammas: Floats,
    start: Floats,
    decisions: Floats,
) -> None:
    for index in range(len(extra)):
        gamma = np.float32(gammas[index])
        assign(gram.column[: extra.shape[1]], extra[index])
        assign(machine.coefficients, start)
        _restart(dual, gram, gamma, machine)
        intercept = _solve(dual, gram, gamma, machine)
        for row in range(decisions.shape[1]):
            decisions[index, row] = intercept - machine.residuals[len(start) + row]


@inner
def _compute_row(gram: Kernel, gamma: np.float32, row: int) -> None:
    values, distances, column = gram.values[row], gram.distances[row], gram.column
    own = column[row]
    for other in range(len(values)):
        difference = column[other] - own
        values[other] = decay32(gamma * (distances[other] + difference * difference))
    gram.ready[row] = True


@inlined
def _restart(dual: Dual, gram: Kernel, gamma: np.float32, machine: Machine) -> None:
    coefficients, residuals, rise, fall = machine
    for row in range(len(residuals)):
        residuals[row] = dual.y[row] if row < len(dual.y) else 0.0
    for row in range(len(coefficients)):
        gram.ready[row] = False
        rise[row], fall[row] = rise_and_fall(dual, row, coefficients[row])
        if coefficients[row]:
            _compute_row(gram, gamma, row)
            values, coefficient = gram.values[row], np.float32(coefficients[row])
            for other in range(len(residuals)):
                residuals[other] -= coefficient * values[other]


@inlined
def _solve(dual: Dual, gram: Kernel, gamma: np.float32, machine: Machine) -> float:
    """Optimise the coefficients from where they are, and return the intercept."""
    coefficients, residuals, rise, fall = machine
    top = bottom = np.float32(0)
    for _ in range(STEPS_PER_ROW * len(coefficients)):
        top, riser, bottom = _worst(machine)
        if top - bottom < GAP + 1e-6 * abs(top):
            break
        if not gram.ready[riser]:
            _compute_row(gram, gamma, riser)
        raised = gram.values[riser]
        faller = _partner(machine, raised, top)
        if not gram.ready[faller]:
            _compute_row(gram, gamma, faller)
        lowered = gram.values[faller]
        ceiling = stretch(dual, riser, coefficients[riser] >= 0)[1]
        floor = stretch(dual, faller, coefficients[faller] > 0)[0]
        headroom, legroom = ceiling - coefficients[riser], coefficients[faller] - floor
        free_step = (top - (residuals[faller] + fall[faller])) / _curvature(raised[faller])
        step = min(free_step, headroom, legroom)
        # Rounding must not leave a coefficient a hair off its bound, where it fixes the intercept.
        reach = step * (1 + 1e-9)
        coefficients[riser] = ceiling if headroom <= reach else coefficients[riser] + step
        coefficients[faller] = floor if legroom <= reach else coefficients[faller] - step
        for row in range(len(residuals)):
            residuals[row] -= np.float32(step) * (raised[row] - lowered[row])
        rise[riser], fall[riser] = rise_and_fall(dual, riser, coefficients[riser])
        rise[faller], fall[faller] = rise_and_fall(dual, faller, coefficients[faller])
    return (top + bottom) / 2


@inlined
def _worst(machine: Machine) -> tuple[np.float32, int, np.float32]:
    _, residuals, rise, fall = machine
    top, bottom = np.float32(-FAR), np.float32(FAR)
    for row in range(len(rise)):
        top = max(top, residuals[row] + rise[row])
        bottom = min(bottom, residuals[row] + fall[row])
    riser = np.int32(0)
    for row in range(len(rise)):
        riser = max(riser, np.int32(row if residuals[row] + rise[row] >= top else 0))
    return top, np.intp(riser), bottom


@inlined
def _partner(machine: Machine, raised: Singles, top: np.float32) -> int:
    """Find the row to lower. Its number replaces the gain's last bits: a maximum vectorises."""
    _, residuals, _, fall = machine
    best = np.int32(0)
    for row in range(len(fall)):
        gap = max(top - (residuals[row] + fall[row]), np.float32(0))
        gain = np.float32(gap * gap / _curvature(raised[row])).view(np.int32)
        best = max(best, np.int32(gain & -MAX_ROWS | row))
    return best & (MAX_ROWS - 1)


@inlined
def _curvature(similarity: np.float32) -> np.float32:
    return max(np.float32(2) - np.float32(2) * similarity, np.float32(1e-6))
