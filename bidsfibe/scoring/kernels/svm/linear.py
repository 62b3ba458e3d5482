"""Score linear machines, by an active-set solver.

With k columns only about k + 1 rows lie on the margin. Each pivot brings in the worst two
violators and solves exactly for the rows on the margin, where SMO would zigzag for thousands of
steps. No kernel matrix is formed.
"""

from typing import NamedTuple

import numpy as np

from bidsfibe.arrays import Floats, Ints
from bidsfibe.scoring.kernels.svm.dual import Dual, machine_outputs, rise_and_fall, stretch
from bidsfibe.scoring.kernels.swaps import Swaps, SwapScorer
from bidsfibe.scoring.kernels.vectorised import (
    FAR,
    ActiveSet,
    assign,
    combine,
    descend,
    dot,
    empty_set,
    inlined,
    inner,
    join,
    kernel,
)

GAP = 1e-5
RIDGE = 1e-12
PIVOTS_PER_ROW = 100
"""A guard against stalling on rounding errors. A cold start takes about two."""


class LinearMachine(NamedTuple):
    columns: Floats
    """Training values, a column to a row."""
    rows: Floats
    """Training and then test rows."""
    weights: Floats
    coefficients: Floats
    counted: Floats
    """The coefficients as `weights`, `rise` and `fall` last saw them."""
    fitted: Floats
    rise: Floats
    """With y added, as is `fall`."""
    fall: Floats


def linear_decisions(dual: Dual, swaps: Swaps) -> Floats:
    """Return shape (1 + variants, test rows), starting each variant from the subset's solution."""
    n_train, (width, n_rows) = len(dual.y), swaps.columns.shape
    columns, rows = swaps.columns[:, :n_train].copy(), swaps.columns.T.copy()
    machine = LinearMachine(columns, rows, np.zeros(width), *np.zeros((5, n_train)))
    active = empty_set(n_train, min(n_train, width) + 8)
    decisions = np.empty((1 + len(swaps.slots), n_rows - n_train))
    _sweep(dual, swaps, machine, active, np.zeros(n_train), decisions)
    return decisions


@kernel
def _sweep(
    dual: Dual,
    swaps: Swaps,
    machine: LinearMachine,
    active: ActiveSet,
    start: Floats,
    decisions: Floats,
) -> None:
    _predict(machine, _solve(dual, machine, active), decisions[0])
    assign(start, machine.coefficients)
    for index in range(len(swaps.slots)):
        slot = swaps.slots[index]
        _put(machine, slot, swaps.replacements[index])
        assign(machine.coefficients, start)
        _predict(machine, _solve(dual, machine, active), decisions[1 + index])
        _put(machine, slot, swaps.columns[slot])


@inlined
def _predict(machine: LinearMachine, intercept: float, decisions: Floats) -> None:
    for row in range(len(decisions)):
        decisions[row] = intercept + dot(machine.rows[len(machine.fitted) + row], machine.weights)


@inlined
def _put(machine: LinearMachine, slot: int, values: Floats) -> None:
    assign(machine.columns[slot], values)
    for row in range(len(values)):
        machine.rows[row, slot] = values[row]


@inner
def _solve(dual: Dual, machine: LinearMachine, active: ActiveSet) -> float:
    """Optimise the coefficients from where they are, and return the intercept."""
    coefficients, fitted = machine.coefficients, machine.fitted
    scale = _restart(dual, machine)
    size, intercept = np.intp(0), 0.0  # Numba would compile again for a literal 0.
    for row in range(len(fitted)):
        value = coefficients[row]
        if value and dual.lower[row] < value < dual.upper[row] and size < len(active.members):
            size = _admit(dual, machine, active, size, row, value > 0, scale)
    for pivot in range(PIVOTS_PER_ROW * len(fitted)):
        combine(machine.weights, machine.columns, fitted)
        top, riser, bottom, faller = _worst(machine)
        intercept = (top + bottom) / 2
        if top - bottom < GAP:
            break
        if size + 2 > len(active.members):
            size = np.intp(0)
        if pivot or not size:
            level = _gain(dual, fitted, active, 0) if size else intercept
            if top - level > GAP / 4:
                size = _admit(dual, machine, active, size, riser, coefficients[riser] >= 0, scale)
            if level - bottom > GAP / 4:
                size = _admit(dual, machine, active, size, faller, coefficients[faller] > 0, scale)
        for position in range(size):
            active.slope[position] = _gain(dual, fitted, active, position)
        moved, size = size, descend(active, size, coefficients, np.bool_(True))
        if size == 1:
            _snap(dual, coefficients, active)
        for position in range(moved):
            _count(dual, machine, active.members[position])
    return intercept


@inlined
def _restart(dual: Dual, machine: LinearMachine) -> float:
    """Derive the rest from the coefficients, and return the size of a typical kernel value."""
    total = 0.0
    for slot in range(len(machine.weights)):
        machine.weights[slot] = dot(machine.columns[slot], machine.coefficients)
        total += dot(machine.columns[slot], machine.columns[slot])
    for row in range(len(dual.y)):
        _mark(dual, machine, row)
    return max(total / len(dual.y), 1e-6)


@inlined
def _snap(dual: Dual, coefficients: Floats, active: ActiveSet) -> None:
    """Put the last member on a bound that it misses by rounding, lest it fix the intercept."""
    row = active.members[0]
    for bound in (active.lower[row], active.upper[row]):
        if abs(coefficients[row] - bound) < 1e-9 * (dual.upper[row] - dual.lower[row]):
            coefficients[row] = bound


@inlined
def _count(dual: Dual, machine: LinearMachine, row: int) -> None:
    change = machine.coefficients[row] - machine.counted[row]
    for slot in range(len(machine.weights)):
        machine.weights[slot] += change * machine.rows[row, slot]
    _mark(dual, machine, row)


@inlined
def _mark(dual: Dual, machine: LinearMachine, row: int) -> None:
    machine.counted[row] = machine.coefficients[row]
    rise, fall = rise_and_fall(dual, row, machine.coefficients[row])
    machine.rise[row], machine.fall[row] = dual.y[row] + rise, dual.y[row] + fall


@inlined
def _worst(machine: LinearMachine) -> tuple[float, int, float, int]:
    """Find the best row to raise and to lower. Two plain passes vectorise; an argmax does not."""
    fitted, rise, fall = machine.fitted, machine.rise, machine.fall
    top, bottom = -FAR, FAR
    for row in range(len(fitted)):
        top = max(top, rise[row] - fitted[row])
        bottom = min(bottom, fall[row] - fitted[row])
    riser, faller = 0, 0
    for row in range(len(fitted)):
        riser = row if rise[row] - fitted[row] >= top else riser
        faller = row if fall[row] - fitted[row] <= bottom else faller
    return top, riser, bottom, faller


@inlined
def _gain(dual: Dual, fitted: Floats, active: ActiveSet, position: int) -> float:
    row = active.members[position]
    return dual.y[row] - fitted[row] - (dual.epsilon if active.upper[row] > 0 else -dual.epsilon)


@inner
def _admit(
    dual: Dual,
    machine: LinearMachine,
    active: ActiveSet,
    size: int,
    row: int,
    positive: bool,
    scale: float,
) -> int:
    """Put a row on the margin, unless it is there."""
    active.members[size] = row
    for position in range(size + 1):
        other = active.members[position]
        if other == row and position < size:
            return size
        # The coefficients' sum is fixed, so a constant changes nothing but the kernel's rank.
        active.scratch[position] = scale + dot(machine.rows[row], machine.rows[other])
    active.lower[row], active.upper[row] = stretch(dual, row, positive)
    return join(active, size, row, RIDGE * scale)


class LinearSvmScorer(SwapScorer):
    tolerance = 1e-4

    def outputs_swapping(self, fold: int, swaps: Swaps) -> Floats:
        def decide(dual: Dual, rows: Ints) -> Floats:
            return linear_decisions(dual, swaps.centred(len(dual.y), rows))

        return machine_outputs(self.problem, self.model, fold, decide)
