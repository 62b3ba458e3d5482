"""The outer splits: which rows are held out from everything that is fitted."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from bidsfibe.arrays import Fold, Ints
from bidsfibe.errors import DataError, UsageError
from bidsfibe.evaluation.sample import Sample
from bidsfibe.selection.base import require_count
from bidsfibe.selection.folds import dealing_order, folds_of, make_folds

# Sets the outer splits' random stream apart from the selectors'.
_OUTER = 1000
# The inner splits go two levels deeper, and need rows to split.
_MIN_TRAINING_UNITS = 4


class Split(NamedTuple):
    repeat: int
    fold: int
    train: Ints
    test: Ints


@dataclass(frozen=True)
class Design:
    folds: Any = 5
    """A number, ``"site"`` or a scikit-learn splitter."""
    repeats: int = 1
    holdout: float | None = None
    permutations: int = 0
    published_protocol: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        require_count("repeats", self.repeats)
        require_count("permutations", self.permutations, minimum=0)
        if isinstance(self.folds, Integral):
            require_count("folds", self.folds, minimum=2)
        elif self.repeats > 1 or self.holdout is not None:
            raise UsageError("Repeats and a holdout need a number of folds, not fixed splits.")
        if self.holdout is not None and not 0 < self.holdout < 1:
            raise UsageError(f"holdout must lie between 0 and 1, not {self.holdout}.")

    def splits(self, sample: Sample) -> list[Split]:
        splits = [
            Split(repeat, fold, *rows)
            for repeat in range(self.repeats)
            for fold, rows in enumerate(self._folds(sample, repeat))
        ]
        for split in splits:
            if len(np.unique(sample.units[split.train])) < _MIN_TRAINING_UNITS:
                raise DataError(
                    f"A training set has fewer than {_MIN_TRAINING_UNITS} participants or groups, "
                    "too few to select features by cross-validation. Hold out less, or add data."
                )
        return splits

    def _folds(self, sample: Sample, repeat: int) -> list[Fold]:
        seed, again = [self.seed, _OUTER, repeat], repeat > 0
        if self.holdout is not None:
            return [holdout_split(sample, self.holdout, seed, again)]
        if self.folds == "site":
            return _site_folds(sample)
        return make_folds(self.folds, sample, seed, again)


def holdout_split(sample: Sample, fraction: float, seed: Any, again: bool = False) -> Fold:
    """Hold out evenly spaced cards of the deck, so that each class gives its share."""
    place = dealing_order(sample, seed, again)
    held = np.floor((place + 1) * fraction + 0.5) > np.floor(place * fraction + 0.5)
    if held.sum() < 2:
        raise DataError(f"A holdout of {fraction} leaves fewer than 2 test rows. Hold out more.")
    return np.flatnonzero(~held), np.flatnonzero(held)


def _site_folds(sample: Sample) -> list[Fold]:
    if sample.site is None:
        raise UsageError("To leave one site out at a time, name the site column with --site.")
    if len(sample.site_names) < 2:
        raise DataError("Leaving one site out needs two sites or more, and there is one.")
    # Someone scanned at two sites, or a relative elsewhere, must not train for their own test.
    return [
        (train[~np.isin(sample.units[train], sample.units[test])], test)
        for train, test in folds_of(sample.site)
    ]
