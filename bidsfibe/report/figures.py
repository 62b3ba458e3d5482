"""Draw all figures of a target. The functions that take a `Gallery` run as separate jobs."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from bidsfibe.report.charts import overview, selection, study
from bidsfibe.report.charts.prediction import ScoredPredictions, decision_curve
from bidsfibe.report.gallery import Gallery, Picture
from bidsfibe.report.gap import gap_chart, gaps_of
from bidsfibe.report.maps.draw import MapMaker
from bidsfibe.report.summary import is_spread_thinly
from bidsfibe.report.tasks import view_of
from bidsfibe.report.viewer import InteractiveView, interactive_views
from bidsfibe.results.records import Outcome
from bidsfibe.results.store import MethodResults, Results
from bidsfibe.settings import Settings

_UNSUPPORTED = "Unsupported: this selection is not shown to predict the target"


@dataclass
class Figures:
    """Pictures by the part of the page that shows them."""

    parts: dict[str, list[Picture]] = field(default_factory=dict)
    views: list[InteractiveView] = field(default_factory=list)

    def __getitem__(self, part: str) -> list[Picture]:
        return self.parts.get(part, [])

    def __iter__(self) -> Iterator[Picture]:
        return (picture for pictures in self.parts.values() for picture in pictures)

    def anchors(self, part: str) -> dict[str, str]:
        """Return the map of this part that shows each feature."""
        return {name: picture.anchor for picture in self[part] for name in picture.features}


def draw_target(results: Results, gallery: Gallery, settings: Settings | None) -> Figures:
    """Draw the first maps, and what is common to the target's methods."""
    maker, figures = MapMaker(results, settings), Figures()
    maps = {}
    if results.verdict.outcome is Outcome.PREDICTS:
        maps["confirmed"] = maker.confirmed()
        if is_spread_thinly(results):
            maps["correlations"] = maker.correlations()
    figures.parts = {part: [one.save(gallery, True) for one in maps[part]] for part in maps}
    figures.parts["comparison"] = [gallery.add(study.comparison_chart(results))]
    if maps.get("correlations") == [] and (plot := selection.correlation_chart(results)):
        figures.parts["unplaced"] = [gallery.add(plot)]
    if len(results.confirmed):
        figures.parts["effects"] = [gallery.add(selection.confirmed_chart(results))]
    if gallery.report_folder and (first := next((part for part in maps if maps[part]), None)):
        for picture, brain_map in zip(figures[first], maps[first], strict=True):
            figures.views += interactive_views(picture, brain_map)
    return figures


def draw_method(
    results: Results, name: str, gallery: Gallery, settings: Settings | None
) -> Figures:
    method, view = results.method(name), view_of(results)
    predictions = ScoredPredictions.of(results, method)
    plots = [draw(predictions).as_plot(name) for name, draw in view.charts.items()]
    if gaps := gaps_of(results, method):
        plots.append(gap_chart(gaps).as_plot("gap"))
    if method.diagnostic:
        plots.append(
            decision_curve(method.diagnostic, predictions.colour).as_plot("decision_curve")
        )
    if method.permutation.n:
        plots.append(study.permutation_null(results, method).as_plot("permutation_null"))
    if method.sites:
        plots.append(study.site_chart(results, method, view.site_score))
    parts = {"performance": list(map(gallery.add, plots))}
    # A search's own figures are many and seldom printed.
    with_values, gallery = (
        gallery.png,
        replace(gallery, png=bool(settings and settings.all_figures)),
    )
    parts["search"] = list(map(gallery.add, selection.search_charts(method.search)))
    if method.description.suffices and method.selected:
        parts |= _draw_selection(MapMaker(results, settings), method, gallery, with_values)
    return Figures(parts)


def _draw_selection(
    maker: MapMaker, method: MethodResults, gallery: Gallery, with_values: bool
) -> dict[str, list[Picture]]:
    predicts = method.verdict.predicts
    gallery = gallery if predicts else replace(gallery, stamp=_UNSUPPORTED)
    frequency = selection.frequency_chart(maker.results, method)
    maps = {"weights": maker.weights(method)}
    maps["frequencies"] = maker.frequencies(method) if predicts else []
    parts = {part: [one.save(gallery, with_values) for one in maps[part]] for part in maps}
    return parts | {"stability": [gallery.add(frequency)] if frequency else []}


def draw_overviews(targets: list[Results], gallery: Gallery) -> Figures:
    searches = (one.method for one in targets[0].methods if one.description.suffices)
    plots = [overview.confirmed_overview(targets)]
    plots += [overview.selection_overview(targets, name) for name in searches]
    return Figures({"overviews": [gallery.add(plot) for plot in plots if plot]})
