"""Times to an event, and the statistics of them that need no model.

A target is one array of times, negative where the follow-up ended without the event (censored).
Someone censored at a time was still at risk at that time.

With late entry or competing events the array is complex, so that a row's outcome stays one value
through every subset and shuffle. The imaginary part is the time of entry, negative where a
competing event ended the follow-up. Someone is at risk after their entry, or from the start if it
is 0.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import pinv
from scipy.special import xlogy

from bidsfibe.arrays import Bools, Floats, Ints, group_sums

_CENSORED_AT_ZERO = -np.finfo(float).tiny  # -0.0 would lose its sign in a sum.
_PAIRWISE_ROWS = 256
_NEWTON_STEPS = 30
ROUNDING = 1e-13
"""The share of a sum that is lost when late entrants are subtracted from it."""


def signed_times(time: Floats, event: Bools) -> Floats:
    return np.where(event, np.abs(time), np.minimum(-time, _CENSORED_AT_ZERO))


def times_and_events(y: Floats) -> tuple[Floats, Bools]:
    return np.where(y.real == _CENSORED_AT_ZERO, 0.0, np.abs(y.real)), y.real >= 0


def with_entries(y: Floats, entry: Floats, competing: Bools) -> np.ndarray:
    return y + 1j * signed_times(entry, ~competing)


def entries_and_competing(y: Floats) -> tuple[Floats, Bools]:
    return times_and_events(y.imag)[0], y.imag < 0


def count_at_risk(y: Floats, times: Floats) -> Ints:
    time, entry = times_and_events(y)[0], entries_and_competing(y)[0]
    late = np.sort(entry[entry > 0])
    return len(y) - np.sort(time).searchsorted(times) - len(late) + late.searchsorted(times)


class RiskSets(NamedTuple):
    """Who was at risk at each event, with Efron's rule for tied events.

    With rows in `order`, an event's risk set is the first `start` rows, and a `share` of each of
    the events tied with it, which end at `stop`, less the first `waiting` rows of `late`.
    """

    order: Ints
    """Latest time first, and censored rows before the events of their time."""
    late: Ints
    """Positions in `order` of those who entered after time 0, the latest entry first."""
    events: Ints
    """Positions in `order`. The remaining arrays have one entry for each."""
    start: Ints
    stop: Ints
    share: Floats
    waiting: Ints

    @classmethod
    def of(cls, y: Floats) -> Self:
        time, event = times_and_events(y)
        order = np.lexsort((event, -time))
        events = np.flatnonzero(event[order])
        earlier = -time[order[events]]
        first, last = earlier.searchsorted(earlier), earlier.searchsorted(earlier, "right")
        start, stop = events[first], events[last - 1] + 1
        entry = entries_and_competing(y)[0][order]
        late = np.flatnonzero(entry)
        late = late[np.argsort(-entry[late])]
        waiting = (-entry[late]).searchsorted(earlier, "right")
        return cls(order, late, events, start, stop, (events - start + 1) / (stop - start), waiting)

    def totals(self, values: Floats) -> Floats:
        """Sum positive values, given in `order` along the last axis, over each event's risk set."""
        running = np.cumulative_sum(values, axis=-1, include_initial=True)
        totals = running[..., self.start] * (1 - self.share) + running[..., self.stop] * self.share
        if not len(self.late):
            return totals
        absent = np.cumulative_sum(values[..., self.late], axis=-1, include_initial=True)
        return np.maximum(totals - absent[..., self.waiting], ROUNDING * totals)

    def spread(self, steps: Floats) -> Floats:
        """Sum for each row, in `order`, the steps of the events at which it was at risk."""

        def beyond(ends: Ints, amounts: Floats, size: int) -> Floats:
            last = np.cumulative_sum(amounts[..., ::-1], axis=-1, include_initial=True)
            return last[..., len(ends) - np.bincount(ends, minlength=size)[:size].cumsum()]

        n = len(self.order)
        sums = beyond(self.start, steps * (1 - self.share), n)
        sums += beyond(self.stop, steps * self.share, n)
        sums[..., self.late] -= beyond(self.waiting, steps, len(self.late))
        return np.maximum(sums, 0)

    def loss(self, risk: Floats) -> Floats:
        """Return minus Cox's log partial likelihood per row, for risks of shape (..., rows)."""
        risk = risk[..., self.order]
        # The floor keeps a sum above 0 when an outlier's risk is far beyond everyone else's.
        risk = np.maximum(risk - risk.max(-1, keepdims=True), -700)
        terms = np.log(self.totals(np.exp(risk))) - risk[..., self.events]
        return terms.sum(-1) / len(self.order)

    def derivatives(self, risk: Floats, x: Floats, seen: Bools) -> tuple[Floats, Floats, Floats]:
        """Return martingale residuals, the risks' Hessian times x, and x's score residuals."""
        x = x - x.min(axis=1, keepdims=True)  # Risk sets sum positive values.
        hazards, happened = np.exp(risk.clip(-30, 30)) * seen, seen[:, self.events]
        steps = happened / np.maximum(self.totals(hazards), 1e-100)
        means = self.totals(hazards * x) * steps
        martingale = -hazards * self.spread(steps)
        curved = -martingale * x - hazards * self.spread(means * steps)
        scores = -curved
        martingale[:, self.events] += happened
        scores[:, self.events] += happened * x[:, self.events] - means
        return martingale, curved, scores


def hazard_ratios(y: Floats, X: Floats, units: Ints) -> Floats:
    """Return Cox's hazard ratio for each column, and the ends of its 95% interval, as three rows.

    The interval allows for related rows, which share a unit. All are NaN if no ratio is finite.
    """
    sets, slopes = RiskSets.of(y), np.zeros(X.shape[1])
    x, seen = X[sets.order].T, np.ones((1, len(y)), dtype=bool)
    for _ in range(_NEWTON_STEPS):
        martingale, curved, scores = sets.derivatives(slopes @ x, x, seen)
        inverse, rank = pinv(curved @ x.T, atol=1e-6, return_rank=True)
        step = inverse @ x @ martingale[0]
        slopes += step / max(np.abs(step).max(), 1)
        if rank == len(x) and np.abs(step).max() < 1e-6:
            error = np.linalg.norm(group_sums(scores.T @ inverse, units[sets.order]), axis=0)
            return np.exp(slopes + np.outer([0, -1.96, 1.96], error))
    return np.full((3, len(x)), np.nan)


def partial_likelihood(y: Floats, risk: Floats) -> Floats:
    return RiskSets.of(y).loss(risk)


def expected_events(y: Floats, risk: Floats, until: float = np.inf) -> tuple[Floats, float]:
    """Return each row's cumulative hazard while at risk, and that of risk 0 at `until`.

    This is Breslow's estimate with Efron's rule, without which ties make it too low.
    """
    sets, (time, _) = RiskSets.of(y), times_and_events(y)
    hazards, own = np.exp(risk), np.empty(len(y))
    steps = 1 / sets.totals(hazards[sets.order])
    own[sets.order] = sets.spread(steps)
    return own * hazards, float(steps[time[sets.order[sets.events]] <= until].sum())


def cumulative_incidence(y: Floats, risk: Floats, levels: Floats, until: float) -> Floats:
    """Return the chance of the event at some levels of the risk, which is its log hazard.

    The competing event gets a Cox model of its own, with that risk as the one predictor.
    """
    from scipy.optimize import minimize_scalar  # It is slow to import, and searches do not need it.

    (time, _), (entry, competing) = times_and_events(y), entries_and_competing(y)
    own = RiskSets.of(y)
    other = RiskSets.of(with_entries(signed_times(time, competing), entry, competing))
    slope = minimize_scalar(lambda slope: other.loss(slope * risk), bounds=(-3, 3)).x
    times, hazards = np.unique(time), []
    for sets, weight in ((own, 1.0), (other, slope)):
        steps = 1 / sets.totals(np.exp(np.clip(weight * risk[sets.order], -50, 50)))
        at = times.searchsorted(time[sets.order[sets.events]])
        baseline = np.bincount(at, steps, len(times))[times <= until]
        hazards.append(np.outer(np.exp(np.clip(weight * levels, -50, 50)), baseline))
    either = hazards[0] + hazards[1]
    free = np.exp(-np.cumulative_sum(either, axis=1, include_initial=True))
    return np.sum(-np.diff(free) * hazards[0] / np.where(either > 0, either, 1), axis=1)


def concordance(y: Floats, risk: Floats, weights: Floats) -> Floats:
    """Return Harrell's C under each row of `weights`, or NaN if no pair can be compared.

    A pair counts if one had the event while the other was still at risk and did not have it then.
    It is concordant if the first has the higher risk; equal risks count half.
    """
    (time, event), (entry, _) = times_and_events(y), entries_and_competing(y)
    if len(late := np.flatnonzero(entry)):
        # A copy of negative weight, censored at the entry, cancels the pairs from before it.
        time, event = np.append(time, entry[late]), np.pad(event, (0, len(late)))
        risk, weights = np.append(risk, risk[late]), np.hstack([weights, -1.0 * weights[:, late]])
    order = np.lexsort((~event, time))
    time, event, risk = time[order], event[order], risk[order]
    stage = np.cumsum(np.append(False, (np.diff(time) > 0) | np.diff(event)))
    weights = weights.T[order]
    cases = weights * event[:, None]
    later = np.cumulative_sum(weights[::-1], axis=0, include_initial=True)[::-1]
    pairs = np.einsum("id,id->d", cases, later[stage.searchsorted(stage, "right")])
    return _concordant(stage, risk, cases, weights) / np.where(pairs > 1e-9, pairs, np.nan)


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
    """The share still free of the event, from each distinct time of follow-up until the next.

    With competing events, it is 1 less Aalen and Johansen's cumulative incidence.
    """

    times: Floats
    shares: Floats
    """Of shape (3, times): the estimate, and the ends of its 95% log-log interval."""

    @classmethod
    def of(cls, y: Floats) -> Self:
        (time, event), (_, competing) = times_and_events(y), entries_and_competing(y)
        times, step = np.unique(time, return_inverse=True)
        n = np.maximum(count_at_risk(y, times), 1).astype(float)
        own, ended = np.bincount(step, event), np.bincount(step, event | competing)
        before = np.cumulative_prod(1 - ended / n, include_initial=True)[:-1]
        incidence = np.cumsum(before * own / n)

        # The delta method, which without competing events gives Greenwood's formula.
        greenwood = np.divide(ended, n * (n - ended), out=np.zeros(len(n)), where=n > ended)
        cross = before * own / n**2
        variance = (
            incidence**2 * np.cumsum(greenwood)
            - 2 * incidence * np.cumsum(greenwood * incidence + cross)
            + np.cumsum(greenwood * incidence**2 + cross * (2 * incidence + before * (1 - own / n)))
        )
        share = np.where(incidence > 1 - 1e-12, 0, 1 - incidence)
        # The interval is undefined at a share of 0 or 1, where it is given no width.
        scale = np.where((share > 0) & (share < 1), -xlogy(share, share), np.inf)
        width = 1.96 * np.sqrt(np.maximum(variance, 0)) / scale
        return cls(times, share ** np.exp([0 * width, width, -width]))

    def at(self, times: Floats) -> Floats:
        """Return shape (3, times), with NaN past the last follow-up unless nobody was left."""
        steps = self.times.searchsorted(times, "right")
        shares = np.column_stack([np.ones(3), self.shares])[:, steps]
        shares[:, (times > self.times[-1]) & (shares[0] > 0)] = np.nan
        return shares
