"""A user's label image, as a glass brain and axial slices. Left is always on the left."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import nibabel as nib
import numpy as np
from matplotlib.transforms import Affine2D
from nibabel.affines import apply_affine
from nibabel.processing import resample_to_output
from scipy import ndimage

from bidsfibe.atlases import geometry
from bidsfibe.atlases.volumes import VolumeAtlas
from bidsfibe.features import Feature
from bidsfibe.report.colours import UNMARKED
from bidsfibe.report.drawing import (
    FAINT,
    FULL_WIDTH,
    INK,
    Bitmap,
    Drawing,
    Outline,
    PlacedBitmap,
    Shape,
    ShapeLayer,
)
from bidsfibe.report.gallery import MapFile
from bidsfibe.report.maps.panel import Mark, Panel

_N_SLICES, _SLICE_GAP_MM = 6, 6
_GLASS_HEIGHT, _SLICE_HEIGHT = 1.68, 1.42
_MNI_BOX = np.array([[-78.0, -112, -72], [78, 80, 86]])
# Title, the axis looked along, and the side whose regions are shown (0 for both).
_GLASS_VIEWS = (("Left", 0, -1), ("Coronal", 1, 0), ("Axial", 2, 0), ("Right", 0, 1))


@dataclass(frozen=True, eq=False)
class Anatomy:
    """Labels on an RAS grid of cubic voxels."""

    labels: np.ndarray
    origin: np.ndarray
    voxel: float
    voxels_of: dict[int, np.ndarray]
    """Each label's indices, 3 x n."""
    fits_template: bool
    box: np.ndarray
    """The lowest and highest millimetres to show."""


class Slices:
    def __init__(self, atlas: VolumeAtlas) -> None:
        self.volume = atlas

    @cached_property
    def anatomy(self) -> Anatomy:
        return _anatomy(self.volume)

    @property
    def caption(self) -> str:
        under = "the MNI152 template" if self.anatomy.fits_template else "the atlas's own extent"
        text = f"A glass brain with every marked region, and axial slices, on {under}."
        if self.anatomy.fits_template and (wrong := self.volume.wrong_sides):
            text += f" Check the atlas: {len(wrong)} of its regions, such as {wrong[0]}, are named "
            text += "for one hemisphere and lie in the other."
        return text

    def holds(self, feature: Feature) -> bool:
        return self.volume.index_of(feature.region, feature.hemisphere) in self.anatomy.voxels_of

    def export(self, panel: Panel) -> list[MapFile]:
        return [as_nifti(self.volume, panel)]

    def draw(self, panel: Panel) -> list[Drawing]:
        marks = {
            label: mark
            for mark in panel.marks
            if (label := self.volume.index_of(mark.feature.region, mark.feature.hemisphere))
        }
        glass = [self._glass_view(panel, marks, *view) for view in _GLASS_VIEWS]
        return glass + [self._slice(panel, marks, z) for z in self._choose_slices(list(marks))]

    def _glass_view(
        self, panel: Panel, marks: dict[int, Mark], title: str, axis: int, side: int
    ) -> Drawing:
        anatomy, plane = self.anatomy, [other for other in range(3) if other != axis]
        drawing = Drawing(FULL_WIDTH / len(_GLASS_VIEWS), _GLASS_HEIGHT, title)
        millimetres, voxels = self._placements(drawing, plane, mirrored=side < 0)
        if anatomy.fits_template:
            drawing.add(ShapeLayer([Shape(_glass_lines(axis), "none")], millimetres, FAINT, 0.35))
        else:
            drawing.add(_extent(anatomy.labels.max(axis=axis), voxels))
        shapes = [
            panel.shape(mark, outline)
            for label, mark in marks.items()
            if (outline := _projection(anatomy, label, axis, side))
        ]
        drawing.add(ShapeLayer(shapes, voxels, "white", 0.25, opacity=0.82))
        if not side:
            _mark_sides(drawing)
        return drawing

    def _slice(self, panel: Panel, marks: dict[int, Mark], level: int) -> Drawing:
        anatomy = self.anatomy
        z = anatomy.origin[2] + anatomy.voxel * level
        drawing = Drawing(FULL_WIDTH / _N_SLICES, _SLICE_HEIGHT, f"z = {z:z.0f}".replace("-", "−"))
        millimetres, voxels = self._placements(drawing, [0, 1])
        if anatomy.fits_template:
            corner = Affine2D().translate(*_MNI_BOX[0, :2]) + millimetres
            drawing.add(PlacedBitmap(_template_slice(z), Affine2D(corner.get_matrix())))
        else:
            drawing.add(_extent(anatomy.labels[..., level], voxels))
        shapes = [
            panel.shape(mark, outline)
            for label, mark in marks.items()
            if (outline := _section(anatomy, label, level))
        ]
        drawing.add(ShapeLayer(shapes, voxels, INK, 0.15))
        _mark_sides(drawing)
        return drawing

    def _choose_slices(self, labels: list[int]) -> list[int]:
        """Repeatedly take the slice that best shows the regions not yet seen."""
        depth = self.anatomy.labels.shape[2]
        heights = (self.anatomy.voxels_of[label][2] for label in labels)
        areas = np.array([np.bincount(height, minlength=depth) for height in heights])
        shown = areas / areas.max(axis=1, keepdims=True)
        wanted, free = np.linspace(1, 2, len(labels)), areas.any(axis=0)
        levels: list[int] = []
        while len(levels) < _N_SLICES and free.any():
            levels.append(int(np.where(free, wanted @ shown, -1).argmax()))
            wanted *= 1 - 0.95 * np.sqrt(shown[:, levels[-1]])
            free &= np.abs(np.arange(depth) - levels[-1]) * self.anatomy.voxel >= _SLICE_GAP_MM
        return sorted(levels)

    def _placements(
        self, drawing: Drawing, plane: list[int], mirrored: bool = False
    ) -> tuple[Affine2D, Affine2D]:
        """Return the transforms from millimetres and from voxels that centre the brain."""
        anatomy = self.anatomy
        scale = drawing.height / np.ptp(anatomy.box, axis=0).max()
        millimetres = Affine2D().translate(*-anatomy.box.mean(axis=0)[plane])
        millimetres.scale(-scale if mirrored else scale, scale)
        millimetres.translate(drawing.width / 2, drawing.height / 2)
        voxels = Affine2D().scale(anatomy.voxel).translate(*anatomy.origin[plane]) + millimetres
        return millimetres, Affine2D(voxels.get_matrix())


def label_values(atlas: VolumeAtlas, panel: Panel) -> np.ndarray:
    """Return the panel's value for each label, and 0 for the others."""
    values = np.zeros(max(int(atlas.labels.data.max()), *atlas.regions) + 1, np.float32)
    for feature, value, *_ in panel.marks:
        if label := atlas.index_of(feature.region, feature.hemisphere):
            values[label] = value
    return values


def as_nifti(atlas: VolumeAtlas, panel: Panel) -> MapFile:
    """Return the panel's values on the atlas's own grid."""
    labels, grid = atlas.labels
    image = nib.Nifti1Image(label_values(atlas, panel)[labels], grid.affine)
    image.header.set_xyzt_units("mm")
    return MapFile(".nii.gz", "NIfTI", image)


@lru_cache(maxsize=4)
def _anatomy(atlas: VolumeAtlas) -> Anatomy:
    voxel = max(1.0, float(min(atlas.image.header.get_zooms())))
    image = resample_to_output(atlas.image, voxel, order=0, mode="grid-constant")
    labels, origin = np.asarray(image.dataobj), image.affine[:3, 3]
    points = origin + voxel * np.argwhere(labels)
    in_mni = atlas.space is None or "MNI152" in atlas.space
    fits = in_mni and np.mean(_template_at(points[::17]) > 0) > 0.8
    box = _MNI_BOX if fits else np.array([points.min(axis=0) - 20, points.max(axis=0) + 20])
    found = ndimage.value_indices(labels, ignore_value=0)
    voxels_of = {label: np.array(indices, np.int16) for label, indices in found.items()}
    return Anatomy(labels, origin, voxel, voxels_of, bool(fits), box)


@lru_cache(maxsize=4096)
def _projection(anatomy: Anatomy, label: int, axis: int, side: int) -> Outline | None:
    """A region's outline seen along an axis, if it lies on that side."""
    voxels = anatomy.voxels_of[label]
    on_side = side * (anatomy.origin[0] + anatomy.voxel * voxels[0]) >= 0
    if on_side.mean() <= 0.2:  # A few voxels over the midline do not count.
        return None
    return _outline(np.delete(voxels, axis, axis=0)[:, on_side], anatomy.voxel)


@lru_cache(maxsize=4096)
def _section(anatomy: Anatomy, label: int, level: int) -> Outline | None:
    voxels = anatomy.voxels_of[label]
    cut = voxels[2] == level
    return _outline(voxels[:2, cut], anatomy.voxel) if cut.any() else None


def _outline(points: np.ndarray, voxel: float) -> Outline:
    mask = np.zeros(points.max(axis=1)[::-1] + 1, bool)
    mask[points[1], points[0]] = True
    return Outline.of_mask(mask, 1.0, 2) if voxel < 1.5 else Outline.of_mask(mask, 0.6)


def _extent(labels: np.ndarray, to_inches: Affine2D) -> ShapeLayer:
    return ShapeLayer([Shape(Outline.of_mask(labels.T > 0, 1.0), UNMARKED)], to_inches, FAINT, 0.35)


@lru_cache(maxsize=3)
def _glass_lines(axis: int) -> Outline:
    points = geometry.glass_brain(axis)
    pieces = np.split(points, np.flatnonzero(np.isnan(points[:, 0])))
    lines = [piece[~np.isnan(piece[:, 0])] for piece in pieces]
    return Outline([line for line in lines if len(line) > 1], closed=False)


def _template_at(points: np.ndarray) -> np.ndarray:
    grey, affine = geometry.template()
    voxels = np.moveaxis(apply_affine(np.linalg.inv(affine), points), -1, 0)
    return ndimage.map_coordinates(grey, voxels, float, order=1)


@lru_cache(maxsize=64)
def _template_slice(z: float) -> Bitmap:
    """A pale slice with a pixel to the millimetre, clear outside the brain."""
    x, y = np.meshgrid(*(np.arange(low, high) for low, high in _MNI_BOX.T[:2]))
    grey = _template_at(np.stack([x, y, np.full_like(x, z)], axis=-1))
    inside = ndimage.gaussian_filter(ndimage.binary_fill_holes(grey > 45) * 1.0, 0.6)
    return Bitmap(255 - 0.62 * (255 - grey), 255 * inside)


def _mark_sides(drawing: Drawing) -> None:
    drawing.write(0.15, 0.1, "L", bold=True)
    drawing.write(drawing.width - 0.15, 0.1, "R", bold=True)
