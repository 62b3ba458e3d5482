"""Draw a result's maps: weights with one panel a measure, and how often regions were selected."""

from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import pandas as pd

from bidsfibe.atlases import geometry
from bidsfibe.atlases.readable import readable_measure
from bidsfibe.atlases.regions import ANNOTS
from bidsfibe.atlases.tracts import TRACTS
from bidsfibe.atlases.volumes import find_atlas
from bidsfibe.extract.recipes import earlier_passes
from bidsfibe.features import GLOBAL, NOT_APPLICABLE
from bidsfibe.files import path_part
from bidsfibe.report import wording
from bidsfibe.report.gallery import Gallery, Picture
from bidsfibe.report.maps.panel import Ground, Mark, Panel, Scale
from bidsfibe.report.maps.surfaces import Cortex, Subcortex
from bidsfibe.report.maps.tracts import Profiles, Tracts
from bidsfibe.report.maps.volumes import Slices
from bidsfibe.report.saved import Result
from bidsfibe.report.style import Plot, house_style
from bidsfibe.settings import Settings


@dataclass
class Maps:
    weights: list[Picture] = field(default_factory=list)
    frequencies: list[Picture] = field(default_factory=list)
    not_drawn: list[str] = field(default_factory=list)
    """Selected features that have no place on a map."""


def draw_maps(result: Result, gallery: Gallery, settings: Settings) -> Maps:
    if not result["selected"]:
        return Maps()
    candidates = result.candidates
    # What is no finding gets no second set of maps.
    rows = candidates.assign(frequency=candidates["frequency"] * result.is_finding)
    rows = rows[rows["rank"].notna() | (rows["frequency"] > 0)]
    found = ((atlas, _find_ground(atlas, candidates, settings)) for atlas in rows["atlas"].unique())
    grounds = {atlas: ground for atlas, ground in found if ground}
    drawn = rows[[f.atlas in grounds and grounds[f.atlas].holds(f) for f in rows["described"]]]
    placeless = rows.drop(drawn.index).dropna(subset="rank").sort_values("rank")
    maps = Maps(not_drawn=placeless["label"].tolist())
    with house_style():
        for (atlas, measure), panel in _weight_panels(result, drawn.dropna(subset="rank")).items():
            name = "weight_" + path_part(f"{atlas}_{measure}".removesuffix(f"_{NOT_APPLICABLE}"))
            maps.weights.append(_save(name, panel, grounds[atlas], gallery))
        for atlas, chosen in drawn[drawn["frequency"] > 0].groupby("atlas", sort=False):
            # A profile shows one measure, and frequency is over all of them.
            ground = Tracts(candidates) if atlas == TRACTS else grounds[atlas]
            name = f"frequency_{path_part(str(atlas))}"
            maps.frequencies.append(_save(name, _frequency_panel(chosen), ground, gallery))
    return maps


def _find_ground(atlas: str, candidates: pd.DataFrame, settings: Settings) -> Ground | None:
    if atlas in (NOT_APPLICABLE, GLOBAL):
        return None
    if atlas == TRACTS:
        return Profiles(candidates)
    labels = "desikan" if atlas == "wmparc" else atlas
    if labels in ANNOTS:
        annots = {side: geometry.find_annot(labels, side, settings) for side in "LR"}
        return Cortex(atlas, labels, annots)
    runs = chain([settings], earlier_passes(settings))
    image = next(filter(None, (find_atlas(atlas, run) for run in runs)), None)
    if image is None:
        return None
    return Subcortex(image) if atlas == "aseg" else Slices(image)


def _weight_panels(result: Result, selected: pd.DataFrame) -> dict[tuple[str, str], Panel]:
    """Panels on one scale, atlas by atlas, in the order of their most important features."""
    scale = Scale(
        "share of all weights",
        limit=selected["relative_weight"].max() or 1.0,
        directions=wording.directions(result) if result.has_directions else None,
        muted=not result.is_finding,
    )
    panels = {}
    best = selected.groupby("atlas")["rank"].transform("min")
    ordered = selected.assign(best=best).sort_values(["best", "rank"])
    for (atlas, measure), rows in ordered.groupby(["atlas", "measure"], sort=False):
        # A kept feature has no weight, and still needs its sign.
        values = rows["relative_weight"].clip(lower=1e-9) * rows["direction"].fillna(1)
        marks = list(map(Mark, rows["described"], values, map(_weight_hover, rows.itertuples())))
        title = "Regions" if measure == NOT_APPLICABLE else readable_measure(measure)
        title = f"subcortical {title}" if atlas == "aseg" else title
        subtitle = f"{wording.capital(wording.atlas_name(atlas))} · {len(marks)} selected"
        panels[atlas, measure] = Panel(wording.capital(title), subtitle, marks[::-1], scale)
    return panels


def _weight_hover(row: Any) -> str:
    text = f"{row.label}: rank {row.rank:.0f}, weight {wording.percent(row.relative_weight, 1)}"
    return f"{text}, r = {wording.number(row.r)}" if wording.is_defined(row.r) else text


def _frequency_panel(rows: pd.DataFrame) -> Panel:
    best = rows.sort_values("frequency", kind="stable")
    best = best.drop_duplicates(["hemisphere", "region"], keep="last")
    marks = [
        Mark(row.described, row.frequency, f"{row.label}: selected in {row.frequency:.0%}")
        for row in best.itertuples()
    ]
    subtitle = wording.capital(wording.atlas_name(rows["atlas"].iloc[0]))
    if rows["measure"].nunique() > 1:
        subtitle += " · each region's most selected measure"
    scale = Scale("share of training sets", 1.0)
    return Panel("Selection frequency", subtitle, marks, scale)


def _save(name: str, panel: Panel, ground: Ground, gallery: Gallery) -> Picture:
    meaning = panel.scale.quantity + (", signed by direction" if panel.scale.directions else "")
    files = {
        gallery.add_map(name + ending, values, meaning): label
        for ending, label, values in ground.export(panel)
    }
    plot = Plot(name, ground.draw(panel), f"{panel.title}: {panel.subtitle}", ground.caption)
    return gallery.add(plot, files)
