"""All rows of one analysis as arrays, before anything has been fitted to them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import check_consistent_length

from bidsfibe.arrays import Bools, Ints
from bidsfibe.errors import DataError
from bidsfibe.selection.base import Selector
from bidsfibe.selection.encoding import Table, encode_labels, encode_table


@dataclass(frozen=True, eq=False)
class Sample:
    X: Table
    y: np.ndarray
    target: str
    classes: list[Any]
    keep: tuple[int, ...]
    clinical: tuple[int, ...]
    confounds: Table
    covariates: Table
    groups: Ints | None
    site: Ints | None
    site_names: list[str]
    site_column: str | None

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @property
    def statistic(self) -> str:
        return "roc_auc" if self.classes else "r2"

    @property
    def units(self) -> Ints:
        """A code for each row's independent unit: its group, or itself."""
        return np.arange(len(self.y)) if self.groups is None else self.groups

    @property
    def adjusted(self) -> Bools:
        """The columns that confounds are removed from: a kept column enters as it is."""
        return ~np.isin(self.X.owners, self.keep)

    @property
    def imaging(self) -> Bools:
        """The columns that a scanner can have shifted."""
        categorical = self.X.find(list(self.X.levels))
        return ~np.isin(self.X.owners, [*self.keep, *self.clinical, *categorical])

    def predicting_from(self, X: Table) -> Self:
        """The same rows and target with other features, taken as they are."""
        nothing = no_columns(len(self.y))
        return replace(self, X=X, keep=(), clinical=(), confounds=nothing, site=None)


Data = Callable[[], Sample]
"""Jobs carry the recipe for their sample, so that its arrays reach each worker once."""


def no_columns(n_rows: int) -> Table:
    return encode_table(np.empty((n_rows, 0)))


def make_sample(
    selector: Selector,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    site: Any = None,
    confounds: Any = None,
    covariates: Any = None,
    clinical: Sequence[Any] = (),
) -> Sample:
    """Encode the inputs. `covariates` defaults to the confounds and the kept columns."""
    given = [part for part in (X, y, groups, site, confounds, covariates) if part is not None]
    check_consistent_length(*given)
    _require_same_index(given)
    table = encode_table(X)
    target, classes = selector.encode_target(y)
    keep = table.find(selector.keep)
    confounders = no_columns(len(target)) if confounds is None else encode_table(confounds)
    if covariates is None:
        covariates = _side_by_side(confounds, pd.DataFrame(X).iloc[:, list(keep)])
    site_codes, site_names = (None, []) if site is None else encode_labels(site, "site")
    sample = Sample(
        X=table,
        y=target,
        target=str(getattr(y, "name", None) or "y"),
        classes=classes,
        keep=keep,
        clinical=table.find(clinical),
        confounds=confounders,
        covariates=encode_table(covariates),
        groups=None if groups is None else encode_labels(groups, "groups")[0],
        site=site_codes,
        site_names=site_names,
        site_column=None if site is None else str(getattr(site, "name", None) or "site"),
    )
    _refuse_target_as_confound(sample)
    return sample


def _side_by_side(confounds: Any, kept: pd.DataFrame) -> pd.DataFrame:
    first, second = (pd.DataFrame(part).reset_index(drop=True) for part in (confounds, kept))
    second = second.rename(columns=lambda name: f"{name} (kept)" if name in first else name)
    return pd.concat([first, second], axis=1)


def _require_same_index(parts: list[Any]) -> None:
    """Rows are matched by position, so labelled rows in another order are a mistake."""
    indexes = [part.index for part in parts if isinstance(part, pd.Series | pd.DataFrame)]
    for index in indexes[1:]:
        if not index.equals(indexes[0]) and index.isin(indexes[0]).all():
            raise DataError(
                "The tables list the same rows in different orders. Align them first, as in "
                "y.loc[X.index]."
            )


def _refuse_target_as_confound(sample: Sample) -> None:
    if not sample.confounds.names:
        return
    columns = pd.DataFrame(sample.confounds.values)
    for column in columns.columns[columns.nunique() > 1]:
        if abs(columns[column].corr(pd.Series(sample.y))) > 1 - 1e-9:
            name = sample.confounds.names[sample.confounds.owners[column]]
            raise DataError(f"The confound '{name}' is the target itself. Remove it from the list.")
