"""Train on one cohort from the command line, and apply the saved model to another."""

import shutil

import numpy as np
import pandas as pd
import pytest

from bidsfibe import files
from bidsfibe.cli.main import main


def write_cohort(folder, seed, sites):
    rng, n = np.random.default_rng(seed), 60
    ids = [f"sub-{seed}{at:02}" for at in range(n)]
    brain = pd.DataFrame(rng.normal(size=(n, 4)), ids).add_prefix("x")
    people = pd.DataFrame({"site": np.resize(sites, n), "age": rng.uniform(20, 60, n)}, ids)
    people["hand"] = rng.choice(["left", "right", "both", None], n, p=[0.3, 0.3, 0.3, 0.1])
    people["sex"] = rng.choice(["F", "M"], n)
    people["score"] = 3 * brain["x0"] + (people["hand"] == "left") + 0.3 * rng.normal(size=n)
    people["band"] = pd.cut(people["score"], [-99, -1, 1.5, 99], labels=["low", "mid", "high"])
    people["ill"] = people["score"] > 1
    folder.mkdir()
    people.to_csv(folder / "people.csv", index_label="participant_id")
    brain.to_csv(folder / "brain.csv", index_label="participant_id")


def run(folder, options, exit_code=0):
    tables = ["--features-table", folder / "brain.csv", "--phenotype", folder / "people.csv"]
    arguments = [folder, folder / "out", "group", "--nprocs", 1, *tables, *options]
    arguments += ["--permutations", 0]
    assert main(list(map(str, arguments))) == exit_code
    return folder / "out" / "group" / "main"


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("score", "--clinical hand --confounds age sex --keep sex --site site"),
        ("band", "--keep hand --balance --site site"),
        ("ill", "--holdout 0.3"),
    ],
)
def test_a_model_predicts_and_scores_a_new_cohort(target, options, tmp_path, monkeypatch):
    monkeypatch.setattr("bidsfibe.report.build.write_report", lambda *_: None)
    write_cohort(tmp_path / "old", 1, [1, 2])
    write_cohort(tmp_path / "new", 2, [2, 3])
    trained = run(tmp_path / "old", f"--target {target} --method fibe --cv 3 {options}".split())
    applied = run(tmp_path / "new", ["--apply", trained / target / "fibe" / "model"])

    results = files.read_json(applied / target / "fibe" / "results.json")
    assert results["n_scored"] == 60
    assert results["performance"][results["statistic"]] > 0.8
    assert results["warnings"] == [
        "Taken as sites that the model has met: 2.",
        "Sites that the model has not met get its common intercept: 3.",
    ]
    table = files.read_tsv(applied / target / "fibe" / "predictions.tsv")
    assert len(table) == 60
    if target != "score":
        accuracy = (table["observed"] == table["predicted"]).mean()
        assert results["performance"]["accuracy"] == pytest.approx(accuracy)
    page = (applied / "report.html").read_text()
    assert f"The model predicts {target} in this cohort." in page and "sub-2" not in page
    assert (
        len(list(applied.glob("figures/*/fibe/*.svg"))) == {"score": 1, "band": 3, "ill": 4}[target]
    )


def test_who_trained_the_model_is_told_from_a_namesake(tmp_path, monkeypatch):
    monkeypatch.setattr("bidsfibe.report.build.write_report", lambda *_: None)
    for name in ("old", "new", "unscored"):
        write_cohort(tmp_path / name, 1, [1])
    people, brain = (pd.read_csv(tmp_path / "old" / name) for name in ("people.csv", "brain.csv"))
    people[5:].to_csv(tmp_path / "old/people.csv", index=False)
    people.drop(columns="score").to_csv(tmp_path / "unscored/people.csv", index=False)
    brain.to_csv(tmp_path / "old/brain.csv", index=False)
    brain.iloc[20:, 1:] = np.random.default_rng(0).normal(
        brain.iloc[:, 1:].mean(), brain.iloc[:, 1:].std(), brain.iloc[20:, 1:].shape
    )
    brain.to_csv(tmp_path / "new/brain.csv", index=False)
    trained = run(tmp_path / "old", ["--target", "score", "--method", "fibe", "--cv", 3])
    options = ["--apply", trained / "score/fibe/model"]

    applied = run(tmp_path / "new", options)
    assert "trained on 15 of these participants" in (applied / "report.html").read_text()
    table = pd.read_csv(applied / "score/fibe/predictions.tsv", sep="\t")
    assert np.flatnonzero(table["in_training"]).tolist() == list(range(5, 20))
    errors = (table["observed"] - table["predicted"]).drop(range(5, 20))
    results = files.read_json(applied / "score/fibe/results.json")
    assert results["performance"]["mae"] == pytest.approx(errors.abs().mean())
    assert (
        "cannot be scored"
        in (
            run(tmp_path / "old", [*options, "--name", "own"]).with_name("own") / "report.html"
        ).read_text()
    )
    assert "cannot be scored" in (run(tmp_path / "unscored", options) / "report.html").read_text()


def test_sites_are_adapted_on_the_rows_that_meet_a_condition(tmp_path, monkeypatch):
    monkeypatch.setattr("bidsfibe.report.build.write_report", lambda *_: None)
    write_cohort(tmp_path / "old", 1, [1, 2])
    write_cohort(tmp_path / "new", 2, [3])
    brain = pd.read_csv(tmp_path / "new/brain.csv", index_col=0)
    (brain + 2).to_csv(tmp_path / "new/brain.csv")
    adapt, place = ["--adapt-on", "age < 35"], "score/fibe"
    options = "--target score --method fibe --site site --folds site"
    trained = run(tmp_path / "old", [*options.split(), *adapt])
    older = (pd.read_csv(tmp_path / "old/people.csv")["age"] >= 35).sum()
    assert len(files.read_tsv(trained / place / "predictions.tsv")) == older

    applied = run(tmp_path / "new", ["--apply", trained / place / "model", *adapt])
    results = files.read_json(applied / place / "results.json")
    older = (pd.read_csv(tmp_path / "new/people.csv")["age"] >= 35).sum()
    assert (results["n_scored"], results["n_adapted_on"]) == (older, 60 - older)
    assert results["performance"]["r2"] > 0.9


@pytest.mark.parametrize("column", ["age", "score"])
def test_other_stated_units_are_refused(column, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("bidsfibe.report.build.write_report", lambda *_: None)
    for seed, (name, unit) in enumerate({"old": "years", "new": "months"}.items()):
        write_cohort(tmp_path / name, seed, [1])
        files.write_json(tmp_path / name / "people.json", {column: {"Units": unit}})
    options = "--target score --method fibe --cv 3 --confounds age"
    model = run(tmp_path / "old", options.split()) / "score/fibe/model"
    run(tmp_path / "new", ["--apply", model], exit_code=65)
    assert f"'{column}' is in months, not years" in capsys.readouterr().err


def test_a_copied_model_does_not_score_its_training_cohort(tmp_path, monkeypatch):
    monkeypatch.setattr("bidsfibe.report.build.write_report", lambda *_: None)
    write_cohort(tmp_path / "old", 1, [1])
    trained = run(tmp_path / "old", ["--target", "ill", "--method", "fibe", "--cv", 3])
    shutil.copytree(trained / "ill/fibe/model", tmp_path / "copy")
    for name in ("people.csv", "brain.csv"):
        table = pd.read_csv(tmp_path / "old" / name)[:10:-1]
        table["participant_id"] += "renamed"
        table.to_csv(tmp_path / "old" / name, index=False)
    run(tmp_path / "old", ["--apply", tmp_path / "copy", "--name", "again"])
    results = files.read_json(trained.with_name("again") / "ill/fibe/results.json")
    assert (results["n_in_training"], results["n_scored"]) == (49, 0)
