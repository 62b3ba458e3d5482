"""A run as a tree of plans and jobs: which job may start next."""

import heapq
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from bidsfibe.parallel.forecast import Account, Forecast
from bidsfibe.parallel.plan import Plan

_Position = tuple[int, ...]  # step and index at each level, which sorts in list order


@dataclass(eq=False)
class _OpenPlan:
    plan: Plan[Any]
    parent: "_OpenPlan | None"
    position: _Position
    account: Account
    results: list[Any]
    step: int = -1
    missing: int = 0


@dataclass(eq=False)
class Job:
    call: partial[Any]
    parent: _OpenPlan
    position: _Position

    @property
    def kind(self) -> str:
        return _kind(self.call)

    @property
    def key(self) -> str:
        return f"{self.position} {self.kind}"


class Tree:
    def __init__(self, work: list[Any]) -> None:
        self.results: list[Any] | None = None
        self.forecast = Forecast()
        self._ready: list[tuple[_Position, Job]] = []
        self._advance(_OpenPlan(_all_of(work), None, (), self.forecast.root, []), None)

    @property
    def has_ready(self) -> bool:
        return bool(self._ready)

    def jobs(self) -> Iterator[Job]:
        """Yield the jobs that can start now, earliest in the lists first."""
        while self._ready:
            yield heapq.heappop(self._ready)[1]

    def start(self, job: Job) -> None:
        self.forecast.start(job, job.kind)

    def finish(self, job: Job, value: Any, seconds: float, *, reused: bool = False) -> None:
        self.forecast.finish(job, job.kind, job.parent.account, seconds, reused)
        self._deliver(job.parent, job.position[-1], value)

    def _advance(self, node: _OpenPlan, results: list[Any] | None) -> None:
        try:
            parts = node.plan.send(results)  # type: ignore[arg-type]
            while not parts:
                parts = node.plan.send([])
        except StopIteration as finished:
            self.forecast.enter_step(node.account, None, Counter())
            if node.parent:
                self._deliver(node.parent, node.position[-1], finished.value)
            else:
                self.results = finished.value
            return
        node.step += 1
        node.results, node.missing = [None] * len(parts), len(parts)
        jobs = Counter(_kind(part) for part in parts if isinstance(part, partial))
        self.forecast.enter_step(node.account, _kind(parts[0]), jobs)
        for index, part in enumerate(parts):
            position = (*node.position, node.step, index)
            if isinstance(part, partial):
                heapq.heappush(self._ready, (position, Job(part, node, position)))
            else:
                self._advance(_OpenPlan(part, node, position, node.account.branch(), []), None)

    def _deliver(self, node: _OpenPlan, index: int, value: Any) -> None:
        node.results[index] = value
        node.missing -= 1
        if not node.missing:
            self._advance(node, node.results)


def _all_of(work: list[Any]) -> Plan[list[Any]]:
    return (yield work)


def _kind(part: Any) -> str:
    """Name the code of a job or plan. A method goes by its object's class, not by a base class."""
    code = part.func if isinstance(part, partial) else part
    owner = getattr(code, "__self__", None)
    return f"{type(owner).__name__} {getattr(code, '__qualname__', '')}"
