"""The outer splits, whose test rows are held out from everything that is fitted, and shuffles."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from bidsfibe.arrays import Fold, Ints
from bidsfibe.data.data import AnalysisData
from bidsfibe.errors import DataError, UsageError, require_count
from bidsfibe.selection.folds import folds_of, holdout_split, make_folds

AUTO = "auto"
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
class Resampling:
    folds: Any = 5
    """A number, ``"site"`` or a scikit-learn splitter."""
    repeats: int = 1
    holdout: float | None = None
    permutations: int | str = 0
    """A number, or `AUTO` for a sequential test."""
    published_protocol: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        require_count("repeats", self.repeats)
        if self.permutations != AUTO:
            require_count("permutations", self.permutations, minimum=0)
        if isinstance(self.folds, Integral):
            require_count("folds", self.folds, minimum=2)
        elif self.repeats > 1 or self.holdout is not None:
            raise UsageError("Repeats and a holdout need a number of folds, not fixed splits.")
        if self.holdout is not None and not 0 < self.holdout < 1:
            raise UsageError(f"holdout must lie between 0 and 1, not {self.holdout}.")

    def splits(self, data: AnalysisData) -> list[Split]:
        splits = [
            Split(repeat, fold, *rows)
            for repeat in range(self.repeats)
            for fold, rows in enumerate(_scored_folds(self._folds(data, repeat), data))
        ]
        for split in splits:
            if len(np.unique(data.units[split.train])) < _MIN_TRAINING_UNITS:
                raise DataError(
                    f"A training set has fewer than {_MIN_TRAINING_UNITS} participants or groups, "
                    "too few to select features by cross-validation. Hold out less, or add data."
                )
        return splits

    def check_splits(self, data: AnalysisData, splits: list[Split]) -> None:
        """Refuse the real outcome's folds if one cannot be scored. A shuffle's are let through."""
        for split in splits:
            name = f"test fold {split.fold + 1}"
            if self.folds == "site" and data.site:
                name = f"the site '{data.site.names[data.site.codes[split.test[0]]]}'"
            data.task.check_test_rows(data.y[split.test], name)

    def _folds(self, data: AnalysisData, repeat: int) -> list[Fold]:
        seed, perturb = [self.seed, _OUTER, repeat], repeat > 0
        if self.holdout is not None:
            return [holdout_split(data, self.holdout, seed, perturb)]
        if self.folds == "site":
            return _site_folds(data)
        return make_folds(self.folds, data, seed, perturb)


def _scored_folds(folds: list[Fold], data: AnalysisData) -> list[Fold]:
    """Rows that a site is adapted on are not scored, nor are their relatives."""
    if data.adapt is None:
        return folds
    scored = ~np.isin(data.units, data.units[data.adapt])
    if not scored.any():
        raise DataError("--adapt-on matches everyone, which leaves nobody to score.")
    return [(train, test[scored[test]]) for train, test in folds if scored[test].any()]


def _site_folds(data: AnalysisData) -> list[Fold]:
    if data.site is None:
        raise UsageError("To leave one site out at a time, name the site column with --site.")
    if len(data.site.names) < 2:
        raise DataError(f"--folds site needs two sites or more, but '{data.site.column}' has one.")
    # Someone scanned at two sites, or a relative elsewhere, must not train for their own test.
    return [
        (train[~np.isin(data.units[train], data.units[test])], test)
        for train, test in folds_of(data.site.codes)
    ]
