"""A scan's table of values by region, as QSIRecon, XCP-D, Clinica and ENIGMA-DTI write it."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bidsfibe.atlases.labels import hemisphere_of
from bidsfibe.atlases.names import TRACTS, parcel_atlas, split_parcel, split_tract
from bidsfibe.atlases.regions import find_region
from bidsfibe.bids_names import entities_of
from bidsfibe.errors import DataError
from bidsfibe.extract.contract import MIN_COVERAGE, Extraction, File, ReaderInput, Record, cut_short
from bidsfibe.extract.delimited import number, read_cells, read_rows
from bidsfibe.extract.units import (
    DIFFUSIVITY,
    MAY_BE_ZERO,
    describes_tissue,
    diffusivity_scale,
    scalar_in,
    scalar_measure,
)
from bidsfibe.features import GLOBAL, NOT_APPLICABLE

_SHAPES = {
    "volume_mm3": ("volume", "mm³"),
    "total_volume_mm3": ("volume", "mm³"),
    "mean_length_mm": ("length", "mm"),
}
_BUNDLE_SCALARS = ("dti_fa", "fa", "md", "ad", "rd", "qa", "gfa", "iso")

_XCPD_MEASURES = {
    "thickness": ("thickness", "mm"),
    "thicknessCorrected": ("thickness_corrected", "mm"),
    "curv": ("curvature", "1/mm"),
    "myelinSmoothed": ("myelin_smoothed", NOT_APPLICABLE),
}

_ENIGMA_MIDLINE = ("GCC", "BCC", "SCC", "FX")
_ENIGMA_UNIONS = ("CC", "CR", "IC")
_FA_RANGE = (0.05, 1)  # for the median over tracts, at any age


class _Cell(NamedTuple):
    region: str
    scalar: str
    value: float
    coverage: float = math.nan


def read_qsirecon(given: ReaderInput) -> Iterator[Extraction]:
    """QSIRecon's tables: scalars by bundle and by parcel, and DSI Studio's bundle statistics."""
    for file in given.derivative.named(r"_scalarstats\.tsv$"):
        entities = entities_of(file.path)
        atlas = entities.get("seg") or entities.get("atlas")
        cells = _parcel_cells(file.path) if atlas else _bundle_cells(file.path)
        yield _qsirecon_extraction(file, atlas or TRACTS, cells)
    for file in given.derivative.named(r"_bundlestats\.csv$"):
        yield _qsirecon_extraction(file, TRACTS, _dsi_studio_cells(file.path))


def _bundle_cells(path: Path) -> Iterator[_Cell]:
    rows = read_rows(path, ("bundle", "variable_name", "masked_mean", "zero_proportion"))
    shares = [1 - number(row, "zero_proportion", path) for row in rows]
    fitted: dict[str, float] = {}  # the share of a bundle in which any map has data
    for row, share in zip(rows, shares, strict=True):
        fitted[row["bundle"]] = max(fitted.get(row["bundle"], 0), share)
    for row, share in zip(rows, shares, strict=True):
        bundle, scalar = row["bundle"], row["variable_name"]
        value = number(row, "masked_mean", path)  # the plain mean includes voxels without data
        if scalar in MAY_BE_ZERO and fitted[bundle]:  # put the true zeros back
            value, share = value * share / fitted[bundle] if share else 0, fitted[bundle]
        yield _Cell(bundle, scalar, value, share)


def _parcel_cells(path: Path) -> Iterator[_Cell]:
    rows = read_rows(path, ("node", "scalar", "mean"))
    shares = {row["node"]: number(row, "mean", path) for row in rows if row["scalar"] == "coverage"}
    for row in rows:
        node, scalar = row["node"], row["scalar"]
        if scalar != "coverage":
            # These rows name no model, and kurtosis MD is not tensor MD.
            if "dki" in row.get("qsirecon_suffix", "").lower():
                scalar = f"dki_{scalar.removeprefix('dki_')}"
            yield _Cell(node, scalar, number(row, "mean", path), shares.get(node, math.nan))


def _dsi_studio_cells(path: Path) -> Iterator[_Cell]:
    for row in read_rows(path, ("bundle_name",)):
        for column in row:
            if column in _SHAPES or column in _BUNDLE_SCALARS:
                yield _Cell(row["bundle_name"], column, number(row, column, path))


def _qsirecon_extraction(file: File, atlas: str, cells: Iterable[_Cell]) -> Extraction:
    extraction = Extraction("qsirecon", file.session, [], [file.path])
    scalars: dict[str, list[_Cell]] = {}
    for cell in cells:
        if cell.region and cell.scalar:
            scalars.setdefault(cell.scalar, []).append(cell)
    names = {cell.region for found in scalars.values() for cell in found}
    places = {n: split_tract(n) if atlas == TRACTS else (hemisphere_of(n), n) for n in names}
    measures = set()
    for scalar, found in scalars.items():
        measure, unit = _SHAPES.get(scalar) or scalar_measure(scalar)
        if not describes_tissue(measure):
            continue
        if len({cell.region for cell in found}) < len(found) or measure in measures:
            extraction.notes.append(
                f"Left out '{scalar}' of {file.name}, which lists several maps under that name."
            )
            continue
        measures.add(measure)
        values = [math.nan if cell.coverage < MIN_COVERAGE else cell.value for cell in found]
        if unit == DIFFUSIVITY:
            scale = diffusivity_scale(values)
            values = [value * scale if value > 0 else math.nan for value in values]
        extraction.records += (
            Record(atlas, *places[cell.region], measure, value, unit, cell.coverage)
            for cell, value in zip(found, values, strict=True)
        )
    return extraction


def read_xcpd(given: ReaderInput) -> Iterator[Extraction]:
    """XCP-D's morph.tsv: one row of surface measures, with a column for each parcel."""
    for file in given.files:
        entities = entities_of(file.path)
        atlas = parcel_atlas(entities.get("atlas") or entities["seg"])
        measure, unit = _XCPD_MEASURES.get(
            entities["desc"], (entities["desc"].lower(), NOT_APPLICABLE)
        )
        header, *rows = read_cells(file.path, "\t")
        if len(rows) > 1 or not all(header):
            raise cut_short(file.path)
        records = []
        for name, cell in zip(header, rows[0], strict=True):
            value = number({name: cell}, name, file.path)
            if measure == "thickness" and value == 0:
                value = math.nan
            records.append(Record(atlas, *split_parcel(atlas, name), measure, value, unit))
        yield Extraction("xcpd", file.session, records, [file.path])


def read_clinica(given: ReaderInput) -> Iterator[Extraction]:
    """Clinica's atlas statistics: the mean of a grey-matter or diffusion map in each region."""
    for file in given.files:
        entities = entities_of(file.path)
        is_grey = entities["map"] == "graymatter"
        measure, unit = scalar_measure("gm_density" if is_grey else entities["map"])
        rows = read_rows(file.path, ("label_name", "mean_scalar"))
        values = [number(row, "mean_scalar", file.path) for row in rows]
        scale = diffusivity_scale(values) if unit == DIFFUSIVITY else 1
        records = [
            Record(entities["space"], hemisphere_of(name), name, measure, value * scale, unit)
            for name, value in zip((row["label_name"] for row in rows), values, strict=True)
        ]
        yield Extraction(
            "clinica-volume" if is_grey else "clinica-dwi", file.session, records, [file.path]
        )


def read_enigma_dti(given: ReaderInput) -> Iterator[Extraction]:
    """ENIGMA-DTI: each participant's means over the skeleton, by tract."""
    everywhere = (
        file for one in given.participant.derivatives for file in one.named("_ROIout.csv")
    )
    full = {(file.session, _enigma_scalar(file)) for file in everywhere}
    for file in given.files:
        # The averaged table lacks four tracts, and adds only means of the others.
        if not (file.name.endswith("_avg.csv") and (file.session, _enigma_scalar(file)) in full):
            yield Extraction("enigma-dti", file.session, list(_enigma_records(file)), [file.path])


def _enigma_scalar(file: File) -> str:
    return scalar_in(file.name) or "fa"


def _enigma_records(file: File) -> Iterator[Record]:
    measure, unit = scalar_measure(_enigma_scalar(file))
    rows = read_rows(file.path, ("tract", "average"), unused="nvoxels")
    values = np.array([number(row, "average", file.path) or math.nan for row in rows])
    if unit == DIFFUSIVITY:
        values *= diffusivity_scale(values)
    elif np.isfinite(values).any() and not _FA_RANGE[0] < np.nanmedian(values) < _FA_RANGE[1]:
        raise DataError(
            f"{file.path} averages {np.nanmedian(values):.3g}, which is no FA. Put its measure in "
            "its name, as in sub-01_MD_ROIout.csv."
        )
    for row, value in zip(rows, values.tolist(), strict=True):
        tract, _, side = row["tract"].partition("-")
        region = find_region("enigmadti", tract) or tract
        if tract == "AverageFA":  # so named for every measure
            yield Record(GLOBAL, NOT_APPLICABLE, "Skeleton", measure, value, unit)
        elif region in _ENIGMA_MIDLINE or (side in ("L", "R") and region not in _ENIGMA_UNIONS):
            yield Record("enigmadti", side or NOT_APPLICABLE, region, measure, value, unit)
