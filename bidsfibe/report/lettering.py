"""Write one line of text on a figure.

Matplotlib lays out and paints each of its texts anew, a third of a report's time. Most of ours
recur on every map, and an SVG needs no layout at all.
"""

from functools import cache, lru_cache
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont
from PIL import Image, ImageDraw, ImageFont, ImageOps

from bidsfibe.report.style import FONTS, MUTED

_ANCHORS = {"left": ("ls", "start"), "center": ("ms", "middle"), "right": ("rs", "end")}
_MIDDLE = 0.3  # of the type size, above the baseline


def write(
    figure: Figure,
    x: float,
    y: float,
    text: str,
    align: str = "center",
    size: float = 6.5,
    colour: str = MUTED,
    bold: bool = False,
) -> None:
    """Write at a place given in inches from the bottom left."""
    figure.add_artist(_Line(x, y - _MIDDLE * size / 72, text, align, size, colour, bold))


class _Line(Artist):
    zorder = 3

    def __init__(self, x: float, y: float, *lettering: Any) -> None:
        super().__init__()
        self._place, self._lettering = (x, y), lettering

    def draw(self, renderer: Any) -> None:
        text, align, size, colour, bold = self._lettering
        x, y = (renderer.points_to_pixels(72 * inches) for inches in self._place)
        for_pixels, for_svg = _ANCHORS[align]
        if isinstance(renderer, RendererAgg):
            font = _font(renderer.points_to_pixels(size), bold)
            pixels, left, below = _painted(text, font, for_pixels, colour)
            renderer.draw_image(renderer.new_gc(), round(x + left), round(y - below), pixels)
            return
        style = f"font:{'bold ' * bold}{size}px {','.join(FONTS)},sans-serif"
        attributes = {"x": f"{x:.2f}", "y": f"{renderer.height - y:.2f}", "fill": colour}
        renderer.writer.element("text", text, attributes | {"text-anchor": for_svg, "style": style})


@cache
def _font(pixels: float, bold: bool) -> ImageFont.FreeTypeFont:
    path = findfont(FontProperties(family="sans-serif", weight="bold" if bold else "normal"))
    return ImageFont.truetype(str(path), pixels)


@lru_cache(maxsize=512)
def _painted(
    text: str, font: ImageFont.FreeTypeFont, anchor: str, colour: str
) -> tuple[np.ndarray, float, float]:
    """Pixels, first row at the bottom, and how far they reach left of and below the anchor."""
    left, top, right, bottom = font.getbbox(text, anchor=anchor)
    image = Image.new("RGBA", (int(right - left) + 1, int(bottom - top) + 1), f"{colour}00")
    ImageDraw.Draw(image).text((-left, -top), text, colour, font, anchor)
    return np.array(ImageOps.flip(image)), left, bottom + 1
