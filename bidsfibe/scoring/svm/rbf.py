"""Fit RBF machines to a subset and its variants, which share their squared distances."""

import numpy as np

from bidsfibe.arrays import Floats, Fold
from bidsfibe.scoring.distances import each_fit, measure_distances, sharing_distances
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
    slots, n_train = np.append(swaps.spare, swaps.slots), shares.shape[1]
    old = swaps.columns[:, :n_train]
    new = np.vstack([old[-1], swaps.replacements[:, :n_train]])

    def sums(power: int) -> Floats:
        powers = old**power
        return np.vecdot(powers.sum(axis=0) + (new**power - powers[slots]), shares)

    spread = sums(2) - sums(1) ** 2 / np.maximum(swaps.sizes(), 1)
    return 1 / np.where(spread > 1e-30, spread, 1)


def rbf_decisions(dual: Dual, swaps: Swaps, gammas: Floats) -> Floats:
    """Return shape (1 + variants, test rows), starting each variant from the subset's solution.

    Rows are sorted by their distance from the subset's margin, so that the solver's front is short.
    """
    n_train, n_rows = len(dual.y), swaps.columns.shape[1]
    solver = Solver(n_train, n_rows)
    measure_distances(swaps.columns, solver.distances)
    own = solver.fit(dual, swaps.columns[-1:], gammas[:1], np.zeros(n_train), n_train)[0]
    slack = abs(abs(own[:n_train]) - dual.epsilon)
    order = np.argsort(slack, kind="stable")
    front = int(np.count_nonzero(slack < GAP)) + n_train // 5
    start = solver.coefficients[order]
    dual = Dual(dual.y[order], dual.lower[order], dual.upper[order], dual.epsilon)
    swaps = swaps.centred(n_train, np.append(order, np.arange(n_train, n_rows)))
    decisions = np.tile(own[n_train:], (len(gammas), 1))
    for group in sharing_distances(swaps, solver.distances):
        fitted = solver.fit(dual, swaps.replacements[group], gammas[1 + group], start, front)
        decisions[1 + group] = fitted[:, n_train:]
    return decisions


def separate_decisions(duals: list[Dual], swaps: Swaps, gammas: Floats) -> Floats:
    """Return shape (1 + variants, all rows), where each has a problem of its own."""
    n_train, n_rows = len(duals[0].y), swaps.columns.shape[1]
    solver, cold = Solver(n_train, n_rows), np.zeros(n_train)
    decisions = np.empty((len(duals), n_rows))
    for at, column in each_fit(swaps, solver.distances):
        decisions[at] = solver.fit(duals[at], column[None], gammas[at : at + 1], cold, n_train)
        decisions[at, :n_train] += duals[at].y
    return decisions
