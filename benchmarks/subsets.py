"""Fewer features, no loss? FIBE's variants and other selectors, on the same held-out folds.

python -m benchmarks.subsets DATA [--only NAME...] [--repeats 1] [--seed 0] [--jobs 2]
"""

import argparse
from importlib.util import find_spec

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.linear_model import ElasticNetCV, Ridge, RidgeCV
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import KFold, StratifiedKFold

from benchmarks.studies import TASKS, load_task, planted
from bidsfibe import FIBE, FVS, Boruta
from bidsfibe.evaluation.candidates import nogueira_index
from bidsfibe.selection import voting
from bidsfibe.selection.scaling import Scaling

TARGET = "within 0.01 of all features on the five larger tasks, with at most 25 features"
SIZE = 25
ALPHAS = np.logspace(-1, 5, 25)
PLANTED = {"Planted 5 in 90 x 517": (90, 517, 5), "Planted 10 in 500 x 246": (500, 246, 10)}


class Contenders:
    """Each contender returns one coefficient a feature. Classes are coded -1 and 1."""

    def __init__(self, X, y):
        self.X, self.y, self.centred = X, y, y - y.mean()
        self.full = RidgeCV(ALPHAS).fit(X, y)
        self.default = FIBE().fit(X, y)

    def ridge(self, features, alpha=None, target=None):
        coef, features = np.zeros(self.X.shape[1]), list(features)
        if features:
            model = RidgeCV(ALPHAS) if alpha is None else Ridge(alpha)
            coef[features] = model.fit(
                self.X[:, features], self.y if target is None else target
            ).coef_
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

    def fibe_top_25(self):
        return self.mean_ridge(self.default.fold_selections_, self.default.selected_[:SIZE])

    def fibe_held_penalty(self):
        return self.ridge(self.default.selected_, self.full.alpha_)

    def fibe_union(self):
        return self.mean_ridge(self.default.fold_selections_, self.default.weights_)

    def fibe_ten_folds_top_25(self):
        fibe = FIBE(cv=10).fit(self.X, self.y)
        return self.mean_ridge(fibe.fold_selections_, fibe.selected_[:SIZE])

    def fibe_one_se(self):
        """Cut each list where its loss first comes within a standard error of its best."""
        errors = np.abs(self.centred - self.X @ self.fibe())
        errors = errors**2 if len(np.unique(self.y)) == 2 else errors
        slack = errors.std() / errors.mean() / np.sqrt(0.8 * len(errors))
        lists = []
        for _, steps in self.default.history_.groupby("search"):
            steps = steps.iloc[: np.argmax(steps["loss"] <= steps["loss"].min() * (1 + slack)) + 1]
            lists.append(list(dict.fromkeys(steps["feature"])))
        return self.mean_ridge(lists, voting.weighted(lists))

    def distilled(self):
        """Select and fit against the all-features model's predictions (Paul et al. 2008)."""
        smooth = self.full.predict(self.X)
        chosen = FVS(model="ridge", max_features=SIZE, tune=False).fit(self.X, smooth).selected_
        return self.ridge(chosen, target=smooth)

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
    *("all_features", "fibe", "fibe_one_ridge", "fibe_held_penalty", "fibe_union", "fibe_top_25"),
    *("fibe_ten_folds_top_25", "fibe_one_se", "distilled", "elastic_net", "boruta"),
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
