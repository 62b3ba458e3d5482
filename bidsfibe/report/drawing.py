"""Figures made of filled outlines, bitmaps and text.

They are kept as data, so that an SVG can name each region and reuse its outline between maps, and
matplotlib can draw the same figure as PNG. Lengths are inches from the bottom left.
"""

import hashlib
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from io import BytesIO
from typing import NamedTuple, Self

import numpy as np
from contourpy import contour_generator
from matplotlib.transforms import Affine2D
from PIL import Image, ImageOps
from scipy import ndimage

from bidsfibe.report.wording import printable

INK, MUTED, FAINT, PALE = "#1d2733", "#5d6977", "#aab3bd", "#e6e9ed"
ACCENT, CAUTION = "#1f6f8b", "#8a5a00"
SERIES = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # Okabe and Ito
FONTS = ("Arial", "Liberation Sans", "Helvetica", "DejaVu Sans")
FULL_WIDTH, HALF_WIDTH = 7.2, 3.5  # a journal's two columns, and one
SMALLEST_TEXT = 7.5  # points; half a figure's width on a phone makes that 10 pixels


def letters_in(inches: float, size: float = SMALLEST_TEXT) -> int:
    """Return how many letters fit a length in DejaVu Sans, the widest of the fonts."""
    return int(inches * 132 / size)


def short_hash(text: str) -> str:
    """Return an id that is the same in every process and is safe in a page."""
    return "k" + hashlib.sha256(text.encode()).hexdigest()[:8]


@dataclass(frozen=True, eq=False)
class Outline:
    """Polygons, or open lines, each an n x 2 array. `name` is shown on hover."""

    parts: Sequence[np.ndarray]
    name: str = ""
    closed: bool = True

    @classmethod
    def of_mask(cls, mask: np.ndarray, blur: float, step: int = 1, name: str = "") -> Self:
        """Trace a mask whose rows are y, keeping every `step`th point. Small masks stay visible."""
        rows, columns = np.nonzero(mask)
        low, margin = np.array([columns.min(), rows.min()]), int(2 * blur) + 2
        crop = mask[low[1] : rows.max() + 1, low[0] : columns.max() + 1]
        soft = ndimage.gaussian_filter(np.pad(crop, margin).astype(float), blur)
        loops = map(np.asarray, contour_generator(z=soft).lines(min(0.48, 0.7 * soft.max())))
        thinned = (loop[:: step if len(loop) > 8 * step else 1] for loop in loops)
        return cls([(loop + low - margin).round(1) for loop in thinned], name)

    @classmethod
    def box(cls, x: float, y: float, width: float, height: float) -> Self:
        right, top = x + width, y + height
        return cls([np.array([(x, y), (right, y), (right, top), (x, top)])])

    @cached_property
    def path_data(self) -> str:
        """The `d` attribute of an SVG path."""
        lines = (" ".join(["%.4g"] * part.size) % tuple(part.flat) for part in self.parts)
        return "".join(f"M{line}{'z' if self.closed else ''}" for line in lines)

    @cached_property
    def key(self) -> str:
        return short_hash(self.name + self.path_data)


class Shape(NamedTuple):
    outline: Outline
    colour: str
    hover: str = ""
    feature: str = ""
    """The name of the feature that it shows, so that tables can link to it."""


class ShapeLayer(NamedTuple):
    shapes: Sequence[Shape]
    to_inches: Affine2D | None = None
    edge: str = "none"
    edge_points: float = 0.0
    opacity: float = 1.0
    dashed: bool = False


class Bitmap:
    """Grey or RGB bytes with their opacity, first row at the bottom. It is encoded only once."""

    def __init__(self, colour: np.ndarray, opacity: np.ndarray) -> None:
        self.image = Image.fromarray(np.dstack([colour, opacity]).astype(np.uint8))

    @cached_property
    def data_url(self) -> str:
        encoded = BytesIO()
        ImageOps.flip(self.image).save(encoded, "png")
        return f"data:image/png;base64,{b64encode(encoded.getvalue()).decode()}"

    @cached_property
    def key(self) -> str:
        return short_hash(self.data_url)


class PlacedBitmap(NamedTuple):
    bitmap: Bitmap
    to_inches: Affine2D
    """From the indices (x, y) of a pixel to its centre."""


class Text(NamedTuple):
    x: float
    baseline: float
    text: str
    align: str
    size: float
    colour: str
    bold: bool
    angle: float


@dataclass
class Drawing:
    width: float
    height: float
    label: str = ""
    """A caption to go under it."""
    items: list["ShapeLayer | PlacedBitmap | Text | Inset"] = field(default_factory=list)

    def add(self, *items: "ShapeLayer | PlacedBitmap | Inset") -> None:
        self.items += items

    def write(
        self,
        x: float,
        y: float,
        text: str,
        align: str = "center",
        size: float = SMALLEST_TEXT,
        colour: str = MUTED,
        bold: bool = False,
        angle: float = 0,
    ) -> None:
        """Write one line of text, with its middle at height `y`."""
        baseline = y - 0.3 * size / 72 * (not angle)
        self.items.append(Text(x, baseline, printable(text), align, size, colour, bold, angle))


class Inset(NamedTuple):
    drawing: Drawing
    x: float
    y: float
