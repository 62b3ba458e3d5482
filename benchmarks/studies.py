"""Public studies as arrays, read with pandas alone so that they check the product's readers too."""

from pathlib import Path

import numpy as np
import pandas as pd


def hcp(data):
    folder = data / "hcp-brainnetome"
    X = pd.read_csv(folder / "ROI_catROI_bna_Vgm.csv", index_col=0)
    return X, pd.read_csv(folder / "Meta_test.csv", index_col=0).loc[X.index]


def abide(data):
    folder = data / "nc-abide1"
    X = _side_by_side(sorted((folder / "stats").glob("*.tsv")))
    people = pd.read_csv(folder / "Phenotypic_V1_0b_preprocessed1.csv", index_col="FILE_ID")
    return X, people.loc[X.index]


def aomic(data):
    folder = data / "aomic-piop2"
    tables = folder / "derivatives" / "fs_stats"
    paths = [*sorted(tables.glob("*type-aparc_*")), *tables.glob("*aseg_measure-volume*")]
    X = _side_by_side(paths)
    return X, pd.read_csv(folder / "participants.tsv", sep="\t", index_col=0).reindex(X.index)


def als(data):
    nodes = pd.read_csv(data / "afq-als" / "nodes.csv")
    segments = nodes.groupby(["subjectID", "tractID", nodes["nodeID"] // 20])[["fa", "md"]].mean()
    X = segments.unstack([1, 2])
    X.columns = ["_".join(map(str, name)) for name in X.columns]
    return X, pd.read_csv(data / "afq-als" / "subjects.csv", index_col="subjectID").loc[X.index]


def ds004604(data):
    folder = data / "fs7-ds004604"
    people = pd.read_csv(folder / "participants.tsv", sep="\t", index_col=0)

    def measures(person):
        stats = folder / "derivatives" / "freesurfer" / person / "stats"
        parts = [_stats(stats / "aseg.stats").set_index(4)[3]]
        for side in ("lh", "rh"):
            table = _stats(stats / f"{side}.aparc.stats").set_index(0)
            parts += [table[column].add_prefix(f"{side}{column}") for column in (2, 3, 4)]
        return pd.concat(parts)

    X = pd.DataFrame({person: measures(person) for person in people.index}).T
    return X.loc[:, X.nunique() > 1], people


TASKS = {
    "HCP age": (hcp, "AgeTag"),
    "HCP sex": (hcp, "Gender"),
    "ABIDE age": (abide, "AGE_AT_SCAN"),
    "ABIDE diagnosis": (abide, "DX_GROUP"),
    "AOMIC sex": (aomic, "sex"),
    "ALS": (als, "class"),
    "ds004604 age": (ds004604, "age"),
}


def load_task(name, data):
    read, target = TASKS[name]
    X, people = read(Path(data))
    known = people[target].notna()
    return X[known], people.loc[known, target]


def planted(n, p, n_true, seed, explained=0.5):
    """Features that share a few factors, as brain measures do; the first `n_true` carry weight."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 5)) @ rng.normal(size=(5, p)) * 0.3
    signal = X[:, :n_true] @ rng.choice([-1, 1], n_true)
    return X, signal / signal.std() * explained**0.5 + rng.normal(size=n) * (1 - explained) ** 0.5


def _side_by_side(paths):
    X = pd.concat([pd.read_csv(path, sep="\t", index_col=0) for path in paths], axis=1)
    return X.loc[:, ~X.columns.duplicated() & (X.nunique() > 1).to_numpy()]


def _stats(path):
    return pd.read_csv(path, sep=r"\s+", comment="#", header=None)
