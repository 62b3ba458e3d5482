"""No reported score may have seen its test rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, KFold

from bidsfibe import FIBE, FVS, Bayes, Boruta
from bidsfibe.evaluation.cross_validation import CrossValidation
from tests.evaluation.helpers import evaluate


def test_pure_noise_predicts_nothing():
    runs = []
    for draw in range(10):
        rng = np.random.default_rng(draw)
        runs.append(evaluate(FIBE(), rng.normal(size=(90, 517)), rng.normal(size=90)))
    assert abs(np.mean([run.performance["pearson_r"] for run in runs])) < 0.1
    assert sum(not run.verdict["predicts"] for run in runs) >= 9


@pytest.mark.parametrize("classes", [False, True])
@pytest.mark.parametrize(
    "selector",
    [
        FIBE(prescreen="univariate", prescreen_size=10, balance=True),
        FVS(max_features=3),
        Bayes(),
        Boruta(model="ridge", max_iter=12),
    ],
    ids=lambda selector: selector.method,
)
def test_a_test_fold_cannot_touch_its_own_selection_or_predictions(selector, classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 15))
    y = 2 * X[:, 0] + rng.normal(size=90)
    y = (y > 0.5).astype(int) if classes else y
    X[rng.random(X.shape) < 0.05] = np.nan
    design = {
        "groups": np.arange(90) // 2,
        "site": np.arange(90) % 3,
        "confounds": rng.normal(size=(90, 2)),
        "folds": GroupKFold(3),
    }
    before = evaluate(selector, X, y, **design)
    rows = before.predictions.index[before.predictions["fold"] == 1]

    # New outcomes for the whole fold, and wild features for half of it.
    y, X = y.copy(), X.copy()
    y[rows] = y[rows[::-1]] if classes else 100 * rng.normal(size=len(rows))
    X[rows[::2]] = 1e3
    after = evaluate(selector, X, y, **design)

    assert before.folds[0]["selected"] == after.folds[0]["selected"] != []
    same, changed = (run.predictions.drop(columns="observed") for run in (before, after))
    pd.testing.assert_frame_equal(same.loc[rows[1::2]], changed.loc[rows[1::2]], check_exact=True)
    assert not same.drop(rows).equals(changed.drop(rows))


@pytest.mark.parametrize("selector", [FIBE(), FVS(model="ridge")], ids=lambda one: one.method)
def test_a_test_fold_cannot_touch_what_families_and_short_lists_predict(selector, monkeypatch):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(80, 8))).add_prefix("x")
    y = X[["x0", "x1", "x2", "x5"]] @ [1.2, 1.1, 1, 1] + 0.3 * rng.normal(size=80)
    first_folds, score = [], CrossValidation._score

    def record(cv, predictions):
        if cv.statistic_only:
            first_folds.append(predictions[0].outputs[: len(cv.splits[0].test)])
        return score(cv, predictions)

    monkeypatch.setattr(CrossValidation, "_score", record)
    design = {"compare": {"a": "x[0-3]"}, "folds": KFold(2)}
    run = evaluate(selector, X, y, **design)
    before, first_folds = first_folds, []
    # On all rows, x7 would now come first.
    y[:40] = 10 * X["x7"][:40]
    assert evaluate(selector, X, y, **design).selected[0] == "x7"
    assert len(before) == 3 + len(run.by_size) - 1 >= 6
    for same in before:
        assert any(np.array_equal(same, changed) for changed in first_folds)


def test_a_test_folds_head_sizes_cannot_touch_what_its_training_rows_confirm():
    rng = np.random.default_rng(0)
    head = rng.normal(15, 1, 90)
    X = pd.DataFrame(rng.normal(size=(90, 6)) + head[:, None]).add_prefix("roi")
    y = X["roi0"] + head + 0.5 * rng.normal(size=90)
    before = evaluate(Bayes(), X.assign(tiv=head), y, folds=2)
    head[before.predictions["fold"] == 1] = rng.normal(1000, 100, 45)
    after = evaluate(Bayes(), X.assign(tiv=head), y, folds=2)
    assert before.folds[0]["selected"] == after.folds[0]["selected"] == ["roi0"]
    assert after.folds[1]["selected"] != ["roi0"]


def test_a_test_fold_cannot_touch_the_taming_the_curves_or_the_bend():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 8))
    y = np.exp(X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 3] ** 2 + 0.3 * rng.normal(size=300)
    X[:, 4] = np.exp(X[:, 4])
    before = evaluate(Bayes(keep=[3]), X, y, folds=2)
    model = before.model.predictor.model.estimator
    parts = (model.taming.width, model.kept_weights, model.smooth_weights, model.bend.weights)
    assert all(part.any() for part in parts)

    rows = before.predictions.index[before.predictions["fold"] == 1]
    X, y = X.copy(), y.copy()
    y[rows], X[rows[::2]] = rng.normal(size=len(rows)), rng.lognormal(3, size=X[rows[::2]].shape)
    after = evaluate(Bayes(keep=[3]), X, y, folds=2)
    same, changed = (run.predictions.loc[rows[1::2], "predicted"] for run in (before, after))
    pd.testing.assert_series_equal(same, changed, check_exact=True)


def test_twins_with_random_outcomes_score_at_chance_only_when_grouped():
    rng = np.random.default_rng(0)
    family = np.repeat(np.arange(60), 2)
    X, y = rng.normal(size=(60, 200))[family], rng.normal(size=60)[family]
    copied = evaluate(FIBE(), X, y)
    assert copied.performance["r2"] < 0.05
    assert "120 scans" in copied.summary.notes[0] and "60 brains" in copied.summary.notes[0]
    X += rng.normal(size=X.shape)  # too different to be taken for one brain
    assert evaluate(FIBE(), X, y).baselines["all_features"]["r2"] > 0.2
    grouped = evaluate(FIBE(), X, y, groups=family)
    assert grouped.performance["r2"] < 0.05
    assert grouped.baselines["all_features"]["r2"] < 0.05


def test_an_outcome_driven_by_a_confound_falls_to_chance_without_it():
    rng = np.random.default_rng(0)
    size = rng.normal(size=200)
    X, y = size[:, None] + rng.normal(size=(200, 20)), size + 0.5 * rng.normal(size=200)
    X[rng.random(X.shape) < 0.2] = np.nan
    assert evaluate(FIBE(), X, y).performance["r2"] > 0.6
    adjusted = evaluate(FIBE(), X, y, confounds=size)
    assert adjusted.performance["r2"] < 0.03
    assert adjusted.baselines["covariates"]["r2"] > 0.7
    assert adjusted.gains["covariates"]["interval"][0] < 0
    assert not adjusted.verdict["predicts"]


def test_a_kept_covariate_does_not_make_noise_a_finding():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(120, 10))).add_prefix("x")
    run = evaluate(FIBE(keep=["x0"]), X, 3 * X["x0"] + rng.normal(size=120))
    assert run.performance["r2"] > 0.8
    assert not run.verdict["predicts"]


def test_a_confound_leaking_into_a_tree_is_reported():
    rng = np.random.default_rng(0)
    confound = rng.normal(size=200)
    coarse = rng.integers(0, 2, (200, 3)).astype(float)
    y = confound + 0.2 * rng.normal(size=200)
    leaky = evaluate(FVS(model="tree", max_features=2), coarse, y, confounds=confound)
    assert leaky.confound_leak["leaks"]
    assert not leaky.verdict["predicts"]
    assert not evaluate(FIBE(), coarse, y, confounds=confound).confound_leak["leaks"]


@pytest.mark.parametrize("selector", [FIBE(), FVS(model="ridge", max_features=15)])
def test_the_published_protocol_flatters_noise_and_is_kept_apart(selector):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(90, 300)), rng.normal(size=90)
    run = evaluate(selector, X, y, published_protocol=True)
    assert run.published_protocol["performance"]["pearson_r"] > 0.4
    assert run.published_protocol["shuffled"]["pearson_r"] > 0.4
    assert run.performance == evaluate(selector, X, y).performance
    assert not run.verdict["predicts"]
