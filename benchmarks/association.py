"""False positives and power of the verdict's p-value.

python -m benchmarks.association DATA [null] [power] [--studies 2000] [--jobs 2]
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from simulations import public_studies
from simulations.association import REAL_NULLS, curved_study, p_value, real_null
from simulations.planted_effects import DESIGNS, Design, measures, plant
from simulations.studies import NULL_SCENARIOS, null_study

MOST_AT_05, MOST_AT_01 = 0.06, 0.015
DRAWS = {"SOOP Rankin": 50, "NIMH diagnosis": 100, "HCP age": 120}
PLANTED = {"abide-60": Design("abide", 60, 3, 0.35)}
PLANTED |= {name: design for name, design in DESIGNS.items() if design.n_effects}


def null(data, scenario, seed):
    is_real = scenario in REAL_NULLS
    X, y, design = real_null(data, scenario, seed) if is_real else null_study(scenario, seed)
    return p_value(X, y, seed, **design)


def drawn(X, y, size, seed):
    rows = np.random.default_rng(seed).choice(len(y), size, replace=False)
    return p_value(X[rows], y[rows], seed, 999)


def planted(data, name, as_classes, seed):
    study = plant(measures(data, PLANTED[name].source), PLANTED[name], seed)
    y = study.signal + study.noise
    return p_value(study.X, y > np.quantile(y, 0.6) if as_classes else y, seed, 999)


def curved(data, shape, seed):
    return p_value(*curved_study(data, shape, seed), seed, 999)


def rescanned(data, retest_noise, seed):
    """The 60 people of `abide-60`, each scanned twice, with this much noise in the outcome."""
    study = plant(measures(data, "abide"), PLANTED["abide-60"], seed)
    rng = np.random.default_rng([seed, 1])
    person, y = np.arange(len(study.X)).repeat(2), study.signal + study.noise
    X = rng.normal(study.X[person], 0.2 * study.X.std(axis=0))
    return p_value(X, rng.normal(y[person], retest_noise * y.std()), seed, 999, groups=person)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["null", "power"])
    parser.add_argument("--studies", type=int, default=2000)
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()

    def show(name, study, n):
        p = np.array(Parallel(options.jobs)(delayed(study)(seed) for seed in range(n)))
        print(f"| {name} | {n} | {np.mean(p <= 0.05):.1%} | {np.mean(p <= 0.01):.1%} |", flush=True)

    print("| Design | Studies | p ≤ 0.05 | p ≤ 0.01 |\n|---|--:|--:|--:|")
    if "null" in options.parts:
        print(f"| Target without an effect | | {MOST_AT_05:.1%} | {MOST_AT_01:.1%} |")
        for scenario in (*REAL_NULLS, *NULL_SCENARIOS):
            show(scenario, partial(null, options.data, scenario), options.studies)
    if "power" in options.parts:
        n = options.studies // 10
        for name, size in DRAWS.items():
            X, y = public_studies.load_task(name, options.data)
            show(f"{name}, {size} people", partial(drawn, X.to_numpy(float), y.to_numpy(), size), n)
        for shape in ("U", "threshold"):
            show(f"{shape}-shaped", partial(curved, options.data, shape), n)
        for noise in (0, 0.7):
            show(f"Two scans, retest noise {noise}", partial(rescanned, options.data, noise), n)
        for name, design in PLANTED.items():
            for kind in ("values", "classes"):
                study = partial(planted, options.data, name, kind == "classes")
                show(f"{name}, {kind}", study, n if design.n < 500 else n // 5)


if __name__ == "__main__":
    main()
