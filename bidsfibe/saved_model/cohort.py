"""A saved model's results in a new cohort: one split, whose model is fixed."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from bidsfibe import __version__
from bidsfibe.arrays import Bools, Floats, Ints
from bidsfibe.data.checks import check_contrast
from bidsfibe.data.columns import count_participants
from bidsfibe.data.data import AnalysisData
from bidsfibe.errors import DataError, UsageError
from bidsfibe.evaluation.inference.intervals import Scored, score
from bidsfibe.evaluation.preprocessing.steps import MIN_SITE_ROWS, Inputs
from bidsfibe.evaluation.summaries.brain_age import compare_gaps, gap_covariates
from bidsfibe.evaluation.summaries.participants import participants
from bidsfibe.evaluation.summaries.subgroups import score_sections
from bidsfibe.models.survival import times_and_events
from bidsfibe.notes import note
from bidsfibe.results.records import CohortDiagnosis, Contrast
from bidsfibe.results.store import CohortResults, as_saved
from bidsfibe.results.verdict import FEWEST_JUDGED, cohort_verdict
from bidsfibe.saved_model.model import Application, TrainedModel
from bidsfibe.saved_model.recognition import lies_in_analysis, numeric_table
from bidsfibe.tables.column import as_text
from bidsfibe.tasks.base import Estimate, HeldOut, site_means

_LEVEL = 0.001  # of the tests for a shift and a scale
_LARGE_SHIFT = 0.1  # its square, as a share of the outcome's variance: what it costs of R²
_LARGE_SCALE = 1.5
_AS_WELL = 0.85  # of the training ranking's lead over chance


def cohort_results(
    model: TrainedModel,
    data: AnalysisData,
    folder: Path | None,
    seed: int,
    applied: Application | None = None,
) -> CohortResults:
    """`folder` is where the model lies."""
    applied = applied or model.apply(data, folder)
    table, task = _predictions(model, data, applied), data.task
    is_new = ~table.filter(["in_training", "adapted_on"]).to_numpy().any(axis=1)
    rows = np.flatnonzero(is_new & ~np.isnan(data.y))
    sketch, doubts = model.training.sketch, []
    if has_later_scans := bool(
        sketch and len(rows) and sketch.matches(numeric_table(data).iloc[rows])
    ):
        rows, doubts = rows[:0], [note("later_scans")]
    elif (
        len(rows) and applied.in_training is not None and not (folder and lies_in_analysis(folder))
    ):
        doubts = [note("moved_model")]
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
        contrasts=[] if has_later_scans else _contrasts(model, data, table),
        warnings=[*_cautions(model, data, applied, n_in_training), *doubts, *applied.cautions],
        predictions=table,
    )
    if scored := _scored(data, applied, rows, seed):
        y, coverage = scored.held_out.observed, None
        if model.margin is not None:
            coverage = ((table["lower"].iloc[rows] <= y) & (y <= table["upper"].iloc[rows])).mean()
        sections = score_sections(data, scored, seed)
        judged = _reference_group(data, applied, scored, results.contrasts, seed)
        diagnosis = _diagnosis(
            model, data, applied, judged or scored, sections["calibration"], seed
        )
        results = replace(
            results,
            n_scored=len(rows),
            performance={**scored.performance},
            intervals=scored.intervals(),
            interval_coverage=coverage,
            diagnosis=diagnosis if judged else replace(diagnosis, shifts=[], scale=None),
            **sections,
        )
    results = as_saved(results)
    return replace(results, verdict=cohort_verdict(results))


def _scored(data: AnalysisData, applied: Application, rows: Ints, seed: int) -> Scored | None:
    """Score these rows, if their outcomes vary."""
    task, y = data.task, data.task.as_known(data.y[rows])
    if len(np.unique(y)) < 2 or not task.cases(y).any():
        return None
    held_out = HeldOut.gather(task, data.y, [rows], [applied.predictions.only(rows)])
    return score(_within_sites(replace(held_out, observed=y), data), data.units, seed)


def _reference_group(
    data: AnalysisData, applied: Application, scored: Scored, contrasts: list[Contrast], seed: int
) -> Scored | None:
    """Score a contrast's reference group, if it is large enough; without groups, everyone.

    Only its errors show a fault of the model, since the other groups' gaps are the finding.
    """
    reference = next((one.reference for one in contrasts), None)
    if reference is None or data.contrast is None:
        return scored
    rows = scored.held_out.rows
    rows = rows[as_text(data.contrast).isin([reference]).to_numpy()[rows]]
    return _scored(data, applied, rows, seed) if len(rows) >= FEWEST_JUDGED else None


def _diagnosis(
    model: TrainedModel,
    data: AnalysisData,
    applied: Application,
    scored: Scored,
    calibration: dict[str, Any],
    seed: int,
) -> CohortDiagnosis:
    task, held_out = data.task, scored.held_out
    is_value = task.measured_values(held_out.observed) is not None
    name, shifts, scale = "pearson_r" if is_value else task.statistic, [], None
    if is_value or task.positive_class is not None:
        y, predicted = held_out.observed.astype(float), held_out.outputs[:, -1]
        site, n = _large_sites(held_out), len(np.unique(data.units[held_out.rows]))
        shifts = _shifts(y, predicted, site, n)
        if is_value:
            scale = _scale(
                y - site_means(y, site)[site], predicted - site_means(predicted, site)[site], n
            )
        if is_value and site.any():  # Or the sites' shifts would count against the ranking.
            shift = site_means(predicted - y, site)[site]
            held_out = replace(held_out, outputs=held_out.outputs - shift[:, None])
            scored = score(held_out, data.units, seed)
    elif "horizon" in calibration:
        shifts = _shift_at_horizon(calibration)

    ranking, ends = scored.performance[name], scored.intervals()[name]
    trained, home = (model.scores.get(one, Estimate(None, None)) for one in (task.statistic, name))
    as_well, swapped = False, []
    if ends and home.value and home.interval and home.interval[0] > task.chance:
        enough = task.chance + _AS_WELL * (home.value - task.chance)
        as_well = ranking >= enough and ends[0] > task.chance
        if ends[1] < enough:
            usual = model.predictor.predict(applied.inputs).outputs
            for column, inputs in _with_swapped_codes(model, applied.inputs):
                change = (model.predictor.predict(inputs).outputs - usual)[held_out.rows]
                better = replace(held_out, outputs=held_out.outputs + change).performance()[name]
                if better > max(ends[1], (ranking + home.value) / 2):
                    swapped.append(column)
    return CohortDiagnosis(
        ranking_statistic=name,
        ranking=ranking,
        ranking_interval=ends,
        training_ranking=home.value,
        training_score=trained.value,
        training_interval=trained.interval,
        ranks_as_in_training=as_well,
        reversed=bool(ends and ends[1] < task.chance),
        shifts=shifts,
        # A weaker link flattens the slope too.
        scale=scale if as_well else None,
        rescaled_columns=applied.rescaled,
        swapped_columns=swapped,
    )


def _large_sites(held_out: HeldOut) -> Ints:
    """Number the sites, with the smallest taken as one."""
    if (site := held_out.site) is None:
        return np.zeros_like(held_out.rows)
    pooled = np.where(np.bincount(site)[site] >= MIN_SITE_ROWS, site, -1)
    return np.unique(pooled, return_inverse=True)[1]


def _shifts(y: Floats, predicted: Floats, site: Ints, n: int) -> list[float]:
    """Return the sites' mean errors, if they are large and beyond chance in `n` people."""
    means = site_means(predicted - y, site)
    k, between = len(means), np.mean(means[site] ** 2)
    if n <= k:
        return []
    by_chance = np.mean((predicted - y - means[site]) ** 2) * k / (n - k)
    is_clear = between > by_chance * stats.f.isf(_LEVEL, k, n - k)
    return sorted(means) if is_clear and between - by_chance > _LARGE_SHIFT * y.var() else []


def _shift_at_horizon(bins: dict[str, Any]) -> list[float]:
    """Compare the mean chance of the event with the observed share, which allows for censoring."""
    weights = bins["n"] / bins["n"].sum()
    predicted, observed = weights @ bins["predicted"], weights @ bins["observed"]
    errors = np.nan_to_num(bins["upper"] - bins["lower"]) / (2 * stats.norm.isf(0.025))
    shift, variance = predicted - observed, max(p * (1 - p) for p in (predicted, observed))
    is_clear = abs(shift) > np.linalg.norm(weights * errors) * stats.norm.isf(_LEVEL / 2)
    return [shift] if is_clear and shift**2 > _LARGE_SHIFT * variance else []


def _scale(y: Floats, predicted: Floats, n: int) -> float | None:
    """Return the slope of y on the prediction, if it is far from 1 and beyond chance."""
    if not np.ptp(predicted):
        return None
    line = stats.linregress(predicted, y)
    error = line.stderr * np.sqrt(len(y) / n)
    is_clear = abs(line.slope - 1) > error * stats.t.isf(_LEVEL / 2, n - 2)
    return line.slope if is_clear and not 1 / _LARGE_SCALE < line.slope < _LARGE_SCALE else None


def _with_swapped_codes(model: TrainedModel, inputs: Inputs) -> Iterator[tuple[str, Inputs]]:
    """Exchange the codes of each input that has two, in turn."""
    pairs = {name: one.codes for name, one in model.training.ranges.items() if len(one.codes) == 2}
    pairs |= {name: [0, 1] for name, levels in model.levels.items() if len(levels) == 2}
    names = np.array(model.input_names)
    for name, codes in pairs.items():
        both = np.hstack([inputs.X, inputs.confounds])
        both[:, names == name] = sum(codes) - both[:, names == name]
        X, confounds = np.hsplit(both, [inputs.X.shape[1]])
        yield name, Inputs(X, confounds, inputs.site)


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
    units, labels = data.units[rows], data.contrast_labels
    return compare_gaps([gap[rows]], values, covariates[rows], units, reference, labels=labels)[0]


def _cautions(
    model: TrainedModel, data: AnalysisData, applied: Application, n_in_training: int
) -> list[str]:
    said: list[str] = []
    is_observed = np.zeros(len(data.y), bool) if data.observed is None else data.observed.notna()
    if n_in_training:
        said.append(note("trained_on_some", n=n_in_training))
    if applied.in_training is None and is_observed.any():
        prints = model.training.fingerprints
        lacking = (
            [name for name in prints.columns if name not in data.table.names] if prints else []
        )
        said.append(note("may_be_trained_on", lacking=lacking))
    if model.change and not is_observed.any():
        said.append(note("change_unscored", target=model.outcome))
    if known := [model.sites[code] for code in np.setdiff1d(applied.site, -1)]:
        said.append(note("known_sites", sites=known))
    if data.task.is_time and len(followed := data.y[~np.isnan(data.y)]) >= FEWEST_JUDGED:
        horizon = data.task.settings["horizon"]
        if times_and_events(followed)[0].max() < horizon:
            said.append(note("short_follow_up", horizon=horizon))
    if not model.predicts:
        said.append(note("weak_model", target=model.target))
    if data.task.label_columns and (unmet := (np.isnan(data.y) & is_observed).sum()):
        said.append(note("unmet_class", n=unmet))
    return said
