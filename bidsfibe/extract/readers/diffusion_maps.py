"""Diffusion scalar maps: QSIRecon's, FSL dtifit's, BIDS-named ones, or else fitted with DIPY."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from bidsfibe.atlases.images import (
    Volume,
    read_grid,
    read_header,
    read_series,
    read_volume,
    reading,
)
from bidsfibe.bids_names import entities_of
from bidsfibe.errors import DataError
from bidsfibe.extract.contract import Derivative, Extraction, File, ReaderInput, check_size
from bidsfibe.extract.readers import READERS
from bidsfibe.extract.units import MAY_BE_ZERO, describes_tissue, scalar_measure
from bidsfibe.extract.voxels.measure import measure
from bidsfibe.extract.voxels.scans import NATIVE, NIFTI, Kind, Map, group_scans
from bidsfibe.files import is_pointer, not_fetched

_TENSOR_SCALARS = ("fa", "md", "ad", "rd")
_TENSOR_MODELS = ("tensor", "dti", "gqi", "gqiscalar")  # DSI Studio fits a tensor beside its GQI
_RENAMED = {"l1": "ad", "fa0": "qa"}

MAX_SAMPLES = 200_000_000  # brain voxels times volumes; 1.25 mm with 108 volumes has half as many
MAX_GRADIENT_MEGABYTES = 1
_MAX_B0 = 100
_MAX_B = 1500  # beyond it the signal no longer decays as a tensor's does
_SHELL_WIDTH = 100
_BATCH = 10_000
_MAX_WEIGHT_RATIO = 1000


def read(given: ReaderInput) -> Iterator[Extraction]:
    if given.derivative.producer.startswith("qsirecon"):  # not the folder's qsirecon-DSIStudio
        given = replace(given, derivative=replace(given.derivative, producer="qsirecon"))
    return measure(_find_maps(given.derivative), given)


def _find_maps(derivative: Derivative) -> Iterator[Map]:
    """Return FA first, so that the labels are drawn over it."""
    files = derivative.named(READERS["diffusion_maps:read"])
    named = [(_scalar_name(file), file) for file in files]
    for name, file in sorted(named, key=lambda pair: pair[0] != "fa"):
        if name == "l2":
            yield from _radial_diffusivity(file, derivative)
        elif name and describes_tissue(name) and read_header(file.path).volumes == 1:
            yield _scalar_map(file, name)


def _scalar_map(file: File, name: str) -> Map:
    measure, unit = scalar_measure(name)
    return Map(file, measure, Kind.FRACTION if name in MAY_BE_ZERO else Kind.SCALAR, unit)


def _scalar_name(file: File) -> str | None:
    entities = entities_of(file.path)
    stem = re.sub(NIFTI, "", file.name)
    name = suffix = stem.rpartition("_")[2]
    model = entities.get("model") or entities.get("fit") or "tensor"
    if suffix in ("dwimap", "mdp", "mfp"):
        name = next(filter(None, map(entities.get, ("param", "parameter", "mdp", "mfp"))), "")
    elif suffix in ("gqiscalar", "DKI", "NODDI", "MAPMRI"):  # QSIPrep 0.19 and before
        name, model = stem.rpartition("_desc-")[2].removesuffix(f"_{suffix}"), suffix
    name, model = scalar_measure(name)[0], model.lower()
    name = _RENAMED.get(name, name)
    if model == "tensor" and "dki" in file.root.name.lower():  # so named through QSIRecon 1.1.1
        model = "dki"
    if (
        model == "dkimicro"
        or (name in _TENSOR_SCALARS and model not in _TENSOR_MODELS)
        or (name == "msd" and model in ("dki", "msdki"))
    ):
        name = f"{model}_{name}"
    return f"{name}_modulated" if entities.get("desc") == "modulated" else name or None


def _radial_diffusivity(second: File, derivative: Derivative) -> Iterator[Map]:
    """dtifit writes no RD, which is the mean of its second and third eigenvalues."""
    third = File(second.root, re.sub(r"(.*[-_][lL])2", r"\g<1>3", second.relative))

    def mean() -> Volume:
        (l2, grid), (l3, other_grid) = read_volume(second.path), read_volume(third.path)
        if grid != other_grid:
            raise DataError(f"{second.path} and {third.name} are not on the same grid.")
        return Volume((l2 + l3) / 2, grid)

    if third in derivative.files:
        yield replace(_scalar_map(second, "rd"), compute=mean, other_files=(third.path,))


def fit_tensors(given: ReaderInput) -> Iterator[Extraction]:
    """Fit the diffusion tensor with DIPY, where there is a preprocessed series and no map of it."""
    derivative, participant = given.derivative, given.participant
    mapped = {
        scan.file.session
        for other in participant.derivatives
        for scan in group_scans(_find_maps(other), other, participant)
        # A scanner's own FA map lies where no atlas reaches it.
        if scan.maps[0].measure == "fa" and (scan.space != NATIVE or other.root == derivative.root)
    }
    files = [file for file in given.files if file.session not in mapped]
    if files and not find_spec("dipy"):
        note = "To fit the tensor to the preprocessed DWI, install bidsfibe[dipy]."
        yield Extraction(derivative.producer, files[0].session, [], [], notes=[note])
        return
    maps = (one for file in files for one in _Series(file).maps())
    fitter = replace(derivative, producer=f"{derivative.producer}+dipy")
    yield from measure(maps, replace(given, derivative=fitter))


@dataclass(frozen=True)
class _Series:
    file: File

    def maps(self) -> Iterator[Map]:
        for name in _TENSOR_SCALARS:
            one = _scalar_map(self.file, name)
            yield replace(one, compute=partial(self._map, name), other_files=self._gradient_files)

    @property
    def _gradient_files(self) -> tuple[Path, ...]:
        names = (re.sub(NIFTI, suffix, self.file.name) for suffix in (".bval", ".bvec"))
        return tuple(map(self.file.path.with_name, names))

    def _map(self, name: str) -> Volume:
        data = np.zeros(self._brain.shape, np.float32, order="F")
        data.T[self._brain.T] = self._fit[_TENSOR_SCALARS.index(name)]
        return Volume(data, read_grid(self.file.path))

    @cached_property
    def _brain(self) -> np.ndarray:
        name = self.file.name.replace("_desc-preproc_dwi", "_desc-brain_mask")
        mask = self.file.path.with_name(name)
        if mask.exists() and read_grid(mask) == read_grid(self.file.path):
            return read_volume(mask).data > 0.5
        return next(read_series(self.file.path)).data > 0

    @cached_property
    def _fit(self) -> np.ndarray:
        from dipy.core.gradients import gradient_table
        from dipy.reconst.dti import TensorModel

        bvals, bvecs = self._gradients()
        used = self._tensor_volumes(bvals)
        with reading(self._gradient_files[1]):
            table = gradient_table(bvals[used], bvecs=bvecs[used], b0_threshold=_MAX_B0)
        model = TensorModel(table, fit_method=_weighted_least_squares)
        if np.linalg.matrix_rank(model.design_matrix, rtol=1e-8) < model.design_matrix.shape[1]:
            raise DataError(f"{self._gradient_files[1]} has too few directions for a tensor.")
        signal = self._signal(used)
        scalars = np.zeros((len(_TENSOR_SCALARS), signal.shape[1]), np.float32)
        measured = np.flatnonzero(signal[table.b0s_mask].sum(axis=0) > 0)
        for start in range(0, len(measured), _BATCH):
            voxels = measured[start : start + _BATCH]
            fit = model.fit(signal[:, voxels].T.astype(float))
            scalars[:, voxels] = [getattr(fit, name) for name in _TENSOR_SCALARS]
        return scalars

    def _gradients(self) -> tuple[np.ndarray, np.ndarray]:
        from dipy.io.gradients import read_bvals_bvecs

        bval, bvec = self._gradient_files
        for path in filter(Path.exists, (bval, bvec)):
            check_size(path, MAX_GRADIENT_MEGABYTES)
            if is_pointer(path):
                raise not_fetched(path)
        try:
            bvals, bvecs = read_bvals_bvecs(str(bval), str(bvec))
        except (OSError, ValueError, IndexError) as error:
            raise DataError(f"Cannot read {bval} and {bvec.name}: {error}") from error
        if read_header(self.file.path).shape[3:] != bvals.shape:
            raise DataError(f"{bval} does not have one value for each volume of {self.file.name}.")
        return bvals, np.nan_to_num(bvecs)  # some scanners give b = 0 no direction

    def _tensor_volumes(self, bvals: np.ndarray) -> np.ndarray:
        """Choose the volumes up to b = 1500, or up to the lowest shell that has six of them."""
        weighted = np.sort(bvals[bvals > _MAX_B0])
        if not 6 <= len(weighted) < len(bvals):
            raise DataError(f"{self._gradient_files[0]}: a tensor needs b = 0 and six directions.")
        return bvals <= (_MAX_B if weighted[5] <= _MAX_B else weighted[5] + _SHELL_WIDTH)

    def _signal(self, used: np.ndarray) -> np.ndarray:
        shape = (np.count_nonzero(used), np.count_nonzero(self._brain))
        if shape[0] * shape[1] > MAX_SAMPLES:
            raise DataError(
                f"{self.file.path} has more than {MAX_SAMPLES:,} samples to fit. "
                "Fit its tensor with QSIRecon or dtifit."
            )
        signal = np.empty(shape, np.float32)
        rows = iter(signal)
        for volume, is_used in zip(read_series(self.file.path), used, strict=True):
            if is_used:
                next(rows)[:] = np.nan_to_num(volume.data.T[self._brain.T], posinf=0, neginf=0)
        return signal


def _weighted_least_squares(
    design: np.ndarray, signal: np.ndarray, **options: object
) -> tuple[np.ndarray, None]:
    """Return DIPY's WLS fit through the normal equations, which spares it an SVD for each voxel."""
    from dipy.reconst.dti import eig_from_lo_tri, wls_fit_tensor

    logs, terms = np.log(signal), design.shape[1]
    predicted = logs @ np.linalg.pinv(design).T @ design.T
    # The normal equations lose digits where a few volumes have all of the weight.
    uneven = np.ptp(predicted, axis=1) > np.log(_MAX_WEIGHT_RATIO)
    weights = np.exp(2 * predicted[~uneven])
    products = (design[:, :, None] * design[:, None]).reshape(len(design), -1)
    left, right = weights @ products, (weights * logs[~uneven]) @ design
    tensors = np.empty((len(signal), terms))
    tensors[~uneven] = np.linalg.solve(left.reshape(-1, terms, terms), right[..., None])[..., 0]
    if uneven.any():
        tensors[uneven], _ = wls_fit_tensor(design, signal[uneven], return_lower_triangular=True)
    return eig_from_lo_tri(tensors, min_diffusivity=1e-6 / -design.min()), None
