"""Time to an event: the task, and how a column of times and one of events become its target."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from math import ceil, floor, log10
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from bidsfibe.arrays import Bools, Floats, Ints
from bidsfibe.errors import DataError, UsageError
from bidsfibe.models.survival import KaplanMeier, expected_events, signed_times, times_and_events
from bidsfibe.phrases import counted, quoted
from bidsfibe.settings import Question
from bidsfibe.tables.cells import category_key
from bidsfibe.tables.column import Column, as_text
from bidsfibe.tasks.base import Estimator, HeldOut, LinearFit, Score, Task, probability_bins

MIN_EVENTS = 10
_HAPPENED, _CENSORED = {"1", "true", "yes", "y"}, {"0", "false", "no", "n", "censored"}
_RISK_GROUPS = ("Low risk", "Medium risk", "High risk")
_CURVE_POINTS = 500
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


@dataclass(frozen=True)
class SurvivalResults:
    event: str
    """The name of the column of events."""
    n_events: int
    horizon: float
    curves: list[RiskGroupCurve]
    """Lowest risk first."""


@dataclass(frozen=True)
class Survival(Task):
    """`y` is the time, negative where censored.

    An output is the log cumulative hazard at the horizon, which both ranks people and gives their
    chance of the event by then.
    """

    event: str = "event"
    """The name of the column of events."""
    event_value: str | None = None
    """The value of that column that means the event, where the user named one."""
    horizon: float = np.inf

    name = family = "survival"
    scores: ClassVar = {"c_index": Score("c-index", "C-index", by_fold=True)}
    statistic, chance, useful_score = "c_index", 0.5, 0.6
    default_loss = "partial-likelihood"
    has_link = True
    charts = ("kaplan_meier", "risk_calibration")

    @classmethod
    def asked(cls, question: Question) -> Self:
        if question.event is None:
            raise UsageError("A time to event needs --event, the column that is 0 where censored.")
        return cls().in_new_cohort(replace(question, horizon=None))

    def in_new_cohort(self, question: Question) -> Self:
        """A new cohort may name its column of events, and the event's value, in its own way."""
        if question.horizon not in (None, self.horizon):
            raise UsageError(
                f"The model predicts the event by {self.horizon:g}. Leave out --horizon, or train "
                f"a model with --horizon {question.horizon:g}."
            )
        value = (
            self.event_value if question.positive_class is None else str(question.positive_class)
        )
        event = self.event if question.event is None else question.event
        return replace(self, event=event, event_value=value)

    def agrees(self, option: str, value: Any, labels: Mapping[str, str] | None = None) -> bool:
        return option == "positive_class"

    def columns(self, target: str) -> dict[str, str]:
        return {"--target": target, "--event": self.event}

    def read(self, option: str, column: Column) -> Any:
        return as_text(column.labels).array if option == "--event" else super().read(option, column)

    def fitted(self, table: pd.DataFrame, question: Question, labels: Mapping[str, str]) -> Self:
        """Check that there are enough events, and settle the horizon."""
        y, event, horizon = self.encode(table), str(table.columns[1]), question.horizon
        time, happened = times_and_events(y)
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
            horizon = min(_rounded_up(float(np.median(time[happened]))), last)
        if not first <= horizon <= last:
            raise UsageError(
                f"--horizon {horizon:g} must lie between the first event, at {first:g}, and the "
                f"last follow-up, at {last:g}. It is in the units of the target."
            )
        return replace(self, event=event, horizon=float(horizon))

    def encode(self, table: pd.DataFrame) -> Floats:
        return encode_follow_up(table.iloc[:, 0], table.iloc[:, 1], self.event_value)

    def strata(self, y: np.ndarray) -> np.ndarray:
        return self.cases(y).astype(np.intp)

    def cases(self, y: np.ndarray) -> Bools:
        return times_and_events(y)[1]

    def as_numbers(self, y: np.ndarray) -> Floats:
        """Return martingale residuals, high for an early event. They give Cox's score test."""
        return (self.cases(y) - expected_events(y, np.zeros(len(y)))[0])[:, None]

    def as_covariates(self, y: np.ndarray) -> Floats:
        return np.column_stack(times_and_events(y))

    def observed_table(self, y: np.ndarray) -> pd.DataFrame:
        time, event = times_and_events(y)
        return pd.DataFrame({"observed": time, "event": event.astype(int)})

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

    def output_offset(self, y: np.ndarray, fitted: Callable[[], Floats]) -> float:
        """Return the log baseline hazard at the horizon: half an event's, if none came by then."""
        return float(np.log(expected_events(y, fitted(), self.horizon)[1] or 0.5 / len(y)))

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
            "survival": self.risk_groups(once.observed, once.outputs, once.split),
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

    def risk_groups(self, y: Floats, outputs: Floats, split: Ints) -> SurvivalResults:
        """Follow up thirds of held-out risk, cut within each split so that one model ranks them."""
        risks = pd.Series(outputs[:, 0]).groupby(split)
        thirds = (3 * (risks.rank() - 0.5) / risks.transform("size")).to_numpy(int)
        curves = [_curve(_RISK_GROUPS[third], y[thirds == third]) for third in np.unique(thirds)]
        return SurvivalResults(self.event, int(self.cases(y).sum()), self.horizon, curves)


def encode_events(event: pd.Series, event_value: Any = None) -> Bools:
    """Mark the rows that had the event. Other values than 1 and 0 need `event_value`."""
    keys = event.astype(str).str.removesuffix(".0").map(category_key)
    found = quoted(sorted(event.astype(str).unique()))
    if event_value is None:
        if not set(keys) <= _HAPPENED | _CENSORED:
            raise DataError(
                f"--event: '{event.name}' must be 1 for the event and 0 for censored, but holds "
                f"{found}. Recode it, or name the event's value with --positive-class."
            )
        return keys.isin(_HAPPENED).to_numpy()
    happened = (keys == category_key(str(event_value).removesuffix(".0"))).to_numpy()
    if not happened.any():
        raise UsageError(
            f"--positive-class '{event_value}' is no value of '{event.name}', which holds {found}."
        )
    return happened


def encode_follow_up(time: pd.Series, event: pd.Series, event_value: Any = None) -> Floats:
    """Return signed times, NaN in the rows that lack a time or an event."""
    if not pd.api.types.is_numeric_dtype(time) or pd.api.types.is_bool_dtype(time):
        raise DataError(
            f"With --event, the target '{time.name}' must be a number, such as days from the scan "
            f"to the event or the last visit. It holds {quoted([*map(str, time.dropna()[:3])])}."
        )
    times, known = time.to_numpy(float, na_value=np.nan), event.notna().to_numpy()
    if (wrong := (times < 0) | np.isinf(times)).any():
        first = np.atleast_1d(time.index[wrong][0])[0]
        raise DataError(
            f"The time '{time.name}' is negative or infinite in {counted(wrong.sum(), 'row')} "
            f"({times[wrong][0]:g} for {first}). Correct it, or write n/a to leave such rows out."
        )
    happened = np.zeros(len(times), dtype=bool)
    happened[known] = encode_events(event[known], event_value)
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


def _curve(label: str, y: Floats) -> RiskGroupCurve:
    estimate, (time, event) = KaplanMeier.of(y), times_and_events(y)
    steps = np.linspace(0, len(estimate.times) - 1, _CURVE_POINTS).round().astype(np.intp)
    times = np.union1d(0.0, estimate.times[steps])
    survival, lower, upper = estimate.at(times).tolist()
    at_risk = (len(y) - np.sort(time).searchsorted(times)).tolist()
    return RiskGroupCurve(
        label, len(y), int(event.sum()), times.tolist(), survival, lower, upper, at_risk
    )
