"""A run as a tree of plans and jobs: what may start next, and how much is left."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from time import monotonic
from typing import Any, NamedTuple

from bidsfibe.parallel.plan import Plan


class Estimate(NamedTuple):
    done: int
    total: int
    fraction: float  # of the time
    seconds_left: float
    lower_bound: bool  # nothing has finished yet, so the rest may be larger than it looks


@dataclass(eq=False)
class Node:
    work: Any
    parent: "Node | None" = None
    position: tuple[int, ...] = ()  # (step, index) at each level, which sorts in list order
    started: float | None = None  # when a worker took this job
    seconds: float = 0.0  # of the finished jobs at or below this node

    # A plan's present step
    step: int = -1
    results: list[Any] = field(default_factory=list)
    begun: set["Node"] = field(default_factory=set)
    n_done: int = 0
    done_seconds: float = 0.0

    @property
    def key(self) -> str:
        return f"{self.position} {getattr(self.work.func, '__qualname__', '')}"


class Tree:
    """Opens plans no sooner than their jobs are wanted, so a long list of them costs no memory."""

    def __init__(self, work: list[Any]) -> None:
        self.results: list[Any] | None = None
        self._ready: list[tuple[tuple[int, ...], Any, Node]] = []
        self._root = Node(_all_of(work))
        self._opened = monotonic()
        self._reused_seconds = 0.0
        self._advance(self._root, None)

    @property
    def has_ready(self) -> bool:
        return bool(self._ready)

    def jobs(self) -> Iterator[Node]:
        """Yield the jobs that can start now, earliest in the lists first."""
        while self._ready:
            position, work, parent = heapq.heappop(self._ready)
            node = Node(work, parent, position)
            parent.begun.add(node)
            if isinstance(work, partial):
                yield node
            else:
                self._advance(node, None)

    def finish(self, job: Node, value: Any, seconds: float, *, reused: bool = False) -> None:
        node: Node | None = job
        while node:
            node.seconds += seconds
            node = node.parent
        self._reused_seconds += seconds * reused
        self._deliver(job, value)

    def estimate(self) -> Estimate:
        """Suppose that what has not begun is like its siblings. Safe to call from any thread."""
        root, now = self._root, monotonic()
        spent, expected = _cost(root, now)
        fresh = spent - self._reused_seconds
        left = (expected - spent) * (now - self._opened) / fresh if fresh > 1e-6 else 0.0
        fraction = spent / expected if expected else 0.0
        return Estimate(root.n_done, len(root.results), fraction, left, root.n_done == 0)

    def _advance(self, plan: Node, results: list[Any] | None) -> None:
        try:
            parts = plan.work.send(results)
            while not parts:
                parts = plan.work.send([])
        except StopIteration as finished:
            self._deliver(plan, finished.value)
            return
        plan.step += 1
        plan.results, plan.n_done, plan.done_seconds = [None] * len(parts), 0, 0.0
        for index, part in enumerate(parts):
            heapq.heappush(self._ready, ((*plan.position, plan.step, index), part, plan))

    def _deliver(self, node: Node, value: Any) -> None:
        plan = node.parent
        if plan is None:
            self.results = value
            return
        plan.begun.remove(node)
        plan.results[node.position[-1]] = value
        plan.n_done += 1
        plan.done_seconds += node.seconds
        if plan.n_done == len(plan.results):
            self._advance(plan, plan.results)


def _all_of(work: list[Any]) -> Plan[list[Any]]:
    return (yield work)


def _cost(node: Node, now: float) -> tuple[float, float]:
    """Return the worker-seconds that a node has taken, and those it should take in all."""
    if node.started is not None:
        return now - node.started, now - node.started
    begun = tuple(node.begun)
    costs = [_cost(child, now) for child in begun]
    spent = node.seconds + sum(
        cost[0] - child.seconds for child, cost in zip(begun, costs, strict=True)
    )
    known = [expected for _, expected in costs]
    typical = node.done_seconds / node.n_done if node.n_done else max(known, default=0.0)
    waiting = len(node.results) - node.n_done - len(begun)
    left = sum(max(expected, typical) - taken for taken, expected in costs)
    return spent, spent + left + max(waiting, 0) * typical
