"""Put labels on a map's grid, add the map up under each, and draw them over it.

Labels move and maps do not, so no value is interpolated. Both are matched by their place in the
world, never by their place in the array.
"""

import io
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from nibabel import orientations
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from PIL import Image, ImageDraw

from bidsfibe.atlases.images import MAX_VOXELS, Grid, Volume, label_sizes
from bidsfibe.errors import DataError
from bidsfibe.extract.voxels.transforms import Transform, Warp, linear_part, move

_SLAB = 8  # slices at a time, which bounds the memory for coordinates
_WARP_REACH_MM = 50  # no registration moves brain further than this beyond its affine part
_PROBE_STEP = 5
# Rounds to the nearest voxel. A point midway goes right, forward and up, despite rounding errors.
_HALF = 0.5 + 1e-4

_HEIGHT = 240
_GREYS = 64  # few shades keep the file small
_PALETTE = [*np.linspace(0, 255, _GREYS).astype(int).repeat(3).tolist(), 255, 176, 0]
_OUTLINE = _GREYS


class Sums(NamedTuple):
    """For each voxel value of the label image."""

    totals: np.ndarray
    counts: np.ndarray


class Parcels(NamedTuple):
    """A label image on a map's grid."""

    grid: Grid
    voxels: np.ndarray  # the labelled voxels, as positions in the flattened map
    labels: np.ndarray  # their labels
    sizes: np.ndarray  # voxels in each label, counting those beyond the map's edge
    present: frozenset[int]  # labels in the original image, of which resampling may lose some

    def pick(self, data: np.ndarray) -> np.ndarray:
        return data.ravel(order="F")[self.voxels]

    def add_up(self, values: np.ndarray, valid: np.ndarray) -> Sums:
        """Sum and count the picked values that are valid."""
        totals = np.bincount(self.labels, np.where(valid, values, 0), len(self.sizes))
        return Sums(totals, np.bincount(self.labels, valid, len(self.sizes)))

    def as_volume(self) -> Volume:
        data = np.zeros(math.prod(self.grid.shape), np.min_scalar_type(len(self.sizes)))
        data[self.voxels] = self.labels
        return Volume(data.reshape(self.grid.shape, order="F"), self.grid)


def place(images: Sequence[Volume], grid: Grid, transform: Transform = ()) -> list[Parcels]:
    """Resample label images of one space, following `transform` once for all of them."""
    images = [_trimmed(to_ras(image)) for image in images]
    to_world = [grid.affine, *transform]
    low, high = _box(images, grid, to_world)
    if math.prod((high - low).tolist()) > MAX_VOXELS:
        raise DataError(
            f"the labels would cover more than {MAX_VOXELS:,} of its voxels. "
            "Check that its header gives sizes in millimetres."
        )
    placed = [np.empty(high - low, image.data.dtype, order="F") for image in images]
    i, j, k = np.ix_(*map(np.arange, low, high))
    for start in range(0, k.size, _SLAB):
        slab = np.s_[..., start : start + _SLAB]
        points = move((i, j, k[slab]), to_world)
        for image, labels in zip(images, placed, strict=True):
            voxels = move(points, [np.linalg.inv(image.grid.affine)])
            nearest = (
                np.clip(axis + _HALF, 0, size - 1).astype(np.intp)
                for axis, size in zip(voxels, image.grid.shape, strict=True)
            )
            labels[slab] = image.data[tuple(nearest)]
    return [_parcels(*pair, low, grid) for pair in zip(images, placed, strict=True)]


def to_ras(volume: Volume) -> Volume:
    data, affine = volume.data, volume.grid.affine
    orientation = orientations.io_orientation(affine)
    turned = orientations.apply_orientation(data, orientation)
    affine = affine @ orientations.inv_ornt_aff(orientation, data.shape)
    return Volume(turned, Grid.of(turned.shape, affine))


def _trimmed(image: Volume) -> Volume:
    """Cut to the labels and one voxel of background, which points outside are clipped to."""
    used = [np.flatnonzero(image.data.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    data = np.pad(image.data[tuple(slice(axis[0], axis[-1] + 1) for axis in used)], 1)
    shift = from_matvec(np.eye(3), [axis[0] - 1 for axis in used])
    return Volume(data, Grid.of(data.shape, image.grid.affine @ shift))


def _box(images: Sequence[Volume], grid: Grid, to_world: Transform) -> tuple[np.ndarray, ...]:
    """Bound the labels in the map's voxel indices, which run on beyond its edge."""
    corners = np.vstack([image.grid.corners for image in images])
    reached = apply_affine(np.linalg.inv(linear_part(to_world)), corners)
    low, high = np.floor(reached.min(axis=0)), np.ceil(reached.max(axis=0)) + 1
    if any(isinstance(step, Warp) for step in to_world):
        sizes = voxel_sizes(grid.affine)
        reach, steps = _WARP_REACH_MM // sizes, np.ceil(_PROBE_STEP / sizes)
        probes = np.stack(np.meshgrid(*map(np.arange, low - reach, high + reach, steps)))
        landed = np.stack(move(list(probes), to_world), axis=-1)
        near = (landed > corners.min(axis=0) - steps * sizes) & (
            landed < corners.max(axis=0) + steps * sizes
        )
        if (hits := probes[:, near.all(axis=-1)]).size:
            low, high = hits.min(axis=1) - steps, hits.max(axis=1) + steps + 1
    return low.astype(int), high.astype(int)


def _parcels(image: Volume, placed: np.ndarray, low: np.ndarray, grid: Grid) -> Parcels:
    present = np.flatnonzero(label_sizes(image.data))
    start = np.clip(low, 0, grid.shape)
    stop = np.clip(low + placed.shape, 0, grid.shape)
    on_grid = np.zeros(grid.shape, placed.dtype, order="F")
    if (start < stop).all():
        on_grid[tuple(map(slice, start, stop))] = placed[tuple(map(slice, start - low, stop - low))]
    flat = on_grid.ravel(order="F")
    voxels = np.flatnonzero(flat > 0)
    sizes = label_sizes(placed, minlength=present[-1] + 1)
    return Parcels(grid, voxels, flat[voxels].astype(np.intp), sizes, frozenset(present.tolist()))


def draw_labels(volume: Volume, parcels: Parcels) -> bytes:
    """Return a PNG of an axial, a coronal and a sagittal slice. Left is on the left."""
    (data, grid), labels = to_ras(volume), to_ras(parcels.as_volume()).data
    some = parcels.voxels[:: max(1, len(parcels.voxels) // 10_000)]
    voxels = np.unravel_index(some, volume.grid.shape, order="F")
    fullest = [np.bincount(axis, minlength=1).argmax() for axis in voxels]
    cuts = apply_affine(np.linalg.inv(grid.affine) @ volume.grid.affine, fullest).round()
    sample = volume.data[voxels]
    sample = sample[np.isfinite(sample) & (sample != 0)]
    brightest = np.percentile(np.abs(sample), 98) * 1.1 if sample.size else 1
    lengths = voxel_sizes(grid.affine) * grid.shape
    pixels = np.maximum(1, lengths * _HEIGHT / lengths.max()).astype(int)
    picture = Image.new("P", (2 * pixels[0] + pixels[1], max(pixels[1:])))
    picture.putpalette(_PALETTE)
    for panel, axis in enumerate((2, 1, 0)):
        cut = tuple(int(cuts[axis]) if other == axis else slice(None) for other in range(3))
        size = np.delete(pixels, axis)
        shades = np.nan_to_num(_enlarged(data[cut], size) / brightest).clip(0, 1) * (_GREYS - 1)
        shades[_edges(_enlarged(labels[cut], size))] = _OUTLINE
        upright = np.rot90(shades).astype(np.uint8)
        corner = (int(panel * pixels[0]), (picture.height - len(upright)) // 2)
        picture.paste(Image.frombytes("P", tuple(size.tolist()), upright.tobytes()), corner)
    for left, side in ((3, "L"), (int(pixels[0]) - 12, "R")):
        ImageDraw.Draw(picture).text((left, 2), side, fill=_GREYS - 1)
    buffer = io.BytesIO()
    picture.save(buffer, "PNG")
    return buffer.getvalue()


def _enlarged(plane: np.ndarray, size: np.ndarray) -> np.ndarray:
    nearest = (np.arange(new) * old // new for old, new in zip(plane.shape, size, strict=True))
    return plane[np.ix_(*nearest)]


def _edges(labels: np.ndarray) -> np.ndarray:
    return (labels != np.roll(labels, 1, axis=0)) | (labels != np.roll(labels, 1, axis=1))
