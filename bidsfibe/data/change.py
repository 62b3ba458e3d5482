"""Change between two sessions, of the outcome, the features or both."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bidsfibe.data import screen
from bidsfibe.data.conditions import spelling_key
from bidsfibe.data.data import PARTICIPANT
from bidsfibe.data.encoding import as_text, encode_table
from bidsfibe.data.user_data import UserData
from bidsfibe.errors import DataError, UsageError, require_choice
from bidsfibe.phrases import quoted
from bidsfibe.results.records import ChangeDesign

CHANGE_OF = ("outcome", "features", "both")
_DECIMALS = 12  # so that equal changes are equal
_FEW_ROWS = 3  # could lie side by side by chance


@dataclass(frozen=True, eq=False)
class Visits:
    """Two sessions, and what is known of each participant at them, with or without a scan."""

    first: str
    last: str
    change_of: str
    outcomes: pd.DataFrame
    """By participant: the target at the first session, and at the last."""
    years: pd.Series | None = None
    """By participant: the time between the two, where it is known."""


def at_session(table: Any, session: str) -> Any:
    """Return the rows of one session, by participant. The index has these two levels."""
    if table.index.nlevels != 2:
        raise UsageError(
            "--change needs sessions: give a session column or, in Python, index the rows by "
            "participant and session."
        )
    found = table[is_session(table.index, session)].droplevel(1).rename_axis(PARTICIPANT)
    if found.index.has_duplicates:
        raise DataError(f"--change: somebody has two rows for the session '{session}'.")
    return found


def with_change(given: UserData, visits: Visits) -> UserData:
    """Return one row a participant, from the scan at the first session."""
    if given.event is not None:
        raise UsageError("Give --change or --event, not both.")
    require_choice("change_of", visits.change_of, CHANGE_OF)
    if spelling_key(visits.first) == spelling_key(visits.last):
        raise UsageError(f"--change needs two different sessions, not '{visits.first}' twice.")
    later_scans = at_session(given.X, visits.last) if visits.change_of != "outcome" else None
    if later_scans is not None:
        given = replace(given, where=_usable_at_both(given, visits.last))
    # Scans without a session are the one scan that each participant has.
    if given.X.index.nlevels == 2:
        given = given.take(np.flatnonzero(is_session(given.X.index, visits.first)))
    given, people = (
        replace(given, change=ChangeDesign(visits.change_of)),
        given.X.index.get_level_values(0),
    )
    outcomes = visits.outcomes.reindex(people).set_axis(given.X.index)
    for session, (_, values) in zip((visits.first, visits.last), outcomes.items(), strict=True):
        if values.isna().all() and (session == visits.last or visits.change_of != "features"):
            raise DataError(f"--change: nobody has a value of '{given.y.name}' at '{session}'.")
    if later_scans is not None:
        given = _with_changed_features(given, later_scans.reindex(people), visits)
    return _with_outcome(given, outcomes, visits)


def _with_outcome(given: UserData, outcomes: pd.DataFrame, visits: Visits) -> UserData:
    name, earlier, later = given.y.name, outcomes.iloc[:, 0], outcomes.iloc[:, 1]
    if name in (*given.keep, *given.clinical, *given.confounds):
        # Asking for the earlier value as a predictor asks for the later value given it.
        renamed = {name: f"{name} at {visits.first}"}

        def with_earlier(table: pd.DataFrame) -> pd.DataFrame:
            return (
                table.assign(**{name: earlier}).rename(columns=renamed) if name in table else table
            )

        return replace(
            given,
            X=with_earlier(given.X),
            confounds=with_earlier(given.confounds),
            keep=[renamed.get(one, one) for one in given.keep],
            clinical=[renamed.get(one, one) for one in given.clinical],
            y=later.rename(name),
            change=_design(given, earlier=renamed[name]),
            outcome=f"{name} at {visits.last}",
        )
    if visits.change_of == "features":
        return replace(given, y=later.rename(name), outcome=f"{name} at {visits.last}")
    if not all(map(pd.api.types.is_numeric_dtype, (earlier, later))):
        raise UsageError(
            f"--change subtracts values, but '{name}' holds classes. To predict the class from "
            "the change in the brain, add --change-of features."
        )
    _refuse_conditions_on(earlier, given)
    # The earlier value's noise is part of the change, so any copy of it would seem to predict.
    known, table = earlier.notna().to_numpy(), encode_table(given.X)
    faults = screen.faults(earlier[known].to_numpy(float), True, table.as_codes()[known])
    copies = [table.names[at] for at, fault in faults.items() if fault == screen.COPY]
    if kept := [str(one) for one in copies if one in given.keep]:
        raise UsageError(f"--keep: {quoted(kept)} repeats '{name}'. Name that column instead.")
    return replace(
        given,
        X=given.X.drop(columns=copies),
        clinical=[one for one in given.clinical if one not in copies],
        dropped={
            **given.dropped,
            **dict.fromkeys(copies, f"a copy of the target at {visits.first}"),
        },
        y=(later - earlier).round(_DECIMALS).rename(name),
        task=given.task or "regression",
        class_labels={},
        change=_design(given, is_difference=True),
        outcome=f"the change in {name} from {visits.first} to {visits.last}",
    )


def _refuse_conditions_on(earlier: pd.Series, given: UserData) -> None:
    """Refuse a condition that keeps a range of the earlier values, whatever column it names."""
    order = np.argsort(earlier.to_numpy(float), kind="stable")[: earlier.count()]
    tables = [table for table in (given.where, given.train_on) if table is not None]
    for text, met in (column for table in tables for column in table.items()):
        marks = met.to_numpy(bool)[order]
        if min(marks.sum(), (~marks).sum()) >= _FEW_ROWS and np.diff(marks).sum() <= 2:
            raise UsageError(
                f"'{text}' picks participants by their earlier '{given.y.name}'. Then any measure "
                "of its level seems to predict its change (regression to the mean). Add --keep "
                f"{given.y.name} to predict the later value given the earlier one."
            )


def _usable_at_both(given: UserData, last: str) -> pd.DataFrame:
    """Add the conditions on the later scan, which is part of a changed feature."""
    people, where = given.X.index.get_level_values(0), pd.DataFrame(given.where, given.X.index)
    # A column that only the first session has is no condition on the later scan.
    later = at_session(where, last).loc[:, lambda met: met.any()].add_suffix(f" at {last}")
    where = pd.concat([where, later.reindex(people, fill_value=True).set_axis(where.index)], axis=1)
    if given.site is not None:
        later_site = at_session(given.site, last).reindex(people).set_axis(where.index)
        where["the same site at both sessions"] = later_site.isna() | (later_site == given.site)
    return where


def _with_changed_features(given: UserData, later: pd.DataFrame, visits: Visits) -> UserData:
    others = {*given.keep, *given.clinical}
    names = [name for name in given.X.select_dtypes("number") if name not in others]
    change = later[names].set_axis(given.X.index) - given.X[names]
    note = f"Each feature is its change from {visits.first} to {visits.last}"
    years = None if visits.years is None else visits.years.reindex(later.index).to_numpy(float)
    design = _design(given, unchanged=sorted(map(str, others)))
    if years is not None and 2 * (years > 0).sum() > change.notna().any(axis=1).sum():
        design = replace(design, per_year=True)
        change, note = change.div(np.where(years > 0, years, np.nan), axis=0), f"{note}, per year"
    X = pd.concat([change, given.X.drop(columns=names)], axis=1)
    return replace(given, X=X, covariates=None, change=design, notes=[*given.notes, f"{note}."])


def _design(given: UserData, **found: Any) -> ChangeDesign:
    assert given.change is not None
    return replace(given.change, **found)


def is_session(index: pd.Index, session: str) -> np.ndarray:
    sessions = as_text(index.get_level_values(1))
    present = sorted(set(sessions.dropna()))
    if not (alike := [one for one in present if spelling_key(one) == spelling_key(session)]):
        raise DataError(
            f"--change: nobody has the session '{session}'. There are {quoted(present)}."
        )
    return sessions.isin(alike).to_numpy()
