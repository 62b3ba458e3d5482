"""Score logistic regression, starting every candidate from the subset's own solution."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
from scipy.linalg.blas import dtrsm
from scipy.linalg.lapack import dpstrf
from scipy.special import expit, softmax

from bidsfibe.arrays import Floats, Ints
from bidsfibe.models.catalogue import Model
from bidsfibe.scoring.logistic.newton import Objective
from bidsfibe.scoring.logistic.variants import fit_variants
from bidsfibe.scoring.swaps import Swaps, SwapScorer

WIDE, MANY_ROWS = 128, 200
CLEAR_RISE = 1.02
"""A loss this many times the lowest ends the tuning of so many columns and rows."""
MAX_DENSE_WEIGHTS = 500
"""Past this, L-BFGS fits one subset under an L2 penalty faster than Newton's method does."""
MAX_WEIGHTS = 10_000
"""Past this, the Cholesky factor could outgrow memory."""


class LogisticScorer(SwapScorer):
    tolerance = 2e-5

    def outputs(self, fold: int, columns: Ints) -> Floats:
        return self._path_outputs(fold, columns, [self.model])[0]

    def variant_losses(self, variants: list[Model], subset: Sequence[int]) -> Floats:
        columns = self.problem.columns(subset)
        paths = [list(path) for _, path in groupby(variants, lambda one: one.params["l1_ratio"])]
        return np.concatenate(
            [self._mean_losses(self._path_outputs, columns, path) for path in paths]
        )

    def best_variant(self, variants: list[Model], subset: Sequence[int]) -> tuple[Model, float]:
        """On many rows and columns, weaken an L2 penalty only until the loss clearly rises.

        The weakest cost most. On few rows, the loss can rise by chance before it falls.
        """
        is_costly = len(subset) > WIDE and len(self.problem.folds[0][0]) >= MANY_ROWS
        smooth = self.problem.metric.name in ("brier", "log-loss")
        if not (is_costly and smooth) or any(one.params["l1_ratio"] for one in variants):
            return super().best_variant(variants, subset)
        losses = self.variant_losses(variants[:2], subset)
        while len(losses) < len(variants) and losses[-1] < CLEAR_RISE * losses.min():
            losses = np.append(losses, self.variant_losses([variants[len(losses)]], subset))
        return variants[int(losses.argmin())], float(losses.min())

    def outputs_swapping(self, fold: int, swaps: Swaps) -> Floats:
        train, params = self.problem.folds[fold][0], self.model.params
        swaps = swaps.centred(len(train))
        objective = self._objective(train, swaps.columns, params["l1_ratio"])
        weights = fit_variants(objective, swaps, np.array([params["C"]]))
        return self._shares(train, _test_scores(weights, swaps, len(train)))

    def _path_outputs(self, fold: int, columns: Ints, models: list[Model]) -> Floats:
        """Return shape (models, test rows, classes), for models that differ only in C."""
        problem, ratio = self.problem, models[0].params["l1_ratio"]
        train = problem.folds[fold][0]
        width = len(columns) if ratio else min(len(columns), len(train))
        n_weights = width * (problem.n_classes if problem.n_classes > 2 else 1)
        if n_weights > (MAX_WEIGHTS if ratio else MAX_DENSE_WEIGHTS):
            from bidsfibe.scoring.refit import RefitScorer

            return np.stack(
                [RefitScorer(problem, model).outputs(fold, columns) for model in models]
            )
        values = self._values(fold, columns)
        values -= values[:, : len(train)].mean(axis=1, keepdims=True)
        if width < len(columns):
            values = _in_row_space(values, len(train))
        objective = self._objective(train, values, ratio)
        no_swaps = Swaps(values, columns[:0], values[:0])
        path = np.array([model.params["C"] for model in models])
        weights = fit_variants(objective, no_swaps, path).swapaxes(0, 1)
        return self._shares(train, weights[..., :-1] @ values[:, len(train) :] + weights[..., -1:])

    def _objective(self, train: Ints, values: Floats, l1_ratio: float) -> Objective:
        columns = np.vstack([values[:, : len(train)], np.ones(len(train))])
        present = np.unique(self.problem.y[train])
        modelled = present[1:] if len(present) == 2 else present
        targets = (self.problem.y[train] == modelled[:, None]).astype(float)
        penalised = np.ones((len(targets), len(columns)))
        penalised[:, -1] = 0
        l1, l2 = l1_ratio * penalised.ravel(), (1 - l1_ratio) * penalised.ravel()
        return Objective(columns, targets, self.problem.weights(train), l1, l2)

    def _shares(self, train: Ints, scores: Floats) -> Floats:
        """Turn scores, (outputs, fits, tests), into probabilities, (fits, tests, classes)."""
        if len(scores) == 1:
            shares = expit(np.concatenate([-scores, scores]))
        else:
            shares = softmax(scores, axis=0)
        outputs = np.zeros((*scores.shape[1:], self.problem.n_classes))
        outputs[..., np.unique(self.problem.y[train])] = shares.transpose(1, 2, 0)
        return outputs


def _in_row_space(values: Floats, n_train: int) -> Floats:
    """Rotate columns to a basis of the training rows, which an L2 penalty cannot tell apart.

    The weights lie in the span of those rows, so there are no more of them than rows.
    """
    products = values[:, :n_train].T @ values
    gram = products[:, :n_train]
    factor, order, rank, _ = dpstrf(gram, tol=1e-12 * gram.diagonal().max(), lower=True)
    # Transposed, since the kernel would be compiled again for columns in Fortran's order.
    rows = products[order[:rank] - 1].T
    return dtrsm(1.0, factor[:rank, :rank], rows, side=1, lower=True, trans_a=True).T


def _test_scores(weights: Floats, swaps: Swaps, n_train: int) -> Floats:
    """Return shape (outputs, fits, test rows)."""
    weights = weights.swapaxes(0, 1)
    columns = swaps.columns[:, n_train:]
    scores = weights[..., :-1] @ columns + weights[..., -1:]
    swapped = weights[:, 1 + np.arange(len(swaps.slots)), swaps.slots]
    scores[:, 1:] += swapped[..., None] * (swaps.replacements[:, n_train:] - columns[swaps.slots])
    return scores
