"""All rows of one target's analysis as arrays, before anything has been fitted to them."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bidsfibe.arrays import Bools, Floats, Ints
from bidsfibe.data.change import ChangeDesign
from bidsfibe.data.columns import Unused, count_participants
from bidsfibe.data.encoding import EncodedTable
from bidsfibe.features import Feature
from bidsfibe.tasks.base import Task


class Role(IntEnum):
    """What a column is for. The table has its columns in this order."""

    IMAGING = 0
    KEPT = 1
    """In every model, as it was measured."""
    CLINICAL = 2
    """Competes with the imaging features, but no scanner measured it."""
    CONFOUND = 3
    COVARIATE = 4
    """A whole-brain measure, which serves as a baseline for the regional ones."""
    UNUSED = 5


CANDIDATES = (Role.IMAGING, Role.KEPT, Role.CLINICAL)
NOT_IMAGING = (Role.KEPT, Role.CLINICAL, Role.CONFOUND)
"""The columns that imaging must add to."""
_AS_CANDIDATE = {Role.CONFOUND: Role.KEPT, Role.COVARIATE: Role.IMAGING}


class Sites(NamedTuple):
    column: str
    names: list[str]
    codes: Ints


@dataclass(frozen=True, eq=False)
class AnalysisData:
    ids: pd.Index
    target: str
    task: Task
    y: np.ndarray
    table: EncodedTable
    roles: Ints
    """The `Role` of each feature of the table."""
    site: Sites | None = None
    groups: Ints | None = None
    """Rows that stay together in every split: one person's scans, or a family."""
    harmonize: bool = True
    adapt: Bools | None = None
    """The rows that estimate the effect of a held-out site, and are not scored."""
    others: "AnalysisData | None" = None
    """The rows outside --train-on, which are predicted, but neither trained on nor scored."""
    train_on: list[str] = field(default_factory=list)
    contrast: pd.Series | None = None
    contrast_labels: dict[str, str] = field(default_factory=dict)
    outcome: str = ""
    """What is predicted, where that is more than `target`: its change, or its later value."""
    change: ChangeDesign | None = None
    head_size: Floats | None = None
    """Whether or not an option names it, unless it is the target. NaN where a row has none."""

    observed: pd.Series | None = None
    """In a new cohort, whose y may be NaN, the target as it was read, if a table has it."""
    demographics: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Age and sex, to describe who was studied. Nothing is fitted to them."""
    unused: Unused = field(default_factory=Unused.none)
    unit: str | None = None
    column_labels: dict[str, str] = field(default_factory=dict)
    """The plain names that --columns gives."""
    class_labels: dict[str, str] = field(default_factory=dict)
    features: dict[Any, Feature] = field(default_factory=dict)
    """What is known of the candidates beyond their names."""
    left_out: pd.Series = field(default_factory=pd.Series)
    """The reason for each row that was left out, by its id. A reason names no participant."""
    dropped: dict[Any, str] = field(default_factory=dict)
    """The reason for each column that is no candidate."""
    notes: list[str] = field(default_factory=list)
    """What was decided or noticed. A note names no participant."""

    @cached_property
    def X(self) -> EncodedTable:
        """The candidates, kept columns included. Selections are positions in this table."""
        return self.columns(*CANDIDATES)

    @cached_property
    def confounds(self) -> EncodedTable:
        return self.columns(Role.CONFOUND)

    @cached_property
    def keep(self) -> tuple[int, ...]:
        return tuple(np.flatnonzero(self.candidates_in(Role.KEPT)).tolist())

    @property
    def units(self) -> Ints:
        """A code for each row's independent unit: its group, or itself."""
        return np.arange(len(self.y)) if self.groups is None else self.groups

    @property
    def n_participants(self) -> int:
        return count_participants(self.ids)

    @property
    def n_participants_found(self) -> int:
        """Count everybody, whether analysed, only predicted or left out."""
        others = [self.others.ids] if self.others else []
        gone = [self.left_out.index] if len(self.left_out) else []
        return count_participants(self.ids.append([*others, *gone]))

    def __getstate__(self) -> dict[str, Any]:
        # Cached views of the table would pickle as copies.
        return {one.name: getattr(self, one.name) for one in fields(self)}

    def columns(self, *roles: Role) -> EncodedTable:
        return self.table.take(np.flatnonzero(np.isin(self.roles, roles)))

    def names(self, *roles: Role) -> list[Any]:
        """List columns by name, once even if they have two roles."""
        return list(dict.fromkeys(self.columns(*roles).names))

    def candidates_in(self, *roles: Role) -> Bools:
        """Mark the features of `X` that have one of these roles."""
        return np.isin(self.roles[np.isin(self.roles, CANDIDATES)], roles)

    def label(self, name: Any) -> str:
        return self.column_labels.get(name, str(name))

    def describe(self, name: Any) -> Feature:
        return self.features.get(name) or Feature(str(name))

    def take(self, rows: Ints) -> Self:
        """Keep these rows, in rising order, with the same codes for sites and groups."""
        return replace(
            self,
            ids=self.ids[rows],
            y=self.y[rows],
            table=self.table.take_rows(rows),
            site=self.site and self.site._replace(codes=self.site.codes[rows]),
            groups=None if self.groups is None else self.groups[rows],
            adapt=None if self.adapt is None else self.adapt[rows],
            contrast=None if self.contrast is None else self.contrast.iloc[rows],
            head_size=None if self.head_size is None else self.head_size[rows],
            demographics=self.demographics.iloc[rows],
            unused=self.unused.take(rows),
        )

    def only(self, *roles: Role) -> Self:
        """Return the same rows with these columns as the candidates, and no confounds.

        The sites stay, so that baselines are treated as the model is.
        """
        chosen = np.flatnonzero(np.isin(self.roles, roles))
        chosen = chosen[~pd.Index(self.table.take(chosen).names).duplicated()]
        new = np.full(len(self.roles), Role.UNUSED)
        new[chosen] = [_AS_CANDIDATE.get(role, role) for role in self.roles[chosen]]
        return replace(self, roles=new)


Loader = Callable[[], AnalysisData]
"""A function that loads the data. Jobs pickle it instead of the arrays."""
