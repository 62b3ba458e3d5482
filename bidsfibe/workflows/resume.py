"""Open an analysis: one run at a time, continued where it stopped, and nothing finished lost."""

import hashlib
import json
import logging
import platform
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from itertools import count
from pathlib import Path
from typing import Any

import tomli_w
from filelock import Timeout

import bidsfibe
from bidsfibe import files
from bidsfibe.errors import TemporaryError, UsageError
from bidsfibe.files import sha256_of
from bidsfibe.parallel.environment import source_digest
from bidsfibe.parallel.runner import Runner
from bidsfibe.settings import CONFIG_FORMAT, Settings

logger = logging.getLogger(__name__)

_CONFIG, _PROVENANCE = "config.toml", "provenance.json"


@contextmanager
def lock_analysis(settings: Settings) -> Iterator[Path]:
    """Yield group/NAME for this process alone. The system frees the lock of a killed run."""
    folder = settings.output_dir.absolute() / "group" / files.path_part(settings.name)
    with ExitStack() as stack:
        lock = files.locked(folder.with_name(f".{folder.name}.lock"), blocking=False)
        try:
            is_locked = stack.enter_context(lock)
        except Timeout:
            raise TemporaryError(
                f"Another run is working on {folder}. Wait for it, or choose another --name."
            ) from None
        if not is_locked:
            _warn_unlocked(folder)
        yield folder


@cache  # once, though a run takes its lock twice
def _warn_unlocked(folder: Path) -> None:
    logger.warning("This file system has no locks. Start no second run on %s meanwhile.", folder)


@contextmanager
def open_analysis(
    settings: Settings, runner: Runner, content: str, inputs: Sequence[Path] = ()
) -> Iterator[Path]:
    """Yield group/NAME, with the runner's jobs kept. `content` is a digest of the data analysed."""
    with lock_analysis(settings) as folder:
        record = describe(settings, content, inputs)
        _remove_partial(folder)
        if _holds_other_results(folder, record):
            _move_aside(folder, [Path(path) for path in record["inputs"]], settings.columns)
        files.write_json(folder / _PROVENANCE, record)
        files.write_text(folder / _CONFIG, config_text(settings))
        with runner.checkpoints_in(_work_folder(settings, record["key"])):
            yield folder
        files.write_json(folder / _PROVENANCE, record | {"finished": now()})


def _remove_partial(folder: Path) -> None:
    for path in list(folder.rglob(".partial-*")):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def _holds_other_results(folder: Path, record: dict[str, Any]) -> bool:
    others = set(folder.glob("*")) - set(folder.glob("columns*"))  # which --check wrote
    if all(path.name in (_CONFIG, _PROVENANCE) for path in others):
        return False
    try:
        earlier = files.read_json(folder / _PROVENANCE)
        return (
            earlier["key"] != record["key"]
            or sorted(earlier["inputs"].values()) != sorted(record["inputs"].values())
            or earlier["settings"]["permutations"] > record["settings"]["permutations"]
        )
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return True


def _move_aside(folder: Path, inputs: list[Path], columns: Path | None) -> None:
    """Rename an earlier analysis. A --columns file that was edited in it stays where it is."""
    columns = columns and columns.resolve()
    for path in inputs:
        if path.resolve() != columns and path.resolve().is_relative_to(folder.resolve()):
            raise UsageError(
                f"This run reads {path}, and would replace the analysis that holds it. "
                "Choose another --name."
            )
    stays = columns.read_bytes() if columns and columns.is_relative_to(folder.resolve()) else None
    aside = rename_aside(folder)
    if columns and stays:
        with files.atomic(columns) as scratch:
            scratch.write_bytes(stays)
    logger.warning("Results of other inputs, settings or software were moved to %s", aside)


def rename_aside(path: Path) -> Path:
    """Add `.replaced-` and the time to a name, and return the new path."""
    stem = f"{path.name}.replaced-{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
    names = (path.with_name(f"{stem}-{n}" if n else stem) for n in count())
    return path.rename(next(name for name in names if not name.exists()))


def _work_folder(settings: Settings, key: str) -> Path:
    """Make the private folder of this analysis, without the data copies of a killed run."""
    # The output folder is in the name, since the lock does not cover others that share the work.
    owner = digest([settings.output_dir.resolve(), settings.name])[:8]
    work = settings.scratch.absolute() / "checkpoints"
    for copy in work.glob(f"{owner}-*/shared-*"):
        shutil.rmtree(copy, ignore_errors=True)
    folder = work / f"{owner}-{key[:16]}"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    _remove_partial(folder)
    return folder


_NOT_SAVED = {"nprocs", "work_dir", "scheduler", "check"}
# The digest of the data stands for where they lie, and more permutations only add jobs.
_NOT_IN_KEY = _NOT_SAVED | {
    *("bids_dir", "output_dir", "derivatives", "features_table", "phenotype", "bids_filter_file"),
    *("columns", "atlas", "name", "permutations", "all_figures"),
}
_NUMERICAL = ("numpy", "scipy", "scikit-learn", "numba", "xgboost", "xgboost-cpu")


def describe(settings: Settings, content: str, inputs: Sequence[Path]) -> dict[str, Any]:
    """Return the content of provenance.json. Runs with the same `key` have the same jobs."""
    versions, source = _versions(), source_digest()
    decisive = {name: value for name, value in asdict(settings).items() if name not in _NOT_IN_KEY}
    given = [*inputs, *(settings.apply.rglob("*") if settings.apply else ())]
    given += [settings.columns] if settings.columns else []
    return {
        "format_version": 1,
        "key": digest([content, decisive, source, [versions.get(name) for name in _NUMERICAL]]),
        "started": now(),
        "finished": None,
        "versions": versions,
        "source_sha256": source,
        "platform": platform.platform(),
        "settings": asdict(settings),
        "inputs": {str(path.absolute()): sha256_of(path) for path in given if path.is_file()},
    }


def config_text(settings: Settings) -> str:
    """Spell out every setting that has a value. The others are left to the method or the data."""
    values = {
        name: _toml(value)
        for name, value in asdict(settings).items()
        if value not in (None, ()) and name not in _NOT_SAVED
    }
    return (
        f"# Written by bidsfibe {bidsfibe.__version__}. To repeat: bidsfibe --config config.toml\n"
        + tomli_w.dumps({"format_version": CONFIG_FORMAT} | values)
    )


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _toml(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_toml(item) for item in value]
    return str(value.absolute()) if isinstance(value, Path) else value


def _versions() -> dict[str, str]:
    versions = {"bidsfibe": bidsfibe.__version__, "python": platform.python_version()}
    for requirement in metadata.requires("bidsfibe") or ():
        name = re.split(r"[^\w.-]", requirement)[0]
        if not re.search("extra == .(test|benchmark)", requirement):
            with suppress(metadata.PackageNotFoundError):
                versions[name] = metadata.version(name)
    return versions
