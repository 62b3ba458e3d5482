"""A column of outcomes or covariates, as numbers and as labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bidsfibe.arrays import Floats
from bidsfibe.errors import DataError

MAX_CATEGORIES = 200
"""Of a predictor, each of whose categories becomes a column of the model."""


@dataclass(frozen=True, eq=False)
class Column:
    """One value for each scan, whether a file or Python gave them."""

    name: str
    numbers: Floats | None
    """None for text. Bands are at their centres."""
    classes: pd.Categorical | None = None
    """For text and bands."""
    categorical: bool = False
    """Text, bands, or numbers that are labels."""
    meanings: Mapping[str, str] = field(default_factory=dict)
    """The sidecar's description of each category."""
    stray: str | None = None
    """Tells of a word among numbers. Such a column is good for nothing but labels."""
    notes: tuple[str, ...] = ()
    unit: str | None = None
    positions: tuple[int, ...] = ()
    """Where it stands among the measures, if it is one of them."""
    is_given_once: bool = False
    """Whether a table's one row for a participant gave the value to scans of several sessions."""

    @cached_property
    def labels(self) -> pd.Categorical:
        """Every value as a name, with one spelling for each category."""
        if self.classes is not None:
            return self.classes
        assert self.numbers is not None
        codes, distinct = pd.factorize(self.numbers + 0.0, sort=True)  # adding turns -0.0 into 0.0
        names = [repr(value).removesuffix(".0") for value in distinct.tolist()]
        return pd.Categorical.from_codes(codes, names)

    @property
    def values(self) -> Any:
        """The numbers, or the labels of categories and of True and False."""
        is_named = self.categorical or pd.api.types.is_bool_dtype(self.labels.categories)
        return self.labels if is_named else self.numbers

    def take(self, rows: np.ndarray) -> Self:
        """Pick rows, where -1 gives a missing value."""
        numbers = None if self.numbers is None else np.append(self.numbers, np.nan)[rows]
        if (classes := self.classes) is not None:
            classes = classes.take(rows, allow_fill=True).remove_unused_categories()
        return replace(self, numbers=numbers, classes=classes)

    def as_predictor(self) -> pd.Series:
        """Return floats, or categories where the values have no order."""
        self.refuse_stray()
        as_labels = self.categorical and not self.labels.ordered
        if as_labels and (count := len(self.labels.categories)) > MAX_CATEGORIES:
            raise DataError(
                f"'{self.name}' has {count:,} categories, and a predictor may have "
                f"{MAX_CATEGORIES}. Merge them into fewer, or do without the column."
            )
        return pd.Series(self.labels if as_labels else self.numbers, name=self.name)

    def refuse_stray(self) -> None:
        if self.stray:
            raise DataError(self.stray)


def as_text(labels: Any) -> pd.Series:
    """Spell labels alike whatever their type, since one missing value turns 1 into 1.0."""

    def spell(label: Any) -> str:
        return str(int(label) if isinstance(label, float) and label.is_integer() else label)

    return pd.Series(np.asarray(labels, dtype=object).ravel()).map(spell, na_action="ignore")
