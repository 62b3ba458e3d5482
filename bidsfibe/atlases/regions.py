"""The known atlases and their regions, read from atlases.tsv and region_names/."""

import csv
import re
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from bidsfibe.features import GLOBAL, NOT_APPLICABLE

_FOLDER = Path(__file__).parent
_NOT_ALPHANUMERIC = re.compile(r"[^a-z0-9]+")
_RESOLUTION = re.compile(r"(?<=^schaefer)\d.*|(?<=^4s)\d+parcels")


class KnownAtlas(NamedTuple):
    name: str
    covers: str
    """`cortex`, `subcortex` or `tracts` if other atlases divide the same part of the brain."""
    region_files: str
    """Its files in region_names/, if they are not named after it."""


class KnownRegion(NamedTuple):
    name: str
    structure: str
    """The lobe, nucleus or family of tracts that it belongs to."""
    spellings: str
    """What other programs call it, separated by spaces."""


@lru_cache(maxsize=256)  # each name is looked up in several atlases
def spelling_key(name: str) -> str:
    """Drop case and punctuation, which R and spreadsheets rewrite in headers."""
    return _NOT_ALPHANUMERIC.sub("", name.lower().replace("&", "and"))


def read_rows(path: Path) -> list[list[str]]:
    """Return the rows of a bundled table. Empty cells at the end of a line may be left out."""
    with path.open(encoding="utf-8", newline="") as file:
        return [list(row.values()) for row in csv.DictReader(file, restval="", delimiter="\t")]


@cache
def known_atlases() -> dict[str, KnownAtlas]:
    """Return the atlases in order of preference."""
    return {atlas: KnownAtlas(*rest) for atlas, *rest in read_rows(_FOLDER / "atlases.tsv")}


def without_resolution(atlas: str) -> str:
    """Return `schaefer` for `schaefer400x7`, and `4s` for `4S156Parcels`."""
    return _RESOLUTION.sub("", atlas.lower())


def without_rivals(atlases: Iterable[str]) -> list[str]:
    """Keep the preferred atlas for each part of the brain, and all that have no rival."""
    offered = list(atlases)
    first: dict[str, str] = {}
    rivals = set()
    for family, known in known_atlases().items():
        for atlas in offered:
            is_member = known.covers and without_resolution(atlas) == family
            if is_member and first.setdefault(known.covers, atlas) != atlas:
                rivals.add(atlas)
    return [atlas for atlas in offered if atlas not in rivals]


@cache
def known_regions(atlas: str) -> dict[str, KnownRegion]:
    """Return the regions of an atlas, or nothing if no file lists them."""
    known = known_atlases().get(atlas := without_resolution(atlas))
    stems = (known and known.region_files.split()) or [atlas]
    files = {path.stem: path for path in (_FOLDER / "region_names").iterdir()}
    rows = (row for stem in stems if stem in files for row in read_rows(files[stem]))
    return {region: KnownRegion(*rest) for region, *rest in rows}


def find_region(atlas: str, text: str) -> str | None:
    """Return the region of an atlas that `text` spells, in any case and punctuation."""
    return region_spellings(atlas).get(spelling_key(text))


def listed_regions(atlas: str, text: str) -> list[tuple[str, str]]:
    """Return the hemisphere and region of each that a list such as `LR:a,b L:*,-c` stands for."""
    regions: list[tuple[str, str]] = []
    for run in text.split():
        sides, _, listed = run.rpartition(":")
        names = listed.split(",")
        if names[0] == "*":
            everything = REGIONS.get(atlas) or known_regions(atlas)
            names = [region for region in everything if f"-{region}" not in names]
        regions += ((side, name) for name in names for side in [*sides] or [NOT_APPLICABLE])
    return regions


@cache
def region_spellings(atlas: str) -> dict[str, str]:
    return {
        spelling_key(spelling): region
        for region, known in known_regions(atlas).items()
        for spelling in (region, *known.spellings.split())
    }


DESIKAN = known_regions("desikan")
DESTRIEUX = known_regions("destrieux")
ASEG = known_regions("aseg")
WMPARC = known_regions("wmparc")
NOT_IN_DKT = ("bankssts", "frontalpole", "temporalpole")

REGIONS = {
    "desikan": DESIKAN,
    "dkt": {region: known for region, known in DESIKAN.items() if region not in NOT_IN_DKT},
    "destrieux": DESTRIEUX,
    "aseg": ASEG,
    "wmparc": WMPARC,
    GLOBAL: known_regions(GLOBAL),
}
"""FreeSurfer's atlases, and the totals."""

ANNOTS = {
    "desikan": ("aparc",),
    "dkt": ("aparc.DKTatlas", "aparc.DKTatlas40", "aparc.DKTatlas.mapped"),
    "destrieux": ("aparc.a2009s",),
}
"""FreeSurfer's cortical atlases in order of preference, each with the names of its files."""
