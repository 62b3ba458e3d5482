"""Put pipelines through the outer splits of one target."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from bidsfibe.data.data import AnalysisData, Loader
from bidsfibe.evaluation.inference.intervals import Scored, probe_rows, score
from bidsfibe.evaluation.pipeline import Pipeline
from bidsfibe.evaluation.preprocessing.sites import guessed_values
from bidsfibe.evaluation.splits import Split
from bidsfibe.parallel.plan import Plan
from bidsfibe.scoring.kernels.final_model import Predictions
from bidsfibe.selection.base import Selector
from bidsfibe.selection.search import Selection
from bidsfibe.tasks.base import HeldOut, site_means

Change = Callable[[AnalysisData], AnalysisData]


class Trial(NamedTuple):
    scored: Scored
    selections: list[Selection]
    """One for each split."""


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """One target's data and splits. Whatever runs here can be compared fold by fold."""

    load: Loader
    splits: list[Split]
    seed: int
    bootstrap: bool = True
    """Without it, only the headline statistic is computed, which is all that a shuffle needs."""
    statistic_only: bool = False
    """Resample the headline statistic alone. The resamples are the same, so gains stay paired."""

    def pipeline(self, selector: Selector) -> Pipeline:
        return Pipeline(self.load, selector)

    def on(self, change: Change) -> "CrossValidation":
        """Return the same splits of changed data."""
        return replace(self, load=partial(_changed, change, self.load))

    def run(self, selector: Selector) -> Plan[Trial]:
        [trial] = yield from self.run_all([selector])
        return trial

    def run_all(self, selectors: list[Selector]) -> Plan[list[Trial]]:
        by_method = yield from self._by_split(Pipeline.run_fold, selectors, self._with_probes())
        scored = yield [partial(self._score, [r.predictions for r in runs]) for runs in by_method]
        selections = [[run.selection for run in runs] for runs in by_method]
        return list(map(Trial, scored, selections))

    def select_all(self, selectors: list[Selector]) -> Plan[list[list[Selection]]]:
        return self._by_split(Pipeline.select, selectors, [split.train for split in self.splits])

    def refit(self, selector: Selector, selections: list[Selection]) -> Plan[Trial]:
        """Test selections that are already made, one for each split."""
        return self._test(self.pipeline(selector).predict, selections)

    def refit_beside(
        self, change: Change, selector: Selector, selections: list[Selection]
    ) -> Plan[Trial]:
        """Test selections together with the candidates of the changed data."""
        predict = partial(self.pipeline(selector).predict_beside, self.on(change).load)
        return self._test(predict, selections)

    def without_selection(self, like: Selector, model: Any = "ridge") -> Plan[Trial]:
        """Fit `model` to all features, preprocessed, weighted and tuned as `like` would."""
        selector, data = like.with_model(model), self.load()
        everything = Selection(list(range(len(data.X.names))), selector.models(data.task))
        return self.refit(selector, [everything] * len(self.splits))

    def _by_split(
        self, step: Callable[[Pipeline, Any], Plan[Any]], selectors: list[Selector], splits: list
    ) -> Plan[list[list[Any]]]:
        """Finish a split before the next, since a worker holds one large training set at a time."""
        found = yield [step(self.pipeline(one), split) for split in splits for one in selectors]
        return [found[at :: len(selectors)] for at in range(len(selectors))]

    def _test(
        self, predict: Callable[[Split, Selection], Predictions], selections: list[Selection]
    ) -> Plan[Trial]:
        predictions = yield [
            partial(predict, *pair) for pair in zip(self._with_probes(), selections, strict=True)
        ]
        [scored] = yield [partial(self._score, predictions)]
        return Trial(scored, selections)

    def _with_probes(self) -> list[Split]:
        """Append the same rows to every test set: intervals need the models' disagreement."""
        if not self.bootstrap:
            return self.splits
        probes = probe_rows(np.concatenate([split.test for split in self.splits]))
        return [split._replace(test=np.append(split.test, probes)) for split in self.splits]

    def _score(self, predictions: list[Predictions]) -> Scored:
        data = self.load()
        parts = list(zip(predictions, [len(split.test) for split in self.splits], strict=True))
        tested = [one.only(slice(n)) for one, n in parts]
        held_out = HeldOut.gather(data.task, data.y, [one.test for one in self.splits], tested)
        held_out = replace(held_out, statistic_only=self.statistic_only)
        if data.site is not None:
            held_out = replace(held_out, site=data.site.codes[held_out.rows])
            if data.task.measured_values(data.y) is not None:
                guessed = [guessed_values(data, split) for split in self.splits]
                held_out = replace(held_out, guessed=np.concatenate(guessed))
        if not self.bootstrap:
            return Scored(held_out, {data.task.statistic: held_out.statistic()})
        n_train = fmean(len(split.train) for split in self.splits)
        probes = np.stack([one.outputs[n:] for one, n in parts])
        if data.site is not None:  # Scores within sites ignore how the sites' intercepts vary.
            site = data.site.codes[probe_rows(held_out.rows)]
            probes = np.stack([one - site_means(one, site)[site] for one in probes])
        return score(held_out, data.units, self.seed, n_train, probes)


def _changed(change: Change, load: Loader) -> AnalysisData:
    return change(load())
