"""What the selectors share: their parameters, fitting, prescreening and the final model."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from bidsfibe.arrays import Bools, Fold
from bidsfibe.errors import UsageError, did_you_mean
from bidsfibe.models.catalogue import Model, resolve_models
from bidsfibe.models.metrics import Metric, get_metric
from bidsfibe.parallel.plan import Plan
from bidsfibe.parallel.runner import Runner
from bidsfibe.scoring.final import fit_final
from bidsfibe.scoring.problem import Problem
from bidsfibe.scoring.tuning import Tuner, tuned
from bidsfibe.selection.encoding import encode_labels, encode_table, encode_target
from bidsfibe.selection.folds import Rows, make_folds
from bidsfibe.selection.outcome import Selection
from bidsfibe.selection.scaling import Scaling
from bidsfibe.selection.search import first_best
from bidsfibe.selection.training import Source, Training


@dataclass(eq=False, repr=False)
class Selector(SelectorMixin, BaseEstimator):
    model: Any = "ridge"
    metric: str | None = None
    cv: Any = 5
    max_features: int | None = None
    keep: Sequence[Any] | None = None
    tune: bool = True
    standardize: bool = True
    balance: bool = False
    prescreen: str | None = None
    prescreen_size: int = 1000
    task: str | None = None
    positive_class: Any = None
    n_jobs: int | None = None
    random_state: Any = 0

    method: ClassVar[str]
    regression_metric: ClassVar[str] = "mse"

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Select features. Rows with the same `groups` value stay together in every split."""
        if isinstance(X, pd.DataFrame):
            validate_data(self, X, y, skip_check_array=True)
        else:
            X, _ = validate_data(self, X, y, ensure_all_finite="allow-nan", ensure_min_samples=2)
        check_consistent_length(X, y, groups)
        table = encode_table(X)
        target, classes = self.encode_target(y)
        training = Training(
            X=Scaling.fit(table.values, self.standardize).apply(table.values),
            owners=table.owners,
            y=target,
            n_classes=len(classes),
            groups=None if groups is None else encode_labels(groups, "groups")[0],
            keep=table.find(self.keep),
        )
        if self.standardize:
            training = training.with_standard_target()
        selector = self.checked(training.n_classes)
        with Runner(self.n_jobs) as runner:
            plan = selector.plan(runner.share(training).get, training.n_classes)
            [selection] = runner.run("Selecting", [plan])
        self.support_ = np.isin(np.arange(training.n_features), selection.selected)
        self._publish(selection.renamed(table.names))
        return self

    def encode_target(self, y: Any) -> tuple[np.ndarray, list[Any]]:
        task = self.task
        if task is None and isinstance(self.model, BaseEstimator):
            task = "classification" if is_classifier(self.model) else task
            task = "regression" if is_regressor(self.model) else task
        if not isinstance(y, pd.Series):
            y = column_or_1d(y, warn=True)
        return encode_target(y, task, self.positive_class)

    def checked(self, n_classes: int) -> Self:
        """Refuse wrong parameters, and return a copy whose seed is a plain number."""
        self._check_parameters()
        self.models(n_classes)
        self.loss(n_classes)
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        return clone(self).set_params(random_state=int(seed))

    def plan(self, source: Source, n_classes: int) -> Plan[Selection]:
        """Prescreen if asked, then select."""
        if self.prescreen is None:
            return (yield from self._select(source, self.models(n_classes)))
        [passed] = yield [partial(self._screen, source)]
        narrowed = partial(narrow, source, passed)
        return (yield from self._select(narrowed, self.models(n_classes))).renamed(passed)

    def models(self, n_classes: int) -> list[Model]:
        return resolve_models(self.model, task_name(n_classes))

    def loss(self, n_classes: int) -> Metric:
        default = "brier" if n_classes else self.regression_metric
        return get_metric(self.metric or default, task_name(n_classes))

    def folds(self, rows: Rows, *level: int) -> list[Fold]:
        """Split the rows; `level` names the split, so that each has its own random stream."""
        return make_folds(self.cv, rows, [self.random_state, *level])

    def problem(self, training: Training, folds: list[Fold]) -> Problem:
        metric = self.loss(training.n_classes)
        return training.problem(folds, metric, self.balance, self.random_state)

    def tuned(self, problem: Problem, model: Model) -> Model:
        """Tune on all the problem's features, unless settings are fixed."""
        return tuned(problem, model, list(range(problem.n_features))) if self.tune else model

    def tuner(self, problem: Problem, model: Model, n_jobs: int = 1) -> Tuner:
        return Tuner(problem, model if self.tune else replace(model, fixed=True), n_jobs)

    def fit_final(self, training: Training, selection: Selection) -> tuple[Any, list[Model]]:
        """Fit the estimator that predicts, given training rows of the selected features alone."""
        problem = self.problem(training, self.folds(training))
        models = [self.tuned(problem, model) for model in selection.models]
        return fit_final(problem, models, np.arange(training.X.shape[1])), models

    @abstractmethod
    def _select(self, source: Source, models: list[Model]) -> Plan[Selection]:
        """The method itself."""

    def _rank(self, source: Source, models: list[Model]) -> Plan[list[tuple[Model, float]]]:
        """Tune each model on all features, and order them by their inner loss."""
        scored = yield [partial(self._score_model, source, model) for model in models]
        best = scored.pop(first_best(np.array([loss for _, loss in scored])))
        return [best, *sorted(scored, key=lambda entry: entry[1])]

    def _score_model(self, source: Source, model: Model) -> tuple[Model, float]:
        training = source()
        tuner = self.tuner(self.problem(training, self.folds(training)), model)
        return tuner.best(list(range(training.n_features)))

    def _screen(self, source: Source) -> list[int]:
        from bidsfibe.selection.screening import prescreen

        assert self.prescreen is not None
        training = source()
        columns = prescreen(
            self.prescreen,
            training.X,
            training.y,
            training.n_classes,
            size=self.prescreen_size,
            seed=self.random_state,
            balance=self.balance,
        )
        return sorted({*training.owners[columns].tolist(), *training.keep})

    def _check_parameters(self) -> None:
        if isinstance(self.cv, Integral):
            require_count("cv", self.cv, minimum=2)
        if self.max_features is not None:
            require_count("max_features", self.max_features)
        if self.prescreen is not None:
            require_choice("prescreen", self.prescreen, ["boruta", "laplacian", "univariate"])
        require_count("prescreen_size", self.prescreen_size)

    def _publish(self, selection: Selection) -> None:
        total = sum(selection.weights.values()) or 1.0
        self.selected_ = selection.selected
        self.weights_ = selection.weights
        self.relative_weights_ = {name: w / total for name, w in selection.weights.items()}
        self.cap_hit_ = selection.cap_hit
        self.history_ = pd.DataFrame(
            [(search, *step) for search, steps in enumerate(selection.histories) for step in steps],
            columns=["search", "action", "feature", "size", "loss"],
        )

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = True
        return tags


def narrow(source: Source, features: Sequence[int]) -> Training:
    return source().only_features(features)


def task_name(n_classes: int) -> str:
    return "classification" if n_classes else "regression"


def require_count(name: str, value: Any, minimum: int = 1) -> None:
    if not isinstance(value, Integral) or value < minimum:
        raise UsageError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")


def require_choice(name: str, value: Any, choices: Sequence[str]) -> None:
    if value not in choices:
        hint = did_you_mean(str(value), choices)
        raise UsageError(f"{name} must be one of {', '.join(choices)}, not {value!r}.{hint}")
