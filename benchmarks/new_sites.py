"""Predict age at one left-out site at a time, with and without adapting on 20 of its people.

python -m benchmarks.new_sites DATA
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bidsfibe import FIBE, Bayes, evaluate
from simulations.public_studies import fcon1000, openneuro, regional_thickness


def controls(site, seed, count=20):
    """Mark `count` random people of each site that has at least five more."""
    by_site = site.sample(frac=1, random_state=seed).groupby(site)
    return ((by_site.cumcount() < count) & (by_site.transform("size") >= count + 5))[site.index]


def main(data):
    for read in (fcon1000, openneuro):
        X, people = read(data)
        X, age, site = regional_thickness(X), people["age"], people["site"]
        ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-1, 5, 25)))
        plain = cross_val_predict(ridge, X, age, groups=site, cv=LeaveOneGroupOut())
        run = evaluate(FIBE(), X, age, site=site, folds="site", permutations=0)
        bayes = evaluate(Bayes(), X, age, site=site, folds="site", permutations=0)
        print(
            f"{read.__name__}: scikit-learn ridge {r2_score(age, plain):.3f}, all features "
            f"{run.baselines['all_features']['r2']:.3f}, FIBE {run.performance['r2']:.3f}, "
            f"Bayes {bayes.performance['r2']:.3f}"
        )
        for seed in range(3):
            marked = controls(site, seed)
            adapted = evaluate(
                FIBE(), X, age, site=site, folds="site", adapt_on=marked, permutations=0
            ).predictions
            rows = adapted.index[site[adapted.index].isin(site[marked])]
            before, after = (
                r2_score(age[rows], table["predicted"][rows])
                for table in (run.predictions, adapted)
            )
            print(f"  {len(rows)} others at those sites: {before:.3f}, adapted {after:.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
