"""Subgroups, brain age and change: right on planted studies, without leaks, in both interfaces."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bidsfibe import FIBE
from bidsfibe.cli.main import main
from bidsfibe.errors import DataError, UsageError
from bidsfibe.evaluation.preprocessing.least_squares import curves
from bidsfibe.evaluation.summaries.brain_age import compare_gaps
from bidsfibe.results.store import Results
from simulations.studies import brain_age_study
from tests.evaluation.helpers import evaluate

QUICK = FIBE(cv=2)


def command(folder, X, people, target, *options):
    X.to_csv(folder / "X.csv")
    people.to_csv(folder / "people.csv")
    arguments = [folder, folder / "out", "group", "--target", target, "--method", "fibe", "--cv", 2]
    arguments += ["--features-table", folder / "X.csv", "--phenotype", folder / "people.csv"]
    code = main([*map(str, arguments), "--permutations", "0", "--nprocs", "1", *options])
    return code or Results.load(folder / "out/group/main" / target)


@pytest.fixture
def patients():
    X, age, dx = brain_age_study(0, gap=8.0)
    ids = pd.Index([f"sub-{row:03}" for row in range(len(X))], name="participant_id")
    people = pd.DataFrame({"age": age.round(1), "dx": dx}, ids)
    return pd.DataFrame(X.round(3), ids).add_prefix("roi"), people


def test_each_condition_counts_who_it_left_out(patients, tmp_path):
    X, people = patients
    where = ["age >= 35", "dx == control", "participant_id != sub-007"]
    saved = command(tmp_path, X, people, "age", "--where", *where)
    stay = people.query("age >= 35 and dx == 'control' and participant_id != 'sub-007'")
    assert saved.methods[0].predictions.index.tolist() == stay.index.tolist()
    assert list(saved.left_out.values())[:2] == [
        (people["age"] < 35).sum(),
        len(people.query("age >= 35 and dx != 'control'")),
    ]
    assert "sub-007" not in (tmp_path / "out/group/main/report.html").read_text()
    run = evaluate(QUICK, X, people["age"], where=people.index.isin(stay.index))
    assert run.performance == saved.methods[0].performance


def test_rows_that_are_left_out_change_nothing(patients):
    X, people = patients
    wild = X.mask(people["age"] < 40, 1e3, axis=0)
    runs = [evaluate(QUICK, table, people["age"], where="age >= 40") for table in (X, wild)]
    assert runs[0].predictions.equals(runs[1].predictions)


def test_conditions_that_leave_too_few_say_so(patients):
    X, people = patients
    with pytest.raises(DataError, match=r"Too few participants.*'age > 200' \(240\)"):
        evaluate(QUICK, X, people["age"], where="age > 200")
    with pytest.raises(DataError, match="leaves 0 participants to train on"):
        evaluate(QUICK, X, people["age"], train_on="age > 200")
    with pytest.raises(UsageError, match="continuous target"):
        evaluate(QUICK, X, people["dx"], train_on=people["age"] > 30)


def test_a_planted_gap_is_recovered_by_both_interfaces(patients, tmp_path):
    X, people = patients
    saved = command(tmp_path, X, people, "age", "--train-on", "dx == control", "--contrast", "dx")
    run = evaluate(QUICK, X, people["age"], train_on="dx == control", contrast=people["dx"])
    [method] = saved.methods
    pd.testing.assert_frame_equal(method.predictions, run.predictions, check_dtype=False)
    [contrast] = method.contrasts
    assert (contrast.level, contrast.reference) == ("patient", "control")
    assert 0 < contrast.interval[0] < 8 * (1 + method.gap_trend.slope) < contrast.interval[1]

    assert "dx: patient" in repr(saved.participants)
    controls = people["dx"] == "control"
    assert run.performance == evaluate(QUICK, X[controls], people["age"][controls]).performance
    scored = run.predictions.query("scored == 1")
    assert stats.linregress(scored["observed"], scored["gap"])[:2] == pytest.approx(
        (0, 0), abs=1e-9
    )


def test_nobody_is_predicted_by_a_model_that_saw_them_or_a_relative(patients):
    X, people = patients
    controls, family = (people["dx"] == "control").to_numpy(), np.arange(len(X)) % 160
    before = evaluate(QUICK, X, people["age"], train_on=controls, groups=family)
    assert (before.predictions.groupby(family)["fold"].nunique() == 1).all()
    tested = (before.predictions["fold"] == 1).to_numpy()
    age = people["age"].mask(tested | ~controls, people["age"] + 100)
    after = evaluate(QUICK, X, age, train_on=controls, groups=family)
    assert after.predictions["predicted"][tested].equals(before.predictions["predicted"][tested])


def test_a_contrast_allows_for_controls_having_predicted_each_other():
    # The worst case: a model of pure noise, left one out, and patients far older than controls.
    rng, ill = np.random.default_rng(0), np.arange(120) >= 80
    found = {"allowed": [], "ignored": []}
    for _ in range(400):
        X, age = rng.normal(size=(120, 30)), rng.normal(size=120) + 3 * ill
        age = age.round().clip(-3, 5)  # too few values for a curve, which lessens the harm
        similarity = X @ X[~ill].T * (1 - np.eye(120, 80))
        gap = similarity @ (age[~ill] - age[~ill].mean())
        given = [gap], pd.Series(ill), age[:, None], np.arange(120), False
        found["allowed"] += compare_gaps(*given, np.where(ill, np.nan, age))[0]
        found["ignored"] += compare_gaps(*given)[0]
    rate = {name: np.mean([one.p_value <= 0.05 for one in all_]) for name, all_ in found.items()}
    assert rate["allowed"] <= 0.07 < rate["ignored"]


def test_a_contrast_is_the_least_squares_coefficient():
    rng = np.random.default_rng(0)
    age, dose = rng.normal(size=(2, 400))
    gap = age + 0.3 * dose + rng.normal(size=400)
    [[found]] = compare_gaps(
        [gap], pd.Series(dose, name="dose"), age[:, None], np.arange(400), None
    )
    design = np.column_stack([dose, age, curves(age[:, None]), np.ones(400)])
    coef, squares, *_ = np.linalg.lstsq(design, gap)
    error = np.sqrt(squares[0] / 394 * np.linalg.inv(design.T @ design)[0, 0])
    assert found.difference == pytest.approx(coef[0])
    assert np.ptp(found.interval) == pytest.approx(2 * 1.97 * error, rel=0.15)
    [[copied]] = compare_gaps(
        [np.tile(gap, 3)],
        pd.Series(np.tile(dose, 3)),
        np.tile(age, 3)[:, None],
        np.tile(range(400), 3),
        None,
    )
    assert copied.interval == pytest.approx(found.interval)


@pytest.fixture
def followed():
    """roi0 tracks a noisy score's level, and roi1 causes decline in `memory` alone."""
    rng = np.random.default_rng(0)
    people = [f"sub-{row:03}" for row in range(150)]
    ids = pd.MultiIndex.from_product(
        [people, ["ses-1", "ses-2"]], names=["participant_id", "session_id"]
    )
    brain, later = rng.normal(size=(150, 5)).repeat(2, axis=0), np.resize([0, 1], 300)
    years = later * rng.uniform(1, 4, 300)
    rate = rng.normal(size=150).repeat(2)
    X = pd.DataFrame(brain + 0.05 * rng.normal(size=(300, 5)), ids).add_prefix("roi")
    X["roi2"] += rate * years
    outcomes = {
        "score": 2 * brain[:, 0] + rng.normal(size=300),
        "memory": 2 * later * brain[:, 1] + rng.normal(size=300),
        "rate": rate + 0.2 * rng.normal(size=150).repeat(2),
        "age": 60 + years,
    }
    return X.round(4), pd.DataFrame(outcomes, ids).round(4)


def test_a_measure_of_a_scores_level_does_not_predict_its_change(followed):
    X, people = followed
    run = evaluate(QUICK, X.assign(again=people["score"] * 2), people["score"], change=(1, 2))
    assert not run.verdict["predicts"]
    assert "copy of the target" in run.dropped["again"]
    asked = evaluate(QUICK, X, people["score"], change=(1, 2), confounds=people["score"])
    assert asked.verdict["headline"].endswith("measures predict score at 2 beyond score at 1.")


def test_change_needs_no_later_scan_and_never_reads_one(followed, tmp_path):
    X, people = followed[0], followed[1].drop(columns="age")
    first = X.query("session_id == 'ses-1'")
    saved = command(tmp_path, first, people, "memory", "--change", "1", "2")
    assert "predict the change in memory from ses-1 to ses-2" in saved.verdict.text
    assert saved.confirmed["feature"].tolist() == ["roi1"]
    change = people["memory"].groupby("participant_id").diff().dropna()
    assert saved.methods[0].predictions["observed"].tolist() == pytest.approx(change.tolist())
    unlabelled = command(tmp_path, first.droplevel(1), people, "memory", "--change", "1", "2")
    assert unlabelled.methods[0].performance == saved.methods[0].performance
    for table in (first, X):
        run = evaluate(QUICK, table, people["memory"], change=("ses-1", "ses-2"))
        assert run.performance == pytest.approx(saved.methods[0].performance)


def test_who_came_back_later_does_not_predict_decline(followed):
    X, people = followed
    years = np.resize([0, 1], len(X)) * (X["roi0"] + 4)
    memory = people["rate"].sample(frac=1, random_state=0).to_numpy() - 1.5 * years
    run = evaluate(
        QUICK, X.assign(age=60 + years + people["rate"]), memory.rename("memory"), change=(1, 2)
    )
    assert not run.verdict["predicts"]
    assert np.isfinite(run.model.predict(X.xs("ses-1", level=1))["predicted"]).all()


def test_the_methods_count_scans_and_people_apart(followed, tmp_path):
    command(tmp_path, *followed, "score", "--where", "session_id == ses-1")
    assert "300 scans of 150 participants" in (tmp_path / "out/group/main/methods.md").read_text()


def test_features_become_change_per_year(followed, tmp_path):
    saved = command(tmp_path, *followed, "rate", "--change", "1", "2", "--change-of", "features")
    assert saved.methods[0].score > 0.9
    assert any("per year" in note for note in saved.notes)


def test_a_visit_that_nobody_has_is_refused(followed, tmp_path, capsys):
    assert command(tmp_path, *followed, "score", "--change", "1", "3") == DataError.exit_code
    assert "nobody has the session '3'. There are 'ses-1', 'ses-2'" in capsys.readouterr().err


def test_picking_people_by_their_earlier_score_needs_that_score_in_the_model(followed):
    X, people = followed
    for where in ("score < 0", people["score"].between(-1, 2)):
        with pytest.raises(UsageError, match="regression to the mean"):
            evaluate(QUICK, X, people["score"], change=(1, 2), where=where)


def test_a_changed_feature_needs_both_scans_to_pass_at_one_site(followed):
    X, people = followed
    passed, site = ~np.isin(range(300), [0, 3, 5]), np.where(np.arange(300) == 7, "b", "a")
    options = {"change": (1, 2), "change_of": "features", "where": passed, "site": site}
    left_out = evaluate(QUICK, X, people["rate"], **options).left_out
    assert left_out.index.get_level_values(0).tolist() == [f"sub-00{row}" for row in range(4)]


def test_a_column_of_a_condition_is_no_brain_measure(patients):
    X, people = patients
    table = X.join(people).assign(centre=np.resize(["a", "b"], len(X)))
    y = (people["age"] + 9 * X["roi0"]).rename("score")
    run = evaluate(QUICK, table, y, where="age >= 30", contrast="dx", site="centre")
    assert run.candidates["feature"].tolist() == list(X)


def test_no_condition_shows_an_id(followed):
    X, people = followed
    table = X.assign(home=np.arange(300) // 4)
    where = ["participant_id != sub-007", "home not in 11,12", "session_id == 1"]
    assert list(evaluate(QUICK, table, people["score"], where=where).summary.left_out) == [
        "does not meet 'a condition on participant_id'",
        "does not meet 'a condition on home'",
        "does not meet 'session_id == 1'",
    ]
