"""Which rows are left out of an analysis, and which stay together."""

import numpy as np
import pandas as pd

from bidsfibe.arrays import Bools, Floats, Ints
from bidsfibe.data.columns import PARTICIPANT
from bidsfibe.data.data import Role
from bidsfibe.notes import note

Gaps = dict[str, Bools]
"""The rows that lack something, under the reason for leaving them out."""


def unmet(conditions: pd.DataFrame) -> Gaps:
    return {note("unmet", condition=text): ~met.to_numpy(bool) for text, met in conditions.items()}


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
