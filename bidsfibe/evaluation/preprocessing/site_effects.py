"""Centre the features within sites. The outcome's side is each site's intercept in the model."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bidsfibe.arrays import Bools, Floats, Ints
from bidsfibe.evaluation.preprocessing.least_squares import least_squares, with_intercept
from bidsfibe.selection.scaling import observed_mean

MIN_SITE_ROWS = 5
"""A saved model forgets a smaller site, whose means would give its people away."""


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
