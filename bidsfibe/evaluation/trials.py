"""Put pipelines through the outer splits of one sample: the methods, and what they must beat."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

from sklearn.base import clone

from bidsfibe.evaluation.design import Split
from bidsfibe.evaluation.nested import Pipeline
from bidsfibe.evaluation.predictor import Predictions
from bidsfibe.evaluation.sample import Data, Sample, no_columns
from bidsfibe.evaluation.scores import HeldOut
from bidsfibe.evaluation.uncertainty import Scored, score
from bidsfibe.models.catalogue import SETS
from bidsfibe.parallel.plan import Plan
from bidsfibe.selection.base import Selector
from bidsfibe.selection.outcome import Selection


class Trial(NamedTuple):
    scored: Scored
    selections: list[Selection]
    """One for each split."""


@dataclass(frozen=True, eq=False)
class Bench:
    """One sample and its splits. Whatever runs here can be compared fold by fold."""

    data: Data
    n_classes: int
    splits: list[Split]
    seed: int

    def pipeline(self, selector: Selector) -> Pipeline:
        return Pipeline(self.data, selector, self.n_classes)

    def run(self, selector: Selector) -> Plan[Trial]:
        runs = yield [self.pipeline(selector).run_fold(split) for split in self.splits]
        scored = yield from self.score([run.predictions for run in runs])
        return Trial(scored, [run.selection for run in runs])

    def refit(self, selector: Selector, selections: list[Selection]) -> Plan[Trial]:
        """Test selections that are already made, one for each split."""
        scored = yield from self._test(self.pipeline(selector).predict, selections)
        return Trial(scored, selections)

    def without_selection(self, like: Selector, model: Any) -> Plan[Trial]:
        """Fit `model` to all features, preprocessed, weighted and tuned as `like` would."""
        selector = clone(like).set_params(model=model, tune=like.tune or model == "ridge")
        features = list(range(len(self.data().X.names)))
        everything = Selection(features, selector.models(self.n_classes))
        return self.refit(selector, [everything] * len(self.splits))

    def baselines(self, like: Selector) -> Plan[dict[str, Trial]]:
        plans = {"dummy": self.dummy(like), "all_features": self.without_selection(like, "ridge")}
        if self.data().covariates.names:
            plans["covariates"] = self.on(_covariates_only).without_selection(like, "ridge")
        return dict(zip(plans, (yield list(plans.values())), strict=True))

    def dummy(self, like: Selector) -> Plan[Trial]:
        return self.on(_no_features).without_selection(like, "ridge")

    def with_covariates(self, selector: Selector, selections: list[Selection]) -> Plan[Scored]:
        return self._test(self.pipeline(selector).predict_with_covariates, selections)

    def covariates_alone(
        self, selector: Selector, selections: list[Selection], ridge: Trial
    ) -> Plan[Scored]:
        """The score that the selected features must add to: ridge's, or their own model's.

        A model that bends can beat ridge on the covariates alone, which is no merit of a feature.
        """
        if all(model.name in SETS["linear"] for made in selections for model in made.models):
            return ridge.scored
        sample = self.data()
        covariates = list(range(len(sample.covariates.names)))
        alone = [Selection(covariates, made.models) for made in selections]
        own = yield from self.on(_covariates_only).refit(selector, alone)
        return max(ridge.scored, own.scored, key=lambda s: s.performance[sample.statistic])

    def on(self, change: Callable[[Sample], Sample]) -> "Bench":
        """The same splits of a changed sample."""
        return replace(self, data=partial(_changed, change, self.data))

    def score(self, predictions: list[Predictions]) -> Plan[Scored]:
        [scored] = yield [partial(self._score, predictions)]
        return scored

    def _test(
        self, predict: Callable[[Split, Selection], Predictions], selections: list[Selection]
    ) -> Plan[Scored]:
        predictions = yield [
            partial(predict, *pair) for pair in zip(self.splits, selections, strict=True)
        ]
        return (yield from self.score(predictions))

    def _score(self, predictions: list[Predictions]) -> Scored:
        sample = self.data()
        held_out = HeldOut.gather(sample.y, self.splits, predictions)
        n_train = fmean(len(split.train) for split in self.splits)
        return score(held_out, sample.units, self.seed, n_train)


def _changed(change: Callable[[Sample], Sample], data: Data) -> Sample:
    return change(data())


def _no_features(sample: Sample) -> Sample:
    return sample.predicting_from(no_columns(len(sample.y)))


def _covariates_only(sample: Sample) -> Sample:
    return sample.predicting_from(sample.covariates)
