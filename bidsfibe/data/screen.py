"""Columns that cannot be predictors: empty, constant, or the target all over again."""

import numpy as np

from bidsfibe.arrays import Bools, Floats

COPY = "copy"


def faults(y: np.ndarray, is_ordered: bool, values: Floats) -> dict[int, str]:
    """Give the kind of fault of each column that has one. The target has no missing value."""
    reasons = {
        COPY: _copies(y, is_ordered, values),
        "constant": np.fmin.reduce(values) == np.fmax.reduce(values),
        "mostly_empty": 2 * np.isnan(values).sum(axis=0) > len(values),
    }
    return {int(column): why for why, marks in reasons.items() for column in np.flatnonzero(marks)}


def _copies(y: np.ndarray, is_ordered: bool, values: Floats) -> Bools:
    """Mark the columns that are the target rescaled, rounded, binned or recoded."""
    order = np.argsort(y)
    # A few pairs of neighbouring rows rule nearly every column out.
    pairs = np.linspace(0, len(y) - 2, 16, dtype=int)
    sample = order[np.union1d(pairs, pairs + 1)]
    _, fixed, monotone = _follows(y[sample], values[sample])
    repeats = 3 * len(np.unique(y)) <= len(y)
    suspects = np.flatnonzero(monotone | (fixed & repeats))

    columns = values[np.ix_(order, suspects)]
    levels, fixed, monotone = _follows(y[order], columns)
    # A strong marker may part a few classes cleanly, but only a copy ranks ten levels.
    ranks = monotone & (fixed | (levels >= 10)) & is_ordered
    # A column that is all but constant can follow the target by chance.
    above, below = columns > np.fmin.reduce(columns), columns < np.fmax.reduce(columns)
    varies = np.minimum(above.sum(axis=0), below.sum(axis=0)) >= 3
    copies = np.zeros(values.shape[1], dtype=bool)
    copies[suspects] = varies & (ranks | (fixed & repeats))
    return copies


def _follows(sorted_y: Floats, values: Floats) -> tuple[np.ndarray, ...]:
    """Count each column's levels of y; tell if it is fixed within them, and monotone across."""
    starts = np.flatnonzero(np.diff(sorted_y, prepend=-np.inf))
    low, high = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
    falls = (np.fmax.accumulate(high)[:-1] > low[1:]).sum(axis=0)
    rises = (np.fmin.accumulate(low)[:-1] < high[1:]).sum(axis=0)
    return (~np.isnan(low)).sum(axis=0), (high > low).sum(axis=0) == 0, falls * rises == 0
