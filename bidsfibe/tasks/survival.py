"""Time to an event: the task, and how a column of times and one of events become its target."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil, floor, log10
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from bidsfibe.arrays import Bools, Floats, Ints
from bidsfibe.errors import DataError, UsageError
from bidsfibe.models.survival import (
    KaplanMeier,
    count_at_risk,
    cumulative_incidence,
    entries_and_competing,
    expected_events,
    hazard_ratios,
    signed_times,
    times_and_events,
    with_entries,
)
from bidsfibe.notes import note
from bidsfibe.phrases import counted, quoted
from bidsfibe.settings import Question, as_tuple
from bidsfibe.tables.cells import category_key
from bidsfibe.tables.column import Column, as_text
from bidsfibe.tasks.base import Estimator, HeldOut, LinearFit, Score, Task, probability_bins

MIN_EVENTS = 10
_HAPPENED, _CENSORED = {"1", "true", "yes", "y"}, {"0", "false", "no", "n", "censored"}
_NO_EVENT = re.compile(r"censor|^cens|cnsr|alive|living|^lost($|.?to)|withdr|surviv(ed|or)|free$")
"""Matches a value that ends a follow-up without any event, or a column that is 1 for one."""
_NO_COMPETING, _NO_ENTRY = "none", "0"
_ROWS_TO_JUDGE = 20
_LEAST_AT_RISK = 5
_LEAST_SCALE = 0.01  # which keeps the ranking
_MANY_TIES = 0.05  # of the rows, with their event at one time
_RISK_GROUPS = ("Low risk", "Medium risk", "High risk")
_CURVE_POINTS = 500
_NEAR_CHANCE = 0.05  # In a large study, a miss of no consequence lies outside the interval.
_EVENTS_IN_A_BIN = 20
# Martingale residuals are skewed, so a fit to few of them is too sure. It is shrunk as if this
# many more events had shown no effect.
_PRIOR_EVENTS = 15


@dataclass(frozen=True)
class RiskGroupCurve:
    """The Kaplan-Meier curve of one third of held-out risk. The lists have one entry a time."""

    label: str
    n: int
    n_events: int
    times: list[float]
    survival: list[float]
    lower: list[float]
    upper: list[float]
    at_risk: list[int]
    predicted: float | None = None
    """The mean predicted chance of the event by the horizon."""
    observed: float | None = None
    """The share with the event by then. It is unknown if follow-up ends earlier."""
    observed_interval: list[float] | None = None
    hazard_ratio: float | None = None
    """Against the lowest third. It is unknown for that third, and where it is not finite."""
    hazard_ratio_interval: list[float] | None = None

    @property
    def came_true(self) -> bool:
        if self.predicted is None or self.observed is None or not self.observed_interval:
            return False
        low, high = self.observed_interval
        return low <= self.predicted <= high or abs(self.predicted - self.observed) <= _NEAR_CHANCE


@dataclass(frozen=True)
class SurvivalResults:
    event: str
    """The name of the column of events."""
    n_events: int
    horizon: float
    curves: list[RiskGroupCurve]
    """Lowest risk first."""
    n_competing: int = 0
    entry: str | None = None


@dataclass(frozen=True)
class Survival(Task):
    """`y` is the time, negative where censored; `models.survival` gives the details.

    An output is the log cumulative hazard at the horizon, which both ranks people and gives their
    chance of the event by then. A competing event censors the hazard, and lowers that chance.
    """

    event: str = "event"
    """The name of the column of events."""
    event_value: str | Sequence[str] | None = None
    """The values of that column that mean the event, where the user named any."""
    horizon: float = np.inf
    competing: Sequence[str] = ()
    entry: str | None = None
    """The name of the column of times at which people came under observation."""

    name = family = "survival"
    scores: ClassVar = {"c_index": Score("c-index", "C-index", by_fold=True)}
    statistic, chance, useful_score = "c_index", 0.5, 0.6
    default_loss = "partial-likelihood"
    effect = "hazard_ratio"
    has_link = is_time = True
    charts = ("kaplan_meier", "risk_calibration")

    @classmethod
    def asked(cls, question: Question) -> Self:
        if question.event is None:
            raise UsageError("A time to event needs --event, the column that is 0 where censored.")
        return cls().in_new_cohort(replace(question, horizon=None))

    def in_new_cohort(self, question: Question) -> Self:
        """A new cohort may name its columns, and the values of its events, in its own way."""
        if question.horizon not in (None, self.horizon):
            raise UsageError(
                f"The model predicts the event by {self.horizon:g}. Leave out --horizon, or train "
                f"a model with --horizon {question.horizon:g}."
            )
        return replace(
            self,
            event=self.event if question.event is None else question.event,
            event_value=tuple(map(str, question.positive_class)) or self.event_value,
            competing=tuple(map(str, question.competing or self.competing)),
            entry=self.entry if question.entry is None else question.entry,
        )

    def agrees(self, option: str, value: Any, labels: Mapping[str, str] | None = None) -> bool:
        return option == "positive_class"

    def columns(self, target: str) -> dict[str, str]:
        columns = {"--target": target, "--event": self.event}
        if self.entry is not None and self.entry != _NO_ENTRY:
            columns["--entry"] = self.entry
        return columns

    def read(self, option: str, column: Column) -> Any:
        return as_text(column.labels).array if option == "--event" else super().read(option, column)

    def reviewed(self, table: pd.DataFrame, ages: Callable[[], pd.DataFrame]) -> list[str]:
        y = self.encode(table)
        known = ~np.isnan(y)
        if not known.any():
            return []
        table, (time, happened) = table[known], times_and_events(y[known])
        (entry, competing), status = entries_and_competing(y[known]), table.iloc[:, 1]
        censored = status[~happened & ~competing]
        if self.event_value is None:
            _refuse_reversed_events(status, time, happened)
        if not self.competing:
            _refuse_mixed_censoring(censored)
        if self.entry is None:
            _refuse_ages_and_dates(table.iloc[:, 0], ages()[known])
        _refuse_times_given_once(table)
        kinds = {"events": status[happened], "competing": status[competing], "censored": censored}
        counts = {kind: rows.value_counts().to_dict() for kind, rows in kinds.items()}
        notes: list[str] = [note("event_values", column=status.name, **counts)]
        if entry.any():
            notes.append(note("late_entry", column=self.entry, first=entry.min()))
        return notes

    def fitted(self, table: pd.DataFrame, question: Question, labels: Mapping[str, str]) -> Self:
        """Check that there are enough events, and settle the horizon."""
        y, event, horizon = self.encode(table), str(table.columns[1]), question.horizon
        time, happened = times_and_events(y)
        _require_values("--positive-class", question.positive_class, table.iloc[:, 1])
        _require_values("--competing", self._competing_values, table.iloc[:, 1])
        if happened.sum() < MIN_EVENTS:
            raise DataError(
                f"'{event}' has {counted(happened.sum(), 'event')} in {len(y)} rows, and a time "
                f"to event needs at least {MIN_EVENTS}. Check that 1 is the event, and 0 "
                "censored."
            )
        first, last = time[happened].min(), time.max()
        if first == last:
            raise DataError(
                f"Every event of '{event}' is at the last time, {last:g}. Predict classes."
            )
        if horizon is None:
            middle = np.median(time[happened]) or time[time > 0].min()
            horizon = min(_rounded_up(float(middle)), last)
        if not first <= horizon <= last:
            raise UsageError(
                f"--horizon {horizon:g} must lie between the first event, at {first:g}, and the "
                f"last follow-up, at {last:g}. It is in the units of the target."
            )
        _refuse_thin_risk_sets(y, horizon)
        return replace(self, event=event, horizon=float(horizon))

    def encode(self, table: pd.DataFrame) -> Floats:
        time, status = table.iloc[:, 0], table.iloc[:, 1]
        competing = _is_among(status, self._competing_values)
        if (competing & _is_among(status, as_tuple(self.event_value))).any():
            raise UsageError("--positive-class and --competing must name different values.")
        happened = np.zeros(len(table), dtype=bool)
        others = status.notna().to_numpy() & ~competing
        happened[others] = _encode_events(status[others], as_tuple(self.event_value))
        y = _encode_follow_up(time, status.notna().to_numpy(), happened)
        if table.shape[1] > 2:
            return with_entries(y, _entry_times(table.iloc[:, 2], y), competing)
        return with_entries(y, np.zeros(len(y)), competing) if competing.any() else y

    @property
    def _competing_values(self) -> list[str]:
        return [value for value in self.competing if value.lower() != _NO_COMPETING]

    def strata(self, y: np.ndarray) -> np.ndarray:
        return self.cases(y).astype(np.intp)

    def cases(self, y: np.ndarray) -> Bools:
        return times_and_events(y)[1]

    def as_numbers(self, y: np.ndarray) -> Floats:
        """Return martingale residuals, high for an early event. They give Cox's score test."""
        return (self.cases(y) - expected_events(y, np.zeros(len(y)))[0])[:, None]

    def as_covariates(self, y: np.ndarray) -> Floats:
        return np.column_stack(times_and_events(y))

    def outcome_groups(self, y: np.ndarray) -> dict[str, Bools]:
        return {note("without_event"): ~self.cases(y), note("with_event"): self.cases(y)}

    def exposure(self, y: np.ndarray) -> Floats | None:
        entry = entries_and_competing(y)[0]
        return entry[:, None] if entry.any() else None

    def observed_table(self, y: np.ndarray) -> pd.DataFrame:
        time, event = times_and_events(y)
        table = pd.DataFrame({"observed": time, "event": event.astype(int)})
        entry, competing = entries_and_competing(y)
        if self._competing_values:
            table["competing"] = competing.astype(int)
        if self.entry is not None:
            table["entry"] = entry
        return table

    def originals(self, y: np.ndarray) -> list[tuple[np.ndarray, bool]]:
        return [(column, True) for column in self.as_covariates(y).T]

    def prediction_table(self, outputs: Floats, predicted: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"predicted": predicted, "probability_event": _chance(predicted)})

    def linear_estimator(self, fit: LinearFit, y: np.ndarray, balance: bool) -> Any:
        """A score residual over its variance is a first Newton step to the log hazard ratio."""
        n_events = self.cases(y).sum()
        scale = n_events / (n_events + _PRIOR_EVENTS) / (fit.error[0] or 1.0)
        scaled = fit._replace(coef=scale * fit.coef, intercept=scale * fit.intercept)
        return super().linear_estimator(scaled, y, balance)

    def residuals(self, y: np.ndarray, outputs: Floats) -> tuple[Floats, Floats]:
        expected = expected_events(y, np.maximum(outputs[:, 0] - outputs.max(), -50))[0][:, None]
        return self.cases(y)[:, None] - expected, expected

    def output_scale(self, y: np.ndarray, fitted: Callable[[], Floats]) -> float:
        """A competing event takes most from those at high risk, which flattens the chances."""
        if not entries_and_competing(y)[1].any() or not np.ptp(risk := fitted()):
            return 1.0
        levels = np.quantile(risk, np.linspace(0.025, 0.975, 20))
        chance = cumulative_incidence(y, risk, levels, self.horizon).clip(1e-6, 1 - 1e-6)
        slope = np.linalg.lstsq(np.vander(levels, 2), np.log(-np.log1p(-chance)))[0][0]
        return float(np.clip(slope, _LEAST_SCALE, 1))

    def output_offset(self, y: np.ndarray, fitted: Callable[[], Floats]) -> float:
        """Return the log baseline hazard at the horizon: half an event's, if none came by then.

        That misses the share with the event where events compete or many are tied. There, the
        mean chance is set to the share.
        """
        risk, least = fitted(), 0.5 / len(y)
        entry, competing = entries_and_competing(y)
        tied = np.unique(y.real[self.cases(y)], return_counts=True)[1].max(initial=0)
        # Late entrants are survivors, so their mean chance is rightly below the share.
        has_many_ties = tied > max(_MANY_TIES * len(y), 2) and not entry.any()
        if not (competing.any() or has_many_ties):
            return float(np.log(expected_events(y, risk, self.horizon)[1] or least))
        curve = KaplanMeier.of(y)
        free = curve.at(np.minimum([self.horizon], curve.times[-1]))[0, 0]
        incidence, reach = np.clip(1 - free, least, 1 - least), 50 + np.abs(risk).max()
        return float(brentq(lambda add: _chance(risk + add).mean() - incidence, -reach, reach))

    def site_intercepts(self, y: np.ndarray, outputs: Floats, site: Ints, n_sites: int) -> Floats:
        """Return the log ratio of observed to expected events, with one more of each."""
        expected = expected_events(y, np.maximum(outputs[:, 0] - outputs.max(), -50))[0]
        found, due = (np.bincount(site, one, n_sites) + 1 for one in (self.cases(y), expected))
        return np.log(found / due)[:, None]

    def check_test_rows(self, y: np.ndarray, fold: str) -> None:
        if not self.cases(y).any():
            raise DataError(
                f"'{self.event}' has no event among the {counted(len(y), 'row')} of {fold}, so "
                "its C-index is undefined. Use fewer or larger folds, or leave those rows out."
            )

    def sections(self, held_out: HeldOut, units: Ints, estimate: Estimator) -> dict[str, Any]:
        once = held_out.once()
        return {
            "calibration": self.calibration(once.observed, once.outputs),
            "survival": self.risk_groups(once.observed, once.outputs, once.split, units[once.rows]),
        }

    def calibration(self, y: np.ndarray, outputs: Floats) -> dict[str, Any]:
        """Return the Kaplan-Meier share with the event by the horizon, in bins of its chance."""
        chance = _chance(outputs[:, 0])
        bins = probability_bins(chance, self.cases(y).sum() // _EVENTS_IN_A_BIN)
        n, horizon = np.bincount(bins), np.array([self.horizon])
        free = np.hstack([KaplanMeier.of(y[bins == at]).at(horizon) for at in range(len(n))])
        observed, upper, lower = 1 - free
        return {
            "horizon": self.horizon,
            "predicted": np.bincount(bins, chance) / n,
            "observed": observed,
            "lower": lower,
            "upper": upper,
            "n": n,
        }

    def risk_groups(self, y: Floats, outputs: Floats, split: Ints, units: Ints) -> SurvivalResults:
        """Follow up thirds of held-out risk, cut within each split so that one model ranks them."""
        risks = pd.Series(outputs[:, 0]).groupby(split)
        thirds = (3 * (risks.rank() - 0.5) / risks.transform("size")).to_numpy(int)
        chance = _chance(outputs[:, 0])
        curves = [
            _curve(_RISK_GROUPS[third], y[thirds == third], chance[thirds == third], self.horizon)
            for third in np.unique(thirds)
        ]
        if len(curves) > 1:
            ratios = hazard_ratios(y, 1.0 * (thirds[:, None] == np.unique(thirds)[1:]), units)
            for at, (ratio, *ends) in enumerate(ratios.T.tolist(), start=1):
                if np.isfinite(ratio):
                    curves[at] = replace(curves[at], hazard_ratio=ratio, hazard_ratio_interval=ends)
        n_events, n_competing = int(self.cases(y).sum()), int(entries_and_competing(y)[1].sum())
        entry = self.columns("").get("--entry")
        return SurvivalResults(self.event, n_events, self.horizon, curves, n_competing, entry)


def _key(value: Any) -> str:
    return category_key(str(value).removesuffix(".0"))


def _is_among(status: pd.Series, values: Any) -> Bools:
    return status.map(_key, na_action="ignore").isin([*map(_key, values)]).to_numpy()


def _held(status: pd.Series) -> str:
    return quoted(sorted(map(str, status.dropna().unique())))


def _require_values(option: str, values: Sequence[Any], status: pd.Series) -> None:
    for value in values:
        if not _is_among(status, [value]).any():
            raise UsageError(
                f"{option} '{value}' is no value of '{status.name}', which holds {_held(status)}."
            )


def _encode_events(status: pd.Series, values: Sequence[str]) -> Bools:
    """Mark the rows that had the event. Other values than 1 and 0 need `values`."""
    if not values and not _is_among(status, _HAPPENED | _CENSORED).all():
        raise DataError(
            f"--event: '{status.name}' must be 1 for the event and 0 for censored, but holds "
            f"{_held(status)}. Name the event's values with --positive-class, and those that rule "
            "it out, such as an earlier death, with --competing."
        )
    happened = _is_among(status, values or _HAPPENED)
    if not happened.any():
        _require_values("--positive-class", values, status)
    return happened


def _refuse_reversed_events(status: pd.Series, time: Floats, happened: Bools) -> None:
    at_end = happened[time == time.max()]
    if _NO_EVENT.search(_key(status.name)):
        doubt = "its name suggests the opposite"
    elif at_end.all() and not happened.all() and len(at_end) >= max(10, 0.1 * happened.sum()):
        doubt = f"all {len(at_end)} rows of the last time have it, as the censored would"
    else:
        return
    raise DataError(
        f"--event: {_held(status[happened]) or 1} in '{status.name}' would be the event, but "
        f"{doubt}. Name the event's value with --positive-class; the column holds {_held(status)}."
    )


def _refuse_mixed_censoring(censored: pd.Series) -> None:
    keys = set(censored.map(_key))
    if len(keys) > 1 and not all(key in _CENSORED or _NO_EVENT.search(key) for key in keys):
        raise DataError(
            f"--event: {_held(censored)} in '{censored.name}' would all count as censored. Add "
            "those that mean the event to --positive-class, and give those that rule it out, such "
            f"as an earlier death, to --competing. If none does, say --competing {_NO_COMPETING}."
        )


def _refuse_ages_and_dates(time: pd.Series, ages: pd.DataFrame) -> None:
    """Refuse times that do not run from the scan, as nobody was at risk before it."""
    if len(time) < _ROWS_TO_JUDGE:
        return
    advice = (
        "Give the time since the scan, or name the scan's own age or date with --entry{}. If "
        f"everyone was followed from time 0, say --entry {_NO_ENTRY}."
    )
    for name, age in ages.items():
        gap = pd.Series(time.to_numpy(float) - age.to_numpy()).dropna()
        # An age in whole years may be rounded up.
        exceeds = (gap > -1).mean() >= 0.95 and gap.median() < age.median()
        if exceeds and 0 < gap.std() < 0.99 * time.std():
            raise DataError(
                f"'{time.name}' exceeds '{name}' and follows it, so it seems to be an age. "
                + advice.format(f" {name}")
            )
    if time.nunique() >= 10 and time.min() > time.max() / 2:
        raise DataError(
            f"'{time.name}' runs from {time.min():.10g} to {time.max():.10g}, so it seems to be an "
            "age or a date. " + advice.format(" COLUMN")
        )


def _refuse_times_given_once(table: pd.DataFrame) -> None:
    if "participant_id" not in table.index.names:
        return
    people = table.groupby(level="participant_id")
    same = (people.nunique() == 1).all(axis=1)[people.size() > 1]
    if same.mean() > 0.5:
        raise DataError(
            f"'{table.columns[0]}' is the same at every scan of "
            f"{counted(same.sum(), 'participant')}, but a time runs from one scan. Choose that "
            "scan with --session-label or --where, or give each scan its own time."
        )


def _refuse_thin_risk_sets(y: Floats, horizon: float) -> None:
    """With late entry, an early event among very few would set everybody's chance."""
    (time, event), (entry, competing) = times_and_events(y), entries_and_competing(y)
    ends = np.sort(time[(event | competing) & (time <= horizon) & (time < entry.max())])
    at_risk = count_at_risk(y, ends)
    if (thin := at_risk < _LEAST_AT_RISK).any():
        raise DataError(
            f"--entry: an event at {ends[thin][-1]:g} came with only {at_risk[thin][-1]} under "
            "observation, too few to estimate the chance by the horizon. Leave out those whose "
            "follow-up ended by then with --where, or choose an earlier --horizon."
        )


def _entry_times(entry: pd.Series, y: Floats) -> Floats:
    if not pd.api.types.is_numeric_dtype(entry):
        raise DataError(f"--entry: '{entry.name}' must be a number, in the units of the target.")
    entries, (time, event) = entry.to_numpy(float, na_value=np.nan), times_and_events(y)
    if (wrong := (entries < 0) | (entries > time)).any():
        first = np.atleast_1d(entry.index[wrong][0])[0]
        raise DataError(
            f"--entry: '{entry.name}' must lie between 0 and the target's time, but does not "
            f"in {counted(wrong.sum(), 'row')} ({entries[wrong][0]:g} and {time[wrong][0]:g} for "
            f"{first}). Give both on one scale, or write n/a to leave such rows out."
        )
    # If an event can come in the year of entry, everyone is at risk in that year.
    return np.nextafter(entries, 0) if (event & (entries == time)).any() else entries


def _encode_follow_up(time: pd.Series, known: Bools, happened: Bools) -> Floats:
    """Return signed times, NaN in the rows that lack a time or an event."""
    if not pd.api.types.is_numeric_dtype(time) or pd.api.types.is_bool_dtype(time):
        raise DataError(
            f"With --event, the target '{time.name}' must be a number, such as days from the scan "
            f"to the event or the last visit. It holds {quoted([*map(str, time.dropna()[:3])])}."
        )
    times = time.to_numpy(float, na_value=np.nan)
    if (wrong := (times < 0) | np.isinf(times)).any():
        first = np.atleast_1d(time.index[wrong][0])[0]
        raise DataError(
            f"The time '{time.name}' is negative or infinite in {counted(wrong.sum(), 'row')} "
            f"({times[wrong][0]:g} for {first}). Correct it, or write n/a to leave such rows out."
        )
    censored = known & ~happened
    if censored.any() and np.isnan(times[censored]).all():
        raise DataError(
            f"'{time.name}' is missing in all {counted(censored.sum(), 'censored row')}. Give each "
            "the time of its last follow-up: without them, the risk would be overstated."
        )
    return np.where(known, signed_times(times, happened), np.nan)


def _rounded_up(value: float) -> float:
    """Keep two significant digits."""
    digits = 1 - floor(log10(value or 1))
    return round(ceil(round(value * 10**digits, 9)) / 10**digits, digits)


def _chance(log_hazard: Floats) -> Floats:
    return -np.expm1(-np.exp(np.minimum(log_hazard, 50)))


def _curve(label: str, y: Floats, chance: Floats, horizon: float) -> RiskGroupCurve:
    estimate, (_, event) = KaplanMeier.of(y), times_and_events(y)
    steps = np.linspace(0, len(estimate.times) - 1, _CURVE_POINTS).round().astype(np.intp)
    times = np.union1d(0.0, estimate.times[steps])
    survival, lower, upper = estimate.at(times).tolist()
    at_risk = count_at_risk(y, times).tolist()
    curve = RiskGroupCurve(
        label, len(y), int(event.sum()), times.tolist(), survival, lower, upper, at_risk
    )
    curve = replace(curve, predicted=float(chance.mean()))
    observed, high, low = (1 - estimate.at(np.array([horizon]))[:, 0]).tolist()
    if np.isnan(observed):
        return curve
    return replace(curve, observed=observed, observed_interval=[low, high])
