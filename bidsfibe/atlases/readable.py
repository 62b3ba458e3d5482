"""Names of features as a paper would print them."""

import re

from bidsfibe.atlases.regions import BRAINNETOME_GYRI, REGIONS
from bidsfibe.atlases.tracts import KNOWN_TRACTS, TRACTS
from bidsfibe.features import GLOBAL, HEAD_SIZE, NOT_APPLICABLE, Feature

_SIDES = {"L": "left", "R": "right"}
_BRAINNETOME_CODE = re.compile(r"([A-Za-z]+)_[LR]_(\d+)_(\d+)")
_MEASURE_WORDS = {
    "area": "surface area",
    "contrast": "grey/white contrast",
    "sulc": "sulcal depth",
    "thicknessstd": "thickness SD",
    "gauscurv": "Gaussian curvature",
    "foldind": "folding index",
    "curvind": "curvature index",
    "cl": "linearity",
    "t1w": "T1w",
    "t2w": "T2w",
}
_ACRONYMS = {"fa", "md", "ad", "rd", "mk", "ak", "rk", "qa", "gfa", "icvf", "isovf", "od", "sd"}
_ACRONYMS |= {"dki", "gqi", "noddi", "gm", "wm", "csf"}


def readable_name(feature: Feature) -> str:
    """Give a name such as "Left superior frontal gyrus, thickness"."""
    if feature.region == NOT_APPLICABLE:
        return feature.name
    if (feature.atlas, feature.region) == (GLOBAL, HEAD_SIZE):
        return "Intracranial volume"
    region = readable_region(feature)
    if feature.measure == NOT_APPLICABLE:
        return region
    return f"{region}, {readable_measure(feature.measure)}"


def readable_region(feature: Feature) -> str:
    if feature.atlas == TRACTS:
        text = _tract(feature.region)
    elif (code := _BRAINNETOME_CODE.fullmatch(feature.region)) and code[1] in BRAINNETOME_GYRI:
        text = f"{BRAINNETOME_GYRI[code[1]]}, part {code[3]} of {code[2]}"
    else:
        known = REGIONS.get(feature.atlas, {})
        text = known.get(feature.region) or feature.region.replace("_", " ")
    side = _SIDES.get(feature.hemisphere)
    # A label table's own names often say the side already.
    if side and not re.search(rf"\b({side}|{side[0]}h?)\b", text, re.IGNORECASE):
        text = f"{side} {text}"
    return text[:1].upper() + text[1:]


def readable_measure(measure: str) -> str:
    words = measure.split("_")
    return " ".join(w.upper() if w in _ACRONYMS else _MEASURE_WORDS.get(w, w) for w in words)


def _tract(region: str) -> str:
    tract, _, segment = region.partition("_seg")
    if tract in KNOWN_TRACTS:
        text = KNOWN_TRACTS[tract][0]
    else:
        text = re.sub(r"[A-Z](?=[a-z])", lambda capital: f" {capital[0].lower()}", tract).strip()
    return f"{text}, segment {segment}" if segment else text
