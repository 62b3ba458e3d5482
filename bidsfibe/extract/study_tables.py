"""Read a table of the whole study once, for the jobs of all its participants.

The first job to need a table leaves its summary in the work folder, and the others wait for that.
"""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from bidsfibe.bids_names import participant_label
from bidsfibe.errors import DataError
from bidsfibe.extract.contract import Record
from bidsfibe.extract.profiles import Summary, profile_records
from bidsfibe.extract.state import checksum, software_digest
from bidsfibe.features import Feature
from bidsfibe.files import atomic, locked, read_json, write_text

Summarise = Callable[[Sequence[Path]], Summary]
"""Reads a study's files. The rows of its result are named by subject and session, or ""."""


@dataclass(frozen=True)
class StudyTable:
    values: np.ndarray  # one row a scan, mapped from the disk
    features: list[Feature]
    rows: dict[str, list[tuple[str, int]]]  # by label, each scan's session and row
    checksums: dict[Path, str]

    def scans_of(self, label: str) -> list[tuple[str | None, list[Record]]]:
        return [
            (session or None, profile_records(self.values[row], self.features))
            for session, row in self.rows.get(label, ())
        ]


def study_table(paths: Sequence[Path], summarise: Summarise, scratch: Path) -> StudyTable:
    return _load(tuple(paths), summarise, summary_place(paths, scratch))


def listed_subjects(
    path: Path, read: Callable[[Path], list[str]], scratch: Path
) -> tuple[str, ...]:
    return tuple(
        computed_once(summary_place([path], scratch).with_suffix(".subjects"), lambda: read(path))
    )


def summary_place(paths: Sequence[Path], scratch: Path) -> Path:
    stamps = [(path, (status := path.stat()).st_size, status.st_mtime_ns) for path in paths]
    key = hashlib.sha256(ascii((stamps, software_digest())).encode()).hexdigest()
    return scratch / "tables" / key[:32]


@lru_cache(maxsize=128)  # TRACULA has a table for each of 42 tracts
def _load(paths: tuple[Path, ...], summarise: Summarise, place: Path) -> StudyTable:
    def save() -> dict[str, Any]:
        values, features = summarise(paths)
        with atomic(place.with_suffix(".npy")) as scratch:
            np.save(scratch, np.ascontiguousarray(values))
        rows: dict[str, list[tuple[str, int]]] = {}
        for row, (subject, session) in enumerate(values.index):
            rows.setdefault(participant_label(subject), []).append((session, row))
        described = [astuple(feature) for feature in features.values()]
        return {"features": described, "rows": rows, "checksums": list(map(checksum, paths))}

    saved = computed_once(place.with_suffix(".json"), save)
    return StudyTable(
        np.load(place.with_suffix(".npy"), mmap_mode="r"),
        [Feature(*fields) for fields in saved["features"]],
        saved["rows"],
        dict(zip(paths, saved["checksums"], strict=True)),
    )


def computed_once(file: Path, compute: Callable[[], Any]) -> Any:
    """Save the result or its error, so that a damaged table is not read for each participant."""
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        with locked(file.with_suffix(".lock")):
            if not file.exists():
                try:
                    outcome = {"result": compute()}
                except DataError as error:
                    outcome = {"error": str(error)}
                write_text(file, json.dumps(outcome))
    outcome = read_json(file)
    if "error" in outcome:
        raise DataError(outcome["error"])
    return outcome["result"]
