"""A new cohort is judged by its outcome, by the features that it lacks, and by who is in it."""

import shutil
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score

from bidsfibe import FIBE, Bayes, TrainedModel
from bidsfibe.data.assemble import assemble
from bidsfibe.errors import DataError
from bidsfibe.saved_model.cohort import cohort_results
from bidsfibe.saved_model.recognition import Sketch
from bidsfibe.settings import Question
from bidsfibe.study.sources import FrameColumns
from tests.evaluation.helpers import evaluate
from tests.saved_model.test_apply import run, write_cohort


def people(seed, n=120):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(10, 1, (n, 24))).add_prefix("roi")
    table["sex"], table["weight"] = rng.integers(0, 2, n), rng.normal(170, 35, n)
    mean = 2 * table["roi0"] + 3 * table["sex"] + table["weight"] / 30
    return table.assign(score=rng.normal(mean, 0.7))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    table, folder = people(0), tmp_path_factory.mktemp("model")
    selector = Bayes(keep=["sex", "weight"])
    evaluate(selector, table.drop(columns="score"), table["score"]).model.save(folder)
    return TrainedModel.load(folder)


def judged(model, table, **options):
    question = model.question(Question(**options))
    data = assemble(FrameColumns(table, question), model.target, question, like=model)
    return cohort_results(model, data, None, 0)


def test_a_like_cohort_has_no_fault(model):
    results = judged(model, people(1))
    found = results.diagnosis
    assert results.verdict.headline == "The model predicts score in this cohort."
    assert found.ranks_as_in_training and not found.reversed and found.scale is None
    assert found.shifts == found.rescaled_columns == found.swapped_columns == []


def test_a_shift_is_named_with_the_training_score_and_the_next_step(model):
    table = people(1)
    results = judged(model, table.assign(score=table["score"] + 6))
    assert results.score < -1 and results.diagnosis.shifts == pytest.approx([-6], abs=0.3)
    assert (
        "as well as in training, but its predictions of score are too low" in results.verdict.text
    )
    assert f"made it, it had held-out R² {model.scores['r2'].value:.2f}" in results.verdict.details
    assert "--adapt-on" in results.verdict.details


def test_sites_shifted_in_opposite_ways_are_named(model):
    table = people(1).assign(site=np.resize(["A", "B"], 120))
    errors = (model.predict(table)["predicted"] - table["score"]).groupby(table["site"]).mean()
    table["score"] += np.resize([4, -4], 120)
    results = judged(model, table, site="site")
    assert results.diagnosis.shifts == pytest.approx([errors["A"] - 4, errors["B"] + 4])
    assert (
        "as well as in training, but its predictions of score are shifted by site"
        in results.verdict.text
    )


@pytest.mark.parametrize(
    ("column", "change", "key", "expected", "words"),
    [
        ("score", lambda x: x * 3, "scale", pytest.approx(3, abs=0.3), "another scale"),
        ("score", lambda x: 54 - x, "reversed", True, "wrong way"),
        ("sex", lambda x: 1 - x, "swapped_columns", ["sex"], "codes of 'sex' exchanged"),
        ("weight", lambda x: x / 2.2, "rescaled_columns", ["weight"], "units of 'weight'"),
    ],
)
def test_a_fault_is_named_with_its_cause(model, column, change, key, expected, words):
    table = people(1)
    results = judged(model, table.assign(**{column: change(table[column])}))
    assert getattr(results.diagnosis, key) == expected and words in results.verdict.text


@pytest.mark.parametrize(
    "spoil",
    [
        lambda table, name: table.drop(columns=name),
        lambda table, name: table.assign(**{name: np.nan}),
        lambda table, name: table.assign(**{name: table[name] * 1000}),
        lambda table, name: table.assign(**{name: table[name] + 9}),
    ],
)
def test_a_model_does_without_a_feature_only_if_that_costs_little(model, spoil):
    table = people(1)
    with pytest.warns(UserWarning, match="does without 1 feature.*'roi7'"):
        found = model.predict(spoil(table, "roi7"))
    expected = model.predict(table.assign(roi7=people(0)["roi7"].mean()))
    np.testing.assert_allclose(found, expected)
    with pytest.raises(DataError, match="'roi0'"):
        model.predict(spoil(table, "roi0"))


def test_a_model_adapts_without_a_feature(model):
    table = people(1).drop(columns="roi7")
    with pytest.warns(UserWarning, match="does without"):
        found = model.predict(
            table + np.eye(26)[0] * 2, adapt_on=table["score"].where(table.index < 40)
        )
    assert (found["predicted"] - table["score"]).abs().mean() < 1


def test_one_threshold_decides_class_and_sensitivity_at_sites():
    table = people(2, 200)
    table["site"] = np.resize(["A", "B"], 200)
    table["ill"] = table.pop("score") > np.resize([26, 30], 200)
    old, new = table[:120], table[120:]
    fit = evaluate(FIBE(), old[["roi0", "weight"]], old["ill"], site=old["site"])
    applied = judged(fit.model, new)
    found = [fit.diagnostic["sensitivity"]["value"], applied.diagnostic.sensitivity.value]
    for rows, sensitivity in zip((fit.predictions, applied.predictions), found, strict=True):
        assert np.ptp(rows["threshold"]) > 0.3
        assert (rows["predicted"] == (rows["probability_True"] > rows["threshold"])).all()
        labels = rows[["observed", "predicted"]].astype(bool)
        assert sensitivity == pytest.approx(recall_score(labels["observed"], labels["predicted"]))


def test_shifted_probabilities_are_named():
    old, new = people(0, 200), people(1, 200)
    for table in (old, new):
        table["ill"] = table["score"] > 27
    model = evaluate(FIBE(), old[["roi0", "weight"]], old["ill"]).model
    assert judged(model, new).diagnosis.shifts == []
    results = judged(model, new.assign(roi0=new["roi0"] + 2))
    expected = results.predictions["probability_True"].mean() - new["ill"].mean()
    assert results.diagnosis.shifts == pytest.approx([expected])
    assert "probabilities of ill are too high" in results.verdict.headline


def test_a_shifted_chance_of_the_event_is_named():
    old, new = people(0, 200), people(1, 200)
    for seed, table in enumerate((old, new)):
        table["days"] = np.random.default_rng(seed).exponential(100 * np.exp(10 - table["roi0"]))
        table["died"] = (table.index % 10 > 0).astype(int)
    model = evaluate(FIBE(), old[["roi0", "roi1"]], old["days"], event=old["died"]).model
    assert judged(model, new).diagnosis.shifts == []
    results = judged(model, new.assign(days=new["days"] * 4))
    assert results.diagnosis.shifts[0] > 0.2
    assert "The probability of the event by the horizon is" in results.verdict.details


def test_sums_tell_later_scans_from_namesakes():
    old, columns = people(0).filter(like="roi"), np.arange(24)
    sketch = Sketch.of(old.to_numpy(), old.index, list(old), columns, columns)
    later = 1.1 * old + np.random.default_rng(0).normal(0, 0.3, old.shape)
    assert sketch.matches(later[::-1])
    assert not any(sketch.matches(people(seed)) for seed in range(1, 20))


def test_later_scans_are_not_scored(tmp_path, monkeypatch):
    monkeypatch.setattr("bidsfibe.report.build.write_report", lambda *_: None)
    monkeypatch.setattr("bidsfibe.report.applied.write_applied_report", lambda *_: None)
    rng = np.random.default_rng(0)
    for name in ("old", "all", "few"):
        write_cohort(tmp_path / name, 1, [1])
    ids = pd.read_csv(tmp_path / "old/brain.csv", index_col=0).index
    brain = pd.DataFrame(rng.normal(size=(60, 110)), ids).add_prefix("x")
    later = brain + rng.normal(0, 0.15, brain.shape)
    others = pd.DataFrame(rng.normal(size=(57, 110)), ids[3:] + "b", brain.columns)
    for name, table in {"old": brain, "all": later, "few": pd.concat([later[:3], others])}.items():
        table.to_csv(tmp_path / name / "brain.csv")
        outcomes = pd.DataFrame({"score": rng.normal(table["x0"])}, table.index)
        outcomes.to_csv(tmp_path / name / "people.csv")
    model = run(tmp_path / "old", ["--target", "score", "--cv", 2]) / "score/bayes/model"
    shutil.copytree(model, tmp_path / "copy")

    for name, folder, n_scored in [("all", tmp_path / "copy", 0), ("few", model, 57)]:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.PerformanceWarning)
            applied = run(tmp_path / name, ["--apply", folder])
        table = pd.read_csv(applied / "score/bayes/predictions.tsv", sep="\t")
        assert table["scored"].sum() == n_scored
