"""How well held-out participants were predicted."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from bidsfibe.report import wording
from bidsfibe.report.charts.xy import Band, ChartAxis, Curve, Note, Points, XYChart, around
from bidsfibe.report.labels import class_names_of, short_outcome
from bidsfibe.report.style import ACCENT, FAINT, INK, MUTED, SERIES
from bidsfibe.results.records import DiagnosticAccuracy, SurvivalResults
from bidsfibe.results.store import MethodResults, Results

_FEW_VALUES = 12
_MAX_FAINT = 25
_FALSE_RATES = np.r_[0, np.linspace(0, 1, 201)]  # a curve starts by rising from the origin
_MAX_WRITTEN_CLASSES = 10
_UNIT = (-0.02, 1.02)
_DIAGONAL = Curve([0, 1], [0, 1], FAINT, 0.8, dashed=True)


@dataclass(frozen=True)
class ScoredPredictions:
    """Scored predictions without their ids, so that no figure can show one."""

    table: pd.DataFrame
    target: str
    unit: str | None
    classes: dict[str, str]
    """Code to name. Of two, the positive class is last."""
    score: float | None
    calibration: dict[str, Any]
    predicts: bool
    survival: SurvivalResults | None = None

    @classmethod
    def of(cls, results: Results, method: MethodResults) -> Self:
        table, classes = method.predictions.reset_index(drop=True), class_names_of(results)
        if "scored" in table:
            table = table[table["scored"] == 1]
        if classes:
            table = table.astype({"observed": str, "predicted": str})
        about = (method.score, method.calibration, method.verdict.predicts, method.survival)
        return cls(table, short_outcome(results), results.unit, classes, *about)

    @property
    def colour(self) -> str:
        return ACCENT if self.predicts else MUTED

    @property
    def axis_label(self) -> str:
        if not self.unit:
            return wording.shorten(self.target, 30)
        return f"{wording.shorten(self.target, 20)} ({wording.shorten(self.unit, 10)})"

    @property
    def positive(self) -> str | None:
        return list(self.classes)[1] if len(self.classes) == 2 else None

    def first_repeat(self) -> tuple[pd.DataFrame, str]:
        """Return one prediction for each row, and a note for the caption if there were more."""
        once = self.table[self.table["repeat"] == 1]
        return once, " The first repeat is shown." * (len(once) < len(self.table))


def scatter(result: ScoredPredictions) -> XYChart:
    table, note = result.first_repeat()
    # Sorted, so that the order of the points says nothing of who they are.
    x, y = table[["observed", "predicted"]].sort_values(["observed", "predicted"]).to_numpy(float).T
    limits, levels, spread = around(x, y), np.unique(x), 0.0
    if 1 < len(levels) <= _FEW_VALUES:
        spread = 0.16 * np.diff(levels).min()
        note += " Points are spread sideways, so that they do not hide each other."
    jitter = np.random.default_rng(0).uniform(-spread, spread, len(x))
    chart = XYChart(
        "Predicted against observed",
        "Each point is one prediction. The solid line is their trend, with its 95% band; "
        f"perfect predictions would lie on the dashed line.{note}",
        ChartAxis(f"Observed {result.axis_label}", limits),
        ChartAxis(f"Predicted {result.axis_label}", limits),
        [_DIAGONAL._replace(x=limits, y=limits), Points(x + jitter, y, result.colour, 0.6)],
    )
    if len(x) > 2 and np.ptp(x):
        grid = np.linspace(x.min(), x.max(), 30)
        line, margin = _fitted_line(x, y, grid)
        band = Band(grid, line - margin, line + margin, INK, 0.12)
        chart.items.extend([band, Curve(grid, line, INK, 1.1)])
    return chart


def _fitted_line(x: np.ndarray, y: np.ndarray, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centred = x - x.mean()
    slope = centred @ y / (centred @ centred)
    noise = np.sum((y - y.mean() - slope * centred) ** 2) / (len(x) - 2)
    error = np.sqrt(noise * (1 / len(x) + (grid - x.mean()) ** 2 / (centred @ centred)))
    return y.mean() + slope * (grid - x.mean()), stdtrit(len(x) - 2, 0.975) * error


def roc(result: ScoredPredictions) -> XYChart:
    folds = [fold for _, fold in result.table.groupby(["repeat", "fold"])]
    positive, classes, legend = result.positive, result.classes, {}
    if positive is not None:
        curves = _roc_curves(folds, positive)
        caption = f"Detecting “{classes[positive]}”." + " Faint lines are folds." * (len(folds) > 1)
    else:
        curves = np.array([_roc_curves(folds, name).mean(axis=0) for name in classes])
        caption = "Each class against the others."
    if positive is None and len(classes) <= len(SERIES):
        legend = dict(zip(classes.values(), SERIES, strict=False))
        lines = [Curve(_FALSE_RATES, *pair) for pair in zip(curves, SERIES, strict=False)]
    else:
        curves = curves[~np.isnan(curves).any(axis=1)]
        lines = [Curve(_FALSE_RATES, one, result.colour, 0.6, 0.25) for one in curves[:_MAX_FAINT]]
        lines += [Curve(_FALSE_RATES, curves.mean(axis=0), result.colour, 1.6)] if lines else []
    return XYChart(
        "ROC curve",
        f"{caption} The dashed line is guessing.",
        ChartAxis("False positive rate (1 − specificity)", _UNIT),
        ChartAxis("True positive rate (sensitivity)", _UNIT),
        [_DIAGONAL, *lines, Note(0.97, 0.06, f"AUC {wording.number(result.score)}", "right")],
        legend,
    )


def _roc_curves(folds: list[pd.DataFrame], name: str) -> np.ndarray:
    """One for each fold that has this class and another; undefined if none has."""
    curves = [
        np.r_[
            0, true_positive_rates(cases, fold[f"probability_{name}"].to_numpy(), _FALSE_RATES[1:])
        ]
        for fold in folds
        if 0 < (cases := (fold["observed"] == name).to_numpy()).mean() < 1
    ]
    return np.array(curves or [np.full_like(_FALSE_RATES, np.nan)])


def true_positive_rates(cases: np.ndarray, chances: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """The ROC curve at these false positive rates, without the seconds of importing sklearn."""
    thresholds = np.r_[np.inf, np.unique(chances)[::-1]]
    false_rate, true_rate = (
        (len(group) - np.searchsorted(np.sort(group), thresholds)) / len(group)
        for group in (chances[~cases], chances[cases])
    )
    return np.interp(grid, false_rate, true_rate)


def confusion(result: ScoredPredictions) -> XYChart:
    predictions, note = result.first_repeat()
    classes, n = list(result.classes), len(result.classes)
    counts = np.zeros((n, n), int)
    codes = [pd.Index(classes).get_indexer(predictions[side]) for side in ("observed", "predicted")]
    np.add.at(counts, (codes[0], codes[1]), 1)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    names = [name.rpartition(" = ")[2] for name in result.classes.values()]
    names = wording.shorten_apart(names, 12)
    chart = XYChart(
        "Confusion matrix",
        f"Predictions of the most probable class, shaded by their share of the row.{note}",
        ChartAxis("Predicted", (-0.5, n - 0.5), names),
        ChartAxis("Observed", (n - 0.5, -0.5), names),
        [],
    )
    for row, column in np.ndindex(n, n):
        share, edges = shares[row, column], [column - 0.49, column + 0.49]
        opacity = round(0.04 + 0.55 * share, 2)  # pale enough for dark text
        chart.items.append(Band(edges, row - 0.49, row + 0.49, result.colour, opacity))
        if n <= _MAX_WRITTEN_CLASSES:
            text = f"{counts[row, column]:,}" + f" ({share:.0%})" * (n <= 3)
            chart.items.append(Note(column, row, text))
    return chart


def decision_curve(accuracy: DiagnosticAccuracy, colour: str) -> XYChart:
    curve, top = accuracy.decision_curve, accuracy.prevalence
    floor = -0.1 * top

    def benefit(values: list[float], colour: str, width: float) -> Curve:
        return Curve(
            curve.thresholds, np.where(np.array(values) < floor, np.nan, values), colour, width
        )

    return XYChart(
        "Decision curve",
        "Net benefit counts true positives per person, less false ones weighted by the threshold. "
        "The model helps at thresholds where its line is the highest.",
        ChartAxis("Probability at which one would act", _UNIT),
        ChartAxis("Net benefit", (floor, 1.05 * top)),
        [
            Curve([0, 1], [0, 0], INK, 0.8),
            benefit(curve.treat_all, FAINT, 1.1),
            benefit(curve.model, colour, 1.6),
        ],
        {"Act on the model": colour, "Act on everyone": FAINT, "Act on nobody": INK},
    )


def calibration(result: ScoredPredictions) -> XYChart:
    positive = result.positive
    subject = "the likeliest class" if positive is None else f"“{result.classes[positive]}”"
    return calibration_of(subject, result)


def calibration_of(subject: str, result: ScoredPredictions) -> XYChart:
    x, y = (np.array(result.calibration[key], float) for key in ("predicted", "observed"))
    return XYChart(
        "Calibration",
        f"Predictions binned by their probability of {subject}. "
        "Probabilities that can be taken at face value follow the dashed line.",
        ChartAxis("Predicted probability", _UNIT),
        ChartAxis("Observed share", _UNIT),
        [_DIAGONAL, Curve(x, y, result.colour, 1.2), Points(x, y, result.colour)],
    )
