"""A real scheduler and worker processes on loopback, with TLS as the Slurm script sets it up."""

import gc
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import dask
import pytest
from distributed import Client

from bidsfibe.errors import BidsfibeError, DataError, MissingInputError, TemporaryError
from bidsfibe.parallel.plan import run_inline
from bidsfibe.parallel.runner import Runner, Shared
from tests.parallel import jobs


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("openssl makes the certificate")
    folder = tmp_path_factory.mktemp("cluster")
    subprocess.run([jobs.ROOT / "deploy" / "slurm" / "make-tls.sh", folder], check=True)
    variables = os.environ | {"DASK_CONFIG": str(folder), "DASK_TEMPORARY_DIRECTORY": str(folder)}
    file = folder / "scheduler.file"
    with ExitStack() as stack:

        def start(role, *options):
            command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *options]
            common = ["--host", "127.0.0.1", "--protocol", "tls", "--scheduler-file", file]
            quiet = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            process = subprocess.Popen([*command, *common, *quiet], env=variables, cwd=jobs.ROOT)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", "--port", "0")
        workers = [start("worker", "--no-nanny", "--nthreads", "1") for _ in range(2)]
        jobs.wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        tls = dask.config.collect(paths=[str(folder)], env={})
        yield SimpleNamespace(file=str(file), scheduler=scheduler, workers=workers, tls=tls)


@pytest.fixture
def runner(cluster):
    # Dask deadlocks if a client that failed to connect is collected while another one starts.
    gc.collect()
    with dask.config.set(dask.config.merge(dask.config.config, cluster.tls)):
        with Client(scheduler_file=cluster.file, set_as_default=False) as client:
            client.wait_for_workers(sum(w.poll() is None for w in cluster.workers), timeout=120)
        with Runner(scheduler=cluster.file) as runner:
            yield runner


def test_results_equal_a_local_run(runner):
    expected = [run_inline(jobs.nested(Shared(jobs.table()), size)) for size in range(4)]
    shared = runner.share(jobs.table())
    assert runner.run("nested", [jobs.nested(shared, size) for size in range(4)]) == expected
    with pytest.raises(DataError, match="no such column"):
        runner.run("failing", [partial(jobs.refuse)])


def test_a_client_without_the_certificate_gets_one_message(cluster):
    address = json.loads(Path(cluster.file).read_text())["address"]
    assert address.startswith("tls://127.0.0.1:")
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "1s"}),
        pytest.raises(BidsfibeError, match="Dask scheduler"),
    ):
        Runner(scheduler=address).run("refused", [partial(int)])


def test_a_mistyped_scheduler_file_is_not_taken_for_a_host(tmp_path):
    with pytest.raises(MissingInputError, match="neither"):
        Runner(scheduler=str(tmp_path / "absent.json")).run("nowhere", [partial(int)])


def test_data_go_once_to_each_worker_and_a_killed_worker_changes_nothing(runner, cluster, tmp_path):
    shared = runner.share(jobs.Counted(tmp_path / "loads"))
    work = [partial(jobs.use_counted, shared, tmp_path / "log", n) for n in range(30)]
    assert runner.run("whole", work) == list(range(30))
    loaders = [pid for _, pid in jobs.notes(tmp_path / "loads")]
    assert sorted(loaders) == sorted(worker.pid for worker in cluster.workers)

    def kill_the_first_holder():
        yield [work[0]]
        os.kill(loaders[0], signal.SIGKILL)

    results = runner.run("midway", [*work[:10], kill_the_first_holder(), *work[10:]])
    assert results == [*range(10), None, *range(10, 30)]


def test_a_lost_scheduler_is_a_temporary_error(runner, cluster, tmp_path):
    def kill_the_scheduler():
        yield [partial(int)]
        cluster.scheduler.kill()
        yield [partial(int)]

    with (
        dask.config.set({"distributed.comm.timeouts.connect": "2s"}),
        pytest.raises(TemporaryError, match="scheduler"),
    ):
        runner.run("lost", [kill_the_scheduler()])
