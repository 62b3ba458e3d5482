"""The sets of maps: regions' own effects, the confirmed ones, and a search's selection."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import pandas as pd

from bidsfibe.atlases import geometry
from bidsfibe.atlases.names import TRACTS
from bidsfibe.atlases.regions import ANNOTS
from bidsfibe.atlases.volumes import find_atlas
from bidsfibe.extract.state import earlier_passes
from bidsfibe.features import GLOBAL, NOT_APPLICABLE, Feature
from bidsfibe.files import path_part
from bidsfibe.report import wording
from bidsfibe.report.colours import GIVEN_OTHERS, ColourScale, signed_value
from bidsfibe.report.gallery import Gallery, Picture, Plot
from bidsfibe.report.maps.panel import MapLayout, Mark, Panel, RegionBars
from bidsfibe.report.maps.surfaces import Cortex, Subcortex
from bidsfibe.report.maps.tracts import Profiles, Tracts
from bidsfibe.report.maps.volumes import Slices
from bidsfibe.report.summary import differing, directed, signed_effects
from bidsfibe.report.templating import MOST_EFFECT_MAPS, directions, task_words
from bidsfibe.report.wording import feature_rows
from bidsfibe.results.store import MethodResults, Results
from bidsfibe.settings import Settings

_NO_ATLAS = (GLOBAL, NOT_APPLICABLE)


class BrainMap(NamedTuple):
    name: str
    title: str
    atlas: str
    detail: str
    """Said after the atlas, with ``{n}`` for the number of regions that are marked."""
    panel: Panel
    layout: MapLayout

    @property
    def atlas_name(self) -> str:
        return wording.capital(wording.atlas_name(self.atlas))

    def plot(self) -> Plot:
        panel, layout = self.panel, self.layout
        caption = layout.caption
        has_unsigned = not all(mark.signed for mark in panel.marks)
        if has_unsigned and panel.scale.directions and not panel.scale.muted:
            caption += " Purple has no clear direction."
        detail = self.detail.format(n=len({mark.feature.name for mark in panel.marks}))
        subtitle = " · ".join(filter(None, (self.atlas_name, detail)))
        return Plot(self.name, self.title, layout.draw(panel), caption, subtitle, panel.scale)

    def save(self, gallery: Gallery, with_values: bool) -> Picture:
        return gallery.add(self.plot(), self.layout.export(self.panel) if with_values else ())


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
        meanings = GIVEN_OTHERS if self._directions else None
        scale = ColourScale(self._quantity("standardised effect"), _largest(marks), meanings)
        return self._by_measure("confirmed", by_atlas_and_measure(marks), scale, "confirmed")

    def differences(self) -> list[BrainMap]:
        words, marks = task_words(self.results.task), []
        # Of several classes, the one that differs most colours a region.
        for row in self._regions(differing(self.results).drop_duplicates("feature")):
            direction = math.copysign(1, row.signed) if self._directions else math.nan
            hover = f"{row.label}: {words.effect} {wording.number(row.effect)}"
            marks.append(_mark(row, abs(row.signed), direction, hover))
        groups = dict(islice(by_atlas_and_measure(marks).items(), MOST_EFFECT_MAPS))
        scale = ColourScale(self._quantity(words.signed_effect), _largest(marks), self._directions)
        return self._by_measure("effect", groups, scale, "at q ≤ 0.05")

    def weights(self, method: MethodResults) -> list[BrainMap]:
        marks = [
            _mark(row, row.relative_weight, row.direction, _weight_hover(row))
            for row in self._regions(directed(method.selection, self.results))
        ]
        look = (self._directions, wording.share, not method.verdict.predicts)
        scale = ColourScale("share of all weights", _largest(marks), *look)
        return self._by_measure("weight", by_atlas_and_measure(marks), scale, "selected")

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
            measures = {row.measure for row in rows if row.atlas == atlas}
            detail = "each region's most selected measure" if len(measures) > 1 else ""
            layout = self._layout(atlas)
            if isinstance(layout, Profiles):  # A profile shows one measure, and this map has all.
                layout = Tracts(self._tracts)
            name, panel = f"frequency_{path_part(atlas)}", Panel(marks, scale)
            maps += placed(BrainMap(name, "Selection frequency", atlas, detail, panel, layout))
        return maps

    @cached_property
    def _directions(self) -> tuple[str, str] | None:
        return directions(self.results)

    def _quantity(self, effect: str) -> str:
        return effect if self._directions else f"size of {effect}"

    @cached_property
    def _tracts(self) -> list[tuple[Feature, float]]:
        candidates = self.results.lead.candidates
        rows = feature_rows(candidates[candidates["atlas"] == TRACTS], self.results)
        return [(row.described, row.r) for row in rows]

    def _layout(self, atlas: str) -> MapLayout:
        if atlas != TRACTS:
            return find_layout(atlas, self.settings)
        if self.results.effects.empty:
            return Profiles(self._tracts, {one.name: r for one, r in self._tracts}, "r")
        effects = signed_effects(self.results).drop_duplicates("feature")
        heights = dict(zip(effects["feature"].astype(str), effects["signed"], strict=True))
        return Profiles(self._tracts, heights, task_words(self.results.task).signed_effect)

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
            title = "regions" if measure == NOT_APPLICABLE else wording.spelt_out(measure)
            title = f"subcortical {title}" if isinstance(layout, Subcortex) else title
            title, detail = wording.capital(title), f"{{n}} {verb}"
            panel = Panel(marks[::-1], scale)
            maps += placed(BrainMap(f"{kind}_{name}", title, atlas, detail, panel, layout))
        return maps


def _mark(row: SimpleNamespace, size: float, direction: float, hover: str) -> Mark:
    value, signed = signed_value(size, direction)
    return Mark(row.described, value, hover, signed)


def _largest(marks: list[Mark]) -> float:
    return max((abs(mark.value) for mark in marks), default=1.0)


def by_atlas_and_measure(marks: list[Mark]) -> dict[tuple[str, str], list[Mark]]:
    """Group marks by atlas and measure, with the strongest marks and groups first."""
    groups: dict[tuple[str, str], list[Mark]] = {}
    for mark in sorted(marks, key=lambda mark: -abs(mark.value)):
        groups.setdefault((mark.feature.atlas, mark.feature.measure), []).append(mark)
    return groups


def placed(whole: BrainMap) -> Iterator[BrainMap]:
    """Yield the map, and bars for the regions that its layout cannot show."""
    held: list[Mark] = []
    others: list[Mark] = []
    for mark in whole.panel.marks:
        (held if whole.layout.holds(mark.feature) else others).append(mark)
    if held:
        yield whole._replace(panel=replace(whole.panel, marks=held))
    if others:
        panel, title = replace(whole.panel, marks=others), f"{whole.title}, other regions"
        name = f"{whole.name}_other"
        yield whole._replace(name=name, title=title, panel=panel, layout=RegionBars())


def _effect_hover(row: SimpleNamespace) -> str:
    text = f"{row.label}: effect {wording.number(row.effect, signed=True)}"
    return text if pd.isna(row.set) else f"{text}, confirmed only as one of a set"


def _weight_hover(row: SimpleNamespace) -> str:
    return f"{row.label}: rank {row.rank:.0f}, weight {wording.percent(row.relative_weight, 1)}"


def find_layout(atlas: str, settings: Settings | None) -> MapLayout:
    labels = geometry.drawn_as(atlas)
    annots = {s: geometry.find_annot(labels, s, settings) if settings else None for s in "LR"}
    if labels in ANNOTS or all(annots.values()):
        return Cortex(atlas, labels, annots)
    runs = chain([settings], earlier_passes(settings)) if settings else [Settings(Path(), Path())]
    image = next(filter(None, (find_atlas(labels, run) for run in runs)), None)
    if image is None:
        return RegionBars()
    return Subcortex(image) if labels == "aseg" else Slices(image)
