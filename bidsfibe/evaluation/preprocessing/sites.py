"""Decide whether sites can be harmonised under the splits, and say what is left as it is."""

import logging
from dataclasses import replace

import numpy as np

from bidsfibe.data.data import AnalysisData
from bidsfibe.errors import DataError, UsageError
from bidsfibe.evaluation.preprocessing.adaptation import MIN_ADAPT_ROWS
from bidsfibe.evaluation.preprocessing.combat import MIN_SITE_ROWS, flat_at_sites
from bidsfibe.evaluation.preprocessing.steps import scanned_columns
from bidsfibe.evaluation.splits import Split
from bidsfibe.phrases import counted, quoted

logger = logging.getLogger(__name__)


def treat_sites_alike(data: AnalysisData, splits: list[Split]) -> AnalysisData:
    """Turn ComBat off where test rows come from new sites, whose effects it cannot know."""
    if data.site is None:
        if data.adapt is not None:
            raise UsageError("--adapt-on needs --site COLUMN and --folds site.")
        return data
    site = data.site.codes
    is_new = np.concatenate([~np.isin(site[one.test], site[one.train]) for one in splits])
    if data.adapt is not None:
        if not is_new.all():
            raise UsageError("--adapt-on is for sites that a model has not met: add --folds site.")
        return _noted(replace(data, harmonize=False), [_adaptation_note(data, splits)])
    if not data.harmonize:
        return data
    if is_new.mean() <= 0.5:
        return _noted(data, [*_flat_notes(data), *_untrained_notes(data)])
    note = (
        "Sites are not harmonised, since the test rows come from sites that training has not met. "
        "To estimate a new site's effect from some of its controls, use --adapt-on."
    )
    return _noted(replace(data, harmonize=False), [note])


def _noted(data: AnalysisData, notes: list[str]) -> AnalysisData:
    for note in notes:
        logger.info("%s: %s", data.target, note)
    return replace(data, notes=[*data.notes, *notes])


def _adaptation_note(data: AnalysisData, splits: list[Split]) -> str:
    assert data.site is not None and data.adapt is not None
    names, site = data.site.names, data.site.codes
    scored = np.concatenate([split.test for split in splits])
    if len(np.unique(data.y[scored])) < max(2, data.task.n_classes):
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
    note = (
        "Each held-out site's effect was estimated from its scans that meet --adapt-on. "
        f"Not scored: those and their relatives, {counted(len(site) - len(scored), 'scan')} in all."
    )
    return note + f" With under {MIN_ADAPT_ROWS} of them, not adapted: {quoted(few)}." * bool(few)


def _untrained_notes(data: AnalysisData) -> list[str]:
    if data.site is None or data.others is None or data.others.site is None:
        return []
    counts = np.bincount(data.site.codes, minlength=len(data.site.names))
    few = [
        data.site.names[at]
        for at in np.unique(data.others.site.codes)
        if counts[at] < MIN_SITE_ROWS
    ]
    note = (
        f"Sites with under {MIN_SITE_ROWS} scans that meet --train-on are not harmonised, so the "
        f"gaps there include the site's effect: {quoted(few)}."
    )
    return [note] if few else []


def _flat_notes(data: AnalysisData) -> list[str]:
    assert data.site is not None
    sites = np.flatnonzero(np.bincount(data.site.codes) >= MIN_SITE_ROWS)
    if len(sites) < 2:
        return []
    _, unmeasured = flat_at_sites(data.X.values, data.site.codes[:, None] == sites)
    names, owners = data.X.names, data.X.owners
    found = [
        f"'{names[owners[column]]}' at '{data.site.names[sites[at]]}'"
        for column, at in np.argwhere((unmeasured & scanned_columns(data)).T)
    ]
    if not found:
        return []
    more = f" and {len(found) - 10} more" if len(found) > 10 else ""
    return [
        "A feature that does not vary at a site is taken as not measured there, and is not used "
        f"for that site's scans: {', '.join(found[:10])}{more}."
    ]
