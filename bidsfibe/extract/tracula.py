"""TRACULA: the study's along-tract tables, or else each subject's own path statistics."""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import pandas as pd

from bidsfibe.errors import DataError
from bidsfibe.extract.delimited import MAX_MEGABYTES, numbers, read_delimited
from bidsfibe.extract.inputs import (
    Derivative,
    File,
    Participant,
    check_size,
    cut_short,
    participant_label,
)
from bidsfibe.extract.profiles import NODE, SUBJECT, TRACT, profile_features, profile_records
from bidsfibe.extract.readers import GROUP_TABLES
from bidsfibe.extract.records import Extraction
from bidsfibe.settings import Settings

_SCALARS = ["FA", "MD", "AD", "RD"]
_TRACT = re.compile(r"(.+?)[._]avg\d+_.*")
_VALUE = re.compile(r"NaN|0|[0-9]\.[0-9e-]+")


def read(
    derivative: Derivative, participant: Participant, settings: Settings
) -> Iterator[Extraction]:
    tables = [file.path for file in derivative.named(r"\.txt$") if GROUP_TABLES.search(file.name)]
    for subject in _subjects_of(participant.label, tables):
        session = File(derivative.root, subject).session
        yield _extraction(_aligned_profiles(subject, tables), session, tables)
    if tables:
        return
    folders: dict[str, list[File]] = {}
    for file in derivative.named(r"dpath/[^/]+/pathstats\.byvoxel\.txt$"):
        folders.setdefault(file.relative.rpartition("dpath/")[0], []).append(file)
    for folder in sorted(folders, key=lambda name: ".long." not in name):
        paths = [file.path for file in folders[folder]]
        profiles = pd.concat(_own_profile(path).assign(**{SUBJECT: folder}) for path in paths)
        extraction = _extraction(profiles, folders[folder][0].session, paths)
        # Only the study's tables put the same position at the same place in everybody.
        extraction.records = [row for row in extraction.records if "_seg" not in row.region]
        yield extraction


def subjects_in(path: Path) -> list[str]:
    check_size(path, MAX_MEGABYTES)
    subjects = _header(path)
    if all(map(_VALUE.fullmatch, subjects)):
        raise DataError(f"{path} has no ids in its first line. Use the file as TRACULA wrote it.")
    return list(dict.fromkeys(map(_owner, subjects)))


def _header(path: Path) -> list[str]:
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        return stream.readline(2**22).split()


def _owner(subject: str) -> str:
    return re.sub(r"(_ses-|\.long\.).*", "", subject)


def _subjects_of(label: str, tables: list[Path]) -> list[str]:
    subjects = dict.fromkeys(subject for table in tables for subject in _header(table))
    return [subject for subject in subjects if participant_label(_owner(subject)) == label]


@lru_cache(maxsize=256)
def _table(path: Path, modified: int) -> pd.DataFrame:
    return read_delimited(path, sep=r"\s+")


def _aligned_profiles(subject: str, tables: list[Path]) -> pd.DataFrame:
    tracts: dict[str, dict[str, pd.Series]] = {}
    for path in tables:
        table = _table(path, path.stat().st_mtime_ns)
        if subject in table:
            scalar = path.suffixes[-2].lstrip(".")
            tracts.setdefault(_TRACT.sub(r"\1", path.name), {})[scalar] = numbers(
                table[subject], path
            )
    profiles = {tract: pd.DataFrame(scalars) for tract, scalars in tracts.items()}
    return pd.concat(profiles, names=[TRACT, NODE]).reset_index().assign(**{SUBJECT: subject})


def _own_profile(path: Path) -> pd.DataFrame:
    table = read_delimited(path, _SCALARS, sep=r"\s+", comment="#")
    if b"# pathway end" not in path.read_bytes():
        raise cut_short(path)
    profile = table[_SCALARS].apply(numbers, path=path).rename_axis(NODE).reset_index()
    return profile.assign(**{TRACT: _TRACT.sub(r"\1", path.parent.name)})


def _extraction(profiles: pd.DataFrame, session: str | None, files: list[Path]) -> Extraction:
    values, features = profile_features(profiles)
    return Extraction("tracula", session, profile_records(values.iloc[0], features), files)
