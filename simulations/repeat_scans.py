"""Studies with and without repeat scans, and who is joined as one brain in them."""

import numpy as np
import pandas as pd

from bidsfibe.data.repeat_scans import join_repeat_scans
from simulations import public_studies

SINGLE_VISITS = (
    *(
        public_studies.fcon1000,
        public_studies.ixi,
        public_studies.upenn,
        public_studies.soop,
        public_studies.abide,
        public_studies.als,
    ),
    *(
        public_studies.hcp,
        public_studies.aomic,
        public_studies.ds004604,
        public_studies.openneuro,
        public_studies.enigma,
    ),
)


def share_of_pairs_joined(X):
    """`X` is indexed by person."""
    codes = pd.Series(join_repeat_scans(X.to_numpy(float)), X.index)
    return (codes.groupby(level=0).nunique() == 1).mean()


def people_joined(X):
    return pd.Series(join_repeat_scans(X.to_numpy(float))).duplicated(keep=False).sum()


def rescanned(n_people, n_rescanned, p, seed, noise=0.3):
    """People who share ten factors; the first `n_rescanned` come again at the end."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_people, p))
    X += rng.normal(size=(n_people, 10)) @ rng.normal(0, 0.3, (10, p))
    people = np.r_[:n_people, :n_rescanned]
    return X[people] + rng.normal(0, noise, (len(people), p)), people
