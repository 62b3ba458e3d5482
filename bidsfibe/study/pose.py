"""Turn a study and the options into one question for each target."""

import logging
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bidsfibe.arrays import Bools, Ints
from bidsfibe.errors import DataError, UsageError
from bidsfibe.features import Feature
from bidsfibe.settings import Settings
from bidsfibe.study import outcome, screen
from bidsfibe.study.candidates import choose_candidates
from bidsfibe.study.design import (
    Design,
    all_missing,
    as_labels,
    as_table,
    leave_out,
    read_design,
    read_predictors,
    staying_together,
)
from bidsfibe.study.load import Study
from bidsfibe.study.predictors import CLINICAL, describe, totals_baseline, usable_measures
from bidsfibe.study.question import Question
from bidsfibe.study.variable import Variable, quoted

logger = logging.getLogger(__name__)

DEFAULT_TARGETS = ("age", "sex", "group", "diagnosis")


@dataclass(frozen=True, eq=False)
class _Shared:
    """What all targets of a run have in common."""

    study: Study
    settings: Settings
    design: Design
    clinical: list[Variable]
    keep: list[Variable]
    candidates: Ints
    dropped: dict[str, str]
    gaps: dict[str, Bools]


def pose_questions(study: Study, settings: Settings) -> list[Question]:
    """Pose every target's question. What was chosen for all of them is added to `study.notes`."""
    if settings.folds == "site" and not settings.site:
        raise UsageError("--folds site needs --site, to name the column that holds the sites.")
    if settings.target:
        found = [study.require(name, "--target") for name in settings.target]
        targets = list({target.name: target for target in found}.values())
        shared = _share(study, settings, [target.name for target in targets])
        questions = [_pose(shared, target) for target in targets]
    else:
        questions = _pose_defaults(_share(study, settings, []))
    _check_positive_class(questions, study, settings.positive_class)
    return questions


def _pose_defaults(shared: _Shared) -> list[Question]:
    study, questions, errors = shared.study, [], []
    for name in DEFAULT_TARGETS:
        try:
            if target := study.find(name):
                questions.append(_pose(shared, target))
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


def _share(study: Study, settings: Settings, targets: list[str]) -> _Shared:
    measures = study.measures
    design = read_design(study, list(settings.confounds), settings.site, settings.groups)
    keep = read_predictors(study, list(settings.keep), "--keep")
    clinical = read_predictors(study, list(settings.clinical), "--clinical")
    clinical = [one for one in clinical if all(one.name != kept.name for kept in keep)]
    chosen, dropped, notes = choose_candidates(measures.features, settings)
    study.notes.extend(notes)
    dropped = study.not_measures | dropped
    roles = [("target", name) for name in targets]
    roles += [(role, variable.name) for role, variable in design.roles()]
    roles += [(CLINICAL, variable.name) for variable in (*keep, *clinical)]
    for role, name in roles:
        for column in study.columns_of(name):
            chosen[column] = False
            dropped[measures.features[column].name] = f"is a {role}"
    dropped = {name: why for name, why in dropped.items() if why != f"is a {CLINICAL}"}
    candidates = np.flatnonzero(chosen)
    for name, fault in measures.faults.items():
        if any(chosen[column] for column in study.columns_of(name)):
            raise DataError(f"{fault} To do without the column, use --exclude.")
    gaps = design.gaps()
    if candidates.size:
        gaps["no value for any candidate"] = all_missing(measures.values.T[candidates].T)
    return _Shared(study, settings, design, clinical, keep, candidates, dropped, gaps)


def _rows(shared: _Shared, target: Variable) -> tuple[Ints, pd.DataFrame]:
    gaps = {f"no value for '{target.name}'": target.labels.isna(), **shared.gaps}
    usable = ~np.any(list(gaps.values()), axis=0)
    repeated = _repeated_scans(shared.study, shared.candidates, usable)
    return leave_out(shared.study, gaps | {"the same measures as an earlier session": repeated})


def _repeated_scans(study: Study, candidates: Ints, usable: Bools) -> Bools:
    """Mark sessions that only repeat an earlier one, as when they share their anatomy."""
    scans, values = study.measures.scans, study.measures.values
    repeats = np.zeros(len(scans), dtype=bool)
    seen = set()
    several = study.ids["participant_id"].duplicated(keep=False).to_numpy()
    for row in np.flatnonzero(usable & several) if candidates.size else ():
        key = (scans[row].participant, values[row, candidates].tobytes())
        repeats[row] = key in seen
        seen.add(key)
    return repeats


def _pose(shared: _Shared, target: Variable) -> Question:
    study, settings = shared.study, shared.settings
    if settings.task != outcome.CLASSIFICATION:
        target.refuse_stray()
    rows, left_out = _rows(shared, target)
    ids = study.ids.iloc[rows].reset_index(drop=True)
    _check_participants(target, ids["participant_id"].nunique(), left_out)

    target, design = target.take(rows), shared.design.take(rows)
    task = outcome.choose_task(target, settings.task)
    groups = staying_together(ids["participant_id"], design.groups)
    units = ids["participant_id"] if groups is None else groups
    outcome.check_enough(target, task, units, settings)
    keep = [variable.take(rows) for variable in shared.keep]
    _check_roles(target, [*design.roles(), *(("kept column", kept) for kept in keep)])
    if settings.folds == "site" and design.site and len(design.site.labels.categories) < 2:
        raise DataError(f"--folds site needs two sites or more, but '{design.site.name}' has one.")

    X, features, dropped = _predictors(shared, target, rows, keep)
    confounds = as_table(design.confounds, len(rows))
    kept = [variable.name for variable in keep]
    covariates = pd.concat([confounds, X[[name for name in kept if name not in confounds]]], axis=1)
    positive = outcome.positive_class(target, settings.positive_class)
    is_regression = task == outcome.REGRESSION
    used = [target, *(variable for _, variable in design.roles()), *keep, *shared.clinical]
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


def _check_participants(target: Variable, count: int, left_out: pd.DataFrame) -> None:
    if count < outcome.MIN_PARTICIPANTS:
        reasons = left_out["reason"].value_counts().items()
        why = "; ".join(f"{number} with {reason}" for reason, number in reasons)
        raise DataError(
            f"Too few participants for '{target.name}': {count}, where a nested evaluation needs "
            f"at least {outcome.MIN_PARTICIPANTS}." + (f" Left out: {why}." if why else "")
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


def _predictors(
    shared: _Shared, target: Variable, rows: Ints, keep: list[Variable]
) -> tuple[pd.DataFrame, dict[str, Feature], dict[str, str]]:
    study, dropped = shared.study, dict(shared.dropped)
    X, features, faults = usable_measures(study, target, rows, shared.candidates)
    dropped |= faults
    extra = []
    for variable in (*keep, *(one.take(rows) for one in shared.clinical)):
        dropped.pop(variable.name, None)
        if fault := screen.fault(target, variable):
            if variable in keep:
                raise DataError(f"--keep: '{variable.name}' is {fault} for '{target.name}'.")
            dropped[variable.name] = fault
            continue
        extra.append(variable)
        features[variable.name] = describe(study, variable.name)
    if len(features) == len(keep):
        why = "; ".join(f"'{name}': {reason}" for name, reason in [*dropped.items()][-3:])
        raise DataError(
            f"No candidate feature is left for '{target.name}'. Check --atlas, --include and "
            f"--exclude. {why}".strip()
        )
    return pd.concat([X, as_table(extra, len(rows))], axis=1) if extra else X, features, dropped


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
            f"{sparse} scans lack over half of the candidates, which are imputed for them."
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
