"""Users' tables and targets as arrays. Nothing here is estimated from the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bidsfibe.arrays import Floats, Ints
from bidsfibe.errors import DataError, UsageError, did_you_mean

Levels = dict[str, list[str]]


@dataclass(frozen=True, eq=False)
class Table:
    """Features as floats, with NaN where missing, and one indicator column a category."""

    values: Floats
    names: list[Any]
    """Column names of a DataFrame, else indices."""
    levels: Levels
    owners: Ints
    """The feature that each column of `values` belongs to."""

    def find(self, wanted: Sequence[Any] | str | None) -> tuple[int, ...]:
        """Return the positions of features given by name or by position."""
        positions = dict(enumerate(range(len(self.names))))
        positions |= {name: position for position, name in enumerate(self.names)}
        wanted = [] if wanted is None else [wanted] if np.isscalar(wanted) else list(wanted)
        for name in wanted:
            if name not in positions:
                hint = did_you_mean(str(name), map(str, self.names))
                raise UsageError(f"'{name}' is not a column of X.{hint}")
        return tuple(dict.fromkeys(positions[name] for name in wanted))


def encode_table(X: Any, levels: Levels | None = None) -> Table:
    """Encode an array or a DataFrame; `levels` repeats the coding of an earlier table."""
    frame = pd.DataFrame(X, copy=False)
    if (frame.dtypes == "object").any():  # Numbers beside pd.NA are still numbers.
        frame = frame.where(frame.notna(), np.nan).infer_objects()
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise DataError(f"Two columns are named '{twice}'. Rename or remove one.")
    if levels is None:
        text = frame.select_dtypes(exclude=["number", "bool"])
        levels = {name: _levels(text[name]) for name in text}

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
    return Table(values, list(frame.columns), levels, owners)


def as_text(labels: Any) -> pd.Series:
    """Spell labels alike whatever their type, since one missing value turns 1 into 1.0."""

    def spell(label: Any) -> str:
        return str(int(label) if isinstance(label, float) and label.is_integer() else label)

    return pd.Series(np.asarray(labels, dtype=object).ravel()).map(spell, na_action="ignore")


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


def encode_target(y: Any, task: str | None, positive_class: Any) -> tuple[np.ndarray, list[Any]]:
    """Return floats and no classes, or class codes and classes. Of two, the positive is last."""
    target = pd.Series(np.asarray(y)).infer_objects()
    numeric = pd.api.types.is_numeric_dtype(target)
    if target.isna().any() or (numeric and np.isinf(target).any()):
        raise DataError("The target y contains NaN or infinity. Leave those rows out.")
    counts = target.value_counts().sort_index()
    categories = getattr(getattr(y, "dtype", None), "categories", None)
    if categories is not None:
        counts = counts.reindex(categories).dropna()
    if len(counts) < 2:
        raise DataError("The target is constant (one class or value): nothing to predict.")
    if task is None:
        categorical = not numeric or len(counts) == 2 or categories is not None
        task = "classification" if categorical else "regression"
    if task == "regression":
        if not numeric:
            raise DataError("Regression needs a numeric target, and this one holds text.")
        return target.to_numpy(float), []
    if task != "classification":
        raise UsageError(f"task must be 'regression' or 'classification', not '{task}'.")

    classes = counts.index.tolist()
    if len(classes) == 2:
        if positive_class is None:
            positive_class = classes[int(counts.iloc[1] <= counts.iloc[0])]
        if positive_class not in classes:
            raise UsageError(f"The positive class '{positive_class}' is not one of {classes}.")
        classes.sort(key=lambda name: name == positive_class)
    return pd.Index(classes).get_indexer(target), classes


def encode_labels(labels: Any, what: str) -> tuple[Ints, list[str]]:
    """Return a code for each row's family or site, and the names of the codes."""
    codes, names = pd.factorize(pd.Series(np.asarray(labels).ravel()), sort=True)
    if (codes < 0).any():
        raise DataError(f"{what} is missing in {(codes < 0).sum()} rows. Leave those rows out.")
    return codes, as_text(names).tolist()
