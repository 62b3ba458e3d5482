"""Read maps and label images, and refuse those that could give a wrong number."""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine
from nibabel.arrayproxy import ArrayProxy
from nibabel.filebasedimages import ImageFileError
from nibabel.openers import ImageOpener
from nibabel.spatialimages import HeaderDataError

from bidsfibe.errors import DataError

MAX_VOXELS = 512**3  # a whole head at 0.5 mm has about half as many
MAX_LABEL = 2**20


class Grid(NamedTuple):
    """Where voxels lie. It is hashable, so that labels are resampled once for each grid."""

    shape: tuple[int, ...]
    rows: tuple[tuple[float, ...], ...]

    @classmethod
    def of(cls, shape: tuple[int, ...], affine: np.ndarray) -> "Grid":
        return cls(tuple(map(int, shape[:3])), tuple(map(tuple, affine.round(5).tolist())))

    @property
    def affine(self) -> np.ndarray:
        return np.array(self.rows)

    @property
    def voxel_volume(self) -> float:
        return abs(float(np.linalg.det(self.affine[:3, :3])))

    @property
    def corners(self) -> np.ndarray:
        return apply_affine(self.affine, list(product(*((0, size - 1) for size in self.shape))))

    def coincides(self, other: "Grid") -> bool:
        """Test for the same voxels, in whichever order they are stored."""
        distances = np.linalg.norm(self.corners[:, None] - other.corners, axis=-1)
        return sorted(self.shape) == sorted(other.shape) and distances.min(axis=0).max() < 0.01


class Volume(NamedTuple):
    data: np.ndarray
    grid: Grid


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file when it turns out to be empty, cut short or damaged."""
    try:
        yield
    except DataError:
        raise
    except (OSError, EOFError, ValueError, zlib.error, ImageFileError, HeaderDataError) as error:
        raise DataError(
            f"Cannot read {path}: it is empty, cut short or damaged ({error})."
        ) from error


def open_image(path: Path) -> Any:
    """Read and check an image's header."""
    with reading(path):
        image: Any = nib.load(path, mmap=False, keep_file_open=False)
    if not isinstance(image, nib.Nifti1Image | nib.MGHImage) or len(image.shape) < 3:
        raise DataError(f"{path} is not a NIfTI or MGH volume.")
    shape = tuple(map(int, image.shape))
    if min(shape) < 1 or math.prod(shape[:3]) > MAX_VOXELS:
        raise DataError(f"{path} has shape {shape}; a volume may have up to {MAX_VOXELS:,} voxels.")
    if image.get_data_dtype().kind not in "uif":
        raise DataError(f"{path} holds colours or complex numbers, not one value a voxel.")
    header: Any = image.header
    unplaced = (
        isinstance(image, nib.Nifti1Image) and not header["sform_code"] + header["qform_code"]
    )
    if unplaced or not np.isfinite(image.affine).all() or not np.linalg.det(image.affine):
        raise DataError(
            f"{path} has no usable sform or qform, so left and right are unknown. "
            "Restore its header from the image that it was made from."
        )
    return image


def is_scalar(image: Any) -> bool:
    return all(size == 1 for size in image.shape[3:])


def read_grid(path: Path) -> Grid:
    image = open_image(path)
    return Grid.of(image.shape, image.affine)


def read_volume(path: Path) -> Volume:
    image = open_image(path)
    if not is_scalar(image):
        raise DataError(
            f"{path} has shape {image.shape}, but one three-dimensional image is needed."
        )
    (volume,) = read_series(path)
    return volume


def read_series(path: Path) -> Iterator[Volume]:
    """Give an image's volumes one at a time, so that a diffusion series need not fit in memory."""
    image = open_image(path)
    grid, stored = Grid.of(image.shape, image.affine), image.dataobj
    size = math.prod(grid.shape) * stored.dtype.itemsize
    with reading(path), ImageOpener(str(path)) as stream:
        for number in range(math.prod(map(int, image.shape[3:]))):
            place = (grid.shape, stored.dtype, stored.offset + number * size)
            proxy = ArrayProxy(stream, (*place, stored.slope, stored.inter), mmap=False)
            yield Volume(np.asarray(proxy), grid)
        stream.read(2**20)  # gzip checks its checksum only at the end of the file


def label_sizes(labels: np.ndarray, minlength: int = 0) -> np.ndarray:
    """Count the voxels of each value above 0, walking memory in the order in which it lies."""
    flat = labels.ravel(order="K")
    return np.bincount(flat[flat > 0], minlength=minlength)


def read_labels(path: Path) -> Volume:
    """Read a label image as unsigned integers. NaN is background, as SPM writes it."""
    data, grid = read_volume(path)
    if data.dtype.kind == "f":
        stored = np.nan_to_num(data, copy=False)
        data = np.rint(stored)
        fractions = stored[np.abs(stored - data) > 1e-3]
        if fractions.size:
            raise DataError(
                f"{path} holds labels such as {fractions[0]:g}, which are not whole numbers. "
                "Use an image that was resampled with nearest-neighbour interpolation."
            )
    low, high = data.min(), data.max()
    if low < 0 or not 0 < high <= MAX_LABEL:
        raise DataError(
            f"{path} holds values from {low:g} to {high:g}; labels run from 1 to {MAX_LABEL:,}."
        )
    return Volume(data.astype(np.min_scalar_type(int(high)), order="F", copy=False), grid)
