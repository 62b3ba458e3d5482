"""Results in a notebook: a summary, charts on the user's axes, and the report as one file.

A `method` of None stands for the one that the verdict quotes.
"""

import textwrap
from os import PathLike
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from bidsfibe.files import write_text
from bidsfibe.parallel.runner import Runner
from bidsfibe.report.build import draw_figures, report_page
from bidsfibe.report.charts import selection, study
from bidsfibe.report.charts.prediction import CHARTS, ScoredPredictions
from bidsfibe.report.export import rendered
from bidsfibe.report.gallery import Gallery
from bidsfibe.report.maps.draw import MapMaker
from bidsfibe.report.templating import render, sentences
from bidsfibe.results.store import MethodResults, Results, StudyResults


def summary_html(results: Results, method: str | None = None) -> str:
    """Return the verdict, scores and confirmed features as HTML without scripts or styles."""
    return render("notebook.html", [], results=results, method=_method(results, method))


def plot_predictions(results: Results, method: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw held-out predictions against observed values, or the ROC curve."""
    if not results.task.charts:
        raise ValueError(f"The task '{results.task.name}' has no chart of its predictions.")
    draw = CHARTS[results.task.charts[0]]
    return draw(ScoredPredictions.of(results, _method(results, method))).plot(_axes(ax))


def plot_confirmed(results: Results, method: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the confirmed effects with their intervals. They are the same for every method."""
    ax = selection.confirmed_rows(results).plot(_axes(ax))
    if results.confirmed.empty:
        text = f"No confirmed feature.\n{textwrap.fill(sentences().regions(results), 70)}"
        ax.text(0.5, 0.5, text, ha="center", va="center", transform=ax.transAxes, parse_math=False)
    return _titled(ax, "Confirmed effects")


def plot_brain(results: Results, ax: Axes | None = None) -> Axes:
    """Draw where people differ, or else the confirmed regions."""
    maker, gallery = MapMaker(results, None), Gallery(None, subject=results.target)
    if not (maps := maker.differences() or maker.confirmed()):
        raise ValueError(
            "No known region differs or is confirmed, so there is no map. See .effects."
        )
    images = [np.asarray(rendered(gallery.arrange(one.plot()))) for one in maps]
    width = max(image.shape[1] for image in images)
    rows = [
        np.pad(one, [(0, 0), (0, width - one.shape[1]), (0, 0)], constant_values=255)
        for one in images
    ]
    ax = _axes(ax)
    ax.imshow(np.vstack(rows))
    ax.set_axis_off()
    return ax


def plot_permutation(results: Results, method: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the real outcome's statistic against those of shuffled outcomes."""
    return study.permutation_null(results, _method(results, method)).plot(_axes(ax))


def plot_selection(results: Results, method: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw how often the training sets chose the most selected features."""
    rows = selection.frequency_rows(results, _method(results, method))
    return _titled(rows.plot(_axes(ax)), "Selection frequency")


def write_html(results: Results, path: str | PathLike[str]) -> Path:
    """Write the report as one file, without the folder of figures."""
    path, one_target = Path(path), StudyResults([results])
    figures = draw_figures(one_target, None, None, Runner(1))
    write_text(path, report_page(one_target, figures, path.stem))
    return path


def _method(results: Results, name: str | None) -> MethodResults:
    return results.method(name) if name else results.lead


def _axes(ax: Axes | None) -> Axes:
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


def _titled(ax: Axes, title: str) -> Axes:
    ax.set_title(title)
    return ax
