"""What the selectors share: their parameters, fitting, prescreening and the final model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from bidsfibe.arrays import Bools, Fold
from bidsfibe.data.encoding import (
    EncodedTable,
    aligned_column,
    encode_labels,
    encode_table,
    find_columns,
)
from bidsfibe.errors import UsageError, require_choice, require_count
from bidsfibe.models.catalogue import Model, resolve_models, task_of
from bidsfibe.models.metrics import Metric, get_metric
from bidsfibe.parallel.plan import Plan
from bidsfibe.parallel.runner import Runner
from bidsfibe.scoring.kernels.estimators import fit_final
from bidsfibe.scoring.kernels.problem import Problem
from bidsfibe.scoring.tuning import Tuner, tuned
from bidsfibe.selection.folds import Rows, make_folds
from bidsfibe.selection.scaling import Scaling
from bidsfibe.selection.search import Selection, first_best
from bidsfibe.selection.training import Source, Training
from bidsfibe.tasks.base import Task
from bidsfibe.tasks.target import encode_target


@dataclass(eq=False, repr=False)
class Selector(SelectorMixin, BaseEstimator):
    """The base of all selectors. Each is a scikit-learn transformer with these parameters.

    Parameters
    ----------
    model : str, list of str or estimator, default="ridge"
        Names from docs/models.md, or any scikit-learn estimator.
    metric : str, optional
        The loss that a search lowers. By default MSE (MAE for FIBE), or Brier's for classes.
    cv : int or splitter, default=5
        The inner folds. A splitter is used at every level, and gets `random_state` if it has none.
    max_features : int, optional
        The longest list.
    keep : list of column names or positions, optional
        Always in the model, and last in `selected_`.
    tune, standardize : bool, default=True
        Tune the model; standardise the features and a continuous target.
    balance : bool, default=False
        Give the classes equal weight.
    prescreen : {"univariate", "laplacian", "boruta"}, optional
        Narrow the candidates first.
    prescreen_size : int, default=1000
        The most candidates that a prescreen keeps.
    task : {"regression", "classification", "survival"}, optional
        By default, text, categories and targets with two values are classes.
    positive_class : optional
        By default, the one of two that is not named like a control, else the rarer.
    n_jobs : int, optional
        Processes, which never change the result.
    random_state : int, RandomState or None, default=0
        Seeds every random choice.
    exhaustive : bool, default=False
        Score every candidate exactly, also where a sweep is costly.

    Attributes
    ----------
    selected_ : list
        Column names for a DataFrame and indices otherwise, the most important first.
    weights_, relative_weights_ : dict
        Each feature's weight, and the same as shares of 1.
    """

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
    exhaustive: bool = field(default=False, kw_only=True)

    method: ClassVar[str]
    """Its name in --method, and the folder of its results."""
    label: ClassVar[str]
    confirms: ClassVar[bool] = False
    """Its list is the confirmed features, which its `plan` leaves for evaluation to add."""

    # Request weights so that `fit` can refuse them. A pipeline would otherwise drop them silently.
    __metadata_request__fit: ClassVar = {"sample_weight": True}

    def fit(self, X: Any, y: Any, groups: Any = None, **params: Any) -> Self:
        """Select features.

        Parameters
        ----------
        X : array or DataFrame of shape (n_rows, n_features)
            May have missing values and, in a DataFrame, categorical columns.
        y : array or Series of shape (n_rows,)
            The target. A Series is aligned with a DataFrame by its index.
        groups : array or Series of shape (n_rows,), optional
            Rows with the same value stay together in every split.
        **params
            Refused: selection cannot use `sample_weight`.

        Returns
        -------
        self
        """
        if given := [name for name, value in params.items() if value is not None]:
            raise UsageError(
                f"{self.label} cannot use {given[0]}: selection weighs all rows alike. Leave "
                "rows out, or set balance=True for unequal classes."
            )
        if hasattr(X, "columns"):
            validate_data(self, X, y, skip_check_array=True)
        else:
            X, checked = validate_data(
                self, X, y, ensure_all_finite="allow-nan", ensure_min_samples=2
            )
            y = y if isinstance(y, pd.Series) else checked
        table = encode_table(X)
        target, task = encode_target(
            aligned_column(y, X, "y"), self.asked_task, self.positive_class
        )
        if groups is not None:
            groups = encode_labels(aligned_column(groups, X, "groups"), "groups")[0]
        training = Training(
            X=Scaling.fit(table.values, self.standardize).apply(table.values),
            owners=table.owners,
            y=target,
            task=task,
            groups=groups,
            keep=tuple(find_columns(self.keep, table.names)),
        )
        if self.standardize:
            training = training.with_standard_target()
        selection = self._fit_selection(training, table)
        self.support_ = np.isin(np.arange(training.n_features), selection.selected)
        self._publish(selection.renamed(table.names))
        return self

    @property
    def asked_task(self) -> str | None:
        """The `task` parameter or, without it, the task of the user's own estimator."""
        return task_of(self.model) if self.task is None else self.task

    def checked(self, task: Task) -> Self:
        """Refuse wrong parameters, and return a copy whose seed is a plain number."""
        self._check_parameters()
        self.models(task)
        self.loss(task)
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        return clone(self).set_params(random_state=int(seed))

    def with_model(self, model: Any) -> "Selector":
        """Return a selector that only fits `model`, with these settings. Ridge is always tuned."""
        shared = {one.name: getattr(self, one.name) for one in fields(Selector)}
        return Selector(**shared).set_params(model=model, tune=self.tune or model == "ridge")

    def plan(self, source: Source, task: Task) -> Plan[Selection]:
        """Prescreen if asked, then select."""
        if self.prescreen is None:
            return (yield from self._select(source, self.models(task)))
        [passed] = yield [partial(self._screen, source)]
        narrowed = partial(narrow, source, passed)
        return (yield from self._select(narrowed, self.models(task))).renamed(passed)

    def models(self, task: Task) -> list[Model]:
        return resolve_models(self.model, task.family)

    def loss(self, task: Task) -> Metric:
        return get_metric(self.metric or self._default_loss(task), task.family)

    def published_protocol(self, rows: Rows) -> "PublishedProtocol | None":
        """Return how the method's own paper scores it, if selection sees the test rows there."""
        return None

    def folds(self, rows: Rows, *level: int) -> list[Fold]:
        """Split the rows; `level` names the split, so that each has its own random stream."""
        return make_folds(self.cv, rows, [self.random_state, *level])

    def problem(self, training: Training, folds: list[Fold]) -> Problem:
        metric = self.loss(training.task)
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

    def _default_loss(self, task: Task) -> str:
        return task.default_loss

    def _select(self, source: Source, models: list[Model]) -> Plan[Selection]:
        """The method itself, which each subclass supplies."""
        raise NotImplementedError

    def _fit_selection(self, training: Training, table: EncodedTable) -> Selection:
        """Select for `fit`. `table` holds the same features as `training`, as they were given."""
        selector, task = self.checked(training.task), training.task
        with Runner(self.n_jobs) as runner:
            [selection] = runner.run("Selecting", [selector.plan(runner.share(training).get, task)])
        return selection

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
        from bidsfibe.scoring.kernels.screening import prescreen

        assert self.prescreen is not None
        training = source()
        columns = prescreen(
            self.prescreen,
            training.X,
            training.task.as_plain(training.y),
            n_classes=training.task.n_classes,
            size=self.prescreen_size,
            seed=self.random_state,
            balance=self.balance,
        )
        return sorted({*training.owners[columns].tolist(), *training.keep})

    def _check_parameters(self) -> None:
        if isinstance(self.cv, Integral):
            require_count("cv", self.cv, minimum=2)
        elif isinstance(self.cv, str) or not hasattr(self.cv, "split"):
            raise UsageError(
                "cv must be a number or the splitter itself, with any groups given to fit: nested "
                f"folds split subsets of the rows, which a {type(self.cv).__name__} cannot do."
            )
        steps = self.model.get_params().values() if isinstance(self.model, BaseEstimator) else ()
        if any(hasattr(step, "transformers") for step in steps):
            raise UsageError(
                "The model sees changing subsets of the columns, so it cannot hold a "
                f"ColumnTransformer. Put that step before {self.label}."
            )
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


class PublishedProtocol(NamedTuple):
    selector: Selector
    """Selects on all rows, and is then fitted to each of the folds."""
    folds: list[Fold]


def narrow(source: Source, features: Sequence[int]) -> Training:
    return source().only_features(features)


@dataclass(eq=False, repr=False)
class AdaptedSelector(Selector):
    """Fits a copy of `estimator` to each training set, and ridge to what it supports."""

    estimator: Any = None

    @property
    def label(self) -> str:  # type: ignore[override]
        return type(self.estimator).__name__

    @property
    def method(self) -> str:  # type: ignore[override]
        return self.label.lower()

    def _select(self, source: Source, models: list[Model]) -> Plan[Selection]:
        [selected] = yield [partial(self._supported, source)]
        return Selection(selected, models, weights=dict.fromkeys(selected, 1.0))

    def _supported(self, source: Source) -> list[int]:
        training, estimator = source(), clone(self.estimator, safe=False)
        for name, value in getattr(estimator, "get_params", dict)().items():
            if name.endswith("random_state") and value is None:
                estimator.set_params(**{name: self.random_state})
        estimator.fit(training.X.copy(), training.task.as_plain(training.y).copy())
        return np.unique(training.owners[estimator.get_support()]).tolist()


@dataclass(eq=False, repr=False)
class PlainEstimator(Selector):
    """Selects nothing: `model` is fitted to every feature."""

    @property
    def label(self) -> str:  # type: ignore[override]
        return type(self.model[-1] if isinstance(self.model, Pipeline) else self.model).__name__

    @property
    def method(self) -> str:  # type: ignore[override]
        return self.label.lower()

    def _select(self, source: Source, models: list[Model]) -> Plan[Selection]:
        [selection] = yield [partial(every_feature, source, models)]
        return selection


def every_feature(source: Source, models: list[Model]) -> Selection:
    training = source()
    return Selection(list(training.keep), models, inputs=list(range(training.n_features)))


def as_selector(method: Any) -> Selector:
    if isinstance(method, Selector):
        return method
    if not isinstance(method, type) and hasattr(method, "get_support"):
        return AdaptedSelector(estimator=method)
    if not isinstance(method, type) and hasattr(method, "predict"):
        return PlainEstimator(model=method)
    raise UsageError(
        "The first argument must have the methods fit and get_support, or fit and predict, as in "
        "evaluate(FIBE(), X, y)."
    )
