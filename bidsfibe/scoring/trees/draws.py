"""Which column a node splits on, and how one column more or less changes that.

As in scikit-learn, a node draws columns in random order until it has enough and one of them is
not constant. Here the order is that of the columns' tickets, so no column disturbs that of others.
"""

from typing import NamedTuple

from bidsfibe.arrays import Ints
from bidsfibe.scoring.trees.layout import Node, Rules, Scratch, Split, Table, inlined
from bidsfibe.scoring.trees.splits import COLUMN_BITS, CONSTANT, challenge, ticket_of

NO_TICKET = 1 << 62
NO_COLUMN = -1


class Draw(NamedTuple):
    best: Split
    but_last: Split
    """The best of one draw fewer."""
    last_ticket: int
    """Columns with a higher ticket are not drawn."""


@inlined
def draw(
    table: Table, rules: Rules, scratch: Scratch, node: Node, count: int, without: int
) -> Draw:
    """Draw `count` of the shared columns, passing over the column `without`."""
    best = but_last = Split(CONSTANT, NO_TICKET, 0.0)
    takes_all = rules.draws > table.n_shared
    # Only low tickets are likely to be needed, so those are listed first.
    stride = (
        NO_TICKET
        if takes_all
        else NO_TICKET // table.n_shared * min(count + count // 4 + 4, table.n_shared)
    )
    n_drawn, ticket, low = 0, -1, 0
    while low < NO_TICKET:
        high = low + min(stride, NO_TICKET - low)
        tickets = scratch.tickets[: _list_tickets(table, scratch, node, low, high, without)]
        for i in range(len(tickets)):
            ticket = tickets[i] if takes_all else _next_ticket(tickets, ticket)
            best = challenge(table, rules, scratch, node, ticket, best)
            n_drawn += 1
            if n_drawn < count:
                but_last = best
            elif best.gain != CONSTANT:
                return Draw(best, but_last, ticket)
        low = high
    return Draw(best, but_last, NO_TICKET)


@inlined
def _list_tickets(
    table: Table, scratch: Scratch, node: Node, low: int, high: int, without: int
) -> int:
    n_listed = 0
    for column in range(table.n_shared):
        ticket = scratch.tickets[n_listed] = ticket_of(table, node, column)
        n_listed += (low <= ticket) & (ticket < high) & (column != without)
    return n_listed


@inlined
def _next_ticket(tickets: Ints, last: int) -> int:
    lowest = NO_TICKET
    for i in range(len(tickets)):
        lowest = min(lowest, tickets[i] if tickets[i] > last else NO_TICKET)
    return lowest


@inlined
def unless_constant(split: Split, fallback: Split) -> Split:
    return fallback if split.gain == CONSTANT else split


@inlined
def with_column(
    table: Table, rules: Rules, scratch: Scratch, node: Node, shared: Draw, column: int
) -> Split:
    """The split once `column` joins the shared ones: if drawn, it pushes out the last of them."""
    ticket = ticket_of(table, node, column)
    if ticket > shared.last_ticket:
        return shared.best
    winner = challenge(table, rules, scratch, node, ticket, shared.but_last)
    return unless_constant(winner, shared.best)


@inlined
def without_column(
    table: Table, rules: Rules, scratch: Scratch, node: Node, shared: Draw, column: int
) -> Split:
    """The split once `column` leaves. `shared` holds one draw to spare, to take its place."""
    if ticket_of(table, node, column) > shared.last_ticket:
        return unless_constant(shared.but_last, shared.best)
    if column != shared.best.ticket & COLUMN_BITS:
        return shared.best
    return draw(table, rules, scratch, node, rules.draws - 1, column).best
