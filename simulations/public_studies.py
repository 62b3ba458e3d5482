"""Public studies as measures and people, read with pandas alone so that they check our readers."""

from pathlib import Path

import pandas as pd

_ABOUT = ["age", "sex", "site", "sitenum", "avg_en", "visit", "group"]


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


def _side_by_side(paths):
    X = pd.concat([pd.read_csv(path, sep="\t", index_col=0) for path in paths], axis=1)
    return X.loc[:, ~X.columns.duplicated() & (X.nunique() > 1).to_numpy()]


def _stats(path):
    return pd.read_csv(path, sep=r"\s+", comment="#", header=None)


def nimh(data):
    """Two visits of each person, who is the index."""
    folder = data / "pcn-thickness" / "nimh-longitudinal"
    parts = [
        pd.read_csv(folder / f"NIMH_{group}_v{visit}.csv", index_col=0)
        .copy()
        .assign(visit=visit, group=group)
        for group in ("controls", "patients")
        for visit in (1, 2)
    ]
    return _split(pd.concat(parts))


def nimh_first_visits(data):
    X, people = nimh(data)
    first = (people["visit"] == 1).to_numpy()
    return X[first].select_dtypes("number"), people[first]


def fcon1000(data):
    return _split(pd.read_csv(data / "nc-fcon1000" / "fcon1000.csv", index_col=0))


def openneuro(data):
    """Without the ids that occur twice, and the columns that are all zeros."""
    paths = sorted((data / "pcn-thickness" / "openneuro").glob("*.csv"))
    table = pd.concat(pd.read_csv(path, index_col=0) for path in paths)
    return _split(table.loc[~table.index.duplicated(keep=False), (table != 0).any()])


def ixi(data):
    folder = data / "pcn-thickness" / "ixi"
    people = pd.read_csv(folder / "IXI_age_gender.csv").drop_duplicates()
    people = people.drop_duplicates("participant_id", keep=False).set_index("participant_id")
    X = pd.read_csv(folder / "IXI_aparc_thickness.csv", index_col=0)
    return _split(X.join(people, how="inner"))


def soop(data):
    X = pd.read_csv(data / "soop-stroke" / "artery.tsv", sep="\t", index_col=0)
    people = pd.read_csv(data / "soop-stroke" / "participants.tsv", sep="\t", index_col=0)
    return X, people.reindex(X.index)


def upenn(data):
    [path] = (data / "upenn-gbm").glob("Radiomic*")
    X = pd.read_csv(path, index_col=0)
    return X, X[[]]


def enigma(data):
    folder = data / "enigma-epilepsy"
    X = pd.concat([pd.read_csv(path, index_col=0) for path in sorted(folder.glob("metr*"))], axis=1)
    return X.loc[:, ~X.columns.duplicated()], pd.read_csv(folder / "cov.csv", index_col=0)


def regional_thickness(X):
    return X.filter(like="_thickness").filter(regex="^(?!.*MeanThickness)")


def _split(table):
    about = table.columns.intersection(_ABOUT)
    return table.drop(columns=about), table[about]


TASKS = {
    "HCP age": (hcp, "AgeTag"),
    "HCP sex": (hcp, "Gender"),
    "ABIDE age": (abide, "AGE_AT_SCAN"),
    "ABIDE diagnosis": (abide, "DX_GROUP"),
    "AOMIC sex": (aomic, "sex"),
    "ALS": (als, "class"),
    "SOOP Rankin": (soop, "gs_rankin_6isdeath"),
    "NIMH diagnosis": (nimh_first_visits, "group"),
    "ds004604 age": (ds004604, "age"),
}


def load_task(name, data):
    read, target = TASKS[name]
    X, people = read(Path(data))
    known = people[target].notna()
    return X[known], people.loc[known, target]


ACCURACY_TASKS = {
    "ABIDE age": (abide, "AGE_AT_SCAN"),
    "FCON1000 age": (fcon1000, "age"),
    "OpenNeuro age": (openneuro, "age"),
    "IXI age": (ixi, "age"),
    "NIMH age": (nimh_first_visits, "age"),
    "HCP age": (hcp, "AgeTag"),
    "ABIDE IQ": (abide, "FIQ"),
    "SOOP NIHSS": (soop, "nihss"),
    "SOOP Rankin": (soop, "gs_rankin_6isdeath"),
    "ABIDE diagnosis": (abide, "DX_GROUP"),
    "NIMH diagnosis": (nimh_first_visits, "group"),
    "ALS": (als, "class"),
    "HCP sex": (hcp, "Gender"),
    "AOMIC sex": (aomic, "sex"),
    "IXI sex": (ixi, "sex"),
}
_WHOLE_BRAIN = (
    *("BrainSeg", "CortexVol", "Estimated", "eTIV", "GrayVol", "Holes", "lesion_volume"),
    *("Mask", "MatterVol", "Mean", "Supra", "Total", "WhiteSurf"),
)
_ABIDE_MISSING = -9999
_FCON1000_LEFT_OUT = "ICBM_sub41546"


def regional_tables(name, data):
    """Return the regional measures, the target, and the other columns about those people."""
    read, target = ACCURACY_TASKS[name]
    X, people = read(Path(data))
    y = people[target]
    known = y.notna() & (y != _ABIDE_MISSING) & (y.index != _FCON1000_LEFT_OUT)
    X, y = X[known].select_dtypes("number"), y[known]
    X = X.loc[:, (X.nunique() > 1) & ~X.columns.str.contains("|".join(_WHOLE_BRAIN))]
    return X, y, people[known].rename(columns={"SITE_ID": "site"})


def regional_task(name, data):
    """Return the regional measures and the target as arrays, with two classes as 0 and 1."""
    X, y, _ = regional_tables(name, data)
    codes, classes = pd.factorize(y, sort=True)
    return X.to_numpy(float), codes if len(classes) == 2 else y.to_numpy(float)
