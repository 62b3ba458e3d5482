"""The page beside the report, on which each target's first maps can be turned and sliced.

Two things here rest on the inside of nilearn's HTML, and tests/report/test_viewer.py checks both:
where a surface's values are, and the tags at which a page is cut so that views share its scripts.
"""

import re
import warnings
from base64 import b64encode
from functools import cache
from typing import NamedTuple

import nibabel as nib
import numpy as np
from matplotlib.colors import ListedColormap
from nibabel.processing import resample_from_to

from bidsfibe.atlases import geometry
from bidsfibe.atlases.volumes import VolumeAtlas
from bidsfibe.report.colours import ColourScale
from bidsfibe.report.gallery import Picture, Plot
from bidsfibe.report.maps.draw import BrainMap
from bidsfibe.report.maps.panel import Panel
from bidsfibe.report.maps.surfaces import Cortex, Subcortex
from bidsfibe.report.maps.volumes import Slices, label_values

_THRESHOLD = 1e-4  # of values that are scaled to at most 1; regions without a value are 0
_VOXEL_MM = 2


class InteractiveView(NamedTuple):
    plot: Plot
    atlas_name: str
    anchor: str
    """Of the report's map that it shows."""
    side: str
    """``left`` or ``right`` for a surface, and "" for a volume."""
    pieces: list[str]
    """Its HTML document, cut so that the large pieces are the same in every view."""


def interactive_views(picture: Picture, brain_map: BrainMap) -> list[InteractiveView]:
    """Return a view of each marked hemisphere, so that its inner side shows, or of the volume."""
    panel, layout = brain_map.panel, brain_map.layout
    if panel.scale.directions:  # Viewers have two colour ramps, and none for "no direction".
        panel = Panel([mark for mark in panel.marks if mark.signed], panel.scale)
    scale, pieces = panel.scale, {}
    if isinstance(layout, Cortex):
        for side in ("left", "right"):
            if (values := layout.vertex_values(panel, side[0].upper())).any():
                first, *rest = _surface_document(side, bool(scale.directions))
                data = _as_gifti(values / scale.limit)
                pieces[side] = [*first.partition("<script "), *(p for r in rest for p in (data, r))]
    elif panel.marks and isinstance(layout, Subcortex | Slices):
        fits = isinstance(layout, Subcortex) or layout.anatomy.fits_template
        pieces[""] = re.split(r"(?=<script>|<img )", _volume_document(layout.volume, panel, fits))
    about = (picture.plot, brain_map.atlas_name, picture.anchor)
    return [InteractiveView(*about, *item) for item in pieces.items()]


def documents(views: list[InteractiveView]) -> dict[str, object]:
    """Return each view's HTML as places in a list of distinct pieces, since views share most."""
    pieces: dict[str, int] = {}
    places = {
        view.anchor + view.side: [pieces.setdefault(piece, len(pieces)) for piece in view.pieces]
        for view in views
    }
    return {"pieces": list(pieces), "views": places}


@cache
def _surface_document(side: str, signed: bool) -> list[str]:
    """Return nilearn's view of a hemisphere, cut where the values go: nothing else differs."""
    from nilearn import datasets, plotting, surface

    mesh = surface.load_surf_mesh(datasets.fetch_surf_fsaverage()[f"pial_{side}"])
    values = np.linspace(-1, 1, mesh.n_vertices, dtype=np.float32)
    look = _look(ColourScale("", 1, ("", "") if signed else None))
    view = plotting.view_surf(mesh, values, threshold=_THRESHOLD, vmax=1, engine="niivue", **look)
    pieces = view.get_standalone().split(_as_gifti(values))
    if len(pieces) == 1:
        raise LookupError("nilearn's page no longer holds a surface's values as GIFTI in base64")
    return pieces


def _volume_document(atlas: VolumeAtlas, panel: Panel, fits_template: bool) -> str:
    from nilearn import plotting

    labels, background = _coarse_anatomy(atlas, fits_template)
    values = label_values(atlas, panel)[labels] / panel.scale.limit
    strongest = np.argwhere(np.abs(values) == np.abs(values).max()).mean(axis=0)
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
    return view.get_standalone()


@cache
def _coarse_anatomy(atlas: VolumeAtlas, fits_template: bool) -> tuple[np.ndarray, nib.Nifti1Image]:
    """Return the labels and the image to show under them, on one grid."""
    grey = (atlas.labels.data > 0).astype(np.uint8), atlas.labels.grid.affine
    under = nib.Nifti1Image(*(geometry.template() if fits_template else grey))
    grid = nib.spaces.vox2out_vox((under.shape, under.affine), (_VOXEL_MM,) * 3)
    labels = resample_from_to(atlas.image, grid, order=0)
    return np.asarray(labels.dataobj), resample_from_to(under, grid, order=1)


def _look(scale: ColourScale) -> dict:
    colours = [scale.colour(value) for value in np.linspace(-scale.limit, scale.limit, 64)]
    return {"cmap": ListedColormap(colours), "colorbar": False, "black_bg": False, "title": " "}


def _as_gifti(values: np.ndarray) -> str:
    array = nib.gifti.GiftiDataArray(values, datatype="NIFTI_TYPE_FLOAT32")
    return b64encode(nib.GiftiImage(darrays=[array]).to_bytes()).decode()
