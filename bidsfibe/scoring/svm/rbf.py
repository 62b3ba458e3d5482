"""Fit RBF machines to a subset and its variants, which share their squared distances."""

import numpy as np

from bidsfibe.arrays import Floats, Fold
from bidsfibe.scoring.svm.dual import Dual
from bidsfibe.scoring.svm.smo import GAP, Solver
from bidsfibe.scoring.swaps import Swaps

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
