"""Follow the ITK transforms that fMRIPrep, sMRIPrep and QSIPrep save.

A file named from-A_to-B brings images from A to B. To do so it maps *points* the other way: from
a voxel of B to the place in A whose value that voxel takes.
"""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from nibabel.affines import from_matvec

from bidsfibe.atlases.images import MAX_VOXELS
from bidsfibe.errors import DataError
from bidsfibe.extract.contract import check_size
from bidsfibe.files import is_pointer, not_fetched

Points = Sequence[np.ndarray]
"""Three coordinates, as arrays that broadcast against each other."""

MAX_AFFINE_MEGABYTES = 1
_LPS = np.diag([-1.0, -1, 1, 1])


class Route(NamedTuple):
    """A transform file. Only an affine one can be followed backwards."""

    path: Path
    backwards: bool = False


class Warp(NamedTuple):
    displacements: list[np.ndarray]  # in RAS millimetres, one volume an axis
    to_voxels: np.ndarray


Transform = Sequence[np.ndarray | Warp]
"""Affines and warps, in the order in which they move a point."""


def move(points: Points, transform: Transform) -> Points:
    for step in transform:
        points = _displace(points, step) if isinstance(step, Warp) else _multiply(points, step)
    return points


def linear_part(transform: Transform) -> np.ndarray:
    affines = (step for step in transform if not isinstance(step, Warp))
    return reduce(lambda total, step: step @ total, affines, np.eye(4))


def load_transform(route: Route) -> Transform:
    from scipy.io.matlab import MatReadError

    read = {".h5": _read_composite, ".mat": _read_matlab}.get(route.path.suffix, _read_text)
    if read is not _read_composite:
        check_size(route.path, MAX_AFFINE_MEGABYTES)
    try:
        steps = read(route.path)
        inverse = np.linalg.inv(linear_part(steps))
        if not steps or not np.isfinite(inverse).all():
            raise ValueError("it holds no usable transform")
    except (OSError, LookupError, TypeError, ValueError, MatReadError) as error:
        if is_pointer(route.path):
            raise not_fetched(route.path) from error
        raise DataError(f"Cannot read {route.path} as an ITK transform: {error}") from error
    return [inverse] if route.backwards else steps


def _multiply(points: Points, affine: np.ndarray) -> Points:
    # Skipping zeros keeps the coordinates of aligned grids one-dimensional, and so cheap.
    return [
        sum((weight * axis for weight, axis in zip(row, points, strict=False) if weight), row[3])
        for row in affine[:3]
    ]


def _displace(points: Points, warp: Warp) -> Points:
    """Interpolate linearly, as ANTs does. nitransforms' splines take gigabytes at 1 mm."""
    from scipy.ndimage import map_coordinates

    voxels = np.stack(np.broadcast_arrays(*_multiply(points, warp.to_voxels)))
    return [
        axis + map_coordinates(field, voxels, order=1)
        for axis, field in zip(points, warp.displacements, strict=True)
    ]


def _read_composite(path: Path) -> Transform:
    import h5py
    from nitransforms.io.itk import ITKCompositeH5

    with h5py.File(path) as file:
        arrays = (array for part in file["TransformGroup"].values() for array in part.values())
        if sum(array.size for array in arrays) > MAX_VOXELS:
            raise ValueError(f"it holds more than {MAX_VOXELS:,} numbers")
        parts = ITKCompositeH5.from_h5obj(file)
    return [_as_step(part) for part in reversed(parts)]  # ITK applies the last one first


def _as_step(part: Any) -> np.ndarray | Warp:
    if hasattr(part, "to_ras"):
        return part.to_ras()
    fields = [part.dataobj[..., axis].astype(np.float32) for axis in range(3)]
    return Warp(fields, np.linalg.inv(part.affine))


def _read_text(path: Path) -> Transform:
    from nitransforms.io.itk import ITKLinearTransform

    text = path.read_text("utf-8-sig")
    if not text.endswith(("\n", "FixedParameters: 0 0 0")):  # a cut number would parse
        raise ValueError("it ends in the middle of a line")
    return [ITKLinearTransform.from_string(text).to_ras()]


def _read_matlab(path: Path) -> Transform:
    from nitransforms.io.itk import ITKLinearTransform
    from scipy.io import loadmat
    from scipy.spatial.transform import Rotation

    content = loadmat(path)
    if "Euler3DTransform_double_3_3" not in content:
        return [ITKLinearTransform.from_matlab_dict(content).to_ras()]
    # QSIPrep saves its AC-PC alignment as three angles, which nitransforms does not read.
    x, y, z, *shift = content["Euler3DTransform_double_3_3"].ravel()
    centre, in_zyx_order = np.split(content["fixed"].ravel(), [3])
    axes, angles = ("ZYX", (z, y, x)) if in_zyx_order.any() else ("ZXY", (z, x, y))
    rotation = Rotation.from_euler(axes, angles).as_matrix()
    return [_LPS @ from_matvec(rotation, centre + shift - rotation @ centre) @ _LPS]
