"""How often a family of measures that adds nothing has an interval that excludes zero.

python -m benchmarks.families [--studies 100] [--first-seed 0] [--jobs 1]

Each family has 15 features. The outcome follows four of the first family's. The second family is
noise, or a noisy copy of the first, which predicts alone and still adds nothing.
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from bidsfibe import Bayes
from bidsfibe.data.assemble import assemble
from bidsfibe.evaluation.cross_validation import CrossValidation
from bidsfibe.evaluation.inference.comparison import compare_families
from bidsfibe.evaluation.splits import Resampling
from bidsfibe.parallel.plan import run_inline
from bidsfibe.settings import Question
from bidsfibe.study.candidates import choose_families
from bidsfibe.study.sources import FrameColumns

TARGET = 0.06


def one_study(outcome, n, seed):
    """Return the ends of the second family's interval, and the low end of the first's."""
    rng = np.random.default_rng([seed, n, len(outcome)])
    first, second = rng.normal(size=(2, n, 15))
    if seed % 2:
        second += first
    y = first[:, :4].sum(axis=1) / 2 + rng.normal(size=n)
    given = {"--target": [pd.Series(y > 0 if outcome == "classes" else y, name="y")]}
    if outcome == "times":
        time, end = np.exp(-y), rng.exponential(4, n)
        given["--target"] = [pd.Series(np.minimum(time, end), name="y")]
        given["--event"] = [pd.Series(time <= end, name="event").astype(int)]
    X = pd.DataFrame(first).add_prefix("a").join(pd.DataFrame(second).add_prefix("b"))
    question = Question(event="event" if outcome == "times" else None)
    data = assemble(FrameColumns(X, question, given, None, "y"), "y", question)
    splits = Resampling(5, 1, None, 0, False, seed).splits(data)
    cv, lead = CrossValidation(lambda: data, splits, seed, statistic_only=True), Bayes()
    families = choose_families(data, ["a=a*", "b=b*"])
    table = run_inline(compare_families(cv, families, [lead], [run_inline(cv.run(lead))]))
    return table["adds_low"][1], table["adds_high"][1], table["adds_low"][0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.studies)
    print(f"{options.studies} studies a row; the target is at most {TARGET:.0%} in all.\n")
    print("| Outcome | Rows | Above zero | Below zero | The useful family is above |")
    print("|---|--:|--:|--:|--:|")
    for outcome, n in product(("values", "classes", "times"), (80, 250)):
        studies = Parallel(options.jobs)(delayed(one_study)(outcome, n, seed) for seed in seeds)
        low, high, useful = np.transpose(studies)
        shares = " | ".join(f"{one.mean():.0%}" for one in (low > 0, high < 0, useful > 0))
        print(f"| {outcome} | {n} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
