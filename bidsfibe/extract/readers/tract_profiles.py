"""Along-tract profiles of pyAFQ, AFQ-Browser and TractSeg."""

import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bidsfibe.bids_names import participant_label
from bidsfibe.errors import DataError
from bidsfibe.extract.contract import Extraction, ReaderInput, check_size, cut_short
from bidsfibe.extract.delimited import (
    AS_WRITTEN,
    check_last_group,
    check_text,
    not_text,
    read_cells,
    require_columns,
)
from bidsfibe.extract.profiles import (
    NODE,
    SESSION,
    SUBJECT,
    TRACT,
    Summary,
    key_column,
    profile_records,
    summarise_profiles,
)
from bidsfibe.extract.study_tables import listed_subjects, study_table
from bidsfibe.extract.units import scalar_in
from bidsfibe.features import NOT_APPLICABLE

MAX_MEGABYTES = 2048
_KEY = re.compile(f"{SUBJECT}|{TRACT}".encode(), re.IGNORECASE)


def read_afq(given: ReaderInput) -> Iterator[Extraction]:
    """pyAFQ and AFQ-Browser: tract profiles, in a file for each scan or in one for everybody."""
    for file in given.files:
        if file.name in ("nodes.csv", "tract_profiles.csv"):
            study = study_table([file.path], _everybody, given.settings.scratch)
            for session, records in study.scans_of(given.participant.label):
                session = session or file.session
                yield Extraction("afq", session, records, [file.path], checksums=study.checksums)
        else:
            table = _profiles(file.path, (TRACT, NODE)).drop(columns=SESSION, errors="ignore")
            table[SUBJECT] = given.participant.label
            values, features = _summarise(table, file.path)
            records = profile_records(values.to_numpy()[0], features.values())
            yield Extraction("afq", file.session, records, [file.path])


def subjects_in(path: Path, scratch: Path) -> tuple[str, ...]:
    return listed_subjects(path, _subjects, scratch)


def _subjects(path: Path) -> list[str]:
    check_size(path, MAX_MEGABYTES)
    with path.open("rb") as stream:
        start = stream.read(4096).replace(b"\0", b"")
    if start.strip() and not _KEY.search(start):
        return []  # another program's nodes.csv, such as a connectome's
    subjects = _read_csv(path, [SUBJECT], usecols=lambda name: key_column(name) == SUBJECT)
    if subjects.empty:
        raise DataError(f"{path} has no ids in a column {SUBJECT}. {AS_WRITTEN}")
    return list(subjects[SUBJECT].unique())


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
    return _read_csv(path, required)


def _read_csv(path: Path, required: Sequence[str], **options: Any) -> pd.DataFrame:
    options |= {"index_col": False, "skipinitialspace": True}
    try:
        header = pd.read_csv(path, nrows=0, **options).columns
        require_columns(list(map(key_column, header)), required, path)
        names = {name: str for name in header if key_column(name) in (SUBJECT, SESSION, TRACT)}
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)  # a row with surplus cells
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # a word is named later
            table = pd.read_csv(path, dtype=names, **options)  # ids keep their zeros
    except UnicodeError as error:
        raise not_text(path) from error
    except (pd.errors.ParserError, pd.errors.ParserWarning, pd.errors.EmptyDataError) as error:
        raise cut_short(path) from error
    return table.rename(columns=key_column).dropna(how="all")


def _summarise(table: pd.DataFrame, path: Path) -> Summary:
    summary = summarise_profiles(table, path)
    keys = [key for key in (SUBJECT, SESSION, TRACT) if key in table]
    sizes = table.groupby(keys, sort=False, dropna=False).size()
    tracts = sizes.index.get_level_values(TRACT)
    # Tracts may differ in length, so the last is compared with itself in other scans, if any.
    same_tract = sizes[tracts == tracts[-1]]
    check_last_group(same_tract if len(same_tract) > 1 else sizes, path)
    return summary


def read_tractseg(given: ReaderInput) -> Iterator[Extraction]:
    """Tractometry.csv has a column for each bundle, and a row for each position along it."""
    for file in given.files:
        bundles, *rows = read_cells(file.path, ";")
        try:
            values = np.array(rows, float)
        except ValueError as error:
            raise DataError(f"{file.path} is not a table of numbers. {AS_WRITTEN}") from error
        values[values == 0] = np.nan  # a bundle that was not found
        # The file does not record what was sampled.
        scalar = scalar_in(file.name) or "tractometry"
        node, bundle = np.indices(values.shape).reshape(2, -1)
        columns = {SUBJECT: 0, TRACT: np.array(bundles)[bundle], NODE: node, scalar: values.ravel()}
        wide, features = summarise_profiles(pd.DataFrame(columns), file.path)
        records = profile_records(wide.to_numpy()[0], features.values())
        # Releases differ in their positions, and a table cut at a line's end has fewer.
        yield Extraction("tractseg", file.session, records, [file.path], f"{len(rows)} positions")
