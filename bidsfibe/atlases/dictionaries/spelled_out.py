"""The columns of ENIGMA, HBCD and HCP, which spell out their regions instead of coding them."""

import re
from collections.abc import Sequence

from bidsfibe.atlases.dictionaries import TERMS
from bidsfibe.atlases.names import describe_segment, parcel_atlas, split_parcel
from bidsfibe.atlases.regions import find_region, spelling_key
from bidsfibe.features import GLOBAL, NOT_APPLICABLE, FeatureParts

DTI = "enigmadti"

_ENIGMA, _HBCD, _HCP = TERMS["enigma"], TERMS["hbcd"], TERMS["hcp"]
_SHORT_NAME = "|".join([*_ENIGMA["subcortex"], *_ENIGMA["totals"]])
_ENIGMA_COLUMN = re.compile(rf"([lr])(?:[_.](\w+)[_.](thickavg|surfavg)|_?({_SHORT_NAME}))")
_SCALAR = "fa|md|ad|rd"
_DTI_COLUMN = re.compile(rf"(?:({_SCALAR})[-_.])?([a-z_./]+?)(?:[-_.]([lr]))?(?:[-_.]({_SCALAR}))?")
_FEWEST_TRACTS = 10  # tractography tools share up to seven of the abbreviations

# A dot stands for each sign that R replaces.
_BIBSNET = re.compile(r"img_bibsnet_.*desc.aseg_volumes_(.+)")
_XCPD = re.compile(r"img_xcpd_.*_seg.([^_]+)_.*desc.([^_]+)_morph_(.+?)(?:_hash.\w+\W\w+)?")

_HCP_COLUMN = re.compile(r"fs_(?:([lr])(?:h?_|(?=cort_))|total_|tot_?)?(.+)")


def describe_enigma(column: str) -> FeatureParts | None:
    if not (match := _ENIGMA_COLUMN.fullmatch(column.lower())):
        return None
    side, name, measure, short = match[1].upper(), match[2], match[3], match[4]
    if short in _ENIGMA["subcortex"]:
        return "aseg", side, _ENIGMA["subcortex"][short], "volume"
    if short:
        return GLOBAL, side, "Cortex", _ENIGMA["totals"][short]
    region = find_region("desikan", name)
    return ("desikan", side, region, _ENIGMA["measures"][measure]) if region else None


def describe_enigma_dti(columns: Sequence[str], file_name: str) -> dict[str, FeatureParts]:
    """Describe the columns of an ENIGMA-DTI table, or none if this is another table.

    The protocol writes `AverageFA` for every scalar, so the measure comes from the column's or the
    file's name. `combinedROItable` is the protocol's name for its FA table.
    """
    words = re.findall(r"[a-z]+", file_name.lower().replace("combinedroitable.", "fa."))
    scalars = set(words).intersection(_SCALAR.split("|"))
    default = scalars.pop() if len(scalars) == 1 else NOT_APPLICABLE
    found = {}
    for column in columns:
        if not (match := _DTI_COLUMN.fullmatch(column.lower())):
            continue
        side = match[3].upper() if match[3] else NOT_APPLICABLE
        measure = match[1] or match[4] or default
        if re.fullmatch(rf"average_?({_SCALAR})?", match[2]):
            found[column] = GLOBAL, side, "Skeleton", measure
        elif region := find_region(DTI, match[2]):
            found[column] = DTI, side, region, measure
    return found if len({parts[2] for parts in found.values()}) >= _FEWEST_TRACTS else {}


def describe_hbcd(column: str) -> FeatureParts | None:
    if match := _BIBSNET.fullmatch(column):
        if match[1] == "Vermis":  # a label that only infant segmentations have
            return "aseg", NOT_APPLICABLE, "Vermis", "volume"
        return describe_segment(match[1], "volume")
    if (match := _XCPD.fullmatch(column)) and not match[3].endswith("_age"):
        atlas = parcel_atlas(match[1])
        return atlas, *split_parcel(atlas, match[3]), _HBCD["measures"].get(match[2], match[2])
    return None


def describe_hcp(column: str) -> FeatureParts | None:
    if not (match := _HCP_COLUMN.fullmatch(column.lower())):
        return None
    side = match[1].upper() if match[1] else NOT_APPLICABLE
    if total := _HCP["totals"].get(spelling_key(match[2])):
        region, measure = total
        return GLOBAL, side, region, measure
    name, _, suffix = match[2].rpartition("_")
    name = _HCP["aseg"].get(spelling_key(name), name)
    for atlas in ("aseg", "desikan"):
        if suffix in _HCP["measures"] and (region := find_region(atlas, name)):
            return atlas, side, region, _HCP["measures"][suffix]
    return None
