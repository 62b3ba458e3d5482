"""What each numeric input looked like in training, to tell other units or codes in a new cohort."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bidsfibe.arrays import Bools, Floats

_MIN_PEOPLE = 5  # behind any number that is stored
_TAIL = 0.05
_MAX_CODES = 5
_FAR = 4.0  # standard deviations beyond the range
_SIZE_FACTOR = 8  # from the typical size; the nearest common units are 10 and 12 times apart
_SIZE_MARGIN = 3  # beyond the range of sizes
_SKEWED_FACTOR = 150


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
        values = np.sort(column[~np.isnan(column)])
        if len(values) < 2 * _MIN_PEOPLE:
            return None
        kinds, counts = np.unique(values, return_counts=True)
        is_binary = len(kinds) == 2 and np.isin(kinds, [-1, 0, 1, 2]).all()
        is_coded = len(kinds) <= _MAX_CODES and (is_binary or counts.min() >= _MIN_PEOPLE)
        magnitudes = np.sort(np.abs(values[values != 0]))
        sizes = []
        if len(magnitudes) >= 2 * _MIN_PEOPLE:
            small, large = _tail_means(magnitudes)
            sizes = [_rounded(size, size) for size in (small, _geometric_mean(magnitudes), large)]
        spread = float(values.std())
        low, high = (_rounded(end, spread) for end in _tail_means(values))
        return cls(low, high, _rounded(spread, spread), sizes, kinds.tolist() if is_coded else [])

    @classmethod
    def normal(cls, mean: float, spread: float) -> Self:
        """Return the range of a normal distribution, for a model that stores only these two."""
        low, high = mean - 2 * spread, mean + 2 * spread
        return cls(low, high, spread, [max(low, mean / 4), mean, high] if low > 0 else [], [])

    def outliers(self, column: Floats) -> Bools:
        """Mark the values that lie far outside the range, or have another order of magnitude."""
        other_size = self._other_size(column, few=True)
        if self.sizes and self.low < _FAR * self.spread:  # 0 is not far, so small is not enough
            size = np.abs(column)
            other_size &= (size > self.sizes[1]) | (size < self.sizes[0] / _SKEWED_FACTOR)
        return (self._distances(column) > _FAR) | other_size

    def other_units(self, column: Floats) -> str | None:
        """Say how the column's codes or scale differ from those of training, if they do."""
        values = column[~np.isnan(column)]
        if not values.size:
            return None
        if self.codes:
            unknown = ~np.isin(values.astype(np.float32), np.array(self.codes, np.float32))
            replaced = len(self.codes) == 2 and len(np.unique(values)) == 2
            if unknown.mean() > 0.2 or (unknown.any() and replaced):
                kinds = np.unique(values)
                here = _listed(kinds) if len(kinds) <= 2 * _MAX_CODES else self._span(values)
                return f"holds {here}, but the codes in training were {_listed(self.codes)}"
        if self.low > 0 and len(values) >= _MIN_PEOPLE and not values.any():
            return f"is 0 for everyone, but was {self.low:,.7g} to {self.high:,.7g} in training"
        return self.other_scale(values)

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

    def _size_ratio(self, sizes: Floats) -> float | None:
        """Return the ratio to the typical size, if a fifth or more have another magnitude."""
        if not self.sizes or not sizes.size:
            return None
        few = len(sizes) < 2 * _MIN_PEOPLE
        small, typical, large = self.sizes
        if not few and large > _SKEWED_FACTOR * small:
            # Lesion volumes span several powers of ten, and only the largest show the units.
            ratio = _tail_means(np.sort(sizes))[1] / large
            return None if 1 / _SKEWED_FACTOR < ratio < _SKEWED_FACTOR else ratio
        other = self._other_size(sizes, few)
        if other.sum() < min(max(3, 0.2 * len(sizes)), len(sizes)):
            return None
        return _geometric_mean(sizes[other]) / typical

    def _distances(self, column: Floats) -> Floats:
        beyond = np.maximum(self.low - column, column - self.high)
        # A column that was constant in training has no weight in the model.
        return beyond / (self.spread or np.inf)

    def _other_size(self, column: Floats, few: bool) -> Bools:
        if not self.sizes:
            return np.zeros(len(column), dtype=bool)
        (small, typical, large), size = self.sizes, np.abs(column)
        larger = size > max(_SIZE_MARGIN * large, _SIZE_FACTOR * typical)
        smaller = (size > 0) & (size < min(small / _SIZE_MARGIN, typical / _SIZE_FACTOR))
        # Where training came near 0, a few small values are no surprise.
        near_zero = self.low <= 0 or small < typical / _SIZE_FACTOR
        return larger if few and near_zero else larger | smaller

    def _compared(self, values: Floats, difference: str) -> str:
        trained = f"{self.low:,.7g} to {self.high:,.7g}"
        return f"is {self._span(values)} here and was {trained} in training: {difference}"

    @staticmethod
    def _span(values: Floats) -> str:
        low, high = np.quantile(values, [_TAIL / 2, 1 - _TAIL / 2])
        scale = values.std() or abs(high) / 10
        return " to ".join(dict.fromkeys(f"{_rounded(end, scale):,.7g}" for end in (low, high)))


def _tail_means(ordered: Floats) -> tuple[float, float]:
    count = max(_MIN_PEOPLE, int(_TAIL * len(ordered)))
    return float(ordered[:count].mean()), float(ordered[-count:].mean())


def _geometric_mean(sizes: Floats) -> float:
    return float(np.exp(np.log(sizes).mean()))


def _rounded(value: float, scale: float) -> float:
    """Round to the second significant digit of `scale`."""
    return round(float(value), 1 - int(np.floor(np.log10(scale)))) if scale else float(value)


def _listed(values: Floats | list[float]) -> str:
    return ", ".join(f"{value:g}" for value in values)
