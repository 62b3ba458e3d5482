"""The JSON file beside a table: BIDS `Levels`, and what the columns of our own table are."""

import logging
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bidsfibe.errors import DataError
from bidsfibe.features import Feature
from bidsfibe.files import read_json

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_OURS = "bidsfibe"


def describe_features(features: Iterable[Feature]) -> dict[str, Any]:
    """Give the sidecar with which a saved study table is read back as it was."""
    return {_OURS: {"FormatVersion": FORMAT_VERSION, "Features": list(map(asdict, features))}}


def read_features(table: Path) -> dict[str, Feature]:
    if (saved := _read(table).get(_OURS)) is None:
        return {}
    try:
        if saved["FormatVersion"] > FORMAT_VERSION:
            raise DataError(f"{table} was written by a later bidsfibe. Upgrade to read it.")
        if not all(isinstance(part, str) for entry in saved["Features"] for part in entry.values()):
            raise TypeError
        return {entry["name"]: Feature(**entry) for entry in saved["Features"]}
    except (AttributeError, KeyError, TypeError) as error:
        sidecar = table.with_suffix(".json")
        raise DataError(f"{sidecar} is not as bidsfibe wrote it. Restore or delete it.") from error


def read_levels(table: Path) -> dict[str, dict[str, str]]:
    """Map each column that has `Levels` to the description of each level."""
    return {
        column: {
            level: str(meaning.get("Description", "") if isinstance(meaning, dict) else meaning)
            for level, meaning in entry["Levels"].items()
        }
        for column, entry in _read(table).items()
        if isinstance(entry, dict) and isinstance(entry.get("Levels"), dict)
    }


def _read(table: Path) -> dict[str, Any]:
    path = table.with_suffix(".json")
    if path == table or not path.is_file():
        return {}
    try:
        content = read_json(path)
    except (OSError, ValueError, RecursionError) as error:
        logger.warning("%s is not valid JSON and was passed over: %s", path, error)
        return {}
    return content if isinstance(content, dict) else {}
