"""What every reader is given: one participant's files, derivative by derivative."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from bidsfibe.extract.entities import matches, parse_entities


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
    def entities(self) -> dict[str, Any]:
        return parse_entities(self.relative)

    @property
    def session(self) -> str | None:
        # Most FreeSurfer studies have no sessions, and then need not load pybids.
        return self.entities.get("session") if "ses-" in self.relative else None


@dataclass(frozen=True)
class Derivative:
    """One participant's share of one pipeline's output folder."""

    root: Path
    producer: str  # in lower case, from dataset_description.json, else the folder's name
    version: str | None
    files: tuple[File, ...]  # in name order, with run-2 before run-10

    def get(self, **query: Any) -> list[File]:
        """Find files by entity: a list is any of, None is absent, and "*" is present."""
        return [file for file in self.files if matches(file.entities, query)]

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
