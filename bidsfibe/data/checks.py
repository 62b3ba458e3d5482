"""Refuse what cannot be evaluated, and drop the columns that cannot be used."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bidsfibe.arrays import Floats
from bidsfibe.data import screen
from bidsfibe.data.columns import AGE_AT_SCAN, count_participants
from bidsfibe.data.data import AnalysisData, Role
from bidsfibe.data.encoding import Levels
from bidsfibe.data.repeat_scans import join_families, join_repeat_scans
from bidsfibe.errors import DataError, UsageError
from bidsfibe.notes import note
from bidsfibe.phrases import counted, quoted, shortened
from bidsfibe.tables.column import Column, as_text

logger = logging.getLogger(__name__)

MIN_PARTICIPANTS = 20
MIN_CLASS = 5
MAX_CONTRAST_LEVELS = 20
_MOST_SHOWN = 20


def checked(
    data: AnalysisData, scans: np.ndarray, train_on: pd.DataFrame, folds: Any, unit: str
) -> AnalysisData:
    """Return the data to train on. `unit` is what `data.groups` keeps together, in a word."""
    if data.site:
        _refuse_ids_as_sites(data)
    data, notes = _with_repeat_scans_joined(replace(data, notes=[]), scans), data.notes
    if unit == "participant":
        data = with_families_joined(data, data.task.as_numbers(data.y))
    if train_on.shape[1] or data.contrast is not None:
        data.task.check_gaps(data.target)
    if data.contrast is not None:
        check_contrast(data.contrast)
    if train_on.shape[1]:
        data = _training_rows(data, train_on)
    _require_enough_for_folds(data, folds, unit)
    data = _without_faulty_head_size(_without_faulty_columns(data))
    return replace(data, notes=[*notes, *_notes(data), *data.notes])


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
    notes = list(data.notes)
    if outside.sum() > 0.1 * (~trains).sum():
        notes.append(note("outside_training_range", n=outside.sum(), target=data.target))
    data = data.take(np.flatnonzero(trains))
    return replace(data, others=others, train_on=list(conditions), notes=notes)


def _with_repeat_scans_joined(data: AnalysisData, scans: np.ndarray) -> AnalysisData:
    site = data.site.codes if data.site else None
    groups = join_repeat_scans(scans, data.groups, site)
    parts = np.bincount(groups[np.unique(data.units, return_index=True)[1]])
    if (parts == 1).all():
        return data
    # A note names no participant, so the log does.
    merged = np.flatnonzero(parts > 1)
    people = (data.ids[groups == code].get_level_values(0).unique()[:5] for code in merged[:20])
    shown = "; ".join(" = ".join(map(str, ids)) for ids in people)
    logger.info("%s: taken for one brain, %d in all: %s.", data.target, len(merged), shown)
    joined = note("repeat_scans", n_scans=(parts > 1)[groups].sum(), n_brains=len(merged))
    return replace(data, groups=groups, notes=[joined])


def with_families_joined(data: AnalysisData, outcome: Floats) -> AnalysisData:
    X = data.columns(Role.IMAGING).values
    groups, names = join_families(X, outcome, data.units, data.unused)
    if not names:
        return data
    notes = [*data.notes, *(note("family_column", name=name) for name in names)]
    return replace(data, groups=groups, notes=notes)


def refuse_outcome_in_other_roles(
    outcomes: pd.DataFrame,
    predictors: dict[Role, pd.DataFrame],
    site: pd.Series | None,
    groups: pd.Series | None,
) -> None:
    others: list[tuple[str, Any]] = [("site", site), ("group", groups)]
    others += [("confound", one) for _, one in predictors[Role.CONFOUND].items()]
    others += [("kept column", one) for _, one in predictors[Role.KEPT].items()]
    target, *events = (column for _, column in outcomes.items())
    events = events[:1]  # The age at entry may well be a confound too.
    _refuse_in_roles("target", target, [*others, *(("column of events", one) for one in events)])
    for column in events:
        _refuse_in_roles("event", column, others)


def _refuse_in_roles(what: str, ours: pd.Series, others: list[tuple[str, Any]]) -> None:
    for role, column in others:
        # Arithmetic on a Series keeps its name, so the values must agree too.
        if column is not None and column.name == ours.name:
            pairs = pd.DataFrame({"ours": ours.array, "theirs": column.array}).dropna()
            if np.array_equal(*(pd.factorize(pairs[side], sort=True)[0] for side in pairs)):
                raise UsageError(f"'{column.name}' is the {what}, so it cannot also be a {role}.")


def ages_given_once(
    target: Column | None, predictors: Iterable[Column], ids: pd.Index
) -> list[str]:
    """Refuse to predict one age at several visits, and note a covariate of that kind."""
    n_later = len(ids) - count_participants(ids)

    def is_stale(column: Column) -> bool:
        return bool(n_later and column.is_given_once and AGE_AT_SCAN.fullmatch(str(column.name)))

    if target and is_stale(target):
        raise DataError(
            f"'{target.name}' is given once for each participant, so it is not the age at "
            f"{counted(n_later, 'further scan')}. Give it for each session, even if it stays the "
            "same, or choose its session with --session-label."
        )
    return [note("age_given_once", column=one.name) for one in predictors if is_stale(one)]


def _refuse_ids_as_sites(data: AnalysisData) -> None:
    assert data.site
    # Results list the sites by name, so a column of ids must not pass for them.
    people = [count_participants(ids) for ids in data.ids.groupby(data.site.codes).values()]
    if 2 * people.count(1) > max(len(people), 10):
        raise DataError(
            f"--site: most values of '{data.site.column}' belong to one participant each, so it is "
            "no site. To keep related participants together, use --groups."
        )


def require_rows(target: str | None, ids: pd.Index, left_out: pd.Series) -> None:
    """Refuse too few participants to evaluate a target or, without one, to predict."""
    if target is None and ids.empty:
        raise DataError(f"Nobody can be predicted: {'; '.join(left_out.unique())}.")
    if target is not None and (count := count_participants(ids)) < MIN_PARTICIPANTS:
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
    data.task.check_strata(sizes, need, data.target, unit)


def _without_faulty_columns(data: AnalysisData) -> AnalysisData:
    names, dropped, roles = data.table.names, dict(data.dropped), data.roles.copy()
    codes, faults = data.table.as_codes(), dict[int, str]()
    for outcome, is_ordered in data.task.originals(data.y):
        faults |= screen.faults(outcome, is_ordered, codes)
    for at, fault in sorted(faults.items()):
        role = {Role.CONFOUND: "confound", Role.KEPT: "kept column"}.get(roles[at])
        if role and fault == screen.COPY:
            raise UsageError(
                f"'{names[at]}' is a copy of the target '{data.target}', so it cannot be a {role}."
            )
        if roles[at] == Role.KEPT:
            raise DataError(f"--keep: '{names[at]}' is {note(fault)} for '{data.target}'.")
        if roles[at] in (Role.IMAGING, Role.CLINICAL):
            dropped[names[at]] = note(fault)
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


def _without_faulty_head_size(data: AnalysisData) -> AnalysisData:
    """Forget a head size that is mostly missing, constant, or the target in another unit."""
    if data.head_size is None:
        return data
    column, outcomes = data.head_size[:, None], data.task.originals(data.y)
    is_faulty = any(screen.faults(y, is_ordered, column) for y, is_ordered in outcomes)
    return replace(data, head_size=None) if is_faulty else data


def _notes(data: AnalysisData) -> list[str]:
    notes: list[str] = []
    if labels := {name: label for name, label in data.class_labels.items() if label}:
        notes.append(note("class_meanings", target=data.target, labels=labels))
    if data.n_participants < len(data.y):
        notes.append(note("several_scans", n_scans=len(data.y), n_participants=data.n_participants))
    if sparse := int((np.isnan(data.X.as_codes()).mean(axis=1) > 0.5).sum()):
        notes.append(note("sparse_scans", n=sparse))
    return notes


def refuse_other_categories(table: pd.DataFrame, levels: Levels) -> None:
    """Refuse a category that training lacked, and text where training had numbers."""
    faults = []
    for name in table.columns.intersection(list(levels)):
        found = sorted(set(as_text(table[name]).dropna()))
        if not set(found) <= set(levels[name]):
            known = quoted(levels[name], _MOST_SHOWN)
            found.sort(key=levels[name].__contains__)
            faults.append(f"'{name}' holds {quoted(found, 10)}, but training had only {known}")
    for name, column in table.select_dtypes(exclude=["number", "bool"]).items():
        text = column[pd.to_numeric(column.astype(object), errors="coerce").isna()].dropna()
        if name not in levels and len(text):
            found = list(map(str, text.unique()))
            faults.append(f"'{name}' holds {quoted(found)}, but training had numbers")
    refuse_unlike_training(
        faults, "Recode these columns to match, or leave out the people with other values."
    )


def refuse_unlike_training(faults: list[str], remedy: str) -> None:
    if faults:
        lines = [shortened([f"  {fault}." for fault in faults], _MOST_SHOWN, "\n")]
        heading = "The new cohort is unlike the one that the model was trained on:"
        raise DataError("\n".join([heading, *lines, remedy]))
