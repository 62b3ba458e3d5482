"""Confirmed features and the bayes method, on effects planted in real brain measures.

python -m benchmarks.confirmation DATA [designs] [conditions] [peers] [prediction] [real] [sizes]
"""

import argparse
import time
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LassoCV, RidgeCV, lars_path
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import KFold

from benchmarks.accuracy import bayes
from bidsfibe.evaluation.inference.confirmation import confirm
from simulations.planted_effects import (
    CONDITIONS,
    DESIGNS,
    Judged,
    analysis,
    judged,
    measures,
    plain,
    plant,
    shares,
    standardised,
)
from simulations.public_studies import load_task
from simulations.studies import planted

TARGET_FALSE_SHARE = 0.1
REAL_TASKS = ("HCP age", "HCP sex", "ABIDE age", "ABIDE diagnosis", "AOMIC sex")
PENALTIES = np.geomspace(0.1, 1e5, 25)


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


def ridge(X, y, new):
    return RidgeCV(PENALTIES).fit(X, y).predict(new)


def expected_r2(study, seed):
    """Score on the people who were not drawn, with the noise's variance known."""
    X, new = standardised(study.X), standardised(study.others, study.X)
    y, truth = study.signal + study.noise, new @ study.effects
    lasso = LassoCV(alphas=30, eps=0.02).fit(X, y).predict(new)
    predictions = {
        "Bayes": bayes(X, y, new),
        "Bayes, no curve": bayes(X, y, new, curve=False),
        "Lasso": lasso,
        "Ridge": ridge(X, y, new),
    }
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
