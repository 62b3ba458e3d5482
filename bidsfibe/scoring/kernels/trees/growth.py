"""Grow many variants of a forest together, each with one column more or less than the others.

Variants travel down a tree as a group for as long as they choose the same split. One that chooses
another goes on alone, and even then often meets rows on which the shared columns were searched.
Branches that no test row reaches are not grown.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bidsfibe.arrays import Floats, Ints
from bidsfibe.scoring.kernels.trees.splits import (
    COLUMN_BITS,
    NO_COLUMN,
    Draw,
    GrowthRules,
    Node,
    NodeScratch,
    NodeSplit,
    Rows,
    SplitColumns,
    TreeSample,
    draw,
    inlined,
    kernel,
    new_scratch,
    scramble,
    unless_constant,
    with_column,
    without_column,
)

# Adding and subtracting this rounds a term so that sums are exact, in whatever order.
ROUNDER = 2.0**20
MEMO_BITS = 9
MEMO = np.dtype(
    [("key", "u8"), ("gain", "f8", 2), ("priority", "i8", 3), ("threshold", "f8", 2)], align=True
)


class PendingNode(NamedTuple):
    """A node, as ranges of training rows, test rows and variants."""

    start: int
    stop: int
    test_start: int
    test_stop: int
    first: int
    last: int
    depth: int
    column: int
    """The column to split it on, if that has been chosen."""


class Growth(NamedTuple):
    changes: Ints
    """The column that each variant adds or, if shared, removes; or NO_COLUMN."""
    variants: Rows
    rows: Rows
    test_rows: Rows
    stack: Ints
    thresholds: Floats
    """One for each task on the stack."""
    memo: np.ndarray
    leaf_sums: Floats
    """Outputs by test rows by variants."""
    importance: Floats


def grow(
    table: SplitColumns, sample: TreeSample, rules: GrowthRules, changes: Ints
) -> tuple[Floats, Floats]:
    """Return the mean leaf of each variant for each test row, and each column's importance.

    Importance, the summed fall in impurity, is that of a single variant. For it, give a table
    without test rows: trees are then grown in full.
    """
    n_outputs, n_train = sample.targets.shape
    n_columns, n_rows = table.values.shape
    n_tasks = len(changes) + 2 * min(rules.max_depth, n_train) + 2
    growth = Growth(
        changes=changes,
        variants=np.arange(len(changes), dtype=np.uint32),
        rows=np.empty(n_train, np.uint32),
        test_rows=np.arange(n_train, n_rows, dtype=np.uint32),
        stack=np.empty((n_tasks, len(PendingNode._fields)), np.intp),
        thresholds=np.empty(n_tasks),
        memo=np.zeros(1 << MEMO_BITS, MEMO),
        leaf_sums=np.zeros((n_outputs, n_rows - n_train, len(changes))),
        importance=np.zeros(n_columns),
    )
    _grow_trees(table, sample, rules, new_scratch(table, sample), growth)
    return growth.leaf_sums.T / len(sample.weights), growth.importance


@kernel
def _grow_trees(
    table: SplitColumns,
    sample: TreeSample,
    rules: GrowthRules,
    scratch: NodeScratch,
    growth: Growth,
) -> None:
    n_test = len(growth.test_rows)
    for tree in range(len(sample.weights)):
        n_rows = _fill_bag(sample, tree, scratch, growth.rows)
        root = PendingNode(0, n_rows, 0, n_test, 0, len(growth.variants), 0, NO_COLUMN)
        top = _push(growth, 0, root, 0.0)
        while top:
            top -= 1
            s = growth.stack[top]
            task = PendingNode(s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7])
            if task.column != NO_COLUMN:
                top = _divide(table, growth, top, task)
                continue
            node, pure = _sum_up(sample, tree, scratch, growth.rows[task.start : task.stop])
            if pure or task.depth >= rules.max_depth or len(node.rows) < rules.min_split:
                _add_leaf(scratch, growth, node, task, task.first, task.last)
            else:
                top = _choose_splits(table, rules, scratch, growth, top, node, task)


@inlined
def _push(growth: Growth, top: int, task: PendingNode, threshold: float) -> int:
    for field in range(len(task)):
        growth.stack[top, field] = task[field]
    growth.thresholds[top] = threshold
    return top + 1


@inlined
def _fill_bag(sample: TreeSample, tree: int, scratch: NodeScratch, rows: Rows) -> int:
    n_rows = 0
    for row in range(len(rows)):
        weight = sample.weights[tree, row]
        scratch.weights[row] = weight + ROUNDER - ROUNDER
        for output in range(len(sample.targets)):
            scratch.sums[output, row] = weight * sample.targets[output, row] + ROUNDER - ROUNDER
        rows[n_rows] = row
        n_rows += weight > 0
    return n_rows


@inlined
def _sum_up(sample: TreeSample, tree: int, scratch: NodeScratch, rows: Rows) -> tuple[Node, bool]:
    weight, key, pure = 0.0, sample.tree_tags[tree], True
    for output in range(len(scratch.totals)):
        total = 0.0
        for i in range(len(rows)):
            total += scratch.sums[output, rows[i]]
        scratch.totals[output] = total
    for i in range(len(rows)):
        weight += scratch.weights[rows[i]]
        key += sample.row_tags[rows[i]]
        pure &= sample.y[rows[i]] == sample.y[rows[0]]
    return Node(rows, weight, scramble(key)), pure


@inlined
def _add_leaf(
    scratch: NodeScratch, growth: Growth, node: Node, task: PendingNode, first: int, last: int
) -> None:
    variants = growth.variants[first:last]
    for output in range(len(scratch.totals)):
        mean = scratch.totals[output] / node.weight
        for at in range(task.test_start, task.test_stop):
            sums = growth.leaf_sums[output, growth.test_rows[at] - len(growth.rows)]
            for i in range(len(variants)):
                sums[variants[i]] += mean


@inlined
def _partition(rows: Rows, values: NDArray[np.float32], threshold: float) -> int:
    """Move the rows that go left to the front, without a branch to mispredict."""
    n_left = np.uint64(0)
    for i in range(len(rows)):
        row = rows[i]
        rows[i], rows[n_left] = rows[n_left], row
        n_left += np.uint64(values[row] <= threshold)
    return np.int64(n_left)  # type: ignore[return-value]


@inlined
def _divide(table: SplitColumns, growth: Growth, top: int, task: PendingNode) -> int:
    start, stop, test_start, test_stop, first, last, depth, column = task
    values, threshold = table.values[column], growth.thresholds[top]
    cut = start + _partition(growth.rows[start:stop], values, threshold)
    test_cut = test_start + _partition(growth.test_rows[test_start:test_stop], values, threshold)
    in_full = len(growth.test_rows) == 0
    left = PendingNode(start, cut, test_start, test_cut, first, last, depth + 1, NO_COLUMN)
    right = PendingNode(cut, stop, test_cut, test_stop, first, last, depth + 1, NO_COLUMN)
    for child in (left, right):
        _push(growth, top, child, 0.0)
        top += in_full | (child.test_start < child.test_stop)
    return top


@inlined
def _shared_draw(
    table: SplitColumns, rules: GrowthRules, scratch: NodeScratch, growth: Growth, node: Node
) -> Draw:
    memo = growth.memo[node.key >> np.uint64(64 - MEMO_BITS)]
    if memo.key != node.key:
        found = draw(table, rules, scratch, node, rules.draws, NO_COLUMN)
        memo.key, memo.priority[2] = node.key, found.last_priority
        memo.gain[0], memo.priority[0], memo.threshold[0] = found.best
        memo.gain[1], memo.priority[1], memo.threshold[1] = found.but_last
    return Draw(
        NodeSplit(memo.gain[0], memo.priority[0], memo.threshold[0]),
        NodeSplit(memo.gain[1], memo.priority[1], memo.threshold[1]),
        memo.priority[2],
    )


@inlined
def _choose_splits(
    table: SplitColumns,
    rules: GrowthRules,
    scratch: NodeScratch,
    growth: Growth,
    top: int,
    node: Node,
    task: PendingNode,
) -> int:
    """Queue separately each variant that takes another split, then the rest as a group."""
    shared = _shared_draw(table, rules, scratch, growth, node)
    variants, usual = growth.variants, shared.best
    if 0 <= growth.changes[0] < table.n_shared:
        usual = unless_constant(shared.but_last, shared.best)
    rest = task.first
    for at in range(task.first, task.last):
        column = growth.changes[variants[at]]
        if column >= table.n_shared:
            split = with_column(table, rules, scratch, node, shared, column)
        elif column != NO_COLUMN:
            split = without_column(table, rules, scratch, node, shared, column)
        else:
            split = usual
        if split.priority != usual.priority:
            variants[at], variants[rest] = variants[rest], variants[at]
            top = _queue_split(scratch, growth, top, node, task, split, rest, rest + 1)
            rest += 1
    if rest < task.last:
        top = _queue_split(scratch, growth, top, node, task, usual, rest, task.last)
    return top


@inlined
def _queue_split(
    scratch: NodeScratch,
    growth: Growth,
    top: int,
    node: Node,
    task: PendingNode,
    split: NodeSplit,
    first: int,
    last: int,
) -> int:
    if split.gain < 0:
        _add_leaf(scratch, growth, node, task, first, last)
        return top
    column = split.priority & COLUMN_BITS
    growth.importance[column] += split.gain / node.weight
    start, stop, test_start, test_stop, _, _, depth, _ = task
    chosen = PendingNode(start, stop, test_start, test_stop, first, last, depth, column)
    return _push(growth, top, chosen, split.threshold)
