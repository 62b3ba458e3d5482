"""Saved tables serve only the dataset that they were extracted from, as it is now."""

import json
import shutil

import numpy as np
import pytest

from bidsfibe.errors import DataError, OutputError
from bidsfibe.extract.contract import Extraction, Record
from bidsfibe.extract.tables import format_table, read_participant_tables, table_path
from bidsfibe.workflows.participant import ensure_extracted
from simulations.cases_tables import freesurfer_subject, write
from tests.extract.helpers import run

INSULA = "desikan_L_insula_thickness"


def dataset(folder, seed, people=2, name=None):
    """List 24 people, of whom the first have a cortex as thick as the seed."""
    ages = np.random.default_rng(seed).integers(20, 80, 24)
    rows = "".join(f"sub-{number:02}\t{age}\n" for number, age in enumerate(ages, 1))
    write(folder / "participants.tsv", f"participant_id\tage\n{rows}")
    if name:
        write(folder / "dataset_description.json", json.dumps({"Name": name}))
    for number in range(1, people + 1):
        freesurfer_subject(folder / f"derivatives/freesurfer/sub-{number:02}", seed)
    return folder


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def first(tmp_path, out):
    folder = dataset(tmp_path / "first", 1)
    run(folder, out, derivatives=(folder / "derivatives/freesurfer",))
    return folder


def thickness(bids_dir, out, **settings):
    assert run(bids_dir, out, level=ensure_extracted, **settings) == []
    return read_participant_tables(out).values[INSULA].tolist()


def as_version_0_2_0(out):
    for path in out.glob("*/.extraction.json"):
        state = json.loads(path.read_bytes())
        del state["dataset"]
        path.write_text(json.dumps(state))


@pytest.mark.parametrize("old", [False, True])
def test_another_dataset_uses_its_own_derivatives(first, out, tmp_path, old):
    if old:
        as_version_0_2_0(out)
    assert thickness(dataset(tmp_path / "second", 2), out) == [2, 2]


@pytest.mark.parametrize("people", [0, 1])
@pytest.mark.parametrize("same_place", [False, True])  # as when both are mounted at /data
def test_tables_that_another_dataset_cannot_replace_stop_it(first, out, people, same_place):
    shutil.rmtree(first)
    second = dataset(first if same_place else first.with_name("second"), 2, people)
    for tables in ((), (second / "participants.tsv",)):
        with pytest.raises(OutputError, match=r"sub-02 from another dataset"):
            thickness(second, out, features_table=tables)
    assert read_participant_tables(out).values[INSULA].tolist() == [1, 1]


def test_a_study_with_other_columns_is_another(first, out):
    shutil.rmtree(first / "derivatives")
    table = first / "participants.tsv"
    write(table, table.read_text().replace("age", "score"))
    with pytest.raises(OutputError, match="another dataset"):
        thickness(first, out)


def test_a_withdrawal_from_table_and_derivatives_leaves_the_same_study(first, out):
    header, _, *rows = (first / "participants.tsv").read_text().splitlines()
    write(first / "participants.tsv", "\n".join([header, *rows, ""]))
    shutil.rmtree(first / "derivatives/freesurfer/sub-01")
    assert thickness(first, out) == [1]


def test_without_a_shared_table_names_tell_datasets_apart(tmp_path, out):
    run(dataset(tmp_path / "data", 1, name="One"), out)
    shutil.rmtree(tmp_path / "data")
    write(tmp_path / "data/dataset_description.json", '{"Name": "Two"}')
    with pytest.raises(OutputError, match=r"another dataset, One.* delete .*description\.json"):
        thickness(tmp_path / "data", out)
    (out / "dataset_description.json").unlink()
    assert thickness(tmp_path / "data", out) == thickness(tmp_path / "data", out) == [1, 1]


@pytest.mark.parametrize("old", [False, True])
def test_an_edited_copy_of_the_study_without_derivatives_is_the_same(first, out, tmp_path, old):
    if old:
        as_version_0_2_0(out)
    header, _, *rows = (first / "participants.tsv").read_text().splitlines()
    lines = [f"{header}\tscore", *(f"{row}\t1" for row in ("sub-01\t19", *rows, "sub-99\t30"))]
    write(tmp_path / "node/participants.tsv", "\n".join(lines) + "\n")
    shutil.rmtree(first / "derivatives")
    assert thickness(tmp_path / "node", out) == [1, 1]


@pytest.mark.parametrize("removed", ["sub-02", "sub-02/stats"])
def test_someone_removed_from_the_derivatives_is_left_out_and_listed(first, out, removed, caplog):
    shutil.rmtree(first / "derivatives/freesurfer" / removed)
    assert thickness(first, out) == thickness(first, out) == [1]
    assert "Left out sub-02" in caplog.text
    tables = read_participant_tables(out)
    assert tables.left_out == ("sub-02",)
    assert "Left out 1 participant" in tables.notes[0]
    assert len(list(out.glob("sub-02/replaced-*/*.tsv"))) == 1
    freesurfer_subject(first / "derivatives/freesurfer/sub-02", 3)
    assert thickness(first, out) == [1, 3]


def test_nipoppys_root_and_its_bids_folder_are_one_dataset(tmp_path, out):
    root = dataset(tmp_path / "study", 1)
    write(root / "manifest.tsv", "participant_id\n01\n02\n")
    (root / "bids").mkdir()
    (root / "participants.tsv").rename(root / "bids/participants.tsv")
    run(root / "bids", out)
    shutil.rmtree(root / "derivatives")
    assert thickness(root, out) == [1, 1]


def drop(paths):
    for path in list(paths):
        path.unlink()
        path.symlink_to(f"../../.git/annex/objects/{path.name}")


def test_files_that_datalad_has_not_fetched_are_named(tmp_path, out, caplog):
    study = dataset(tmp_path / "study", 1, people=4)
    drop(study.glob("*/*/sub-02/stats/*"))
    drop(study.glob("*/*/sub-03/stats/aseg.stats"))
    write(study / "derivatives/freesurfer/sub-04/stats/aseg.stats", "/annex/objects/MD5E-s1--0\n")
    assert run(study, out) == ["02", "04"]
    assert "sub-02/stats/aseg.stats is a link or pointer" in caplog.text
    assert "Likewise sub-04" in caplog.text
    assert "sub-03: Not read, since DataLad has not fetched them: aseg.stats" in caplog.text


def test_with_nothing_fetched_the_group_level_says_so(tmp_path, out):
    study = dataset(tmp_path / "study", 1)
    drop(study.glob("*/*/*/stats/*"))
    with pytest.raises(DataError, match="has not fetched it"):
        thickness(study, out)


def test_saved_tables_serve_after_datalad_has_dropped_the_files(first, out):
    drop(first.glob("*/*/sub-02/stats/*"))
    assert thickness(first, out) == [1, 1]


def test_values_in_another_unit_are_not_pooled(out):
    for label, unit in (("1", "n/a"), ("2", "mm"), ("3", "mm")):
        found = Extraction("freesurfer", None, [Record("a", "L", "b", "sulc", 1, unit)], [])
        path = write(table_path(out, label, None), format_table([found]))
        write(path.with_suffix(".json"), '{"FormatVersion": 1, "Producers": {}}')
    tables = read_participant_tables(out)
    np.testing.assert_equal(tables.values["a_L_b_sulc"].tolist(), [np.nan, 1, 1])
    assert "with another unit" in tables.notes[0]
