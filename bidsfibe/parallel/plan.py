"""Plans say what may run side by side, and leave it to a runner where and when.

A job is a `functools.partial` of a module-level function: picklable and deterministic. A plan is a
generator that yields a list of jobs and plans, and is sent the list of their results. Only jobs
do heavy work, so however deeply plans nest, there is one level of parallelism.
"""

import heapq
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")
Plan: TypeAlias = Generator[list[Any], list[Any], T]
_Position = tuple[int, ...]  # step and index at each level, which sorts in list order


def each(work: Iterable[Any]) -> Plan[list[Any]]:
    """Run jobs and plans side by side, as one plan."""
    return (yield list(work))


def named(**work: Any) -> Plan[SimpleNamespace]:
    """Run jobs and plans side by side, and return their results by name. None is left out."""
    given = {name: one for name, one in work.items() if one is not None}
    done = yield list(given.values())
    return SimpleNamespace(**dict.fromkeys(work) | dict(zip(given, done, strict=True)))


def run_inline(work: Plan[T] | partial[T]) -> T:
    """Run a job or a plan in this process, in order."""
    if isinstance(work, partial):
        return work()
    try:
        step = next(work)
        while True:
            step = work.send([run_inline(part) for part in step])
    except StopIteration as finished:
        return finished.value


@dataclass
class JobCount:
    """The jobs to compute. `known` grows, since a plan yields its jobs one step at a time."""

    done: int = 0
    known: int = 0


@dataclass(eq=False)
class _OpenPlan:
    plan: Plan[Any]
    parent: "_OpenPlan | None"
    position: _Position
    results: list[Any]
    step: int = -1
    missing: int = 0


@dataclass(eq=False)
class Job:
    call: partial[Any]
    parent: _OpenPlan
    position: _Position

    @property
    def key(self) -> str:
        """The job's position and function, which identify its checkpoint."""
        return f"{self.position} {getattr(self.call.func, '__qualname__', '')}"


class Tree:
    def __init__(self, work: list[Any]) -> None:
        self.results: list[Any] | None = None
        self.count = JobCount()
        self._ready: list[tuple[_Position, Job]] = []
        self._advance(_OpenPlan(_all_of(work), None, (), []), None)

    @property
    def has_ready(self) -> bool:
        return bool(self._ready)

    def jobs(self) -> Iterator[Job]:
        """Yield the jobs that can start now, earliest in the lists first."""
        while self._ready:
            yield heapq.heappop(self._ready)[1]

    def put_back(self, job: Job) -> None:
        heapq.heappush(self._ready, (job.position, job))

    def finish(self, job: Job, value: Any, *, reused: bool = False) -> None:
        if reused:  # Counted as done, it would shorten the estimate of the time left.
            self.count.known -= 1
        else:
            self.count.done += 1
        self._deliver(job.parent, job.position[-1], value)

    def _advance(self, node: _OpenPlan, results: list[Any] | None) -> None:
        try:
            parts = node.plan.send(results)  # type: ignore[arg-type]
            while not parts:
                parts = node.plan.send([])
        except StopIteration as finished:
            if node.parent:
                self._deliver(node.parent, node.position[-1], finished.value)
            else:
                self.results = finished.value
            return
        node.step += 1
        node.results, node.missing = [None] * len(parts), len(parts)
        for index, part in enumerate(parts):
            position = (*node.position, node.step, index)
            if isinstance(part, partial):
                self.count.known += 1
                heapq.heappush(self._ready, (position, Job(part, node, position)))
            else:
                self._advance(_OpenPlan(part, node, position, []), None)

    def _deliver(self, node: _OpenPlan, index: int, value: Any) -> None:
        node.results[index] = value
        node.missing -= 1
        if not node.missing:
            self._advance(node, node.results)


def _all_of(work: list[Any]) -> Plan[list[Any]]:
    return (yield work)
