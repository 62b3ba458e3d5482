"""Error rates on synthetic studies whose truth is known.

python -m benchmarks.simulations [null] [coverage] [--studies 200] [--jobs 2]
"""

import argparse
from functools import partial

import numpy as np
from joblib import Parallel, delayed
from sklearn.metrics import r2_score, roc_auc_score

from bidsfibe import FIBE, evaluate

TARGET_FALSE_POSITIVES = 0.05
TARGET_COVERAGE = 0.95
NULL_SCENARIOS = ("plain", "twins", "sites", "confound", "confound-classes")
# Rows, features, share of the outcome's variance that the features explain, and whether classes.
COVERAGE_SCENARIOS = [
    (n, p, explained, classes)
    for classes in (False, True)
    for n, p in ((60, 30), (300, 30))
    for explained in (0.0, 0.5)
]


def null_study(scenario, seed, n=60, p=12):
    """The features say nothing of the outcome beyond what the design accounts for."""
    rng = np.random.default_rng([seed, NULL_SCENARIOS.index(scenario)])
    X, y, design = rng.normal(size=(n, p)), rng.normal(size=n), {}
    if scenario == "twins":
        family = np.arange(n) // 2
        X, y, design = X[family], y[family], {"groups": family}
        X = X + 0.2 * rng.normal(size=(n, p))
    elif scenario == "sites":
        site = np.arange(n) % 3
        X, y, design = X + rng.normal(size=(3, p))[site], y + site, {"site": site}
    elif scenario.startswith("confound"):
        size = rng.normal(size=n)
        X, y, design = X + size[:, None], y + size, {"confounds": size}
    return X, y > np.median(y) if scenario.endswith("classes") else y, design


def null_p_value(scenario, seed, permutations):
    X, y, design = null_study(scenario, seed)
    selector = FIBE(cv=3, random_state=seed)  # Three folds at each level cost a third of five.
    run = evaluate(selector, X, y, folds=3, permutations=permutations, **design)
    return run.permutation["p_value"]


def null_outcomes(scenario, seed):
    """With 19 permutations, p is 0.05 exactly when the real outcome beats them all."""
    return [null_p_value(scenario, seed, permutations=19) <= 0.05]


def coverage_outcomes(n, p, explained, classes, seed):
    """Does the interval hold the score of the published model on 4,000 new people?"""
    rng = np.random.default_rng([seed, n, classes])
    X = rng.normal(size=(n + 4000, p))
    signal = X[:, :4].sum(axis=1) / 2
    y = explained**0.5 * signal + (1 - explained) ** 0.5 * rng.normal(size=len(X))
    y = y > 0 if classes else y
    run = evaluate(FIBE(random_state=seed, positive_class=True if classes else None), X[:n], y[:n])
    new = run.model.predict(X[n:])
    low, high = run.intervals[run.statistic]
    predicts = run.verdict["predicts"]
    if classes:
        return low <= roc_auc_score(y[n:], new["probability_True"]) <= high, np.nan, predicts
    inside = np.mean((new["lower"] <= y[n:]) & (y[n:] <= new["upper"]))
    return low <= r2_score(y[n:], new["predicted"]) <= high, inside, predicts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["null", "coverage"])
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()

    def rates(simulate):
        runs = Parallel(options.jobs)(delayed(simulate)(seed) for seed in range(options.studies))
        means = np.mean(runs, axis=0)
        return " | ".join("" if np.isnan(mean) else f"{mean:.1%}" for mean in means)

    if "null" in options.parts:
        print(
            f"{options.studies} null studies a row; the target is {TARGET_FALSE_POSITIVES:.0%}.\n"
        )
        print("| Null study | p ≤ 0.05 |")
        print("|---|---|")
        for scenario in NULL_SCENARIOS:
            print(f"| {scenario} | {rates(partial(null_outcomes, scenario))} |", flush=True)
    if "coverage" in options.parts:
        print(f"\n{options.studies} studies a row; the target is {TARGET_COVERAGE:.0%}.\n")
        print("| Score | Rows | Explained | Score interval | Prediction interval | Found |")
        print("|---|---|---|---|---|---|")
        for n, p, explained, classes in COVERAGE_SCENARIOS:
            covered = rates(partial(coverage_outcomes, n, p, explained, classes))
            print(f"| {'AUC' if classes else 'R²'} | {n} | {explained} | {covered} |", flush=True)


if __name__ == "__main__":
    main()
