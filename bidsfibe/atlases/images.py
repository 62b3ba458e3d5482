"""Read maps and label images, tell their space, and refuse those that could mislead."""

import math
import re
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
from nibabel.freesurfer.mghformat import MGHHeader, header_dtype
from nibabel.openers import ImageOpener
from nibabel.spatialimages import HeaderDataError
from nibabel.wrapstruct import WrapStructError

from bidsfibe.bids_names import entities_of
from bidsfibe.errors import DataError
from bidsfibe.files import is_pointer, not_fetched

MAX_VOXELS = 512**3  # a whole head at 0.5 mm has about half as many
MAX_LABEL = 2**20
MAX_HEADER_MEGABYTES = 100
_DAMAGE = (OSError, EOFError, ValueError, KeyError, OverflowError, zlib.error)

FSL_SPACE = "MNI152NLin6Asym"
ICBM_SPACE = "MNI152NLin2009cAsym"

_SPELLED = {r"2009cAsym|nlin_asym_09c": ICBM_SPACE, r"MNI152NLin6Asym|FSLMNI152": FSL_SPACE}
# Their makers publish these in FSL's space, under names that do not say so.
_PUBLISHED_IN_FSL_SPACE = re.compile(r"BN_Atlas|JHU-ICBM|HarvardOxford-|Tian_Subcortex")
_FSL_CORNERS = np.array([[-90, -126, -72], [90, 90, 108]])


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


class Header(NamedTuple):
    shape: tuple[int, ...]
    affine: np.ndarray
    dtype: np.dtype
    offset: int
    scaling: tuple[float, float]

    @property
    def grid(self) -> Grid:
        return Grid.of(self.shape, self.affine)

    @property
    def volumes(self) -> int:
        return math.prod(self.shape[3:])


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file when it turns out to be empty, cut short or damaged."""
    try:
        yield
    except DataError:
        raise
    except (*_DAMAGE, HeaderDataError, WrapStructError) as error:
        if is_pointer(path):
            raise not_fetched(path) from error
        raise DataError(
            f"Cannot read {path}: it is empty, cut short or damaged ({error})."
        ) from error


def read_header(path: Path) -> Header:
    """Read and check an image's header.

    `nibabel.load` would first unpack all of an MGZ file, and every extension of a NIfTI file.
    """
    with reading(path):
        with ImageOpener(str(path)) as stream:
            block = stream.read(nib.Nifti2Header.sizeof_hdr)
        header = (_mgh if path.suffix.lower() in (".mgz", ".mgh") else _nifti)(block)
    shape = header.shape
    if len(shape) < 3 or min(shape) < 1 or math.prod(shape[:3]) > MAX_VOXELS:
        raise DataError(
            f"{path} has shape {shape}; a volume has three axes and up to {MAX_VOXELS:,} voxels."
        )
    if header.offset > MAX_HEADER_MEGABYTES * 2**20:
        raise DataError(f"{path} has a header beyond the limit of {MAX_HEADER_MEGABYTES} MB.")
    if header.dtype.kind not in "uif":
        raise DataError(f"{path} holds colours or complex numbers, not one value a voxel.")
    if not np.isfinite(header.affine).all() or not np.linalg.det(header.grid.affine):
        raise DataError(
            f"{path} has no usable sform or qform, so left and right are unknown. "
            "Restore its header from the image that it was made from."
        )
    return header


def _mgh(block: bytes) -> Header:
    header: Any = MGHHeader(block[: header_dtype.itemsize])
    # nibabel makes up an orientation for a file without one.
    placed = np.frombuffer(block, header_dtype, 1)["goodRASFlag"][0] > 0
    return _described(header, header.get_data_offset(), placed)


def _nifti(block: bytes) -> Header:
    kinds = [k for k in (nib.Nifti2Header, nib.Nifti1Header) if k.may_contain_header(block)]
    if not kinds:
        raise ValueError("it has no NIfTI header")
    header: Any = kinds[0](block[: kinds[0].sizeof_hdr])
    offset = max(header.get_data_offset(), header.single_vox_offset)  # as the standard reads a 0
    return _described(header, offset, header["sform_code"] or header["qform_code"])


def _described(header: Any, offset: int, placed: bool) -> Header:
    slope, intercept = header.get_slope_inter()
    return Header(
        tuple(map(int, header.get_data_shape())),
        header.get_best_affine().astype(float) if placed else np.full((4, 4), np.nan),
        header.get_data_dtype(),
        offset,
        (slope or 1.0, intercept or 0.0),
    )


def read_grid(path: Path) -> Grid:
    return read_header(path).grid


def read_volume(path: Path) -> Volume:
    header = read_header(path)
    if header.volumes != 1:
        raise DataError(
            f"{path} has shape {header.shape}, but one three-dimensional image is needed."
        )
    (volume,) = read_series(path)
    return volume


def read_series(path: Path) -> Iterator[Volume]:
    """Give an image's volumes one at a time, so that a diffusion series need not fit in memory."""
    header = read_header(path)
    grid = header.grid
    size = math.prod(grid.shape) * header.dtype.itemsize
    with reading(path), ImageOpener(str(path)) as stream:
        for number in range(header.volumes):
            place = (grid.shape, header.dtype, header.offset + number * size)
            proxy = ArrayProxy(stream, (*place, *header.scaling), mmap=False)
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
        # Whole numbers stored with a scale factor come back within one step of it.
        step = abs(read_header(path).scaling[0])
        fractions = stored[np.abs(stored - data) > (max(step, 1e-3) if step < 0.25 else 1e-3)]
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


def space_of(image: Path, grid: Grid) -> str | None:
    """Read the space from the name. The grid does not tell: study templates also use FSL's."""
    entities = entities_of(image)
    if space := entities.get("space") or entities.get("tpl"):
        return with_cohort(space, entities.get("cohort"))
    for name in (image.name, image.absolute().parent.name):
        for pattern, space in _SPELLED.items():
            if re.search(pattern, name):
                return space
    if _PUBLISHED_IN_FSL_SPACE.match(image.name) and is_fsl_grid(grid):
        return FSL_SPACE
    return None


def with_cohort(space: str, cohort: str | None) -> str:
    return f"{space}+{cohort}" if cohort else space


def is_fsl_grid(grid: Grid) -> bool:
    bounds = [grid.corners.min(axis=0), grid.corners.max(axis=0)]
    return np.allclose(bounds, _FSL_CORNERS, rtol=0, atol=1.01)
