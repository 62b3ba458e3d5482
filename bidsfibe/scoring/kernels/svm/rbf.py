"""Score RBF machines, by sequential minimal optimisation in single precision.

Pairs are chosen by second-order gain (Fan, Chen and Lin 2005), and the stopping rule is LIBSVM's.
Steps touch only the front of each array, which should hold the rows near the margin. The front
grows until no row behind it violates the stopping rule.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bidsfibe.arrays import Bools, Floats, Fold, Ints
from bidsfibe.models.catalogue import Model
from bidsfibe.scoring.kernels.problem import Problem
from bidsfibe.scoring.kernels.svm.dual import Dual, machine_outputs, rise_and_fall, stretch
from bidsfibe.scoring.kernels.swaps import Swaps, SwapScorer
from bidsfibe.scoring.kernels.vectorised import FAR, assign, decay32, inlined, inner, kernel

Singles = NDArray[np.float32]

GAP = 1e-3
ROUGH_GAP = 0.1
"""Enough to tell which rows come near the margin."""
MAX_ROUNDS = 20
STEPS_PER_ROW = 100
"""With the above, a guard against stalling on rounding errors. A fit takes about one."""
LANES = 32
"""Rows are padded to a multiple of this, so that loops run in whole vectors."""
MAX_ROWS = 2**14


class Kernel(NamedTuple):
    """exp(-gamma (distances + squared differences in one more column)), a row when first needed."""

    columns: Singles
    """The subset, a column to a row: training rows, test rows and padding."""
    distances: Singles
    """From each training row to every row, over all those columns but one."""
    left_out: Ints
    """That one, or -1 before any distances are measured."""
    values: Singles
    ready: Bools
    column: Singles
    gamma: Singles


class RbfMachine(NamedTuple):
    coefficients: Floats
    counted: Floats
    """The coefficients as the residuals behind the front last saw them."""
    residuals: Singles
    """Of every row. The targets of test rows count as 0."""
    rise: Singles
    fall: Singles


class Solver:
    """Working memory for machines on one subset, of which each replaces a column."""

    def __init__(self, columns: Floats, n_train: int) -> None:
        height = -(-n_train // LANES) * LANES
        width = max(height, -(-columns.shape[1] // 8) * 8)
        padded = np.zeros((len(columns), width), np.float32)
        padded[:, : columns.shape[1]] = columns
        distances, values = np.empty((2, n_train, width), np.float32)
        column, residuals = np.zeros((2, width), np.float32)
        rise, fall = np.full((2, height), [[-FAR], [FAR]], np.float32)
        self.coefficients = np.zeros(n_train)  # of the last fit
        ready, gamma = np.zeros(n_train, bool), np.zeros(1, np.float32)
        self._gram = Kernel(padded, distances, np.array([-1]), values, ready, column, gamma)
        self._machine = RbfMachine(self.coefficients, np.zeros(n_train), residuals, rise, fall)

    def reorder(self, rows: Ints) -> None:
        self._gram.columns[:, : len(rows)] = self._gram.columns[:, rows]
        self._gram.left_out[0] = -1

    def fit(
        self, dual: Dual, slots: Ints, extra: Floats, gammas: Floats, start: Floats, front: int
    ) -> Floats:
        """Fit with each extra column in its slot. Return each row's decision less its target."""
        fitted = np.empty(extra.shape)
        _sweep(dual, self._gram, self._machine, slots, extra, gammas, start, front, fitted)
        return fitted


@kernel
def _sweep(
    dual: Dual,
    gram: Kernel,
    machine: RbfMachine,
    slots: Ints,
    extra: Floats,
    gammas: Floats,
    start: Floats,
    front: int,
    fitted: Floats,
) -> None:
    for index in range(len(extra)):
        if slots[index] != gram.left_out[0]:
            _measure_distances(gram, slots[index])
        gram.gamma[0] = gammas[index]
        assign(gram.column[: extra.shape[1]], extra[index])
        for row in range(len(machine.residuals)):
            machine.residuals[row] = dual.y[row] if row < len(start) else 0.0
        for row in range(len(start)):
            gram.ready[row] = False
            machine.coefficients[row], machine.counted[row] = start[row], 0.0
            machine.rise[row], machine.fall[row] = rise_and_fall(dual, row, start[row])
        intercept = _solve(dual, gram, machine, front)
        for row in range(extra.shape[1]):
            fitted[index, row] = intercept - machine.residuals[row]


@inlined
def _measure_distances(gram: Kernel, left_out: int) -> None:
    gram.left_out[0] = left_out
    for row in range(len(gram.distances)):
        distances = gram.distances[row]
        for other in range(len(distances)):
            distances[other] = 0.0
        for slot in range(len(gram.columns)):
            if slot != left_out:
                values, own = gram.columns[slot], gram.columns[slot, row]
                for other in range(len(distances)):
                    distances[other] += (values[other] - own) * (values[other] - own)


@inner
def _solve(dual: Dual, gram: Kernel, machine: RbfMachine, needed: int) -> float:
    """Optimise the coefficients from where they are, and return the intercept."""
    _, _, residuals, rise, fall = machine
    front, level = 0, 0.0
    for attempt in range(MAX_ROUNDS):
        _catch_up(gram, machine, np.intp(front))
        top, _, bottom = _extremes(machine, len(rise))
        if _converged(top, bottom, GAP):
            break
        for row in range(front, len(rise) if attempt else 0):
            if attempt > 4 or not residuals[row] + rise[row] <= level <= residuals[row] + fall[row]:
                needed = row + 1
        front = min(-(-needed // LANES) * LANES, len(rise))
        level = _descend(dual, gram, machine, np.intp(front), GAP if attempt else ROUGH_GAP)
    return (top + bottom) / 2


@inlined
def _catch_up(gram: Kernel, machine: RbfMachine, front: int) -> None:
    """Bring the residuals behind the front up to date."""
    behind = machine.residuals[front:]
    for row in range(len(machine.counted)):
        change = np.float32(machine.coefficients[row] - machine.counted[row])
        if change:
            if not gram.ready[row]:
                _compute_row(gram, row)
            values = gram.values[row, front:]
            for other in range(len(behind)):
                behind[other] -= change * values[other]
            machine.counted[row] = machine.coefficients[row]


@inner
def _compute_row(gram: Kernel, row: int) -> None:
    values, distances, column = gram.values[row], gram.distances[row], gram.column
    own, gamma = column[row], gram.gamma[0]
    for other in range(len(values)):
        difference = column[other] - own
        values[other] = decay32(gamma * (distances[other] + difference * difference))
    gram.ready[row] = True


@inner
def _extremes(machine: RbfMachine, front: int) -> tuple[np.float32, int, np.float32]:
    _, _, residuals, rise, fall = machine
    top, riser, bottom = np.float32(-FAR), 0, np.float32(FAR)
    for row in range(front):
        if residuals[row] + rise[row] > top:
            top, riser = residuals[row] + rise[row], row
        bottom = min(bottom, residuals[row] + fall[row])
    return top, riser, bottom


@inlined
def _converged(top: np.float32, bottom: np.float32, gap: float) -> np.bool_:
    return top - bottom < gap + 1e-6 * abs(top)


@inner
def _descend(dual: Dual, gram: Kernel, machine: RbfMachine, front: int, gap: float) -> float:
    """Optimise the rows in front, and return their intercept."""
    coefficients, _, residuals, rise, fall = machine
    top, riser, bottom = _extremes(machine, front)
    for _ in range(STEPS_PER_ROW * front):
        if not gram.ready[riser]:
            _compute_row(gram, riser)
        raised = gram.values[riser, :front]
        faller, bottom = _partner(machine, raised, top)
        if _converged(top, bottom, gap):
            break
        if not gram.ready[faller]:
            _compute_row(gram, faller)
        free_step = (top - (residuals[faller] + fall[faller])) / (2 * _apart(raised[faller]))
        step = _move_pair(dual, coefficients, riser, faller, free_step)
        rise[riser], fall[riser] = rise_and_fall(dual, riser, coefficients[riser])
        rise[faller], fall[faller] = rise_and_fall(dual, faller, coefficients[faller])
        riser = _update(machine, np.float32(step), raised, gram.values[faller], bottom)
        top = residuals[riser] + rise[riser]
    return (top + bottom) / 2


@inlined
def _move_pair(dual: Dual, coefficients: Floats, riser: int, faller: int, step: float) -> float:
    ceiling = stretch(dual, riser, coefficients[riser] >= 0)[1]
    floor = stretch(dual, faller, coefficients[faller] > 0)[0]
    headroom, legroom = ceiling - coefficients[riser], coefficients[faller] - floor
    step = min(step, headroom, legroom)
    # Rounding must not leave a coefficient a hair off its bound, where it fixes the intercept.
    reach = step * (1 + 1e-9)
    coefficients[riser] = ceiling if headroom <= reach else coefficients[riser] + step
    coefficients[faller] = floor if legroom <= reach else coefficients[faller] - step
    return step


# An argmax does not vectorise, but a maximum of integers does. The bits of a positive float sort
# as it does and are nearly its logarithm, so the next two put a row's number in the last bits.


@inlined
def _update(
    machine: RbfMachine, step: np.float32, raised: Singles, lowered: Singles, bottom: np.float32
) -> int:
    """Apply a step to the residuals in front, and find the next row to raise."""
    residuals, rise = machine.residuals, machine.rise
    best = np.int32(0)
    for row in range(len(raised)):
        residual = residuals[row] - step * (raised[row] - lowered[row])
        residuals[row] = residual
        best = max(best, _tagged(_bits(residual + rise[row] - bottom), row))
    return int(best) & (MAX_ROWS - 1)


@inlined
def _partner(machine: RbfMachine, raised: Singles, top: np.float32) -> tuple[int, np.float32]:
    """Find the row to lower, with the largest gap / sqrt(curvature), and the lowest residual."""
    residuals, fall = machine.residuals, machine.fall
    best = widest = np.int32(0)
    for row in range(len(raised)):
        gap = max(_bits(top - (residuals[row] + fall[row])), np.int32(0))
        widest = max(widest, gap)
        best = max(best, _tagged(gap - (_bits(_apart(raised[row])) >> 1), row))
    return int(best) & (MAX_ROWS - 1), top - np.int32(widest).view(np.float32)


@inlined
def _bits(value: np.float32) -> np.int32:
    return np.float32(value).view(np.int32)


@inlined
def _tagged(key: int, row: int) -> np.int32:
    return np.int32(key & -MAX_ROWS | row)


@inlined
def _apart(similarity: np.float32) -> np.float32:
    """Return half the curvature of a pair's step, which is kept above 0."""
    return np.float32(1 + 1e-6) - similarity


MAX_KERNEL_VALUES = 2**26
"""Two single-precision matrices of this size take 512 MB. Past it, LIBSVM refits from its cache."""


def fits_in_memory(folds: list[Fold]) -> bool:
    return all(len(train) * (len(train) + len(test)) <= MAX_KERNEL_VALUES for train, test in folds)


def scale_gammas(swaps: Swaps, shares: Floats) -> Floats:
    """Return gamma="scale" for the subset and each variant: 1 / (columns x variance of all).

    `shares` weighs the training rows, with one line for all of them or a line for each.
    """
    n_train = shares.shape[1]
    old, new = swaps.columns[:, :n_train], swaps.replacements[:, :n_train]

    def sums(old: Floats, new: Floats) -> Floats:
        totals = np.empty((1 + len(new), n_train))
        totals[:] = old.sum(axis=0)
        totals[1:] += new - old[swaps.slots]
        return np.vecdot(totals, shares)

    spread = sums(old * old, new * new) - sums(old, new) ** 2 / np.maximum(swaps.sizes(), 1)
    return 1 / np.where(spread > 1e-30, spread, 1)


def rbf_decisions(dual: Dual, swaps: Swaps, gammas: Floats) -> Floats:
    """Return shape (1 + variants, test rows), starting each variant from the subset's solution.

    Rows are sorted by their distance from the subset's margin, so that the solver's front is short.
    """
    n_train, n_rows = len(dual.y), swaps.columns.shape[1]
    solver, spare = Solver(swaps.columns, n_train), np.array([swaps.spare])
    [own] = solver.fit(dual, spare, swaps.columns[-1:], gammas[:1], np.zeros(n_train), n_train)
    if not len(swaps.slots):
        return own[None, n_train:]
    slack = abs(abs(own[:n_train]) - dual.epsilon)
    order = np.argsort(slack, kind="stable")
    front = int(np.count_nonzero(slack < GAP)) + n_train // 5
    start = solver.coefficients[order]
    dual = Dual(dual.y[order], dual.lower[order], dual.upper[order], dual.epsilon)
    rows = np.concatenate([order, np.arange(n_train, n_rows)])
    solver.reorder(rows)
    extra = swaps.replacements.take(rows, axis=1)
    fitted = solver.fit(dual, swaps.slots, extra, gammas[1:], start, front)
    return np.vstack([own[n_train:], fitted[:, n_train:]])


def separate_decisions(duals: list[Dual], swaps: Swaps, gammas: Floats) -> Floats:
    """Return shape (1 + variants, all rows), where each has a problem of its own."""
    n_train = len(duals[0].y)
    solver, cold = Solver(swaps.columns, n_train), np.zeros(n_train)
    slots, own = swaps.with_subset()
    decisions = np.empty(own.shape)
    for at, dual in enumerate(duals):
        one = slice(at, at + 1)
        decisions[one] = solver.fit(dual, slots[one], own[one], gammas[one], cold, n_train)
        decisions[at, :n_train] += dual.y
    return decisions


class RbfSvmScorer(SwapScorer):
    tolerance = 1e-3

    @classmethod
    def supports(cls, problem: Problem, model: Model) -> bool:
        return model.params["gamma"] == "scale" and fits_in_memory(problem.folds)

    def outputs_swapping(self, fold: int, swaps: Swaps) -> Floats:
        n_train = len(self.problem.folds[fold][0])
        gammas = scale_gammas(swaps, np.full((1, n_train), 1 / n_train))

        def decide(dual: Dual, rows: Ints) -> Floats:
            return rbf_decisions(dual, swaps.centred(len(dual.y), rows), gammas)

        return machine_outputs(self.problem, self.model, fold, decide)
