"""Rank columns without a search: by F statistic, by Laplacian score, or by the Boruta test.

Boruta (Kursa and Rudnicki 2010) finds the features that matter more than shuffled ones.
"""

import warnings
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.special import bdtr
from sklearn.feature_selection import f_classif, f_regression

from bidsfibe.arrays import Bools, Floats, Ints
from bidsfibe.parallel.checkpoints import remember
from bidsfibe.scoring.kernels.trees.forest import Forest, ForestSettings, random_tags, rank_rows
from bidsfibe.scoring.kernels.trees.splits import SplitColumns

NEIGHBOURS = 5
ROWS_AT_ONCE = 1024
DEPTH = 5
MIN_SHADOWS = 5
MIN_TREES, MAX_TREES = 100, 500


def prescreen(
    name: str,
    X: Floats,
    y: np.ndarray,
    n_classes: int,
    *,
    size: int,
    seed: int,
    balance: bool = False,
) -> Ints:
    """Return, in order, at most `size` columns. Ties go to the earlier column.

    Only `boruta` may pass fewer than it could, or none, and only it heeds `balance`.
    """
    if name == "boruta":
        result = boruta_test(X, y, n_classes, seed=seed, balance=balance)
        passed = result.confirmed | result.tentative
        ranking = np.lexsort((-result.importance, ~result.confirmed))
        ranking = ranking[passed[ranking]]
    elif name == "laplacian":
        ranking = np.argsort(laplacian_score(X), kind="stable")
    elif name == "univariate":
        ranking = np.argsort(-_f_statistics(X, y, n_classes), kind="stable")
    else:
        raise ValueError(f"Unknown prescreen {name!r}: use boruta, laplacian or univariate.")
    return np.sort(ranking[:size])


def _f_statistics(X: Floats, y: np.ndarray, n_classes: int) -> Floats:
    with warnings.catch_warnings(action="ignore"):  # of constant columns, which come last
        statistics = (f_classif if n_classes else f_regression)(X - X[0], y)[0]
    return np.nan_to_num(statistics)


def laplacian_score(X: Floats) -> Floats:
    """How much each column differs between similar rows (He, Cai and Niyogi 2005); low is good.

    Columns are standardised first, so that units do not decide which rows are similar.
    """
    Z = _unit_columns(X)
    graph = _neighbour_graph(Z)
    degrees = graph.sum(axis=1)
    Z -= degrees @ Z / degrees.sum()
    spread = np.einsum("i,ij,ij->j", degrees, Z, Z)
    roughness = spread - np.einsum("ij,ij->j", Z, graph @ Z)
    return np.divide(roughness, spread, out=np.full(len(spread), np.inf), where=spread > 0)


def _unit_columns(X: Floats) -> Floats:
    """Centre columns and scale them to length 1. Constant ones become exactly 0."""
    Z = X - X[0]
    Z -= Z.mean(axis=0)
    lengths = np.sqrt(np.einsum("ij,ij->j", Z, Z))
    Z /= np.where(lengths, lengths, 1)
    return Z


def _neighbour_graph(Z: Floats) -> sparse.csr_array:
    """Join each row to its nearest, by a heat kernel as wide as their mean squared distance."""
    nearest = _nearest_rows(Z.astype(np.float32), min(NEIGHBOURS, len(Z) - 1))
    squared = np.array([np.square(Z[near] - Z[row]).sum(1) for row, near in enumerate(nearest)])
    heat = np.exp(-squared / (squared.mean() or 1.0))
    rows = np.arange(len(Z)).repeat(nearest.shape[1])
    graph = sparse.csr_array((heat.ravel(), (rows, nearest.ravel())), shape=(len(Z), len(Z)))
    return graph.maximum(graph.T)


def _nearest_rows(Z: np.ndarray, count: int) -> Ints:
    """Search in the precision of Z. Scikit-learn's search always doubles it, at twice the cost."""
    half_norms = np.vecdot(Z, Z) / 2
    nearest = np.empty((len(Z), count), np.intp)
    for start in range(0, len(Z), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        remoteness = half_norms - Z[rows] @ Z.T
        np.fill_diagonal(remoteness[:, rows], np.inf)
        nearest[rows] = remoteness.argpartition(count - 1, axis=1)[:, :count]
    return nearest


@dataclass(frozen=True, eq=False)
class BorutaResult:
    confirmed: Bools
    tentative: Bools
    """Undecided at the end, with a median importance above that of the best shadow."""
    hits: Ints
    """In how many iterations each feature beat every shadow."""
    importance: Floats
    """Mean share of the forest's importance, over the iterations that a feature took part in."""
    n_iter: int


def boruta_test(
    X: Floats,
    y: np.ndarray,
    n_classes: int,
    *,
    seed: int,
    balance: bool = False,
    max_iter: int = 100,
    alpha: float = 0.05,
    blocks: tuple[Ints, ...] | None = None,
) -> BorutaResult:
    """Confirm or reject each feature, a column or one of `blocks`, by its hits against shadows.

    As in BorutaPy, the binomial test is corrected by false discovery rate over features, and by
    Bonferroni over iterations.
    """
    contest = _Contest(X, y, n_classes, balance, blocks)
    n_features = X.shape[1] if blocks is None else len(blocks)
    confirmed, undecided = np.zeros(n_features, bool), np.ones(n_features, bool)
    hits, rounds = np.zeros(n_features, np.intp), np.zeros(n_features, np.intp)
    history, bars = np.zeros((max_iter, n_features)), np.zeros(max_iter)
    n_iter = 0
    while n_iter < max_iter and undecided.any():
        active = np.flatnonzero(confirmed | undecided)
        importance, bar = remember(partial(contest.run, active, [seed, n_iter]))
        history[n_iter, active], bars[n_iter] = importance, bar
        hits[active] += importance > bar
        rounds[active] += 1
        n_iter += 1
        wins = _too_few(n_iter - hits[active], n_iter, alpha)
        confirmed[active[wins]] = True
        undecided[active[wins | _too_few(hits[active], n_iter, alpha)]] = False
    tentative = undecided & (np.median(history[:n_iter], axis=0) > np.median(bars[:n_iter]))
    return BorutaResult(confirmed, tentative, hits, history.sum(axis=0) / rounds, n_iter)


def _too_few(counts: Ints, n_iter: int, alpha: float) -> Bools:
    """Mark the counts that are lower than tosses of a fair coin explain."""
    p_values = bdtr(counts, n_iter, 0.5)
    ordered = np.sort(p_values)
    discoveries = ordered[ordered <= alpha * np.arange(1, len(counts) + 1) / len(counts)]
    return p_values <= min(discoveries.max(initial=-1.0), alpha / n_iter)


class _Contest:
    """A forest on features and their shadows. Columns are sorted once, for all iterations."""

    def __init__(
        self,
        X: Floats,
        y: np.ndarray,
        n_classes: int,
        balance: bool,
        blocks: tuple[Ints, ...] | None,
    ) -> None:
        # Trees take values within 1e-7 as equal, which must not depend on units.
        spans = np.ptp(X, axis=0)
        self._values = np.ascontiguousarray(((X - X[0]) / np.where(spans, spans, 1)).T, np.float32)
        self._ranks = rank_rows(self._values)
        self._blocks = blocks or tuple(np.arange(X.shape[1])[:, None])
        self._y, self._n_classes = y, n_classes
        self._weights = 1 / np.bincount(y)[y] if balance and n_classes else None

    def run(self, features: Ints, seed: list[int]) -> tuple[Floats, float]:
        """Return the importance of each feature, and that of the best shadow."""
        rng = np.random.default_rng(seed)
        shadows = np.tile(features, -(-MIN_SHADOWS // len(features)))
        blocks = [self._blocks[feature] for feature in (*features, *shadows)]
        starts = np.cumsum([0, *map(len, blocks)])
        columns = np.concatenate(blocks)
        values, ranks = self._values[columns], self._ranks[columns]
        for start, stop in pairwise(starts[len(features) :]):
            # One shuffle a feature, so that a shadow of categories is still one of categories.
            order = rng.permutation(len(self._y))
            values[start:stop] = values[start:stop].take(order, axis=1)
            ranks[start:stop] = ranks[start:stop].take(order, axis=1)
        table = SplitColumns(values, ranks, random_tags(rng, len(columns)), len(columns))
        forest = Forest(_design(len(columns)), self._y, self._n_classes, self._weights, rng)
        importance = np.add.reduceat(forest.importance(table), starts[:-1])
        return importance[: len(features)], float(importance[len(features) :].max())


def _design(n_columns: int) -> ForestSettings:
    """Grow enough trees to draw each column about 100 times along a path, within limits."""
    n_trees = int(np.clip(100 * np.sqrt(n_columns) / DEPTH, MIN_TREES, MAX_TREES))
    return ForestSettings(
        n_estimators=n_trees, bootstrap=True, max_depth=DEPTH, max_features="sqrt"
    )
