"""pyAFQ and AFQ-Browser: tract profiles, in a file for each scan or in one for everybody."""

import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bidsfibe.errors import DataError
from bidsfibe.extract.delimited import AS_WRITTEN, check_text, not_text, require_columns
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
    Summary,
    profile_features,
    profile_records,
)
from bidsfibe.extract.readers import GROUP_TABLES, READERS
from bidsfibe.extract.records import Extraction
from bidsfibe.extract.study_tables import listed_subjects, study_table
from bidsfibe.features import NOT_APPLICABLE
from bidsfibe.settings import Settings

MAX_MEGABYTES = 2048
_KEY = re.compile(f"{SUBJECT}|{TRACT}", re.IGNORECASE)


def read(
    derivative: Derivative, participant: Participant, settings: Settings
) -> Iterator[Extraction]:
    for file in derivative.named(READERS["afq"]):
        if GROUP_TABLES.search(file.name):
            study = study_table([file.path], _everybody, settings.scratch)
            for session, records in study.scans_of(participant.label):
                yield Extraction("afq", session, records, [file.path], checksums=study.checksums)
        else:
            table = _profiles(file.path, (TRACT, NODE)).drop(columns=SESSION, errors="ignore")
            values, features = _summarise(table.assign(**{SUBJECT: 0}), file.path)
            records = profile_records(values.to_numpy()[0], features.values())
            yield Extraction("afq", file.session, records, [file.path])


def subjects_in(path: Path, scratch: Path) -> tuple[str, ...]:
    return listed_subjects(path, _subjects, scratch)


def _subjects(path: Path) -> list[str]:
    check_size(path, MAX_MEGABYTES)
    # By part of a name, since a table with other delimiters is read as one column.
    table = _read_csv(path, usecols=lambda name: bool(_KEY.search(name)))
    if table.columns.empty:  # another program's nodes.csv, such as a connectome's
        return []
    if SUBJECT not in table or table[SUBJECT].isna().all():
        raise DataError(f"{path} has no ids in a column {SUBJECT}. {AS_WRITTEN}")
    return list(table[SUBJECT].dropna().unique())


def _everybody(paths: Sequence[Path]) -> Summary:
    values, features = _summarise(_profiles(paths[0], (SUBJECT, TRACT, NODE)), paths[0])
    scans = (key if isinstance(key, tuple) else (key, "") for key in values.index)
    named = [
        (subject, participant_label(session.removeprefix("ses-").replace(NOT_APPLICABLE, "")))
        for subject, session in scans
    ]
    return values.set_axis(named), features


def _profiles(path: Path, required: Sequence[str]) -> pd.DataFrame:
    check_text(path, MAX_MEGABYTES)
    table = _read_csv(path)
    require_columns(list(table), required, path)
    return table.dropna(how="all")


def _read_csv(path: Path, **options: Any) -> pd.DataFrame:
    names = dict.fromkeys((SUBJECT, SESSION, TRACT), str)  # ids keep their zeros
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)  # a row with surplus cells
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # a word is named later
            return pd.read_csv(path, index_col=False, dtype=names, **options)
    except UnicodeError as error:
        raise not_text(path) from error
    except (ValueError, pd.errors.ParserWarning) as error:
        raise cut_short(path) from error


def _summarise(table: pd.DataFrame, path: Path) -> Summary:
    try:
        summary = profile_features(table)
    except DataError as error:
        raise DataError(f"{path}: {error}") from error
    # AFQ gives every profile the same nodes, so this is a file cut at the end of a line.
    scans = [key for key in (SUBJECT, SESSION, TRACT) if key in table]
    *others, last = table.groupby(scans, sort=False, dropna=False).size()
    if len(others) > 1 and last < min(others) == max(others):
        raise cut_short(path)
    return summary
