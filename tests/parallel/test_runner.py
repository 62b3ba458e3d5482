import os
import pickle
import signal
import subprocess
import sys
from contextlib import contextmanager, nullcontext
from functools import partial

import numpy as np
import psutil
import pytest
from joblib.externals.loky import process_executor
from threadpoolctl import threadpool_limits

from bidsfibe.errors import DataError, TemporaryError
from bidsfibe.parallel import environment
from bidsfibe.parallel.plan import run_inline
from bidsfibe.parallel.runner import Runner, Shared
from tests.parallel import jobs


@pytest.mark.parametrize("n_jobs", [None, 2, -1])
def test_results_are_those_of_running_in_order(n_jobs, tmp_path):
    expected = [run_inline(jobs.nested(Shared(jobs.table()), size)) for size in range(5)]
    with Runner(n_jobs, tmp_path) as runner:
        shared = runner.share(jobs.table())
        assert runner.run("nested", [jobs.nested(shared, size) for size in range(5)]) == expected
        assert runner.run("nothing", []) == []
    assert not list(tmp_path.iterdir())


def test_jobs_start_in_list_order(tmp_path):
    def plan(first):
        yield [partial(jobs.noted, tmp_path / "log", first)]
        yield [partial(jobs.noted, tmp_path / "log", first + n) for n in (1, 2)]

    Runner().run("ordered", [plan(0), plan(3)])
    assert [value for value, _ in jobs.notes(tmp_path / "log")] == list(range(6))


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("fails", [False, True])
def test_a_job_beside_a_run_finishes_even_if_the_run_fails(n_jobs, fails, tmp_path):
    work = [partial(int, "x" if fails else "1")] * 2
    with Runner(n_jobs) as runner, pytest.raises(ValueError) if fails else nullcontext():
        runner.run("start the workers", [partial(int)] * 2)
        with runner.beside(partial((tmp_path / "saved").touch)):
            runner.run("other work", work)
    assert (tmp_path / "saved").exists()


def test_a_plan_does_not_wait_for_its_neighbour(tmp_path):
    def quick():
        yield [partial(int)]
        (tmp_path / "second step").touch()

    with Runner(2) as runner:
        waiting = partial(jobs.wait_until, (tmp_path / "second step").exists)
        assert runner.run("free", [waiting, quick()]) == [None, None]


def test_shared_data_reaches_each_worker_once(tmp_path):
    with Runner(2) as runner:
        large, shared = runner.share(jobs.table()), runner.share(jobs.Counted(tmp_path / "loads"))
        work = [partial(jobs.use_counted, shared, tmp_path / "log", n) for n in range(8)]
        runner.run("first", work)
        runner.run("second", work)
        assert len(pickle.dumps(large)) < 500
    loaders = [pid for _, pid in jobs.notes(tmp_path / "loads")]
    assert sorted(loaders) == sorted({pid for _, pid in jobs.notes(tmp_path / "log")})
    assert os.getpid() not in loaders


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_jobs_have_one_thread_and_the_caller_keeps_its_own(n_jobs):
    with threadpool_limits(2), Runner(n_jobs) as runner:
        before = jobs.threads()
        assert runner.run("threads", [partial(jobs.threads)] * 2) == [1, 1]
        assert jobs.threads() == before


def test_a_worker_that_holds_a_large_study_is_not_restarted():
    with Runner(2) as runner:
        runner.run("small", [partial(jobs.grow, 0)] * 8)
        large = runner.run("large", [partial(jobs.grow, 320)] * 4)
        assert len({*large, *runner.run("after", [partial(jobs.grow, 0)] * 8)}) <= 2


def test_a_runner_works_inside_a_worker():
    with Runner(2) as runner:
        assert runner.run("outer", [partial(jobs.inner_total), partial(int)]) == [6, 0]


def test_an_unguarded_script_can_send_its_own_functions(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "from functools import partial\n"
        "from bidsfibe.parallel.runner import Runner\n"
        "def call(shared, n): return shared.get()(n)\n"
        "with Runner(2) as runner:\n"
        "    double = runner.share(lambda n: 2 * n)\n"
        "    print(runner.run('x', [partial(call, double, n) for n in range(3)]))\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("[0, 2, 4]\n", "")


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_errors_pass_through(n_jobs):
    with Runner(n_jobs) as runner, pytest.raises(DataError, match="no such column"):
        runner.run("failing", [partial(int), partial(jobs.refuse)])


def test_a_lost_worker_is_a_temporary_error():
    with Runner(2) as runner, pytest.raises(TemporaryError, match="memory"):
        runner.run("dying", [partial(os._exit, 1)] * 2)


def test_only_a_run_with_work_is_shown():
    seen = []

    @contextmanager
    def progress(title, count):
        yield
        seen.append((title, count.done, count.known))

    runner = Runner(progress=progress)
    runner.run("empty", [])
    runner.run("three", [partial(int)] * 3)
    assert seen == [("three", 3, 3)]


def test_a_killed_run_leaves_no_workers_and_keeps_its_finished_jobs(tmp_path):
    log = tmp_path / "log"
    run = subprocess.Popen([sys.executable, "-m", jobs.__name__, tmp_path], cwd=jobs.ROOT)
    try:
        jobs.wait_until(lambda: len(jobs.notes(log)) == 8)
        children = psutil.Process(run.pid).children(recursive=True)
    finally:
        run.send_signal(signal.SIGKILL)
        run.wait()
    jobs.wait_until(lambda: not any(map(_alive, children)), seconds=30)

    log.unlink()
    runner = Runner()
    with runner.checkpoints_in(tmp_path):
        results = runner.run("slow", [partial(jobs.noted, log, n) for n in range(9)])
    assert [result[0] for result in results] == list(range(9))
    # A job is sent only when one before it has been saved, and four are out at a time.
    assert {6, 7, 8} <= {value for value, _ in jobs.notes(log)}
    assert len(jobs.notes(log)) <= 5


def _alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_compiling_is_said_once_wherever_it_happens(n_jobs):
    script = (
        "import logging; from functools import partial\n"
        "from bidsfibe.parallel import environment, runner\n"
        "from tests.parallel.jobs import wait_until\n"
        "logging.basicConfig(level='INFO')\n"
        f"runner.Runner({n_jobs}).run('x', [partial(environment.say_compiling)] * 4)\n"
        "wait_until(lambda: environment.say_compiling.cache_info().currsize)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, cwd=jobs.ROOT
    )
    assert done.stderr.count("Compiling") == len(done.stderr.splitlines()) == 1


def test_a_worker_turns_to_other_jobs_while_another_compiles_what_it_needs(tmp_path):
    def compile_until_the_last_job_has_run(name):
        jobs.wait_until(lambda: name == "first" or (tmp_path / "first").exists())
        with environment.compiling_alone("kernels"):
            (tmp_path / name).touch()
            jobs.wait_until((tmp_path / "last").exists)
        return name

    work = [partial(compile_until_the_last_job_has_run, name) for name in ("first", "second")]
    with Runner(2) as runner:
        found = runner.run("x", [*work, partial((tmp_path / "last").touch)])
    assert found == ["first", "second", None]


def test_workers_map_large_arrays_and_may_write_to_their_own_view():
    arrays = [np.arange(2.0**18).reshape(64, -1).T, np.arange(3), np.empty(0)]

    def inspect(shared):
        return [(type(a), a.flags.writeable, a.strides, a.sum()) for a in shared.get()]

    def is_mapped(shared):
        owner = shared.get()[0]
        while not isinstance(owner, np.memmap | None):
            owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
        return owner is not None

    with Runner(2) as runner:
        shared = runner.share(arrays)
        seen, mapped = runner.run("map", [partial(inspect, shared), partial(is_mapped, shared)])
    assert mapped and seen[:2] == inspect(shared)[:2] and seen[2][3] == 0


def test_loky_still_has_the_private_delay_of_its_leak_check():
    assert "_MEMORY_LEAK_CHECK_DELAY" in process_executor._process_worker.__code__.co_names, (
        "loky's check for memory leaks has moved. Switch it off anew in parallel/workers.py, or "
        "workers that hold a large study are restarted."
    )
