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
from bidsfibe.study.consortia.columns import codes_among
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
_MOST_CODES = 8
_REPEATED = 3  # rows


class FoundCodes(NamedTuple):
    missing: list[float]
    doubts: list[Doubt]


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
    if not declared.missing:
        is_time = declared.unit in ("hours", "days", "weeks", "months", "years")
        is_signed = is_time and "age" not in fold(feature.name)  # before or after an event
        if doubtful := _set_apart(left, is_measure, is_signed):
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
    gap = 3 * max(high - low, high / 2)
    far = {code for code in set(distinct) - rest if not low - gap <= code <= high + gap}
    codes = {code for code in _LOW if code in distinct and code < 2 * min(low, 0)}
    return codes | far if codes or not far.isdisjoint(CODES) else codes


def spell_codes(codes: Collection[float]) -> list[str]:
    return [f"{code + 0.0:.12g}" for code in codes]


def _set_apart(counts: dict[float, int], is_measure: bool, is_signed: bool) -> list[float]:
    """Return the outermost values, at either end, that look like codes and not like a tail."""
    ordered, found = list(counts), list[float]()
    for is_high in (True, False):
        side = [value for value in (ordered if is_high else ordered[::-1]) if value not in found]
        for cut in range(max(2, len(side) - _MOST_CODES), len(side)):
            inner, outer = side[:cut], side[cut:]
            if is_signed and _SMALL_NEGATIVE.issuperset(outer):
                continue
            if all(code in _CODE_LIKE or code.is_integer() for code in outer) and _are_codes(
                np.array(inner), outer, counts, is_measure
            ):
                found += outer
                break
    return found


def _are_codes(
    inner: Floats, outer: list[float], counts: dict[float, int], is_measure: bool
) -> bool:
    """Judge the values beyond `inner`. Both are in order, from the inside outwards."""
    gap, spread = abs(outer[0] - inner[-1]), np.ptp(inner)
    step = np.median(np.abs(np.diff(inner)))
    rows = sum(counts[code] for code in outer)
    has_scale = len(inner) >= 5 * len(outer)
    if _SMALL_NEGATIVE.issuperset(outer) and inner.min() >= 0:
        if gap > 2 * step or (gap > step and inner[-1] > 0):
            return bool(not is_measure or rows >= _REPEATED or inner[-1] > step)
        # Just below 0, a change thins out gradually. A score is long, or often 0.
        is_score = spread >= 12 * len(outer) or 2 * counts[inner[-1]] > max(counts.values())
        return bool(has_scale and is_score and not is_measure)
    if not _CODE_LIKE.issuperset(outer):
        is_few = _REPEATED * len(outer) <= rows <= sum(counts.values()) / 4
        return bool(is_few and has_scale and gap > spread)
    if is_measure:  # among hundreds of skewed measures, some will end in an 88 by chance
        return bool(gap > max(2 * step, spread) and (rows >= _REPEATED or not 0 < outer[-1] < 100))
    is_piled = rows >= _REPEATED and len(outer) == 1
    return bool(gap > max(2 * step, 0 if is_piled else spread / 2))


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
    if not others or 10 * counts[0] < sum(counts.values()):
        return False
    low, high = np.percentile(others, [10, 90])
    return bool(high > 2 * low)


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
