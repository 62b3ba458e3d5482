"""Assemble a study's targets, and say how its tables were understood. --check stops there."""

import logging
from pathlib import Path

import pandas as pd

from bidsfibe import files
from bidsfibe.data.assemble import assemble
from bidsfibe.data.data import AnalysisData
from bidsfibe.errors import DataError, UsageError
from bidsfibe.notes import note
from bidsfibe.phrases import counted, quoted
from bidsfibe.settings import Settings
from bidsfibe.study.candidates import DEFAULT_TARGETS, choose_families
from bidsfibe.study.columns.declarations import raise_doubts
from bidsfibe.study.review import find_doubts, stop_on_doubts
from bidsfibe.study.sources import StudyColumns, target_name
from bidsfibe.study.study import Study, list_columns
from bidsfibe.tasks.target import check_positive_class
from bidsfibe.workflows.resume import rename_aside

logger = logging.getLogger(__name__)

_ROLES = {
    "id": "Ids",
    "session": "Sessions",
    "family": "Families",
    "feature": "Brain measures",
    "": "Measures of no known region",
    "covariate": "Other columns",
    "ignore": "Ignored",
}


def assemble_targets(study: Study, settings: Settings) -> tuple[list[AnalysisData], list[str]]:
    """Return each target's data, and the notes on the whole study."""
    stop_on_doubts(study, settings)
    if settings.event and len(settings.target) != 1:
        raise UsageError("--event needs one --target: the time to the event or the last visit.")
    spelled = (target_name(study, settings, name) for name in settings.target)
    names = list(dict.fromkeys(spelled))
    source = StudyColumns(study, settings, names)
    targets, notes = [assemble(source, name, settings) for name in names], list[str]()
    if not targets:
        targets, notes = _default_targets(source, settings)
    check_positive_class(settings.positive_class, [(one.task, one.class_labels) for one in targets])
    for one in targets:  # so that --check refuses a wrong pattern too
        choose_families(one, settings.compare)
    return targets, [*study.notes, *source.notes, *notes]


def _default_targets(
    source: StudyColumns, settings: Settings
) -> tuple[list[AnalysisData], list[str]]:
    study, targets, notes, errors = source.study, [], list[str](), []
    for name in DEFAULT_TARGETS:
        try:
            if column := study.find(name):
                targets.append(assemble(source, column.name, settings))
        except (DataError, UsageError) as error:
            errors.append(error)
            logger.warning("Skipping the target '%s'. %s", name, error)
            # The error may name a participant, which a note must not.
            notes.append(note("skipped_target", name=name))
    if targets:
        return targets, [*notes, note("default_targets", names=[one.target for one in targets])]
    if errors:
        raise errors[0]
    if study.unreadable:
        raise DataError(study.unreadable[0])
    remedy = "Add a participants.tsv, or give --phenotype FILE and --target COLUMN."
    if names := study.variable_names():
        remedy = f"Choose a target with --target, from {quoted(names, most=20)}."
    *first, last = DEFAULT_TARGETS
    raise UsageError(f"No table has a column {', '.join(first)} or {last}. {remedy}")


def check_study(folder: Path, study: Study, settings: Settings) -> None:
    """Print the columns by role, write columns.tsv, and refuse whatever a run would refuse."""
    doubts = find_doubts(study, settings)
    try:
        raise_doubts(doubts, study.column_names())
        has_target = settings.target or any(map(study.find, DEFAULT_TARGETS))
        targets, notes = list[AnalysisData](), list(study.notes)
        if has_target and not settings.apply:
            targets, notes = assemble_targets(study, settings)
    finally:  # afterwards, so that it lists the columns that a run reads
        table = list_columns(study, doubts)
        _print_columns(_save_beside(folder, table, settings), study, table)
    for one in notes:
        logger.info("%s", one)
    for data in targets:
        logger.info(
            "%s: %s, %d participants, %d candidates, %d left out.",
            data.target,
            data.task.name,
            data.n_participants,
            len(data.X.names),
            len(data.left_out),
        )
        for one in data.notes:
            logger.info("%s: %s", data.target, one)


def _print_columns(path: Path, study: Study, table: pd.DataFrame) -> None:
    people = counted(study.ids["participant_id"].nunique(), "participant")
    logger.info("%s of %s.", counted(len(study.ids), "scan"), people)
    for role, title in _ROLES.items():
        if names := table.loc[table["role"].fillna("") == role, "column"].tolist():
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
    logger.info("To correct any of this, edit %s and pass it as --columns.", path)


def save_columns(folder: Path, study: Study, settings: Settings) -> None:
    _save(folder / "columns.tsv", list_columns(study), settings)


def _save_beside(folder: Path, table: pd.DataFrame, settings: Settings) -> Path:
    """Leave another columns.tsv in place, since it may be edited, or named in a config.toml."""
    path = folder / "columns.tsv"
    if path.exists() and not _is_input(path, settings):
        path = folder / "columns-check.tsv"
    _save(path, table, settings)
    return path


def _save(path: Path, table: pd.DataFrame, settings: Settings) -> None:
    """Users edit these files, so a different one is never lost."""
    if _is_input(path, settings):
        return
    with files.atomic(path) as scratch:
        files.write_tsv(scratch, table)
        if path.exists() and path.read_bytes() != scratch.read_bytes():
            logger.info("The earlier %s is now %s", path.name, rename_aside(path))


def _is_input(path: Path, settings: Settings) -> bool:
    return settings.columns is not None and settings.columns.resolve() == path.resolve()
