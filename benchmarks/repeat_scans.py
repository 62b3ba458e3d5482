"""Who is joined as one brain in public studies, and how long it takes.

python -m benchmarks.repeat_scans DATA
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import cohort_studies as more
from benchmarks import studies
from bidsfibe.data.repeat_scans import join_repeat_scans

SINGLE_VISITS = (
    *(more.fcon1000, more.ixi, more.upenn, more.soop, studies.abide, studies.als),
    *(studies.hcp, studies.aomic, studies.ds004604, more.openneuro, more.enigma),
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


def main(data):
    X, _ = more.nimh(data)
    thickness = more.regional_thickness(X)
    for name, table in {"all": X, "thickness": thickness, "aseg": X.iloc[:, -37:]}.items():
        print(f"NIMH, {name} ({table.shape[1]}): {share_of_pairs_joined(table):.1%} of pairs")
    for read in SINGLE_VISITS:
        X, _ = read(data)
        print(f"{read.__name__}: {people_joined(X)} of {len(X)} people")
    for n, p in ((120, 250), (1000, 250), (40_000, 2000)):
        X, people = rescanned(n - n // 10, n // 10, p, seed=0)
        start = time.process_time()
        codes = join_repeat_scans(X)
        seconds = time.process_time() - start
        found = (codes[: n // 10] == codes[-(n // 10) :]).sum()
        false = people.max() + 1 - len(np.unique(codes[: people.max() + 1]))
        print(f"{n} x {p}: {seconds:.3f} s, {found} of {n // 10} pairs, {false} false")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
