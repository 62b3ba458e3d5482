import numpy as np
import pandas as pd
import pytest
from lifelines import AalenJohansenFitter, KaplanMeierFitter, NelsonAalenFitter
from lifelines.utils import concordance_index
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.duration.hazard_regression import PHReg

from bidsfibe.models.metrics import get_metric
from bidsfibe.models.survival import (
    KaplanMeier,
    concordance,
    expected_events,
    hazard_ratios,
    signed_times,
    times_and_events,
    with_entries,
)


def follow_up(n, n_times, seed=0):
    """Times from 0 with many ties, a third of them censored, and a risk with ties of its own."""
    rng = np.random.default_rng(seed)
    time, event = rng.integers(n_times, size=n) * 1.0, rng.random(n) < 2 / 3
    return time, event, (rng.normal(size=n) - 2 * time / n_times).round(1)


def test_a_time_of_zero_keeps_its_event_through_arithmetic():
    time, event = np.array([0.0, 0.0, -0.0, 2.5, 2.5]), np.array([True, False, True, True, False])
    assert_array_equal(times_and_events(signed_times(time, event) * 1.0 + 0.0), (time, event))


@pytest.mark.parametrize(("n", "n_times"), [(12, 4), (200, 10**6), (900, 2), (900, 40)])
def test_weighted_concordance_equals_lifelines_on_repeated_rows(n, n_times):
    time, event, risk = follow_up(n, n_times)
    weights = np.random.default_rng(1).integers(4, size=(2, n))
    expected = [
        concordance_index(time.repeat(w), -risk.repeat(w), event.repeat(w)) for w in weights
    ]
    assert_allclose(concordance(signed_times(time, event), risk, weights * 0.3), expected)


def test_the_c_index_scores_many_models_and_is_undefined_without_a_pair():
    time, event, risk = follow_up(40, 9)
    metric, expected = get_metric("c_index", "survival"), concordance_index(time, -risk, event)
    outputs = np.stack([risk, -risk, 0 * risk])[..., None]
    assert_allclose(metric.score(signed_times(time, event), outputs), [expected, 1 - expected, 0.5])
    assert np.isnan(metric.score(signed_times(time, time < 0), outputs)).all()


def test_kaplan_meier_and_its_interval_equal_lifelines():
    time, event, _ = follow_up(80, 20)
    fitted = KaplanMeierFitter().fit(time, event)
    expected = pd.concat([fitted.survival_function_, fitted.confidence_interval_], axis=1)
    curve = KaplanMeier.of(signed_times(time, event))
    assert_allclose(curve.at(expected.index.to_numpy()).T, expected, atol=1e-5)


def test_survival_is_unknown_after_the_last_follow_up_unless_nobody_is_left():
    times = np.array([0.5, 1.5, 3.0])
    assert_array_equal(KaplanMeier.of(np.array([1.0, -2.0])).at(times)[0], [1, 0.5, np.nan])
    assert_array_equal(KaplanMeier.of(np.array([1.0, 2.0])).at(times)[0], [1, 0.5, 0])


def test_equal_risks_give_the_nelson_aalen_hazard():
    time, event, _ = follow_up(80, 20)
    fitted = NelsonAalenFitter(nelson_aalen_smoothing=True).fit(time, event)
    own, at_horizon = expected_events(signed_times(time, event), np.zeros(80), until=7.5)
    assert_allclose(own[~event], fitted.cumulative_hazard_at_times(time[~event]))
    assert own.sum() == pytest.approx(event.sum())
    assert at_horizon == pytest.approx(fitted.predict(7.5))


@pytest.mark.parametrize("latest_entry", [0, 2])
def test_the_cumulative_incidence_and_its_interval_equal_lifelines(latest_entry):
    rng = np.random.default_rng(0)
    entry = rng.uniform(0, latest_entry, 200) * (np.arange(200) > 30)
    time, status = entry + rng.exponential(3, 200), rng.integers(3, size=200)
    fitted = AalenJohansenFitter().fit(time, status, 1, entry=entry)
    times = np.sort(time)[20:190]
    y = with_entries(signed_times(time, status == 1), entry, status == 2)
    share, lower, upper = KaplanMeier.of(y).at(times)
    assert_allclose(1 - share, fitted.predict(times))
    error = np.log(np.log(lower) / np.log(upper)) / (2 * 1.96) * share * -np.log(share)
    assert_allclose(error**2, fitted.variance_.loc[times], rtol=1e-6)


@pytest.mark.parametrize("n_times", [15, 10**6])
def test_hazard_ratios_of_groups_equal_statsmodels(n_times):
    time, event, risk = follow_up(300, n_times)
    X, units = np.column_stack([risk > -1.5, risk > 0]) * 1.0, np.arange(300) // 2
    found = np.log(hazard_ratios(signed_times(time, event), X, units))
    fit = PHReg(time, X, event, ties="efron").fit(groups=units)
    assert_allclose(found[0], fit.params, atol=1e-5)
    assert_allclose(found[2] - found[0], 1.96 * fit.bse, rtol=0.1 if n_times == 15 else 0.01)


def test_copied_rows_do_not_narrow_a_hazard_ratio_and_an_infinite_one_is_unknown():
    time, event, risk = follow_up(200, 10**6)
    y, X, units = signed_times(time, event), 1.0 * (risk[:, None] > -1), np.arange(200)
    twice = hazard_ratios(y.repeat(2), X.repeat(2, axis=0), units.repeat(2))
    assert_allclose(twice, hazard_ratios(y, X, units), rtol=0.02)
    assert np.isnan(hazard_ratios(y, 1.0 * event[:, None], units)).all()
