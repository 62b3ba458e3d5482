"""Intervals for held-out scores, and tests between pipelines that share their folds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from bidsfibe.arrays import Floats, Ints
from bidsfibe.evaluation.scores import HeldOut, Scores

_RESAMPLES = 1000
_RESAMPLES_AT_ONCE = 100
_BOOTSTRAP = 2000
_CALIBRATION_BINS = 10


@dataclass(frozen=True, eq=False)
class Scored:
    held_out: HeldOut
    performance: dict[str, float]
    resampled: Scores

    def intervals(self) -> dict[str, list[float] | None]:
        return {name: interval(values) for name, values in self.resampled.items()}

    def gain_over(self, other: "Scored", statistic: str) -> dict[str, Any]:
        """Both saw the same resamples, so the interval is paired."""
        return {
            "value": self.performance[statistic] - other.performance[statistic],
            "interval": interval(self.resampled[statistic] - other.resampled[statistic]),
        }


def score(held_out: HeldOut, units: Ints, seed: int, n_train: float = np.inf) -> Scored:
    """Score the predictions, and again under a Bayesian bootstrap of participants or families.

    Reweighting test rows misses how much a model varies with its `n_train` training rows, so the
    weights' variance is raised from 1 by Nadeau and Bengio's factor: to 2.25 for five folds.
    """
    rng = np.random.default_rng([seed, _BOOTSTRAP])
    present, unit = np.unique(units[held_out.rows], return_inverse=True)
    variance = 1 + len(np.unique(held_out.rows)) / n_train
    batches = [
        held_out.scores(rng.gamma(1 / variance, size=(_RESAMPLES_AT_ONCE, len(present)))[:, unit])
        for _ in range(_RESAMPLES // _RESAMPLES_AT_ONCE)
    ]
    resampled = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
    return Scored(held_out, held_out.performance(), resampled)


def interval(resampled: Floats) -> list[float] | None:
    defined = resampled[np.isfinite(resampled)]
    if 2 * len(defined) < len(resampled):
        return None
    return np.quantile(defined, [0.025, 0.975]).tolist()


def excludes_zero(gain: dict[str, Any]) -> bool:
    """Whether a gain is surely positive."""
    return gain["interval"] is not None and gain["interval"][0] > 0


def corrected_t_test(differences: Floats, test_to_train: float) -> float:
    """Two-sided p of fold differences, allowing for shared training rows (Nadeau, Bengio 2003)."""
    differences = differences[np.isfinite(differences)]
    n = len(differences)
    if n < 2 or not np.ptp(differences):
        return np.nan
    error = np.sqrt((1 / n + test_to_train) * differences.var(ddof=1))
    return float(2 * stats.t.sf(abs(differences.mean()) / error, n - 1))


def q_values(p_values: Floats) -> Floats:
    """Benjamini-Hochberg over the p-values that are defined."""
    q, defined = np.full(len(p_values), np.nan), np.isfinite(p_values)
    if defined.any():
        q[defined] = stats.false_discovery_control(p_values[defined])
    return q


def calibration(held_out: HeldOut) -> dict[str, Any]:
    """The line of observed on predicted; for classes, the share observed by predicted chance."""
    if not held_out.n_classes:
        if not np.ptp(held_out.predicted):
            return {"slope": None, "intercept": None}
        line = stats.linregress(held_out.predicted, held_out.observed)
        return {"slope": line.slope, "intercept": line.intercept}
    if held_out.n_classes == 2:
        chance, happened = held_out.outputs[:, 1], held_out.observed == 1
    else:
        chance = held_out.outputs.max(axis=1)
        happened = held_out.outputs.argmax(axis=1) == held_out.observed
    n_bins = np.clip(len(np.unique(held_out.rows)) // 10, 2, _CALIBRATION_BINS)
    edges = np.quantile(chance, np.arange(1, n_bins) / n_bins)
    bins = np.unique(np.searchsorted(edges, chance), return_inverse=True)[1]
    n = np.bincount(bins)
    return {
        "predicted": (np.bincount(bins, chance) / n).tolist(),
        "observed": (np.bincount(bins, happened) / n).tolist(),
        "n": n.tolist(),
    }


def prediction_margin(held_out: HeldOut) -> float | None:
    """Half the width of a 95% prediction interval, from the held-out errors."""
    if held_out.n_classes:
        return None
    n = len(np.unique(held_out.rows))
    errors = np.abs(held_out.predicted - held_out.observed)
    return float(np.quantile(errors, min(0.95 * (n + 1) / n, 1.0), method="higher"))
