"""Run plans and jobs in this process, on local workers or on a Dask cluster, with equal results."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Self, TypeVar

from joblib import effective_n_jobs

from bidsfibe.parallel.checkpoints import Checkpoints
from bidsfibe.parallel.environment import CompilingElsewhere
from bidsfibe.parallel.plan import Job, JobCount, Tree
from bidsfibe.parallel.workers import LocalWorkers, Shared, Workers, can_fork, execute, one_thread

__all__ = ["Progress", "Runner", "Shared"]

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 0.2
T = TypeVar("T")
Progress = Callable[[str, JobCount], AbstractContextManager[Any]]
"""Shows a run while it lasts, given its title and its count of jobs, which the runner updates."""


class Runner:
    """Owns the workers. `n_jobs` is as in scikit-learn; no `scratch` means a temporary one."""

    def __init__(
        self,
        n_jobs: int | None = 1,
        scratch: Path | None = None,
        scheduler: str | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.n_jobs: int = effective_n_jobs(n_jobs)
        self._scratch = scratch
        self._scheduler = scheduler
        self._progress = progress
        self._workers: Workers | None = None
        self._shared: list[Shared[Any]] = []
        self._checkpoints: Path | None = None
        self._titles: Counter[str] = Counter()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._release(abort=False)
        self._shared.clear()

    def fork_workers(self) -> None:
        """Start the workers as copies of this process, with its imports, where that is safe.

        Call it before reading data or opening locks, which the copies would hold on to.
        """
        if self.n_jobs > 1 and not (self._scheduler or self._workers) and can_fork():
            self._workers = LocalWorkers(self.n_jobs, fork=True)

    def share(self, value: T) -> Shared[T]:
        """Wrap data that many jobs read, so that it goes to each worker once."""
        self._shared.append(Shared(value))
        return self._shared[-1]

    @contextmanager
    def checkpoints_in(self, folder: Path) -> Iterator[None]:
        """Keep the jobs of this block in a folder that belongs to its data and settings alone."""
        scratch, self._scratch = self._scratch, folder
        self._checkpoints, self._titles = folder, Counter()
        try:
            yield
        finally:
            self._scratch, self._checkpoints = scratch, None

    @contextmanager
    def beside(self, job: Callable[[], Any]) -> Iterator[None]:
        """Run a job on a local worker while this block runs or, if none has started, before it."""
        workers = self._workers
        if not isinstance(workers, LocalWorkers):
            job()
            yield
            return
        future = workers.submit(job, None)
        try:
            yield
        except Exception:
            job()  # The failure may have stopped the workers, and must not undo this job too.
            raise
        workers.result(future)

    def run(self, title: str, work: list[Any], *, resumable: bool = True) -> list[Any]:
        """Return the results of jobs and plans, in order.

        A checkpoint is known by the title and the job's position, so a list may grow only at its
        end between one attempt and the next.
        """
        self._titles[title] += 1
        folder = self._checkpoints if resumable else None
        checkpoints = Checkpoints(folder, f"{title} {self._titles[title]}")
        if len(checkpoints):
            logger.info("%s: reusing %d finished jobs", title, len(checkpoints))
        show = self._progress if self._progress and work else lambda *_: nullcontext()
        try:
            with one_thread():
                tree = Tree(list(work))
                with show(title, tree.count):
                    self._complete(tree, checkpoints)
        except BaseException:
            self._release(abort=True)
            raise
        assert tree.results is not None
        return tree.results

    def _complete(self, tree: Tree, checkpoints: Checkpoints) -> None:
        sent: dict[Future[Any], Job] = {}
        arrived: SimpleQueue[Future[Any]] = SimpleQueue()
        postponed: list[Job] = []

        def finish(job: Job, result: Any) -> None:
            checkpoints.save(job.key, result)
            tree.finish(job, result)

        while tree.results is None:
            for job in tree.jobs():
                if job.key in checkpoints:
                    tree.finish(job, checkpoints.take(job.key), reused=True)
                elif self._runs_here(alone=not tree.has_ready):
                    finish(job, execute(job.call, checkpoints.journal(job.key)))
                else:
                    workers = self._ready_workers()
                    future = workers.submit(job.call, checkpoints.journal(job.key))
                    sent[future] = job
                    future.add_done_callback(arrived.put)
                    if len(sent) >= 2 * workers.size:  # one running and one queued on each
                        break
            if (sent or postponed) and self._workers:
                try:
                    future = arrived.get(timeout=_RETRY_SECONDS if postponed else None)
                    job = sent.pop(future)
                    finish(job, self._workers.result(future))
                except CompilingElsewhere:
                    postponed.append(job)
                except Empty:
                    while postponed:
                        tree.put_back(postponed.pop())

    def _runs_here(self, alone: bool) -> bool:
        return not (self._scheduler or self._workers) and (self.n_jobs == 1 or alone)

    def _ready_workers(self) -> Workers:
        if self._workers is None:
            self._workers = LocalWorkers(self.n_jobs) if not self._scheduler else self._connect()
        for shared in self._shared:
            shared.address = shared.address or self._workers.publish(shared.get(), self._scratch)
        return self._workers

    def _connect(self) -> Workers:
        from bidsfibe.parallel.cluster import ClusterWorkers

        assert self._scheduler
        return ClusterWorkers(self._scheduler)

    def _release(self, abort: bool) -> None:
        workers, self._workers = self._workers, None
        for shared in self._shared:
            shared.address = None
        if workers:
            workers.close(abort)
