"""BIDS names and filters, through pybids.

pybids parses one name at a time here. Its index of a whole dataset would take minutes on a large
study, in each of many participant jobs.
"""

import re
from functools import cache
from pathlib import Path
from typing import Any

from bidsfibe.errors import MissingInputError, UsageError, did_you_mean
from bidsfibe.files import read_json

# Entities that pipelines write and pybids lacks. Without them, FA and MD maps look the same.
_ADDED = ("param", "mdp", "mfp", "fit", "cohort", "stat", "scale", "bundles", "bundle")
# fMRIPrep calls anatomy merged from several sessions ses-a-b, which is not session a.
_SESSION = r"[_/]ses-([a-zA-Z0-9+]+)(?![a-zA-Z0-9+-])"
_PATTERNS = {name: rf"[_/]{name}-([a-zA-Z0-9+]+)" for name in _ADDED} | {"session": _SESSION}

Filters = dict[str, dict[str, Any]]
"""The content of --bids-filter-file: named queries, each from entity to the values it accepts."""


def parse_entities(relative_path: str) -> dict[str, Any]:
    """Give the entities in a path under pybids' names, such as `session` and `segmentation`."""
    from bids.layout import parse_file_entities

    return parse_file_entities(f"/{relative_path}", entities=_entities().values())


def session_in(name: str) -> str | None:
    """Find the session without pybids, whose import takes longer than most participants do."""
    session = re.search(_SESSION, f"/{name}")
    return session[1] if session else None


def passes(entities: dict[str, Any], filters: Filters) -> bool:
    """Apply each query to the files of its datatype. A file that lacks an entity passes."""
    for name, query in filters.items():
        datatype = query.get("datatype") or _DATATYPES.get(name.lower())
        if datatype is None or _accepts(datatype, entities.get("datatype", "anat")):
            present = query.keys() & entities.keys() - _RAW_ONLY
            if not all(_accepts(query[key], entities[key]) for key in present):
                return False
    return True


# fMRIPrep's and QSIPrep's query names. Their T2w and FLAIR queries do not choose the anatomy.
_DATATYPES = {"t1w": "anat", "anat": "anat", "dwi": "dwi", "bold": "func", "sbref": "func"}
_DATATYPES |= {"fmap": "fmap", "pet": "pet", "asl": "perf"}
# These describe the raw scan, and differ in everything made from it.
_RAW_ONLY = {"datatype", "suffix", "extension"}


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
    short = {"sub": "subject", "ses": "session", "acq": "acquisition", "seg": "segmentation"}
    short |= {"rec": "reconstruction", "dir": "direction", "ce": "ceagent"}
    name = short.get(key, key)
    if name not in _entities():
        hint = did_you_mean(key, _entities())
        raise UsageError(f"--bids-filter-file {path}: '{key}' is not a BIDS entity.{hint}")
    return name


def _accepts(wanted: Any, value: Any) -> bool:
    """Test a value as pybids does: a list is any of, None is absent, and "*" is present."""
    if isinstance(wanted, list | tuple):
        return any(_accepts(one, value) for one in wanted)
    if wanted is None or value is None:
        return wanted is value
    if isinstance(value, int):  # run-01 is run 1
        return wanted == "*" or str(wanted).lstrip("0") == str(value).lstrip("0")
    return str(wanted) in ("*", value)


@cache
def _entities() -> dict[str, Any]:
    from bids.layout.models import Config, Entity

    bundled = {**Config.load("bids").entities, **Config.load("derivatives").entities}
    return bundled | {name: Entity(name, pattern) for name, pattern in _PATTERNS.items()}
