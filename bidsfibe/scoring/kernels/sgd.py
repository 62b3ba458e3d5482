"""Stochastic gradient descent as scikit-learn schedules it, with all variants in step.

They visit the rows in the same order, so each update is a loop over variants, which vectorises.
The L1 part of the penalty is cumulative (Tsuruoka, Tsujii and Ananiadou 2009).
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import log_expit, softmax

from bidsfibe.arrays import Floats, Ints
from bidsfibe.scoring.kernels.swaps import Swaps, SwapScorer
from bidsfibe.scoring.kernels.vectorised import decay, inlined, kernel

MAX_EPOCHS, PATIENCE, LEAST_GAIN, STEEPEST = 1000, 5, 1e-3, 1e12
LANES = 8
"""Variants are repeated up to a multiple of this, so that loops run in whole vectors."""


class SgdRows(NamedTuple):
    shared: Floats
    """Rows by columns."""
    slots: Ints
    own: Floats
    """Rows by variants: what each has in its slot."""


class SgdState(NamedTuple):
    """The last axis is that of the variants."""

    fitted: Floats
    """Each training row's value as its step began, then the test rows' at the epoch's end."""
    coef: Floats
    paid: Floats
    """How far the L1 penalty has moved each coefficient."""
    intercept: Floats
    update: Floats
    penalties: Floats
    """Summed over the steps of an epoch."""


class SgdScorer(SwapScorer):
    own_random_stream = True

    def outputs_swapping(self, fold: int, swaps: Swaps) -> Floats:
        problem, (train, test) = self.problem, self.problem.folds[fold]
        slots, own = swaps.with_subset()
        n_fits = len(slots)
        lanes = np.arange(n_fits if n_fits <= 2 else -(-n_fits // LANES) * LANES) % n_fits
        table = SgdRows(swaps.columns.T.copy(), slots[lanes], own[lanes].T.copy())
        y, weights = problem.y[train], problem.weights(train)
        if not problem.n_classes:
            return self._descend(table, y, weights)[:n_fits, :, None]
        present = np.unique(y)
        if len(present) == 2:
            odds = self._descend(table, 1.0 * (y == present[1]), weights)
            each = [-odds, odds]
        else:
            each = [self._descend(table, 1.0 * (y == code), weights) for code in present]
        outputs = np.zeros((len(lanes), len(test), problem.n_classes))
        outputs[..., present] = softmax(log_expit(np.stack(each, axis=-1)), axis=-1)
        return outputs[:n_fits]

    def orders(self, n_rows: int) -> Iterator[Ints]:
        """Yield the order of the rows in each epoch."""
        rng = np.random.default_rng(self.problem.seed)
        return (rng.permutation(n_rows) for _ in range(MAX_EPOCHS))

    def _descend(self, table: SgdRows, y: Floats, weights: Floats) -> Floats:
        """Return variants by test rows, each as it stood when its objective stopped falling."""
        alpha, share = self.model.params["alpha"], self.model.params["l1_ratio"]
        l1, l2, logistic = alpha * share, alpha * (1 - share), bool(self.problem.n_classes)
        (n_rows, n_columns), n_variants = table.shared.shape, len(table.slots)
        coef, paid = np.zeros((2, n_columns, n_variants))
        state = SgdState(np.empty((n_rows, n_variants)), coef, paid, *np.zeros((3, n_variants)))
        seen, unseen = np.split(state.fitted, [len(y)])
        lowest, misses, owed = np.full(n_variants, np.inf), np.zeros(n_variants), 0.0
        result = np.empty_like(unseen)
        for epoch, order in enumerate(self.orders(len(y))):
            steps = epoch * len(y) + np.arange(len(y))
            rates = 1 / (alpha**0.25 + alpha * steps) if logistic else 0.01 / (steps + 1) ** 0.25
            owed = _epoch(table, state, y, weights, order, rates, l1, l2, owed, logistic)
            if logistic:
                losses = np.maximum(seen, 0) - y[:, None] * seen + np.log1p(np.exp(-abs(seen)))
            else:
                losses = (seen - y[:, None]) ** 2 / 2
            objective = (losses.sum(axis=0) + state.penalties) / len(y)
            running = misses < PATIENCE
            np.copyto(result, unseen, where=running)
            misses = np.where(running & (objective <= lowest - LEAST_GAIN), 0, misses + 1)
            lowest = np.minimum(lowest, objective)
            if (misses >= PATIENCE).all():
                break
        return result.T


@kernel
def _epoch(
    table: SgdRows,
    state: SgdState,
    y: Floats,
    weights: Floats,
    order: Ints,
    rates: Floats,
    l1: float,
    l2: float,
    owed: float,
    logistic: bool,
) -> float:
    """Take a step at each training row. Return the L1 penalty that any coefficient owes by now."""
    fitted, coef, paid, intercept, update, penalties = state
    for v in range(len(update)):
        penalties[v] = 0.0
    for step in range(len(order)):
        row, rate = order[step], rates[step]
        _predict(table, state, row)
        target, pull = y[row], rate * weights[row]
        for v in range(len(update)):
            value = fitted[row, v]
            if logistic:
                smaller = decay(abs(value))
                value = (1.0 if value > 0 else smaller) / (1 + smaller)
            update[v] = pull * min(max(target - value, -STEEPEST), STEEPEST)
            intercept[v] += update[v]
        kept = max(0.0, 1 - rate * l2)
        owed += rate * l1
        for column in range(len(coef)):
            shared, coefs, paids = table.shared[row, column], coef[column], paid[column]
            for v in range(len(update)):
                moved = coefs[v] * kept + update[v] * _value(table, row, column, v, shared)
                so_far, sign = paids[v], math.copysign(1.0, moved)
                shrunk = sign * max(0.0, abs(moved) - owed - sign * so_far)
                penalties[v] += l1 * abs(moved) + l2 / 2 * moved * moved
                coefs[v], paids[v] = shrunk, so_far + shrunk - moved
    for row in range(len(y), len(fitted)):
        _predict(table, state, row)
    return owed


@inlined
def _predict(table: SgdRows, state: SgdState, row: int) -> None:
    fitted = state.fitted[row]
    for v in range(len(fitted)):
        fitted[v] = state.intercept[v]
    for column in range(len(state.coef)):
        shared = table.shared[row, column]
        for v in range(len(fitted)):
            fitted[v] += state.coef[column, v] * _value(table, row, column, v, shared)


@inlined
def _value(table: SgdRows, row: int, column: int, variant: int, shared: float) -> float:
    own = table.own[row, variant]
    return own if table.slots[variant] == column else shared
