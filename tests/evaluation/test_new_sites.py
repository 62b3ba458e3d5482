"""Features that are flat at a site, sites that are left out, and adapting to a new site."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bidsfibe import FIBE, TrainedModel
from bidsfibe.errors import DataError, UsageError
from bidsfibe.evaluation.preprocessing.steps import SiteEffects
from tests.evaluation.helpers import evaluate

LATER = np.arange(120) >= 60


def measures(seed, n=120, p=12):
    rng = np.random.default_rng(seed)
    return rng, pd.DataFrame(rng.normal(10, 1, (n, p))).add_prefix("roi")


@pytest.mark.parametrize("at_both", [False, True])
def test_a_feature_that_is_constant_at_a_site_does_not_tell_the_site(at_both):
    rng, X = measures(0)
    X["roi0"] = (10.0 if at_both else X["roi0"]) * LATER
    run = evaluate(FIBE(), X, rng.random(120) < 0.1 + 0.8 * LATER, site=np.where(LATER, "B", "A"))
    assert run.performance["roc_auc"] < 0.6
    assert any("'roi0' at 'A'" in note for note in run.summary.notes)


def test_the_one_value_at_a_flat_site_is_not_blown_up():
    rng, X = measures(0)
    lesions = rng.normal(1500, 300, 120)
    age = lesions / 30 + rng.normal(0, 3, 120)
    lesions[1:60] = 0
    run = evaluate(FIBE(), X.assign(roi12=lesions), age, site=LATER)
    assert 40 < run.predictions["predicted"].iloc[0] < 60
    assert r2_score(age[LATER], run.predictions["predicted"][LATER]) > 0.7


def test_a_feature_that_is_mostly_zero_everywhere_keeps_its_values():
    X = measures(0)[1].to_numpy(copy=True)
    X[:, 0] *= np.arange(120) % 20 == 0
    site, nothing = LATER.astype(int), np.empty((120, 0))
    harmonised = SiteEffects.fit(X, site, 2, nothing, np.ones(12, bool)).apply(X, site, nothing)
    assert harmonised[:, 0] == pytest.approx(X[:, 0], abs=0.1)


def sites_of_other_ages(seed, scanner=0.0, n_sites=4, size=40):
    rng, X = measures(seed, n_sites * size)
    site = np.arange(len(X)) // size
    age = pd.Series(rng.normal(30 + 12 * site, 8), name="age")
    X = X.sub((age - 48) / 25, axis=0) + scanner * rng.normal(size=(n_sites, 12))[site]
    return X.add(scanner * (-1) ** site, axis=0), age, pd.Series(site, name="site").astype(str)


def test_left_out_sites_are_treated_as_the_training_sites_are():
    X, age, site = sites_of_other_ages(0)
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-1, 5, 25)))
    plain = r2_score(age, cross_val_predict(ridge, X, age, groups=site, cv=LeaveOneGroupOut()))
    run = evaluate(FIBE(), X, age, site=site, folds="site")
    assert run.baselines["all_features"]["r2"] == pytest.approx(plain, abs=1e-6)
    assert run.performance["r2"] > plain - 0.05
    assert not run.design["harmonized"] and run.model.predictor.preprocessing.sites is None
    grouped = evaluate(FIBE(), X, age, site=site, folds=GroupKFold(4).split(X, groups=site))
    assert not grouped.design["harmonized"]


def test_without_harmonisation_the_features_stay_as_measured():
    X, age, site = sites_of_other_ages(0)
    run = evaluate(FIBE(), X, age, site=site, harmonize=False)
    added = run.predictions["predicted"] - evaluate(FIBE(), X, age).predictions["predicted"]
    assert added.groupby([site, run.predictions["fold"]]).std().max() < 1e-9
    assert [(one["level"], one["n"]) for one in run.subgroups] == [(name, 40) for name in "0123"]


def test_adapting_removes_a_scanner_and_keeps_the_ages():
    X, age, site = sites_of_other_ages(1, scanner=0.7)
    controls = X.index % 2 == 0
    run = evaluate(FIBE(), X, age, site=site, folds="site", adapt_on=controls)
    assert run.predictions.index.tolist() == X.index[~controls].tolist()
    raw = evaluate(FIBE(), X, age, site=site, folds="site").predictions["predicted"]
    adapted = run.predictions["predicted"]
    assert r2_score(age[~controls], adapted) > r2_score(age[~controls], raw[~controls]) + 0.1


@pytest.mark.parametrize("classes", [False, True])
def test_adapting_uses_nothing_of_a_scored_row(classes):
    X, age, site = sites_of_other_ages(2, scanner=0.7)
    rng, controls = np.random.default_rng(0), X.index % 4 == 0
    y = (age > age.groupby(site).transform("median")) if classes else age
    design = {"site": site, "folds": "site", "adapt_on": controls, "groups": X.index // 2}
    design["confounds"] = rng.normal(size=len(X))
    before = evaluate(FIBE(), X, y, **design)
    scored = before.predictions.index[before.predictions["fold"] == 1]
    assert set(scored % 4) == {2, 3}, "relatives of the controls are not scored"

    X, y = X.copy(), y.copy()
    y[scored] = ~y[scored] if classes else 100 * rng.normal(size=len(scored))
    X.loc[scored[::2]] = 1e3
    after = evaluate(FIBE(), X, y, **design)
    same, changed = (run.predictions.drop(columns="observed") for run in (before, after))
    pd.testing.assert_frame_equal(
        same.loc[scored[1::2]], changed.loc[scored[1::2]], check_exact=True
    )


@pytest.mark.parametrize("harmonised", [False, True])
def test_a_saved_model_adapts_to_a_scanner_from_controls_alone(harmonised, tmp_path):
    def study(seed):
        _, X = measures(seed, n=200)
        ill = np.arange(200) % 5 < 2
        return X.assign(roi0=X["roi0"] - 2.5 * ill), pd.Series(np.where(ill, "ill", "well"))

    X, y = study(0)
    evaluate(FIBE(), X, y, site=X.index // 100 if harmonised else None).model.save(tmp_path)
    model, (X, y) = TrainedModel.load(tmp_path), study(1)
    site, controls = np.full(200, "new"), y.where((y == "well") & (y.index < 50))
    predicted = model.predict(X + 9, site=site, adapt_on=controls)["predicted"]
    assert (predicted == y)[50:].mean() > 0.85
    with pytest.raises(DataError, match="--adapt-on"):
        model.predict(X + 9, site=site)
    with pytest.raises(DataError, match=r"at least 5 scans .* has 3"):
        model.predict(X, site=site, adapt_on=controls.where(y.index < 5))


def test_designs_that_cannot_adapt_are_refused():
    X, age, site = sites_of_other_ages(0)
    some = X.index % 2 == 0
    with pytest.raises(UsageError, match="needs --site"):
        evaluate(FIBE(), X, age, adapt_on=some)
    with pytest.raises(UsageError, match="add --folds site"):
        evaluate(FIBE(), X, age, site=site, adapt_on=some)
    design = {"site": site, "folds": "site"}
    with pytest.raises(DataError, match="at most 2"):
        evaluate(FIBE(), X, age, adapt_on=X.index % 20 == 0, **design)
    with pytest.raises(DataError, match="nobody to score"):
        evaluate(FIBE(), X, age, adapt_on=X.index >= 0, **design)
    with pytest.raises(DataError, match="only some controls"):
        evaluate(FIBE(), X, some, adapt_on=some, **design)
