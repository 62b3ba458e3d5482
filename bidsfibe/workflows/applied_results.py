"""The content of predictions.tsv and results.json, for a saved model on a new cohort."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from bidsfibe import __version__
from bidsfibe.arrays import Bools, Floats, Ints
from bidsfibe.data.checks import check_contrast
from bidsfibe.data.data import PARTICIPANT
from bidsfibe.data.encoding import as_text, encode_table
from bidsfibe.errors import DataError, UsageError
from bidsfibe.evaluation.accuracy import diagnostic_accuracy
from bidsfibe.evaluation.inference.intervals import score
from bidsfibe.evaluation.inference.scores import HeldOut
from bidsfibe.evaluation.summaries.brain_age import compare_gaps
from bidsfibe.evaluation.summaries.participants import participant_table
from bidsfibe.evaluation.summaries.subgroups import subgroup_scores
from bidsfibe.phrases import counted
from bidsfibe.results.records import Contrast
from bidsfibe.results.store import FORMAT_VERSION
from bidsfibe.saved_model.model import Application, TrainedModel
from bidsfibe.study.cohort import Cohort


def applied_predictions(model: TrainedModel, cohort: Cohort, applied: Application) -> pd.DataFrame:
    table = model.prediction_table(applied.predictions).set_axis(cohort.X.index)

    def with_relatives(marks: Bools | None) -> Bools:
        return np.isin(cohort.units, [] if marks is None else cohort.units[marks])

    if cohort.y is not None and model.classes:
        table.insert(0, "observed", cohort.y)
    elif cohort.y is not None:
        observed = model.task.observed_table(cohort.y.to_numpy(float)).set_axis(table.index)
        table = pd.concat([observed.astype(object).mask(cohort.y.isna(), axis=0), table], axis=1)
    if cohort.y is not None and model.gap_trend:
        table["gap"] = model.gap_trend.gap(table["predicted"], cohort.y)
    if cohort.contrast is not None:
        table["contrast"] = cohort.contrast.array
    table["in_training"] = with_relatives(applied.in_training).astype(int)
    table["outside_training"] = applied.outside.astype(int)
    if cohort.adapt is not None:
        table["adapted_on"] = with_relatives(cohort.adapt).astype(int)
    return table


def applied_results(
    model: TrainedModel,
    cohort: Cohort,
    applied: Application,
    table: pd.DataFrame,
    y: Floats,
    seed: int,
) -> dict[str, Any]:
    classes, people = list(map(str, model.classes)), cohort.ids[PARTICIPANT]
    is_new = ~table.filter(["in_training", "adapted_on"]).to_numpy().any(axis=1)
    described = cohort.demographics.assign(**cohort.confounds)
    if cohort.site is not None:
        described[cohort.site.name] = cohort.site
    if cohort.y is not None and model.task.is_additive:
        described[model.target] = cohort.y
    participants = participant_table(described, people.to_numpy(), cohort.y if classes else None)
    n_in_training = people[table["in_training"] == 1].nunique()
    scored = np.flatnonzero(is_new & ~np.isnan(y))
    return {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "target": model.target,
        "outcome": model.outcome or model.target,
        "unit": model.training.units.get(model.target),
        "task": model.task.name,
        "method": model.method,
        "classes": classes or None,
        "class_labels": model.class_labels,
        "positive_class": classes[1] if len(classes) == 2 else None,
        "n_participants": people.nunique(),
        "n_rows": len(table),
        "n_in_training": n_in_training,
        "n_outside_training": applied.outside.sum(),
        "n_adapted_on": 0 if cohort.adapt is None else (cohort.adapt & ~np.isnan(y)).sum(),
        "left_out": cohort.left_out.value_counts(sort=False).to_dict(),
        "participants": asdict(participants),
        "n_features": len(model.features),
        "selected": [feature.name for feature in model.features],
        "features": [asdict(feature) for feature in model.features],
        **_scores(model, cohort, _held_out(model, applied, y, scored), described, seed),
        "gap_trend": model.gap_trend and asdict(model.gap_trend),
        "contrasts": list(map(asdict, _contrasts(model, cohort, table, scored))),
        "warnings": [*_cautions(model, cohort, applied, y, n_in_training), *applied.cautions],
    }


def _contrasts(
    model: TrainedModel, cohort: Cohort, table: pd.DataFrame, rows: Ints
) -> list[Contrast]:
    """Compare the gaps of the scored rows, adjusted as they are in training."""
    if cohort.contrast is None:
        return []
    if model.gap_trend is None:
        raise UsageError("--contrast needs a model of a continuous target, from after 0.2.0.")
    values = cohort.contrast.iloc[rows]
    if cohort.y is None or values.nunique() < 2:
        raise DataError(
            f"--contrast needs new people with a known '{model.target}', and two or more values "
            f"of '{values.name}' among them."
        )
    check_contrast(values)
    parts = [cohort.y.to_numpy(float), encode_table(cohort.confounds, model.levels).values]
    parts += [] if cohort.site is None else [pd.get_dummies(cohort.site).to_numpy(float)]
    reference = next(iter(values[as_text(values).to_numpy() == model.contrast_reference]), None)
    gap, nuisance = table["gap"].to_numpy(float), np.column_stack(parts)
    return compare_gaps(gap[rows], values, nuisance[rows], cohort.units[rows], reference)


def _held_out(model: TrainedModel, applied: Application, y: Floats, rows: Ints) -> HeldOut:
    outputs, predicted = applied.predictions
    observed = y[rows].astype(int) if model.classes else y[rows]
    return HeldOut(model.task, rows, np.zeros_like(rows), observed, outputs[rows], predicted[rows])


def _scores(
    model: TrainedModel, cohort: Cohort, held_out: HeldOut, described: pd.DataFrame, seed: int
) -> dict[str, Any]:
    y, outputs, units = held_out.observed, held_out.outputs, cohort.units
    if len(np.unique(y)) < 2 or not model.task.cases(y).any():
        return {"n_scored": 0, "performance": None}
    scored, coverage, diagnostic = score(held_out, units, seed), None, None
    if model.margin is not None:
        coverage = (np.abs(outputs[:, 0] - y) <= model.margin).mean()
    if model.task.n_classes == 2:
        threshold = 0.5 if model.threshold is None else model.threshold
        diagnostic = diagnostic_accuracy(scored, threshold, units, seed)
    site = None if cohort.site is None else str(cohort.site.name)
    survival = model.task.risk_groups(y, outputs, held_out.split)
    return {
        "n_scored": len(y),
        "statistic": model.task.statistic,
        "performance": scored.performance,
        "intervals": scored.intervals(),
        "calibration": model.task.calibration(y, outputs, len(y)),
        "survival": survival and asdict(survival),
        "interval_coverage": coverage,
        "diagnostic": diagnostic and asdict(diagnostic),
        "subgroups": list(map(asdict, subgroup_scores(held_out, described, site, units, seed))),
    }


def _cautions(
    model: TrainedModel, cohort: Cohort, applied: Application, y: Floats, n_in_training: int
) -> list[str]:
    said = []
    if n_in_training:
        said.append(
            f"The model was trained on {n_in_training:,} of these participants, so their "
            "predictions are not held out, and are not scored."
        )
    if applied.in_training is None and cohort.y is not None:
        prints = model.training.fingerprints
        lacking = [name for name in prints.columns if name not in cohort.X] if prints else []
        said.append(
            "The model cannot tell whether it was trained on some of these participants"
            + (f" without their {', '.join(lacking)}" if lacking else "")
            + ". If it was, the scores are too high."
        )
    if model.change and cohort.y is None:
        said.append(
            f"The model predicts {model.outcome}. To score it, name this cohort's two sessions "
            "with --change FROM TO."
        )
    if not model.predicts:
        said.append(f"This model did not predict {model.target} in the study that made it.")
    if cohort.y is not None and (odd := (np.isnan(y) & cohort.y.notna()).sum()):
        said.append(f"Not scored: {counted(odd, 'scan')} of a class that the model has not met.")
    return said
