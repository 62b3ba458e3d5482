"""Effects planted in brain measures, and how many of the confirmed features are those."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from bidsfibe.data.data import AnalysisData, Role, Sites
from bidsfibe.data.encoding import encode_table
from bidsfibe.evaluation.inference.confirmation import confirm
from bidsfibe.tasks.target import TASKS
from simulations.public_studies import abide, hcp


class Design(NamedTuple):
    source: str
    n: int
    n_effects: int
    explained: float
    target: float = 0.0
    """The least share of the effects to be found singly."""


DESIGNS = {
    "abide-90": Design("abide", 90, 3, 0.5, 0.30),
    "abide-250": Design("abide", 250, 5, 0.4, 0.47),
    "hcp-250": Design("hcp", 250, 5, 0.4, 0.52),
    "abide-600": Design("abide", 600, 10, 0.4, 0.58),
    "hcp-600-weak": Design("hcp", 600, 5, 0.2, 0.45),
    "hcp-900-spread": Design("hcp", 900, 40, 0.5, 0.40),
    "abide-250-null": Design("abide", 250, 0, 0.0),
}


@cache
def measures(data, source):
    if source == "hcp":
        return hcp(data)[0]
    table = abide(data)[0].filter(regex=r"^[lr]h_(?!WhiteSurfArea|MeanThickness)")
    return table[(table > 0).all(axis=1)].to_numpy()


class Planted(NamedTuple):
    X: np.ndarray
    signal: np.ndarray
    noise: np.ndarray
    effects: np.ndarray
    """Of each standardised feature on the signal."""
    others: np.ndarray
    """The people who were not drawn."""


def standardised(X, like=None):
    like = X if like is None else like
    return (X - like.mean(axis=0)) / like.std(axis=0)


def plant(everyone, design, seed):
    rng, everyone = np.random.default_rng(seed), np.asarray(everyone, dtype=float)
    rows = rng.choice(len(everyone), design.n, replace=False)
    mean, reach = everyone[rows].mean(axis=0), 5 * everyone[rows].std(axis=0, ddof=1)
    everyone = np.clip(everyone, mean - reach, mean + reach)
    X, effects = everyone[rows], np.zeros(everyone.shape[1])
    signs = rng.choice([-1, 1], design.n_effects)
    effects[rng.choice(len(effects), design.n_effects, replace=False)] = signs
    noise = rng.normal(scale=(1 - design.explained) ** 0.5, size=design.n)
    effects *= design.explained**0.5 / ((standardised(X) @ effects).std(ddof=1) or 1)
    return Planted(X, standardised(X) @ effects, noise, effects, np.delete(everyone, rows, axis=0))


def analysis(X, y, task="regression", confounds=None, site=None, groups=None):
    extra = np.empty((len(X), 0)) if confounds is None else confounds
    classes = tuple(range(y.max() + 1)) if task == "classification" else ()
    return AnalysisData(
        ids=pd.RangeIndex(len(X)),
        target="y",
        task=TASKS[task](classes),
        y=y,
        table=encode_table(np.column_stack([X, extra])),
        roles=np.repeat([Role.IMAGING, Role.CONFOUND], [X.shape[1], extra.shape[1]]),
        site=None if site is None else Sites("site", list(map(str, range(site.max() + 1))), site),
        groups=groups,
    )


def plain(study, rng):
    return analysis(study.X, study.signal + study.noise)


def unequal_effects(study, rng):
    """Changes the study's effects to sizes drawn from a half-normal distribution."""
    study.effects[:] *= np.abs(rng.normal(size=len(study.effects)))
    study.effects[:] *= study.signal.std() / ((standardised(study.X) @ study.effects).std() or 1)
    return analysis(study.X, standardised(study.X) @ study.effects + study.noise)


def classes(cuts, study, rng):
    y = study.signal + study.noise
    return analysis(study.X, np.searchsorted(np.quantile(y, cuts), y), "classification")


def heavy_tails(study, rng):
    noise = rng.standard_t(3, len(study.X)) / 3**0.5
    return analysis(study.X, study.signal + noise * study.noise.std())


def missing_values(study, rng):
    X = np.where(rng.random(study.X.shape) < 0.1, np.nan, study.X)
    return analysis(X, study.signal + study.noise)


def sites(study, rng):
    """Five sites shift and stretch each feature, and shift the outcome."""
    site, shape = rng.integers(5, size=len(study.X)), (5, study.X.shape[1])
    X = standardised(study.X) * rng.lognormal(0, 0.2, shape)[site] + rng.normal(0, 0.7, shape)[site]
    return analysis(X, study.signal + study.noise + rng.normal(size=5)[site], site=site)


def confounds(study, rng):
    """Two confounds move the outcome and every feature."""
    causes = rng.normal(size=(len(study.X), 2))
    X = standardised(study.X) + causes @ rng.normal(0.3, 0.4, (2, study.X.shape[1]))
    return analysis(X, study.signal + study.noise + causes @ [0.7, 0.7], confounds=causes)


def repeat_scans(study, rng):
    """One to three scans a person, with one outcome."""
    person = np.repeat(np.arange(len(study.X)), rng.integers(1, 4, len(study.X)))
    X = standardised(study.X)[person]
    X += 0.1 * rng.normal(size=X.shape)
    return analysis(X, (study.signal + study.noise)[person], groups=person)


def relatives(study, rng):
    """Families of three share half the variance of each feature, and of the noise."""
    family = np.arange(len(study.X)) // 3
    X, noise = standardised(study.X), study.noise
    for values in (X, noise := noise[:, None].copy()):
        means = pd.DataFrame(values).groupby(family).transform("mean").to_numpy()
        values[:] = (values + means) / 2**0.5
    return analysis(X, X @ study.effects + noise[:, 0], groups=family)


def survival(study, rng):
    """Proportional hazards, with about a third of the times censored."""
    time = rng.exponential(np.exp(-study.signal / study.noise.std() * np.pi / 6**0.5))
    end = rng.exponential(2.5, len(time))
    return analysis(study.X, np.where(time <= end, time, -end), "survival")


CONDITIONS = {
    "Unequal effects": unequal_effects,
    "Two classes": partial(classes, [0.6]),
    "Three classes": partial(classes, [0.4, 0.7]),
    "Heavy-tailed noise": heavy_tails,
    "A tenth missing": missing_values,
    "Sites": sites,
    "Confounds": confounds,
    "Repeat scans": repeat_scans,
    "Relatives": relatives,
    "Survival": survival,
}


class Judged(NamedTuple):
    false: float
    found: float
    false_with_sets: float = np.nan
    found_with_sets: float = np.nan
    covered: float = np.nan
    agreed: float = np.nan


def shares(claims, effects):
    """Return the share of claims that are false, and of effects found.

    A claim is a list of (feature, direction), and is true if any of them is.
    """
    right = [{f for f, sign in claim if sign * effects[f] > 0} for claim in claims]
    found = {min(features) for features in right if features}
    false = sum(not features for features in right)
    return false / max(len(claims), 1), len(found) / max(np.count_nonzero(effects), 1)


def judged(condition, study, seed):
    data = condition(study, np.random.default_rng([seed, 1]))
    table, agreed, _ = confirm(data, np.arange(len(data.y)), seed)
    if "class" in table:  # An effect makes the lowest class rarer, and the highest commoner.
        table["direction"] *= np.where(table["class"] == 0, -1, 1)
    table["claim"] = list(zip(table["feature"], table["direction"], strict=True))
    single = table[table["set"].isna()]
    singles = [[claim] for claim in single["claim"]]
    sets = [list(members) for _, members in table.groupby("set")["claim"]]
    truth = study.effects[single["feature"].to_numpy(int)] / data.y.std()
    covered = (single["effect_low"] <= truth) & (truth <= single["effect_high"])
    return Judged(
        *shares(singles, study.effects),
        *shares(singles + sets, study.effects),
        covered.mean(),
        agreed,
    )
