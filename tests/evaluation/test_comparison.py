"""Which measures matter, and how few suffice."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold

from bidsfibe import FIBE, FVS, Bayes
from bidsfibe.errors import UsageError
from bidsfibe.features import Feature
from bidsfibe.report.charts.study import families_chart, size_chart
from bidsfibe.results.store import Results
from bidsfibe.study.candidates import choose_families
from tests.evaluation.helpers import evaluate, unchecked_data

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(90, 8)), columns=[f"{a}{n}" for a in "ab" for n in range(4)])
Y = X[["a0", "a1", "a2", "a3"]] @ [3, 2, 0.4, 0.4] + 0.3 * RNG.normal(size=90)
COMPARE = {"1": "a*", "rest": ["b[01]", "b[23]"]}


@pytest.fixture(scope="module")
def run():
    return evaluate(FVS(model=LinearRegression()), X, Y, compare=COMPARE, folds=KFold(3))


def test_a_family_scores_as_the_lead_model_does_on_its_columns(run):
    both, a, b = (evaluate(Bayes(), X.filter(regex=one), Y, folds=KFold(3)) for one in ".ab")
    table = run.families
    assert table[["family", "n_features"]].to_numpy().tolist() == [["1", 4], ["rest", 4]]
    for row, own, other in zip(table.itertuples(), (a, b), (b, a), strict=True):
        assert row.alone == pytest.approx(own.performance["r2"])
        assert [row.alone_low, row.alone_high] == pytest.approx(own.intervals["r2"], abs=0.01)
        assert row.adds == pytest.approx(both.performance["r2"] - other.performance["r2"])
    assert table["adds_low"][0] > 0.5 and table["adds_low"][1] < 0 < table["adds_high"][1]
    assert both.families.empty and both.by_size.empty


def test_a_size_scores_each_training_sets_first_features(run):
    assert run.by_size["size"].tolist()[:3] == [1, 2, 3]
    for size, score in run.by_size[["size", "score"]].itertuples(index=False):
        predicted = np.empty(len(Y))
        for fold, (train, test) in zip(run.folds, KFold(3).split(X), strict=True):
            own = X[fold["selected"][:size]]
            predicted[test] = LinearRegression().fit(own.iloc[train], Y[train]).predict(own)[test]
        assert score == pytest.approx(1 - np.mean((Y - predicted) ** 2) / np.var(Y), abs=0.02)


def test_the_tables_are_saved_and_drawn(run, tmp_path):
    run.summary.save(tmp_path)
    loaded = Results.load(tmp_path)
    pd.testing.assert_frame_equal(loaded.families, run.families, atol=1e-5)
    pd.testing.assert_frame_equal(loaded.lead.by_size, run.by_size, atol=1e-5)
    assert families_chart(loaded).name == "families"
    sentence = f"The first 2 of FVS's {len(run.selected)} reach 95% of the whole list's score."
    assert size_chart(loaded).caption == sentence


@pytest.mark.parametrize(
    "outcome",
    [{"y": Y > 0}, {"y": np.exp(-Y / 4), "event": np.arange(90) % 5 > 0}],
    ids=["classes", "times"],
)
def test_classes_and_times_have_both_tables(outcome):
    run = evaluate(FIBE(keep=["b0"]), X, compare=["a=a*"], folds=2, **outcome)
    [family] = run.families.itertuples()
    assert family.alone_low > 0.75 and family.adds_low > 0
    assert 0.7 < run.by_size["score"][0] < run.by_size["score"][1]


@pytest.mark.parametrize(
    ("measures", "expected"),
    [
        ("thickness volume dti_fa md", {"grey matter": 2, "diffusion": 2}),
        ("thickness fa t1w", {"grey matter": 1, "diffusion": 1, "T1w": 1}),
        ("thickness thickness area", {"thickness": 2, "surface area": 1}),
        ("rd fa fa fa md md ad mk", {"FA": 3, "MD": 2, "other": 3}),
        ("fa fa", {}),
    ],
)
def test_the_default_families(measures, expected):
    features = {n: Feature(n, measure=m) for n, m in zip(X, measures.split(), strict=False)}
    data = replace(unchecked_data(X[list(features)], Y), features=features)
    assert {name: len(own) for name, own in choose_families(data, ()).items()} == expected


@pytest.mark.parametrize(
    ("entry", "message"), [("a*", "NAME=GLOB"), ("c=c*", "matches no"), ("all=*", "leaves none")]
)
def test_a_wrong_family_is_refused(entry, message):
    with pytest.raises(UsageError, match=message):
        evaluate(Bayes(), X, Y, compare=entry)
