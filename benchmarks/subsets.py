"""Fewer features, no loss? FIBE and other selectors, on the same held-out folds.

python -m benchmarks.subsets DATA [--only NAME...] [--repeats 1] [--seed 0] [--jobs 2]
"""

import argparse
from importlib.util import find_spec

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.linear_model import ElasticNetCV, RidgeCV
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import KFold, StratifiedKFold

from bidsfibe import FIBE, Boruta
from bidsfibe.evaluation.summaries.candidates import nogueira_index
from bidsfibe.selection.scaling import Scaling
from simulations.public_studies import TASKS, load_task
from simulations.studies import planted

TARGET = "within 0.01 of all features on the five larger tasks, with at most 25 features"
ALPHAS = np.logspace(-1, 5, 25)
PLANTED = {"Planted 5 in 90 x 517": (90, 517, 5), "Planted 10 in 500 x 246": (500, 246, 10)}


class Contenders:
    """Each contender returns one coefficient a feature. Classes are coded -1 and 1."""

    def __init__(self, X, y):
        self.X, self.y = X, y
        self.full = RidgeCV(ALPHAS).fit(X, y)
        self.default = FIBE().fit(X, y)

    def ridge(self, features):
        coef, features = np.zeros(self.X.shape[1]), list(features)
        if features:
            coef[features] = RidgeCV(ALPHAS).fit(self.X[:, features], self.y).coef_
        return coef

    def all_features(self):
        return self.full.coef_

    def mean_ridge(self, lists, voted):
        return np.mean(
            [self.ridge(f for f in features if f in voted) for features in lists], axis=0
        )

    def fibe(self):
        return self.mean_ridge(self.default.fold_selections_, self.default.selected_)

    def fibe_one_ridge(self):
        return self.ridge(self.default.selected_)

    def elastic_net(self):
        return ElasticNetCV(l1_ratio=0.5, alphas=20, eps=0.02, tol=2e-3).fit(self.X, self.y).coef_

    def abess(self):
        from abess import LinearRegression

        sizes = range(min(50, len(self.y) // 3))
        # It refuses a column that is constant in one of its folds.
        varied = np.mean(np.median(self.X, axis=0) != self.X, axis=0) > 0.5
        coef = np.zeros(self.X.shape[1])
        coef[varied] = (
            LinearRegression(support_size=sizes, cv=5).fit(self.X[:, varied], self.y).coef_
        )
        return coef

    def boruta(self):
        return self.ridge(Boruta().fit(self.X, self.y).selected_)


NAMES = [
    *("all_features", "fibe", "fibe_one_ridge", "elastic_net", "boruta"),
    *(["abess"] if find_spec("abess") else []),
]


def one_fold(X, y, train, test, names):
    X = Scaling.fit(X[train]).apply(X)
    contenders = Contenders(X[train], y[train])
    coefs = {name: getattr(contenders, name)() for name in names}
    return {name: (X[test] @ coef + y[train].mean(), coef != 0) for name, coef in coefs.items()}


def measure(X, y, names, seed, jobs, n_true=0):
    classes = len(np.unique(y)) == 2
    folds = list(
        (StratifiedKFold if classes else KFold)(5, shuffle=True, random_state=seed).split(X, y)
    )
    runs = Parallel(jobs)(delayed(one_fold)(X, y, *fold, names) for fold in folds)
    for name in names:
        predicted, chosen = zip(*(run[name] for run in runs), strict=True)
        observed, chosen = [y[test] for _, test in folds], np.array(chosen)
        pooled = r2_score(np.concatenate(observed), np.concatenate(predicted))
        yield {
            "contender": name,
            "score": np.mean(list(map(roc_auc_score, observed, predicted))) if classes else pooled,
            "size": chosen.sum(axis=1).mean(),
            "stability": nogueira_index(chosen),
            "recovered": chosen[:, :n_true].mean() if n_true else np.nan,
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--only", nargs="+", default=NAMES, choices=NAMES)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()

    rows = []
    for task in [*TASKS, *PLANTED]:
        for seed in range(options.seed, options.seed + options.repeats):
            if task in PLANTED:
                (X, y), n_true = planted(*PLANTED[task], seed), PLANTED[task][2]
            else:
                (X, y), n_true = load_task(task, options.data), 0
                X, y = X.to_numpy(float), 2.0 * (y == y.max()) - 1 if y.nunique() == 2 else y
            found = measure(X, np.asarray(y, float), options.only, seed, options.jobs, n_true)
            rows += [{"task": task, **row} for row in found]
    means = pd.DataFrame(rows).groupby(["contender", "task"], sort=False).mean()

    print(f"Held-out R² or AUC (features). The target: {TARGET}.\n")
    print("| |", " | ".join([*TASKS, *PLANTED, "Stability", "Planted found"]), "|")
    print("|---" * (len(TASKS) + len(PLANTED) + 3) + "|")
    for name in options.only:
        own = means.loc[name]
        cells = [f"{row.score:.3f} ({row.size:.0f})" for row in own.itertuples()]
        summary = [f"{own['stability'].mean():.2f}", f"{own['recovered'].mean():.0%}"]
        print(f"| {name} |", " | ".join([*cells, *summary]), "|")


if __name__ == "__main__":
    main()
