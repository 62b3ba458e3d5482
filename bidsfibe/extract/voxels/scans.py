"""Group a reader's maps into scans, each of one run, in one space and on one grid."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from nibabel import aff2axcodes

from bidsfibe.atlases.images import Grid, Volume, read_grid, read_volume, with_cohort
from bidsfibe.bids_names import entities_of
from bidsfibe.extract.contract import Derivative, File, Participant
from bidsfibe.features import NOT_APPLICABLE

NIFTI = r"\.nii(\.gz)?$"

T1W = "T1w"
T2W = "T2w"  # the anatomy of newborns in NiBabies and dHCP
ACPC = "ACPC"  # QSIPrep's realigned anatomy, which it called T1w until 0.23
FSNATIVE = "fsnative"
NATIVE = "native"  # a map that names no space, and is aligned with nothing that we know
OWN_SPACES = (T1W, T2W, ACPC, FSNATIVE, NATIVE)

_SYNONYMS = {"anat": T1W, "individual": T1W, "dwi": NATIVE, "dwiref": NATIVE, "orig": NATIVE}
_RUN_ENTITIES = ("acq", "ce", "rec", "dir", "run")


class Kind(Enum):
    """How a region's voxels become one number, and what a zero means."""

    AMOUNT = auto()  # summed to mm³; zero is no tissue
    PROBABILITY = auto()  # averaged; zero is a value inside the brain mask
    SCALAR = auto()  # averaged; zero is no data
    SKELETON = auto()  # as SCALAR, with data in only a thin part of each region
    FRACTION = auto()  # averaged; zero is a value where the scan's other maps have data
    INTENSITY = auto()  # as SCALAR, and divided by the mean of the white matter


@dataclass(frozen=True)
class Map:
    file: File
    measure: str
    kind: Kind
    unit: str = NOT_APPLICABLE
    space: str | None = None  # where the file's name does not tell
    compute: Callable[[], Volume] | None = None  # for a map that is not simply the file
    other_files: tuple[Path, ...] = ()

    def load(self) -> Volume:
        return self.compute() if self.compute else read_volume(self.file.path)


@dataclass
class ScanMaps:
    """The maps of one run, in one space and on one grid."""

    derivative: Derivative
    participant: Participant
    space: str
    grid: Grid
    maps: list[Map] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    refusals: dict[str, str] = field(default_factory=dict)  # why a user's atlas does not apply

    @property
    def file(self) -> File:
        return self.maps[0].file

    @property
    def space_in_words(self) -> str:
        if self.space == ACPC:
            written = entities_of(self.file.path).get("space", T1W)
            return f"QSIPrep's AC-PC space (space-{written})"
        return "an unnamed space of its own" if self.space == NATIVE else f"space {self.space}"

    def related(self, pattern: str) -> Iterator[tuple[Derivative, File]]:
        """Find files of this scan's anatomy, those of its own pipeline and session first."""
        derivatives = sorted(self.participant.derivatives, key=lambda d: d.root != self.file.root)
        for derivative in derivatives:
            files = derivative.named(pattern)
            yield from ((derivative, file) for file in files if file.session == self.file.session)
            # Sessions share a merged anatomy, or the only one that was scanned.
            anatomy = derivative.named(r"(^|/)anat/")
            sessions = {file.session for file in anatomy}
            if self.space != NATIVE and self.file.session not in sessions - {None}:
                shared = [file for file in files if file in anatomy]
                yield from (
                    (derivative, file)
                    for file in shared
                    if file.session != self.file.session
                    and (file.session is None or len(sessions) == 1)
                )

    def shares_space(self, derivative: Derivative, file: File) -> bool:
        space = space_of(derivative, file)
        if self.space == NATIVE:  # only an identical grid shows that one was brought to the other
            return read_grid(file.path).coincides(self.grid)
        if derivative.root == self.file.root and self.maps[0].space is None:
            return space == space_of(derivative, self.file)
        return space == self.space

    def brain_mask(self) -> File | None:
        """Find the mask of this run on this grid."""
        own = entities_of(self.file.path)
        for derivative, file in self.related(rf"_desc-brain_mask{NIFTI}"):
            entities = entities_of(file.path)
            if (
                all(entities[key] == own.get(key) for key in entities.keys() & _RUN_ENTITIES)
                and self.shares_space(derivative, file)
                and read_grid(file.path) == self.grid
            ):
                return file
        return None


def group_scans(
    maps: Iterable[Map], derivative: Derivative, participant: Participant
) -> list[ScanMaps]:
    """Return scans in order of preference: the first run, its own space, the finest grid."""
    runs: dict[tuple, dict[tuple[str, Grid], ScanMaps]] = {}
    for one in maps:
        grid, entities = read_grid(one.file.path), entities_of(one.file.path)
        space = one.space or _map_space(one.file, grid, derivative, participant)
        run = runs.setdefault((one.file.session, *map(entities.get, _RUN_ENTITIES)), {})
        run.setdefault((space, grid), ScanMaps(derivative, participant, space, grid)).maps.append(
            one
        )
    return [scan for run in runs.values() for scan in sorted(run.values(), key=_preference)]


def is_qsi(derivative: Derivative) -> bool:
    return derivative.producer.startswith(("qsiprep", "qsirecon"))


def space_of(derivative: Derivative, file: File) -> str:
    entities = entities_of(file.path)
    unnamed = T1W if "anat/" in file.relative or "_probseg." in file.name else NATIVE
    if "_desc-preproc_T2w." in file.name and derivative.named("_space-T2w_"):
        unnamed = T2W  # fMRIPrep's is aligned with its T1w
    space = entities.get("space", unnamed)
    space = _SYNONYMS.get(space, space)
    if is_qsi(derivative) and space in (T1W, NATIVE):
        return ACPC
    return with_cohort(space, entities.get("cohort"))


def _map_space(file: File, grid: Grid, derivative: Derivative, participant: Participant) -> str:
    """Also recognise maps that another program, such as dtifit, made from QSIPrep's output."""
    space = space_of(derivative, file)
    if space == T1W and "anat/" not in file.relative and aff2axcodes(grid.affine) == tuple("LPS"):
        return ACPC
    if space == NATIVE:
        for other in filter(is_qsi, participant.derivatives):
            masks = other.named(rf"dwi/[^/]*_space-(T1w|ACPC)_desc-brain_mask{NIFTI}")
            if any(read_grid(mask.path) == grid for mask in masks):
                return ACPC
    return space


def _preference(scan: ScanMaps) -> tuple[bool, float, str]:
    return scan.space not in OWN_SPACES, round(scan.grid.voxel_volume, 3), scan.space
