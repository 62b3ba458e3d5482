"""Turn masks into smooth outlines, and place outlines and images on a figure, in inches."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from contourpy import contour_generator
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.image import BboxImage
from matplotlib.path import Path
from matplotlib.transforms import Affine2D, Bbox, Transform, TransformedBbox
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
    look = {"linewidths": 0, "joinstyle": "round", "snap": False} | look
    collection = PathCollection(paths, facecolors=colours, transform=place, **look)
    collection.set_urls([printable(hover) or None for hover in hovers])
    figure.add_artist(collection)


def paint(figure: Figure, pixels: np.ndarray, place: Transform) -> None:
    """Draw RGBA bytes so that the centre of pixel [y, x] is at (x, y)."""
    height, width = pixels.shape[:2]
    extent = TransformedBbox(Bbox.from_bounds(-0.5, -0.5, width, height), place)
    image = BboxImage(extent, origin="lower", interpolation="bilinear", zorder=1, resample=False)
    image.set_data(pixels)
    figure.add_artist(image)
