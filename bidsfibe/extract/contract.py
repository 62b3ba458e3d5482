"""What every reader is given, one participant's files, and what it gives back, records."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from bidsfibe.bids_names import session_of
from bidsfibe.errors import DataError
from bidsfibe.features import feature_name
from bidsfibe.files import is_pointer, not_fetched
from bidsfibe.settings import Settings

MIN_COVERAGE = 0.5
"""A region with data in less than this share of it has no value."""

BINARY_MAPS = "with binary maps"
"""Follows a producer's version where its grey-matter maps hold only 0 and 1."""

_OTHER_CONTRAST = re.compile(r"_(FLAIR|T2w?|PDw?)(?![a-z0-9])", re.IGNORECASE)
_NO_REGION = re.compile(
    r"(.*[-_ .])?(background|unknown|unclassified|unlabell?ed|\?+|medial[_ ]?wall)([-_ ][lr])?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class File:
    root: Path
    relative: str  # below the root, with forward slashes

    @property
    def path(self) -> Path:
        return self.root / self.relative

    @property
    def name(self) -> str:
        return self.relative.rpartition("/")[2]

    @cached_property
    def session(self) -> str | None:
        return session_of(self.relative)


@dataclass(frozen=True)
class Derivative:
    """One participant's share of one pipeline's output folder."""

    root: Path
    producer: str  # in lower case, from dataset_description.json, else the folder's name
    version: str | None
    files: tuple[File, ...]  # in `scan_order`
    unfetched: tuple[File, ...] = ()  # links that lead nowhere, as DataLad leaves them

    def named(self, pattern: str) -> list[File]:
        """Find files whose path below the root contains a regular expression."""
        search = re.compile(pattern).search
        return [file for file in self.files if search(file.relative)]


@dataclass(frozen=True)
class Participant:
    label: str  # without "sub-"
    derivatives: tuple[Derivative, ...]  # unfiltered, so that masks and transforms are at hand


@dataclass(frozen=True)
class ReaderInput:
    files: list[File]  # of the reader's pattern
    derivative: Derivative  # with the files that pass --session-label and --bids-filter-file
    participant: Participant
    settings: Settings
    passes: Callable[[str], bool] = lambda name: True  # the filter, for images that rows name


def natural_order(name: str) -> str:
    """A sort key that puts run-2 before run-10."""
    return re.sub(r"(?<=[-/])\d+|^\d+", lambda digits: digits[0].zfill(12), name)


def scan_order(name: str) -> tuple[bool, str]:
    """A sort key that also puts what was made of a T1w image before that of a FLAIR or T2w."""
    return bool(_OTHER_CONTRAST.search(name)), natural_order(name)


@lru_cache(maxsize=16384)
def is_region(name: str) -> bool:
    """Pipelines also measure the label of all that lies outside an atlas's regions."""
    return not _NO_REGION.fullmatch(name)


def check_size(path: Path, max_megabytes: int) -> None:
    size = path.stat().st_size
    if not size:
        raise DataError(f"{path} is empty. Copy it again, or run the pipeline again.")
    if size > max_megabytes * 2**20:
        raise DataError(f"{path} is larger than the limit of {max_megabytes} MB for such a file.")


def cut_short(path: Path) -> DataError:
    if is_pointer(path):
        return not_fetched(path)
    return DataError(f"{path} is cut short or damaged. Copy it again, or run the pipeline again.")


class Record(NamedTuple):
    """One measure of one region. A missing value is NaN, never 0."""

    atlas: str
    hemisphere: str  # "L", "R" or "n/a"
    region: str
    measure: str  # lower case
    value: float
    unit: str  # mm, mm², mm³, mm²/s, ... or "n/a"
    coverage: float = math.nan  # the share of the region that had data, where that is known

    @property
    def name(self) -> str:
        return feature_name(self.atlas, self.hemisphere, self.region, self.measure)


class Preview(NamedTuple):
    """A picture for the participant's page."""

    caption: str
    png: bytes


@dataclass
class Extraction:
    """What a reader took from one run of one session."""

    source: str  # the producer in lower case, such as "freesurfer"
    session: str | None  # without "ses-"; None for no session, or anatomy that sessions share
    records: list[Record]
    files: list[Path]  # every input that the values depend on
    version: str | None = None  # where the files know better than the derivative's description
    notes: list[str] = field(default_factory=list)  # sentences for the log and the page
    previews: list[Preview] = field(default_factory=list)
    checksums: dict[Path, str] = field(default_factory=dict)  # of those files, where known
    # Atlas to why it does not fit these maps. The participant fails unless it fits another.
    refusals: dict[str, str] = field(default_factory=dict)
