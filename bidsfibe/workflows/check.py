"""--check: say how the tables were understood, and fit nothing."""

import logging
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from bidsfibe import files
from bidsfibe.phrases import counted, quoted
from bidsfibe.settings import Settings
from bidsfibe.study.build import build_analyses
from bidsfibe.study.candidates import DEFAULT_TARGETS
from bidsfibe.study.columns.declarations import Doubt, raise_doubts
from bidsfibe.study.review import find_doubts
from bidsfibe.study.study import Study, list_columns
from bidsfibe.workflows.resume import rename_aside

logger = logging.getLogger(__name__)

_ROLES = {
    "id": "Ids",
    "session": "Sessions",
    "family": "Families",
    "feature": "Brain measures",
    "covariate": "Other columns",
    "ignore": "Ignored",
}


def check_study(folder: Path, study: Study, settings: Settings) -> None:
    """Print the columns by role, write columns.tsv, and refuse whatever a run would refuse."""
    doubts = find_doubts(study, settings)
    try:
        raise_doubts(doubts)
        has_target = settings.target or any(map(study.find, DEFAULT_TARGETS))
        targets = build_analyses(study, settings) if has_target and not settings.apply else []
    finally:  # afterwards, so that it lists the columns that a run reads
        _print_columns(folder, study, save_columns(folder, study, settings, doubts))
    for note in study.notes:
        logger.info("%s", note)
    for data in targets:
        logger.info(
            "%s: %s, %d participants, %d candidates, %d left out.",
            data.target,
            data.task.name,
            data.n_participants,
            len(data.X.names),
            len(data.left_out),
        )
        for note in data.notes:
            logger.info("%s: %s", data.target, note)


def _print_columns(folder: Path, study: Study, table: pd.DataFrame) -> None:
    people = counted(study.ids["participant_id"].nunique(), "participant")
    logger.info("%s of %s.", counted(len(study.ids), "scan"), people)
    for role, title in _ROLES.items():
        if names := table.loc[table["role"] == role, "column"].tolist():
            logger.info("%s (%d): %s.", title, len(names), quoted(names, most=8))
    for variable in study.columns_read():
        labels = list(variable.labels.categories)
        values = quoted(labels) if variable.categorical else " to ".join(labels[:1] + labels[-1:])
        logger.info(
            "'%s': %s, %s; %d missing.",
            variable.name,
            "categories" if variable.categorical else variable.unit or "numbers",
            values or "no value",
            variable.labels.isna().sum(),
        )
    logger.info("To correct any of this, edit %s and pass it as --columns.", folder / "columns.tsv")


def save_columns(
    folder: Path, study: Study, settings: Settings, doubts: Sequence[Doubt] = ()
) -> pd.DataFrame:
    """Write and return columns.tsv. Users edit that file, so a different one is never lost."""
    path, table = folder / "columns.tsv", list_columns(study, doubts)
    if settings.columns and settings.columns.resolve() == path.resolve():
        return table
    with files.atomic(path) as scratch:
        files.write_tsv(scratch, table)
        if path.exists() and path.read_bytes() != scratch.read_bytes():
            logger.info("The earlier columns.tsv is now %s", rename_aside(path))
    return table
