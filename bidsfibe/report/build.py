"""Write the report, its methods text and its figures, from an analysis's saved results."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import pandas as pd

from bidsfibe.files import path_part, write_text, write_tsv
from bidsfibe.parallel.runner import Runner
from bidsfibe.report.charts import selection, study
from bidsfibe.report.charts.prediction import ScoredPredictions, prediction_plots
from bidsfibe.report.gallery import FIGURES, Gallery, Picture, update_index
from bidsfibe.report.maps.draw import MapMaker
from bidsfibe.report.methods import checklist, describe_methods
from bidsfibe.report.summary import differing, gaps_of
from bidsfibe.report.templating import MANY_TARGETS, render
from bidsfibe.report.viewer import InteractiveView, documents, interactive_views
from bidsfibe.results.store import MethodResults, Results, StudyResults
from bidsfibe.settings import Settings

logger = logging.getLogger(__name__)
_UNSUPPORTED = "Unsupported: this selection is not shown to predict the target"


@dataclass
class Figures:
    """Pictures by the part of the page that shows them."""

    parts: dict[str, list[Picture]] = field(default_factory=dict)
    views: list[InteractiveView] = field(default_factory=list)
    view_failure: str = ""
    """Why views are missing. Jobs may run in other processes, whose logs the user does not see."""

    def __getitem__(self, part: str) -> list[Picture]:
        return self.parts.get(part, [])

    def __iter__(self) -> Iterator[Picture]:
        return (picture for pictures in self.parts.values() for picture in pictures)

    def anchors(self, part: str) -> dict[str, str]:
        """Return the map of this part that shows each feature."""
        return {name: picture.anchor for picture in self[part] for name in picture.features}


def write_report(folder: Path, settings: Settings, runner: Runner) -> Path:
    """`folder` is group/NAME. The settings say where atlases are, and which files to write."""
    study = StudyResults.load(folder)
    figures = draw_figures(study, folder, settings, runner)
    write_text(folder / "methods.md", describe_methods(study).as_markdown())
    items = pd.DataFrame(checklist(study), columns=["item", "topic", "answer", "authors_add"])
    write_tsv(folder / "tripod_checklist.tsv", items)
    write_text(folder / "report.html", report_page(study, figures, folder.name))
    _write_brains(folder / "brains.html", study, figures)
    update_index(folder, (picture for part in figures.values() for picture in part))
    return folder / "report.html"


def _write_brains(path: Path, study: StudyResults, figures: dict[tuple[str, str], Figures]) -> None:
    for failure in dict.fromkeys(one.view_failure for one in figures.values() if one.view_failure):
        logger.warning(
            "Maps are left out of %s, since nilearn's interactive view failed (%s). The report "
            "is complete. Another version of nilearn may help.",
            path.name,
            failure,
        )
    views = {one.target: own for one in study.targets if (own := figures[one.target, ""].views)}
    if views:
        shared = documents([view for own in views.values() for view in own])
        labels = {one.target: one.target_label for one in study.targets}
        write_text(path, render("brains.html", [], views=views, labels=labels, documents=shared))
    else:
        path.unlink(missing_ok=True)


def draw_figures(
    study: StudyResults, folder: Path | None, settings: Settings | None, runner: Runner
) -> dict[tuple[str, str], Figures]:
    """Return figures by target and method; "" stands for all. Without a folder, none is saved."""
    jobs: dict[tuple[str, str], partial[Figures]] = {}
    for results in study.targets:
        target, place = results.target, f"{FIGURES}/{results.folder_name}"
        gallery = Gallery(folder, place, results.target_label, _wants_all(settings))
        jobs[target, ""] = partial(_draw_target, results, gallery, settings)
        for method in results.methods:
            name, subject = method.method, f"{method.description.label} · {results.target_label}"
            gallery = Gallery(folder, f"{place}/{path_part(name)}", subject, _wants_all(settings))
            jobs[target, name] = partial(_draw_method, results, name, gallery, settings)
    if len(study.targets) >= MANY_TARGETS:
        gallery = Gallery(folder, subject="all targets", png=_wants_all(settings))
        jobs["", ""] = partial(_draw_overviews, study.targets, gallery)
    drawn = runner.run("Drawing the report", list(jobs.values()), resumable=False)
    return dict(zip(jobs, drawn, strict=True))


def report_page(study: StudyResults, figures: dict[tuple[str, str], Figures], name: str) -> str:
    pictures = [picture for part in figures.values() for picture in part]
    methods = describe_methods(study)
    return render("report.html", pictures, name=name, study=study, figures=figures, methods=methods)


def _wants_all(settings: Settings | None) -> bool:
    return bool(settings and settings.all_figures)


def _for_page(gallery: Gallery, settings: Settings | None) -> Gallery:
    """Return the gallery for figures that a paper seldom prints, which get no file by default."""
    return gallery if _wants_all(settings) else replace(gallery, report_folder=None)


def _draw_target(results: Results, gallery: Gallery, settings: Settings | None) -> Figures:
    """Draw the first maps, and what is common to the target's methods."""
    maker, figures = MapMaker(results, settings), Figures()
    maps = {"differences": maker.differences()}
    if results.verdict.outcome.is_finding:
        maps["confirmed"] = maker.confirmed()
    exported = "confirmed" if maps.get("confirmed") else "differences"
    for part in maps:
        with_values = part == exported or _wants_all(settings)
        figures.parts[part] = [one.save(gallery, with_values) for one in maps[part]]
    folded = _for_page(gallery, settings)
    figures.parts["comparison"] = [folded.add(study.comparison_chart(results))]
    needed = (study.families_chart(results), study.size_chart(results))
    figures.parts["needed"] = [folded.add(one) for one in needed if one]
    if len(differing(results)) and not maps["differences"]:
        figures.parts["unplaced"] = [gallery.add(selection.difference_chart(results))]
    if len(results.confirmed):
        figures.parts["effects"] = [gallery.add(selection.confirmed_chart(results))]
    if gallery.report_folder and (first := next((part for part in maps if maps[part]), None)):
        for picture, brain_map in zip(figures[first], maps[first], strict=True):
            try:
                figures.views += interactive_views(picture, brain_map)
            except Exception as error:  # Whatever changes in nilearn, the report must be written.
                figures.view_failure = f"{type(error).__name__}: {error}"
    return figures


def _draw_method(
    results: Results, name: str, gallery: Gallery, settings: Settings | None
) -> Figures:
    method = results.method(name)
    scored, gaps = ScoredPredictions.of(results, method), gaps_of(results, method)
    plots = prediction_plots(results.task, scored, gaps, method.diagnostic)
    if method is not results.lead and not _wants_all(settings):
        plots = plots[:1]
    if method.permutation.n and (method is results.lead or not method.permutation.is_direct):
        plots.append(study.permutation_null(results, method).as_plot("permutation_null"))
    if method.sites:
        plots.append(study.site_chart(results, method))
    folded = _for_page(gallery, settings)
    parts = {"performance": list(map((gallery if method is results.lead else folded).add, plots))}
    parts["search"] = list(map(folded.add, selection.search_charts(method.search)))
    if method.description.suffices and method.selected:
        maker = MapMaker(results, settings)
        if _wants_all(settings):
            parts |= _draw_whole_selection(maker, method, gallery)
        elif method.verdict.predicts:
            parts["weights"] = [one.save(folded, False) for one in maker.weights(method)]
    return Figures(parts)


def _draw_whole_selection(
    maker: MapMaker, method: MethodResults, gallery: Gallery
) -> dict[str, list[Picture]]:
    predicts = method.verdict.predicts
    gallery = gallery if predicts else replace(gallery, stamp=_UNSUPPORTED)
    frequency = selection.frequency_chart(maker.results, method)
    maps = {"weights": maker.weights(method)}
    maps["frequencies"] = maker.frequencies(method) if predicts else []
    parts = {part: [one.save(gallery, True) for one in maps[part]] for part in maps}
    return parts | {"stability": [gallery.add(frequency)] if frequency else []}


def _draw_overviews(targets: list[Results], gallery: Gallery) -> Figures:
    searches = (one.method for one in targets[0].methods if one.description.suffices)
    plots = [study.confirmed_overview(targets)]
    plots += [study.selection_overview(targets, name) for name in searches]
    return Figures({"overviews": [gallery.add(plot) for plot in plots if plot]})
