"""The columns of consortia's tables: their codes for missing, and those that are no measures."""

import re
from collections.abc import Collection, Sequence

from bidsfibe.atlases.dictionaries import abcd, adni
from bidsfibe.atlases.dictionaries.ukb import parse_field
from bidsfibe.features import NOT_APPLICABLE, Feature
from bidsfibe.study.consortia import find_column, ukb
from bidsfibe.tables.sheet import Sheet

_ABCD_6_NAME = re.compile(r"[a-z]{2,3}_[ypteg]_[a-z0-9]+_\w+")
_NAMES = {
    "enigma": r"subj(ect)?id|s?dx|age|sex|hand(edness)?|ao|durill|site",
    "abcd": r"src_subject_id|subjectkey|eventname|interview_\w+|sex|(\w+_)?id(_l)?|collection_title"
    r"|study_cohort_name|imgincl_\w+|\w+_visitid|mri_info_\w+|\w*qc_\w+|mr_y_adm_\w+"
    r"|(?!mr_)[a-z]{2,3}_[ypteg]_\w+",
    "hbcd": r"img_.*_(age|unknown)",
    # The codes that have no region are of the medial wall and of undetermined tissue.
    "adni": rf"{adni.CODE.pattern}|\w+qc|rid|ptid|colprot|phase|viscode2?|\w+date|version|status"
    r"|loni[su]id|image(uid|type)|fldstreng|field_strength|fsver|update_stamp",
    "ukb": r"(f\.|n_|participant\.)?eid|id|use.t2.flair.*|wg_.*_unknown",
    "hcp": r"subject|release|acquisition|gender|age(_in_yrs)?|qc_issue|x?[37]t_.*|\w+_peak"
    r"|.*_(compl|pctcompl|count|avail|\w*vrs|unadj|ageadj|task_.*)|(mr|meg)session_.*|er40.*"
    r"|(meg|mmse|psqi|pmat24|ddisc|vsplot|scpt|iwrd|neofac|neoraw|mars|ssaga|asr|dsm)_.*"
    r"|(gaitspeed|noise|painintens|paininterf)_\w+",
}
_PATTERNS = {source: re.compile(names, re.IGNORECASE) for source, names in _NAMES.items()}
# Image quality, head motion, position in the scanner, the medial wall, and the use of FLAIR.
_UKB_NOT_MEASURES = {*range(25731, 25747), *range(25756, 25760), *range(25921, 25931)}
_UKB_NOT_MEASURES |= {26500, 26989, 27024}


def usual_codes(name: str, sheet: Sheet) -> tuple[float, ...]:
    """Return the codes that this column's consortium uses. A column may have none of them."""
    if sheet.find("RID") and find_column(sheet, "VISCODE2", "VISCODE") is not None:
        return (-4, -1)
    if found := parse_field(name):
        is_export = find_column(sheet, *ukb.EID_NAMES) is not None
        return (-1, -3, -121, -818) if is_export and not ukb.is_imaging(found.field) else ()
    is_abcd = _ABCD_6_NAME.fullmatch(name) or (
        sheet.find("src_subject_id") and sheet.find("eventname")
    )
    return (444, 555, 777, 888, 999) if is_abcd and not abcd.describe(name) else ()


def codes_among(values: Collection[float], usual: Collection[float]) -> list[float]:
    """Return the usual codes that a column holds and that cannot be its values.

    A reaction time may be 555 and a z-score -1. So a high code counts only if it is over twice
    every other value, and a negative one only if no other value is negative.
    """
    others = [value for value in values if value not in usual]
    # UK Biobank's -7 (none of these) and -10 (less than one) are answers.
    is_signed = any(value < 0 and value not in (-7, -10) for value in others)
    highest = max(others, default=0)
    return [
        code
        for code in usual
        if code in values and (not is_signed if code < 0 else code > 2 * highest)
    ]


def not_brain_measures(features: Sequence[Feature]) -> set[str]:
    """Name the ids, ratings, scores and the like that come with a consortium's measures.

    Names such as `STATUS` or `p31` are only judged beside that consortium's brain measures.
    """
    sources = {feature.source for feature in features}
    patterns = [pattern for source, pattern in _PATTERNS.items() if source in sources]
    return {
        feature.name
        for feature in features
        if feature.region == NOT_APPLICABLE
        and (
            any(pattern.fullmatch(feature.name) for pattern in patterns)
            or ("ukb" in sources and _is_other_field(feature.name))
        )
    }


def _is_other_field(name: str) -> bool:
    if found := parse_field(name):
        return not ukb.is_imaging(found.field) or found.field in _UKB_NOT_MEASURES
    return bool(re.fullmatch(r"(participant\.)?p\d+(_a\d+)?", name))  # a field of no one visit
