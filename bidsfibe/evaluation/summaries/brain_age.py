"""The gap between predicted and observed values, and how it differs between groups."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from bidsfibe.arrays import Floats, Ints
from bidsfibe.data.data import AnalysisData
from bidsfibe.evaluation.cross_validation import CrossValidation, Trial
from bidsfibe.evaluation.pipeline import Pipeline
from bidsfibe.evaluation.preprocessing.least_squares import residuals, with_intercept
from bidsfibe.evaluation.preprocessing.sites import held_out_inputs
from bidsfibe.evaluation.splits import Split
from bidsfibe.parallel.plan import Plan
from bidsfibe.results.records import Contrast
from bidsfibe.scoring.kernels.final_model import Predictions
from bidsfibe.selection.base import Selector
from bidsfibe.selection.search import Selection
from bidsfibe.tables.column import as_text
from bidsfibe.tasks.base import GapTrend, HeldOut

_OTHERS = 5000  # sets this random stream apart


def predict_others(cv: CrossValidation, selector: Selector, trial: Trial) -> Plan[HeldOut | None]:
    """Predict the rows outside --train-on as the others were: each by one split's model."""
    others = cv.load().others
    if others is None:
        return None
    splits = _assign_to_splits(cv)
    predictions = yield [
        partial(_predict, cv.pipeline(selector), *pair)
        for pair in zip(splits, trial.selections, strict=True)
    ]
    return HeldOut.gather(others.task, others.y, [one.test for one in splits], predictions)


def with_gaps(
    data: AnalysisData, predictions: pd.DataFrame, held_out: HeldOut, rows: Ints
) -> tuple[pd.DataFrame, GapTrend, list[Contrast]]:
    """Add the gap to `predictions`: those of `held_out`, and then those of the other rows.

    `rows` says whose each is, counting `data.others` after the rows of `data`.
    """
    trend = data.task.gap_trend(held_out)
    assert trend
    gap = trend.gap(predictions["predicted"], predictions["observed"]).to_numpy()
    predictions = predictions.assign(gap=gap, scored=1 * (np.arange(len(gap)) < len(held_out.rows)))
    if data.contrast is None:
        return predictions, trend, []
    parts = [data, *filter(None, [data.others])]
    values = pd.concat([part.contrast for part in parts], ignore_index=True)
    units = np.arange(len(values))
    if data.groups is not None:
        units = np.concatenate([part.units for part in parts])
    by_row = pd.Series(gap).groupby(rows).mean().reindex(values.index).to_numpy()
    nuisance = np.vstack([gap_covariates(part) for part in parts])
    reference = next(iter(data.contrast.mode()), None)
    trained_on = np.append(data.y, np.full(len(values) - len(data.y), np.nan))
    found = compare_gaps(by_row, values, nuisance, units, reference, trained_on)
    return predictions.assign(contrast=values.to_numpy()[rows]), trend, found


def compare_gaps(
    gap: Floats,
    values: pd.Series,
    nuisance: Floats,
    units: Ints,
    reference: object,
    trained_on: Floats | None = None,
) -> list[Contrast]:
    """Return each level's difference from the reference, or the slope along a measure.

    `trained_on` is the target of each row that trained other rows' models, and NaN elsewhere.
    """
    known = np.isfinite(gap) & values.notna().to_numpy()
    trained_on = np.full(known.sum(), np.nan) if trained_on is None else trained_on[known]
    gap, values, nuisance, units = gap[known], values[known], nuisance[known], units[known]
    if pd.api.types.is_numeric_dtype(values) and values.nunique() > 2:
        columns, reference = values.to_frame(), None
    elif values.nunique() < 2:
        return []
    else:
        columns = pd.get_dummies(values.astype(object))
        reference = reference if reference in columns else columns.sum().idxmax()
        columns = columns.drop(columns=reference)
    design, found = columns.to_numpy(float), []
    for at, level in enumerate(columns):
        others = with_intercept(np.column_stack([nuisance, np.delete(design, at, axis=1)]))
        n = len(gap) if reference is None else int(design[:, at].sum())
        name = None if reference is None else as_text([reference])[0]
        estimate = _adjusted_slope(design[:, at], gap, others, units, trained_on)
        found.append(Contrast(as_text([level])[0], name, n, *estimate, str(values.name)))
    return found


def _adjusted_slope(
    x: Floats, y: Floats, others: Floats, units: Ints, trained_on: Floats
) -> tuple[float | None, list[float] | None, float | None]:
    """Return the slope, its interval and its p-value, with errors clustered by unit."""
    spread = x.var()
    x, y = residuals(others, np.column_stack([x, y])).T
    freedom = len(np.unique(units)) - np.linalg.matrix_rank(others) - 1
    if x.var() <= 1e-9 * spread or freedom < 1:  # as when a site holds one group alone
        return None, None, None
    slope = x @ y / (x @ x)
    # Each unit's residuals are inflated by its leverage, as small groups need (Bell and McCaffrey).
    shares = np.bincount(units, x**2) / (x @ x)
    scores = np.bincount(units, x * (y - slope * x)) / np.sqrt(np.maximum(1 - shares, 1e-3))
    error = np.linalg.norm(scores) / (x @ x) * np.sqrt((len(np.unique(units)) - 1) / freedom)
    error *= np.sqrt(1 + _share_along_target(x, trained_on))
    freedom = min(freedom, max(1 / (shares**2).sum() - 1, 1))
    half = stats.t.isf(0.025, freedom) * error
    return slope, [slope - half, slope + half], 2 * stats.t.sf(abs(slope / error), freedom)


def _share_along_target(x: Floats, trained_on: Floats) -> float:
    """Return the share of a contrast's variance that comes from the training rows' trend.

    That share counts twice: in cross-validation, each of two rows helps to predict the other,
    which up to doubles the variance of their predictions' slope on the target.
    """
    trained = np.isfinite(trained_on)
    if len(np.unique(trained_on[trained])) < 2:
        return 0.0
    target = trained_on[trained] - trained_on[trained].mean()
    return float((x[trained] @ target) ** 2 / (target @ target) / (x @ x))


def gap_covariates(data: AnalysisData) -> Floats:
    sites = [] if data.site is None else [np.eye(len(data.site.names))[data.site.codes]]
    return np.column_stack([data.y, data.confounds.values, *sites])


def _assign_to_splits(cv: CrossValidation) -> list[Split]:
    """Give each other row, in each repeat, to a split that trained on no relative of it."""
    data, others = cv.load(), cv.load().others
    assert others is not None
    rng, splits = np.random.default_rng([cv.seed, _OTHERS]), []
    unit = np.unique(others.units, return_inverse=True)[1]
    for repeat in sorted({split.repeat for split in cv.splits}):
        folds = [split for split in cv.splits if split.repeat == repeat]
        preference = rng.random((len(folds), unit.max() + 1))[:, unit]
        for at, split in enumerate(folds):
            if data.site and others.site:  # A site that is left out is left out for all its rows.
                preference[at] += ~np.isin(others.site.codes, data.site.codes[split.train])
            if data.groups is not None:
                preference[at, np.isin(others.units, data.groups[split.train])] = -1
        chosen = np.where(preference.max(axis=0) < 0, -1, preference.argmax(axis=0))
        splits += [one._replace(test=np.flatnonzero(chosen == at)) for at, one in enumerate(folds)]
    return splits


def _predict(pipeline: Pipeline, split: Split, selection: Selection) -> Predictions:
    if not len(split.test):
        return Predictions(np.empty((0, 1)), np.empty(0))
    predictor, columns, _ = pipeline.fit(split.train, selection)
    data = pipeline.load()
    return predictor.predict(held_out_inputs(data, split, columns, data.others))
