import math
import shutil

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bidsfibe.atlases.columns import describe_column
from bidsfibe.atlases.regions import DESIKAN
from bidsfibe.errors import DataError
from bidsfibe.extract.freesurfer_files import read_stats
from bidsfibe.extract.tables import read_participant_tables
from bidsfibe.features import feature_name
from bidsfibe.workflows.demo import aseg_stats
from simulations.cases_tables import DKT, freesurfer_subject, surface, write
from tests.extract.helpers import extract, output_of

INSULA = "desikan_L_insula_thickness"


def thickness_by_session(bids_dir):
    return {session: scan[INSULA].value for session, scan in extract(bids_dir, "01").items()}


@pytest.mark.parametrize("marked", [True, False])
def test_longitudinal_results_win_and_the_template_is_no_scan(tmp_path, marked):
    folders = {"sub-01": 1, "sub-01_ses-a": 2, "sub-01_ses-a.long.sub-01": 3, "sub-01_ses-b": 4}
    for name, thickness in folders.items():
        freesurfer_subject(tmp_path / name, thickness)
    if marked:
        write(tmp_path / "sub-01/base-tps", "sub-01_ses-a\n")
    assert thickness_by_session(tmp_path) == {"a": 3, "b": 4}
    versions = read_participant_tables(output_of(tmp_path)).versions.values()
    assert [one["freesurfer"] for one in versions] == ["7.4.1 longitudinal", "7.4.1"]


@pytest.mark.parametrize(
    ("folder", "session"),
    [
        ("sub-01/ses-a", "a"),
        ("sub-01_ses-a-b-c", None),
        ("sub-01_ses-multi-32b3", None),
        ("01", None),
    ],
)
def test_subject_folder_names(tmp_path, folder, session):
    freesurfer_subject(tmp_path / folder)
    assert thickness_by_session(tmp_path) == {session: 2.5}


def test_the_first_run_is_used_and_the_other_named(tmp_path, caplog):
    freesurfer_subject(tmp_path / "sub-01_run-10", 3)
    freesurfer_subject(tmp_path / "sub-01_run-2", 2)
    assert thickness_by_session(tmp_path) == {None: 2}
    assert "_run-10" in caplog.text


def test_a_missing_row_and_a_head_size_of_zero_are_missing(tmp_path):
    freesurfer_subject(tmp_path / "sub-01", head_size=0)
    write(tmp_path / "sub-01/stats/lh.aparc.stats", surface(list(DESIKAN)[:-1]))
    scan = extract(tmp_path, "01")[None]
    assert math.isnan(scan[INSULA].value)
    assert math.isnan(scan["global_tiv_volume"].value)


@pytest.mark.parametrize(("written", "read"), [(1450000, 1450000), (0, math.nan)])
def test_freesurfer_8_has_a_second_head_size_which_may_be_zero(tmp_path, written, read):
    aseg = freesurfer_subject(tmp_path / "sub-01")
    segmented = (
        "# Measure SegmentedTotalIntraCranialVol, sTIV, Segmented Total Intracranial Volume, "
        f"{written:.6f}, mm^3\n# NRows"
    )
    write(aseg, aseg.read_text().replace("7.4.1", "8.0.0").replace("# NRows", segmented))
    scan = extract(tmp_path, "01")[None]
    assert scan["global_tiv_volume"].value == 1.5e6
    assert scan["global_stiv_volume"].value == pytest.approx(read, nan_ok=True)
    [versions] = read_participant_tables(output_of(tmp_path)).versions.values()
    assert versions == {"freesurfer": "8.0.0"}
    column = describe_column("SegmentedTotalIntracranialVol", "Measure:volume")
    assert (column.atlas, column.region) == ("global", "stiv")


@pytest.mark.parametrize("folder", ["sub-01", "01"])
def test_fastsurfers_table_is_found_without_its_link(tmp_path, folder):
    text = aseg_stats({"ctx-lh-insula": 6500}, 1.4e6)
    write(tmp_path / folder / "stats/aseg+DKT.VINN.stats", f"# FastSurfer_version 2.4.2\n{text}")
    assert extract(tmp_path, "01")[None]["dkt_L_insula_volume"].value == 6500
    assert "2.4.2" in (tmp_path / "derivatives/bidsfibe/sub-01.html").read_text("utf-8")


def test_dkt_regions_under_the_desikan_file_name_are_dkt(tmp_path):
    write(tmp_path / "sub-01/stats/lh.aparc.stats", surface(DKT))
    assert {record.atlas for record in extract(tmp_path, "01")[None].values()} == {"dkt", "global"}


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.integers(0, 10**6), min_size=1, max_size=9),
    st.integers(0, 700),
    st.binary(max_size=4),
)
def test_a_cut_file_is_refused_or_gives_the_true_volumes(tmp_path_factory, volumes, cut, junk):
    path = tmp_path_factory.getbasetemp() / "aseg.stats"
    content = aseg_stats({f"r{i}": v for i, v in enumerate(volumes)}, 1.5e6).encode()
    path.write_bytes(content)
    assert read_stats(path).numbers("Volume_mm3") == volumes
    path.write_bytes(content[:cut] + junk)
    try:
        found = read_stats(path).numbers("Volume_mm3")
    except DataError as error:
        assert path.name in str(error)
    else:
        assert found == volumes


def assert_equals_stats2table(scan, table, subject=None):
    frame = pd.read_csv(table, sep="\t", index_col=0)
    row = frame.loc[subject] if subject else frame.iloc[0]
    for column, value in row.items():
        f = describe_column(column, frame.index.name)
        name = feature_name(f.atlas, f.hemisphere, f.region, f.measure)
        if f.atlas == "global" and "a2009s" in table.name:
            continue  # each parcellation has its own totals, and ours are Desikan-Killiany's
        assert scan[name].value == pytest.approx(value, rel=1e-6), name


@pytest.mark.realdata
def test_freesurfer_6_equals_its_own_tables(data, tmp_path):
    derivatives = data / "aomic-piop2/derivatives"
    shutil.copytree(derivatives / "freesurfer/sub-0001/stats", tmp_path / "sub-0001/stats")
    scan = extract(tmp_path, "0001")[None]
    tables = [t for t in (derivatives / "fs_stats").glob("*.tsv") if "measure-mean_" not in t.name]
    assert len(tables) == 18
    for table in tables:
        assert_equals_stats2table(scan, table, "sub-0001")


@pytest.mark.realdata
def test_names_are_the_same_in_freesurfer_6_and_7(data, tmp_path):
    old = extract(data / "fs-samples/brainload", "subject1", tmp_path / "6")[None]
    new = extract(data / "fs7-ds004604", "050", tmp_path / "7")[None]
    regional = [
        {name for name, r in scan.items() if r.atlas != "global" and r.measure != "contrast"}
        for scan in (old, new)
    ]
    assert regional[0] == regional[1]
    assert len(regional[0]) == 2 * 4 * (34 + 31 + 74) + 45 + 70
    assert not any(math.isnan(record.value) for record in new.values())
    assert sum(record.measure == "contrast" for record in new.values()) == 68
