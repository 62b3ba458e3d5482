"""Users' tables as arrays. Nothing here is estimated from the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd

from bidsfibe.arrays import Bools, Floats, Ints
from bidsfibe.errors import DataError, UsageError, did_you_mean
from bidsfibe.tables.column import as_text

Levels = dict[str, list[str]]


@dataclass(frozen=True, eq=False)
class EncodedTable:
    """Features as floats, with NaN where missing, and one indicator column a category."""

    values: Floats
    names: list[Any]
    """Column names of a DataFrame, else indices."""
    levels: Levels
    owners: Ints
    """The feature that each column of `values` belongs to."""

    @classmethod
    def side_by_side(cls, tables: Sequence[Self]) -> Self:
        first, *others = [table for table in tables if table.names] or tables
        if not others:
            return first
        tables = [first, *others]
        starts = np.cumsum([0, *(len(table.names) for table in tables)])
        return cls(
            np.hstack([table.values for table in tables]),
            [name for table in tables for name in table.names],
            {name: known for table in tables for name, known in table.levels.items()},
            np.concatenate([table.owners + at for table, at in zip(tables, starts, strict=False)]),
        )

    @property
    def categorical(self) -> Bools:
        return np.array([name in self.levels for name in self.names], dtype=bool)

    def take(self, features: Ints) -> Self:
        """Keep these features, in rising order. Neighbouring ones share this table's memory."""
        columns = np.flatnonzero(np.isin(self.owners, features))
        is_block = len(columns) and np.ptp(columns) + 1 == len(columns)
        names = [self.names[at] for at in features.tolist()]
        return type(self)(
            self.values[:, columns[0] : columns[-1] + 1]
            if is_block
            else self.values.take(columns, axis=1),
            names,
            {name: known for name, known in self.levels.items() if name in names},
            np.searchsorted(features, self.owners[columns]),
        )

    def named(self, names: Sequence[Any]) -> Self:
        """Return a copy of these features, in this order."""
        position = {name: at for at, name in enumerate(self.names)}
        features = np.array([position[name] for name in names], dtype=np.intp)
        widths = np.bincount(self.owners, minlength=len(self.names))[features]
        owners = np.repeat(np.arange(len(features)), widths)
        within = np.arange(len(owners)) - np.searchsorted(owners, owners)
        columns = np.searchsorted(self.owners, features)[owners] + within
        levels = {name: self.levels[name] for name in names if name in self.levels}
        return type(self)(self.values[:, columns], list(names), levels, owners)

    def take_rows(self, rows: Ints) -> Self:
        """Keep these rows, in rising order."""
        return self if len(rows) == len(self.values) else replace(self, values=self.values[rows])

    def as_codes(self) -> Floats:
        """Return one column a feature, with each category as its number."""
        if not self.levels:
            return self.values
        starts = np.searchsorted(self.owners, np.arange(len(self.names)))
        numbers = np.arange(len(self.owners)) - starts[self.owners] + 1
        return np.add.reduceat(self.values * numbers, starts, axis=1)


def find_columns(wanted: Any, names: Sequence[Any]) -> list[int]:
    """Return the positions of columns, given one or several by name or by position."""
    positions = dict(enumerate(range(len(names))))
    positions |= {name: position for position, name in enumerate(names)}
    wanted = [] if wanted is None else [wanted] if np.isscalar(wanted) else list(wanted)
    for name in wanted:
        if name not in positions:
            hint = did_you_mean(str(name), map(str, names))
            raise UsageError(f"'{name}' is not a column of X.{hint}")
    return list(dict.fromkeys(positions[name] for name in wanted))


def checked_frame(X: Any) -> pd.DataFrame:
    """Return a table whose columns have names of their own, and numbers a numeric type."""
    frame = as_frame(X)
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise DataError(f"Two columns are named '{twice}'. Rename or remove one.")
    if (frame.dtypes == "object").any():  # Numbers beside pd.NA are still numbers.
        frame = frame.where(frame.notna(), np.nan).infer_objects()
    return frame


def encode_table(X: Any, levels: Levels | None = None) -> EncodedTable:
    """Encode an array or a DataFrame; `levels` repeats the coding of an earlier table."""
    frame = checked_frame(X)
    given = {name: known for name, known in (levels or {}).items() if name in frame}
    text = frame.select_dtypes(exclude=["number", "bool"])
    levels = {name: _levels(text[name]) for name in text if name not in given} | given

    categorical = frame.columns.isin(list(levels))
    widths = np.ones(frame.shape[1], dtype=np.intp)
    widths[categorical] = [max(len(levels[name]), 1) for name in frame.columns[categorical]]
    owners = np.repeat(np.arange(frame.shape[1]), widths)
    values = np.empty((len(frame), len(owners)))
    values[:, ~categorical[owners]] = frame.loc[:, ~categorical].to_numpy(float, na_value=np.nan)
    for position in np.flatnonzero(categorical):
        column = frame.iloc[:, position]
        values[:, owners == position] = _indicators(column, levels[column.name])

    infinite = np.isinf(values).any(axis=0)
    if infinite.any():
        name = frame.columns[owners[infinite][0]]
        raise DataError(f"Column '{name}' holds infinite values. Make them missing or finite.")
    return EncodedTable(values, list(frame.columns), levels, owners)


def _levels(column: pd.Series) -> list[str]:
    levels = sorted(set(as_text(column).dropna()))
    if column.dtype != "category" and len(levels) > max(10, column.count() / 2):
        raise DataError(
            f"Column '{column.name}' is text that few rows share, so neither numbers nor "
            "categories. Convert it with pd.to_numeric, or remove it."
        )
    return levels


def _indicators(column: pd.Series, levels: list[str]) -> Floats:
    """A missing or unknown category is missing in every indicator."""
    codes = pd.Index(levels).get_indexer(as_text(column))
    indicators = (codes[:, None] == np.arange(max(len(levels), 1))).astype(float)
    indicators[codes < 0] = np.nan
    return indicators


def encode_labels(labels: Any, what: str) -> tuple[Ints, list[str]]:
    """Return a code for each row's family or site, and the names of the codes."""
    codes, names = pd.factorize(pd.Series(np.asarray(labels).ravel()), sort=True)
    if (codes < 0).any():
        raise DataError(f"{what} is missing in {(codes < 0).sum()} rows. Leave those rows out.")
    return codes, as_text(names).tolist()


def as_frame(X: Any) -> pd.DataFrame:
    """Convert an array or any library's table, keeping the names of its columns."""
    if not isinstance(X, pd.DataFrame):
        table = nw.from_native(X, eager_only=True, pass_through=True)
        if isinstance(table, nw.DataFrame):
            X = {name: table[name].to_numpy() for name in table.columns}
    return pd.DataFrame(X, copy=False)


def aligned(values: Any, X: Any, what: str) -> pd.DataFrame:
    """Return `values` with the rows of X: by label if both have labels, and else by position."""
    table = as_frame(values if np.ndim(values) == 2 else _as_series(values))
    index = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(X))
    if table.index.equals(index):
        return table
    if isinstance(X, pd.DataFrame) and isinstance(values, pd.DataFrame | pd.Series):
        has_all_rows = table.index.nlevels == index.nlevels and index.isin(table.index).all()
        if not _is_numbering(index) and not _is_numbering(table.index):
            if has_all_rows and table.index.is_unique:
                return table.reindex(index)
            raise DataError(
                f"The index of {what} does not name each row of X once. Align them first, or pass "
                f"{what} as an array to pair the rows by position."
            )
        # Row numbers may be labels or may have been reset, so another order is ambiguous.
        if has_all_rows and len(table) == len(index):
            raise DataError(
                f"X and {what} list the same rows in different orders. Align them first, as in "
                "y.loc[X.index]."
            )
    if len(table) != len(index):
        raise DataError(f"X has {len(index)} rows, but {what} has {len(table)}.")
    return table.set_axis(index)


def aligned_column(values: Any, X: Any, what: str) -> pd.Series:
    """Return one column with the rows of X. Without a name of its own, it is called `what`."""
    table = aligned(values, X, what)
    if table.shape[1] != 1:
        raise DataError(f"{what} must be one column, and has {table.shape[1]}.")
    name = table.columns[0]
    return table.iloc[:, 0].infer_objects().rename(name if isinstance(name, str) else what)


def aligned_confounds(confounds: Any, X: Any) -> pd.DataFrame:
    """Name unnamed confounds, so that none is taken for the feature at its position."""
    table = aligned(np.empty((len(X), 0)) if confounds is None else confounds, X, "confounds")
    return checked_frame(table).rename(
        columns=lambda name: name if isinstance(name, str) else f"confound {name}"
    )


def _as_series(values: Any) -> pd.Series:
    if isinstance(values, pd.Series | pd.Categorical):
        return pd.Series(values)
    cells = values if isinstance(values, list | tuple) else np.asarray(values)
    return pd.Series(cells, name=getattr(values, "name", None) or None)


def _is_numbering(index: pd.Index) -> bool:
    return index.equals(pd.RangeIndex(len(index)))
