"""What a scorer is given: training rows, their inner folds, and a loss."""

from dataclasses import dataclass

import numpy as np

from bidsfibe.arrays import Floats, Fold, Ints
from bidsfibe.models.metrics import Metric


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
