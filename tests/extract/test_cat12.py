import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bidsfibe.errors import DataError
from bidsfibe.extract.contract import Derivative, File, ReaderInput
from bidsfibe.extract.readers import cat12
from simulations.cases_tables import cat_atlas, cat_report, write
from tests.extract.helpers import extract, run


def test_bids_layout_with_sessions_and_a_head_size_of_zero(tmp_path):
    write(tmp_path / "sub-01/ses-1/anat/cat_sub-01_ses-1_T1w.xml", cat_report(1400))
    write(tmp_path / "sub-01/ses-2/anat/cat_sub-01_ses-2_T1w.xml", cat_report(0))
    write(tmp_path / "sub-01/ses-1/anat/cat_avg_sub-01_ses-1_T1w.xml", cat_report(9))
    sizes = {s: scan["global_tiv_volume"].value for s, scan in extract(tmp_path, "01").items()}
    assert sizes == pytest.approx({"1": 1.4e6, "2": math.nan}, nan_ok=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE S [<!ENTITY a "aa">]><S>&a;</S>', "XML entities"),
        (f"<S>{cat_atlas('a', ['x', 'y'], Vgm='[1]')}</S>", "2 names and 1 of Vgm"),
        ("<S>" + " " * 21 * 2**20 + "</S>", "limit of 20 MB"),
    ],
    ids=["entities", "lengths", "size"],
)
def test_refused_files(tmp_path, caplog, text, message):
    write(tmp_path / "label/catROI_sub-01_T1w.xml", text)
    assert run(tmp_path) == ["01"]
    assert message in caplog.text


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.text("lrbHip 1", max_size=4), st.floats(0, 99)), max_size=8),
    st.sampled_from([";", " ", "; "]),
    st.integers(1, 60),
)
def test_values_stay_in_place_under_distinct_names(tmp_path_factory, rows, separator, cut):
    file = File(tmp_path_factory.getbasetemp(), "catROI_x.xml")
    given = ReaderInput([file], Derivative(file.root, "cat12", None, (file,)), None, None)
    vector = f"[{separator.join(repr(value) for _, value in rows)}]"
    text = f"<S>{cat_atlas('a', [name for name, _ in rows], Vgm=vector)}</S>"
    write(file.path, text)
    (extraction,) = cat12.read(given)
    assert [record.value for record in extraction.records] == [value * 1000 for _, value in rows]
    assert len({record.name for record in extraction.records}) == len(rows)
    write(file.path, text[:-cut])
    with pytest.raises(DataError):
        list(cat12.read(given))


@pytest.mark.realdata
def test_head_size_of_a_real_report(data, tmp_path):
    scan = extract(data / "cat26-ds000114", "01", tmp_path)["test"]
    assert scan["global_tiv_volume"].value == pytest.approx(1165.78e3, abs=5)


@pytest.mark.realdata
def test_real_region_tables(data, tmp_path):
    scan = extract(data / "cat12-ixi-excerpts", "IXI002Guys0828T1", tmp_path)[None]
    assert sum(r.atlas == "lpba40" and r.measure == "volume" for r in scan.values()) == 56
    thickness = [r.value for r in scan.values() if r.atlas == "desikan"]
    assert len(thickness) == 68
    assert scan["desikan_L_bankssts_thickness"].value == pytest.approx(2.43, abs=0.01)
    assert scan["desikan_R_insula_thickness"].value == pytest.approx(3.92, abs=0.01)
    assert 1000 < scan["lpba40_L_Hip_volume"].value < 6000
