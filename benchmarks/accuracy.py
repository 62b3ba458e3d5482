"""The Bayes method beside ridge, a tuned SVR and xgboost, on the same splits of real outcomes.

python -m benchmarks.accuracy DATA [real] [survival] [--only NAME...] [--seed N]
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from sklearn import model_selection
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.svm import SVR
from xgboost import XGBRegressor

from bidsfibe import Bayes
from bidsfibe.models.survival import partial_likelihood, signed_times
from bidsfibe.selection.scaling import Scaling
from bidsfibe.selection.search import Selection
from bidsfibe.selection.training import Training
from bidsfibe.tasks.classification import Classification
from bidsfibe.tasks.regression import Regression
from bidsfibe.tasks.survival import Survival
from simulations.planted_effects import DESIGNS, measures, plant, standardised
from simulations.public_studies import ACCURACY_TASKS, regional_task

FEW_ROWS, DRAWS = 100, 8
SURVIVAL_STUDIES = 40


def bayes(X, y, new, task=None, curve=True):
    task = task or (Classification((0, 1)) if has_classes(y) else Regression())
    selector = Bayes(curve=curve).checked(task)
    training = Training(X, np.arange(X.shape[1]), y, task)
    model, _ = selector.fit_final(training, Selection([], selector.models(task)))
    return model.predict_proba(new)[:, 1] if task.n_classes else model.predict(new)


def peer(estimator, X, y, new):
    """Classes are coded as numbers."""
    return estimator.fit(X, (y - y.mean()) / y.std()).predict(new) * y.std() + y.mean()


def svr(X, y, new):
    grid = {"C": [0.3, 1, 3, 10], "gamma": np.array([0.1, 0.3, 1]) / X.shape[1]}
    folds = model_selection.KFold(3, shuffle=True, random_state=0)
    return peer(model_selection.GridSearchCV(SVR(), grid, cv=folds), X, y, new)


TREES = XGBRegressor(
    n_estimators=300,
    max_depth=3,
    learning_rate=0.03,
    subsample=0.7,
    colsample_bytree=0.3,
    max_bin=64,
    n_jobs=1,
)
PREDICTORS = {
    "bayes": bayes,
    "bayes-no-curve": partial(bayes, curve=False),
    "ridge": partial(peer, RidgeCV(np.geomspace(0.1, 1e5, 25))),
    "svr": svr,
    "xgboost": partial(peer, TREES),
}


def has_classes(y):
    return y.dtype.kind == "i"


def splitters(y, seed):
    folds, draws = model_selection.KFold, model_selection.ShuffleSplit
    if has_classes(y):
        folds, draws = model_selection.StratifiedKFold, model_selection.StratifiedShuffleSplit
    few = min(FEW_ROWS, int(0.8 * len(y)))
    return {
        "Five folds": folds(5, shuffle=True, random_state=seed),
        f"{FEW_ROWS} rows": draws(DRAWS, train_size=few, random_state=seed),
    }


def held_out_score(predict, X, y, train, test):
    scaling = Scaling.fit(X[train])
    predicted = predict(scaling.apply(X[train]), y[train], scaling.apply(X[test]))
    return (roc_auc_score if has_classes(y) else r2_score)(y[test], predicted)


def show_real(options):
    """The design was chosen on every other task, starting with the first."""
    scores = {}
    for task in ACCURACY_TASKS:
        X, y = regional_task(task, options.data)
        scores[task] = {
            (design, name): np.mean(
                [held_out_score(PREDICTORS[name], X, y, *split) for split in splitter.split(X, y)]
            )
            for design, splitter in splitters(y, options.seed).items()
            for name in options.only
        }
    table = pd.DataFrame(scores).T
    parts = {"Mean": table, "Chosen on": table[::2], "Not chosen on": table[1::2]}
    means = pd.DataFrame({name: part.mean() for name, part in parts.items()}).T
    print(pd.concat([table, means]).round(4).to_string())


def calibration_slope(studies):
    """Return the one Cox coefficient of the predicted log hazard ratios, a stratum a study."""

    def loss(slope):
        return sum(partial_likelihood(y, slope * risk) for y, risk in studies)

    return minimize_scalar(loss, bounds=(-5, 5), method="bounded").x


def survival_study(study, seed, curve):
    """The planted signal is the log hazard ratio, and about 40% of people are censored."""
    X, new = standardised(study.X), standardised(study.others, study.X)
    risk, rng = np.vstack([X, new]) @ study.effects, np.random.default_rng(seed)
    time, end = rng.exponential(np.exp(-risk)), rng.exponential(1.5, len(risk))
    y = signed_times(np.minimum(time, end), time <= end)
    return y[len(X) :], bayes(X, y[: len(X)], new, Survival(), curve)


def show_survival(options):
    seeds = range(options.seed, options.seed + SURVIVAL_STUDIES)
    for name in ("abide-90", "abide-250", "hcp-250", "abide-600"):
        everyone = measures(options.data, DESIGNS[name].source)
        for curve in (True, False):
            studies = [survival_study(plant(everyone, DESIGNS[name], s), s, curve) for s in seeds]
            median = np.median([calibration_slope([study]) for study in studies])
            print(f"{name}, {curve=}: slope {calibration_slope(studies):.2f}, median {median:.2f}")


PARTS = {"real": show_real, "survival": show_survival}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", choices=PARTS)
    parser.add_argument("--only", nargs="+", choices=PREDICTORS, default=list(PREDICTORS))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for part in options.parts or PARTS:
        PARTS[part](options)


if __name__ == "__main__":
    main()
