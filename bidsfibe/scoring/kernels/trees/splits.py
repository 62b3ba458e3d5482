"""The split of one node: on one column, and on which of the columns.

As in scikit-learn, a node draws columns in random order until it has enough and one of them is
not constant. Here each column has a random priority, which no other column affects.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from bidsfibe.arrays import Floats, Ints
from bidsfibe.scoring.kernels.compiling import compilers

Rows = NDArray[np.uint32]
"""Unsigned, which spares every look-up the test for a negative index."""
Tags = NDArray[np.uint64]

kernel, _, inlined = compilers(fastmath=False)


class SplitColumns(NamedTuple):
    """Columns to split on. The first `n_shared` belong to every variant of the forest."""

    values: NDArray[np.float32]
    """Columns by rows, training rows first. Single precision, as in scikit-learn."""
    ranks: NDArray[np.unsignedinteger]
    """Each training row's place in the order of each column."""
    tags: Tags
    """A random number for each column, the same in whichever table it stands."""
    n_shared: int


class TreeSample(NamedTuple):
    """The training rows, and how each tree weighs them."""

    y: Floats
    targets: Floats
    """Outputs by rows, between 0 and 1."""
    weights: Floats
    """Trees by rows, about 1 on average."""
    row_tags: Tags
    tree_tags: Tags


class GrowthRules(NamedTuple):
    max_depth: int
    min_split: int
    min_leaf: int
    draws: int
    """How many shared columns a node draws. With more than there are, their order is moot."""
    random_thresholds: bool


class Node(NamedTuple):
    rows: Rows
    weight: float
    key: np.uint64
    """A random number fixed by the tree and the rows: it seeds every draw in the node."""


class NodeSplit(NamedTuple):
    gain: float
    """The fall in squared error or Gini impurity, times the node's weight."""
    priority: int
    """The column, below random high bits. The lowest number is drawn first, and wins a tie."""
    threshold: float


class NodeScratch(NamedTuple):
    """Working memory for the search of one node."""

    weights: Floats
    sums: Floats
    """Outputs by rows: weight times target."""
    totals: Floats
    """The node's sum for each output."""
    left: Floats
    """The same, up to a cut."""
    bitmap: Tags
    row_at: Rows
    """The row at each rank that is marked in the bitmap, or the rows left of a random cut."""
    cuts: Floats
    """The threshold after each number of rows."""
    priorities: Ints


def new_scratch(table: SplitColumns, sample: TreeSample) -> NodeScratch:
    n_outputs, n_rows = sample.targets.shape
    return NodeScratch(
        weights=np.empty(n_rows),
        sums=np.empty((n_outputs, n_rows)),
        totals=np.empty(n_outputs),
        left=np.empty(n_outputs),
        bitmap=np.empty(n_rows // 64 + 2, np.uint64),
        row_at=np.empty(n_rows, np.uint32),
        cuts=np.empty(n_rows),
        priorities=np.empty(table.n_shared + 1, np.intp),
    )


COLUMN_BITS = CUT_BITS = (1 << 24) - 1
# Gains below any real one. Only a constant column makes a node draw another.
NO_SPLIT = -1.0
CONSTANT = -2.0
SAME_VALUE = np.float32(1e-7)
ONE, SIX, LOW_SIX = np.uint64(1), np.uint64(6), np.uint64(63)


@inlined
def scramble(bits: np.uint64) -> np.uint64:
    bits *= np.uint64(0x9E3779B97F4A7C15)
    return (bits ^ (bits >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)


@inlined
def priority_of(table: SplitColumns, node: Node, column: int) -> int:
    chance = np.int64(scramble(node.key ^ table.tags[np.uint64(column)]) >> np.uint64(2))
    return (chance & ~COLUMN_BITS) | column  # type: ignore[return-value]


@inlined
def better_split(
    table: SplitColumns,
    rules: GrowthRules,
    scratch: NodeScratch,
    node: Node,
    priority: int,
    rival: NodeSplit,
) -> NodeSplit:
    """Return the split on the priority's column, or `rival` if that is better."""
    if rules.random_thresholds:
        own = _random_split(table, rules, scratch, node, priority)
    else:
        own = _best_split(table, rules, scratch, node, priority, rival.gain)
    wins = (own.gain > rival.gain) | ((own.gain == rival.gain) & (priority < rival.priority))
    return own if wins else rival


@inlined
def _contrast(left_sum: float, total: float, left_weight: float, right_weight: float) -> float:
    """Symmetric to the last bit, so that columns which part the rows alike tie exactly."""
    return (left_sum * right_weight - (total - left_sum) * left_weight) ** 2


@inlined
def _mark_ranks(ranks: np.ndarray, rows: Rows, scratch: NodeScratch) -> None:
    """Set a bit at each row's rank. Reading the bits back sorts the rows without comparing."""
    bitmap, row_at = scratch.bitmap, scratch.row_at
    if len(ranks) <= 128:
        # In registers, no step waits for the store of the one before.
        both = high = np.uint64(0)
        for i in range(len(rows)):
            rank = np.uint64(ranks[rows[i]])
            row_at[rank] = rows[i]
            both ^= ONE << (rank & LOW_SIX)
            high |= (rank >> SIX) << (rank & LOW_SIX)
        bitmap[0], bitmap[1] = both ^ high, high
        return
    for at in range(len(bitmap)):
        bitmap[at] = 0
    for i in range(len(rows)):
        rank = np.uint64(ranks[rows[i]])
        row_at[rank] = rows[i]
        bitmap[rank >> SIX] |= ONE << (rank & LOW_SIX)


@inlined
def _next_row(
    scratch: NodeScratch, word: np.uint64, at: np.uint64
) -> tuple[int, np.uint64, np.uint64]:
    """Return the row of the next marked rank, and where to go on reading."""
    while not word:
        at += ONE
        word = scratch.bitmap[at]
    rank = (at << SIX) + trailing_zeros(word)  # type: ignore[call-arg]
    return scratch.row_at[rank], word & (word - ONE), at


@inlined
def _best_split(
    table: SplitColumns,
    rules: GrowthRules,
    scratch: NodeScratch,
    node: Node,
    priority: int,
    rival: float,
) -> NodeSplit:
    """Try every cut. One whose gain is below `rival` is not looked at further."""
    column, n_rows = np.uint64(priority & COLUMN_BITS), len(node.rows)
    values = table.values[column]
    _mark_ranks(table.ranks[column], node.rows, scratch)
    for output in range(1, len(scratch.left)):
        scratch.left[output] = 0.0
    row, word, at = _next_row(scratch, scratch.bitmap[0], np.uint64(0))
    lowest, bar = values[row], rival * (1 - 1e-12)
    best, left_weight, left_sum, total = -1, 0.0, 0.0, scratch.totals[0]
    for cut in range(1, n_rows):
        left_weight += scratch.weights[row]
        right_weight = node.weight - left_weight
        # The first output stays in a register: only three classes or more have others.
        left_sum += scratch.sums[0, row]
        contrast = _contrast(left_sum, total, left_weight, right_weight)
        for output in range(1, len(scratch.left)):
            scratch.left[output] += scratch.sums[output, row]
            contrast += _contrast(
                scratch.left[output], scratch.totals[output], left_weight, right_weight
            )
        below = row
        row, word, at = _next_row(scratch, word, at)
        if (
            contrast >= bar * (left_weight * right_weight)
            and values[row] > values[below] + SAME_VALUE
            and rules.min_leaf <= cut <= n_rows - rules.min_leaf
        ):
            scratch.cuts[cut] = values[below] / 2.0 + values[row] / 2.0
            # The cut is stored in the last bits of its gain, so one branch-free maximum finds both.
            gain = np.float64(contrast / (left_weight * right_weight)).view(np.int64)
            best = max(best, int(gain | CUT_BITS) - cut)
    if best < 0:
        return NodeSplit(NO_SPLIT if values[row] > lowest + SAME_VALUE else CONSTANT, priority, 0.0)
    threshold = scratch.cuts[~best & CUT_BITS]
    return NodeSplit(np.int64(best & ~CUT_BITS).view(np.float64), priority, threshold)


@inlined
def _random_split(
    table: SplitColumns, rules: GrowthRules, scratch: NodeScratch, node: Node, priority: int
) -> NodeSplit:
    values, rows = table.values[priority & COLUMN_BITS], node.rows
    low = high = values[rows[0]]
    for i in range(len(rows)):
        value = values[rows[i]]
        low = low if low < value else value
        high = high if high > value else value
    if high <= low + SAME_VALUE:
        return NodeSplit(CONSTANT, priority, 0.0)
    share = np.int64(scramble(np.uint64(priority | COLUMN_BITS)) >> np.uint64(40)) / 2.0**24
    threshold = low + share * (np.float64(high) - low)
    # Listing the rows that go left, then summing them, has no branch to mispredict.
    left, n_left = scratch.row_at, np.uint32(0)
    for i in range(len(rows)):
        left[n_left] = rows[i]
        n_left = np.uint32(n_left + (values[rows[i]] <= threshold))
    if not rules.min_leaf <= n_left <= len(rows) - rules.min_leaf:
        return NodeSplit(NO_SPLIT, priority, 0.0)
    contrast = left_weight = right_weight = 0.0
    for output in range(len(scratch.totals)):
        left_weight = left_sum = 0.0
        for i in range(n_left):
            left_weight += scratch.weights[left[i]]
            left_sum += scratch.sums[output, left[i]]
        right_weight = node.weight - left_weight
        contrast += _contrast(left_sum, scratch.totals[output], left_weight, right_weight)
    return NodeSplit(contrast / (left_weight * right_weight), priority, threshold)


NO_PRIORITY = 1 << 62
NO_COLUMN = -1


class Draw(NamedTuple):
    best: NodeSplit
    but_last: NodeSplit
    """The best of one draw fewer."""
    last_priority: int
    """Columns with a higher number are not drawn."""


@inlined
def draw(
    table: SplitColumns,
    rules: GrowthRules,
    scratch: NodeScratch,
    node: Node,
    count: int,
    without: int,
) -> Draw:
    """Draw `count` of the shared columns, passing over the column `without`."""
    best = but_last = NodeSplit(CONSTANT, NO_PRIORITY, 0.0)
    takes_all = rules.draws > table.n_shared
    # Only low numbers are likely to be needed, so those are listed first.
    stride = (
        NO_PRIORITY
        if takes_all
        else NO_PRIORITY // table.n_shared * min(count + count // 4 + 4, table.n_shared)
    )
    n_drawn, priority, low = 0, -1, 0
    while low < NO_PRIORITY:
        high = low + min(stride, NO_PRIORITY - low)
        priorities = scratch.priorities[
            : _list_priorities(table, scratch, node, low, high, without)
        ]
        for i in range(len(priorities)):
            priority = priorities[i] if takes_all else _next_priority(priorities, priority)
            best = better_split(table, rules, scratch, node, priority, best)
            n_drawn += 1
            if n_drawn < count:
                but_last = best
            elif best.gain != CONSTANT:
                return Draw(best, but_last, priority)
        low = high
    return Draw(best, but_last, NO_PRIORITY)


@inlined
def _list_priorities(
    table: SplitColumns, scratch: NodeScratch, node: Node, low: int, high: int, without: int
) -> int:
    n_listed = 0
    for column in range(table.n_shared):
        priority = scratch.priorities[n_listed] = priority_of(table, node, column)
        n_listed += (low <= priority) & (priority < high) & (column != without)
    return n_listed


@inlined
def _next_priority(priorities: Ints, last: int) -> int:
    lowest = NO_PRIORITY
    for i in range(len(priorities)):
        lowest = min(lowest, priorities[i] if priorities[i] > last else NO_PRIORITY)
    return lowest


@inlined
def unless_constant(split: NodeSplit, fallback: NodeSplit) -> NodeSplit:
    return fallback if split.gain == CONSTANT else split


@inlined
def with_column(
    table: SplitColumns,
    rules: GrowthRules,
    scratch: NodeScratch,
    node: Node,
    shared: Draw,
    column: int,
) -> NodeSplit:
    """The split once `column` joins the shared ones: if drawn, it pushes out the last of them."""
    priority = priority_of(table, node, column)
    if priority > shared.last_priority:
        return shared.best
    winner = better_split(table, rules, scratch, node, priority, shared.but_last)
    return unless_constant(winner, shared.best)


@inlined
def without_column(
    table: SplitColumns,
    rules: GrowthRules,
    scratch: NodeScratch,
    node: Node,
    shared: Draw,
    column: int,
) -> NodeSplit:
    """The split once `column` leaves. `shared` holds one draw to spare, to take its place."""
    if priority_of(table, node, column) > shared.last_priority:
        return unless_constant(shared.but_last, shared.best)
    if column != shared.best.priority & COLUMN_BITS:
        return shared.best
    return draw(table, rules, scratch, node, rules.draws - 1, column).best
