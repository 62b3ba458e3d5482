"""Small made-up studies, written as files."""

import numpy as np
import pandas as pd

from bidsfibe.settings import Settings
from bidsfibe.study.load import load_study
from bidsfibe.study.pose import pose_questions

N = 30


def ids(n=N):
    return [f"sub-{number:03d}" for number in range(1, n + 1)]


def features(n=N, seed=0, names=("a", "b", "c")):
    values = np.random.default_rng(seed).uniform(1, 5, (n, len(names))).round(4)
    return pd.DataFrame({"participant_id": ids(n), **dict(zip(names, values.T, strict=True))})


def people(n=N, **more):
    rng = np.random.default_rng(100)
    age, sex = rng.uniform(20, 70, n).round(1), ["F" if row % 3 else "M" for row in range(n)]
    return pd.DataFrame({"participant_id": ids(n), "age": age, "sex": sex, **more})


def save(path, table):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(table, pd.DataFrame):
        table = table.to_csv(index=False, sep="\t" if path.suffix == ".tsv" else ",")
    path.write_bytes(table.encode() if isinstance(table, str) else table)
    return path


def settings(folder, tables=None, phenotype=None, **options):
    """Tables are DataFrames, text or bytes; None gives the usual ones."""
    tables = [features()] if tables is None else tables
    phenotype = [people()] if phenotype is None else phenotype
    return Settings(
        folder,
        folder / "out",
        features_table=tuple(save(folder / f"f{k}.csv", one) for k, one in enumerate(tables)),
        phenotype=tuple(save(folder / f"p{k}.csv", one) for k, one in enumerate(phenotype)),
        **options,
    )


def questions(folder, tables=None, phenotype=None, **options):
    told = settings(folder, tables, phenotype, **options)
    return pose_questions(load_study(told), told)


def question(folder, tables=None, phenotype=None, target="age", **options):
    return questions(folder, tables, phenotype, target=(target,), **options)[0]
