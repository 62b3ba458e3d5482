import json

import pytest

from bidsfibe.errors import DataError, InvalidDatasetError, UsageError
from bidsfibe.extract.discovery import find_participants
from bidsfibe.extract.scans import passes, read_filters
from bidsfibe.settings import Settings
from bidsfibe.workflows.participant import ensure_extracted, has_derivatives
from simulations.cases_tables import freesurfer_subject, write
from tests.extract.helpers import run


def roots(bids_dir, **options):
    found = find_participants(Settings(bids_dir, bids_dir / "derivatives/out", **options))
    return {
        label: [location.root.relative_to(bids_dir).as_posix() for location in locations]
        for label, locations in found.items()
    }


@pytest.mark.parametrize(
    "root",
    [
        ".",
        "freesurfer",
        "derivatives/fs",
        "derivatives/a/b",
        "sourcedata/freesurfer",
        "derivatives/fmriprep/sourcedata/freesurfer",
    ],
)
def test_where_derivatives_are_found(tmp_path, root):
    freesurfer_subject(tmp_path / root / "sub-01")
    freesurfer_subject(tmp_path / root / "fsaverage")
    assert roots(tmp_path) == {"01": [root]}


def test_only_the_requested_are_found_and_never_our_own_output(tmp_path):
    for folder in ("a/sub-1", "a/sub-10", "b/sub-1", "out/sub-1", "older/sub-1"):
        freesurfer_subject(tmp_path / "derivatives" / folder)
    ours = json.dumps({"GeneratedBy": [{"Name": "bidsfibe"}]})
    write(tmp_path / "derivatives/older/dataset_description.json", ours)
    assert roots(tmp_path, participant_label=("1",)) == {"1": ["derivatives/a", "derivatives/b"]}
    assert roots(tmp_path, derivatives=(tmp_path / "derivatives/b",)) == {"1": ["derivatives/b"]}


def test_raw_data_and_the_users_own_table_are_no_derivatives(tmp_path):
    for name in ("anat/sub-01_T1w.nii.gz", "anat/sub-01_T2w.nii.gz", "dwi/sub-01_dwi.nii.gz"):
        write(tmp_path / "sub-01" / name, "")
    table = write(tmp_path / "nodes.csv", "subjectID,tractID,nodeID,fa\n01,CST_L,0,0.5\n")
    assert not has_derivatives(Settings(tmp_path, tmp_path / "out", features_table=(table,)))
    assert has_derivatives(Settings(tmp_path, tmp_path / "out"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("nodes.csv", ""),
        ("nodes.csv", "\n"),
        ("nodes.csv", "subjectID,tractID,nodeID,fa\n"),
        ("nodes.csv", "tractID,nodeID,fa\nCST_L,0,0.5\n"),
        ("nodes.csv", "subjectID;tractID;nodeID;fa\n01;CST_L;0;0,5\n"),
        ("stats/fmajor_PP.avg33_mni_bbr.FA.txt", "\n"),
        ("stats/fmajor_PP.avg33_mni_bbr.FA.txt", "NaN 0.31\n0.4 0.5\n"),
    ],
)
def test_a_study_table_without_ids_is_an_error(tmp_path, name, text):
    freesurfer_subject(tmp_path / "derivatives/fs/sub-01")
    table = write(tmp_path / "derivatives/tracts" / name, text)
    with pytest.raises(DataError, match=table.name):
        run(tmp_path, level=ensure_extracted)


def test_nodes_of_another_kind_are_passed_over_and_ids_keep_their_zeros(tmp_path):
    write(tmp_path / "derivatives/graph/nodes.csv", "node,x,y,z\n1,0,0,0\n")
    write(tmp_path / "derivatives/afq/nodes.csv", "subjectID,tractID,nodeID,fa\n01,CST_L,0,0.5\n")
    assert roots(tmp_path) == {"01": ["derivatives/afq"]}


def test_names_that_would_merge_two_people_are_refused(tmp_path):
    freesurfer_subject(tmp_path / "1_11")
    freesurfer_subject(tmp_path / "11_1")
    with pytest.raises(InvalidDatasetError, match="both be sub-111"):
        roots(tmp_path)


@pytest.mark.parametrize(
    ("content", "passed"),
    [
        ({"run": 2}, True),
        ({"param": "md"}, False),
        ({"run": ["01", 3]}, False),
        ({"acq": "absent"}, True),
        ({"dwi": {"run": None}}, False),
        ({"dwi": {"datatype": "dwi", "suffix": "dwi", "run": "*"}}, True),
        ({"t1w": {"run": 1}, "bold": {"run": 1}}, True),
    ],
)
def test_filters(tmp_path, content, passed):
    filters = read_filters(write(tmp_path / "filter.json", json.dumps(content)))
    assert passes("sub-1/dwi/sub-1_run-02_param-fa_dwimap.nii", filters) is passed


@pytest.mark.parametrize(
    ("text", "message"), [("{", "not JSON"), ("[]", "must be like"), ('{"sesion": 1}', "'session'")]
)
def test_bad_filter_files(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        read_filters(write(tmp_path / "filter.json", text))


def test_beside_named_tables_a_loose_one_is_left_alone(tmp_path):
    write(tmp_path / "nodes.csv", "subjectID,tractID,nodeID,fa\n01,CST_L,0,0.5\n")
    assert roots(tmp_path) == {"01": ["."]}
    assert roots(tmp_path, features_table=(tmp_path / "other.csv",)) == {}
