"""What the command line and Python both hand to the checks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import pandas as pd

from bidsfibe.arrays import Ints
from bidsfibe.features import Feature
from bidsfibe.results.records import ChangeDesign


@dataclass(frozen=True, eq=False)
class UserData:
    """One target's columns as given. They share one index, and any may have missing values."""

    X: pd.DataFrame
    y: pd.Series
    confounds: pd.DataFrame
    covariates: pd.DataFrame | None = None
    """Whole-brain measures, the baseline where there are no confounds or kept columns."""
    site: pd.Series | None = None
    groups: pd.Series | None = None
    harmonize: bool = True
    adapt: pd.Series | None = None
    demographics: pd.DataFrame | None = None
    event: pd.Series | None = None
    """With it, y is the time to the event or to the end of follow-up."""
    horizon: float | None = None
    where: pd.DataFrame | None = None
    """Whether each row meets each condition, named by its text."""
    train_on: pd.DataFrame | None = None
    contrast: pd.Series | None = None
    outcome: str = ""
    """What is predicted, where that is more than the name of y."""
    change: ChangeDesign | None = None
    keep: Sequence[Any] = ()
    clinical: Sequence[Any] = ()
    """With `keep`, names of columns of X."""
    task: str | None = None
    positive_class: Any = None
    class_labels: Mapping[str, str] = field(default_factory=dict)
    features: Mapping[Any, Feature] = field(default_factory=dict)
    left_out: pd.Series | None = None
    dropped: Mapping[Any, str] = field(default_factory=dict)
    """With `left_out`, the columns and rows that are missing here already, and why."""
    notes: Sequence[str] = ()

    def take(self, rows: Ints) -> Self:
        tables: dict[str, Any] = {
            name: value.iloc[rows]
            for name, value in vars(self).items()
            if isinstance(value, pd.DataFrame | pd.Series) and name != "left_out"
        }
        return replace(self, **tables)
