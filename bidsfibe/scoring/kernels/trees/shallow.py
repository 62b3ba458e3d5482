"""One shallow tree for each variant of a subset, each with row weights and targets of its own.

Unlike a forest's, these trees have nothing in common but the order of the rows in each column.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bidsfibe.arrays import Floats, Ints
from bidsfibe.scoring.kernels.compiling import compilers
from bidsfibe.scoring.kernels.swaps import Swaps

kernel, _, inlined = compilers(fastmath=False)

Rows = NDArray[np.uint32]
Nodes = NDArray[np.uint8]

SAME_VALUE = np.float32(1e-7)
TIE = 1e-9
"""Gains this close, relatively, are equal, and the tie is broken at random."""
NO_NODE = 255


class StageRules(NamedTuple):
    shrinkage: float = 0.0
    """Added to the weight of every leaf."""
    least_weight: float = 1e-12
    least_gain: float = 0.0
    midway: bool = True
    """Cut midway between a node's two rows, or else just below the column's next value."""


class StageColumns(NamedTuple):
    values: NDArray[np.float32]
    """Columns by rows, training rows first."""
    orders: Rows
    """The training rows by their value in each column."""
    members: Ints
    """Each variant's columns."""
    depth: int


class StageScratch(NamedTuple):
    nodes: Nodes
    """Where each row is, among the nodes of one level."""
    training: Nodes
    """The same for training rows, and NO_NODE for those of no weight."""
    rows: Rows
    totals: Floats
    """For each node, the sum of each output, and last its weight."""
    left: Floats
    columns: Ints
    thresholds: Floats


class Trees:
    def __init__(self, swaps: Swaps, n_train: int, depth: int, rules: StageRules) -> None:
        values = np.vstack([swaps.columns, swaps.replacements], dtype=np.float32)
        orders = values[:, :n_train].argsort(axis=1, kind="stable").astype(np.uint32)
        members = np.tile(np.arange(swaps.spare + 1), (1 + len(swaps.slots), 1))
        variants = np.arange(1, len(members))
        members[variants, swaps.slots] = swaps.spare + variants
        self._table, self._rules = StageColumns(values, orders, members, depth), rules
        # Tie-breaks come from a column's content, so a set has one loss however it is reached.
        self._tie_breaks = orders @ np.random.default_rng(0).integers(
            2**64, size=n_train, dtype="u8"
        )

    def fit(self, weights: Floats, sums: Floats, divisors: Floats) -> Floats:
        """Split by squared error, and return every row's leaf, its sums over its divisors.

        `sums`, weight times target, is variants by outputs by training rows, and so is the result,
        with the test rows too. `weights` and `divisors` are variants by training rows.
        """
        (n_variants, n_outputs, n_train), n_rows = sums.shape, self._table.values.shape[1]
        n_leaves = 2**self._table.depth
        scratch = StageScratch(
            nodes=np.empty(n_rows, np.uint8),
            training=np.empty(n_train, np.uint8),
            rows=np.empty(n_train + 1, np.uint32),
            totals=np.empty((n_leaves, n_outputs + 1)),
            left=np.empty(n_outputs),
            columns=np.empty(n_leaves, np.intp),
            thresholds=np.empty(n_leaves),
        )
        self._tie_breaks *= np.uint64(0x9E3779B97F4A7C15)
        jitter = 1 + self._tie_breaks * (TIE / 2**64)
        leaves = np.empty((n_variants, n_outputs, n_rows))
        _grow(self._table, self._rules, jitter, weights, sums, divisors, scratch, leaves)
        return leaves


@kernel
def _grow(
    table: StageColumns,
    rules: StageRules,
    jitter: Floats,
    weights: Floats,
    sums: Floats,
    divisors: Floats,
    scratch: StageScratch,
    leaves: Floats,
) -> None:
    nodes, totals = scratch.nodes, scratch.totals
    for variant in range(len(leaves)):
        for row in range(len(nodes)):
            nodes[row] = 0
        for level in range(table.depth):
            _sum_up(weights[variant], sums[variant], scratch)
            for node in range(1 << level):
                _split(
                    table, rules, jitter, weights[variant], sums[variant], scratch, variant, node
                )
            for row in range(len(nodes)):
                node = nodes[row]
                column = np.uint64(scratch.columns[node])
                nodes[row] = 2 * node + (table.values[column, row] > scratch.thresholds[node])
        _sum_up(divisors[variant], sums[variant], scratch)
        for output in range(leaves.shape[1]):
            for leaf in range(len(totals)):
                divisor = totals[leaf, -1] + rules.shrinkage
                totals[leaf, output] = totals[leaf, output] / divisor if divisor > 1e-150 else 0.0
            for row in range(len(nodes)):
                leaves[variant, output, row] = totals[nodes[row], output]


@inlined
def _sum_up(weights: Floats, sums: Floats, scratch: StageScratch) -> None:
    nodes, totals, n_outputs = scratch.nodes, scratch.totals, len(sums)
    for node in range(len(totals)):
        for output in range(n_outputs + 1):
            totals[node, output] = 0.0
    for row in range(len(weights)):
        scratch.training[row] = nodes[row] if weights[row] > 0 else NO_NODE
        totals[nodes[row], n_outputs] += weights[row]
        for output in range(n_outputs):
            totals[nodes[row], output] += sums[output, row]


@inlined
def _split(
    table: StageColumns,
    rules: StageRules,
    jitter: Floats,
    weights: Floats,
    sums: Floats,
    scratch: StageScratch,
    variant: int,
    node: int,
) -> None:
    """Choose a node's column and threshold. With no cut worth making, all rows go left."""
    totals, rows = scratch.totals[node], scratch.rows
    scratch.columns[node], scratch.thresholds[node] = 0, np.inf
    if totals[-1] < 2 * rules.least_weight:
        return
    uncut = 0.0
    for output in range(len(sums)):
        uncut += totals[output] ** 2 / (totals[-1] + rules.shrinkage)
    best, below, above = max(rules.least_gain, 1e-14 * uncut), np.inf, np.inf
    for column in table.members[variant]:
        values, order = table.values[column], table.orders[column]
        if values[order[0]] == values[order[-1]]:
            continue
        n_rows = np.uint64(0)
        for i in range(len(order)):
            rows[n_rows] = order[i]
            n_rows += np.uint64(scratch.training[order[i]] == node)
        bar = (uncut + best) * (1 - 2 * TIE)
        score, cut = _best_cut(values, rows[:n_rows], rules, weights, sums, totals, scratch, bar)
        gain = (score - uncut) * jitter[column]
        if cut and gain > best:
            best, scratch.columns[node] = gain, column
            below, above = values[rows[cut - 1]], values[rows[cut]]
    scratch.thresholds[node] = (below + above) / 2
    if below < above and not rules.midway:
        for value in table.values[scratch.columns[node], : len(weights)]:
            above = min(above, value if value > below else above)
        scratch.thresholds[node] = np.nextafter(above, below)


@inlined
def _best_cut(
    values: NDArray[np.float32],
    rows: Rows,
    rules: StageRules,
    weights: Floats,
    sums: Floats,
    totals: Floats,
    scratch: StageScratch,
    bar: float,
) -> tuple[float, int]:
    """Return the highest score above `bar`, and how many rows that cut leaves left, or 0."""
    others, best = scratch.left, 0
    for output in range(len(sums)):
        others[output] = 0.0
    left_weight, both = rules.shrinkage, totals[-1] + 2 * rules.shrinkage
    # The first output stays in a register: only three classes or more have others.
    left, total = 0.0, totals[0]
    for i in range(len(rows) - 1):
        row = rows[i]
        left_weight += weights[row]
        right_weight = both - left_weight
        left += sums[0, row]
        score = left * left * right_weight + (total - left) ** 2 * left_weight
        for output in range(1, len(sums)):
            others[output] += sums[output, row]
            score += others[output] ** 2 * right_weight
            score += (totals[output] - others[output]) ** 2 * left_weight
        if (
            score > bar * (left_weight * right_weight)
            and values[rows[i + 1]] > values[row] + SAME_VALUE
            and min(left_weight, right_weight) >= rules.least_weight + rules.shrinkage
        ):
            bar, best = score / (left_weight * right_weight), i + 1
    return bar, best
