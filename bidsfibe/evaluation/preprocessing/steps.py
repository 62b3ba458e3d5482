"""Centre within sites, remove confounds, impute and scale: all fitted on training rows."""

import weakref
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np

from bidsfibe.arrays import Bools, Floats, Ints
from bidsfibe.data.data import AnalysisData, Role
from bidsfibe.evaluation.preprocessing.least_squares import least_squares, with_intercept
from bidsfibe.parallel.cache import ArrayCache
from bidsfibe.selection.scaling import Scaling, observed_mean
from bidsfibe.selection.training import Training

MIN_SITE_ROWS = 5
"""A saved model forgets a smaller site, whose means would give its people away."""


class Inputs(NamedTuple):
    """All that a prediction may use. The target is not among it."""

    X: Floats
    confounds: Floats
    site: Ints | None

    @classmethod
    def of(cls, data: AnalysisData, rows: Ints, columns: Ints | None = None) -> Self:
        X = data.X.values[rows] if columns is None else data.X.values[np.ix_(rows, columns)]
        site = None if data.site is None else data.site.codes[rows]
        return cls(X, data.confounds.values[rows], site)


@dataclass(frozen=True, eq=False)
class SiteEffects:
    trend: Floats
    """The common mean, and the confounds' slopes within sites."""
    shift: Floats
    stretch: Floats
    """One row a site, and a last, neutral one for the site code -1. The stretch is 0 where a site
    did not measure a column. Otherwise it is 1, except in saved models before format 3."""

    @classmethod
    def fit(cls, X: Floats, site: Ints, n_sites: int, confounds: Floats, scanned: Bools) -> Self:
        shift, stretch = np.zeros((n_sites + 1, X.shape[1])), np.ones((n_sites + 1, X.shape[1]))
        sites = np.unique(site)
        member = site[:, None] == sites
        unmeasured = unmeasured_at_sites(X, member) & scanned
        if unmeasured.any():
            X = np.where(unmeasured[member.argmax(axis=1)], np.nan, X)
        slopes = np.zeros((0, X.shape[1]))
        if confounds.size:
            design = np.column_stack([member, confounds])
            slopes = least_squares(design, X - observed_mean(X))[len(sites) :]
            X = X - confounds @ slopes
        centre = observed_mean(X)
        shift[sites] = [observed_mean(X[at_site] - centre) for at_site in member.T]
        stretch[sites] = ~unmeasured
        return cls(np.vstack([centre, slopes]), shift, stretch)

    def only_sites(self, sites: Ints) -> Self:
        kept = np.append(sites, -1)
        return replace(self, shift=self.shift[kept], stretch=self.stretch[kept])

    def apply(self, X: Floats, site: Ints, confounds: Floats) -> Floats:
        if (self.stretch == 1).all():
            return X - self.shift[site]
        expected = with_intercept(confounds) @ self.trend
        return expected + (X - expected - self.shift[site]) * self.stretch[site]


@dataclass(frozen=True, eq=False)
class Preprocessing:
    confound_scaling: Scaling
    sites: SiteEffects | None
    confound_slopes: Floats
    scaling: Scaling

    def apply(self, inputs: Inputs) -> Floats:
        confounds = self.confound_scaling.apply(inputs.confounds)
        X = _harmonised(self.sites, inputs, confounds)
        return self.scaling.apply(_without(X, confounds, self.confound_slopes))

    def harmonised(self, inputs: Inputs) -> Floats:
        return _harmonised(self.sites, inputs, self.confound_scaling.apply(inputs.confounds))

    def only_columns(self, columns: Ints) -> Self:
        def cut(step: Any) -> Any:
            arrays = {field.name: getattr(step, field.name) for field in fields(step)}
            return replace(step, **{name: array[..., columns] for name, array in arrays.items()})

        return replace(
            self,
            sites=self.sites and cut(self.sites),
            confound_slopes=self.confound_slopes[:, columns],
            scaling=cut(self.scaling),
        )


class Prepared(NamedTuple):
    preprocessing: Preprocessing
    training: Training


_fitted: ArrayCache[tuple[Preprocessing, Floats]] = ArrayCache(2**27)


def prepare(data: AnalysisData, rows: Ints, standardize: bool) -> Prepared:
    """Fit the preprocessing to `rows`, and hand those rows over for selection."""
    # It never reads the target, so all jobs and shuffles with these training rows share one fit.
    site = data.harmonize and data.site and data.site.codes.tobytes()
    key = (weakref.ref(data.table), data.roles.tobytes(), site, rows.tobytes(), standardize)
    preprocessing, X = _fitted.get(key, lambda: _fit(data, rows, standardize))
    y = data.y[rows]
    if data.harmonize and data.site is not None:
        y = data.task.within_sites(y, data.site.codes[rows])
    training = Training(
        X=X,
        owners=data.X.owners,
        y=y,
        task=data.task,
        groups=None if data.groups is None else data.groups[rows],
        keep=data.keep,
    )
    return Prepared(preprocessing, training.with_standard_target() if standardize else training)


def evict_cached_fits() -> None:
    """Forget a large training set, before a job that makes a copy of its own."""
    _fitted.shrink()


def scanned_columns(data: AnalysisData) -> Bools:
    """Mark the columns of the candidates that a scanner can have shifted."""
    return (data.candidates_in(Role.IMAGING) & ~data.X.categorical)[data.X.owners]


def _fit(data: AnalysisData, rows: Ints, standardize: bool) -> tuple[Preprocessing, Floats]:
    inputs, owners = Inputs.of(data, rows), data.X.owners
    confound_scaling = Scaling.fit(inputs.confounds)
    confounds = confound_scaling.apply(inputs.confounds)
    sites = None
    if data.harmonize and data.site is not None and inputs.site is not None:
        scanned = scanned_columns(data)
        sites = SiteEffects.fit(inputs.X, inputs.site, len(data.site.names), confounds, scanned)
    X = _harmonised(sites, inputs, confounds)

    # What is constant within sites, or given the confounds, is left as rounding error.
    size = observed_mean(np.abs(inputs.X)) if sites or confounds.size else None
    slopes = np.zeros((0, X.shape[1]))
    if confounds.size:
        adjusted = ~data.candidates_in(Role.KEPT)[owners]
        slopes = least_squares(with_intercept(confounds), X)[1:] * adjusted
    # Impute after removing confounds; otherwise imputed cells would encode them.
    X = _without(X, confounds, slopes)
    scaling = Scaling.fit(X, standardize, size)
    return Preprocessing(confound_scaling, sites, slopes, scaling), scaling.apply(X, in_place=True)


def _harmonised(sites: SiteEffects | None, inputs: Inputs, confounds: Floats) -> Floats:
    if sites is None or inputs.site is None:
        return inputs.X
    return sites.apply(inputs.X, inputs.site, confounds)


def _without(X: Floats, confounds: Floats, slopes: Floats) -> Floats:
    return X - confounds @ slopes if len(slopes) else X


def unmeasured_at_sites(X: Floats, member: Bools) -> Bools:
    """Mark, for each site and column, where nine rows in ten hold a value that is rare elsewhere.

    Such a column was not measured there, unlike a lesion load that is mostly 0 everywhere.
    """
    unmeasured = np.zeros((member.shape[1], X.shape[1]), dtype=bool)
    for site, at_site in enumerate(member.T):
        values = X[at_site]
        n = (~np.isnan(values)).sum(axis=0)
        # Comparing consecutive rows rules out nearly every column without a sort.
        changes = (np.abs(np.diff(values, axis=0)) > 0).sum(axis=0)
        for column in np.flatnonzero((changes <= 2 * (n // 10)) & (n >= MIN_SITE_ROWS)):
            common, others = np.nanmedian(values[:, column]), X[~at_site, column]
            if 10 * (values[:, column] == common).sum() >= 9 * n[column]:
                unmeasured[site, column] = 2 * (others == common).sum() < (~np.isnan(others)).sum()
    return unmeasured
