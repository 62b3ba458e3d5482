"""Which features were confirmed or selected, and how the search went."""

from itertools import cycle

import numpy as np

from bidsfibe.phrases import counted
from bidsfibe.report import wording
from bidsfibe.report.charts.base import (
    ChartAxis,
    ChartRow,
    Curve,
    Points,
    RowChart,
    XYChart,
    around,
)
from bidsfibe.report.colours import HIGHER, LOWER, UNSIGNED
from bidsfibe.report.drawing import ACCENT, FAINT, MUTED, SERIES
from bidsfibe.report.gallery import Plot
from bidsfibe.report.summary import differing
from bidsfibe.report.templating import directions, task_words
from bidsfibe.report.wording import feature_rows
from bidsfibe.results.records import Search
from bidsfibe.results.store import MethodResults, Results

_MOST_FREQUENT, _MOST_EFFECTS = 15, 30


def confirmed_rows(results: Results) -> RowChart:
    rows = [
        ChartRow(
            row.label,
            row.effect,
            (row.effect_low, row.effect_high),
            {-1: LOWER, 1: HIGHER}.get(row.direction, UNSIGNED),
        )
        for row in feature_rows(results.confirmed, results)
    ]
    rows.sort(key=lambda row: -abs(row.value or 0))
    return RowChart(rows[:_MOST_EFFECTS], "Effect given the others, with 95% interval", reference=0)


def confirmed_chart(results: Results) -> Plot:
    caption = "What each feature adds when all others are held fixed."
    if len(results.confirmed) > _MOST_EFFECTS:
        caption += f" The {_MOST_EFFECTS} largest are shown."
    drawing = confirmed_rows(results).drawing()
    return Plot("confirmed_effects", "Confirmed effects", [drawing], caption)


def difference_chart(results: Results) -> Plot:
    """Return the largest own effects, for features that no map can show."""
    rows, is_signed = [], bool(directions(results))
    for row in feature_rows(differing(results).head(_MOST_EFFECTS), results):
        colour = (LOWER if row.signed < 0 else HIGHER) if is_signed else UNSIGNED
        rows.append(ChartRow(row.label, row.effect, (row.effect_low, row.effect_high), colour))
    words = task_words(results.task)
    quantity = f"{wording.capital(words.effect)}, with 95% interval"
    drawing = RowChart(rows, quantity, reference=words.no_effect).drawing()
    caption = "No feature here is a known region; --atlas or --columns can place them on a map."
    return Plot("effects", "Largest effects", [drawing], caption)


def frequency_rows(results: Results, method: MethodResults) -> RowChart:
    table = method.candidates[method.candidates["frequency"] > 0]
    table = table.sort_values(["frequency", "rank"], ascending=[False, True]).head(_MOST_FREQUENT)
    strong = ACCENT if method.verdict.predicts else MUTED
    rows = [
        ChartRow(
            row.label,
            row.frequency,
            colour=strong if wording.is_defined(row.rank) else "#c9cfd6",
            rival=row.chance_frequency,
        )
        for row in feature_rows(table, results)
    ]
    quantity = "Share of training sets that selected it"
    return RowChart(rows, quantity, bars=True, limits=(0, 1), spell=wording.percent)


def frequency_chart(results: Results, method: MethodResults) -> Plot | None:
    content = frequency_rows(results, method)
    if not content.rows:
        return None
    n_chosen = int((method.candidates["frequency"] > 0).sum())
    caption = f"Of {counted(n_chosen, 'feature')} ever selected, those chosen most often."
    if any(row.colour not in (ACCENT, MUTED) for row in content.rows):
        caption += " Pale bars are not in the final selection."
    if any(wording.is_defined(row.rival) for row in content.rows):
        caption += " Diamonds show how often each is selected when outcomes are shuffled."
    return Plot("selection_frequency", "Selection frequency", [content.drawing()], caption)


def search_charts(search: Search) -> list[Plot]:
    plots = []
    if any(curve.sizes for curve in search.curves):
        plots.append(_loss_curves(search).as_plot("loss_by_size"))
    if len(ranking := search.model_ranking) > 1:
        rows = [ChartRow(one.model, one.loss, colour=FAINT) for one in ranking]
        rows[0] = rows[0]._replace(colour=ACCENT)
        caption = "Models by their loss, best first. The best one was used."
        drawing = RowChart(rows, _loss_label(search)).drawing()
        plots.append(Plot("model_ranking", "Model ranking", [drawing], caption))
    return plots


def _loss_label(search: Search) -> str:
    return f"Loss in the search ({search.metric})"


def _loss_curves(search: Search) -> XYChart:
    curves = [(np.array(one.sizes), np.array(one.losses, float)) for one in search.curves]
    sizes, losses = zip(*curves, strict=True)
    caption = (
        "A dot marks the lowest loss. The search chose by this loss, so it falls even on noise "
        "and is no estimate of performance."
    )
    chart = XYChart(
        "Loss by subset size",
        f"Each line is one search. {caption}" if len(curves) > 1 else caption,
        ChartAxis("Number of features", around(*sizes), whole=True),
        ChartAxis(_loss_label(search), around(*losses)),
        [],
    )
    for (x, y), colour in zip(curves, cycle(SERIES if len(curves) > 1 else [ACCENT])):
        lowest = np.argsort(y)[:1]
        chart.items.extend([Curve(x, y, colour, 1.1), Points(x[lowest], y[lowest], colour)])
    return chart
