"""Data that many jobs read, and that travels to each worker once."""

import mmap
import pickle
from collections.abc import Mapping
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import cloudpickle

T = TypeVar("T")
_ALIGNMENT = 64

delivered: ContextVar[Mapping[str, Any] | None] = ContextVar("delivered", default=None)
"""Values by address, where a cluster delivers them. Local workers map the file at the address."""


class Shared(Generic[T]):
    """Holds a value, which jobs must not change. With an address, it pickles as that alone."""

    def __init__(self, value: T) -> None:
        self._value = value
        self.address: str | None = None

    def get(self) -> T:
        if self.address is None or hasattr(self, "_value"):
            return self._value
        values = delivered.get()
        return _map(self.address) if values is None else values[self.address]

    def __getstate__(self) -> dict[str, Any]:
        return {"address": self.address} if self.address else vars(self)


def write(value: Any, path: Path) -> None:
    """Save a value with its arrays laid out for mapping, so that workers share their memory."""
    buffers: list[pickle.PickleBuffer] = []
    skeleton = cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    with path.open("wb") as file:
        pickle.dump((skeleton, [buffer.raw().nbytes for buffer in buffers]), file)
        for buffer in buffers:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            file.write(buffer.raw())


@lru_cache(maxsize=32)
def _map(address: str) -> Any:
    # This run wrote the file, in a folder that only its user can open.
    with Path(address).open("rb") as file:
        skeleton, sizes = pickle.load(file)
        end = file.tell()
        # Copy-on-write, since Numba would compile every kernel again for read-only arrays.
        memory = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    buffers = []
    for size in sizes:
        start = end + -end % _ALIGNMENT
        end = start + size
        buffers.append(memory[start:end])
    return pickle.loads(skeleton, buffers=buffers)
