"""What a scorer is given: training rows, their inner folds, and a loss."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bidsfibe.arrays import Bools, Floats, Fold, Ints
from bidsfibe.models.metrics import Metric
from bidsfibe.models.survival import expected_events, times_and_events

_MANY_VALUES = 2_000_000


@dataclass(frozen=True, eq=False)
class Problem:
    X: Floats
    """Finite, and already standardised if it is to be."""
    y: np.ndarray
    """Floats, or class codes from 0. Of two classes, 1 is the positive one."""
    n_classes: int
    """0 for regression."""
    folds: list[Fold]
    """A user's splitter may give folds that overlap, and a rare class may miss from some."""
    metric: Metric
    blocks: tuple[Ints, ...] | None = None
    """The columns of each feature, when a categorical one has several."""
    balance: bool = False
    """Weigh the training rows of each fold so that every class counts the same."""
    grouped: bool = False
    """The folds keep related rows together, so nothing may be tuned on any other split."""
    y_offset: float = 0.0
    y_scale: float = 1.0
    """Models fit y as given; losses are in the units of ``y * y_scale + y_offset``."""
    seed: int = 0

    @property
    def n_features(self) -> int:
        return self.X.shape[1] if self.blocks is None else len(self.blocks)

    @property
    def is_large(self) -> bool:
        """Reading the table is what a linear model's sweep costs most."""
        return self.X.size >= _MANY_VALUES

    @property
    def n_outputs(self) -> int:
        return self.n_classes or 1

    def columns(self, subset: Sequence[int] | Ints) -> Ints:
        """List the columns of some features, in their order."""
        if self.blocks is None or not len(subset):
            return np.array(subset, dtype=np.intp)
        return np.concatenate([self.blocks[feature] for feature in subset], dtype=np.intp)

    def single_columns(self, features: Ints) -> Bools:
        """Mark the features that are one column."""
        if self.blocks is None:
            return np.ones(len(features), dtype=bool)
        return np.array([len(self.blocks[feature]) == 1 for feature in features], dtype=bool)

    def weights(self, rows: Ints) -> Floats:
        """Weigh some training rows. The weights average 1."""
        if not (self.balance and self.n_classes):
            return np.ones(len(rows))
        counts = np.bincount(self.y[rows])
        return len(rows) / (np.count_nonzero(counts) * counts[self.y[rows]])

    def prior(self, rows: Ints) -> Floats:
        """Return the outputs of a model with no features: the mean, or the class shares."""
        if not self.n_classes:
            return self.y[rows].real.mean(keepdims=True)
        return np.bincount(self.y[rows], self.weights(rows), self.n_classes) / len(rows)

    def can_learn(self, rows: Ints) -> bool:
        """A classifier needs two classes to train on."""
        return not self.n_classes or bool(np.ptp(self.y[rows]))

    def uncensored(self) -> "Problem":
        """Replace times to an event by their martingale residuals, which ridge can be fitted to."""
        if self.metric.task != "survival":
            return self
        expected, _ = expected_events(self.y, np.zeros(len(self.y)))
        return replace(self, y=times_and_events(self.y)[1] - expected)

    def in_units(self, values: np.ndarray) -> np.ndarray:
        """Undo the standardisation of the target."""
        return values if self.n_classes else values * self.y_scale + self.y_offset
