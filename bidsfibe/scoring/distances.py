"""Squared distances, which the RBF kernels of all candidates share."""

from collections.abc import Iterator

import numpy as np

from bidsfibe.arrays import Floats, Ints
from bidsfibe.scoring.swaps import Swaps


def measure_distances(columns: Floats, distances: np.ndarray) -> None:
    """Fill in the distances from the first rows to all rows, and to padding if there is room.

    `columns` holds a centred column to a row.
    """
    n_train, width = distances.shape
    padded = np.zeros((len(columns), width), distances.dtype)
    padded[:, : columns.shape[1]] = columns
    norms = np.einsum("cr,cr->r", padded, padded)
    np.matmul(-2 * padded[:, :n_train].T, padded, out=distances)
    distances += norms
    distances += norms[:n_train, None]
    np.maximum(distances, 0, out=distances)


def sharing_distances(swaps: Swaps, distances: np.ndarray) -> Iterator[Ints]:
    """Yield each group of variants that keep the same columns, with `distances` set for those."""
    for slot in np.unique(swaps.slots):
        measure_distances(np.delete(swaps.columns, slot, axis=0), distances)
        yield np.flatnonzero(swaps.slots == slot)


def each_fit(swaps: Swaps, distances: np.ndarray) -> Iterator[tuple[int, Floats]]:
    """Yield the place and own column of the subset and each variant, with `distances` set."""
    measure_distances(swaps.columns, distances)
    yield 0, swaps.columns[swaps.spare]
    for group in sharing_distances(swaps, distances):
        for variant in group:
            yield 1 + variant, swaps.replacements[variant]
