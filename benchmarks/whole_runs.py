"""Time whole commands, report included, as ratios to another checkout in the same run.

    python -m benchmarks.whole_runs DATA SCRATCH [NAME ...] [--against CHECKOUT]

The targets are ratios to release 0.3.0, on two cores. The run `rival` compares ABIDE's age with
scikit-learn's `permutation_test_score` instead.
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
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, permutation_test_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from simulations.studies import planted

HERE = Path(__file__).resolve().parents[1]
NO_SHUFFLES = "--permutations 0"
RIVAL_SHUFFLES, RIVAL_TARGET = 999, 40


class Run(NamedTuple):
    commands: Callable[[], list[list]]
    """The arguments of each command."""
    target: float
    """How many times faster than the other checkout it should be."""
    other_options: str = ""
    """What the other checkout gets besides."""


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
    out, abide = scratch / "out", data / "nc-abide1"

    def group(inputs, options):
        return lambda: [[scratch, out, "group", *inputs(), *options.split()]]

    def synthetic(n, p):
        return group(lambda: write_planted(scratch, n, p), "--target score")

    def on_abide():
        people = abide / "Phenotypic_V1_0b_preprocessed1.csv"
        return ["--features-table", *sorted(abide.glob("stats/*.tsv")), "--phenotype", people]

    def on_guide():
        script = HERE / "docs" / "example_tables.py"
        subprocess.run([sys.executable, script], cwd=scratch, check=True)
        tables = scratch / "features.csv", scratch / "outcomes.csv"
        return ["--features-table", tables[0], "--phenotype", tables[1]]

    levels = [[data / "fs7-ds004604", out, level] for level in ("participant", "group")]
    diagnosis = "--target DX_GROUP --site SITE_ID --confounds AGE_AT_SCAN SEX"
    conversion = "--target months --event converted --horizon 36 --keep age"
    return {
        "ds004604": Run(lambda: levels, 3),
        "abide-age": Run(group(on_abide, "--target AGE_AT_SCAN"), 2.2),
        "abide-diagnosis": Run(group(on_abide, diagnosis), 2.2),
        "time-to-event": Run(group(on_guide, conversion), 5),
        "large": Run(synthetic(10_000, 2_000), 1, NO_SHUFFLES),
        "biobank": Run(synthetic(40_000, 2_000), 4),
        "connectome": Run(synthetic(800, 20_000), 2, NO_SHUFFLES),
        "cold-demo": Run(lambda: [["--demo", out]], 2),
    }


def warm_up(checkout, known, options):
    """Compile the checkout's modules, as pip does, and the kernels that the runs need."""
    compileall.compile_dir(checkout / "bidsfibe", quiet=1)
    inputs = write_planted(options.scratch, 600, 140)
    command = [
        options.scratch,
        options.scratch / "out",
        "group",
        *inputs,
        "--target",
        "score",
        "ill",
    ]
    for commands in ([command], known["time-to-event"].commands()):
        measure("warm-up", commands, checkout, options, NO_SHUFFLES)


def measure(name, commands, checkout, options, added=""):
    """Return the wall and CPU seconds, and the peaks of `memory_of` in GB."""
    scratch, extra = options.scratch, ["--nprocs", str(options.nprocs), *added.split()]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    for folder in ("out", "cold"):
        shutil.rmtree(scratch / folder, ignore_errors=True)
    if name.startswith("cold"):
        environment |= dict.fromkeys(["NUMBA_CACHE_DIR", "MPLCONFIGDIR"], str(scratch / "cold"))
    peak = np.zeros(2)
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


def time_rival(options):
    """Return the seconds of a ridge's permutation test on ABIDE's age, without reading the data."""
    abide, count = options.data / "nc-abide1", options.rival_shuffles
    tables = [
        pd.read_csv(path, sep="\t", index_col=0) for path in sorted(abide.glob("stats/*.tsv"))
    ]
    people = pd.read_csv(abide / "Phenotypic_V1_0b_preprocessed1.csv", index_col="FILE_ID")
    X = pd.concat(tables, axis=1, join="inner")
    X = X.loc[X.index.isin(people.index), ~X.columns.duplicated()]
    age = people.loc[X.index, "AGE_AT_SCAN"]
    ridge = make_pipeline(SimpleImputer(), StandardScaler(), RidgeCV(np.logspace(-2, 5, 15)))
    folds = KFold(5, shuffle=True, random_state=0)

    def seconds(n):
        start = time.perf_counter()
        permutation_test_score(
            ridge, X.to_numpy(), age, cv=folds, n_permutations=n, n_jobs=options.nprocs
        )
        return time.perf_counter() - start

    seconds(options.nprocs)  # This starts the workers, which must not be extrapolated.
    # The test of the true target runs alone, and so costs about as much as a shuffle on each core.
    return seconds(count) * (RIVAL_SHUFFLES + options.nprocs) / (count + options.nprocs)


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
    parser.add_argument(
        "--rival-shuffles",
        type=int,
        default=RIVAL_SHUFFLES,
        metavar="N",
        help=f"time this many, and extrapolate to {RIVAL_SHUFFLES}",
    )
    parser.add_argument("--nprocs", type=int, default=2)
    return parser.parse_args()


def main():
    options = parse_arguments()
    options.scratch.mkdir(parents=True, exist_ok=True)
    known = runs(options.data, options.scratch)
    for checkout in filter(None, [HERE, options.against]):
        warm_up(checkout, known, options)
    columns = "Wall s | CPU s | RSS, GB | PSS, GB"
    print(f"| Run | {columns} | Other: {columns} | Wall | CPU | Target |\n|---|" + "--:|" * 11)
    for name in options.names or [*known, "rival"]:
        run, cells = known["abide-age" if name == "rival" else name], [""] * 7
        ours = measure(name, run.commands(), HERE, options)
        if name == "rival":
            seconds = time_rival(options)
            cells = [
                f"{seconds:.1f}",
                "",
                "",
                "",
                f"{seconds / ours[0]:.2f}×",
                "",
                f"{RIVAL_TARGET}×",
            ]
        elif options.against:
            theirs = measure(name, run.commands(), options.against, options, run.other_options)
            ratios = [f"{ratio:.2f}×" for ratio in theirs[:2] / ours[:2]]
            cells = [*(f"{value:.1f}" for value in theirs), *ratios, f"{run.target:g}×"]
        print("| " + " | ".join([name, *(f"{x:.1f}" for x in ours), *cells]) + " |", flush=True)


if __name__ == "__main__":
    main()
