"""Run one job the same way in this process, a local worker or a Dask worker."""

import sys
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

from threadpoolctl import ThreadpoolController

from bidsfibe.parallel.journal import journal_at


class Outcome(NamedTuple):
    value: Any
    seconds: float


def execute(job: Callable[[], Any], journal: Path | None) -> Outcome:
    start = perf_counter()
    with one_thread(), journal_at(journal):
        value = job()
    return Outcome(value, perf_counter() - start)


def one_thread() -> Any:
    """Hold BLAS and OpenMP to one thread, whose sums are the same on any number of cores."""
    return _thread_pools(len(sys.modules)).limit(limits=1)


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    # Finding the pools takes milliseconds, and only an import can add one.
    return ThreadpoolController()
