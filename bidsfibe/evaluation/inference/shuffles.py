"""Shuffle the target so that only its link to the features is broken."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from bidsfibe.arrays import Floats, Ints
from bidsfibe.data.data import NOT_IMAGING, AnalysisData, Role
from bidsfibe.evaluation.preprocessing.least_squares import curves, residuals, with_intercept
from bidsfibe.notes import note
from bidsfibe.selection.scaling import Scaling

_SHUFFLES = 3000  # sets these random streams apart
_MIN_STRATUM = 4
_KEY_BITS = 32
_ROWS_PER_SLOPE = 10
_MIN_ALIKE, _LIKENESS_COLUMNS = 10, 64


class Places(NamedTuple):
    """A target's rows among the rows of all targets, which lets targets share their shuffles."""

    rows: Ints
    total: int


class Scheme(NamedTuple):
    """What results say of how outcomes were shuffled."""

    scheme: str
    within_sites: bool
    of_residuals: bool


@dataclass(frozen=True, eq=False)
class Shuffler:
    """Exchanges whole groups of one size, within a site and a stratum of the covariates.

    Pairs and matched sets also exchange outcomes within themselves.
    """

    fixed: np.ndarray
    """What the covariates explain of a continuous target, which stays in place (Freedman-Lane)."""
    moving: np.ndarray
    rows: Ints
    """In order of stratum, group and site. The next three arrays follow this order."""
    sizes: Ints
    """Of each group."""
    strata: Ints
    """Of each group."""
    cells: Ints | None
    """Numbers the rows that exchange outcomes within a group, if any do."""
    places: Places
    scheme: Scheme

    @classmethod
    def of(cls, data: AnalysisData, places: Places) -> Self:
        site = np.zeros(len(data.y), dtype=np.intp) if data.site is None else data.site.codes
        strata, moving = _alike_groups(data.units, site), data.y
        is_matched = np.zeros(len(data.y), dtype=bool)
        for groups in strata:
            is_matched[groups] = _are_matched(data.y[groups])
        if data.groups is not None:
            strata = _by_likeness(strata, data.columns(Role.IMAGING).values)
        if (exposure := data.task.exposure(data.y)) is not None:
            strata = [part for one in strata for part in _halve(one, exposure, _MIN_STRATUM)]
        if has_covariates := bool(data.names(*NOT_IMAGING)):
            # The shuffles must retain what these columns say of the outcome, and of its spread.
            # Strata cannot match many columns at once, but can match that one summary.
            numbers = data.task.as_numbers(data.y)
            explained = numbers - residuals(covariate_design(data), numbers)
            moving = data.task.exchangeable(data.y, explained)
            # Fine strata match it closely, but leave more outcomes where they were.
            least = max(_MIN_STRATUM, sum(map(len, strata)) ** 0.5 / 2)
            strata = [part for stratum in strata for part in _halve(stratum, explained, least)]
        rows = np.concatenate([groups.ravel() for groups in strata])
        counts = [len(groups) for groups in strata]
        in_cell = (np.diff(data.units[rows]) == 0) & (np.diff(site[rows]) == 0)
        in_cell &= is_matched[rows[1:]]
        differ = bool((in_cell & (np.diff(data.y[rows]) != 0)).any())
        fixed = data.y - moving
        scheme = note(
            "shuffle_scheme",
            grouped=data.groups is not None,
            within_groups=differ,
            within_sites=data.site is not None,
            of_residuals=fixed.any(),
            matched=has_covariates,
        )
        return cls(
            fixed=fixed,
            moving=moving,
            rows=rows,
            sizes=np.repeat([groups.shape[1] for groups in strata], counts),
            strata=np.repeat(np.arange(len(strata)), counts),
            cells=np.cumsum(np.append(False, ~in_cell)) if differ else None,
            places=places,
            scheme=Scheme(str(scheme), data.site is not None, bool(fixed.any())),
        )

    def donors(self, seed: int, batch: int, size: int) -> Ints:
        """Return the row from which each row takes its outcome, with a line for each shuffle."""
        rng, places = np.random.default_rng([seed, _SHUFFLES, batch]), self.places.rows[self.rows]

        def permutations(positions: Ints, strata: Ints) -> Ints:
            keys = rng.integers(2**_KEY_BITS, size=(size, self.places.total), dtype=np.uint32)
            return _permutations(keys.take(places[positions], axis=1), strata)

        starts = np.cumsum(self.sizes) - self.sizes
        donors = permutations(starts, self.strata)
        if len(starts) < len(self.rows):
            group = np.repeat(np.arange(len(starts)), self.sizes)
            donors = starts[donors].take(group, axis=1) + np.arange(len(group)) - starts[group]
        if self.cells is not None:
            within = permutations(np.arange(len(self.rows)), self.cells)
            donors = np.take_along_axis(within, donors, axis=1)
        return self.rows[donors.take(np.argsort(self.rows), axis=1)]

    def batches(self, seed: int, n_shuffles: int) -> Iterator[Ints]:
        """Yield the donors of the real outcome, and then those of its shuffles."""
        yield np.arange(len(self.rows))[None]
        size = int(np.clip(10**7 // self.places.total, 1, 250))
        for batch, start in enumerate(range(0, n_shuffles, size)):
            yield self.donors(seed, batch, size)[: n_shuffles - start]

    def shuffled(self, seed: int, index: int) -> np.ndarray:
        return self.fixed + self.moving[self.donors(seed, index, 1)[0]]


def shared_places(ids: list[pd.Index]) -> list[Places]:
    if len(ids) == 1:
        return [Places(np.arange(len(ids[0])), len(ids[0]))]
    everyone = ids[0].append(ids[1:]).unique()
    return [Places(everyone.get_indexer(own), len(everyone)) for own in ids]


def covariate_design(data: AnalysisData) -> Floats:
    """Return an intercept, the sites, and all columns but imaging, with terms for their curves."""
    covariates = data.columns(*NOT_IMAGING).values
    covariates = Scaling.fit(covariates).apply(covariates)
    sites, site = [], np.empty(0) if data.site is None else data.site.codes
    for code in np.unique(site):
        sites.append(here := (site == code)[:, None])
        # Age acts more steeply in a site of children than in one of adults.
        if here.sum() >= _ROWS_PER_SLOPE * covariates.shape[1]:
            sites.append(here * covariates)
    terms = np.column_stack([covariates, curves(covariates)])
    if data.groups is not None:  # In matched pairs, a covariate acts within pairs and not between.
        terms = np.column_stack([terms, pd.DataFrame(terms).groupby(data.groups).transform("mean")])
    return with_intercept(np.column_stack([terms, *sites]))


def _permutations(keys: np.ndarray, strata: Ints) -> Ints:
    """Return uniform permutations within rising strata, which change little if a few are absent.

    Positions in the order of their keys are cut into cycles at each new highest one (Foata's
    bijection). So nearly each draws from the next by key, whichever others are missing.
    """
    # Sorting stratum, key and position as one integer is several times faster than argsort.
    position_bits = len(strata).bit_length()
    key_bits = min(_KEY_BITS, 63 - position_bits - int(strata[-1]).bit_length())
    order = (keys >> (_KEY_BITS - key_bits)).astype(np.int64) << position_bits
    order += (strata << (key_bits + position_bits)) + np.arange(len(strata))
    order.sort(axis=1)
    order &= (1 << position_bits) - 1
    donors = np.maximum.accumulate(order, axis=1)
    np.minimum(donors[:, :-1], order[:, 1:], out=donors[:, :-1])
    found = np.empty_like(order)
    found.ravel()[(order + len(strata) * np.arange(len(order))[:, None]).ravel()] = donors.ravel()
    return found


def _alike_groups(groups: Ints, site: Ints) -> list[Ints]:
    """Sort groups by the sites of their rows, and so by size. Each stratum has a line a group."""
    order = np.lexsort((site, groups))
    alike: dict[bytes, list[Ints]] = {}
    for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        alike.setdefault(site[rows].tobytes(), []).append(rows)
    return [np.array(members) for members in alike.values()]


def _are_matched(outcomes: np.ndarray) -> bool:
    """Say whether groups, one a line, are pairs or mostly hold the same outcomes.

    In other groups the rows are not exchangeable: twins, or neighbouring visits, are more alike.
    """
    if outcomes.shape[1] <= 2:
        return True
    counts = np.unique(np.sort(outcomes), axis=0, return_counts=True)[1]
    return bool(counts.max() > max(len(outcomes) / 2, 1))


def _by_likeness(strata: list[Ints], X: Floats) -> list[Ints]:
    """Part groups whose features are very alike from the others, as identical from other twins."""
    if not X.size:
        return strata
    X = X[:, :: 1 + X.shape[1] // _LIKENESS_COLUMNS]
    X, spread, parts = Scaling.fit(X).apply(X), np.zeros((len(X), 1)), []
    for groups in strata:
        spread[groups, 0] = X[groups].var(axis=1).mean(axis=1, keepdims=True)
        parts += _halve(groups, spread, max(_MIN_ALIKE, len(groups) // 4))
    return parts


def _halve(groups: Ints, matched: Floats, least: float) -> list[Ints]:
    """Cut at the median of the most varied column, again and again. Ties stay together."""
    values = matched[groups].mean(axis=1).round(9)
    for column in values.T[np.argsort(-values.var(axis=0), kind="stable")]:
        cuts = (column <= np.median(column), column < np.median(column))
        low = min(cuts, key=lambda cut: abs(cut.mean() - 0.5))
        if least <= low.sum() <= len(low) - least:
            return _halve(groups[low], matched, least) + _halve(groups[~low], matched, least)
    return [groups]
