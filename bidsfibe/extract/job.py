"""Bring one participant's tables up to date, and move aside what they would replace."""

import json
import math
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from bidsfibe import __version__
from bidsfibe.errors import BidsfibeError, DataError, UsageError
from bidsfibe.extract.contract import Extraction, File, Participant, Record
from bidsfibe.extract.discovery import Location
from bidsfibe.extract.scans import Scans, check_refusals, choose, is_readable, read_participant
from bidsfibe.extract.state import (
    DatasetIdentity,
    ExtractionRecipe,
    ExtractionState,
    checksum,
    fingerprint,
    passes_of,
)
from bidsfibe.extract.tables import FORMAT_VERSION, existing_tables, format_table, table_path
from bidsfibe.files import atomic, not_fetched, write_json, write_text
from bidsfibe.phrases import shortened
from bidsfibe.settings import Settings

Status = Literal["extracted", "unchanged", "nothing", "failed"]
PageWriter = Callable[[Path, str, str | None], object]
"""Takes the output folder, the label and any error. The report is a layer above this one."""

_COLUMNS = {
    "feature": "The name of the feature, which is the same across producer versions",
    "source": "The pipeline whose files gave the value",
    "atlas": "The atlas of the region; global for whole-brain totals and head size",
    "hemisphere": "L, R or n/a",
    "region": "The atlas's name for the region",
    "measure": "What was measured",
    "value": "The measurement, or n/a where it is missing",
    "unit": "The unit of the value",
    "coverage": "The share of the region that had data, where that is known",
}


@dataclass
class ParticipantResult:
    status: Status
    error: str | None = None
    notes: list[str] = field(default_factory=list)
    moved_to: Path | None = None


def extract_participant(
    label: str,
    locations: list[Location],
    recipe: ExtractionRecipe,
    dataset: DatasetIdentity,
    settings: Settings,
    write_page: PageWriter,
) -> ParticipantResult:
    participant = Participant(label, tuple(location.derivative for location in locations))
    earlier = ExtractionState.load(settings.output_dir / f"sub-{label}")
    return _ParticipantJob(participant, recipe, dataset, settings, write_page, earlier).run()


@dataclass
class _ParticipantJob:
    participant: Participant
    recipe: ExtractionRecipe
    dataset: DatasetIdentity
    settings: Settings
    write_page: PageWriter
    earlier: ExtractionState | None
    notes: list[str] = field(default_factory=list)

    def run(self) -> ParticipantResult:
        unfetched = [file for one in self.participant.derivatives for file in one.unfetched]
        has_files = any(map(is_readable, self.participant.derivatives))
        if not has_files and not unfetched:
            return self._result("nothing")
        source = self.earlier.dataset if self.earlier else None
        if source and not source.is_same(self.dataset):
            self._retire(sessions=())
            self.earlier = None
        if not has_files:
            return self._without_files(unfetched)
        current = (
            self.earlier
            if self.earlier and self.earlier.matches(self.recipe, self._inputs)
            else None
        )
        if current and current.covers(self.settings.session_label, self._folder):
            return self._result("unchanged")
        try:
            scans = self._read(unfetched)
        except (UsageError, MemoryError):
            raise
        except (BidsfibeError, OSError) as error:
            return self._fail(str(error))
        except Exception as error:  # a damaged file makes libraries raise almost anything
            return self._fail(f"{type(error).__name__}: {error}")
        if scans:
            return self._save(scans, current)
        if not self._same_inputs:  # the filters now exclude the files of these tables
            self._retire(self.settings.session_label)
        return self._result("nothing")

    @cached_property
    def _folder(self) -> Path:
        return self.settings.output_dir / f"sub-{self.participant.label}"

    @cached_property
    def _aside(self) -> Path:
        return aside_folder(self._folder)

    @cached_property
    def _inputs(self) -> str:
        return fingerprint(self.participant, json.dumps(self.recipe.filters, sort_keys=True))

    @property
    def _same_inputs(self) -> bool:
        return self.earlier is not None and self.earlier.inputs == self._inputs

    def _without_files(self, unfetched: list[File]) -> ParticipantResult:
        if self.earlier and self.earlier.inputs:
            self.notes.append("The derivatives are not fetched. Using the saved tables.")
            return self._result("unchanged")
        return self._fail(str(not_fetched(unfetched[0].path)))

    def _read(self, unfetched: list[File]) -> Scans:
        """Return the scans that have a value. Raise the cause if files were read in vain."""
        extractions = [
            extraction
            for one_pass in passes_of(self.recipe, self.settings)
            for extraction in read_participant(self.participant, one_pass, self.recipe.filters)
        ]
        check_refusals(extractions)
        if unfetched and extractions:
            names = shortened(list(dict.fromkeys(file.name for file in unfetched)), most=3)
            extractions[0].notes.append(f"Not read, since DataLad has not fetched them: {names}.")
        scans = choose(extractions)
        chosen = [extraction for found in scans.values() for extraction in found]
        notes = list(dict.fromkeys(note for one in chosen for note in one.notes))
        records = [record for one in chosen for record in one.records]
        if (records or notes) and not any(math.isfinite(record.value) for record in records):
            cause = " ".join(notes) or f"Every value in {chosen[0].files[0]} is missing."
            raise DataError(f"No value could be extracted. {cause}")
        self.notes += notes
        return {session: found for session, found in scans.items() if any(e.records for e in found)}

    def _save(self, scans: Scans, current: ExtractionState | None) -> ParticipantResult:
        output_dir, label, recipe = self.settings.output_dir, self.participant.label, self.recipe
        lost = [atlas for atlas in recipe.atlases if not atlas.available]
        if lost and not self._same_inputs:
            self.notes += [f"Cannot find {atlas.values[0]} to extract it again." for atlas in lost]
            recipe = replace(recipe, atlases=tuple(a for a in recipe.atlases if a.available))
        paths = {session: table_path(output_dir, label, session) for session in scans}
        self._retire(self.settings.session_label, keep=scans)
        for session, path in paths.items():
            _write_scan(path, scans[session], self._aside, bool(lost) and self._same_inputs)
        self.write_page(output_dir, label, None)
        tables = tuple(path.relative_to(self._folder).as_posix() for path in paths.values())
        sessions = self.settings.session_label
        state = ExtractionState(recipe, self._inputs, sessions, tables, self.dataset)
        (state.extended(current) if current else state).save(self._folder)
        return self._result("extracted")

    def _fail(self, error: str) -> ParticipantResult:
        # A new atlas may fail on the same files. The tables made of those before stay valid.
        if not self._same_inputs:
            self._retire(self.settings.session_label)
        self.write_page(self.settings.output_dir, self.participant.label, error)
        return self._result("failed", error)

    def _retire(self, sessions: Sequence[str], keep: Container[object] = ()) -> None:
        retire_tables(self.settings.output_dir, self.participant.label, self._aside, sessions, keep)

    def _result(self, status: Status, error: str | None = None) -> ParticipantResult:
        moved_to = self._aside if self._aside.exists() else None
        return ParticipantResult(status, error, self.notes, moved_to)


def aside_folder(participant_folder: Path) -> Path:
    return participant_folder / f"replaced-{datetime.now(UTC):%Y%m%dT%H%M%S%fZ}"


def _move_aside(table: Path, aside: Path) -> None:
    aside.mkdir(exist_ok=True)
    for path in (table, table.with_suffix(".json")):
        with suppress(FileNotFoundError):  # the job of another session moved it first
            path.rename(aside / path.name)


def retire_tables(
    output_dir: Path, label: str, aside: Path, sessions: Sequence[str], keep: Container[object] = ()
) -> None:
    """Mark a participant unfinished, and move aside the tables of these sessions, or of all."""
    if state := ExtractionState.load(aside.parent):
        replace(state, inputs=None).save(aside.parent)
    for session, path in existing_tables(output_dir, label).items():
        if session not in keep and (not sessions or session in (None, *sessions)):
            _move_aside(path, aside)


def _write_scan(
    table: Path, extractions: Sequence[Extraction], aside: Path, carry_over: bool
) -> None:
    """Write one scan. With `carry_over`, features that only the old table has are kept."""
    text = format_table(extractions)
    sidecar = _sidecar(extractions)
    sidecar["Figures"] = _write_figures(table, extractions)
    old = table.read_text("utf-8", errors="replace").splitlines() if table.is_file() else []
    if old and carry_over:
        names = {line.partition("\t")[0] for line in text.splitlines()}
        text += "".join(f"{line}\n" for line in old if line.partition("\t")[0] not in names)
        sidecar["Notes"].append(
            "Features of an atlas that is out of reach are from an earlier run."
        )
    if old and not set(old) <= set(text.splitlines()):
        _move_aside(table, aside)
    write_json(table.with_suffix(".json"), sidecar)
    write_text(table, text)  # last, since schedulers take it as the sign of a finished job


def _sidecar(extractions: Sequence[Extraction]) -> dict[str, Any]:
    used = [one for one in extractions if one.records]
    versions: dict[str, set[str]] = {}
    for one in used:
        versions.setdefault(one.source, set()).update([one.version] if one.version else ())
    inputs = {path: one.checksums.get(path) for one in used for path in one.files}
    return {
        **{column: {"Description": text} for column, text in _COLUMNS.items()},
        "FormatVersion": FORMAT_VERSION,
        "SoftwareVersion": __version__,
        "Producers": {
            source: ", ".join(sorted(found)) or "unknown" for source, found in versions.items()
        },
        "Inputs": [
            {"Path": path, "SHA256": known or checksum(path)} for path, known in inputs.items()
        ],
        "Atlases": [summary for one in used for summary in _summaries(one)],
        "Notes": list(dict.fromkeys(note for one in extractions for note in one.notes)),
    }


def _summaries(extraction: Extraction) -> list[dict[str, Any]]:
    atlases: dict[str, list[Record]] = {}
    for record in extraction.records:
        atlases.setdefault(record.atlas, []).append(record)
    return [
        {
            "Atlas": atlas,
            "Source": extraction.source,
            "Measures": list(dict.fromkeys(record.measure for record in records)),
            "Features": len(records),
            "Missing": [record.name for record in records if not math.isfinite(record.value)],
            "LowestCoverage": min((r.coverage for r in records if r.coverage >= 0), default=None),
        }
        for atlas, records in atlases.items()
    ]


def _write_figures(table: Path, extractions: Sequence[Extraction]) -> list[dict[str, str]]:
    figures = []
    previews = (preview for one in extractions for preview in one.previews)
    for number, (caption, png) in enumerate(previews, 1):
        name = f"figures/{table.name.removesuffix('features.tsv')}desc-{number}_labels.png"
        with atomic(table.parent / name) as scratch:
            scratch.write_bytes(png)
        figures.append({"Caption": caption, "Path": name})
    return figures
