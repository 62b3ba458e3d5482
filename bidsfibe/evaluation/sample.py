"""All rows of one analysis as arrays, before anything has been fitted to them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import check_consistent_length

from bidsfibe.arrays import Bools, Floats, Ints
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
    require_same_rows(X, y, groups, site, confounds, covariates)
    confounds = confound_table(confounds, len(y))
    table = encode_table(X)
    target, classes = selector.encode_target(y)
    keep = table.find(selector.keep)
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
        confounds=encode_table(confounds),
        covariates=encode_table(covariates),
        groups=None if groups is None else encode_labels(groups, "groups")[0],
        site=site_codes,
        site_names=site_names,
        site_column=None if site is None else str(getattr(site, "name", None) or "site"),
    )
    _refuse_target_as_confound(sample)
    return sample


def confound_table(confounds: Any, n_rows: int) -> pd.DataFrame:
    """Name unnamed confounds, so that none is taken for the feature at its position."""
    table = pd.DataFrame(np.empty((n_rows, 0)) if confounds is None else confounds)
    return table.rename(columns=lambda name: name if isinstance(name, str) else f"confound {name}")


def _side_by_side(confounds: pd.DataFrame, kept: pd.DataFrame) -> pd.DataFrame:
    first, second = (part.reset_index(drop=True) for part in (confounds, kept))
    second = second.rename(columns=lambda name: f"{name} (kept)" if name in first else name)
    return pd.concat([first, second], axis=1)


def require_same_rows(*parts: Any) -> None:
    """Rows are matched by position, so labelled rows in another order are a mistake."""
    check_consistent_length(*parts)
    indexes = [part.index for part in parts if isinstance(part, pd.Series | pd.DataFrame)]
    for index in indexes[1:]:
        if not index.equals(indexes[0]) and index.isin(indexes[0]).all():
            raise DataError(
                "The tables list the same rows in different orders. Align them first, as in "
                "y.loc[X.index]."
            )


def _refuse_target_as_confound(sample: Sample) -> None:
    for at, name in enumerate(sample.confounds.names):
        values = sample.confounds.values[:, sample.confounds.owners == at]
        known = ~np.isnan(values[:, 0])
        if _is_copy(values[known], sample.y[known], sample.n_classes):
            raise DataError(f"The confound '{name}' is the target itself. Remove it from the list.")


def _is_copy(values: Floats, y: np.ndarray, n_classes: int) -> bool:
    """Whether the values are the target in other units, or its classes under other names."""
    kinds, codes = np.unique(values, axis=0, return_inverse=True)
    if len(kinds) < 2 or not np.ptp(y):
        return False
    if n_classes:
        return np.array_equal(pd.factorize(codes)[0], pd.factorize(y)[0])
    return any(abs(np.corrcoef(column, y)[0, 1]) > 1 - 1e-9 for column in values.T if column.std())
