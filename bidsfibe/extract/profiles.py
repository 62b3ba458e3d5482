"""Turn along-tract profiles into features: the mean of each tract, and of each fifth of it."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from bidsfibe.atlases.names import TRACTS, split_tract
from bidsfibe.errors import DataError
from bidsfibe.extract.contract import Record
from bidsfibe.extract.units import DIFFUSIVITY, median_scale, scalar_measure
from bidsfibe.features import NOT_APPLICABLE, Feature, feature_name
from bidsfibe.tables.cells import is_missing

SEGMENTS = 5
SUBJECT, SESSION, TRACT, NODE = "subjectID", "sessionID", "tractID", "nodeID"
_KEYS = {key.lower(): key for key in (SUBJECT, SESSION, TRACT, NODE)}
_NO_SESSION = "unknown"  # pyAFQ's word

Summary = tuple[pd.DataFrame, dict[str, Feature]]
"""Values with one row a subject (and session), and what each column holds."""


def is_profile_table(columns: Iterable[str]) -> bool:
    return {SUBJECT, TRACT, NODE} <= {key_column(column) for column in columns}


def key_column(column: str) -> str:
    """Spell subjectID, sessionID, tractID and nodeID as AFQ does; leave other columns alone."""
    return _KEYS.get(str(column).strip().lower(), column)


def profile_features(table: pd.DataFrame) -> Summary:
    """Summarise a table with one row a node."""
    table = table.rename(columns=key_column).dropna(how="all")
    _check_keys(table)
    scan, scans = _scans(table)
    tract, tracts = _codes(table[TRACT], lambda name: " ".join(split_tract(name)))
    node = _nodes(table, scan * len(tracts) + tract)
    scalars = _scalars(table, scan)
    # A part is a whole tract, or one of its segments.
    whole, width = tract * (SEGMENTS + 1), len(tracts) * (SEGMENTS + 1)
    means = np.full((len(scans), len(scalars.columns), width), np.nan)
    exists = np.zeros(width, bool)
    for part in (whole, whole + _segments(node, tract)):
        found = scalars.groupby(scan * width + part).mean()
        rows, parts = np.divmod(found.index.to_numpy(), width)
        means[rows, :, parts], exists[parts] = found.to_numpy(), True
    features = [
        _feature(scalar, tracts[part // (SEGMENTS + 1)], part % (SEGMENTS + 1))
        for scalar in scalars
        for part in np.flatnonzero(exists).tolist()
    ]
    names = [feature.name for feature in features]
    wide = pd.DataFrame(means[..., exists].reshape(len(scans), -1), scans, names)
    return wide, dict(zip(names, features, strict=True))


def summarise_profiles(table: pd.DataFrame, path: Path) -> Summary:
    """As `profile_features`, with the file's name in any error."""
    try:
        return profile_features(table)
    except DataError as error:
        raise DataError(f"{path}: {error}") from error


def profile_records(values: np.ndarray, features: Iterable[Feature]) -> list[Record]:
    """Turn one row of `profile_features` into records."""
    return [
        Record(TRACTS, feature.hemisphere, feature.region, feature.measure, value, feature.unit)
        for feature, value in zip(features, values.tolist(), strict=True)
    ]


@lru_cache(maxsize=16384)
def _feature(scalar: str, tract: str, segment: int) -> Feature:
    hemisphere, _, region = tract.partition(" ")
    region += f"_seg{segment}" if segment else ""
    measure, unit = scalar_measure(scalar)
    name = feature_name(TRACTS, hemisphere, region, measure)
    return Feature(name, "table", TRACTS, hemisphere, region, measure, unit)


def _check_keys(table: pd.DataFrame) -> None:
    for column in _KEYS.values():
        if list(table.columns).count(column) not in ((0, 1) if column == SESSION else (1,)):
            raise DataError(f"Tract profiles need one column named {column}.")
        if column != SESSION and table[column].isna().any():
            raise DataError(f"Some rows of the tract profiles have no {column}.")
    if table.empty:
        raise DataError("The tract profiles have no rows.")


def _codes(column: pd.Series, spell: Callable[[str], str]) -> tuple[np.ndarray, list[str]]:
    """Return each row's place among the sorted names. A missing name is spelled from ""."""
    codes, written = pd.factorize(column, use_na_sentinel=False)
    spelled = [spell("" if pd.isna(name) else str(name).strip()) for name in written]
    names, places = np.unique(spelled, return_inverse=True)
    return places[codes], names.tolist()


def _scans(table: pd.DataFrame) -> tuple[np.ndarray, pd.Index]:
    subject, subjects = _codes(table[SUBJECT], str)
    if SESSION in table:
        session, sessions = _codes(
            table[SESSION], lambda name: NOT_APPLICABLE if name in ("", _NO_SESSION) else name
        )
        if sessions != [NOT_APPLICABLE]:
            scan, pairs = pd.factorize(subject * len(sessions) + session, sort=True)
            codes = np.divmod(pairs, len(sessions))
            return scan, pd.MultiIndex([subjects, sessions], codes, names=[SUBJECT, SESSION])
    return subject, pd.Index(subjects, name=SUBJECT)


def _nodes(table: pd.DataFrame, profile: np.ndarray) -> np.ndarray:
    node = _numbers(table[NODE])
    if np.isnan(node).any():
        raise DataError(f"Some rows of the tract profiles have no {NODE}.")
    codes, distinct = pd.factorize(node)
    repeated = pd.Index(profile * len(distinct) + codes).duplicated()
    if repeated.any():
        row = table[repeated].iloc[0]
        raise DataError(
            f"Node {row[NODE]} of '{row[TRACT]}' is listed twice for '{row[SUBJECT]}'. "
            f"Keep one run, or tell the scans apart in a {SESSION} column."
        )
    return node


def _segments(node: np.ndarray, tract: np.ndarray) -> np.ndarray:
    first, last = (np.full(tract.max() + 1, bound) for bound in (np.inf, -np.inf))
    np.minimum.at(first, tract, node)
    np.maximum.at(last, tract, node)
    return ((node - first[tract]) * SEGMENTS // (last - first + 1)[tract] + 1).astype(int)


def _scalars(table: pd.DataFrame, scan: np.ndarray) -> pd.DataFrame:
    scalars = {}
    for name, column in table.items():
        measure, unit = scalar_measure(str(name))
        if name in _KEYS.values() or measure in ("", "index") or measure.startswith("unnamed"):
            continue
        # An age or a diagnosis merged into the table describes the person, not the tract.
        if not _varies(column, scan):
            continue
        if measure in scalars:
            raise DataError(f"Two columns of the tract profiles hold '{measure}'. Keep one.")
        values = _numbers(column)
        if unit == DIFFUSIVITY or "fa" in measure.split("_"):
            values[values <= 0] = np.nan
        if unit == DIFFUSIVITY:
            medians = pd.Series(values).groupby(scan).median()
            values *= np.array([median_scale(median) for median in medians])[scan]
        scalars[measure] = values
    if not scalars:
        raise DataError("The tract profiles have no column of values, such as fa.")
    return pd.DataFrame(dict(sorted(scalars.items())), copy=False)


def _varies(column: pd.Series, scan: np.ndarray) -> bool:
    """Test whether any scan has two different values."""
    present = column.notna().to_numpy()
    cells, scan = column.to_numpy()[present], scan[present]
    one_each = np.empty(scan.max(initial=0) + 1, cells.dtype)
    one_each[scan] = cells
    return bool((cells != one_each[scan]).any())


def _numbers(column: pd.Series) -> np.ndarray:
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    for word in column[np.isnan(numbers)].dropna().unique():
        if not is_missing(str(word)):
            raise DataError(
                f"Column '{column.name}' of the tract profiles holds '{str(word).strip()}', which "
                "is not a number. Correct it or leave it blank."
            )
    return np.where(np.isfinite(numbers), numbers, np.nan)
