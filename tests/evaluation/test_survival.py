"""A time to event, through the whole evaluation."""

import numpy as np
import pandas as pd
import pytest
from lifelines import AalenJohansenFitter, KaplanMeierFitter
from lifelines.utils import concordance_index
from sklearn.model_selection import KFold

from bidsfibe import FIBE, FVS, Bayes, TrainedModel, evaluate
from bidsfibe.errors import DataError, UsageError
from simulations.association import p_value

QUICK = {"cv": 3, "max_features": 3}


def study(n=150, seed=0):
    """The hazard is exp(x0 - x1) in 100 days, so the chance by day 50 is known."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 8))).add_prefix("x")
    hazard = np.exp(X["x0"] - X["x1"]) / 100
    event_time, last_visit = rng.exponential(1 / hazard), rng.uniform(0, 300, n)
    days = pd.Series(np.minimum(event_time, last_visit).round(), name="days")
    return X, days, pd.Series(event_time <= last_visit, name="died").astype(int)


def run(selector, X, days, died, **options):
    return evaluate(selector, X, days, event=died, **{"permutations": 0} | options)


@pytest.fixture(scope="module", params=[FIBE, FVS])
def found(request):
    return run(request.param(**QUICK), *study(400), horizon=50)


def test_planted_hazards_are_found_with_their_directions(found):
    assert (found.task, found.statistic, found.models) == ("survival", "c_index", ["cox"])
    directions = found.selection.set_index("feature")["direction"]
    assert directions[["x0", "x1"]].tolist() == [1, -1]
    assert found.verdict["predicts"]
    assert found.baselines["dummy"]["c_index"] == 0.5


def test_the_c_index_is_the_mean_of_lifelines_over_the_folds(found):
    folds = [fold for _, fold in found.predictions.groupby("fold")]
    expected = [concordance_index(f["observed"], -f["predicted"], f["event"]) for f in folds]
    assert found.performance["c_index"] == pytest.approx(np.mean(expected))
    assert np.ptp([fold["event"].sum() for fold in folds]) <= 1


def test_the_chance_of_the_event_is_near_the_planted_one(found):
    X, calibration = study(400)[0], pd.DataFrame(found.calibration)
    planted = 1 - np.exp(-np.exp(X["x0"] - X["x1"]) / 2)
    assert np.abs(found.predictions["probability_event"] - planted).mean() < 0.05
    assert calibration["predicted"].between(calibration["lower"], calibration["upper"]).mean() > 0.7
    assert (calibration["horizon"] == 50).all()


def test_risk_groups_have_the_curves_of_lifelines(found):
    table, (low, _, high) = found.predictions, found.survival["curves"]
    riskiest = table[table.groupby("fold")["predicted"].rank(ascending=False) <= 27]
    fitted = KaplanMeierFitter().fit(riskiest["observed"], riskiest["event"])
    assert high["survival"] == pytest.approx(fitted.predict(high["times"]).tolist())
    assert high["at_risk"] == fitted.event_table["at_risk"].tolist()
    assert low["n_events"] < high["n_events"] == riskiest["event"].sum()


def test_the_model_predicts_the_same_after_saving(found, tmp_path):
    found.model.save(tmp_path)
    X = study(20, seed=1)[0]
    assert TrainedModel.load(tmp_path).predict(X).equals(found.model.predict(X))


@pytest.mark.parametrize("selector", [FIBE(prescreen="univariate", prescreen_size=4), FVS()])
def test_a_test_fold_cannot_touch_its_own_selection_or_predictions(selector):
    X, days, died = study(90)
    design = {"site": np.arange(90) % 3, "confounds": X.pop("x7"), "folds": KFold(3), "horizon": 50}
    before = run(selector.set_params(**QUICK), X, days, died, **design)
    days[:30], died[:30], X[:15] = 7 * days[29::-1].to_numpy(), 1 - died[:30], 1e3
    after = run(selector, X, days, died, **design)

    assert before.folds[0]["selected"] == after.folds[0]["selected"] != []
    same, changed = (one.predictions[["predicted", "probability_event"]] for one in (before, after))
    pd.testing.assert_frame_equal(same[15:30], changed[15:30], check_exact=True)
    assert not same[30:].equals(changed[30:])


def test_a_marker_of_censoring_alone_predicts_nothing():
    X, days, died = study(300)
    last_visit = 60 * np.exp(X["x2"])
    X, died = X.drop(columns=["x0", "x1"]), died * (days <= last_visit)
    selector = FIBE(prescreen="univariate", prescreen_size=4, **QUICK)
    assert not run(selector, X, np.minimum(days, last_visit), died).verdict["predicts"]


def test_copies_of_the_time_and_of_the_event_are_no_candidates():
    X, days, died = study()
    X = X.assign(months=days / 30.4, alive=1 - died)
    assert set(run(FVS(**QUICK), X, days, died).dropped) == {"months", "alive"}


def test_events_may_be_words_and_rows_without_one_are_left_out():
    X, days, died = study()
    died = died.astype(float).mask(died.index < 3)
    expected = run(FVS(**QUICK), X, days, died)
    assert expected.left_out.tolist() == ["no value for 'died'"] * 3
    status = died.map({1: "Deceased", 0: "Alive"}).mask((died == 0) & (days > 99), "Lost")
    for selector, event in [
        (FVS(**QUICK), died.map({1: "Yes", 0: "no"})),
        (FVS(positive_class="deceased", **QUICK), status),
        (FVS(positive_class=2, **QUICK), died + 1),
    ]:
        assert run(selector, X, days, event).predictions.equals(expected.predictions)


X, DAYS, DIED = study()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"days": DAYS.mask(DAYS.index == 7, -3)}, r"'days' is negative .* 1 row \(-3 for 7\)"),
        ({"days": DAYS.astype(str) + " d"}, "'days' must be a number"),
        ({"days": DAYS.where(DIED == 1)}, r"missing in all \d+ censored rows"),
        ({"days": 0 * DAYS + 5}, "Every event"),
        ({"died": DIED + 1}, "'died' must be 1 for the event and 0 for censored, but holds '1'"),
        ({"died": DIED * (DIED.cumsum() <= 4)}, "4 events in 150 rows"),
        ({"died": DIED * (DIED.index >= 50), "folds": KFold(3)}, "no event .* of test fold 1"),
        ({"site": np.where(DIED == 1, "A", "B"), "folds": "site"}, "no event .* the site 'B'"),
        ({"died": None, "horizon": 50}, "needs --event"),
        ({"horizon": 5000}, "must lie between the first event"),
        ({"confounds": DIED}, "'died' is the event"),
        ({"selector": FIBE(model="forest")}, "cannot do survival. Choose from: cox"),
        ({"selector": FIBE(task="regression")}, "leave out --task"),
        ({"selector": FIBE(positive_class="dead")}, "no value of 'died'"),
    ],
)
def test_bad_input_is_explained(change, message):
    with pytest.raises((DataError, UsageError), match=message):
        run(**{"selector": FIBE(), "X": X, "days": DAYS, "died": DIED} | change)


def late_study(n=400, seed=0, effect=1.0):
    """The hazard rises with age and x0. x1 only shrinks with age."""
    rng = np.random.default_rng(seed)
    X, age = pd.DataFrame(rng.normal(size=(n, 6))).add_prefix("x"), rng.uniform(60, 80, n)
    X["x1"] -= (age - 70) / 4
    hazard = np.exp(effect * X["x0"]) * 0.05
    onset = 70 + 10 * np.log(np.exp((age - 70) / 10) + rng.exponential(0.1 / hazard))
    last_visit = age + rng.uniform(2, 12, n)
    end = pd.Series(np.minimum(onset, last_visit), name="end")
    return X.assign(age=age), end, pd.Series(onset <= last_visit, name="ill").astype(int)


@pytest.mark.parametrize("selector", [Bayes(), FIBE(**QUICK), FVS(**QUICK)])
def test_late_entry_is_honoured(selector, tmp_path):
    X, end, ill = late_study()
    found = run(selector, X, end, ill, entry="age", horizon=75)
    table, scores = found.predictions, []
    for _, fold in table.groupby("fold"):
        time, entry, event, risk = fold[["observed", "entry", "event", "predicted"]].to_numpy().T
        pairs = (event[:, None] == 1) & (entry < time[:, None]) & (time[:, None] < time)
        scores.append((risk[:, None] > risk)[pairs].mean())
    assert found.performance["c_index"] == pytest.approx(np.mean(scores))
    planted = -np.expm1(-0.5 * np.exp(X["x0"]) * (np.exp(0.5) - np.exp(-1)))
    assert np.abs(table["probability_event"] - planted).mean() < 0.08
    assert found.verdict["predicts"]
    found.model.save(tmp_path)
    assert TrainedModel.load(tmp_path).predict(X).equals(found.model.predict(X))


def test_a_measure_that_only_ages_predicts_nothing_with_late_entry():
    def study_p(seed):
        X, end, ill = late_study(seed=seed, effect=0)
        return p_value(X.drop(columns="age"), end, seed, event=ill > 0, entry=X["age"])

    assert np.mean([study_p(seed) <= 0.05 for seed in range(200)]) < 0.1


@pytest.mark.parametrize("selector", [Bayes(), FVS(**QUICK)])
def test_with_a_competing_event_the_chance_is_the_cumulative_incidence(selector):
    X, days, died = study(400)
    rng = np.random.default_rng(1)
    days, other = days + rng.uniform(size=400), rng.exponential(80, 400)
    status, days = died.mask(other < days, 2), np.minimum(days, other)
    found = run(selector, X, days, status, competing=2, horizon=80)
    expected = AalenJohansenFitter(calculate_variance=False).fit(days, status, 1).predict(80)
    assert found.predictions["probability_event"].mean() == pytest.approx(expected, abs=0.02)
    assert found.survival["n_competing"] == (status == 2).sum()


@pytest.mark.parametrize("selector", [Bayes(), FVS(**QUICK)])
def test_with_many_ties_the_chance_is_kaplan_and_meier_s(selector):
    X, days, died = study(400)
    visits = days // 100
    chance = run(selector, X, visits, died, horizon=1).predictions["probability_event"]
    expected = 1 - KaplanMeierFitter().fit(visits, died).predict(1)
    assert chance.mean() == pytest.approx(expected, abs=0.02)


def test_several_values_may_mean_the_event_and_the_run_says_which():
    status = DIED.map({1: "Recurred", 0: "Well"}).mask((DIED == 1) & (DAYS > 30), "Progressed")
    found = run(Bayes(positive_class=["Recurred", "Progressed"]), X, DAYS, status)
    assert found.predictions["event"].tolist() == DIED.tolist()
    assert f"censored is 'Well' ({(DIED == 0).sum()} rows)." in " ".join(found.summary.notes)


SCANS = pd.MultiIndex.from_product([range(75), [*"ab"]], names=["participant_id", "session_id"])
AGE, THREE = np.linspace(20, 80, 150), DIED.mask(DIED.index < 30, 2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"died": (1 - DIED).rename("CNSR")}, "its name suggests the opposite"),
        ({"days": DAYS.clip(upper=60), "died": 1 - DIED * (DAYS < 60)}, "rows of the last time"),
        ({"died": THREE, "selector": FIBE(positive_class=1)}, "'0', '2' .* count as censored"),
        ({"died": THREE, "competing": [2, 3]}, "--competing '3' is no value"),
        ({"died": THREE, "competing": 2, "selector": FIBE(positive_class=2)}, "different values"),
        ({"days": DAYS + 43_000}, "an age or a date"),
        ({"days": AGE + DAYS / 30, "X": X.assign(age=AGE)}, "--entry age"),
        ({"entry": AGE}, "between 0 and the target's time"),
        ({"died": None, "entry": AGE}, "needs --event"),
        (
            {"X": X.set_axis(SCANS), "days": DAYS[:75].repeat(2).array, "died": np.ones(150)},
            "the same at every scan of 75 participants",
        ),
    ],
)
def test_an_outcome_in_doubt_stops_the_run(change, message):
    with pytest.raises((DataError, UsageError), match=message):
        run(**{"selector": FIBE(), "X": X, "days": DAYS, "died": DIED} | change)


def test_the_user_can_settle_each_doubt():
    status = THREE.rename("censored")
    found = run(Bayes(positive_class=1), X, DAYS + 1000, status, competing="none", entry=0)
    assert found.predictions["event"].tolist() == (THREE == 1).tolist()


def test_a_selector_fits_signed_times():
    selector = FVS(task="survival", **QUICK).fit(X, (DAYS + 1) * (2 * DIED - 1))
    assert selector.get_support()[:2].all()


def test_chances_flatten_where_the_same_measure_predicts_the_competing_event():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, 4))).add_prefix("x")
    hazard = np.exp(X["x0"])
    days, status = rng.exponential(1 / (2 * hazard)), rng.integers(1, 3, 600)
    found = run(Bayes(), X, days, status, competing=2, horizon=0.5)
    assert np.abs(found.predictions["probability_event"] + np.expm1(-hazard) / 2).mean() < 0.05
