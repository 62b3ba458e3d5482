"""A new cohort must resemble the training one, and a model must give away nobody's values."""

import json
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsRegressor

from bidsfibe import FIBE, FVS, TrainedModel
from bidsfibe.errors import DataError
from bidsfibe.saved_model.privacy import check_trees, holds_rows
from bidsfibe.saved_model.recognition import Fingerprints
from bidsfibe.saved_model.training_cohort import InputRange
from simulations import public_studies
from tests.evaluation.helpers import applied, evaluate

STORED = Path(__file__).parents[1] / "formats" / "version1" / "models"


def people(seed, n=120):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(10, 1, (n, 8)).round(4)).add_prefix("roi")
    table["score"] = rng.normal(table["roi0"] + table["roi1"], 0.5)
    table["roi1"] = 8000 * np.exp(0.7 * (table["roi1"] - 10).clip(upper=2))
    table["tiv"], table["age"] = rng.normal(1.5e6, 1.5e5, n), rng.uniform(20, 80, n)
    table["sex"], table["smoker"] = rng.choice(["F", "M"], n), rng.integers(0, 2, n)
    return table.assign(site=np.resize([*"ABCDEFGH"], n))


def parts(table):
    return table.filter(like="roi"), table[["tiv", "age", "sex", "smoker"]], table["site"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    (X, confounds, site), folder = parts(people(0)), tmp_path_factory.mktemp("model")
    evaluate(FIBE(), X, people(0)["score"], confounds=confounds, site=site).model.save(folder)
    return TrainedModel.load(folder)


@pytest.mark.parametrize(
    ("column", "change", "message"),
    [
        ("tiv", lambda x: x / 1000, r"'tiv' is 1,\d+ to 1,\d+ here and was 1,\d+,000 .* smaller"),
        ("age", lambda x: x * 12, "'age' is .* times larger"),
        ("age", lambda x: x / 12, "'age' is .* times smaller"),
        ("roi1", lambda x: x / 1000, "'roi1' is .* times smaller"),
        ("roi0", lambda x: x + 9, "'roi0' is .* (9|10) standard deviations away"),
        ("roi0", lambda x: (x - x.mean()) / x.std(), "'roi0'"),
        ("roi0", lambda x: 0 * x, "'roi0' is 0 for everyone"),
        ("tiv", lambda x: x.where(x.index % 8 > 0, x / 1000), "'tiv' at site 'A' is"),
        ("sex", lambda x: x.replace("F", "W"), "'W', 'M', but training had only 'F', 'M'"),
        ("sex", lambda x: (x == "M") * 1, "'sex' holds '0', '1'"),
        ("smoker", lambda x: x + 1, "'smoker' holds 1, 2, but the codes in training were 0, 1"),
        ("smoker", lambda x: x.map({0: "no", 1: "yes"}), "'smoker' holds .* had numbers"),
    ],
)
def test_other_units_codes_and_scales_are_refused_by_name(model, column, change, message):
    new = people(1)
    with pytest.raises(DataError, match=message):
        model.predict(*parts(new.assign(**{column: change(new[column])})))


def test_one_person_in_other_units_is_refused(model):
    one = people(1).head(1)
    with pytest.raises(DataError, match="'tiv'"):
        model.predict(*parts(one.assign(tiv=1450.0)))


def test_an_older_and_narrower_population_runs_without_a_word(model):
    new = people(1).query("sex == 'F' and smoker == 0")
    new = new.assign(
        age=np.linspace(80, 95, len(new)), roi0=new["roi0"] - 2, roi1=1.5 * new["roi1"]
    )
    with warnings.catch_warnings(action="error"):
        assert model.predict(*parts(new)).notna().all(axis=None)


def test_single_people_far_outside_are_flagged(model):
    new = people(1)
    new.loc[3, "roi0"], new.loc[7, "tiv"] = 25, 1500
    assert np.flatnonzero(applied(model, *parts(new)).outside).tolist() == [3, 7]
    with pytest.warns(UserWarning, match=r"2 scans rest on values far outside .* 'roi0', 'tiv'"):
        model.predict(*parts(new))


def test_an_unseen_site_is_warned_of(model):
    with pytest.warns(UserWarning, match="common intercept: Z"):
        model.predict(*parts(people(1).assign(site="Z")))


def test_an_outcome_in_other_units_is_not_scored(model):
    with pytest.raises(DataError, match="outcome 'score'"):
        model.predict(*parts(people(1)), adapt_on=12 * people(1)["score"])


def test_training_scans_are_recognised_in_any_order_and_company(model):
    mixed = pd.concat([people(0).head(30), people(1)], keys=[True, False]).sample(
        frac=1, random_state=0
    )
    expected = mixed.index.get_level_values(0)
    mixed = mixed.reset_index(drop=True).astype({"roi0": "float32"})
    assert np.array_equal(applied(model, *parts(mixed)).in_training, expected)
    assert applied(model, *parts(people(0).tail(1))).in_training.all()


def test_without_fingerprints_the_whole_cohort_is_still_recognised(model):
    model = replace(model, training=replace(model.training, fingerprints=None))
    assert applied(model, *parts(people(0)[::-1])).in_training.all()
    assert applied(model, *parts(people(1))).in_training is None


def test_values_that_could_be_guessed_get_no_fingerprint():
    X = np.random.default_rng(0).normal(2.5, 0.15, (200, 40)).round(2)
    names = list(map(str, range(40)))
    assert Fingerprints.of(X, names, np.arange(2), np.arange(4)) is None
    prints = Fingerprints.of(X, names, np.arange(2), np.arange(40))
    # Far more rows are possible than hashes, so that each hash fits thousands of them.
    assert np.log2(30.0 ** len(prints.columns)) > prints.bits + 10
    assert prints.match(X[:, list(map(int, prints.columns))]).all()


def test_sparse_rows_count_as_training_only_among_training_rows():
    old, new = np.maximum(np.random.default_rng(0).normal(-0.8, 1, (2, 300, 20)), 0)
    old[0] = new[0] = 0
    prints = Fingerprints.of(old, list(map(str, range(20))), np.arange(20), np.arange(20))
    assert prints.match(old).all() and not prints.match(new).any()


def test_the_ends_of_a_range_are_nobodys_values():
    values = np.random.default_rng(0).lognormal(8, 1, 40)
    known = InputRange.of(values)
    stored = np.array([known.low, known.high, *known.sizes])
    assert np.abs(stored[:, None] / [values.min(), values.max()] - 1).min() > 0.05
    assert not known.codes and not InputRange.of(np.r_[np.zeros(39), 1234.5]).codes


@pytest.mark.parametrize(
    ("name", "holds"),
    [("forest", True), ("xgboost", True), ("svm", True), ("calibrated", True), ("combat", False)],
)
def test_the_flag_is_corrected_in_models_of_the_first_format(name, holds):
    assert TrainedModel.load(STORED / name).holds_training_rows is holds


def test_a_model_of_the_first_format_refuses_other_units_too():
    new = pd.read_csv(STORED / "new.csv")
    with pytest.raises(DataError, match="'age'"):
        TrainedModel.load(STORED / "combat").predict(
            new, new.assign(age=12 * new["age"]), new["site"]
        )


def test_the_flag_is_true_wherever_values_can_be_recovered(model, tmp_path):
    table = people(0, n=40)
    X, y = table[["roi0", "roi1"]], table["score"]
    assert not model.holds_training_rows
    assert holds_rows(KNeighborsRegressor().fit(X, y))
    run = evaluate(FVS(model="tree", tune=False, max_features=1, cv=2), X, y, folds=2)
    run.model.save(tmp_path)
    assert run.holds_training_rows
    assert json.loads((tmp_path / "model.json").read_text())["holds_training_rows"]
    # The slope of a category with one member is that member's own residual.
    alone = pd.Series(["left"] + ["right"] * 39, name="hand")
    assert evaluate(FIBE(), X, y, confounds=alone).holds_training_rows


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("left_child", 10**6),
        ("right_child", -5),
        ("left_child", 0),
        ("feature", 2),
        ("feature", -1),
    ],
)
def test_a_tree_with_a_stray_index_is_not_loaded(field, value, tmp_path):
    model = TrainedModel.load(STORED / "forest")
    forest = model.predictor.model.estimator
    forest.estimators_ = forest.estimators_[:2]
    state = forest.estimators_[1].tree_.__getstate__()
    state["nodes"] = state["nodes"].copy()
    state["nodes"][field][0] = value
    forest.estimators_[1].tree_.__setstate__(state)
    model.save(tmp_path)
    with pytest.raises(DataError, match="a tree's node"):
        TrainedModel.load(tmp_path)


def test_boosted_trees_are_checked_too():
    with pytest.raises(ValueError, match="no column"):
        check_trees(TrainedModel.load(STORED / "xgboost").predictor.model.estimator, 1)


@pytest.mark.realdata
def test_other_real_populations_run_and_other_units_do_not(data):
    X, about = public_studies.fcon1000(data)
    nimh = public_studies.nimh(data)[0]
    young, old = X[about["age"] < 30], X[about["age"] > 60]
    for trained, new in ((young, old), (old, young), (X, nimh), (nimh, X)):
        for name in trained.columns.intersection(nimh.columns):
            known, values = InputRange.of(trained[name].to_numpy(float)), new[name].to_numpy(float)
            assert not known.other_units(values) and not known.other_level(values), name
            assert known.other_units(values / 1000) and known.other_units(values * 1000), name
