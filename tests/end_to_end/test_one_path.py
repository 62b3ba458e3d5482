"""The command line and `evaluate` give the same predictions, verdict and refusals."""

import numpy as np
import pandas as pd
import pytest

from bidsfibe import FIBE, evaluate
from bidsfibe.cli.main import main
from bidsfibe.errors import BidsfibeError
from bidsfibe.results.store import Results, as_json

N = 60
MEASURES = [f"roi{at}" for at in range(6)]


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    ids = pd.Index([f"sub-{row:02}" for row in range(N)], name="participant_id")
    table = pd.DataFrame(rng.normal(10, 1, (N, 6)).round(3), ids, MEASURES)
    score = (table["roi0"] + rng.normal(0, 0.5, N)).round(2)
    table.iloc[3, 2] = np.nan
    return table.assign(
        score=score,
        tie=np.where(score > score.median(), "ALS", "HC"),
        stage=pd.qcut(score, 3, labels=["a", "b", "c"]).astype(str),
        patchy=score.where(np.arange(N) % 10 > 0),
        few=score.where(np.arange(N) < 10),
        rare=["x"] * 3 + ["y"] * (N - 3),
        months=12 * score,
        age=np.r_[np.nan, rng.uniform(20, 70, N - 1).round(1)],
        hand=rng.choice(["left", "right"], N),
        hospital=np.resize(["north", "south", "west"], N),
        household=[f"h{(row * 7) % 25}" for row in range(N)],
    )


def from_command(table, folder, target, options):
    table[MEASURES].to_csv(folder / "features.csv")
    # As in `from_python`, since an unused column could explain a finding away.
    named = {target, *(name for value in options.values() for name in np.atleast_1d(value))}
    table.filter(named).to_csv(folder / "people.csv")
    arguments = [folder, folder / "out", "group", "--target", target, "--method", "fibe"]
    arguments += ["--features-table", folder / "features.csv", "--phenotype", folder / "people.csv"]
    for name, value in ({"cv": 2, "folds": 3, "permutations": 2, "nprocs": 1} | options).items():
        arguments += [f"--{name}", *np.atleast_1d(value)]
    return main(list(map(str, arguments)))


def from_python(table, target, options):
    keep, clinical = options.get("keep", []), options.get("clinical", [])
    columns = {
        key: table[options[key]] for key in ("confounds", "site", "groups") if key in options
    }
    X = table[[*clinical, *MEASURES, *keep]]
    return evaluate(
        FIBE(cv=2, keep=keep),
        X,
        table[target],
        clinical=clinical,
        folds=3,
        permutations=2,
        **columns,
    )


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr("bidsfibe.report.build.write_report", lambda *_: "not drawn")


@pytest.mark.parametrize("target", ["score", "tie", "stage", "patchy"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"confounds": ["age", "hand"], "site": "hospital"},
        {"groups": "household", "keep": ["age"], "clinical": ["hand"]},
    ],
    ids=["plain", "confounds-site", "groups-kept-clinical"],
)
def test_results_agree(table, tmp_path, target, options):
    assert from_command(table, tmp_path, target, options) == 0
    saved = Results.load(tmp_path / "out/group/main" / target)
    run = from_python(table, target, options)
    [ours], [theirs] = saved.methods, run.summary.methods
    pd.testing.assert_frame_equal(ours.predictions, run.predictions, check_dtype=False)
    assert as_json(ours) | {"parameters": 0} == as_json(theirs) | {"parameters": 0}
    assert (saved.verdict, saved.left_out) == (run.summary.verdict, run.summary.left_out)


def test_a_rescaled_target_is_no_feature(table, tmp_path):
    table["roi5"] = table["months"]
    assert from_command(table, tmp_path, "score", {}) == 0
    dropped = Results.load(tmp_path / "out/group/main/score").dropped
    assert dropped == from_python(table, "score", {}).dropped == {"roi5": "a copy of the target"}


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("few", {}),
        ("rare", {}),
        ("score", {"confounds": ["months"]}),
        ("score", {"confounds": ["score"]}),
        ("score", {"keep": ["months"]}),
        ("score", {"groups": "hand"}),
        ("score", {"site": "age"}),
    ],
)
def test_refusals_agree(table, tmp_path, capsys, target, options):
    with pytest.raises(BidsfibeError) as refusal:
        from_python(table, target, options)
    assert from_command(table, tmp_path, target, options) == refusal.value.exit_code
    assert str(refusal.value) in capsys.readouterr().err
