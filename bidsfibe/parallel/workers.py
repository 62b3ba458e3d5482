"""Worker processes on this machine, and how any worker runs a job and gets the shared data."""

import math
import multiprocessing
import os
import pickle
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import cloudpickle
import joblib
import numpy as np
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor, process_executor
from joblib.externals.loky.backend import get_context
from threadpoolctl import ThreadpoolController

from bidsfibe.errors import TemporaryError
from bidsfibe.parallel import environment
from bidsfibe.parallel.checkpoints import journal_at
from bidsfibe.parallel.environment import ONE_THREAD, exit_quickly

_IDLE_SECONDS = 300
_COMPILING_LOCKS = 16  # Modules that share one only take turns. On macOS, each is an open file.
_STOPS = (signal.SIGINT, signal.SIGTERM)
_spare_pools: dict[int, ProcessPoolExecutor] = {}  # by size; the next fit need not start one
T = TypeVar("T")
_MAPPED_BYTES = 2**20
delivered: ContextVar[Mapping[str, Any] | None] = ContextVar("delivered", default=None)
"""Values by address, where a cluster delivers them. Local workers map the file at the address."""


class Workers(Protocol):
    @property
    def size(self) -> int:
        """How many jobs run at once."""

    def publish(self, value: Any, scratch: Path | None) -> str:
        """Make a value available to every worker, and return its address."""

    def submit(self, job: Callable[[], Any], journal: Path | None) -> Future[Any]: ...

    def result(self, future: Future[Any]) -> Any: ...

    def close(self, abort: bool) -> None:
        """Release the workers and the data. To abort is to stop the jobs that are running."""


class LocalWorkers:
    """A loky pool of our own: joblib's shared one restarts whenever its settings change."""

    def __init__(self, size: int, fork: bool = False) -> None:
        self.size = size
        self._is_forked = fork
        self._folders: list[Path] = []
        self._pool = (None if fork else _take_spare(size)) or _new_pool(size, fork)

    def publish(self, value: Any, scratch: Path | None) -> str:
        if scratch:
            scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folders.append(Path(tempfile.mkdtemp(prefix="shared-", dir=scratch)).absolute())
        path = self._folders[-1] / "value"
        _write(value, path)
        return str(path)

    def submit(self, job: Callable[[], Any], journal: Path | None) -> Future[Any]:
        try:
            return self._pool.submit(execute, job, journal)
        except BrokenProcessPool as error:
            raise _worker_died() from error

    def result(self, future: Future[Any]) -> Any:
        try:
            return future.result()
        except BrokenProcessPool as error:
            raise _worker_died() from error

    def close(self, abort: bool) -> None:
        # A forked worker is a copy of one command, and no use to the next.
        reusable = not (abort or self._is_forked)
        if not reusable or _spare_pools.setdefault(self.size, self._pool) is not self._pool:
            self._pool.shutdown(kill_workers=abort)
        for folder in self._folders:
            shutil.rmtree(folder, ignore_errors=True)


def can_fork() -> bool:
    """A fork copies one thread, and would leave locked whatever the others hold."""
    return sys.platform == "linux" and len(list(Path("/proc/self/task").glob("*"))) == 1


def _new_pool(size: int, fork: bool) -> ProcessPoolExecutor:
    context = multiprocessing.get_context("fork") if fork else get_context()
    compiling = context.Event()
    pool = ProcessPoolExecutor(
        size,
        context=context,
        timeout=None if fork else _IDLE_SECONDS,  # There is no safe time to fork again.
        initializer=_start_worker,
        initargs=(os.getpid(), compiling, [context.Lock() for _ in range(_COMPILING_LOCKS)]),
        env=ONE_THREAD,
    )
    if fork:
        # Signals wait until the fork is over, and each child has its own handlers.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
        try:
            pool.submit(int)  # This starts the workers, before any thread.
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
    environment.relay_compiling(compiling)
    return pool


def _take_spare(size: int) -> ProcessPoolExecutor | None:
    pool = _spare_pools.pop(size, None)
    try:
        if pool:
            pool.submit(int).result()
    except BrokenProcessPool:  # a worker was killed while it stood idle
        return None
    return pool


def _worker_died() -> TemporaryError:
    return TemporaryError(
        "A worker process was lost, most often for lack of memory. "
        "Run again with more memory or fewer processes (--nprocs, n_jobs)."
    )


def _start_worker(parent: int, compiling: Any, locks: list[Any]) -> None:
    """Leave Ctrl-C to the parent, and exit when it has been killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    # loky would take a study's arrays or a compiled kernel for a leak, and restart the worker.
    process_executor._MEMORY_LEAK_CHECK_DELAY = math.inf
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    environment.parent_event, environment.compiling_locks = compiling, locks
    exit_quickly()
    if os.name == "posix":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)
        threading.Thread(target=watch, daemon=True).start()


def execute(job: Callable[[], Any], journal: Path | None) -> Any:
    with one_thread(), journal_at(journal):
        return job()


def one_thread() -> Any:
    """Hold BLAS and OpenMP to one thread, whose sums are the same on any number of cores."""
    return _thread_pools(len(sys.modules)).limit(limits=1)


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    # Finding the pools takes milliseconds, and only an import can add one.
    return ThreadpoolController()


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


def _write(value: Any, path: Path) -> None:
    """Save a value with its large arrays apart, so that workers map them and share their memory.

    joblib alone cannot pickle a class of the user's script, and holds a file open for each array.
    """
    large: list[np.ndarray] = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _MAPPED_BYTES:
            return True
        large.append(np.asarray(buffer.raw()))
        return False

    joblib.dump((cloudpickle.dumps(value, protocol=5, buffer_callback=stays_inside), large), path)


@lru_cache(maxsize=32)
def _map(address: str) -> Any:
    # This run wrote the file, in a folder that only its user can open.
    # Copy-on-write, since Numba would compile every kernel again for read-only arrays.
    skeleton, large = joblib.load(address, mmap_mode="c")
    return pickle.loads(skeleton, buffers=large)
