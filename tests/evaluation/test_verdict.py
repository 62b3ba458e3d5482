"""One verdict a target: its five outcomes, its sequential p-value, and what it confirms."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from bidsfibe import FIBE, FVS, Bayes, evaluate
from bidsfibe.evaluation.inference.permutation import LOOKS, NullDistribution, NullRun, is_settled
from bidsfibe.evaluation.inference.permutation import corrected_p_values as corrected
from bidsfibe.tasks.regression import Regression

QUICK = FVS(model="ridge", cv=2)


def study(n, p=6, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(n, p))).add_prefix("roi"), pd.Series(rng.normal(size=n))


def test_a_planted_effect_predicts_and_is_confirmed():
    X, noise = study(80)
    run = evaluate(QUICK, X, noise - 2 * X["roi3"], folds=2)
    assert (run.verdict["outcome"], run.verdict["p_value"]) == ("predicts", 0.0001)
    assert "p ≤ 0.0001" in run.verdict["text"]
    assert run.confirmed[["feature", "direction"]].to_numpy().tolist() == [["roi3", -1]]
    assert run.summary.confirmation.share == pytest.approx(1, abs=0.05)


def test_a_nonlinear_lead_is_rerun_on_shuffles_and_a_wide_margin_stops_them_at_19():
    X, noise = study(500, 50)
    run = evaluate(FVS(model="tree", cv=2, tune=False), X, noise + 3 * X["roi0"].abs(), folds=2)
    assert (run.permutation["n"], run.verdict["outcome"]) == (19, "predicts")
    assert run.verdict["p_value"] == 0.05


def test_noise_is_inconclusive_in_few_people_and_no_effect_in_many():
    few, many = (evaluate(QUICK, *study(n), folds=2) for n in (40, 1000))
    assert few.verdict["outcome"] == "inconclusive"
    assert few.verdict["people_needed"] >= 100
    assert many.verdict["outcome"] == "no-effect"
    assert many.verdict["still_possible"] < 0.05
    for run in (few, many):
        assert run.permutation["n"] == 9999
        assert run.confirmed.empty


@pytest.mark.parametrize("selector", [FIBE(cv=2), Bayes()], ids=lambda one: one.method)
def test_noise_beside_a_clinical_predictor_adds_nothing_and_a_real_effect_adds(selector):
    X, noise = study(300)
    X["age"] = np.random.default_rng(1).normal(60, 10, 300)
    y = X["age"] + 6 * noise
    run = evaluate(selector, X, y, clinical=["age"], folds=3, permutations=19)
    assert run.verdict["outcome"] == "adds-nothing"
    assert run.performance["r2"] > 0.6 < run.baselines["clinical"]["r2"]
    assert run.baselines["imaging"]["r2"] < 0.02
    run = evaluate(selector, X, y + 4 * X["roi0"], clinical=["age"], folds=3, permutations=19)
    assert run.verdict["outcome"] == "predicts"
    assert run.confirmed["feature"].tolist() == ["roi0"]


def test_a_short_list_does_not_rule_out_what_all_features_add():
    X, noise = study(300, 101)
    y = 2 * X["roi100"] + X.iloc[:, :100].sum(axis=1) / 10 + 0.3 * noise
    run = evaluate(FVS(model="ridge", max_features=1), X, y, clinical=["roi100"], permutations=0)
    assert run.verdict["outcome"] == "weak"
    assert "all features" in " ".join(run.verdict["cautions"])


def test_gaps_in_a_clinical_column_do_not_let_the_brain_stand_in_for_it():
    X, noise = study(300)
    y = X["roi1"] + 0.5 * noise
    X = X.assign(roi0=X["roi1"] + 0.5 * X["roi0"], roi1=X["roi1"].where(X.index % 4 > 0))
    run = evaluate(QUICK, X, y, clinical=["roi1"], folds=3, permutations=19)
    assert (len(run.left_out), run.verdict["outcome"]) == (75, "adds-nothing")


def test_a_curve_in_age_that_brain_and_outcome_share_is_no_finding():
    found = []
    for seed in range(4):
        X, noise = study(300, 3, seed)
        age = np.random.default_rng(seed).uniform(6, 80, 300)
        X["roi0"] += 6 * np.log(age)
        selector, y = FVS(model="ridge", cv=2, keep=["age"]), noise + 4 * np.log(age)
        run = evaluate(selector, X.assign(age=age), y, folds=2, permutations=19)
        assert abs(run.gains["clinical"]["value"]) < 0.02
        found.append(run.verdict["predicts"])
    assert sum(found) <= 1


def test_whole_brain_measures_are_harmonised_as_the_features_are():
    (X, noise), site = study(120), pd.Series(np.resize([0, 1], 120), name="site")
    total = (20 + 4 * site + study(120, seed=1)[1]).to_frame("TotalGrayVol")
    results = evaluate(QUICK, X.join(total), noise + 3 * site, site=site, permutations=0).summary
    assert results.baseline("covariates").performance["r2"] < 0.05


def test_a_feature_with_no_correlation_has_no_direction():
    X, noise = study(200)
    table = evaluate(QUICK, X, noise + X["roi0"], permutations=0).candidates
    assert table["direction"].notna().tolist() == (table["r"].abs() > 0.139).tolist()


def test_stopping_early_keeps_false_positives_at_the_level():
    """Two targets by three correlated methods, with statistics that are skewed as R² is."""
    rng, found = np.random.default_rng(0), []
    for _ in range(600):
        draws = -np.exp(rng.normal(size=(2, 1, 100)) + 0.5 * rng.normal(size=(2, 3, 100)))
        for n in LOOKS:
            nulls = [
                [
                    NullDistribution(
                        s[0], Regression(), 100, [NullRun(v, Counter()) for v in s[1 : n + 1]]
                    )
                    for s in one
                ]
                for one in draws
            ]
            if is_settled(nulls, [10**6] * 2):
                break
        found.append(np.min(corrected(nulls)) <= 0.05)
    assert 0.02 < np.mean(found) < 0.07
