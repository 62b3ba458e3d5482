"""A new cohort's columns, for a model that was trained with --change."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bidsfibe.arrays import Bools
from bidsfibe.data.change import at_session, is_session
from bidsfibe.errors import DataError, UsageError
from bidsfibe.results.records import ChangeDesign
from bidsfibe.settings import Settings
from bidsfibe.study.columns.variable import Variable
from bidsfibe.study.study import Study
from bidsfibe.study.targets import at_sessions, change_sessions, outcome, years_between
from bidsfibe.tasks.base import Task


class Followed(NamedTuple):
    X: pd.DataFrame
    is_first: Bools
    """Marks the scans to predict from."""
    earlier: Variable | None
    later: Variable | None
    """With `earlier`, the target at the two sessions, for each scan's participant."""

    def outcomes(self, design: ChangeDesign, task: Task) -> pd.Series | None:
        if self.earlier is None or self.later is None:
            return None
        earlier, later = (
            outcome(one, task.name, self.X.index) for one in (self.earlier, self.later)
        )
        return later - earlier if design.is_difference else later


def follow(
    study: Study, settings: Settings, design: ChangeDesign, X: pd.DataFrame, target: str
) -> Followed:
    """Without --change, every scan is a first one, whose outcome is still to come."""
    if not settings.change:
        if design.change_of != "outcome":
            raise UsageError(
                "The model predicts from the change between two scans. Name their sessions with "
                "--change FROM TO."
            )
        return Followed(X, np.ones(len(X), dtype=bool), study.find(target), None)
    first, last = change_sessions(study, settings)
    people = X.index.get_level_values(0)
    if design.change_of != "outcome":
        names = X.columns.difference(design.unchanged, sort=False)
        change = at_session(X[names], last).reindex(people).set_axis(X.index) - X[names]
        if design.per_year:
            change = change.div(_years(study, people, [first, last]), axis=0)
        X = pd.concat([change, X.drop(columns=names)], axis=1)
    is_first = is_session(X.index, first) if X.index.nlevels == 2 else np.ones(len(X), dtype=bool)
    unique = people.unique()
    if (found := at_sessions(study, target, unique, [first, last])) is None:
        return Followed(X, is_first, None, None)
    rows = unique.get_indexer(people)
    return Followed(X, is_first, found.take(rows), found.take(rows + len(unique)))


def _years(study: Study, people: pd.Index, sessions: list[str]) -> np.ndarray:
    if (years := years_between(study, people.unique(), sessions)) is None:
        raise DataError(
            "The model predicts from change per year. Give each session's age, or its date in a "
            "column acq_time."
        )
    return years.where(years > 0).reindex(people).to_numpy(float)
