"""Turn a study and the options into one `AnalysisData` for each target."""

import logging
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from bidsfibe.arrays import Ints
from bidsfibe.data.change import with_change
from bidsfibe.data.checks import prepare_data
from bidsfibe.data.conditions import parse_conditions
from bidsfibe.data.data import AnalysisData
from bidsfibe.data.user_data import UserData
from bidsfibe.errors import DataError, UsageError
from bidsfibe.features import GLOBAL, HEAD_SIZE, NOT_APPLICABLE, Feature
from bidsfibe.phrases import quoted
from bidsfibe.settings import Settings
from bidsfibe.study.candidates import DEFAULT_TARGETS, choose_candidates
from bidsfibe.study.columns.variable import Variable
from bidsfibe.study.conditions import conditions_met, rows_meeting
from bidsfibe.study.predictors import (
    as_labels,
    as_table,
    demographics,
    read_predictors,
    row_ids,
    unnamed_site,
    without_features,
)
from bidsfibe.study.review import stop_on_doubts
from bidsfibe.study.study import Study
from bidsfibe.study.targets import outcome, visits
from bidsfibe.tasks.survival import Survival
from bidsfibe.tasks.target import find_class

logger = logging.getLogger(__name__)

_NO_UNITS = ("score", "scale", "arbitrary", "a.u.", "unitless")  # as sidecars put it
CLINICAL = "clinical"
"""The source of the --clinical and --keep columns."""


def build_analyses(study: Study, settings: Settings) -> list[AnalysisData]:
    """What was chosen for all targets is added to `study.notes`."""
    conditions = parse_conditions([*settings.where, *settings.train_on, *settings.adapt_on])
    named = [settings.contrast, settings.event, *(condition.column for condition in conditions)]
    stop_on_doubts(study, settings, filter(None, named))
    if settings.event and len(settings.target) != 1:
        raise UsageError("--event needs one --target: the time to the event or the last visit.")
    found = [study.require(name, "--target") for name in settings.target]
    targets = list({target.name: target for target in found}.values())
    shared, notes = _shared_columns(study, settings, [target.name for target in targets])

    def build(target: Variable) -> AnalysisData:
        asked = settings.positive_class
        given = replace(
            shared,
            y=outcome(target, Survival.name if settings.event else settings.task, shared.X.index),
            positive_class=asked and find_class(asked, target.labels.categories, target.meanings),
            class_labels=target.meanings,
        )
        if settings.event:  # Then the positive class is a value of that column.
            given = replace(given, positive_class=asked, class_labels={})
        if settings.change:
            given = with_change(given, visits(study, target.name, settings))
        data = prepare_data(given, settings.folds)
        read = dict.fromkeys([*target.notes, *notes])
        unit = None if str(target.unit).lower() in _NO_UNITS else target.unit
        return replace(data, unit=unit, notes=[*read, *data.notes])

    analyses = list(map(build, targets)) or _build_defaults(study, build)
    _check_positive_class(analyses, None if settings.event else settings.positive_class)
    return analyses


def _build_defaults(study: Study, build: Callable[[Variable], AnalysisData]) -> list[AnalysisData]:
    analyses, errors = [], []
    for name in DEFAULT_TARGETS:
        try:
            if target := study.find(name):
                analyses.append(build(target))
        except (DataError, UsageError) as error:
            errors.append(error)
            logger.warning("Skipping the target '%s'. %s", name, error)
            # The error may name a participant, which a note must not.
            study.notes.append(f"'{name}' could not be used as a target; the log says why.")
    if errors and not analyses:
        raise errors[0]
    if not analyses:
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
    chosen = ", ".join(data.target for data in analyses)
    study.notes.append(f"No --target was given, so the targets are: {chosen}.")
    return analyses


def _shared_columns(
    study: Study, settings: Settings, targets: list[str]
) -> tuple[UserData, list[str]]:
    """Return all but the target, and the notes on how those columns were read."""
    ids = row_ids(study)
    confounds = read_predictors(study, settings.confounds, "--confounds")
    site = study.require(settings.site, "--site") if settings.site else None
    groups = study.require(settings.groups, "--groups") if settings.groups else study.family
    event = study.require(settings.event, "--event") if settings.event else None
    keep = read_predictors(study, settings.keep, "--keep")
    clinical = read_predictors(study, settings.clinical, "--clinical")
    others = as_table([*keep, *clinical], ids)
    site = site or unnamed_site(study, [*targets, *(one.name for one in confounds), *others])

    roles = dict.fromkeys(targets, "target") | {one.name: "confound" for one in confounds}
    contrast = study.require(settings.contrast, "--contrast") if settings.contrast else None
    labels = {"site": site, "group": groups, "target": event, "contrast": contrast}
    roles |= {one.name: role for role, one in labels.items() if one}
    columns, dropped = _candidates(study, settings, roles | dict.fromkeys(others, CLINICAL))
    imaging = _measures(study, columns, ids)
    features = {one.name: one for one in (study.measures.features[at] for at in columns)}
    given = UserData(
        X=pd.concat([imaging, others], axis=1) if others.shape[1] else imaging,
        y=pd.Series(index=ids),
        confounds=as_table(confounds, ids),
        covariates=_whole_brain_measures(study, ids),
        site=as_labels(site, ids),
        groups=as_labels(groups, ids),
        harmonize=settings.harmonize and bool(settings.site or not site),
        adapt=rows_meeting(study, settings.adapt_on, "--adapt-on"),
        demographics=demographics(study, ids),
        event=as_labels(event, ids),
        horizon=settings.horizon,
        where=conditions_met(study, settings.where, "--where"),
        train_on=conditions_met(study, settings.train_on, "--train-on"),
        contrast=contrast and contrast.as_predictor().set_axis(ids),
        keep=[variable.name for variable in keep],
        clinical=[variable.name for variable in clinical],
        task=settings.task,
        features=features
        | {one.name: _describe(study, one) for one in (*confounds, *keep, *clinical)},
        left_out=without_features(study),
        dropped={name: why for name, why in dropped.items() if name not in others},
    )
    used = [*confounds, *filter(None, labels.values()), *keep, *clinical]
    return given, [note for variable in used for note in variable.notes]


def _candidates(
    study: Study, settings: Settings, roles: dict[str, str]
) -> tuple[Ints, dict[str, str]]:
    """Return the measures that are candidates, and why each of the others is none."""
    measures = study.measures
    chosen, held_back, notes = choose_candidates(measures.features, settings)
    study.notes.extend(notes)
    dropped = study.not_measures | held_back
    for name, role in roles.items():
        for column in study.columns_of(name):
            chosen[column] = False
            dropped[measures.features[column].name] = f"is a {role}"
    for name, fault in measures.faults.items():
        if any(chosen[column] for column in study.columns_of(name)):
            raise DataError(f"{fault} To do without the column, use --exclude.")
    dropped = {name: why for name, why in dropped.items() if why != f"is a {CLINICAL}"}
    return np.flatnonzero(chosen), dropped


def _measures(study: Study, columns: Ints, ids: pd.Index) -> pd.DataFrame:
    values = study.measures.values  # which keeps each column in one piece
    values = values if len(columns) == values.shape[1] else values.T[columns].T
    names = [study.measures.features[column].name for column in columns]
    return pd.DataFrame(values, ids, names, copy=False)


def _describe(study: Study, variable: Variable) -> Feature:
    """A brain measure stays one when it is kept, so that it keeps its place on the maps."""
    name = variable.name
    for column in study.columns_of(name):
        feature = study.measures.features[column]
        if feature.name == name and feature.atlas != NOT_APPLICABLE:
            return feature
    return Feature(name, CLINICAL, unit=variable.unit or NOT_APPLICABLE)


def _whole_brain_measures(study: Study, ids: pd.Index) -> pd.DataFrame:
    totals = np.flatnonzero([feature.atlas == GLOBAL for feature in study.measures.features])
    table = _measures(study, totals, ids)
    if study.columns_of(HEAD_SIZE):
        return table
    try:
        head = study.find(HEAD_SIZE)
    except (DataError, UsageError):  # nobody asked for it, so its faults must not stop the run
        return table
    return table.assign(**{HEAD_SIZE: head.numbers}) if head and head.numbers is not None else table


def _check_positive_class(analyses: list[AnalysisData], asked: str | None) -> None:
    binary = [data for data in analyses if data.task.n_classes == 2]
    if asked and not any(find_class(asked, one.task.classes, one.class_labels) for one in binary):
        classes = quoted([str(name) for data in binary for name in data.task.classes])
        raise UsageError(
            f"--positive-class '{asked}' is not a class of a two-class target."
            + (f" The classes are {classes}." if binary else "")
        )
