"""Atlases that are a label image and its table."""

import logging
import re
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path

import nibabel as nib
import numpy as np

from bidsfibe.atlases import lookup
from bidsfibe.atlases.images import FSL_SPACE, Volume, label_sizes, read_grid, read_labels, space_of
from bidsfibe.atlases.labels import AtlasRegion, LabelTable, read_label_table
from bidsfibe.errors import DataError, UsageError
from bidsfibe.features import NOT_APPLICABLE
from bidsfibe.settings import Settings

logger = logging.getLogger(__name__)

DEFAULT_ATLASES = ("desikan", "aseg")
_BRAINNETOME = re.compile(r"(bna|bnatlas|brainnetome)(246)?")
_MIDLINE_MM = 2  # a region centred this near x = 0 has no side to get wrong


@dataclass(frozen=True, eq=False)
class VolumeAtlas:
    name: str  # the atlas id in feature tables
    space: str | None
    path: Path
    table_path: Path
    table: LabelTable
    from_pipeline: bool = False  # a participant's copy, in which resampling may have lost labels

    @cached_property
    def regions(self) -> dict[int, AtlasRegion]:
        """Every region in the table, by voxel value."""
        regions = self.table.regions
        # QSIRecon 1.0 and 1.1 can save a table renumbered from 1 beside the original labels.
        if self.from_pipeline and _counts_from_one(regions) and len(self._present) == len(regions):
            return dict(zip(self._present, regions.values(), strict=True))
        return regions

    @property
    def is_bundled(self) -> bool:
        return self.path.parent == lookup.BUNDLED_FOLDER

    @cached_property
    def labels(self) -> Volume:
        self._check_table_fits(set(self._present))
        return self._volume

    @cached_property
    def _volume(self) -> Volume:
        return read_labels(self.path)

    @cached_property
    def _present(self) -> list[int]:
        return np.flatnonzero(label_sizes(self._volume.data)).tolist()

    @property
    def image(self) -> nib.Nifti1Image:
        return nib.Nifti1Image(self.labels.data, self.labels.grid.affine)

    @cached_property
    def wrong_sides(self) -> list[str]:
        """Name the regions that are called left and lie on the right, or the reverse."""
        data, grid = self.labels
        labelled, (*steps, origin) = data.T > 0, grid.rows[0]  # transposed, as it lies in memory
        i, j, k = np.indices(grid.shape, np.float32, sparse=True)
        x = (steps[0] * i.T + steps[1] * j.T + origin + steps[2] * k.T)[labelled]
        centres = np.bincount(data.T[labelled], x) / np.maximum(label_sizes(data), 1)
        signs = {"L": -1, "R": 1, NOT_APPLICABLE: 0}
        return [
            region.name
            for index, region in self.regions.items()
            if index < len(centres) and signs[region.hemisphere] * centres[index] < -_MIDLINE_MM
        ]

    def index_of(self, name: str, hemisphere: str = NOT_APPLICABLE) -> int | None:
        """Find the label of a region as another program spells it.

        SFG_L_7_1 is also found as BNA001SFG_L_7_1, lSFG_7_1, or SFG_7_1 with hemisphere L.
        """
        spellings = self._spellings
        for key in (lookup.spelling(hemisphere + name), lookup.spelling(name)):
            if key in spellings:
                return spellings[key]
        if numbered := re.fullmatch(r"[A-Za-z]*?([0-9]{1,9})[\W_]*(\D.*)", name):
            index = spellings.get(lookup.spelling(numbered[2]))
            return index if index == int(numbered[1]) else None
        return None

    def has_voxels(self, name: str, hemisphere: str = NOT_APPLICABLE) -> bool:
        return self.index_of(name, hemisphere) in self._present

    @cached_property
    def _spellings(self) -> dict[str, int | None]:
        """Map spellings to labels, and those that several regions share to None."""
        spellings: dict[str, int | None] = {}
        for index, (name, side) in self.regions.items():
            sideless = re.sub(r"(?<![A-Za-z])([LR]|(?i:[lr]h|left|right))(?![A-Za-z])", "", name)
            for key in {*map(lookup.spelling, (name, side + name, side + sideless))}:
                spellings[key] = None if key in spellings else index
        return spellings

    def _check_table_fits(self, present: set[int]) -> None:
        unnamed = sorted(present - self.regions.keys())
        shifted = not self.table.numbered and (unnamed or max(present) != max(self.regions))
        renumbered = unnamed and _counts_from_one(self.regions) and self.regions.keys() - present
        if shifted or renumbered or len(unnamed) == len(present):
            raise DataError(
                f"{self.table_path} does not fit {self.path}: it names labels {min(self.regions)} "
                f"to {max(self.regions)}, and the image's run from {min(present)} to "
                f"{max(present)}. Give a table whose index column holds the "
                "voxel values, with 0 as background."
            )
        # Labels that run from 1 to n say nothing about which n rows of a longer table they are.
        absent = [index for index in self.regions if index > max(present)]
        if absent and not self.from_pipeline and len(present) >= 0.9 * max(present):
            raise DataError(
                f"{self.table_path} names labels {absent[0]} to {absent[-1]}, which {self.path} "
                "lacks, so it may belong to another version of the atlas. If labels 1 to "
                f"{max(present)} are named rightly, confirm it by deleting the later rows from a "
                "copy of the table, and give that copy after the image."
            )
        if unnamed:
            logger.warning(
                "Left out the labels of %s that %s does not name: %d of them, starting at %d.",
                *(self.path.name, self.table_path, len(unnamed), unnamed[0]),
            )


def _counts_from_one(regions: dict[int, AtlasRegion]) -> bool:
    return max(regions) == len(regions)


def load_atlases(settings: Settings) -> list[VolumeAtlas]:
    """Return the label images among --atlas. One that exists in two spaces is listed twice."""
    atlases: dict[tuple[str, str | None], VolumeAtlas] = {}
    for text in settings.atlas:
        for atlas in _in_stated_space(lookup.locate(text, settings), settings.atlas_space):
            first = atlases.setdefault((atlas.name, atlas.space), atlas)
            if not first.path.samefile(atlas.path):
                raise UsageError(
                    f"--atlas {first.path} and {atlas.path} would both be called {atlas.name}. "
                    "Give one of them, or rename one."
                )
    return list(atlases.values())


def default_atlases(settings: Settings) -> list[VolumeAtlas]:
    """Return the bundled atlases for maps that no --atlas was named for."""
    return [
        atlas
        for name in DEFAULT_ATLASES
        for atlas in _in_stated_space(lookup.bundled(name), settings.atlas_space)
    ]


def find_atlas(atlas_id: str, settings: Settings) -> VolumeAtlas | None:
    """Return the label image for the `atlas` column of a feature table, if there is one."""
    given = load_atlases(settings)
    for same in (str, atlas_family):
        for atlas in given:
            if same(atlas.name) == same(atlas_id):
                return atlas
    return next(iter(bundled_atlas(atlas_id)), None)


@cache
def bundled_atlas(name: str) -> list[VolumeAtlas]:
    """Return a bundled atlas in each of its spaces."""
    return _in_stated_space(lookup.bundled(name), None)


def open_atlas(
    files: lookup.AtlasFiles, space: str | None, from_pipeline: bool = False
) -> VolumeAtlas:
    table = read_label_table(files.table)
    return VolumeAtlas(files.name, space, files.image, files.table, table, from_pipeline)


def atlas_family(name: str) -> str:
    """Return one spelling for the names of an atlas, as `brainnetome` for BN_Atlas_246 and bna."""
    spelling = lookup.spelling(name)
    return "brainnetome" if _BRAINNETOME.fullmatch(spelling) else spelling


def _in_stated_space(versions: list[lookup.AtlasFiles], stated: str | None) -> list[VolumeAtlas]:
    """Open an atlas in its own spaces, or only in the one that --atlas-space states."""
    spaces = {space_of(files.image, read_grid(files.image)): files for files in versions}
    if stated and versions:
        spaces = {stated: spaces.get(stated) or spaces.get(FSL_SPACE) or versions[0]}
    return [_cached_atlas(files, space, _stamp(files)) for space, files in spaces.items()]


def _stamp(files: lookup.AtlasFiles) -> tuple[int, ...]:
    return tuple(path.stat().st_mtime_ns for path in (files.image, files.table) if path.exists())


@lru_cache(maxsize=16)
def _cached_atlas(files: lookup.AtlasFiles, space: str | None, stamp: tuple) -> VolumeAtlas:
    """Share an atlas, and so its voxels, among the participants of a worker."""
    return open_atlas(files, space)
