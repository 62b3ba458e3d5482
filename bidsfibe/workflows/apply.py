"""Apply a saved model to a new cohort, and score it where outcomes are known."""

import logging
from typing import Any

import numpy as np
import pandas as pd

from bidsfibe import files
from bidsfibe.evaluation.model import TrainedModel
from bidsfibe.evaluation.results import FORMAT_VERSION
from bidsfibe.evaluation.scores import HeldOut
from bidsfibe.evaluation.uncertainty import calibration, score
from bidsfibe.evaluation.verdict import score_text
from bidsfibe.parallel.runner import Runner
from bidsfibe.selection.base import task_name
from bidsfibe.settings import Settings
from bidsfibe.study.cohort import Cohort, new_cohort
from bidsfibe.study.load import Study
from bidsfibe.workflows import saving
from bidsfibe.workflows.resume import open_analysis

logger = logging.getLogger(__name__)


def apply_model(study: Study, settings: Settings, runner: Runner) -> None:
    assert settings.apply is not None
    model = TrainedModel.load(settings.apply)
    task = task_name(len(model.classes))
    cohort = new_cohort(
        study,
        settings,
        model.features,
        model.confounds,
        model.site,
        settings.target[0] if settings.target else model.target,
        task,
        spellings=[*map(str, model.classes), *model.sites],
        levels=model.levels,
    )
    table = model.predict(cohort.X, cohort.confounds, cohort.site)
    if cohort.y is not None:
        table.insert(0, "observed", cohort.y)
    results = {
        "format_version": FORMAT_VERSION,
        "target": model.target,
        "task": task,
        "method": model.method,
        "n_participants": cohort.ids["participant_id"].nunique(),
        "n_features": len(model.features),
        "selected": [feature.name for feature in model.features],
        **_scores(model, cohort, table, settings.seed),
        "warnings": _cautions(model, cohort),
    }

    model_files = sorted(path for path in settings.apply.iterdir() if path.is_file())
    content = saving.digest_tables([cohort.ids, table], model.target)
    with open_analysis(settings, runner, content, [*study.inputs, *model_files]) as folder:
        files.write_tsv(folder / "left_out.tsv", cohort.left_out)
        folder = folder / saving.target_folder(model.target) / files.path_part(model.method)
        files.write_tsv(folder / "predictions.tsv", cohort.ids.join(table))
        files.write_json(folder / "results.json", results)
    for warning in results["warnings"]:
        logger.warning("%s", warning)
    if results["performance"]:
        logger.info("%s, %d scans: %s", model.target, results["n_scored"], score_text(results))
    logger.info("Predictions for %d scans are in %s", len(table), folder / "predictions.tsv")


def _scores(model: TrainedModel, cohort: Cohort, table: pd.DataFrame, seed: int) -> dict[str, Any]:
    observed = _observed(model, cohort)
    rows = np.flatnonzero(~np.isnan(observed))
    if len(np.unique(observed[rows])) < 2:
        return {"n_scored": 0, "performance": None}
    outputs, predicted = model.outputs(cohort.X, cohort.confounds, cohort.site)
    held_out = HeldOut(rows, np.zeros_like(rows), observed[rows], outputs[rows], predicted[rows])
    units = np.arange(len(table)) if cohort.groups is None else cohort.groups.to_numpy()
    scored = score(held_out, units, seed)
    coverage = None
    if model.margin is not None:
        coverage = table["observed"].between(table["lower"], table["upper"]).iloc[rows].mean()
    return {
        "n_scored": len(rows),
        "statistic": "roc_auc" if model.classes else "r2",
        "performance": scored.performance,
        "intervals": scored.intervals(),
        "calibration": calibration(held_out),
        "interval_coverage": coverage,
    }


def _observed(model: TrainedModel, cohort: Cohort) -> np.ndarray:
    """Values or class codes; NaN where unknown, or of a class that the model has not met."""
    if cohort.y is None:
        return np.full(len(cohort.ids), np.nan)
    if not model.classes:
        return cohort.y.to_numpy(float)
    codes = pd.Index(map(str, model.classes)).get_indexer(cohort.y.astype(str))
    return np.where(codes < 0, np.nan, codes)


def _cautions(model: TrainedModel, cohort: Cohort) -> list[str]:
    said = []
    if not model.predicts:
        said.append(f"This model did not predict {model.target} in the study that made it.")
    if cohort.site is not None and (new := sorted(set(cohort.site.astype(str)) - set(model.sites))):
        said.append(f"Sites that the model has not met are not harmonised: {', '.join(new)}.")
    if (
        cohort.y is not None
        and (odd := np.isnan(_observed(model, cohort)) & cohort.y.notna()).any()
    ):
        said.append(f"{odd.sum()} rows are of a class that the model has not met, and not scored.")
    return said
