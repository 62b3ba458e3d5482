"""Decide how sites are treated under the splits, and adapt to a site that training lacked."""

import logging
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from bidsfibe.arrays import Bools, Floats, Ints
from bidsfibe.data.data import AnalysisData
from bidsfibe.errors import DataError, UsageError
from bidsfibe.evaluation.preprocessing.least_squares import least_squares, with_intercept
from bidsfibe.evaluation.preprocessing.steps import (
    MIN_SITE_ROWS,
    Inputs,
    scanned_columns,
    unmeasured_at_sites,
)
from bidsfibe.evaluation.splits import Split
from bidsfibe.notes import note
from bidsfibe.selection.scaling import Scaling, observed_mean
from bidsfibe.tasks.base import site_means

logger = logging.getLogger(__name__)


def decide_harmonization(data: AnalysisData, splits: list[Split]) -> AnalysisData:
    """Leave the features as measured where the test rows' sites cannot be centred."""
    if data.site is None:
        if data.adapt is not None:
            raise UsageError("--adapt-on needs --site COLUMN and --folds site.")
        return data
    site = data.site.codes
    is_new = np.concatenate([~np.isin(site[one.test], site[one.train]) for one in splits])
    if data.adapt is not None:
        if not is_new.all():
            raise UsageError("--adapt-on is for sites that a model has not met: add --folds site.")
        return _noted(data, [_adaptation_note(data, splits)])
    if not data.harmonize:
        return data
    if is_new.mean() <= 0.5:
        return _noted(data, [*_flat_notes(data), *_untrained_notes(data)])
    return _noted(replace(data, harmonize=False), [note("new_sites")])


def _noted(data: AnalysisData, notes: list[str]) -> AnalysisData:
    for one in notes:
        logger.info("%s: %s", data.target, one)
    return replace(data, notes=[*data.notes, *notes])


def _adaptation_note(data: AnalysisData, splits: list[Split]) -> str:
    assert data.site is not None and data.adapt is not None
    names, site = data.site.names, data.site.codes
    scored = np.concatenate([split.test for split in splits])
    strata = data.task.strata(data.y)
    if len(np.unique(data.y[scored])) < 2 or not np.isin(strata, strata[scored]).all():
        raise DataError(
            f"--adapt-on leaves too few different values of '{data.target}' to score. Adapt on "
            "only some controls of each site, for example those marked in a column of your own."
        )
    tested = np.unique(site[scored])
    counts = np.bincount(site[data.adapt], minlength=len(names))
    few = [names[code] for code in tested if counts[code] < MIN_ADAPT_ROWS]
    if len(few) == len(tested):
        raise DataError(
            f"--adapt-on must match at least {MIN_ADAPT_ROWS} scans of a site that has others to "
            f"score, but matches at most {counts[tested].max()}."
        )
    return note("adapted_sites", n=len(site) - len(scored), few=few, least=MIN_ADAPT_ROWS)


def _untrained_notes(data: AnalysisData) -> list[str]:
    if data.site is None or data.others is None or data.others.site is None:
        return []
    counts = np.bincount(data.site.codes, minlength=len(data.site.names))
    few = [
        data.site.names[at]
        for at in np.unique(data.others.site.codes)
        if counts[at] < MIN_SITE_ROWS
    ]
    return [note("untrained_sites", few=few, least=MIN_SITE_ROWS)] if few else []


def _flat_notes(data: AnalysisData) -> list[str]:
    assert data.site is not None
    sites = np.flatnonzero(np.bincount(data.site.codes) >= MIN_SITE_ROWS)
    if len(sites) < 2:
        return []
    unmeasured = unmeasured_at_sites(data.X.values, data.site.codes[:, None] == sites)
    names, owners = data.X.names, data.X.owners
    found = [
        f"'{names[owners[column]]}' at '{data.site.names[sites[at]]}'"
        for column, at in np.argwhere((unmeasured & scanned_columns(data)).T)
    ]
    return [note("flat_at_sites", found=found)] if found else []


MIN_ADAPT_ROWS = 5


@dataclass(frozen=True, eq=False)
class SiteReference:
    """The measures that training expects of a person, given their confounds and outcome.

    Without the outcome, a site of older or sicker people would pass for a different scanner.
    """

    scaling: Scaling
    trend: Floats
    scanned: Bools

    @classmethod
    def fit(cls, data: AnalysisData, rows: Ints, columns: Ints | None = None) -> Self:
        X, confounds, site = Inputs.of(data, rows, columns)
        covariates = np.hstack([confounds, data.task.as_covariates(data.y)[rows]])
        scaling = Scaling.fit(covariates)
        design = with_intercept(scaling.apply(covariates))
        if site is not None and data.harmonize:
            # The slopes within sites, through the mean of all rows.
            design[:, 1:] -= site_means(design[:, 1:], site)[site]
        scanned = scanned_columns(data)
        return cls(
            scaling, least_squares(design, X), scanned if columns is None else scanned[columns]
        )

    def shift(self, inputs: Inputs, outcomes: Floats) -> Floats:
        """Return how far these rows of one site lie, on average, from what is expected."""
        covariates = self.scaling.apply(np.hstack([inputs.confounds, outcomes]))
        enough = (~np.isnan(inputs.X)).sum(axis=0) >= MIN_ADAPT_ROWS
        shift = observed_mean(inputs.X - with_intercept(covariates) @ self.trend)
        return shift * (self.scanned & enough)


def held_out_inputs(
    data: AnalysisData,
    split: Split,
    columns: Ints | None = None,
    tested: AnalysisData | None = None,
) -> Inputs:
    """Return the test rows' inputs, less the effect of each new site that has rows to adapt on.

    The test rows are those of `tested`, if that is given.
    """
    inputs = Inputs.of(tested or data, split.test, columns)
    if data.adapt is None or data.site is None or inputs.site is None:
        return inputs
    site, outcomes = data.site.codes, data.task.as_covariates(data.y)
    reference = SiteReference.fit(data, split.train, columns)
    for code in np.setdiff1d(inputs.site, site[split.train]):
        rows = np.flatnonzero(data.adapt & (site == code))
        inputs.X[inputs.site == code] -= reference.shift(
            Inputs.of(data, rows, columns), outcomes[rows]
        )
    return inputs


def own_intercepts(errors: Floats, error_site: np.ndarray, site: np.ndarray) -> Floats:
    """Return, for each of `site`, the mean error of its rows to adapt on: 0 if they are few."""
    by_site = pd.Series(errors).groupby(error_site)
    means = by_site.mean()[by_site.size() >= MIN_ADAPT_ROWS]
    return means.reindex(site, fill_value=0.0).to_numpy()


def adapting_rows(data: AnalysisData, split: Split) -> Ints:
    """Return the rows that give new sites their own intercepts. Controls cannot, for a risk."""
    if data.adapt is None or data.site is None or data.task.measured_values(data.y) is None:
        return np.empty(0, dtype=np.intp)
    return np.flatnonzero(data.adapt & ~np.isin(data.site.codes, data.site.codes[split.train]))


def guessed_values(data: AnalysisData, split: Split) -> Floats:
    """Return the test rows' site means: in training, in rows to adapt on, or else of all sites."""
    assert data.site is not None
    site, y, rows = data.site.codes, data.y, adapting_rows(data, split)
    common = y.mean()
    means = common + site_means(y[split.train] - common, site[split.train], len(data.site.names))
    return means[site[split.test]] + own_intercepts(y[rows] - common, site[rows], site[split.test])
