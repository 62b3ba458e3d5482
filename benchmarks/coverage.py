"""How often 95% intervals hold the score that the published model has on 4,000 new people.

python -m benchmarks.coverage [main] [others] [--studies 300] [--first-seed 0] [--jobs 2]
"""

import argparse

from joblib import Parallel, delayed

from simulations.intervals import Scenario, one_study, summarise

TARGET_COVERAGE = 0.92


TABLES = {
    "main": [
        Scenario(task, n, explained)
        for task in ("regression", "classification")
        for explained in (0.0, 0.5)
        for n in (60, 300)
    ],
    "others": [
        Scenario("regression", 60, 0.5, "fvs"),
        Scenario("regression", 120, 0.3, "twins"),
        Scenario("regression", 60, 0.5, "fibe"),
        Scenario("classification", 150, 0.3, "sites"),
        Scenario("classification", 200, 0.3, "15 sites"),
        Scenario("regression", 200, 0.3, "15 sites"),
        Scenario("regression", 200, 0.5, "spread"),
        Scenario("regression", 300, 0.5, "holdout"),
        Scenario("regression", 150, 0.5, "tree"),
        Scenario("regression", 150, 0.1, "clinical"),
        Scenario("survival", 100, 0.3),
    ],
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(TABLES))
    parser.add_argument("--studies", type=int, default=300)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.studies)
    print(f"{options.studies} studies a row; the target is {TARGET_COVERAGE:.0%}.\n")
    print(
        "| Task | Rows | Explained | Design | Score covered | Width | Gain covered "
        "| Gain above its interval | Predictions covered |\n|---|--:|--:|---|--:|--:|--:|--:|--:|"
    )
    for scenario in (one for table in options.tables for one in TABLES[table]):
        found = summarise(Parallel(options.jobs)(delayed(one_study)(scenario, s) for s in seeds))
        shares = [f"{found[k]:.1%}" for k in ("gain covered", "gain above", "predictions covered")]
        cells = [*scenario, f"{found['score covered']:.1%}", f"{found['score width']:.2f}", *shares]
        print("| " + " | ".join(map(str, cells)).replace("nan%", "") + " |", flush=True)


if __name__ == "__main__":
    main()
