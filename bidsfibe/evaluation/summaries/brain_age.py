"""The gap between predicted and observed values, and how it differs between groups."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from bidsfibe.arrays import Floats, Ints
from bidsfibe.data.data import AnalysisData
from bidsfibe.evaluation.cross_validation import CrossValidation, Trial
from bidsfibe.evaluation.pipeline import Pipeline
from bidsfibe.evaluation.preprocessing.least_squares import curves, residuals, with_intercept
from bidsfibe.evaluation.preprocessing.steps import MIN_SITE_ROWS
from bidsfibe.evaluation.splits import Split
from bidsfibe.parallel.plan import Plan
from bidsfibe.results.records import Contrast
from bidsfibe.scoring.kernels.final_model import Predictions
from bidsfibe.selection.base import Selector
from bidsfibe.selection.scaling import Scaling
from bidsfibe.selection.search import Selection
from bidsfibe.tables.column import as_text
from bidsfibe.tasks.base import GapTrend, HeldOut

_OTHERS = 5000  # sets this random stream apart
_ALPHA = 0.05
_NULL_DRAWS = 20_000


class _Slope(NamedTuple):
    value: float
    error: float
    freedom: float
    scores: Floats
    """Each unit's part in the error, which tells how two slopes correlate."""


class _Correction(NamedTuple):
    """Corrects tests by the smallest p-value that chance gives any of them (single-step min-p)."""

    n_tests: int
    smallest: Floats

    @classmethod
    def of(cls, slopes: list[_Slope]) -> "_Correction":
        if len(slopes) < 2:
            return cls(1, np.zeros(1))
        scores = np.array([one.scores / np.linalg.norm(one.scores) for one in slopes])
        z = np.random.default_rng(0).multivariate_normal(
            np.zeros(len(slopes)), scores @ scores.T, _NULL_DRAWS, method="eigh"
        )
        return cls(len(slopes), 2 * stats.norm.sf(np.abs(z).max(axis=1)))

    def test(self, slope: _Slope) -> tuple[list[float], float, float]:
        """Return the corrected interval and p-value, and the uncorrected p-value."""
        p = 2 * stats.t.sf(abs(slope.value / slope.error), slope.freedom)
        # Bonferroni's bound takes over where p is too small for the draws.
        corrected = np.clip(
            (1 + (self.smallest <= p).sum()) / (1 + len(self.smallest)), p, self.n_tests * p
        )
        alpha = np.clip(
            np.quantile(self.smallest, _ALPHA, method="lower"), _ALPHA / self.n_tests, _ALPHA
        )
        half = stats.t.isf(alpha / 2, slope.freedom) * slope.error
        return [slope.value - half, slope.value + half], corrected, p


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


def fit_gap_trend(data: AnalysisData, held_out: HeldOut, by_site: bool = True) -> GapTrend | None:
    """A site of a few rows gets no term, which would take away those people's own gaps."""
    if data.site is None or not by_site:
        return data.task.gap_trend(held_out, None)
    names, codes = np.array(data.site.names), data.site.codes
    trend = data.task.gap_trend(held_out, names[codes[held_out.rows]])
    counts = np.bincount(codes[np.unique(held_out.rows)], minlength=len(names))
    return trend and trend.only_sites(names[counts >= MIN_SITE_ROWS].tolist())


def with_gaps(
    data: AnalysisData, predictions: pd.DataFrame, held_out: HeldOut, rows: Ints
) -> tuple[pd.DataFrame, GapTrend]:
    """Add the gap to `predictions`: those of `held_out`, and then those of the other rows.

    `rows` says whose each is, counting `data.others` after the rows of `data`.
    """
    trend, parts, site = fit_gap_trend(data, held_out), _parts(data), None
    assert trend
    if data.site:
        codes = np.concatenate([part.site.codes for part in parts if part.site])
        site = np.array(data.site.names)[codes[rows]]
    predicted, observed = predictions[["predicted", "observed"]].to_numpy(float).T
    predictions = predictions.assign(
        gap=trend.gap(predicted, observed, site),
        scored=1 * (np.arange(len(rows)) < len(held_out.rows)),
    )
    if data.contrast is not None:
        predictions["contrast"] = pd.concat([part.contrast for part in parts]).to_numpy()[rows]
    return predictions, trend


def contrasts_by_method(
    data: AnalysisData, methods: list[tuple[HeldOut, HeldOut | None]]
) -> list[list[Contrast]]:
    """Each method gives its predictions of the rows of `data`, and of `data.others`."""
    if data.contrast is None:
        return [[] for _ in methods]
    parts = _parts(data)
    values = pd.concat([part.contrast for part in parts], ignore_index=True)
    units = np.arange(len(values))
    if data.groups is not None:
        units = np.concatenate([part.units for part in parts])
    gaps = [np.concatenate(list(map(_mean_error, parts, method))) for method in methods]
    nuisance = np.vstack([gap_covariates(part) for part in parts])
    reference = next(iter(data.contrast.mode()), None)
    # A model that knows the sites learns only from the target's differences within them.
    site = data.site.codes if data.site else np.zeros(len(data.y))
    learnt = data.y - pd.Series(data.y).groupby(site).transform("mean").to_numpy()
    trained_on = np.append(learnt, np.full(len(values) - len(data.y), np.nan))
    return compare_gaps(gaps, values, nuisance, units, reference, trained_on, data.contrast_labels)


def _parts(data: AnalysisData) -> list[AnalysisData]:
    return [data, *filter(None, [data.others])]


def _mean_error(data: AnalysisData, held_out: HeldOut | None) -> Floats:
    assert held_out
    errors = pd.Series(held_out.predicted - held_out.observed).groupby(held_out.rows).mean()
    return errors.reindex(range(len(data.y))).to_numpy()


def compare_gaps(
    gaps: list[Floats],
    values: pd.Series,
    nuisance: Floats,
    units: Ints,
    reference: object,
    trained_on: Floats | None = None,
    labels: dict[str, str] | None = None,
) -> list[list[Contrast]]:
    """For each method, return each level's difference from the reference, or a measure's slope.

    `gaps` need no correction: the curve in the target, which leads `nuisance`, is fitted here.
    `trained_on` is the target of each row that trained other rows' models, and NaN elsewhere.
    """
    known = np.isfinite(gaps).all(axis=0) & values.notna().to_numpy()
    trained_on = np.full(known.sum(), np.nan) if trained_on is None else trained_on[known]
    values, nuisance, units = values[known], nuisance[known], units[known]
    if pd.api.types.is_numeric_dtype(values) and values.nunique() > 2:
        columns, reference = values.to_frame(), None
    elif values.nunique() < 2:
        return [[] for _ in gaps]
    else:
        columns = pd.get_dummies(values.astype(object))
        reference = reference if reference in columns else columns.sum().idxmax()
        columns = columns.drop(columns=reference)
    design = columns.to_numpy(float)
    # Unscaled, a confound in mm³ would make all other columns pass for rounding error.
    scaled = Scaling.fit(nuisance).apply(nuisance)
    nuisance = with_intercept(np.hstack([scaled, curves(nuisance[:, :1]), curves(nuisance[:, 1:])]))

    def slope_of(gap: Floats, at: int) -> _Slope | None:
        others = np.hstack([nuisance, np.delete(design, at, axis=1)])
        return _adjusted_slope(design[:, at], gap[known], others, units, trained_on)

    slopes = [[slope_of(gap, at) for at in range(design.shape[1])] for gap in gaps]
    correction = _Correction.of([one for own in slopes for one in own if one])

    def contrast(at: int, slope: _Slope | None) -> Contrast:
        interval, p, uncorrected = correction.test(slope) if slope else (None, None, None)
        return Contrast(
            level=as_text([columns.columns[at]])[0],
            reference=None if reference is None else as_text([reference])[0],
            n=len(design) if reference is None else int(design[:, at].sum()),
            difference=slope.value if slope else None,
            interval=interval,
            p_value=p,
            column=str(values.name),
            p_uncorrected=uncorrected,
            labels=labels or {},
        )

    return [[contrast(at, slope) for at, slope in enumerate(own)] for own in slopes]


def _adjusted_slope(
    x: Floats, y: Floats, others: Floats, units: Ints, trained_on: Floats
) -> _Slope | None:
    """Return the slope of y on x, with errors clustered by unit."""
    spread = x.var()
    x, y = residuals(others, np.column_stack([x, y])).T
    freedom = len(np.unique(units)) - np.linalg.matrix_rank(others) - 1
    if x.var() <= 1e-9 * spread or freedom < 1:  # as when a site holds one group alone
        return None
    slope = x @ y / (x @ x)
    # Each unit's residuals are inflated by its leverage, as small groups need (Bell and McCaffrey).
    shares = np.bincount(units, x**2) / (x @ x)
    scores = np.bincount(units, x * (y - slope * x)) / np.sqrt(np.maximum(1 - shares, 1e-3))
    error = np.linalg.norm(scores) / (x @ x) * np.sqrt((len(np.unique(units)) - 1) / freedom)
    error *= np.sqrt(1 + _share_along_target(x, trained_on))
    if not error:
        return None
    return _Slope(slope, error, min(freedom, max(1 / (shares**2).sum() - 1, 1)), scores)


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
    return pipeline.predict(split, selection, pipeline.load().others)
