"""Write the report, its methods text and its figures, from an analysis's saved results."""

from functools import partial
from pathlib import Path

from bidsfibe.files import path_part, write_text
from bidsfibe.parallel.runner import Runner
from bidsfibe.report import viewer
from bidsfibe.report.checklist import checklist
from bidsfibe.report.figures import Figures, draw_method, draw_overviews, draw_target
from bidsfibe.report.gallery import FIGURES, Gallery, update_index
from bidsfibe.report.methods import describe_methods
from bidsfibe.report.page import MANY_TARGETS, render
from bidsfibe.results.store import StudyResults
from bidsfibe.settings import Settings


def write_report(folder: Path, settings: Settings, runner: Runner) -> Path:
    """`folder` is group/NAME. The settings say where atlases are, and which files to write."""
    study = StudyResults.load(folder)
    figures = draw_figures(study, folder, settings, runner)
    write_text(folder / "methods.md", describe_methods(study).as_markdown())
    write_text(folder / "report.html", report_page(study, figures, folder.name))
    views = [(one, figures[one.target, ""].views) for one in study.targets]
    if views := [pair for pair in views if pair[1]]:
        page = render("brains.html", [], study=study, views=views, viewer=viewer)
        write_text(folder / viewer.PAGE, page)
    else:
        (folder / viewer.PAGE).unlink(missing_ok=True)
    update_index(folder, (picture for part in figures.values() for picture in part))
    return folder / "report.html"


def draw_figures(
    study: StudyResults, folder: Path | None, settings: Settings | None, runner: Runner
) -> dict[tuple[str, str], Figures]:
    """Return figures by target and method; "" stands for all. Without a folder, none is saved."""
    many = len(study.targets) >= MANY_TARGETS
    png = not many or bool(settings and settings.all_figures)
    jobs: dict[tuple[str, str], partial[Figures]] = {}
    for results in study.targets:
        target, place = results.target, f"{FIGURES}/{results.folder_name}"
        gallery = Gallery(folder, place, target, png)
        jobs[target, ""] = partial(draw_target, results, gallery, settings)
        for method in results.methods:
            name, subject = method.method, f"{method.description.label} · {target}"
            gallery = Gallery(folder, f"{place}/{path_part(name)}", subject, png)
            jobs[target, name] = partial(draw_method, results, name, gallery, settings)
    if many:
        gallery = Gallery(folder, subject="all targets")
        jobs["", ""] = partial(draw_overviews, study.targets, gallery)
    drawn = runner.run("Drawing the report", list(jobs.values()), resumable=False)
    return dict(zip(jobs, drawn, strict=True))


def report_page(study: StudyResults, figures: dict[tuple[str, str], Figures], name: str) -> str:
    pictures = [picture for part in figures.values() for picture in part]
    texts = {"methods": describe_methods(study), "checklist": checklist(study)}
    return render("report.html", pictures, name=name, study=study, figures=figures, **texts)
