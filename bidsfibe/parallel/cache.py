"""Caches in each worker, bounded by the size of the arrays that they hold."""

import weakref
from collections.abc import Callable, Hashable
from hashlib import sha256
from threading import Lock
from typing import Any, Generic, TypeVar

import numpy as np

T = TypeVar("T", bound=tuple)
_ENTRY_BYTES = 2**15  # for what an entry holds beside its arrays


class ArrayCache(Generic[T]):
    """Holds tuples, and forgets the least recently used before it computes another."""

    def __init__(self, limit: int, largest: float = np.inf) -> None:
        """Both are in bytes. An entry beyond `largest` is not held at all."""
        self._limit, self._largest = limit, largest
        self._entries: dict[Hashable, tuple[T, int]] = {}
        self._total = 0
        self._lock = Lock()  # Dask's workers may be threads

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        with self._lock:
            entry = self._entries.pop(key, None)
            if entry:
                self._entries[key] = entry
                return entry[0]
        self.shrink()  # before computing, so that two large entries never coexist
        value = compute()
        size = _ENTRY_BYTES + _bytes_in(value)
        if size <= self._largest:
            with self._lock:
                self._total += 0 if key in self._entries else size
                self._entries[key] = value, size
        return value

    def shrink(self) -> None:
        with self._lock:
            while self._total > self._limit:
                self._total -= self._entries.pop(next(iter(self._entries)))[1]


def _bytes_in(value: Any) -> int:
    return sum(map(_bytes_in, value)) if isinstance(value, tuple) else getattr(value, "nbytes", 0)


# Room for what the five training sets of 2,000 columns need.
_results: ArrayCache[Any] = ArrayCache(3 * 2**27, largest=2**26)
_digests: dict[int, bytes] = {}


def shared(compute: Callable[..., T], *arguments: Any) -> T:
    """Return `compute(*arguments)`, once for all the methods, targets and shuffles that ask.

    Arrays count by their content, and must not change afterwards.
    """
    return _results.get((compute, _key(arguments)), lambda: compute(*arguments))


def _key(value: Any) -> Hashable:
    if isinstance(value, tuple):
        return tuple(map(_key, value))
    if not isinstance(value, np.ndarray):
        return value
    if id(value) not in _digests:
        _digests[id(value)] = sha256(np.ascontiguousarray(value).data).digest()
        weakref.finalize(value, _digests.pop, id(value), None).atexit = False
    return value.shape, value.dtype, _digests[id(value)]
