"""What every reader is given: one participant's files, derivative by derivative."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bidsfibe.errors import DataError
from bidsfibe.extract.entities import session_in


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
        return session_in(self.relative)


@dataclass(frozen=True)
class Derivative:
    """One participant's share of one pipeline's output folder."""

    root: Path
    producer: str  # in lower case, from dataset_description.json, else the folder's name
    version: str | None
    files: tuple[File, ...]  # in name order, with run-2 before run-10

    def named(self, pattern: str) -> list[File]:
        """Find files whose path below the root contains a regular expression."""
        search = re.compile(pattern).search
        return [file for file in self.files if search(file.relative)]


@dataclass(frozen=True)
class Participant:
    label: str  # without "sub-"
    derivatives: tuple[Derivative, ...]  # unfiltered, so that masks and transforms are at hand


def natural_order(name: str) -> str:
    """A sort key that puts run-2 before run-10."""
    return re.sub(r"(?<=[-/])\d+|^\d+", lambda digits: digits[0].zfill(12), name)


def participant_label(name: str) -> str:
    """Make a BIDS label of a pipeline's own subject name: `elmo.2005` is `elmo2005`."""
    return re.sub(r"^sub-|[^a-zA-Z0-9+]", "", name.strip())


def check_size(path: Path, max_megabytes: int) -> None:
    size = path.stat().st_size
    if not size:
        raise DataError(f"{path} is empty. Copy it again, or run the pipeline again.")
    if size > max_megabytes * 2**20:
        raise DataError(f"{path} is larger than the limit of {max_megabytes} MB for such a file.")


def cut_short(path: Path) -> DataError:
    return DataError(f"{path} is cut short or damaged. Copy it again, or run the pipeline again.")
