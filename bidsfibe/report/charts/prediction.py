"""How well held-out participants were predicted."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from bidsfibe.phrases import counted, listed
from bidsfibe.report import wording
from bidsfibe.report.charts.base import Band, ChartAxis, Curve, Label, Points, XYChart, around
from bidsfibe.report.drawing import ACCENT, FAINT, INK, MUTED, SERIES
from bidsfibe.report.gallery import Plot
from bidsfibe.report.summary import Gaps
from bidsfibe.report.wording import class_names_of, short_outcome
from bidsfibe.results.store import MethodResults, Results
from bidsfibe.results.verdict import outcome_unit
from bidsfibe.tasks.base import Task
from bidsfibe.tasks.classification import DiagnosticAccuracy
from bidsfibe.tasks.survival import SurvivalResults

_FEWEST_POOLED, _MOST_POOLS = 5, 20
_POOLED = (
    f"Each point is the mean of {_FEWEST_POOLED} or more people, and its bar one standard "
    "deviation to either side."
)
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
    class_labels: dict[str, str]
    score: float | None
    calibration: dict[str, Any]
    predicts: bool
    survival: SurvivalResults | None = None

    @classmethod
    def of(cls, results: Results, method: MethodResults) -> Self:
        table = without_ids(method.predictions)
        return cls(
            table=table[table["scored"] == 1] if "scored" in table else table,
            target=short_outcome(results),
            unit=outcome_unit(results),
            classes=class_names_of(results),
            class_labels=results.class_labels,
            score=method.score,
            calibration=method.calibration,
            predicts=method.verdict.predicts,
            survival=method.survival,
        )

    @property
    def colour(self) -> str:
        return ACCENT if self.predicts else MUTED

    @property
    def axis_label(self) -> str:
        if not self.unit or self.unit == self.target.lower():
            return wording.shorten(self.target, 30)
        return f"{wording.shorten(self.target, 20)} ({wording.shorten(self.unit, 10)})"

    @property
    def positive(self) -> str | None:
        return list(self.classes)[1] if len(self.classes) == 2 else None

    def first_repeat(self) -> tuple[pd.DataFrame, str]:
        """Return one prediction for each row, and a note for the caption if there were more."""
        once = self.table[self.table["repeat"] == 1]
        return once, " The first repeat is shown." if len(once) < len(self.table) else ""


def scatter(result: ScoredPredictions) -> XYChart:
    table, note = result.first_repeat()
    x, y = table[["observed", "predicted"]].to_numpy(float).T
    pools = _pools(x, y, table["person"])
    limits = around(pools.x, pools.low, pools.high)
    chart = XYChart(
        "Predicted against observed",
        f"{_POOLED} The solid line is the trend, with its 95% band; "
        f"perfect predictions would lie on the dashed line.{note}",
        ChartAxis(f"Observed {result.axis_label}", limits),
        ChartAxis(f"Predicted {result.axis_label}", limits),
        [_DIAGONAL._replace(x=limits, y=limits), *pools.marks(result.colour)],
    )
    if len(pools.x) > 1 and np.ptp(x):
        grid = np.linspace(pools.x.min(), pools.x.max(), 30)
        line, margin = _fitted_line(x, y, grid)
        band = Band(grid, line - margin, line + margin, INK, 0.12)
        chart.items.extend([band, Curve(grid, line, INK, 1.1)])
    return chart


class _Pools(NamedTuple):
    """Means over several people, with one standard deviation of `y` to either side."""

    x: np.ndarray
    y: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def marks(self, colour: str) -> list[Curve | Points]:
        ends = zip(self.x, self.low, self.high, strict=True)
        bars = [Curve([x, x], [low, high], colour, 0.8, 0.6) for x, low, high in ends]
        return [*bars, Points(self.x, self.y, colour)]


def _pools(x: ArrayLike, y: ArrayLike, people: ArrayLike, most: int = _MOST_POOLS) -> _Pools:
    """Pool neighbours in `x`, since the page is shared and a point must be nobody's own value."""
    table = pd.DataFrame({"x": np.asarray(x), "y": np.asarray(y), "person": np.asarray(people)})
    table = table.dropna().sort_values("x", kind="stable")
    for count in range(min(most, len(table) // _FEWEST_POOLED), 0, -1):
        pools = table.groupby(np.arange(len(table)) * count // len(table))
        if pools["person"].nunique().min() >= _FEWEST_POOLED:
            mean, spread = pools["y"].mean().to_numpy(), pools["y"].std().to_numpy()
            return _Pools(pools["x"].mean().to_numpy(), mean, mean - spread, mean + spread)
    return _Pools(*np.empty((4, 0)))


def without_ids(predictions: pd.DataFrame) -> pd.DataFrame:
    """Replace the ids with a number for each `person`."""
    people = pd.factorize(predictions.index.get_level_values(0))[0]
    return predictions.reset_index(drop=True).assign(person=people)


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
        caption = f"Detecting “{classes[positive]}”."
        if len(folds) > 1:
            caption += " Faint lines are folds."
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
        [_DIAGONAL, *lines, Label(0.97, 0.06, f"AUC {wording.number(result.score)}", "right")],
        legend,
    )


def _roc_curves(folds: list[pd.DataFrame], name: str) -> np.ndarray:
    """One for each fold that has this class and another; undefined if none has."""
    from sklearn.metrics import roc_curve  # slow to import, and most reports have no ROC curve

    curves = []
    for fold in folds:
        if 0 < (cases := fold["observed"].astype(str) == name).mean() < 1:
            false_rate, true_rate, _ = roc_curve(cases, fold[f"probability_{name}"])
            curves.append(np.r_[0, np.interp(_FALSE_RATES[1:], false_rate, true_rate)])
    return np.array(curves or [np.full_like(_FALSE_RATES, np.nan)])


def confusion(result: ScoredPredictions) -> XYChart:
    predictions, note = result.first_repeat()
    classes, n = list(result.classes), len(result.classes)
    counts = np.zeros((n, n), int)
    observed, predicted = predictions[["observed", "predicted"]].astype(str).to_numpy().T
    np.add.at(counts, tuple(map(pd.Index(classes).get_indexer, (observed, predicted))), 1)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    names = [wording.bare_class_name(code, result.class_labels) for code in classes]
    names = wording.shorten_apart(names, 12)
    chart = XYChart(
        "Confusion matrix",
        f"Predicted classes, shaded by their share of the row.{note}",
        ChartAxis("Predicted", (-0.5, n - 0.5), names),
        ChartAxis("Observed", (n - 0.5, -0.5), names),
        [],
    )
    for row, column in np.ndindex(n, n):
        share, edges = shares[row, column], [column - 0.49, column + 0.49]
        opacity = round(0.04 + 0.55 * share, 2)  # pale enough for dark text
        chart.items.append(Band(edges, row - 0.49, row + 0.49, result.colour, opacity))
        if n <= _MAX_WRITTEN_CLASSES:
            text = f"{counts[row, column]:,}" + (f" ({share:.0%})" if n <= 3 else "")
            chart.items.append(Label(column, row, text))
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
    return _calibration_of(subject, result)


def _calibration_of(subject: str, result: ScoredPredictions) -> XYChart:
    x, y = (np.array(result.calibration[key], float) for key in ("predicted", "observed"))
    return XYChart(
        "Calibration",
        f"Predictions binned by their probability of {subject}. "
        "Probabilities that can be taken at face value follow the dashed line.",
        ChartAxis("Predicted probability", _UNIT),
        ChartAxis("Observed share", _UNIT),
        [_DIAGONAL, Curve(x, y, result.colour, 1.2), Points(x, y, result.colour)],
    )


_RISK_COLOURS = (SERIES[0], SERIES[4], SERIES[1])  # from low to high risk


def kaplan_meier(result: ScoredPredictions) -> XYChart:
    assert result.survival
    curves, horizon = result.survival.curves, result.survival.horizon
    at_risk = [
        [*curve.at_risk, 0][np.searchsorted(curve.times, horizon, "right")] for curve in curves
    ]
    # A long tail of very few people would squeeze the part that is known well.
    followed = (np.array(c.times)[np.array(c.at_risk) >= 0.05 * c.n] for c in curves)
    end = max(horizon, *(times.max(initial=0) for times in followed))
    first = min(curve.times[1:2] or [horizon] for curve in curves)[0]
    start = max(first - 0.05 * (end - first), 0) if result.survival.entry else 0
    estimator = "Aalen-Johansen" if result.survival.n_competing else "Kaplan-Meier"
    chart = XYChart(
        f"{estimator} curves by predicted risk",
        "Thirds of held-out risk, with 95% bands. The dashed line is the horizon, "
        f"{wording.duration(horizon, result.unit)}, after which "
        f"{listed(f'{n:,}' for n in at_risk)} were still followed. "
        "Curves end once under 5% of every group remain.",
        ChartAxis(result.axis_label, (start, end + 0.02 * (end - start))),
        ChartAxis("Share without the event", (0, 1.02)),
        [Curve([horizon] * 2, [0, 1], FAINT, 0.8, dashed=True)],
    )
    for curve, colour in zip(curves, _RISK_COLOURS, strict=False):
        n = np.searchsorted(curve.times, end, side="right")
        times = np.append(np.repeat(curve.times[:n], 2)[1:], min(end, curve.times[-1]))
        times = np.maximum(times, start)
        middle, low, high = (
            np.repeat(y[:n], 2) for y in (curve.survival, curve.lower, curve.upper)
        )
        chart.items.extend([Band(times, low, high, colour, 0.15), Curve(times, middle, colour)])
        chart.legend[f"{curve.label} (n = {curve.n:,}, {counted(curve.n_events, 'event')})"] = (
            colour
        )
    return chart


def risk_calibration(result: ScoredPredictions) -> XYChart:
    bins = result.calibration
    horizon = wording.duration(bins["horizon"], result.unit)
    chart = _calibration_of(f"the event by {horizon}", result)
    for x, *ends in zip(bins["predicted"], bins["lower"], bins["upper"], strict=True):
        chart.items.append(Curve([x, x], np.array(ends, float), result.colour, 0.8, 0.6))
    return chart


_MOST_GROUPS = 12


def gap_chart(gaps: Gaps) -> XYChart:
    table = without_ids(gaps.table).dropna(subset="gap")
    if not gaps.contrasts:
        return _along(table, table["observed"], gaps.outcome, gaps)
    table, first = table.dropna(subset="contrast"), gaps.contrasts[0]
    if first.reference is None:
        return _along(table, table["contrast"].astype(float), first.column, gaps)
    levels = [first.reference, *(one.level for one in gaps.contrasts)][:_MOST_GROUPS]
    limits, groups = (-0.6, len(levels) - 0.4), table["contrast"].astype(str).str.removesuffix(".0")
    pools = [
        _pools([place] * len(own), own["gap"], own["person"], most=1)
        for place, own in enumerate(table[groups == level] for level in levels)
    ]
    chart = XYChart(
        f"Gap by {first.column}",
        f"{_POOLED} Nothing is adjusted for.",
        ChartAxis(first.column, limits, wording.shorten_apart([*map(first.name, levels)], 14)),
        _gap_axis(gaps, pools),
        [Curve(limits, [0, 0], FAINT, 0.8, dashed=True)],
    )
    for place, one in enumerate(pools):
        chart.items.extend(one.marks(SERIES[1] if place else ACCENT))
    return chart


def _along(table: pd.DataFrame, x: pd.Series, name: str, gaps: Gaps) -> XYChart:
    trained = (table["scored"] == 1).to_numpy()
    pools = [_pools(x[at], table["gap"][at], table["person"][at]) for at in (trained, ~trained)]
    limits = around(*(one.x for one in pools))
    chart = XYChart(
        f"Gap along {name}",
        f"{_POOLED} Above the dashed line, the prediction is higher than is usual.",
        ChartAxis(name, limits),
        _gap_axis(gaps, pools),
        [Curve(limits, [0, 0], FAINT, 0.8, dashed=True)],
        {} if trained.all() else {"Training group, held out": ACCENT, "Others": SERIES[1]},
    )
    for one, colour in zip(pools, (ACCENT, SERIES[1]), strict=True):
        chart.items.extend(one.marks(colour))
    return chart


def _gap_axis(gaps: Gaps, pools: list[_Pools]) -> ChartAxis:
    limits = around([0], *(ends for one in pools for ends in (one.low, one.high)))
    return ChartAxis(f"Gap ({gaps.unit})" if gaps.unit else "Gap", limits)


CHARTS = {
    "predicted_observed": scatter,
    "roc": roc,
    "confusion": confusion,
    "calibration": calibration,
    "kaplan_meier": kaplan_meier,
    "risk_calibration": risk_calibration,
}
"""What `Task.charts` may name."""
_FILE_NAMES = {"risk_calibration": "calibration"}


def prediction_plots(
    task: Task, scored: ScoredPredictions, gaps: Gaps | None, accuracy: DiagnosticAccuracy | None
) -> list[Plot]:
    """Return the task's own charts, and one for each of the records that is present."""
    plots = [CHARTS[name](scored).as_plot(_FILE_NAMES.get(name, name)) for name in task.charts]
    if gaps:
        plots.append(gap_chart(gaps).as_plot("gap"))
    if accuracy:
        plots.append(decision_curve(accuracy, scored.colour).as_plot("decision_curve"))
    return plots
