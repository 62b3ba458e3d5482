"""Save figures under figures/, and return their inline form for the page."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import nibabel as nib
import pandas as pd

from bidsfibe.files import atomic, read_tsv, write_text, write_tsv
from bidsfibe.report.colours import KEY_WIDTH, ColourScale
from bidsfibe.report.drawing import (
    CAUTION,
    FULL_WIDTH,
    INK,
    Drawing,
    Inset,
    ShapeLayer,
    letters_in,
    short_hash,
)
from bidsfibe.report.export import inline_svg, standalone_svg, write_png
from bidsfibe.report.wording import shorten

FIGURES = "figures"
_LINE = 0.16  # inches for a line of text


class MapFile(NamedTuple):
    """A map's values, for other software."""

    ending: str
    label: str
    values: nib.Nifti1Image | nib.GiftiImage | pd.DataFrame


class Plot(NamedTuple):
    """A figure that is not saved yet. Its name is the stem of its files."""

    name: str
    title: str
    views: list[Drawing]
    caption: str = ""
    subtitle: str = ""
    scale: ColourScale | None = None


class Tile(NamedTuple):
    """One view of a figure. The page arranges tiles to suit the screen."""

    markup: str
    inches: float
    label: str = ""


@dataclass(frozen=True)
class Picture:
    """A saved figure, as the page shows it."""

    plot: Plot
    """Without its views."""
    anchor: str
    tiles: list[Tile]
    definitions: dict[str, str]
    features: frozenset[str]
    files: dict[str, str]
    """Path from the report's folder to the label of its link."""


@dataclass(frozen=True)
class Gallery:
    report_folder: Path | None
    """None to save no file."""
    place: str = FIGURES
    subject: str = ""
    """The target and method, which each exported figure names."""
    png: bool = True
    """Whether to save PNG as well as SVG, which takes ten times as long."""
    stamp: str | None = None
    """Why these figures show no finding. It is written in each file, and changes its name."""

    def add(self, plot: Plot, map_files: Sequence[MapFile] = ()) -> Picture:
        stem = f"{self.place}/{'unsupported_' if self.stamp else ''}{plot.name}"
        definitions: dict[str, str] = {}
        views = plot.views
        tiles = [
            Tile(inline_svg(v, v.label or plot.title, definitions), v.width, v.label) for v in views
        ]
        files = {}
        if folder := self.report_folder:
            whole = self.arrange(plot)
            files[f"{stem}.svg"] = "SVG"
            write_text(folder / f"{stem}.svg", standalone_svg(whole))
            if self.png:
                files[f"{stem}.png"] = "PNG"
                write_png(folder / f"{stem}.png", whole)
            for ending, label, values in map_files:
                files[stem + ending] = label
                self._save_values(folder / (stem + ending), values, plot)
        layers = [item for view in views for item in view.items if isinstance(item, ShapeLayer)]
        features = frozenset(shape.feature for layer in layers for shape in layer.shapes)
        return Picture(
            plot._replace(views=[]), short_hash(stem), tiles, definitions, features, files
        )

    def arrange(self, plot: Plot) -> Drawing:
        """Return one drawing with the title, the key, and the views in centred rows."""
        width = max(FULL_WIDTH * bool(plot.scale), *(view.width for view in plot.views))
        rows: list[list[Drawing]] = [[]]
        for view in plot.views:
            if sum(other.width for other in rows[-1]) + view.width > width + 0.01:
                rows.append([])
            rows[-1].append(view)
        heights = [max(v.height + _LINE * bool(v.label) for v in row) + 0.04 for row in rows]
        whole = Drawing(width, 0.44 + sum(heights) + _LINE * bool(self.stamp))
        letters = letters_in(width - 0.1 - KEY_WIDTH * bool(plot.scale))
        subtitle = " · ".join(filter(None, (self.subject, plot.subtitle)))
        top = whole.height
        whole.write(0.05, top - 0.11, shorten(plot.title, letters * 4 // 5), "left", 8.5, INK, True)
        whole.write(0.05, top - 0.26, shorten(subtitle, letters), "left")
        if plot.scale:
            whole.add(Inset(plot.scale.key(), width - KEY_WIDTH, top - 0.42))
        top -= 0.44
        for row, height in zip(rows, heights, strict=True):
            x = (width - sum(view.width for view in row)) / 2
            for view in row:
                whole.add(Inset(view, x, top - view.height))
                if label := shorten(view.label, letters_in(view.width)):
                    whole.write(x + view.width / 2, top - view.height - 0.08, label)
                x += view.width
            top -= height
        if self.stamp:
            whole.write(0.05, 0.09, self.stamp, "left", colour=CAUTION, bold=True)
        return whole

    def _save_values(
        self, path: Path, values: nib.Nifti1Image | nib.GiftiImage | pd.DataFrame, plot: Plot
    ) -> None:
        if isinstance(values, pd.DataFrame):
            write_tsv(path, values)
            return
        assert plot.scale
        description = "; ".join(filter(None, (self.stamp, plot.scale.quantity, self.subject)))
        if isinstance(values, nib.GiftiImage):
            values.meta["Description"] = shorten(description, 200)
        else:
            values.header["descrip"] = description.encode("ascii", "ignore")[:79]
        with atomic(path) as scratch:
            nib.save(values, scratch)


def update_index(report_folder: Path, pictures: Iterable[Picture]) -> None:
    """List the files, and remove those of an earlier run, which could pass for this run's.

    Only what the earlier index names is removed, so a user's own files stay.
    """
    index = report_folder / FIGURES / "index.tsv"
    current = {
        path: ": ".join(filter(None, (picture.plot.title, picture.plot.subtitle)))
        for picture in pictures
        for path in picture.files
    }
    stale = set(read_tsv(index)["file"]) - current.keys() if index.exists() else set()
    for path in list(index.parent.rglob("*")) if stale else ():
        if path.relative_to(report_folder).as_posix() in stale:
            path.unlink()
    write_tsv(index, pd.DataFrame({"file": list(current), "title": list(current.values())}))
