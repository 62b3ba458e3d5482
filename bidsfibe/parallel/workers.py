"""Worker processes on this machine, and what any kind of workers offers a runner."""

import math
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Protocol

from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor, process_executor
from joblib.externals.loky.backend import get_context

from bidsfibe.errors import TemporaryError
from bidsfibe.parallel import notice, shared
from bidsfibe.parallel.environment import ONE_THREAD, exit_quickly
from bidsfibe.parallel.job import execute

_IDLE_SECONDS = 300
_STOPS = (signal.SIGINT, signal.SIGTERM)
_spare_pools: dict[int, ProcessPoolExecutor] = {}  # by size; the next fit need not start one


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
        shared.write(value, path)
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
        initargs=(os.getpid(), compiling),
        env=ONE_THREAD,
    )
    if fork:
        # Signals wait until the fork is over, and each child has its own handlers.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
        try:
            pool.submit(int)  # This starts the workers, before any thread.
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
    notice.listen(compiling)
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


def _start_worker(parent: int, compiling: Any) -> None:
    """Leave Ctrl-C to the parent, and exit when it has been killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    # loky would take a study's arrays or a compiled kernel for a leak, and restart the worker.
    process_executor._MEMORY_LEAK_CHECK_DELAY = math.inf
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    notice.parent_event = compiling
    exit_quickly()
    if os.name == "posix":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)
        threading.Thread(target=watch, daemon=True).start()
