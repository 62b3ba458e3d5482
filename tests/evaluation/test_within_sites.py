"""Each site has its own intercept, and scores compare people of one site."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score, roc_auc_score

from bidsfibe import FIBE, Bayes
from tests.evaluation.helpers import evaluate


def study(seed=0, n=240, scanner=1.5, labels=("north", "south", "west")):
    """Sites differ in age by 15 years, and their scanners shift every measure."""
    rng = np.random.default_rng(seed)
    code = np.arange(n) % 3
    age = rng.normal(30 + 15 * code, 6)
    X = rng.normal(size=(n, 10)) + scanner * np.array([1, -2, 1])[code, None]
    X[:, :4] -= age[:, None] / 5
    site = pd.Series(np.array(labels)[code], name="site")
    return pd.DataFrame(X).add_prefix("x"), pd.Series(age, name="age"), site


@pytest.mark.parametrize("selector", [Bayes(), FIBE()])
def test_sites_of_other_ages_keep_their_ages_and_r2_is_within_sites(selector):
    X, age, site = study()
    run = evaluate(selector, X, age, site=site)
    predicted, fold = run.predictions["predicted"], run.predictions["fold"]
    assert (predicted - age).groupby(site).mean().abs().max() < 0.5
    guess = [age[(site == s) & (fold != k)].mean() for s, k in zip(site, fold, strict=True)]
    assert run.performance["r2"] == pytest.approx(r2_score(age - guess, predicted - guess))
    assert 0.75 < run.performance["r2"] < 0.9  # Planted: 5.76 / 6.76
    assert run.performance["mae"] == pytest.approx((predicted - age).abs().mean())


@pytest.mark.parametrize("harmonize", [True, False])
@pytest.mark.parametrize("task", ["values", "classes", "times"])
def test_a_scanner_earns_nothing(task, harmonize):
    rng = np.random.default_rng(1)
    site = pd.Series(np.arange(2000) % 2, name="site")
    X = pd.DataFrame(rng.normal(site.to_numpy()[:, None] * 2, 1, (2000, 8))).add_prefix("x")
    y, extra = rng.normal(2 * site), {}
    if task == "classes":
        y = y > 1
    elif task == "times":
        y, extra = np.exp(-y), {"event": rng.random(2000) < 0.8}
    run = evaluate(Bayes(), X, y, site=site, harmonize=harmonize, **extra)
    chance = 0 if task == "values" else 0.5
    assert run.performance[run.statistic] < chance + 0.06
    assert run.sites["site_alone"]["predicts"]
    if task == "classes":  # The probabilities still know each site's share.
        chances = run.predictions.filter(like="probability_True").squeeze()
        expected = pd.Series(y).groupby(site).mean().to_numpy()
        assert chances.groupby(site).mean().to_numpy() == pytest.approx(expected, abs=0.04)


def test_sites_count_by_their_size():
    rng = np.random.default_rng(2)
    site = pd.Series(np.repeat(range(8), [120, 60, 40, 2, 2, 2, 2, 2]), name="site")
    ill = pd.Series(np.arange(len(site)) % 2)
    X = pd.DataFrame(rng.normal(size=(len(site), 5))).add_prefix("x")
    X["x0"] += ill * np.where(site < 3, 1, -3)
    run = evaluate(Bayes(), X, ill, site=site, folds="site")
    chance = run.predictions["probability_1"]
    areas = [roc_auc_score(ill[site == s], chance[site == s]) for s in range(8)]
    expected = np.average(areas, weights=np.bincount(site) - 1)
    assert run.performance["roc_auc"] == pytest.approx(expected)
    assert expected > 0.65


def test_an_adapted_site_gets_its_own_intercept():
    X, age, site = study()
    model = evaluate(
        Bayes(), X[site != "west"], age[site != "west"], site=site[site != "west"]
    ).model
    new, known = site == "west", age.where(age.index < 90)
    predicted = model.predict(X[new], site=site[new], adapt_on=known[new])["predicted"]
    assert abs((predicted - age[new]).mean()) < 1


def test_another_studys_site_numbers_get_none_of_our_corrections():
    X, age, site = study(labels=(1, 2, 3))
    model = evaluate(Bayes(), X, age, site=site).model
    X, age, site = study(1, labels=(1, 2, 3))
    for rows in (slice(None), slice(3)):
        same = model.predict(X[rows], site=site[rows])["predicted"]
        assert (same - age[rows]).abs().mean() < 4
    X = study(1, scanner=-0.5)[0]
    with pytest.warns(UserWarning, match="taken as new: 1, 2, 3"):
        numbered = model.predict(X, site=site)
    with pytest.warns(UserWarning, match="new site"):
        pd.testing.assert_frame_equal(numbered, model.predict(X))


@pytest.mark.parametrize("selector", [Bayes(), FIBE()])
@pytest.mark.parametrize("effect", [0, 0.5])
def test_imaging_gets_no_credit_for_the_curve_of_age(selector, effect):
    rng = np.random.default_rng(3)
    age, X = rng.uniform(8, 85, 200), pd.DataFrame(rng.normal(size=(200, 12))).add_prefix("x")
    curve = -(((age - 45) / 22) ** 2)
    X[["x0", "x1", "x2"]] += 1.5 * curve[:, None]
    y = rng.normal(curve + effect * X["x5"], 0.5)
    run = evaluate(selector.set_params(keep=["age"]), X.assign(age=age), y)
    assert run.gains["clinical"]["value"] == pytest.approx(effect**2 / y.var(), abs=0.05)
    assert run.baselines["clinical"]["r2"] > curve.var() / y.var() - 0.08


def test_a_new_sites_interval_allows_for_its_unknown_intercept():
    rng = np.random.default_rng(4)
    site, X = np.arange(600) % 30, pd.DataFrame(rng.normal(size=(600, 5))).add_prefix("x")
    y, seen = rng.normal(X["x0"] + rng.normal(0, 3, 30)[site], 0.5), site < 12
    model = evaluate(Bayes(), X[seen], y[seen], site=site[seen]).model
    with pytest.warns(UserWarning, match="common intercept"):
        table = model.predict(X, site=site)
    assert ((table["lower"] < y) & (y < table["upper"]))[~seen].mean() > 0.88
    assert (table["upper"] - table["lower"])[seen].max() < 2.6


def test_left_out_sites_need_a_useful_link_within_them():
    rng = np.random.default_rng(5)
    site, X = np.arange(1500) % 10, pd.DataFrame(rng.normal(size=(1500, 5))).add_prefix("x")
    y = rng.normal(2 * site + 0.15 * X["x0"])
    run = evaluate(Bayes(), X.assign(x0=X["x0"] + 2 * site), y, site=site, folds="site")
    assert run.performance["r2"] > 0.8 and run.verdict["outcome"] == "weak"


def test_a_perfect_score_from_few_pairs_has_a_wide_interval():
    rng = np.random.default_rng(6)
    site, ill = np.arange(200) // 3, rng.random(200) < 0.5
    X = pd.DataFrame(rng.normal(size=(200, 5)) + 3 * ill[:, None]).add_prefix("x")
    run = evaluate(Bayes(), X, ill, site=site)
    assert run.performance["roc_auc"] == 1 and run.intervals["roc_auc"][0] < 0.9


def test_centring_does_not_make_ridge_fit_the_noise_of_as_many_features_as_rows():
    rng, site = np.random.default_rng(0), np.arange(100) % 4
    X = rng.normal(size=(100, 80))
    y = rng.normal(X[:, :20].sum(axis=1) / 4 + 3 * site)
    assert evaluate(Bayes(), X, y, site=site).baselines["all_features"]["r2"] > 0
