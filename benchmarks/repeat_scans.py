"""Who is joined as one brain in public studies, and how long it takes.

python -m benchmarks.repeat_scans DATA
"""

import sys
import time
from pathlib import Path

import numpy as np

from bidsfibe.data.repeat_scans import join_repeat_scans
from simulations import public_studies
from simulations.repeat_scans import SINGLE_VISITS, people_joined, rescanned, share_of_pairs_joined


def main(data):
    X, _ = public_studies.nimh(data)
    thickness = public_studies.regional_thickness(X)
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
