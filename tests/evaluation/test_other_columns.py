"""Unused columns as people write them: dates as text, blank flags, scales, decimal families."""

import numpy as np
import pandas as pd
import pytest

from bidsfibe import Bayes, evaluate

REGIONS = ("entorhinal", "insula", "precuneus", "cuneus", "fusiform", "lingual")
NAMES = [f"{side}_{region}_thickness" for side in ("lh", "rh") for region in REGIONS]


def brains(rng, n=200):
    return pd.DataFrame(rng.normal(2.5, 0.2, (n, len(NAMES))), columns=NAMES)


@pytest.mark.parametrize("spelling", ["dates", "flag"])
def test_a_scanner_change_is_found(spelling):
    rng, later = np.random.default_rng(0), np.arange(200) >= 100
    X, ill = brains(rng) + 0.2 * later[:, None], rng.random(200) < 0.2 + 0.6 * later
    dates = pd.date_range("2015-01-01", periods=200, freq="7D").strftime("%Y-%m-%d")
    column = dates if spelling == "dates" else np.where(later, "yes", None)
    assert evaluate(Bayes(), X.assign(extra=column), ill).verdict["explained_by"] == ["extra"]


def test_a_rating_scale_does_not_explain_its_diagnosis_away():
    rng = np.random.default_rng(1)
    X = brains(rng)
    severity = rng.normal(5 * (2.5 - X[NAMES[0]]), 0.7)
    run = evaluate(
        Bayes(), X.assign(extra=(8 + 2 * severity).round(1)), rng.normal(severity, 0.4) > 0
    )
    assert run.verdict["outcome"] == "predicts"


def test_families_may_have_decimal_numbers():
    rng, family = np.random.default_rng(2), np.arange(200) // 2
    X = brains(rng).iloc[family].reset_index(drop=True) + rng.normal(0, 0.2, (200, len(NAMES)))
    run = evaluate(Bayes(), X.assign(extra=100 + family / 10), rng.normal(size=100)[family])
    assert (run.predictions.groupby(family)["fold"].nunique() == 1).all()


def test_a_model_refuses_its_main_measure_mostly_blank_and_warns_of_a_shift():
    rng = np.random.default_rng(3)
    X = brains(rng)
    model = evaluate(Bayes(), X, rng.normal(10 * X[NAMES[0]])).model
    new = brains(rng)
    with pytest.warns(UserWarning, match="A typical measure lies 1.[4-6] standard"):
        model.predict(new + 0.3)
    new.iloc[20:, 0] = np.nan
    with pytest.raises(ValueError, match="no value in most scans"):
        model.predict(new)


def test_an_event_may_come_in_the_year_of_entry():
    rng = np.random.default_rng(4)
    entry, event = rng.integers(60, 65, 200), rng.random(200) < 0.6
    run = evaluate(Bayes(), brains(rng), entry + rng.integers(0, 9, 200), event=event, entry=entry)
    assert run.predictions["event"].sum() == event.sum()
