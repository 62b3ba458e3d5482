"""The split of one node on one column."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from bidsfibe.scoring.trees.layout import Node, Rows, Rules, Scratch, Split, Table, inlined

COLUMN_BITS = (1 << 24) - 1
# Gains below any real one. Only a constant column makes a node draw another.
NO_SPLIT = -1.0
CONSTANT = -2.0
SAME_VALUE = np.float32(1e-7)
ONE = np.uint64(1)


@inlined
def scramble(bits: np.uint64) -> np.uint64:
    bits *= np.uint64(0x9E3779B97F4A7C15)
    return (bits ^ (bits >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)


@inlined
def ticket_of(table: Table, node: Node, column: int) -> int:
    chance = np.int64(scramble(node.key ^ table.tags[np.uint64(column)]) >> np.uint64(2))
    return (chance & ~COLUMN_BITS) | column  # type: ignore[return-value]


@inlined
def better(a: Split, b: Split) -> Split:
    return a if (a.gain > b.gain) | ((a.gain == b.gain) & (a.ticket < b.ticket)) else b


@inlined
def split_on(table: Table, rules: Rules, scratch: Scratch, node: Node, ticket: int) -> Split:
    if rules.random_thresholds:
        return _random_split(table, rules, scratch, node, ticket)
    return _best_split(table, rules, scratch, node, ticket)


@inlined
def _contrast(left_sum: float, total: float, left_weight: float, right_weight: float) -> float:
    """Symmetric to the last bit, so that columns which part the rows alike tie exactly."""
    return (left_sum * right_weight - (total - left_sum) * left_weight) ** 2


@inlined
def _line_up(ranks: Rows, rows: Rows, scratch: Scratch) -> None:
    """Sort rows into `scratch.line` without comparing: set a bit at each rank, read them back."""
    bitmap, row_at, line = scratch.bitmap, scratch.row_at, scratch.line
    if len(bitmap) == 1:
        word = np.uint64(0)
        for i in range(len(rows)):
            rank = ranks[rows[i]]
            row_at[rank] = rows[i]
            word |= ONE << rank
        for i in range(len(rows)):
            line[i] = row_at[trailing_zeros(word)]
            word &= word - ONE
        return
    for i in range(len(rows)):
        rank = np.uint64(ranks[rows[i]])
        row_at[rank] = rows[i]
        bitmap[rank >> np.uint64(6)] |= ONE << (rank & np.uint64(63))
    filled = np.uint64(0)
    for at in range(len(bitmap)):
        word, bitmap[at] = bitmap[at], 0
        while word:
            line[filled] = row_at[np.uint64(64 * at) + trailing_zeros(word)]
            filled += ONE
            word &= word - ONE


@inlined
def _best_split(table: Table, rules: Rules, scratch: Scratch, node: Node, ticket: int) -> Split:
    values, line, n_rows = table.values[ticket & COLUMN_BITS], scratch.line, len(node.rows)
    _line_up(table.ranks[ticket & COLUMN_BITS], node.rows, scratch)
    if values[line[n_rows - 1]] <= values[line[0]] + SAME_VALUE:
        return Split(CONSTANT, ticket, 0.0)
    for output in range(1, len(scratch.left)):
        scratch.left[output] = 0.0
    best, cut, left_weight, left_sum, total = NO_SPLIT, 0, 0.0, 0.0, scratch.totals[0]
    for i in range(n_rows - rules.min_leaf):
        row = line[i]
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
        if i + 1 >= rules.min_leaf and values[line[i + 1]] > values[row] + SAME_VALUE:
            gain = contrast / (left_weight * right_weight)
            cut = i if gain > best else cut
            best = gain if gain > best else best
    return Split(best, ticket, values[line[cut]] / 2.0 + values[line[cut + 1]] / 2.0)


@inlined
def _random_split(table: Table, rules: Rules, scratch: Scratch, node: Node, ticket: int) -> Split:
    values, rows = table.values[ticket & COLUMN_BITS], node.rows
    low = high = values[rows[0]]
    for i in range(len(rows)):
        low, high = min(low, values[rows[i]]), max(high, values[rows[i]])
    if high <= low + SAME_VALUE:
        return Split(CONSTANT, ticket, 0.0)
    share = np.int64(scramble(np.uint64(ticket | COLUMN_BITS)) >> np.uint64(40)) / 2.0**24
    threshold = low + share * (np.float64(high) - low)
    contrast, n_left, left_weight = 0.0, 0, 0.0
    for output in range(len(scratch.totals)):
        n_left, left_weight, left_sum = 0, 0.0, 0.0
        for i in range(len(rows)):
            goes_left = values[rows[i]] <= threshold
            n_left += goes_left
            left_weight += goes_left * scratch.weights[rows[i]]
            left_sum += goes_left * scratch.sums[output, rows[i]]
        right_weight = node.weight - left_weight
        contrast += _contrast(left_sum, scratch.totals[output], left_weight, right_weight)
    if min(n_left, len(rows) - n_left) < rules.min_leaf:
        return Split(NO_SPLIT, ticket, 0.0)
    return Split(contrast / (left_weight * (node.weight - left_weight)), ticket, threshold)
