"""Time to event: a Cox sweep against a loop of lifelines fits, and the false positive rate.

python -m benchmarks.survival [speed] [racing] [null] [--studies 200] [--jobs 2]
"""

import argparse
import warnings
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from lifelines import CoxPHFitter

from benchmarks.sweep_peers import mean_seconds, timed
from bidsfibe import FVS, evaluate
from bidsfibe.models.catalogue import resolve_models
from bidsfibe.models.metrics import get_metric
from bidsfibe.models.survival import concordance, signed_times, times_and_events
from bidsfibe.scoring.kernels.problem import Problem
from bidsfibe.scoring.racing import racing as racing_scorer
from bidsfibe.scoring.registry import model_scorer
from bidsfibe.selection.folds import folds_of
from bidsfibe.selection.search import Walk, best_additions
from simulations.studies import planted

TARGET_SPEEDUP = 100
# Rows, features, and features already chosen.
SHAPES = ((90, 517, 5), (500, 246, 10), (5000, 246, 20))
SAMPLED_CANDIDATES = 2
RACED_STEPS = 12
NULL_SCENARIOS = ("censoring", "kept", "confound")


def survival_problem(n, p):
    """Correlated features, five effects, and times in whole months, so with many ties."""
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(n, p)) + rng.normal(size=(n, 1))) / 2**0.5
    event_time, last_visit = rng.exponential(24 * np.exp(-X[:, :5].mean(1))), rng.uniform(0, 96, n)
    y = signed_times(np.ceil(np.minimum(event_time, last_visit)), event_time <= last_visit)
    return Problem(
        X, y, 0, folds_of(np.arange(n) % 5), get_metric("partial-likelihood", "survival")
    )


def lifelines_loss(problem, columns, alpha):
    X, (time, event) = problem.X[:, columns], times_and_events(problem.y)
    table = pd.DataFrame(X).add_prefix("x").assign(time=time, event=event)
    losses = []
    for train, test in problem.folds:
        # lifelines penalises the mean likelihood, and the coefficients of standardised columns.
        fitter = CoxPHFitter(penalizer=alpha / len(train) / X[train].var(axis=0, ddof=1))
        losses.append(-fitter.fit(table.iloc[train], "time", "event").score(table.iloc[test]))
    return np.mean(losses)


def speed():
    warnings.filterwarnings("ignore", module="lifelines")
    [model] = resolve_models("cox", "survival")
    print(f"CPU time for one candidate and fold; the target is {TARGET_SPEEDUP}x.\n")
    print("| Rows x features | Chosen | bidsfibe | lifelines | Speed-up | Largest difference |")
    print("|---|--:|--:|--:|--:|--:|")
    for n, p, size in SHAPES:
        problem, subset, candidates = survival_problem(n, p), list(range(size)), np.arange(size, p)
        sweep = partial(model_scorer(problem, model).additions, subset, candidates)
        losses = sweep()[:SAMPLED_CANDIDATES]
        ours = mean_seconds(sweep) / len(candidates) / len(problem.folds)
        refits = [
            timed(partial(lifelines_loss, problem, [*subset, candidate], model.params["alpha"]))
            for candidate in candidates[:SAMPLED_CANDIDATES]
        ]
        seconds, expected = np.transpose(refits)
        theirs = seconds.min() / len(problem.folds)
        print(
            f"| {n} x {p} | {size} | {ours * 1e6:.1f} µs | {theirs * 1e3:.0f} ms "
            f"| {theirs / ours:,.0f}x | {np.abs(losses - expected).max():.0e} |"
        )


def race(shape, seed, n=4000, p=500):
    """Compare FVS's raced and exhaustive lists, and that with one of another seed."""
    rng = np.random.default_rng(seed)
    X, score = planted(2 * n, p, 10, seed, explained=1.0)
    risk = {"weak": score / 4, "strong": 2 * score, "curved": score / 2 + X[:, 0] * X[:, 20]}[shape]
    event_time, last_visit = rng.exponential(np.exp(-risk)), rng.exponential(0.5, 2 * n)
    y = signed_times(np.minimum(event_time, last_visit), event_time <= last_visit)
    [model] = resolve_models("cox", "survival")

    def search(raced, seed):
        folds = folds_of(np.random.default_rng(seed).permutation(n) % 5)
        problem = Problem(X[:n], y[:n], 0, folds, get_metric("partial-likelihood", "survival"))
        scorer = model_scorer(problem, model)
        scorer = racing_scorer(scorer, problem, [model]) if raced else scorer
        additions = best_additions(Walk(p, (), np.inf), scorer, RACED_STEPS, RACED_STEPS)
        return [feature for feature, _ in islice(additions, RACED_STEPS)]

    def held_out(selected):
        risks = model.build().fit(X[:n, selected], y[:n]).predict(X[n:, selected])
        return concordance(y[n:], risks, np.ones((1, n)))[0]

    (fast, raced), (slow, full) = (timed(partial(search, one, seed)) for one in (True, False))
    shared = [
        len({*full} & {*other}) / RACED_STEPS for other in (raced, search(False, seed + 1000))
    ]
    return slow / fast, held_out(raced), held_out(full), *shared


def racing():
    print("\n| Effects | Faster | Raced | Exhaustive | Same features | Between seeds |")
    print("|---|" + "--:|" * 5)
    for shape in ("weak", "strong", "curved"):
        means = np.mean([race(shape, seed) for seed in range(10, 15)], axis=0)
        print(
            "| {} | {:.1f}× | {:.3f} | {:.3f} | {:.0%} | {:.0%} |".format(shape, *means), flush=True
        )


def null_p_value(scenario, seed, n=100, p=10):
    """Every feature follows age, and says nothing of the event beyond it.

    Age brings the last visit forward and, where the design accounts for it, the event too.
    """
    rng = np.random.default_rng([seed, NULL_SCENARIOS.index(scenario)])
    age = rng.normal(size=n)
    X = pd.DataFrame(age[:, None] + rng.normal(size=(n, p))).add_prefix("x")
    event_time = rng.exponential(np.exp(-age * (scenario != "censoring")))
    last_visit = rng.exponential(2 * np.exp(-age / 2))
    is_kept = scenario == "kept"
    # A short, untuned search costs a tenth of the default.
    selector = FVS(cv=3, max_features=2, tune=False, keep=["age"] * is_kept, random_state=seed)
    run = evaluate(
        selector,
        X.assign(age=age) if is_kept else X,
        np.minimum(event_time, last_visit),
        event=event_time <= last_visit,
        confounds=age if scenario == "confound" else None,
        folds=3,
        permutations=19,
    )
    return run.permutation["p_value"]


def null(studies, jobs):
    print(f"\n{studies} null studies a row; the target is 5%.\n")
    print("| Null study | p ≤ 0.05 |\n|---|--:|")
    for scenario in NULL_SCENARIOS:
        p_values = Parallel(jobs)(delayed(null_p_value)(scenario, seed) for seed in range(studies))
        print(f"| {scenario} | {np.mean(np.array(p_values) <= 0.05):.1%} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["speed", "racing", "null"])
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    if "speed" in options.parts:
        speed()
    if "racing" in options.parts:
        racing()
    if "null" in options.parts:
        null(options.studies, options.jobs)


if __name__ == "__main__":
    main()
