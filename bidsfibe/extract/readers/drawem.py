"""Newborns in the dHCP structural pipeline: its table of measures, and Draw-EM's label images."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from bidsfibe.bids_names import participant_label
from bidsfibe.errors import DataError, MissingInputError
from bidsfibe.extract.contract import Extraction, File, ReaderInput, Record
from bidsfibe.extract.delimited import AS_WRITTEN, number, participant_rows, study_rows
from bidsfibe.features import GLOBAL, HEAD_SIZE, NOT_APPLICABLE

# The pipeline scales sulcal depth and curvature by brain size. Its rel- columns are left out.
_MEASURES = {
    "volume": ("volume", "mm³"),
    "thickness": ("thickness", "mm"),
    "surface-area": ("area", "mm²"),
    "GI": ("gyrification", NOT_APPLICABLE),
    "sulc": ("sulc", NOT_APPLICABLE),
    "curvature": ("curvature", NOT_APPLICABLE),
}
# By label, from 1.
_TISSUES = (
    *("CSF", "Cortical gray matter", "White matter", "Background", "Ventricles", "Cerebellum"),
    *("Deep Gray Matter", "Brainstem", "Hippocampi and Amygdala"),
)
_BACKGROUND_LABELS = (84, 85)
_NO_REGION = re.compile(r"background|merged region", re.IGNORECASE)
_SIDE = re.compile(r"\b(left|right)\b", re.IGNORECASE)


def read_measures(given: ReaderInput) -> Iterator[Extraction]:
    for file in given.files:
        header = study_rows(file.path)[0]
        for row in participant_rows(file.path, given.participant.label):
            if len(row) != len(header):
                raise DataError(
                    f"{file.path} has {len(row)} cells for {row[0]}, and {len(header)} in its "
                    "header: the pipeline did not finish some measures. See its log."
                )
            session = participant_label(row[1].removeprefix("ses-")) or None
            records = _with_head_size(_measures(header[3:], row[3:], file.path))
            yield Extraction("drawem", session, records, [file.path])


def subjects_in(path: Path, scratch: Path) -> tuple[str, ...]:
    rows = study_rows(path, whole=False)
    if len(rows) < 2 or rows[0][:2] != ["subject ID", "session ID"]:
        raise DataError(f"{path} has no rows below subject ID and session ID. {AS_WRITTEN}")
    return tuple(dict.fromkeys(row[0] for row in rows[1:]))


def read_labels(given: ReaderInput) -> Iterator[Extraction]:
    """Return the volume of each label."""
    from bidsfibe.atlases import images

    for file in given.files:
        data, grid = images.read_labels(file.path)
        volumes = (images.label_sizes(data) * grid.voxel_volume).tolist()
        is_tissues = bool(re.search(r"drawem(9|_tissue)", file.name))
        names, tables = (dict(enumerate(_TISSUES, 1)), []) if is_tissues else _region_names(file)
        if len(volumes) - 1 > max(names):
            raise DataError(f"{file.path} has labels beyond Draw-EM's {max(names)}.")
        records = (
            Record(*_region(name, is_tissues), "volume", volume or math.nan, "mm³")
            for label, name in names.items()
            if not _NO_REGION.search(name)
            for volume in volumes[label : label + 1] or [0]
        )
        yield Extraction("drawem", file.session, _with_head_size(records), [file.path, *tables])


def _region_names(file: File) -> tuple[dict[int, str], list[Path]]:
    """Return the names in the release's label table, whose licence keeps it from being bundled."""
    from bidsfibe.atlases.labels import read_label_table
    from bidsfibe.atlases.lookup import table_beside

    with suppress(MissingInputError):
        path = table_beside(file.path)
        return {label: one.name for label, one in read_label_table(path).regions.items()}, [path]
    return {
        label: f"label-{label}" for label in range(1, 88) if label not in _BACKGROUND_LABELS
    }, []


def _measures(header: list[str], cells: list[str], path: Path) -> Iterator[Record]:
    for place, (column, cell) in enumerate(zip(header, cells, strict=True)):
        kind, _, name = column.partition(" - ")
        if kind not in _MEASURES or _NO_REGION.search(name):
            continue
        measure, unit = _MEASURES[kind]
        value = number({column: cell}, column, path)
        if value == 0 and unit != NOT_APPLICABLE:
            value = math.nan
        if name:  # CSF is a tissue first, and later one of the 87 regions
            is_tissue = name in _TISSUES and header.index(column) == place
            yield Record(*_region(name, is_tissue), measure, value, unit)
        else:
            region = "BrainSegNotVent" if kind == "volume" else "Cortex"
            yield Record(GLOBAL, NOT_APPLICABLE, region, measure, value, unit)


def _region(name: str, is_tissue: bool) -> tuple[str, str, str]:
    """Return the atlas, hemisphere and region of a label's name."""
    if is_tissue:
        return "drawem", NOT_APPLICABLE, name
    side = _SIDE.search(name)
    region = " ".join(_SIDE.sub("", name).replace(",", "").split())
    return "drawem87", side[1][0].upper() if side else NOT_APPLICABLE, region


def _with_head_size(found: Iterable[Record]) -> list[Record]:
    """Add the intracranial volume, which is the sum of the tissues without the background."""
    records = list(found)
    tissues = [record.value for record in records if record.atlas == "drawem"]
    if len(tissues) == len(_TISSUES) - 1:
        records.append(Record(GLOBAL, NOT_APPLICABLE, HEAD_SIZE, "volume", sum(tissues), "mm³"))
    return records
