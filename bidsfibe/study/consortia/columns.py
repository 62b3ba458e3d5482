"""The columns of consortia's tables: their codes for missing, and those that are no measures."""

import re
import tomllib
from collections.abc import Collection, Sequence
from pathlib import Path

from bidsfibe.atlases.dictionaries import abcd, adni
from bidsfibe.atlases.dictionaries.ukb import parse_field
from bidsfibe.features import NOT_APPLICABLE, Feature
from bidsfibe.study.consortia import find_column, ukb
from bidsfibe.tables.cells import Sheet

_ABCD_6_NAME = re.compile(r"[a-z]{2,3}_[ypteg]_[a-z0-9]+_\w+")
_CONSORTIA = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
_CODES = {name: tuple(entry.get("missing_codes", ())) for name, entry in _CONSORTIA.items()}
_OTHER_COLUMNS = {
    name: re.compile("|".join(entry["other_columns"]), re.IGNORECASE)
    for name, entry in _CONSORTIA.items()
}
_UKB_OTHER_FIELDS = {
    field for first, last in _CONSORTIA["ukb"]["other_fields"] for field in range(first, last + 1)
}
LESS_THAN_ONE = -10
_UKB_NEGATIVE_ANSWERS = (-7, LESS_THAN_ONE)  # -7 is "none of these"


def usual_codes(name: str, sheet: Sheet) -> tuple[float, ...]:
    """Return the codes that this column's consortium uses. A column may have none of them."""
    if sheet.find("RID") and find_column(sheet, "VISCODE2", "VISCODE") is not None:
        return _CODES["adni"]
    if found := parse_field(name):
        is_export = find_column(sheet, *ukb.EID_NAMES) is not None
        return _CODES["ukb"] if is_export and not ukb.is_imaging(found.field) else ()
    is_abcd = _ABCD_6_NAME.fullmatch(name) or (
        sheet.find("src_subject_id") and sheet.find("eventname")
    )
    return _CODES["abcd"] if is_abcd and not abcd.describe(name) else ()


def codes_among(values: Collection[float], usual: Collection[float]) -> list[float]:
    """Return the usual codes that a column holds and that cannot be its values.

    A reaction time may be 555 and a z-score -1. So a high code counts only if it is over twice
    every other value, and a negative one only if no other value is negative.
    """
    others = [value for value in values if value not in usual]
    is_signed = any(value < 0 and value not in _UKB_NEGATIVE_ANSWERS for value in others)
    highest = max(others, default=0)
    return [
        code
        for code in usual
        if code in values and (not is_signed if code < 0 else code > 2 * highest)
    ]


def has_less_than_one(values: Collection[float], usual: Collection[float]) -> bool:
    """Tell UK Biobank's code for "less than one" among counts or hours."""
    return usual == _CODES["ukb"] and {one for one in values if one < 0} == {LESS_THAN_ONE}


def not_brain_measures(features: Sequence[Feature]) -> set[str]:
    """Name the ids, ratings, scores and the like that come with a consortium's measures.

    Names such as `STATUS` or `p31` are only judged beside that consortium's brain measures.
    """
    sources = {feature.source for feature in features}
    names = [feature.name for feature in features if feature.region == NOT_APPLICABLE]
    others: set[str] = set()
    for source in sources.intersection(_OTHER_COLUMNS):
        others.update(filter(_OTHER_COLUMNS[source].fullmatch, names))
    if "adni" in sources:  # its codes without a region are the medial wall and undetermined tissue
        others.update(filter(re.compile(adni.CODE.pattern, re.IGNORECASE).fullmatch, names))
    if "ukb" in sources:
        others.update(filter(_is_other_field, names))
    return others


def _is_other_field(name: str) -> bool:
    if found := parse_field(name):
        return not ukb.is_imaging(found.field) or found.field in _UKB_OTHER_FIELDS
    return bool(re.fullmatch(r"(participant\.)?p\d+(_a\d+)?", name))  # a field of no one visit
