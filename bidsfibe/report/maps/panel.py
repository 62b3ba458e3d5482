"""What one map shows, and the interface of the layouts that it can be drawn on."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import pandas as pd

from bidsfibe.atlases.readable import readable_region, structure_of
from bidsfibe.features import Feature
from bidsfibe.report import wording
from bidsfibe.report.charts.base import ChartRow, RowChart
from bidsfibe.report.colours import ColourScale
from bidsfibe.report.drawing import Drawing, Outline, Shape
from bidsfibe.report.gallery import MapFile


class Mark(NamedTuple):
    feature: Feature
    value: float
    hover: str
    signed: bool = True
    """False if the feature has no direction, and `value` is only a size."""


@dataclass(frozen=True)
class Panel:
    marks: list[Mark]
    """From weakest to strongest, so that the strongest is drawn last."""
    scale: ColourScale

    def shape(self, mark: Mark, outline: Outline) -> Shape:
        colour = self.scale.colour(mark.value, mark.signed)
        return Shape(outline, colour, mark.hover, mark.feature.name)


class MapLayout(Protocol):
    """A way to show the regions of one atlas."""

    @property
    def caption(self) -> str: ...

    def holds(self, feature: Feature) -> bool: ...

    def draw(self, panel: Panel) -> list[Drawing]:
        """Return the views, which fill rows of the figure's width."""

    def export(self, panel: Panel) -> list[MapFile]: ...


MOST_BARS = 100
_ROWS_PER_VIEW = 20


class RegionBars:
    """The layout of regions without geometry: labelled bars, grouped by structure."""

    caption = (
        "These regions have no drawing here, so they are listed by structure: at most the "
        f"{MOST_BARS} strongest. A label image given with --atlas puts them on a brain."
    )

    def holds(self, feature: Feature) -> bool:
        return True

    def draw(self, panel: Panel) -> list[Drawing]:
        scale, groups = panel.scale, defaultdict(list)
        for mark in panel.marks[::-1][:MOST_BARS]:
            groups[structure_of(mark.feature)].append(_row(mark, panel))
        return [
            RowChart(
                rows[start : start + _ROWS_PER_VIEW],
                wording.capital(scale.quantity),
                reference=0,
                bars=True,
                limits=(-scale.limit if scale.directions else 0, scale.limit),
                spell=scale.spell,
                heading=structure or ("Other regions" if len(groups) > 1 else ""),
            ).drawing()
            for structure, rows in groups.items()
            for start in range(0, len(rows), _ROWS_PER_VIEW)
        ]

    def export(self, panel: Panel) -> list[MapFile]:
        rows = [(f.name, f.hemisphere, f.region, f.measure, value) for f, value, *_ in panel.marks]
        names = ["feature", "hemisphere", "region", "measure", "value"]
        return [MapFile(".tsv", "TSV", pd.DataFrame(rows[::-1], columns=names))]


def _row(mark: Mark, panel: Panel) -> ChartRow:
    feature, value, hover, signed = mark
    colour = panel.scale.colour(value, signed)
    return ChartRow(readable_region(feature), value, None, colour, None, hover, feature.name)
