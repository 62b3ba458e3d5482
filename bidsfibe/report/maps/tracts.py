"""Tracts, as profiles of each segment's correlation with the target."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bidsfibe.atlases.readable import readable_region
from bidsfibe.features import Feature
from bidsfibe.report import wording
from bidsfibe.report.maps.panel import MapFile, Panel
from bidsfibe.report.maps.shapes import Shape, box, fill
from bidsfibe.report.style import FAINT, FULL_WIDTH, INK, PALE, write

_COLUMNS, _ROW_HEIGHT, _REACH, _LENGTH = 4, 0.9, 0.27, 1.3  # a count, then inches
_SEGMENT = re.compile(r"(.*?)(?:_seg(\d+))?", re.DOTALL)


class Profiles:
    caption = (
        "Each bar is one segment along a tract, and its height is that segment's correlation with "
        "the target. Selected segments are filled in; tracts with none are left out."
    )

    def __init__(self, candidates: pd.DataFrame) -> None:
        self._segments: dict[tuple[str, ...], list[tuple[Feature, float]]] = defaultdict(list)
        for feature, r in zip(candidates["described"], candidates["r"], strict=True):
            self._segments[_profile_of(feature)].append((feature, r))
        # More than two classes have no correlation, so bars show only what was selected.
        self._limit = float(candidates["r"].abs().max())

    def holds(self, feature: Feature) -> bool:
        return True

    def export(self, panel: Panel) -> list[MapFile]:
        return []

    def draw(self, panel: Panel) -> Figure:
        profiles = sorted({_profile_of(mark.feature) for mark in panel.marks})
        n_rows = -(-len(profiles) // _COLUMNS)
        figure, bottom = panel.sheet(n_rows * _ROW_HEIGHT)
        for place, profile in enumerate(profiles):
            row, column = divmod(place, _COLUMNS)
            x, y = column * FULL_WIDTH / _COLUMNS, bottom + (n_rows - row - 1) * _ROW_HEIGHT
            self._draw_profile(figure, x + 0.38, y + 0.43, profile, panel)
        return figure

    def _draw_profile(
        self, figure: Figure, x: float, y: float, profile: tuple[str, ...], panel: Panel
    ) -> None:
        segments = sorted(self._segments[profile], key=lambda pair: _split(pair[0])[1])
        marks = {mark.feature: mark for mark in panel.marks}
        step, shapes = _LENGTH / len(segments), []
        width = min(0.8 * step, 0.25)
        for place, (feature, r) in enumerate(segments):
            mark, middle = marks.get(feature), x + (place + 0.5) * step
            height = _REACH * (r / self._limit if np.isfinite(r) else 0.6 * bool(mark))
            bar = box(middle - width / 2, y, width, np.copysign(max(abs(height), 0.025), height))
            if mark:
                shapes.append(Shape(bar, panel.scale.colour(mark.value), mark.hover))
            else:
                shapes.append(
                    Shape(bar, PALE, f"{readable_region(feature)}: r = {wording.number(r)}")
                )
            write(figure, middle, y - _REACH - 0.06, str(_split(feature)[1] or "whole"), size=5.5)
        shapes.append(Shape(box(x, y - 0.003, _LENGTH, 0.006), FAINT))
        fill(figure, shapes, figure.dpi_scale_trans)
        name = wording.shorten(readable_region(replace(segments[0][0], region=profile[0])), 42)
        write(figure, x - 0.33, y + _REACH + 0.1, name, ha="left", size=6, color=INK)
        if np.isfinite(self._limit):
            for sign in (-1, 0, 1):
                tick = wording.number(sign * self._limit) if sign else "r = 0"
                write(figure, x - 0.04, y + sign * (_REACH - 0.02), tick, ha="right", size=5.5)


def _split(feature: Feature) -> tuple[str, int]:
    match = _SEGMENT.fullmatch(feature.region)
    assert match
    return match[1], int(match[2] or 0)


def _profile_of(feature: Feature) -> tuple[str, ...]:
    return _split(feature)[0], feature.hemisphere, feature.measure
