"""Error rates of the verdict and of brain-age contrasts, on studies whose truth is known.

python -m benchmarks.simulations [null] [power] [brain-age] [--studies 200] [--jobs 2]
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from bidsfibe import FIBE, FVS, Bayes, evaluate
from bidsfibe.data.assemble import assemble
from bidsfibe.data.encoding import aligned_confounds
from bidsfibe.evaluation.run import Analysis, run_analyses
from bidsfibe.evaluation.splits import Resampling
from bidsfibe.parallel.runner import Runner
from bidsfibe.settings import Question
from bidsfibe.study.sources import FrameColumns
from simulations.intervals import simulate
from simulations.studies import NULL_SCENARIOS, brain_age_study, null_study

TARGET_FALSE_POSITIVES, TARGET_POWER = 0.05, 0.85


def default_verdict(X, y, seed, folds, confounds=None, clinical=(), **labels):
    """Judge as a default run does: three methods, and the sequential test corrected over them."""
    given = {f"--{name}": [pd.Series(values, name=name)] for name, values in labels.items()}
    given["--target"] = [pd.Series(y, name="y")]
    given["--confounds"] = [column for _, column in aligned_confounds(confounds, X).items()]
    names = tuple(column.name for column in given["--confounds"])
    question = Question(
        clinical=tuple(clinical), confounds=names, **{name: name for name in labels}
    )
    data = assemble(FrameColumns(pd.DataFrame(X), question, given), "y", question)
    selectors = [method(cv=folds, random_state=seed) for method in (FIBE, FVS, Bayes)]
    resampling = Resampling(folds, permutations="auto", seed=seed)
    with Runner() as runner:
        [(results, _)] = run_analyses([Analysis(data, selectors)], resampling, runner)
    return results


def null_outcomes(scenario, seed):
    X, y, design = null_study(scenario, seed)
    results = default_verdict(X, y, seed, 3, **design)
    return results.verdict.outcome == "predicts", results.methods[0].permutation.n / 100


def power_outcomes(classes, seed):
    X, y, _ = simulate(("classification" if classes else "regression", 60, 0.5, "plain"), seed)
    outcome = default_verdict(X[:60], y[:60], seed, 5).verdict.outcome
    return outcome == "predicts", outcome == "no-effect"


def brain_age_outcomes(gap, noise, seed):
    X, age, dx = brain_age_study(seed, gap, noise)
    selector = FIBE(cv=3, random_state=seed)
    run = evaluate(selector, X, age, train_on=dx == "control", contrast=dx, permutations=0)
    [contrast] = run.contrasts
    return run.performance["r2"], contrast["p_value"] <= 0.05, contrast["difference"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["null", "power", "brain-age"])
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()

    def means(study):
        runs = Parallel(options.jobs)(delayed(study)(seed) for seed in range(options.studies))
        return np.mean(runs, axis=0)

    print(f"{options.studies} studies a row.")
    if "null" in options.parts:
        print(f"\n| Null study | Predicts (target {TARGET_FALSE_POSITIVES:.0%}) | Shuffles |")
        for scenario in NULL_SCENARIOS:
            found, shuffles = means(partial(null_outcomes, scenario))
            print(f"| {scenario} | {found:.1%} | {100 * shuffles:.0f} |", flush=True)
    if "power" in options.parts:
        print(f"\n| 60 people, half explained | Predicts (target {TARGET_POWER:.0%}) | No effect |")
        for classes in (False, True):
            found, denied = means(partial(power_outcomes, classes))
            print(
                f"| {'classes' if classes else 'values'} | {found:.0%} | {denied:.0%} |", flush=True
            )
    if "brain-age" in options.parts:
        print("\n| Planted gap | R² | p ≤ 0.05 | Gap found |")
        for gap, noise in ((0, 1), (0, 2.5), (5, 1), (5, 2.5)):
            r2, found, difference = means(partial(brain_age_outcomes, gap, noise))
            print(f"| {gap} | {r2:.2f} | {found:.1%} | {difference:.1f} |", flush=True)


if __name__ == "__main__":
    main()
