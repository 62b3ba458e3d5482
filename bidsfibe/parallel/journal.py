"""Let a long job resume from its last costly step.

A job is deterministic, so a call to `remember` is known by how many began before it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from time import monotonic
from typing import Any, TypeVar

from bidsfibe.parallel import records

T = TypeVar("T")
SAVE_EVERY = 20.0  # seconds


class _Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.calls = 0
        self.due = monotonic() + SAVE_EVERY
        # A step is its call's number, the number of the first call after it, and its value.
        self.unsaved: list[tuple[int, int, Any]] = []
        self.saved = {step[0]: step for steps in records.recover(path) for step in steps}

    def save(self) -> None:
        records.append(self.path, self.unsaved)
        self.unsaved = []
        self.due = monotonic() + SAVE_EVERY


_current: ContextVar[_Journal | None] = ContextVar("journal", default=None)


def remember(compute: Callable[[], T]) -> T:
    """Return ``compute()``, or what it gave at this point of an interrupted run of this job.

    Since `compute` may be skipped, later steps must depend only on its value: plain data, which
    the caller leaves unchanged.
    """
    journal = _current.get()
    if journal is None:
        return compute()
    call = journal.calls
    if call in journal.saved:
        _, journal.calls, value = journal.saved.pop(call)
        return value
    journal.calls += 1
    value = compute()
    while journal.unsaved and journal.unsaved[-1][0] > call:
        journal.unsaved.pop()  # a finished step stands for those inside it
    journal.unsaved.append((call, journal.calls, value))
    if monotonic() >= journal.due:
        journal.save()
    return value


@contextmanager
def journal_at(path: Path | None) -> Iterator[None]:
    """Keep the steps of the job that runs inside this block in a file, if there is one."""
    # A worker on another machine may not see the work folder.
    token = _current.set(_Journal(path) if path and path.parent.is_dir() else None)
    try:
        yield
    finally:
        _current.reset(token)
