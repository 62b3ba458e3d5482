"""Intervals for held-out scores, and tests between pipelines that share their folds.

An interval is for the score that the model fitted to all rows would have on new people. A bootstrap
of the held-out predictions misses two things: the splits' models share training rows, and the final
model has more of them. Both grow with the models' disagreement, which is measured on probe rows.
"""

from dataclasses import dataclass, field, replace
from math import exp, isfinite, sqrt

import numpy as np
from scipy import stats

from bidsfibe.arrays import Floats, Ints
from bidsfibe.models.metrics import METRICS, Metric
from bidsfibe.results.records import Gain, Interval
from bidsfibe.tasks.base import HeldOut, Scores

_Z = 1.96
_BOOTSTRAP = 2000
_PROBE_ROWS = 256
# Resamples give only a mean and a variance, so a large study makes do with fewer.
_MOST_RESAMPLES, _FEWEST_RESAMPLES, _TOTAL_WEIGHTS = 1000, 200, 2_000_000
_WEIGHTS_AT_ONCE = 1_100_000
_RESAMPLES_FOR_EACH_NOISE_DRAW = 100


@dataclass(frozen=True, eq=False)
class Scored:
    held_out: HeldOut
    performance: dict[str, float]
    resampled: Scores = field(default_factory=dict)
    n_cases: int = 0
    """How many participants or groups limit the precision: all, the rarest class, or the events."""
    n_train: float = np.inf
    """The mean size of a training set. It is infinite for a new cohort, whose model is fixed."""
    probes: Floats | None = None
    """With several splits, their outputs for the same rows, of shape (splits, rows, outputs)."""
    learning: dict[str, float] = field(default_factory=dict)
    """How much better each score may be after training on all rows."""

    @property
    def statistic(self) -> float:
        return self.performance[self.held_out.task.statistic]

    def intervals(self) -> dict[str, Interval]:
        return {name: self._interval(name) for name in self.resampled}

    def gain_over(self, other: "Scored") -> Gain:
        """Both saw the same resamples, so the interval is paired."""
        name, gain = self.held_out.task.statistic, self.statistic - other.statistic
        probes = None if self.probes is None or other.probes is None else self.probes - other.probes
        differences = self.resampled[name] - other.resampled[name]
        centre, error = self._centre_and_error(name, gain, differences, probes)
        if not isfinite(error):
            return Gain(gain, None)
        low = centre - _Z * error - other.learning.get(name, 0.0)
        high = centre + _Z * error + self.learning.get(name, 0.0)
        return Gain(gain, [min(low, gain), max(high, gain)])

    def _interval(self, name: str) -> Interval:
        metric, value = METRICS[self.held_out.task.scores[name].metric], self.performance[name]
        centre, error = self._centre_and_error(name, value, self.resampled[name], self.probes)
        if not isfinite(error):
            return None
        low, high = _within_range(metric, centre, error, self.n_cases)
        learning = self.learning.get(name, 0.0)
        if metric.is_loss:
            low = max(low - learning, 0.0)
        else:
            high = min(high + learning, 1.0)
        return [min(low, value), max(high, value)]

    def _centre_and_error(
        self, name: str, value: float, resampled: Floats, probes: Floats | None
    ) -> tuple[float, float]:
        """Return the value less its bootstrap bias, and its standard error; NaN if undefined."""
        defined = resampled[np.isfinite(resampled)]
        if 2 * len(defined) < len(resampled) or not isfinite(value):
            return np.nan, np.nan
        # A bootstrap of n cases has (n - 1) / n of the variance, which matters within small folds.
        n: float = self.n_cases
        if self.held_out.task.scores[name].by_fold:
            n *= self._n_test / self.held_out.n_rows
        variance = defined.var() / (1 - 1 / max(n, 2))
        # Nadeau and Bengio's factor, applied to the share of the predictions that is noise.
        variance *= 1 + self.held_out.n_rows / self.n_train * self._noise_share(probes)
        return 2 * value - float(defined.mean()), sqrt(variance)

    def _noise_share(self, probes: Floats | None) -> float:
        """Estimate by jackknife the share of the outputs' variance due to the training set."""
        if probes is None or not (total := probes.var(axis=(0, 1)).sum()):
            return 1.0
        disagreement = probes.var(axis=0, ddof=1).mean(axis=0).sum()
        return min(self.n_train / self._n_test * disagreement / total, 1.0)

    @property
    def _n_test(self) -> float:
        return len(self.held_out.rows) / len(np.unique(self.held_out.split))


def probe_rows(tested: Ints) -> Ints:
    """Choose the rows that every split's model predicts. Their outcomes are never read."""
    rows = np.unique(tested)
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), _PROBE_ROWS)).astype(np.intp)]


def score(
    held_out: HeldOut, units: Ints, seed: int, n_train: float = np.inf, probes: Floats | None = None
) -> Scored:
    """Score the predictions, and again under a Bayesian bootstrap of participants or families."""
    rng, n = np.random.default_rng([seed, _BOOTSTRAP]), len(held_out.rows)
    present, unit = np.unique(units[held_out.rows], return_inverse=True)
    n_resamples = min(max(_TOTAL_WEIGHTS // n, _FEWEST_RESAMPLES), _MOST_RESAMPLES)
    batches = [
        held_out.scores(rng.standard_exponential((len(batch), len(present))).take(unit, axis=1))
        for batch in np.array_split(
            range(n_resamples), min(1 + n * n_resamples // _WEIGHTS_AT_ONCE, n_resamples)
        )
    ]
    scored = Scored(
        held_out,
        held_out.performance(),
        resampled={name: np.concatenate([one[name] for one in batches]) for name in batches[0]},
        n_cases=len(np.unique(unit[held_out.compared_cases()])),
        n_train=n_train,
    )
    if probes is None or len(probes) < 2:
        return scored
    n_draws = n_resamples // _RESAMPLES_FOR_EACH_NOISE_DRAW
    return replace(scored, probes=probes, learning=_learning(held_out, probes, n_draws, rng))


def _learning(
    held_out: HeldOut, probes: Floats, n_draws: int, rng: np.random.Generator
) -> dict[str, float]:
    """Estimate how much each score gains when the model trains on all rows.

    That removes about as much noise as averaging the splits' models would. Adding as much again
    to the held-out predictions shows what it costs. Both signs are tried, so chance cancels.
    """
    deviations = (probes - probes.mean(axis=0)).reshape(-1, probes.shape[-1])
    draws = rng.choice(deviations, (n_draws, len(held_out.rows)))
    noise = np.concatenate([np.zeros_like(draws[:1]), draws, -draws])
    scores = np.array([*held_out.scores_of(held_out.outputs + noise).values()])
    costs = np.nan_to_num(scores[:, 0] - scores[:, 1:].mean(axis=1))
    return {
        name: max(float(-cost if METRICS[score.metric].is_loss else cost), 0.0)
        for (name, score), cost in zip(held_out.wanted_scores.items(), costs, strict=True)
    }


def _within_range(metric: Metric, centre: float, error: float, n_cases: int) -> list[float]:
    """Return ends that lean away from the limits of the metric, near which it varies less."""
    if metric.is_loss:
        return _on_log_scale(centre, error)
    if not isfinite(metric.lowest):
        return [1 - end for end in reversed(_on_log_scale(1 - centre, error))]
    span = 1 - metric.lowest
    share = min(max((centre - metric.lowest) / span, 0.0), 1.0)
    # Wilson's interval, for as many trials as would give this error. A perfect score has no error.
    spread = share * (1 - share)
    weight = _Z**2 * ((error / span) ** 2 / spread if spread > 1e-9 else 1 / max(n_cases, 1))
    middle, half = share + weight / 2, sqrt(weight * spread + weight**2 / 4)
    return [metric.lowest + span * max(middle + sign * half, 0) / (1 + weight) for sign in (-1, 1)]


def _on_log_scale(centre: float, error: float) -> list[float]:
    centre = max(centre, error)
    ratio = exp(_Z * error / centre) if centre else 1.0
    return [centre / ratio, centre * ratio]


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
