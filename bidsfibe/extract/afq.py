"""pyAFQ and AFQ-Browser: tract profiles, in a file for each scan or in one for everybody."""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import pandas as pd

from bidsfibe.errors import DataError
from bidsfibe.extract.delimited import MAX_MEGABYTES, read_delimited
from bidsfibe.extract.inputs import (
    Derivative,
    Participant,
    check_size,
    cut_short,
    participant_label,
)
from bidsfibe.extract.profiles import (
    NODE,
    SESSION,
    SUBJECT,
    TRACT,
    profile_features,
    profile_records,
)
from bidsfibe.extract.readers import GROUP_TABLES, READERS
from bidsfibe.extract.records import Extraction, Record
from bidsfibe.features import NOT_APPLICABLE, Feature
from bidsfibe.settings import Settings

_TEXT = dict.fromkeys((SUBJECT, SESSION, TRACT), str)
_KEY = re.compile(f"{SUBJECT}|{TRACT}", re.IGNORECASE)


def read(
    derivative: Derivative, participant: Participant, settings: Settings
) -> Iterator[Extraction]:
    for file in derivative.named(READERS["afq"]):
        if GROUP_TABLES.search(file.name):
            for session, records in _scans_of(participant.label, file.path):
                yield Extraction("afq", session, records, [file.path])
        else:
            table = read_delimited(file.path, (TRACT, NODE), dtype=_TEXT)
            table = table.drop(columns=SESSION, errors="ignore")
            values, features = _summarise(table.assign(**{SUBJECT: participant.label}), file.path)
            records = profile_records(values.iloc[0], features)
            yield Extraction("afq", file.session, records, [file.path])


def subjects_in(path: Path) -> list[str]:
    check_size(path, MAX_MEGABYTES)
    try:
        # By part of a name, since a table with other delimiters is read as one column.
        table = pd.read_csv(path, usecols=lambda name: bool(_KEY.search(name)), dtype=str)
    except ValueError as error:
        raise cut_short(path) from error
    if table.columns.empty:  # another program's nodes.csv, such as a connectome's
        return []
    if SUBJECT not in table or table[SUBJECT].isna().all():
        raise DataError(
            f"{path} has no ids in a column {SUBJECT}. Use the file as its pipeline wrote it, or "
            "give an edited one to --features-table."
        )
    return list(table[SUBJECT].dropna().unique())


def _scans_of(label: str, path: Path) -> Iterator[tuple[str | None, list[Record]]]:
    values, features, rows = _everybody(path, path.stat().st_mtime_ns)
    for row in rows.get(label, ()):
        session = values.index[row][1] if values.index.nlevels > 1 else NOT_APPLICABLE
        session = participant_label(session.removeprefix("ses-").replace(NOT_APPLICABLE, ""))
        yield session or None, profile_records(values.iloc[row], features)


@lru_cache(maxsize=2)
def _everybody(
    path: Path, modified: int
) -> tuple[pd.DataFrame, dict[str, Feature], dict[str, list[int]]]:
    """Summarise a study's table once in each worker, and say which rows are whose."""
    table = read_delimited(path, (SUBJECT, TRACT, NODE), dtype=_TEXT)
    values, features = _summarise(table, path)
    rows: dict[str, list[int]] = {}
    for row, subject in enumerate(values.index.get_level_values(0)):
        rows.setdefault(participant_label(subject), []).append(row)
    return values, features, rows


def _summarise(table: pd.DataFrame, path: Path) -> tuple[pd.DataFrame, dict[str, Feature]]:
    try:
        return profile_features(table)
    except DataError as error:
        raise DataError(f"{path}: {error}") from error
