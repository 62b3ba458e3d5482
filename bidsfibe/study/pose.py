"""Turn a study and the options into one question for each target."""

import logging

import pandas as pd

from bidsfibe.errors import DataError, UsageError
from bidsfibe.phrases import counted, quoted
from bidsfibe.settings import Settings
from bidsfibe.study import outcome, screen
from bidsfibe.study.design import as_labels, as_table, staying_together
from bidsfibe.study.pool import Pool, make_pool, rows_for
from bidsfibe.study.predictors import predictors, totals_baseline
from bidsfibe.study.question import Question
from bidsfibe.study.study import Study
from bidsfibe.study.variable import Variable

logger = logging.getLogger(__name__)

DEFAULT_TARGETS = ("age", "sex", "group", "diagnosis")


def pose_questions(study: Study, settings: Settings) -> list[Question]:
    """Pose every target's question. What was chosen for all of them is added to `study.notes`."""
    if settings.folds == "site" and not settings.site:
        raise UsageError("--folds site needs --site, to name the column that holds the sites.")
    if settings.target:
        found = [study.require(name, "--target") for name in settings.target]
        targets = list({target.name: target for target in found}.values())
        pool = make_pool(study, settings, [target.name for target in targets])
        questions = [_pose(pool, target) for target in targets]
    else:
        questions = _pose_defaults(make_pool(study, settings, []))
    _check_positive_class(questions, study, settings.positive_class)
    return questions


def _pose_defaults(pool: Pool) -> list[Question]:
    study, questions, errors = pool.study, [], []
    for name in DEFAULT_TARGETS:
        try:
            if target := study.find(name):
                questions.append(_pose(pool, target))
        except (DataError, UsageError) as error:
            errors.append(error)
            logger.warning("Skipping the target '%s'. %s", name, error)
            # The error may name a participant, which a note must not.
            study.notes.append(f"'{name}' could not be used as a target; the log says why.")
    if errors and not questions:
        raise errors[0]
    if not questions:
        if study.unreadable:
            raise DataError(study.unreadable[0])
        names = study.variable_names()
        raise UsageError(
            f"No table has a column {', '.join(DEFAULT_TARGETS[:-1])} or {DEFAULT_TARGETS[-1]}. "
            + (
                f"Choose a target with --target, from {quoted(names, most=20)}."
                if names
                else "Add a participants.tsv, or give --phenotype FILE and --target COLUMN."
            )
        )
    chosen = ", ".join(question.target for question in questions)
    study.notes.append(f"No --target was given, so the targets are: {chosen}.")
    return questions


def _pose(pool: Pool, target: Variable) -> Question:
    study, settings = pool.study, pool.settings
    if settings.task != outcome.CLASSIFICATION:
        target.refuse_stray()
    rows, left_out = rows_for(pool, target)
    ids = study.ids.iloc[rows].reset_index(drop=True)
    outcome.check_participants(target, ids["participant_id"].nunique(), left_out)

    target, design = target.take(rows), pool.design.take(rows)
    task = outcome.choose_task(target, settings.task)
    groups = staying_together(ids["participant_id"], design.groups)
    units = ids["participant_id"] if groups is None else groups
    outcome.check_enough(target, task, units, settings)
    keep = [variable.take(rows) for variable in pool.keep]
    _check_roles(target, [*design.roles(), *(("kept column", kept) for kept in keep)])
    if settings.folds == "site" and design.site and len(design.site.labels.categories) < 2:
        raise DataError(f"--folds site needs two sites or more, but '{design.site.name}' has one.")

    X, features, dropped = predictors(pool, target, rows, keep)
    confounds = as_table(design.confounds, len(rows))
    kept = [variable.name for variable in keep]
    covariates = pd.concat([confounds, X[[name for name in kept if name not in confounds]]], axis=1)
    positive = outcome.positive_class(target, settings.positive_class)
    is_regression = task == outcome.REGRESSION
    used = [target, *(variable for _, variable in design.roles()), *keep, *pool.clinical]
    return Question(
        target=target.name,
        task=task,
        positive_class=None if is_regression else positive,
        ids=ids,
        y=pd.Series(target.numbers if is_regression else target.labels, name=target.name),
        X=X,
        features=features,
        keep=kept,
        confounds=confounds,
        covariates=covariates if covariates.shape[1] else totals_baseline(study, target, rows),
        site=as_labels(design.site),
        groups=groups,
        left_out=left_out,
        dropped=dropped,
        notes=[*dict.fromkeys(note for one in used for note in one.notes), *_notes(target, ids, X)],
    )


def _check_roles(target: Variable, roles: list[tuple[str, Variable]]) -> None:
    for role, variable in roles:
        if variable.name == target.name:
            raise UsageError(f"'{target.name}' is the target, so it cannot also be a {role}.")
        if role in ("confound", "kept column") and screen.fault(target, variable) == screen.COPY:
            raise UsageError(
                f"'{variable.name}' is a copy of the target '{target.name}', so it cannot be a "
                f"{role}."
            )


def _notes(target: Variable, ids: pd.DataFrame, X: pd.DataFrame) -> list[str]:
    notes = []
    meanings = [
        f"{label} is {target.meanings[label]}"
        for label in target.labels.categories
        if target.meanings.get(label)
    ]
    if meanings:
        notes.append(f"In '{target.name}', {'; '.join(meanings)}.")
    if (people := ids["participant_id"].nunique()) < len(ids):
        notes.append(
            f"{len(ids)} scans are from {people} participants. A participant's sessions stay "
            "together in every split."
        )
    if sparse := int((X.isna().to_numpy().mean(axis=1) > 0.5).sum()):
        notes.append(
            f"In {counted(sparse, 'scan')}, over half of the candidates are missing, and imputed."
        )
    return notes


def _check_positive_class(questions: list[Question], study: Study, asked: str | None) -> None:
    if asked is None:
        return
    binary = [question for question in questions if question.positive_class]
    targets = [study.require(question.target, "--target") for question in binary]
    if not any(outcome.named_class(target, asked) for target in targets):
        classes = quoted([name for question in binary for name in question.y.cat.categories])
        raise UsageError(
            f"--positive-class '{asked}' is not a class of a two-class target."
            + (f" The classes are {classes}." if binary else "")
        )
