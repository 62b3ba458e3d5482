"""What a run has finished, whole jobs and the steps of long ones, so that it can resume.

Both are kept in append-only files, which survive a kill at any byte and run no code when read. A
job is deterministic, so a call to `remember` is known by how many began before it.
"""

import dataclasses
import hashlib
import io
import logging
import pickle
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import takewhile
from pathlib import Path
from time import monotonic
from typing import Any, BinaryIO, TypeVar

from bidsfibe.files import atomic

logger = logging.getLogger(__name__)
_HEADER = struct.Struct("<QI")  # the payload's length and checksum
_PLAIN = {
    "builtins": {"complex", "frozenset", "range", "set", "slice"},
    "collections": {"Counter"},
    "numpy": {"dtype", "ndarray"},
    "numpy._core.multiarray": {"_reconstruct", "scalar"},
    "numpy._core.numeric": {"_frombuffer"},
}
T = TypeVar("T")
SAVE_EVERY = 20.0  # seconds


class Checkpoints:
    """Results by the job's key. With no folder, nothing is kept."""

    def __init__(self, folder: Path | None, run: str) -> None:
        self._path = folder / f"{_digest(run)}.done" if folder else None
        saved = recover(self._path) if self._path else ()
        self._saved: dict[str, Any] = dict(filter(None, saved))

    def __len__(self) -> int:
        return len(self._saved)

    def __contains__(self, key: str) -> bool:
        return key in self._saved

    def take(self, key: str) -> Any:
        return self._saved.pop(key)

    def journal(self, key: str) -> Path | None:
        """Where a job keeps its steps until it has finished."""
        return self._path.with_suffix(f".{_digest(key)}.steps") if self._path else None

    def save(self, key: str, result: Any) -> None:
        if self._path and (journal := self.journal(key)):
            append(self._path, (key, result))
            journal.unlink(missing_ok=True)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def append(path: Path, record: Any) -> None:
    with path.open("ab") as file:
        file.write(pack(record))


def pack(record: Any) -> bytes:
    payload = pickle.dumps(record, protocol=5)
    return _HEADER.pack(len(payload), zlib.crc32(payload)) + payload


def recover(path: Path) -> Iterator[Any]:
    """Yield each whole record, or None if it is not plain data, and cut off a torn end."""
    if not path.exists():
        return
    size, whole = path.stat().st_size, 0
    with path.open("r+b") as file:
        while size - whole > _HEADER.size:
            length, checksum = _HEADER.unpack(file.read(_HEADER.size))
            payload = file.read(min(length, size - whole))
            if not payload or len(payload) != length or zlib.crc32(payload) != checksum:
                break
            whole = file.tell()
            try:
                yield _DataUnpickler(io.BytesIO(payload)).load()
            except pickle.UnpicklingError as refusal:
                logger.debug("A saved step will be computed again: %s", refusal)
                yield None
        file.truncate(whole)


class _DataUnpickler(pickle.Unpickler):
    """Builds plain values, arrays, and this package's dataclasses and named tuples."""

    def find_class(self, module: str, name: str) -> Any:
        if name in _PLAIN.get(module, ()):
            return super().find_class(module, name)
        if module.startswith("bidsfibe.") and "." not in name:
            found = super().find_class(module, name)
            is_ours = isinstance(found, type) and found.__module__ == module
            if is_ours and (dataclasses.is_dataclass(found) or issubclass(found, tuple)):
                return found
        raise pickle.UnpicklingError(f"{module}.{name} is not plain data")


class _Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.file: BinaryIO | None = None
        self.calls = 0
        self.due = monotonic() + SAVE_EVERY
        # A step is its call's number, the number of the first call after it, and its value.
        # Steps may be cut by the clock, so none is valid without all those before it.
        batches = takewhile(bool, recover(path))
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
        file.write(pack(self.unsaved))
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
