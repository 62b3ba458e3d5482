"""A method's own p-value: its whole pipeline again, on shuffled outcomes."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bidsfibe.arrays import Floats
from bidsfibe.data.data import AnalysisData, Loader
from bidsfibe.evaluation.baselines import CLINICAL, add_to
from bidsfibe.evaluation.cross_validation import CrossValidation
from bidsfibe.evaluation.inference.shuffles import Shuffler
from bidsfibe.evaluation.splits import AUTO, Resampling
from bidsfibe.parallel.plan import Plan, run_inline
from bidsfibe.parallel.runner import Shared
from bidsfibe.results.records import PermutationTest
from bidsfibe.results.verdict import LEVEL, MIN_PERMUTATIONS
from bidsfibe.selection.base import Selector
from bidsfibe.selection.search import Selection
from bidsfibe.tasks.base import Task

LOOKS = (9, MIN_PERMUTATIONS, 29, 49, 69, 99)
"""The numbers of shuffles after which a sequential test may stop."""
_ENOUGH_AGAINST = round(LEVEL * (LOOKS[-1] + 1))
"""With so many shuffles as good as the real outcome, p can no longer reach the level."""
_LARGE_TABLE = 20_000  # values
_WIDE_MARGIN = 4  # standard deviations of the shuffles' statistics
_LEAST_TAIL = 0.7  # over the root of the sample size: about half that of chance correlations
_TIE = 1e-12  # Statistics this close are equal, and count against the observed one.


class NullRun(NamedTuple):
    statistic: float
    selections: Counter[int]
    """How many outer training sets selected each feature."""

    @classmethod
    def of(cls, statistic: float, selections: list[Selection]) -> "NullRun":
        return cls(statistic, Counter(f for selection in selections for f in selection.selected))


@dataclass(frozen=True, eq=False)
class NullDistribution:
    """Of one method on one target: its score or, beside clinical columns, its gain over them."""

    observed: float
    task: Task
    n_units: int
    runs: list[NullRun] = field(default_factory=list)

    @property
    def statistics(self) -> Floats:
        return np.array([run.statistic for run in self.runs])

    def has_wide_margin(self) -> bool:
        null = self.statistics
        return bool(self.observed > null.mean() + _WIDE_MARGIN * null.std(ddof=1))


class Rerun(NamedTuple):
    test: PermutationTest
    selections: Counter[int]
    """How many outer training sets of all shuffles selected each feature."""


@dataclass(frozen=True, eq=False)
class ShuffledTarget:
    load: Loader
    shuffler: Shared[Shuffler]
    selectors: list[Selector]
    resampling: Resampling

    def run(self, index: int) -> list[NullRun]:
        """Run every method on one shuffle, as one job, since they share its preprocessing."""
        data = replace(self.load(), y=self.shuffler.get().shuffled(self.resampling.seed, index))
        splits = self.resampling.splits(data)
        cv = CrossValidation(lambda: data, splits, self.resampling.seed, bootstrap=False)
        return run_inline(self._methods(cv, data))

    def _methods(self, cv: CrossValidation, data: AnalysisData) -> Plan[list[NullRun]]:
        if not CLINICAL.applies(data):
            trials = yield from cv.run_all(self.selectors)
            return [NullRun.of(trial.scored.statistic, trial.selections) for trial in trials]
        clinical = (yield from CLINICAL.run(cv, self.selectors[0])).scored
        by_method, runs = (yield from cv.select_all(self.selectors)), []
        for selector, selections in zip(self.selectors, by_method, strict=True):
            both, alone = yield from add_to(cv, selector, selections, CLINICAL, clinical)
            runs.append(NullRun.of(both.statistic - alone.statistic, selections))
        return runs


def permute(
    targets: list[ShuffledTarget], observed: list[list[float]], permutations: int | str
) -> Plan[list[dict[str, Rerun]]]:
    """Return each target's tests by method. Targets share their shuffles."""
    loaded = [target.load() for target in targets]
    nulls = [
        [NullDistribution(value, data.task, len(np.unique(data.units))) for value in methods]
        for data, methods in zip(loaded, observed, strict=True)
    ]
    done = 0
    for total in LOOKS if permutations == AUTO else [int(permutations)]:
        # Shuffle by shuffle, so that asking for more only adds to the end of the list.
        batch = yield [partial(one.run, index) for index in range(done, total) for one in targets]
        for at, runs in enumerate(batch):
            for null, run in zip(nulls[at % len(targets)], runs, strict=True):
                null.runs.append(run)
        done = total
        if is_settled(nulls, [data.X.values.size for data in loaded]):
            break
    return [
        {
            selector.method: _rerun(target, null, p, permutations == AUTO)
            for selector, null, p in zip(target.selectors, methods, corrected, strict=True)
        }
        for target, methods, corrected in zip(
            targets, nulls, corrected_p_values(nulls), strict=True
        )
    ]


def _rerun(
    target: ShuffledTarget, null: NullDistribution, corrected: float, sequential: bool
) -> Rerun:
    test = PermutationTest(
        n=len(null.runs),
        p_value=p_value(null.observed, null.statistics),
        p_value_corrected=corrected,
        null=null.statistics.tolist(),
        statistic="gain" if CLINICAL.applies(target.load()) else "score",
        observed=null.observed,
        sequential=sequential,
        **target.shuffler.get().scheme._asdict(),
    )
    return Rerun(test, sum((run.selections for run in null.runs), Counter()))


def is_settled(nulls: list[list[NullDistribution]], sizes: list[int]) -> bool:
    """Say whether more shuffles could change no target's verdict (Besag and Clifford 1991).

    Stopping for lack of evidence cannot add false positives. Stopping for a wide margin needs a
    p-value at the level as well, so it adds next to none.
    """
    n = len(nulls[0][0].runs)
    for methods, corrected, size in zip(nulls, corrected_p_values(nulls), sizes, strict=True):
        if n and min(corrected) * (n + 1) > _ENOUGH_AGAINST + 0.5:
            continue
        if size < _LARGE_TABLE or not any(
            p <= LEVEL and null.has_wide_margin()
            for null, p in zip(methods, corrected, strict=True)
        ):
            return False
    return True


def corrected_p_values(nulls: list[list[NullDistribution]]) -> list[list[float]]:
    """Test each method against the best of all methods and targets in each shuffle."""
    scores = [_comparable(methods) for methods in nulls]
    best = np.fmax.reduce(np.concatenate(scores), axis=0)[1:]
    return [[p_value(own[0], best) for own in methods] for methods in scores]


def _comparable(methods: list[NullDistribution]) -> Floats:
    """Scale a target's statistics by the upper tail of its best method's, the observed one first.

    Under the null the observed one is a draw like the others, and it is treated like them, which
    keeps the test exact. The tail ends at the second highest, which a real effect cannot raise.
    """
    values = np.array([np.append(null.observed, null.statistics) for null in methods])
    best = np.fmax.reduce(values, axis=0)
    if (defined := np.sort(best[np.isfinite(best)])).size < 2:
        return values
    [(task, n_units)] = {(null.task, null.n_units) for null in methods}
    centre = np.median(defined)
    # A method that mostly selects nothing has next to no spread, but rare lucky shuffles.
    tail = max(task.effect_size(defined[-2] - centre), _LEAST_TAIL / n_units**0.5)
    return np.sign(values - centre) * task.effect_size(np.abs(values - centre)) / tail


def p_value(observed: float, null: Floats) -> float:
    """An undefined statistic counts as at least as good."""
    return float(1 + np.sum(~(null < observed - _TIE))) / (len(null) + 1)
