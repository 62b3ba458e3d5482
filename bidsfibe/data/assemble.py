"""Gather one target's columns: the one path of the command, `evaluate`, --apply and `predict`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import Any, Protocol

import numpy as np
import pandas as pd

from bidsfibe.arrays import Bools
from bidsfibe.data import checks, columns, rows
from bidsfibe.data.change import ChangeDesign, Visits, follow_up, given_confounds
from bidsfibe.data.columns import Columns, as_labels, as_table, read_predictors
from bidsfibe.data.conditions import blank_cells, conditions_met
from bidsfibe.data.data import AnalysisData, Role, Sites
from bidsfibe.data.encoding import EncodedTable, Levels, encode_labels, encode_table
from bidsfibe.errors import DataError
from bidsfibe.features import CLINICAL, GLOBAL, HEAD_SIZE, NOT_APPLICABLE, Feature
from bidsfibe.notes import note
from bidsfibe.phrases import quoted
from bidsfibe.settings import Question
from bidsfibe.tables.column import Column
from bidsfibe.tasks.base import Task
from bidsfibe.tasks.target import asked_task, inferred_task, likely_task

_OPTIONS = {Role.KEPT: "--keep", Role.CLINICAL: "--clinical", Role.CONFOUND: "--confounds"}
_NO_UNITS = ("score", "scale", "arbitrary", "a.u.", "unitless")  # as sidecars put it
FEW_FEATURES = 0.1
"""The largest share of its brain measures that a saved model may do without."""

Predictors = dict[Role, list[Column]]


class Trained(Protocol):
    """What a saved model settles for a new cohort."""

    @property
    def target(self) -> str: ...
    @property
    def task(self) -> Task: ...
    @property
    def features(self) -> list[Feature]: ...
    @property
    def levels(self) -> Levels: ...
    @property
    def confounds(self) -> list[str]: ...
    @property
    def site(self) -> str | None: ...

    @property
    def sites(self) -> list[str]: ...
    @property
    def change(self) -> ChangeDesign | None: ...
    @property
    def identifying_columns(self) -> list[str]:
        """The measures by which it recognises its training scans. A cohort may lack them."""


def assemble(
    source: Columns, target: str | None, question: Question, like: Trained | None = None
) -> AnalysisData:
    """Return the rows and columns that can be used, and refuse what cannot be analysed.

    A new cohort is laid out `like` a saved model's training data, and need have no outcome.
    """
    ids = source.ids
    task = like.task.in_new_cohort(question) if like else asked_task(question)
    observed = _target(source, target, like)
    visits = Visits.of(source, target, question) if question.change and target else None
    predictors = _predictors(source, question, like, _earlier(source, like, visits, observed))
    labels = _labels(source, question, like, observed, predictors)
    site, groups = as_labels(labels.get("site"), ids), as_labels(labels.get("group"), ids)
    where = conditions_met(source, question.where, "--where")
    train_on = conditions_met(source, question.train_on, "--train-on")
    extra = _other_outcomes(source, task, observed)
    head = _head_size(source, observed)

    if like:
        (imaging, totals), dropped = _measures_like(source, like), dict[Any, str]()
    else:
        roles = _roles_of_named(observed, extra, predictors, labels)
        imaging, totals, dropped = _candidates(source, head, roles)
    change = like.change if like else None
    if visits:
        change = change or _change_design(visits, question, imaging, predictors)
        observed, imaging = visits.outcome(change), visits.features(change, imaging)
        if change.change_of != "outcome":
            totals = visits.features(change, totals) if like else totals.iloc[:, :0]
            where = pd.concat([where, visits.later_conditions(where, site)], axis=1)
        if change.is_difference and not like:
            adapt_on = conditions_met(source, question.adapt_on, "--adapt-on")
            visits.refuse_conditions_on_earlier(pd.concat([where, train_on, adapt_on], axis=1))
            _refuse_earlier_in_roles(visits, predictors, labels)
            imaging, predictors, copies = _without_earlier(visits, imaging, predictors)
            dropped |= dict.fromkeys(copies, note("earlier_copy", session=visits.first))
            task = task or asked_task(Question(task="regression"))
        if change.earlier and not like:
            predictors = _with_earlier(predictors, visits, change.earlier)
    elif change and not question.adapt_on:
        observed = None  # The outcome is still to come.
    predictors[Role.CONFOUND] += follow_up(change, visits, ids, is_new=like is not None)

    reader = likely_task(observed) if observed and not task else task
    outcomes = _outcomes(reader, {"--target": observed} | extra, ids)
    target_label = source.column_labels([str(target)]).get(str(target), str(target))
    words = visits.outcome_words(change, target_label) if visits and change else ""
    tables = {role: as_table(own, ids) for role, own in predictors.items()}
    blanks = blank_cells(source, question.where, "--where")
    gaps = rows.unmet(where, blanks)
    wanted = visits.is_first if visits else np.ones(len(ids), dtype=bool)
    if like:
        gaps |= rows.gaps_in_new_cohort(imaging, tables[Role.CONFOUND], site, groups)
    else:
        checks.refuse_outcome_in_other_roles(outcomes, tables, site, groups)
        gaps = rows.gaps_in_training(gaps, wanted, outcomes, words, imaging, tables, site, groups)
    kept, left_out = rows.leave_out(gaps, ids, wanted)
    left_out = pd.concat([left_out, source.left_out])
    checks.require_rows(None if like else str(target), ids[kept], left_out)

    meanings = observed.meanings if observed and not extra else {}
    task = task or inferred_task(outcomes.iloc[kept, 0])
    remarks = checks.ages_given_once(observed, chain(*predictors.values()), ids[kept])
    if observed:
        remarks += task.reviewed(outcomes.iloc[kept], lambda: columns.ages(source, kept))
    task = task if like else task.fitted(outcomes.iloc[kept], question, meanings)
    y = task.encode(outcomes)[kept] if observed else np.full(len(kept), np.nan)
    table, roles_of_columns = _one_table(imaging, totals, tables, like)
    named = [*chain(*predictors.values()), *labels.values()]
    contrast = labels.get("contrast")
    demographics = columns.demographics(source)
    used = [str(target), *table.names, *(one.name for one in (*named, *extra.values()))]
    notes = _notes([observed, *named, *extra.values()], visits, change)
    if empty := [name for name, marks in blanks.items() if marks[wanted].any()]:
        notes.append(note("blank_cells", columns=empty))
    if not like:
        compared = [visits.earlier if visits else observed, *extra.values(), contrast]
        notes += rows.unlike_those_kept(
            source, [*filter(None, compared)], kept, wanted, question.where
        )
    data = AnalysisData(
        ids=ids[kept],
        target=str(target),
        task=task,
        y=y if like else task.as_known(y),
        table=table.take_rows(kept),
        roles=roles_of_columns,
        site=None if site is None else _sites(site.iloc[kept]),
        groups=rows.related_rows(ids[kept], None if groups is None else groups.iloc[kept]),
        harmonize=question.harmonize,
        adapt=_all_met(source, question.adapt_on, "--adapt-on", kept),
        contrast=contrast and contrast.as_predictor().set_axis(ids).iloc[kept],
        contrast_labels=dict(contrast.meanings) if contrast else {},
        outcome=words,
        change=change,
        head_size=None if head is None or head.numbers is None else head.numbers[kept],
        observed=outcomes.iloc[kept, 0] if like and observed else None,
        demographics=demographics.iloc[kept],
        unit=observed.unit if observed and str(observed.unit).lower() not in _NO_UNITS else None,
        column_labels=source.column_labels([*used, *demographics]),
        unused=source.unused.without(used).take(kept) if observed else columns.Unused.none(),
        class_labels=dict(meanings),
        features=_descriptions(source, imaging, predictors, like),
        left_out=left_out,
        dropped=dropped,
        notes=[*notes, *remarks],
    )
    if like and groups is None:
        data = checks.with_families_joined(data, np.empty((len(kept), 0)))
    unit = "participant" if groups is None else "group"
    if like:
        return data
    scans = source.measures.values[np.ix_(kept, source.measures.describes_scan)]
    return checks.checked(data, scans, train_on.iloc[kept], question.folds, unit)


def is_clinical(feature: Feature, levels: Levels) -> bool:
    """Say whether a model's feature is read as a column of its own, and not among the measures."""
    return feature.source == CLINICAL or feature.name in levels


def _target(source: Columns, name: str | None, like: Trained | None) -> Column | None:
    if name is None or (like and source.find(name) is None):
        return None
    return source.require(name, "--target")


def _head_size(source: Columns, target: Column | None) -> Column | None:
    head = columns.unasked(source, HEAD_SIZE)
    if head is None or head.numbers is None:
        return None
    if target is None or target.numbers is None:
        return head
    # Under --change, no later check could tell that this is the target's earlier value.
    return None if np.array_equal(head.numbers, target.numbers, equal_nan=True) else head


def _earlier(
    source: Columns, like: Trained | None, visits: Visits | None, target: Column | None
) -> Column | None:
    """Return the target's earlier value, if a model of change reads it."""
    if not (like and like.change and like.change.earlier) or source.has(like.change.earlier):
        return None
    return visits.earlier if visits else target or source.find(like.target)


def _other_outcomes(source: Columns, task: Task | None, target: Column | None) -> dict[str, Column]:
    """Return the outcome's columns beside the target, such as the events, by their option."""
    names = list(task.columns(target.name).items())[1:] if task and target else []
    return {option: source.require(name, option) for option, name in names}


def _outcomes(task: Task | None, found: Mapping[str, Column | None], ids: pd.Index) -> pd.DataFrame:
    series = [
        pd.Series(task.read(option, column), ids, name=column.name)
        for option, column in found.items()
        if task and column
    ]
    return pd.concat([pd.DataFrame(index=ids), *series], axis=1)


def _predictors(
    source: Columns, question: Question, like: Trained | None, earlier: Column | None
) -> Predictors:
    asked = {
        Role.KEPT: question.keep,
        Role.CLINICAL: question.clinical,
        Role.CONFOUND: question.confounds,
    }
    if like:
        needed = [*question.clinical, *given_confounds(like.confounds)]
        earlier_name = like.change.earlier if like.change and earlier else None
        if absent := [name for name in needed if name != earlier_name and not source.has(name)]:
            raise DataError(
                f"The model needs the columns {quoted(absent, 20)}, which no table has."
            )
        return {
            role: _as_trained(source, names, _OPTIONS[role], like, earlier)
            for role, names in asked.items()
        }
    found = {role: read_predictors(source, names, _OPTIONS[role]) for role, names in asked.items()}
    kept = {column.name for column in found[Role.KEPT]}
    return found | {Role.CLINICAL: [one for one in found[Role.CLINICAL] if one.name not in kept]}


def _as_trained(
    source: Columns, names: tuple[str, ...], option: str, like: Trained, earlier: Column | None
) -> list[Column]:
    """Read each column under the model's name, and as the kind that the model knows."""
    found = []
    for name in names:
        if like.change and name == like.change.earlier and earlier:
            column = earlier
        else:
            [column] = read_predictors(source, [name], option)
        if name in like.levels:
            column = columns.respelled(column, like.levels[name])
        elif column.numbers is not None:
            column = replace(column, categorical=False)
        found.append(replace(column, name=name))
    return found


def _labels(
    source: Columns,
    question: Question,
    like: Trained | None,
    target: Column | None,
    predictors: Predictors,
) -> dict[str, Column]:
    """Return the columns that say which site, group and level of the contrast a row has."""

    def named(name: str | None, option: str) -> Column | None:
        return None if name is None else source.require(name, option)

    # A new cohort without the model's column of sites is a new site.
    is_absent = like and like.site and question.site == like.site and not source.has(like.site)
    site = None if is_absent else named(question.site, "--site")
    if site is None:
        taken = [one.name for one in (target, *chain(*predictors.values())) if one]
        site = columns.unnamed_site(source, taken)
    if like and site:
        site = columns.respelled(site, like.sites)
    found = {
        "site": site,
        "group": named(question.groups, "--groups") or source.family,
        "contrast": named(question.contrast, "--contrast"),
    }
    return {role: column for role, column in found.items() if column}


def _roles_of_named(
    target: Column | None,
    extra: dict[str, Column],
    predictors: Predictors,
    labels: dict[str, Column],
) -> list[tuple[Column, str | None]]:
    """Give each named column its reason to be no imaging candidate, or None if it stays one."""
    return [
        *((one, "target") for one in (target, *extra.values()) if one),
        *((one, "confound") for one in predictors[Role.CONFOUND]),
        *((one, role) for role, one in labels.items()),
        *((one, None) for one in (*predictors[Role.KEPT], *predictors[Role.CLINICAL])),
    ]


def _candidates(
    source: Columns, head: Column | None, named: list[tuple[Column, str | None]]
) -> tuple[pd.DataFrame, pd.DataFrame, dict[Any, str]]:
    """Return the imaging candidates, the whole-brain measures, and why others are neither."""
    measures, ids = source.measures, source.ids
    chosen, dropped = measures.is_candidate.copy(), dict(measures.held_back)
    for column, role in named:
        chosen[list(column.positions)] = False
        for name in (measures.names[at] for at in column.positions):
            dropped[name] = note("has_role", role=role)
        if role is None:
            for name in (column.name, *(measures.names[at] for at in column.positions)):
                dropped.pop(name, None)
    for name, fault in measures.faults.items():
        if chosen[measures.names.index(name)]:
            raise DataError(f"{fault} To do without the column, use --exclude.")

    is_total = [feature.atlas == GLOBAL for feature in measures.features]
    totals = measures.table(np.flatnonzero(is_total), ids)
    if head and not any(is_total[at] for at in head.positions):
        totals[HEAD_SIZE] = head.numbers
    return measures.table(np.flatnonzero(chosen), ids), totals, dropped


def _measures_like(source: Columns, like: Trained) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the model's brain measures under its names, and any others that identify a scan."""
    wanted = [one for one in like.features if not is_clinical(one, like.levels)]
    measures, positions = source.measures, {one.name: source.position_of(one) for one in wanted}
    for at in positions.values():
        if at is not None and measures.names[at] in measures.faults:
            raise DataError(measures.faults[measures.names[at]])
    # Features such as `b` and `B` must not both be read from one column.
    uses = Counter(positions.values())
    absent = [
        name
        for name, at in positions.items()
        if at is None or (uses[at] > 1 and measures.names[at] != name)
    ]
    # The model judges whether it can do without a few.
    if len(absent) > FEW_FEATURES * len(wanted) or any(positions[n] is not None for n in absent):
        raise DataError(
            f"The new cohort lacks {len(absent)} of the model's features: {quoted(absent, 20)}. "
            "Give it the same derivatives, tables and --atlas as the study that made the model."
        )
    others = {
        name: at
        for name in like.identifying_columns
        if name not in positions and (at := source.position_of(Feature(name))) is not None
    }
    imaging, identifying = (
        measures.table(np.array(list(found.values()), np.intp), source.ids).set_axis(
            list(found), axis=1
        )
        for found in ({n: at for n, at in positions.items() if at is not None}, others)
    )
    return imaging.reindex(columns=list(positions)), identifying


def _change_design(
    visits: Visits, question: Question, imaging: pd.DataFrame, predictors: Predictors
) -> ChangeDesign:
    if visits.later is None:
        raise DataError("--change: no table of outcomes has the target's column.")
    names = [one.name for one in chain(*predictors.values())]
    design = visits.design(question.change_of, imaging, names)
    if design.change_of == "outcome":
        return design
    unchanged = (one.name for one in (*predictors[Role.KEPT], *predictors[Role.CLINICAL]))
    return replace(design, unchanged=sorted(map(str, unchanged)))


def _with_earlier(predictors: Predictors, visits: Visits, name: str) -> Predictors:
    """Where an option names the target, put its value at the first session."""
    assert visits.earlier
    earlier = replace(visits.earlier, name=name)
    return {
        role: [earlier if one.name == visits.earlier.name else one for one in own]
        for role, own in predictors.items()
    }


def _refuse_earlier_in_roles(
    visits: Visits, predictors: Predictors, labels: dict[str, Column]
) -> None:
    named = {_OPTIONS[role]: predictors[role] for role in (Role.KEPT, Role.CONFOUND)}
    options = {"site": "--site", "group": "--groups", "contrast": "--contrast"}
    visits.refuse_copies_of_earlier(named | {options[role]: [one] for role, one in labels.items()})


def _without_earlier(
    visits: Visits, imaging: pd.DataFrame, predictors: Predictors
) -> tuple[pd.DataFrame, Predictors, list[Any]]:
    """Drop the candidates that are copies of the target's earlier value, and list them."""
    assert visits.earlier
    clinical = as_table(predictors[Role.CLINICAL], visits.ids)
    copies = visits.copies_of_earlier(pd.concat([imaging, clinical], axis=1))
    others = [one for one in predictors[Role.CLINICAL] if one.name not in copies]
    return (
        imaging.drop(columns=copies, errors="ignore"),
        predictors | {Role.CLINICAL: others},
        copies,
    )


def _one_table(
    imaging: pd.DataFrame,
    totals: pd.DataFrame,
    predictors: dict[Role, pd.DataFrame],
    like: Trained | None,
) -> tuple[EncodedTable, np.ndarray]:
    """Return all columns in the order of their roles, and those roles."""
    parts = {Role.IMAGING: imaging, **predictors}
    if like or not (predictors[Role.KEPT].shape[1] or predictors[Role.CONFOUND].shape[1]):
        parts[Role.COVARIATE] = totals
    if like:
        names = [one.name for one in like.features] + like.confounds
        for part in predictors.values():
            checks.refuse_other_categories(part[part.columns.intersection(names)], like.levels)
    encoded = [encode_table(part, like.levels if like else {}) for part in parts.values()]
    roles = np.repeat(list(parts), [part.shape[1] for part in parts.values()])
    return EncodedTable.side_by_side(encoded), roles


def _sites(site: pd.Series) -> Sites:
    codes, names = encode_labels(site, "site")
    return Sites(str(site.name), names, codes)


def _all_met(
    source: Columns, texts: tuple[str, ...], option: str, kept: np.ndarray
) -> Bools | None:
    if not texts:
        return None
    return conditions_met(source, texts, option).all(axis=1).to_numpy()[kept]


def _descriptions(
    source: Columns, imaging: pd.DataFrame, predictors: Predictors, like: Trained | None
) -> dict[Any, Feature]:
    """Describe each column. A brain measure stays one when kept, for its place on the maps."""
    measures = source.measures
    if like:
        positions = {
            one.name: source.position_of(one) for one in like.features if one.name in imaging
        }
        found = {name: measures.features[at] for name, at in positions.items() if at is not None}
    else:
        found = dict(zip(measures.names, measures.features, strict=True))
        found = {name: found[name] for name in imaging}
    for column in chain(*predictors.values()):
        found[column.name] = Feature(str(column.name), CLINICAL, unit=column.unit or NOT_APPLICABLE)
        for feature in (measures.features[at] for at in column.positions):
            if feature.name == column.name and feature.atlas != NOT_APPLICABLE:
                found[column.name] = feature
    return found


def _notes(
    used: list[Column | None], visits: Visits | None, change: ChangeDesign | None
) -> list[str]:
    notes = [one for column in used if column for one in column.notes]
    if visits and change and change.change_of != "outcome":
        notes.append(
            note("changed_features", first=visits.first, last=visits.last, per_year=change.per_year)
        )
    if visits and change and change.usual_years is not None:
        notes.append(note("unequal_follow_up", years=change.usual_years))
    if visits and visits.years is None:
        notes.append(note("unknown_follow_up"))
    return list(dict.fromkeys(notes))
