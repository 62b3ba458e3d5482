"""Which rows are left out of an analysis, and which stay together."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from bidsfibe.arrays import Bools, Floats, Ints
from bidsfibe.data.columns import PARTICIPANT, Columns, unasked
from bidsfibe.data.conditions import conditions_met, parse_conditions
from bidsfibe.data.data import Role
from bidsfibe.errors import BidsfibeError
from bidsfibe.features import NOT_APPLICABLE
from bidsfibe.notes import note
from bidsfibe.tables.cells import fold
from bidsfibe.tables.column import Column

_STATUS_NAMES = ("diagnosis", "dx", "dx_group", "group", "status")
_FEW_PEOPLE = 5
_LEVEL = 0.01  # over all comparisons of those left out with those kept
_LEAST_DIFFERENCE = 0.2  # standard deviations

Gaps = dict[str, Bools]
"""The rows that lack something, under the reason for leaving them out."""


def unmet(conditions: pd.DataFrame, blanks: Mapping[str, Bools]) -> Gaps:
    """Return the rows with a blank cell, and then those that fail each condition."""
    gaps: Gaps = {note("blank_cell", column=name): marks for name, marks in blanks.items()}
    return gaps | {
        note("unmet", condition=text): ~met.to_numpy(bool) for text, met in conditions.items()
    }


def gaps_in_training(
    unmet: Gaps,
    wanted: Bools,
    outcomes: pd.DataFrame,
    outcome_words: str,
    imaging: pd.DataFrame,
    predictors: dict[Role, pd.DataFrame],
    site: pd.Series | None,
    groups: pd.Series | None,
) -> Gaps:
    """Add the rows that lack a value to those that fail a condition. Only `wanted` ones count."""
    target, *others = (column for _, column in outcomes.items())
    gaps = unmet | _missing(target.rename(outcome_words or target.name))
    gaps |= _missing_design(predictors[Role.CONFOUND], site, groups)
    wanted = wanted & ~np.any(list(gaps.values()), axis=0)
    # Imputed, such a column would be weaker than it is, and the brain would seem to add to it.
    for _, column in (*predictors[Role.KEPT].items(), *predictors[Role.CLINICAL].items()):
        if 2 * column[wanted].isna().sum() <= wanted.sum():  # else it is dropped as mostly empty
            gaps |= _missing(column, "clinical column")
    for column in others:
        gaps |= _missing(column)
    if imaging.size:
        values = imaging.to_numpy()
        gaps[note("no_candidate_value")] = np.isnan(values).all(axis=1)
        usable = wanted & ~np.any(list(gaps.values()), axis=0)
        gaps[note("same_measures")] = _repeats_earlier_session(values, imaging.index, usable)
    return gaps


def gaps_in_new_cohort(
    imaging: pd.DataFrame, confounds: pd.DataFrame, site: pd.Series | None, groups: pd.Series | None
) -> Gaps:
    gaps = _missing_design(confounds, site, groups)
    if imaging.size:
        gaps[note("no_model_value")] = np.isnan(imaging.to_numpy()).all(axis=1)
    return gaps


def leave_out(gaps: Gaps, ids: pd.Index, wanted: Bools) -> tuple[Ints, pd.Series]:
    """Return the `wanted` rows that stay and, by id, the first reason for each other one."""
    rows = np.flatnonzero(wanted)
    first = np.array([*gaps.values(), wanted])[:, rows].argmax(axis=0)
    gone = np.argsort(first, kind="stable")[: (first < len(gaps)).sum()]
    reasons = np.array([*map(str, gaps)])[first[gone]]
    return rows[first == len(gaps)], pd.Series(reasons, ids[rows[gone]], dtype="str", name="reason")


def unlike_those_kept(
    source: Columns, named: list[Column], kept: Ints, wanted: Bools, where: Sequence[str]
) -> list[str]:
    """Caution where those left out differ in a `named` column or in status from those kept.

    A condition on such a column defines the study, and loses nobody.
    """
    ids, absent = source.ids, source.left_out.index.get_level_values(0)
    people = (
        ids.get_level_values(PARTICIPANT) if PARTICIPANT in ids.names else pd.RangeIndex(len(ids))
    )
    stay = kept[~people[kept].duplicated()]
    gone = np.flatnonzero(wanted & ~people.isin(people[kept]))
    gone = gone[~people[gone].duplicated()]
    if max(len(gone), len(absent)) < _FEW_PEOPLE:
        return []
    status = filter(None, (unasked(source, name) for name in _STATUS_NAMES))
    columns = {one.name: one for one in (*status, *named) if not one.stray}
    compared = {fold(str(name)) for name in columns}
    defining = [text for text in where if fold(parse_conditions(text)[0].column) in compared]
    gone = gone[conditions_met(source, defining, "--where").all(axis=1).to_numpy()[gone]]
    pairs = [("left_out_differ", one, stay, gone) for one in columns.values()]
    if len(absent) >= _FEW_PEOPLE and not defining:
        everyone = people[stay].append(absent)
        first, rest = np.split(np.arange(len(everyone)), [len(stay)])
        for name in columns:
            with suppress(BidsfibeError):  # nobody asked for their values
                if found := source.at_sessions(name, everyone, [NOT_APPLICABLE]):
                    pairs.append(("unscanned_differ", found, first, rest))
    differing: dict[str, list[str]] = {}
    for kind, column, ours, theirs in pairs:
        if min(_p_values(column, ours, theirs), default=1) < _LEVEL / len(pairs):
            differing.setdefault(kind, []).append(str(column.name))
    return [note(kind, columns=names) for kind, names in differing.items()]


def _p_values(column: Column, ours: Ints, theirs: Ints) -> Iterator[float]:
    """Test each difference that is large enough to matter: of the ranks, or of a class's share."""
    from scipy import stats

    codes = column.labels.codes
    ours, theirs = (rows[codes[rows] >= 0] for rows in (ours, theirs))
    if min(len(ours), len(theirs)) < _FEW_PEOPLE:
        return
    n_levels = len(column.labels.categories)
    if column.numbers is not None and not column.categorical and n_levels > 2:
        one, other = column.numbers[ours], column.numbers[theirs]
        if abs(one.mean() - other.mean()) > _LEAST_DIFFERENCE * one.std():
            yield stats.mannwhitneyu(one, other).pvalue
        return
    for level in range(n_levels):
        one, other = codes[ours] == level, codes[theirs] == level
        if abs(one.mean() - other.mean()) > _LEAST_DIFFERENCE * one.std():
            table = [[marks.sum(), (~marks).sum()] for marks in (one, other)]
            yield stats.fisher_exact(table).pvalue * (n_levels - 1)


def _missing(column: pd.Series, role: str = "") -> Gaps:
    return {note("no_value", role=role, column=column.name): column.isna().to_numpy()}


def _missing_design(
    confounds: pd.DataFrame, site: pd.Series | None, groups: pd.Series | None
) -> Gaps:
    needed = [
        *(("confound", one) for _, one in confounds.items()),
        ("site", site),
        ("group", groups),
    ]
    gaps: Gaps = {}
    for role, column in needed:
        if column is not None:
            gaps |= _missing(column, role)
    return gaps


def _repeats_earlier_session(imaging: Floats, ids: pd.Index, usable: Bools) -> Bools:
    repeats = np.zeros(len(ids), dtype=bool)
    if PARTICIPANT in ids.names:
        people, seen = ids.get_level_values(PARTICIPANT), set()
        for row in np.flatnonzero(usable & people.duplicated(False)):
            key = (people[row], hash(imaging[row].tobytes()))
            repeats[row] = key in seen
            seen.add(key)
    return repeats


def related_rows(ids: pd.Index, groups: pd.Series | None) -> Ints | None:
    """Number the sets of rows that share a participant or a group, if there are any."""
    codes = None if groups is None else pd.factorize(groups)[0]
    if PARTICIPANT not in ids.names:
        return codes
    people = pd.factorize(ids.get_level_values(PARTICIPANT))[0]
    if codes is None:
        return people if people.max() + 1 < len(people) else None
    return joined(people, codes)


def joined(first: Ints, second: Ints) -> Ints:
    """Merge two groupings, so that somebody who is listed in two groups ties both together."""
    from scipy.sparse import coo_array, csgraph

    size = 2 * len(first)
    links = coo_array((np.ones(len(first)), (first, len(first) + second)), shape=(size, size))
    return pd.factorize(csgraph.connected_components(links, directed=False)[1][first])[0]
