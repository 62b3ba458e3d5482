"""Bayesian sparse regression as a selector, and its posterior mean as a predictor."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bidsfibe.data.encoding import EncodedTable
from bidsfibe.models.catalogue import POSTERIOR_MEAN, Model
from bidsfibe.parallel.plan import Plan
from bidsfibe.scoring.kernels.estimators import fit_final
from bidsfibe.selection.base import Selector
from bidsfibe.selection.posterior.claims import confirm_features
from bidsfibe.selection.posterior.sampler import posterior_mean
from bidsfibe.selection.search import Selection
from bidsfibe.selection.training import Source, Training
from bidsfibe.tasks.base import Task


@dataclass(eq=False, repr=False)
class Bayes(Selector):
    """Select the features whose effect a Bayesian linear model confirms.

    Every feature has a weak effect, and a few also have a strong one. The data choose the sizes
    of both and the number of strong effects, so there is nothing to tune. On average, at most a
    tenth of the confirmed features and sets are false. A set holds two or three correlated
    features of which at least one has an effect, and all its members are selected.

    In `evaluate`, predictions are the posterior mean, which reads all features.

    Parameters
    ----------
    max_features : int, optional
        Select at most this many of the confirmed features.
    keep : list of column names or positions, optional
        Always selected, and in the model without a penalty.
    balance : bool, default=False
        In `evaluate`, predict as if all classes were equally common.
    task : {"regression", "classification", "survival"}, optional
        By default, text, categories and targets with two values are classes.
    positive_class : optional
        Of two classes, the one that a direction of 1 makes likelier. By default, not the controls.
    random_state : int, RandomState or None, default=0
        Seeds the chains.

    The parameters that other selectors use to score subsets, such as `model` and `cv`, are
    accepted and do not affect the selection.

    Attributes
    ----------
    confirmed_ : DataFrame
        `feature`, `direction`, `certainty`, `effect`, `effect_low`, `effect_high` and `set`.
    chains_agree_ : bool
        False if the certainties may depend on the seed.
    selected_ : list
        Single features and then the members of sets, the most certain first; then `keep`.
    weights_ : dict
        The certainty of each confirmed feature, or of its set.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 20))
    >>> Bayes().fit(X[:, 1:], X[:, 3] + X[:, 0]).selected_
    [2]
    """

    method = "bayes"
    label = "Bayes"
    confirms = True

    def models(self, task: Task) -> list[Model]:
        return [Model(POSTERIOR_MEAN, task.family, {}, fixed=True)]

    def fit_final(self, training: Training, selection: Selection) -> tuple[Any, list[Model]]:
        X, y, task = training.X, training.y, training.task
        if not X.shape[1] or not np.ptp(y):
            problem = self.problem(training, [])
            return fit_final(problem, selection.models, np.arange(0)), selection.models
        kept = training.columns(training.keep)
        fit = posterior_mean(X, kept, task.as_numbers(y), training.groups, self.random_state)
        return task.linear_estimator(fit, y, self.balance), selection.models

    def _select(self, source: Source, models: list[Model]) -> Plan[Selection]:
        """Confirm nothing here: shuffles need only predictions, and evaluation adds the rest."""
        [selection] = yield [partial(_every_feature, source, models)]
        return selection

    def _fit_selection(self, training: Training, table: EncodedTable) -> Selection:
        task, seed = training.task, self.checked(training.task).random_state
        candidates = ~np.isin(np.arange(training.n_features), training.keep)
        confirmed = confirm_features(
            table, candidates, table.values[:, :0], task, training.y, training.groups, seed
        )
        self.confirmed_, self.chains_agree_ = confirmed.table, confirmed.chains_agree
        kept = Selection(list(training.keep), self.models(task))
        return confirmed.added_to(kept, self.max_features)


def _every_feature(source: Source, models: list[Model]) -> Selection:
    training = source()
    return Selection(list(training.keep), models, inputs=list(range(training.n_features)))
