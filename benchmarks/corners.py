"""Look for slow corners: every model and method, from Python and from the command line.

    python -m benchmarks.corners SCRATCH [NAME ...]

Each runs on a usual table, on ten times its rows and on ten times its columns. Times are CPU
seconds on one core, with kernels compiled. The command's include its start and its report.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.sweep_peers import timed
from benchmarks.whole_runs import write_planted
from bidsfibe import FIBE, FVS, Bayes, Boruta, TrainedModel, evaluate
from bidsfibe.models.recipes import RECIPES

SIZES = ((100, 100), (1000, 100), (100, 1000))
SEED = 11
KEYS = ["participant_id", "session_id"]
SELECTORS = {"fibe": FIBE, "fvs": FVS, "bayes": Bayes, "boruta": Boruta}
DEFAULTS = {"method": "fibe", "target": "score", "permutations": 0}
COLUMNS = {"site", "groups", "confounds", "event", "contrast"}
CONDITIONS = {"where", "train_on", "adapt_on"}
CLASSES = {"target": "ill"}
# A model is tuned on all features, then takes three steps, on one split and again on all rows.
THREE_STEPS = {"method": "fvs", "max_features": 3, "holdout": 0.2}
CORNERS = {
    **{
        model: THREE_STEPS | {"model": model} | ({} if "regression" in tasks else CLASSES)
        for model, tasks in RECIPES.items()
        if "survival" not in tasks
    },
    "forest-exhaustive": THREE_STEPS | {"model": "forest", "exhaustive": True},
    "fibe": {},
    "fibe-classes": CLASSES,
    "fibe-first": {"step": "first"},
    "fibe-two-stage": {"voting": "two-stage-weighted"},
    "fibe-auc": {"metric": "auc"} | CLASSES,
    "fibe-spearman": {"metric": "spearman"},
    "fvs": {"method": "fvs"},
    "fvs-classes": {"method": "fvs"} | CLASSES,
    "fvs-paper": {"method": "fvs", "stop": "paper"},
    "bayes": {"method": "bayes"},
    "bayes-classes": {"method": "bayes"} | CLASSES,
    "boruta": {"method": "boruta"},
    **{
        f"{screen}-prescreen": {"prescreen": screen, "prescreen_size": 20}
        for screen in ("univariate", "laplacian", "boruta")
    },
    "design": {"site": "quarter", "groups": "half", "confounds": "motion"},
    "p-value": {"permutations": "auto"},
    "survival": {"target": "years", "event": "ill"},
    "survival-p-value": {
        "target": "years",
        "event": "ill",
        "method": "fvs",
        "permutations": "auto",
    },
    "clinical": {"clinical": ["motion"], "permutations": "auto"},
    "leave-site-out": {"site": "quarter", "folds": "site"},
    "adapt": {"site": "quarter", "folds": "site", "adapt_on": "motion > 1"},
    "where": {"where": "motion > -1"},
    "brain-age": {"train_on": "motion > -1", "contrast": "quarter"},
    "change": {"change": ("ses-1", "ses-2")},
    "published-protocol": {"published_protocol": True},
}


def from_python(settings, X, people):
    settings = dict(settings)
    selector, y = SELECTORS[settings.pop("method")](), people[settings.pop("target")]
    selector.set_params(**{key: settings.pop(key) for key in settings.keys() & vars(selector)})
    columns = {key: people[settings[key]] for key in settings.keys() & COLUMNS}
    rows = {key: people.eval(settings[key]) for key in settings.keys() & CONDITIONS}
    X = X.join(people[settings.get("clinical", [])])
    return evaluate(selector, X, y, **settings | columns | rows)


def from_command_line(settings, tables, out):
    """Return the command's CPU seconds."""
    flags = [
        part
        for key, value in settings.items()
        for part in [f"--{key}", *(() if value is True else map(str, np.atleast_1d(value)))]
    ]
    shutil.rmtree(out, ignore_errors=True)
    command = [sys.executable, "-m", "bidsfibe", out.parent, out, "group", "--nprocs", "1"]
    before = os.times()
    done = subprocess.run([*command, *tables, *flags], capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(done.stderr)
    return sum(os.times()[2:4]) - sum(before[2:4])


def write(name, size, scratch):
    """Write a corner's tables. For `change`, pairs of rows become one person's two sessions."""
    tables = write_planted(scratch, *size, SEED)
    if name == "change":
        for at, table in zip((1, 3), read(tables), strict=True):
            rows = np.arange(len(table))
            sessions = [table.index[rows // 2], [f"ses-{1 + row % 2}" for row in rows]]
            tables[at] = tables[at].with_suffix(".sessions.csv")
            table.set_axis(pd.MultiIndex.from_arrays(sessions, names=KEYS)).to_csv(tables[at])
    return tables


def read(tables):
    frames = [pd.read_csv(path) for path in tables[1::2]]
    return [frame.set_index([key for key in KEYS if key in frame]) for frame in frames]


def measure(name, size, scratch):
    """Return the seconds from Python, and from the command line."""
    tables = write(name, size, scratch)
    X, people = read(tables)
    settings = DEFAULTS | CORNERS.get(name, {})
    if name != "apply":
        seconds, _ = timed(lambda: from_python(settings, X, people))
        return seconds, from_command_line(settings, tables, scratch / "out")
    from_command_line(settings, write_planted(scratch, *size, SEED + 1), scratch / "trained")
    model = scratch / "trained/group/main/score/fibe/model"
    seconds, _ = timed(lambda: TrainedModel.load(model).predict(X))
    return seconds, from_command_line({"apply": model}, tables, scratch / "out")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("names", nargs="*")
    options = parser.parse_args()
    options.scratch.mkdir(parents=True, exist_ok=True)
    print("| Python; command | " + " | ".join(f"{n:,} × {p:,}" for n, p in SIZES) + " |")
    print("|---|" + "--:|" * len(SIZES))
    for name in options.names or [*CORNERS, "apply"]:
        with threadpool_limits(1):
            settings = DEFAULTS | CORNERS.get(name, {})
            from_python(settings, *read(write(name, (60, 140), options.scratch)))  # compiles
            pairs = [measure(name, size, options.scratch) for size in SIZES]
        print(f"| {name} | " + " | ".join(f"{a:.1f}; {b:.1f}" for a, b in pairs) + " |", flush=True)


if __name__ == "__main__":
    main()
