"""Times to an event, and the statistics of them that need no model.

A target is one array of times, negative where the follow-up ended without the event (censored).
Someone censored at a time was still at risk at that time.
"""

import warnings
from typing import NamedTuple, Self

import numpy as np

from bidsfibe.arrays import Bools, Floats, Ints

_CENSORED_AT_ZERO = -np.finfo(float).tiny  # -0.0 would lose its sign in a sum.
_PAIRWISE_ROWS = 256


def signed_times(time: Floats, event: Bools) -> Floats:
    return np.where(event, np.abs(time), np.minimum(-time, _CENSORED_AT_ZERO))


def times_and_events(y: Floats) -> tuple[Floats, Bools]:
    return np.where(y == _CENSORED_AT_ZERO, 0.0, np.abs(y)), y >= 0


class RiskSets(NamedTuple):
    """Who was at risk at each event, with Efron's rule for tied events.

    With rows in `order`, an event's risk set is the first `start` rows, and a `share` of each of
    the events tied with it, which end at `stop`.
    """

    order: Ints
    """Latest time first, and censored rows before the events of their time."""
    events: Ints
    """Positions in `order`. The remaining arrays have one entry for each."""
    start: Ints
    stop: Ints
    share: Floats

    @classmethod
    def of(cls, y: Floats) -> Self:
        time, event = times_and_events(y)
        order = np.lexsort((event, -time))
        events = np.flatnonzero(event[order])
        earlier = -time[order[events]]
        first, last = earlier.searchsorted(earlier), earlier.searchsorted(earlier, "right")
        start, stop = events[first], events[last - 1] + 1
        return cls(order, events, start, stop, (events - start + 1) / (stop - start))

    def totals(self, values: Floats) -> Floats:
        """Sum values, given in `order` along the last axis, over each event's risk set."""
        running = np.cumulative_sum(values, axis=-1, include_initial=True)
        return running[..., self.start] * (1 - self.share) + running[..., self.stop] * self.share

    def loss(self, risk: Floats) -> Floats:
        """Return minus Cox's log partial likelihood per row, for risks of shape (..., rows)."""
        risk = risk[..., self.order]
        # The floor keeps a sum above 0 when an outlier's risk is far beyond everyone else's.
        risk = np.maximum(risk - risk.max(-1, keepdims=True), -700)
        terms = np.log(self.totals(np.exp(risk))) - risk[..., self.events]
        return terms.sum(-1) / len(self.order)


def partial_likelihood(y: Floats, risk: Floats) -> Floats:
    return RiskSets.of(y).loss(risk)


def expected_events(y: Floats, risk: Floats, until: float = np.inf) -> tuple[Floats, float]:
    """Return each row's cumulative hazard at its own time, and that of risk 0 at `until`.

    This is Breslow's estimate.
    """
    sets, (time, _) = RiskSets.of(y), times_and_events(y)
    hazards = np.exp(risk)
    steps = 1 / np.cumsum(hazards[sets.order])[sets.stop - 1][::-1]
    baseline = np.cumulative_sum(steps, include_initial=True)
    event_times = time[sets.order[sets.events]][::-1]
    own, horizon = (baseline[event_times.searchsorted(t, "right")] for t in (time, until))
    return own * hazards, float(horizon)


def concordance(y: Floats, risk: Floats, weights: Floats) -> Floats:
    """Return Harrell's C under each row of `weights`, or NaN if no pair can be compared.

    A pair counts if one had the event while the other was still at risk and did not have it then.
    It is concordant if the first has the higher risk; equal risks count half.
    """
    time, event = times_and_events(y)
    order = np.lexsort((~event, time))
    time, event, risk = time[order], event[order], risk[order]
    stage = np.cumsum(np.append(False, (np.diff(time) > 0) | np.diff(event)))
    weights = weights.T[order]
    cases = weights * event[:, None]
    later = np.cumulative_sum(weights[::-1], axis=0, include_initial=True)[::-1]
    pairs = np.einsum("id,id->d", cases, later[stage.searchsorted(stage, "right")])
    return _concordant(stage, risk, cases, weights) / np.where(pairs > 0, pairs, np.nan)


def _concordant(stage: Ints, risk: Floats, cases: Floats, weights: Floats) -> Floats:
    """Weigh the concordant pairs within each half of the rows, and then between the halves."""
    if len(stage) <= _PAIRWISE_ROWS:
        wins = (1 + np.sign(risk[:, None] - risk)) / 2 * (stage[:, None] < stage)
        return np.einsum("id,id->d", cases, wins @ weights)
    cuts = np.flatnonzero(np.diff(stage)) + 1
    if not len(cuts):
        return np.zeros(weights.shape[1])
    cut = cuts[np.abs(cuts - len(stage) // 2).argmin()]
    order = cut + np.argsort(risk[cut:])
    below = np.cumulative_sum(weights[order], axis=0, include_initial=True)
    first, last = (risk[order].searchsorted(risk[:cut], side) for side in ("left", "right"))
    between = np.einsum("id,id->d", cases[:cut], below[first] + below[last]) / 2
    halves = (slice(cut), slice(cut, None))
    return between + sum(_concordant(stage[h], risk[h], cases[h], weights[h]) for h in halves)


class KaplanMeier(NamedTuple):
    """The share still free of the event, from each distinct time of follow-up until the next."""

    times: Floats
    shares: Floats
    """Of shape (3, times): the estimate, and the ends of its 95% log-log interval."""

    @classmethod
    def of(cls, y: Floats) -> Self:
        from scipy import stats  # It is slow to import, and searches do not need it.

        time, event = times_and_events(y)
        curve = stats.ecdf(stats.CensoredData.right_censored(time, ~event)).sf
        level = 1 - 2 * stats.norm.sf(1.96)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            interval = curve.confidence_interval(level, method="log-log")
        shares = np.array([end.probabilities for end in (curve, interval.low, interval.high)])
        # The interval is undefined at a share of 0 or 1, where it is given no width.
        return cls(curve.quantiles, np.where(np.isnan(shares), shares[0], shares))

    def at(self, times: Floats) -> Floats:
        """Return shape (3, times), with NaN past the last follow-up unless nobody was left."""
        steps = self.times.searchsorted(times, "right")
        shares = np.column_stack([np.ones(3), self.shares])[:, steps]
        shares[:, (times > self.times[-1]) & (shares[0] > 0)] = np.nan
        return shares
