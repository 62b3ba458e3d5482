"""How unusual a brain measure is for a person's age, sex, head size and site.

After a power transform, a measure's mean and log variance are ridge regressions that all measures
solve together. Quantiles of the leave-one-out residuals then correct for skew and heavy tails.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import stats

from bidsfibe.arrays import Bools, Floats, Ints
from bidsfibe.data.data import AnalysisData
from bidsfibe.evaluation.preprocessing.sites import MIN_ADAPT_ROWS
from bidsfibe.evaluation.preprocessing.steps import MIN_SITE_ROWS
from bidsfibe.features import GLOBAL, HEAD_SIZE, NOT_APPLICABLE, Feature
from bidsfibe.notes import note
from bidsfibe.saved_model.training_cohort import InputRange
from bidsfibe.tables.cells import category_key, fold
from bidsfibe.tasks.classification import control_class

AGE, SEX, HEAD = "age", "sex", "head size"
_MIN_PEOPLE = 20
_KNOWN_SHARE = 0.8  # of the people, for a covariate to be allowed for
_REACH = {AGE: 1.0, HEAD: 4.0}  # standard deviations beyond the training range
_POWERS = (1.0, 0.5, 0.0)
_SMALLEST = 1e-3  # times the mean, for a root or a logarithm
_Z = np.array([-1.96, -1.0, 0.0, 1.0, 1.96])
_STEPS = 8
_MAX_SQUARE = 12.0  # so that one failed segmentation does not set a spread
# Each prior weighs as much as this many people.
_MEAN_PRIOR, _SPREAD_PRIOR, _SHAPE_PRIOR = 0.5, 20.0, 50.0


class Scores(NamedTuple):
    z: Floats
    cautions: list[str]


@dataclass(frozen=True)
class Covariates:
    """How age, sex and head size become the terms of a regression."""

    ranges: dict[str, list[float]]
    """For age and head size, the ends of the range and the standard deviation."""
    knots: list[float]
    sexes: list[str]

    @classmethod
    def of(cls, people: pd.DataFrame) -> Self:
        known = people.loc[:, people.notna().mean() >= _KNOWN_SHARE]
        found = {name: InputRange.of(known[name].to_numpy()) for name in _REACH if name in known}
        ranges = {
            name: [one.low, one.high, one.spread]
            for name, one in found.items()
            if one and one.high > one.low
        }
        knots = []
        if AGE in ranges:
            ages = np.sort(known[AGE].dropna())
            parts = np.array_split(ages, min(2 + len(ages) // 60, 5))
            knots = sorted({float(f"{part.mean():.3g}") for part in parts})
        counts = known[SEX].value_counts() if SEX in known else pd.Series()
        sexes = sorted(counts.index[counts >= MIN_SITE_ROWS][:2])
        return cls(ranges, knots, sexes if len(sexes) == 2 else [])

    def terms(self, people: pd.DataFrame) -> dict[str, Floats]:
        """Return each covariate's columns, with NaN where it is unknown or in other codes."""
        terms = {}
        if AGE in self.ranges:
            low, high, spread = self.ranges[AGE]
            age = people[AGE].to_numpy()
            bends = _natural_spline(age, np.array(self.knots))
            terms[AGE] = np.column_stack([age - (low + high) / 2, *bends]) / spread
        if self.sexes:
            sex = people[SEX].map(dict(zip(self.sexes, (-0.5, 0.5), strict=True)))
            if people[SEX][sex.isna()].dropna().astype(str).str.fullmatch("[012]").any():
                sex *= np.nan  # The 1 of 1 and 2 need not be the 1 of 0 and 1.
            terms[SEX] = sex.to_numpy(float)[:, None]
        if HEAD in self.ranges:
            low, high, spread = self.ranges[HEAD]
            head = people[HEAD].mask(self.is_beyond(people, HEAD)).to_numpy()
            terms[HEAD] = (head[:, None] - (low + high) / 2) / spread
        return terms

    def is_beyond(self, people: pd.DataFrame, name: str) -> Bools:
        if name not in self.ranges:
            return np.zeros(len(people), dtype=bool)
        low, high, spread = self.ranges[name]
        values, reach = people[name].to_numpy(), _REACH[name] * spread
        return np.asarray((values < low - reach) | (values > high + reach))


@dataclass(frozen=True, eq=False)
class Norms:
    """Curves of each brain measure's mean and spread. An array's last axis is the measures."""

    given: list[str]
    """What is allowed for, of age, sex and head size."""
    of_whom: str
    """The class of the controls, or "" if the curves are of everyone."""
    measures: list[str]
    covariates: Covariates
    sites: list[str]
    unit: Floats
    power: Floats
    mean: Floats
    """The coefficients of the intercept, the covariates' terms and the sites."""
    log_variance: Floats
    uncertainty: Floats
    """The covariance of the coefficients of `mean`, for a residual variance of 1."""
    moments: Floats
    """The mean products of the intercept and the terms, which stand in for an unknown term."""
    quantiles: Floats
    """The standardized residuals at which z has the values of `_Z`."""

    @classmethod
    def fit(cls, data: AnalysisData, features: list[Feature]) -> Self | None:
        """Return None if there are too few controls, or no brain measures that vary."""
        of_whom, is_control = _controls(data)
        rows = np.flatnonzero(is_control)
        rows = rows[np.unique(data.units[rows], return_index=True)[1]]
        names = {str(name): name for name in data.X.names if name not in data.X.levels}
        measures = [one.name for one in features if one.name in names and _has_norm(one)]
        if len(rows) < _MIN_PEOPLE or not measures:
            return None
        X = data.X.named([names[name] for name in measures]).values[rows]
        table = pd.DataFrame(X, columns=measures)
        return cls.of(table, _people(data).iloc[rows], _site_names(data)[rows], of_whom)

    @classmethod
    def of(
        cls, table: pd.DataFrame, people: pd.DataFrame, site: np.ndarray, of_whom: str = ""
    ) -> Self | None:
        covariates = Covariates.of(people)
        terms = covariates.terms(people)
        own = np.column_stack([np.ones(len(people)), *terms.values()])
        complete = ~np.isnan(own).any(axis=1)
        own, site, X = own[complete], site[complete], table.to_numpy(float)[complete]
        names, sizes = np.unique(site, return_counts=True)
        sites = names[(sizes >= MIN_SITE_ROWS) & (names != NOT_APPLICABLE)].tolist()
        member = _membership(site, sites)
        # No site's effect may rest on the values of a few people.
        X[member @ (member.T @ ~np.isnan(X) < MIN_SITE_ROWS) > 0] = np.nan
        usable = _is_continuous(X)
        if not usable.any():
            return None
        X, design = X[:, usable], np.column_stack([own, member])
        unit = np.nanmean(np.abs(X), axis=0)
        ridge = _Ridge.of(design, _MEAN_PRIOR)
        power = _best_power(X / unit, ridge)
        values = _transformed(X / unit, power)
        mean = ridge.solve(values)
        residuals = (values - design @ mean) / np.sqrt(1 - ridge.leverage)
        log_variance, held_out = _fit_spread(residuals, _Ridge.of(design, _SPREAD_PRIOR))
        return cls(
            given=list(terms),
            of_whom=of_whom,
            measures=table.columns[usable].tolist(),
            covariates=covariates,
            sites=sites,
            unit=unit,
            power=power,
            mean=mean,
            log_variance=log_variance,
            uncertainty=ridge.inverse,
            moments=own.T @ own / len(own),
            quantiles=_quantiles(held_out, ridge.leverage.sum()),
        )

    def score(self, data: AnalysisData, table: pd.DataFrame, is_known_site: Bools) -> Scores:
        """Score the columns of `table`, which are a new cohort's features as they were measured."""
        adapts = data.adapt
        if adapts is not None and self.of_whom:
            adapts = adapts & _controls(data, self.of_whom)[1]
        return self.z(table, _people(data), _site_names(data), is_known_site, adapts)

    def z(
        self,
        table: pd.DataFrame,
        people: pd.DataFrame,
        site: np.ndarray,
        is_known_site: Bools,
        adapts: Bools | None = None,
    ) -> Scores:
        """`adapts` marks the controls from which a site's own level and spread are estimated."""
        sites_matter = bool(self.sites) or adapts is not None
        adapts = np.zeros(len(site), dtype=bool) if adapts is None else adapts
        values = _transformed(table[self.measures].to_numpy(float) / self.unit, self.power)
        is_beyond = self.covariates.is_beyond(people, AGE)
        values[is_beyond] = np.nan
        terms = self.covariates.terms(people.mask(pd.Series(is_beyond, people.index), axis=0))
        own, unexplained = self._filled(np.column_stack([np.ones(len(site)), *terms.values()]))
        counts = pd.Series(site[adapts]).value_counts()
        adapted = counts.index[counts >= MIN_ADAPT_ROWS].tolist()
        is_adapted = np.isin(site, adapted)
        member = _membership(site, self.sites) * (is_known_site & ~is_adapted)[:, None]
        is_new = ~member.any(axis=1) & ~is_adapted

        design = np.column_stack([own, member])
        residuals = values - design @ self.mean
        for name in adapted:  # Its own controls give its level, so only their differences count.
            design[site == name] -= design[(site == name) & adapts].mean(axis=0)
        leverage = ((design @ self.uncertainty) * design).sum(axis=1, keepdims=True)
        variance = np.exp(np.column_stack([own, member]) @ self.log_variance) * (1 + leverage)
        variance += unexplained
        if len(self.sites) > 1:
            variance[is_new] += self.mean[-len(self.sites) :].var(axis=0, ddof=1)
        for name in adapted:
            here = site == name
            residuals[here], variance[here] = _adapt(residuals[here], variance[here], adapts[here])
        z = pd.DataFrame(_as_normal(residuals / np.sqrt(variance), self.quantiles))

        cautions: list[str] = [
            note("z_without", covariate=name, n=n)
            for name, columns in terms.items()
            if (n := int((np.isnan(columns[:, 0]) & ~is_beyond).sum()))
        ]
        if is_beyond.any():
            cautions.append(note("z_beyond_ages", n=int(is_beyond.sum())))
        if sites_matter and (n := int(is_new.sum())):
            cautions.append(note("z_at_new_site", n=n, widened=bool(self.sites)))
        z = z.set_axis(self.measures, axis=1).reindex(columns=table.columns)
        return Scores(z.to_numpy(), cautions)

    def _filled(self, terms: Floats) -> tuple[Floats, Floats]:
        """Expect the unknown terms from the known ones. Return the variance that this adds, too."""
        is_unknown, added = np.isnan(terms), np.zeros((len(terms), len(self.measures)))
        for lacks in np.unique(is_unknown[is_unknown.any(axis=1)], axis=0):
            rows, has, M = (is_unknown == lacks).all(axis=1), ~lacks, self.moments
            slopes = np.linalg.pinv(M[np.ix_(has, has)]) @ M[np.ix_(has, lacks)]
            terms[np.ix_(rows, lacks)] = terms[np.ix_(rows, has)] @ slopes
            left = M[np.ix_(lacks, lacks)] - M[np.ix_(lacks, has)] @ slopes
            effects = self.mean[np.flatnonzero(lacks)]
            added[rows] = (effects * (left @ effects)).sum(axis=0)
        return terms, added


class _Ridge(NamedTuple):
    design: Floats
    penalty: Floats
    inverse: Floats
    leverage: Floats

    @classmethod
    def of(cls, design: Floats, prior: float) -> Self:
        penalty: Floats = np.diag([0.0, *[prior] * (design.shape[1] - 1)])
        inverse = np.linalg.pinv(design.T @ design + penalty).astype(float)
        leverage = ((design @ inverse) * design).sum(axis=1, keepdims=True)
        return cls(design, penalty, inverse, leverage)

    def solve(self, values: Floats) -> Floats:
        """Missing values are filled with the fit, in turns."""
        is_missing, fitted = np.isnan(values), np.nanmean(values, axis=0)
        for _ in range(_STEPS if is_missing.any() else 1):
            coefficients = self.inverse @ (self.design.T @ np.where(is_missing, fitted, values))
            fitted = self.design @ coefficients
        return np.asarray(coefficients)


def _has_norm(feature: Feature) -> bool:
    return feature.is_brain_measure and (feature.atlas, feature.region) != (GLOBAL, HEAD_SIZE)


def _controls(data: AnalysisData, known: str | None = None) -> tuple[str, Bools]:
    """Return the class of the controls and their rows, or else all rows."""
    classes = list(data.task.classes)
    name = known
    if known is None and fold(data.target) not in map(fold, data.demographics):
        name = control_class(classes, data.class_labels)
    if name is None:
        return "", np.ones(len(data.y), dtype=bool)
    return str(name), data.y == [*map(str, classes)].index(str(name))


def _people(data: AnalysisData) -> pd.DataFrame:
    people = pd.DataFrame(np.nan, pd.RangeIndex(len(data.y)), [AGE, SEX, HEAD])
    for name, column in data.demographics.reset_index(drop=True).items():
        if AGE not in fold(str(name)):
            people[SEX] = column.astype(object).map(lambda one: category_key(str(one)), "ignore")
        elif pd.api.types.is_numeric_dtype(column):
            people[AGE] = column.astype(float)
    if data.head_size is not None:
        people[HEAD] = data.head_size
    return people


def _site_names(data: AnalysisData) -> np.ndarray:
    if data.site is None:
        return np.full(len(data.y), NOT_APPLICABLE, dtype=object)
    return np.array(data.site.names, dtype=object)[data.site.codes]


def _membership(site: np.ndarray, sites: list[str]) -> Floats:
    return np.asarray(site[:, None] == np.array(sites, dtype=object), dtype=float)


def _natural_spline(x: Floats, knots: Floats) -> list[Floats]:
    """Return the terms that bend a line between the knots, and leave it straight outside them."""
    cubes = [np.maximum(x - knot, 0) ** 3 for knot in knots]
    ramps = [(cubes[at] - cubes[-1]) / (knots[-1] - knots[at]) for at in range(len(knots) - 1)]
    return [(ramp - ramps[-1]) / (knots[-1] - knots[0]) for ramp in ramps[:-1]]


def _is_continuous(X: Floats) -> Bools:
    """Mark the columns that most people have, and that do not pile up at an end, such as 0."""
    n = (~np.isnan(X)).sum(axis=0)
    ends = np.fmin.reduce(X, initial=np.inf), np.fmax.reduce(X, initial=-np.inf)
    tied = np.max([(end == X).sum(axis=0) for end in ends], axis=0)
    return np.asarray((n >= max(_MIN_PEOPLE, len(X) / 2)) & (tied < n / 4))


def _transformed(X: Floats, power: Floats) -> Floats:
    values = X.copy()
    values[:, power == 0.5] = 2 * np.sqrt(np.maximum(X[:, power == 0.5], _SMALLEST))
    values[:, power == 0] = np.log(np.maximum(X[:, power == 0], _SMALLEST))
    return values


def _best_power(X: Floats, ridge: _Ridge) -> Floats:
    """Choose by the likelihood of Box and Cox, for the columns that are positive."""
    log_size = np.nanmean(np.log(np.maximum(X, _SMALLEST)), axis=0)
    costs = []
    for power in _POWERS:
        values = _transformed(X, np.full(X.shape[1], power))
        spread = np.nanstd(values - ridge.design @ ridge.solve(values), axis=0)
        costs.append(spread * np.exp((1 - power) * log_size))
    is_positive = np.nanmin(X, axis=0) > _SMALLEST
    return np.where(is_positive, np.take(_POWERS, np.argmin(costs, axis=0)), 1.0)


def _fit_spread(residuals: Floats, ridge: _Ridge) -> tuple[Floats, Floats]:
    """Fit the log variance by Fisher scoring. Standardize each residual by the others' fit."""
    squares, design = residuals**2, ridge.design
    coefficients = np.zeros((design.shape[1], squares.shape[1]))
    coefficients[0] = np.log(np.nanmean(squares, axis=0))
    for _ in range(_STEPS):
        fitted = design @ coefficients
        excess = np.nan_to_num(np.minimum(squares * np.exp(-fitted), _MAX_SQUARE) - 1)
        coefficients += ridge.inverse @ (design.T @ excess - ridge.penalty @ coefficients)
    without_own = design @ coefficients - excess * ridge.leverage / (1 - ridge.leverage)
    held_out = residuals * np.exp(-without_own / 2)
    # A site's controls are held out too, and must find a variance of 1 where theirs is as usual.
    optimism = np.nanmean(np.minimum(held_out**2, _MAX_SQUARE), axis=0)
    coefficients[0] += np.log(optimism)
    return coefficients, held_out / np.sqrt(optimism)


def _quantiles(residuals: Floats, n_terms: float) -> Floats:
    """Shrink the residuals' quantiles towards those of Student's t."""
    n, levels = (~np.isnan(residuals)).sum(axis=0), stats.norm.cdf(_Z)[:, None]
    ordered, position = np.sort(residuals, axis=0), np.clip(levels * (n + 1) - 1, 0, n - 1)
    below: Ints = np.minimum(position.astype(int), n - 2)
    low, high = (np.take_along_axis(ordered, at, axis=0) for at in (below, below + 1))
    observed, weight = low + (position - below) * (high - low), n / (n + _SHAPE_PRIOR)
    return np.asarray(weight * observed + (1 - weight) * stats.t.ppf(levels, n - n_terms))


def _as_normal(residuals: Floats, quantiles: Floats) -> Floats:
    """Interpolate between the quantiles, and continue the outer segments."""
    at = (residuals[:, None] > quantiles[1:-1]).sum(axis=1)
    low, high = (np.take_along_axis(quantiles, one, axis=0) for one in (at, at + 1))
    return np.asarray(_Z[at] + (residuals - low) / (high - low) * np.diff(_Z)[at])


def _adapt(residuals: Floats, variance: Floats, is_control: Bools) -> tuple[Floats, Floats]:
    """Centre and scale one site's rows by its controls, and allow for how few those are."""
    counts = is_control[:, None] & ~np.isnan(residuals)
    n = np.where(counts.sum(axis=0) >= MIN_ADAPT_ROWS, counts.sum(axis=0), np.nan)
    weights = counts / variance
    total = np.where(np.isnan(n), np.nan, weights.sum(axis=0))
    residuals = residuals - np.nansum(weights * residuals, axis=0) / total
    squares = np.nansum(np.minimum(weights * residuals**2, _MAX_SQUARE), axis=0)
    shared = (squares.sum() + _SPREAD_PRIOR) / (np.nansum(n - 1) + _SPREAD_PRIOR)
    freedom = n - 1 + _SPREAD_PRIOR
    stretch = (squares + _SPREAD_PRIOR * shared) / (freedom - 2)
    # A control has drawn the centre towards itself.
    return residuals, stretch * (variance + np.where(counts, -1, 1) / total)
