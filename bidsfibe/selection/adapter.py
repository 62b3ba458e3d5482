"""Any scikit-learn selector, or a user's own, as one of ours."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from bidsfibe.errors import UsageError
from bidsfibe.models.catalogue import Model
from bidsfibe.parallel.plan import Plan
from bidsfibe.selection.base import Selector
from bidsfibe.selection.outcome import Selection
from bidsfibe.selection.training import Source
from bidsfibe.tasks.base import Task


@dataclass(eq=False, repr=False)
class AdaptedSelector(Selector):
    """Fits a copy of `estimator` to each training set, and ridge to what it supports."""

    estimator: Any = None

    @property
    def label(self) -> str:  # type: ignore[override]
        return type(self.estimator).__name__

    @property
    def method(self) -> str:  # type: ignore[override]
        return self.label.lower()

    def paragraph(self, task: Task) -> str:
        return f"Features were selected by {self.label}, and given to a ridge model."

    def _select(self, source: Source, models: list[Model]) -> Plan[Selection]:
        [selected] = yield [partial(self._supported, source)]
        return Selection(selected, models, weights=dict.fromkeys(selected, 1.0))

    def _supported(self, source: Source) -> list[int]:
        training, estimator = source(), clone(self.estimator, safe=False)
        for name, value in getattr(estimator, "get_params", dict)().items():
            if name.endswith("random_state") and value is None:
                estimator.set_params(**{name: self.random_state})
        estimator.fit(training.X.copy(), training.plain_y.copy())
        return np.unique(training.owners[estimator.get_support()]).tolist()


def as_selector(selector: Any) -> Selector:
    if isinstance(selector, Selector):
        return selector
    if isinstance(selector, type) or not hasattr(selector, "get_support"):
        raise UsageError(
            "The first argument must have the methods fit and get_support, as in "
            "evaluate(FIBE(), X, y)."
        )
    return AdaptedSelector(estimator=selector)
