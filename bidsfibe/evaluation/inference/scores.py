"""Held-out predictions, and their scores under many weightings of the rows at once."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bidsfibe.arrays import Bools, Floats, Ints
from bidsfibe.evaluation.pipeline import Predictions
from bidsfibe.evaluation.splits import Split
from bidsfibe.models.metrics import METRICS, mean_of_defined
from bidsfibe.tasks.base import Score, Task

Scores = dict[str, Floats]
"""For each score, one value a weighting; NaN where undefined."""


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Every held-out prediction of a pipeline, split after split."""

    task: Task
    rows: Ints
    split: Ints
    observed: np.ndarray
    outputs: Floats
    predicted: np.ndarray

    @classmethod
    def gather(
        cls, task: Task, y: np.ndarray, splits: list[Split], predictions: list[Predictions]
    ) -> Self:
        rows = np.concatenate([split.test for split in splits])
        return cls(
            task=task,
            rows=rows,
            split=np.repeat(np.arange(len(splits)), [len(split.test) for split in splits]),
            observed=y[rows],
            outputs=np.concatenate([part.outputs for part in predictions]),
            predicted=np.concatenate([part.predicted for part in predictions]),
        )

    @property
    def n_rows(self) -> int:
        """How many different rows were predicted."""
        return len(np.unique(self.rows))

    def only(self, marked: Bools) -> Self:
        names = ("rows", "split", "observed", "outputs", "predicted")
        return replace(self, **{name: getattr(self, name)[marked] for name in names})

    def scores(self, weights: Floats) -> Scores:
        """Score under each row of `weights`, which has one column a prediction."""
        return {name: self._score(score, weights) for name, score in self.task.scores.items()}

    def performance(self) -> dict[str, float]:
        scores = self.scores(np.ones((1, len(self.rows))))
        return {name: float(values[0]) for name, values in scores.items()}

    def statistic(self) -> float:
        score = self.task.scores[self.task.statistic]
        return float(self._score(score, np.ones((1, len(self.rows))))[0])

    def fold_statistics(self) -> Floats:
        return np.array(
            [self.task.fold_statistic(self.observed, self.outputs, fold) for fold in self._folds()]
        )

    def _score(self, score: Score, weights: Floats) -> Floats:
        metric = METRICS[score.metric]
        outputs = np.eye(self.task.n_classes)[self.predicted] if score.of_labels else self.outputs
        if not score.by_fold:
            return metric.score(self.observed, outputs, weights)
        by_fold = [
            metric.score(self.observed[fold], outputs[fold], weights[:, fold])
            if len(fold) >= score.min_rows
            else np.full(len(weights), np.nan)
            for fold in self._folds()
        ]
        return mean_of_defined(np.stack(by_fold, axis=-1))

    def _folds(self) -> list[Ints]:
        return np.split(np.arange(len(self.split)), np.flatnonzero(np.diff(self.split)) + 1)
