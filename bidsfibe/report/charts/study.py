"""Charts that compare methods, sites, shuffles or targets."""

from collections.abc import Callable
from itertools import cycle
from types import SimpleNamespace

import numpy as np
import pandas as pd

from bidsfibe.notes import note
from bidsfibe.phrases import counted
from bidsfibe.report import wording
from bidsfibe.report.charts.base import (
    Band,
    ChartAxis,
    ChartRow,
    Curve,
    Label,
    Points,
    RowChart,
    XYChart,
    around,
)
from bidsfibe.report.colours import GIVEN_OTHERS, UNMARKED, ColourScale, signed_value
from bidsfibe.report.drawing import (
    ACCENT,
    FAINT,
    FULL_WIDTH,
    INK,
    MUTED,
    SERIES,
    Drawing,
    Outline,
    Shape,
    ShapeLayer,
)
from bidsfibe.report.gallery import Plot
from bidsfibe.report.summary import directed
from bidsfibe.report.templating import task_words
from bidsfibe.report.wording import feature_rows, short_outcome
from bidsfibe.results.store import MethodResults, Results

_MAX_SITES = 60
_ENOUGH = 0.95
"""Of the lead method's score above chance."""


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


def families_chart(results: Results) -> Plot | None:
    if results.families.empty:
        return None
    rows = []
    for one in results.families.itertuples():
        name = wording.shorten(str(one.family), 18)
        for part, colour, start in (("alone", MUTED, results.task.chance), ("adds", ACCENT, 0)):
            value, *ends = (getattr(one, part + end) - start for end in ("", "_low", "_high"))
            interval = ends if np.isfinite(ends).all() else None
            rows.append(ChartRow(f"{name} {part}", value, interval, colour))
    drawing = RowChart(rows, f"Gain in held-out {results.task.statistic_label}", 0).drawing()
    caption = "Alone, over chance; and added to all other measures. With 95% intervals."
    if set(results.design.clinical) - set(results.design.confounds):
        caption += " Every model has the clinical columns."
    return Plot("families", "Which measures matter", [drawing], caption)


def size_chart(results: Results) -> Plot | None:
    """Only a finding has a score for a short list to reach."""
    colours = dict(zip(results.methods, cycle(SERIES)))
    methods, lead = [one for one in results.methods if len(one.by_size)], results.lead.score
    if not (methods and results.verdict.outcome.is_finding and lead and lead > results.task.chance):
        return None
    tables = pd.concat([one.by_size for one in methods])
    sizes = np.unique(tables["size"])
    chart = XYChart(
        "How few suffice",
        " ".join(_how_few(results, one, lead) for one in methods if one.selected),
        ChartAxis("First features of the list", (-0.4, len(sizes) - 0.6), list(map(str, sizes))),
        ChartAxis(
            f"Held-out {results.task.statistic_label}",
            around(tables[["score", "low", "high"]], lead),
        ),
        [Curve([-1, len(sizes)], [lead, lead], MUTED, 0.8, dashed=True)],
        {one.description.label: colours[one] for one in methods} | {"Lead model": MUTED},
    )
    for one in methods:
        table, colour = one.by_size, colours[one]
        x, score = np.searchsorted(sizes, table["size"]), table["score"]
        band = Band(x, table["low"].fillna(score), table["high"].fillna(score), colour, 0.12)
        chart.items.extend([band, Curve(x, score, colour), Points(x, score, colour)])
    return chart.as_plot("by_size")


def _how_few(results: Results, method: MethodResults, lead: float) -> str:
    table, chance = method.by_size, results.task.chance
    length = len(set(method.selected) - set(results.design.covariates))
    shares = (table["score"] - chance) / (lead - chance)
    enough = table["size"][(shares >= _ENOUGH) & (table["size"] < length)]
    return note(
        "how_few",
        label=method.description.label,
        length=length,
        size=enough.iloc[0] if len(enough) else None,
        share=_ENOUGH if len(enough) else np.clip(np.nan_to_num(shares.iloc[-1]), 0, 1),
        is_lead=method is results.lead,
        chance=chance,
    )


def site_chart(results: Results, method: MethodResults) -> Plot:
    assert method.sites
    score = task_words(results.task).site_score(results.task)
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
    axis = {
        "association": "Evidence for a link (log Bayes factor)",
        "gain": f"Gain in {name} from imaging",
    }
    what = (
        "The test of a link, repeated"
        if test.is_direct
        else "The whole analysis, selection included, rerun"
    )
    chart = XYChart(
        "Against shuffled outcomes",
        f"{what} {counted(test.n, 'time')} with outcomes {test.scheme}. A real effect lies to the "
        "right of the grey bars.",
        ChartAxis(
            axis.get(test.statistic, f"Held-out {name}"), around(edges, np.array(observed, float))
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
            [Curve([observed] * 2, [0, top], colour), Label(beside, 0.95 * top, text, side)]
        )
    return chart


_MOST_ROWS, _LEFT, _ROW_HEIGHT = 24, 2.75, 0.15
_DIRECTIONS = ("Lower with the column's outcome", "Higher with it")


def confirmed_overview(targets: list[Results]) -> Plot | None:
    tables = [results.confirmed for results in targets]
    return _overview("confirmed", "Confirmed", targets, tables, "effect", wording.number)


def selection_overview(targets: list[Results], name: str) -> Plot | None:
    methods = [results.method(name) for results in targets]
    tables = [
        directed(one.selection, results) if one.verdict.predicts else pd.DataFrame()
        for one, results in zip(methods, targets, strict=True)
    ]
    label = targets[0].method(name).description.label
    return _overview(name, label, targets, tables, "relative_weight", wording.share)


def _overview(
    name: str,
    label: str,
    targets: list[Results],
    tables: list[pd.DataFrame],
    column: str,
    spell: Callable[[float], str],
) -> Plot | None:
    cells: dict[str, dict[int, SimpleNamespace]] = {}
    for place, (results, table) in enumerate(zip(targets, tables, strict=True)):
        for row in feature_rows(table, results):
            row.size = abs(getattr(row, column))
            cells.setdefault(row.feature, {})[place] = row
    if not cells:
        return None
    rows = sorted(cells.values(), key=lambda row: (-len(row), -sum(c.size for c in row.values())))
    shown = [cell for row in rows[:_MOST_ROWS] for cell in row.values()]
    quantity = "standardised effect" if column == "effect" else "share of all weights"
    meanings = GIVEN_OTHERS if column == "effect" else _DIRECTIONS
    scale = ColourScale(quantity, max(cell.size for cell in shown) or 1.0, meanings, spell)

    caption = "The features that most targets share, then the strongest."
    if any(table.empty for table in tables):
        caption += " A target with nothing to show is named in brackets."
    if any(pd.isna(cell.direction) for cell in shown):
        caption += " Purple has no direction."
    names = [
        f"({n})" if t.empty else n for n, t in zip(_column_names(targets), tables, strict=True)
    ]
    drawing = _draw(rows[:_MOST_ROWS], names, scale)
    subtitle = f"{min(len(rows), _MOST_ROWS)} of {counted(len(rows), 'feature')}"
    return Plot(f"overview_{name}", label, [drawing], caption, subtitle, scale)


def _column_names(targets: list[Results]) -> list[str]:
    """Name the class that a column's colours are about."""
    names = wording.shorten_apart(list(map(short_outcome, targets)), 26)
    pairs = zip(targets, names, strict=True)
    return [task_words(results.task).column(results, name) for results, name in pairs]


def _draw(rows: list[dict[int, SimpleNamespace]], names: list[str], scale: ColourScale) -> Drawing:
    top, width = len(rows) * _ROW_HEIGHT + 0.05, min(max(4.2 / len(names), 0.14), 0.4)
    longest = max(map(len, names))
    drawing = Drawing(max(FULL_WIDTH, _LEFT + width * len(names)), top + 0.2 + 0.062 * longest)
    labels = wording.shorten_apart([next(iter(row.values())).label for row in rows], 47)
    shapes = []
    for place, (row, label) in enumerate(zip(rows, labels, strict=True)):
        y = top - (place + 1) * _ROW_HEIGHT
        drawing.write(_LEFT - 0.06, y + _ROW_HEIGHT / 2, label, "right", colour=INK)
        for column, name in enumerate(names):
            box, colour, hover = (
                Outline.box(_LEFT + column * width, y, width, _ROW_HEIGHT),
                UNMARKED,
                "",
            )
            if cell := row.get(column):
                colour = scale.colour(*signed_value(cell.size, cell.direction))
                hover = f"{cell.label}: {scale.spell(cell.size)} for {name}"
            shapes.append(Shape(box, colour, hover))
    drawing.add(ShapeLayer(shapes, edge="white", edge_points=0.8))
    for column, name in enumerate(names):
        x = _LEFT + (column + 0.5) * width + 0.03
        drawing.write(x, top + 0.07, name, "left", colour=INK, angle=90 if longest > 8 else 50)
    return drawing
