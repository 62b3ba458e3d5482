"""A saved model on a new cohort, under the designs: subgroups, brain age and change."""

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import CubicSpline

from bidsfibe import FIBE, files
from bidsfibe.cli.main import main
from simulations.studies import brain_age_study
from tests.evaluation.helpers import evaluate


@pytest.fixture(autouse=True)
def no_training_report(monkeypatch):
    monkeypatch.setattr("bidsfibe.report.build.write_report", lambda *_: None)


def command(folder, X, people, *options):
    folder.mkdir(exist_ok=True)
    X.to_csv(folder / "X.csv")
    people.to_csv(folder / "people.csv")
    tables = ["--features-table", folder / "X.csv", "--phenotype", folder / "people.csv"]
    quick = ["--method", "fibe", "--permutations", 0, "--nprocs", 1]
    quick += [] if "--apply" in options else ["--cv", 2]
    code = main(list(map(str, [folder, folder / "out", "group", *tables, *quick, *options])))
    return code or next(folder.glob("out/group/main/*/fibe"))


def saved(place):
    table = pd.read_csv(place / "predictions.tsv", sep="\t", index_col=0)
    return files.read_json(place / "results.json"), table


def patients(seed, gap):
    X, age, dx = brain_age_study(seed, gap, noise=0.5)
    ids = pd.Index([f"sub-{row:03}" for row in range(len(X))], name="participant_id")
    people = pd.DataFrame({"age": age.round(1), "dx": dx}, ids)
    return pd.DataFrame(X.round(3), ids).add_prefix("roi"), people


def test_a_new_cohorts_gaps_are_compared(tmp_path):
    design = ["--target", "age", "--train-on", "dx == control", "--contrast", "dx"]
    model = ["--apply", command(tmp_path / "old", *patients(0, 0), *design) / "model"]
    X, people = patients(1, gap=8)
    options = [*model, "--contrast", "dx", "--where", "age > 30"]
    results, table = saved(command(tmp_path / "new", X, people, *options))
    assert results["left_out"] == {"does not meet 'age > 30'": (people["age"] <= 30).sum()}
    [contrast] = results["contrasts"]
    assert (contrast["level"], contrast["reference"]) == ("patient", "control")
    assert (
        contrast["interval"][0] < 8 * (1 + results["gap_trend"]["slope"]) < contrast["interval"][1]
    )
    assert abs(table["gap"][people["dx"] == "control"].mean()) < 1
    assert command(tmp_path / "new", X, people, *model, "--train-on", "dx == control") == 64
    assert command(tmp_path / "new", X, people, *model, "--change", 1, 2) == 64


def test_patients_are_compared_with_the_controls_that_were_adapted_on(tmp_path):
    model = command(tmp_path / "old", *patients(0, 0), "--target", "age") / "model"
    X, people = patients(1, gap=0)
    people["dx"] = np.resize(["AD", "AD", "HC"], len(X))
    options = ["--apply", model, "--contrast", "dx"]
    plain, _ = saved(command(tmp_path / "plain", X, people, *options))
    place = command(tmp_path / "new", X + 1, people, *options, "--adapt-on", "dx == HC")
    results, table = saved(place)
    [contrast], [unadapted] = results["contrasts"], plain["contrasts"]
    assert (contrast["level"], contrast["reference"], results["n_scored"]) == ("AD", "HC", 160)
    # Adapting moves a linear model's predictions alike, so the test is that of an unshifted cohort.
    assert contrast["difference"] == pytest.approx(-unadapted["difference"], abs=1e-6)
    assert contrast["p_value"] == pytest.approx(unadapted["p_value"], abs=1e-6)
    assert abs(table["gap"][people["dx"] == "HC"].mean()) < 1
    assert "dx = AD against HC" in (place.parents[1] / "report.html").read_text()


def test_a_new_cohorts_gaps_have_the_curve_and_sites_of_training(tmp_path):
    def cohort(seed):
        X, people = patients(seed, gap=0)
        site = np.where(people["age"] + np.resize([-10, 10], len(X)) > 50, "B", "A")
        return X.add((people["age"] / 30) ** 3, axis=0), people.assign(site=site)

    model = command(tmp_path / "old", *cohort(0), "--target", "age", "--site", "site") / "model"
    X, people = cohort(1)
    people.iloc[:20, -1] = "C"
    results, table = saved(command(tmp_path / "new", X, people, "--apply", model))
    trend, age = results["gap_trend"], table["observed"]
    assert list(trend["sites"]) == ["A", "B"]
    bend = CubicSpline(trend["knots"], trend["bend"], bc_type="natural", extrapolate=False)(age)
    expected = table["predicted"] - age - trend["intercept"] - trend["slope"] * age - bend
    expected = (expected - people["site"].map(trend["sites"]).fillna(0)).dropna()
    assert len(expected) > 180
    assert table["gap"][expected.index].tolist() == pytest.approx(expected.tolist(), abs=1e-3)


def test_patients_are_adapted_as_their_sites_controls_are():
    X, people = patients(0, gap=0)
    site, control = np.arange(len(X)) % 2, people["dx"] == "control"
    design = {"site": site, "folds": "site", "train_on": control, "contrast": people["dx"]}
    marked = control & (np.arange(len(X)) < 60)
    run = evaluate(FIBE(cv=2), X.add(site, axis=0), people["age"], adapt_on=marked, **design)
    gaps = run.predictions["gap"].groupby([people["dx"], pd.Series(site, X.index)]).mean()
    assert gaps.abs().max() < 3


def test_a_site_without_controls_is_named_and_not_known_to_the_model():
    X, people = patients(0, gap=0)
    control = people["dx"] == "control"
    site = np.where(control, np.resize(["A", "B"], len(X)), "clinic")
    run = evaluate(FIBE(cv=2), X, people["age"], site=site, train_on=control)
    assert any("gaps there: 'clinic'" in note for note in run.summary.notes)
    assert run.model.sites == ["A", "B"]
    with pytest.warns(UserWarning, match="common intercept: clinic"):
        run.model.predict(X, site=site)


def followed(seed, sessions=("ses-1", "ses-2"), n=80):
    """roi1 causes decline in `memory`, and roi2 changes each year by `rate`."""
    rng = np.random.default_rng(seed)
    people = [f"sub-{row:03}" for row in range(n)]
    ids = pd.MultiIndex.from_product([people, sessions], names=["participant_id", "session_id"])
    brain, later = rng.normal(size=(n, 5)).repeat(2, axis=0), np.resize([0, 1], 2 * n)
    years, (rate, level) = later * rng.uniform(1, 4, 2 * n), rng.normal(size=(2, n)).repeat(2, 1)
    X = pd.DataFrame(brain + 0.05 * rng.normal(size=brain.shape), ids).add_prefix("roi")
    X["roi2"] += rate * years
    memory = 20 + 3 * level + 2 * later * brain[:, 1] + rng.normal(0, 0.3, 2 * n)
    return X.round(4), pd.DataFrame({"memory": memory, "rate": rate, "age": 60 + years}, ids).round(
        4
    )


@pytest.mark.parametrize("given_earlier", [False, True])
def test_a_model_of_change_is_scored_on_change(given_earlier, tmp_path):
    design = ["--target", "memory", "--change", 1, 2, *["--keep", "memory"] * given_earlier]
    model = ["--apply", command(tmp_path / "old", *followed(0), *design) / "model"]
    X, people = followed(1, ("ses-bl", "ses-m12"))
    results, table = saved(command(tmp_path / "new", X, people, *model, "--change", "bl", "m12"))
    earlier, later = (people["memory"].iloc[at::2].to_numpy() for at in (0, 1))
    assert table["observed"].tolist() == pytest.approx(later if given_earlier else later - earlier)
    assert results["performance"]["r2"] > 0.9 and not results["left_out"]

    results, ahead = saved(command(tmp_path / "baseline", X[::2], people[::2], *model))
    # Who has not come back yet is predicted for the usual follow-up.
    usual = people.assign(age=np.resize([60, followed(0)[1]["age"][1::2].median()], 160))
    _, table = saved(command(tmp_path / "usual", X, usual, *model, "--change", "bl", "m12"))
    assert ahead["predicted"].tolist() == pytest.approx(table["predicted"].tolist())
    assert results["n_scored"] == 0 and "--change FROM TO" in results["warnings"][0]


def test_features_become_change_per_year_as_in_training(tmp_path, capsys):
    design = ["--target", "rate", "--change", 1, 2, "--change-of", "features"]
    model = ["--apply", command(tmp_path / "old", *followed(0), *design) / "model"]
    (X, people), change = followed(1), ["--change", 1, 2]
    assert (
        saved(command(tmp_path / "new", X, people, *model, *change))[0]["performance"]["r2"] > 0.95
    )
    results, _ = saved(command(tmp_path / "own", *followed(0), *model, *change))
    assert results["n_in_training"] == 80
    assert command(tmp_path / "bad", X, people, *model) == 64
    assert command(tmp_path / "bad", X, people.drop(columns="age"), *model, *change) == 65
    assert "change per year" in capsys.readouterr().err


def test_the_patients_gap_leads_the_verdict_and_is_no_fault_of_the_model(tmp_path):
    design = ["--target", "age", "--train-on", "dx == control", "--contrast", "dx"]
    model = ["--apply", command(tmp_path / "old", *patients(0, 0), *design) / "model"]
    X, people = patients(1, gap=25)
    results, _ = saved(command(tmp_path / "new", X, people, *model, "--contrast", "dx"))
    gap = results["contrasts"][0]["difference"]
    assert f"patient group look {gap:.1f} years older" in results["verdict"]["headline"]
    assert not results["diagnosis"]["shifts"] and "--adapt-on" not in results["verdict"]["text"]

    older = people.assign(age=people["age"] + 15)
    results, _ = saved(command(tmp_path / "shift", X, older, *model, "--contrast", "dx"))
    assert results["diagnosis"]["shifts"] == [pytest.approx(-15, abs=2)]
    assert "Predictions for control are" in results["verdict"]["text"]
    assert "name some healthy controls with --adapt-on" in results["verdict"]["text"]
