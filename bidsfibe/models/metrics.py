"""Metrics, vectorised over any number of sets of predictions.

`outputs` has shape (..., rows, outputs): one output for regression, and one a class, on the
probability scale, for classification. `y` has shape (rows,), or (..., rows) to go with them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bidsfibe.arrays import Bools, Floats
from bidsfibe.errors import UsageError, did_you_mean

EPSILON = np.finfo(np.float64).eps


@dataclass(frozen=True)
class Metric:
    name: str
    task: str
    formula: Callable[[np.ndarray, Floats], Floats]
    is_loss: bool = False
    neutral: float = 0.0
    """What an undefined score counts as in a search."""

    def score(self, y: np.ndarray, outputs: Floats) -> Floats:
        """Return the metric as it is reported, NaN where it is undefined."""
        if self.task == "regression":
            outputs = outputs[..., 0]
        return self.formula(y, outputs)

    def loss(self, y: np.ndarray, outputs: Floats) -> Floats:
        """Return the metric as it is minimised: finite, and never below 0."""
        score = self.score(y, outputs)
        if self.is_loss:
            return score
        return 1 - np.where(np.isnan(score), self.neutral, score)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> Floats:
    return top / np.where(bottom == 0, np.nan, bottom)


def _centred(values: Floats) -> Floats:
    """Subtract the mean. Values that differ by rounding alone count as constant."""
    centred = values - values.mean(-1, keepdims=True)
    spread = np.abs(centred).max(-1, keepdims=True)
    return centred * (spread > 1e-13 * np.abs(values[..., :1]))


def _ranks(values: Floats) -> Floats:
    from scipy.stats import rankdata

    return rankdata(values, axis=-1)


def _mae(y: Floats, predicted: Floats) -> Floats:
    return np.abs(predicted - y).mean(-1)


def _mse(y: Floats, predicted: Floats) -> Floats:
    errors = predicted - y
    return np.vecdot(errors, errors) / errors.shape[-1]


def _mape(y: Floats, predicted: Floats) -> Floats:
    return (np.abs(predicted - y) / np.maximum(np.abs(y), EPSILON)).mean(-1)


def _r2(y: Floats, predicted: Floats) -> Floats:
    return 1 - _ratio(_mse(y, predicted), (_centred(y) ** 2).mean(-1))


def _pearson(y: Floats, predicted: Floats) -> Floats:
    a, b = _centred(y), _centred(predicted)
    return np.clip(_ratio(np.vecdot(a, b), np.sqrt(np.vecdot(a, a) * np.vecdot(b, b))), -1, 1)


def _spearman(y: Floats, predicted: Floats) -> Floats:
    return _pearson(_ranks(y), _ranks(predicted))


def _members(codes: np.ndarray, outputs: Floats) -> Bools:
    """Return which rows are in each class, with shape (..., classes, rows)."""
    return codes[..., None, :] == np.arange(outputs.shape[-1])[:, None]


def _counts(y: np.ndarray, outputs: Floats) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Count, for each class, the rows found, the rows in it and the rows predicted to be."""
    observed, predicted = _members(y, outputs), _members(outputs.argmax(-1), outputs)
    return (observed & predicted).sum(-1), observed.sum(-1), predicted.sum(-1)


def _mean_of_defined(values: Floats) -> Floats:
    return _ratio(np.nansum(values, axis=-1), (~np.isnan(values)).sum(-1))


def _over_classes(values: Floats) -> Floats:
    """Take the positive one of two classes, or the mean of more."""
    return values[..., 1] if values.shape[-1] == 2 else _mean_of_defined(values)


def _share(found: np.ndarray, total: np.ndarray, seen: np.ndarray) -> Floats:
    """Average found / total. A class that is neither observed nor predicted is left out."""
    return _over_classes(np.where(seen > 0, found / np.maximum(total, 1), np.nan))


def _accuracy(y: np.ndarray, outputs: Floats) -> Floats:
    return (outputs.argmax(-1) == y).mean(-1)


def _balanced_accuracy(y: np.ndarray, outputs: Floats) -> Floats:
    found, observed, _ = _counts(y, outputs)
    return _mean_of_defined(_ratio(found, observed))


def _precision(y: np.ndarray, outputs: Floats) -> Floats:
    found, observed, predicted = _counts(y, outputs)
    return _share(found, predicted, observed + predicted)


def _recall(y: np.ndarray, outputs: Floats) -> Floats:
    found, observed, predicted = _counts(y, outputs)
    return _share(found, observed, observed + predicted)


def _f1(y: np.ndarray, outputs: Floats) -> Floats:
    found, observed, predicted = _counts(y, outputs)
    return _share(2 * found, observed + predicted, observed + predicted)


def _auc(y: np.ndarray, outputs: Floats) -> Floats:
    """Mann and Whitney's U, of each class against the rest."""
    first = int(outputs.shape[-1] == 2)
    members = _members(y, outputs)[..., first:, :]
    ranks = _ranks(np.swapaxes(outputs[..., first:], -1, -2))
    inside = members.sum(-1)
    wins = (ranks * members).sum(-1) - inside * (inside + 1) / 2
    return _mean_of_defined(_ratio(wins, inside * (y.shape[-1] - inside)))


def _brier(y: np.ndarray, outputs: Floats) -> Floats:
    # Decision values overshoot the scale, and being more than sure of the truth is no error.
    if outputs.shape[-1] == 2:
        return _mse(y, np.clip(outputs[..., 1], 0, 1))
    errors = np.clip(outputs, 0, 1) - np.swapaxes(_members(y, outputs), -1, -2)
    return np.einsum("...rc,...rc->...", errors, errors) / y.shape[-1]


def _log_loss(y: np.ndarray, outputs: Floats) -> Floats:
    of_truth = (outputs * np.swapaxes(_members(y, outputs), -1, -2)).sum(-1)
    return -np.log(np.clip(of_truth, EPSILON, 1 - EPSILON)).mean(-1)


def _roc_corner(y: np.ndarray, outputs: Floats) -> Floats:
    """The distance from perfect sensitivity and specificity. An unknown rate counts as chance."""
    found, observed, predicted = _counts(y, outputs)
    misses = _ratio(observed - found, observed)
    false_alarms = _ratio(predicted - found, y.shape[-1] - observed)
    return _over_classes(
        np.hypot(np.nan_to_num(misses, nan=0.5), np.nan_to_num(false_alarms, nan=0.5))
    )


METRICS = {
    metric.name: metric
    for metric in (
        Metric("mae", "regression", _mae, is_loss=True),
        Metric("mse", "regression", _mse, is_loss=True),
        Metric("mape", "regression", _mape, is_loss=True),
        Metric("r2", "regression", _r2),
        Metric("pearson", "regression", _pearson),
        Metric("spearman", "regression", _spearman),
        Metric("accuracy", "classification", _accuracy),
        Metric("balanced-accuracy", "classification", _balanced_accuracy),
        Metric("precision", "classification", _precision),
        Metric("recall", "classification", _recall),
        Metric("f1", "classification", _f1),
        Metric("auc", "classification", _auc, neutral=0.5),
        Metric("brier", "classification", _brier, is_loss=True),
        Metric("log-loss", "classification", _log_loss, is_loss=True),
        Metric("roc-corner", "classification", _roc_corner, is_loss=True),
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
