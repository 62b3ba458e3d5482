"""QSIRecon's tables: scalars by bundle and by parcel, and DSI Studio's bundle statistics."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from bidsfibe.atlases.labels import hemisphere_of
from bidsfibe.atlases.tracts import TRACTS, split_tract
from bidsfibe.extract.delimited import numbers, read_delimited
from bidsfibe.extract.inputs import Derivative, File, Participant
from bidsfibe.extract.records import MIN_COVERAGE, Extraction, Record
from bidsfibe.extract.units import DIFFUSIVITY, diffusivity_scale, scalar_measure
from bidsfibe.settings import Settings

_SHAPES = {
    "volume_mm3": ("volume", "mm³"),
    "total_volume_mm3": ("volume", "mm³"),
    "mean_length_mm": ("length", "mm"),
}
_BUNDLE_SCALARS = ("dti_fa", "fa", "md", "ad", "rd", "qa", "gfa", "iso")


def read(
    derivative: Derivative, participant: Participant, settings: Settings
) -> Iterator[Extraction]:
    for file in derivative.named(r"_scalarstats\.tsv$"):
        atlas = file.entities.get("segmentation") or file.entities.get("atlas")
        rows = _parcel_rows(file.path) if atlas else _bundle_rows(file.path)
        yield _extraction(file, atlas or TRACTS, rows)
    for file in derivative.named(r"_bundlestats\.csv$"):
        yield _extraction(file, TRACTS, _dsi_studio_rows(file.path))


def _bundle_rows(path: Path) -> pd.DataFrame:
    table = read_delimited(path, ("bundle", "variable_name", "masked_mean", "zero_proportion"))
    return pd.DataFrame(
        {
            "region": table["bundle"],
            "scalar": table["variable_name"],
            "value": numbers(table["masked_mean"], path),  # the plain mean includes zeros
            "coverage": 1 - numbers(table["zero_proportion"], path),
        }
    )


def _parcel_rows(path: Path) -> pd.DataFrame:
    table = read_delimited(path, ("node", "scalar", "mean"), dtype={"node": str, "scalar": str})
    rows = table[["node", "scalar"]].set_axis(["region", "scalar"], axis="columns")
    rows["value"] = numbers(table["mean"], path)
    is_coverage = rows["scalar"] == "coverage"
    rows["coverage"] = rows["region"].map(rows[is_coverage].groupby("region")["value"].min())
    if "qsirecon_suffix" in table:  # these rows name no model, and kurtosis MD is not tensor MD
        is_kurtosis = table["qsirecon_suffix"].astype(str).str.contains("DKI", case=False)
        rows.loc[is_kurtosis, "scalar"] = "dki_" + rows["scalar"].str.removeprefix("dki_")
    return rows[~is_coverage]


def _dsi_studio_rows(path: Path) -> pd.DataFrame:
    table = read_delimited(path, ("bundle_name",)).set_index("bundle_name")
    known = table[[name for name in table if name in _SHAPES or name in _BUNDLE_SCALARS]]
    wide = known.apply(numbers, path=path).rename_axis("region").reset_index()
    return wide.melt("region", var_name="scalar").assign(coverage=np.nan)


def _extraction(file: File, atlas: str, rows: pd.DataFrame) -> Extraction:
    extraction = Extraction("qsirecon", file.session, [], [file.path])
    rows = rows.dropna(subset=["region", "scalar"]).astype({"region": str, "scalar": str})
    measures = set()
    for scalar, part in rows.groupby("scalar", sort=False):
        measure, unit = _SHAPES.get(str(scalar)) or scalar_measure(str(scalar))
        if part["region"].duplicated().any() or measure in measures:
            extraction.notes.append(
                f"Left out '{scalar}' of {file.name}, which lists several maps under that name."
            )
            continue
        measures.add(measure)
        values = part["value"].mask(part["coverage"] < MIN_COVERAGE)
        if unit == DIFFUSIVITY:
            values = values.where(values > 0) * diffusivity_scale(values)
        for name, value, coverage in zip(part["region"], values, part["coverage"], strict=True):
            side, region = split_tract(name) if atlas == TRACTS else (hemisphere_of(name), name)
            extraction.records.append(Record(atlas, side, region, measure, value, unit, coverage))
    return extraction
