"""Project what 64 and 512 cores would give, from the measured jobs of a run on one.

    python -m benchmarks.projection [options of bidsfibe, such as --model consensus --method fibe]

Every job of a group analysis of 90 x 517 is timed. The runner's own order is then replayed on a
simulated clock, with what the main process does alone, and Dask's measured cost for each job. Left
out: starting the workers, the network, and cores that slow each other down.
"""

import heapq
import sys
import tempfile
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path
from time import perf_counter, process_time
from typing import Any

import numpy as np
import pandas as pd

from bidsfibe.cli.console import duration
from bidsfibe.cli.parser import parse
from bidsfibe.parallel.job import one_thread
from bidsfibe.parallel.plan import Plan
from bidsfibe.parallel.runner import Runner
from bidsfibe.parallel.tree import Tree
from bidsfibe.workflows.group import run_group

CORES = (1, 2, 64, 512)
TIMED_PERMUTATIONS, PROJECTED_PERMUTATIONS = 2, 1000

Shape = float | list[list["Shape"]]
"""A job's seconds, or a plan's steps."""


class TimingRunner(Runner):
    def __init__(self) -> None:
        super().__init__()
        self.shapes: dict[str, list[Shape]] = {}

    def run(self, title: str, work: list[Any], *, resumable: bool = True) -> list[Any]:
        with one_thread():
            timed = [time_work(part) for part in work]
        self.shapes.setdefault(title, []).extend(shape for _, shape in timed)
        return [result for result, _ in timed]


def time_work(work: Any) -> tuple[Any, Shape]:
    if isinstance(work, partial):
        start = process_time()
        return work(), process_time() - start
    steps: list[list[Shape]] = []
    results = None
    try:
        while True:
            timed = [time_work(part) for part in work.send(results)]
            results = [result for result, _ in timed]
            steps.append([shape for _, shape in timed])
    except StopIteration as finished:
        return finished.value, steps


def job_seconds(shape: Any) -> list[float]:
    return [shape] if isinstance(shape, float) else [s for part in shape for s in job_seconds(part)]


def replay(shape: Shape) -> Any:
    def plan(steps: list[list[Shape]]) -> Plan[None]:
        for step in steps:
            yield [replay(part) for part in step]

    return plan(shape) if isinstance(shape, list) else partial(float, shape)


def simulate(shapes: list[Shape], cores: int, dispatch: float) -> float:
    """Return when the last job ends, if sending each one takes `dispatch` seconds in turn."""
    tree, now, order = Tree([replay(shape) for shape in shapes]), 0.0, count()
    running: list[Any] = []
    while tree.results is None:
        for job in islice(tree.jobs(), cores - len(running)):
            now += dispatch
            heapq.heappush(running, (now + job.call(), next(order), job))
        end, _, job = heapq.heappop(running)
        now = max(now, end)
        tree.finish(job, None, job.call())
    return now


def dask_dispatch() -> float:
    from distributed import LocalCluster

    with (
        LocalCluster(n_workers=1, threads_per_worker=4, dashboard_address=None) as cluster,
        Runner(scheduler=cluster.scheduler_address) as runner,
    ):
        runner.run("warm", [partial(int)])
        start = perf_counter()
        runner.run("empty", [partial(int)] * 300)
        return (perf_counter() - start) / 300


def measure(options: list[str]) -> tuple[dict[str, list[Shape]], float]:
    """Return the shape of each run, and the seconds spent outside jobs."""
    rng, ids = np.random.default_rng(0), pd.Index(range(90), name="participant_id")
    X = pd.DataFrame(rng.normal(size=(90, 517)), ids).add_prefix("region")
    y = X.iloc[:, :5].sum(axis=1) + rng.normal(size=90)
    with tempfile.TemporaryDirectory() as folder:
        tables = {"--features-table": X, "--phenotype": y.rename("score")}
        arguments = [folder, folder, "group", "--target", "score"]
        for flag, table in tables.items():
            path = Path(folder, f"{flag[2:]}.csv")
            table.to_csv(path)
            arguments += [flag, str(path)]
        settings = parse([*arguments, "--permutations", str(TIMED_PERMUTATIONS), *options])
        runner, start = TimingRunner(), process_time()
        run_group(settings, runner)
        total = process_time() - start
    per_shuffle = len(runner.shapes["Permutations"]) // settings.permutations
    serial = total - sum(job_seconds(list(runner.shapes.values())))
    shuffles = islice(cycle(runner.shapes["Permutations"]), PROJECTED_PERMUTATIONS * per_shuffle)
    return runner.shapes | {"Permutations": list(shuffles)}, serial


def main() -> None:
    runs, serial = measure(sys.argv[1:])
    dispatch = dask_dispatch()
    cases = {
        "Nested, with report": [run for title, run in runs.items() if title != "Permutations"],
        f"With {PROJECTED_PERMUTATIONS:,} permutations": list(runs.values()),
    }
    print(f"| Projection | Jobs | Longest job | {' | '.join(f'{n} cores' for n in CORES)} |")
    print("|---" * (3 + len(CORES)) + "|")
    for label, case in cases.items():
        seconds = job_seconds(case)
        times = [serial + sum(simulate(run, n, dispatch) for run in case) for n in CORES]
        cells = [label, f"{len(seconds):,}", *map(duration, [max(seconds), *times])]
        print(f"| {' | '.join(cells)} |")
    print(f"\nOutside jobs: {duration(serial)}. Dask's cost for a job: {dispatch * 1000:.1f} ms.")


if __name__ == "__main__":
    main()
