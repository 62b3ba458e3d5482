"""Squared distances, which the RBF kernels of all candidates share."""

from collections.abc import Iterator

import numpy as np

from bidsfibe.arrays import Floats, Ints
from bidsfibe.scoring.swaps import Swaps


def shared_distances(
    swaps: Swaps, n_train: int, width: int, dtype: type
) -> Iterator[tuple[np.ndarray, Ints, Floats]]:
    """Group the subset (number 0, first and alone) and its variants by the columns they keep.

    Yield the distances over those columns, from each training row to each row, padded to `width`;
    the numbers of the group's members; and the one further column of each. Columns are centred.
    """
    n_rows = swaps.columns.shape[1]
    columns = np.zeros((len(swaps.columns), width), dtype)
    columns[:, :n_rows] = swaps.columns
    distances = _measure(columns, np.empty((n_train, width), dtype))
    yield distances, np.zeros(1, np.intp), np.zeros((1, n_rows))
    for slot in np.unique(swaps.slots)[::-1]:
        if slot != swaps.spare:
            _measure(np.delete(columns, slot, axis=0), distances)
        group = np.flatnonzero(swaps.slots == slot)
        yield distances, 1 + group, swaps.replacements[group]


def _measure(columns: np.ndarray, distances: np.ndarray) -> np.ndarray:
    n_train = len(distances)
    norms = np.einsum("cr,cr->r", columns, columns)
    np.matmul(-2 * columns[:, :n_train].T, columns, out=distances)
    distances += norms
    distances += norms[:n_train, None]
    return np.maximum(distances, 0, out=distances)
