"""Plans say what may run side by side, and leave it to a runner where and when.

A job is a `functools.partial` of a module-level function: picklable and deterministic. A plan is a
generator that yields a list of jobs and plans, and is sent the list of their results. Only jobs
do heavy work, so however deeply plans nest, there is one level of parallelism.
"""

from collections.abc import Generator
from functools import partial
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")
Plan: TypeAlias = Generator[list[Any], list[Any], T]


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
