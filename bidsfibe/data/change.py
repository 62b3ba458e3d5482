"""Change between two sessions, of the outcome, the features or both."""

import re
from collections.abc import Iterable, Mapping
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
from bidsfibe.tables.cells import fold
from bidsfibe.tables.column import Column, as_text

CHANGE_OF = ("outcome", "features", "both")
_DECIMALS = 12  # so that equal changes are equal
_FEW_ROWS = 3  # could lie side by side by chance
_DATES = ("acq_time", "scan_date", "examdate", "date")
_PER_YEAR = {"months": 12, "weeks": 52.18, "days": 365.25}
_TIME_WORD = re.compile(r"(?<![a-z])(age|date|(year|month|week|day)s?)(?![a-z])|date$")
_UNEQUAL = 0.2  # the spread of the intervals, as a share of their mean
FOLLOW_UP = "years of follow-up"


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
    usual_years: float | None = None
    """Where follow-up was unequal, and is therefore a confound, its median."""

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
        years = _years_between(source, target, people, sessions)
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
        if self.years is None:
            return design
        design = replace(design, usual_years=self._usual_years())
        if change_of == "outcome":
            return design
        has_both = (self._at_last(X) - X)[self.is_first].notna().any(axis=1).sum()
        return replace(design, per_year=bool(2 * (self.years[self.is_first] > 0).sum() > has_both))

    def _usual_years(self) -> float | None:
        """Return the median follow-up, if most people's is known and it varies."""
        assert self.years is not None and self.later
        years = self.years[self.is_first & self.later.labels.notna()]
        known = years[~np.isnan(years)]
        if 2 * len(known) <= len(years):
            return None
        low, high = np.percentile(known, [5, 95])
        return float(np.median(known)) if high - low > _UNEQUAL * known.mean() else None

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
        if self.years is None or not design.per_year:
            return change
        return change.div(np.where(self.years > 0, self.years, np.nan), axis=0)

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

    def refuse_copies_of_earlier(self, named: Mapping[str, Iterable[Column]]) -> None:
        """Refuse a copy among the columns that each option names."""
        assert self.earlier
        for option, column in ((option, one) for option, own in named.items() for one in own):
            codes = np.where(column.labels.isna(), np.nan, column.labels.codes)
            values = codes if column.numbers is None else column.numbers
            if self.copies_of_earlier(pd.DataFrame({column.name: values})):
                name = self.earlier.name
                raise UsageError(
                    f"{option}: '{column.name}' repeats '{name}' at {self.first}. Then any measure "
                    "of its level seems to predict its change (regression to the mean). To predict "
                    f"the later value given the earlier one, give --keep {name} instead."
                )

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


def wave_column(names: Iterable[str], name: str, session: str) -> str | None:
    """Find the column that holds one session's values, such as MMSE_W1 or w1.mmse."""
    name, session = re.escape(fold(name)), re.escape(fold(session.removeprefix("ses-")))
    pattern = re.compile(rf"{name}[\W_]*{session}\)?|{session}[\W_]*{name}")
    return next((one for one in names if pattern.fullmatch(fold(one))), None)


def later_waves(names: list[str], target: str, sessions: Iterable[str]) -> set[str]:
    """Where sessions are columns, list the target's, and any other variable's but the first."""
    first, last = (wave_column(names, target, one) for one in sessions)
    if not (first and last):
        return set()
    is_suffix = fold(first).startswith(fold(target))

    def affixes(stem: str) -> dict[str, str]:
        if is_suffix:
            return {fold(n).removeprefix(stem): n for n in names if fold(n).startswith(stem)}
        return {fold(n).removesuffix(stem): n for n in names if fold(n).endswith(stem)}

    waves = affixes(fold(target))
    at_first = next(affix for affix, name in waves.items() if name == first)
    strip = str.removesuffix if is_suffix else str.removeprefix
    known = {fold(name): name for name in names}
    found = set(waves.values())
    # Numbered regions, such as roi_1 to roi_90, outlast the target's numbers.
    beyond = re.sub(r"\d+", str(len(waves) + 1), at_first)
    for stem in {strip(name, at_first) for name in known} - known.keys():
        spelled = {a: stem + a if is_suffix else a + stem for a in (*waves, beyond)}
        if beyond in waves or spelled[beyond] not in known:
            found.update(known[n] for a, n in spelled.items() if a != at_first and n in known)
    return found


def given_confounds(names: Iterable[str]) -> list[str]:
    """List a model's confounds that are columns. The follow-up comes from the sessions."""
    return [name for name in names if name != FOLLOW_UP]


def follow_up(
    design: ChangeDesign | None, visits: Visits | None, ids: pd.Index, is_new: bool
) -> list[Column]:
    """Return the time between the sessions, if it is a confound."""
    if design is None or design.usual_years is None:
        return []
    years = np.full(len(ids), np.nan) if visits is None or visits.years is None else visits.years
    if is_new:  # Who has not come back yet is predicted for the usual time.
        years = np.nan_to_num(years, nan=design.usual_years)
    return [Column(FOLLOW_UP, years)]


def _years_between(
    source: Columns, target: str, people: pd.Index, sessions: list[str]
) -> Floats | None:
    """Return the time between the sessions, from a date, an age or another time that rises."""
    others = [name for name in source.names() if _TIME_WORD.search(fold(name))]
    for name in dict.fromkeys([*_DATES, "age", *others]):
        with suppress(BidsfibeError):  # nobody asked for the column, so it must stop nothing
            if fold(name) == fold(target) or not (
                found := source.at_sessions(name, people, sessions)
            ):
                continue
            times = _in_years(found)
            years = times[len(people) :] - times[: len(people)]
            # Ages in whole years may stand still, but years of education mostly do.
            against = years < 0 if fold(name) in (*_DATES, "age") else years <= 0
            if (years > 0).sum() > 10 * against.sum():
                return np.where(years >= 0, years, np.nan)
    return None


def _in_years(column: Column) -> Floats:
    name = fold(column.name)
    if column.numbers is not None and not (name in _DATES or name.endswith("date")):
        unit = column.unit or next((one for one in _PER_YEAR if one[:-1] in name), "")
        return column.numbers / _PER_YEAR.get(unit, 1)
    dates = pd.to_datetime(np.asarray(column.labels), "coerce", format="ISO8601", utc=True)
    return np.asarray((dates - dates.min()).days, float) / _PER_YEAR["days"]
