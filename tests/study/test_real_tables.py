"""Public tables load as they are, and give what pandas reads in them."""

import pandas as pd
import pytest

from bidsfibe.settings import Settings
from bidsfibe.study.load import load_study
from tests.study import studies

pytestmark = pytest.mark.realdata


def load(root, out, tables, phenotype=(), **options):
    paths = tuple(path for pattern in tables for path in sorted(root.glob(pattern)))
    given = tuple(root / name for name in phenotype)
    told = Settings(root, out, features_table=paths, phenotype=given, **options)
    return load_study(told), told


def test_hcp(data, tmp_path):
    root, atlas = data / "hcp-brainnetome", data / "atlases/nc-brainnetome/BN_Atlas_246_2mm.nii.gz"
    options = {"target": ("Gender",), "clinical": ("GenderTag",), "confounds": ("tiv",)}
    loaded = load(root, tmp_path, ["ROI*"], ["Meta_test.csv"], atlas=(str(atlas),), **options)
    (found,) = studies.analyses(*loaded)
    meta = pd.read_csv(root / "Meta_test.csv").sort_values("Subject")
    assert found.X.shape == (1113, 246)
    assert found.y.tolist() == meta["Gender"].tolist()
    assert found.confounds["tiv"].tolist() == pytest.approx(meta["ICV"].tolist())
    assert found.dropped == {"GenderTag": "a copy of the target"}
    assert found.features["BNA002SFG_R_7_1"].hemisphere == "R"


def test_abide(data, tmp_path):
    root, name = data / "nc-abide1", "Phenotypic_V1_0b_preprocessed1.csv"
    options = {"target": ("DX_GROUP", "FIQ"), "site": "SITE_ID", "include": ("*",)}
    diagnosis, iq = studies.analyses(*load(root, tmp_path, ["stats/*.tsv"], [name], **options))
    assert diagnosis.X.shape == (1035, 245)
    assert diagnosis.site.nunique() == 20
    expected = pd.read_csv(root / name).set_index("FILE_ID")["FIQ"].drop("no_filename")
    assert (
        dict(zip(iq.ids["participant_id"], iq.y, strict=True)) == expected[expected > 0].to_dict()
    )
    assert not (diagnosis.X.filter(like="thickness") == 0).any(axis=None)
    assert load(root, tmp_path, ["stats/brainvol/*"])[0].table().shape == (1035, 15)


def test_aomic(data, tmp_path):
    age, sex = studies.analyses(
        *load(data / "aomic-piop2", tmp_path, ["derivatives/fs_stats/*.tsv"])
    )
    assert (len(age.y), len(sex.y)) == (224, 225)
    assert {one.atlas for one in age.features.values()} == {
        "desikan",
        "destrieux",
        "aseg",
        "wmparc",
    }


def test_als(data, tmp_path):
    options = {"target": ("class",), "include": ("*_fa", "*_md")}
    loaded = load(data / "afq-als", tmp_path, ["nodes.csv"], ["subjects.csv"], **options)
    (found,) = studies.analyses(*loaded)
    assert found.X.shape == (48, 20 * 6 * 2)
    assert found.positive_class == "ALS"


@pytest.mark.parametrize(
    ("folder", "tables", "phenotype", "n_scans"),
    [
        ("afq-browser", "nodes.csv", ["subjects.csv"], 6),
        ("afq-browser/tracula_data", "nodes.csv", ["subjects.csv"], 3),
        ("fs-samples", "ggseg/*.table", [], 1),
        ("fs-samples", "ds000114/results/tables/*", [], 1),
    ],
)
def test_small_tables(data, tmp_path, folder, tables, phenotype, n_scans):
    study, _ = load(data / folder, tmp_path, [tables], phenotype)
    assert len(study.table()) == n_scans
    assert all(feature.region != "n/a" for feature in study.measures.features)


@pytest.mark.parametrize(
    "folder",
    [
        "phenotypes/ds000030",
        "phenotypes/ds000224",
        "bids-examples/pheno004",
        "bids-examples/7t_trt",
    ],
)
def test_phenotypes_of_datasets(data, tmp_path, folder):
    expected = pd.read_csv(data / folder / "participants.tsv", sep="\t")
    table = studies.features(len(expected)).assign(participant_id=expected["participant_id"])
    path = studies.save(tmp_path / "features.csv", table)
    study = load_study(Settings(data / folder, tmp_path, features_table=(path,)))
    assert not study.unreadable
    age = next(name for name in expected if name.startswith("age"))
    assert study.find(age).numbers.tolist() == expected[age].tolist()
    for path in (data / folder).glob("phenotype/*.tsv"):
        last = pd.read_csv(path, sep="\t").set_index("participant_id").iloc[:, -1]
        found = study.find(f"{path.stem}:{last.name}")
        assert found.labels.notna().sum() == (last.notna() & (last != -9999)).sum()
