"""The page beside the report, on which each target's first maps can be turned and sliced.

Three things here rest on the inside of nilearn's HTML, and tests/report/test_viewer.py checks them:
where a surface's values are, its menu of sides, and the tags at which a page is cut so that views
share its scripts.
"""

import re
import warnings
from base64 import b64encode
from functools import cache
from typing import Any, NamedTuple

import nibabel as nib
import numpy as np
from matplotlib.colors import ListedColormap
from nibabel.processing import resample_from_to

from bidsfibe.atlases import geometry
from bidsfibe.atlases.images import label_sizes
from bidsfibe.atlases.volumes import VolumeAtlas
from bidsfibe.report.colours import ColourScale
from bidsfibe.report.gallery import Picture, Plot
from bidsfibe.report.maps.draw import BrainMap
from bidsfibe.report.maps.panel import Mark, Panel
from bidsfibe.report.maps.surfaces import Cortex, Subcortex
from bidsfibe.report.maps.volumes import Slices, label_values

_HEMISPHERES = {"L": "left", "R": "right"}
_THRESHOLD = 1e-4  # of values that are scaled to at most 1; regions without a value are 0
_FAINTEST = 0.02  # a smaller value would fall in the viewers' uncoloured step
_VOXEL_MM, _SIGHT_MM = 2, 6
# nilearn's name for each side, with the axis and the end of it that one looks from.
_SIDES = {"left": (0, -1), "right": (0, 1), "top": (2, 1), "bottom": (2, -1), "back": (1, -1)}
_REMOTE_ICON = re.compile(r"<link\b[^>]*https://[^>]*>")
_EARLY_LISTENER = 'document.getElementById("gl").addEventListener'  # runs before there is a canvas
_OPEN_FROM = """<script>
const turning = setInterval(() => {
  const menu = document.getElementById("select-view");
  if (!menu?.onchange) return;
  clearInterval(turning);
  menu.value = "%s";
  menu.dispatchEvent(new Event("change"));
}, 50);
</script>"""


class InteractiveView(NamedTuple):
    plot: Plot
    atlas_name: str
    anchor: str
    """Of the report's map that it shows."""
    side: str
    """``left`` or ``right`` for a surface, and "" for a volume."""
    pieces: list[str]
    """Its HTML document, cut so that the large pieces are the same in every view."""
    regions: list[Mark]
    """Those that it colours, strongest first."""
    undrawn: list[Mark]
    """Those without a direction, for which viewers have no third colour."""


def interactive_views(picture: Picture, brain_map: BrainMap) -> list[InteractiveView]:
    """Return a view of each marked hemisphere, so that its inner side shows, or of the volume."""
    scale, layout, marks = brain_map.panel.scale, brain_map.layout, brain_map.panel.marks[::-1]
    parts: dict[str, list[Mark]] = {}
    for mark in marks:
        side = _HEMISPHERES[mark.feature.hemisphere] if isinstance(layout, Cortex) else ""
        parts.setdefault(side, []).append(mark)
    views = []
    for side, own in parts.items():
        drawn = [mark for mark in own if mark.signed or not scale.directions]
        panel = Panel(drawn[::-1], scale)
        if drawn and isinstance(layout, Cortex):
            pieces = _surface_pieces(layout, panel, side)
        elif drawn and isinstance(layout, Subcortex | Slices):
            fits = isinstance(layout, Subcortex) or layout.anatomy.fits_template
            pieces = re.split(r"(?=<script>|<img )", _volume_document(layout.volume, panel, fits))
        else:
            continue
        about = (picture.plot, brain_map.atlas_name, picture.anchor, side)
        views.append(InteractiveView(*about, pieces, drawn, [m for m in own if m not in drawn]))
    return views


def documents(views: list[InteractiveView]) -> dict[str, object]:
    """Return each view's HTML as places in a list of distinct pieces, since views share most."""
    pieces: dict[str, int] = {}
    places = {
        view.anchor + view.side: [pieces.setdefault(piece, len(pieces)) for piece in view.pieces]
        for view in views
    }
    return {"pieces": list(pieces), "views": places}


def _surface_pieces(cortex: Cortex, panel: Panel, side: str) -> list[str]:
    values = cortex.vertex_values(panel, side[0].upper())
    first, *rest = _surface_document(side, bool(panel.scale.directions))
    data = _as_gifti(_scaled(values, panel.scale))
    strongest = np.abs(values) == np.abs(values).max()
    in_sight = {name: strongest[vertices].sum() for name, vertices in _in_sight(side).items()}
    opening = _OPEN_FROM % max(in_sight, key=in_sight.__getitem__)
    return [*first.partition("<script "), *(p for r in rest for p in (data, r)), opening]


@cache
def _pial(side: str) -> Any:
    from nilearn import datasets, surface

    return surface.load_surf_mesh(datasets.fetch_surf_fsaverage()[f"pial_{side}"])


@cache
def _in_sight(hemisphere: str) -> dict[str, np.ndarray]:
    """Return the vertices that are seen from each side: the nearest on each line of sight."""
    points, seen = _pial(hemisphere).coordinates, {}
    for name, (axis, end) in _SIDES.items():
        nearest_first = np.argsort(-end * points[:, axis])
        across, up = np.delete(points[nearest_first], axis, axis=1).T // _SIGHT_MM
        seen[name] = nearest_first[np.unique(1000 * across + up, return_index=True)[1]]
    return seen


@cache
def _surface_document(side: str, signed: bool) -> list[str]:
    """Return nilearn's view of a hemisphere, cut where the values go: nothing else differs."""
    from nilearn import plotting

    mesh = _pial(side)
    values = np.linspace(-1, 1, mesh.n_vertices, dtype=np.float32)
    look = _look(ColourScale("", 1, ("", "") if signed else None))
    view = plotting.view_surf(mesh, values, threshold=_THRESHOLD, vmax=1, engine="niivue", **look)
    page = _REMOTE_ICON.sub("", view.get_standalone())
    pieces = page.replace(_EARLY_LISTENER, "document.addEventListener").split(_as_gifti(values))
    if len(pieces) == 1:
        raise LookupError("nilearn's page no longer holds a surface's values as GIFTI in base64")
    return pieces


def _volume_document(atlas: VolumeAtlas, panel: Panel, fits_template: bool) -> str:
    from nilearn import plotting

    labels, background = _coarse_anatomy(atlas, fits_template)
    values = _scaled(label_values(atlas, panel), panel.scale)[labels]
    # The centre of a curved region, or of a pair, lies outside it.
    voxels = np.argwhere(np.abs(values) == np.abs(values).max())
    strongest = voxels[np.linalg.norm(voxels - voxels.mean(axis=0), axis=1).argmin()]
    with warnings.catch_warnings(action="ignore"):  # nilearn warns of its own masked arrays
        view = plotting.view_img(
            nib.Nifti1Image(values, background.affine),
            background,
            cut_coords=nib.affines.apply_affine(background.affine, strongest).tolist(),
            threshold=_THRESHOLD,
            vmax=1,
            resampling_interpolation="nearest",
            dim=0,
            **_look(panel.scale),
        )
    return _REMOTE_ICON.sub("", view.get_standalone())


@cache
def _coarse_anatomy(atlas: VolumeAtlas, fits_template: bool) -> tuple[np.ndarray, nib.Nifti1Image]:
    """Return the labels and the image to show under them, on one grid."""
    grey = (atlas.labels.data > 0).astype(np.uint8), atlas.labels.grid.affine
    under = nib.Nifti1Image(*(geometry.template() if fits_template else grey))
    grid = nib.spaces.vox2out_vox((under.shape, under.affine), (_VOXEL_MM,) * 3)
    labels = np.asarray(resample_from_to(atlas.image, grid, order=0).dataobj)
    to_coarse = np.linalg.inv(grid[1]) @ atlas.labels.grid.affine
    for lost in np.setdiff1d(
        np.flatnonzero(label_sizes(atlas.labels.data)), labels
    ):  # thinner than a coarse voxel
        voxels = nib.affines.apply_affine(to_coarse, np.argwhere(atlas.labels.data == lost))
        labels[*np.clip(np.rint(voxels).astype(int), 0, np.array(labels.shape) - 1).T] = lost
    return labels, resample_from_to(under, grid, order=1)


def _scaled(values: np.ndarray, scale: ColourScale) -> np.ndarray:
    return np.sign(values) * np.maximum(np.abs(values) / scale.limit, _FAINTEST)


def _look(scale: ColourScale) -> dict:
    colours = [scale.colour(value) for value in np.linspace(-scale.limit, scale.limit, 64)]
    return {"cmap": ListedColormap(colours), "colorbar": False, "black_bg": False, "title": " "}


def _as_gifti(values: np.ndarray) -> str:
    array = nib.gifti.GiftiDataArray(values, datatype="NIFTI_TYPE_FLOAT32")
    return b64encode(nib.GiftiImage(darrays=[array]).to_bytes()).decode()
