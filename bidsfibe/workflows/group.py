"""The group level: study table, nested evaluation, saved results, report."""

import logging
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

import joblib
import pandas as pd

from bidsfibe import files
from bidsfibe.data.data import AnalysisData, Role
from bidsfibe.errors import UsageError
from bidsfibe.evaluation.run import Analysis, run_analyses
from bidsfibe.evaluation.splits import Resampling
from bidsfibe.notes import note, statements_by_topic
from bidsfibe.parallel.environment import release_memory
from bidsfibe.parallel.runner import Runner
from bidsfibe.phrases import listed, quoted, shortened
from bidsfibe.report import build
from bidsfibe.results.store import Results, StudyResults, left_out_table
from bidsfibe.results.verdict import other_contrasts
from bidsfibe.saved_model.model import TrainedModel, with_models
from bidsfibe.selection import METHODS
from bidsfibe.selection.base import Selector
from bidsfibe.settings import Settings
from bidsfibe.study.candidates import choose_families
from bidsfibe.study.joining.measures import COVARIATE
from bidsfibe.study.load import load_study
from bidsfibe.study.study import Study
from bidsfibe.workflows.apply import apply_model
from bidsfibe.workflows.check import assemble_targets, check_study, save_columns
from bidsfibe.workflows.participant import (
    ensure_extracted,
)
from bidsfibe.workflows.resume import lock_analysis, open_analysis

logger = logging.getLogger(__name__)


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

        targets, notes = assemble_targets(study, settings)
        for one in notes:
            logger.info("%s", one)
        analyses = [
            Analysis(data, _selectors(data, settings), choose_families(data, settings.compare))
            for data in targets
        ]
        for analysis in analyses:
            _introduce(analysis.data, analysis.selectors)
        resampling = Resampling(**{f.name: getattr(settings, f.name) for f in fields(Resampling)})
        with open_analysis(settings, runner, joblib.hash(targets, "sha1"), study.inputs):
            save_columns(folder, study, settings)
            _save_study(folder, study, targets)
            dataset = study.dataset
            del study  # Its tables take twice the memory of the analyses.
            release_memory()
            runs = run_analyses(analyses, resampling, runner, bool(settings.model))
            findings = list(map(with_models, runs))
            found = [results for results, _ in findings]
            StudyResults(found, dataset, notes, statements=statements_by_topic(notes)).save(folder)
            for results, _ in findings:
                _announce(results)
            with runner.beside(partial(_save_models, folder, findings)):
                report = build.write_report(folder, settings, runner)
            logger.info("The report is %s", report)
    return failed


def _save_study(folder: Path, study: Study, targets: list[AnalysisData]) -> None:
    study = _without_unused_columns(study, targets)
    files.write_tsv(folder / "features.tsv", study.table())
    files.write_json(folder / "features.json", study.sidecar())
    tables = [left_out_table(data.left_out).assign(target=data.target) for data in targets]
    files.write_tsv(folder / "left_out.tsv", pd.concat(tables))


def _without_unused_columns(study: Study, targets: list[AnalysisData]) -> Study:
    """A column that is no brain measure may hold record numbers, so only a used one is copied."""
    named = [one.name for one in (*study.columns_read(), study.family) if one]
    named += [name for data in targets for name in data.table.names]
    used = {at for name in named for at in study.columns_of(name)}
    features = study.measures.features
    kept = [at for at, one in enumerate(features) if one.source != COVARIATE or at in used]
    if len(kept) == len(features):
        return study
    values, features = study.measures.values[:, kept], [features[at] for at in kept]
    return replace(study, measures=replace(study.measures, values=values, features=features))


def _save_models(folder: Path, findings: list[tuple[Results, list[TrainedModel]]]) -> None:
    for results, models in findings:
        for model in models:
            model.save(folder / results.folder_name / model.method / "model")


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
    _refuse_unused_options(settings, selectors)
    return [selector.checked(data.task) for selector in selectors]


def _refuse_unused_options(settings: Settings, selectors: list[Selector]) -> None:
    """Refuse an option that only a method which does not run would take."""
    taken = {name for one in selectors for name in one.get_params()}
    for method, home in METHODS.items():
        for name in resolve_name(home)().get_params().keys() - taken:
            if getattr(settings, name) != getattr(Settings, name):
                raise UsageError(
                    f"--{name.replace('_', '-')} is an option of {method}, which does not run. "
                    "Leave it out, or add that method to --method."
                )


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
    for one in data.notes:
        logger.info("%s: %s", data.target, one)
    for reason, ids in left_out_table(data.left_out).groupby("reason")["participant_id"]:
        logger.info("%s: left out, %s: %s", data.target, reason, shortened([*ids.unique()], 10))


def _announce(results: Results) -> None:
    logger.info("%s", " ".join([results.verdict.text, *results.verdict.cautions]))
    lead = results.lead
    if results.design.clinical and lead.score is not None:  # The verdict gives only the gain.
        ends = note("interval", ends=lead.interval)
        score = note("score", label=results.task.statistic_label, score=lead.score, interval=ends)
        logger.info("  With the clinical columns, %s has %s.", lead.description.label, score)
    if results.confirmation:
        names = list(map(results.label, results.confirmed["feature"].unique()))
        logger.info("  %s %s", results.confirmation.text, quoted(names, 10))
    for contrast in other_contrasts(results):
        logger.info("  %s", note("contrast", one=contrast))
    for method in results.methods:
        if method.verdict.predicts and method.search.cap_hit:
            logger.info("  %s's search stopped at --max-features.", method.description.label)
        if method.holds_training_rows:
            logger.warning("  %s: %s", method.description.label, note("holds_training_rows"))
    for warning in dict.fromkeys(one for method in results.methods for one in method.warnings):
        logger.info("  %s", warning)
