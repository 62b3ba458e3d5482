"""The nested evaluation from start to end, for any number of targets and methods."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bidsfibe.data.data import AnalysisData
from bidsfibe.evaluation.baselines import (
    ALL_FEATURES,
    CLINICAL,
    DUMMY,
    Baseline,
    PairedScores,
    all_features_gain,
    gains_over,
    run_baselines,
)
from bidsfibe.evaluation.cross_validation import CrossValidation, Trial
from bidsfibe.evaluation.inference import diagnostics
from bidsfibe.evaluation.inference.association import (
    Shuffled,
    association_tests,
    count_shuffles,
    share_as_high,
    shuffled_statistics,
)
from bidsfibe.evaluation.inference.comparison import (
    Entry,
    compare,
    compare_families,
    method_entry,
    model_entries,
    score_by_size,
)
from bidsfibe.evaluation.inference.confirmation import (
    add_confirmation,
    run_confirmation,
    score_confirmed,
    with_confirmed,
)
from bidsfibe.evaluation.inference.explanations import examine_columns
from bidsfibe.evaluation.inference.permutation import Rerun, ShuffledTarget, permute
from bidsfibe.evaluation.inference.shuffles import Places, Shuffler, shared_places
from bidsfibe.evaluation.preprocessing.sites import decide_harmonization
from bidsfibe.evaluation.splits import AUTO, Resampling
from bidsfibe.evaluation.summaries.brain_age import predict_others
from bidsfibe.evaluation.summaries.candidates import describe_candidates, describe_effects
from bidsfibe.evaluation.summaries.target import MethodRun, TargetRun, summarise
from bidsfibe.features import Families
from bidsfibe.models.catalogue import resolve_models
from bidsfibe.parallel.plan import Plan, each, named
from bidsfibe.parallel.runner import Runner
from bidsfibe.results.store import Results
from bidsfibe.results.verdict import LEVEL, judge
from bidsfibe.selection.base import Selector
from bidsfibe.selection.posterior.claims import Confirmed
from bidsfibe.selection.search import Selection


class Analysis(NamedTuple):
    data: AnalysisData
    selectors: list[Selector]
    """One for each method, the same methods for every target of a run."""
    families: Families


class Finding(NamedTuple):
    results: Results
    run: TargetRun


def run_analyses(
    analyses: list[Analysis], resampling: Resampling, runner: Runner, compare_models: bool = False
) -> list[Finding]:
    places = shared_places([one.data.ids for one in analyses])
    n_shuffles, tests, plans = count_shuffles([one.data for one in analyses]), [], []
    tables = []
    for (data, selectors, families), own in zip(analyses, places, strict=True):
        splits = resampling.splits(data)
        resampling.check_splits(data, splits)
        shared = runner.share(decide_harmonization(data, splits))
        cv = CrossValidation(shared.get, splits, resampling.seed)
        checked = [selector.checked(data.task) for selector in selectors]
        tests.append(partial(shuffled_statistics, cv.load, own, n_shuffles, resampling.seed))
        tables.append(partial(describe_effects, cv.load, own, n_shuffles, resampling.seed))
        plans.append(_run_target(cv, checked, families, resampling, compare_models))
    shuffled, effects, runs = runner.run(
        "Nested evaluation", [each(tests), each(tables), each(plans)]
    )
    reruns = _rerun_on_shuffles(runs, places, resampling, runner)
    summaries = list(map(summarise, runs, association_tests(shuffled), reruns))
    summaries = [replace(one, effects=table) for one, table in zip(summaries, effects, strict=True)]
    judged = _judge_beside_other_columns(summaries, runs, shuffled, runner)

    # Nothing is confirmed without a finding.
    predicted = [at for at, one in enumerate(judged) if one.verdict.outcome.is_finding]
    scored = runner.run("Confirming features", [_score_confirmed(runs[at]) for at in predicted])
    found = dict(zip(predicted, scored, strict=True))
    return [
        Finding(add_confirmation(results, run.cv.load, found.get(at)), run)
        for at, (run, results) in enumerate(zip(runs, judged, strict=True))
    ]


def _judge_beside_other_columns(
    summaries: list[Results], runs: list[TargetRun], shuffled: list[Shuffled], runner: Runner
) -> list[Results]:
    """Judge each target, and again once its finding has been held against the unused columns."""
    judged = list(map(judge, summaries))
    jobs = {
        at: partial(examine_columns, run.cv.load, test.statistics[1:], run.cv.seed)
        for at, (run, test) in enumerate(zip(runs, shuffled, strict=True))
        # What the direct test never found cannot vanish from it.
        if judged[at].verdict.outcome.is_finding and share_as_high(test.statistics)[0] <= LEVEL
    }
    if not jobs:
        return judged
    [examined] = runner.run("Other explanations", [each(jobs.values())])
    for at, columns in zip(jobs, examined, strict=True):
        judged[at] = judge(replace(summaries[at], other_columns=columns))
    return judged


def _rerun_on_shuffles(
    runs: list[TargetRun], places: list[Places], resampling: Resampling, runner: Runner
) -> list[dict[str, Rerun]]:
    """Give methods p-values of their own: all if asked, and else only a nonlinear lead method."""
    chosen = [run.methods for run in runs]
    if resampling.permutations == AUTO:
        chosen = [[run.lead] for run in runs]
        # Such a model may find what the direct test cannot.
        if all(
            model.is_covered_by_direct_test
            for run in runs
            for model in run.lead.selector.models(run.cv.load().task)
        ):
            return [{} for _ in runs]
    if not resampling.permutations:
        return [{} for _ in runs]
    targets = [
        ShuffledTarget(
            run.cv.load,
            runner.share(Shuffler.of(run.cv.load(), own)),
            [method.selector for method in methods],
            resampling,
        )
        for run, own, methods in zip(runs, places, chosen, strict=True)
    ]
    observed = [[method.tested_statistic for method in methods] for methods in chosen]
    [reruns] = runner.run("Permutations", [permute(targets, observed, resampling.permutations)])
    return reruns


def _score_confirmed(run: TargetRun) -> Plan[tuple[Confirmed, PairedScores]]:
    return score_confirmed(run.cv, run.like, run.baselines, run.confirmation)


def _run_target(
    cv: CrossValidation,
    selectors: list[Selector],
    families: Families,
    resampling: Resampling,
    compare_models: bool,
) -> Plan[TargetRun]:
    data, (like, *_) = cv.load(), selectors
    confirms = any(one.confirms for one in selectors)
    first = yield from named(
        trials=cv.run_all(selectors),
        finals=each(cv.pipeline(one).select(np.arange(len(data.y))) for one in selectors),
        baselines=run_baselines(cv, like),
        site_alone=diagnostics.site_alone(cv, resampling, like),
        confirmation=run_confirmation(cv) if confirms else None,
    )
    baselines = first.baselines
    completed = [
        with_confirmed(selector, trial, final, first.confirmation)
        for selector, trial, final in zip(selectors, first.trials, first.finals, strict=True)
    ]
    trials = [trial for trial, _ in completed]
    second = yield from named(
        methods=each(
            _follow_up(cv, resampling, selector, trial, final, baselines)
            for selector, (trial, final) in zip(selectors, completed, strict=True)
        ),
        by_model=model_entries(cv, selectors, trials) if compare_models else None,
        families=compare_families(cv, families, selectors, trials),
        gain=None if confirms else all_features_gain(cv, like, baselines),
    )
    methods = second.methods
    entries = [
        Entry(None, resolve_models("ridge", data.task.family)[0].name, baselines[ALL_FEATURES]),
        *(method_entry(cv, method.selector, method.trial) for method in methods),
        *(second.by_model or ()),
    ]
    selected = {one.selector.method: one.final.renamed(data.X.names).selected for one in methods}
    return TargetRun(
        cv,
        resampling,
        like,
        methods,
        baselines,
        # The lead model reads all features itself.
        next((m.gains.get(CLINICAL.name) for m in methods if m.selector.confirms), second.gain),
        first.site_alone,
        first.confirmation,
        compare(cv, entries, selected),
        second.families,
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
    done = yield from named(
        fitted=partial(cv.pipeline(selector).fit, np.arange(len(cv.load().y)), final),
        described=partial(describe_candidates, cv.load, final, trial.selections),
        confound_leak=diagnostics.confound_leak(cv, selector, trial, baselines[DUMMY]),
        published_protocol=diagnostics.published_protocol(cv, selector)
        if resampling.published_protocol
        else None,
        others=predict_others(cv, selector, trial),
        gains=gains_over(baselines, cv, selector, trial),
        by_size=score_by_size(cv, selector, trial),
    )
    return MethodRun(selector, trial, final, **vars(done))
