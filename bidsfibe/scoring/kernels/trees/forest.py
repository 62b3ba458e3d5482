"""A forest on fixed training rows, whose random draws do not depend on the columns it is given."""

from dataclasses import dataclass, fields
from math import ceil, isqrt, log2

import numpy as np

from bidsfibe.arrays import Floats, Ints
from bidsfibe.models.catalogue import Model
from bidsfibe.scoring.kernels.problem import Problem
from bidsfibe.scoring.kernels.trees.growth import grow
from bidsfibe.scoring.kernels.trees.splits import (
    NO_COLUMN,
    GrowthRules,
    SplitColumns,
    Tags,
    TreeSample,
)
from bidsfibe.scoring.scorer import FoldScorer


@dataclass(frozen=True)
class ForestSettings:
    """The settings of a tree or forest, under scikit-learn's names."""

    n_estimators: int = 1
    bootstrap: bool = False
    splitter: str = "best"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    max_features: float | str | None = None

    def draws(self, n_columns: int) -> int:
        match self.max_features:
            case None:
                return n_columns
            case "sqrt":
                return isqrt(n_columns)
            case "log2":
                return max(1, int(log2(n_columns)))
            case float(share):
                return max(1, int(share * n_columns))
            case count:
                return min(int(count), n_columns)


def rank_rows(values: np.ndarray) -> np.ndarray:
    """Give each entry its place within its row of `values`, sharing no place."""
    places = np.arange(values.shape[1], dtype=np.uint16 if values.shape[1] < 2**16 else np.uint32)
    ranks = np.empty(values.shape, places.dtype)
    np.put_along_axis(ranks, values.argsort(axis=1), places, axis=1)
    return ranks


def random_tags(rng: np.random.Generator, count: int) -> Tags:
    return rng.integers(2**64, size=count, dtype=np.uint64)


class Forest:
    """Outputs are the prediction, or the probability of each class."""

    def __init__(
        self,
        settings: ForestSettings,
        y: np.ndarray,
        n_classes: int,
        weights: Floats | None,
        rng: np.random.Generator,
    ) -> None:
        self._settings, self._n_classes = settings, n_classes
        if n_classes > 2:
            self._low, self._span = 0.0, 1.0
            targets = np.equal.outer(np.arange(n_classes), y).astype(float)
        else:
            # Gini impurity of two classes is the variance of their codes.
            self._low, self._span = float(y.min()), float(np.ptp(y)) or 1.0
            targets = (y[None] - self._low) / self._span
        self._sample = TreeSample(
            y=y.astype(float),
            targets=targets,
            weights=_tree_weights(settings, len(y), weights, rng),
            row_tags=random_tags(rng, len(y)),
            tree_tags=random_tags(rng, settings.n_estimators),
        )

    def predict(self, table: SplitColumns) -> Floats:
        """Return test rows by outputs."""
        return self._outputs(table, np.array([NO_COLUMN]), 0)[0]

    def predict_adding(self, table: SplitColumns) -> Floats:
        """Predict with each column that is not shared added to those that are."""
        return self._outputs(table, np.arange(table.n_shared, len(table.values)), 1)

    def predict_dropping(self, table: SplitColumns, columns: Ints) -> Floats:
        return self._outputs(table, columns, -1)

    def importance(self, table: SplitColumns) -> Floats:
        """Return each column's share of the fall in impurity. The table has no test rows."""
        _, falls = grow(table, self._sample, self._rules(table, 0), np.array([NO_COLUMN]))
        return falls / (falls.sum() or 1.0)

    def _outputs(self, table: SplitColumns, changes: Ints, size_change: int) -> Floats:
        means, _ = grow(table, self._sample, self._rules(table, size_change), changes)
        means = np.ascontiguousarray(means) * self._span + self._low
        return np.concatenate([1 - means, means], axis=2) if self._n_classes == 2 else means

    def _rules(self, table: SplitColumns, size_change: int) -> GrowthRules:
        settings, n_rows = self._settings, len(self._sample.y)
        n_columns = table.n_shared + size_change
        draws = settings.draws(n_columns)
        if draws == n_columns:
            draws = table.n_shared + 2  # All of them, even with a draw less.
        elif size_change < 0:
            draws += 1  # One to spare, in case the dropped column is drawn.
        min_leaf = _row_count(settings.min_samples_leaf, n_rows)
        return GrowthRules(
            max_depth=settings.max_depth or n_rows,
            min_split=max(_row_count(settings.min_samples_split, n_rows), 2 * min_leaf),
            min_leaf=min_leaf,
            draws=draws,
            random_thresholds=settings.splitter == "random",
        )


def _row_count(count_or_share: float, n_rows: int) -> int:
    if isinstance(count_or_share, float):
        return ceil(count_or_share * n_rows)
    return int(count_or_share)


def _tree_weights(
    settings: ForestSettings, n_rows: int, weights: Floats | None, rng: np.random.Generator
) -> Floats:
    """Weigh rows for each tree. Like scikit-learn's, a bootstrap draws heavy rows more often."""
    shares = np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()
    if settings.bootstrap:
        return rng.multinomial(n_rows, shares, size=settings.n_estimators).astype(float)
    return np.tile(shares * n_rows, (settings.n_estimators, 1))


SETTINGS = {field.name for field in fields(ForestSettings)}


class TreeScorer(FoldScorer):
    """A set of columns has one loss, to the last bit, in whatever order or way it is reached."""

    own_random_stream = True

    def __init__(self, problem: Problem, model: Model) -> None:
        super().__init__(problem, model)
        rng = np.random.default_rng(problem.seed)
        self._tags = random_tags(rng, problem.X.shape[1])
        settings = _settings(model)
        self._forests = [
            Forest(settings, problem.y[train], problem.n_classes, problem.weights(train), rng)
            for train, _ in problem.folds
        ]

    @classmethod
    def supports(cls, problem: Problem, model: Model) -> bool:
        return set(model.params) <= SETTINGS

    def outputs(self, fold: int, columns: Ints) -> Floats:
        return self._forests[fold].predict(self._table(fold, columns, len(columns)))

    def outputs_adding(self, fold: int, columns: Ints, extra: Ints) -> Floats:
        table = self._table(fold, np.concatenate([columns, extra]), len(columns))
        return self._forests[fold].predict_adding(table)

    def outputs_dropping(self, fold: int, columns: Ints, positions: Ints) -> Floats:
        table = self._table(fold, columns, len(columns))
        return self._forests[fold].predict_dropping(table, positions)

    def _table(self, fold: int, columns: Ints, n_shared: int) -> SplitColumns:
        train, test = self.problem.folds[fold]
        values = self.problem.X.T[np.ix_(columns, np.concatenate([train, test]))]
        values = np.ascontiguousarray(values, np.float32)
        return SplitColumns(
            values, rank_rows(values[:, : len(train)]), self._tags[columns], n_shared
        )


def _settings(model: Model) -> ForestSettings:
    """Fill in what the model leaves to scikit-learn's defaults."""
    defaults: dict = {}
    if model.name != "tree":
        defaults = {
            "n_estimators": 100,
            "bootstrap": model.name == "forest",
            "splitter": "best" if model.name == "forest" else "random",
            "max_features": "sqrt" if model.task == "classification" else None,
        }
    return ForestSettings(**{**defaults, **model.params})
