import numpy as np
import pytest
from scipy import stats

from bidsfibe.evaluation.inference.intervals import probe_rows, score
from bidsfibe.tasks.base import HeldOut
from bidsfibe.tasks.classification import Classification
from bidsfibe.tasks.regression import Regression
from simulations.intervals import Scenario, one_study, summarise


def values(y, predicted):
    rows = np.arange(len(y))
    return HeldOut(Regression(), rows, rows * 5 // len(y), y, predicted[:, None], predicted)


def classes(y, predicted):
    rows = np.arange(len(y))
    return HeldOut(Classification((0, 1)), rows, 0 * rows, y, np.eye(2)[predicted], predicted)


def test_intervals_cover_the_published_models_score_in_small_null_studies():
    found = summarise([one_study(Scenario("regression", 60, 0.0), s) for s in range(25)])
    assert min(found["score covered"], found["gain covered"]) >= 22 / 25
    assert found["score width"] < 0.65


def test_a_fixed_models_mean_error_has_students_interval():
    errors = np.random.default_rng(0).normal(size=2000)
    expected = stats.ttest_1samp(np.abs(errors), 0).confidence_interval()
    found = score(values(errors, 0 * errors), np.arange(2000), 0).intervals()["mae"]
    assert found == pytest.approx(expected, abs=0.003)


@pytest.mark.parametrize("found", [30, 38, 40])
def test_a_share_has_wilsons_interval_even_when_it_is_perfect(found):
    y, predicted = (np.arange(200) < n for n in (40, found))
    interval = score(classes(y * 1, predicted * 1), np.arange(200), 0).intervals()["recall"]
    assert interval == pytest.approx(stats.binomtest(found, 40).proportion_ci(0.95, "wilson"), 0.02)


def test_disagreement_is_measured_as_least_squares_theory_says():
    """With p of n rows' worth of noise, k-fold loses p / (0.8 n) - p / n of the noise variance."""
    rng, n, p = np.random.default_rng(0), 4000, 200
    X = rng.normal(size=(n, p))
    y, fold = X[:, 0] + rng.normal(size=n), np.arange(n) * 5 // n
    fits = np.array([X @ np.linalg.lstsq(X[fold != k], y[fold != k])[0] for k in range(5)])
    held_out, units = values(y, fits[fold, np.arange(n)]), np.arange(n)
    scored = score(held_out, units, 0, 0.8 * n, fits[:, probe_rows(units), None])
    assert scored.learning["mse"] == pytest.approx(p / (0.8 * n) - p / n, rel=0.25)

    unmeasured, fixed = (score(held_out, units, 0, size).intervals() for size in (0.8 * n, np.inf))
    assert unmeasured["r2"][0] < scored.intervals()["r2"][0] < fixed["r2"][0]
    assert np.ptp(unmeasured["mse"]) == pytest.approx(1.5 * np.ptp(fixed["mse"]), rel=0.01)


def test_a_gain_is_paired():
    rng = np.random.default_rng(0)
    signal, noise = rng.normal(size=(2, 300))
    better, worse = (
        score(values(signal + noise, slope * signal), np.arange(300), 0) for slope in (0.5, 0.45)
    )
    gain = better.gain_over(worse)
    assert gain.is_clear
    assert np.ptp(gain.interval) < np.ptp(better.intervals()["r2"]) / 4
    assert worse.gain_over(better).interval == pytest.approx(-np.array(gain.interval[::-1]))


@pytest.mark.parametrize("task", [Regression(), Classification((0, 1)), Classification((0, 1, 2))])
def test_sets_of_outputs_score_together_as_each_does_alone(task):
    rng, rows, width = np.random.default_rng(0), np.arange(22), task.n_classes or 1
    y = rng.permutation(rows % (task.n_classes or 22))
    sets = rng.random((3, len(rows), width)).round(1)
    each = [HeldOut(task, rows, rows // 10, y, one, task.predicted(one)) for one in sets]
    for name, found in each[0].scores_of(sets).items():
        assert found == pytest.approx([one.performance()[name] for one in each])
