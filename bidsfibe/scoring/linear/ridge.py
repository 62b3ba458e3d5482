"""Ridge, for every candidate at once.

A Cholesky factorisation of the subset's Gram matrix, carried along all other columns, leaves each
candidate with what the subset does not explain of it. Adding the candidate then changes a test
row's prediction by that residual times one coefficient.
"""

from copy import copy
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtri

from bidsfibe.arrays import Floats, Ints
from bidsfibe.models.catalogue import Model
from bidsfibe.scoring.base import FoldScorer
from bidsfibe.scoring.linear.moments import Gram, Moments, add_rows, in_place, kernel
from bidsfibe.scoring.penalty import ridge_path, ridge_targets
from bidsfibe.scoring.problem import Problem
from bidsfibe.scoring.vectorised import assign, dot

WIDE = 128
"""One fit to more columns than this is quicker from scratch."""
MAE, MSE, BRIER = range(3)
FUSED = {"mae": MAE, "mse": MSE, "brier": BRIER}


class Factor(NamedTuple):
    """One step of the factorisation for each member of the subset."""

    rows: Floats
    """(folds, members, columns): the Cholesky factor, transposed, extended to every column."""
    targets: Floats
    """(folds, targets, members)"""
    tests: Floats
    """(tests, members). Their product with `targets` is the centred prediction."""


class Residuals(NamedTuple):
    """What the subset leaves of each column."""

    xx: Floats
    xy: Floats
    tests: Floats


class RidgeScorer(FoldScorer):
    def __init__(self, problem: Problem, model: Model) -> None:
        super().__init__(problem, model)
        self._gram = Gram(problem)
        self._reset()

    def with_model(self, model: Model) -> "RidgeScorer":
        other = copy(self)
        other.model = model
        other._reset()
        return other

    def outputs(self, fold: int, columns: Ints) -> Floats:
        if len(columns) <= WIDE:
            self._factorise(columns)
            return self._as_outputs(self._predictions(fold))
        problem, (train, test) = self.problem, self.problem.folds[fold]
        X, Y = problem.X.take(columns, axis=1), ridge_targets(problem)
        path = ridge_path(
            X[train], Y[train], problem.weights(train), X[test], np.array([self._alpha])
        )
        return self._as_outputs(path[0])

    def outputs_adding(self, fold: int, columns: Ints, extra: Ints) -> Floats:
        left = self._residuals_after(columns)
        coefs = left.xy[fold].T[extra] / (np.maximum(left.xx[fold, extra, None], 0) + self._alpha)
        tests = left.tests[self._gram.test_rows(fold)].T[extra]
        return self._as_outputs(self._predictions(fold) + tests[:, :, None] * coefs[:, None])

    def outputs_dropping(self, fold: int, columns: Ints, positions: Ints) -> Floats:
        self._factorise(columns)
        size, factor = len(columns), self._factor
        upper = np.triu(factor.rows[fold, :size].take(columns, axis=1))
        inverse = dtrtri(upper.T, lower=True, overwrite_c=True)[0].T[positions]
        coefs = inverse @ factor.targets[fold, :, :size].T
        shifts = inverse @ factor.tests[self._gram.test_rows(fold), :size].T
        shifts /= np.vecdot(inverse, inverse)[:, None]
        return self._as_outputs(self._predictions(fold) - shifts[:, :, None] * coefs[:, None])

    def losses_adding(self, columns: Ints, extra: Ints) -> Floats:
        kind = FUSED.get(self.problem.metric.name)
        if kind is None:
            return super().losses_adding(columns, extra)
        left = self._residuals_after(columns)
        losses = _sweep(self._gram.moments, self._factor, left, len(columns), self._alpha, kind)
        return (
            losses[extra]
            * {MAE: self.problem.y_scale, MSE: self.problem.y_scale**2, BRIER: 1}[kind]
        )

    def _reset(self) -> None:
        moments = self._gram.moments
        self._alpha = float(self.model.params["alpha"])
        self._members: list[int] = []
        self._factor = self._allocate(64)
        tests = np.empty((len(moments.tests), moments.X.shape[1]))
        self._residuals = Residuals(np.empty_like(moments.xx), np.empty_like(moments.xy), tests)
        self._deflated = -1  # how many members are out of the residuals; -1 to start afresh

    def _allocate(self, capacity: int) -> Factor:
        moments = self._gram.moments
        n_folds, n_targets, n_columns = moments.xy.shape
        return Factor(
            np.empty((n_folds, capacity, n_columns)),
            np.empty((n_folds, n_targets, capacity)),
            np.empty((len(moments.tests), capacity)),
        )

    def _factorise(self, columns: Ints) -> None:
        """Keep the steps that `columns` shares with the last subset, and redo the rest."""
        members, kept = columns.tolist(), min(len(columns), len(self._members))
        if members[:kept] != self._members[:kept]:
            kept = int(np.argmax(columns[:kept] != self._members[:kept]))
        if len(members) > self._factor.rows.shape[1]:
            self._factor, kept = self._allocate(2 * len(members)), 0
        if kept < self._deflated:
            self._deflated = -1
        for step in range(kept, len(members)):
            row = self._gram.row(members[step])
            _extend(self._gram.moments, self._factor, row, members[step], step, self._alpha)
        self._members = members

    def _residuals_after(self, columns: Ints) -> Residuals:
        self._factorise(columns)
        if self._deflated != len(columns):
            _deflate(
                self._gram.moments, self._factor, self._residuals, self._deflated, len(columns)
            )
            self._deflated = len(columns)
        return self._residuals

    def _predictions(self, fold: int) -> Floats:
        size, factor = len(self._members), self._factor
        tests = factor.tests[self._gram.test_rows(fold), :size]
        return self._gram.moments.y_mean[fold] + tests @ factor.targets[fold, :, :size].T

    def _as_outputs(self, predictions: Floats) -> Floats:
        if self.problem.n_classes == 2:
            return np.concatenate([1 - predictions, predictions], axis=-1)
        return predictions


@kernel
def _extend(
    moments: Moments, factor: Factor, gram_row: Floats, column: int, step: int, alpha: float
) -> None:
    """Take one step of the Cholesky factorisation, in every fold."""
    rows, targets, tests = factor
    X, x_mean, xy = moments.X, moments.x_mean, moments.xy
    earlier = np.empty(step)
    for fold in range(len(rows)):
        for i in range(step):
            earlier[i] = rows[fold, i, column]
        row = rows[fold, step]
        assign(row, gram_row[fold])
        add_rows(row, -1.0, earlier, rows[fold], 0, step)
        pivot = np.sqrt(max(row[column], 0.0) + alpha)
        scale = 1 / pivot
        for j in range(len(row)):
            row[j] *= scale
        row[column] = pivot
        for target in range(targets.shape[1]):
            explained = dot(earlier, targets[fold, target])
            targets[fold, target, step] = (xy[fold, target, column] - explained) * scale
        for test in range(moments.starts[fold], moments.starts[fold + 1]):
            value = X[moments.tests[test], column] - x_mean[fold, column]
            tests[test, step] = (value - dot(earlier, tests[test])) * scale


@in_place
def _deflate(moments: Moments, factor: Factor, left: Residuals, done: int, size: int) -> None:
    """Take members `done` to `size` out of every column."""
    X, x_mean = moments.X, moments.x_mean
    afresh, done = done < 0, max(done, 0)
    for fold in range(len(x_mean)):
        rows, xx = factor.rows[fold], left.xx[fold]
        if afresh:
            assign(xx, moments.xx[fold])
            for target in range(left.xy.shape[1]):
                assign(left.xy[fold, target], moments.xy[fold, target])
        for i in range(done, size):
            for j in range(len(xx)):
                xx[j] -= rows[i, j] * rows[i, j]
        for target in range(left.xy.shape[1]):
            add_rows(left.xy[fold, target], -1.0, factor.targets[fold, target], rows, done, size)
        for test in range(moments.starts[fold], moments.starts[fold + 1]):
            residual, row = left.tests[test], moments.tests[test]
            if afresh:
                for j in range(len(residual)):
                    residual[j] = X[row, j] - x_mean[fold, j]
            add_rows(residual, -1.0, factor.tests[test], rows, done, size)


@kernel
def _sweep(
    moments: Moments, factor: Factor, left: Residuals, size: int, alpha: float, kind: int
) -> Floats:
    """Return the mean loss with each column added. A member's own entry means nothing."""
    xx, xy, tests = left
    n_folds, n_targets, n_columns = xy.shape
    losses, coefs = np.zeros(n_columns), np.empty(n_columns)
    for fold in range(n_folds):
        first, last = moments.starts[fold], moments.starts[fold + 1]
        share = 1 / (n_folds * (last - first))
        for target in range(n_targets):
            for j in range(n_columns):
                coefs[j] = xy[fold, target, j] / (max(xx[fold, j], 0.0) + alpha)
            for test in range(first, last):
                observed = moments.observed[test, target]
                centred = dot(factor.tests[test, :size], factor.targets[fold, target])
                error = moments.y_mean[fold, target] + centred - observed
                if kind == MAE:
                    for j in range(n_columns):
                        losses[j] += share * abs(error + tests[test, j] * coefs[j])
                else:
                    low, high = (-observed, 1 - observed) if kind == BRIER else (-np.inf, np.inf)
                    for j in range(n_columns):
                        clipped = min(max(error + tests[test, j] * coefs[j], low), high)
                        losses[j] += share * (clipped * clipped)
    return losses
