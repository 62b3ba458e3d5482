"""Time forward selection to 16 features, with 5 folds and fixed settings, on one thread.

    python -m benchmarks.sweeps [MODEL ...] [--data DATA] [--peers PYTHON]

Peers would take hours, so they are timed on a sample of their fits and extrapolated. So is a
bidsfibe row that would take longer than --seconds; it is marked with ~. --peers names the Python
of an environment with mlxtend, scikit-learn-intelex, fastcan and abess.
"""

import argparse
import pickle
import subprocess
import sys
import tempfile
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from scipy.stats import zscore
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

from benchmarks.sweep_peers import bare_loop, selector, timed
from bidsfibe.models.catalogue import resolve_models
from bidsfibe.models.metrics import get_metric
from bidsfibe.models.recipes import RECIPES
from bidsfibe.scoring.kernels.problem import Problem
from bidsfibe.scoring.racing import races, racing
from bidsfibe.scoring.registry import make_scorer
from simulations import public_studies
from simulations.studies import planted

SIZE, FOLDS = 16, 5
SMALL, LARGE = "90 × 517", "1,113 × 246"
TARGETS = {  # times faster than the bare loop, by default, on the small table and on the large
    "ridge": (500, 300),
    **dict.fromkeys(["lasso", "lasso-lars", "elastic-net", "lars"], (200, 100)),
    **dict.fromkeys(["logistic", "logistic-l1"], (100, 30)),
    "linear-svm": (15, 20),
    "rbf-svm": (30, 80),
    "forest": (250, 300),
    "consensus": (200, 20),
    **dict.fromkeys(["kernel-ridge", "gaussian-process"], (10, 12)),
    "xgboost": (10, 16),
    "sgd": (10, 30),
    **dict.fromkeys(["tree", "extra-trees", "naive-bayes", "gradient-boosting"], (10, 10)),
    **dict.fromkeys(["adaboost-tree", "adaboost-svm"], (10, 10)),
}
FOREST_CLASSIFIER_TARGETS = (80, 15)
INTELEX_TARGET, INTELEX_TARGET_SMALL_CONSENSUS = 2, 10
SAMPLED_SIZES = (2, 5, 9, 12, 15)  # their mean is that of 1 to 16
SELECTOR_COLUMNS = 9


@dataclass
class Row:
    name: str
    table: str
    task: str
    seconds: float
    """Of scoring every candidate."""
    sampled: bool
    raced: float | None
    """The seconds, where racing is the default."""
    fits: int
    members: list
    """Keys of the peers' timings, one for each model of a set."""


def synthetic(rows, columns):
    X, y = planted(rows, columns, 10, seed=0)
    return X, y, (y > np.median(y)).astype(np.intp)


def hcp(data):
    X, people = public_studies.hcp(data)
    sex = (people["Gender"] == "M").to_numpy(np.intp)
    return X.to_numpy(), people["AgeTag"].to_numpy(float), sex


def problem_for(table, task):
    X, values, classes = table
    X = np.ascontiguousarray(zscore(X))
    folds = list(KFold(FOLDS, shuffle=True, random_state=0).split(X))
    if task == "regression":
        return Problem(X, zscore(values), 0, folds, get_metric("mae", task))
    return Problem(X, classes, 2, folds, get_metric("brier", task))


def forward(problem, models, stride=1):
    """Select among every `stride`th candidate. Return the subset, and how many were scored."""
    scorer, subset, scored = make_scorer(problem, models), [], 0
    free = np.ones(problem.n_features, dtype=bool)
    for step in range(SIZE):
        candidates = free.nonzero()[0][step % stride :: stride]
        subset.append(int(candidates[scorer.additions(subset, candidates).argmin()]))
        free[subset[-1]] = False
        scored += len(candidates)
    return subset, scored


def backward(problem, models, start):
    scorer, subset = make_scorer(problem, models), list(start)
    while len(subset) > 1:
        subset.pop(scorer.removals(subset, np.array(subset)).argmin())


def time_forward(problem, models, budget):
    """Return the seconds, whether they are extrapolated, the subset and the number of fits."""
    scorer = make_scorer(problem, models)
    for size in range(3):  # load the kernels
        scorer.additions(range(size), np.array([10, 11]))
    pilot, _ = timed(lambda: scorer.additions(range(SIZE // 2), np.arange(20, 36)))
    total = sum(problem.n_features - step for step in range(SIZE))
    stride = int(np.clip(np.ceil(pilot / 16 * total / budget), 1, problem.n_features // 8))
    seconds, (subset, scored) = timed(lambda: forward(problem, models, stride))
    if seconds < 0.5:
        runs = [timed(lambda: forward(problem, models, stride))[0] for _ in range(3)]
        seconds = float(np.median(runs))
    return seconds * total / scored, stride > 1, subset, total * FOLDS


def time_racing(problem, models, subset):
    """Time whole raced sweeps at the sampled sizes, and scale them to all sixteen."""
    scorer = racing(make_scorer(problem, models), problem, models)

    def sweep(size):
        scorer.additions(
            subset[: size - 1], np.setdiff1d(range(problem.n_features), subset[: size - 1])
        )

    sweep(1)  # load the kernels
    return SIZE * np.mean([timed(partial(sweep, size))[0] for size in SAMPLED_SIZES])


def time_backward(problem, models, subset):
    make_scorer(problem, models).removals(subset[:3], np.array(subset[:3]))
    return timed(lambda: backward(problem, models, subset))[0], sum(range(2, SIZE + 1)) * FOLDS


def time_peers(problem, model, subset):
    """Return each peer's seconds a fit, and the request for scikit-learn-intelex's."""
    X, y, folds = problem.X[:, subset], problem.y, problem.folds
    estimators = {size: model.build(0, size) for size in SAMPLED_SIZES}
    estimator, data = model.build(0, SELECTOR_COLUMNS), (X[:, :SELECTOR_COLUMNS], y, folds)
    request = model.recipe.estimator, estimator.get_params(deep=False), data
    seconds = {"bare": bare_loop(estimators, X, y, folds)}
    for library in ("scikit-learn", "mlxtend"):
        seconds[library] = selector(library, estimator, *data)
    return seconds, request


def ask_other_environment(python, requests, tables):
    problems = {name: problem_for(table, "regression") for name, table in tables.items()}
    arrays = {name: (problem.X, problem.y, SIZE) for name, problem in problems.items()}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "requests.pickle"
        path.write_bytes(pickle.dumps((requests, arrays)))
        subprocess.run([python, Path(__file__).with_name("sweep_peers.py"), path], check=True)
        return pickle.loads(path.read_bytes())


def targets_for(row):
    """Return the targets against the bare loop and against scikit-learn-intelex."""
    pair = TARGETS[row.name]
    if row.task == "classification" and row.name in ("forest", "consensus"):
        pair = FOREST_CLASSIFIER_TARGETS
    small_consensus = (row.name, row.table) == ("consensus", SMALL)
    intelex = INTELEX_TARGET_SMALL_CONSENSUS if small_consensus else INTELEX_TARGET
    return pair[row.table == LARGE], intelex


def print_table(rows, peers, with_targets):
    print(
        "| Model | Table | Bare loop | Exhaustive | Speed-up | Raced | Speed-up | Target "
        "| Exhaustive over scikit-learn's selector | Over mlxtend | Over mlxtend with intelex "
        "| Target |"
    )
    print("|---|---|" + "--:|" * 10)
    for row in rows:
        seconds = {
            peer: row.fits * sum(peers[key][peer] for key in row.members)
            for peer in peers[row.members[0]]
        }
        ratios = {peer: total / row.seconds for peer, total in seconds.items()}
        default = seconds["bare"] / (row.raced or row.seconds)
        bare, intelex = targets_for(row) if with_targets else (None, None)
        cells = [
            *(f"`{row.name}`", row.table),
            f"~{seconds['bare']:,.1f} s",
            *(f"{'~' * row.sampled}{row.seconds:,.3f} s", times(ratios["bare"])),
            *((f"~{row.raced:,.3f} s", times(default)) if row.raced else ("", "")),
            verdict(default, bare),
            *(times(ratios[peer]) for peer in ("scikit-learn", "mlxtend")),
            *(times(ratios.get("intelex")), verdict(ratios.get("intelex"), intelex)),
        ]
        print("| " + " | ".join(cells) + " |")


def times(ratio):
    return "" if ratio is None else f"{ratio:,.{int(ratio < 10)}f}×"


def verdict(ratio, target):
    if ratio is None or target is None:
        return ""
    return f"{target}×" if ratio >= target else f"{target}× (missed)"


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(TARGETS))
    parser.add_argument("--data", type=Path, help="the public studies (default: synthetic)")
    parser.add_argument("--peers", metavar="PYTHON", help="an environment with the other peers")
    parser.add_argument("--table", choices=["small", "large"], help="default: both")
    parser.add_argument("--classification", action="store_true", help="where a model does both")
    parser.add_argument("--removals", action="store_true", help="go back from 16 features to 1")
    parser.add_argument("--seconds", type=float, default=10, help="for a row (default: 10)")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(TARGETS):
        parser.error(f"no row for {', '.join(sorted(unknown))}")
    return arguments


def measure(arguments, tables):
    rows, peers, requests = [], {}, {}
    wanted = "classification" if arguments.classification else "regression"
    for name in arguments.models or TARGETS:
        tasks = RECIPES.get(name, [wanted])
        task = wanted if wanted in tasks else next(iter(tasks))
        models = resolve_models(name, task)
        for label, table in tables.items():
            problem = problem_for(table, task)
            seconds, sampled, subset, fits = time_forward(problem, models, arguments.seconds)
            raced = None
            if not arguments.removals and races(problem, models):
                raced = time_racing(problem, models, subset)
            if arguments.removals:
                (seconds, fits), sampled = time_backward(problem, models, subset), False
            keys = [(model.name, label) for model in models]
            for key, model in zip(keys, models, strict=True):
                if key not in peers:
                    peers[key], requests[key] = time_peers(problem, model, subset)
            rows.append(Row(name, label, task, seconds, sampled, raced, fits, keys))
            print(f"{name}, {label}: {seconds:.3f} s", file=sys.stderr)
    return rows, peers, requests


def main():
    arguments = parse_arguments()
    warnings.simplefilter("ignore")
    large = hcp(arguments.data) if arguments.data else synthetic(1113, 246)
    tables = {SMALL: synthetic(90, 517), LARGE: large}
    tables.pop({"small": LARGE, "large": SMALL}.get(arguments.table), None)
    with threadpool_limits(1):
        rows, peers, requests = measure(arguments, tables)
    context = {}
    if arguments.peers:
        intelex, context = ask_other_environment(arguments.peers, requests, tables)
        for key, seconds in intelex.items():
            peers[key]["intelex"] = seconds
    print_table(rows, peers, with_targets=not arguments.removals)
    print(
        f"\nCPU seconds. ~ marks a time extrapolated from a sample. The {SMALL} table is synthetic,"
    )
    print(f"and the {LARGE} table is {'HCP' if arguments.data else 'synthetic too'}.")
    for label, seconds in context.items():
        timings = " and ".join(f"{name} {value:.3f} s" for name, value in seconds.items())
        print(f"\nOther algorithms, without cross-validation, at {label}: {timings}.")


if __name__ == "__main__":
    main()
