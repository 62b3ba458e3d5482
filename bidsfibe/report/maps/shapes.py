"""Turn masks into smooth outlines, and place outlines and images on a figure, in inches."""

from base64 import b64encode
from collections.abc import Sequence
from functools import cached_property
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
from contourpy import contour_generator
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.transforms import Affine2D, Bbox, Transform
from PIL import Image, ImageOps
from scipy import ndimage

from bidsfibe.report.wording import printable


class Shape(NamedTuple):
    path: Path
    colour: str
    hover: str = ""


def outline(mask: np.ndarray, blur: float, step: int = 1) -> Path:
    """Trace a mask whose rows are y, keeping each `step`th point. No mask is too small to show."""
    rows, columns = np.nonzero(mask)
    low, margin = np.array([columns.min(), rows.min()]), int(2 * blur) + 2
    crop = mask[low[1] : rows.max() + 1, low[0] : columns.max() + 1]
    soft = ndimage.gaussian_filter(np.pad(crop, margin).astype(float), blur)
    loops = contour_generator(z=soft).lines(min(0.48, 0.7 * soft.max()))
    points = [np.asarray(loop)[:: step if len(loop) > 8 * step else 1] for loop in loops]
    return Path.make_compound_path(
        *(Path(np.vstack([loop, loop[:1]]) + low - margin, closed=True) for loop in points)
    )


def box(x: float, y: float, width: float, height: float) -> Path:
    return Path.unit_rectangle().transformed(Affine2D().scale(width, height).translate(x, y))


def placed(figure: Figure, x: float, y: float, scale: float, mirrored: bool = False) -> Transform:
    """Put the origin at (x, y), with `scale` inches to the unit."""
    move = Affine2D().scale(-scale if mirrored else scale, scale).translate(x, y)
    return move + figure.dpi_scale_trans


def fill(figure: Figure, shapes: Sequence[Shape], place: Transform, **look: Any) -> None:
    if not shapes:
        return
    paths, colours, hovers = zip(*shapes, strict=True)
    usual: dict[str, Any] = {"linewidths": 0, "joinstyle": "round", "snap": False}
    collection = PathCollection(paths, facecolors=colours, transform=place, **usual | look)
    collection.set_urls([printable(hover) or None for hover in hovers])
    figure.add_artist(collection)


class Bitmap:
    """Grey and opacity bytes, first row at the bottom, prepared once for all their figures.

    Matplotlib's own images are resampled and encoded at every use, a quarter of a report's time.
    """

    def __init__(self, grey: np.ndarray, opacity: np.ndarray) -> None:
        self.image = Image.fromarray(np.dstack([grey, opacity]).astype(np.uint8))
        self._resized: dict[tuple[int, int], np.ndarray] = {}

    @cached_property
    def data_url(self) -> str:
        encoded = BytesIO()
        ImageOps.flip(self.image).save(encoded, "png")
        return f"data:image/png;base64,{b64encode(encoded.getvalue()).decode()}"

    def resized(self, size: tuple[int, int]) -> np.ndarray:
        if size not in self._resized:
            scaled = self.image.resize(size, Image.Resampling.BILINEAR)
            self._resized[size] = np.array(scaled.convert("RGBA"))
        return self._resized[size]


class Painting(Artist):
    """Draws a bitmap so that the centre of pixel [y, x] is at (x, y)."""

    zorder = 1  # with the outlines, so in the order of adding

    def __init__(self, bitmap: Bitmap, place: Transform) -> None:
        super().__init__()
        self._bitmap = bitmap
        self.set_transform(place)

    def draw(self, renderer: Any) -> None:
        extent = Bbox.from_bounds(-0.5, -0.5, *self._bitmap.image.size)
        x, y, width, height = extent.transformed(self.get_transform()).bounds
        if isinstance(renderer, RendererAgg):
            pixels = self._bitmap.resized((round(width), round(height)))
            renderer.draw_image(renderer.new_gc(), round(x), round(y), pixels)
            return
        place = {"x": x, "y": renderer.height - y - height, "width": width, "height": height}
        attributes = {name: f"{value:.2f}" for name, value in place.items()}
        renderer.writer.element("image", attrib=attributes | {"xlink:href": self._bitmap.data_url})
