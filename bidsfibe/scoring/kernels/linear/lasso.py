"""Score the lasso, the elastic net and least-angle regression."""

import math
from collections.abc import Sequence
from copy import copy
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from bidsfibe.arrays import Bools, Floats, Ints, take_columns
from bidsfibe.models.catalogue import Model
from bidsfibe.scoring.kernels import vectorised
from bidsfibe.scoring.kernels.linear import pivots
from bidsfibe.scoring.kernels.linear.moments import Gram, add_rows, kernel
from bidsfibe.scoring.kernels.linear.pivots import empty_fit
from bidsfibe.scoring.kernels.penalty import fold_gram
from bidsfibe.scoring.kernels.problem import Problem
from bidsfibe.scoring.kernels.vectorised import dot
from bidsfibe.scoring.scorer import FoldScorer

WIDE = 128
"""One fit to more columns than this is quicker by coordinate descent."""
ROUGH, CLOSE, PRECISE = 1e-6, 1e-8, 1e-10
"""Precisions of that descent. At weak penalties, a rough loss may be several percent low."""
WIDE_LARS = 600
"""One path through more columns than this is quicker in scikit-learn."""


class GramScorer(FoldScorer):
    """Gathers what the solvers need, and turns their coefficients into predictions."""

    def __init__(self, problem: Problem, model: Model) -> None:
        super().__init__(problem, model)
        self._gram = Gram(problem)

    def with_model(self, model: Model) -> Self:
        other = copy(self)
        other.model = model
        return other

    def _system(self, fold: int, columns: Ints) -> tuple[Floats, Floats]:
        return self._gram.block(fold, columns, columns), self._gram.moments.xy[fold, 0, columns]

    def _bordered(self, fold: int, columns: Ints, extra: Ints) -> tuple[Floats, Floats, Floats]:
        """Return the subset's system with a place to spare, and what each candidate puts there."""
        moments, size = self._gram.moments, len(columns)
        block = self._gram.block(fold, columns, np.concatenate([columns, extra]))
        gram, xy = np.zeros((size + 1, size + 1)), np.zeros(size + 1)
        gram[:size, :size], xy[:size] = block[:, :size], moments.xy[fold, 0, columns]
        borders = np.empty((len(extra), size + 2))
        borders[:, :size] = block[:, size:].T
        borders[:, size], borders[:, size + 1] = moments.xx[fold, extra], moments.xy[fold, 0, extra]
        return gram, xy, borders

    def _predict(
        self, fold: int, columns: Ints, coefs: Floats, extra: Ints | None = None
    ) -> Floats:
        """Predict with each row of coefficients, whose last is for its `extra` column, if any."""
        mean = self._gram.moments.y_mean[fold, 0]
        predictions = _products(mean, coefs, self._gram.tests(fold, columns))
        if extra is not None:
            predictions += coefs[:, -1:] * self._gram.tests(fold, extra)
        return predictions[:, :, None]


class LassoScorer(GramScorer):
    """Starts each candidate from the subset's solution, and pivots to the exact optimum."""

    tolerance = 1e-6

    def outputs(self, fold: int, columns: Ints) -> Floats:
        return self._variant_outputs(fold, columns, [self.model])[0]

    def variant_losses(self, variants: list[Model], subset: Sequence[int]) -> Floats:
        return self._mean_losses(self._variant_outputs, self.problem.columns(subset), variants)

    def best_variant(self, variants: list[Model], subset: Sequence[int]) -> tuple[Model, float]:
        """On many columns, fit all settings roughly, and precisely only those that lead."""
        columns = self.problem.columns(subset)
        if len(columns) <= WIDE:
            return super().best_variant(variants, subset)
        descents = Descents(self.problem, columns, range(len(self.problem.folds)), many=True)
        fits: dict[int, Floats] = {}
        losses, precisions = np.full((2, len(variants)), np.inf)

        def fit(at: int, precision: float, start: Floats | None) -> None:
            fits[at] = descents.fit(*_penalties(variants[at]), precision, start)
            outputs, precisions[at] = enumerate(descents.outputs(fits[at])), precision
            losses[at] = np.mean([self.fold_loss(*pair) for pair in outputs])

        for at in range(len(variants)):
            fit(at, ROUGH, fits.get(at - 1))
        # Rough fits of correlated columns stop short, and so can hide a weaker penalty's merit.
        # On a large table, the last digits of that fit would cost more than all the others.
        weaker = CLOSE if self.problem.is_large else PRECISE
        while True:
            best = int(losses.argmin())
            needs = zip(range(best, len(variants)), (PRECISE, weaker), strict=False)
            if not (unmet := [(at, need) for at, need in needs if precisions[at] > need]):
                return variants[best], float(losses[best])
            for at, need in unmet:
                fit(at, need, fits[at])

    def outputs_adding(self, fold: int, columns: Ints, extra: Ints) -> Floats:
        [(l1, l2)] = self._scaled_penalties(fold, [self.model])
        gram, xy, borders = self._bordered(fold, columns, extra)
        borders[:, -2] += l2
        fits = empty_fit(len(xy)), empty_fit(len(xy))
        coefs = pivots.lasso_adding(_ridged(gram, l2), xy, borders, l1, *fits)
        return self._predict(fold, columns, coefs, extra)

    def outputs_dropping(self, fold: int, columns: Ints, positions: Ints) -> Floats:
        [(l1, l2)] = self._scaled_penalties(fold, [self.model])
        gram, xy = self._system(fold, columns)
        fits = empty_fit(len(xy)), empty_fit(len(xy))
        coefs = pivots.lasso_dropping(_ridged(gram, l2), xy, positions, l1, *fits)
        return self._predict(fold, columns, coefs)

    def _scaled_penalties(self, fold: int, models: list[Model]) -> Floats:
        """Return each model's L1 and L2 penalty, on the scale of the Gram matrix."""
        return len(self.problem.folds[fold][0]) * np.array([_penalties(model) for model in models])

    def _variant_outputs(self, fold: int, columns: Ints, variants: list[Model]) -> Floats:
        if len(columns) > WIDE:
            descents = Descents(self.problem, columns, [fold], many=len(variants) > 1)
            fits: list[Floats] = []
            for variant in variants:
                fits.append(descents.fit(*_penalties(variant), PRECISE, fits[-1] if fits else None))
            return np.concatenate([descents.outputs(coefs) for coefs in fits])
        gram, xy = self._system(fold, columns)
        coefs = pivots.elastic_nets(
            gram, xy, self._scaled_penalties(fold, variants), empty_fit(len(xy))
        )
        return self._predict(fold, columns, coefs)


class LarsScorer(GramScorer):
    """Walks each candidate's whole path. Dependent columns have no one path, and are refitted."""

    tolerance = 1e-6

    def outputs(self, fold: int, columns: Ints) -> Floats:
        if len(columns) > WIDE_LARS:
            return self._refit(fold, columns)
        return self.outputs_adding(fold, columns[:-1], columns[-1:])[0]

    def outputs_adding(self, fold: int, columns: Ints, extra: Ints) -> Floats:
        gram, xy, borders = self._bordered(fold, columns, extra)
        n_rows = len(self.problem.folds[fold][0])
        sound = _independent(gram[:-1, :-1], borders, n_rows)
        steps = int(self.model.params["n_nonzero_coefs"])
        coefs = np.zeros((len(extra), len(xy)))
        coefs[sound] = pivots.least_angle(
            gram, xy, borders[sound], steps, n_rows, empty_fit(len(xy))
        )
        outputs = self._predict(fold, columns, coefs, extra)
        for candidate in np.flatnonzero(~sound):
            outputs[candidate] = self._refit(fold, np.append(columns, extra[candidate]))
        return outputs

    def _refit(self, fold: int, columns: Ints) -> Floats:
        from bidsfibe.scoring.refit import RefitScorer

        return RefitScorer(self.problem, self.model).outputs(fold, columns)


def _penalties(model: Model) -> tuple[float, float]:
    alpha, ratio = model.params["alpha"], model.params.get("l1_ratio", 1.0)
    return alpha * ratio, alpha * (1 - ratio)


def _ridged(gram: Floats, l2: float) -> Floats:
    return gram + l2 * np.eye(len(gram)) if l2 else gram


def _independent(gram: Floats, borders: Floats, n_rows: int) -> Bools:
    """Mark the candidates that, with the subset, make a Gram matrix of full rank."""
    values, vectors = np.linalg.eigh(gram)
    least = 1e-8 * max(values.max(initial=0), n_rows)
    if (values < least).any():
        return np.zeros(len(borders), dtype=bool)
    explained = (borders[:, :-2] @ vectors) ** 2 @ (1 / values)
    return borders[:, -2] - explained > np.maximum(least, 1e-8 * borders[:, -2])


@kernel
def _products(mean: float, coefs: Floats, columns: Floats) -> Floats:
    """Unlike a BLAS product, this gives the same bits whenever a change leaves the fit alone."""
    predictions = np.full((len(coefs), columns.shape[1]), mean)
    for i in range(len(coefs)):
        add_rows(predictions[i], 1.0, coefs[i], columns, 0, len(columns))
    return predictions


MAX_PASSES = 10_000
_TINY = np.finfo(float).tiny
ENTRANTS = 256
"""A descent on the rows tries this many unused columns, and one more for each that is in use."""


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
    """Elastic nets by coordinate descent (Friedman, Hastie and Tibshirani 2010), on each fold.

    All the fits share one copy of the columns.
    """

    def __init__(self, problem: Problem, columns: Ints, folds: Sequence[int], many: bool) -> None:
        """With more rows than columns, a Gram matrix repays its cost over `many` fits."""
        X = take_columns(problem.X, columns)
        mean = X.mean(axis=0)
        self._values = np.subtract(X.T, mean[:, None], order="C")
        self._tests = [problem.folds[fold][1] for fold in folds]
        counts = [np.bincount(problem.folds[fold][0], minlength=len(X)) for fold in folds]
        self._weights = np.array(counts, dtype=float)
        self._sizes = self._weights.sum(axis=1)
        self._means = self._weights @ self._values.T / self._sizes[:, None]
        squares = np.einsum("cr,cr,fr->fc", self._values, self._values, self._weights)
        norms = squares - self._sizes[:, None] * self._means**2
        self._norms = np.where(norms > 1e-12 * squares, norms, 0.0)
        self._y_means = self._weights @ problem.y / self._sizes
        self._y = problem.y - self._y_means[:, None]
        self._grams = []
        if many and len(columns) < self._sizes.min():
            self._grams = [fold_gram(X, weights) for weights in self._weights]
            self._products = self._weights * self._y @ self._values.T
        else:
            self._single = np.subtract(X, mean, out=np.empty(X.shape, np.float32))
            self._last_pulls: tuple[np.ndarray, Floats] = np.empty(0), np.empty(0)

    def fit(self, l1: float, l2: float, precision: float, start: Floats | None = None) -> Floats:
        """Return each fold's coefficients, for penalties on the mean squared error.

        A fit ends when no step changes the predictions by `precision` times y's sum of squares.
        """
        coefs = np.zeros(self._means.shape) if start is None else start.copy()
        limits = precision * np.vecdot(self._weights, self._y**2)
        penalties = np.outer(self._sizes, [l1, l2])
        if not self._grams:
            self._fit_to_rows(coefs, penalties, limits)
        for at, gram in enumerate(self._grams):  # which is already centred and weighted
            coef, size = coefs[at], len(gram)
            products = self._products[at] - _sparse_product(coef, gram)
            system = _System(gram, np.zeros(size), np.ones(size), products, self._norms[at], True)
            _minimise(system, *penalties[at], limits[at], coef, np.empty(size, np.intp))
        return coefs

    def outputs(self, coefs: Floats) -> list[Floats]:
        """Predict each fold's test rows."""
        folds = enumerate(zip(coefs, self._tests, strict=True))
        return [
            self._y_means[at] + self._fitted(at, coef)[test, None] for at, (coef, test) in folds
        ]

    def _fit_to_rows(self, coefs: Floats, penalties: Floats, limits: Floats) -> None:
        """Descend on the columns in use and the likeliest others, until none outside would enter.

        One pass over the table then finds the entrants of all the folds.
        """
        residuals = self._weights * (self._y - [self._fitted(*fold) for fold in enumerate(coefs)])
        for attempt in range(MAX_PASSES):
            # The root of what each unused column would gain, and below 0 if it would stay out.
            excess = np.abs(self._pulls(residuals)) - penalties[:, :1]
            gains = excess * np.sqrt(self._norms) / (self._norms + penalties[:, 1:] + _TINY)
            gains[(coefs != 0) | (self._norms == 0)] = -np.inf
            unsettled = np.flatnonzero((gains.max(axis=1) > np.sqrt(limits)) | (attempt == 0))
            if not unsettled.size:
                return
            for at in unsettled:
                used = np.flatnonzero(coefs[at])
                count = min(len(used) + ENTRANTS, coefs.shape[1])
                tried = np.union1d(used, np.argpartition(gains[at], -count)[-count:])
                coef, means, norms = (one[at, tried] for one in (coefs, self._means, self._norms))
                values, weights = self._values[tried], self._weights[at]
                system = _System(values, means, weights, residuals[at], norms, False)
                _minimise(system, *penalties[at], limits[at], coef, np.empty_like(tried))
                coefs[at, tried] = coef

    def _pulls(self, residuals: Floats) -> Floats:
        """Return each fold's products with the columns. A fit starts where the last one ended."""
        single = residuals.astype(np.float32)  # twice as fast, and they only choose the entrants
        if not np.array_equal(single, self._last_pulls[0]):
            self._last_pulls = single, (single @ self._single).astype(float)
        return self._last_pulls[1]

    def _fitted(self, at: int, coef: Floats) -> Floats:
        return _sparse_product(coef, self._values) - coef @ self._means[at]


def _sparse_product(coef: Floats, rows: Floats) -> Floats:
    """Return `coef @ rows`, reading only the rows that have a coefficient."""
    return (csr_array(coef[None]) @ rows)[0]


@vectorised.kernel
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
