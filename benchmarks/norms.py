"""How often held-out healthy people have z-scores beyond ±1.96, and how PCNtoolkit compares.

python -m benchmarks.norms DATA [--seed N] [--peer N_MEASURES]

--peer needs PCNtoolkit, and fits its warped BLR to so many measures of each study.
"""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from bidsfibe.saved_model.norms import Norms
from simulations.public_studies import fcon1000, regional_tables

FOLDS, ADAPTING, DRAWS = 5, 20, 10
HEADER = "| Study | All | Young | Middle | Old | Below | Above | Off by, per measure | Skew |"


def study(name, data):
    X, age, about = regional_tables(f"{name} age", data)
    people = pd.DataFrame({"age": age, "sex": about["sex"].astype(str), "head size": np.nan})
    if name == "FCON1000":
        people["head size"] = fcon1000(data)[0]["EstimatedTotalIntraCranialVol"]
    return X, people, about.reindex(columns=["site"])["site"].fillna("n/a").to_numpy(object)


def our_z(X, people, site, train, adapts=None):
    norms, test = Norms.of(X[train], people[train], site[train]), ~train
    adapts = None if adapts is None else adapts[test]
    is_known = np.isin(site[test], norms.sites)
    return norms.z(X[test], people[test], site[test], is_known, adapts).z


def peer_z(X, people, site, train):
    from pcntoolkit import BLR, BsplineBasisFunction, NormativeModel, NormData

    table = X.join(people).assign(site=site)
    covariates = [name for name in ("age", "head size") if people[name].notna().all()]
    fitted, held_out = (
        NormData.from_dataframe("part", part, covariates, ["sex", "site"], list(X))
        for part in (table[train], table[~train])
    )
    blr = BLR(
        basis_function_mean=BsplineBasisFunction(degree=3, nknots=5),
        fixed_effect=True,
        heteroskedastic=True,
        warp_name="warpsinharcsinh",
    )
    quiet = dict.fromkeys(("savemodel", "evaluate_model", "saveresults", "saveplots"), False)
    with tempfile.TemporaryDirectory() as folder:
        model = NormativeModel(blr, save_dir=folder, **quiet)
        model.fit(fitted)
        return model.compute_zscores(held_out)["Z"].sel(response_vars=list(X)).to_numpy()


def at_known_sites(score, X, people, site, rng, folds=FOLDS):
    order = np.lexsort((rng.random(len(X)), pd.factorize(site)[0]))
    fold, z = np.argsort(order) % folds, np.full(X.shape, np.nan)
    for one in range(folds):
        z[fold == one] = score(X, people, site, fold != one)
    return pd.DataFrame(z, X.index, X.columns)


def at_new_sites(X, people, site, rng, n_adapting):
    """Leave out each larger site, and score its people but for those that it is adapted on."""
    z = np.full(X.shape, np.nan)
    for name in np.unique(site):
        if (here := site == name).sum() >= ADAPTING + 5:
            adapts = np.isin(np.arange(len(X)), rng.permutation(np.flatnonzero(here))[:n_adapting])
            z[here] = our_z(X, people, site, ~here, adapts)
            z[adapts] = np.nan
    return pd.DataFrame(z, X.index, X.columns)


def report(title, z, age):
    z, age = z.dropna(axis=1, how="all").reset_index(drop=True), age[z.index].reset_index(drop=True)
    third = pd.qcut(age[z.notna().any(axis=1)].rank(method="first"), 3, labels=False)
    far = (z.abs() > 1.96).where(z.notna()).astype(float)
    shares = [np.nanmean(far), *(np.nanmean(part) for _, part in far.groupby(third))]
    shares += [(sign * z > 1.96).sum().sum() / z.count().sum() for sign in (-1, 1)]
    shares.append((far.mean() - 0.05).abs().mean())
    skew = np.median(np.abs(stats.skew(z, nan_policy="omit")))
    cells = " | ".join(f"{share:.1%}" for share in shares)
    print(f"| {title} ({z.shape[1]}) | {cells} | {skew:.2f} |", flush=True)


def compare(name, X, people, site, seed):
    """Leave out the sites that are too small for both halves to have them."""
    rows = pd.Series(site).groupby(site).transform("size").to_numpy() >= 10
    for title, score in {"bidsfibe": our_z, "PCNtoolkit": peer_z}.items():
        start, rng = time.process_time(), np.random.default_rng(seed)
        z = at_known_sites(score, X[rows], people[rows], site[rows], rng, folds=2)
        report(f"{name}, {title}, {time.process_time() - start:.2f} s", z, people["age"][rows])


def main(data, seed, n_peer):
    print(HEADER, "|---" + "|--:" * 8 + "|", sep="\n")
    if n_peer:
        from pcntoolkit.util.output import Output

        Output.set_show_messages(False)
        warnings.simplefilter("ignore")  # of its optimizer
    for name in ("IXI", "FCON1000"):
        (X, people, site), rng = study(name, data), np.random.default_rng(seed)
        runs = {name: at_known_sites(our_z, X, people, site, rng)}
        if n_peer:
            measures = runs[name].dropna(axis=1, how="all").columns
            compare(name, X[rng.choice(measures, n_peer, replace=False)], people, site, seed)
            continue
        if name == "FCON1000":
            runs["Its volumes"] = runs[name].filter(regex="^(?!.*thickness)")
            for n in (ADAPTING, 5):
                draws = [at_new_sites(X, people, site, rng, n) for _ in range(DRAWS)]
                runs[f"Adapted on {n}"] = pd.concat(draws)
            runs["New site, not adapted"] = at_new_sites(X, people, site, rng, 0)
        for title, z in runs.items():
            report(title, z, people["age"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=10)
    parser.add_argument("--peer", type=int, default=0)
    arguments = parser.parse_args()
    main(arguments.data, arguments.seed, arguments.peer)
