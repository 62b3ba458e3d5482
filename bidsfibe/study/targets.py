"""A target's column, as the outcome that the checks expect."""

from contextlib import suppress
from itertools import chain

import numpy as np
import pandas as pd

from bidsfibe.data.change import Visits
from bidsfibe.errors import BidsfibeError, DataError
from bidsfibe.features import NOT_APPLICABLE
from bidsfibe.phrases import quoted
from bidsfibe.settings import Settings
from bidsfibe.study.columns.variable import Variable
from bidsfibe.study.joining.ids import Scan, same_session
from bidsfibe.study.joining.phenotypes import join_rows, look_up
from bidsfibe.study.study import Study
from bidsfibe.tasks.base import Classification

_DATES = ("acq_time", "scan_date", "examdate", "date")
_PER_YEAR = {"months": 12, "weeks": 52.18, "days": 365.25}


def outcome(target: Variable, task: str | None, ids: pd.Index) -> pd.Series:
    """Return numbers or, for classes, their names."""
    if task != Classification.name:
        target.refuse_stray()
    has_classes = target.categorical or len(target.labels.categories) == 2
    as_classes = task == Classification.name if task else has_classes
    values = target.labels if as_classes or target.numbers is None else target.numbers
    return pd.Series(values, ids, name=target.name)


def visits(study: Study, target: str, settings: Settings) -> Visits:
    """Look the target up at both sessions of --change. The later one need have no scan."""
    people = pd.Index(study.ids["participant_id"].unique())
    sessions = change_sessions(study, settings)
    found = at_sessions(study, target, people, sessions)
    if found is None:
        raise DataError(f"--change: no table of outcomes has the column '{target}'.")
    task = settings.task or (None if settings.change_of == "features" else "regression")
    values = outcome(found, task, people.append(people))
    outcomes = pd.DataFrame({0: values.iloc[: len(people)], 1: values.iloc[len(people) :]})
    years = None if settings.change_of == "outcome" else years_between(study, people, sessions)
    return Visits(sessions[0], sessions[1], settings.change_of, outcomes, years)


def change_sessions(study: Study, settings: Settings) -> list[str]:
    """Return the two sessions of --change, as the tables spell them."""
    tables = [*chain(*study.phenotypes), *study.beside_features]
    scans = [*study.measures.scans, *(scan for table in tables for scan in table.row_scans)]
    present = {same_session(one.session): one.session for one in scans if one}
    present.pop(NOT_APPLICABLE, None)
    for session in settings.change:
        if same_session(session) not in present:
            there = f"There are {quoted(sorted(present.values()))}." if present else ""
            hint = there or "No table has sessions; name their column with --session-column."
            raise DataError(f"--change: nobody has the session '{session}'. {hint}")
    return [present[same_session(session)] for session in settings.change]


def at_sessions(study: Study, name: str, people: pd.Index, sessions: list[str]) -> Variable | None:
    """Return everybody's value at the first session, and then everybody's at the second."""
    scans = [Scan(who, session) for session in sessions for who in people]
    for rank in (*study.phenotypes, study.beside_features):
        tables = [join_rows(one, scans, ()) for one in rank if not one.fault and one.find(name)]
        if found := look_up(name, tables, scans):
            return found
    return None


def years_between(study: Study, people: pd.Index, sessions: list[str]) -> pd.Series | None:
    """Return the time between the sessions, from dates or else from ages."""
    for name in (*_DATES, "age"):
        with suppress(BidsfibeError):  # nobody asked for the column, so it must stop nothing
            if (found := at_sessions(study, name, people, sessions)) is None:
                continue
            if name == "age" and found.numbers is not None:
                times = found.numbers / _PER_YEAR.get(found.unit or "", 1)
            else:
                dates = pd.to_datetime(
                    np.asarray(found.labels), "coerce", format="ISO8601", utc=True
                )
                times = np.asarray((dates - dates.min()).days, float) / _PER_YEAR["days"]
            years = pd.Series(times[len(people) :] - times[: len(people)], people)
            if (years > 0).any():
                return years
    return None
