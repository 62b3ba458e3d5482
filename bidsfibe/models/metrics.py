"""Metrics, vectorised over any number of sets of predictions.

`outputs` has shape (..., rows, outputs): a value for regression, a log hazard for survival, and one
probability a class for classification. `y` has shape (rows,) or, but for survival, (..., rows).
`weights`, of shape (..., rows), score one set of predictions under many weightings of its rows.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bidsfibe.arrays import Bools, Floats
from bidsfibe.errors import UsageError, did_you_mean
from bidsfibe.models.survival import concordance, partial_likelihood

EPSILON = np.finfo(np.float64).eps
_FEW_ROWS = 24
"""So few, as of one site in one fold, are ranked faster pair by pair than by sorting."""

Weights = Floats | None


@dataclass(frozen=True)
class Metric:
    name: str
    label: str
    """Its name in a sentence."""
    task: str
    formula: Callable[[np.ndarray, Floats, Weights], Floats]
    is_loss: bool = False
    neutral: float = 0.0
    """What an undefined score counts as in a search."""
    lowest: float = 0.0
    """The highest is 1, or none for a loss."""

    def score(self, y: np.ndarray, outputs: Floats, weights: Weights = None) -> Floats:
        """Return the metric as it is reported, NaN where it is undefined."""
        if self.task != "classification":
            outputs = outputs[..., 0]
        return self.formula(y, outputs, weights)

    def loss(self, y: np.ndarray, outputs: Floats) -> Floats:
        """Return the metric as it is minimised: finite, and never below 0."""
        score = self.score(y, outputs)
        if self.is_loss:
            return score
        return 1 - np.where(np.isnan(score), self.neutral, score)


def mean_of_defined(values: Floats, weights: Floats | int = 1) -> Floats:
    """Average the last axis without its NaNs; NaN where there is nothing else."""
    return _ratio(np.nansum(values * weights, axis=-1), (~np.isnan(values) * weights).sum(-1))


def _ratio(top: np.ndarray, bottom: np.ndarray) -> Floats:
    return top / np.where(bottom == 0, np.nan, bottom)


def _mean(values: np.ndarray, weights: Weights) -> Floats:
    return values.mean(-1) if weights is None else np.vecdot(weights, values) / weights.sum(-1)


def _mean_product(a: Floats, b: Floats, weights: Weights) -> Floats:
    return np.vecdot(a, b) / a.shape[-1] if weights is None else _mean(a * b, weights)


def _centred(values: Floats, weights: Weights) -> Floats:
    """Subtract the mean. Values that differ by rounding alone count as constant."""
    varies = np.ptp(values, axis=-1, keepdims=True) > 1e-13 * np.abs(values[..., :1])
    return (values - _mean(values, weights)[..., None]) * varies


def _ranks(values: Floats, weights: Weights) -> Floats:
    """Return the weight below each value, plus half the weight that is tied with it."""
    if values.shape[-1] <= _FEW_ROWS:
        above = (1 + np.sign(values[..., None] - values[..., None, :])) / 2
        return above.sum(-1) if weights is None else weights @ above.T
    if weights is None:
        from scipy.stats import rankdata

        return rankdata(values, axis=-1) - 0.5
    order = np.argsort(values)
    below = np.cumulative_sum(weights[..., order], axis=-1, include_initial=True)
    first, last = (np.searchsorted(values[order], values, side) for side in ("left", "right"))
    return (below[..., first] + below[..., last]) / 2


def _mae(y: Floats, predicted: Floats, weights: Weights) -> Floats:
    return _mean(np.abs(predicted - y), weights)


def _mse(y: Floats, predicted: Floats, weights: Weights) -> Floats:
    errors = predicted - y
    return _mean_product(errors, errors, weights)


def _mape(y: Floats, predicted: Floats, weights: Weights) -> Floats:
    return _mean(np.abs(predicted - y) / np.maximum(np.abs(y), EPSILON), weights)


def _r2(y: Floats, predicted: Floats, weights: Weights) -> Floats:
    return 1 - _ratio(_mse(y, predicted, weights), _mean(_centred(y, weights) ** 2, weights))


def _pearson(y: Floats, predicted: Floats, weights: Weights) -> Floats:
    a, b = _centred(y, weights), _centred(predicted, weights)
    spread = np.sqrt(_mean_product(a, a, weights) * _mean_product(b, b, weights))
    return np.clip(_ratio(_mean_product(a, b, weights), spread), -1, 1)


def _spearman(y: Floats, predicted: Floats, weights: Weights) -> Floats:
    return _pearson(_ranks(y, weights), _ranks(predicted, weights), weights)


def _members(codes: np.ndarray, outputs: Floats) -> Bools:
    """Return which rows are in each class, with shape (..., classes, rows)."""
    return codes[..., None, :] == np.arange(outputs.shape[-1])[:, None]


def _counts(y: np.ndarray, outputs: Floats, weights: Weights) -> list[np.ndarray]:
    """Count, for each class, the rows found, the rows in it and the rows predicted to be."""
    observed, predicted = _members(y, outputs), _members(outputs.argmax(-1), outputs)
    tables = (observed & predicted, observed, predicted)
    return [table.sum(-1) if weights is None else weights @ table.T for table in tables]


def _over_classes(values: Floats) -> Floats:
    """Take the positive one of two classes, or the mean of more."""
    return values[..., 1] if values.shape[-1] == 2 else mean_of_defined(values)


def _share(found: np.ndarray, total: np.ndarray, seen: np.ndarray) -> Floats:
    """Average found / total. Of several classes, one that is seen but has no total counts as 0."""
    counts_as_zero = (total == 0) & (seen > 0) & (found.shape[-1] > 2)
    return _over_classes(np.where(counts_as_zero, 0.0, _ratio(found, total)))


def _accuracy(y: np.ndarray, outputs: Floats, weights: Weights) -> Floats:
    return _mean(outputs.argmax(-1) == y, weights)


def _balanced_accuracy(y: np.ndarray, outputs: Floats, weights: Weights) -> Floats:
    found, observed, _ = _counts(y, outputs, weights)
    return mean_of_defined(_ratio(found, observed))


def _precision(y: np.ndarray, outputs: Floats, weights: Weights) -> Floats:
    found, observed, predicted = _counts(y, outputs, weights)
    return _share(found, predicted, observed + predicted)


def _recall(y: np.ndarray, outputs: Floats, weights: Weights) -> Floats:
    found, observed, predicted = _counts(y, outputs, weights)
    return _share(found, observed, observed + predicted)


def _f1(y: np.ndarray, outputs: Floats, weights: Weights) -> Floats:
    found, observed, predicted = _counts(y, outputs, weights)
    return _share(2 * found, observed + predicted, observed + predicted)


def _auc(y: np.ndarray, outputs: Floats, weights: Weights) -> Floats:
    """Mann and Whitney's U, of each class against the rest."""
    areas = []
    for code in range(int(outputs.shape[-1] == 2), outputs.shape[-1]):
        members = y == code if weights is None else (y == code) * weights
        inside, total = members.sum(-1), y.shape[-1] if weights is None else weights.sum(-1)
        wins = (_ranks(outputs[..., code], weights) * members).sum(-1) - inside**2 / 2
        mixed = (y == code).any(-1) & (y != code).any(-1)
        areas.append(_ratio(wins, mixed * inside * (total - inside)))
    return mean_of_defined(np.stack(areas, axis=-1))


def _brier(y: np.ndarray, outputs: Floats, weights: Weights) -> Floats:
    # Decision values overshoot the scale, and being more than sure of the truth is no error.
    if outputs.shape[-1] == 2:
        return _mse(y, np.clip(outputs[..., 1], 0, 1), weights)
    errors = np.clip(outputs, 0, 1) - np.swapaxes(_members(y, outputs), -1, -2)
    return _mean(np.einsum("...c,...c->...", errors, errors), weights)


def _log_loss(y: np.ndarray, outputs: Floats, weights: Weights) -> Floats:
    of_truth = (outputs * np.swapaxes(_members(y, outputs), -1, -2)).sum(-1)
    return -_mean(np.log(np.clip(of_truth, EPSILON, 1 - EPSILON)), weights)


def _roc_corner(y: np.ndarray, outputs: Floats, weights: Weights) -> Floats:
    """The distance from perfect sensitivity and specificity. An unknown rate counts as chance."""
    found, observed, predicted = _counts(y, outputs, weights)
    misses = _ratio(observed - found, observed)
    false_alarms = _ratio(predicted - found, observed.sum(-1, keepdims=True) - observed)
    return _over_classes(
        np.hypot(np.nan_to_num(misses, nan=0.5), np.nan_to_num(false_alarms, nan=0.5))
    )


def _c_index(y: Floats, risk: Floats, weights: Weights) -> Floats:
    if weights is not None:
        return concordance(y, risk, np.atleast_2d(weights)).reshape(weights.shape[:-1])
    return np.apply_along_axis(lambda one: concordance(y, one, np.ones((1, len(y))))[0], -1, risk)


def _partial_likelihood(y: Floats, risk: Floats, weights: Weights) -> Floats:
    assert weights is None, "Only searches use this loss, and they never weigh rows."
    return partial_likelihood(y, risk)


METRICS = {
    metric.name: metric
    for metric in (
        Metric("mae", "mean absolute error", "regression", _mae, is_loss=True),
        Metric("mse", "mean squared error", "regression", _mse, is_loss=True),
        Metric("mape", "mean absolute percentage error", "regression", _mape, is_loss=True),
        Metric("r2", "R²", "regression", _r2, lowest=-np.inf),
        Metric("pearson", "Pearson's r", "regression", _pearson, lowest=-1),
        Metric("spearman", "Spearman's ρ", "regression", _spearman, lowest=-1),
        Metric("accuracy", "accuracy", "classification", _accuracy),
        Metric("balanced-accuracy", "balanced accuracy", "classification", _balanced_accuracy),
        Metric("precision", "precision", "classification", _precision),
        Metric("recall", "recall", "classification", _recall),
        Metric("f1", "F1", "classification", _f1),
        Metric("auc", "AUC", "classification", _auc, neutral=0.5),
        Metric("brier", "Brier score", "classification", _brier, is_loss=True),
        Metric("log-loss", "log loss", "classification", _log_loss, is_loss=True),
        Metric(
            "roc-corner", "distance to the ROC corner", "classification", _roc_corner, is_loss=True
        ),
        Metric(
            "partial-likelihood",
            "negative log partial likelihood",
            "survival",
            _partial_likelihood,
            is_loss=True,
        ),
        Metric("c-index", "Harrell's C", "survival", _c_index, neutral=0.5),
    )
}


def get_metric(name: str, task: str) -> Metric:
    """Look a metric up, and check that it suits the task."""
    metric = METRICS.get(str(name).lower().replace("_", "-"))
    if metric is not None and metric.task == task:
        return metric
    suitable = [known.name for known in METRICS.values() if known.task == task]
    if metric is None:
        cause = f"Unknown metric '{name}'.{did_you_mean(str(name), suitable)}"
    else:
        cause = f"The metric '{name}' is for {metric.task}, and this task is {task}."
    raise UsageError(f"{cause} Choose from: {', '.join(suitable)}.")
