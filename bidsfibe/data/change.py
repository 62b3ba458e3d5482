"""Change between two sessions, of the outcome, the features or both."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bidsfibe.arrays import Bools, Floats
from bidsfibe.data import screen
from bidsfibe.data.columns import Columns
from bidsfibe.data.conditions import spelling_key
from bidsfibe.data.encoding import encode_table
from bidsfibe.errors import BidsfibeError, DataError, UsageError, require_choice
from bidsfibe.notes import note
from bidsfibe.phrases import quoted
from bidsfibe.settings import Question
from bidsfibe.tables.column import Column, as_text

CHANGE_OF = ("outcome", "features", "both")
_DECIMALS = 12  # so that equal changes are equal
_FEW_ROWS = 3  # could lie side by side by chance
_DATES = ("acq_time", "scan_date", "examdate", "date")
_PER_YEAR = {"months": 12, "weeks": 52.18, "days": 365.25}


@dataclass(frozen=True)
class ChangeDesign:
    """What --change did to the columns. A saved model does the same to a new cohort."""

    change_of: str
    is_difference: bool = False
    """The outcome is the later value less the earlier one, and not the later value itself."""
    earlier: str | None = None
    """The name of the predictor that holds the earlier value."""
    per_year: bool = False
    unchanged: list[str] = field(default_factory=list)
    """Where features are differenced, the kept and clinical columns, which are not."""

    def short_outcome(self, target: str) -> str:
        """Name a difference without its sessions. Any other outcome is short already."""
        return note("outcome_change_short", target=target) if self.is_difference else ""


@dataclass(frozen=True, eq=False)
class Visits:
    """Two sessions, and for each scan what is known of its participant at them."""

    ids: pd.Index
    first: str
    last: str
    earlier: Column | None
    later: Column | None
    """With `earlier`, the target, which the later session may have without a scan."""
    years: Floats | None
    """The time between the two, NaN where it is unknown."""

    @classmethod
    def of(cls, source: Columns, target: str, question: Question) -> Self:
        require_choice("change_of", question.change_of, CHANGE_OF)
        if question.event is not None:
            raise UsageError("Give --change or --event, not both.")
        first, last = sessions = source.sessions(question.change)
        if spelling_key(first) == spelling_key(last):
            raise UsageError(f"--change needs two different sessions, not '{first}' twice.")
        person, people = pd.factorize(source.ids.get_level_values(0))
        both = source.at_sessions(target, people, sessions)
        earlier, later = (both and both.take(person + start) for start in (0, len(people)))
        years = None
        if question.change_of != "outcome":
            years = _years_between(source, people, sessions)
        return cls(
            source.ids, first, last, earlier, later, None if years is None else years[person]
        )

    @property
    def is_first(self) -> Bools:
        """Mark the scans to predict from. Without sessions, each participant has one."""
        if self.ids.nlevels == 1:
            return np.ones(len(self.ids), dtype=bool)
        return _is_session(self.ids, self.first)

    def design(self, change_of: str, X: pd.DataFrame, predictors: list[Any]) -> ChangeDesign:
        """Decide what to subtract. `predictors` are the kept, clinical and confound columns."""
        assert self.earlier and self.later
        name = self.later.name
        # Asking for the earlier value as a predictor asks for the later value given it.
        earlier = f"{name} at {self.first}" if name in predictors else None
        design = ChangeDesign(change_of, not earlier and change_of != "features", earlier)
        needed = {self.last: self.later}
        if change_of != "features":
            needed = {self.first: self.earlier} | needed
        for session, column in needed.items():
            if column.labels[self.is_first].isna().all():
                raise DataError(f"--change: nobody has a value of '{name}' at '{session}'.")
        if change_of == "outcome" or self.years is None:
            return design
        has_both = (self._at_last(X) - X)[self.is_first].notna().any(axis=1).sum()
        return replace(design, per_year=bool(2 * (self.years[self.is_first] > 0).sum() > has_both))

    def outcome(self, design: ChangeDesign) -> Column | None:
        if self.earlier is None or self.later is None or not design.is_difference:
            return self.later
        self.later.refuse_stray()
        if self.earlier.numbers is None or self.later.numbers is None:
            raise UsageError(
                f"--change subtracts values, but '{self.later.name}' holds classes. To predict the "
                "class from the change in the brain, add --change-of features."
            )
        change = (self.later.numbers - self.earlier.numbers).round(_DECIMALS)
        return Column(self.later.name, change, notes=self.later.notes, unit=self.later.unit)

    def outcome_words(self, design: ChangeDesign, target: str) -> str:
        kind = "outcome_change" if design.is_difference else "outcome_later"
        return note(kind, target=target, first=self.first, last=self.last)

    def features(self, design: ChangeDesign, X: pd.DataFrame) -> pd.DataFrame:
        if design.change_of == "outcome":
            return X
        change = self._at_last(X) - X
        if design.per_year and self.years is None:
            raise DataError(
                "The model predicts from change per year. Give each session's age, or its date in "
                "a column acq_time."
            )
        return change.div(self.years, axis=0) if design.per_year else change

    def later_conditions(self, where: pd.DataFrame, site: pd.Series | None) -> pd.DataFrame:
        """Return the conditions on the later scan, which is part of a changed feature."""
        # A column that only the first session has is no condition on the later scan.
        met = where.loc[:, at_session(where, self.last).any().to_numpy(bool)]
        later = self._at_last(met, True).add_suffix(f" at {self.last}")
        if site is not None:
            later_site = self._at_last(site)
            later["the same site at both sessions"] = later_site.isna() | (later_site == site)
        return later

    def copies_of_earlier(self, table: pd.DataFrame) -> list[Any]:
        """The earlier value's noise is part of the change, so any copy would seem to predict."""
        assert self.earlier and self.earlier.numbers is not None
        known, encoded = self.is_first & ~np.isnan(self.earlier.numbers), encode_table(table)
        faults = screen.faults(self.earlier.numbers[known], True, encoded.as_codes()[known])
        return [encoded.names[at] for at, fault in faults.items() if fault == screen.COPY]

    def refuse_conditions_on_earlier(self, conditions: pd.DataFrame) -> None:
        """Refuse a condition that keeps a range of the earlier values, whatever column it names."""
        assert self.earlier and self.earlier.numbers is not None
        name, rows = self.earlier.name, self.is_first & ~np.isnan(self.earlier.numbers)
        order = np.argsort(self.earlier.numbers[rows], kind="stable")
        for text, met in conditions.items():
            marks = met.to_numpy(bool)[rows][order]
            if min(marks.sum(), (~marks).sum()) >= _FEW_ROWS and np.diff(marks).sum() <= 2:
                raise UsageError(
                    f"'{text}' picks participants by their earlier '{name}'. Then any measure of "
                    "its level seems to predict its change (regression to the mean). Add --keep "
                    f"{name} to predict the later value given the earlier one."
                )

    def _at_last(self, table: Any, absent: Any = np.nan) -> Any:
        people = self.ids.get_level_values(0)
        return at_session(table, self.last).reindex(people, fill_value=absent).set_axis(self.ids)


def at_session(table: Any, session: str) -> Any:
    """Return the rows of one session, by participant. The index has these two levels."""
    if table.index.nlevels != 2:
        raise UsageError(
            "--change needs sessions: give a session column or, in Python, index the rows by "
            "participant and session."
        )
    found = table[_is_session(table.index, session)].droplevel(1)
    if found.index.has_duplicates:
        raise DataError(f"--change: somebody has two rows for the session '{session}'.")
    return found


def _is_session(index: pd.Index, session: str) -> Bools:
    sessions = as_text(index.get_level_values(1))
    present = sorted(set(sessions.dropna()))
    if not (alike := [one for one in present if spelling_key(one) == spelling_key(session)]):
        raise DataError(
            f"--change: nobody has the session '{session}'. There are {quoted(present)}."
        )
    return sessions.isin(alike).to_numpy()


def _years_between(source: Columns, people: pd.Index, sessions: list[str]) -> Floats | None:
    """Return the time between the sessions, from dates or else from ages."""
    for name in (*_DATES, "age"):
        with suppress(BidsfibeError):  # nobody asked for the column, so it must stop nothing
            if (found := source.at_sessions(name, people, sessions)) is None:
                continue
            if name == "age" and found.numbers is not None:
                times = found.numbers / _PER_YEAR.get(found.unit or "", 1)
            else:
                dates = pd.to_datetime(
                    np.asarray(found.labels), "coerce", format="ISO8601", utc=True
                )
                times = np.asarray((dates - dates.min()).days, float) / _PER_YEAR["days"]
            years = times[len(people) :] - times[: len(people)]
            if (years > 0).any():
                return np.where(years > 0, years, np.nan)
    return None
