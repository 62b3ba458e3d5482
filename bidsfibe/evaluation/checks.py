"""Checks on a result: could site or a confound explain it, and what would the papers report?"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from bidsfibe.evaluation.combat import MIN_SITE_ROWS
from bidsfibe.evaluation.design import Design, Split, holdout_split
from bidsfibe.evaluation.sample import Sample
from bidsfibe.evaluation.scores import HeldOut
from bidsfibe.evaluation.trials import Bench, Trial
from bidsfibe.evaluation.uncertainty import excludes_zero
from bidsfibe.parallel.plan import Plan
from bidsfibe.selection.base import Selector
from bidsfibe.selection.encoding import encode_table
from bidsfibe.selection.fibe import FIBE
from bidsfibe.selection.fvs import FVS, PublishedFVS
from bidsfibe.selection.outcome import Selection

_CHECKS = 4000
_PUBLISHED_HOLDOUT = 0.3


def scores_by_site(sample: Sample, held_out: HeldOut) -> list[dict[str, Any]]:
    assert sample.site is not None
    site = sample.site[held_out.rows]
    tested = np.unique(site)
    scores = held_out.scores((site == tested[:, None]) * 1.0)
    return [
        {
            "site": sample.site_names[code],
            "n": len(np.unique(held_out.rows[site == code])),
            "performance": {name: float(values[at]) for name, values in scores.items()},
        }
        for at, code in enumerate(tested)
    ]


def count_tiny_sites(bench: Bench) -> int:
    """Count the sites that are in some training set, but with too few rows to harmonise."""
    site = bench.data().site
    if site is None:
        return 0
    rows = np.array([np.bincount(site[s.train], minlength=site.max() + 1) for s in bench.splits])
    return int(((rows > 0) & (rows < MIN_SITE_ROWS)).any(axis=0).sum())


def site_alone(bench: Bench, design: Design, like: Selector) -> Plan[dict[str, Any] | None]:
    """Predict the target from nothing but the site."""
    sample = bench.data()
    if sample.site is None:
        return None
    if design.folds == "site":  # A site that was left out has no effect to learn.
        bench = replace(bench, splits=Design(seed=design.seed).splits(sample))
    trial, dummy = yield [
        bench.on(_site_only).without_selection(like, "ridge"),
        bench.dummy(like),
    ]
    gain = trial.scored.gain_over(dummy.scored, sample.statistic)
    return {"score": trial.scored.performance[sample.statistic], "predicts": excludes_zero(gain)}


def confound_leak(
    bench: Bench, selector: Selector, trial: Trial, dummy: Trial
) -> Plan[dict[str, Any] | None]:
    """Shuffle the features, then remove the confounds: whatever still predicts is the confounds.

    Removal writes the confounds into skewed or coarse features, where a nonlinear model can read
    them (Hamdan et al. 2023).
    """
    sample = bench.data()
    if not sample.confounds.names:
        return None
    shuffled = bench.on(partial(_shuffled_features, seed=bench.seed))
    leak = (yield from shuffled.refit(selector, trial.selections)).scored
    gain = leak.gain_over(dummy.scored, sample.statistic)
    return {"score": leak.performance[sample.statistic], "leaks": excludes_zero(gain)}


def published_protocol(
    bench: Bench, selector: Selector, on_all_rows: Selection
) -> Plan[dict[str, Any] | None]:
    """The score by the method's own paper, whose selection has seen the rows it is tested on."""
    if not isinstance(selector, FIBE | FVS):
        return None
    real, shuffled = yield [
        _as_published(bench, selector, on_all_rows),
        _as_published(bench.on(partial(_shuffled_target, seed=bench.seed)), selector, None),
    ]
    return {
        "performance": real.scored.performance,
        "shuffled": shuffled.scored.performance,
        "n_selected": len(real.selections[0].selected),
    }


def _as_published(bench: Bench, selector: FIBE | FVS, known: Selection | None) -> Plan[Trial]:
    sample, pipeline = bench.data(), bench.pipeline(selector)
    everyone = np.arange(len(sample.y))
    if isinstance(selector, FIBE):
        folds = selector.voting_folds(sample)
        selection = known or (yield from pipeline.select(everyone))
        selector = clone(selector).set_params(average=False)
    else:
        folds = [holdout_split(sample, _PUBLISHED_HOLDOUT, [bench.seed, _CHECKS])]
        on_test_rows = PublishedFVS(**selector.get_params(deep=False), split=folds[0])
        selection = yield from bench.pipeline(on_test_rows).select(everyone)
    bench = replace(bench, splits=[Split(0, fold, *rows) for fold, rows in enumerate(folds)])
    return (yield from bench.refit(selector, [selection] * len(folds)))


def _site_only(sample: Sample) -> Sample:
    assert sample.site is not None
    return sample.predicting_from(encode_table(sample.site[:, None] == np.unique(sample.site)))


def _shuffled_features(sample: Sample, seed: int) -> Sample:
    order = np.random.default_rng([seed, _CHECKS]).permutation(len(sample.y))
    return replace(sample, X=replace(sample.X, values=sample.X.values[order]))


def _shuffled_target(sample: Sample, seed: int) -> Sample:
    return replace(sample, y=np.random.default_rng([seed, _CHECKS]).permutation(sample.y))
