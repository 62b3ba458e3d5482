"""Predict age with the site in the model: at known sites, at a new site, and after adapting.

python -m benchmarks.new_sites DATA
"""

import sys
import warnings
from pathlib import Path

import pandas as pd
from sklearn.metrics import r2_score

from bidsfibe import Bayes, evaluate
from simulations.public_studies import regional_tables

TARGETS = {"ABIDE age": (3.0, 0.56), "FCON1000 age": (4.6, 0.50), "OpenNeuro age": (5.1, 0.36)}
"""The highest error in years, and the lowest R² of the saved model at new sites."""


def calibration_rows(site, count=20):
    """Mark `count` random people of each site that has at least five more."""
    by_site = site.sample(frac=1, random_state=0).groupby(site)
    return ((by_site.cumcount() < count) & (by_site.transform("size") >= count + 5))[site.index]


def at_new_sites(X, age, site, marked):
    """Leave each site out of a saved model. Return its predictions as it is, and adapted."""
    plain, adapted = [], []
    for name in site.unique():
        new = site == name
        model = evaluate(Bayes(), X[~new], age[~new], site=site[~new], folds=2).model
        plain.append(model.predict(X[new], site=site[new])["predicted"])
        if marked[new].any():
            table = model.predict(X[new], site=site[new], adapt_on=age.where(marked)[new])
            adapted.append(table["predicted"][~marked[new]])
    return pd.concat(plain), pd.concat(adapted)


def main(data):
    warnings.simplefilter("ignore")  # of sites that a model has not met
    print("| Study | Error | Guessing | R² within | R² at a new site | Adapted, same people |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, (most, least) in TARGETS.items():
        X, age, people = regional_tables(name, data)
        site = people["site"]
        run = evaluate(Bayes(), X, age, site=site)
        plain, adapted = at_new_sites(X, age, site, calibration_rows(site))
        rows = adapted.index
        print(
            f"| {name} | {run.performance['mae']:.2f} (≤ {most}) "
            f"| {run.baselines['dummy']['mae']:.2f} | {run.performance['r2']:.2f} "
            f"| {r2_score(age[plain.index], plain):.2f} (≥ {least}) "
            f"| {r2_score(age[rows], plain[rows]):.2f} to {r2_score(age[rows], adapted):.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
