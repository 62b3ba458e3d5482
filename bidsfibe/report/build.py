"""Write report.html, methods.md and figures/ from an analysis's saved results."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from bidsfibe.files import write_text
from bidsfibe.parallel.runner import Runner
from bidsfibe.report.charts.prediction import prediction_charts
from bidsfibe.report.charts.selection import frequency_chart, search_charts
from bidsfibe.report.charts.study import comparison_chart, overview, site_chart
from bidsfibe.report.gallery import FIGURES, Gallery, Picture, update_index
from bidsfibe.report.maps.draw import draw_maps
from bidsfibe.report.methods import describe_methods
from bidsfibe.report.page import MANY_TARGETS, Charts, Figures, render_page
from bidsfibe.report.saved import Result, Study, Target, load_study
from bidsfibe.report.style import house_style
from bidsfibe.report.wording import STAMPS
from bidsfibe.settings import Settings


def write_report(folder: Path, settings: Settings, runner: Runner) -> Path:
    """`folder` is group/NAME. The settings serve only to find the atlases' geometry."""
    study = load_study(folder)
    figures = _draw_figures(folder, study, settings, runner)
    methods = describe_methods(study)
    write_text(folder / "methods.md", methods.as_markdown())
    write_text(folder / "report.html", render_page(folder.name, study, figures, methods))
    update_index(folder, figures.all())
    return folder / "report.html"


def _draw_figures(folder: Path, study: Study, settings: Settings, runner: Runner) -> Figures:
    results, targets = study.results, study.targets
    jobs: list[partial] = [partial(draw_maps, r, _gallery(folder, r), settings) for r in results]
    jobs += [partial(_draw_charts, result, _gallery(folder, result)) for result in results]
    jobs += [partial(_draw_comparison, target, folder) for target in targets]
    if len(targets) >= MANY_TARGETS:
        by_method = zip(*(target.results for target in targets), strict=True)
        jobs += [partial(_draw_overview, list(alike), folder) for alike in by_method]
    drawn = iter(runner.run("Drawing the report", jobs, resumable=False))
    return Figures(
        maps={result: next(drawn) for result in results},
        charts={result: next(drawn) for result in results},
        comparisons={target: next(drawn) for target in targets},
        overviews=[picture for picture in drawn if picture],
    )


def _gallery(folder: Path, result: Result) -> Gallery:
    place = f"{FIGURES}/{result.folder.relative_to(folder).as_posix()}"
    return Gallery(folder, place, STAMPS.get(result.standing))


def _draw_charts(result: Result, gallery: Gallery) -> Charts:
    # Scores are what they are whatever the verdict; only figures that name features are marked.
    plain = replace(gallery, stamp=None)
    with house_style():
        sites = [site_chart(result)] if result["sites"] else []
        frequency = frequency_chart(result)
        return Charts(
            prediction=[plain.add(plot) for plot in (*prediction_charts(result), *sites)],
            search=[plain.add(plot) for plot in search_charts(result)],
            frequency=[gallery.add(frequency)] if frequency else [],
        )


def _draw_comparison(target: Target, folder: Path) -> Picture:
    with house_style():
        return Gallery(folder, f"{FIGURES}/{target['folder']}").add(comparison_chart(target))


def _draw_overview(results: list[Result], folder: Path) -> Picture | None:
    with house_style():
        plot = overview(results)
        return Gallery(folder).add(plot) if plot else None
