"""The group level: study table, nested evaluation, saved results, report."""

import logging
from dataclasses import fields
from functools import partial
from pkgutil import resolve_name

from bidsfibe.data.data import AnalysisData, Role
from bidsfibe.evaluation.run import Analysis, run_analyses
from bidsfibe.evaluation.splits import Resampling
from bidsfibe.parallel.environment import release_memory
from bidsfibe.parallel.runner import Runner
from bidsfibe.phrases import listed, quoted
from bidsfibe.report import build
from bidsfibe.results.store import Results
from bidsfibe.saved_model import privacy
from bidsfibe.selection import METHODS
from bidsfibe.selection.base import Selector
from bidsfibe.settings import Settings
from bidsfibe.study.build import build_analyses
from bidsfibe.study.load import load_study
from bidsfibe.workflows import saving
from bidsfibe.workflows.apply import apply_model
from bidsfibe.workflows.check import check_study, save_columns
from bidsfibe.workflows.participant import (
    ensure_extracted,
)
from bidsfibe.workflows.resume import lock_analysis, open_analysis

logger = logging.getLogger(__name__)

_QUICK_VALUES = 5_000


def run_group(settings: Settings, runner: Runner) -> list[str]:
    """Run the analysis, and return the participants whose extraction failed."""
    with lock_analysis(settings) as folder:
        failed = ensure_extracted(settings, runner)
        study = load_study(settings)
        if settings.check:
            check_study(folder, study, settings)
            return failed
        if settings.apply:
            apply_model(study, settings, runner)
            return failed

        targets = build_analyses(study, settings)
        for note in study.notes:
            logger.info("%s", note)
        analyses = [Analysis(data, _selectors(data, settings)) for data in targets]
        for analysis in analyses:
            _introduce(*analysis)
        resampling = Resampling(**{f.name: getattr(settings, f.name) for f in fields(Resampling)})
        if _is_quick(targets, settings):
            runner.n_jobs = 1
        with open_analysis(settings, runner, saving.digest(targets), study.inputs):
            save_columns(folder, study, settings)
            saving.save_study(folder, study, targets)
            dataset, notes = study.dataset, study.notes
            del study  # Its tables take twice the memory of the analyses.
            release_memory()
            findings = run_analyses(analyses, resampling, runner, bool(settings.model))
            saving.save_results(folder, dataset, notes, findings)
            for results, _ in findings:
                _announce(results)
            with runner.beside(partial(saving.save_models, folder, findings)):
                report = build.write_report(folder, settings, runner)
            logger.info("The report is %s", report)
    return failed


def _is_quick(targets: list[AnalysisData], settings: Settings) -> bool:
    """Say whether starting workers would take longer than the analysis."""
    size = sum(data.X.values.size for data in targets) * settings.repeats
    return size < _QUICK_VALUES and not settings.permutations and not settings.model


def _selectors(data: AnalysisData, settings: Settings) -> list[Selector]:
    """Give each method the settings that have its parameters' names, where the user made them."""
    given = {name: value for name, value in vars(settings).items() if value not in (None, ())}
    given |= {
        "task": data.task.name,
        "positive_class": data.task.positive_class,
        "keep": data.names(Role.KEPT),
        "random_state": settings.seed,
    }
    selectors = [resolve_name(METHODS[method])() for method in settings.method]
    for one in selectors:
        names = given.keys() & one.get_params()
        if one.method == "boruta" and "fibe" in settings.method:
            names.discard("max_iter")  # FIBE's few rounds would be too few to confirm any feature.
        one.set_params(**{name: given[name] for name in names})
    return [selector.checked(data.task) for selector in selectors]


def _introduce(data: AnalysisData, selectors: list[Selector]) -> None:
    positive = data.task.positive_class
    logger.info(
        "%s: %s%s, %d participants, %d candidates, by %s",
        data.target,
        data.task.name,
        "" if positive is None else f" (positive class: {positive})",
        data.n_participants,
        len(data.X.names),
        listed(selector.label for selector in selectors),
    )
    for note in data.notes:
        logger.info("%s: %s", data.target, note)
    for reason, ids in saving.left_out_table(data.left_out).groupby("reason")["participant_id"]:
        names = ids.unique().tolist()
        more = f" and {len(names) - 10} more (see left_out.tsv)" if len(names) > 10 else ""
        logger.info("%s: left out, %s: %s%s", data.target, reason, ", ".join(names[:10]), more)


def _announce(results: Results) -> None:
    logger.info("%s", " ".join([results.verdict.text, *results.verdict.cautions]))
    if results.confirmation:
        names = results.confirmed["feature"].unique().tolist()
        logger.info("  %s %s", results.confirmation.text, quoted(names, 10))
    for method in results.methods:
        logger.info("  %s: %s", method.description.label, method.verdict.text)
        if method.verdict.predicts and method.selected:
            selected = method.selected
            logger.info("    Selected: %d, led by %s", len(selected), ", ".join(selected[:5]))
            if method.search.cap_hit:
                logger.info("    A search stopped at --max-features.")
        for one in method.contrasts:
            logger.info("    %s", one.text)
        if method.verdict.worse_than_all_features:
            logger.info("    Ridge on all features does better.")
        if method.holds_training_rows:
            logger.warning("    Its saved model %s", privacy.WARNING)
    for warning in dict.fromkeys(one for method in results.methods for one in method.warnings):
        logger.info("  %s", warning)
