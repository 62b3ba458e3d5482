"""Apply a saved model to a new cohort, and score it where outcomes are known."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from bidsfibe import files
from bidsfibe.parallel.runner import Runner
from bidsfibe.results.records import Contrast
from bidsfibe.results.store import target_folder
from bidsfibe.results.verdict import score_text
from bidsfibe.saved_model.model import TrainedModel
from bidsfibe.saved_model.recognition import find_trainers
from bidsfibe.settings import Settings
from bidsfibe.study.cohort import ModelColumns, new_cohort
from bidsfibe.study.study import Study
from bidsfibe.workflows import saving
from bidsfibe.workflows.applied_results import applied_predictions, applied_results
from bidsfibe.workflows.check import save_columns
from bidsfibe.workflows.resume import open_analysis

logger = logging.getLogger(__name__)


def apply_model(study: Study, settings: Settings, runner: Runner) -> None:
    assert settings.apply is not None
    model = TrainedModel.load(settings.apply)
    cohort = new_cohort(study, settings, _columns(model))
    y = np.full(len(cohort.X), np.nan) if cohort.y is None else model.encode(cohort.y)
    adapt_on = None if cohort.adapt is None else np.where(cohort.adapt, y, np.nan)
    applied = model.apply(cohort.X, cohort.confounds, cohort.site, adapt_on)
    marks = (applied.in_training, find_trainers(settings.apply, model.target, cohort.X))
    if known := [one for one in marks if one is not None]:
        applied = applied._replace(in_training=np.any(known, axis=0))
    table = applied_predictions(model, cohort, applied)
    results = applied_results(model, cohort, applied, table, y, settings.seed)

    model_files = sorted(path for path in settings.apply.iterdir() if path.is_file())
    content = saving.digest_table(table, model.target)
    with open_analysis(settings, runner, content, [*study.inputs, *model_files]) as folder:
        save_columns(folder, study, settings)
        files.write_tsv(folder / "left_out.tsv", saving.left_out_table(cohort.left_out))
        place = folder / target_folder(model.target) / files.path_part(model.method)
        files.write_tsv(place / "predictions.tsv", table.reset_index())
        files.write_json(place / "results.json", results)
        _announce(model, results, place / "predictions.tsv")

        from bidsfibe.report.applied import write_applied_report

        logger.info("The report is %s", write_applied_report(folder, place))


def _columns(model: TrainedModel) -> ModelColumns:
    labels = {model.target: list(map(str, model.classes)), str(model.site): model.sites}
    prints = model.training.fingerprints
    return ModelColumns(
        model.features,
        model.confounds,
        model.site,
        model.target,
        model.task,
        levels={name: known for name, known in labels.items() if known} | model.levels,
        units=model.training.units,
        optional=prints.columns if prints else (),
        change=model.change,
    )


def _announce(model: TrainedModel, results: dict[str, Any], predictions: Path) -> None:
    for warning in results["warnings"]:
        logger.warning("%s", warning)
    if results["performance"]:
        name = results["statistic"]
        text = score_text(model.task, results["performance"][name], results["intervals"][name])
        logger.info("%s, %d scans: %s", results["outcome"], results["n_scored"], text)
    for one in results["contrasts"]:
        logger.info("%s", Contrast(**one).text)
    logger.info("The predictions are in %s", predictions)
