"""A person's contributions sum to the prediction, and their page says what it must."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.ensemble import RandomForestRegressor

from bidsfibe import Bayes, TrainedModel, files
from bidsfibe.saved_model import explanations
from bidsfibe.scoring.kernels.final_model import FinalModel
from tests.evaluation.helpers import evaluate
from tests.report.test_page import smallest_printed_points
from tests.saved_model.test_apply import run, write_cohort

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FORMATS = Path(__file__).parents[1] / "formats"


def assert_sums_up(model, X, *others):
    predicted, table = model.predict(X, *others).dropna(), model.explain(X, *others)
    sums = table.groupby(level=0, sort=False)["contribution"].sum()
    chances = predicted.filter(like="probability_")
    if len(model.classes) > 2:
        own = [model.classes.index(one) for one in predicted["predicted"]]
        logs = np.log(chances.to_numpy())
        scores = logs[np.arange(len(own)), own] - logs.mean(axis=1)
        assert (scores - sums).groupby(predicted["predicted"]).agg(np.ptp).max() < 1e-5
    else:
        scores = logit(chances.iloc[:, -1]) if model.classes else predicted["predicted"]
        assert np.ptp(scores - sums) < 1e-5 * np.ptp(scores)


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(150, 4)), columns=[*"abcd"]).rename(index="p{}".format)
    X["hand"] = rng.choice(["left", "right"], 150)
    age, site = X[[]].assign(age=rng.uniform(20, 60, 150)), np.resize(["A", "B"], 150)
    y = 3 * X["a"] + 2 * X["b"] ** 2 + (site == "A") + rng.normal(0, 0.3, 150)
    return X, y, age, site


@pytest.fixture(scope="module")
def model(study):
    X, y, age, site = study
    return evaluate(Bayes(keep=["b", "hand"]), X, y, confounds=age, site=site, folds=2).model


def test_contributions_sum_to_a_value(model, study):
    X, _, age, site = study
    assert_sums_up(model, X, age, site)
    table = model.explain(X, age, site).set_index("feature", append=True)
    found = table["contribution"].unstack().loc[X.index]
    assert np.corrcoef(found["a"], X["a"])[0, 1] > 0.95
    assert np.corrcoef(found["b"], X["b"] ** 2)[0, 1] > 0.9
    assert found["c"].std() < 0.1 * found["a"].std()
    assert table["value"]["p3"][X.columns].tolist() == X.loc["p3"].tolist()
    assert [group.n for group in model.groups] == [50, 50, 50]


@pytest.mark.parametrize(("n_classes", "curve"), [(2, False), (3, True)])
def test_contributions_sum_to_log_odds(n_classes, curve, study):
    X, y, _, site = study
    noisy = y + np.random.default_rng(1).normal(0, 3, len(y))
    classes = pd.qcut(noisy, n_classes, labels=[*"xyz"][:n_classes]).astype(str)
    model = evaluate(Bayes(curve=curve), X, classes, site=site, folds=2).model
    assert_sums_up(model, X, None, site)
    assert sum(one.n for one in model.calibration) == len(y)


def test_a_series_is_one_person(model, study):
    X, _, age, site = study
    whole = model.predict(X, age, site).loc[["p1"]]
    pd.testing.assert_frame_equal(model.predict(X.loc["p1"], age.loc["p1"], "B"), whole)
    pd.testing.assert_frame_equal(model.predict(X.join(age).loc["p1"], site="B"), whole)


@pytest.mark.parametrize("p", [3, 300])
def test_sampled_shapley_values_of_a_forest(p):
    X = np.random.default_rng(0).normal(size=(60, p))
    X[:, 2:] = 0
    forest = RandomForestRegressor(3, random_state=0).fit(X, X[:, 0] * X[:, 1] + X[:, 0])
    found = explanations._by_orders(FinalModel(forest, 0, 0, 1), X[:4], X[0] * 0, np.ones((4, 1)))
    none, first, second, both = (
        forest.predict(X[:4] * np.isin(np.arange(p), kept)) for kept in ([], [0], [1], [0, 1])
    )
    assert found[:, 0] == pytest.approx((first - none + both - second) / 2)
    assert found.sum(axis=1) == pytest.approx(both - none) and not found[:, 2:].any()


def test_a_huge_table_sums_its_lesser_features(monkeypatch):
    monkeypatch.setattr(explanations, "_MOST_ROWS", 0)
    values = np.random.default_rng(0).normal(size=(2, 600))
    whole = explanations.Explanation(pd.DataFrame(values), values, values, np.zeros(2), None)
    table = whole.table(pd.Index(["a", "b"]))
    assert len(table) == 2 * 251
    assert table.groupby(level=0)["contribution"].sum().tolist() == pytest.approx(values.sum(1))


@pytest.mark.parametrize("name", ["survival", "xgboost-values"])
def test_an_old_model_says_what_it_lacks(name):
    model = TrainedModel.load(FORMATS / "version2/models" / name)
    X = pd.read_csv(FORMATS / "version2/models/new.csv")
    assert_sums_up(model, X, X[model.confounds])
    with pytest.warns(UserWarning, match="holds no norms"):
        assert model.explain(X, X[model.confounds])["z"].isna().all()


def test_one_patient_gets_a_page(tmp_path, monkeypatch, request):
    monkeypatch.setattr("bidsfibe.report.build.write_report", lambda *_: None)
    write_cohort(tmp_path / "old", 1, [1, 2])
    write_cohort(tmp_path / "new", 2, [3])
    person = "../<b>x"
    for path in (tmp_path / "new").glob("*.csv"):
        path.write_text("\n".join(path.read_text().splitlines()[:2]).replace("sub-200", person))
    options = ["--target", "ill", "--method", "bayes", "--site", "site", "--cv", 2]
    trained = run(tmp_path / "old", options)
    place = run(tmp_path / "new", ["--apply", trained / "ill/bayes/model"]) / "ill/bayes"

    table = files.read_tsv(place / "explanations.tsv")
    assert list(table) == ["participant_id", "feature", "value", "z", "contribution"]
    [path] = (place / "people").iterdir()
    page = path.read_text()
    assert "&lt;b&gt;x" in page and "<b>x" not in page
    for words in ("For research only", "personal data", "counts as new", "95% interval", "n = "):
        assert words in page
    assert "names no participant" not in page

    write_cohort(tmp_path / "few", 3, [3])
    labels = ["--participant-label", *range(300, 308)]
    place = run(tmp_path / "few", ["--apply", trained / "ill/bayes/model", *labels])
    page = (place / "report.html").read_text()
    assert "8 known outcomes are too few" in page and "How well it predicts" not in page

    tab = request.getfixturevalue("browser").new_page()
    tab.goto(path.as_uri())
    assert smallest_printed_points(tab) >= 7
