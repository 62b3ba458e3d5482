"""Could site or a confound explain a result, and what would the method's own paper report?"""

from dataclasses import replace
from functools import partial

import numpy as np

from bidsfibe.data.data import AnalysisData
from bidsfibe.evaluation.baselines import DUMMY, SITE_ALONE
from bidsfibe.evaluation.cross_validation import CrossValidation, Trial
from bidsfibe.evaluation.splits import Resampling, Split
from bidsfibe.parallel.plan import Plan
from bidsfibe.results.records import ConfoundLeak, PublishedScores, SiteAlone, SiteScore
from bidsfibe.selection.base import Selector
from bidsfibe.tasks.base import HeldOut

_CHECKS = 4000  # sets these random streams apart


def scores_by_site(data: AnalysisData, held_out: HeldOut) -> list[SiteScore]:
    assert data.site is not None
    site = data.site.codes[held_out.rows]
    parts = {data.site.names[code]: held_out.only(site == code) for code in np.unique(site)}
    return [SiteScore(name, part.n_rows, {**part.performance()}) for name, part in parts.items()]


def site_alone(
    cv: CrossValidation, resampling: Resampling, like: Selector
) -> Plan[SiteAlone | None]:
    data = cv.load()
    if data.site is None:
        return None
    if resampling.folds == "site":  # A site that was left out has no effect to learn.
        cv = replace(cv, splits=Resampling(seed=resampling.seed).splits(data))
    site, dummy = yield [SITE_ALONE.run(cv, like), DUMMY.run(cv.on(_without_site), like)]
    return SiteAlone(site.scored.statistic, site.scored.gain_over(dummy.scored).is_clear)


def confound_leak(
    cv: CrossValidation, selector: Selector, trial: Trial, dummy: Trial
) -> Plan[ConfoundLeak | None]:
    """Shuffle the features, then remove the confounds: whatever still predicts is the confounds.

    Removal writes the confounds into skewed or coarse features, where a nonlinear model can read
    them (Hamdan et al. 2023).
    """
    if not cv.load().confounds.names:
        return None
    shuffled = cv.on(partial(_shuffled_features, seed=cv.seed))
    leak = (yield from shuffled.refit(selector, trial.selections)).scored
    return ConfoundLeak(leak.statistic, leak.gain_over(dummy.scored).is_clear)


def published_protocol(cv: CrossValidation, selector: Selector) -> Plan[PublishedScores | None]:
    """Score as the method's own paper does, whose selection has seen the rows it is tested on."""
    real, shuffled = yield [
        _as_published(one, selector) for one in (cv, cv.on(partial(_shuffled_target, seed=cv.seed)))
    ]
    return real and PublishedScores(
        real.scored.performance, shuffled.scored.performance, len(real.selections[0].selected)
    )


def _as_published(cv: CrossValidation, selector: Selector) -> Plan[Trial | None]:
    data = cv.load()
    if (protocol := selector.published_protocol(data)) is None:
        return None
    selection = yield from cv.pipeline(protocol.selector).select(np.arange(len(data.y)))
    cv = replace(cv, splits=[Split(0, fold, *rows) for fold, rows in enumerate(protocol.folds)])
    return (yield from cv.refit(protocol.selector, [selection] * len(cv.splits)))


def _without_site(data: AnalysisData) -> AnalysisData:
    return replace(data, site=None)


def _shuffled_features(data: AnalysisData, seed: int) -> AnalysisData:
    order = np.random.default_rng([seed, _CHECKS]).permutation(len(data.y))
    values = data.table.values.copy()
    values[:, : len(data.X.owners)] = data.X.values[order]
    return replace(data, table=replace(data.table, values=values))


def _shuffled_target(data: AnalysisData, seed: int) -> AnalysisData:
    return replace(data, y=np.random.default_rng([seed, _CHECKS]).permutation(data.y))
