"""Tracts, segment by segment: as a grid of values, or as profiles of their effects."""

import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd

from bidsfibe.atlases.readable import readable_region
from bidsfibe.features import Feature
from bidsfibe.report import wording
from bidsfibe.report.colours import UNMARKED
from bidsfibe.report.drawing import FAINT, FULL_WIDTH, INK, Drawing, Outline, Shape, ShapeLayer
from bidsfibe.report.gallery import MapFile
from bidsfibe.report.maps.panel import Panel

_COLUMNS, _MOST_NUMBERS = 4, 6
_REACH, _LENGTH, _CELL_HEIGHT = 0.27, 1.3, 0.15  # inches
_UNSELECTED = "#d9dde2"
_SEGMENT = re.compile(r"(.*?)(?:_seg(\d+))?", re.DOTALL)


class TractSegment(NamedTuple):
    number: int
    """0 for the whole tract."""
    feature: Feature
    r: float


class Tracts:
    """Draws each region's value as a cell, with a row for each tract."""

    caption = "Each row is a tract: its mean, then its segments in order."

    def __init__(self, correlations: list[tuple[Feature, float]]) -> None:
        self._tracts: dict[Feature, list[TractSegment]] = defaultdict(list)
        for feature, r in correlations:
            tract, number = _split(feature)
            self._tracts[tract].append(TractSegment(number, feature, r))
        numbers = sorted({part.number for parts in self._tracts.values() for part in parts})
        self._width = min(_LENGTH / (len(numbers) + 0.4), 0.3)
        # The whole tract is no place along it, and so stands apart.
        self._starts = {n: (at + 0.4 * bool(n)) * self._width for at, n in enumerate(numbers)}

    def holds(self, feature: Feature) -> bool:
        return True

    def export(self, panel: Panel) -> list[MapFile]:
        values = {mark.feature: mark.value for mark in panel.marks}
        rows = [
            (
                one.name,
                tract.hemisphere,
                tract.region,
                n or None,
                one.measure,
                r,
                values.get(one, 0),
            )
            for tract in _marked_tracts(panel)
            for n, one, r in self._segments(tract, panel)
        ]
        names = ["feature", "hemisphere", "tract", "segment", "measure", "r", "value"]
        return [MapFile(".tsv", "TSV", pd.DataFrame(rows, columns=names, dtype=object))]

    def _segments(self, tract: Feature, panel: Panel) -> list[TractSegment]:
        """Those that the panel shows."""
        marked = {mark.feature for mark in panel.marks}
        return [segment for segment in self._tracts[tract] if segment.feature in marked]

    def draw(self, panel: Panel) -> list[Drawing]:
        tracts = sorted(self._tracts, key=readable_region)
        left, right = ([one for one in tracts if one.hemisphere == side] for side in "LR")
        midline = [one for one in tracts if one.hemisphere not in ("L", "R")]
        columns = (left + midline[::2], right + midline[1::2])
        return [self._grid(column, panel) for column in columns if column]

    def _grid(self, tracts: list[Feature], panel: Panel) -> Drawing:
        drawing = Drawing(FULL_WIDTH / 2, len(tracts) * _CELL_HEIGHT + 0.22)
        marks, shapes = {_split(mark.feature): mark for mark in panel.marks}, []
        x = drawing.width - _LENGTH - 0.08
        self._number_segments(drawing, x, drawing.height - 0.1)
        for place, tract in enumerate(reversed(tracts)):
            y, name = 0.05 + place * _CELL_HEIGHT, wording.shorten(readable_region(tract), 37)
            drawing.write(x - 0.06, y + 0.075, name, "right", colour=INK)
            for number in sorted({segment.number for segment in self._tracts[tract]}):
                cell = Outline.box(x + self._starts[number], y, self._width, _CELL_HEIGHT)
                mark = marks.get((tract, number))
                shapes.append(panel.shape(mark, cell) if mark else Shape(cell, UNMARKED))
        drawing.add(ShapeLayer(shapes, edge="white", edge_points=min(0.8, 5 * self._width)))
        return drawing

    def _number_segments(self, drawing: Drawing, x: float, y: float) -> None:
        every = -(-len(self._starts) // _MOST_NUMBERS)
        for number, start in list(self._starts.items())[::every]:
            drawing.write(x + start + self._width / 2, y, str(number or "mean"))


class Profiles(Tracts):
    """Draws one measure along each tract that has a marked segment."""

    def __init__(
        self, correlations: list[tuple[Feature, float]], effects: dict[str, float], quantity: str
    ) -> None:
        """`effects` are the bars' heights, by the name of their feature."""
        super().__init__(correlations)
        self._effects = {one: effects.get(one.name, np.nan) for one, _ in correlations}
        self._quantity = quantity
        self.caption = (
            f"Bars show the {quantity} of a tract's mean, and of each segment along it. "
            "Tracts with no coloured bar are left out."
        )
        # More than two classes have no correlation, so bars may show only what was selected.
        sizes = [abs(effect) for effect in self._effects.values() if np.isfinite(effect)]
        self._limit = max(sizes, default=np.nan) or 1.0

    def draw(self, panel: Panel) -> list[Drawing]:
        return [self._profile(tract, panel) for tract in _marked_tracts(panel)]

    def _segments(self, tract: Feature, panel: Panel) -> list[TractSegment]:
        measure = panel.marks[0].feature.measure
        return [segment for segment in self._tracts[tract] if segment.feature.measure == measure]

    def _profile(self, tract: Feature, panel: Panel) -> Drawing:
        drawing = Drawing(FULL_WIDTH / _COLUMNS, 2 * _REACH + 0.3, readable_region(tract))
        x, y = 0.44, _REACH + 0.17
        marks, shapes = {mark.feature: mark for mark in panel.marks}, []
        for number, feature, _ in self._segments(tract, panel):
            effect = self._effects[feature]
            mark, start = marks.get(feature), x + self._starts[number] + 0.1 * self._width
            height = _REACH * (effect / self._limit if np.isfinite(effect) else 0.6 * bool(mark))
            height = np.copysign(max(abs(height), 0.025), height)
            bar = Outline.box(start, y, 0.8 * self._width, height)
            hover = f"{readable_region(feature)}: {self._quantity} {wording.number(effect)}"
            shapes.append(panel.shape(mark, bar) if mark else Shape(bar, _UNSELECTED, hover))
        drawing.add(ShapeLayer([*shapes, Shape(Outline.box(x, y - 0.003, _LENGTH, 0.006), FAINT)]))
        self._number_segments(drawing, x, 0.08)
        for sign in (-1, 0, 1) if np.isfinite(self._limit) else ():
            tick = wording.number(sign * self._limit) if sign else "0"
            drawing.write(x - 0.05, y + sign * _REACH, tick, "right")
        return drawing


def _marked_tracts(panel: Panel) -> list[Feature]:
    """Strongest first."""
    return list(dict.fromkeys(_split(mark.feature)[0] for mark in reversed(panel.marks)))


def _split(feature: Feature) -> tuple[Feature, int]:
    """The tract, whatever the measure, and the segment's number."""
    match = _SEGMENT.fullmatch(feature.region)
    assert match
    return Feature("", "", feature.atlas, feature.hemisphere, match[1]), int(match[2] or 0)
