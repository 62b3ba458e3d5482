"""Preprocess, select, fit and predict on one split."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bidsfibe.arrays import Ints
from bidsfibe.data.data import AnalysisData, Loader
from bidsfibe.evaluation.preprocessing.sites import adapting_rows, held_out_inputs, own_intercepts
from bidsfibe.evaluation.preprocessing.steps import Inputs, Prepared, Preprocessing, prepare
from bidsfibe.evaluation.splits import Split
from bidsfibe.models.catalogue import Model
from bidsfibe.parallel.plan import Plan
from bidsfibe.scoring.kernels.final_model import FinalModel, Predictions
from bidsfibe.selection.base import Selector
from bidsfibe.selection.search import Selection
from bidsfibe.selection.training import Training


@dataclass(frozen=True, eq=False)
class Predictor:
    preprocessing: Preprocessing
    model: FinalModel

    def predict(self, inputs: Inputs) -> Predictions:
        """`inputs` holds the selected features alone, in the order of the training table."""
        return self.model.predict(self.preprocessing.apply(inputs), inputs.site)


class Fitted(NamedTuple):
    predictor: Predictor
    columns: Ints
    models: list[Model]


class FoldRun(NamedTuple):
    selection: Selection
    predictions: Predictions


@dataclass(frozen=True)
class Pipeline:
    """A selector on a target's data. Its methods are plans, or jobs for `functools.partial`."""

    load: Loader
    selector: Selector

    def select(self, rows: Ints) -> Plan[Selection]:
        return self.selector.plan(partial(self.training, rows), self.load().task)

    def run_fold(self, split: Split) -> Plan[FoldRun]:
        selection = yield from self.select(split.train)
        [predictions] = yield [partial(self.predict, split, selection)]
        return FoldRun(selection, predictions)

    def training(self, rows: Ints) -> Training:
        return self._prepare(rows).training

    def fit(self, rows: Ints, selection: Selection) -> Fitted:
        preprocessing, training = self._prepare(rows)
        columns = training.columns(selection.model_features)
        model, models = self._fit_model(rows, training, selection)
        return Fitted(Predictor(preprocessing.only_columns(columns), model), columns, models)

    def predict(
        self, split: Split, selection: Selection, tested: AnalysisData | None = None
    ) -> Predictions:
        """The test rows are those of `tested`, if that is given."""
        predictor, columns, _ = self.fit(split.train, selection)

        def predict(split: Split, tested: AnalysisData | None = None) -> Predictions:
            return predictor.predict(held_out_inputs(self.load(), split, columns, tested))

        return self._adapted(predict(split, tested), predict, split, tested)

    def predict_beside(self, load_other: Loader, split: Split, selection: Selection) -> Predictions:
        """Predict from the selected features together with all candidates of the other data."""
        data, other = self.load(), load_other()
        ours, theirs = self._prepare(split.train), prepare(other, split.train, standardize=True)
        n_features = ours.training.n_features
        added = list(range(n_features, n_features + theirs.training.n_features))
        both = replace(
            ours.training,
            X=np.hstack([ours.training.X, theirs.training.X]),
            owners=np.append(ours.training.owners, n_features + theirs.training.owners),
            keep=tuple(added),
        )
        chosen = [*_not_in(other, data, selection.model_features), *added]
        model, _ = self._fit_model(
            split.train, both, replace(selection, selected=chosen, inputs=None)
        )

        def predict(split: Split) -> Predictions:
            inputs = [held_out_inputs(source, split) for source in (data, other)]
            X = np.hstack(
                [ours.preprocessing.apply(inputs[0]), theirs.preprocessing.apply(inputs[1])]
            )
            return model.predict(X[:, both.columns(chosen)], inputs[0].site)

        return self._adapted(predict(split), predict, split)

    def _fit_model(
        self, rows: Ints, training: Training, selection: Selection
    ) -> tuple[FinalModel, list[Model]]:
        """Tune the models again on the selected features, and fit them to all training rows."""
        chosen, data = training.only_features(selection.model_features), self.load()
        estimator, models = self.selector.fit_final(chosen, selection.within_model())
        scale = data.task.output_scale(training.y, lambda: estimator.predict(chosen.X))
        offset = training.y_offset + data.task.output_offset(
            training.y, lambda: scale * estimator.predict(chosen.X)
        )
        threshold = data.task.threshold(data.y[rows], self.selector.balance)
        model = FinalModel(
            estimator, data.task.n_classes, offset, scale * training.y_scale, threshold=threshold
        )
        if data.site is None:
            return model, models
        outputs, site = model.predict(chosen.X).outputs, data.site.codes[rows]
        own = data.task.site_intercepts(data.y[rows], outputs, site, len(data.site.names) + 1)
        return replace(model, site_intercepts=own), models

    def _adapted(
        self,
        made: Predictions,
        predict: Callable[[Split], Predictions],
        split: Split,
        tested: AnalysisData | None = None,
    ) -> Predictions:
        """Add to the test rows' predictions an intercept for each site with rows to adapt on."""
        data = self.load()
        rows, test_site = adapting_rows(data, split), (tested or data).site
        if not len(rows) or data.site is None or test_site is None:
            return made
        errors = data.y[rows] - predict(split._replace(test=rows)).predicted
        return made.plus(own_intercepts(errors, data.site.codes[rows], test_site.codes[split.test]))

    def _prepare(self, rows: Ints) -> Prepared:
        return prepare(self.load(), rows, self.selector.standardize)


def _not_in(other: AnalysisData, data: AnalysisData, features: list[int]) -> list[int]:
    names, taken = data.X.names, set(other.X.names)
    return [feature for feature in features if names[feature] not in taken]
