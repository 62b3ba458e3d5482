"""What a release wrote, here of synthetic data, must open in every later one."""

import json
from pathlib import Path
from zipfile import ZipFile

import pandas as pd
import pytest

from bidsfibe import TrainedModel
from bidsfibe.extract.tables import read_participant_tables
from bidsfibe.results.store import StudyResults
from tests.evaluation.helpers import applied

HERE = Path(__file__).parent
# Each kind of file has its own version, so a later folder may hold models alone.
stored = pytest.mark.parametrize(
    "folder", sorted(one.parent for one in HERE.glob("version*/group"))
)


@pytest.mark.parametrize("table", sorted(HERE.glob("version*/sub-*/*_features.tsv")))
def test_participant_tables_open_whole(table):
    written = pd.read_csv(table, sep="\t", index_col="feature")
    read = read_participant_tables(table.parents[1]).values.iloc[0]
    assert read.to_dict() == pytest.approx(written["value"].to_dict(), nan_ok=True)


@stored
def test_results_open(folder):
    [result] = StudyResults.load(folder / "group/main").targets[0].methods
    assert result.verdict.predicts
    assert result.selection["feature"].tolist() == result.selected


@stored
def test_models_predict_as_they_did(folder):
    X = pd.read_csv(folder / "group/main/features.tsv", sep="\t", index_col=0)
    people = pd.read_csv(folder / "people.csv", index_col=0)
    model = TrainedModel.load(folder / "group/main/score/fibe/model")
    expected = pd.read_csv(folder / "expected.csv", index_col=0)
    pd.testing.assert_frame_equal(model.predict(X, people[["age"]], people["site"]), expected)


@pytest.mark.parametrize(
    "folder", sorted(HERE.glob("version*/models/*/")), ids=lambda path: path.name
)
def test_every_kind_of_model_predicts_as_it_did(folder):
    new = pd.read_csv(folder.parent / "new.csv")
    predicted = TrainedModel.load(folder).predict(new, new[["age", "sex"]], new["site"])
    expected = pd.read_csv(folder / "expected.csv")
    pd.testing.assert_frame_equal(predicted[expected.columns], expected, check_dtype=False)


def test_models_still_know_their_training_cohort_and_design():
    folder = HERE / "version2/models"
    new, model = pd.read_csv(folder / "new.csv"), TrainedModel.load(folder / "combat")
    assert applied(model, new, new, new["site"]).in_training.tolist() == [0] * 10 + [1] * 2
    adapted = model.predict(new, new, ["C"] * 12, adapt_on=new["score"].where(new.index < 6))
    pd.testing.assert_frame_equal(adapted, pd.read_csv(folder / "combat/adapted.csv"))
    assert TrainedModel.load(folder / "change").change.is_difference
    assert TrainedModel.load(folder / "classes").threshold == 0.4


@pytest.mark.parametrize("name", ["classes", "survival"])
def test_results_with_sites_and_confounds_open_whole(name, tmp_path):
    folder = HERE / "version1/results-0.3.0" / name
    StudyResults.load(folder).save(tmp_path)
    for path in folder.rglob("*.json"):
        saved_again = json.loads((tmp_path / path.relative_to(folder)).read_text())
        assert_contains(saved_again, json.loads(path.read_text()))
    for path in folder.rglob("*.tsv"):
        old, new = (
            pd.read_csv(one, sep="\t") for one in (path, tmp_path / path.relative_to(folder))
        )
        pd.testing.assert_frame_equal(new[old.columns], old, check_dtype=False)


def assert_contains(new, old):
    """Later releases may add keys, and must keep every old one with its value."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert_contains(new[key], value)
    elif isinstance(old, list):
        for pair in zip(new, old, strict=True):
            assert_contains(*pair)
    else:
        assert new == old


@pytest.mark.parametrize("name", ["forest", "xgboost"])
def test_an_old_model_of_trees_is_saved_again_without_its_librarys_own_layout(name, tmp_path):
    """This is where a change in skops's schema or in scikit-learn's `Tree` shows."""
    new, old = pd.read_csv(HERE / "version1/models/new.csv"), HERE / "version1/models" / name
    TrainedModel.load(old).save(tmp_path)
    schema = ZipFile(tmp_path / "pipeline.skops").read("schema.json").decode()
    assert '"Booster"' not in schema and '"TreeNode"' not in schema
    predicted = TrainedModel.load(tmp_path).predict(new, new[["age", "sex"]], new["site"])
    expected = pd.read_csv(old / "expected.csv")
    pd.testing.assert_frame_equal(predicted[expected.columns], expected, check_dtype=False)
