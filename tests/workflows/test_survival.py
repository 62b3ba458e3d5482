"""A time to event on the command line: from tables to the report, and on to a new cohort."""

import numpy as np
import pandas as pd
import pytest
from lifelines.utils import concordance_index

from bidsfibe import FIBE, evaluate
from bidsfibe.cli.main import main
from bidsfibe.files import read_json
from tests.evaluation.test_survival import QUICK, study

QUESTION = ["--target", "days", "--event", "status", "--positive-class", "Deceased"]
SEARCH = ["--method", "fibe", "--cv", "3", "--max-features", "3", "--permutations", "0"]


def command(folder, name, table, *options):
    table.to_csv(folder / f"{name}.csv")
    tables = ["--features-table", str(folder / f"{name}.csv"), "--name", name, "--nprocs", "1"]
    return main([str(folder), str(folder / "out"), "group", *tables, *options])


def cohort(seed):
    """One table holds the outcome too, which must not be taken for a measure."""
    X, days, died = study(seed=seed)
    table = X.assign(days=days, status=died.map({1: "Deceased", 0: "Alive"}))
    return table.set_axis(pd.Index([f"sub-{seed}{n:03}" for n in X.index], name="participant_id"))


def predictions(place):
    return pd.read_csv(place / "predictions.tsv", sep="\t")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("survival")
    assert command(folder, "main", cohort(0), *QUESTION, *SEARCH, "--horizon", "50") == 0
    return folder


def apply(folder, name, table, *options):
    model = folder / "out/group/main/days/fibe/model"
    return command(folder, name, table, "--apply", str(model), *options)


def test_the_command_agrees_with_python_and_draws_the_curves(folder):
    X, days, died = study()
    expected = evaluate(FIBE(**QUICK), X, days, event=died, horizon=50, permutations=0).predictions
    found = predictions(folder / "out/group/main/days/fibe")[expected.columns]
    assert found.to_numpy() == pytest.approx(expected.to_numpy(float), abs=1e-5)
    page = (folder / "out/group/main/report.html").read_text(encoding="utf-8")
    assert "Kaplan-Meier curves" in page
    assert "the event by 50 days" in page


def test_a_new_cohort_is_scored_where_it_was_followed_up(folder):
    table = cohort(1)
    table.iloc[:4, -1] = None
    assert apply(folder, "new", table) == 0
    place = folder / "out/group/new/days/fibe"
    results, known = read_json(place / "results.json"), predictions(place).dropna()
    assert known["observed"].tolist() == table["days"][4:].tolist()
    expected = concordance_index(known["observed"], -known["predicted"], known["event"])
    assert results["performance"]["c_index"] == pytest.approx(expected)
    assert results["survival"]["n_events"] == (table["status"] == "Deceased").sum()
    assert results["calibration"]["horizon"] == 50
    assert "Kaplan-Meier curves" in (folder / "out/group/new/report.html").read_text("utf-8")


def test_follow_up_in_a_finer_unit_is_refused_and_a_longer_one_is_not(folder, caplog):
    table = cohort(1)
    assert apply(folder, "hours", table.assign(days=24 * table["days"])) != 0
    assert "times later in 'days' than in training" in caplog.text
    assert "censor the follow-up at 100" in caplog.text
    assert apply(folder, "longer", table.assign(days=3 * table["days"])) == 0
    assert apply(folder, "shorter", table.assign(days=table["days"].clip(upper=10))) == 0
    assert "Nobody was followed until the horizon of 50" in caplog.text


@pytest.mark.parametrize(("factor", "is_refused"), [(1, False), (7, True), (1 / 7, True)])
def test_adapting_needs_times_like_those_of_training(folder, caplog, factor, is_refused):
    table = cohort(1).assign(known=["yes", "no"] * 75)
    table["days"] *= factor
    code = apply(folder, f"adapted{factor:.0f}", table, "--adapt-on", "known == yes")
    assert bool(code) == ("as if in another unit" in caplog.text) == is_refused


def test_the_events_label_follows_a_column_that_is_renamed(tmp_path):
    (tmp_path / "c.tsv").write_text("column\tlabel\nstatus\tDeath\n")
    labels = ["--columns", str(tmp_path / "c.tsv")]
    assert command(tmp_path, "main", cohort(0), *QUESTION, *SEARCH, *labels) == 0
    table = cohort(1)[:15].rename(columns={"status": "vital"})
    assert apply(tmp_path, "new", table, "--event", "vital") == 0
    assert "the risk of Death" in (tmp_path / "out/group/new/report.html").read_text("utf-8")
    assert "the event (Death)" in next(tmp_path.rglob("sub-1000.html")).read_text("utf-8")


def test_the_coefficients_give_the_chance_of_the_event(folder):
    table = cohort(2).drop(columns=["days", "status"])
    assert apply(folder, "unknown", table) == 0
    terms = pd.read_csv(folder / "out/group/main/days/fibe/model/coefficients.tsv", sep="\t")
    slopes = terms.set_index("term")["coefficient"]
    log_hazard = slopes.pop("(intercept)") + table[slopes.index] @ slopes
    found = predictions(folder / "out/group/unknown/days/fibe")["probability_event"]
    assert found.tolist() == pytest.approx((1 - np.exp(-np.exp(log_hazard))).tolist(), abs=1e-5)


def test_faults_name_their_cause(folder, caplog):
    table = cohort(1)
    assert apply(folder, "later", table, "--horizon", "99") != 0
    assert command(folder, "untimed", table, "--event", "status") != 0
    table.loc["sub-1007", "days"] = -12.5
    assert apply(folder, "negative", table) != 0
    for message in ("predicts the event by 50", "--event needs one --target", "-12.5 for sub-1007"):
        assert message in caplog.text


def test_a_model_carries_its_entry_and_competing_events_to_a_new_cohort(tmp_path):
    def late(seed):
        table, rng = cohort(seed), np.random.default_rng(seed)
        start, status = rng.uniform(size=150) * (rng.random(150) < 0.5), table["status"]
        status = status.mask(rng.random(150) < 0.2, "Other")
        site = np.array([*"AB"] * 75)
        return table.assign(start=start * table["days"], status=status, site=site)

    design = ["--entry", "start", "--competing", "Other", "--permutations", "3"]
    assert command(tmp_path, "main", late(0), *QUESTION, *SEARCH, *design) == 0
    assert apply(tmp_path, "new", late(1)) == 0
    found = predictions(tmp_path / "out/group/new/days/fibe")
    assert found["entry"].tolist() == pytest.approx(late(1)["start"].tolist(), abs=1e-3)
    assert found["competing"].tolist() == (late(1)["status"] == "Other").tolist()
    assert "Aalen-Johansen" in (tmp_path / "out/group/new/report.html").read_text("utf-8")
    for seed, name in enumerate(["main/tripod_checklist.tsv", "new/report.html"]):
        n = (late(seed)["status"] == "Other").sum()
        assert f"{n} competing events" in (tmp_path / "out/group" / name).read_text("utf-8")


def test_an_age_given_once_is_not_the_age_at_every_visit(tmp_path, caplog):
    visits = [cohort(0).assign(session_id="a"), (cohort(0).iloc[:, :9] + 1).assign(session_id="b")]
    cohort(0)[[]].assign(age=np.linspace(20, 80, 150)).to_csv(tmp_path / "people.csv")
    table, options = pd.concat(visits), ["--phenotype", str(tmp_path / "people.csv"), "--check"]
    assert command(tmp_path, "all", table, *options, "--target", "age") != 0
    assert "not the age at 150 further scans" in caplog.text
    assert command(tmp_path, "one", table, *options, "--target", "age", "--session-label", "a") == 0
