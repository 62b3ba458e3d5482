"""The permutation test: the whole pipeline again, on shuffled outcomes."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bidsfibe.arrays import Floats
from bidsfibe.evaluation.design import Design
from bidsfibe.evaluation.nested import Pipeline
from bidsfibe.evaluation.scores import HeldOut
from bidsfibe.evaluation.shuffles import Shuffler
from bidsfibe.parallel.runner import Shared

# Statistics this close are equal, and count against the observed one.
_TIE = 1e-12


class NullRun(NamedTuple):
    statistic: float
    selections: Counter[int]
    """How many outer training sets selected each feature."""


def null_run(pipeline: Pipeline, shuffler: Shared[Shuffler], design: Design, index: int) -> NullRun:
    sample = replace(pipeline.data(), y=shuffler.get().shuffled(design.seed, index))
    shuffled = replace(pipeline, data=lambda: sample)
    splits = design.splits(sample)
    runs = [shuffled.run_fold_here(split) for split in splits]
    held_out = HeldOut.gather(sample.y, splits, [run.predictions for run in runs])
    selections = Counter(feature for run in runs for feature in run.selection.selected)
    return NullRun(held_out.performance()[sample.statistic], selections)


@dataclass(frozen=True)
class NullDistribution:
    observed: float
    runs: list[NullRun]

    @property
    def statistics(self) -> Floats:
        """The observed one first: under the null it is one draw among the others."""
        return np.array([self.observed, *(run.statistic for run in self.runs)])

    def standardised(self) -> Floats:
        values = self.statistics
        if not np.isfinite(values).any():
            return values
        return (values - np.nanmean(values)) / (np.nanstd(values) or 1.0)


def p_values(nulls: list[NullDistribution]) -> list[dict[str, Any]]:
    """Test each target alone, and against the best of all targets in each shared shuffle."""
    scores = np.array([null.standardised() for null in nulls])
    best = np.fmax.reduce(scores, axis=0)[1:]
    return [
        {
            "n": len(null.runs),
            "p_value": _p_value(null.observed, null.statistics[1:]),
            "p_value_corrected": _p_value(own[0], best),
            "null": null.statistics[1:].tolist(),
        }
        for null, own in zip(nulls, scores, strict=True)
    ]


def _p_value(observed: float, null: Floats) -> float | None:
    """An undefined statistic counts as at least as good."""
    if not len(null):
        return None
    return float(1 + np.sum(~(null < observed - _TIE))) / (len(null) + 1)
