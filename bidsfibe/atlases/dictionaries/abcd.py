"""ABCD's structural and DTI columns, in releases 6 and later, in 5 and earlier, and in DEAP.

abcd.tsv gives each region its abbreviations: first that of release 6, then the older ones.
"""

import re
from functools import cache
from pathlib import Path

from bidsfibe.atlases.dictionaries import TERMS
from bidsfibe.atlases.regions import (
    REGIONS,
    find_region,
    listed_regions,
    read_rows,
)
from bidsfibe.features import GLOBAL, NOT_APPLICABLE, FeatureParts

_ABCD = TERMS["abcd"]
_ATLAS = "|".join(map(re.escape, _ABCD["atlases"]))
_RELEASE_6 = re.compile(
    rf"mr_y_(?:smri|dti)__(\w+?)__({_ATLAS})(?:__(\w+?))??(?:__([lr])h)?_(?:w?mean|sum)"
)
_RELEASE_5 = re.compile(rf"[sd]mri_([a-z0-9.]+)_({_ATLAS})(\d*)_(.+?)(?:\.?([lr])h)?")
_NUMBERED = re.compile(r"(mrisdp|dmdtifp1|ddtifp|ddtidp)_(\d{1,4})")

_MEASURE = re.compile(
    r"(?:dti|is)?(?P<full>fs|full)?(?P<scalar>thk|thick|area|vol|sulc|fa|md|ld|td|t1|t2)w??"
    r"(?:(?P<gm>gm|g02|gray02)|(?P<wm>wm|w02|white02)|(?P<gwc>gwc|cnt|contrast))?"
)


def describe(column: str) -> FeatureParts | None:
    column = column.lower()
    if match := _RELEASE_6.fullmatch(column):
        return _parts(match[1], _ABCD["atlases"][match[2]], match[3] or "all", match[4])
    if match := _RELEASE_5.fullmatch(column):
        measure, atlas, clusters, code, side = match.groups()
        if code in ("aal", "aar"):  # the accumbens is the one region without "lh" or "rh"
            code, side = "ab", code[-1]
        return _parts(measure, _ABCD["atlases"][atlas], f"{clusters}_{code}".lstrip("_"), side)
    if match := _NUMBERED.fullmatch(column):
        columns, number = _numbered_columns(match[1]), int(match[2])
        return _parts(*columns[number - 1]) if 1 <= number <= len(columns) else None
    return None


def _parts(measure_code: str, atlas: str, code: str, side: str | None) -> FeatureParts | None:
    region = _regions().get((atlas, code)) or find_region(atlas, code)
    if not region or not (measure := _measure(measure_code)):
        return None
    hemisphere = side.upper() if side else NOT_APPLICABLE
    return GLOBAL if region in REGIONS[GLOBAL] else atlas, hemisphere, region, measure


def _measure(code: str) -> str | None:
    """Turn `fs__ld__wm` or `dtifagm` into `fullshell_wm_ad` or `gm_fa`.

    The inner shell, up to b = 1000, is the usual tensor fit, and so has the plain names.
    """
    if not (match := _MEASURE.fullmatch(re.sub(r"[_.]", "", code))):
        return None
    words = (
        match["full"] and "fullshell",
        match["gm"] and "gm",
        match["wm"] and "wm",
        _ABCD["scalars"].get(match["scalar"], match["scalar"]),
        match["gwc"] and "gwc",
    )
    return "_".join(filter(None, words))


@cache
def _regions() -> dict[tuple[str, str], str]:
    rows = read_rows(Path(__file__).with_suffix(".tsv"))
    return {(atlas, code): region for atlas, region, codes in rows for code in codes.split()}


@cache
def _numbered_columns(table: str) -> list[tuple[str, str, str, str | None]]:
    """Return the measure, atlas, region and side of each column of a numbered table."""
    return [
        (measure, atlas, code, None if side == NOT_APPLICABLE else side)
        for atlas, measures in _ABCD["numbered"][table]
        for measure in measures.split()
        for side, code in listed_regions(atlas, _ABCD["order"][atlas])
    ]
