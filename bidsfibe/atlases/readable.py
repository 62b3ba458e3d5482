"""Names of features as a paper would print them."""

import re
from pathlib import Path

from bidsfibe.atlases.names import TRACTS, network_parcel
from bidsfibe.atlases.regions import KnownRegion, known_atlases, known_regions, read_rows
from bidsfibe.features import GLOBAL, HEAD_SIZE, NOT_APPLICABLE, Feature

_SIDES = {"L": "left", "R": "right"}
_BRAINNETOME_CODE = re.compile(r"([A-Za-z]+)_[LR]_(\d+)_(\d+)")
_MEASURE_WORDS = dict(read_rows(Path(__file__).with_name("measure_words.tsv")))


def readable_name(feature: Feature) -> str:
    """Return a name such as "Left superior frontal gyrus, thickness"."""
    if feature.region == NOT_APPLICABLE:
        return feature.name
    if (feature.atlas, feature.region) == (GLOBAL, HEAD_SIZE):
        return "Intracranial volume"
    region = readable_region(feature)
    if feature.measure == NOT_APPLICABLE:
        return region
    return f"{region}, {readable_measure(feature.measure)}"


def readable_region(feature: Feature) -> str:
    text = _region(feature.atlas, feature.region).name
    side = _SIDES.get(feature.hemisphere)
    # A label table's own names often say the side already.
    if side and not re.search(rf"\b({side}|{side[0]}h?)\b", text, re.IGNORECASE):
        text = f"{side} {text}"
    return text[:1].upper() + text[1:]


def structure_of(feature: Feature) -> str:
    """Return the lobe, nucleus, network or family of tracts of a region, or "" if unknown."""
    return _region(feature.atlas, feature.region).structure


def readable_measure(measure: str) -> str:
    return " ".join(_MEASURE_WORDS.get(word, word) for word in measure.split("_"))


def readable_atlas(atlas: str) -> str | None:
    """Return the name of a known atlas, such as "Schaefer (400 parcels, 7 networks)"."""
    if size := re.fullmatch(r"schaefer(\d+)x(\d+)(kong)?", atlas):
        networks = f"Kong's {size[2]}" if size[3] else size[2]
        return f"Schaefer ({size[1]} parcels, {networks} networks)"
    known = known_atlases().get(atlas.lower())
    return known.name if known else None


def _region(atlas: str, region: str) -> KnownRegion:
    if known := known_regions(atlas).get(region):
        return known
    if atlas == TRACTS:
        return _tract(region)
    if parcel := network_parcel(region):
        network = known_regions("networks")[parcel["network"]]
        name = f"{network.name} {parcel['part']}".strip()
        return network._replace(name=f"{name}, {parcel['area'] or 'parcel'} {parcel['number']}")
    code = _BRAINNETOME_CODE.fullmatch(region)
    if code and (gyrus := known_regions("brainnetome_gyri").get(code[1])):
        return gyrus._replace(name=f"{gyrus.name}, part {code[3]} of {code[2]}")
    return KnownRegion(region.replace("_", " "), "", "")


def _tract(region: str) -> KnownRegion:
    tract, _, segment = region.partition("_seg")
    words = re.sub(r"[A-Z](?=[a-z])", lambda capital: f" {capital[0].lower()}", tract).strip()
    known = known_regions(TRACTS).get(tract, KnownRegion(words, "", ""))
    return known._replace(name=f"{known.name}, segment {segment}") if segment else known
