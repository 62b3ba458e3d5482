"""The nested evaluation from start to end, for any number of targets and methods."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bidsfibe.arrays import Ints
from bidsfibe.evaluation import checks
from bidsfibe.evaluation.candidates import Described, describe_candidates
from bidsfibe.evaluation.comparison import Entry, compare, method_entry, model_entries
from bidsfibe.evaluation.design import Design
from bidsfibe.evaluation.permutation import NullDistribution, null_run, p_values
from bidsfibe.evaluation.results import Evaluation, MethodRun, assemble
from bidsfibe.evaluation.sample import Data, Sample
from bidsfibe.evaluation.shuffles import Shuffler
from bidsfibe.evaluation.trials import Bench, Trial
from bidsfibe.evaluation.verdict import narrow_denials
from bidsfibe.parallel.plan import Plan
from bidsfibe.parallel.runner import Runner
from bidsfibe.selection.base import Selector
from bidsfibe.selection.outcome import Selection


@dataclass(frozen=True, eq=False)
class Target:
    sample: Sample
    selectors: list[Selector]
    """One for each method, the same methods for every target."""
    slots: Ints
    """Each row's place among the rows of all targets."""
    compare_models: bool = False


class Analysis(NamedTuple):
    evaluations: list[Evaluation]
    comparison: dict[str, Any]


class _Observed(NamedTuple):
    runs: list[MethodRun]
    comparison: dict[str, Any]


def analyse(targets: list[Target], design: Design, runner: Runner) -> list[Analysis]:
    benches = [
        Bench(runner.share(t.sample).get, t.sample.n_classes, design.splits(t.sample), design.seed)
        for t in targets
    ]
    plans = [
        _observe(target, bench, design) for target, bench in zip(targets, benches, strict=True)
    ]
    observed: list[_Observed] = runner.run("Nested evaluation", plans)

    shufflers = [runner.share(Shuffler.of(target.sample, target.slots)) for target in targets]
    cases = [
        (bench, shuffler, run)
        for bench, shuffler, seen in zip(benches, shufflers, observed, strict=True)
        for run in seen.runs
    ]
    # Shuffle by shuffle, so that asking for more only adds to the end of the list.
    null_runs = runner.run(
        "Permutations",
        [
            partial(null_run, bench.pipeline(run.selector), shuffler, design, index)
            for index in range(design.permutations)
            for bench, shuffler, run in cases
        ],
    )
    nulls = [
        NullDistribution(
            run.trial.scored.performance[bench.data().statistic], null_runs[at :: len(cases)]
        )
        for at, (bench, _, run) in enumerate(cases)
    ]

    n_methods = len(targets[0].selectors)
    tests = [p_values(nulls[method::n_methods]) for method in range(n_methods)]
    evaluations = [
        assemble(bench, design, run, shuffler.get(), null, tests[at % n_methods][at // n_methods])
        for at, ((bench, shuffler, run), null) in enumerate(zip(cases, nulls, strict=True))
    ]
    analyses = [
        Analysis(evaluations[at * n_methods : (at + 1) * n_methods], seen.comparison)
        for at, seen in enumerate(observed)
    ]
    for analysis in analyses:
        narrow_denials([evaluation.results for evaluation in analysis.evaluations])
    return analyses


def _observe(target: Target, bench: Bench, design: Design) -> Plan[_Observed]:
    selectors, everyone = target.selectors, np.arange(len(target.sample.y))
    *found, baselines, site_alone = yield [
        *(bench.run(selector) for selector in selectors),
        *(bench.pipeline(selector).select(everyone) for selector in selectors),
        bench.baselines(selectors[0]),
        checks.site_alone(bench, design, selectors[0]),
    ]
    trials, finals = found[: len(selectors)], found[len(selectors) :]
    *runs, by_model = yield [
        *(
            _follow_up(bench, design, *method, baselines, site_alone)
            for method in zip(selectors, trials, finals, strict=True)
        ),
        model_entries(bench, selectors, trials) if target.compare_models else partial(list),
    ]
    entries = [
        Entry("none", "ridge", baselines["all_features"]),
        *(method_entry(run.selector, run.trial, bench.n_classes) for run in runs),
        *by_model,
    ]
    names = target.sample.X.names
    selected = {run.selector.method: run.final.renamed(names).selected for run in runs}
    return _Observed(runs, compare(bench, entries, selected))


def _follow_up(
    bench: Bench,
    design: Design,
    selector: Selector,
    trial: Trial,
    final: Selection,
    baselines: dict[str, Trial],
    site_alone: dict[str, Any] | None,
) -> Plan[MethodRun]:
    """Fit the model to publish, and run the checks that need the selections."""
    everyone = np.arange(len(bench.data().y))
    work: dict[str, Any] = {
        "fitted": partial(bench.pipeline(selector).fit, everyone, final),
        "described": partial(_describe, bench.data, final, trial.selections),
        "confound_leak": checks.confound_leak(bench, selector, trial, baselines["dummy"]),
    }
    if "covariates" in baselines:
        work["with_covariates"] = bench.with_covariates(selector, trial.selections)
        work["covariates_alone"] = bench.covariates_alone(
            selector, trial.selections, baselines["covariates"]
        )
    if design.published_protocol:
        work["published_protocol"] = checks.published_protocol(bench, selector, final)
    done = dict(zip(work, (yield list(work.values())), strict=True))
    return MethodRun(selector, trial, final, baselines, site_alone=site_alone, **done)


def _describe(data: Data, final: Selection, folds: list[Selection]) -> Described:
    return describe_candidates(data(), final, folds)
