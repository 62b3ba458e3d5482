"""Shuffle the target so that only its link to the features is broken."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from bidsfibe.arrays import Floats, Ints
from bidsfibe.data.data import NOT_IMAGING, AnalysisData
from bidsfibe.evaluation.preprocessing.least_squares import curves, residuals, with_intercept
from bidsfibe.notes import note
from bidsfibe.selection.scaling import Scaling

_SHUFFLES = 3000
_MIN_STRATUM = 4


@dataclass(frozen=True, eq=False)
class Shuffler:
    """Exchanges whole units of one size, within a site and, for classes, a stratum of confounds."""

    fixed: np.ndarray
    """What the confounds explain of a continuous target, which stays in place (Freedman-Lane)."""
    moving: np.ndarray
    strata: list[Ints]
    """Each holds the rows of exchangeable units, one unit a line."""
    positions: Ints
    """Each row's place among the rows of all targets, which lets targets share their shuffles."""
    scheme: str

    @classmethod
    def of(cls, data: AnalysisData, positions: Ints) -> Self:
        nuisance = data.columns(*NOT_IMAGING).values
        nuisance = Scaling.fit(nuisance).apply(nuisance)
        site = np.zeros(len(data.y), dtype=np.intp) if data.site is None else data.site.codes
        strata, moving = _alike_units(data.units, site), data.y
        matched = nuisance
        if nuisance.size:
            # The shuffles must retain all that these columns say of the outcome. Strata cannot
            # match many columns at once, but can match that one summary.
            numbers = data.task.as_numbers(data.y)
            explained = numbers - residuals(_design(nuisance, site), numbers)
            moving, matched = data.task.exchangeable(data.y, explained)
            # Fine strata match it closely, but leave more labels where they were.
            least = max(_MIN_STRATUM, sum(map(len, strata)) ** 0.5 / 2)
            strata = [part for stratum in strata for part in _halve(stratum, matched, least)]
        scheme = note(
            "shuffle_scheme",
            grouped=data.groups is not None,
            within_sites=data.site is not None,
            of_residuals=nuisance.size and not matched.size,
            matched=matched.size,
        )
        return cls(data.y - moving, moving, strata, positions, scheme)

    @property
    def movable_share(self) -> float:
        return sum(units.size for units in self.strata if len(units) > 1) / len(self.moving)

    def shuffled(self, seed: int, index: int) -> np.ndarray:
        rng = np.random.default_rng([seed, _SHUFFLES, index])
        keys = rng.random(self.positions.max() + 1)[self.positions]
        donor = np.arange(len(keys))
        for units in self.strata:
            donor[units] = units[_permutation(keys[units[:, 0]])]
        return self.fixed + self.moving[donor]


def shared_positions(ids: list[pd.Index]) -> list[Ints]:
    """Give each target's rows their places among the rows of all targets."""
    if len(ids) == 1:
        return [np.arange(len(ids[0]))]
    everyone = ids[0].append(ids[1:]).unique()
    return [everyone.get_indexer(own) for own in ids]


def _design(nuisance: Floats, site: Ints) -> Floats:
    return with_intercept(
        np.column_stack([nuisance, curves(nuisance), site[:, None] == np.unique(site)])
    )


def _permutation(keys: Floats) -> Ints:
    """A uniform permutation that changes little when a few units are absent.

    Units in the order of their keys are cut into cycles at each new lowest position (Foata's
    bijection). So nearly every unit draws from the next by key, whichever others are missing.
    """
    order = np.argsort(keys)
    lowest = np.minimum.accumulate(order)
    ends_cycle = np.append(lowest[1:] < lowest[:-1], True)
    donors = np.empty_like(order)
    donors[order] = np.where(ends_cycle, lowest, np.roll(order, -1))
    return donors


def _alike_units(units: Ints, site: Ints) -> list[Ints]:
    """Sort units by the sites of their rows, which also sorts them by size."""
    order = np.lexsort((site, units))
    alike: dict[bytes, list[Ints]] = {}
    for rows in np.split(order, np.flatnonzero(np.diff(units[order])) + 1):
        alike.setdefault(site[rows].tobytes(), []).append(rows)
    return [np.array(members) for members in alike.values()]


def _halve(units: Ints, nuisance: Floats, least: float) -> list[Ints]:
    """Cut at the median of the most varied confound, again and again. Ties stay together."""
    values = nuisance[units].mean(axis=1)
    for column in values.T[np.argsort(-values.var(axis=0), kind="stable")]:
        cuts = (column <= np.median(column), column < np.median(column))
        low = min(cuts, key=lambda cut: abs(cut.mean() - 0.5))
        if least <= low.sum() <= len(low) - least:
            return _halve(units[low], nuisance, least) + _halve(units[~low], nuisance, least)
    return [units]
