"""The participant tables: one long table a scan, and all of them as one wide table.

A large study has ten million rows in them, so they are joined and split as plain text.
"""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bidsfibe.atlases.regions import REGIONS
from bidsfibe.errors import DataError
from bidsfibe.extract.contract import BINARY_MAPS, Extraction, is_region, natural_order
from bidsfibe.features import NOT_APPLICABLE, Feature, feature_name
from bidsfibe.files import as_cell, from_cell, read_json
from bidsfibe.notes import Note, note
from bidsfibe.phrases import counted, shortened

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2
"""Format 1 has the same columns, from readers that named or chose some values otherwise."""
_HEADER = "feature\tsource\tatlas\themisphere\tregion\tmeasure\tvalue\tunit\tcoverage"
COLUMNS = _HEADER.split()
_WIDTH, _VALUE, _UNIT = len(COLUMNS), COLUMNS.index("value"), COLUMNS.index("unit")


@dataclass(frozen=True)
class ParticipantTables:
    values: "pd.DataFrame"  # one row a scan, indexed by participant_id and session_id (or "n/a")
    features: dict[str, Feature]
    versions: dict[tuple[str, str], dict[str, str]]  # scan to source to version
    notes: list[Note]  # for the report, so without participant labels
    left_out: tuple[str, ...] = ()  # extracted earlier, and now without a table


def table_path(output_dir: Path, label: str, session: str | None) -> Path:
    parts = [f"sub-{label}"] + ([f"ses-{session}"] if session else [])
    return output_dir.joinpath(*parts, "_".join([*parts, "features.tsv"]))


def existing_tables(output_dir: Path, label: str) -> dict[str | None, Path]:
    """Find a participant's tables by session: the one without a session first, then in order."""
    folders = (output_dir / f"sub-{label}").glob("ses-*")
    sessions = sorted((folder.name.removeprefix("ses-") for folder in folders), key=natural_order)
    paths = {session: table_path(output_dir, label, session) for session in (None, *sessions)}
    return {session: path for session, path in paths.items() if path.is_file()}


def extracted_labels(output_dir: Path) -> list[str]:
    folders = (path for path in output_dir.glob("sub-*") if path.suffix != ".html")
    return sorted(folder.name.removeprefix("sub-") for folder in folders)


def format_table(extractions: Sequence[Extraction]) -> str:
    lines = [_HEADER]
    for extraction in extractions:
        for atlas, hemisphere, region, measure, value, unit, coverage in extraction.records:
            what = _description(extraction.source, atlas, hemisphere, region, measure)
            lines.append(f"{what}\t{_number(value)}\t{unit}\t{_number(coverage)}")
    return "\n".join(lines) + "\n"


@lru_cache(maxsize=65536)
def _description(source: str, *parts: str) -> str:
    cells = (feature_name(*parts), source, *parts)
    return "\t".join(as_cell(" ".join(cell.replace('"', "'").split())) for cell in cells)


def _number(value: float) -> str:
    return f"{value:.10g}" if math.isfinite(value) else NOT_APPLICABLE


def read_participant_tables(
    output_dir: Path, participant_labels: Sequence[str] = (), session_labels: Sequence[str] = ()
) -> ParticipantTables:
    """Read the tables of the given participants and sessions, or of all."""
    import pandas as pd

    columns = _Columns()
    scans, left_out = [], []
    versions: dict[tuple[str, str], dict[str, str]] = {}
    earlier: dict[str, list[np.ndarray]] = {}  # by participant, the columns of format 1 tables
    current: list[np.ndarray] = []
    for label in sorted(set(participant_labels)) or extracted_labels(output_dir):
        tables = existing_tables(output_dir, label)
        if not tables and (output_dir / f"sub-{label}").is_dir():
            left_out.append(f"sub-{label}")
        for session, paths in _scans(tables, session_labels):
            scan = (f"sub-{label}", f"ses-{session}" if session else NOT_APPLICABLE)
            versions[scan], parts = {}, []
            for path in paths:
                is_current, producers = _read_sidecar(path)
                versions[scan] |= producers
                parts.append(columns.read(path))
                (current if is_current else earlier.setdefault(scan[0], [])).append(parts[-1][0])
            scans.append(parts)
    format_notes = _check_formats(earlier, current, columns.features)
    values = np.full((len(scans), len(columns.features)), np.nan)
    for row, parts in zip(values, scans, strict=True):
        for positions, numbers in parts:
            row[positions] = numbers
    index = pd.MultiIndex.from_tuples(list(versions), names=["participant_id", "session_id"])
    kept, notes = _one_source_each(values, columns.features, [person for person, _ in versions])
    if len(kept) < len(columns.features):
        values = values[:, kept]
    features = {columns.features[column].name: columns.features[column] for column in kept}
    frame = pd.DataFrame(values, index=index, columns=list(features), copy=False)
    if left_out:
        notes.append(note("extracted_then_removed", participants=len(left_out)))
    notes += _binary_map_notes(versions) + format_notes
    return ParticipantTables(frame, features, versions, notes, tuple(left_out))


def _check_formats(
    earlier: dict[str, list[np.ndarray]], current: list[np.ndarray], features: list[Feature]
) -> list[Note]:
    """Tables of format 1 remain where their derivatives are out of reach. Alone, they agree."""
    if not earlier:
        return []
    is_changed = np.array([_is_read_otherwise(one) for one in features], dtype=bool)
    if current:
        is_new = np.zeros(len(features), dtype=bool)
        for positions in current:
            is_new[positions] = True
        is_changed |= ~is_new & np.array([_is_own_parcellation(one) for one in features])
    changed = {
        who: features[at]
        for who, tables in earlier.items()
        for positions in tables
        for at in positions[is_changed[positions]][:1]
    }
    if changed and current:
        example = next(iter(changed.values()))
        raise DataError(
            f"The tables of {shortened(list(changed), most=3)} are from an earlier bidsfibe, which "
            f"may have read {example.name} ({example.source}) otherwise than it was read for the "
            "others. Run the participant level on their derivatives again, or delete their folders "
            "from the output."
        )
    return [note("earlier_tables", participants=len(earlier))] if changed or current else []


def _is_read_otherwise(feature: Feature) -> bool:
    return feature.source == "synthseg" or not is_region(feature.region)


def _is_own_parcellation(feature: Feature) -> bool:
    """Format 1 took a user's FreeSurfer table for what its file name and columns suggest."""
    return feature.source in ("freesurfer", "fastsurfer") and (
        feature.measure in ("thickness", "area") and feature.atlas not in REGIONS
    )


def _binary_map_notes(versions: dict[tuple[str, str], dict[str, str]]) -> list[Note]:
    sources = {
        source
        for found in versions.values()
        for source, version in found.items()
        if BINARY_MAPS in version
    }
    notes = []
    for source in sorted(sources):
        scans = {scan: found[source] for scan, found in versions.items() if source in found}
        binary = [person for (person, _), version in scans.items() if BINARY_MAPS in version]
        if len(binary) < len(scans):
            logger.warning("The grey-matter maps of %s are binary.", ", ".join(binary))
            notes.append(
                note("binary_maps_mixed", source=source, binary=len(binary), scans=len(scans))
            )
    return notes


def _one_source_each(
    values: np.ndarray, features: list[Feature], people: list[str]
) -> tuple[list[int], list[Note]]:
    """Keep each feature's most common pipeline and unit, which differ more than people do."""
    present = ~np.isnan(values)
    best: dict[str, int] = {}
    passed_over: dict[tuple[str, str], list[int]] = {}
    for column in np.argsort(-present.sum(axis=0), kind="stable").tolist():
        winner = best.setdefault(features[column].name, column)
        if winner != column:
            sources = features[column].source, features[winner].source
            passed_over.setdefault(sources, []).append(column)
    notes = []
    for (source, usual_source), columns in passed_over.items():
        who = sorted({people[row] for row in np.flatnonzero(present[:, columns].any(axis=1))})
        if who:
            unit = " with another unit" if source == usual_source else ""
            what = f"{counted(len(columns), 'feature')} from {source}{unit}"
            whose = f"{counted(len(who), 'participant')} ({', '.join(who)})"
            logger.warning("Left out the values of %s in %s.", what, whose)
            notes.append(
                note(
                    "rarer_source_dropped",
                    features=len(columns),
                    participants=len(who),
                    source=source,
                    usual_source=usual_source,
                )
            )
    return sorted(best.values()), notes


def _scans(
    tables: dict[str | None, Path], wanted: Sequence[str]
) -> Iterator[tuple[str | None, list[Path]]]:
    """Return the tables of each scan. Anatomy that sessions share joins only the first of them."""
    shared = [tables.pop(None)] if None in tables else []
    if shared and not tables:
        yield None, shared
    for session, path in tables.items():
        if not wanted or session in wanted:
            yield session, [*shared, path]
            shared = []


def _read_sidecar(table: Path) -> tuple[bool, dict[str, str]]:
    """Return whether a table has today's format, and the version of each producer."""
    try:
        sidecar = read_json(table.with_suffix(".json"))
        newer, producers = sidecar["FormatVersion"] > FORMAT_VERSION, sidecar["Producers"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise _damaged(table.with_suffix(".json")) from error
    if newer:
        raise DataError(f"{table} was written by a later bidsfibe. Upgrade to read it.")
    return sidecar["FormatVersion"] == FORMAT_VERSION, producers


class _Columns:
    """Gives each feature of each source a column. Most tables are alike, and are placed once."""

    def __init__(self) -> None:
        self.features: list[Feature] = []
        self._column: dict[tuple[bytes, ...], int] = {}
        self._layouts: dict[bytes, np.ndarray] = {}

    def read(self, path: Path) -> tuple[np.ndarray, np.ndarray]:
        """Return a table's columns, and its values for them."""
        cells = path.read_bytes().rstrip().replace(b"\n", b"\t").split(b"\t")
        if b"\t".join(cells[:_WIDTH]).strip() != _HEADER.encode() or len(cells) % _WIDTH:
            raise _damaged(path)
        try:
            texts = cells[_WIDTH + _VALUE :: _WIDTH]
            numbers = np.array([math.nan if text == b"n/a" else float(text) for text in texts])
            layout = b"\t".join(cells[::_WIDTH] + cells[1::_WIDTH] + cells[_UNIT::_WIDTH])
            if layout not in self._layouts:
                rows = range(_WIDTH, len(cells), _WIDTH)
                self._layouts[layout] = np.array([self._place(cells, row) for row in rows], int)
        except ValueError as error:
            raise _damaged(path) from error
        return self._layouts[layout], numbers

    def _place(self, cells: list[bytes], start: int) -> int:
        key = (cells[start], cells[start + 1], cells[start + _UNIT])
        if key not in self._column:
            row = [from_cell(cell.decode()) for cell in cells[start : start + _WIDTH]]
            self._column[key] = len(self.features)
            self.features.append(Feature(*row[:_VALUE], *row[_VALUE + 1 : -1]))
        return self._column[key]


def _damaged(path: Path) -> DataError:
    return DataError(f"{path} is not as bidsfibe wrote it. Delete it and extract again.")
