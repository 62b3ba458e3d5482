"""Apply a saved model to a new cohort, and score it where outcomes are known."""

import logging
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from bidsfibe import files
from bidsfibe.data.assemble import assemble
from bidsfibe.data.data import AnalysisData
from bidsfibe.data.repeat_scans import join_repeat_scans
from bidsfibe.errors import UsageError
from bidsfibe.features import CLINICAL
from bidsfibe.notes import note
from bidsfibe.parallel.runner import Runner
from bidsfibe.results.store import CohortResults, left_out_table, target_folder
from bidsfibe.results.verdict import other_contrasts
from bidsfibe.saved_model.cohort import cohort_results
from bidsfibe.saved_model.model import TrainedModel
from bidsfibe.settings import Settings
from bidsfibe.study.joining.measures import COVARIATE
from bidsfibe.study.review import stop_on_doubts
from bidsfibe.study.sources import StudyColumns
from bidsfibe.study.study import Study
from bidsfibe.tables.cells import fold
from bidsfibe.workflows import resume
from bidsfibe.workflows.check import save_columns

logger = logging.getLogger(__name__)

_MOST_PAGES = 20
# Any other option is refused, unless its value agrees with the model. The task judges its own.
_HONOURED = {
    *("bids_dir", "output_dir", "level", "participant_label", "session_label", "derivatives"),
    *("atlas", "atlas_space", "bids_filter_file", "features_table", "phenotype", "id_column"),
    *("session_column", "columns", "check", "positive_class", "event", "horizon", "where"),
    *("contrast", "site", "adapt_on", "groups", "seed", "name", "apply", "all_figures", "nprocs"),
    *("competing", "entry"),
    *("work_dir", "scheduler"),
}


def new_cohort(study: Study, settings: Settings) -> tuple[TrainedModel, AnalysisData]:
    """Load the model, and lay the study out for it."""
    assert settings.apply is not None
    model, source = TrainedModel.load(settings.apply), StudyColumns(study, settings)
    _refuse_unused_options(settings, model)
    target, question = (*settings.target, model.target)[0], model.question(settings)
    others = map(fold, [*question.confounds, settings.contrast or ""])
    if fold(model.target) != fold(target) and fold(model.target) in others:
        raise UsageError(
            f"'{model.target}' is the model's name for its outcome, which is '{target}' in this "
            f"cohort. Give this cohort's '{model.target}' another name."
        )
    positions = [source.position_of(one) for one in model.features if one.source != CLINICAL]
    used = [source.measures.names[at] for at in positions if at is not None]
    stop_on_doubts(study, settings, [*used, *question.clinical, *question.confounds, target])
    if model.change and model.change.change_of != "outcome" and not settings.change:
        raise UsageError(
            "The model predicts from the change between two scans. Name their sessions with "
            "--change FROM TO."
        )
    if model.change and settings.adapt_on and not settings.change:
        raise UsageError("To adapt a model of change, name its sessions with --change FROM TO.")
    data = assemble(source, target, question, like=model)

    # All measures tell who was scanned twice, and not only the few that the model reads.
    imaging = np.flatnonzero([one.source != COVARIATE for one in source.measures.features])
    scans = source.measures.values[np.ix_(source.ids.get_indexer(data.ids), imaging)]
    groups = join_repeat_scans(scans, data.groups, data.site.codes if data.site else None)
    labels = _column_labels(model, data)
    return model, replace(data, target=model.target, groups=groups, column_labels=labels)


def _column_labels(model: TrainedModel, data: AnalysisData) -> dict[str, str]:
    """The cohort's own labels win. Its outcome's columns may have other names than in training."""
    labels, theirs = dict(model.column_labels), data.task.columns(data.target)
    for option, name in model.task.columns(model.target).items():
        if option in theirs and name in model.column_labels:
            labels[theirs[option]] = model.column_labels[name]
    labels |= data.column_labels
    if data.target in labels:
        labels[model.target] = labels[data.target]
    return labels


def apply_model(study: Study, settings: Settings, runner: Runner) -> None:
    assert settings.apply is not None
    model, data = new_cohort(study, settings)
    applied = model.apply(data, settings.apply)
    results = cohort_results(model, data, settings.apply, settings.seed, applied)
    explanation = model.explanation(data, applied)

    model_files = sorted(path for path in settings.apply.iterdir() if path.is_file())
    content = resume.digest([model.target, results.predictions.to_csv()])
    with resume.open_analysis(settings, runner, content, [*study.inputs, *model_files]) as folder:
        save_columns(folder, study, settings)
        files.write_tsv(folder / "left_out.tsv", left_out_table(data.left_out))
        place = folder / target_folder(model.target) / files.path_part(model.method)
        results.save(place)
        table = explanation.table(data.ids)
        ids = ["participant_id", "session_id"][: data.ids.nlevels]
        files.write_tsv(place / "explanations.tsv", table.reset_index(names=ids))
        _announce(results, place / "predictions.tsv")
        for caution in model.z_cautions(applied):
            logger.warning("%s", caution)

        from bidsfibe.report.applied import PersonalPages, write_applied_report

        if settings.participant_label or data.n_participants <= _MOST_PAGES:
            PersonalPages(model, results, applied, explanation, settings).write(place / "people")
            logger.info("Each person's page is in %s", place / "people")
        report = write_applied_report(folder, place, settings.all_figures)
        logger.info("The report is %s", report)


def _refuse_unused_options(settings: Settings, model: TrainedModel) -> None:
    inputs, confounds = {fold(one.name) for one in model.features}, {*map(fold, model.confounds)}
    agrees: dict[str, Any] = {
        "target": len(settings.target) == 1,
        "method": settings.method == (model.method,),
        "task": settings.task == model.task_name,
        "keep": inputs.issuperset(map(fold, settings.keep)),
        "clinical": inputs.issuperset(map(fold, settings.clinical)),
        "confounds": settings.contrast or confounds.issuperset(map(fold, settings.confounds)),
        "harmonize": model.predictor.preprocessing.sites is None,
        "change": model.change,
        "change_of": model.change and settings.change_of == model.change.change_of,
        "permutations": not settings.permutations,
    }
    remedies = {
        "target": "It takes one, the model's outcome under this cohort's name.",
        "confounds": "The model has its own, and further ones only adjust --contrast.",
        "train_on": "To choose who is predicted, use --where.",
        "change": "The model was trained without --change.",
    }
    for field in fields(settings):
        name = field.name
        if (
            name not in _HONOURED
            and getattr(settings, name) != field.default
            and not agrees.get(name)
        ):
            raise UsageError(
                f"--apply trains nothing, so it cannot use this --{name.replace('_', '-')}. "
                + remedies.get(name, "Leave the option out, or train a new model with it.")
            )


def _announce(results: CohortResults, predictions: Path) -> None:
    for warning in results.warnings:
        logger.warning("%s", warning)
    logger.info("%s", results.verdict.text)
    for one in other_contrasts(results):
        logger.info("%s", note("contrast", one=one))
    logger.info("The predictions are in %s", predictions)
