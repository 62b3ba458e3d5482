"""Charts that compare methods, sites or shuffles."""

import numpy as np

from bidsfibe.phrases import counted
from bidsfibe.report import wording
from bidsfibe.report.charts.rows import ChartRow, RowChart
from bidsfibe.report.charts.xy import Band, ChartAxis, Curve, Note, XYChart, around
from bidsfibe.report.gallery import Plot
from bidsfibe.report.style import ACCENT, FAINT, MUTED, SERIES
from bidsfibe.results.store import MethodResults, Results

_MAX_SITES = 60


def comparison_chart(results: Results) -> Plot:
    task = results.task
    colours = dict(zip((one.method for one in results.methods), SERIES, strict=False))
    rows = [
        ChartRow(one.label, one.performance[task.statistic], one.interval, colour)
        for one in results.comparison.entries
        for colour in [colours.get(one.method, MUTED)]
    ]
    drawing = RowChart(rows, f"Held-out {task.statistic_label}", task.chance).drawing()
    caption = "Scores on the same folds, with 95% intervals. The vertical line is chance."
    return Plot("comparison", "Methods and models", [drawing], caption)


def site_chart(results: Results, method: MethodResults, score: str) -> Plot:
    assert method.sites
    sites = sorted(method.sites.scores, key=lambda site: -site.n)[:_MAX_SITES]
    rows = [ChartRow(f"{site.site} ({site.n:,})", site.performance[score]) for site in sites]
    label = results.task.scores[score].label
    drawing = RowChart(rows, label, method.performance[score]).drawing()
    caption = "The largest sites first, with their sizes. The vertical line is the overall score."
    return Plot("sites", "Scores by site", [drawing], caption)


def permutation_null(results: Results, method: MethodResults) -> XYChart:
    test, name = method.permutation, results.task.statistic_label
    null = [value for value in test.null if value is not None]
    counts, edges = np.histogram(null, bins=int(np.clip(np.sqrt(len(null)) * 1.5, 5, 40)))
    observed = method.score if test.observed is None else test.observed
    top = 1.15 * max(counts.max(), 1)
    chart = XYChart(
        "Against shuffled outcomes",
        f"The whole analysis, selection included, rerun {counted(test.n, 'time')} with outcomes "
        f"{test.scheme}. A real effect lies to the right of the grey bars.",
        ChartAxis(
            f"Gain in {name} from imaging" if test.statistic == "gain" else f"Held-out {name}",
            around(edges, np.array(observed, float)),
        ),
        ChartAxis("Shuffles", (0, top), whole=True),
        [Band(edges.repeat(2)[1:-1], 0, counts.repeat(2), FAINT)],
    )
    if observed is not None:
        colour = ACCENT if method.verdict.predicts else MUTED
        side = "right" if observed > np.mean(chart.x.limits) else "left"
        beside = observed + 0.02 * np.ptp(chart.x.limits) * (-1 if side == "right" else 1)
        text = f"Real: {wording.number(observed)}"
        chart.items.extend(
            [Curve([observed] * 2, [0, top], colour), Note(beside, 0.95 * top, text, side)]
        )
    return chart
