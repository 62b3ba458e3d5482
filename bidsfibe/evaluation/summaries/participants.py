"""The table of who was studied, by group. It holds no minimum or maximum: those are people."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bidsfibe.arrays import Bools
from bidsfibe.data.columns import PARTICIPANT
from bidsfibe.data.data import NOT_IMAGING, AnalysisData
from bidsfibe.results.records import Characteristic, ParticipantTable
from bidsfibe.tables.column import as_text

_MIN_PEOPLE = 5  # behind a mean or a median
_MAX_LEVELS = 30
_SKEWED = 1.5


def participant_table(
    columns: pd.DataFrame, participants: np.ndarray, group: pd.Series | None = None
) -> ParticipantTable:
    """Describe each participant once in each of their groups, by their first row there."""
    members = {"All": np.ones(len(columns), dtype=bool)}
    if group is not None:
        members |= {
            str(name): (group == name).to_numpy() for name in pd.Categorical(group).categories
        }
    people = pd.factorize(participants)[0]
    firsts = [_first_rows(people, member) for member in members.values()]
    rows = [Characteristic("Participants", "n", [f"{len(first):,}" for first in firsts])]
    if len(firsts[0]) < len(people):
        rows.append(Characteristic("Scans", "n", [f"{one.sum():,}" for one in members.values()]))
    # The details of a few people would be their own.
    for name, column in columns.items() if len(firsts[0]) >= _MIN_PEOPLE else ():
        is_number = pd.api.types.is_numeric_dtype(column) and column.nunique() > 2
        values = column if is_number else as_text(column)
        parts = [values.iloc[first] for first in firsts]
        rows += _numbers(str(name), parts) if is_number else _categories(str(name), parts)
        if values.isna().any():
            rows.append(_counts(str(name), "missing", [part.isna() for part in parts]))
    return ParticipantTable(list(members), rows)


def _first_rows(people: np.ndarray, member: Bools) -> np.ndarray:
    return np.flatnonzero(member)[np.unique(people[member], return_index=True)[1]]


def _numbers(name: str, parts: list[pd.Series]) -> Iterator[Characteristic]:
    everyone = parts[0].dropna().astype(float)
    is_skewed = len(everyone) > 2 and abs(float(everyone.skew())) > _SKEWED
    spread = everyone.std() if everyone.nunique() > 1 else 1.0
    decimals = max(0, 1 - int(np.floor(np.log10(spread / 2))))

    def cell(values: pd.Series) -> str:
        if values.count() < _MIN_PEOPLE:
            return "n/a"
        numbers = values.quantile([0.5, 0.25, 0.75]) if is_skewed else [values.mean(), values.std()]
        pattern = "{} [{}, {}]" if is_skewed else "{} ({})"
        return pattern.format(*(f"{number:,.{decimals}f}" for number in numbers))

    summary = "median [quartiles]" if is_skewed else "mean (SD)"
    yield Characteristic(name, summary, list(map(cell, parts)))


def _categories(name: str, parts: list[pd.Series]) -> Iterator[Characteristic]:
    counts = parts[0].value_counts().sort_index()
    shown = counts.nlargest(_MAX_LEVELS).index.sort_values()
    for level in shown:
        yield _counts(name, level, [part == level for part in parts])
    if len(counts) > len(shown):
        others = [part.notna() & ~part.isin(shown) for part in parts]
        yield _counts(name, f"{len(counts) - len(shown):,} others", others)


def _counts(name: str, level: str, marks: list[pd.Series]) -> Characteristic:
    cells = [f"{mark.sum():,} ({mark.sum() / max(len(mark), 1):.0%})" for mark in marks]
    return Characteristic(name, "n (%)", cells, level)


def participants(data: AnalysisData) -> ParticipantTable:
    parts = [data, *filter(None, [data.others])]
    columns = pd.concat(map(described_columns, parts), ignore_index=True)
    ids = data.ids.append([part.ids for part in parts[1:]])
    y = np.concatenate([part.y for part in parts])
    group = data.task.groups(y, data.label(data.target), data.class_labels)
    if (values := data.task.measured_values(y)) is not None and not np.isnan(values).all():
        columns.insert(0, data.target, values)
        group = _gap_groups(parts)
    people = ids.get_level_values(PARTICIPANT) if PARTICIPANT in ids.names else range(len(ids))
    return participant_table(columns.rename(columns=data.label), np.asarray(people), group)


def _gap_groups(parts: list[AnalysisData]) -> pd.Series | None:
    """Return the groups of --contrast or, without any, whether a row was trained on."""
    if parts[0].contrast is not None:
        values = pd.concat([part.contrast for part in parts], ignore_index=True)
        if values.nunique() == 2 or not pd.api.types.is_numeric_dtype(values):
            names = as_text(values).replace(parts[0].contrast_labels).fillna("unknown")
            return (f"{parts[0].label(values.name)}: " + names).astype("category")
    if len(parts) == 1:
        return None
    names = np.repeat(["Trained on", "Predicted only"], [len(part.y) for part in parts])
    return pd.Series(names, dtype="category")


def described_columns(data: AnalysisData) -> pd.DataFrame:
    """Return age, sex, the site and all other columns that are not imaging, but the target."""
    table = data.columns(*NOT_IMAGING)
    columns = {name: column.array for name, column in data.demographics.items()}
    for name, values in zip(table.names, table.as_codes().T, strict=True):
        codes = np.nan_to_num(values).astype(int) - 1 if name in table.levels else None
        levels = pd.Index(table.levels.get(name, []))
        columns.setdefault(
            name, values if codes is None else pd.Categorical.from_codes(codes, levels)
        )
    if data.site:
        columns[data.site.column] = pd.Categorical.from_codes(
            data.site.codes, pd.Index(data.site.names)
        )
    columns.pop(data.target, None)
    return pd.DataFrame(columns, pd.RangeIndex(len(data.y)))
