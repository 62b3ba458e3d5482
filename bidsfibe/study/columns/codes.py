"""Numbers that stand for a missing value: declared, certain, or doubtful."""

import re
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from bidsfibe.arrays import Bools, Floats
from bidsfibe.atlases.regions import ANNOTS
from bidsfibe.features import GLOBAL, HEAD_SIZE, Feature
from bidsfibe.phrases import counted
from bidsfibe.study.columns.declarations import NONE, Declaration, Doubt
from bidsfibe.study.consortia.columns import LESS_THAN_ONE, codes_among, has_less_than_one
from bidsfibe.tables.cells import fold

HEAD_SIZE_NAMES = ("tiv", "etiv", "icv", "vol_tiv", "estimatedtotalintracranialvol")
_NEVER_ZERO = ("thickness", "intensity", "fa", "md", "ad", "rd")
_CORTICAL = re.compile(r"(cort.*|mean.?|[lr]h?[_.].*|.*_[lr]_.*)?thick(ness|avg)")
_LOW = (-99, -777, -888, -998, -999, -999.9, -999.99, -7777, -8888, -9998, -9999, -99999, -999999)
_HIGH = (99, 777, 888, 999, 999.9, 999.99, 7777, 8888, 9999, 99999, 999999)
CODES = (*_LOW, *_HIGH, -9)
"""Taken for codes wherever they lie far from the other values, or among words."""
_NEIGHBOURS = (995, 996, 997, 998, 9995, 9996, 9997, 9998)
_SHORT = (77, 88, 97, 98, 99.9)
_CODE_LIKE = {*CODES, *_NEIGHBOURS, *_SHORT, *(-code for code in _SHORT), 7, 8, 9}
_SMALL_NEGATIVE = set(range(-9, 0))
_TIME_UNITS = ("hours", "days", "weeks", "months", "years")

_MOST_CODES = 8  # at one end of a column
_REPEATED = 3  # rows with one value
_DISTANT = 3  # times the range of the other values
_CLEAR_GAP = 2  # times the usual step between neighbouring values
_VALUES_PER_CODE = 5  # distinct values, without which a column shows no scale
_NEAR = 3  # distinct values, or usual steps between them
_PILE = 2  # times the rows of any value nearby
_MOST_MISSING = 0.25  # of the rows
_LESION_ZEROS = 0.1  # of the rows
_LESION_RATIO = 2  # of the 90th percentile to the 10th


class FoundCodes(NamedTuple):
    missing: list[float]
    doubts: list[Doubt]


class _Tail(NamedTuple):
    """The distinct values at one end of a column, against the rest."""

    values: list[float]
    """From the inside outwards."""
    others: Floats
    """In the same order, so that the last is next to the tail."""
    counts: dict[float, int]
    """The rows of each of the column's values."""

    @property
    def n_rows(self) -> int:
        return sum(self.counts[value] for value in self.values)

    @property
    def piles_up(self) -> bool:
        """Whether one of its values is far commoner than those next to the tail."""
        nearby = max(self.counts[value] for value in self.others[-_NEAR:])
        return max(self.counts[value] for value in self.values) > _PILE * nearby

    @property
    def follows_a_fall(self) -> bool:
        """Whether the other values already grow rare towards the tail."""
        rows = [self.counts[value] for value in self.others]
        if self.n_rows < rows[-1] < max(rows[-_NEAR:]):
            return True
        density = np.histogram(np.abs(self.others - self.edge), min(10, len(rows)), weights=rows)[0]
        return bool(density[0] <= density.max() / 2)

    @property
    def edge(self) -> float:
        return float(self.others[-1])

    @property
    def gap(self) -> float:
        return abs(self.values[0] - self.edge)

    @property
    def spread(self) -> float:
        return abs(self.edge - float(self.others[0]))

    @property
    def step(self) -> float:
        """The median distance between neighbours among the other values."""
        return float(np.median(np.abs(np.diff(self.others))))

    @property
    def has_scale(self) -> bool:
        """Whether the other values are enough to show what a true one looks like."""
        return len(self.others) >= _VALUES_PER_CODE * len(self.values)


def find_codes(
    feature: Feature, values: Floats, declared: Declaration, is_measure: bool = False
) -> FoundCodes:
    """Return the values of a column that mean missing, and a doubt about any that may."""
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    left = dict(zip(distinct.tolist(), counts.tolist(), strict=True))
    missing = [code for code in _as_numbers(declared.codes) if left.pop(code, 0)]
    if NONE in declared.missing:
        return FoundCodes(missing, [])
    missing += [code for code in codes_among(left, declared.usual_codes) if left.pop(code)]
    missing += [code for code in sorted(distant_codes(left)) if left.pop(code)]
    doubts = []
    # With negative values, a column is a change or a z-score, of which 0 is a true value.
    if _is_never_zero(feature) and min(left, default=1) == 0:
        if feature.measure != "intensity" and _is_lesion_load(left) and not declared.missing:
            question = (
                f"'{feature.name}' is 0 in {counted(left[0], 'row')}, as a lesion load would be. "
                "Are these true zeros? If they mean missing, write 0 under missing."
            )
            proposal = ";".join([NONE, *spell_codes(missing)])
            doubts.append(Doubt(feature.name, question, "missing", proposal))
        else:
            missing.append(0.0)
        del left[0]
    if has_less_than_one(left, declared.usual_codes):
        question = (
            f"'{feature.name}' has {LESS_THAN_ONE}, UK Biobank's code for \"less than one\". "
            "Replace it in the table, as by 0.5, or take it as missing."
        )
        proposal = ";".join(spell_codes([LESS_THAN_ONE, *missing]))
        doubts.append(Doubt(feature.name, question, "missing", proposal))
    elif not declared.missing:
        is_time = declared.unit in _TIME_UNITS
        is_signed = is_time and "age" not in fold(feature.name)  # before or after an event
        if doubtful := _doubtful_codes(left, is_measure, is_signed):
            doubts.append(_doubt(feature.name, values, sorted(doubtful), missing))
    return FoundCodes(missing, doubts)


def may_hold_codes(values: Floats) -> Bools:
    """Mark the columns of a table that need `find_codes`, judging by their extremes."""
    marks = np.zeros(values.shape[1], dtype=bool)
    for reduce, initial in ((np.fmin.reduce, np.inf), (np.fmax.reduce, -np.inf)):
        extreme = reduce(values, initial=initial)
        marks |= np.isin(extreme, [*_CODE_LIKE, *_SMALL_NEGATIVE, 0, -initial])
        if (is_whole := (np.floor(extreme) == extreme) & ~marks).any():
            marks |= is_whole & (np.count_nonzero(values == extreme, axis=0) >= _REPEATED)
    return marks


def distant_codes(distinct: Collection[float]) -> set[float]:
    """Return codes such as -9999, where they lie too far from the other values to be one."""
    rest = set(distinct).difference(CODES, _NEIGHBOURS)
    if not rest:
        return set(_LOW).intersection(distinct)
    low, high = min(rest), max(rest)
    # Values that are much alike, such as 100 to 101, have too small a range to judge by.
    gap = _DISTANT * max(high - low, high / 2)
    far = {code for code in set(distinct) - rest if not low - gap <= code <= high + gap}
    # A negative code need only be twice as low as any other value.
    codes = {code for code in _LOW if code in distinct and code < 2 * min(low, 0)}
    # 997 and its like count only beside a usual code.
    return codes | far if codes or not far.isdisjoint(CODES) else codes


def spell_codes(codes: Collection[float]) -> list[str]:
    return [f"{code + 0.0:.12g}" for code in codes]


def _doubtful_codes(counts: dict[float, int], is_measure: bool, is_signed: bool) -> list[float]:
    """Return the outermost values, at either end, that look like codes and not like a tail."""
    ordered, found = list(counts), list[float]()
    for is_high in (True, False):
        side = [value for value in (ordered if is_high else ordered[::-1]) if value not in found]
        for cut in range(max(2, len(side) - _MOST_CODES), len(side)):
            inner, outer = side[:cut], side[cut:]
            if is_signed and _SMALL_NEGATIVE.issuperset(outer):
                continue
            could_be_codes = all(code in _CODE_LIKE or code.is_integer() for code in outer)
            if could_be_codes and _are_codes(np.array(inner), outer, counts, is_measure):
                found += outer
                break
    return found


def _are_codes(
    inner: Floats, outer: list[float], counts: dict[float, int], is_measure: bool
) -> bool:
    """Judge the values beyond `inner`. Both are in order, from the inside outwards."""
    tail = _Tail(outer, inner, counts)
    if _SMALL_NEGATIVE.issuperset(outer) and inner.min() >= 0:
        return _are_negative_codes(tail, is_measure)
    if not _CODE_LIKE.issuperset(outer):
        return _are_repeated_outliers(tail, sum(counts.values()))
    return _are_codes_in_measure(tail) if is_measure else _are_codes_in_variable(tail)


def _are_negative_codes(tail: _Tail, is_measure: bool) -> bool:
    """Judge -1 to -9 in a column that has no other negative value."""
    # A column that starts above 0 needs less of a gap, since it also skips 0.
    has_gap = tail.gap > (tail.step if tail.edge > 0 else _CLEAR_GAP * tail.step)
    if is_measure:
        # A measure that comes close to 0 may cross it in a row or two.
        return has_gap and (tail.n_rows >= _REPEATED or tail.edge > tail.step)
    return (has_gap or tail.has_scale) and not _thins_out(tail)


def _thins_out(tail: _Tail) -> bool:
    """Tell a change, which grows rare across 0, from a score, which stops there or above."""
    widest = np.abs(np.diff([tail.edge, *tail.values])).max()
    is_joined = widest <= max(_NEAR * tail.step, tail.spread / 10)
    return is_joined and not tail.piles_up and (len(tail.values) >= _NEAR or tail.follows_a_fall)


def _are_repeated_outliers(tail: _Tail, n_rows: int) -> bool:
    """Any whole number may be a code, if a minority of rows repeat it far from all others."""
    is_repeated = tail.n_rows >= _REPEATED * len(tail.values)
    is_minority = tail.n_rows <= _MOST_MISSING * n_rows
    return is_repeated and is_minority and tail.has_scale and tail.gap > tail.spread


def _are_codes_in_measure(tail: _Tail) -> bool:
    """Among hundreds of skewed measures some end in 88 by chance, so a short code must repeat."""
    is_apart = tail.gap > max(_CLEAR_GAP * tail.step, tail.spread)
    is_short = 0 < tail.values[-1] < 100
    return is_apart and (tail.n_rows >= _REPEATED or not is_short)


def _are_codes_in_variable(tail: _Tail) -> bool:
    """In an outcome or covariate, the more often a usual code occurs, the closer it may lie."""
    least_gap = tail.spread / 2
    if tail.n_rows >= _REPEATED and len(tail.values) == 1:
        least_gap = 0 if tail.piles_up else tail.spread / 5
    return tail.gap > max(_CLEAR_GAP * tail.step, least_gap)


def _is_never_zero(feature: Feature) -> bool:
    name = fold(feature.name)
    return (
        feature.measure in _NEVER_ZERO
        # aparcstats2table fills its gaps with 0.
        or (feature.atlas in ANNOTS and feature.measure in ("area", "volume"))
        or (feature.atlas, feature.region) == (GLOBAL, HEAD_SIZE)
        or name in HEAD_SIZE_NAMES
        or bool(_CORTICAL.fullmatch(name))
    )


def _is_lesion_load(counts: dict[float, int]) -> bool:
    """Tell a column that is often 0 and otherwise varies more than anatomy does."""
    others = [value for value in counts if value > 0]
    if not others or counts[0] / sum(counts.values()) < _LESION_ZEROS:
        return False
    low, high = np.percentile(others, [10, 90])
    return bool(high > _LESION_RATIO * low)


def _as_numbers(codes: list[str]) -> list[float]:
    numbers = []
    for code in codes:
        with suppress(ValueError):  # a word, which is removed while the cells are text
            numbers.append(float(code.replace(",", ".")))
    return numbers


def _doubt(name: str, values: Floats, doubtful: list[float], certain: list[float]) -> Doubt:
    rest = values[np.isfinite(values) & ~np.isin(values, doubtful + certain)]
    rows = counted(int(np.isin(values, doubtful).sum()), "row")
    question = (
        f"'{name}' has {', '.join(spell_codes(doubtful))} in {rows}, and otherwise "
        f"{rest.min():g} to {rest.max():g}. Does that mean missing? If it is a true value, write "
        f"{';'.join([NONE, *spell_codes(certain)])} under missing."
    )
    return Doubt(name, question, "missing", ";".join(spell_codes(doubtful + certain)))
