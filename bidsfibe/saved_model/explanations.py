"""Why a model predicts as it does: a linear one's formula, and what each feature contributes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import stats

from bidsfibe.arrays import Bools, Floats, Ints
from bidsfibe.data.encoding import Levels
from bidsfibe.evaluation.pipeline import Predictor
from bidsfibe.evaluation.preprocessing.steps import Inputs
from bidsfibe.scoring.kernels.final_model import FinalModel, Predictions
from bidsfibe.selection.curved import CurvedModel
from bidsfibe.tasks.base import HeldOut

SITE, OTHERS = "(site)", "(other features)"
_LEAST_PROBABILITY = 1e-6  # A forest can give 0, whose log odds are infinite.
_STEPS = 256  # predictions for each person, in each direction
_CELLS_AT_ONCE = 2**22
_MOST_ROWS, _LEADING = 2_000_000, 250
_LEAST_AVERAGED = 5


def linear_formula(predictor: Predictor, site: int | None) -> Floats | None:
    """Return the intercept, then a slope for each feature and confound column, if it is linear.

    There is one column of the prediction, of the positive class's log odds, or of each class's
    log odds up to a shared constant.
    """
    steps = predictor.preprocessing
    p, k = len(steps.scaling.mean), len(steps.confound_scaling.mean)
    weights = predictor.model.linear_weights(p, site)
    if weights is None:
        return None
    # Preprocessing is affine and mixes no features, so a step in all of them gives each slope.
    X = np.tile(steps.scaling.mean, (2 + k, 1))
    confounds = np.tile(steps.confound_scaling.mean, (2 + k, 1))
    feature_steps = np.where(steps.scaling.spread > 0, steps.scaling.spread, 1.0)
    confound_steps = np.where(steps.confound_scaling.spread > 0, steps.confound_scaling.spread, 1.0)
    X[1] += feature_steps
    confounds[2:] += np.diag(confound_steps)
    Z = steps.apply(Inputs(X, confounds, None if site is None else np.full(2 + k, site)))
    slopes = np.vstack(
        [
            ((Z[1] - Z[0]) / feature_steps)[:, None] * weights[1:],
            (Z[2:] - Z[0]) / confound_steps[:, None] @ weights[1:],
        ]
    )
    intercept = weights[0] + Z[0] @ weights[1:] - np.append(X[0], confounds[0]) @ slopes
    return np.vstack([intercept, slopes])


def coefficient_table(
    predictor: Predictor,
    names: list[str],
    units: dict[str, str],
    levels: Levels,
    sites: list[str],
    classes: list[Any],
) -> pd.DataFrame | None:
    """Return a block of terms for each site, then for any other, and for each of many classes.

    `names` are the features and then the confounds.
    """
    rows = [
        (name, level, units.get(name)) for name in names for level in levels.get(name) or (None,)
    ]
    terms = pd.DataFrame([("(intercept)", None, None), *rows], columns=["term", "level", "unit"])
    blocks = []
    for code, site in [*enumerate(sites), (None, None)]:
        if (formula := linear_formula(predictor, code)) is None:
            return None
        for name, column in zip(classes[-formula.shape[1] :] or [None], formula.T, strict=True):
            block = terms.assign(coefficient=column, site=site, **{"class": name})
            blocks.append(block[["site", "class", *terms, "coefficient"]])
    table = pd.concat(blocks, ignore_index=True)
    return table.drop(columns=[name for name in ("site", "class") if table[name].isna().all()])


@dataclass(frozen=True)
class TrainingGroup:
    """A group's held-out outputs, as means of fifths, so that none is one person's."""

    name: str
    n: int
    low: list[float]
    middle: list[float]
    high: list[float]

    @classmethod
    def all_of(cls, held_out: HeldOut) -> list[Self]:
        """Summarise the classes, the thirds of a value, or those with and without the event."""
        once = held_out.once()
        task, y, groups = once.task, once.observed, []
        for name, rows in task.outcome_groups(y).items():
            outputs, n = np.sort(once.outputs[rows], axis=0), int(rows.sum())
            size = max(n // 5, _LEAST_AVERAGED)
            if n >= 2 * size:
                starts = (0, (n - size) // 2, n - size)
                means = (outputs[start : start + size].mean(axis=0).tolist() for start in starts)
                groups.append(cls(str(name), n, *means))
        return groups


@dataclass(frozen=True)
class CalibrationBin:
    """Training people of a like held-out probability, and the share in whom it came true."""

    n: int
    predicted: float
    observed: float
    lower: float
    upper: float

    @classmethod
    def all_of(cls, calibration: dict[str, Any], n_rows: int) -> list[Self]:
        """Bins of classes come without intervals, and count each repeat of the `n_rows` rows."""
        if "n" not in calibration:
            return []
        bins = pd.DataFrame({name: calibration.get(name) for name in cls.__annotations__})
        bins = bins.astype(float)
        bins["n"] = (bins["n"] * n_rows / bins["n"].sum()).round().astype(int)
        if "lower" not in calibration:  # Jeffreys' interval
            hits = bins["observed"] * bins["n"]
            low, high = stats.beta.interval(0.95, hits + 0.5, bins["n"] - hits + 0.5)
            bins["lower"] = np.minimum(low, bins["observed"])
            bins["upper"] = np.maximum(high, bins["observed"])
        rows = bins.dropna().itertuples(index=False)
        return [cls(*row) for row in rows if row.n >= _LEAST_AVERAGED]


@dataclass(frozen=True, eq=False)
class Explanation:
    """Each table has a row for each scan, and a column for each feature."""

    values: pd.DataFrame
    z: Floats
    contributions: Floats
    site: Floats
    """What each row's site contributes."""
    classes: np.ndarray | None
    """Of more than two: the one that is explained in each row."""

    def table(self, ids: pd.Index) -> pd.DataFrame:
        """Return a row for each scan and feature. A huge table sums the lesser features."""
        kept = np.ones(self.z.shape, dtype=bool)
        if kept.size > _MOST_ROWS and self.z.shape[1] > 2 * _LEADING:
            kept = _leading(self.contributions) | _leading(self.z)
        rows, columns = np.nonzero(kept)
        cells = {
            "feature": self.values.columns[columns],
            "value": self.values.to_numpy()[kept],
            "z": self.z[kept],
            "contribution": self.contributions[kept],
        }
        sums = {OTHERS: self.contributions.sum(axis=1, where=~kept), SITE: self.site}
        parts = [
            pd.DataFrame({"feature": name, "contribution": amounts})
            for name, amounts in sums.items()
            if amounts.any()
        ]
        table = pd.concat([pd.DataFrame(cells, rows), *parts]).sort_index(kind="stable")
        if self.classes is not None:
            table.insert(0, "class", self.classes[table.index])
        return table.set_axis(ids[table.index])


def _leading(values: Floats) -> Bools:
    sizes, marks = np.nan_to_num(np.abs(values)), np.zeros(values.shape, dtype=bool)
    np.put_along_axis(marks, np.argpartition(sizes, -_LEADING)[:, -_LEADING:], True, axis=1)
    return marks & (sizes > 0)


def contributions(predictor: Predictor, inputs: Inputs, made: Predictions) -> tuple[Floats, Floats]:
    """Share out how each prediction differs from that for average inputs: to columns, and the site.

    The scale is the value, the log hazard, or the log odds of the positive class. Of more than two
    classes, it is the log odds of the predicted one against the geometric mean of all.
    """
    model, average = predictor.model, predictor.preprocessing.scaling.level
    Z = predictor.preprocessing.apply(inputs)
    contrast, site = np.ones((len(Z), 1)), np.zeros(len(Z))
    if model.n_classes > 2:
        contrast = np.eye(model.n_classes)[made.predicted] - 1 / model.n_classes
    if not model.n_classes:
        site = made.predicted - model.predict(Z).predicted
    elif model.site_intercepts is not None and inputs.site is not None:
        site = (_as_scores(model, model.site_intercepts[inputs.site]) * contrast).sum(axis=1)

    if not Z.size:
        return Z, site
    if isinstance(model.estimator, CurvedModel):
        scale = 1.0 if model.n_classes else model.y_scale
        return _along_line(model.estimator, Z, average, scale * contrast), site
    if (weights := model.linear_weights(Z.shape[1])) is not None:
        return (Z - average) * (contrast @ weights[1:].T), site
    return _by_orders(model, Z, average, contrast), site


def _as_scores(model: FinalModel, log_odds: Floats) -> Floats:
    """Two classes have one score between them."""
    return np.diff(log_odds) if model.n_classes == 2 else log_odds


def _along_line(model: CurvedModel, Z: Floats, average: Floats, contrast: Floats) -> Floats:
    """Integrate each column's gradient from the average to the row (Aumann-Shapley), exactly.

    The line is straight in the tamed columns, and the bend stretches all shares of a score alike.
    """
    ends = np.vstack([average, Z])
    tamed, scores = model.taming.apply(ends), model.score(ends)
    outputs, curves, waves = model.bend.apply(scores), model.kept_curves.apply(tamed), model.smooth
    rise = scores[1:] - scores[0]
    stretch = np.divide(outputs[1:] - outputs[0], rise, out=np.ones_like(rise), where=rise != 0)
    weights = contrast * stretch

    angles = (tamed @ waves.loadings - waves.centre) @ waves.frequencies
    middle, half = (angles[1:] + angles[0]) / 2, (angles[1:] - angles[0]) / 2
    of_cosines, of_sines = np.hsplit(weights @ model.smooth_weights.T, 2)
    mean_slopes = (of_sines * np.cos(middle) - of_cosines * np.sin(middle)) * np.sinc(half / np.pi)
    shares = weights @ model.linear_weights.T + mean_slopes @ waves.frequencies.T @ waves.loadings.T
    shares *= tamed[1:] - tamed[0]
    curved = (curves[1:] - curves[0]) * (weights @ model.kept_weights.T)
    np.add.at(shares.T, model.kept_curves.columns, curved.T)
    return np.asarray(shares)


def _by_orders(model: FinalModel, Z: Floats, average: Floats, contrast: Floats) -> Floats:
    """Sample Shapley values: put in the row's values one by one, in random orders and in reverse.

    Everyone gets the same orders, so nobody's shares depend on who else is explained. More columns
    than steps go in several at a time, and divide the change by their distances from the average.
    """
    p, rng = Z.shape[1], np.random.default_rng(0)
    n_steps = min(p, _STEPS)
    orders = [rng.permutation(p) % n_steps for _ in range(_STEPS // n_steps)]
    orders += [n_steps - 1 - order for order in orders]
    shares, at_once = np.zeros(Z.shape), max(_CELLS_AT_ONCE // ((n_steps + 1) * p * len(orders)), 1)
    is_in = np.array(orders)[:, None] < np.arange(n_steps + 1)[:, None]
    for start in range(0, len(Z), at_once):
        rows = slice(start, start + at_once)
        outputs = model.predict(
            np.where(is_in, Z[rows, None, None], average).reshape(-1, p)
        ).outputs
        if model.n_classes:
            outputs = _as_scores(model, np.log(np.maximum(outputs, _LEAST_PROBABILITY)))
        paths = outputs.reshape(-1, len(orders), n_steps + 1, outputs.shape[1])
        changes = np.diff((paths * contrast[rows, None, None]).sum(axis=3))
        distances = np.abs(Z[rows] - average)
        for at, order in enumerate(orders):
            shares[rows] += changes[:, at, order] * _shares_of_step(distances, order)
    return shares / len(orders)


def _shares_of_step(distances: Floats, step: Ints) -> Floats:
    totals = np.zeros((len(distances), step.max() + 1))
    np.add.at(totals.T, step, distances.T)
    return np.divide(distances, totals[:, step], out=np.zeros_like(distances), where=distances > 0)
