"""Choose how an atlas is drawn."""

from itertools import chain
from pathlib import Path

from bidsfibe.atlases import geometry
from bidsfibe.atlases.regions import ANNOTS
from bidsfibe.atlases.volumes import find_atlas
from bidsfibe.extract.state import earlier_passes
from bidsfibe.report.maps.bars import RegionBars
from bidsfibe.report.maps.panel import MapLayout
from bidsfibe.report.maps.surfaces import Cortex, Subcortex
from bidsfibe.report.maps.volumes import Slices
from bidsfibe.settings import Settings


def find_layout(atlas: str, settings: Settings | None) -> MapLayout:
    labels = geometry.drawn_as(atlas)
    annots = {s: geometry.find_annot(labels, s, settings) if settings else None for s in "LR"}
    if labels in ANNOTS or all(annots.values()):
        return Cortex(atlas, labels, annots)
    runs = chain([settings], earlier_passes(settings)) if settings else [Settings(Path(), Path())]
    image = next(filter(None, (find_atlas(labels, run) for run in runs)), None)
    if image is None:
        return RegionBars()
    return Subcortex(image) if labels == "aseg" else Slices(image)
