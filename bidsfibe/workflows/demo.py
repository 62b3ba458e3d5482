"""The demo: write a synthetic study with planted effects, and run both levels on it."""

import logging
from dataclasses import replace
from pathlib import Path

from bidsfibe.errors import OutputError
from bidsfibe.files import read_json, write_text
from bidsfibe.parallel.runner import Runner
from bidsfibe.settings import Settings
from bidsfibe.workflows import demo_study
from bidsfibe.workflows.group import run_group
from bidsfibe.workflows.participant import run_participant

logger = logging.getLogger(__name__)


def run_demo(folder: Path, runner: Runner, nprocs: int) -> None:
    settings = Settings(folder / "bids", folder / "out", nprocs=nprocs)
    write_study(settings.bids_dir, settings.output_dir)
    logger.info("Wrote a synthetic study to %s. It holds no real people.", settings.bids_dir)
    run_participant(replace(settings, level="participant"), runner)
    run_group(settings, runner)
    for sentence in demo_study.planted_effects():
        logger.info(sentence)


def write_study(bids_dir: Path, output_dir: Path) -> None:
    """Write what is missing or different, so that a second demo finds its work done."""
    if not _is_demo(bids_dir):
        for folder in (bids_dir, output_dir):
            if folder.is_file() or any(folder.glob("[!.]*")):
                raise OutputError(f"{folder} is not the demo's own. Give --demo a new folder.")
    for name, text in demo_study.study_files():
        path = bids_dir / name
        if not path.is_file() or path.read_bytes() != text.encode():
            write_text(path, text)


def _is_demo(bids_dir: Path) -> bool:
    try:
        return read_json(bids_dir / "dataset_description.json")["Name"] == demo_study.NAME
    except (OSError, ValueError, LookupError, TypeError):
        return False
