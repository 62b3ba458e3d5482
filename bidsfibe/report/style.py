"""One look for every figure. Layouts are fixed in inches, since measuring text is slow."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

INK, MUTED, FAINT, PALE = "#1d2733", "#5d6977", "#aab3bd", "#e6e9ed"
ACCENT, CAUTION = "#1f6f8b", "#8a5a00"
SERIES = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # Okabe and Ito
FULL_WIDTH, HALF_WIDTH = 7.2, 3.5  # a journal's two columns, and one

_STYLE = {
    "font.sans-serif": ["Arial", "Liberation Sans", "Helvetica", "DejaVu Sans"],
    "font.size": 8.5,
    "text.color": INK,
    "text.hinting": "no_hinting",  # slow, and of no use at 300 dpi
    "text.parse_math": False,  # users' names may hold dollar signs
    "axes.edgecolor": FAINT,
    "axes.labelcolor": INK,
    "axes.linewidth": 0.7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.axisbelow": True,
    "grid.color": PALE,
    "grid.linewidth": 0.6,
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "svg.fonttype": "none",  # text stays editable
    "svg.hashsalt": "bidsfibe",  # equal shapes get equal ids, in every run
}


class Plot(NamedTuple):
    """A drawn figure. Its name is the stem of its files."""

    name: str
    figure: Figure
    title: str
    caption: str = ""


@contextmanager
def house_style() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the SVG still has the letter
        yield


def chart(
    x: str, y: str = "", size: tuple[float, float] = (HALF_WIDTH, 2.9), **margins: float
) -> Axes:
    """Axes with their labels, and `left`, `right`, `top` and `bottom` margins in inches."""
    edge = {"left": 0.6, "right": 0.12, "top": 0.12, "bottom": 0.47} | margins
    width, height = size
    inner = (width - edge["left"] - edge["right"], height - edge["top"] - edge["bottom"])
    box = (edge["left"] / width, edge["bottom"] / height, inner[0] / width, inner[1] / height)
    axes = Figure(figsize=size).add_axes(box, xlabel=x, ylabel=y)
    axes.xaxis.set_label_coords(0.5, -0.27 / inner[1])
    axes.yaxis.set_label_coords((0.17 - edge["left"]) / inner[0], 0.5)
    axes.set_title("", y=1)  # a stated place spares matplotlib the search for one
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    return axes


def row_chart(labels: list[str], x: str, width: float, **margins: float) -> Axes:
    """A chart with one labelled row for each item; row i is at y = i, from the top."""
    height = margins.get("bottom", 0.47) + 0.12 + 0.19 * max(len(labels), 3)
    axes = chart(x, "", (width, height), **margins)
    axes.set(ylim=(len(labels) - 0.4, -0.6), yticks=[])
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    for row, label in enumerate(labels):
        place = axes.get_yaxis_transform()
        axes.text(-0.015, row, label, transform=place, ha="right", va="center", size=8)
    return axes


def figure_of(axes: Axes) -> Figure:
    figure = axes.get_figure(root=True)
    assert figure is not None
    return figure


def write(figure: Figure, x: float, y: float, text: str, **look: Any) -> None:
    """Write at a place given in inches from the bottom left."""
    usual: dict[str, Any] = {"size": 6.5, "color": MUTED, "ha": "center", "va": "center"}
    figure.text(x, y, text, transform=figure.dpi_scale_trans, **usual | look)
