"""A participant's own label images in FreeSurfer's numbering."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bidsfibe.atlases.images import Volume, read_labels
from bidsfibe.atlases.regions import DESIKAN, DESTRIEUX, NOT_IN_DKT
from bidsfibe.features import NOT_APPLICABLE


class Label(NamedTuple):
    atlas: str
    hemisphere: str
    region: str


Regions = dict[Label, tuple[int, ...]]
"""The voxel values that make up each region."""

# File names, best first, and the atlases that each holds.
SEGMENTATIONS = {
    r"wmparc": ("desikan", "wmparc", "aseg"),
    r"aparc\+?aseg": ("desikan", "aseg"),
    r"aparc\.DKTatlas\+aseg(\.mapped|\.deep)?": ("dkt", "aseg"),
    r"aparc\.a2009s\+aseg": ("destrieux", "aseg"),
    r"aseg": ("aseg",),
}

_DEEP_GREY = {
    "Thalamus": (10, 49),
    "Caudate": (11, 50),
    "Putamen": (12, 51),
    "Pallidum": (13, 52),
    "Hippocampus": (17, 53),
    "Amygdala": (18, 54),
    "Accumbens-area": (26, 58),
}
_GREY = _DEEP_GREY | {
    "Cerebral-Cortex": (3, 42),
    "Cerebellum-Cortex": (8, 47),
    "VentralDC": (28, 60),
}
_PAIRED = _GREY | {
    "Lateral-Ventricle": (4, 43),
    "Inf-Lat-Vent": (5, 44),
    "Cerebellum-White-Matter": (7, 46),
}
_MIDLINE = {"3rd-Ventricle": 14, "4th-Ventricle": 15, "Brain-Stem": 16, "CC_Posterior": 251}
_MIDLINE |= {"CC_Mid_Posterior": 252, "CC_Central": 253, "CC_Mid_Anterior": 254, "CC_Anterior": 255}
# wmparc divides up what aseg calls 2 and 41.
_WHITE = {"L": (2, 5001, *range(3000, 3036)), "R": (41, 5002, *range(4000, 4036))}

DEEP_GREY_VALUES = [value for pair in _DEEP_GREY.values() for value in pair]
WHITE_MATTER = "Cerebral-White-Matter"


@dataclass(frozen=True)
class Segmentation:
    path: Path
    modified: int  # tells a rewritten file from a cached one

    @property
    def labels(self) -> Volume:
        return read_labels(self.path)


def freesurfer_regions(atlas: str, present: frozenset[int]) -> Regions:
    if atlas == "desikan" and _is_dkt(present):
        atlas = "dkt"
    match atlas:
        case "aseg":
            return _aseg()
        case "destrieux":
            return _parcels(atlas, list(DESTRIEUX), left=11100, unused=42)
        case "wmparc":
            return _parcels(atlas, list(DESIKAN), left=3000, unused=4)
    return _parcels(atlas, list(DESIKAN), left=1000, unused=4)


def holds_grey_matter(label: Label) -> bool:
    return label.atlas != "wmparc" and (label.atlas != "aseg" or label.region in _GREY)


def _is_dkt(present: frozenset[int]) -> bool:
    """FastSurfer links the Desikan-Killiany file names to its DKT labels."""
    cortex = _parcels("desikan", list(DESIKAN), left=1000, unused=4)
    found = [label.region for label, (value,) in cortex.items() if value in present]
    return len(found) > 55 and set(found).isdisjoint(NOT_IN_DKT)


def _parcels(atlas: str, names: list[str], left: int, unused: int) -> Regions:
    numbers = [number for number in range(1, len(names) + 2) if number != unused]
    return {
        Label(atlas, side, name): (first + number,)
        for side, first in (("L", left), ("R", left + 1000))
        for name, number in zip(names, numbers, strict=True)
    }


def _aseg() -> Regions:
    regions: Regions = {}
    for position, side in enumerate("LR"):
        regions[Label("aseg", side, WHITE_MATTER)] = _WHITE[side]
        regions |= {Label("aseg", side, name): (pair[position],) for name, pair in _PAIRED.items()}
    return regions | {Label("aseg", NOT_APPLICABLE, name): (v,) for name, v in _MIDLINE.items()}
