"""Jobs and plans for the tests, in a module that workers can import."""

import os
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info

from bidsfibe.errors import DataError
from bidsfibe.parallel.runner import Runner

ROOT = Path(__file__).resolve().parents[2]


def row_sum(source, row):
    return float(source()["X"][row].sum())


def nested(shared, size):
    sums = yield [partial(row_sum, shared.get, row) for row in range(size)]
    assert (yield []) == []
    inner = yield [nested(shared, smaller) for smaller in range(size)]
    return sums, inner


def table():
    return {"X": np.asfortranarray(np.random.default_rng(0).normal(size=(50, 400)))}


def threads():
    return max(pool["num_threads"] for pool in threadpool_info())


_held = []


def grow(megabytes):
    _held[:] = [np.ones(megabytes * 2**17)]
    time.sleep(1.1 * bool(megabytes))  # loky looks once a second
    return os.getpid()


def refuse():
    raise DataError("no such column")


def noted(log, value, seconds=0.0):
    """Leave a line in the log each time the job really runs."""
    with Path(log).open("a") as file:
        file.write(f"{value} {os.getpid()}\n")
    time.sleep(seconds)
    return np.full(3, value)


def notes(log):
    lines = Path(log).read_text().splitlines() if Path(log).exists() else []
    return [tuple(map(int, line.split())) for line in lines]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.02)


def inner_total():
    with Runner(2) as runner:
        return sum(runner.run("inner", [partial(abs, -n) for n in range(4)]))


class Counted:
    """Notes each process that unpickles it."""

    def __init__(self, log):
        self.log = log

    def __setstate__(self, state):
        self.log = state["log"]
        noted(self.log, 0)


def use_counted(shared, log, value):
    assert isinstance(shared.get(), Counted)
    return int(noted(log, value, 0.05)[0])


if __name__ == "__main__":
    from tests.parallel import jobs

    folder = Path(sys.argv[1])
    with Runner(2) as runner, runner.checkpoints_in(folder):
        runner.run("slow", [partial(jobs.noted, folder / "log", n, 60 * (n > 5)) for n in range(9)])
