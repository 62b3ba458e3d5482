"""From a user's columns to `AnalysisData`: the checks of the command line and of Python alike."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bidsfibe.arrays import Ints
from bidsfibe.data import rows, screen
from bidsfibe.data.data import AnalysisData, Role, Sites, count_participants
from bidsfibe.data.encoding import EncodedTable, encode_labels, encode_table
from bidsfibe.data.repeat_scans import join_repeat_scans
from bidsfibe.data.user_data import UserData
from bidsfibe.errors import DataError, UsageError
from bidsfibe.phrases import counted
from bidsfibe.tasks.base import Task
from bidsfibe.tasks.survival import Survival, encode_follow_up, survival_task
from bidsfibe.tasks.target import encode_target

logger = logging.getLogger(__name__)

MIN_PARTICIPANTS = 20
MIN_CLASS = 5
MAX_CONTRAST_LEVELS = 20


def prepare_data(given: UserData, folds: Any = 5) -> AnalysisData:
    """Leave out the rows and columns that cannot be used, and refuse what cannot be evaluated."""
    name = str(given.y.name)
    _refuse_target_in_other_roles(given)
    table, roles = _one_table(given)
    imaging = table.take(np.flatnonzero(roles == Role.IMAGING)).values
    kept, left_out = rows.usable_rows(_gaps(given, imaging), imaging, given.X.index)
    ids, left_out = given.X.index[kept], pd.concat([left_out, given.left_out])
    _require_participants(name, count_participants(ids), left_out)

    y, task = _target(given, kept)
    groups = None if given.groups is None else given.groups.iloc[kept]
    data = AnalysisData(
        ids=ids,
        target=name,
        task=task,
        y=y,
        table=table.take_rows(kept),
        roles=roles,
        site=None if given.site is None else _sites(given.site.iloc[kept]),
        groups=rows.related_rows(ids, groups),
        harmonize=given.harmonize,
        adapt=None
        if given.adapt is None
        else given.adapt.iloc[kept].to_numpy(bool, na_value=False),
        demographics=pd.DataFrame(given.demographics, given.X.index).iloc[kept],
        class_labels=dict(given.class_labels),
        features=dict(given.features),
        left_out=left_out,
        dropped=dict(given.dropped),
        outcome=given.outcome,
        change=given.change,
        contrast=None if given.contrast is None else given.contrast.iloc[kept],
    )
    data = _with_repeat_scans_joined(data)
    if (given.train_on is not None or given.contrast is not None) and not task.is_additive:
        raise UsageError(
            f"--train-on and --contrast need a continuous target, and '{name}' is none."
        )
    if data.contrast is not None:
        check_contrast(data.contrast)
    if given.train_on is not None:
        data = _training_rows(data, given.train_on.iloc[kept])
    _require_enough_for_folds(data, folds, "participant" if groups is None else "group")
    data = _without_faulty_columns(data)
    return replace(data, notes=[*given.notes, *_notes(data), *data.notes])


def check_contrast(values: pd.Series) -> None:
    count = values.nunique()
    if count < 2 or (count > MAX_CONTRAST_LEVELS and not pd.api.types.is_numeric_dtype(values)):
        raise DataError(
            f"--contrast needs numbers or 2 to {MAX_CONTRAST_LEVELS} groups, but '{values.name}' "
            f"has {counted(count, 'value')} in the rows that are analysed."
        )


def _training_rows(data: AnalysisData, conditions: pd.DataFrame) -> AnalysisData:
    """Set aside the rows that are predicted, but neither trained on nor scored."""
    trains = conditions.all(axis=1).to_numpy()
    if (count := count_participants(data.ids[trains])) < MIN_PARTICIPANTS:
        raise DataError(
            f"--train-on leaves {counted(count, 'participant')} to train on, where a nested "
            f"evaluation needs at least {MIN_PARTICIPANTS}."
        )
    if not np.ptp(data.y[trains]):
        raise DataError(f"'{data.target}' is constant in the rows of --train-on.")
    others = None if trains.all() else data.take(np.flatnonzero(~trains))
    outside = (data.y < data.y[trains].min()) | (data.y > data.y[trains].max())
    note = (
        f"In {counted(outside.sum(), 'scan')}, '{data.target}' lies outside its range in the "
        "training rows. Their gaps hold only if the brain's trend goes on as a straight line."
    )
    notes = data.notes + [note] * bool(outside.sum() > 0.1 * (~trains).sum())
    data = data.take(np.flatnonzero(trains))
    return replace(data, others=others, train_on=list(conditions), notes=notes)


def _with_repeat_scans_joined(data: AnalysisData) -> AnalysisData:
    site = data.site.codes if data.site else None
    groups = join_repeat_scans(data.columns(Role.IMAGING).values, data.groups, site)
    parts = np.bincount(groups[np.unique(data.units, return_index=True)[1]])
    if (parts == 1).all():
        return data
    # A note names no participant, so the log does.
    brains = [
        data.ids[groups == code].get_level_values(0) for code in np.flatnonzero(parts > 1)[:20]
    ]
    shown = "; ".join(" = ".join(map(str, ids.unique()[:5])) for ids in brains)
    logger.info(
        "%s: taken for one brain: %s%s.",
        data.target,
        shown,
        " and more" * int((parts > 1).sum() > 20),
    )
    note = (
        f"{(parts > 1)[groups].sum():,} scans under different ids are so alike that they are taken "
        f"for {counted((parts > 1).sum(), 'brain')}, scanned again or copied. The scans of each "
        "stay together in every split and shuffle."
    )
    return replace(data, groups=groups, notes=[note])


def _target(given: UserData, kept: Ints) -> tuple[np.ndarray, Task]:
    if given.event is None:
        if given.task == Survival.name or given.horizon is not None:
            raise UsageError("A time to event needs --event, the column that is 0 where censored.")
        y = given.y.iloc[kept]
        return encode_target(y, given.task, given.positive_class, given.class_labels)
    if given.task not in (None, Survival.name):
        raise UsageError(f"--event makes the task survival, so leave out --task {given.task}.")
    times = encode_follow_up(given.y, given.event, given.positive_class)[kept]
    return times, survival_task(times, str(given.event.name), given.positive_class, given.horizon)


def _refuse_target_in_other_roles(given: UserData) -> None:
    others = [("confound", column) for _, column in given.confounds.items()]
    others += [("kept column", given.X[name]) for name in given.keep]
    others += [("site", given.site), ("group", given.groups)]
    _refuse_in_roles("target", given.y, [*others, ("column of events", given.event)])
    if given.event is not None:
        _refuse_in_roles("event", given.event, others)


def _refuse_in_roles(what: str, ours: pd.Series, others: list[tuple[str, Any]]) -> None:
    for role, column in others:
        # Arithmetic on a Series keeps its name, so the values must agree too.
        if column is not None and column.name == ours.name:
            pairs = pd.DataFrame({"ours": ours.array, "theirs": column.array}).dropna()
            if np.array_equal(*(pd.factorize(pairs[side], sort=True)[0] for side in pairs)):
                raise UsageError(f"'{column.name}' is the {what}, so it cannot also be a {role}.")


def _one_table(given: UserData) -> tuple[EncodedTable, np.ndarray]:
    """Return all columns in the order of their roles, and those roles."""
    X, needs_baseline = given.X, not len(given.keep) and not given.confounds.shape[1]
    clinical = [name for name in given.clinical if name not in given.keep]
    others = [*given.keep, *clinical]
    parts = {
        Role.IMAGING: X.drop(columns=others) if others else X,
        Role.KEPT: X[list(given.keep)],
        Role.CLINICAL: X[clinical],
        Role.CONFOUND: given.confounds,
    }
    if needs_baseline and given.covariates is not None:
        parts[Role.COVARIATE] = given.covariates
    roles = np.repeat(list(parts), [part.shape[1] for part in parts.values()])
    return EncodedTable.side_by_side([encode_table(part) for part in parts.values()]), roles


def _gaps(given: UserData, imaging: np.ndarray) -> dict[str, np.ndarray]:
    """Mark the rows that lack something, under the reason for leaving them out."""
    gaps = rows.unmet(given.where)
    gaps[f"no value for '{given.outcome or given.y.name}'"] = given.y.isna().to_numpy()
    gaps |= rows.missing_values(given.confounds, given.site, given.groups)
    wanted = ~np.any(list(gaps.values()), axis=0)
    # Imputed, such a column would be weaker than it is, and the brain would seem to add to it.
    for name in (*given.keep, *given.clinical):
        missing = given.X[name].isna().to_numpy()
        if 2 * (missing & wanted).sum() <= wanted.sum():  # else it is dropped as mostly empty
            gaps[f"no value for the clinical column '{name}'"] = missing
    if given.event is not None:
        gaps[f"no value for '{given.event.name}'"] = given.event.isna().to_numpy()
    if imaging.size:
        gaps["no value for any candidate"] = np.isnan(imaging).all(axis=1)
    return gaps


def _sites(site: pd.Series) -> Sites:
    codes, names = encode_labels(site, "site")
    # Results list the sites by name, so a column of ids must not pass for them.
    people = [count_participants(ids) for ids in site.index.groupby(codes).values()]
    if 2 * people.count(1) > max(len(people), 10):
        raise DataError(
            f"--site: most values of '{site.name}' belong to one participant each, so it is no "
            "site. To keep related participants together, use --groups."
        )
    return Sites(str(site.name), names, codes)


def _require_participants(target: str, count: int, left_out: pd.Series) -> None:
    if count < MIN_PARTICIPANTS:
        why = "; ".join(f"{reason} ({n})" for reason, n in left_out.value_counts().items())
        raise DataError(
            f"Too few participants for '{target}': {count}, where a nested evaluation needs "
            f"at least {MIN_PARTICIPANTS}." + (f" Left out: {why}." if why else "")
        )


def _require_enough_for_folds(data: AnalysisData, folds: Any, unit: str) -> None:
    need = max(MIN_CLASS, folds if isinstance(folds, int) else 0)
    if (n_units := len(np.unique(data.units))) < need:
        raise DataError(
            f"'{data.target}' is known for {counted(n_units, unit)}, where nested folds need "
            f"{need}. To leave out one of a few sites at a time, use --site COLUMN --folds site."
        )
    sizes = pd.Series(data.units).groupby(data.task.strata(data.y)).nunique()
    small = {name: sizes[at] for at, name in enumerate(data.task.classes) if sizes[at] < need}
    if small:
        shown = ", ".join(f"'{name}' has {size}" for name, size in list(small.items())[:5])
        raise DataError(
            f"Each class of '{data.target}' needs at least {need} {unit}s, one for every fold, "
            f"but {shown}{' and so on' * (len(small) > 5)}. Merge such classes, or set them to n/a "
            "to leave them out. For a score, use --task regression."
        )


def _without_faulty_columns(data: AnalysisData) -> AnalysisData:
    names, dropped, roles = data.table.names, dict(data.dropped), data.roles.copy()
    outcomes = [data.y] if data.task.classes else data.task.observed_table(data.y).to_numpy(float).T
    codes, faults = data.table.as_codes(), dict[int, str]()
    for outcome in outcomes:  # A time and its event each have copies of their own.
        faults |= screen.faults(outcome, not data.task.classes, codes)
    confounds = data.names(Role.CONFOUND)
    for at in np.flatnonzero(roles == Role.IMAGING).tolist() if confounds else ():
        if names[at] in confounds:
            faults[at] = "is a confound"
    for at, fault in sorted(faults.items()):
        role = {Role.CONFOUND: "confound", Role.KEPT: "kept column"}.get(roles[at])
        if role and fault == screen.COPY:
            raise UsageError(
                f"'{names[at]}' is a copy of the target '{data.target}', so it cannot be a {role}."
            )
        if roles[at] == Role.KEPT:
            raise DataError(f"--keep: '{names[at]}' is {fault} for '{data.target}'.")
        if roles[at] in (Role.IMAGING, Role.CLINICAL):
            dropped[names[at]] = fault
        if roles[at] != Role.CONFOUND:
            roles[at] = Role.UNUSED
    if not np.isin(roles, (Role.IMAGING, Role.CLINICAL)).any():
        why = "; ".join(f"'{name}': {reason}" for name, reason in [*dropped.items()][-3:])
        raise DataError(
            f"No candidate feature is left for '{data.target}'. Check --atlas, --include and "
            f"--exclude. {why}".strip()
        )
    used = np.flatnonzero(roles != Role.UNUSED)
    others = data.others and replace(
        data.others, table=data.others.table.take(used), roles=roles[used]
    )
    return replace(
        data, table=data.table.take(used), roles=roles[used], dropped=dropped, others=others
    )


def _notes(data: AnalysisData) -> list[str]:
    notes = []
    if meanings := [f"{name} is {label}" for name, label in data.class_labels.items() if label]:
        notes.append(f"In '{data.target}', {'; '.join(meanings)}.")
    if data.n_participants < len(data.y):
        notes.append(
            f"{len(data.y)} scans are from {data.n_participants} participants. A participant's "
            "sessions stay together in every split."
        )
    if sparse := int((np.isnan(data.X.as_codes()).mean(axis=1) > 0.5).sum()):
        notes.append(
            f"In {counted(sparse, 'scan')}, over half of the candidates are missing, and imputed."
        )
    return notes
