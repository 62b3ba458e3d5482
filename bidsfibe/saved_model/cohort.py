"""A saved model's results in a new cohort: one split, whose model is fixed."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bidsfibe import __version__
from bidsfibe.arrays import Bools, Ints
from bidsfibe.data.checks import check_contrast
from bidsfibe.data.columns import count_participants
from bidsfibe.data.data import AnalysisData
from bidsfibe.errors import DataError, UsageError
from bidsfibe.evaluation.inference.intervals import score
from bidsfibe.evaluation.summaries.brain_age import compare_gaps, gap_covariates
from bidsfibe.evaluation.summaries.participants import participants
from bidsfibe.evaluation.summaries.subgroups import score_sections
from bidsfibe.notes import note
from bidsfibe.results.records import Contrast
from bidsfibe.results.store import CohortResults, as_saved
from bidsfibe.results.verdict import cohort_verdict
from bidsfibe.saved_model.model import Application, TrainedModel
from bidsfibe.tables.column import as_text
from bidsfibe.tasks.base import HeldOut


def cohort_results(
    model: TrainedModel, data: AnalysisData, applied: Application, seed: int
) -> CohortResults:
    table, task = _predictions(model, data, applied), data.task
    is_new = ~table.filter(["in_training", "adapted_on"]).to_numpy().any(axis=1)
    rows = np.flatnonzero(is_new & ~np.isnan(data.y))
    table["scored"] = np.isin(np.arange(len(table)), rows).astype(int)
    n_in_training = count_participants(data.ids[table["in_training"] == 1])
    results = CohortResults(
        version=__version__,
        target=model.target,
        outcome=model.outcome or data.label(model.target),
        short_outcome=model.change.short_outcome(data.label(model.target)) if model.change else "",
        unit=model.training.units.get(model.target),
        task=task,
        method=model.method,
        column_labels=data.column_labels,
        class_labels=model.class_labels,
        n_participants=data.n_participants,
        n_rows=len(table),
        n_in_training=n_in_training,
        n_outside_training=applied.outside.sum(),
        n_adapted_on=0 if data.adapt is None else (data.adapt & ~np.isnan(data.y)).sum(),
        left_out=data.left_out.value_counts(sort=False).to_dict(),
        participants=participants(replace(data, class_labels=model.class_labels)),
        n_features=len(model.features),
        selected=[feature.name for feature in model.features],
        features=model.features,
        gap_trend=model.gap_trend,
        contrasts=_contrasts(model, data, table),
        warnings=[*_cautions(model, data, applied, n_in_training), *applied.cautions],
        predictions=table,
    )
    y = task.as_known(data.y[rows])
    if len(np.unique(y)) > 1 and task.cases(y).any():
        held_out = HeldOut.gather(task, data.y, [rows], [applied.predictions.only(rows)])
        held_out = _within_sites(replace(held_out, observed=y), data)
        scored, coverage = score(held_out, data.units, seed), None
        if model.margin is not None:
            coverage = ((table["lower"].iloc[rows] <= y) & (y <= table["upper"].iloc[rows])).mean()
        results = replace(
            results,
            n_scored=len(rows),
            performance={**scored.performance},
            intervals=scored.intervals(),
            interval_coverage=coverage,
            **score_sections(data, scored, seed),
        )
    results = as_saved(results)
    return replace(results, verdict=cohort_verdict(results))


def _within_sites(held_out: HeldOut, data: AnalysisData) -> HeldOut:
    """Values are guessed by the mean of the others at their site, which needs no training rows."""
    if data.site is None or len(np.unique(site := data.site.codes[held_out.rows])) < 2:
        return held_out
    if (y := data.task.measured_values(held_out.observed)) is None:
        return replace(held_out, site=site)
    others, sums = np.bincount(site)[site] - 1, np.bincount(site, y)[site] - y
    return replace(
        held_out, site=site, guessed=np.where(others, sums / np.maximum(others, 1), y.mean())
    )


def _predictions(model: TrainedModel, data: AnalysisData, applied: Application) -> pd.DataFrame:
    def with_relatives(marks: Bools | None) -> Ints:
        return np.isin(data.units, [] if marks is None else data.units[marks]).astype(int)

    table, known = model.prediction_table(applied), np.flatnonzero(~np.isnan(data.y))
    if data.observed is not None and data.observed.notna().any():
        observed = data.task.observed_table(data.task.as_known(data.y[known]))
        observed = observed.astype(object).set_axis(known).reindex(table.index)
        # A class that the model has not met keeps its own name.
        observed["observed"] = observed["observed"].fillna(
            pd.Series(data.observed.to_numpy(object))
        )
        table = pd.concat([observed, table], axis=1)
        if model.gap_trend:
            site = np.array([*model.sites, None])[applied.site]
            table["gap"] = model.gap_trend.gap(applied.predictions.predicted, data.y, site)
    if data.contrast is not None:
        table["contrast"] = data.contrast.array
    table["in_training"] = with_relatives(applied.in_training)
    table["outside_training"] = applied.outside.astype(int)
    if data.adapt is not None:
        table["adapted_on"] = with_relatives(data.adapt)
    return table.set_axis(data.ids)


def _contrasts(model: TrainedModel, data: AnalysisData, table: pd.DataFrame) -> list[Contrast]:
    """Compare the gaps of the new people, adjusted as they are in training.

    Those of --adapt-on count too: adapting moves a whole site, and groups are compared within it.
    """
    if data.contrast is None:
        return []
    if model.gap_trend is None:
        raise UsageError("--contrast needs a model of a continuous target, from after 0.2.0.")
    rows = np.flatnonzero((table["in_training"] == 0) & ~np.isnan(data.y))
    values = data.contrast.iloc[rows]
    if values.nunique() < 2:
        raise DataError(
            f"--contrast needs new people with a known '{model.target}', and two or more values "
            f"of '{values.name}' among them."
        )
    check_contrast(values)
    as_in_training = values[as_text(values).to_numpy() == model.contrast_reference]
    adapted_on = [] if data.adapt is None else values[data.adapt[rows]].mode()
    reference = next(iter([*as_in_training, *adapted_on]), None)
    gap, covariates = table["predicted"].to_numpy(float) - data.y, gap_covariates(data)
    return compare_gaps([gap[rows]], values, covariates[rows], data.units[rows], reference)[0]


def _cautions(
    model: TrainedModel, data: AnalysisData, applied: Application, n_in_training: int
) -> list[str]:
    said: list[str] = []
    is_observed = np.zeros(len(data.y), bool) if data.observed is None else data.observed.notna()
    if n_in_training:
        said.append(note("trained_on_some", n=n_in_training))
    if applied.in_training is None and is_observed.any():
        lacking = [name for name in model.identifying_columns if name not in data.table.names]
        said.append(note("may_be_trained_on", lacking=lacking))
    if model.change and not is_observed.any():
        said.append(note("change_unscored", target=model.outcome))
    if known := [model.sites[code] for code in np.setdiff1d(applied.site, -1)]:
        said.append(note("known_sites", sites=known))
    if not model.predicts:
        said.append(note("weak_model", target=model.target))
    if data.task.label_columns and (unmet := (np.isnan(data.y) & is_observed).sum()):
        said.append(note("unmet_class", n=unmet))
    return said
