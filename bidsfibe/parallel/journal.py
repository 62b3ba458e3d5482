"""Let a long job resume from its last costly step.

A job is deterministic, so a call to `remember` is known by how many began before it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import takewhile
from pathlib import Path
from time import monotonic
from typing import Any, BinaryIO, TypeVar

from bidsfibe.files import atomic
from bidsfibe.parallel import records

T = TypeVar("T")
SAVE_EVERY = 20.0  # seconds


class _Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.file: BinaryIO | None = None
        self.calls = 0
        self.due = monotonic() + SAVE_EVERY
        # A step is its call's number, the number of the first call after it, and its value.
        # Steps may be cut by the clock, so none is valid without all those before it.
        batches = takewhile(bool, records.recover(path))
        self.unsaved: list[tuple[int, int, Any]] = [step for batch in batches for step in batch]
        self.saved = {step[0]: step for step in self.unsaved}

    def save(self) -> None:
        if self.file:
            self._write(self.file)
        else:
            # A new file: on a cluster, an abandoned attempt may still be writing to the old one.
            with atomic(self.path) as scratch, scratch.open("wb") as file:
                self._write(file)
            self.file = self.path.open("ab")
        self.unsaved = []
        self.due = monotonic() + SAVE_EVERY

    def _write(self, file: BinaryIO) -> None:
        file.write(records.pack(self.unsaved))
        file.flush()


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
    journal = _Journal(path) if path and path.parent.is_dir() else None
    token = _current.set(journal)
    try:
        yield
    finally:
        _current.reset(token)
        if journal and journal.file:
            journal.file.close()
