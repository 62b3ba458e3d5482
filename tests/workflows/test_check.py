"""--check, and the columns.tsv that users edit in place."""

import json

import numpy as np
import pytest

from bidsfibe.cli.main import main
from bidsfibe.files import read_tsv
from simulations.cases_tables import write
from tests.workflows.test_group import QUICK, N, cohort, no_report, own_variables, run, save

__all__ = ["no_report", "own_variables"]  # fixtures


def test_check_then_edit_in_place_then_run(tmp_path, no_report):
    X, people = cohort()
    tables = save(tmp_path, X, people.assign(moca=[88, 88, *np.resize(range(10, 30), N - 2)]))
    options = ("--target", "moca", "--permutations", 0)
    code, folder = run(tables, *options, "--check")
    columns = folder / "columns.tsv"
    assert (code, list(folder.iterdir())) == (65, [columns])
    assert read_tsv(columns).set_index("column").loc["moca", "missing"] == "?"
    assert run(tables, *options, "--columns", columns)[0] == 65

    columns.write_text(edited := columns.read_text("utf-8").replace("?", "88"), "utf-8")
    assert run(tables, *options, "--columns", columns, "--check")[0] == 0
    assert list(folder.iterdir()) == [columns]
    for seed in (0, 1):  # the second run moves the first aside
        assert run(tables, *options, "--columns", columns, "--seed", seed)[0] == 0
        assert columns.read_text("utf-8") == edited
    assert len(read_tsv(folder / "moca/fibe/predictions.tsv")) == N - 2
    assert len(list(folder.parent.glob("*.replaced-*"))) == 1

    assert run(tables, *options, "--check")[0] == 65
    assert columns.read_text("utf-8") == edited
    assert "?" in (folder / "columns-check.tsv").read_text("utf-8")


@pytest.mark.parametrize(("names", "twice"), [("x{}", False), ("desikan_L_r{}_thickness", True)])
def test_one_table_repeats_its_run_and_keeps_record_numbers_out(tmp_path, no_report, names, twice):
    X, people = cohort()
    X.columns = map(names.format, range(5))
    people = people.assign(nhs_number=np.arange(N) * 7919 + 4834954864, grade=np.arange(N) % 2)
    table = write(tmp_path / "all.csv", X.join(people).to_csv())

    def outputs(name, *more):
        options = ["--target", "age", "--confounds", "grade", "--where", "score > 70", *QUICK]
        options += ["--phenotype", table] if twice else []
        command = [tmp_path, tmp_path / "out", "group", "--features-table", table, "--name", name]
        assert main([*map(str, [*command, *options, "--nprocs", 1, *more])]) == 0
        folder = tmp_path / "out/group" / name
        return {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    first = outputs("a")
    assert not [name for name, content in first.items() if b"4834954864" in content]
    assert b"grade" in first["features.tsv"]
    whose = "The table's" if names == "x{}" else "Brain"
    assert json.loads(first["summary.json"])["verdict"]["headline"].startswith(whose)
    again = outputs("b", "--columns", tmp_path / "out/group/a/columns.tsv")
    for name in ("summary.json", "predictions.tsv", "features.tsv", "columns.tsv"):
        assert again[name] == first[name]


def test_families_stay_together_unasked(tmp_path, no_report):
    X, people = cohort()
    people["age"] = np.repeat(people["age"].to_numpy()[::2], 2)  # twins
    command = save(tmp_path, X, people), "--target", "age", "--permutations", 0
    assert run(*command, "--check")[0] == 0
    code, folder = run(*command)
    assert not list(folder.parent.rglob("*.replaced-*"))
    folds = read_tsv(folder / "age/fibe/predictions.tsv")["fold"].to_numpy()
    assert code == 0
    assert (folds[::2] == folds[1::2]).all()
