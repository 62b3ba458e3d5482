"""TRACULA: the study's along-tract tables, or else each subject's own path statistics."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from bidsfibe.bids_names import session_of, subject_of
from bidsfibe.errors import DataError
from bidsfibe.extract.contract import Extraction, File, ReaderInput, check_size, cut_short
from bidsfibe.extract.delimited import AS_WRITTEN, MAX_MEGABYTES, read_text, require_columns
from bidsfibe.extract.profiles import (
    NODE,
    SUBJECT,
    TRACT,
    Summary,
    profile_records,
    summarise_profiles,
)
from bidsfibe.extract.study_tables import study_table

_SCALARS = ["FA", "MD", "AD", "RD"]
# A run is a training set and a registration, as in avg33_mni_bbr.
_STUDY_FILE = re.compile(
    r"(?P<folder>(.*/)?)(?P<tract>[^/]+)\.(?P<run>avg\d+_\w+)\.(FA|MD|AD|RD)\.txt$"
)
_OWN_FILE = re.compile(
    r"(?P<folder>.*)dpath/(?P<tract>[^/]+?)(?P<run>[._]avg\d+_[^/]*)?/pathstats\.byvoxel\.txt$"
)
_VALUE = re.compile(r"NaN|0|[0-9]\.[0-9e-]+")
_ID = re.compile(r"[^,;\"\0\ufffd]+")

_Tracts = dict[str, list[Path]]


def read(given: ReaderInput) -> Iterator[Extraction]:
    studies = _runs(given.files, _STUDY_FILE)
    for _, tracts in studies:
        yield from _aligned(tracts, given.participant.label, given.settings.scratch)
    for folder, tracts in () if studies else _runs(given.files, _OWN_FILE):
        yield _unaligned(tracts, session_of(folder))


def subjects_in(path: Path, scratch: Path) -> tuple[str, ...]:
    check_size(path, MAX_MEGABYTES)
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        owners = _owners(stream.readline(2**22))
    if not owners:
        raise DataError(f"{path} has no ids between spaces in its first line. {AS_WRITTEN}")
    return owners


@lru_cache(maxsize=4)  # most of a study's tables start with the same line
def _owners(header: str) -> tuple[str, ...]:
    subjects = header.split()
    if all(map(_VALUE.fullmatch, subjects)) or not all(map(_ID.fullmatch, subjects)):
        return ()
    return tuple(dict.fromkeys(map(subject_of, subjects)))


def _runs(files: list[File], pattern: re.Pattern[str]) -> list[tuple[str, _Tracts]]:
    """Return the folder and the files of each run, the longitudinal ones first."""
    runs: dict[tuple[str, str], _Tracts] = {}
    for file in files:
        if match := pattern.match(file.relative):
            tracts = runs.setdefault((match["folder"], match["run"]), {})
            tracts.setdefault(match["tract"], []).append(file.path)
    found = [(folder, tracts) for (folder, _), tracts in runs.items()]
    return sorted(found, key=lambda run: ".long" not in run[0])


def _aligned(tracts: _Tracts, label: str, scratch: Path) -> Iterator[Extraction]:
    """Gather the first scan of each session from the tables of all tracts."""
    sessions: dict[str | None, Extraction] = {}
    for paths in tracts.values():
        study = study_table(paths, _one_tract, scratch)
        scans = study.scans_of(label)
        for session, count in Counter(session for session, _ in scans).items():
            into = sessions.setdefault(session, Extraction("tracula", session, [], []))
            into.records += next(records for one, records in scans if one == session)
            into.files += paths
            into.checksums |= study.checksums
            if count > 1:
                into.notes.append(f"TRACULA's tables list {count} runs of a scan. Used the first.")
    for extraction in sessions.values():
        extraction.records.sort(key=lambda r: (r.measure, r.hemisphere, r.region.split("_")[0]))
        yield extraction


def _one_tract(paths: Sequence[Path]) -> Summary:
    """Summarise a tract's tables, which have one column a subject and one row a node."""
    tables = [_table(read_text(path), path) for path in paths]
    subjects, first = max(tables, key=lambda table: len(table[1]))
    columns = {}
    for path, (header, values) in zip(paths, tables, strict=True):
        if header != subjects or values.shape != first.shape:
            raise DataError(
                f"{path} has other subjects or fewer rows than the other tables of its tract. "
                "Copy them again, or run the pipeline again."
            )
        columns[path.suffixes[-2]] = values.ravel()
    node, column = np.indices(first.shape).reshape(2, -1)
    tract = _STUDY_FILE.sub(r"\g<tract>", paths[0].name)
    table = pd.DataFrame({SUBJECT: column, TRACT: tract, NODE: node} | columns)
    wide, features = summarise_profiles(table, paths[0])
    scans = [(subject_of(subject), session_of(subject) or "") for subject in subjects]
    return wide.loc[list(map(str, range(len(subjects))))].set_axis(scans), features


def _unaligned(tracts: _Tracts, session: str | None) -> Extraction:
    paths = [path for (path,) in tracts.values()]
    profiles = list(map(_own_profile, paths))
    columns = dict(zip(_SCALARS, np.vstack(profiles).T, strict=True))
    columns[TRACT] = np.repeat(list(tracts), list(map(len, profiles)))
    columns[NODE] = np.concatenate([np.arange(len(profile)) for profile in profiles])
    wide, features = summarise_profiles(pd.DataFrame(columns | {SUBJECT: 0}), paths[0])
    records = profile_records(wide.to_numpy()[0], features.values())
    # Only the study's tables put the same position at the same place in everybody.
    whole = [record for record in records if "_seg" not in record.region]
    return Extraction("tracula", session, whole, paths)


def _own_profile(path: Path) -> np.ndarray:
    text = read_text(path)
    if "# pathway end" not in text:
        raise cut_short(path)
    header, values = _table(text, path)
    require_columns(header, _SCALARS, path)
    return values[:, [header.index(scalar) for scalar in _SCALARS]]


def _table(text: str, path: Path) -> tuple[list[str], np.ndarray]:
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("#")]
    if len(lines) < 2:
        raise cut_short(path)
    try:
        header, values = lines[0].split(), np.loadtxt(lines[1:], ndmin=2)
    except ValueError as error:
        raise DataError(f"{path} is not a whole table of numbers. {AS_WRITTEN}") from error
    if values.shape[1] != len(header):
        raise cut_short(path)
    return header, values
