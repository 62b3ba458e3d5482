"""What an analysis may ask of a user's tables, whether they are files or come from Python."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd

from bidsfibe.arrays import Bools, Floats, Ints, take_columns
from bidsfibe.errors import DataError, UsageError
from bidsfibe.features import Feature
from bidsfibe.notes import note
from bidsfibe.phrases import quoted
from bidsfibe.tables.cells import SITE_NAME, category_key, fold
from bidsfibe.tables.column import Column, as_text

PARTICIPANT = "participant_id"
"""In the index of the rows, this level tells which are one person's."""
AGE_NAME = re.compile(r"(?<![A-Za-z])(age|AGE)(?![a-z]|[A-Z]{2})|Age(?![a-z])")
AGE_AT_SCAN = re.compile(
    r"((interview|scan|mri)[\W_]*)?age([\W_]*(at|in|scan|mri|visit|years?|yrs?|months|weeks|days))*",
    re.IGNORECASE,
)
"""Unlike an age at onset or at baseline, it differs from visit to visit."""
_SITE_SIZE = 5  # participants, on average


class Measures(NamedTuple):
    """Every numeric column of the feature tables, with a row for each scan."""

    values: Floats
    names: list[Any]
    features: list[Feature]
    is_candidate: Bools
    held_back: Mapping[Any, str]
    """The reason for each column that looks like a candidate, and is none."""
    faults: Mapping[str, str]
    """The error to give if an analysis wants a column that cannot be read."""
    describes_scan: Bools
    """The columns in which repeat scans are looked for, whichever are candidates."""

    def table(self, positions: Ints, ids: pd.Index) -> pd.DataFrame:
        names = [self.names[at] for at in positions]
        if self.values.flags.f_contiguous and len(positions) < len(self.names):
            return pd.DataFrame(self.values.T[positions].T, ids, names, copy=False)
        return pd.DataFrame(take_columns(self.values, positions), ids, names, copy=False)


class Unused(NamedTuple):
    """The columns that are no brain measures, and that no option names. None is ever written."""

    names: list[str]
    values: Floats
    """NaN where missing. Text is numbered in the order of the alphabet."""
    is_text: Bools
    versions: tuple[str, ...] = ()
    """The columns that say which version of a producer measured each scan."""

    @classmethod
    def none(cls) -> Self:
        return cls([], np.empty((0, 0)), np.empty(0, dtype=bool))

    def take(self, rows: Ints) -> Self:
        return self._replace(values=self.values[rows]) if self.names else self

    def without(self, names: Sequence[Any]) -> Self:
        # A column may be named as FILE:name.
        gone = {fold(part) for name in map(str, names) for part in (name, name.partition(":")[2])}
        kept = [at for at, name in enumerate(self.names) if fold(name) not in gone]
        return self._replace(
            names=[self.names[at] for at in kept],
            values=self.values[:, kept],
            is_text=self.is_text[kept],
        )


class Columns(Protocol):
    @property
    def ids(self) -> pd.Index:
        """One for each scan. Rows that share the level `participant_id` are one person's."""

    @property
    def measures(self) -> Measures: ...

    @property
    def family(self) -> Column | None:
        """The column that is declared to hold families, or that holds record numbers."""

    @property
    def unused(self) -> Unused:
        """Every column that is no brain measure, and that is not to be ignored."""

    @property
    def left_out(self) -> pd.Series:
        """By id, the reason for each participant who has no row."""

    def names(self) -> list[str]:
        """List the columns that `find` may know."""

    def has(self, name: str) -> bool: ...

    def find(self, name: str, as_labels: bool = False) -> Column | None: ...

    def require(self, name: Any, option: str) -> Column:
        """Return the column that an option names, or raise an error that suggests another."""

    def column_labels(self, names: Iterable[Any]) -> dict[str, str]:
        """Return the plain names that the user gave to any of these columns."""

    def position_of(self, feature: Feature) -> int | None:
        """Find a saved model's feature among the measures, by name or by what it measures."""

    def sessions(self, asked: Sequence[str]) -> list[str]:
        """Spell the sessions of --change as the tables do."""

    def at_sessions(self, name: str, people: pd.Index, sessions: list[str]) -> Column | None:
        """Return everybody's value at the first session, and then everybody's at the second."""


def count_participants(ids: pd.Index) -> int:
    return ids.get_level_values(PARTICIPANT).nunique() if PARTICIPANT in ids.names else len(ids)


def unasked(source: Columns, name: str, as_labels: bool = False) -> Column | None:
    """Find a column that no option names, whose faults must therefore stop nothing."""
    with suppress(DataError, UsageError):
        return source.find(name, as_labels)
    return None


def read_predictors(source: Columns, names: Sequence[Any], option: str) -> list[Column]:
    columns = {}
    for name in names:
        column = source.require(name, option)
        column.refuse_stray()
        labels = list(map(str, column.labels.categories))
        if column.numbers is None and len(labels) > max(10, column.labels.notna().sum() / 2):
            raise DataError(
                f"{option}: '{column.name}' is text that few people share ({quoted(labels, 2)}), "
                "so it is neither a number nor a category."
            )
        columns[column.name] = column
    return list(columns.values())


def as_table(columns: Sequence[Column], ids: pd.Index) -> pd.DataFrame:
    return pd.DataFrame({one.name: one.as_predictor().array for one in columns}, index=ids)


def as_labels(column: Column | None, ids: pd.Index) -> pd.Series | None:
    return column and pd.Series(as_text(column.labels).array, ids, dtype="str", name=column.name)


def demographics(source: Columns) -> pd.DataFrame:
    """Return age and sex, where a table has them."""
    columns = {}
    at_scan = filter(AGE_AT_SCAN.fullmatch, map(str, source.names()))
    for names in (("age", *at_scan), ("sex", "gender")):
        with suppress(DataError, UsageError):
            if column := next(filter(None, map(source.find, names)), None):
                columns[column.name] = column.as_predictor().array
    return pd.DataFrame(columns, index=source.ids)


def ages(source: Columns, rows: Ints) -> pd.DataFrame:
    """Return these rows of the numeric columns that are named as ages."""
    names = dict.fromkeys(["age", *filter(AGE_NAME.search, map(str, source.names()))])
    found = filter(None, (unasked(source, name) for name in names))
    numbers = {one.name: one.numbers[rows] for one in found if one.numbers is not None}
    return pd.DataFrame(numbers, index=source.ids[rows])


def unnamed_site(source: Columns, taken: Sequence[Any]) -> Column | None:
    """Find a column of sites that no option names, since scanners alone can seem to predict."""
    for name in filter(SITE_NAME.fullmatch, source.names()):
        site = unasked(source, name, as_labels=True)
        if site is None or site.name in taken:
            continue
        if 2 <= len(site.labels.categories) <= count_participants(source.ids) / _SITE_SIZE:
            labels = pd.Categorical(as_text(site.labels).fillna("unknown"))
            notes = (note("unnamed_site", column=site.name),)
            return Column(site.name, None, labels, True, notes=notes, positions=site.positions)
    return None


def respelled(column: Column, spellings: Sequence[str]) -> Column:
    """Give a column's categories the spellings that a saved model knows."""
    known = {category_key(level): level for level in spellings}
    labels = as_text(column.labels).map(
        lambda label: label if label in spellings else known.get(category_key(label), label),
        na_action="ignore",
    )
    return replace(column, classes=pd.Categorical(labels), categorical=True)
