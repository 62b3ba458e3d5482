import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

from bidsfibe import FIBE
from bidsfibe.evaluation.inference.intervals import corrected_t_test, score
from bidsfibe.evaluation.summaries.candidates import nogueira_index
from bidsfibe.tasks.base import HeldOut
from bidsfibe.tasks.classification import Classification
from bidsfibe.tasks.regression import Regression
from tests.evaluation.helpers import evaluate


def held_out(n_classes, seed, n=90):
    rng = np.random.default_rng(seed)
    split = np.arange(n) * 3 // n
    if not n_classes:
        y = rng.normal(size=n).round(1)
        predicted = (y + rng.normal(size=n)).round(1)
        return HeldOut(Regression(), np.arange(n), split, y, predicted[:, None], predicted)
    y = np.arange(n) % n_classes
    outputs = (np.eye(n_classes)[y] + 3 * rng.random((n, n_classes))).round() + 1
    outputs /= outputs.sum(axis=1, keepdims=True)
    task = Classification(tuple(range(n_classes)))
    return HeldOut(task, np.arange(n), split, y, outputs, outputs.argmax(axis=1))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_weighted_scores_equal_library_scores_of_repeated_rows(n_classes, seed):
    held = held_out(n_classes, seed)
    weights = np.random.default_rng(seed).integers(0, 4, 90)
    rows = np.repeat(np.arange(90), weights)
    y, predicted, outputs = held.observed[rows], held.predicted[rows], held.outputs[rows]
    folds = [held.split[rows] == fold for fold in range(3)]
    if n_classes:
        average = "binary" if n_classes == 2 else "macro"
        chances = outputs[:, 1] if n_classes == 2 else outputs
        areas = [metrics.roc_auc_score(y[f], chances[f], multi_class="ovr") for f in folds]
        expected = {
            "accuracy": metrics.accuracy_score(y, predicted),
            "balanced_accuracy": metrics.balanced_accuracy_score(y, predicted),
            "roc_auc": np.mean(areas),
            "precision": metrics.precision_score(y, predicted, average=average),
            "recall": metrics.recall_score(y, predicted, average=average),
            "f1": metrics.f1_score(y, predicted, average=average),
        }
    else:
        expected = {
            "mae": metrics.mean_absolute_error(y, predicted),
            "mse": metrics.mean_squared_error(y, predicted),
            "r2": metrics.r2_score(y, predicted),
            "pearson_r": np.mean([stats.pearsonr(y[f], predicted[f])[0] for f in folds]),
            "spearman_rho": np.mean([stats.spearmanr(y[f], predicted[f])[0] for f in folds]),
        }
    scores = held.scores(weights[None] * 1.0)
    assert {name: values[0] for name, values in scores.items()} == pytest.approx(expected)


def test_copies_of_a_participant_do_not_narrow_the_interval():
    once = held_out(0, 0)
    rows = np.repeat(np.arange(90), 4)
    copied = HeldOut(
        once.task,
        np.arange(360),
        once.split[rows],
        once.observed[rows],
        once.outputs[rows],
        once.predicted[rows],
    )
    single, family = score(once, np.arange(90), 0), score(copied, rows, 0)
    assert family.intervals()["mae"] == pytest.approx(single.intervals()["mae"])


def test_the_corrected_t_test_is_the_paired_one_without_overlap():
    differences = np.array([0.02, 0.05, -0.01, 0.04, 0.03])
    plain = stats.ttest_1samp(differences, 0)
    assert corrected_t_test(differences, 0) == pytest.approx(plain.pvalue)
    assert corrected_t_test(differences, 1 / 4) == pytest.approx(
        2 * stats.t.sf(plain.statistic / 1.5, 4)
    )


def test_nogueira_is_one_for_equal_subsets_and_zero_for_random_ones():
    assert nogueira_index(np.tile([True, False, False], (5, 1))) == 1
    assert abs(nogueira_index(np.random.default_rng(0).random((50, 400)) < 0.1)) < 0.01


def test_features_carry_direction_p_q_and_their_stand_ins():
    rng = np.random.default_rng(1)
    X = pd.DataFrame(rng.normal(size=(100, 8))).add_prefix("x")
    y = -2 * X["x1"] + rng.normal(size=100)
    X["twin"] = X["x1"] + 0.01 * rng.normal(size=100)
    X.loc[:9, "x3"] = np.nan
    run = evaluate(FIBE(max_features=1, voting="union"), X, y, repeats=2)
    table = run.candidates.set_index("feature")
    tests = [stats.pearsonr(X[name].dropna(), y[X[name].notna()]) for name in X]
    assert table["r"].tolist() == pytest.approx([test.statistic for test in tests])
    assert table["p"].tolist() == pytest.approx([test.pvalue for test in tests])
    assert table["q"].tolist() == pytest.approx(stats.false_discovery_control(table["p"]))
    assert table.loc[run.selected[0], "direction"] == -1
    assert run.baselines["dummy"]["pearson_r"] is None
    assert len(run.predictions) == 200

    strict = evaluate(FIBE(max_features=1, voting="strict"), X, y, repeats=4).selection.iloc[0]
    assert 0 < strict["frequency"] < 1
    assert {strict["feature"], strict["stand_ins"]} == {"x1", "twin"}
