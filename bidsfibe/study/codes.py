"""Numbers that stand for a missing value."""

import numpy as np

from bidsfibe.arrays import Bools, Floats

_LOW = (-77, -88, -99, -777, -888, -999, -999.9, -999.99, -7777, -8888, -9999, -99999, -999999)
_HIGH = (99, 777, 888, 998, 999, 999.9, 999.99, 7777, 8888, 9998, 9999, 99999, 999999)
CODES = (*_LOW, *_HIGH, -9)
"""Taken for codes wherever they lie far from the other values, or among words."""
_NEGATIVE = (-1, -7, -8, -9)
_COMPANIONS = (-98, -97, -8, -7, 77, 88, 97, 98, 997, 9997)  # only beside another code
_SUSPECTS = np.unique([*CODES, *_NEGATIVE, *_COMPANIONS])
_EXTREMES = np.unique([*CODES, *_NEGATIVE, 9])


def missing_codes(values: Floats) -> Bools:
    """Mark codes such as -9999, where they lie apart from the other values of their column."""
    marks = np.zeros(values.shape, dtype=bool)
    lowest = np.fmin.reduce(values, initial=np.inf)
    highest = np.fmax.reduce(values, initial=-np.inf)
    for column in np.flatnonzero(_is_among(lowest, _EXTREMES) | _is_among(highest, _EXTREMES)):
        cells = values[:, column]
        for code in _codes_among(np.unique(cells[~np.isnan(cells)])):
            marks[:, column] |= cells == code
    return marks


def _codes_among(distinct: Floats) -> list[float]:
    is_suspect = _is_among(distinct, _SUSPECTS)
    suspects, rest = set(distinct[is_suspect].tolist()), distinct[~is_suspect].tolist()
    if not rest:
        return list(suspects.intersection(_LOW))
    low, high = rest[0], rest[-1]
    gap = 3 * max(high - low, high / 2)
    far = {code for code in suspects if not low - gap <= code <= high + gap}
    codes = far.intersection(CODES) | {
        c for c in suspects.intersection(_LOW) if c < 2 * min(low, 0)
    }
    if codes:
        codes |= far - {-1}
    # What keeps well away from zero, as an age or a volume does, is never negative.
    if len(rest) > 1 and 4 * low >= high - low:
        codes |= {code for code in suspects if code < 0}
    if rest in ([0, 1, 9], [1, 2, 9]):
        codes.add(9)
    return list(codes)


def _is_among(values: Floats, ordered: Floats) -> Bools:
    """Do as `np.isin` does, without its cost for each call."""
    return np.asarray(ordered.take(ordered.searchsorted(values), mode="clip") == values)
