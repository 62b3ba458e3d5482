"""Run a whole pipeline inside each outer training set, and predict the rows it has not seen."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bidsfibe.arrays import Ints
from bidsfibe.evaluation.design import Split
from bidsfibe.evaluation.predictor import (
    Fitted,
    Predictions,
    fit_model,
    fit_predictor,
)
from bidsfibe.evaluation.preprocessing import Inputs, Prepared, prepare
from bidsfibe.evaluation.sample import Data
from bidsfibe.parallel.plan import Plan, run_inline
from bidsfibe.selection.base import Selector
from bidsfibe.selection.outcome import Selection
from bidsfibe.selection.scaling import Scaling
from bidsfibe.selection.training import Training


class FoldRun(NamedTuple):
    selection: Selection
    predictions: Predictions


@dataclass(frozen=True)
class Pipeline:
    """A selector on a sample. Its methods are plans, or jobs for `functools.partial`."""

    data: Data
    selector: Selector
    n_classes: int

    def select(self, rows: Ints) -> Plan[Selection]:
        return self.selector.plan(partial(self.training, rows), self.n_classes)

    def run_fold(self, split: Split) -> Plan[FoldRun]:
        selection = yield from self.select(split.train)
        [predictions] = yield [partial(self.predict, split, selection)]
        return FoldRun(selection, predictions)

    def run_fold_here(self, split: Split) -> FoldRun:
        """`run_fold` as part of one job, where the preprocessing need be fitted only once."""
        prepared = self.prepare(split.train)
        selection = run_inline(self.selector.plan(lambda: prepared.training, self.n_classes))
        return FoldRun(selection, self._predict(prepared, split.test, selection))

    def prepare(self, rows: Ints) -> Prepared:
        return prepare(self.data(), rows, self.selector.standardize)

    def training(self, rows: Ints) -> Training:
        return self.prepare(rows).training

    def fit(self, rows: Ints, selection: Selection) -> Fitted:
        return fit_predictor(self.prepare(rows), self.selector, selection)

    def predict(self, split: Split, selection: Selection) -> Predictions:
        return self._predict(self.prepare(split.train), split.test, selection)

    def predict_with_covariates(self, split: Split, selection: Selection) -> Predictions:
        """Predict from the selected features and the covariates together."""
        sample, (preprocessing, training) = self.data(), self.prepare(split.train)
        covariates = sample.covariates.values
        covariates = Scaling.fit(covariates[split.train]).apply(covariates)
        added = list(range(training.n_features, training.n_features + covariates.shape[1]))
        both = replace(
            training,
            X=np.column_stack([training.X, covariates[split.train]]),
            owners=np.append(training.owners, added),
            keep=tuple(added),
        )
        # Kept columns are among the covariates already.
        chosen = [
            *(feature for feature in selection.selected if feature not in sample.keep),
            *added,
        ]
        model, _ = fit_model(both, self.selector, replace(selection, selected=chosen))
        features = preprocessing.apply(Inputs.of(sample, split.test))
        new = np.column_stack([features, covariates[split.test]])
        return model.predict(new[:, both.columns(chosen)])

    def _predict(self, prepared: Prepared, rows: Ints, selection: Selection) -> Predictions:
        predictor, columns, _ = fit_predictor(prepared, self.selector, selection)
        inputs = Inputs.of(self.data(), rows)
        return predictor.predict(inputs._replace(X=inputs.X[:, columns]))
