"""Small made-up studies, written as files."""

from types import SimpleNamespace

import numpy as np
import pandas as pd

from bidsfibe.data.data import Role
from bidsfibe.results.store import left_out_table
from bidsfibe.settings import Settings
from bidsfibe.study.load import load_study
from bidsfibe.workflows.check import assemble_targets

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


def as_frame(table):
    """Undo the encoding of categories."""
    frame = pd.DataFrame(table.as_codes(), columns=table.names)
    for name, levels in table.levels.items():
        frame[name] = pd.Categorical.from_codes(frame[name].fillna(0).astype(int) - 1, levels)
    return frame


def as_tables(data):
    """Return AnalysisData as pandas objects, which are easier to compare."""
    return SimpleNamespace(
        target=data.target,
        task=data.task.name,
        positive_class=data.task.positive_class,
        ids=data.ids.to_frame(index=False),
        y=data.task.observed_table(data.y)["observed"],
        X=as_frame(data.X),
        features={name: data.describe(name) for name in data.X.names},
        keep=data.names(Role.KEPT),
        confounds=as_frame(data.confounds),
        covariates=as_frame(data.columns(Role.KEPT, Role.CONFOUND, Role.COVARIATE)),
        site=data.site and pd.Series(np.array(data.site.names)[data.site.codes]),
        groups=None if data.groups is None else pd.Series(data.groups),
        left_out=left_out_table(data.left_out),
        dropped=data.dropped,
        notes=data.notes,
    )


def analyses(study, told):
    return [as_tables(data) for data in assemble_targets(study, told)[0]]


def questions(folder, tables=None, phenotype=None, **options):
    told = settings(folder, tables, phenotype, **options)
    return analyses(load_study(told), told)


def question(folder, tables=None, phenotype=None, target="age", **options):
    return questions(folder, tables, phenotype, target=(target,), **options)[0]
