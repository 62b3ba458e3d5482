"""Many targets side by side: one row a feature, and one column a target."""

from collections.abc import Callable
from types import SimpleNamespace

import pandas as pd

from bidsfibe.phrases import counted
from bidsfibe.report import wording
from bidsfibe.report.colours import UNMARKED, ColourScale, signed_value
from bidsfibe.report.drawing import Drawing, Outline, Shape, ShapeLayer
from bidsfibe.report.gallery import Plot
from bidsfibe.report.labels import feature_rows, positive_name, short_outcome
from bidsfibe.report.style import FULL_WIDTH, INK
from bidsfibe.results.store import Results

_MOST_ROWS, _LEFT, _ROW_HEIGHT = 24, 2.75, 0.15
_DIRECTIONS = ("Lower with the column's outcome", "Higher with it")


def confirmed_overview(targets: list[Results]) -> Plot | None:
    tables = [results.confirmed for results in targets]
    return _overview("confirmed", "Confirmed", targets, tables, "effect", wording.number)


def selection_overview(targets: list[Results], name: str) -> Plot | None:
    methods = [results.method(name) for results in targets]
    tables = [one.selection if one.verdict.predicts else pd.DataFrame() for one in methods]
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
    scale = ColourScale(quantity, max(cell.size for cell in shown) or 1.0, _DIRECTIONS, spell)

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
    for place, results in enumerate(targets):
        if results.lead.survival:
            names[place] += ": risk"
        if positive := positive_name(results):
            names[place] += (
                f" = {wording.shorten(positive.removeprefix(f'{results.target} = '), 14)}"
            )
    return names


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
