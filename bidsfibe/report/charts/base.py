"""Charts as data: a `Drawing` for the report, or lines on a user's matplotlib axes.

A report has up to hundreds, and a matplotlib `Axes` takes 40 ms where a `Drawing` takes 1.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D
from numpy.typing import ArrayLike
from scipy import ndimage

from bidsfibe.report import wording
from bidsfibe.report.drawing import (
    ACCENT,
    FAINT,
    HALF_WIDTH,
    INK,
    MUTED,
    PALE,
    Bitmap,
    Drawing,
    Outline,
    PlacedBitmap,
    Shape,
    ShapeLayer,
    letters_in,
)
from bidsfibe.report.gallery import Plot

_HEIGHT, _LETTER = 2.3, 0.066  # inches, of the plotting area and of a tick label's letter
_MOST_VECTOR_POINTS, _CLOUD_DPI = 400, 170


class Curve(NamedTuple):
    x: ArrayLike
    y: ArrayLike
    colour: str
    width: float = 1.4
    opacity: float = 1.0
    dashed: bool = False


class Band(NamedTuple):
    x: ArrayLike
    low: ArrayLike
    high: ArrayLike
    colour: str
    opacity: float = 1.0


class Points(NamedTuple):
    x: ArrayLike
    y: ArrayLike
    colour: str
    opacity: float = 1.0


class Label(NamedTuple):
    x: float
    y: float
    text: str
    align: str = "center"


class ChartAxis(NamedTuple):
    label: str
    limits: tuple[float, float]
    names: list[str] | None = None
    """Of the categories at 0, 1, 2 and so on."""
    whole: bool = False
    """Whether ticks are whole numbers."""

    def ticks(self) -> dict[float, str]:
        if self.names:
            return dict(enumerate(self.names))
        low, high = self.limits
        values = MaxNLocator(5, steps=[1, 2, 5, 10], integer=self.whole).tick_values(low, high)
        return {value: wording.tick(value) for value in values if low <= value <= high}


def around(*values: ArrayLike, margin: float = 0.06) -> tuple[float, float]:
    """Return limits that hold all finite values."""
    every = np.concatenate([np.asarray(part, float).ravel() for part in values])
    every = every[np.isfinite(every)]
    low, high = (every.min(), every.max()) if len(every) else (0.0, 1.0)
    room = margin * (high - low) or 0.1 * abs(low) or 1.0
    return float(low - room), float(high + room)


@dataclass(frozen=True)
class XYChart:
    """A chart with two axes."""

    title: str
    caption: str
    x: ChartAxis
    y: ChartAxis
    items: list[Curve | Band | Points | Label]
    legend: dict[str, str] = field(default_factory=dict)
    """Label to colour."""

    def as_plot(self, name: str) -> Plot:
        return Plot(name, self.title, [self.drawing()], self.caption)

    def drawing(self) -> Drawing:
        x_ticks, y_ticks = self.x.ticks(), self.y.ticks()
        left = 0.32 + _LETTER * max(map(len, y_ticks.values()), default=0)
        width, x_letters = HALF_WIDTH - left - 0.18, max(map(len, x_ticks.values()), default=0)
        upright = _LETTER * x_letters * len(x_ticks) > width
        bottom = 0.3 + (_LETTER * x_letters if upright else 0.14)
        drawing = Drawing(HALF_WIDTH, bottom + _HEIGHT + 0.1 + 0.15 * len(self.legend))
        (x0, x1), (y0, y1) = self.x.limits, self.y.limits

        def inches(x: ArrayLike, y: ArrayLike) -> np.ndarray:
            xy = np.column_stack(np.broadcast_arrays(np.asarray(x, float), np.asarray(y, float)))
            shares = np.clip((xy - (x0, y0)) / (x1 - x0, y1 - y0), 0, 1)
            return (shares * (width, _HEIGHT) + (left, bottom))[np.isfinite(xy).all(axis=1)]

        rules = [inches([x0, x0, x1], [y1, y0, y0])]
        for value, text in x_ticks.items():
            [(x, _)] = inches(value, y0)
            rules.append(np.array([(x, bottom), (x, bottom - 0.035)]))
            position = (x + 0.03, bottom - 0.06) if upright else (x, bottom - 0.12)
            drawing.write(*position, text, "right" if upright else "center", angle=90 * upright)
        for value, text in y_ticks.items():
            [(_, y)] = inches(x0, value)
            rules.append(np.array([(left, y), (left - 0.035, y)]))
            drawing.write(left - 0.07, y, text, "right")
        drawing.add(_stroke(rules, FAINT, 0.7))
        for item in self.items:
            match item:
                case Curve(xs, ys, colour, thickness, opacity, dashed):
                    drawing.add(_stroke([inches(xs, ys)], colour, thickness, opacity, dashed))
                case Band(xs, low, high, colour, opacity):
                    outline = Outline([np.vstack([inches(xs, low), inches(xs, high)[::-1]])])
                    drawing.add(ShapeLayer([Shape(outline, colour)], opacity=opacity))
                case Points(xs, ys, colour, opacity):
                    drawing.add(_points(inches(xs, ys), colour, opacity))
                case Label(x, y, text, align):
                    [(x, y)] = inches(x, y)
                    drawing.write(x, y, text, align, 8, INK)
        self._write_labels(drawing, left + width / 2, bottom + _HEIGHT / 2, left)
        return drawing

    def plot(self, axes: Axes) -> Axes:
        for item in self.items:
            match item:
                case Curve(x, y, colour, width, opacity, dashed):
                    axes.plot(x, y, "--" if dashed else "-", c=colour, lw=width, alpha=opacity)
                case Band(x, low, high, colour, opacity):
                    axes.fill_between(x, low, high, color=colour, alpha=opacity, lw=0)
                case Points(x, y, colour, opacity):
                    axes.plot(x, y, "o", c=colour, alpha=opacity, ms=4, mew=0)
                case Label(at, height, text, align):
                    axes.text(at, height, text, ha=align, va="center", parse_math=False)
        for axis, described in ((axes.xaxis, self.x), (axes.yaxis, self.y)):
            axis.set_label_text(described.label, parse_math=False)
            if described.names:
                axis.set_ticks(range(len(described.names)), described.names, parse_math=False)
        if self.legend:
            lines = [axes.plot([], c=colour)[0] for colour in self.legend.values()]
            for entry in axes.legend(lines, list(self.legend), frameon=False).get_texts():
                entry.set_parse_math(False)
        axes.set(xlim=self.x.limits, ylim=self.y.limits, title=self.title)
        return axes

    def _write_labels(self, drawing: Drawing, x: float, y: float, left: float) -> None:
        across = wording.shorten(self.x.label, letters_in(2 * (HALF_WIDTH - x), 8))
        drawing.write(x, 0.13, across, size=8, colour=INK)
        upwards = wording.shorten(self.y.label, letters_in(_HEIGHT + 0.2, 8))
        drawing.write(0.15, y, upwards, size=8, colour=INK, angle=90)
        for place, (label, colour) in enumerate(self.legend.items()):
            height = drawing.height - 0.15 * place - 0.08
            drawing.add(_stroke([np.array([(left, height), (left + 0.2, height)])], colour, 1.6))
            drawing.write(left + 0.27, height, wording.shorten(label, 42), "left", colour=INK)


def _stroke(
    lines: list[np.ndarray], colour: str, width: float, opacity: float = 1, dashed: bool = False
) -> ShapeLayer:
    shapes = [Shape(Outline([line], closed=False), "none") for line in lines if len(line)]
    return ShapeLayer(shapes, None, colour, width, opacity, dashed)


def _points(xy: np.ndarray, colour: str, opacity: float) -> ShapeLayer | PlacedBitmap:
    if len(xy) <= _MOST_VECTOR_POINTS:  # A very short line with round ends is a dot.
        return _stroke(list(np.stack([xy, xy + 0.001], axis=1)), colour, 4, opacity)
    origin = xy.min(axis=0) - 0.05
    pixels = np.rint((xy - origin) * _CLOUD_DPI).astype(int)
    counts = np.zeros(pixels.max(axis=0)[::-1] + 9)
    np.add.at(counts, (pixels[:, 1], pixels[:, 0]), 1)
    dot = np.clip(3.2 - np.hypot(*np.ogrid[-3:4, -3:4]), 0, 1)
    covered = 1 - (1 - opacity / 2) ** ndimage.convolve(counts, dot)
    bitmap = Bitmap(np.ones((*counts.shape, 3)) * to_rgb(colour) * 255, 255 * covered)
    return PlacedBitmap(bitmap, Affine2D().scale(1 / _CLOUD_DPI).translate(*origin))


_SHORT_LABEL = 26  # letters; longer labels go above their rows instead of beside them
_CIRCLE = np.exp(2j * np.pi * np.arange(14) / 14).view(float).reshape(-1, 2)
_DIAMOND = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])


class ChartRow(NamedTuple):
    label: str
    value: float | None
    interval: Sequence[float] | None = None
    colour: str = ACCENT
    rival: float | None = None
    """A value to compare with, drawn as a diamond."""
    hover: str = ""
    feature: str = ""


@dataclass(frozen=True)
class RowChart:
    """One labelled row for each item. It is narrow enough to be read on a phone."""

    rows: list[ChartRow]
    quantity: str
    reference: float | None = None
    """Drawn as a vertical line."""
    bars: bool = False
    """Bars from zero instead of dots."""
    limits: tuple[float, float] | None = None
    spell: Callable[[float], str] = wording.tick
    heading: str = ""

    def drawing(self) -> Drawing:
        longest = max(len(row.label) for row in self.rows)
        beside = longest <= _SHORT_LABEL
        left, step = (0.2 + 0.062 * longest, 0.18) if beside else (0.22, 0.28)
        bottom, inner = 0.42, step * len(self.rows)
        drawing = Drawing(HALF_WIDTH, bottom + inner + 0.04 + 0.18 * bool(self.heading))
        low, high = self._limits()

        def x(value: float) -> float:
            share = (min(max(value, low), high) - low) / (high - low)
            return left + (HALF_WIDTH - left - 0.22) * share

        def rule(value: float, colour: str) -> list[Shape]:
            """A vertical line, broken where labels stand above their rows."""
            parts = [(0.02 + step * place, 0.125) for place in range(len(self.rows))]
            return [
                Shape(Outline.box(x(value) - 0.004, bottom + start, 0.008, length), colour)
                for start, length in ([(0, inner)] if beside else parts)
            ]

        shapes = [Shape(Outline.box(left, bottom, x(high) - left, 0.008), FAINT)]
        for tick in MaxNLocator(4 if left > 1.2 else 5, steps=[1, 2, 2.5, 5, 10]).tick_values(
            low, high
        ):
            if low - 1e-9 <= tick <= high + 1e-9:
                shapes += rule(tick, PALE)
                drawing.write(x(tick), bottom - 0.1, self.spell(tick))
        if self.reference is not None:
            shapes += rule(self.reference, MUTED)
        drawing.add(ShapeLayer(shapes))
        for place, row in enumerate(self.rows):
            y = bottom + inner - step * (place + 1) + 0.09
            shapes += self._marks(row, x, y)
            at = (left - 0.08, y, "right") if beside else (0.05, y + 0.125, "left")
            drawing.write(
                at[0], at[1], wording.shorten(row.label, letters_in(3.4)), at[2], colour=INK
            )
        drawing.write(
            HALF_WIDTH / 2,
            0.12,
            wording.shorten(self.quantity, letters_in(3.4, 8)),
            size=8,
            colour=INK,
        )
        if self.heading:
            heading = wording.shorten(self.heading, letters_in(3, 8))
            drawing.write(0.05, drawing.height - 0.1, heading, "left", 8, INK, bold=True)
        return drawing

    def plot(self, axes: Axes) -> Axes:
        """Draw the same rows on a user's matplotlib axes."""
        places, colours = range(len(self.rows)), [row.colour for row in self.rows]
        values = np.array([row.value for row in self.rows], float)
        if self.bars:
            axes.barh(places, values, 0.6, color=colours)
        else:
            axes.scatter(values, places, c=colours, zorder=3)
        ends = np.array([row.interval or (None, None) for row in self.rows], float).reshape(-1, 2)
        axes.hlines(places, ends[:, 0], ends[:, 1], colors=colours)
        axes.plot(np.array([row.rival for row in self.rows], float), places, "D", color=INK, ms=4)
        if self.reference is not None:
            axes.axvline(self.reference, color=FAINT, lw=0.8)
        axes.set_yticks(places, [row.label for row in self.rows], parse_math=False)
        axes.set_xlabel(self.quantity, parse_math=False)
        axes.set(ylim=(max(len(self.rows), 1) - 0.5, -0.5), xlim=self.limits)
        return axes

    def _limits(self) -> tuple[float, float]:
        if self.limits:
            return self.limits
        every = [v for row in self.rows for v in (row.value, row.rival, *(row.interval or ()))]
        return around(np.array([*every, self.reference, 0 if self.bars else None], float))

    def _marks(self, row: ChartRow, x: Callable[[float], float], y: float) -> list[Shape]:
        outlines = []
        if row.interval:
            low, high = map(x, row.interval)
            outlines.append(Outline.box(low, y - 0.01, high - low, 0.02))
        if wording.is_defined(row.value) and self.bars:
            length = x(row.value) - x(0)
            length = math.copysign(max(abs(length), 0.015), length)
            outlines.append(Outline.box(x(0), y - 0.04, length, 0.08))
        elif wording.is_defined(row.value):
            outlines.append(Outline([0.037 * _CIRCLE + (x(row.value), y)]))
        shapes = [Shape(outline, row.colour, row.hover, row.feature) for outline in outlines]
        if wording.is_defined(row.rival):
            shapes.append(Shape(Outline([0.04 * _DIAMOND + (x(row.rival), y)]), INK))
        return shapes
