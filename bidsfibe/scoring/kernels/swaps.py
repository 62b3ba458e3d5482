"""Additions and removals as one operation, for models in which a column of zeros does nothing."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from bidsfibe.arrays import Floats, Ints
from bidsfibe.scoring.scorer import FoldScorer


class Swaps(NamedTuple):
    """A subset, and variants of it that each replace one column.

    Arrays hold a column to a row: its training values and then its test values.
    """

    columns: Floats
    """The subset, and last a spare column of zeros."""
    slots: Ints
    replacements: Floats

    @property
    def spare(self) -> int:
        return len(self.columns) - 1

    def sizes(self) -> Ints:
        """Count the columns of the subset, and then of each variant."""
        return self.spare + np.append(0, np.where(self.slots == self.spare, 1, -1))

    def with_subset(self) -> tuple[Ints, Floats]:
        """Return the slots and replacements, led by those that leave the subset as it is."""
        return np.append(self.spare, self.slots), np.vstack([self.columns[-1], self.replacements])

    def centred(self, n_train: int, rows: Ints | None = None) -> "Swaps":
        """Take some rows, or all, less the mean of the first `n_train` of them."""

        def centre(values: Floats) -> Floats:
            values = values if rows is None else values.take(rows, axis=1)
            return values - values[:, :n_train].mean(axis=1, keepdims=True)

        return Swaps(centre(self.columns), self.slots, centre(self.replacements))


class SwapScorer(FoldScorer):
    """Adding fills the spare column, and dropping puts zeros in a member's place."""

    @abstractmethod
    def outputs_swapping(self, fold: int, swaps: Swaps) -> Floats:
        """Return shape (1 + variants, test rows, outputs): the subset itself comes first."""

    def outputs(self, fold: int, columns: Ints) -> Floats:
        return self._dropping(fold, columns, columns[:0])[0]

    def outputs_adding(self, fold: int, columns: Ints, extra: Ints) -> Floats:
        slots = np.full(len(extra), len(columns))
        swaps = Swaps(self._with_spare(fold, columns), slots, self._values(fold, extra))
        return self.outputs_swapping(fold, swaps)[1:]

    def outputs_dropping(self, fold: int, columns: Ints, positions: Ints) -> Floats:
        return self._dropping(fold, columns, positions)[1:]

    def _dropping(self, fold: int, columns: Ints, positions: Ints) -> Floats:
        subset = self._with_spare(fold, columns)
        zeros = np.zeros((len(positions), subset.shape[1]))
        return self.outputs_swapping(fold, Swaps(subset, np.array(positions, np.intp), zeros))

    def _with_spare(self, fold: int, columns: Ints) -> Floats:
        values = self._values(fold, columns)
        return np.vstack([values, np.zeros(values.shape[1])])

    def _values(self, fold: int, columns: Ints) -> Floats:
        return self.problem.X.T[columns].take(np.concatenate(self.problem.folds[fold]), axis=1)


def width_gammas(swaps: Swaps, params: Mapping[str, Any]) -> Floats:
    """Return kernel ridge's or the Gaussian process's gamma, for the subset and each variant."""
    return (0.5 / params["width"] ** 2 if "width" in params else 1) / swaps.sizes().clip(1)


def each_fit(swaps: Swaps, distances: Floats) -> Iterator[tuple[int, Floats]]:
    """Yield the place and own column of the subset and each variant.

    `distances` then holds those from the first rows to all rows, over the fit's other columns.
    """
    slots, own = swaps.with_subset()
    for slot in np.unique(slots):
        columns = np.delete(swaps.columns, slot, axis=0)
        norms = np.einsum("cr,cr->r", columns, columns)
        np.matmul(-2 * columns[:, : len(distances)].T, columns, out=distances)
        distances += norms
        distances += norms[: len(distances), None]
        np.maximum(distances, 0, out=distances)
        for index in np.flatnonzero(slots == slot).tolist():
            yield index, own[index]
