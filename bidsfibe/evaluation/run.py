"""The nested evaluation from start to end, for any number of targets and methods."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bidsfibe.data.data import AnalysisData
from bidsfibe.evaluation.baselines import (
    ALL_FEATURES,
    DUMMY,
    Baseline,
    Contest,
    all_features_gain,
    contest,
    run_baselines,
)
from bidsfibe.evaluation.cross_validation import CrossValidation, Trial
from bidsfibe.evaluation.inference import diagnostics
from bidsfibe.evaluation.inference.comparison import Entry, compare, method_entry, model_entries
from bidsfibe.evaluation.inference.confirmation import (
    add_confirmation,
    run_confirmation,
    score_confirmed,
    with_confirmed,
)
from bidsfibe.evaluation.inference.permutation import ShuffledTarget, corrected_p_values, permute
from bidsfibe.evaluation.inference.shuffles import Shuffler, shared_positions
from bidsfibe.evaluation.preprocessing.sites import treat_sites_alike
from bidsfibe.evaluation.splits import Resampling
from bidsfibe.evaluation.summaries.brain_age import predict_others
from bidsfibe.evaluation.summaries.candidates import describe_candidates
from bidsfibe.evaluation.summaries.target import MethodRun, TargetRun, summarise
from bidsfibe.models.catalogue import resolve_models
from bidsfibe.parallel.plan import Plan, run_inline
from bidsfibe.parallel.runner import Runner
from bidsfibe.results.records import Outcome
from bidsfibe.results.store import Results
from bidsfibe.results.verdict import judge
from bidsfibe.saved_model.model import TrainedModel
from bidsfibe.selection.base import Selector
from bidsfibe.selection.posterior.claims import Confirmed
from bidsfibe.selection.search import Selection

_NOTHING = partial(type(None))
"""A job that stands for a step which does not apply."""


class Analysis(NamedTuple):
    data: AnalysisData
    selectors: list[Selector]
    """One for each method, the same methods for every target of a run."""


class Findings(NamedTuple):
    results: Results
    models: list[TrainedModel]
    """One for each method."""


def run_analyses(
    analyses: list[Analysis], resampling: Resampling, runner: Runner, compare_models: bool = False
) -> list[Findings]:
    plans = []
    for data, selectors in analyses:
        splits = resampling.splits(data)
        resampling.check_splits(data, splits)
        shared = runner.share(treat_sites_alike(data, splits))
        cv = CrossValidation(shared.get, splits, resampling.seed)
        checked = [selector.checked(data.task) for selector in selectors]
        plans.append(_run_target(cv, checked, resampling, compare_models))
    runs: list[TargetRun] = runner.run("Nested evaluation", plans)

    positions = shared_positions([data.ids for data, _ in analyses])
    shuffled = [
        ShuffledTarget(
            run.cv.load,
            runner.share(Shuffler.of(run.cv.load(), rows)),
            [method.selector for method in run.methods],
            resampling,
        )
        for run, rows in zip(runs, positions, strict=True)
    ]
    observed = [[method.tested_statistic for method in run.methods] for run in runs]
    test = permute(shuffled, observed, resampling.permutations)
    [nulls] = runner.run("Permutations", [test]) if resampling.permutations else [run_inline(test)]

    judged = [
        judge(summarise(run, target.shuffler.get(), null, p))
        for run, target, null, p in zip(
            runs, shuffled, nulls, corrected_p_values(nulls), strict=True
        )
    ]
    # Nothing is confirmed unless the target is predicted.
    predicted = [at for at, one in enumerate(judged) if one.verdict.outcome is Outcome.PREDICTS]
    scored = runner.run("Confirming features", [_score_confirmed(runs[at]) for at in predicted])
    found = dict(zip(predicted, scored, strict=True))
    return [
        _with_models(run, add_confirmation(results, run.cv.load, found.get(at)))
        for at, (run, results) in enumerate(zip(runs, judged, strict=True))
    ]


def _score_confirmed(run: TargetRun) -> Plan[tuple[Confirmed, Contest]]:
    return score_confirmed(run.cv, run.methods[0].selector, run.baselines, run.confirmation)


def _run_target(
    cv: CrossValidation, selectors: list[Selector], resampling: Resampling, compare_models: bool
) -> Plan[TargetRun]:
    data = cv.load()
    tested, *finals, baselines, site_alone, confirmation = yield [
        cv.run_all(selectors),
        *(cv.pipeline(selector).select(np.arange(len(data.y))) for selector in selectors),
        run_baselines(cv, selectors[0]),
        diagnostics.site_alone(cv, resampling, selectors[0]),
        run_confirmation(cv) if any(one.confirms for one in selectors) else _NOTHING,
    ]
    completed = [
        with_confirmed(selector, trial, final, confirmation)
        for selector, trial, final in zip(selectors, tested, finals, strict=True)
    ]
    trials = [trial for trial, _ in completed]
    *methods, by_model, gain = yield [
        *(
            _follow_up(cv, resampling, selector, trial, final, baselines)
            for selector, (trial, final) in zip(selectors, completed, strict=True)
        ),
        model_entries(cv, selectors, trials) if compare_models else partial(list),
        all_features_gain(cv, selectors[0], baselines),
    ]
    entries = [
        Entry(None, resolve_models("ridge", data.task.name)[0].name, baselines[ALL_FEATURES]),
        *(method_entry(cv, method.selector, method.trial) for method in methods),
        *by_model,
    ]
    selected = {one.selector.method: one.final.renamed(data.X.names).selected for one in methods}
    return TargetRun(
        cv,
        resampling,
        methods,
        baselines,
        gain,
        site_alone,
        confirmation,
        compare(cv, entries, selected),
    )


def _follow_up(
    cv: CrossValidation,
    resampling: Resampling,
    selector: Selector,
    trial: Trial,
    final: Selection,
    baselines: dict[Baseline, Trial],
) -> Plan[MethodRun]:
    """Fit the model to publish, and run the checks that need the selections."""
    fitted, described, leak, published, others, *contests = yield [
        partial(cv.pipeline(selector).fit, np.arange(len(cv.load().y)), final),
        partial(describe_candidates, cv.load, final, trial.selections),
        diagnostics.confound_leak(cv, selector, trial, baselines[DUMMY]),
        diagnostics.published_protocol(cv, selector) if resampling.published_protocol else _NOTHING,
        predict_others(cv, selector, trial),
        *(contest(cv, selector, trial, one, rival.scored) for one, rival in baselines.items()),
    ]
    gains = {one.name: found.gain for one, found in zip(baselines, contests, strict=True)}
    return MethodRun(selector, trial, final, fitted, described, gains, leak, published, others)


def _with_models(run: TargetRun, results: Results) -> Findings:
    models = [
        TrainedModel.of(run.cv.load(), saved, one.fitted, one.trial.scored.held_out)
        for saved, one in zip(results.methods, run.methods, strict=True)
    ]
    methods = [
        replace(saved, holds_training_rows=model.holds_training_rows)
        for saved, model in zip(results.methods, models, strict=True)
    ]
    return Findings(replace(results, methods=methods), models)
