"""ComBat (Johnson et al. 2007; Fortin et al. 2018): remove each site's shift and stretch."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bidsfibe.arrays import Bools, Floats, Ints
from bidsfibe.evaluation.preprocessing.least_squares import least_squares, with_intercept
from bidsfibe.selection.scaling import observed_mean

MIN_SITE_ROWS = 5
"""A site with fewer training rows is left as it is, like one that was never seen."""
_MAX_ITERATIONS = 100


@dataclass(frozen=True, eq=False)
class Combat:
    trend: Floats
    """The common mean and the covariates' slopes, which harmonisation preserves."""
    shift: Floats
    stretch: Floats
    """One row a site, and a last, neutral one for the site code -1."""

    @classmethod
    def fit(cls, X: Floats, site: Ints, n_sites: int, covariates: Floats, columns: Bools) -> Self:
        """Estimate the site effects of `columns`; the other columns pass unchanged."""
        trend = np.zeros((1 + covariates.shape[1], X.shape[1]))
        shift, stretch = np.zeros((n_sites + 1, X.shape[1])), np.ones((n_sites + 1, X.shape[1]))
        sites = np.flatnonzero(np.bincount(site, minlength=n_sites) >= MIN_SITE_ROWS)
        if len(sites) < 2:
            return cls(trend, shift, stretch)

        rows = np.isin(site, sites)
        X, covariates, member = X[rows], covariates[rows], site[rows, None] == sites
        flat, unmeasured = flat_at_sites(X, member)
        flat, unmeasured = flat & columns, unmeasured & columns
        if unmeasured.any():
            X = np.where(unmeasured[member.argmax(axis=1)], np.nan, X)
        centre = observed_mean(X)
        design = np.column_stack([member, covariates])
        slopes = least_squares(design, X - centre)
        spread = np.sqrt(observed_mean((X - centre - design @ slopes) ** 2))
        trend[0] = centre + member.mean(axis=0) @ slopes[: len(sites)]
        trend[1:] = slopes[len(sites) :]

        varying = columns & (spread > 1e-10 * np.abs(centre))
        residuals = X - with_intercept(covariates) @ trend
        for code, at_site, is_flat in zip(sites, member.T, flat, strict=True):
            # A flat column's mean is known exactly, and it has no spread to match.
            shift[code, is_flat] = observed_mean(residuals[np.ix_(at_site, is_flat)])
            if (usual := varying & ~is_flat).any():
                location, variance = _site_effects(residuals[at_site][:, usual] / spread[usual])
                shift[code, usual] = location * spread[usual]
                stretch[code, usual] = variance**-0.5
        stretch[sites] *= ~unmeasured
        return cls(trend, shift, stretch)

    def only_sites(self, sites: Ints) -> Self:
        kept = np.append(sites, -1)
        return replace(self, shift=self.shift[kept], stretch=self.stretch[kept])

    def apply(self, X: Floats, site: Ints, covariates: Floats) -> Floats:
        expected = with_intercept(covariates) @ self.trend
        return expected + (X - expected - self.shift[site]) * self.stretch[site]


def flat_at_sites(X: Floats, member: Bools) -> tuple[Bools, Bools]:
    """Mark, for each site and column, where nine rows in ten hold one value.

    The second result keeps the marks whose value is unusual at the other sites. Such a column was
    not really measured at the site, unlike a lesion load that is mostly 0 everywhere.
    """
    flat = np.zeros((member.shape[1], X.shape[1]), dtype=bool)
    unmeasured = flat.copy()
    for site, at_site in enumerate(member.T):
        values = X[at_site]
        n = (~np.isnan(values)).sum(axis=0)
        # Comparing consecutive rows rules out nearly every column without a sort.
        changes = (np.abs(np.diff(values, axis=0)) > 0).sum(axis=0)
        for column in np.flatnonzero((changes <= 2 * (n // 10)) & (n >= MIN_SITE_ROWS)):
            common, others = np.nanmedian(values[:, column]), X[~at_site, column]
            if 10 * (values[:, column] == common).sum() >= 9 * n[column]:
                flat[site, column] = True
                unmeasured[site, column] = 2 * (others == common).sum() < (~np.isnan(others)).sum()
    return flat, unmeasured


def _site_effects(scores: Floats) -> tuple[Floats, Floats]:
    """One site's means and variances, shrunk by empirical Bayes towards those of all features."""
    n = (~np.isnan(scores)).sum(axis=0)
    mean = observed_mean(scores)
    squares = n * observed_mean((scores - mean) ** 2)
    known = (n > 1) & (squares > 1e-12)
    variance = np.where(known, squares / np.maximum(n - 1, 1), 1.0)
    if known.sum() < 3 or np.ptp(variance[known]) < 1e-9:
        return mean, variance  # Too few features to say what is typical.

    # A normal prior on the means and an inverse gamma on the variances, by their moments.
    prior_mean, prior_spread = mean[known].mean(), mean[known].var(ddof=1)
    typical = variance[known].mean()
    shape = 2 + typical**2 / variance[known].var(ddof=1)
    scale = typical * (shape - 1)
    for _ in range(_MAX_ITERATIONS):
        trust = n * prior_spread / (n * prior_spread + variance)
        location = prior_mean + trust * (mean - prior_mean)
        previous = variance
        variance = (scale + (squares + n * (mean - location) ** 2) / 2) / (n / 2 + shape - 1)
        if np.abs(variance / previous - 1).max() < 1e-6:
            break
    return location, variance
