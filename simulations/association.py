"""Studies with and without a link between imaging and outcome, and their direct p-value."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from bidsfibe.data.data import AnalysisData, Role, Sites
from bidsfibe.data.encoding import encode_table
from bidsfibe.evaluation.inference.association import share_as_high, shuffled_statistics
from bidsfibe.evaluation.inference.shuffles import shared_places
from bidsfibe.models.survival import signed_times, with_entries
from bidsfibe.tasks.survival import Survival
from bidsfibe.tasks.target import encode_target
from simulations import public_studies
from simulations.planted_effects import measures, standardised

REAL_NULLS = (
    *("skewed", "skewed-confound", "heavy-tails", "unequal-sites", "curved-confound"),
    *("curved-confound-classes", "unequal-spread", "rare-class", "rare-class-confound"),
    *("pairs", "pairs-confound", "visits", "times-confound"),
)


def p_value(
    X,
    y,
    seed,
    shuffles=199,
    *,
    confounds=None,
    clinical=(),
    site=None,
    groups=None,
    event=None,
    entry=None,
):
    X, ids = np.asarray(X, dtype=float), pd.RangeIndex(len(y))
    others = [X[:, list(clinical)], *([] if confounds is None else [confounds])]
    table = encode_table(np.column_stack([np.delete(X, list(clinical), axis=1), *others]))
    roles = np.where(
        np.arange(len(table.names)) < X.shape[1] - len(clinical), Role.IMAGING, Role.CONFOUND
    )
    y, task = encode_target(pd.Series(y)) if event is None else (signed_times(y, event), Survival())
    if entry is not None:
        y = with_entries(y, np.asarray(entry), np.zeros(len(y), dtype=bool))
    sites = None if site is None else Sites("site", [*map(str, np.unique(site))], site)
    data = AnalysisData(ids, "y", task, y, table, roles, sites, groups)
    [places] = shared_places([ids])
    return share_as_high(shuffled_statistics(lambda: data, places, shuffles, seed).statistics)[0]


@cache
def lesions(data):
    return public_studies.soop(Path(data))[0].select_dtypes("number").dropna().to_numpy()


def real_null(data, scenario, seed, n=80):
    """Real measures, with an outcome that is unrelated to them given the design."""
    rng = np.random.default_rng([seed, REAL_NULLS.index(scenario)])
    everyone = lesions(data) if scenario.startswith("skewed") else measures(Path(data), "abide")
    X, y, design = everyone[rng.choice(len(everyone), n, replace=False)], rng.normal(size=n), {}
    spread, age = X.std(axis=0), rng.uniform(6, 80, n)
    ageing = np.outer(standardised(np.log(age)), spread)
    if scenario == "skewed":
        y = np.exp(y)
    elif scenario == "skewed-confound":
        load = np.log1p(X.sum(axis=1))
        y, design = np.exp(0.7 * standardised(load) + 0.7 * y), {"confounds": load}
    elif scenario == "heavy-tails":
        X, y = X + spread * rng.standard_t(2, X.shape), rng.standard_t(2, n)
    elif scenario == "unequal-sites":
        site = np.repeat([0, 1, 2, 3], [n - 33, 20, 10, 3])
        scale = np.array([1, 2, 4, 3])[site]
        X = (X - X.mean(axis=0)) * scale[:, None] + spread * rng.normal(size=(4, len(spread)))[site]
        y, design = y * scale + site, {"site": site}
    elif scenario.startswith("curved-confound"):
        X, y, design = X - ageing, y + 3 * np.log(age), {"confounds": age}
        y = y > np.median(y) if scenario.endswith("classes") else y
    elif scenario == "unequal-spread":
        X = (X - X.mean(axis=0)) * (0.5 + age / 50)[:, None] - ageing
        y, design = y * (0.5 + age / 50) + age / 20, {"confounds": age}
    elif scenario == "rare-class":
        y = y > np.sort(y)[-7]
    elif scenario == "rare-class-confound":
        y = y + age / 25
        X, y, design = X - ageing, y > np.sort(y)[-9], {"confounds": age}
    elif scenario.startswith("pairs"):
        pair = np.arange(n) // 2
        X, design = X + X[2 * pair], {"groups": pair}
        if scenario.endswith("confound"):
            X, y, design["confounds"] = X - ageing, y + age / 25, age
        y = y > y[np.arange(n) ^ 1]
    elif scenario == "visits":
        person = np.sort(rng.integers(n // 2, size=n))
        X, y, design = rng.normal(X[person], 0.3), rng.normal(y[person], 0.5), {"groups": person}
    else:
        wait, last = rng.exponential(np.exp(-age / 25)), rng.exponential(0.3, n)
        X, y, design = X - ageing, np.minimum(wait, last), {"confounds": age, "event": wait < last}
    return X, y, design


def curved_study(data, shape, seed, n=100):
    """An outcome of which a third is a curve in the measures' first component."""
    rng, everyone = np.random.default_rng(seed), measures(Path(data), "abide")
    X = everyone[rng.choice(len(everyone), n, replace=False)]
    first = standardised(np.linalg.svd(standardised(X).clip(-4, 4), full_matrices=False)[0][:, 0])
    signal = {"U": np.abs(first), "threshold": np.maximum(first, 0.5)}[shape]
    return X, standardised(signal) + 2**0.5 * rng.normal(size=n)
