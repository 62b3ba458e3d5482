"""Find the derivatives, and which of their entries belong to whom.

Only the top of each derivative is listed here. A participant's own folders are listed in that
participant's job, so that one job costs the same in a study of any size.
"""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from bidsfibe.bids_names import labelled_subject, participant_label, subject_of
from bidsfibe.errors import DataError, InvalidDatasetError, MissingInputError
from bidsfibe.extract.contract import Derivative, File, scan_order
from bidsfibe.extract.readers import READERS, has_reader, load_reader
from bidsfibe.files import is_pointer, not_fetched, read_json
from bidsfibe.settings import Settings

logger = logging.getLogger(__name__)

MAX_DEPTH = 4
_PARTICIPANT_DEPTH = 7  # Clinica keeps longitudinal statistics this far below sub-X
# Folders in which CAT12, TRACULA and TBSS keep the files of all participants side by side.
_FLAT_FOLDERS = {"label", "mri", "report", "stats", "stats.long"}
_UNUSED = re.compile(
    r"\..*|func|fmap|perf|pet|i?eeg|meg|beh|figures|logs?|code|work|.*_wf|scripts|tmp|touch|trash"
    r"|fsaverage.*|[lr]h\.EC_average|tpl-.*|__MACOSX"
)
_NAMED_FILES = [re.compile(pattern) for pattern in READERS.values() if "<subject>" in pattern]
_STUDY_FILES = {name: re.compile(text) for name, text in READERS.items() if "<study>" in text}
# A folder with one of these files is a subject's, whatever its name.
_SUBJECT_MARKS = (
    "stats/aseg.stats",
    "FreeSurfer/stats/aseg.stats",  # UK Biobank
    "stats/lh.aparc.stats",
    "stats/aseg+DKT.stats",
    "stats/aseg+DKT.VINN.stats",
    "dpath",  # TRACULA
    "Tractometry.csv",
    "tractseg_output/Tractometry.csv",
)


@dataclass(frozen=True)
class Location:
    """Where one participant's files lie in one derivative."""

    root: Path
    producer: str
    version: str | None
    entries: tuple[str, ...]  # files and folders, below the root

    @cached_property
    def derivative(self) -> Derivative:
        found = sorted(
            (file for entry in self.entries for file in _files(self.root, entry)),
            key=lambda file: scan_order(file[0]),
        )
        files = tuple(File(self.root, path) for path, is_fetched in found if is_fetched)
        links = (path for path, is_fetched in found if not is_fetched and has_reader(path))
        unfetched = tuple(File(self.root, path) for path in links)
        return Derivative(self.root, self.producer, self.version, files, unfetched)


def find_participants(
    settings: Settings, faults: list[DataError] | None = None
) -> dict[str, list[Location]]:
    """Return the locations of each requested participant, in order of preference.

    `faults` receives the error of each table of the whole study that cannot say whose it is.
    """
    search = _Search(settings, [] if faults is None else faults)
    for folder in settings.derivatives or (_study_folder(settings.bids_dir),):
        if not folder.is_dir():
            raise MissingInputError(f"There is no folder {folder}.")
        search.visit(folder.absolute(), MAX_DEPTH, is_bids_dir=not settings.derivatives)
    locations = defaultdict(list)
    for root, owners in search.entries.items():
        producer, version = describe_producer(root)
        if producer != "bidsfibe" and root.resolve() != settings.output_dir.resolve():
            for label, entries in owners.items():
                locations[label].append(Location(root, producer, version, tuple(entries)))
    return dict(sorted(locations.items()))


def _study_folder(bids_dir: Path) -> Path:
    """Return the folder above Nipoppy's `bids`, which has the derivatives, or else BIDS_DIR."""
    above = bids_dir.absolute().parent
    is_nipoppy = bids_dir.absolute().name == "bids" and (above / "manifest.tsv").is_file()
    return above if is_nipoppy and not (bids_dir / "derivatives").is_dir() else bids_dir


def _is_nipoppy_output(folder: Path) -> bool:
    """Test for PIPELINE/VERSION/output."""
    return folder.name == "output" and bool(re.match(r"v?\d", folder.parent.name))


def describe_producer(root: Path) -> tuple[str, str | None]:
    """Return the name and version in dataset_description.json, which many derivatives lack."""
    try:
        description = read_json(root / "dataset_description.json")
        pipeline = description.get("PipelineDescription") or description["GeneratedBy"][0]
        version = pipeline.get("Version")
        return pipeline["Name"].lower(), str(version) if version else None
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        if _is_nipoppy_output(root):
            return root.parents[1].name.lower(), root.parent.name
        return root.name.lower(), None


class _Search:
    def __init__(self, settings: Settings, faults: list[DataError]) -> None:
        self.entries: dict[Path, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        self._faults = faults
        self._wanted = set(settings.participant_label)
        self._user_tables = {path.resolve() for path in settings.features_table}
        self._visited = {settings.scratch.resolve()}
        self._scratch = settings.scratch
        self._wanted_in = cache(self._wanted_among)  # TRACULA's many tables list the same people
        self._spellings: dict[tuple[Path, str], str] = {}

    def visit(self, folder: Path, depth: int, is_bids_dir: bool = False) -> None:
        if folder.resolve() in self._visited:
            return
        self._visited.add(folder.resolve())
        is_flat = folder.name in _FLAT_FOLDERS and depth < MAX_DEPTH
        # Nipoppy gives each session its own subjects folder.
        root = folder.parent if is_flat or folder.name.startswith("ses-") else folder
        files, folders = _listing(folder)
        has_participants, others = self._take_folders(root, folder, folders)
        unowned = []
        for name in files:
            if owner := _file_owner(name):
                has_participants = True
                self._take(root, owner, folder, name)
            else:
                unowned.append(name)
        # Beside --features-table, other tables that lie loose in BIDS_DIR are not read.
        for name in () if is_bids_dir and self._user_tables else unowned:
            # pyAFQ's table of everyone repeats the files in its participants' folders.
            if not (has_participants and name == "tract_profiles.csv"):
                self._take_study_file(root, folder / name, is_fetched=files[name])
        # Beside a study's own folders, BIDS_DIR may hold anything.
        narrow = is_bids_dir and (has_participants or self._user_tables or "derivatives" in others)
        if any(_is_nipoppy_output(folder / name / "output") for name in others):
            others.sort(key=_version_order, reverse=True)
        for name in others:
            if name == "sourcedata":
                for child in _listing(folder / name)[1] if depth else ():
                    if re.match(r"(?i)f.*surfer|mcribs", child):
                        self.visit(folder / name / child, min(depth - 1, 1))
            elif name in _FLAT_FOLDERS and not is_flat:
                self.visit(folder / name, max(depth - 1, 0))
            elif narrow and name != "derivatives":
                continue
            elif _is_nipoppy_output(folder / name):
                self.visit(folder / name, MAX_DEPTH - 1)
            elif depth:
                self.visit(folder / name, depth - 1)

    def _take_folders(self, root: Path, folder: Path, names: list[str]) -> tuple[bool, list[str]]:
        """Take the participants' folders. Return whether there are any, and the other folders."""
        found, others, is_subjects_dir = False, [], False
        for name in names:
            if name.startswith("sub-"):
                found = True
                if not name[4:].isalnum() or self._is_wanted(name[4:]):  # quick for thousands
                    self._take(root, subject_of(name), folder, name)
            elif is_subjects_dir and not self._is_wanted(participant_label(subject_of(name))):
                continue
            elif any(os.path.lexists(folder / name / mark) for mark in _SUBJECT_MARKS):
                found = is_subjects_dir = True
                self._take(root, subject_of(name), folder, name)
            else:
                others.append(name)
        return found, others

    def _take_study_file(self, root: Path, path: Path, is_fetched: bool) -> None:
        for reader, pattern in _STUDY_FILES.items():
            match = pattern.search(path.name)
            if not match or match["study"] is None or path.resolve() in self._user_tables:
                continue
            if not is_fetched:
                logger.warning("%s", not_fetched(path))
                continue
            if is_pointer(path):  # a reader would take it for another program's table
                self._faults.append(not_fetched(path))
                continue
            subjects_in = load_reader(f"{reader.partition(':')[0]}:subjects_in")
            try:
                for subject in self._wanted_in(subjects_in(path, self._scratch)):
                    self._take(root, subject, path.parent, path.name)
            except DataError as error:
                self._faults.append(error)

    def _wanted_among(self, subjects: tuple[str, ...]) -> list[str]:
        return [subject for subject in subjects if self._is_wanted(participant_label(subject))]

    def _take(self, root: Path, owner: str, folder: Path, name: str) -> None:
        label = participant_label(owner)
        if not label or not self._is_wanted(label):
            return
        spelling = owner.removeprefix("sub-")
        first = self._spellings.setdefault((root, label), spelling)
        if first != spelling:
            raise InvalidDatasetError(
                f"'{first}' and '{spelling}' in {root} would both be sub-{label}. Rename one."
            )
        entry = name if folder == root else f"{folder.name}/{name}"
        if entry not in self.entries[root][label]:
            self.entries[root][label].append(entry)

    def _is_wanted(self, label: str) -> bool:
        return not self._wanted or label in self._wanted


def _file_owner(name: str) -> str | None:
    if label := labelled_subject(name):
        return label
    matches = filter(None, (pattern.search(name) for pattern in _NAMED_FILES))
    return next((subject_of(match["subject"]) for match in matches if match["subject"]), None)


def _version_order(name: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", name)]


def _listing(folder: Path) -> tuple[dict[str, bool], list[str]]:
    """Return the files, each with whether its content is there, and the folders."""
    try:
        with os.scandir(folder) as scan:
            entries = {entry.name: entry for entry in scan if not _UNUSED.fullmatch(entry.name)}
    except PermissionError:
        logger.warning("Skipping %s, which this user may not read.", folder)
        return {}, []
    names = sorted(entries)
    files = {name: entries[name].is_file() for name in names if not entries[name].is_dir()}
    return files, [name for name in names if name not in files]


def _files(root: Path, entry: str, depth: int = _PARTICIPANT_DEPTH) -> Iterator[tuple[str, bool]]:
    if not (root / entry).is_dir():
        yield entry, (root / entry).is_file()
    elif depth:
        files, folders = _listing(root / entry)
        yield from ((f"{entry}/{name}", is_fetched) for name, is_fetched in files.items())
        for name in folders:
            yield from _files(root, f"{entry}/{name}", depth - 1)
