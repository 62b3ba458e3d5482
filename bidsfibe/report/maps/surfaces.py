"""FreeSurfer's atlases, in four side views of the cortex or of the subcortex."""

from abc import ABC, abstractmethod
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import nibabel as nib
import numpy as np
from matplotlib.transforms import Affine2D

from bidsfibe.atlases import geometry
from bidsfibe.atlases.readable import readable_region
from bidsfibe.atlases.volumes import VolumeAtlas
from bidsfibe.features import Feature
from bidsfibe.report.colours import UNMARKED
from bidsfibe.report.drawing import (
    FULL_WIDTH,
    Bitmap,
    Drawing,
    Outline,
    PlacedBitmap,
    Shape,
    ShapeLayer,
)
from bidsfibe.report.gallery import MapFile
from bidsfibe.report.maps.panel import Panel
from bidsfibe.report.maps.volumes import as_nifti

_VIEWS = (("L", "lateral"), ("L", "medial"), ("R", "medial"), ("R", "lateral"))
_SIDES = {"L": "Left", "R": "Right"}
_GAP = 0.04  # inches beside each view
_MEDIAL_WALL, _BORDER = "#ffffff", "#8b949e"


class SideView(NamedTuple):
    outlines: dict[tuple[str, str], Outline]
    shadow: Bitmap


class SideViews(ABC):
    atlas: str
    aspects: dict[str, str]

    @property
    @abstractmethod
    def views(self) -> list[SideView]:
        """In the order of _VIEWS."""

    def holds(self, feature: Feature) -> bool:
        return any((feature.hemisphere, feature.region) in view.outlines for view in self.views)

    def draw(self, panel: Panel) -> list[Drawing]:
        width = FULL_WIDTH / len(_VIEWS)
        scale = (width - 2 * _GAP) / geometry.VIEW_SHAPE[1]
        to_inches = Affine2D().scale(scale).translate(_GAP, 0.02)
        marks = {(mark.feature.hemisphere, mark.feature.region): mark for mark in panel.marks}
        drawings = []
        for view, (side, aspect) in zip(self.views, _VIEWS, strict=True):
            shapes = [
                panel.shape(marks[region], outline)
                if region in marks
                else Shape(outline, UNMARKED if region[1] else _MEDIAL_WALL)
                for region, outline in view.outlines.items()
            ]
            label = f"{_SIDES[side]}, {self.aspects[aspect]}"
            drawing = Drawing(width, 0.04 + scale * geometry.VIEW_SHAPE[0], label)
            drawing.add(ShapeLayer(shapes, to_inches, _BORDER, 0.25))
            drawing.add(PlacedBitmap(view.shadow, to_inches))
            drawings.append(drawing)
        return drawings


class Cortex(SideViews):
    def __init__(self, atlas: str, labels: str, annots: dict[str, Path | None]) -> None:
        """`labels` is the atlas whose regions are drawn, which for wmparc is Desikan-Killiany."""
        self.atlas, self._labels, self._annots = atlas, labels, annots
        self.aspects = {"lateral": "lateral", "medial": "medial"}

    @property
    def caption(self) -> str:
        if self.atlas != self._labels:
            return "White-matter regions are drawn on the cortex above them."
        if self.atlas in geometry.APPROXIMATE and not all(self._annots.values()):
            return "Borders are approximate, since the dataset has no fsaverage annotation."
        return ""

    @cached_property
    def views(self) -> list[SideView]:
        return [_cortex(self.atlas, self._labels, *view, self._annots[view[0]]) for view in _VIEWS]

    def vertex_values(self, panel: Panel, hemisphere: str) -> np.ndarray:
        """Return the panel's value at each fsaverage5 vertex, and 0 outside its regions."""
        regions, places = _vertex_regions(self._labels, hemisphere, self._annots[hemisphere])
        values = {f.region: value for f, value, *_ in panel.marks if f.hemisphere == hemisphere}
        return np.array([values.get(region, 0) for region in regions], np.float32)[places]

    def export(self, panel: Panel) -> list[MapFile]:
        files = []
        for hemisphere, side in _SIDES.items():
            image = nib.GiftiImage(
                darrays=[nib.gifti.GiftiDataArray(self.vertex_values(panel, hemisphere))],
                meta=nib.gifti.GiftiMetaData(AnatomicalStructurePrimary=f"Cortex{side}"),
            )
            ending = f"_hemi-{hemisphere}_space-fsaverage5.func.gii"
            files.append(MapFile(ending, f"GIFTI {side.lower()}", image))
        return files


class Subcortex(SideViews):
    caption = "Structures are moved apart a little, so that each can be seen."

    def __init__(self, labels: VolumeAtlas) -> None:
        self.atlas = "aseg"
        self.volume = geometry.structures() if labels.is_bundled else labels
        self.aspects = {"lateral": "deep nuclei", "medial": "midline and ventricles"}

    @property
    def views(self) -> list[SideView]:
        return [_subcortex(side, aspect) for side, aspect in _VIEWS]

    def holds(self, feature: Feature) -> bool:
        in_export = self.volume.has_voxels(feature.region, feature.hemisphere)
        return in_export and super().holds(feature)

    def export(self, panel: Panel) -> list[MapFile]:
        return [as_nifti(self.volume, panel)]


@cache
def _vertex_regions(atlas: str, hemisphere: str, annot: Path | None) -> tuple[np.ndarray, ...]:
    return np.unique(geometry.vertex_labels(atlas, hemisphere, annot), return_inverse=True)


@cache
def _cortex(atlas: str, labels: str, hemisphere: str, aspect: str, annot: Path | None) -> SideView:
    return _trace(geometry.cortex(labels, hemisphere, aspect, annot), atlas)


@cache
def _subcortex(hemisphere: str, aspect: str) -> SideView:
    return _trace(geometry.subcortex(hemisphere, aspect), "aseg")


def _trace(rendering: geometry.Rendering, atlas: str) -> SideView:
    areas, outlines = np.bincount(rendering.shown[rendering.shown >= 0]), {}
    for place in np.argsort(-areas, kind="stable"):
        if areas[place] >= 12:  # pixels; less is a region seen edge-on
            side, region = rendering.regions[place]
            name = region and readable_region(Feature("", "", atlas, side, region))
            outlines[side, region] = Outline.of_mask(rendering.shown == place, 2.4, 4, name)
    shadow = Bitmap(np.zeros_like(rendering.light), 0.72 * (255 - rendering.light))
    return SideView(outlines, shadow)
