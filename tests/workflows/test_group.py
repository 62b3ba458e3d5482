"""The group level as a user meets it: files in, one command, results and a report out."""

import json
import os
import re

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from bidsfibe.cli.main import main
from bidsfibe.features import DECLARED, Feature
from bidsfibe.files import path_part, read_tsv
from bidsfibe.study.columns.declarations import features_sidecar
from simulations.cases_tables import write

N = 40
SIGNAL, FORMULA = "lh_insula_thickness", "=1+1"
HOSTILE = "../<script>alert(1)</script>"
QUICK = ["--method", "fibe", "--folds", "3", "--cv", "3", "--permutations", "0"]


@pytest.fixture(scope="module", autouse=True)
def own_variables():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "environ", os.environ.copy())
        yield


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr("bidsfibe.report.build.write_report", lambda *_: "not drawn")


def cohort(seed=0):
    """Features and outcomes. Age follows one region, and the hostile target another."""
    rng = np.random.default_rng(seed)
    ids = pd.Index([f"sub-qz{number:03}" for number in range(N)], name="participant_id")
    names = [SIGNAL, FORMULA, "rh_cuneus_thickness", "a/b", "noise"]
    X = pd.DataFrame(rng.normal(2.5, 0.2, (N, len(names))).round(3), ids, names)
    people = {
        "age": (175 - 50 * X[SIGNAL] + rng.normal(0, 2, N)).round(1),
        HOSTILE: np.where(X[FORMULA] > X[FORMULA].median(), "<b>ill</b>", "well"),
        "sex": np.resize(["M", "F"], N),
        "score": rng.normal(100, 15, N).round(),
        "site": np.resize(["north", "north", "south", "south"], N),
        "family": np.arange(N) // 2,
    }
    return X, pd.DataFrame(people, ids)


def save(folder, X, people):
    own = (Feature(name, DECLARED) for name in (FORMULA, "a/b", "noise"))
    write(folder / "X.json", json.dumps(features_sidecar(own)))
    return write(folder / "X.csv", X.to_csv()), write(folder / "people.csv", people.to_csv())


def run(tables, *options, nprocs=1):
    """Return the exit code, and the folder of the analysis."""
    features, people = tables
    out = features.parent / "out"
    files = ["--features-table", features, "--phenotype", people]
    quick = [] if "--apply" in options else QUICK
    command = [features.parent, out, "group", *files, *quick, "--nprocs", nprocs, *options]
    return main(list(map(str, command))), out / "group" / "main"


def results(folder, target="age"):
    return json.loads((folder / path_part(target) / "fibe/results.json").read_text("utf-8"))


def predictions(folder, target="age"):
    return read_tsv(folder / path_part(target) / "fibe/predictions.tsv")


def the_error(capsys):
    [error] = re.findall("^Error.*", capsys.readouterr().err, re.MULTILINE)
    return error


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bidsfibe.report.build.write_report", lambda *_: "not drawn")
        code, folder = run(save(tmp_path_factory.mktemp("clean"), *cohort()), "--target", "age")
    assert code == 0
    return folder


def test_the_planted_region_is_found(clean):
    found = results(clean)
    assert found["selected"][0] == SIGNAL and found["verdict"]["predicts"]
    assert found["performance"]["r2"] > 0.8


def test_two_processes_give_the_same_results(clean, tmp_path, no_report):
    code, folder = run(save(tmp_path, *cohort()), "--target", "age", nprocs=2)
    assert code == 0
    assert results(folder) == results(clean)
    assert predictions(folder).equals(predictions(clean))


def test_tables_as_people_save_them_give_the_clean_result(clean, tmp_path, no_report):
    X, people = cohort()
    save(tmp_path, X, people)  # for its sidecar
    rows = X[::-1].to_csv(sep=";", decimal=",").splitlines()
    text = "Épaisseur corticale\r\n\r\n" + "".join(f"{row};\r\n" for row in rows)
    (tmp_path / "X.csv").write_bytes(text.encode("cp1252"))
    people.loc["sub-qz999"] = people.iloc[0]
    people.index = people.index.str.replace("sub-qz0", "QZ").rename(" Subject ID")
    people.rename(columns={"age": " age "}).to_excel(tmp_path / "people.xlsx", startrow=2)

    code, folder = run((tmp_path / "X.csv", tmp_path / "people.xlsx"), "--target", "AGE")

    assert code == 0
    assert results(folder) == results(clean)
    assert predictions(folder).equals(predictions(clean))


def test_a_whole_design_with_awkward_names_gives_a_report_to_share(tmp_path):
    X, people = cohort()
    people.iloc[:2, 0] = -9999
    people.iloc[2:5, 1] = "n/a"
    people.iloc[::4, 2] = "male"
    X.iloc[7, 0] = 0
    design = ["--site", "site", "--groups", "family", "--clinical", "score", "--keep", "sex"]

    code, folder = run(save(tmp_path / "study", X, people), "--target", "age", HOSTILE, *design)

    assert code == 0
    age, ill = results(folder), results(folder, HOSTILE)
    assert (age["n_participants"], ill["n_participants"]) == (N - 2, N - 3)
    assert {SIGNAL, "sex"} <= set(age["selected"]) and {FORMULA, "sex"} <= set(ill["selected"])
    assert age["n_features"] == X.shape[1] + 2
    folds = predictions(folder).set_index("participant_id")["fold"]
    assert folds.groupby(people["family"]).nunique().max() == 1

    html = (folder / "report.html").read_text("utf-8")
    assert "-9999 was taken as a code" in html and "impossible zero" in html
    assert "<script>alert" not in html and "<b>ill" not in html
    for path in [folder / "report.html", folder / "methods.md", *folder.glob("figures/**/*.svg")]:
        assert not re.search(r"\bqz0\d\d\b", path.read_text("utf-8")), path
    for table in folder.rglob("*.tsv"):
        assert not re.search(r"(^|\t)=", table.read_text("utf-8"), re.MULTILINE), table
    assert {path.name for path in tmp_path.glob("*/*")} == {"X.csv", "X.json", "people.csv", "out"}
    assert len(list(folder.glob("*/fibe/results.json"))) == 2


def test_sessions_join_one_to_one_and_stay_together(tmp_path, no_report):
    visits = {"1": cohort(0), "2": cohort(1)}
    X, people = (
        pd.concat({name: tables[part] for name, tables in visits.items()}, names=["session_id"])
        for part in (0, 1)
    )
    X.index = pd.Index([f"{who}_ses-0{visit}" for visit, who in X.index], name="scan")

    code, folder = run(save(tmp_path, X, people), "--target", "age")

    assert code == 0
    assert (results(folder)["n_participants"], results(folder)["n_rows"]) == (N, 2 * N)
    table = predictions(folder)
    assert table.groupby("participant_id")["fold"].nunique().max() == 1
    assert (
        table["observed"].astype(float).tolist() == people["age"].swaplevel().sort_index().tolist()
    )


@pytest.mark.parametrize(
    ("change", "options", "code", "message"),
    [
        (lambda people: people, "--target agee", 64, "Did you mean 'age'"),
        (lambda people: people.assign(age=30), "--target age", 65, "'age' is constant"),
        (lambda people: people.head(12), "--target age", 65, "Too few participants for 'age': 12"),
        (lambda people: people.replace(people["age"].iloc[3], "old"), "--target age", 65, "'old'"),
        (lambda people: people.rename(index="x{}y".format), "--target age", 65, "sub-qz000"),
        (lambda people: people, "--target age --site participant_id", 65, "no site"),
    ],
)
def test_one_message_and_an_exit_code(change, options, code, message, tmp_path, capsys):
    X, people = cohort()
    assert run(save(tmp_path, X, change(people)), *options.split())[0] == code
    assert message in the_error(capsys)


def test_a_model_predicts_and_scores_a_second_cohort(clean, tmp_path):
    X, people = cohort(seed=1)
    X = X.rename(columns={SIGNAL: "desikan_L_insula_thickness"}).iloc[:, ::-1]
    truth = people["age"].to_numpy(copy=True)
    people.iloc[:5, 0] = np.nan

    code, folder = run(save(tmp_path, X, people), "--apply", clean / "age/fibe/model")

    assert code == 0
    errors = predictions(folder)["predicted"].astype(float).to_numpy() - truth
    assert np.abs(errors).mean() < 3
    assert results(folder)["n_scored"] == N - 5
    assert results(folder)["performance"]["mae"] == pytest.approx(np.abs(errors[5:]).mean())


def test_a_cohort_without_a_feature_of_the_model_is_refused_by_name(clean, tmp_path, capsys):
    X, people = cohort(seed=1)
    tables = save(tmp_path, X.drop(columns=SIGNAL), people)
    assert run(tables, "--apply", clean / "age/fibe/model")[0] == 65
    assert f"'{SIGNAL}'" in the_error(capsys)


def test_a_label_image_and_its_table_are_measured_analysed_and_drawn(tmp_path):
    X, people = cohort()
    affine = np.diag([8.0, 8, 8, 1])
    affine[:3, 3] = -12
    labels = np.zeros((4, 4, 4), np.uint8)
    labels[:2], labels[2:] = 1, 2
    nib.save(nib.Nifti1Image(labels, affine), tmp_path / "halves_space-Mine.nii.gz")
    table = write(tmp_path / "names.txt", "1 Left half\n2 Right half\n")
    write(tmp_path / "bids/participants.tsv", people.to_csv(sep="\t"))
    for who, row in X.iterrows():
        folder = tmp_path / "bids/derivatives/dti" / who / "dwi"
        folder.mkdir(parents=True)
        fa = np.where(labels == 1, row[SIGNAL], row["noise"]) / 5
        nib.save(nib.Nifti1Image(fa, affine), folder / f"{who}_space-Mine_FA.nii.gz")
    command = [tmp_path / "bids", tmp_path / "out", "group", "--target", "age", "--nprocs", 1]
    command += ["--max-features", 1, "--all-figures"]

    # The second analysis has the atlas only from the extraction that the first one did.
    for name, options in {
        "named": ["--atlas", tmp_path / "halves_space-Mine.nii.gz", table],
        "remembered": [],
    }.items():
        assert main(list(map(str, [*command, *QUICK, "--name", name, *options]))) == 0
        folder = tmp_path / "out/group" / name
        assert results(folder)["selected"][0] == "halves_L_Left half_fa"
        drawn = nib.load(folder / "figures/age/fibe/weight_halves_fa.nii.gz").get_fdata()
        assert (drawn[labels == 1] < 0).all()
    html = (folder / "report.html").read_text("utf-8")
    assert "limit of 1 feature" in html and "max_features" not in html
