"""Confirm features on all rows and inside each fold, and score the confirmed ones alone."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from bidsfibe.arrays import Ints
from bidsfibe.data.data import NOT_IMAGING, AnalysisData, Loader, Role
from bidsfibe.evaluation.baselines import CLINICAL, DUMMY, Baseline, PairedScores, paired_with
from bidsfibe.evaluation.cross_validation import CrossValidation, Trial
from bidsfibe.evaluation.preprocessing.least_squares import curves
from bidsfibe.evaluation.preprocessing.steps import (
    Inputs,
    SiteEffects,
    evict_cached_fits,
    scanned_columns,
)
from bidsfibe.evaluation.summaries.candidates import describe_features
from bidsfibe.notes import note
from bidsfibe.parallel.plan import Plan
from bidsfibe.results.records import Confirmation, MethodDescription
from bidsfibe.results.store import Results
from bidsfibe.selection.base import Selector
from bidsfibe.selection.descriptions import describe_confirmation
from bidsfibe.selection.posterior.claims import Confirmed, confirm_features
from bidsfibe.selection.search import Selection

COLUMNS = ["direction", "certainty", "effect", "effect_low", "effect_high", "set", "r"]


class ConfirmationRun(NamedTuple):
    on_all_rows: Confirmed
    by_split: list[Confirmed]


def confirm(data: AnalysisData, rows: Ints, seed: int) -> Confirmed:
    """Confirm features on `rows` alone. Sites, head size and other covariates are unpenalised."""
    evict_cached_fits()
    values, confounds, site = Inputs.of(data, rows)
    covariates = np.column_stack([confounds, curves(data.columns(*NOT_IMAGING).values[rows])])
    if data.head_size is not None:
        head = data.head_size[rows, None]
        # As a candidate or a confound, it is in the model already.
        if not any(
            ((part == head) | np.isnan(head)).all(axis=0).any() for part in (values, confounds)
        ):
            covariates = np.column_stack([covariates, head])
    if site is not None:
        effects = SiteEffects.fit(values, site, site.max() + 1, confounds, scanned_columns(data))
        values = effects.apply(values, site, confounds)
        covariates = np.column_stack([covariates, site[:, None] == np.unique(site)])
    return confirm_features(
        replace(data.X, values=values),
        data.candidates_in(Role.IMAGING),
        covariates,
        data.task,
        data.y[rows],
        None if data.groups is None else data.groups[rows],
        seed,
    )


def run_confirmation(cv: CrossValidation) -> Plan[ConfirmationRun]:
    row_sets = [np.arange(len(cv.load().y)), *(split.train for split in cv.splits)]
    first, *others = yield [partial(_confirm, cv.load, rows, cv.seed) for rows in row_sets]
    return ConfirmationRun(first, others)


def with_confirmed(
    selector: Selector, trial: Trial, final: Selection, run: ConfirmationRun | None
) -> tuple[Trial, Selection]:
    """Complete the selections of a method whose list is the confirmed features."""
    if run is None or not selector.confirms:
        return trial, final
    complete = partial(Confirmed.added_to, limit=selector.max_features)
    selections = list(map(complete, run.by_split, trial.selections))
    return trial._replace(selections=selections), complete(run.on_all_rows, final)


def score_confirmed(
    cv: CrossValidation,
    like: Selector,
    baselines: dict[Baseline, Trial],
    run: ConfirmationRun | None,
) -> Plan[tuple[Confirmed, PairedScores]]:
    """Fit ridge to what each training set confirmed, against the model without imaging."""
    run = run or (yield from run_confirmation(cv))
    ridge = like.with_model("ridge")
    models = ridge.models(cv.load().task)
    trial = yield from cv.refit(ridge, [Selection(one.features, models) for one in run.by_split])
    rival = CLINICAL if CLINICAL in baselines else DUMMY
    return run.on_all_rows, (
        yield from paired_with(cv, ridge, trial, rival, baselines[rival].scored)
    )


def add_confirmation(
    results: Results, load: Loader, found: tuple[Confirmed, PairedScores] | None
) -> Results:
    """Return the results with confirmed.tsv, which is empty unless something was `found`."""
    if found is None:
        empty = describe_features(load(), [])
        return replace(results, confirmed=empty.reindex(columns=[*empty, *COLUMNS]))
    (table, chains_agree, _), alone = found
    best, task = results.lead, results.task
    gain = best.gains[results.rival.name]
    share = (alone.gain.value or 0.0) / gain.value if gain and gain.value else None
    r = best.candidates.set_index("feature")["r"].reindex(table["feature"]).to_numpy()
    described = describe_features(load(), table["feature"].tolist())
    table = described.join(table.drop(columns="feature").reset_index(drop=True)).assign(r=r)
    beyond_head_size = load().head_size is not None
    confirmation = Confirmation(
        text=_text(table, chains_agree, beyond_head_size),
        chains_agree=chains_agree,
        score=alone.model.statistic,
        interval=alone.model.intervals()[task.statistic],
        share=share,
        description=MethodDescription(**describe_confirmation(beyond_head_size)),
        beyond_head_size=beyond_head_size,
    )
    return replace(results, confirmation=confirmation, confirmed=table)


def _text(table: pd.DataFrame, chains_agree: bool, beyond_head_size: bool) -> str:
    n_single, n_sets = table.loc[table["set"].isna(), "feature"].nunique(), table["set"].nunique()
    return str(
        note(
            "confirmed",
            n_single=n_single,
            n_sets=n_sets,
            chains_agree=chains_agree,
            beyond_head_size=beyond_head_size,
        )
    )


def _confirm(load: Loader, rows: Ints, seed: int) -> Confirmed:
    return confirm(load(), rows, seed)
