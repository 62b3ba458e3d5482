"""The gap between predicted and observed values, as in brain age, in charts and words."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bidsfibe.report import wording
from bidsfibe.report.charts.xy import ChartAxis, Curve, Points, XYChart, around
from bidsfibe.report.style import ACCENT, FAINT, INK, SERIES
from bidsfibe.results.records import Contrast
from bidsfibe.results.store import MethodResults, Results

_MOST_GROUPS, _MOST_IN_A_SENTENCE = 12, 3


class Gaps(NamedTuple):
    table: pd.DataFrame
    """Predictions, with `gap`, `scored`, and `contrast` if there are contrasts."""
    outcome: str
    unit: str | None
    slope: float
    contrasts: list[Contrast]


def gaps_of(results: Results, method: MethodResults) -> Gaps | None:
    if not method.gap_trend:
        return None
    once = method.predictions.query("repeat == 1")
    return Gaps(once, results.outcome, results.unit, method.gap_trend.slope, method.contrasts)


def gap_chart(gaps: Gaps) -> XYChart:
    # Sorted, so that the order of the points says nothing of who they are.
    table = gaps.table.dropna(subset="gap").sort_values("gap")
    gap_axis = ChartAxis("Gap" + f" ({gaps.unit})" * bool(gaps.unit), around(table["gap"]))
    if not gaps.contrasts:
        return _along(table, table["observed"], gaps.outcome, gap_axis)
    table, first = table.dropna(subset="contrast"), gaps.contrasts[0]
    if first.reference is None:
        return _along(table, table["contrast"].astype(float), first.column, gap_axis)
    levels = [first.reference, *(one.level for one in gaps.contrasts)][:_MOST_GROUPS]
    limits, rng = (-0.6, len(levels) - 0.4), np.random.default_rng(0)
    chart = XYChart(
        f"Gap by {first.column}",
        "Each point is one scan. Bars are the groups' means, before any adjustment.",
        ChartAxis(first.column, limits, wording.shorten_apart(levels, 14)),
        gap_axis,
        [Curve(limits, [0, 0], FAINT, 0.8, dashed=True)],
    )
    groups = table["contrast"].astype(str).str.removesuffix(".0")
    for place, level in enumerate(levels):
        own = table["gap"][groups == level]
        x = place + rng.uniform(-0.25, 0.25, len(own))
        chart.items.append(Points(x, own, SERIES[1] if place else ACCENT, 0.5))
        chart.items.append(Curve([place - 0.35, place + 0.35], [own.mean()] * 2, INK, 1.6))
    return chart


def _along(table: pd.DataFrame, x: pd.Series, name: str, gap_axis: ChartAxis) -> XYChart:
    limits, trained = around(x), (table["scored"] == 1).to_numpy()
    chart = XYChart(
        f"Gap along {name}",
        "Each point is one scan. Above the dashed line, the prediction is higher than is usual.",
        ChartAxis(name, limits),
        gap_axis,
        [Curve(limits, [0, 0], FAINT, 0.8, dashed=True)],
        {} if trained.all() else {"Training group, held out": ACCENT, "Others": SERIES[1]},
    )
    for rows, colour in ((trained, ACCENT), (~trained, SERIES[1])):
        chart.items.append(Points(x[rows], table["gap"][rows], colour, 0.5))
    return chart


def gap_meaning(gaps: Gaps) -> str:
    return (
        f"The gap is predicted less observed {gaps.outcome}, with its trend on {gaps.outcome} "
        f"removed. This model shows about {wording.percent(max(1 + gaps.slope, 0))} of "
        "a true gap, since it pulls predictions towards the average."
    )


def compared(contrast: Contrast) -> str:
    if contrast.reference is None:
        return f"for each unit of {contrast.column}"
    return f"for {contrast.column} = {contrast.level} against {contrast.reference}"


def contrasts_answer(gaps: Gaps | None) -> str:
    if not (gaps and gaps.contrasts):
        return ""
    sentences = []
    for one in gaps.contrasts[:_MOST_IN_A_SENTENCE]:
        if one.difference is None or one.p_value is None:
            sentences.append(f"The difference {compared(one)} cannot be estimated.")
            continue
        size = wording.amount(abs(one.difference)) + f" {gaps.unit}" * bool(gaps.unit)
        sentences.append(
            f"The gap is {size} {'higher' if one.difference > 0 else 'lower'} {compared(one)} (95% "
            f"interval {wording.amount_span(one.interval)}, {wording.p_phrase(one.p_value)})"
            + (", which could be chance." if wording.holds_zero(one.interval) else ".")
        )
    if others := gaps.contrasts[_MOST_IN_A_SENTENCE:]:
        sentences.append(f"The details list {len(others)} more.")
    return " ".join([*sentences, gap_meaning(gaps)])
