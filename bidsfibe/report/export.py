"""Write a drawing as SVG, for a file or for the page, or as PNG for print."""

import warnings
import zlib
from functools import lru_cache
from html import escape
from pathlib import Path
from typing import Any

import matplotlib.path
import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D, Bbox, Transform
from PIL import Image

from bidsfibe.files import atomic
from bidsfibe.report.drawing import (
    FONTS,
    Bitmap,
    Drawing,
    Inset,
    Outline,
    PlacedBitmap,
    Shape,
    ShapeLayer,
    Text,
    short_hash,
)
from bidsfibe.report.wording import printable

_ANCHORS = {"left": "start", "center": "middle", "right": "end"}
_FONT = f'font-family="{",".join(FONTS)},sans-serif"'
_ROUND = 'stroke-linejoin="round" stroke-linecap="round"'
_WORTH_SHARING = 80  # characters of path data


def standalone_svg(drawing: Drawing) -> str:
    size = f'width="{drawing.width:g}in" height="{drawing.height:.3f}in"'
    namespaces = 'xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink"'
    paper = f'<rect y="{-72 * drawing.height:.1f}" width="100%" height="100%" fill="#fff"/>'
    return _root(drawing, f"{namespaces} {size}", paper + _items(drawing, None))


def inline_svg(drawing: Drawing, label: str, shared: dict[str, str]) -> str:
    """Return markup, and add to `shared` the definitions that the page holds once for all maps."""
    return _root(drawing, f'role="img" aria-label="{_escape(label)}"', _items(drawing, shared))


def _root(drawing: Drawing, attributes: str, body: str) -> str:
    # The view runs from -height to 0, so that y only changes its sign.
    width, height = 72 * drawing.width, 72 * drawing.height
    view = f'viewBox="0 {-height:.1f} {width:.1f} {height:.1f}"'
    return f"<svg {attributes} {view} {_FONT} {_ROUND}>{body}</svg>"


def _items(drawing: Drawing, shared: dict[str, str] | None) -> str:
    parts = []
    for item in drawing.items:
        match item:
            case ShapeLayer():
                parts.append(_layer(item, shared))
            case PlacedBitmap():
                parts.append(_bitmap(item, shared))
            case Text():
                parts.append(_text(item))
            case Inset(inner, x, y):
                move = f"translate({72 * x:.2f} {-72 * y:.2f})"
                parts.append(f'<g transform="{move}">{_items(inner, shared)}</g>')
    return "".join(parts)


def _layer(layer: ShapeLayer, shared: dict[str, str] | None) -> str:
    if not layer.shapes:
        return ""
    to_inches, usual = layer.to_inches or Affine2D(), layer.shapes[-1].colour
    width = layer.edge_points / (72 * to_inches.get_matrix()[1, 1])
    look = f'fill="{usual}" stroke="{layer.edge}" stroke-width="{width:.3g}" fill-rule="evenodd"'
    if layer.opacity < 1:
        look += f' fill-opacity="{layer.opacity}" stroke-opacity="{layer.opacity}"'
    if layer.dashed:
        look += f' stroke-dasharray="{4 * width:.3g}"'
    shapes = "".join([_shape(shape, usual, shared) for shape in layer.shapes])
    return f"<g {_transform(to_inches)} {look}>{shapes}</g>"


def _shape(shape: Shape, usual_colour: str, shared: dict[str, str] | None) -> str:
    outline, colour, hover, feature = shape
    own = f' fill="{colour}"' if colour != usual_colour else ""
    if shared is None:
        title = f"<title>{_escape(name)}</title>" if (name := hover or outline.name) else ""
        return f'<path d="{outline.path_data}"{own}>{title}</path>'
    own += _name(hover) + (f' data-feature="{short_hash(feature)}"' if feature else "")
    if len(outline.path_data) < _WORTH_SHARING:
        return f'<path d="{outline.path_data}"{own}{"" if hover else _name(outline.name)}/>'
    if (key := outline.key) not in shared:
        shared[key] = f'<path id="{key}" d="{outline.path_data}"{_name(outline.name)}/>'
    return f'<use href="#{key}"{own}/>'


def _bitmap(placed: PlacedBitmap, shared: dict[str, str] | None) -> str:
    bitmap = placed.bitmap
    width, height = bitmap.image.size
    transform = _transform(Affine2D().scale(1, -1).translate(-0.5, height - 0.5), placed.to_inches)
    image = f'width="{width}" height="{height}" pointer-events="none"'
    if shared is None:
        return f'<image {transform} {image} xlink:href="{bitmap.data_url}"/>'
    shared[bitmap.key] = f'<image id="{bitmap.key}" {image} href="{bitmap.data_url}"/>'
    return f'<use {transform} href="#{bitmap.key}"/>'


def _text(text: Text) -> str:
    position = f"{72 * text.x:.1f}", f"{-72 * text.baseline:.1f}"
    look = f'font-size="{text.size}" fill="{text.colour}" text-anchor="{_ANCHORS[text.align]}"'
    if text.bold:
        look += ' font-weight="bold"'
    if text.angle:
        look += f' transform="rotate({-text.angle} {" ".join(position)})"'
    return f'<text x="{position[0]}" y="{position[1]}" {look}>{_escape(text.text)}</text>'


def _transform(*steps: Affine2D) -> str:
    """Apply the steps in order, and then turn inches into points with y downwards."""
    matrix = Affine2D().scale(72, -72).get_matrix()
    for step in reversed(steps):
        matrix = matrix @ step.get_matrix()
    return f'transform="matrix({" ".join(f"{value:.5g}" for value in matrix[:2].T.flat)})"'


def _name(text: str) -> str:
    return f' data-name="{_escape(text)}"' if text else ""


def _escape(text: str) -> str:
    return escape(printable(text))


PRINT_DPI = 300
_STYLE = {"font.sans-serif": FONTS, "text.hinting": "no_hinting"}  # hinting is slow, and of no use


def write_png(path: Path, drawing: Drawing) -> None:
    with atomic(path) as scratch:
        rendered(drawing).save(scratch, dpi=(PRINT_DPI, PRINT_DPI), compress_type=zlib.Z_RLE)


def rendered(drawing: Drawing) -> Image.Image:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the SVG still has the letter
        figure = Figure(figsize=(drawing.width, drawing.height), dpi=PRINT_DPI)
        _add_items(figure, drawing, figure.dpi_scale_trans)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
    pixels = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba())
    return pixels.convert("RGB")


def _add_items(figure: Figure, drawing: Drawing, inches: Transform) -> None:
    for item in drawing.items:
        match item:
            case ShapeLayer(shapes, to_inches, edge, edge_points, opacity, dashed) if shapes:
                collection = PathCollection(
                    [_path(shape.outline) for shape in shapes],
                    facecolors=[shape.colour for shape in shapes],
                    edgecolors=edge,
                    linewidths=edge_points,
                    alpha=opacity,
                    transform=to_inches + inches if to_inches else inches,
                    linestyles=(0, (4, 4)) if dashed else "-",
                    joinstyle="round",
                    capstyle="round",
                    snap=False,
                )
                figure.add_artist(collection)
            case PlacedBitmap(bitmap, to_inches):
                figure.add_artist(_BitmapArtist(bitmap, to_inches + inches))
            case Text(x, baseline, text, align, size, colour, bold, angle):
                look = {"ha": align, "size": size, "color": colour, "weight": 700 if bold else 400}
                look |= {"rotation": angle, "rotation_mode": "anchor"}
                figure.text(x, baseline, text, look, transform=inches, parse_math=False)
            case Inset(inner, x, y):
                _add_items(figure, inner, Affine2D().translate(x, y) + inches)


@lru_cache(maxsize=4096)
def _path(outline: Outline) -> matplotlib.path.Path:
    closed = outline.closed
    parts = (np.vstack([part, part[:1]]) if closed else part for part in outline.parts)
    paths = (matplotlib.path.Path(part, closed=closed) for part in parts)
    return matplotlib.path.Path.make_compound_path(*paths)


class _BitmapArtist(Artist):
    """Matplotlib's own images are resampled at every use, which adds a second to a report."""

    zorder = 1  # as the outlines, so that both are drawn in the order of adding

    def __init__(self, bitmap: Bitmap, transform: Transform) -> None:
        super().__init__()
        self._bitmap = bitmap
        self.set_transform(transform)

    def draw(self, renderer: Any) -> None:
        extent = Bbox.from_bounds(-0.5, -0.5, *self._bitmap.image.size)
        x, y, width, height = map(round, extent.transformed(self.get_transform()).bounds)
        renderer.draw_image(renderer.new_gc(), x, y, _resized(self._bitmap, width, height))


@lru_cache(maxsize=64)
def _resized(bitmap: Bitmap, width: int, height: int) -> np.ndarray:
    scaled = bitmap.image.resize((width, height), Image.Resampling.BILINEAR)
    return np.array(scaled.convert("RGBA"))
