"""The rows that a selector may see, ready to model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bidsfibe.arrays import Floats, Fold, Ints, take_columns
from bidsfibe.models.metrics import Metric
from bidsfibe.scoring.kernels.problem import Problem
from bidsfibe.tasks.base import Task


@dataclass(frozen=True, eq=False)
class Training:
    X: Floats
    owners: Ints
    """The feature that each column belongs to, in rising order."""
    y: np.ndarray
    task: Task
    groups: Ints | None = None
    keep: tuple[int, ...] = ()
    y_offset: float = 0.0
    y_scale: float = 1.0

    @property
    def n_features(self) -> int:
        return int(self.owners[-1]) + 1 if len(self.owners) else 0

    @property
    def blocks(self) -> tuple[Ints, ...] | None:
        if self.n_features == len(self.owners):
            return None
        starts = np.flatnonzero(np.diff(self.owners)) + 1
        return tuple(np.split(np.arange(len(self.owners)), starts))

    def columns(self, features: Sequence[int] | Ints) -> Ints:
        chosen = np.zeros(self.n_features, dtype=bool)
        chosen[np.asarray(features, dtype=np.intp)] = True
        return np.flatnonzero(chosen[self.owners])

    def with_standard_target(self) -> Self:
        if (standard := self.task.offset_and_scale(self.y)) is None:
            return self
        offset, scale = standard
        return replace(self, y=(self.y - offset) / scale, y_offset=offset, y_scale=scale)

    def only_rows(self, rows: Ints) -> Self:
        groups = None if self.groups is None else self.groups[rows]
        return replace(self, X=self.X[rows], y=self.y[rows], groups=groups)

    def only_features(self, features: Sequence[int] | Ints) -> Self:
        """Keep these features, renumbered in rising order."""
        columns, ordered = self.columns(features), np.sort(features)
        return replace(
            self,
            X=take_columns(self.X, columns),
            owners=np.searchsorted(ordered, self.owners[columns]),
            keep=tuple(at for at, feature in enumerate(ordered.tolist()) if feature in self.keep),
        )

    def problem(self, folds: list[Fold], metric: Metric, balance: bool, seed: int) -> Problem:
        return Problem(
            X=self.X,
            y=self.y,
            n_classes=self.task.n_classes,
            folds=folds,
            metric=metric,
            blocks=self.blocks,
            balance=balance,
            grouped=self.groups is not None,
            y_offset=self.y_offset,
            y_scale=self.y_scale,
            seed=seed,
        )


Source = Callable[[], Training]
"""A function that loads the training rows. Jobs pickle it instead of the arrays."""
