"""Elastic nets on many columns, by coordinate descent (Friedman, Hastie and Tibshirani 2010)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bidsfibe.arrays import Floats, Ints, take_columns
from bidsfibe.scoring.problem import Problem
from bidsfibe.scoring.vectorised import dot, kernel

MAX_PASSES = 10_000


class _System(NamedTuple):
    """A step in column j moves `state` along `weights * (updates[j] - means[j])`."""

    updates: Floats
    means: Floats
    weights: Floats
    state: Floats
    """The weighted residuals or, if `tall`, their product with each column."""
    norms: Floats
    tall: bool


class Descents:
    """Fits of some columns to each fold's training rows. All share one copy of those columns."""

    def __init__(self, problem: Problem, columns: Ints, folds: Sequence[int], many: bool) -> None:
        """With more rows than columns, a Gram matrix repays its cost over `many` fits."""
        X = take_columns(problem.X, columns)
        self._values = np.subtract(X.T, X.mean(axis=0)[:, None], order="C")
        self._y, self._tests = problem.y, [problem.folds[fold][1] for fold in folds]
        counts = [np.bincount(problem.folds[fold][0], minlength=len(X)) for fold in folds]
        self._weights = np.array(counts, dtype=float)
        self._sizes = self._weights.sum(axis=1)
        self._means = self._weights @ self._values.T / self._sizes[:, None]
        squares = np.einsum("cr,cr,fr->fc", self._values, self._values, self._weights)
        norms = squares - self._sizes[:, None] * self._means**2
        self._norms = np.where(norms > 1e-12 * squares, norms, 0.0)
        self._grams = self._fold_grams() if many and len(columns) < self._sizes.min() else []

    def fit(self, l1: float, l2: float, precision: float, start: Floats | None = None) -> Floats:
        """Return each fold's coefficients, for penalties on the mean squared error.

        A fit ends when no step changes the predictions by `precision` times y's sum of squares.
        """
        coefs = np.zeros(self._means.shape) if start is None else start.copy()
        used = np.empty(coefs.shape[1], np.intp)
        for at, (coef, size) in enumerate(zip(coefs, self._sizes, strict=True)):
            y = self._y - self._weights[at] @ self._y / size
            limit = precision * (self._weights[at] @ y**2)
            _minimise(self._system(at, y, coef), size * l1, size * l2, limit, coef, used)
        return coefs

    def outputs(self, coefs: Floats) -> list[Floats]:
        """Predict each fold's test rows."""
        offsets = self._weights @ self._y / self._sizes - (coefs * self._means).sum(axis=1)
        predicted = coefs @ self._values + offsets[:, None]
        return [row[test, None] for row, test in zip(predicted, self._tests, strict=True)]

    def _system(self, at: int, y: Floats, coef: Floats) -> _System:
        weights, means, norms = self._weights[at], self._means[at], self._norms[at]
        if not self._grams:
            residuals = weights * (y - coef @ self._values + coef @ means)
            return _System(self._values, means, weights, residuals, norms, False)
        gram = self._grams[at]  # which is already centred and weighted
        products = self._values @ (weights * y) - gram @ coef
        return _System(gram, np.zeros(len(coef)), np.ones(len(coef)), products, norms, True)

    def _fold_grams(self) -> list[Floats]:
        """Take from all rows' Gram matrix what each fold leaves out."""
        whole, grams = self._values @ self._values.T, []
        for weights, means, size in zip(self._weights, self._means, self._sizes, strict=True):
            rows = np.flatnonzero(weights < 1)
            left_out = np.column_stack([self._values[:, rows], means * size**0.5])
            again = self._values[:, weights > 1] * np.sqrt(weights[weights > 1] - 1)
            grams.append(whole - left_out @ left_out.T)
            if again.size:
                grams[-1] += again @ again.T
        return grams


@kernel
def _minimise(
    system: _System, l1: float, l2: float, precision: float, coef: Floats, used: Ints
) -> None:
    """Pass over the columns in use until they settle, then over all, until that changes nothing."""
    updates, means, weights, state, norms, tall = system
    all_columns, n_used = True, 0
    for _ in range(MAX_PASSES):
        largest, count = 0.0, len(coef) if all_columns else n_used
        n_used = 0
        for place in range(count):
            j = np.uintp(place if all_columns else used[place])
            if norms[j] > 0:
                pull = (state[j] if tall else dot(updates[j], state)) + norms[j] * coef[j]
                best = math.copysign(max(abs(pull) - l1, 0.0), pull) / (norms[j] + l2)
                step, coef[j] = best - coef[j], best
                if step != 0:
                    mean = means[j]
                    for i in range(len(state)):
                        state[i] -= step * weights[i] * (updates[j, i] - mean)
                    largest = max(largest, norms[j] * step * step)
                used[n_used] = j
                n_used += best != 0
        if all_columns and largest <= precision:
            return
        all_columns = largest <= precision
