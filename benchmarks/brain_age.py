"""Error rates of brain-age contrasts, on studies whose truth is known.

python -m benchmarks.brain_age [--studies 200] [--null-studies 2000] [--jobs 2]
"""

import argparse
from functools import partial

import numpy as np
from joblib import Parallel, delayed

from bidsfibe import FIBE, evaluate
from simulations.brain_age import DESIGNS, false_findings
from simulations.studies import brain_age_study

FIRST_SEED = 5000  # of the null studies, apart from those of the tests


def brain_age_outcomes(gap, noise, seed):
    X, age, dx = brain_age_study(seed, gap, noise)
    selector = FIBE(cv=3, random_state=seed)
    run = evaluate(selector, X, age, train_on=dx == "control", contrast=dx, permutations=0)
    [contrast] = run.contrasts
    return run.performance["r2"], contrast["p_value"] <= 0.05, contrast["difference"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--null-studies", type=int, default=2000, help="without the nested run")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()

    def means(study, count, first=0):
        return np.mean(
            Parallel(options.jobs)(map(delayed(study), range(first, first + count))), axis=0
        )

    print(f"{options.null_studies} studies a row.")
    print("\n| No group differs | Any p ≤ 0.05 | Uncorrected |")
    for name, design in DESIGNS.items():
        corrected, uncorrected = means(
            partial(false_findings, design), options.null_studies, FIRST_SEED
        )
        print(f"| {name} | {corrected:.1%} | {uncorrected:.1%} |", flush=True)

    print(f"\n{options.studies} studies a row.")
    print("\n| Planted gap | R² | p ≤ 0.05 | Gap found |")
    for gap, noise in ((0, 1), (0, 2.5), (5, 1), (5, 2.5)):
        r2, found, difference = means(partial(brain_age_outcomes, gap, noise), options.studies)
        print(f"| {gap} | {r2:.2f} | {found:.1%} | {difference:.1f} |", flush=True)


if __name__ == "__main__":
    main()
