"""Sites, versions and families are found by their numbers, whatever their columns are called."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bidsfibe import Bayes, evaluate
from bidsfibe.cli.main import main
from bidsfibe.data.assemble import assemble
from bidsfibe.evaluation.inference.explanations import examine_columns
from bidsfibe.results.store import Results
from bidsfibe.settings import Question
from bidsfibe.study.sources import FrameColumns, as_unused

N = 160
LATER = np.arange(N) >= N // 2


def noise(rng, p=12):
    ids = pd.Index([f"sub-{row:03}" for row in range(N)], name="participant_id")
    return pd.DataFrame(rng.normal(10, 1, (N, p)), ids).add_prefix("roi")


def two_scanners():
    """The second scanner raises every measure and has more patients, whose brains are usual."""
    rng = np.random.default_rng(0)
    is_ill = rng.random(N) < np.where(LATER, 0.8, 0.2)
    X = noise(rng).add(1.5 * LATER, axis=0).assign(ward=np.where(LATER, "B", "A"))
    return X, pd.Series(np.where(is_ill, "AD", "HC"), X.index, name="diagnosis")


def test_a_scanner_under_any_name_explains_a_finding_away():
    X, y = two_scanners()
    result = evaluate(Bayes(), X.assign(hand=np.resize(["left", "right"], N)), y)
    assert result.verdict["explained_by"] == ["ward"]
    assert result.verdict["outcome"] == "inconclusive"
    assert result.verdict["headline"].endswith("but not beyond ward.")
    assert "--site ward" in result.verdict["details"]
    assert result.confirmed.empty
    assert evaluate(Bayes(), X, y, site="ward").verdict["p_value"] > 0.05


def test_a_number_explains_a_finding_away():
    rng = np.random.default_rng(1)
    age = rng.uniform(20, 80, N)
    X = noise(rng).sub(age / 20, axis=0).assign(age=age)
    verdict = evaluate(Bayes(), X, age + rng.normal(0, 15, N)).verdict
    assert verdict["explained_by"] == ["age"]
    assert "--confounds age" in verdict["details"]


def test_a_true_effect_survives_a_scanner_and_another_measure_of_the_outcome():
    X, y = two_scanners()
    X["roi0"] += 2 * (y == "AD")
    X["treated"] = np.where((y == "AD") ^ (np.arange(N) % 20 == 0), "yes", "no")
    verdict = evaluate(Bayes(), X, y).verdict
    assert (verdict["outcome"], verdict["explained_by"]) == ("predicts", [])


def test_the_command_reads_other_tables_and_writes_none_of_their_values(tmp_path):
    X, y = two_scanners()
    X.drop(columns="ward").to_csv(tmp_path / "brain.csv")
    others = {"unit": 7 + 5 * LATER, "copy": 7 + 5 * LATER, "chart": 987654000 + np.arange(N) % 7}
    y.to_frame().assign(**others).to_csv(tmp_path / "people.csv")
    (tmp_path / "columns.csv").write_text("column,role\ncopy,ignore\n")
    tables = {"features-table": "brain", "phenotype": "people", "columns": "columns"}
    options = [f"--{option}={tmp_path / name}.csv" for option, name in tables.items()]
    options += ["--target=diagnosis", "--method=bayes", "--nprocs=1"]
    assert not main([str(tmp_path), str(tmp_path / "out"), "group", *options])
    results = Results.load(tmp_path / "out/group/main/diagnosis")
    assert results.verdict.explained_by == ["unit"]
    assert results.other_columns.n_examined == 2
    assert not results.lead.verdict.predicts
    written = (path for path in (tmp_path / "out").rglob("*") if path.is_file())
    assert not [path for path in written if b"98765400" in path.read_bytes()]


@pytest.mark.parametrize("versions", [(), ("ward",)])
def test_only_a_version_explains_an_outcome_that_it_coincides_with(versions):
    data = assembled(two_scanners()[0], np.where(LATER, "AD", "HC"))
    data = replace(data, unused=data.unused._replace(versions=versions))
    found = examine_columns(lambda: data, np.zeros(1), 0).explanations
    assert [(one.column, one.p_value) for one in found] == [(name, 1) for name in versions]


def assembled(X, y):
    question = Question()
    source = FrameColumns(X, question, {"--target": [pd.Series(y, X.index, name="y")]})
    return assemble(source, "y", question)


@pytest.mark.parametrize("alike_in", ["features", "outcome"])
def test_relatives_under_any_name_stay_together(alike_in):
    rng = np.random.default_rng(2)
    X, y, family = noise(rng, 30), rng.normal(size=N), rng.permutation(N) // 4
    if alike_in == "features":
        X += rng.normal(0, 0.5, (N // 4, 30))[family]
    else:
        y += rng.normal(0, 2, N // 4)[family]
    groups = assembled(X.assign(roof=[f"H{one}" for one in family]), y).groups
    assert (pd.factorize(groups)[0] == pd.factorize(family)[0]).all()


def test_people_of_one_age_and_strangers_under_one_label_are_no_families():
    rng = np.random.default_rng(3)
    age = rng.integers(20, 80, N)
    X = noise(rng, 30).sub(age / 10, axis=0)
    X = X.assign(age=age, rater=[f"R{one}" for one in rng.integers(50, size=N)])
    assert assembled(X, age + rng.normal(size=N)).groups is None


def test_unused_cells_are_read_without_their_gaps_and_codes():
    cells = {
        "score": [*map(str, range(10, 28)), "n/a", "-9999"],
        "ward": ["B", "A", "", None] * 5,
        "eTIV": ["1500000"] * 20,
    }
    unused = as_unused({name: np.array(own, dtype=object) for name, own in cells.items()})
    assert (unused.names, unused.is_text.tolist()) == (["score", "ward"], [False, True])
    np.testing.assert_array_equal(unused.values[:, 0], [*range(10, 28), np.nan, np.nan])
    assert pd.factorize(unused.values[:4, 1], sort=True)[0].tolist() == [1, 0, -1, -1]
