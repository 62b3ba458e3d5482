"""Recognise the region and measure that a table's column name stands for."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bidsfibe.arrays import Floats
from bidsfibe.atlases.dictionaries import abcd, adni, spelled_out, ukb
from bidsfibe.atlases.names import (
    OUTER_CSF,
    TRACTS,
    UNITS,
    canonical_region,
    describe_segment,
    describe_total,
    network_parcel,
    parcel_atlas,
    resolve_atlas_name,
    split_parcel,
    split_tract,
)
from bidsfibe.atlases.regions import (
    DESIKAN,
    DESTRIEUX,
    REGIONS,
    known_atlases,
    known_regions,
    spelling_key,
    without_resolution,
)
from bidsfibe.atlases.words import match_names
from bidsfibe.features import GLOBAL, HEAD_SIZE, NOT_APPLICABLE, Feature, FeatureParts

CONSORTIA = {
    "enigma": spelled_out.describe_enigma,
    "abcd": abcd.describe,
    "hbcd": spelled_out.describe_hbcd,
    "adni": adni.describe,
    "ukb": ukb.describe,
    "hcp": spelled_out.describe_hcp,
}
"""The keys are the `source` of the features."""

_SURFACE_MEASURE = "thickness|thicknessstd|area|volume|meancurv|gauscurv|foldind|curvind"
# What aparcstats2table and asegstats2table call their measures.
_TABLE_MEASURES = {"meancurv": "curvature", "mean": "intensity", "std": "intensity_sd"}
_SURFACE_COLUMN = re.compile(rf"([lr])h[_.](.+)[_.]({_SURFACE_MEASURE})", re.IGNORECASE)
_PARCEL_COLUMN = re.compile(rf"(?:[lr]h[_.])?(.+?)(?:[_.]({_SURFACE_MEASURE}))?", re.DOTALL)
_STANDARD_NAME = re.compile(r"([A-Za-z0-9]+)_(?:([LR])_)?(.+)")
_SIDE = re.compile(r"(?<![a-z])([lr]h?|left|right)(?![a-z0-9])", re.IGNORECASE)
_NUMBER = re.compile(r"\d\d")
_LARGE_TOTALS = (HEAD_SIZE, "stiv", "BrainSeg", "TotalGray", "TotalWhite", "TotalCSF")
_MILLILITRES = (20, 3000)


def describe_columns(
    columns: Sequence[str], first_header: str = "", file_name: str = ""
) -> list[Feature | None]:
    """Describe a table's columns, including those that are only clear beside the others."""
    found = {column: _by_convention(column, first_header) for column in columns}
    unknown = [column for column, feature in found.items() if not feature]
    for column, parts in spelled_out.describe_enigma_dti(unknown, file_name).items():
        found[column] = _feature(column, "enigma", parts)
    for column, one in match_names([column for column in unknown if not found[column]]).items():
        parts = one.atlas, one.hemisphere, one.region, one.measure
        found[column] = Feature(column, "table", *parts, one.unit)
    return _with_schaefer_resolution([found[column] for column in columns])


def describe_column(column: str, first_header: str = "") -> Feature | None:
    """Describe a column whose name is clear by itself."""
    return describe_columns([column], first_header)[0]


def with_volume_unit(feature: Feature, values: Floats) -> Feature:
    """Tell a head or brain in millilitres from one in mm³, which its name does not."""
    if feature.atlas != GLOBAL or feature.region not in _LARGE_TOTALS or feature.unit != "mm³":
        return feature
    present = values[values > 0]
    is_in_ml = present.size and _MILLILITRES[0] < np.median(present) < _MILLILITRES[1]
    return replace(feature, unit="mL") if is_in_ml else feature


def _by_convention(column: str, first_header: str) -> Feature | None:
    """Recognise a consortium's column, a column of FreeSurfer's tables, or a standard name.

    `first_header` is like `lh.aparc.a2009s.thickness` or `Measure:volume`. It is anything else in
    a table that was merged by hand.
    """
    name = column[1:] if column[:1] == "X" and column[1:2].isdigit() else column  # R's X3rd
    for source, describe in CONSORTIA.items():
        if parts := describe(name):
            return _feature(column, source, parts)
    parts = (
        _standard_name(name)
        or _parcel_column(name, first_header)
        or _surface_column(name, first_header)
    )
    # Neither a total nor a label holds a longer number, as the names of very wide tables do.
    if not parts and not _NUMBER.search(name):
        parts = _total_column(name) or _segment_column(name, first_header)
    return _feature(column, "table", parts) if parts else None


def in_current_names(feature: Feature) -> Feature:
    """Respell the atlas or tract of a feature that an earlier release may have stored."""
    if (feature.source, feature.atlas, feature.region) == ("synthseg", "aseg", "CSF"):
        return replace(feature, atlas=GLOBAL, region=OUTER_CSF)
    if re.fullmatch(r"schaefer\d+x17", feature.atlas) and feature.region.startswith("17networks_"):
        return replace(feature, atlas=f"{feature.atlas}kong")  # only Kong's have a small n
    if feature.atlas != TRACTS:
        return replace(feature, atlas=parcel_atlas(feature.atlas))
    tract, mark, segment = feature.region.partition("_seg")
    return replace(feature, region=split_tract(tract)[1] + mark + segment)


def _feature(column: str, source: str, parts: FeatureParts) -> Feature:
    measure = parts[3]
    if source in CONSORTIA:  # `wm_md` has the unit of `md`
        measure = measure.rpartition("_")[2]
    return Feature(column, source, *parts, UNITS.get(measure, NOT_APPLICABLE))


def _standard_name(column: str) -> FeatureParts | None:
    match = _STANDARD_NAME.fullmatch(column)
    if not match or without_resolution(match[1]) not in known_atlases():
        return None
    atlas, hemisphere, rest = match.groups(NOT_APPLICABLE)
    # Both regions and measures may hold underscores, so the region has to be a known one.
    starts = (rest[: end.start()] for end in re.finditer("_(?=.)", rest[:100]))
    known = [start for start in starts if start in known_regions(atlas) or network_parcel(start)]
    is_open = atlas in (*REGIONS, TRACTS) and atlas != GLOBAL
    if is_open and (first := re.match(r"[^_]+(_seg\d)?(?=_.)", rest)):
        known.append(first[0])
    region = max(known, key=len, default=None)
    if not region:
        return None
    measure = rest[len(region) + 1 :]
    if hemisphere == NOT_APPLICABLE and (_SIDE.fullmatch(region) or _SIDE.search(measure)):
        return None  # the same words in another order
    return atlas, hemisphere, region, measure


def _stated_atlas(first_header: str) -> str | None:
    stated = re.fullmatch(r"[lr]h\.(.+)\.\w+", first_header)
    return (resolve_atlas_name(stated[1]) or parcel_atlas(stated[1])) if stated else None


def _parcel_column(column: str, first_header: str) -> FeatureParts | None:
    """Recognise `lh_7Networks_LH_Vis_1_thickness` and `L_V1_ROI`."""
    if "Networks_" in column:
        parts = _parcel(_stated_atlas(first_header) or "schaefer", column)
        return parts if parts and network_parcel(parts[2]) else None
    return _glasser_area(column) if "_ROI" in column else None


def _parcel(atlas: str, column: str) -> FeatureParts | None:
    if not (match := _PARCEL_COLUMN.fullmatch(column)):
        return None
    measure = match[2] or NOT_APPLICABLE
    return atlas, *split_parcel(atlas, match[1]), _TABLE_MEASURES.get(measure, measure)


def _glasser_area(column: str) -> FeatureParts | None:
    parts = _parcel("glasser", column)
    is_sided = parts and parts[1] != NOT_APPLICABLE
    return parts if parts and is_sided and parts[2] in known_regions("glasser") else None


def _with_schaefer_resolution(features: list[Feature | None]) -> list[Feature | None]:
    """Tell Schaefer's atlases apart by the number of parcels, since they share their names."""
    parcels = {(f.hemisphere, f.region) for f in features if f and f.atlas == "schaefer"}
    sizes = set(Counter(side for side, _ in parcels).values())
    networks = {region.partition("Networks")[0] for _, region in parcels}
    if len(sizes) != 1 or len(networks) != 1 or min(sizes) % 50:
        return features
    atlas = f"schaefer{2 * sizes.pop()}x{networks.pop()}"
    return [replace(f, atlas=atlas) if f and f.atlas == "schaefer" else f for f in features]


def _surface_column(column: str, first_header: str) -> FeatureParts | None:
    if not (match := _SURFACE_COLUMN.fullmatch(column)):
        return None
    hemisphere, region, measure = match[1].upper(), canonical_region(match[2]), match[3].lower()
    if (total := describe_total(region)) and total[1] == "Cortex" and total[2] != "volume":
        return GLOBAL, hemisphere, "Cortex", measure
    atlas = _stated_atlas(first_header)
    if region in DESTRIEUX:
        atlas = "destrieux"
    elif region in DESIKAN and atlas in (None, "destrieux"):
        atlas = "desikan"
    return (atlas, hemisphere, region, _TABLE_MEASURES.get(measure, measure)) if atlas else None


def _total_column(column: str) -> FeatureParts | None:
    total = describe_total(column)
    # A lone "mask" or "cortex" is more likely the user's own column than FreeSurfer's.
    return (GLOBAL, *total) if total and spelling_key(column) not in ("mask", "cortex") else None


def _segment_column(column: str, first_header: str) -> FeatureParts | None:
    if first_header.lower().startswith("measure:"):
        measure = first_header.lower().removeprefix("measure:")
        return describe_segment(column, _TABLE_MEASURES.get(measure, measure))
    if spelling_key(column) == "csf":  # more likely an assay than FreeSurfer's label
        return None
    return describe_segment(column, "volume")
