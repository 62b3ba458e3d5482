"""What a model keeps of its training cohort, to tell other units or codes in a new one."""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy import stats

from bidsfibe.arrays import Bools, Floats, Ints
from bidsfibe.data.assemble import FEW_FEATURES
from bidsfibe.data.checks import refuse_unlike_training
from bidsfibe.data.data import AnalysisData
from bidsfibe.data.encoding import EncodedTable
from bidsfibe.errors import DataError
from bidsfibe.evaluation.pipeline import Predictor
from bidsfibe.evaluation.preprocessing.steps import Inputs, Preprocessing, scanned_columns
from bidsfibe.features import NOT_APPLICABLE
from bidsfibe.models.survival import times_and_events
from bidsfibe.saved_model.recognition import Fingerprints, Sketch
from bidsfibe.tasks.base import site_means

_MIN_PEOPLE = 5  # behind any number that is stored
_MIN_FOR_TAILS = 2 * _MIN_PEOPLE
_TAIL = 0.05
_MAX_CODES = 5
_BINARY_CODES = (-1, 0, 1, 2)
_FAR = 4.0  # standard deviations beyond the range
_SIZE_FACTOR = 8  # from the typical size; the nearest common units are 10 and 12 times apart
_ADAPTING_FACTOR = 3  # between typical times of events; weeks and months are 4.3 times apart
_SIZE_MARGIN = 3  # beyond the range of sizes
_SKEWED_FACTOR = 150  # between the smallest and largest sizes of a skewed column
_TELLING_SHARE = 0.2  # of a cohort, which shows a fault of the column and not of a few rows
_TELLING_ROWS = 3
_SMALL_FACTOR = 1.5
_LITTLE = 0.05  # of the predictions' variance, and so of the held-out score's lead over chance
_PROBED_ROWS = 100


@dataclass(frozen=True)
class InputRange:
    """No field is one person's value: the ends of a range are rounded means of its tails."""

    low: float
    high: float
    spread: float
    sizes: list[float]
    """The low end, middle and high end of the magnitudes other than 0; empty if those are few."""
    codes: list[float]
    """The only values, if they are few and each is common."""

    @classmethod
    def of(cls, column: Floats) -> Self | None:
        values = np.sort(column)
        values = values[: values.searchsorted(np.nan)]
        if len(values) < _MIN_FOR_TAILS:
            return None
        spread = float(values.std())
        low, high = (_rounded(end, spread) for end in _tail_means(values))
        return cls(low, high, _rounded(spread, spread), _sizes(values), _codes(values))

    @classmethod
    def normal(cls, mean: float, spread: float) -> Self:
        """Return the range of a normal distribution, for a model that stores only these two."""
        low, high = mean - 2 * spread, mean + 2 * spread
        return cls(low, high, spread, [max(low, mean / 4), mean, high] if low > 0 else [], [])

    def outliers(self, column: Floats) -> Bools:
        """Mark the values that lie far outside the range, or have another order of magnitude."""
        is_far = self._distances(column) > _FAR
        return is_far | self._too_large(column) | self._too_small_on_its_own(column)

    def other_units(self, column: Floats) -> str | None:
        """Say how the column's codes or scale differ from those of training, if they do."""
        values = column[~np.isnan(column)]
        if not values.size:
            return None
        return self._other_codes(values) or self._all_zero(values) or self.other_scale(values)

    def other_scale(self, column: Floats) -> str | None:
        """Say how many times larger or smaller the column is, if that points to other units."""
        values = column[~np.isnan(column)]
        if not (ratio := self._size_ratio(np.abs(values[values != 0]))):
            return None
        factor, direction = (ratio, "larger") if ratio > 1 else (1 / ratio, "smaller")
        return self._compared(values, f"{_rounded(factor, factor):,g} times {direction}")

    def other_level(self, column: Floats) -> str | None:
        """Say how far the column lies from training, if most people are far outside its range."""
        values = column[~np.isnan(column)]
        if len(values) < _MIN_PEOPLE or (self._distances(values) > _FAR).mean() <= 0.5:
            return None
        distance = np.median(np.abs(values - (self.low + self.high) / 2)) / self.spread
        return self._compared(values, f"{distance:,.0f} standard deviations away")

    def looks_rescaled(self, column: Floats) -> bool:
        """Say if most values lie outside the range, with their size and spread off by one factor.

        Kilograms after pounds do. An older population's ages do not spread more widely.
        """
        values = column[~np.isnan(column)]
        if (
            len(values) < _MIN_FOR_TAILS
            or not self.sizes
            or (self._distances(values) > 0).mean() <= 0.5
        ):
            return False
        sizes, spread = np.abs(values[values != 0]), values.std()
        if not spread:
            return False
        factor = _geometric_mean(sizes) / self.sizes[1]
        return _fold(factor) > _SMALL_FACTOR > _fold(spread / self.spread / factor)

    def _other_codes(self, values: Floats) -> str | None:
        """Codes differ if many rows have an unknown one, or if a pair became another pair."""
        if not self.codes:
            return None
        kinds = np.unique(values)
        unknown = ~np.isin(values.astype(np.float32), np.array(self.codes, np.float32))
        is_other_pair = len(self.codes) == len(kinds) == 2 and unknown.any()
        if not is_other_pair and unknown.mean() <= _TELLING_SHARE:
            return None
        here = _listed(kinds) if len(kinds) <= 2 * _MAX_CODES else self._span(values)
        return f"holds {here}, but the codes in training were {_listed(self.codes)}"

    def _all_zero(self, values: Floats) -> str | None:
        """A positive measure that is 0 for everyone was not measured."""
        if self.low > 0 and len(values) >= _MIN_PEOPLE and not values.any():
            return f"is 0 for everyone, but was {self.low:,.7g} to {self.high:,.7g} in training"
        return None

    def _size_ratio(self, sizes: Floats) -> float | None:
        """Return the ratio to the sizes of training, if it points to other units."""
        if not self.sizes or not sizes.size:
            return None
        small, typical, large = self.sizes
        is_few = len(sizes) < _MIN_FOR_TAILS
        if large > _SKEWED_FACTOR * small and not is_few:
            # Lesion volumes span several powers of ten, and only the largest show the units.
            ratio = _tail_means(np.sort(sizes))[1] / large
            return None if 1 / _SKEWED_FACTOR < ratio < _SKEWED_FACTOR else ratio
        other = self._too_large(sizes)
        if not (is_few and self._came_near_zero()):
            other |= self._too_small(sizes)
        is_telling = other.all() or other.sum() >= max(_TELLING_ROWS, _TELLING_SHARE * len(sizes))
        return _geometric_mean(sizes[other]) / typical if is_telling else None

    def _distances(self, column: Floats) -> Floats:
        beyond = np.maximum(self.low - column, column - self.high)
        # A column that was constant in training has no weight in the model.
        return beyond / (self.spread or np.inf)

    def _too_large(self, column: Floats) -> Bools:
        """Mark magnitudes well above both the typical and the largest of training."""
        if not self.sizes:
            return np.zeros(len(column), dtype=bool)
        _, typical, large = self.sizes
        return np.abs(column) > max(_SIZE_MARGIN * large, _SIZE_FACTOR * typical)

    def _too_small(self, column: Floats) -> Bools:
        """Mark magnitudes, other than 0, well below both the typical and the smallest."""
        small, typical, _ = self.sizes
        return (column != 0) & (np.abs(column) < min(small / _SIZE_MARGIN, typical / _SIZE_FACTOR))

    def _too_small_on_its_own(self, column: Floats) -> Bools:
        """Mark the small values that are suspect even if the other rows look right."""
        if not self.sizes or self._came_near_zero():
            return np.zeros(len(column), dtype=bool)
        if self.low < _FAR * self.spread:  # 0 itself is no outlier, so only a tiny value is
            return self._too_small(column) & (np.abs(column) < self.sizes[0] / _SKEWED_FACTOR)
        return self._too_small(column)

    def _came_near_zero(self) -> bool:
        """If training did, a few small values are no surprise."""
        small, typical, _ = self.sizes
        return self.low <= 0 or small < typical / _SIZE_FACTOR

    def _compared(self, values: Floats, difference: str) -> str:
        trained = f"{self.low:,.7g} to {self.high:,.7g}"
        return f"is {self._span(values)} here and was {trained} in training: {difference}"

    @staticmethod
    def _span(values: Floats) -> str:
        low, high = np.quantile(values, [_TAIL / 2, 1 - _TAIL / 2])
        scale = values.std() or abs(high) / 10
        return " to ".join(dict.fromkeys(f"{_rounded(end, scale):,.7g}" for end in (low, high)))


def _codes(ordered: Floats) -> list[float]:
    """Return the distinct values, if they are few and none could identify a person."""
    if np.count_nonzero(ordered[1:] != ordered[:-1]) >= _MAX_CODES:
        return []
    kinds, counts = np.unique(ordered, return_counts=True)
    is_binary = len(kinds) == 2 and np.isin(kinds, _BINARY_CODES).all()
    are_common = counts.min() >= _MIN_PEOPLE
    return kinds.tolist() if is_binary or are_common else []


def _sizes(values: Floats) -> list[float]:
    magnitudes = np.sort(np.abs(values[values != 0]))
    if len(magnitudes) < _MIN_FOR_TAILS:
        return []
    small, large = _tail_means(magnitudes)
    return [_rounded(size, size) for size in (small, _geometric_mean(magnitudes), large)]


def _tail_means(ordered: Floats) -> tuple[float, float]:
    count = max(_MIN_PEOPLE, int(_TAIL * len(ordered)))
    return float(ordered[:count].sum()) / count, float(ordered[-count:].sum()) / count


def _fold(ratio: float) -> float:
    return max(ratio, 1 / ratio)


def _geometric_mean(sizes: Floats) -> float:
    return math.exp(np.log(sizes).sum() / len(sizes))


def _rounded(value: float, scale: float) -> float:
    """Round to the second significant digit of `scale`."""
    return round(float(value), 1 - math.floor(math.log10(scale))) if scale else float(value)


def _listed(values: Floats | list[float]) -> str:
    return ", ".join(f"{value:g}" for value in values)


@dataclass(frozen=True, eq=False)
class TrainingCohort:
    ranges: dict[str, InputRange]
    """Of the numeric features and confounds."""
    outcome: InputRange | None = None
    """Of its values, or of the times of its events."""
    units: dict[str, str] = field(default_factory=dict)
    """Of the features, confounds and target, where a table or sidecar stated them."""
    fingerprints: Fingerprints | None = None
    sketch: Sketch | None = None

    @classmethod
    def of(cls, data: AnalysisData, columns: Ints) -> Self:
        """`columns` are those of `data.X.values` that the model reads."""
        X = data.X
        tables = (X.take(np.unique(X.owners[columns])), data.confounds)
        numbers = {name: values for one in tables for name, values in numeric_columns(one).items()}
        ranges = {name: InputRange.of(values) for name, values in numbers.items()}
        units = {str(name): data.describe(name).unit for one in tables for name in one.names}
        units[data.target] = data.unit or NOT_APPLICABLE
        imaging = np.flatnonzero(scanned_columns(data))
        names = [str(X.names[owner]) for owner in X.owners]
        values = _event_times(data) if data.task.is_time else data.task.measured_values(data.y)
        read = np.intersect1d(columns, imaging)
        return cls(
            ranges={name: found for name, found in ranges.items() if found},
            outcome=None if values is None else InputRange.of(values),
            units={name: unit for name, unit in units.items() if unit != NOT_APPLICABLE},
            fingerprints=Fingerprints.of(X.values, names, read, imaging),
            sketch=Sketch.of(X.values, data.ids, names, read, imaging),
        )

    def other_stated_units(self, data: AnalysisData, target: str) -> dict[str, str]:
        stated = {name: one.unit for name, one in data.features.items()} | {target: data.unit}
        return {
            name: f"is in {stated[name]}, not {unit}"
            for name, unit in self.units.items()
            if stated.get(name) not in (None, NOT_APPLICABLE, unit)
        }

    def refuse_other_outcome(self, data: AnalysisData, target: str) -> None:
        if self.outcome and data.task.is_time:
            if not data.unit or data.unit != self.units.get(target):
                _refuse_other_times(self.outcome.sizes[1], data)
        elif self.outcome and (fault := self.outcome.other_scale(data.y)):
            raise DataError(f"The outcome '{target}' {fault}. Convert it to match.")

    def other_units(self, columns: dict[str, Floats], site: np.ndarray | None) -> dict[str, str]:
        faults: dict[str, str] = {}
        for name, known in self.ranges.items():
            parts = {"": columns[name]}
            # One site's mistake may be too small a share of the cohort to show in the whole.
            if site is not None and not known.codes and known.outliers(columns[name]).sum() >= 3:
                sites = np.unique(site[known.outliers(columns[name])])
                parts |= {f"at site '{at}' ": columns[name][site == at] for at in sites}
            for where, values in parts.items():
                if fault := known.other_units(values):
                    faults.setdefault(name, where + fault)
        return faults

    def other_levels(self, columns: dict[str, Floats]) -> dict[str, str]:
        found = ((name, known.other_level(columns[name])) for name, known in self.ranges.items())
        return {name: fault for name, fault in found if fault}

    def rescaled(self, columns: dict[str, Floats]) -> list[str]:
        return [name for name, one in self.ranges.items() if one.looks_rescaled(columns[name])]

    def outliers(self, columns: dict[str, Floats]) -> dict[str, Bools]:
        """Mark the rows far outside the training range, for each column that has any."""
        marks = {name: known.outliers(columns[name]) for name, known in self.ranges.items()}
        return {name: rows for name, rows in marks.items() if rows.any()}


def _event_times(data: AnalysisData) -> Floats:
    time, happened = times_and_events(data.y)
    return time[happened & (time > 0)]


def _refuse_other_times(typical: float, data: AnalysisData) -> None:
    """In a finer unit, the horizon comes too early. Adapting is misled by any other unit."""
    if len(times := _event_times(data)) < _MIN_FOR_TAILS:
        return
    factor, horizon = _geometric_mean(times) / typical, data.task.settings["horizon"]
    if factor > _SIZE_FACTOR and np.median(times) > 2 * horizon:
        otherwise = f"censor the follow-up at {2 * horizon:g}"
    elif data.adapt is not None and _fold(factor) > _ADAPTING_FACTOR:
        otherwise = "they are too unlike to adapt on: leave out --adapt-on"
    else:
        return
    raise DataError(
        f"The events come {_fold(factor):,.0f} times {'later' if factor > 1 else 'sooner'} in "
        f"'{data.target}' than in training, as if in another unit. Convert the times to match. "
        f"If the unit is the same, {otherwise}."
    )


@dataclass(eq=False)
class Omissions:
    """The brain measures that a model does without in a new cohort, by taking them as average."""

    predictor: Predictor
    inputs: Inputs
    measures: dict[str, int]
    """Each one's column of `inputs.X`."""
    prediction_spread: float
    faults: dict[str, str] = field(default_factory=dict)

    def omit_or_refuse(self, found: dict[str, str], remedy: str) -> None:
        """Blank these columns in place if, with the earlier ones, they are few and cost little."""
        if found.keys() <= self.faults.keys():
            return
        self.faults = found | self.faults
        is_few = len(self.faults) <= FEW_FEATURES * len(self.measures)
        if is_few and self.faults.keys() <= self.measures.keys() and self.prediction_spread:
            self.inputs.X[:, [self.measures[name] for name in self.faults]] = np.nan
            if self.cost() <= _LITTLE:
                return
        refuse_unlike_training(self.described(), remedy)

    def described(self) -> list[str]:
        return [f"'{name}' {fault}" for name, fault in self.faults.items()]

    def cost(self) -> float:
        """Return the share of the predictions' variance that is lost, if they move as one."""
        steps, model = self.predictor.preprocessing, self.predictor.model
        Z = steps.apply(self.inputs)[:_PROBED_ROWS]
        usual, spreads, total = (
            model.predict(Z).outputs,
            steps.scaling.spread * steps.scaling.gain,
            0.0,
        )
        for at in map(self.measures.__getitem__, self.faults):
            step = np.where(np.arange(len(spreads)) == at, spreads, 0.0)
            moved = np.array([model.predict(Z + sign * step).outputs for sign in (-1, 1)])
            total += np.sqrt(np.mean((moved - usual) ** 2))
        return float(total / self.prediction_spread) ** 2


def prediction_spread(predictor: Predictor, inputs: Inputs) -> float:
    """Return the standard deviation of the outputs, without the sites' intercepts."""
    outputs = predictor.model.predict(predictor.preprocessing.apply(inputs)).outputs
    return float(np.sqrt(outputs.var(axis=0).mean()))


def cohort_shift(steps: Preprocessing, inputs: Inputs) -> float:
    """Return how many standard deviations a typical column's mean lies from that of training."""
    if len(inputs.X) < _MIN_FOR_TAILS or not (varies := steps.scaling.gain > 0).any():
        return 0.0
    offsets = np.abs(steps.apply(inputs).mean(axis=0) - steps.scaling.level)
    return float(np.median(offsets[varies] / (steps.scaling.spread * steps.scaling.gain)[varies]))


def numeric_columns(table: EncodedTable) -> dict[str, Floats]:
    starts = np.searchsorted(table.owners, np.arange(len(table.names)))
    return {
        str(name): table.values[:, start]
        for name, start in zip(table.names, starts, strict=True)
        if name not in table.levels
    }


def new_site_spread(predictor: Predictor, inputs: Inputs, y: Floats | None) -> float:
    """Take the training sites' mean errors, predicted as new sites, for a sample of sites."""
    if y is None or inputs.site is None or (k := len(np.unique(inputs.site))) < 2:
        return 0.0
    as_new = predictor.predict(inputs._replace(site=np.full(len(y), -1))).predicted
    errors = site_means(y - as_new, inputs.site)[inputs.site]
    return float(stats.t.isf(0.025, k) * np.sqrt(np.mean(errors**2) * (k + 1) / (k - 1)))
