"""The sets of maps: confirmed effects, regions' own correlations, and a search's selection."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from types import SimpleNamespace
from typing import NamedTuple

import pandas as pd

from bidsfibe.atlases.names import TRACTS
from bidsfibe.atlases.readable import readable_measure
from bidsfibe.features import GLOBAL, NOT_APPLICABLE, Feature
from bidsfibe.files import path_part
from bidsfibe.phrases import counted
from bidsfibe.report import wording
from bidsfibe.report.colours import ColourScale, signed_value
from bidsfibe.report.gallery import Gallery, Picture, Plot
from bidsfibe.report.labels import feature_rows
from bidsfibe.report.maps.bars import RegionBars
from bidsfibe.report.maps.layouts import find_layout
from bidsfibe.report.maps.panel import MapLayout, Mark, Panel
from bidsfibe.report.maps.surfaces import Subcortex
from bidsfibe.report.maps.tracts import Profiles, Tracts
from bidsfibe.report.tasks import view_of
from bidsfibe.results.store import MethodResults, Results
from bidsfibe.settings import Settings

MOST_CORRELATION_MAPS = 6
_NO_ATLAS = (GLOBAL, NOT_APPLICABLE)


class BrainMap(NamedTuple):
    name: str
    title: str
    subtitle: str
    panel: Panel
    layout: MapLayout

    def save(self, gallery: Gallery, with_values: bool) -> Picture:
        panel, layout = self.panel, self.layout
        caption = layout.caption
        if panel.scale.directions and not all(mark.signed for mark in panel.marks):
            caption += " Purple has no clear direction." * (not panel.scale.muted)
        plot = Plot(self.name, self.title, layout.draw(panel), caption, self.subtitle, panel.scale)
        return gallery.add(plot, layout.export(panel) if with_values else ())


@dataclass(frozen=True)
class MapMaker:
    results: Results
    settings: Settings | None
    """Where to find the user's atlases. Without settings, only bundled ones are drawn."""

    def confirmed(self) -> list[BrainMap]:
        marks = [
            _mark(
                row,
                abs(row.effect),
                row.direction if self._directions else math.nan,
                _effect_hover(row),
            )
            for row in self._regions(self.results.confirmed)
        ]
        scale = ColourScale("standardised effect", _largest(marks), self._directions)
        return self._by_measure("confirmed", _grouped(marks), scale, "confirmed")

    def correlations(self) -> list[BrainMap]:
        marks = [
            Mark(row.described, row.r or 1e-9, f"{row.label}: r = {wording.number(row.r)}")
            for row in self._regions(self.results.lead.candidates.dropna(subset="r"))
        ]
        groups = dict(islice(_grouped(marks).items(), MOST_CORRELATION_MAPS))
        scale = ColourScale("own correlation, r", _largest(marks), self._directions, fades=True)
        return self._by_measure("correlation", groups, scale, "")

    def weights(self, method: MethodResults) -> list[BrainMap]:
        marks = [
            _mark(row, row.relative_weight, row.direction, _weight_hover(row))
            for row in self._regions(method.selection)
        ]
        look = (self._directions, wording.share, not method.verdict.predicts)
        scale = ColourScale("share of all weights", _largest(marks), *look)
        return self._by_measure("weight", _grouped(marks), scale, "selected")

    def frequencies(self, method: MethodResults) -> list[BrainMap]:
        rows = self._regions(method.candidates[method.candidates["frequency"] > 0])
        best: dict[str, dict[tuple[str, str], Mark]] = {row.atlas: {} for row in rows}
        for row in sorted(rows, key=lambda row: row.frequency):
            mark = Mark(
                row.described, row.frequency, f"{row.label}: selected in {row.frequency:.0%}"
            )
            best[row.atlas][row.hemisphere, row.region] = mark
        scale = ColourScale("share of training sets", 1.0, spell=wording.percent)
        maps: list[BrainMap] = []
        for atlas, by_region in best.items():
            marks = sorted(by_region.values(), key=lambda mark: mark.value)
            subtitle = wording.capital(wording.atlas_name(atlas))
            if len({row.measure for row in rows if row.atlas == atlas}) > 1:
                subtitle += " · each region's most selected measure"
            layout = self._layout(atlas)
            if isinstance(layout, Profiles):  # A profile shows one measure, and this map has all.
                layout = Tracts(self._tracts)
            name, panel = f"frequency_{path_part(atlas)}", Panel(marks, scale)
            maps += _placed(BrainMap(name, "Selection frequency", subtitle, panel, layout))
        return maps

    @property
    def _directions(self) -> tuple[str, str] | None:
        return view_of(self.results).directions(self.results)

    @cached_property
    def _tracts(self) -> list[tuple[Feature, float]]:
        candidates = self.results.lead.candidates
        rows = feature_rows(candidates[candidates["atlas"] == TRACTS], self.results)
        return [(row.described, row.r) for row in rows]

    def _layout(self, atlas: str) -> MapLayout:
        return Profiles(self._tracts) if atlas == TRACTS else find_layout(atlas, self.settings)

    def _regions(self, table: pd.DataFrame) -> list[SimpleNamespace]:
        rows = feature_rows(table, self.results)
        return [row for row in rows if row.region != NOT_APPLICABLE and row.atlas not in _NO_ATLAS]

    def _by_measure(
        self, kind: str, groups: dict[tuple[str, str], list[Mark]], scale: ColourScale, verb: str
    ) -> list[BrainMap]:
        layouts = {atlas: self._layout(atlas) for atlas in dict(groups.keys())}
        maps: list[BrainMap] = []
        for atlas, measure in sorted(groups, key=lambda key: list(layouts).index(key[0])):
            marks, layout = groups[atlas, measure], layouts[atlas]
            name = path_part(f"{atlas}_{measure}".removesuffix(f"_{NOT_APPLICABLE}"))
            title = "regions" if measure == NOT_APPLICABLE else readable_measure(measure)
            title = wording.capital("subcortical " * isinstance(layout, Subcortex) + title)
            subtitle = wording.capital(wording.atlas_name(atlas))
            subtitle += f" · {len(marks)} {verb}" if verb else ""
            panel = Panel(marks[::-1], scale)
            maps += _placed(BrainMap(f"{kind}_{name}", title, subtitle, panel, layout))
        return maps


def _mark(row: SimpleNamespace, size: float, direction: float, hover: str) -> Mark:
    value, signed = signed_value(size, direction)
    return Mark(row.described, value, hover, signed)


def _largest(marks: list[Mark]) -> float:
    return max((abs(mark.value) for mark in marks), default=1.0)


def _grouped(marks: list[Mark]) -> dict[tuple[str, str], list[Mark]]:
    """Group marks by atlas and measure, with the strongest marks and groups first."""
    groups: dict[tuple[str, str], list[Mark]] = {}
    for mark in sorted(marks, key=lambda mark: -abs(mark.value)):
        groups.setdefault((mark.feature.atlas, mark.feature.measure), []).append(mark)
    return groups


def _placed(whole: BrainMap) -> Iterator[BrainMap]:
    """Yield the map, and bars for the regions that its layout cannot show."""
    held: list[Mark] = []
    others: list[Mark] = []
    for mark in whole.panel.marks:
        (held if whole.layout.holds(mark.feature) else others).append(mark)
    if held:
        yield whole._replace(panel=replace(whole.panel, marks=held))
    if others:
        subtitle = f"{whole.subtitle.partition(' · ')[0]} · {counted(len(others), 'other region')}"
        panel = replace(whole.panel, marks=others)
        yield BrainMap(f"{whole.name}_other", whole.title, subtitle, panel, RegionBars())


def _effect_hover(row: SimpleNamespace) -> str:
    text = f"{row.label}: effect {wording.number(row.effect, signed=True)}"
    return text if pd.isna(row.set) else f"{text}, confirmed only as one of a set"


def _weight_hover(row: SimpleNamespace) -> str:
    text = f"{row.label}: rank {row.rank:.0f}, weight {wording.percent(row.relative_weight, 1)}"
    return f"{text}, r = {wording.number(row.r)}" if wording.is_defined(row.r) else text
