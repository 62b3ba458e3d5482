"""Held-out scores under many weightings of the rows at once: the bootstrap's, or each site's.

Errors, R² and accuracy are pooled. Correlations and AUC are averaged over folds, because folds
differ in their mean prediction and pooling would bias them.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bidsfibe.arrays import Bools, Floats, Ints
from bidsfibe.evaluation.design import Split
from bidsfibe.evaluation.predictor import Predictions
from bidsfibe.selection.scaling import observed_mean

Scores = dict[str, Floats]
"""For each score, one value a weighting; NaN where undefined."""


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Every held-out prediction of a pipeline, split after split."""

    rows: Ints
    split: Ints
    observed: np.ndarray
    outputs: Floats
    predicted: np.ndarray

    @classmethod
    def gather(cls, y: np.ndarray, splits: list[Split], predictions: list[Predictions]) -> Self:
        rows = np.concatenate([split.test for split in splits])
        return cls(
            rows=rows,
            split=np.repeat(np.arange(len(splits)), [len(split.test) for split in splits]),
            observed=y[rows],
            outputs=np.concatenate([part.outputs for part in predictions]),
            predicted=np.concatenate([part.predicted for part in predictions]),
        )

    @property
    def n_classes(self) -> int:
        return self.outputs.shape[1] if self.outputs.shape[1] > 1 else 0

    def scores(self, weights: Floats) -> Scores:
        """Score under each row of `weights`, which has one column a prediction."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self._class_scores(weights) if self.n_classes else self._value_scores(weights)

    def performance(self) -> dict[str, float]:
        scores = self.scores(np.ones((1, len(self.rows))))
        return {name: float(values[0]) for name, values in scores.items()}

    def fold_statistics(self) -> Floats:
        """Each split's AUC, or its R² against the variance of all rows, which is less noisy."""
        if self.n_classes:
            return self.scores((self.split == np.unique(self.split)[:, None]) * 1.0)["roc_auc"]
        squares = np.bincount(self.split, (self.predicted - self.observed) ** 2)
        return 1 - squares / np.bincount(self.split) / self.observed.var()

    def _value_scores(self, weights: Floats) -> Scores:
        total, error = weights.sum(axis=1), self.predicted - self.observed
        mse = weights @ error**2 / total
        variance = _spread(self.observed, weights) / total
        pearson, spearman = [], []
        for rows in self._folds():
            pair, w = (self.observed[rows], self.predicted[rows]), weights[:, rows]
            ranks = [_ranks(values, w) for values in pair]
            defined = _varies(pair[0], w) & _varies(pair[1], w) & ((w > 0).sum(axis=1) > 2)
            pearson.append(np.where(defined, _correlation(*pair, w), np.nan))
            spearman.append(np.where(defined, _correlation(ranks[0], ranks[1], w), np.nan))
        return {
            "mae": weights @ np.abs(error) / total,
            "mse": mse,
            "r2": np.where(_varies(self.observed, weights), 1 - mse / variance, np.nan),
            "pearson_r": _mean_defined(pearson),
            "spearman_rho": _mean_defined(spearman),
        }

    def _class_scores(self, weights: Floats) -> Scores:
        """Of the positive class when there are two; otherwise the mean over classes."""
        classes = np.arange(self.n_classes)
        truly, called = self.observed[:, None] == classes, self.predicted[:, None] == classes
        hits, cases, calls = ((weights @ table).T for table in (truly & called, truly, called))
        scored = classes[1:] if self.n_classes == 2 else classes
        precision = hits / calls if self.n_classes == 2 else np.nan_to_num(hits / calls)
        areas = [
            _mean_defined(
                [_auc(truly[rows, k], self.outputs[rows, k], weights[:, rows]) for k in scored]
            )
            for rows in self._folds()
        ]
        return {
            "accuracy": hits.sum(axis=0) / weights.sum(axis=1),
            "balanced_accuracy": _mean_defined(hits / cases),
            "roc_auc": _mean_defined(areas),
            "precision": _mean_defined(precision[scored]),
            "recall": _mean_defined((hits / cases)[scored]),
            "f1": _mean_defined((2 * hits / (cases + calls))[scored]),
        }

    def _folds(self) -> list[Ints]:
        return np.split(np.arange(len(self.split)), np.flatnonzero(np.diff(self.split)) + 1)


def _mean_defined(rows: list[Floats] | Floats) -> Floats:
    values = np.array(rows)
    return np.where(np.isnan(values).all(axis=0), np.nan, observed_mean(values))


def _varies(values: Floats, weights: Floats) -> Bools:
    """Exact, where the variance of equal values is only nearly 0."""
    return ((values != values[weights.argmax(axis=1), None]) & (weights > 0)).any(axis=1)


def _centred(values: np.ndarray, weights: Floats) -> Floats:
    return values - (weights * values).sum(axis=1, keepdims=True) / weights.sum(axis=1)[:, None]


def _spread(values: np.ndarray, weights: Floats) -> Floats:
    return (weights * _centred(values, weights) ** 2).sum(axis=1)


def _correlation(a: np.ndarray, b: np.ndarray, weights: Floats) -> Floats:
    covariance = (weights * _centred(a, weights) * _centred(b, weights)).sum(axis=1)
    return covariance / np.sqrt(_spread(a, weights) * _spread(b, weights))


def _ranks(values: np.ndarray, weights: Floats) -> Floats:
    """The weight below each value, plus half the weight tied with it."""
    order = np.argsort(values)
    below = np.pad(np.cumsum(weights[:, order], axis=1), ((0, 0), (1, 0)))
    first, last = (np.searchsorted(values[order], values, side) for side in ("left", "right"))
    return (below[:, first] + below[:, last]) / 2


def _auc(positive: np.ndarray, scores: Floats, weights: Floats) -> Floats:
    cases, controls = weights * positive, weights * ~positive
    wins = (cases * _ranks(scores, controls)).sum(axis=1)
    return wins / (cases.sum(axis=1) * controls.sum(axis=1))
