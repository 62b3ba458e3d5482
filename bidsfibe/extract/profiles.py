"""Turn along-tract profiles into features: the mean of each tract, and of each fifth of it."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from bidsfibe.atlases.tracts import TRACTS, split_tract
from bidsfibe.errors import DataError
from bidsfibe.extract.records import Record
from bidsfibe.extract.units import DIFFUSIVITY, diffusivity_scale, scalar_measure
from bidsfibe.features import Feature, feature_name

SEGMENTS = 5
SUBJECT, SESSION, TRACT, NODE = "subjectID", "sessionID", "tractID", "nodeID"
_KEYS = {key.lower(): key for key in (SUBJECT, SESSION, TRACT, NODE)}
_MISSING = ["", "n/a", "na", "nan", "null", "#n/a"]


def is_profile_table(columns: Iterable[str]) -> bool:
    return {SUBJECT, TRACT, NODE} <= {key_column(column) for column in columns}


def key_column(column: str) -> str:
    """Spell subjectID, sessionID, tractID and nodeID as AFQ does; leave other columns alone."""
    return _KEYS.get(str(column).strip().lower(), column)


def profile_features(table: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, Feature]]:
    """Summarise a table with one row a node. The result has one row a subject (and session)."""
    table = table.rename(columns=key_column).dropna(how="all").reset_index(drop=True)
    scans = _scans(table)
    nodes = _nodes(table, scans)
    scalars = _scalars(table, scans)
    by_tract = nodes.groupby("tract")["node"]
    first, last = by_tract.transform("min"), by_tract.transform("max")
    segment = ((nodes["node"] - first) * SEGMENTS // (last - first + 1) + 1).astype(int)
    means = pd.concat(
        [
            scalars.groupby([*scans, nodes["tract"], part.rename("segment")]).mean()
            for part in (segment * 0, segment)
        ]
    )
    wide = means.unstack(["tract", "segment"]).sort_index(axis="columns")
    features = [_feature(*column) for column in wide.columns]
    wide.columns = pd.Index([feature.name for feature in features])
    return wide, {feature.name: feature for feature in features}


def profile_records(values: pd.Series, features: dict[str, Feature]) -> list[Record]:
    """Turn one row of `profile_features` into records."""
    return [
        Record(TRACTS, feature.hemisphere, feature.region, feature.measure, value, feature.unit)
        for feature, value in zip(features.values(), values.tolist(), strict=True)
    ]


def _feature(scalar: str, tract: str, segment: int) -> Feature:
    hemisphere, _, region = tract.partition(" ")
    region += f"_seg{segment}" if segment else ""
    measure, unit = scalar_measure(scalar)
    name = feature_name(TRACTS, hemisphere, region, measure)
    return Feature(name, "table", TRACTS, hemisphere, region, measure, unit)


def _scans(table: pd.DataFrame) -> list[pd.Series]:
    for column in (SUBJECT, TRACT, NODE):
        if list(table.columns).count(column) != 1:
            raise DataError(f"Tract profiles need one column named {column}.")
        if table[column].isna().any():
            raise DataError(f"Some rows of the tract profiles have no {column}.")
    if table.empty:
        raise DataError("The tract profiles have no rows.")
    scans = [table[SUBJECT].astype(str).str.strip()]
    if SESSION in table:
        sessions = table[SESSION].fillna("unknown").astype(str).str.strip()
        if (sessions != "unknown").any():  # pyAFQ's word for a study without sessions
            scans.append(sessions.replace("unknown", "n/a"))
    return scans


def _nodes(table: pd.DataFrame, scans: list[pd.Series]) -> pd.DataFrame:
    names = {name: " ".join(split_tract(str(name))) for name in table[TRACT].unique()}
    nodes = pd.DataFrame({"tract": table[TRACT].map(names), "node": _numbers(table[NODE])})
    if nodes["node"].isna().any():
        raise DataError(f"Some rows of the tract profiles have no {NODE}.")
    repeated = pd.concat([*scans, nodes], axis="columns").duplicated()
    if repeated.any():
        row = table[repeated].iloc[0]
        raise DataError(
            f"Node {row[NODE]} of '{row[TRACT]}' is listed twice for '{row[SUBJECT]}'. "
            f"Keep one run, or tell the scans apart in a {SESSION} column."
        )
    return nodes


def _scalars(table: pd.DataFrame, scans: list[pd.Series]) -> pd.DataFrame:
    scalars = {}
    for name, column in table.drop(columns=list(_KEYS.values()), errors="ignore").items():
        measure, unit = scalar_measure(str(name))
        if not measure or measure == "index" or measure.startswith("unnamed"):
            continue
        # An age or a diagnosis merged into the table describes the person, not the tract.
        if (column.groupby(scans).nunique() <= 1).all():
            continue
        if measure in scalars:
            raise DataError(f"Two columns of the tract profiles hold '{measure}'. Keep one.")
        values = _numbers(column)
        if unit == DIFFUSIVITY or "fa" in measure.split("_"):
            values = values.where(values > 0)
        if unit == DIFFUSIVITY:
            values = values * values.groupby(scans).transform(diffusivity_scale)
        scalars[measure] = values
    if not scalars:
        raise DataError("The tract profiles have no column of values, such as fa.")
    return pd.DataFrame(scalars)


def _numbers(column: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(column, errors="coerce").astype(float)
    words = column[numbers.isna()].dropna().astype(str).str.strip()
    words = words[~words.str.lower().isin(_MISSING)]
    if len(words):
        raise DataError(
            f"Column '{column.name}' of the tract profiles holds '{words.iloc[0]}', which is not "
            "a number. Correct it or leave it blank."
        )
    return numbers.where(np.isfinite(numbers))
