import json
import logging
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from bidsfibe.errors import DataError, InvalidDatasetError, NoMatchError, OutputError
from bidsfibe.extract import scans
from bidsfibe.extract.contract import Extraction, Record
from bidsfibe.extract.tables import read_participant_tables, table_path
from bidsfibe.settings import Settings
from bidsfibe.study.load import load_study
from bidsfibe.workflows.participant import ensure_extracted
from simulations.cases_tables import cat_atlas, freesurfer_subject, rising_profiles, write
from tests.extract.helpers import extract, output_of, run, written

INSULA, TRACT = "desikan_L_insula_thickness", "tracts_L_Corticospinal_fa"


@pytest.fixture
def study(tmp_path):
    for label in ("01", "02"):
        freesurfer_subject(tmp_path / f"derivatives/freesurfer/sub-{label}")
    return tmp_path


def column(bids_dir, name=INSULA, **labels):
    return read_participant_tables(output_of(bids_dir), **labels).values[name].tolist()


def group(bids_dir, **settings):
    return run(bids_dir, level=ensure_extracted, **settings)


def add_profiles(study, *sessions):
    for session in sessions:
        name = f"sub-01/ses-{session}/dwi/sub-01_ses-{session}_profiles.csv"
        write(study / "derivatives/afq" / name, rising_profiles())


def test_only_the_new_and_the_changed_are_extracted_and_nothing_is_lost(study, caplog):
    caplog.set_level(logging.INFO)
    run(study)
    freesurfer_subject(study / "derivatives/freesurfer/sub-02", 3)
    freesurfer_subject(study / "derivatives/freesurfer/sub-03", 4)
    assert group(study) == []
    assert column(study) == [2.5, 3, 4]
    assert "2 extracted, 1 already up to date" in caplog.text
    (aside,) = output_of(study).glob("*/replaced-*/*.tsv")
    assert "thickness\t2.5\t" in aside.read_text("utf-8")
    assert str(aside.parent) in caplog.text


def test_a_deleted_table_is_made_again(study):
    run(study)
    table_path(output_of(study), "01", None).unlink()
    group(study)
    assert column(study) == [2.5, 2.5]


def test_a_participant_who_now_fails_keeps_no_stale_table(study):
    run(study)
    write(study / "derivatives/freesurfer/sub-01/stats/aseg.stats", "")
    assert group(study) == ["01"]
    assert column(study) == [2.5]
    assert len(list(output_of(study).glob("sub-01/replaced-*/*.tsv"))) == 1


def test_saved_tables_serve_without_derivatives(study):
    run(study)
    shutil.rmtree(study / "derivatives/freesurfer")
    assert group(study) == []
    assert column(study) == [2.5, 2.5]


def test_the_group_level_extracts_as_the_participant_level_did(study):
    other = study / "elsewhere"
    chosen = write(study / "filter.json", json.dumps({"t1w": {"run": 2}}))
    for label in ("01", "02"):
        freesurfer_subject(other / f"sub-{label}_run-1", 1)
        freesurfer_subject(other / f"sub-{label}_run-2", 2)
    run(study, derivatives=(other,), bids_filter_file=chosen, participant_label=("01",))
    group(study)
    assert column(study) == [2, 2]


@pytest.fixture
def atlases(study, monkeypatch):
    """Two atlases, and a reader that gives the length of each one's table."""

    def read(given):
        for image in map(type(study), given.settings.atlas):
            if image.stem == "bad":
                yield Extraction("test", None, [], [], refusals={"bad": "wrong space"})
                continue
            size = len(image.with_suffix(".tsv").read_text())
            record = Record(image.stem, "n/a", "x", "volume", size, "mm³")
            yield Extraction("test", None, [record], [image])
        yield Extraction("test", None, [Record("plain", "n/a", "x", "fa", 1, "n/a")], [])

    monkeypatch.setattr(scans, "load_reader", lambda name: read)
    for name in ("a", "b", "bad"):
        write(study / f"{name}.tsv", "1")
    return {name: (str(write(study / f"{name}.nii", name)),) for name in ("a", "b", "bad")}


def test_atlases_add_up_and_changes_to_them_are_noticed(study, atlases):
    run(study, atlas=atlases["a"])
    group(study, atlas=atlases["b"])
    assert not list(output_of(study).glob("*/replaced-*"))
    write(study / "a.tsv", "123")
    freesurfer_subject(study / "derivatives/freesurfer/sub-03")
    group(study)
    assert (column(study, "a_x_volume"), column(study, "b_x_volume")) == ([3] * 3, [1] * 3)


def test_an_atlas_out_of_reach_keeps_its_features(study, atlases):
    run(study, atlas=atlases["a"])
    (study / "a.nii").unlink()
    group(study, atlas=atlases["b"])
    assert column(study, "a_x_volume") == column(study, "b_x_volume") == [1, 1]


def test_an_atlas_that_fails_is_not_remembered(study, atlases):
    run(study, atlas=atlases["a"])
    assert run(study, atlas=atlases["bad"]) == ["01", "02"]
    assert group(study) == []
    assert column(study, "a_x_volume") == [1, 1]


def test_anatomy_that_sessions_share_is_counted_once(study):
    add_profiles(study, "10", "2")
    run(study)
    values = read_participant_tables(output_of(study)).values
    assert list(values.index) == [("sub-01", "ses-2"), ("sub-01", "ses-10"), ("sub-02", "n/a")]
    np.testing.assert_allclose(
        values[[INSULA, TRACT]], [[2.5, 0.55], [np.nan, 0.55], [2.5, np.nan]]
    )
    assert column(study, participant_labels=["01"], session_labels=["10"]) == [2.5]


def test_jobs_for_single_sessions_add_up(study, caplog):
    caplog.set_level(logging.INFO)
    add_profiles(study, "a", "b")
    assert list(extract(study, "01", session_label=("a",))) == [None, "a"]
    assert list(extract(study, "01", session_label=("b",))) == [None, "a", "b"]
    assert "Session a" in (output_of(study) / "sub-01.html").read_text("utf-8")
    extract(study, "01", session_label=("a", "b"))
    assert "0 extracted, 1 already" in caplog.text


def test_two_producers_are_not_mixed(study, caplog):
    freesurfer_subject(study / "derivatives/other/sub-01", 9)
    assert extract(study, "01")[None][INSULA].value == 2.5
    assert "and not freesurfer (other/" in caplog.text
    order = (study / "derivatives/other", study / "derivatives/freesurfer")
    assert extract(study, "01", derivatives=order)[None][INSULA].value == 9


def test_a_feature_comes_from_one_pipeline_in_everybody(study, caplog):
    cortex = cat_atlas("aparc_DK40", ["linsula", "rinsula"], thickness="[9 9]", depth="[1 2]")
    write(study / "derivatives/cat/catROIs_sub-00_T1w.xml", f"<S>{cortex}</S>")
    run(study)
    np.testing.assert_equal(column(study), [np.nan, 2.5, 2.5])
    np.testing.assert_equal(column(study, "desikan_R_insula_depth"), [2, np.nan, np.nan])
    assert "from cat12 in 1 participant (sub-00)" in caplog.text
    notes = " ".join(load_study(Settings(study, output_of(study))).notes)
    assert "2 features from cat12 in 1 participant were taken as missing" in notes
    assert "sub-" not in notes
    [note] = read_participant_tables(output_of(study)).notes
    assert note.topic == "missing"
    assert note.statement.endswith("are from freesurfer.")


def test_eight_jobs_together_into_a_new_folder(tmp_path):
    labels = [str(number) for number in range(8)]
    for label in labels:
        freesurfer_subject(tmp_path / f"sub-{label}")
    with ThreadPoolExecutor(8) as pool:
        failed = list(pool.map(lambda label: run(tmp_path, participant_label=(label,)), labels))
    assert failed == [[]] * 8
    assert column(tmp_path) == [2.5] * 8
    assert not list(output_of(tmp_path).rglob(".partial-*"))


def test_names_stay_text(tmp_path):
    atlas = cat_atlas("a", ["=1+1", "&lt;script&gt;", 'a"\tb'], Vgm="[1;NaN;3]")
    write(tmp_path / "catROI_sub-01.xml", f"<S>{atlas}</S>")
    run(tmp_path)
    output = output_of(tmp_path)
    regions = [feature.region for feature in read_participant_tables(output).features.values()]
    assert regions == [r.region for r in written(output, "01")[None].values()]
    assert regions == ["=1+1", "<script>", "a' b"]
    assert "\t=1+1" not in table_path(output, "01", None).read_text("utf-8")
    assert "&lt;script&gt;" in (output / "sub-01.html").read_text("utf-8")


def test_clear_errors(study):
    with pytest.raises(NoMatchError, match=r"no sub-1\. Did you mean '01'"):
        run(study, participant_label=("1",))
    with pytest.raises(InvalidDatasetError, match="--derivatives"):
        run(write(study / "empty/README", "").parent)
    description = write(study / "dataset_description.json", '{"Name": "Raw"}')
    with pytest.raises(OutputError, match="another dataset"):
        run(study, study)
    assert description.read_text() == '{"Name": "Raw"}'


def test_a_session_that_nobody_has(tmp_path):
    add_profiles(tmp_path, "a")
    with pytest.raises(NoMatchError, match="--session-label"):
        run(tmp_path, session_label=("b",))


def test_a_damaged_or_later_table_is_named(study):
    run(study)
    table = table_path(output_of(study), "01", None)
    table.write_bytes(table.read_bytes()[:-20])
    with pytest.raises(DataError, match=table.name):
        column(study)
    write(table.with_suffix(".json"), '{"FormatVersion": 99, "Producers": {}}')
    with pytest.raises(DataError, match="later bidsfibe"):
        column(study)
