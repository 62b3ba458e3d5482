"""Ridge sweeps for MAE, MSE and Brier's loss, which compiled code scores as it goes."""

from functools import cached_property

import numpy as np

from bidsfibe.arrays import Floats, Ints
from bidsfibe.scoring import lanes
from bidsfibe.scoring.lanes import WIDTH
from bidsfibe.scoring.linear.axes import Axes, Folds, score_subset
from bidsfibe.scoring.linear.residuals import Residuals, advance


class FusedSweeps:
    """Losses of one penalty, in the units of `problem.y`. It keeps what the last subset left."""

    def __init__(self, folds: Folds, alpha: float) -> None:
        self._folds = folds
        self._axes = Axes.empty(folds, 2 * WIDTH, alpha)
        self._members: list[int] = []
        self._n_axes = 0
        self._n_taken = 0
        """How many axes are out of the residuals."""

    def loss(self, columns: Ints) -> float:
        return float(self._score(columns, 1)[0])

    def dropping(self, columns: Ints) -> Floats:
        return self._score(columns, 1 + len(columns))[1:]

    def adding(self, columns: Ints) -> Floats:
        self.greedy(columns, 0, np.inf, 1)
        return self._left.losses

    def greedy(self, columns: Ints, most: int, lowest: float, patience: int) -> tuple[Ints, Floats]:
        """Return one best addition after another, and their losses."""
        self._keep_shared(columns, most)
        members, losses = np.concatenate([columns, np.zeros(most, np.intp)]), np.empty(most)
        state = self._folds, self._axes, self._left, members, self._n_axes, self._n_taken
        found = advance(*state, losses, lowest, patience)
        self._members = members[: len(columns) + found].tolist()
        self._n_axes = self._n_taken = 1 + len(self._members)
        return members[len(columns) :][:found], losses[:found]

    @cached_property
    def _left(self) -> Residuals:
        return Residuals.empty(self._folds, self._axes.values.shape[1])

    def _score(self, columns: Ints, count: int) -> Floats:
        self._keep_shared(columns, 0)
        size, losses = 1 + len(columns), np.zeros(count)
        work = lanes.empty(size + self._folds.targets.shape[1] + 2, lanes.padded(size))
        score_subset(self._folds, self._axes, columns, self._n_axes, work, losses)
        self._members, self._n_axes = columns.tolist(), size
        return losses

    def _keep_shared(self, columns: Ints, spare: int) -> None:
        """Keep the axes that `columns` shares with the last subset, and make room for more."""
        self._n_axes = min(self._n_axes, 1 + shared_start(columns.tolist(), self._members))
        if len(columns) + spare >= self._axes.values.shape[1]:
            self._axes = Axes.empty(self._folds, 2 * (len(columns) + spare), self._axes.alpha)
            self._n_axes = 0
            vars(self).pop("_left", None)
        if self._n_axes < self._n_taken:
            self._n_taken = 0


def shared_start(first: list[int], second: list[int]) -> int:
    size = min(len(first), len(second))
    if first[:size] == second[:size]:
        return size
    return next(at for at in range(size) if first[at] != second[at])
