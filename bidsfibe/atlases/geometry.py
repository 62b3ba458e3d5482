"""The surfaces and images under brain maps. scripts/build_geometry.py makes the bundled arrays."""

import logging
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import nibabel as nib
import numpy as np

from bidsfibe.atlases.images import FSL_SPACE
from bidsfibe.atlases.lookup import AtlasFiles
from bidsfibe.atlases.names import canonical_region, parcel_atlas, split_parcel
from bidsfibe.atlases.regions import ANNOTS
from bidsfibe.atlases.volumes import VolumeAtlas, open_atlas
from bidsfibe.settings import Settings

logger = logging.getLogger(__name__)

BUNDLE = Path(__file__).with_name("drawings") / "geometry.npz"
STRUCTURES = BUNDLE.with_name("structures.nii.gz")
VIEW_SHAPE = (250, 360)
N_VERTICES = 10242  # fsaverage5, whose vertices are the first of every finer fsaverage
APPROXIMATE = ("dkt", "destrieux")
"""Atlases whose bundled labels are derived, and not FreeSurfer's own."""
_SAME_GEOMETRY = {"wmparc": "desikan", "first": "aseg", "harvardoxfordsubcortex": "aseg"}
_NO_REGION = (
    "unknown",
    "corpuscallosum",
    "medial_wall",
    "???",
    "background+freesurfer_defined_medial_wall",
)


@dataclass(frozen=True, eq=False)
class Rendering:
    """One side view, as images of VIEW_SHAPE whose first row is at the bottom."""

    regions: list[tuple[str, str]]
    """Hemisphere and region. The medial wall has an empty name."""
    shown: np.ndarray
    """Each pixel's place in `regions`, or -1 outside the brain."""
    light: np.ndarray
    """From 0 for black to 255 for fully lit."""


def drawn_as(atlas: str) -> str:
    """Return the atlas whose geometry shows the regions of this one."""
    return _SAME_GEOMETRY.get(atlas, atlas)


def cortex(atlas: str, hemisphere: str, aspect: str, annot: Path | None = None) -> Rendering:
    names, places = np.unique(vertex_labels(atlas, hemisphere, annot), return_inverse=True)
    vertices = _array(f"cortex/{hemisphere}/{aspect}/shown")
    return Rendering(
        [(hemisphere, name) for name in names.tolist()],
        np.where(vertices < 0, -1, places[vertices]),
        _array(f"cortex/{hemisphere}/{aspect}/light"),
    )


def subcortex(hemisphere: str, aspect: str) -> Rendering:
    """The deep nuclei (lateral), or the ventricles, callosum and hindbrain (medial)."""
    view = f"subcortex/{hemisphere}/{aspect}"
    regions = [(side, name) for side, name in _array(f"{view}/regions").tolist()]
    return Rendering(regions, _array(f"{view}/shown"), _array(f"{view}/light"))


@cache
def structures() -> VolumeAtlas:
    """The voxels of the subcortical views. The aseg that is measured has no ventricles."""
    files = AtlasFiles("aseg", STRUCTURES, STRUCTURES.with_name("structures.tsv"))
    return open_atlas(files, FSL_SPACE)


@cache
def vertex_labels(atlas: str, hemisphere: str, annot: Path | None = None) -> np.ndarray:
    """The region name of each fsaverage5 vertex, from `annot` or else from the bundle."""
    if annot is None:
        return _array(f"{atlas}/{hemisphere}")
    labels, _, stored = nib.freesurfer.read_annot(annot)
    if len(labels) < N_VERTICES:
        raise ValueError(f"it has only {len(labels)} vertices")
    names = [split_parcel(atlas, canonical_region(name.decode()))[1] for name in stored]
    # An unlabelled vertex is -1, and so takes the empty name at the end.
    known = np.array([*("" if name.lower() in _NO_REGION else name for name in names), ""])
    return known[labels[:N_VERTICES]]


def find_annot(atlas: str, hemisphere: str, settings: Settings) -> Path | None:
    """Find the dataset's own fsaverage labels, where FreeSurfer and the *Preps leave them.

    Any atlas may have them, such as `schaefer400x7` or `glasser`.
    """
    places = ("", "sourcedata/freesurfer/", "derivatives/*/", "derivatives/*/sourcedata/*/", "*/")
    found = (
        path
        for root in (*settings.derivatives, settings.bids_dir)
        for place in places
        for subject in ("fsaverage5", "fsaverage")
        for name in ANNOTS.get(atlas, ("*",))
        for path in sorted(root.glob(f"{place}{subject}/label/{hemisphere.lower()}h.{name}.annot"))
        if atlas in ANNOTS or parcel_atlas(path.stem[3:]) == atlas
    )
    for path in found:
        try:
            vertex_labels(atlas, hemisphere, path)
        except Exception as error:  # nibabel raises a bare Exception for a damaged file
            logger.warning("Not drawing maps on %s, which cannot be read: %s", path, error)
        else:
            return path
    return None


def template() -> tuple[np.ndarray, np.ndarray]:
    """The grey values and affine of the MNI152 brain."""
    return _array("template/grey"), _array("template/affine")


def glass_brain(axis: int) -> np.ndarray:
    """The brain's outline along an axis, in MNI millimetres. Rows of NaN separate lines."""
    return _array(f"glass/{axis}")


@cache
def _array(name: str) -> np.ndarray:
    with np.load(BUNDLE) as bundle:
        return bundle[name]
