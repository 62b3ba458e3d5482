"""Made-up studies whose truth is known: no effect, a few effects, or a gap in brain age."""

import numpy as np

from bidsfibe import FIBE, evaluate

NULL_SCENARIOS = (
    *("plain", "twins", "sites", "confound", "confound-classes"),
    *("clinical", "clinical-classes", "curve", "larger"),
    *("slopes", "twins-and-siblings", "two-kinds-of-twins", "site-slopes"),
)


def null_study(scenario, seed, n=60, p=12):
    """The features say nothing of the outcome beyond what the design accounts for."""
    rng = np.random.default_rng([seed, NULL_SCENARIOS.index(scenario)])
    if scenario == "larger":  # From this size on, shuffles share their decompositions.
        n, p = 260, 140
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
    elif scenario.startswith("clinical"):
        y, design = y + 1.5 * X[:, 0], {"clinical": [0]}
    elif scenario == "curve":
        age = rng.uniform(6, 80, n)
        X, y, design = X + 2 * np.log(age)[:, None], y + 3 * np.log(age), {"confounds": age}
    elif scenario == "slopes":  # Four visits, with slopes in brain and outcome that are unrelated.
        person, visit = np.arange(n) // 4, np.arange(n) % 4 - 1.5
        X = rng.normal(0, 0.3, X.shape) + X[person] + visit[:, None] * X[-1 - person]
        y, design = rng.normal(y[person] + visit * y[-1 - person], 0.3), {"groups": person}
    elif scenario == "twins-and-siblings":
        pair = np.arange(n) // 2
        X, y, design = rng.normal(X[pair], 0.3), rng.normal(y[pair], 0.3), {"groups": pair // 2}
    elif scenario == "two-kinds-of-twins":
        pair, shared = np.arange(n) // 2, np.resize([0.8, 0.8, 0.4, 0.4], n)
        both = np.column_stack([X, y])[pair] * shared[:, None] ** 0.5
        both += rng.normal(size=both.shape) * (1 - shared[:, None]) ** 0.5
        X, y, design = both[:, :-1], both[:, -1], {"groups": pair}
    elif scenario == "site-slopes":
        site, age = np.arange(n) % 3, rng.normal(size=n)
        effect = age * (0.4 + 0.6 * site)
        X, y, design = X + effect[:, None], y + effect, {"site": site, "confounds": age}
    return X, y > np.median(y) if scenario.endswith("classes") else y, design


def null_p_value(scenario, seed, permutations):
    X, y, design = null_study(scenario, seed)
    selector = FIBE(cv=3, random_state=seed)  # Three folds at each level cost a third of five.
    run = evaluate(selector, X, y, folds=3, permutations=permutations, **design)
    return run.permutation["p_value"]


def brain_age_study(seed, gap=0.0, noise=1.0, n_controls=160, n_patients=80):
    """Patients are 15 years older than controls, and their brains look `gap` years older still."""
    rng = np.random.default_rng(seed)
    ill = np.arange(n_controls + n_patients) >= n_controls
    age = rng.normal(45, 12, len(ill)) + 15 * ill
    ageing = np.outer(age + gap * ill, np.linspace(0, 1, 12)) / 16
    return ageing + noise * rng.normal(size=ageing.shape), age, np.where(ill, "patient", "control")


def planted(n, p, n_true, seed, explained=0.5):
    """Features that share a few factors, as brain measures do; the first `n_true` carry weight."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 5)) @ rng.normal(size=(5, p)) * 0.3
    signal = X[:, :n_true] @ rng.choice([-1, 1], n_true)
    return X, signal / signal.std() * explained**0.5 + rng.normal(size=n) * (1 - explained) ** 0.5
