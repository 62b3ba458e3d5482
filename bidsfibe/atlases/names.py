"""One name for each atlas, region, parcel, tract and total, whichever tool wrote it."""

import re
from functools import lru_cache

from bidsfibe.atlases.regions import (
    ASEG,
    DESIKAN,
    DESTRIEUX,
    WMPARC,
    find_region,
    known_regions,
    spelling_key,
)
from bidsfibe.features import GLOBAL, NOT_APPLICABLE, FeatureParts

_ATLAS_ALIASES = {
    "desikan": "desikan desikankilliany dk dk40 aparc aparcdk40",
    "dkt": "dkt dkt31 dkt40 dktatlas dktatlas40 desikankillianytourville aparcdktatlas "
    "aparcdktatlas40 aparcdktatlasmapped",
    "destrieux": "destrieux destrieux2009 a2009s aparca2009s",
    "aseg": "aseg",
    "wmparc": "wmparc",
}
_ATLASES = {alias: atlas for atlas, text in _ATLAS_ALIASES.items() for alias in text.split()}

UNITS = {"thickness": "mm", "area": "mm²", "volume": "mm³", "curvature": "1/mm", "contrast": "%"}
UNITS |= {"pial_area": "mm²", "sulc": "mm", "md": "mm²/s", "ad": "mm²/s", "rd": "mm²/s"}
UNITS |= {"thicknessstd": "mm", "l2": "mm²/s", "l3": "mm²/s"}

_SIDE = re.compile(r"(?:(?:ctx|wm)[-_.]([lr])h|(l)eft|(r)ight)[-_. ]", re.IGNORECASE)
_TISSUES = {"cerebralcortex": "Cortex", "cerebralwhitematter": "CerebralWhiteMatter"}
_SURFACE_TOTALS = {"meanthickness": "thickness", "whitesurfarea": "area"}
_SURFACE_TOTALS |= {"meancorticalthickness": "thickness", "pialsurfarea": "pial_area"}

_GLASSER_NAMES = re.compile(r"glasser(360|2016)?|hcpmmp(10?)?")
_SIDE_FIRST = re.compile(r"(l|r|lh|rh|left|right)[-_. ](.+?)(?:[_.]ROI)?", re.IGNORECASE)
_NETWORK_PARCEL = re.compile(
    r"(?:(?P<networks>1?7)Networks_)?(?P<side>[LR])H?_(?P<network>[A-Za-z]+?)(?P<part>[ABC]?)"
    r"(?:_(?P<area>[A-Za-z][A-Za-z0-9]*))?_(?P<number>\d+)"
)

OUTER_CSF = "ExtraventricularCSF"
"""The total of the fluid around the brain."""

TRACTS = "tracts"
"""The atlas of tract features."""

_TRACT_SIDES = {"left": "L", "lh": "L", "l": "L", "right": "R", "rh": "R", "r": "R"}
# DSI Studio's families, and TRACULA's marks for how it samples the path.
_AFFIXES = re.compile(r"^(Association|Projection[A-Za-z]*?|Commissure)_|_(AS|PP)$")


def resolve_atlas_name(text: str) -> str | None:
    """Return the id of the FreeSurfer atlas that a name such as `aparc` or `DK` stands for."""
    return None if "/" in text else _ATLASES.get(spelling_key(text))


def canonical_region(name: str) -> str:
    """Return our spelling of a FreeSurfer region, or `name` if it is not one."""
    found = find_region("destrieux", name) or find_region("aseg", name)
    return found or find_region("wmparc", name) or name


@lru_cache(maxsize=4096)
def split_hemisphere(name: str) -> tuple[str, str]:
    """Split a label such as `Left-Thalamus-Proper` or `wm-lh-insula` into side and region."""
    if side := _SIDE.match(name):
        return "".join(side.groups("")).upper(), canonical_region(name[side.end() :])
    return NOT_APPLICABLE, canonical_region(name)


def describe_segment(label: str, measure: str) -> FeatureParts | None:
    """Describe a label of FreeSurfer's colour table, such as `Left-Caudate` or `ctx-lh-insula`."""
    hemisphere, region = split_hemisphere(label)
    prefix = label.lower()[:3]
    if region in ASEG:
        atlas = "aseg"
    elif prefix == "ctx" and (region in DESIKAN or region in DESTRIEUX):
        atlas = "desikan" if region in DESIKAN else "destrieux"
    elif region in WMPARC and (prefix.startswith("wm") or region not in DESIKAN):
        atlas = "wmparc"
    elif tissue := _TISSUES.get(spelling_key(region)):
        atlas, region = GLOBAL, tissue
    else:
        return None
    return atlas, hemisphere, region, measure


@lru_cache(maxsize=4096)
def describe_total(name: str, hemisphere: str = NOT_APPLICABLE) -> tuple[str, str, str] | None:
    """Return the hemisphere, region and measure of a total such as `lhCortexVol` or `eTIV`.

    `hemisphere` is that of the file or column, to which only the surface totals belong.
    """
    key = spelling_key(name)
    side = key[0].upper() if key.startswith(("lh", "rh")) else NOT_APPLICABLE
    # "Vol" is dropped because its place varies: BrainSegVolNotVent is BrainSegNotVent's volume.
    key = re.sub("^[lr]h|vol(?:ume)?", "", key)
    if surface := _SURFACE_TOTALS.get(key.removeprefix("total")):
        return hemisphere if side == NOT_APPLICABLE else side, "Cortex", surface
    region = find_region("freesurfer_totals", key)
    if region is None:
        return None
    if region == "SurfaceHoles":
        return side, region, "count"
    return side, region, "ratio" if region.endswith("eTIV") else "volume"


def parcel_atlas(label: str) -> str:
    """Return `schaefer400x7` for `Schaefer2018_400Parcels_7Networks_order`, and `glasser` for
    `HCP-MMP1`. Other labels stay as they are."""
    key = spelling_key(label)
    if _GLASSER_NAMES.fullmatch(key):
        return "glasser"
    size = re.search(r"(10|[1-9])00(?=parcels|x|$|1?7net)", key)
    networks = re.search(r"1?7(?=net)|(?<=x)1?7$", key)
    if key.startswith("schaefer") and size and networks:
        atlas = f"schaefer{size[0]}x{networks[0]}"
        return f"{atlas}kong" if "kong" in key else atlas  # the same parcels in other networks
    return label


def split_parcel(atlas: str, name: str) -> tuple[str, str]:
    """Return the hemisphere and region of a parcel.

    Glasser's `L_V1_ROI` and `Left_V1` become ("L", "V1"). A network's parcel keeps its whole name,
    which is how label tables know it.
    """
    if parcel := network_parcel(name):
        return parcel["side"], name
    if not (sided := _SIDE_FIRST.fullmatch(name)):
        return NOT_APPLICABLE, name
    return sided[1][0].upper(), find_region(atlas, sided[2]) or name


def network_parcel(name: str) -> re.Match[str] | None:
    """Match `17Networks_LH_DefaultA_PFCm_2` or `L_Default_4`, if the network is a known one."""
    parcel = _NETWORK_PARCEL.fullmatch(name)
    return parcel if parcel and parcel["network"] in known_regions("networks") else None


@lru_cache(maxsize=4096)
def split_tract(name: str) -> tuple[str, str]:
    """Split `Left Corticospinal`, `CST_L` or `lh.cst_AS` into ("L", "Corticospinal")."""
    # AFQ's "Thalamic Radiation" is the anterior one; DSI Studio's ThalamicRadiation is all of it.
    bare = re.sub("(?i)(?<=t) thalamic radiation$", " ATR", _AFFIXES.sub("", name.strip()))
    bare = re.sub(r"(?<=[a-z])([LR])(?=_|$)", r"_\1", bare)  # ArcuateFasciculusL
    words = re.findall(r"[^\W_]+", bare)
    sides = [_TRACT_SIDES[word.lower()] for word in words if word.lower() in _TRACT_SIDES]
    tract = "".join(
        word[0].upper() + word[1:] for word in words if word.lower() not in _TRACT_SIDES
    )
    if len(sides) > 1 or not tract:
        return NOT_APPLICABLE, "".join(words) or name
    known = find_region(TRACTS, re.sub("(?i)(fasciculus|tract)$", "", tract))
    return sides[0] if sides else NOT_APPLICABLE, known or tract
