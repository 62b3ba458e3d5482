"""The direct test: its error rate, its power, and the verdicts that rest on it."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bidsfibe import FIBE, Bayes, evaluate
from bidsfibe.cli.main import main
from bidsfibe.evaluation.inference.association import corrected_p_values, share_as_high
from bidsfibe.results.store import Results
from simulations.association import REAL_NULLS, p_value, real_null
from simulations.studies import NULL_SCENARIOS, null_study


def assert_uniform(p):
    assert np.mean(np.less_equal(p, 0.05)) <= 0.15 and 0.38 < np.mean(p) < 0.7


@pytest.mark.parametrize("scenario", [one for one in NULL_SCENARIOS if one != "larger"])
def test_null_studies_have_even_p_values(scenario):
    studies = (null_study(scenario, seed) for seed in range(60))
    assert_uniform([p_value(X, y, 0, 99, **design) for X, y, design in studies])


@pytest.mark.realdata
@pytest.mark.parametrize("scenario", REAL_NULLS)
def test_null_studies_of_real_anatomy_have_even_p_values(data, scenario):
    studies = (real_null(data, scenario, seed) for seed in range(40))
    assert_uniform([p_value(X, y, 0, 99, **design) for X, y, design in studies])


def test_one_feature_has_about_the_p_value_of_its_correlation():
    x, noise = np.random.default_rng(3).normal(size=(2, 400))
    y = 0.12 * x + noise
    assert 0.3 < p_value(x[:, None], y, 0, 9999) / stats.pearsonr(x, y).pvalue < 3


def test_a_u_shape_is_found_though_no_feature_correlates():
    rng = np.random.default_rng(0)
    factor = rng.normal(size=150)
    X = factor[:, None] + 0.7 * rng.normal(size=(150, 20))
    assert p_value(X, np.abs(factor) + 0.5 * rng.normal(size=150), 0, 999) == 0.001


def test_the_correction_charges_for_independent_targets_and_not_for_copies():
    a, b = np.random.default_rng(0).normal(size=(2, 2000))
    a[0], b[0] = 2.0, 0.0
    alone = share_as_high(a)[0]
    assert corrected_p_values([a, a]) == [alone, alone]
    assert corrected_p_values([a, b])[0] == pytest.approx(2 * alone, rel=0.1)
    a[0] = 50.0
    assert corrected_p_values([a, b])[0] == 1 / 2000


@pytest.mark.parametrize("order", [np.arange(120), np.random.default_rng(1).permutation(120)])
def test_matched_pairs_are_found_by_both_tests_in_any_order_of_rows(order):
    ill, X = np.resize([1, 0], 120), np.random.default_rng(0).normal(size=(120, 12))
    X[:, 0] += 1.5 * ill
    run = evaluate(Bayes(), X[order], ill[order], groups=order // 2, permutations=19)
    assert (run.verdict["outcome"], run.verdict["p_value"]) == ("predicts", 0.0001)
    assert run.permutation["p_value"] == 0.05
    assert run.confirmed["feature"].tolist() == [0]


def test_a_case_with_two_matched_controls_is_found():
    ill, X = np.resize([True, False, False], 90), np.random.default_rng(0).normal(size=(90, 12))
    assert (
        p_value(X + np.outer(ill, np.eye(12)[0]) * 1.5, ill, 0, 999, groups=np.arange(90) // 3)
        == 0.001
    )


def test_a_real_but_small_link_is_weak_and_its_feature_is_confirmed():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 8))
    run = evaluate(Bayes(), X, 0.15 * X[:, 2] + rng.normal(size=2000))
    assert run.verdict["outcome"] == "weak" and not run.verdict["predicts"]
    assert run.confirmed["feature"].tolist() == [2]


def test_an_outcome_that_the_site_fixes_has_no_p_value():
    site = np.arange(120) % 4
    X = np.random.default_rng(0).normal(size=(120, 6)) + site[:, None]
    run = evaluate(FIBE(cv=2), X, site > 1, site=site)
    assert run.verdict["outcome"] != "predicts"
    assert run.verdict["p_value"] is None and run.verdict["people_needed"] is None


def test_the_verdict_quotes_bayes_or_else_the_first_method(tmp_path, monkeypatch):
    monkeypatch.setattr("bidsfibe.report.build.write_report", lambda *_: "not drawn")
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(80, 6))).add_prefix("roi").rename(index="sub-{}".format)
    table["score"] = rng.normal(2 * table["roi0"])
    table["other"] = pd.Series(rng.normal(size=70), table.index[10:])
    table.to_csv(tmp_path / "data.csv", index_label="participant_id")
    for methods, lead in ((["fvs", "bayes"], "bayes"), (["fvs", "fibe"], "fvs")):
        options = ["--features-table", tmp_path / "data.csv", "--target", "score", "other"]
        arguments = [tmp_path, tmp_path, "group", *options, "--nprocs", 1, "--method", *methods]
        assert main(list(map(str, arguments))) == 0
        score, other = (Results.load(tmp_path / "group/main" / name) for name in ("score", "other"))
        assert (score.verdict.method, score.verdict.p_value) == (lead, 0.0001)
        assert other.verdict.p_value > other.association.p_value > 0.05


@pytest.mark.parametrize("n_scans", [2, 3])
def test_more_scans_of_the_same_people_do_not_hide_a_finding(n_scans):
    rng = np.random.default_rng(n_scans)
    X, person = rng.normal(size=(100, 80)), np.arange(100).repeat(n_scans)
    ill = X[:, 0] + rng.normal(size=100) > 0
    assert p_value(X, ill, 0, 999) == 0.001
    assert p_value(rng.normal(X[person], 0.1), ill[person], 0, 999, groups=person) == 0.001
