"""What the searches' shortcuts cost: FVS's stopping rule, and racing.

    python -m benchmarks.searches stop DATA [--seeds FIRST LAST]
    python -m benchmarks.searches racing DATA [MODEL ...] [--seeds FIRST LAST]

Each search sees some rows of a study, and is scored on the others, by R² or AUC.
"""

import argparse
from functools import cache
from itertools import islice, product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import zscore
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

from benchmarks.sweep_peers import timed
from bidsfibe import FVS
from bidsfibe.models.catalogue import resolve_models
from bidsfibe.models.metrics import get_metric
from bidsfibe.models.recipes import RECIPES
from bidsfibe.scoring.kernels.problem import Problem
from bidsfibe.scoring.racing import races, racing
from bidsfibe.scoring.registry import make_scorer, model_scorer
from bidsfibe.selection.search import Walk, best_additions
from simulations.public_studies import load_task
from simulations.studies import planted

PLANTED = {
    "linear": lambda X: X[:, 0] - X[:, 1] + X[:, 2] - X[:, 3] + X[:, 4],
    # No straight line finds the second column or the third.
    "curved": lambda X: X[:, 0] + X[:, 0] * X[:, 1] + 1.5 * np.abs(X[:, 2]),
}
STUDIES = (
    *(f"{shape} {outcome}" for shape in PLANTED for outcome in ("values", "classes")),
    *("HCP age", "HCP sex", "ABIDE age", "ABIDE diagnosis"),
)
STOPPING = (
    *product([name for name in STUDIES if "curved" not in name], (60, 700)),
    *(("AOMIC sex", 150), ("ALS", 38), ("ds004604 age", 40)),
)
COSTLY = (
    *("consensus", "forest", "extra-trees", "gradient-boosting", "xgboost", "adaboost-tree"),
    *("adaboost-svm", "rbf-svm", "kernel-ridge", "gaussian-process", "sgd"),
)
COSTLY_IF_LARGE = ("ridge", "elastic-net", "logistic")
ROWS, SVM_ROWS, COLUMNS, LARGE, STEPS = 260, 640, 128, (4000, 500), 5

cached_task = cache(load_task)


def study(name, data, seed, n_columns=None):
    """Return a study's measures and outcome, in random order. Effects are planted on HCP's."""
    rng, (shape, _, outcome) = np.random.default_rng(seed), name.partition(" ")
    X, y = cached_task("HCP age" if shape in PLANTED else name, data)
    rows, columns = rng.permutation(len(X)), rng.permutation(X.shape[1])[:n_columns]
    X, y = zscore(X.fillna(X.mean()).to_numpy(float)[np.ix_(rows, columns)]), y.to_numpy()[rows]
    if shape in PLANTED:
        y = zscore(PLANTED[shape](X)) + rng.normal(size=len(X))
        X, y = X[:, ::-1], y > 0 if outcome == "classes" else y  # Ties go to the first column.
    levels, codes = np.unique(y, return_inverse=True)
    return X, codes if len(levels) == 2 else zscore(y.astype(float))


def task_of(y):
    return "classification" if y.dtype.kind == "i" else "regression"


def held_out_score(models, X, y, n_train, selected):
    """R² is relative to predicting the training mean."""
    task, rows = task_of(y), np.arange(len(y))
    metric = get_metric("mse" if task == "regression" else "auc", task)
    folds = [(rows[:n_train], rows[n_train:])]
    problem = Problem(np.ascontiguousarray(X), y, 2 * (task != "regression"), folds, metric)
    scorers = [model_scorer(problem, model) for model in models]
    loss = baseline = scorers[0].loss([])
    if selected:
        outputs = np.mean([one.outputs(0, np.array(selected)) for one in scorers], axis=0)
        loss = float(scorers[0].fold_loss(0, outputs))
    return 1 - loss / (baseline if task == "regression" else 1)


def stopping(data, seeds):
    def run(name, n, stop, seed):
        X, y = study(name, data, seed)
        fvs = FVS(stop=stop, random_state=seed).fit(X[:n], y[:n])
        [model] = resolve_models(fvs.best_model_, task_of(y))
        models = [model.with_params(**fvs.best_params_)]
        return held_out_score(models, X, y, n, fvs.selected_), len(fvs.selected_)

    print("| Study | Rows | `chance` | Features | `paper` | Features |\n|---|" + "--:|" * 5)
    for name, n in STOPPING:
        means = [np.mean([run(name, n, stop, s) for s in seeds], 0) for stop in ("chance", "paper")]
        cells = " | ".join(f"{score:.2f} | {size:.0f}" for score, size in means)
        print(f"| {name} | {n} | {cells} |", flush=True)


def race(name, X, y, n, seed):
    """Compare a raced search with the exhaustive one, and that with one of another seed."""

    def search(**options):
        return timed(lambda: greedy(name, X[:n], y[:n], **options))

    (fast, raced), (slow, full) = search(seed=seed, raced=True), search(seed=seed, raced=False)
    other = search(seed=seed + 1000, raced=False)[1]
    models = resolve_models(name, task_of(y))
    scores = [held_out_score(models, X, y, n, selected) for selected in (raced, full)]
    shared = [len({*full} & {*selected}) / STEPS for selected in (raced, other)]
    return fast, slow, *scores, *shared


def greedy(name, X, y, seed, raced):
    task, models = task_of(y), resolve_models(name, task_of(y))
    metric = get_metric("mae" if task == "regression" else "brier", task)
    folds = list(KFold(5, shuffle=True, random_state=seed).split(X))
    problem = Problem(X.copy(), y, 2 * (task != "regression"), folds, metric, seed=seed)
    assert races(problem, models)
    scorer, walk = make_scorer(problem, models), Walk(X.shape[1], (), np.inf)
    scorer = racing(scorer, problem, models) if raced else scorer
    return [feature for feature, _ in islice(best_additions(walk, scorer, STEPS, STEPS), STEPS)]


def race_all(data, seeds, names):
    def studies(name, seed):
        if name not in COSTLY_IF_LARGE:
            n = SVM_ROWS if name == "rbf-svm" else ROWS
            return {one: (*study(one, data, seed, COLUMNS), n) for one in STUDIES}
        X, y = planted(2 * LARGE[0], LARGE[1], 20, seed)
        outcomes = {"large values": y, "large classes": (y > 0).astype(np.intp)}
        return {one: (zscore(X), outcome, LARGE[0]) for one, outcome in outcomes.items()}

    runs = pd.DataFrame(
        [
            (name, one, *race(name, X, y, n, seed))
            for name, seed in product(names, seeds)
            for one, (X, y, n) in studies(name, seed).items()
            if task_of(y) in RECIPES.get(name, [task_of(y)])
        ],
        columns=["model", "study", "fast", "slow", "raced", "exhaustive", "shared", "by_seed"],
    )
    print("| | Searches | Faster | Raced | Exhaustive | Same features | Between seeds |")
    print("|---|" + "--:|" * 6)
    groups = *runs.groupby("model", sort=False), *runs.groupby("study", sort=False), ("All", runs)
    for label, part in groups:
        mean = part.mean(numeric_only=True)
        print(
            f"| {label} | {len(part)} | {mean.slow / mean.fast:.1f}× | {mean.raced:.3f} "
            f"| {mean.exhaustive:.3f} | {mean.shared:.0%} | {mean.by_seed:.0%} |"
        )
    losses = runs.exhaustive - runs.raced
    print(f"\nRacing loses {losses.mean():.4f}, with a standard error of {losses.sem():.4f}.")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("what", choices=["stop", "racing"])
    parser.add_argument("data", type=Path)
    parser.add_argument("models", nargs="*", default=[*COSTLY, *COSTLY_IF_LARGE])
    parser.add_argument("--seeds", nargs=2, type=int, default=(10, 19), metavar=("FIRST", "LAST"))
    options = parser.parse_args()
    seeds = range(options.seeds[0], options.seeds[1] + 1)
    with threadpool_limits(1):
        if options.what == "stop":
            stopping(options.data, seeds)
        else:
            race_all(options.data, seeds, options.models)


if __name__ == "__main__":
    main()
