"""Find scans of one brain, and families, from their likeness, whatever their ids.

Two scans are joined when they are far closer to each other than to their other neighbours.
docs/cohorts.md gives the method and its error rates.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import betainc, betaincinv, ndtri

from bidsfibe.arrays import Floats, Ints
from bidsfibe.data.columns import Unused

_Directions = NDArray[np.float32]

_MAX_SCANS = 20  # of one person; the next neighbour is taken to be someone else
_MAX_RATIO = 0.35  # of a pair's distance to that neighbour's
_FALSE_SHARE = 0.001  # of the pairs joined, on average
_MIN_DISTANCE = 0.002  # rounded values can coincide exactly
_MIN_DIMENSIONS = 5
_MIN_ROWS = 12
_MIN_VALUES = 6  # uncommon ones, in a scan that is compared
_MIN_COPIED_VALUES = 3
_MIN_SITE_ROWS = 5
_MAX_COLUMNS = 256
_MAX_COMPONENTS = 128
_MAX_ANCHORS = 2000
_BLOCK_ROWS = 2048
_MIN_FAMILIES, _MAX_MEAN_FAMILY = 10, 8
_MAX_FAMILY_SHARE = 0.15  # of all rows, so that folds stay even
_FAMILY_LEVEL = 0.01  # over all columns
_RANDOM_PAIRS = 2000


def join_repeat_scans(X: Floats, groups: Ints | None = None, site: Ints | None = None) -> Ints:
    """Return a group code for each row, shared by rows of one group or of one brain.

    `X` holds the imaging measures, with NaN where missing. `groups` and `site` are codes from 0.
    """
    n = len(X)
    links = [np.empty((2, 0), dtype=np.intp)]
    if groups is not None:
        links.append(_links_within(groups))
    X = _varying_sample(X)
    if n >= _MIN_ROWS and X.shape[1] >= _MIN_COPIED_VALUES:
        ranks, ties = _ranks(X)
        links += [_copies(ranks, ties), _near_copies(ranks, ties, site)]
    return _components(links, n)


def join_families(
    X: Floats, outcome: Floats, groups: Ints, unused: Unused
) -> tuple[Ints, list[str]]:
    """Join the groups that a column makes relatives, and name each such column.

    Relatives share a label in small sets, and are more alike than chance in features or outcome.
    """
    columns = dict(zip(unused.names, unused.values.T, strict=True))
    names: list[str] = []
    views: list[Floats] = []
    while True:
        first = np.unique(groups, return_index=True)[1]
        columns = {name: one for name, one in columns.items() if _has_small_sets(one[first])}
        if not columns or not (views := views or _views(X, outcome)):
            return groups, names
        likeness = np.max([_likeness(one[first], columns, first) for one in views], axis=0)
        if likeness.max() < -ndtri(_FAMILY_LEVEL / (len(views) * len(columns))):
            return groups, names
        name = list(columns)[likeness.argmax()]
        labels = columns.pop(name)
        known = np.flatnonzero(~np.isnan(labels))
        links = [_links_within(groups), known[_links_within(pd.factorize(labels[known])[0])]]
        joined = _components(links, len(groups))
        if np.bincount(joined).max() <= _MAX_FAMILY_SHARE * len(groups):
            groups, names = joined, [*names, name]


def _has_small_sets(labels: Floats) -> bool:
    known = labels[~np.isnan(labels)]
    n_sets = len(np.unique(known))
    return _MIN_FAMILIES <= n_sets < len(known) <= _MAX_MEAN_FAMILY * n_sets


def _views(X: Floats, outcome: Floats) -> list[Floats]:
    """Return the features and the outcome as points, which lie close for rows that are alike."""
    views = []
    if (X := _varying_sample(X)).size:
        ranks, ties = _ranks(X)
        views.append(_directions(ndtri(np.where(ties > 0, ranks, 0.5))).astype(float))
    if (outcome := _varying_sample(outcome)).size:
        views.append(_ranks(outcome)[0])
    return views


def _likeness(points: Floats, columns: dict[str, Floats], rows: Ints) -> Floats:
    """Return for each column how much closer rows are within its sets, in standard errors.

    The comparison is with the next label's rows: people of one age are alike, and no family.
    """
    one, other = np.random.default_rng(0).integers(len(points), size=(2, _RANDOM_PAIRS))
    spread = np.square(points[one] - points[other]).sum(axis=1).std() or 1.0
    squares, found = np.square(points).sum(axis=1), []
    for column in columns.values():
        known = np.flatnonzero(~np.isnan(column[rows]))
        _, sets, sizes = np.unique(column[rows[known]], return_inverse=True, return_counts=True)
        means = coo_array((1 / sizes[sets], (sets, known)), (len(sizes), len(points))) @ points
        variances = np.bincount(sets, squares[known]) / sizes - np.square(means).sum(axis=1)
        n_pairs = len(known) - len(sizes)
        within = 2 * (variances @ sizes) / n_pairs
        between = np.square(np.diff(means, axis=0)).sum(axis=1) + variances[1:] + variances[:-1]
        found.append((between.mean() - within) / np.sqrt(1 / n_pairs + 1 / len(between)))
    return np.asarray(np.array(found) / spread)


def _varying_sample(X: Floats) -> Floats:
    varying = np.flatnonzero(np.fmin.reduce(X, initial=np.inf) < np.fmax.reduce(X, initial=-np.inf))
    spaced = np.linspace(0, len(varying) - 1, min(len(varying), _MAX_COLUMNS)).astype(int)
    return X[:, varying[spaced]]


def _components(links: list[Ints], n: int) -> Ints:
    first, second = np.concatenate(links, axis=1)
    graph = coo_array((np.ones(len(first)), (first, second)), shape=(n, n))
    return np.asarray(connected_components(graph, directed=False)[1], dtype=np.intp)


def _links_within(codes: Ints) -> Ints:
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return np.stack([np.arange(len(codes)), first[inverse]])


def _ranks(X: Floats) -> tuple[Floats, Ints]:
    """Return each value's quantile in its column, and how many rows hold that value.

    Both are 0 for a missing value. Of columns with the same ranks, only one is returned.
    """
    columns = np.ascontiguousarray(X.T)
    order = np.argsort(columns)
    ordered = np.take_along_axis(columns, order, axis=1)
    is_new = np.ones(ordered.shape, dtype=bool)
    is_new[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    starts = np.flatnonzero(is_new)
    counts = np.diff(starts, append=is_new.size)
    ranks, ties = np.empty(ordered.shape), np.empty(ordered.shape, dtype=np.intp)
    for target, runs in ((ranks, starts % len(X) + counts / 2), (ties, counts)):
        np.put_along_axis(target, order, runs.repeat(counts).reshape(order.shape), axis=1)
    observed = ~np.isnan(columns)
    ranks *= observed / observed.sum(axis=1, keepdims=True)
    distinct = list({column.tobytes(): at for at, column in enumerate(ranks)}.values())
    return ranks[distinct].T, (ties * observed)[distinct].T


def _copies(ranks: Floats, ties: Ints) -> Ints:
    """Link identical rows that hold several values which no other row has."""
    rows = np.flatnonzero((ties != 1).all(axis=1))
    _, codes, sizes = np.unique(ranks[rows], axis=0, return_inverse=True, return_counts=True)
    own_values = (ties[rows] == sizes[codes, None]).sum(axis=1)
    copied = (own_values >= _MIN_COPIED_VALUES) & (sizes[codes] <= _MAX_SCANS)
    return rows[copied][_links_within(codes[copied])]


def _near_copies(ranks: Floats, ties: Ints, site: Ints | None) -> Ints:
    # A value that many rows hold, such as a lesion load of 0, does not identify anyone.
    uncommon = (ties > 0) & (ties <= max(min(_MAX_SCANS, len(ranks) // 4), len(ranks) // 20))
    rows = np.flatnonzero(uncommon.sum(axis=1) >= _MIN_VALUES)
    if len(rows) < _MIN_ROWS:
        return np.empty((2, 0), dtype=np.intp)
    scores = ndtri(np.where(ties > 0, ranks, 0.5)[rows])
    codes = np.zeros(len(rows), dtype=np.intp) if site is None else site[rows]
    for code in np.flatnonzero(np.bincount(codes) >= _MIN_SITE_ROWS):
        at_site, known = codes == code, ties[rows[codes == code]] > 0
        mean = scores[at_site].sum(axis=0) / np.maximum(known.sum(axis=0), 1)
        scores[at_site] -= known * mean
    # Anchors are chosen by their values, so that the order of the rows does not matter.
    spaced = np.linspace(0, len(rows) - 1, min(len(rows), _MAX_ANCHORS)).astype(int)
    anchors = np.argsort((scores**2).sum(axis=1))[spaced]
    return rows[_close_pairs(_directions(scores), anchors, uncommon[rows].sum(axis=1))]


def _directions(scores: Floats) -> _Directions:
    """Return unit vectors in which no common factor, such as head size or age, dominates."""
    n, p = scores.shape
    variances, axes = np.linalg.eigh(scores @ scores.T if n < p else scores.T @ scores)
    variances = np.maximum(variances, 1e-12)
    # In a small study, one person's scans make up a component, which must keep its weight.
    ceiling = max(0.01, 4 / n) * variances.sum()
    variances, axes = variances[-_MAX_COMPONENTS:], axes[:, -_MAX_COMPONENTS:]
    components = axes * np.sqrt(variances) if n < p else scores @ axes
    components *= np.sqrt(np.clip(ceiling / variances, 0.03, 1))
    lengths = np.linalg.norm(components, axis=1, keepdims=True)
    return np.asarray(components / np.maximum(lengths, 1e-6), dtype=np.float32)


def _close_pairs(points: _Directions, anchors: Ints, n_values: Ints) -> Ints:
    """Return the pairs that are closer than chance allows, by Benjamini and Hochberg's rule.

    Different people are modelled as random directions. The number of dimensions is fitted to each
    row's own neighbours, so being close in a dense or low-rank region is no evidence.
    """
    n, k = len(points), min(_MAX_SCANS, len(anchors) // 4)
    nearest, scale = _nearest_anchors(points, anchors, k)
    grid = np.geomspace(2, 1000, 50)
    dimensions = np.interp(scale, 2 * betaincinv(*[(grid - 1) / 2] * 2, k / len(anchors)), grid)
    dimensions = np.minimum(dimensions, np.median(dimensions)).clip(max=n_values)
    radius = np.where(dimensions >= _MIN_DIMENSIONS, _MAX_RATIO * scale, 0)

    found = list(_pairs_within(points, nearest, radius))
    pairs = np.stack(np.divmod(np.unique(np.concatenate(found)), n))
    distance = np.maximum(1 - np.einsum("ij,ij->i", *points[pairs]), _MIN_DISTANCE)
    shape = (dimensions[pairs].min(axis=0) - 1) / 2
    chance = betainc(shape, shape, distance / 2)
    order = np.argsort(chance)
    passes = chance[order] * n * (n - 1) / 2 <= _FALSE_SHARE * np.arange(1, len(order) + 1)
    return pairs[:, order[: np.flatnonzero(passes).max(initial=-1) + 1]]


def _nearest_anchors(points: _Directions, anchors: Ints, k: int) -> tuple[Ints, Floats]:
    """Return each row's k nearest anchors, and its cosine distance to the next one."""
    nearest, distances = [], []
    for start in range(0, len(points), _BLOCK_ROWS):
        block = 1 - points[start : start + _BLOCK_ROWS] @ points[anchors].T
        order = np.argpartition(block, k)
        nearest.append(order[:, :k].copy())
        distances.append(block[np.arange(len(block)), order[:, k]])
    return np.concatenate(nearest), np.concatenate(distances, dtype=float)


def _pairs_within(points: _Directions, nearest: Ints, radius: Floats) -> Iterator[Ints]:
    """Yield, as first * rows + second, the pairs that lie within both rows' radius.

    In a large study, only rows that share one of their nearest anchors are compared.
    """
    n = len(points)
    buckets = [np.arange(n)]
    if n > _MAX_ANCHORS:
        ends = np.cumsum(np.bincount(nearest.ravel()))
        buckets = np.split(np.argsort(nearest, axis=None) // nearest.shape[1], ends[:-1])
    least = np.where(radius > 0, 1 - radius, np.inf).astype(np.float32)
    yield np.empty(0, dtype=np.intp)
    for bucket in buckets:
        rows = np.sort(bucket[radius[bucket] > 0])
        members = points[rows]
        for start in range(0, len(rows), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            cosines = members[block] @ members[start:].T
            i, j = np.divmod(np.flatnonzero(cosines > least[rows[block], None]), cosines.shape[1])
            close = (i < j) & (cosines[i, j] > least[rows[start + j]])
            yield rows[start + i[close]] * n + rows[start + j[close]]
