"""Names for the array types that annotations use, and ways to cut a table or sum its rows."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]
Fold = tuple[Ints, Ints]
"""Training rows and test rows."""


def row_blocks(X: np.ndarray, rows: int = 1) -> Iterator[slice]:
    """Cut a table into blocks that fit the processor's cache, or that have at least `rows`."""
    step = max(2**16 // max(X.shape[1], 1), rows)
    return (slice(start, start + step) for start in range(0, len(X), step))


def take_columns(X: np.ndarray, columns: Ints) -> np.ndarray:
    """Return these columns, and the table itself if they are all of it."""
    whole = len(columns) == X.shape[1] and (columns == np.arange(len(columns))).all()
    return X if whole else X.take(columns, axis=1)


def group_sums(values: np.ndarray, groups: Ints, n_groups: int = 0) -> Floats:
    """Return the sum of each group's rows. Groups are numbered from 0."""
    from scipy import sparse  # The command's help does without SciPy.

    n, places = len(groups), np.arange(len(groups) + 1)
    shape = max(n_groups, groups.max() + 1), n
    return np.asarray(sparse.csc_array((np.ones(n), groups, places), shape) @ values)
