"""Small versions of benchmarks/confirmation.py, on synthetic features."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bidsfibe import Bayes
from bidsfibe.data.data import Role
from bidsfibe.evaluation.inference.confirmation import confirm
from simulations import planted_effects
from simulations.planted_effects import CONDITIONS, Design, analysis, judged, plain, plant
from simulations.studies import planted
from tests.evaluation.helpers import evaluate

EVERYONE = planted(400, 30, 1, seed=0)[0]


def mean_result(condition, design, n_studies, everyone=EVERYONE):
    studies = (judged(condition, plant(everyone, design, seed), seed) for seed in range(n_studies))
    return pd.DataFrame(studies).astype(float).mean()


def confirmed(data):
    return confirm(data, np.arange(len(data.y)), seed=0).features


@pytest.mark.parametrize("name", CONDITIONS)
def test_effects_are_found_with_few_false_claims(name):
    result = mean_result(CONDITIONS[name], Design("", 200, 4, 0.4), 12)
    assert max(result["false"], result["false_with_sets"]) <= 0.1
    assert result["found"] > 0.4


def test_null_studies_seldom_confirm_anything():
    assert mean_result(plain, Design("", 80, 0, 0.0), 40)["false_with_sets"] <= 0.05


@pytest.mark.realdata
def test_real_anatomy(data):
    design = planted_effects.DESIGNS["hcp-250"]
    result = mean_result(plain, design, 10, planted_effects.measures(data, design.source))
    assert result["false"] <= 0.1 and result["found"] > 0.4 and result["covered"] > 0.85


@pytest.mark.parametrize("role", [Role.CONFOUND, Role.KEPT, Role.CLINICAL])
def test_a_feature_that_only_mirrors_another_column_is_not_confirmed(role):
    rng = np.random.default_rng(0)
    X, age = rng.normal(size=(150, 10)), rng.normal(size=(150, 1))
    X[:, :1] += 2 * age
    y = age[:, 0] + X[:, 1] + rng.normal(size=150)
    assert sorted(confirmed(analysis(X, y))) == [0, 1]
    data = analysis(X, y, confounds=age)
    assert confirmed(replace(data, roles=np.append(data.roles[:-1], role))) == [1]


def test_a_curve_in_age_that_a_feature_shares_with_the_outcome_confirms_nothing():
    rng = np.random.default_rng(0)
    X, age = rng.normal(size=(300, 10)), rng.uniform(-2, 2, (300, 1))
    X[:, :1] += age**2
    y = age[:, 0] ** 2 + X[:, 1] + rng.normal(size=300)
    assert confirmed(analysis(X, y, confounds=age)) == [1]


def volumes_and_head_size(n=200):
    rng = np.random.default_rng(0)
    head, own = rng.normal(size=n), rng.normal(size=(n, 8))
    return 4000 + 400 * (own + head[:, None]), 1.5e6 + 1.5e5 * head, own, rng.normal(size=n)


@pytest.mark.parametrize("n_missing", [0, 60])
def test_volumes_are_confirmed_only_beyond_head_size(n_missing):
    X, head, own, noise = volumes_and_head_size()
    y, known = head / 1e5 + noise, np.where(np.arange(200) < n_missing, np.nan, head)
    assert confirmed(analysis(X, y))
    assert confirmed(replace(analysis(X, y), head_size=known)) == []
    assert confirmed(replace(analysis(X, y + own[:, 2]), head_size=known)) == [2]
    as_candidate = analysis(np.column_stack([X, known]), y)
    assert confirmed(replace(as_candidate, head_size=known)) == [8]


def test_a_tables_head_size_is_used_unasked_unless_it_is_the_target():
    X, head, _, noise = volumes_and_head_size()
    table = pd.DataFrame(X).add_prefix("roi").assign(EstimatedTotalIntraCranialVol=head)
    run = evaluate(Bayes(), table, head / 1e5 + noise, folds=2).summary
    assert run.confirmed.empty and "beyond head size" in run.confirmation.text
    assert "intracranial volume" in run.confirmation.description.paragraph
    run = evaluate(Bayes(), table, head / 1000, folds=2).summary
    assert len(run.confirmed) and not run.confirmation.beyond_head_size


def test_site_differences_confirm_nothing():
    rng, site = np.random.default_rng(0), np.arange(150) % 2
    X, y = rng.normal(size=(150, 10)), 2 * site + rng.normal(size=150)
    X[:, 0] += 3 * site
    assert confirmed(analysis(X, y)) == [0]
    assert confirmed(analysis(X, y, site=site)) == []


def test_repeat_scans_add_no_evidence():
    rng, person = np.random.default_rng(0), np.arange(400) // 10
    X, y = rng.normal(size=(40, 10))[person], rng.normal(size=40)[person]
    assert confirmed(analysis(X, y))
    assert confirmed(analysis(X, y, groups=person)) == []


def test_a_feature_with_gaps_leaves_no_effect_to_its_neighbour():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 10))
    X[:, 1] += X[:, 0]
    y = X[:, 0] + 0.7 * rng.normal(size=600)
    X[:200, 0] = np.nan
    assert sorted(confirmed(analysis(np.nan_to_num(X), y))) == [0, 1]
    assert confirmed(analysis(X, y)) == [0]


def test_other_rows_have_no_influence():
    study, rows = plant(EVERYONE, Design("", 200, 4, 0.4), 0), np.arange(150)
    data = planted_effects.sites(study, np.random.default_rng(0))
    data = replace(data, head_size=np.random.default_rng(1).normal(size=200))
    X, y = data.table.values.copy(), data.y.copy()
    head = np.where(np.arange(200) < 150, data.head_size, y)
    X[150:], y[150:] = 3 * X[150:] + 1, -y[150:]
    changed = replace(data, y=y, head_size=head, table=replace(data.table, values=X))
    before, after = (confirm(version, rows, seed=0).table for version in (data, changed))
    assert len(before) and before.equals(after)
