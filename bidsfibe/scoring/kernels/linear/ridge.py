"""Ridge, for every candidate at once.

A Cholesky factorisation of the subset's Gram matrix, carried along all other columns, leaves each
candidate with what the subset does not explain of it. Adding the candidate then changes a test
row's prediction by that residual times one coefficient.
"""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bidsfibe.arrays import Floats, Ints, take_columns
from bidsfibe.models.catalogue import Model
from bidsfibe.scoring.kernels.linear.axes import LOSSES, Folds
from bidsfibe.scoring.kernels.linear.fused import FusedSweeps, shared_start
from bidsfibe.scoring.kernels.linear.moments import Gram, Moments, add_rows, kernel
from bidsfibe.scoring.kernels.penalty import ridge_dropping, ridge_predictions, ridge_targets
from bidsfibe.scoring.kernels.problem import Problem
from bidsfibe.scoring.kernels.vectorised import assign, dot
from bidsfibe.scoring.scorer import FoldScorer

LOOK_AHEAD = 60
"""The most steps in one call."""
WIDE = 128
"""With more columns than this, a fit or its removals are quicker from scratch."""


class Factor(NamedTuple):
    """One step of the factorisation for each member of the subset."""

    rows: Floats
    """(folds, members, columns): the Cholesky factor, transposed, extended to every column."""
    targets: Floats
    """(folds, targets, members)"""
    tests: Floats
    """(tests, members). Their product with `targets` is the centred prediction."""
    xx: Floats
    xy: Floats
    """Like those of the moments, less what the members explain."""


class RidgeScorer(FoldScorer):
    _members: list[int]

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
        problem, rows = self.problem, self.problem.folds[fold]
        X, Y = take_columns(problem.X, columns), ridge_targets(problem)
        return self._as_outputs(
            ridge_predictions(X, Y, rows, problem.weights(rows[0]), self._alpha)
        )

    def outputs_adding(self, fold: int, columns: Ints, extra: Ints) -> Floats:
        self._factorise(columns)
        factor = self._factor.rows[fold, : len(columns)].take(extra, axis=1)
        xx = np.maximum(self._factor.xx[fold, extra], 0) + self._alpha
        xy = self._factor.xy[fold][:, extra]
        members = self._factor.tests[self._gram.test_rows(fold), : len(columns)]
        tests = self._gram.tests(fold, extra) - factor.T @ members.T
        coefs = (xy / xx).T
        return self._as_outputs(self._predictions(fold) + tests[:, :, None] * coefs[:, None])

    def outputs_dropping(self, fold: int, columns: Ints, positions: Ints) -> Floats:
        if len(columns) > WIDE:
            rows = self._rows(fold, columns)
            return self._as_outputs(ridge_dropping(*rows, self._alpha, positions))
        self._factorise(columns)
        tests = self._factor.tests[self._gram.test_rows(fold)]
        changes = _dropping(self._factor.rows[fold], self._factor.targets[fold], tests, columns)
        return self._as_outputs(self._predictions(fold) + changes[positions])

    def loss(self, subset: Sequence[int]) -> float:
        columns = self.problem.columns(subset)
        if not self._fuses(columns):
            return super().loss(subset)
        return self._fused.loss(columns) * self._units

    def losses_dropping(self, columns: Ints, positions: Ints) -> Floats:
        if not self._fuses(columns):
            return super().losses_dropping(columns, positions)
        return self._fused.dropping(columns)[positions] * self._units

    def losses_adding(self, columns: Ints, extra: Ints) -> Floats:
        problem = self.problem
        # The fused sweep scores every column, which does not pay for a few of a large table's.
        are_few = problem.is_large and 8 * len(extra) < problem.X.shape[1]
        if are_few or problem.metric.name not in LOSSES:
            losses = super().losses_adding(columns, extra)
            self._gram.expected = extra[np.argsort(losses)].tolist() if are_few else []
            return losses
        return self._fused.adding(columns)[extra] * self._units

    def look_ahead(
        self, subset: Sequence[int], most: int, loss: float, patience: int
    ) -> list[tuple[int, float]]:
        """Return greedy additions and their losses, until `patience` in a row miss `loss`."""
        problem, units = self.problem, self._units
        if problem.metric.name not in LOSSES or problem.blocks is not None:
            return []
        most = min(most, LOOK_AHEAD, problem.n_features - len(subset))
        added, losses = self._fused.greedy(problem.columns(subset), most, loss / units, patience)
        return list(zip(added.tolist(), (losses * units).tolist(), strict=True))

    def training_losses(self, subset: Sequence[int], candidates: Ints) -> Floats:
        """Return how each one-column candidate changes the training rows' squared error.

        This reads no row: the factor holds all that it needs.
        """
        self._factorise(self.problem.columns(subset))
        losses = np.zeros(self.problem.X.shape[1])
        for xx, xy in zip(self._factor.xx, self._factor.xy, strict=True):
            losses -= np.einsum("tc,tc->c", xy, xy) / (np.maximum(xx, 0) + self._alpha)
        return losses[self.problem.columns(candidates)]

    def _fuses(self, columns: Ints) -> bool:
        problem = self.problem
        return problem.metric.name in LOSSES and len(columns) <= WIDE and not problem.is_large

    @property
    def _units(self) -> float:
        # The scale is 1 for classes.
        return self.problem.y_scale ** (1 if self.problem.metric.name == "mae" else 2)

    def _rows(self, fold: int, columns: Ints) -> tuple[Floats, Floats, Floats, Floats]:
        """Return the training rows with their targets and weights, and the test rows."""
        problem, (train, test) = self.problem, self.problem.folds[fold]
        X = problem.X.take(columns, axis=1)
        return X[train], ridge_targets(problem)[train], problem.weights(train), X[test]

    def _reset(self) -> None:
        self._alpha = float(self.model.params["alpha"])
        self._members = []
        for name in ("_factor", "_fused"):
            vars(self).pop(name, None)

    @cached_property
    def _factor(self) -> Factor:
        return self._allocate(64)

    @cached_property
    def _fused(self) -> FusedSweeps:
        return FusedSweeps(self._folds, self._alpha)

    @cached_property
    def _folds(self) -> Folds:
        return Folds.of(self.problem)

    def _allocate(self, capacity: int) -> Factor:
        moments = self._gram.moments
        n_folds, n_targets, n_columns = moments.xy.shape
        return Factor(
            np.empty((n_folds, capacity, n_columns)),
            np.empty((n_folds, n_targets, capacity)),
            np.empty((len(moments.tests), capacity)),
            moments.xx.copy(),
            moments.xy.copy(),
        )

    def _factorise(self, columns: Ints) -> None:
        """Keep the steps that `columns` shares with the last subset, and redo the rest."""
        members = columns.tolist()
        kept = shared_start(members, self._members)
        if len(members) > self._factor.rows.shape[1]:
            self._factor, kept = self._allocate(2 * len(members)), 0
        elif kept < len(self._members):
            # Start afresh: undoing steps would leave rounding errors that depend on the past.
            self._factor.xx[:], self._factor.xy[:] = self._gram.moments.xx, self._gram.moments.xy
            for step in range(kept):
                self._take_out(step)
        for step in range(kept, len(members)):
            row = self._gram.row(members[step])
            _extend(self._gram.moments, self._factor, row, members[step], step, self._alpha)
            self._take_out(step)
        self._members = members

    def _take_out(self, step: int) -> None:
        rows, targets, _, xx, xy = self._factor
        xx -= rows[:, step] ** 2
        xy -= targets[:, :, step, None] * rows[:, None, step]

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
    rows, targets, tests, _, _ = factor
    X, x_mean, xy = moments.X, moments.x_mean, moments.xy
    earlier = np.zeros(step)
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


@kernel
def _dropping(rows: Floats, targets: Floats, tests: Floats, columns: Ints) -> Floats:
    """Return how one fold's predictions change without each member: (members, tests, targets)."""
    size = len(columns)
    inverse = np.zeros((size, size))  # of the Cholesky factor
    earlier, norms = np.zeros(size), np.zeros(size)
    for i in range(size):
        for j in range(i):
            earlier[j] = rows[j, columns[i]]
        inverse[i, i] = 1.0
        add_rows(inverse[i, :i], -1.0, earlier, inverse, 0, i)
        scale = 1 / rows[i, columns[i]]
        for j in range(i + 1):
            inverse[i, j] *= scale
            norms[j] += inverse[i, j] * inverse[i, j]
    coefs, shifts = np.zeros((len(targets), size)), np.zeros((len(tests), size))
    for target in range(len(targets)):
        add_rows(coefs[target], 1.0, targets[target], inverse, 0, size)
    for test in range(len(tests)):
        add_rows(shifts[test], -1.0, tests[test], inverse, 0, size)
    changes = np.zeros((size, len(tests), len(targets)))
    for j in range(size):
        for target in range(len(targets)):
            coef = coefs[target, j] / norms[j]
            for test in range(len(tests)):
                changes[j, test, target] = shifts[test, j] * coef
    return changes
