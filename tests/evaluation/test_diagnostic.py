import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binomtest
from sklearn import metrics

from bidsfibe.evaluation.inference.intervals import score
from bidsfibe.evaluation.summaries.participants import participant_table
from bidsfibe.tasks.base import Estimate, HeldOut
from bidsfibe.tasks.classification import Classification


def accuracy(positive, probability, threshold, rows):
    outputs, y = np.column_stack([1 - probability, probability]), positive.astype(int)
    called, own = (outputs[:, 1] > threshold).astype(int), np.full(len(y), threshold)
    held_out = HeldOut(Classification((0, 1)), rows, 0 * rows, y, outputs, called, threshold=own)
    units = np.arange(rows.max() + 1)

    def estimate(predictions):
        found = score(predictions, units, 0)
        return Estimate(found.statistic, found.intervals()["brier"])

    return held_out.task.sections(held_out, units, estimate)["diagnostic"]


def calibrated(n, seed):
    rng = np.random.default_rng(seed)
    probability = expit(rng.normal(-1.5, 1.5, n))
    return rng.random(n) < probability, probability


def test_scores_agree_with_scikit_learn_and_scipy():
    positive, probability = calibrated(300, 0)
    found = accuracy(positive, probability, 0.3, np.arange(300))
    tn, fp, fn, tp = metrics.confusion_matrix(positive, probability > 0.3).ravel()
    counts = {"sensitivity": (tp, fn), "specificity": (tn, fp), "ppv": (tp, fp), "npv": (tn, fn)}
    for name, (right, wrong) in counts.items():
        exact, estimate = binomtest(right, right + wrong), getattr(found, name)
        assert estimate.value == pytest.approx(exact.statistic)
        assert estimate.interval == pytest.approx(list(exact.proportion_ci()))
    assert found.brier.value == pytest.approx(metrics.brier_score_loss(positive, probability))
    curve = found.decision_curve
    at = curve.thresholds.index(0.3)
    assert curve.model[at] == pytest.approx((tp - fp * 0.3 / 0.7) / 300)
    assert curve.treat_all[at] == pytest.approx((tp + fn - (tn + fp) * 0.3 / 0.7) / 300)


def test_repeats_of_a_person_do_not_narrow_the_intervals():
    positive, probability = calibrated(80, 1)
    rows = np.arange(80)
    once = accuracy(positive, probability, 0.3, rows)
    rows = np.tile(rows, 4)
    often = accuracy(positive[rows], probability[rows], 0.3, rows)
    for name in ("sensitivity", "ppv", "brier"):
        assert getattr(often, name).interval == pytest.approx(getattr(once, name).interval)


def test_the_threshold_maximises_youdens_index():
    positive, probability = calibrated(20_000, 2)
    threshold = Classification((0, 1)).threshold(positive.astype(int), balanced=False)
    found = accuracy(positive, probability, threshold, np.arange(len(positive)))
    false, true, _ = metrics.roc_curve(positive, probability)
    assert found.sensitivity.value + found.specificity.value - 1 > (true - false).max() - 0.01


def test_a_model_that_calls_nobody_has_no_ppv():
    found = accuracy(np.arange(20) < 5, np.full(20, 0.25), 0.25, np.arange(20))
    assert (found.ppv.value, found.sensitivity.value, found.specificity.value) == (None, 0, 1)


def test_the_participant_table_counts_each_person_once():
    people = pd.DataFrame(
        {
            "age": [*range(20, 32), *range(50, 53)],
            "sex": ["F"] * 9 + ["M"] * 5 + [None],
            "lesion": [1.0] * 12 + [2, 3, 400],
        }
    )
    rows = np.r_[:15, 0, 0]
    group = pd.Series(np.where(rows < 12, "control", "patient"))
    table = participant_table(people.iloc[rows], rows, group)
    assert table.groups == ["All", "control", "patient"]
    assert {(row.name, row.level): row.cells for row in table.rows} == {
        ("Participants", None): ["15", "12", "3"],
        ("Scans", None): ["17", "14", "3"],
        ("age", None): ["30.6 (11.0)", "25.5 (3.6)", "n/a"],
        ("sex", "F"): ["9 (60%)", "9 (75%)", "0 (0%)"],
        ("sex", "M"): ["5 (33%)", "3 (25%)", "2 (67%)"],
        ("sex", "missing"): ["1 (7%)", "0 (0%)", "1 (33%)"],
        ("lesion", None): ["1 [1, 1]", "1 [1, 1]", "n/a"],
    }
