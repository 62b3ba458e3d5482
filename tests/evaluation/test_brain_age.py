"""The gap's trend, and small versions of benchmarks/brain_age.py."""

import msgspec
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bidsfibe import FIBE
from bidsfibe.evaluation.summaries.brain_age import compare_gaps
from bidsfibe.tasks.base import GapTrend, HeldOut
from bidsfibe.tasks.regression import Regression
from simulations.brain_age import DESIGNS, false_findings
from tests.evaluation.helpers import evaluate


def trend_of(predicted, age, site=None):
    rows = np.arange(len(age))
    held_out = HeldOut(Regression(), rows, 0 * rows, age, predicted[:, None], predicted)
    return GapTrend.fit(held_out, site)


def test_a_stored_line_gives_the_gaps_that_it_gave():
    trend = msgspec.convert({"intercept": 20.0, "slope": -0.5}, GapTrend)
    gap = trend.gap(np.array([40.0, 50.0]), np.array([30.0, 70.0]), np.array(["A", "B"]))
    assert gap.tolist() == [5, -5]


def test_gaps_average_zero_at_each_site_and_age():
    rng, site = np.random.default_rng(0), np.resize(["A", "B", "B"], 3000)
    age = rng.uniform(20, 60, 3000) + 25 * (site == "B")
    predicted = 30 + (age - 20) ** 2 / 150 + 12 * (site == "B") + rng.normal(size=3000)
    trend = trend_of(predicted, age, site)
    gap = pd.Series(trend.gap(predicted, age, site))
    assert gap.groupby(site).mean().tolist() == pytest.approx([0, 0], abs=1e-9)
    assert gap.groupby([site, age // 10]).mean().abs().max() < 0.5
    assert trend.sites == pytest.approx({"A": -8, "B": 4}, abs=0.2)
    unmet = trend.gap(predicted, age, np.full(3000, "C"))
    assert unmet == pytest.approx(trend.gap(predicted, age)) and abs(unmet.mean()) < 1e-9


def test_the_trend_goes_straight_on_beyond_the_training_ages():
    age = np.random.default_rng(0).uniform(20, 60, 200)
    trend = trend_of(age**3 / 3600, age)
    slopes = -np.diff(trend.gap(np.zeros(5), np.arange(60.0, 110, 10))) / 10
    assert np.ptp(slopes) < 1e-9 and 2 < slopes[0] < 3  # the curve's own slope at 60 is 3
    assert trend_of(age[:30] ** 3, age[:30]).knots == []


def test_patients_who_age_along_the_controls_curve_have_no_gap():
    rng, ill = np.random.default_rng(0), np.arange(300) >= 200
    age = np.where(ill, rng.uniform(40, 60, 300), rng.uniform(20, 85, 300))
    X = rng.normal(size=(300, 12)) - ((age[:, None] - 20) / 40) ** 2
    run = evaluate(FIBE(cv=2), X, age, train_on=~ill, contrast=ill)
    [contrast] = run.contrasts
    assert contrast["interval"][0] < 0 < contrast["interval"][1]
    assert abs(run.predictions["gap"][ill].mean()) < 2


def test_few_studies_have_a_false_contrast_among_groups_and_methods():
    design = DESIGNS["curve, 5 sites, 4 groups, 3 methods"]
    corrected, uncorrected = np.mean([false_findings(design, seed) for seed in range(60)], axis=0)
    assert corrected <= 0.1 < 0.2 < uncorrected


def test_the_correction_is_dunnetts_and_its_intervals_agree():
    rng, group = np.random.default_rng(0), np.arange(2000) % 5
    gap, age = rng.normal(size=2000) + 0.06 * group, np.ones((2000, 1))
    given = pd.Series(group).astype(str), age, np.arange(2000), "0"
    [found] = compare_gaps([gap], *given)
    expected = stats.dunnett(*(gap[group == at] for at in range(1, 5)), control=gap[group == 0])
    assert [one.p_value for one in found] == pytest.approx(expected.pvalue, abs=0.02)
    intervals = np.transpose(expected.confidence_interval())
    assert np.array([one.interval for one in found]) == pytest.approx(intervals, abs=0.01)
    assert [one.p_value <= 0.05 for one in found] == [one.interval[0] > 0 for one in found]
    # A second method that repeats the first costs nothing.
    twice, _ = compare_gaps([gap, gap], *given)
    assert [one.p_value for one in twice] == pytest.approx(expected.pvalue, abs=0.02)


def test_a_confounds_unit_does_not_change_a_contrast():
    rng, ill = np.random.default_rng(0), np.arange(200) % 2
    age, head, noise = rng.normal(size=(3, 200))
    age += ill
    small, large = (
        compare_gaps([age + noise], pd.Series(ill), np.c_[age, one], np.arange(200), 0)[0][0]
        for one in (head, 1.5e6 + 1.5e5 * head)
    )
    assert large.interval == pytest.approx(small.interval) and small.p_value > 0.05
