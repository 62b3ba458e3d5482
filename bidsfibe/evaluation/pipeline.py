"""Preprocess, select, fit and predict on one split."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bidsfibe.arrays import Ints
from bidsfibe.data.data import AnalysisData, Loader
from bidsfibe.evaluation.preprocessing.sites import held_out_inputs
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
        return self.model.predict(self.preprocessing.apply(inputs))


class Fitted(NamedTuple):
    predictor: Predictor
    columns: Ints
    models: list[Model]


def fit_predictor(prepared: Prepared, selector: Selector, selection: Selection) -> Fitted:
    columns = prepared.training.columns(selection.model_features)
    model, models = fit_model(prepared.training, selector, selection)
    return Fitted(Predictor(prepared.preprocessing.only_columns(columns), model), columns, models)


def fit_model(
    training: Training, selector: Selector, selection: Selection
) -> tuple[FinalModel, list[Model]]:
    """Tune the models again on the selected features, and fit them to all training rows."""
    chosen = training.only_features(selection.model_features)
    estimator, models = selector.fit_final(chosen, selection.within_model())
    offset = training.y_offset + training.task.output_offset(
        training.y, lambda: estimator.predict(chosen.X)
    )
    return FinalModel(
        estimator, n_classes=training.task.n_classes, y_offset=offset, y_scale=training.y_scale
    ), models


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
        return fit_predictor(self._prepare(rows), self.selector, selection)

    def predict(self, split: Split, selection: Selection) -> Predictions:
        predictor, columns, _ = self.fit(split.train, selection)
        return predictor.predict(held_out_inputs(self.load(), split, columns))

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
        model, _ = fit_model(both, self.selector, replace(selection, selected=chosen, inputs=None))
        new = [
            prepared.preprocessing.apply(held_out_inputs(source, split))
            for prepared, source in ((ours, data), (theirs, other))
        ]
        return model.predict(np.hstack(new)[:, both.columns(chosen)])

    def _prepare(self, rows: Ints) -> Prepared:
        return prepare(self.load(), rows, self.selector.standardize)


def _not_in(other: AnalysisData, data: AnalysisData, features: list[int]) -> list[int]:
    names, taken = data.X.names, set(other.X.names)
    return [feature for feature in features if names[feature] not in taken]
