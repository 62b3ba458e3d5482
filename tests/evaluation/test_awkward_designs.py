"""Designs in which a score or a verdict can mislead."""

import numpy as np
import pandas as pd
import pytest

from bidsfibe import FIBE, FVS
from bidsfibe.data.data import Role
from bidsfibe.errors import DataError, UsageError
from bidsfibe.evaluation.inference.shuffles import Shuffler, shared_places
from bidsfibe.evaluation.preprocessing.least_squares import residuals, with_intercept
from bidsfibe.evaluation.splits import Resampling
from tests.evaluation.helpers import evaluate, unchecked_data


@pytest.fixture
def study():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(48, 4))
    return X, 2 * X[:, 0] + rng.normal(size=48)


def test_shuffled_classes_keep_their_link_to_many_kept_columns():
    X = np.random.default_rng(0).normal(size=(200, 7))
    sample = unchecked_data(X, X[:, :6].sum(axis=1) > 0, [Role.KEPT] * 5 + [Role.IMAGING] * 2)
    shuffler = Shuffler.of(sample, *shared_places([sample.ids]))
    shuffled = np.column_stack([shuffler.shuffled(0, index) for index in range(20)])
    left = residuals(with_intercept(X[:, :5]), np.column_stack([sample.y, shuffled])).var(axis=0)
    assert left[1:].mean() == pytest.approx(left[0], rel=0.1)
    assert (shuffled != sample.y[:, None]).mean() > 0.1


@pytest.mark.parametrize("permutations", [0, 19])
def test_a_curved_effect_of_a_kept_column_is_no_finding(permutations):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 2))
    y = X[:, 0] ** 2 + 0.3 * rng.normal(size=100)
    selector = FVS(model="tree", tune=False, cv=2, keep=[0])
    run = evaluate(selector, X, y, folds=2, permutations=permutations)
    assert run.performance["r2"] > 0.5
    assert run.gains["covariates"]["value"] < 0.1
    assert not run.verdict["predicts"]


def test_sites_of_one_class_are_said_to_have_no_auc(study):
    X, y = study
    ill, site = y > 0, 2 * (y > 0) + np.arange(48) % 2
    verdict = evaluate(FIBE(cv=2), X, ill, site=site, folds="site").verdict
    assert not verdict["predicts"]
    assert "cannot be told from the scanner" in verdict["text"]
    warnings = evaluate(FIBE(cv=2), X, ill, site=site % 3, folds="site").warnings
    assert any("one class only: 2 of 3" in warning for warning in warnings)


def test_a_site_of_one_has_no_r2_and_is_not_stored(study):
    X, y = study
    y[0], site = 0.1, np.r_[9, np.arange(47) % 2]
    run = evaluate(FIBE(cv=2), X, y, site=site, folds=2, repeats=3)
    assert run.sites["scores"][-1]["performance"]["r2"] is None
    assert run.model.sites == ["0", "1"]


def test_a_model_of_unnamed_columns_tells_confounds_from_features(study):
    X, y = study
    sex, site = np.resize(["F", "F", "M"], 48), np.arange(48) % 2
    model = evaluate(FIBE(cv=2), X, y, confounds=sex, site=site, folds=2).model
    predicted = model.predict(X, sex, site)
    assert np.corrcoef(predicted["predicted"], y)[0, 1] > 0.8
    assert predicted.equals(model.predict(X, sex, site.astype(float)))
    with pytest.raises(DataError, match="different orders"):
        model.predict(pd.DataFrame(X), pd.Series(sex)[::-1], site)


def test_the_target_is_no_feature_and_no_confound(study):
    table = pd.DataFrame(study[0]).add_prefix("x")
    assert evaluate(FIBE(cv=2), table, table["x0"]).dropped == {"x0": "used as a target"}
    assert evaluate(FIBE(cv=2), table, 2 * table["x0"]).dropped == {"x0": "a copy of the target"}
    with pytest.raises(UsageError, match="copy of the target"):
        evaluate(
            FIBE(), table, np.resize(["a", "b", "c"], 48), confounds=np.resize(["y", "x", "z"], 48)
        )


def test_a_failed_selection_does_not_deny_what_the_covariates_predict(study):
    X, y = study
    noise = X[:, 1:]
    assert evaluate(FIBE(cv=2), noise, y).verdict["outcome"] == "inconclusive"
    run = evaluate(FIBE(cv=2), noise, y, confounds=X[:, 0])
    assert run.baseline_intervals["covariates"][0] > 0
    assert "whether the table's measures add to confound 0" in run.verdict["text"]


def test_many_scans_of_a_few_patients_are_exploratory():
    people = np.repeat(np.arange(110), 3)
    X = np.random.default_rng(0).normal(size=(len(people), 2))
    assert evaluate(FIBE(cv=2), X, people < 10, groups=people, folds=2).exploratory
    assert not evaluate(FIBE(cv=2), X, people < 30, groups=people, folds=2).exploratory


@pytest.mark.parametrize("holdout", [None, 0.3])
def test_repeats_differ_although_no_two_groups_are_alike(holdout):
    groups = np.repeat(np.arange(12), np.arange(3, 15))
    X = np.random.default_rng(0).normal(size=(len(groups), 2))
    sample = unchecked_data(X, X[:, 0], groups=groups)
    splits = Resampling(repeats=4, holdout=holdout).splits(sample)
    assert len({tuple(split.test) for split in splits}) > 0.7 * len(splits)
    assert all(set(groups[split.train]).isdisjoint(groups[split.test]) for split in splits)
