"""Which features the posterior confirms, singly or in small sets, at a known false share."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import ndtr

from bidsfibe.arrays import Bools, Floats, Ints, take_columns
from bidsfibe.data.encoding import EncodedTable
from bidsfibe.selection.curved import Taming
from bidsfibe.selection.posterior.sampler import Effort, Posterior
from bidsfibe.selection.posterior.spectrum import Relatives, Spectrum
from bidsfibe.selection.scaling import Scaling, imputed
from bidsfibe.selection.search import Selection
from bidsfibe.tasks.base import Task

FALSE_SHARE = 0.1
"""The most that the claims' mean doubt may be, where doubt is 1 - certainty."""
MAX_DOUBT = 0.3
MAX_SET_SIZE = 3
MIN_SET_CORRELATION = 0.3
# The background gives a sign even to a feature that has no effect at all. So where a feature has
# no strong effect, the chance of the other sign counts this many times over.
_BACKGROUND_PENALTY = 5
_MIN_MEMBER_GAIN = 0.03
"""The least that a member must add to its set's certainty."""
_ROWS_LEFT_OUT = 2
_MIN_Z_WITHOUT_THEM = 2

_EFFORT = Effort(candidates=1000, chains=4, burn_in=250, draws=250, thin=6)
_LONGER = 5
"""Chains that disagree are run again, this many times as long."""
_MAX_STANDARD_ERROR = 0.075
"""Of any feature's certainty, between chains that agree."""


class Claim(NamedTuple):
    """At least one of `columns` has an effect on `outcome`, in its direction."""

    outcome: int
    columns: list[int]
    directions: list[int]
    certainty: float
    effects: Floats
    """For each column, the posterior mean and the ends of the 95% interval."""


class _Proposal(NamedTuple):
    doubt: float
    outcome: int
    members: list[int]


@dataclass(frozen=True, eq=False)
class _Evidence:
    """About the candidates for one outcome."""

    posterior: Posterior
    directions: Ints
    doubts: Floats
    """The chance that a candidate has no effect in its direction, with a row for each state."""
    mean: Floats
    """The effect of every feature, candidate or not."""
    residual: Floats

    @classmethod
    def of(cls, posterior: Posterior, y: Floats) -> Self:
        mean, spread = posterior.effects()
        positive = ndtr(mean / np.maximum(spread, 1e-100))
        directions = np.where(positive.mean(axis=0) > 0.5, 1, -1)
        wrong = np.where(directions > 0, 1 - positive, positive)
        wrong[posterior.states.strong == 0] *= _BACKGROUND_PENALTY
        spectrum, mean = posterior.spectrum, posterior.mean()
        residual = spectrum.adjust(y) - spectrum.X @ mean
        return cls(posterior, directions, np.minimum(wrong, 1), mean, residual)

    def chains_agree(self) -> bool:
        by_chain = self.doubts.reshape(_EFFORT.chains, -1, self.doubts.shape[1]).mean(axis=1)
        standard_errors = by_chain.std(axis=0, ddof=1) / np.sqrt(_EFFORT.chains)
        return bool(standard_errors.max() <= _MAX_STANDARD_ERROR)

    def doubt(self, members: list[int]) -> Floats:
        return self.doubts[:, members].min(axis=1)

    def holds(self, members: list[int]) -> bool:
        """Whether a claim is certain enough, and rests on more than a few rows.

        The model assumes normal noise, so one row that is extreme in both a feature and the outcome
        would convince it. So the effect must still show without the rows that most support it.
        """
        if self.doubt(members).mean() > MAX_DOUBT:
            return False
        columns = self.posterior.candidates[members]
        fitted = self.posterior.spectrum.X[:, columns] @ self.mean[columns]
        products = fitted * (self.residual + fitted)
        rest = np.argsort(products)[:-_ROWS_LEFT_OUT]
        error = np.linalg.norm(fitted[rest]) * self.residual.std()
        return bool(products[rest].sum() > _MIN_Z_WITHOUT_THEM * error)

    def sets(self, singles: list[int]) -> list[list[int]]:
        """Grow disjoint sets of correlated candidates, starting from the least doubtful."""
        doubts = self.doubts.mean(axis=0)
        free = doubts < 1 - _MIN_MEMBER_GAIN
        free[singles] = False
        sets = []
        for lead in np.argsort(doubts, kind="stable").tolist():
            if free[lead] and doubts[lead] < 1 - (1 - MAX_DOUBT) / MAX_SET_SIZE:
                members = self._grown([lead], free)
                if len(members) > 1 and self.holds(members):
                    free[members] = False
                    sets.append(members)
        return sets

    def _grown(self, members: list[int], free: Bools) -> list[int]:
        doubt = self.doubt(members)
        if len(members) == MAX_SET_SIZE or doubt.mean() <= FALSE_SHARE:
            return members
        others = np.setdiff1d(np.flatnonzero(free), members)
        alike = (self._unit(members).T @ self._unit(others)).min(axis=0) >= MIN_SET_CORRELATION
        others = others[alike]
        gains = np.maximum(doubt[:, None] - self.doubts[:, others], 0).mean(axis=0)
        if gains.max(initial=0) < _MIN_MEMBER_GAIN:
            return members
        return self._grown([*members, int(others[gains.argmax()])], free)

    def _unit(self, members: list[int] | Ints) -> Floats:
        """Return the members' columns at length 1, turned so that their effects are positive."""
        columns = self.posterior.rotated[:, members]
        return columns * self.directions[members] / np.linalg.norm(columns, axis=0)


def confirmed_claims(spectrum: Spectrum, outcomes: Floats, seed: int) -> tuple[list[Claim], bool]:
    """Return the claims about all outcomes (columns), singles first, and whether chains agreed."""
    longer = _EFFORT._replace(burn_in=_EFFORT.burn_in * _LONGER, thin=_EFFORT.thin * _LONGER)
    for effort in (_EFFORT, longer):
        posteriors = (Posterior.sample(spectrum, y, effort, seed) for y in outcomes.T)
        evidence = {k: _Evidence.of(p, outcomes[:, k]) for k, p in enumerate(posteriors) if p}
        agreed = all(found.chains_agree() for found in evidence.values())
        if agreed:
            break
    return _described(_accepted(evidence), evidence, seed), agreed


def _accepted(evidence: dict[int, _Evidence]) -> list[_Proposal]:
    """Take single features first, so that the false share holds with or without the sets."""
    singles = _extended(
        [],
        [
            _Proposal(float(doubt), outcome, [member])
            for outcome, found in evidence.items()
            for member, doubt in enumerate(found.doubts.mean(axis=0))
            if found.holds([member])
        ],
    )
    sets = [
        _Proposal(float(found.doubt(members).mean()), outcome, members)
        for outcome, found in evidence.items()
        for members in found.sets([s.members[0] for s in singles if s.outcome == outcome])
    ]
    return _extended(singles, sets)


def _extended(accepted: list[_Proposal], proposals: list[_Proposal]) -> list[_Proposal]:
    accepted, total = list(accepted), sum(proposal.doubt for proposal in accepted)
    for proposal in sorted(proposals):
        total += proposal.doubt
        if total > FALSE_SHARE * (len(accepted) + 1):
            break
        accepted.append(proposal)
    return accepted


def _described(accepted: list[_Proposal], evidence: dict[int, _Evidence], seed: int) -> list[Claim]:
    rng = np.random.default_rng(seed)
    claims = []
    for doubt, outcome, members in accepted:
        found = evidence[outcome]
        mean, spread = found.posterior.effects(members)
        interval = np.quantile(rng.normal(mean, spread), [0.025, 0.975], axis=0)
        columns, directions = found.posterior.candidates[members], found.directions[members]
        effects = np.column_stack([mean.mean(axis=0), *interval])
        claims.append(Claim(outcome, columns.tolist(), directions.tolist(), 1 - doubt, effects))
    return claims


_TYPES = {
    "feature": object,
    "direction": int,
    "certainty": float,
    "effect": float,
    "effect_low": float,
    "effect_high": float,
    "set": "Int64",
    "class": object,
    "level": object,
}


class Confirmed(NamedTuple):
    table: pd.DataFrame
    """Single features and then sets, the most certain first."""
    chains_agree: bool
    features: list[int]
    """The positions of the features that the table names, in its order."""

    def added_to(self, selection: Selection, limit: int | None) -> Selection:
        """Put at most `limit` of the features first in a selection, weighted by certainty."""
        certainty = self.table.groupby("feature", sort=False)["certainty"].max()
        chosen = self.features[:limit]
        return replace(
            selection,
            selected=[*chosen, *selection.selected],
            weights=dict(zip(self.features, certainty, strict=True)),
            cap_hit=len(chosen) < len(self.features),
        )


def confirm_features(
    X: EncodedTable,
    candidates: Bools,
    covariates: Floats,
    task: Task,
    y: np.ndarray,
    groups: Ints | None,
    seed: int,
) -> Confirmed:
    """Confirm some of the `candidates`. The other features and `covariates` are not penalised.

    To spare memory, the values of X are overwritten.
    """
    is_candidate = candidates[X.owners]
    place = np.arange(len(X.owners)) - np.searchsorted(X.owners, X.owners)
    # Of two levels, the first says nothing that the second does not.
    redundant = (np.bincount(X.owners)[X.owners] == 2) & (place == 0)
    columns = np.flatnonzero(is_candidate & ~redundant)
    Taming.fit(X.values, is_candidate).apply(X.values, in_place=True)
    values = np.column_stack([X.values, covariates]) if covariates.size else X.values
    values = imputed(values, in_place=True)
    unpenalised = np.delete(values, np.flatnonzero(is_candidate), axis=1)
    outcomes = task.as_numbers(y)
    outcomes = Scaling.fit(outcomes).apply(outcomes)
    relatives = Relatives.of(groups, outcomes, unpenalised)
    values = take_columns(values, columns)
    spectrum = Spectrum.of(values, unpenalised, relatives, in_place=True)
    claims, agreed = confirmed_claims(spectrum, outcomes, seed)

    rows, features, n_sets = [], [], 0
    for claim in claims:
        n_sets += len(claim.columns) > 1
        number = n_sets if len(claim.columns) > 1 else None
        about = task.number_names[claim.outcome] if task.number_names else None
        members = zip(columns[claim.columns], claim.directions, claim.effects, strict=True)
        for column, direction, effects in members:
            features.append(int(X.owners[column]))
            name = X.names[features[-1]]
            level = X.levels[name][place[column]] if name in X.levels else None
            rows.append((name, direction, claim.certainty, *effects, number, about, level))
    table = pd.DataFrame(rows, columns=list(_TYPES), dtype=object).astype(_TYPES)
    needed = {"class": task.number_names, "level": X.categorical[candidates].any()}
    table = table.drop(columns=[name for name, is_needed in needed.items() if not is_needed])
    return Confirmed(table, agreed, list(dict.fromkeys(features)))
