"""Run the readers on the files that pass the filters, and keep one value a feature and scan."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from bidsfibe.bids_names import entities_of, session_of
from bidsfibe.errors import DataError, MissingInputError, UsageError, did_you_mean
from bidsfibe.extract.contract import (
    Derivative,
    Extraction,
    Participant,
    ReaderInput,
    Record,
    is_region,
)
from bidsfibe.extract.readers import READERS, load_reader
from bidsfibe.features import GLOBAL
from bidsfibe.files import read_json
from bidsfibe.settings import Settings

Scans = dict[str | None, list[Extraction]]
"""By session. None is a study without sessions, or anatomy that the sessions share."""

# Entities that pipelines write and pybids lacks. Without them, FA and MD maps look the same.
_ADDED = ("param", "mdp", "mfp", "fit", "cohort", "stat", "scale", "bundles", "bundle")
# fMRIPrep's and QSIPrep's query names. Their T2w and FLAIR queries do not choose the anatomy.
_DATATYPES = {"t1w": "anat", "anat": "anat", "dwi": "dwi", "bold": "func", "sbref": "func"}
_DATATYPES |= {"fmap": "fmap", "pet": "pet", "asl": "perf"}

Filters = dict[str, dict[str, Any]]
"""The content of --bids-filter-file: named queries, each from entity to the values it accepts."""


def is_readable(derivative: Derivative) -> bool:
    return any(derivative.named(pattern) for pattern in READERS.values())


def read_participant(
    participant: Participant, settings: Settings, filters: Filters
) -> Iterator[Extraction]:
    """Return all that the readers find, in order of preference."""
    sessions = settings.session_label
    chosen = [_filtered(derivative, sessions, filters) for derivative in participant.derivatives]
    accepts = partial(passes, filters=filters)
    for name, pattern in READERS.items():
        for derivative in chosen:
            files = derivative.named(pattern)
            given = ReaderInput(files, derivative, participant, settings, accepts)
            for extraction in load_reader(name)(given) if given.files else ():
                extraction.version = extraction.version or derivative.version
                extraction.records = [one for one in extraction.records if is_region(one.region)]
                if not sessions or extraction.session in (None, *sessions):
                    yield extraction


def _filtered(derivative: Derivative, sessions: Sequence[str], filters: Filters) -> Derivative:
    files = (
        file
        for file in derivative.files
        if (not sessions or file.session in (None, *sessions)) and passes(file.relative, filters)
    )
    return replace(derivative, files=tuple(files))


def check_refusals(extractions: Sequence[Extraction]) -> None:
    """Fail on an atlas that a reader could not apply, unless another reader could."""
    for extraction in extractions:
        for atlas, reason in extraction.refusals.items():
            if not any(record.atlas == atlas for one in extractions for record in one.records):
                raise DataError(reason)


def choose(extractions: Iterable[Extraction]) -> Scans:
    """Take each measure of each atlas whole from the first extraction that has it."""
    scans: Scans = {}
    owners: dict[tuple[object, ...], Extraction] = {}
    for extraction in extractions:
        _check_unique(extraction)
        lost = set()
        families = {_family(record) for record in extraction.records}
        for family in families:
            owner = owners.setdefault((extraction.session, *family), extraction)
            if owner is not extraction:
                lost.add(family)
        kept = replace(extraction, notes=list(extraction.notes))
        if lost:
            kept.records = [row for row in extraction.records if _family(row) not in lost]
            kept.previews = extraction.previews if kept.records else []
            winners = {family: owners[extraction.session, *family] for family in sorted(lost)}
            kept.notes += _passed_over(extraction, winners)
        scans.setdefault(extraction.session, []).append(kept)
    return scans


def _family(record: Record) -> tuple[str, ...]:
    return record[:4] if record.atlas == GLOBAL else (record.atlas, record.measure)


def _passed_over(loser: Extraction, winners: dict[tuple[str, ...], Extraction]) -> list[str]:
    # The same files are read again for each space in which atlases were given.
    rivals = {family: one for family, one in winners.items() if one.files != loser.files}
    if not rivals:
        return []
    atlases = ", ".join(dict.fromkeys(family[0] for family in rivals))
    used = ", ".join(dict.fromkeys(_origin(winner) for winner in rivals.values()))
    return [f"Where both give a measure of {atlases}, used {used}, and not {_origin(loser)}."]


def _origin(extraction: Extraction) -> str:
    """Name an extraction by its first file, from the derivative's folder down."""
    path = extraction.files[0].as_posix() if extraction.files else ""
    short = re.search(r"[^/]+/sub-.*|[^/]+/[^/]+$", path)
    return f"{extraction.source} ({short[0]})" if short else extraction.source


def _check_unique(extraction: Extraction) -> None:
    if len({record[:4] for record in extraction.records}) < len(extraction.records):
        name, _ = Counter(record.name for record in extraction.records).most_common(1)[0]
        raise DataError(f"{_origin(extraction)} gives {name} more than once.")


def passes(path: str, filters: Filters) -> bool:
    """Apply each query to the files of its datatype. A file that lacks an entity passes."""
    entities = entities_of(path) | {"ses": session_of(path)}
    folder = next((part for part in path.split("/") if part in _DATATYPES.values()), "anat")
    for name, query in filters.items():
        datatype = query.get("datatype") or _DATATYPES.get(name.lower())
        if datatype is None or _accepts(datatype, folder):
            for key, wanted in query.items():
                value = entities.get(entity_keys()[key])
                if value and not _accepts(wanted, value, numbered=key == "run"):
                    return False
    return True


def read_filters(path: Path | None) -> Filters:
    """Read --bids-filter-file: named queries as for fMRIPrep, or one query for every file."""
    if path is None:
        return {}
    try:
        content = read_json(path)
    except OSError as error:
        raise MissingInputError(f"Cannot read --bids-filter-file {path}: {error}") from error
    except ValueError as error:
        raise UsageError(f"--bids-filter-file {path} is not JSON: {error}") from error
    if not isinstance(content, dict):
        raise UsageError(f'--bids-filter-file {path} must be like {{"dwi": {{"run": 1}}}}.')
    named = all(isinstance(query, dict) for query in content.values())
    queries = content if named else {"all": content}
    return {
        name: {_entity_name(key, path): wanted for key, wanted in query.items()}
        for name, query in queries.items()
        if name.lower() not in ("t2w", "flair", "roi")
    }


def _entity_name(key: str, path: Path) -> str:
    names = {short: name for name, short in entity_keys().items()}
    name = key if key in entity_keys() else names.get(key)
    if name is None:
        hint = did_you_mean(key, entity_keys())
        raise UsageError(f"--bids-filter-file {path}: '{key}' is not a BIDS entity.{hint}")
    return name


def _accepts(wanted: Any, value: str, numbered: bool = False) -> bool:
    """Test a value as pybids does: a list is any of, None is absent, and "*" is present."""
    if isinstance(wanted, list | tuple):
        return any(_accepts(one, value, numbered) for one in wanted)
    if wanted is None:
        return False
    if numbered:  # run-01 is run 1
        wanted, value = str(wanted).lstrip("0"), value.lstrip("0")
    return str(wanted) in ("*", value)


@cache
def entity_keys() -> dict[str, str]:
    """Return pybids' entity names, each with its key in file names: `session` is `ses`."""
    from bids.layout.models import Config

    entities = {**Config.load("bids").entities, **Config.load("derivatives").entities}
    keys = {name: re.search(r"([a-z]+)-[(0]", one.pattern) for name, one in entities.items()}
    return {name: key[1] if key else name for name, key in keys.items()} | {n: n for n in _ADDED}
