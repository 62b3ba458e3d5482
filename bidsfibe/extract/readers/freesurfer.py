"""FreeSurfer 5 to 8, FastSurfer, Infant FreeSurfer and M-CRIB-S: stats, and sulcal depth."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from bidsfibe.atlases.names import (
    UNITS,
    canonical_region,
    describe_total,
    parcel_atlas,
    resolve_atlas_name,
    split_hemisphere,
    split_parcel,
)
from bidsfibe.atlases.regions import ANNOTS, NOT_IN_DKT, REGIONS
from bidsfibe.errors import DataError
from bidsfibe.extract.contract import Extraction, ReaderInput, Record, check_size, cut_short
from bidsfibe.extract.freesurfer_files import (
    MAX_MEGABYTES,
    Stats,
    passed_over,
    pipeline_of,
    read_stats,
    subject_folders,
)
from bidsfibe.features import GLOBAL, HEAD_SIZE, NOT_APPLICABLE
from bidsfibe.files import is_pointer

# For each table, the files that may hold it, in order of preference.
_SEGMENTATIONS = {
    "aseg": ("aseg", "aseg+DKT.VINN", "aseg+DKT"),  # FastSurfer links the last to the second
    "wmparc": ("wmparc", "wmparc.DKTatlas.mapped"),
}
# Each parcellation's file has slightly different totals, and the first one's are kept.
_PARCELLATIONS = (*ANNOTS.values(), ("w-g.pct",))
_SHAPE = {"ThickAvg": "thickness", "SurfArea": "area", "GrayVol": "volume", "MeanCurv": "curvature"}
_CONTRAST = {"Mean": "contrast"}
_SURFACE_FILE = re.compile(r"([lr])h\.(.+)\.stats")
# These measure the regions of another file again.
_REPEATS = re.compile(r"\.(pial|thresh)$|w-g\.pct|^curv$")

MAX_SURFACE_MEGABYTES = 50
# Before FreeSurfer 6, sulc had no unit and stayed within about 2. In mm, adults reach beyond 10.
_MIN_RANGE_MM = 3


def read(given: ReaderInput) -> Iterator[Extraction]:
    derivative = given.derivative
    for session, (folder, *others) in subject_folders(derivative, derivative.files).items():
        # Infant FreeSurfer's older script writes aseg.stats outside the stats folder.
        files = derivative.named(rf"^{re.escape(folder)}/(stats/[^/]+|aseg\.stats)$")
        extraction = _read_subject({file.name: file.path for file in files}, session)
        if not extraction.records:
            continue
        if extraction.source == "freesurfer":
            extraction.source = pipeline_of(replace(derivative, files=tuple(files)))
        extraction.version = _version(extraction, derivative.root / folder)
        if ".long." in folder:
            extraction.version = f"{extraction.version or 'unknown'} longitudinal"
        extraction.notes += passed_over(folder, others)
        yield extraction


def _read_subject(stats: dict[str, Path], session: str | None) -> Extraction:
    def first_of(prefix: str, names: tuple[str, ...]) -> Stats | None:
        path = next(filter(None, (stats.get(f"{prefix}{name}.stats") for name in names)), None)
        return read_stats(path) if path else None

    surfaces = [
        (side, table)
        for names in _PARCELLATIONS
        for side in "LR"
        if (table := first_of(f"{side.lower()}h.", names))
    ]
    volumes = [
        (atlas, table) for atlas, names in _SEGMENTATIONS.items() if (table := first_of("", names))
    ]
    parcels = list(_other_parcellations(stats))
    tables = [table for *_, table in volumes + surfaces + parcels]
    is_mcribs = any(table.writer == "mcribs" for table in tables)
    files = [table.path for table in tables]
    extraction = Extraction("mcribs" if is_mcribs else "freesurfer", session, [], files)
    extraction.version = next((table.version for table in tables if table.version), None)
    if head_size := stats.get("eTIV.txt"):  # an infant's, where the headers have an adult's
        extraction.records.append(_infant_head_size(head_size))
        extraction.files.append(head_size)
    for side, table in surfaces:
        extraction.records += _cortical_records(table, side, extraction.notes)
    for atlas, table in volumes:
        extraction.records += _segment_records(table, atlas)
        extraction.records += _totals(table, NOT_APPLICABLE)
    for side, table in surfaces:
        if not table.overlay:
            extraction.records += _totals(table, side)
    for atlas, side, table in parcels:
        _add_parcellation(extraction, table, atlas, side)
    unique: dict[tuple[str, ...], Record] = {}
    for record in extraction.records:
        unique.setdefault(record[:4], record)
    extraction.records = list(unique.values())
    return extraction


def _other_parcellations(stats: dict[str, Path]) -> Iterator[tuple[str, str, Stats]]:
    """Return the atlas, side and table of each annotation that a user has added."""
    known = {name for names in _PARCELLATIONS for name in names}
    for name, path in stats.items():
        match = _SURFACE_FILE.fullmatch(name)
        if not match or match[2] in known or _REPEATS.search(match[2]):
            continue
        check_size(path, MAX_MEGABYTES)
        if is_pointer(path) or re.search(rb"ThickAvg|mris_anatomical_stats", path.read_bytes()):
            annot = "brodmann" if match[2] in ("BA", "BA_exvivo") else match[2]
            atlas = resolve_atlas_name(annot) or parcel_atlas(annot.removeprefix("aparc."))
            yield atlas, match[1].upper(), read_stats(path)


def _add_parcellation(extraction: Extraction, table: Stats, atlas: str, side: str) -> None:
    """Two annotations may go by one atlas's name. Each measure comes whole from the first."""
    taken = {one.measure for one in extraction.records if one[:2] == (atlas, side)}
    extraction.records += (r for r in _parcel_records(table, atlas, side) if r.measure not in taken)
    if repeats := [measure for measure in _measures(table).values() if measure in taken]:
        extraction.notes.append(
            f"Passed over {', '.join(repeats)} in {table.path.name}: an earlier file gives {atlas}."
        )


def _parcel_records(table: Stats, atlas: str, side: str) -> Iterator[Record]:
    if len(set(table.regions)) < len(table.regions):
        raise DataError(f"{table.path} lists a region twice.")
    names = (split_hemisphere(name)[1].removesuffix("_exvivo") for name in table.regions)
    regions = [split_parcel(atlas, name)[1] for name in names]
    for column, measure in _measures(table).items():
        for region, value in zip(regions, table.numbers(column), strict=True):
            if region.lower() != "corpuscallosum":
                yield Record(atlas, side, region, measure, value or math.nan, _unit(measure))


def _measures(table: Stats) -> dict[str, str]:
    if table.writer == "mcribs":  # its MeanCurv is multiplied by the area of a vertex
        return {column: measure for column, measure in _SHAPE.items() if column != "MeanCurv"}
    if table.overlay:  # the other columns repeat another file, or are computed from the overlay
        return {"ThickAvg": f"mean_{table.overlay}" if table.overlay in UNITS else table.overlay}
    if table.is_pial:
        return _SHAPE | {"SurfArea": "pial_area", "MeanCurv": "pial_curvature"}
    return _CONTRAST if "w-g.pct" in table.path.name else _SHAPE


def _unit(measure: str) -> str:
    return UNITS.get(measure.removeprefix("pial_"), NOT_APPLICABLE)


def _infant_head_size(path: Path) -> Record:
    check_size(path, MAX_MEGABYTES)
    try:
        value = float(path.read_bytes())
    except ValueError as error:
        raise cut_short(path) from error
    return Record(GLOBAL, NOT_APPLICABLE, HEAD_SIZE, "volume", value or math.nan, "mm³")


def _cortical_records(table: Stats, side: str, notes: list[str]) -> Iterator[Record]:
    rows = {split_hemisphere(name)[1]: row for row, name in enumerate(table.regions)}
    atlas = _cortical_atlas(table, set(rows))
    missing = [region for region in REGIONS[atlas] if region not in rows]
    if 2 * len(missing) > len(REGIONS[atlas]):
        raise cut_short(table.path)
    if missing:
        notes.append(f"{table.path.name} has no row for {', '.join(missing)}.")
    for column, measure in _measures(table).items():
        values = table.numbers(column)
        for region in REGIONS[atlas]:
            value = values[rows[region]] if region in rows else 0
            yield Record(atlas, side, region, measure, value or math.nan, _unit(measure))


def _cortical_atlas(table: Stats, regions: set[str]) -> str:
    if "a2009s" in table.path.name:
        return "destrieux"
    # FastSurfer writes DKT's regions under the Desikan-Killiany file names.
    return "dkt" if "DKT" in table.path.name or regions.isdisjoint(NOT_IN_DKT) else "desikan"


def _segment_records(table: Stats, atlas: str) -> Iterator[Record]:
    for name, volume in zip(table.regions, table.numbers("Volume_mm3"), strict=True):
        side, region = split_hemisphere(name)
        if table.writer == "mcribs" and (name.startswith("ctx-") or not volume):
            continue  # it lists all of a colour table
        if name.startswith("ctx-"):  # FastSurfer without surfaces
            yield Record("dkt", side, region, "volume", volume or math.nan, "mm³")
        elif region == "Cerebral-White-Matter":
            yield Record(GLOBAL, side, "CerebralWhiteMatter", "volume", volume, "mm³")
        else:
            yield Record(atlas, side, region, "volume", volume, "mm³")


def _totals(table: Stats, side: str) -> Iterator[Record]:
    for name, value in table.measures.items():
        if total := describe_total(name, side):
            hemisphere, region, measure = total
            if value <= 0 and measure != "count":
                value = math.nan
            yield Record(GLOBAL, hemisphere, region, measure, value, _unit(measure))


def _version(extraction: Extraction, folder: Path) -> str | None:
    stamp = folder / "scripts" / "build-stamp.txt"
    text = stamp.read_text(errors="replace") if stamp.is_file() else ""
    build = re.search(r"-v?(\d+\.\d+\.\d+)", text)
    if extraction.source != "fastsurfer":
        return build[1] if build else extraction.version
    # FastSurfer's build stamp and surface tables name the FreeSurfer that it called.
    paths = (folder / f"stats/{name}.stats" for name in _SEGMENTATIONS["aseg"])
    for table in map(read_stats, filter(Path.is_file, paths)):
        if table.writer == "fastsurfer":
            return table.version
    freesurfer = build[1] if build else extraction.version
    return freesurfer and f"unknown (with FreeSurfer {freesurfer})"


def read_sulc(given: ReaderInput) -> Iterator[Extraction]:
    """Mean sulcal depth of each cortical region, from FreeSurfer's surface files."""
    derivative = given.derivative
    present = {file.path for file in derivative.files}
    wanted = {"desikan", *map(resolve_atlas_name, given.settings.atlas)}
    source = pipeline_of(derivative)
    for session, (name, *_) in subject_folders(derivative, derivative.files).items():
        folder = derivative.root / name
        for atlas in (atlas for atlas in ANNOTS if atlas in wanted):
            extraction = Extraction(source, session, [], [])
            for side in ("lh", "rh"):
                sulc = folder / f"surf/{side}.sulc"
                annots = (folder / f"label/{side}.{stem}.annot" for stem in ANNOTS[atlas])
                annot = next((path for path in annots if path in present), None)
                if annot and sulc in present:
                    extraction.records += _sulc_records(sulc, annot, atlas, side[0].upper())
                    extraction.files += [sulc, annot]
            yield extraction


def _sulc_records(sulc: Path, annot: Path, atlas: str, side: str) -> Iterator[Record]:
    depths, labels, names = _read_surface(sulc, annot)
    counts = np.bincount(labels + 1, minlength=len(names) + 1)[1:]  # -1 is unlabelled
    totals = np.bincount(labels + 1, depths, len(names) + 1)[1:]
    means = {name: total / n for name, total, n in zip(names, totals, counts, strict=True) if n}
    if atlas == "desikan" and not means.keys() & NOT_IN_DKT:  # FastSurfer's link to its DKT labels
        atlas = "dkt"
    unit = "mm" if np.abs(depths).max() > _MIN_RANGE_MM else NOT_APPLICABLE
    for region in REGIONS[atlas]:
        yield Record(atlas, side, region, "sulc", float(means.get(region, math.nan)), unit)


def _read_surface(sulc: Path, annot: Path) -> tuple[np.ndarray, np.ndarray, list[str]]:
    from nibabel.freesurfer import read_annot, read_morph_data

    for path in (sulc, annot):
        check_size(path, MAX_SURFACE_MEGABYTES)
    try:
        labels, _, names = read_annot(annot)
    except Exception as error:  # nibabel raises a bare Exception for a missing colour table
        raise cut_short(annot) from error
    try:
        depths = read_morph_data(sulc).reshape(len(labels))
    except (ValueError, IndexError) as error:
        raise cut_short(sulc) from error
    return depths, labels, [canonical_region(name.decode(errors="replace")) for name in names]
