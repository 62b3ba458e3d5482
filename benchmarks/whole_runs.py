"""Time whole commands on two cores, report included, against their targets.

python -m benchmarks.whole_runs DATA SCRATCH [NAME ...]
"""

import argparse
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from benchmarks.studies import planted

PAPER = "--method fibe --model consensus --metric mae --voting weighted-strict"
SELECTION_ALONE = (
    "from bidsfibe import FIBE; from benchmarks.studies import planted; "
    "FIBE(model='consensus', voting='weighted-strict', n_jobs=2).fit(*planted(90, 517, 5, 0))"
)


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
        design = {"scanner": rows % 4, "family": rows // 2, "motion": X[:, -3:].sum(axis=1)}
        pd.DataFrame({"score": y, "ill": y > 0, **design}, ids).to_csv(outcomes)
    return ["--features-table", features, "--phenotype", outcomes]


def runs(data, scratch):
    """Each run's target in seconds, and a function that gives its commands."""
    app, out = [sys.executable, "-m", "bidsfibe"], scratch / "out"
    hcp, abide = data / "hcp-brainnetome", data / "nc-abide1"

    def group(inputs, options):
        return [[*app, scratch, out, "group", *inputs, *options.split()]]

    def synthetic(n, p, options):
        return lambda: group(write_planted(scratch, n, p), f"--target score {options}")

    on_hcp = ["--features-table", hcp / "ROI_catROI_bna_Vgm.csv"]
    on_hcp += ["--phenotype", hcp / "Meta_test.csv"]
    on_abide = ["--features-table", *sorted((abide / "stats").glob("*.tsv"))]
    on_abide += ["--phenotype", abide / "Phenotypic_V1_0b_preprocessed1.csv"]
    age = "--target AgeTag --task regression --confounds ICV --method fvs --model lasso-lars"
    levels = ("participant", "group")
    return {
        "help": (0.3, lambda: [[*app, "--help"]]),
        "demo": (None, lambda: [[*app, "--demo", out]]),
        "ds004604": (60, lambda: [[*app, data / "fs7-ds004604", out, level] for level in levels]),
        "hcp-fvs": (60, lambda: group(on_hcp, age)),
        "abide-age": (60, lambda: group(on_abide, "--target AGE_AT_SCAN")),
        "abide-diagnosis": (120, lambda: group(on_abide, "--target DX_GROUP")),
        "consensus-selection": (70, lambda: [[sys.executable, "-c", SELECTION_ALONE]]),
        "consensus": (480, synthetic(90, 517, PAPER)),
        "one-worker": (None, synthetic(90, 517, "--method fibe --permutations 300 --nprocs 1")),
        "two-workers": (None, synthetic(90, 517, "--method fibe --permutations 300 --nprocs 2")),
        "permutations": (300, synthetic(90, 517, "--method fibe --permutations 1000")),
        "large": (300, synthetic(10_000, 2_000, "--method fibe")),
        "wide": (None, synthetic(500, 30_000, "--method fibe --prescreen univariate")),
    }


def measure(commands, log):
    """Return the seconds, and the most memory in GB that the processes held together."""
    start, peak = time.perf_counter(), 0
    for command in commands:
        process = subprocess.Popen(command, stdout=log, stderr=log)
        while True:
            try:
                if process.wait(timeout=0.5):
                    raise SystemExit(f"The command failed; see {log.name}.")
                break
            except subprocess.TimeoutExpired:
                peak = max(peak, memory_of(process.pid))
    return time.perf_counter() - start, peak / 1e9


def memory_of(pid):
    try:
        process = psutil.Process(pid)
        return sum(each.memory_info().rss for each in [process, *process.children(recursive=True)])
    except psutil.NoSuchProcess:
        return 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("names", nargs="*")
    options = parser.parse_args()
    options.scratch.mkdir(parents=True, exist_ok=True)
    known = runs(options.data, options.scratch)
    print("| Run | Seconds | Target | Peak GB |\n|---|--:|--:|--:|")
    for name in options.names or known:
        target, commands = known[name]
        shutil.rmtree(options.scratch / "out", ignore_errors=True)
        with (options.scratch / f"{name}.log").open("w") as log:
            seconds, memory = measure(commands(), log)
        verdict = "" if target is None else f"{target}{' (missed)' * (seconds > target)}"
        print(f"| {name} | {seconds:.2f} | {verdict} | {memory:.1f} |", flush=True)


if __name__ == "__main__":
    main()
