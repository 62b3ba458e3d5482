"""Which rows are left out of an analysis, and which stay together."""

import numpy as np
import pandas as pd

from bidsfibe.arrays import Bools, Floats, Ints
from bidsfibe.data.data import PARTICIPANT


def unmet(conditions: pd.DataFrame | None) -> dict[str, Bools]:
    """Mark the rows that fail each condition, under the reason for leaving them out."""
    met = {} if conditions is None else conditions
    return {f"does not meet '{text}'": ~marks.to_numpy(bool) for text, marks in met.items()}


def missing_values(
    confounds: pd.DataFrame, site: pd.Series | None, groups: pd.Series | None
) -> dict[str, Bools]:
    """Mark the rows that lack each of these columns, under the reason for leaving them out."""
    needed = [("confound", column) for _, column in confounds.items()]
    return {
        f"no value for the {role} '{column.name}'": column.isna().to_numpy()
        for role, column in [*needed, ("site", site), ("group", groups)]
        if column is not None
    }


def leave_out(reasons: dict[str, Bools], ids: pd.Index) -> tuple[Ints, pd.Series]:
    """Return the rows that stay and, by id, the first reason that applies to each other row."""
    marks = np.array([*reasons.values(), np.ones(len(ids), dtype=bool)])
    first = marks.argmax(axis=0)
    gone = np.argsort(first, kind="stable")[: (first < len(reasons)).sum()]
    why = pd.Series(np.array(list(reasons))[first[gone]], ids[gone], dtype="str", name="reason")
    return np.flatnonzero(first == len(reasons)), why


def usable_rows(gaps: dict[str, Bools], imaging: Floats, ids: pd.Index) -> tuple[Ints, pd.Series]:
    """Leave out rows with gaps, and sessions that only repeat an earlier one's measures."""
    repeats = np.zeros(len(ids), dtype=bool)
    if PARTICIPANT in ids.names and imaging.size:
        people, seen = ids.get_level_values(PARTICIPANT), set()
        for row in np.flatnonzero(~np.any([*gaps.values()], axis=0) & people.duplicated(False)):
            key = (people[row], hash(imaging[row].tobytes()))
            repeats[row] = key in seen
            seen.add(key)
    return leave_out(gaps | {"the same measures as an earlier session": repeats}, ids)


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
