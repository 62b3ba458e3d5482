"""Confirmed features and the bayes method, on effects planted in real brain measures.

python -m benchmarks.confirmation DATA [designs] [conditions] [peers] [prediction] [real] [sizes]
"""

import argparse
import time
import tracemalloc
import warnings
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.linear_model import LassoCV, RidgeCV, lars_path
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import KFold

from benchmarks.studies import abide, hcp, load_task, planted
from bidsfibe.data.data import AnalysisData, Role, Sites
from bidsfibe.data.encoding import encode_table
from bidsfibe.evaluation.inference.confirmation import confirm
from bidsfibe.selection.posterior.prediction import posterior_mean
from bidsfibe.tasks.target import TASKS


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
TARGET_FALSE_SHARE = 0.1
REAL_TASKS = ("HCP age", "HCP sex", "ABIDE age", "ABIDE diagnosis", "AOMIC sex")
PENALTIES = np.geomspace(0.1, 1e5, 25)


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


def desparsified_lasso(study, seed):
    from hidimstat import DesparsifiedLasso

    y = study.signal + study.noise
    model = DesparsifiedLasso(random_state=seed)
    model.fit_importance(standardised(study.X), y - y.mean())
    chosen = np.flatnonzero(model.fdr_selection(TARGET_FALSE_SHARE))
    return Judged(*shares([[(f, model.importances_[f])] for f in chosen], study.effects))


def stability_selection(study, seed):
    """Meinshausen and Bühlmann's rule: in 60% of half-samples, with one false feature expected."""
    rng, (n, p) = np.random.default_rng(seed), study.X.shape
    y, signs = study.signal + study.noise, []
    for _ in range(50):
        rows = rng.permutation(n)[: n // 2]
        X, centred = standardised(study.X[rows]), y[rows] - y[rows].mean()
        path = lars_path(X, centred, method="lasso", max_iter=round((0.2 * p) ** 0.5))[2]
        signs.append(np.sign(path[:, -1]))
    votes = np.mean(signs, axis=0)
    claims = [[(f, votes[f])] for f in np.flatnonzero(np.abs(votes) >= 0.6)]
    return Judged(*shares(claims, study.effects))


def means(options, judge):
    """Return a column for each design, with the mean of `judge` over the seeds."""

    def mean(design):
        everyone = measures(options.data, design.source)
        runs = [judge(plant(everyone, design, seed), seed) for seed in options.seeds]
        return pd.DataFrame(runs).astype(float).mean()

    return pd.DataFrame({name: mean(design) for name, design in DESIGNS.items()})


def row(label, *lines, digits=2):
    cells = zip(*lines, strict=True)
    texts = (" / ".join(f"{value:.{digits}f}" for value in cell) for cell in cells)
    print("|", " | ".join([label, *texts]), "|", flush=True)


def header(*names):
    print(f"\n| {' | '.join(names)} |\n{'|---' * len(names)}|")


def show_designs(options):
    header("False share / found", *DESIGNS)
    found = means(options, partial(judged, plain))
    row("Target", [TARGET_FALSE_SHARE] * len(DESIGNS), [d.target for d in DESIGNS.values()])
    row("Single features", found.loc["false"], found.loc["found"], digits=3)
    row("With sets", found.loc["false_with_sets"], found.loc["found_with_sets"], digits=3)
    row("Effects inside their interval", found.loc["covered"])
    row("Chains agree", found.loc["agreed"])


def show_conditions(options):
    header("False share of singles / of all / found singly / with sets", *DESIGNS)
    for name, condition in CONDITIONS.items():
        found = means(options, partial(judged, condition))
        row(name, *found.loc[["false", "false_with_sets", "found", "found_with_sets"]].to_numpy())


def show_peers(options):
    header("False share / found", *DESIGNS)
    peers = {"Stability selection": stability_selection, "Desparsified lasso": desparsified_lasso}
    for name, peer in peers.items():
        row(name, *means(options, peer).loc[["false", "found"]].to_numpy())


def bayes(X, y, new, seed=0):
    fit = posterior_mean(X, np.zeros(0, dtype=int), y[:, None], None, seed)
    return (new @ fit.coef + fit.intercept)[:, 0]


def ridge(X, y, new):
    return RidgeCV(PENALTIES).fit(X, y).predict(new)


def expected_r2(study, seed):
    """Score on the people who were not drawn, with the noise's variance known."""
    X, new = standardised(study.X), standardised(study.others, study.X)
    y, truth = study.signal + study.noise, new @ study.effects
    lasso = LassoCV(alphas=30, eps=0.02).fit(X, y).predict(new)
    predictions = {"Bayes": bayes(X, y, new, seed), "Lasso": lasso, "Ridge": ridge(X, y, new)}
    noise = study.noise.var()
    return {
        name: 1 - (np.mean((truth - predicted) ** 2) + noise) / (truth.var() + noise)
        for name, predicted in predictions.items()
    }


def show_prediction(options):
    header("Held-out R²", *DESIGNS)
    for name, scores in means(options, expected_r2).iterrows():
        row(name, scores, digits=3)


def show_real(options):
    header("Task", "Bayes", "Ridge", "Confirmed singly", "Sets")
    for name in REAL_TASKS:
        X, target = load_task(name, options.data)
        X, is_binary = X.fillna(X.mean()).to_numpy(float), target.nunique() == 2
        y = (pd.factorize(target)[0] if is_binary else target.to_numpy()).astype(float)
        scores = []
        for repeat in range(5):
            predicted = np.empty((2, len(y)))
            for train, test in KFold(5, shuffle=True, random_state=repeat).split(X):
                varied = X[:, X[train].std(axis=0) > 0]
                old, new = (standardised(varied[rows], varied[train]) for rows in (train, test))
                predicted[:, test] = [method(old, y[train], new) for method in (bayes, ridge)]
            scores.append([(roc_auc_score if is_binary else r2_score)(y, p) for p in predicted])
        sets = confirm(analysis(X, y), np.arange(len(y)), 0).table["set"]
        cells = [*(f"{s:.3f}" for s in np.mean(scores, axis=0)), sets.isna().sum(), sets.nunique()]
        print(f"| {name}, {'AUC' if is_binary else 'R²'} | {' | '.join(map(str, cells))} |")


def show_sizes(options):
    def seconds(call, *arguments):
        start = time.process_time()
        call(*arguments)
        return time.process_time() - start

    header("Rows x features", "Confirming, s", "Peak MB", "First fit, s", "Each shuffle, s")
    bayes(*planted(30, 5, 1, 0), np.zeros((1, 5)))  # Load the kernel.
    for n, p in ((100, 400), (1000, 500), (500, 30_000), (40_000, 2000)):
        X, y = planted(n, p, 10, seed=0)
        data = analysis(X, y)
        tracemalloc.start()
        confirming = seconds(confirm, data, np.arange(n), 0)
        peak = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
        first, shuffle = (seconds(bayes, X, target, X[:1]) for target in (y, y[::-1]))
        print(f"| {n:,} x {p:,} | {confirming:.2f} | {peak:.0f} | {first:.3f} | {shuffle:.3f} |")


PARTS = {
    "designs": show_designs,
    "conditions": show_conditions,
    "peers": show_peers,
    "prediction": show_prediction,
    "real": show_real,
    "sizes": show_sizes,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", choices=PARTS)
    parser.add_argument("--studies", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    options.seeds = range(options.first_seed, options.first_seed + options.studies)
    warnings.filterwarnings("ignore", module="sklearn|hidimstat")
    for part in options.parts or PARTS:
        PARTS[part](options)


if __name__ == "__main__":
    main()
