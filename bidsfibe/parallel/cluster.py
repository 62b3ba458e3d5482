"""Workers of a Dask cluster. Dask runs again the jobs of a worker that dies."""

import logging
import pickle
import secrets
import warnings
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from pathlib import Path
from time import monotonic
from typing import Any

import cloudpickle

from bidsfibe import __version__
from bidsfibe.errors import MissingInputError, TemporaryError, UsageError
from bidsfibe.parallel import environment
from bidsfibe.parallel.workers import delivered, execute

try:
    import distributed
except ImportError as error:
    raise UsageError("--scheduler needs Dask: install bidsfibe with its 'dask' extra.") from error

logger = logging.getLogger(__name__)

_RECOUNT_SECONDS = 2.0


class ClusterWorkers:
    """TLS and time limits come from Dask's own configuration."""

    def __init__(self, scheduler: str) -> None:
        self._client = _connect(scheduler)
        self._executor = self._client.get_executor(pure=False)
        self._values: dict[str, distributed.Future] = {}
        self._size, self._recount = 0, 0.0
        if not self._client.nthreads():
            logger.info("Waiting for a Dask worker to join %s", scheduler)
            self._client.wait_for_workers(1)
        logger.info("Running on %d Dask worker threads", self.size)

    @property
    def size(self) -> int:
        if monotonic() >= self._recount and self._client.status == "running":
            self._size = sum(self._client.nthreads().values())
            self._recount = monotonic() + _RECOUNT_SECONDS
        return max(self._size, 1)

    def publish(self, value: Any, scratch: Path | None) -> str:
        # A task, unlike scattered data, outlives the workers that hold it. Dask copies it to each
        # worker once, and forgets it when this client leaves.
        address = secrets.token_hex(8)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self._values[address] = self._client.submit(
                _unpack, cloudpickle.dumps(value), key=f"data-{address}"
            )
        return address

    def submit(self, job: Callable[[], Any], journal: Path | None) -> Future[Any]:
        if self._client.status != "running":
            raise _cluster_lost()
        # As bytes, so that Dask does not search the arguments for tasks.
        packed = cloudpickle.dumps(job)
        return self._executor.submit(_execute, __version__, packed, journal, dict(self._values))

    def result(self, future: Future[Any]) -> Any:
        try:
            return future.result()
        except distributed.KilledWorker as error:
            raise TemporaryError(
                "Several Dask workers died on the same job, most often for lack of memory. "
                "Give them more, and run the same command to continue."
            ) from error
        except (CancelledError, distributed.comm.CommClosedError) as error:
            raise _cluster_lost() from error

    def close(self, abort: bool) -> None:
        self._client.close()


def _connect(scheduler: str) -> distributed.Client:
    is_file = Path(scheduler).is_file()
    if not is_file and ":" not in scheduler:
        raise MissingInputError(
            f"--scheduler: '{scheduler}' is neither a scheduler file nor an address with a port."
        )
    try:
        where = {"scheduler_file" if is_file else "address": scheduler}
        return distributed.Client(**where, set_as_default=False)
    except OSError as error:
        raise TemporaryError(f"Cannot reach the Dask scheduler {scheduler}: {error}") from error
    except (TypeError, ValueError, RuntimeError) as error:
        raise UsageError(
            f"Cannot use the Dask scheduler {scheduler}: {error} "
            "Check the address, and Dask's TLS settings."
        ) from error


def _cluster_lost() -> TemporaryError:
    return TemporaryError("The Dask scheduler was lost. Run the same command to continue.")


def _unpack(packed: bytes) -> Any:
    # Unpickling imports the kernels, which need their cache by then.
    environment.prepare(Path(distributed.get_worker().local_directory))
    return pickle.loads(packed)


def _execute(version: str, packed: bytes, journal: Path | None, values: dict[str, Any]) -> Any:
    if version != __version__:
        raise UsageError(f"A Dask worker has bidsfibe {__version__}, and this run has {version}.")
    token = delivered.set(values)
    try:
        return execute(_unpack(packed), journal)
    finally:
        delivered.reset(token)
