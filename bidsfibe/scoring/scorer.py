"""The sweep interface, which is all that a search knows about models, and its usual base class."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Protocol

import numpy as np

from bidsfibe.arrays import Floats, Ints
from bidsfibe.errors import DataError
from bidsfibe.models.catalogue import Model
from bidsfibe.scoring.kernels.problem import Problem

TIE = 1e-10
"""Losses this close, relatively, differ by rounding alone."""
BATCH_VALUES = 2**20
"""A batch of candidates holds about this many numbers, counting every row and output."""


class Scorer(Protocol):
    """Mean loss over the inner folds, lower being better, of subsets of features.

    An answer depends on the arguments alone, whatever was asked before: scorers cache, but a
    resumed search must find what an unbroken one finds. The empty subset predicts the training
    mean, or the class shares.

    A scorer may also offer `look_ahead(subset, most, loss, patience)`: the next best additions with
    their losses, in one call. The limits only say how far the search is likely to follow them.
    """

    def loss(self, subset: Sequence[int]) -> float:
        """Score one subset."""

    def additions(self, subset: Sequence[int], candidates: Ints) -> Floats:
        """Score `subset` with each candidate added in turn."""

    def removals(self, subset: Sequence[int], candidates: Ints) -> Floats:
        """Score `subset` with each candidate, a member of it, removed in turn."""


class FoldScorer(ABC):
    """A `Scorer` for one model.

    The three `outputs` methods fit on the training rows of `problem.folds[fold]`, weighed by
    `problem.weights(train)`, and predict its test rows: in the units of `problem.y`, or on the
    probability scale for every class, 0 for one that the training rows lack. They are never asked
    about no columns, nor about a fold that trains on a single class.
    """

    tolerance: ClassVar[float] = 1e-8
    """How far a loss may be from that of refitting scikit-learn's estimator."""
    own_random_stream: ClassVar[bool] = False
    """The losses agree with scikit-learn's only in distribution."""

    def __init__(self, problem: Problem, model: Model) -> None:
        self.problem = problem
        self.model = model
        self._observed = problem.in_units(problem.y)
        if problem.metric.name == "mape" and (abs(self._observed) <= 1e-9 * problem.y_scale).any():
            raise DataError("MAPE divides by the target, which is 0 in some rows. Use 'mae'.")

    @classmethod
    def supports(cls, problem: Problem, model: Model) -> bool:
        """Say whether this class can score the model. If not, it is refitted."""
        return True

    def with_model(self, model: Model) -> "FoldScorer":
        """Return a scorer for other settings of this model. Override it to share state."""
        return type(self)(self.problem, model)

    def variant_losses(self, variants: list[Model], subset: Sequence[int]) -> Floats:
        """Score one subset under several settings of this model, for tuning."""
        return np.array([self.with_model(variant).loss(subset) for variant in variants])

    def best_variant(self, variants: list[Model], subset: Sequence[int]) -> tuple[Model, float]:
        """Return the first of the settings with the lowest loss, and that loss."""
        losses = self.variant_losses(variants, subset)
        return variants[int(losses.argmin())], float(losses.min())

    @abstractmethod
    def outputs(self, fold: int, columns: Ints) -> Floats:
        """Return shape (test rows, outputs)."""

    def outputs_adding(self, fold: int, columns: Ints, extra: Ints) -> Floats:
        """Return shape (extra, test rows, outputs). Here `columns` may be empty."""
        return np.stack([self.outputs(fold, np.append(columns, column)) for column in extra])

    def outputs_dropping(self, fold: int, columns: Ints, positions: Ints) -> Floats:
        """Return shape (positions, test rows, outputs), leaving out each `columns[position]`."""
        return np.stack([self.outputs(fold, np.delete(columns, at)) for at in positions])

    def loss(self, subset: Sequence[int]) -> float:
        columns = self.problem.columns(subset)
        total = 0.0
        for fold, (train, _) in enumerate(self.problem.folds):
            if len(columns) and self.problem.can_learn(train):
                total += float(self.fold_loss(fold, self.outputs(fold, columns)))
            else:
                total += self._dummy_loss(fold)
        return total / len(self.problem.folds)

    def additions(self, subset: Sequence[int], candidates: Ints) -> Floats:
        candidates = np.asarray(candidates, dtype=np.intp)
        columns = self.problem.columns(subset)
        if self.problem.blocks is None:
            return self.losses_adding(columns, candidates)
        single = self.problem.single_columns(candidates)
        losses = np.empty(len(candidates))
        losses[single] = self.losses_adding(columns, self.problem.columns(candidates[single]))
        losses[~single] = [self.loss([*subset, feature]) for feature in candidates[~single]]
        return losses

    def removals(self, subset: Sequence[int], candidates: Ints) -> Floats:
        if len(subset) <= 1:
            return np.full(len(candidates), self.loss([]))
        candidates = np.asarray(candidates, dtype=np.intp)
        columns = self.problem.columns(subset)
        order = np.argsort(columns)
        if self.problem.blocks is None:
            return self.losses_dropping(columns, order[columns[order].searchsorted(candidates)])
        single = self.problem.single_columns(candidates)
        positions = order[columns[order].searchsorted(self.problem.columns(candidates[single]))]
        losses = np.empty(len(candidates))
        losses[single] = self.losses_dropping(columns, positions)
        losses[~single] = [
            self.loss([kept for kept in subset if kept != feature])
            for feature in candidates[~single]
        ]
        return losses

    def losses_adding(self, columns: Ints, extra: Ints) -> Floats:
        """Average the losses of `outputs_adding`. Override it to fuse the two."""
        return self._mean_losses(self.outputs_adding, columns, extra)

    def losses_dropping(self, columns: Ints, positions: Ints) -> Floats:
        """Average the losses of `outputs_dropping`. Override it to fuse the two."""
        return self._mean_losses(self.outputs_dropping, columns, positions)

    def fold_loss(self, fold: int, outputs: Floats) -> Floats:
        """Score outputs of shape (..., test rows, outputs) in the target's own units."""
        observed = self._observed[self.problem.folds[fold][1]]
        return self.problem.metric.loss(observed, self.problem.in_units(outputs))

    def _mean_losses(
        self,
        outputs: Callable[[int, Ints, Any], Floats],
        columns: Ints,
        changes: Ints | list[Model],
    ) -> Floats:
        """Average over the folds the loss of each change to the columns or to the settings."""
        problem = self.problem
        size = max(1, BATCH_VALUES // (len(problem.y) * problem.n_outputs))
        total = np.zeros(len(changes))
        for fold, (train, _) in enumerate(problem.folds):
            if not problem.can_learn(train):
                total += self._dummy_loss(fold)
                continue
            for start in range(0, len(changes), size):
                batch = slice(start, start + size)
                total[batch] += self.fold_loss(fold, outputs(fold, columns, changes[batch]))
        return total / len(problem.folds)

    def _dummy_loss(self, fold: int) -> float:
        train, test = self.problem.folds[fold]
        return float(self.fold_loss(fold, np.tile(self.problem.prior(train), (len(test), 1))))
