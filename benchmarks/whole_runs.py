"""Time whole commands, report included, as ratios to another checkout in the same run.

    python -m benchmarks.whole_runs DATA SCRATCH [NAME ...] [--against CHECKOUT] [--shuffles SHARE]

The targets are for release 0.2.0 on two cores. With --shuffles, a run with a set number of
shuffles is timed with none and with that share of them, and the rest are extrapolated.
"""

import argparse
import compileall
import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import psutil

from simulations.studies import planted

HERE = Path(__file__).resolve().parents[1]
PAPER = "--method fibe --model consensus --metric mae --voting weighted-strict"


class Run(NamedTuple):
    commands: Callable[[], list[list]]
    """The arguments of each command."""
    target: float | None = None
    """How many times faster than the other checkout it should be."""
    shuffles: int | None = None
    """None leaves the default."""
    compared: bool = True


def write_planted(folder, n, p, seed=0):
    """Return the options that read a synthetic study of that size, with the target `score`."""
    features, outcomes = (
        folder / f"{kind}-{n}x{p}-{seed}.csv" for kind in ("features", "outcomes")
    )
    if not outcomes.exists():
        X, y = planted(n, p, 5, seed)
        ids = pd.Index([f"sub-{row:05}" for row in range(n)], name="participant_id")
        pd.DataFrame(X, ids).add_prefix("region").to_csv(features, float_format="%.5f")
        rows = np.arange(n)
        # Under names such as `family`, these columns would shape a run that did not ask for them.
        design = {"quarter": rows % 4, "half": rows // 2, "motion": X[:, -3:].sum(axis=1)}
        targets = {"score": y, "ill": y > 0, "years": np.exp(X[:, 0] / 2 - y / 2)}
        pd.DataFrame(targets | design, ids).to_csv(outcomes)
    return ["--features-table", features, "--phenotype", outcomes]


def runs(data, scratch):
    out, hcp, abide = scratch / "out", data / "hcp-brainnetome", data / "nc-abide1"

    def group(inputs, options):
        return lambda: [[scratch, out, "group", *inputs(), *options.split()]]

    def synthetic(n, p, options, target="score"):
        return group(lambda: write_planted(scratch, n, p), f"--target {target} {options}")

    def on_hcp():
        tables = hcp / "ROI_catROI_bna_Vgm.csv", hcp / "Meta_test.csv"
        return ["--features-table", tables[0], "--phenotype", tables[1]]

    def on_abide():
        people = abide / "Phenotypic_V1_0b_preprocessed1.csv"
        return ["--features-table", *sorted(abide.glob("stats/*.tsv")), "--phenotype", people]

    age = "--target AgeTag --task regression --confounds ICV --method fvs --model lasso-lars"
    levels = [[data / "fs7-ds004604", out, level] for level in ("participant", "group")]
    wide = synthetic(500, 30_000, "--method fibe --prescreen univariate")
    return {
        "warm-up": Run(synthetic(40, 140, "", target="score ill"), shuffles=1),
        "help": Run(lambda: [["--help"]]),
        "tiny": Run(synthetic(40, 10, "--method fibe"), 2, 0),
        "fibe-shuffles": Run(synthetic(90, 517, "--method fibe"), 4, 1000),
        "both-shuffles": Run(synthetic(90, 517, "--method fibe fvs"), 8, 1000),
        "class-shuffles": Run(synthetic(90, 517, "--method fvs", target="ill"), 6, 20),
        "ds004604": Run(lambda: levels, 1),
        "abide-age": Run(group(on_abide, "--target AGE_AT_SCAN"), 1 / 3),
        "abide-diagnosis": Run(group(on_abide, "--target DX_GROUP"), 1 / 3),
        "hcp-fvs": Run(group(on_hcp, age), shuffles=0),
        "cold-demo": Run(lambda: [["--demo", out]], 1.5),
        "consensus": Run(synthetic(90, 517, PAPER), 4, 0),
        "wide": Run(wide, shuffles=0),
        "large": Run(synthetic(10_000, 2_000, "--method fibe"), 3, 0),
        "biobank": Run(synthetic(40_000, 2_000, ""), compared=False),
    }


def measure(name, run, checkout, shuffles, options):
    """Return the wall and CPU seconds, and the peaks of `memory_of` in GB."""
    scratch, extra = options.scratch, ["--nprocs", str(options.nprocs)]
    extra += [] if shuffles is None else ["--permutations", str(shuffles)]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    for folder in ("out", "cold"):
        shutil.rmtree(scratch / folder, ignore_errors=True)
    if name.startswith("cold"):
        environment |= dict.fromkeys(["NUMBA_CACHE_DIR", "MPLCONFIGDIR"], str(scratch / "cold"))
    commands, peak = run.commands(), np.zeros(2)
    start, cpu_start = time.perf_counter(), sum(os.times()[2:4])
    with (scratch / f"{name}.log").open("w") as log:
        for arguments in commands:
            command = [sys.executable, "-m", "bidsfibe", *arguments, *extra]
            process = subprocess.Popen(
                command, stdout=log, stderr=log, cwd=checkout, env=environment
            )
            # Waiting with a timeout would poll, and so round the time up.
            ended = threading.Event()
            threading.Thread(target=watch, args=(process.pid, ended, peak)).start()
            failed = process.wait()
            ended.set()
            if failed:
                raise SystemExit(f"The command failed; see {log.name}.")
    return np.array([time.perf_counter() - start, sum(os.times()[2:4]) - cpu_start, *peak / 1e9])


def estimate(name, run, checkout, options):
    if not is_scaled(run, options):
        return measure(name, run, checkout, run.shuffles, options)
    count = max(round(run.shuffles * options.shuffles), 1)
    none, some = (measure(name, run, checkout, n, options) for n in (0, count))
    return np.append((none + (some - none) * run.shuffles / count)[:2], some[2:])


def is_scaled(run, options):
    return options.shuffles < 1 and (run.shuffles or 0) > 100


def watch(pid, ended, peak):
    while not ended.wait(1):
        np.maximum(peak, memory_of(pid), out=peak)


def memory_of(pid):
    """Sum the processes' resident memory, and then again with shared pages counted once."""
    try:
        process = psutil.Process(pid)
        each = [one.memory_full_info() for one in [process, *process.children(recursive=True)]]
    except psutil.NoSuchProcess:
        return 0, 0
    return sum(one.rss for one in each), sum(getattr(one, "pss", one.rss) for one in each)


def parse_arguments():
    def absolute(path):
        return Path(path).resolve()

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=absolute)
    parser.add_argument("scratch", type=absolute)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--against", type=absolute, metavar="CHECKOUT")
    parser.add_argument("--shuffles", type=float, default=1.0, metavar="SHARE")
    parser.add_argument("--nprocs", type=int, default=2)
    return parser.parse_args()


def main():
    options = parse_arguments()
    options.scratch.mkdir(parents=True, exist_ok=True)
    known = runs(options.data, options.scratch)
    warm_up = known.pop("warm-up")
    for checkout in filter(None, [HERE, options.against]):
        compileall.compile_dir(checkout / "bidsfibe", quiet=1)  # as pip does
        measure("warm-up", warm_up, checkout, warm_up.shuffles, options)
    columns = "Wall s | CPU s | RSS, GB | PSS, GB"
    print(f"| Run | {columns} | Other: {columns} | Wall | CPU | Target |\n|---|" + "--:|" * 11)
    for name in options.names or known:
        run, cells = known[name], [""] * 7
        ours = estimate(name, run, HERE, options)
        if options.against and run.compared:
            theirs = estimate(name, run, options.against, options)
            ratios = [f"{ratio:.2f}×" for ratio in theirs[:2] / ours[:2]]
            target = f"{run.target:.2g}×" if run.target else ""
            cells = [*(f"{value:.1f}" for value in theirs), *ratios, target]
        cells = [name + " ~" * is_scaled(run, options), *(f"{x:.1f}" for x in ours), *cells]
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
