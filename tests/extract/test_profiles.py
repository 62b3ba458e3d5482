import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bidsfibe.errors import DataError
from bidsfibe.extract.profiles import is_profile_table, profile_features
from bidsfibe.extract.tables import read_participant_tables
from simulations.cases_tables import qsirecon_table, write
from tests.extract.helpers import extract, run


def nodes(values, subject="a", **columns):
    keys = {"subjectID": subject, "tractID": "Left Arcuate", "nodeID": range(len(values))}
    return pd.DataFrame(keys | {"md": values} | columns)


@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 99), st.integers(1, 20), st.sampled_from([1, 1e3, 1e6]), st.booleans())
def test_means_ignore_order_unit_and_cell_type(seed, per_segment, unit, as_text):
    truth = np.random.default_rng(seed).uniform(5e-4, 1.2e-3, (5, per_segment))
    table = pd.concat([nodes(truth.ravel() * unit), nodes(truth.ravel(), "b")])
    table = table.sample(frac=1, random_state=seed)
    values, features = profile_features(table.astype(str) if as_text else table)
    assert [feature.region for feature in features.values()][:2] == ["Arcuate", "Arcuate_seg1"]
    np.testing.assert_allclose(values, [[truth.mean(), *truth.mean(axis=1)]] * 2)


def test_columns_about_the_person_are_no_features():
    table = nodes([0.7, 0.8], age=54, diagnosis="ALS", **{"Unnamed: 0": [0, 1]})
    assert is_profile_table(table.columns)
    assert {feature.measure for feature in profile_features(table)[1].values()} == {"md"}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.concat([nodes([0.7, 0.8])] * 2), "listed twice for 'a'"),
        (nodes(["0.7", "failed"]), "'md' .* holds 'failed'"),
        (nodes([0.7, 0.8], subject=None), "no subjectID"),
    ],
)
def test_ambiguous_tables_are_refused(table, message):
    with pytest.raises(DataError, match=message):
        profile_features(table)


def test_a_study_table_with_sessions(tmp_path):
    scans = [nodes([0.7, 0.9], "01", sessionID="1"), nodes([0.5, 0.7], "01", sessionID="2")]
    write(tmp_path / "tract_profiles.csv", pd.concat(scans).to_csv())
    found = {s: scan["tracts_L_Arcuate_md"].value for s, scan in extract(tmp_path, "01").items()}
    assert found == pytest.approx({"1": 0.0008, "2": 0.0006})


def test_parcel_rows_that_qsirecon_overwrote_are_left_out(tmp_path, caplog):
    rows = [("node", "scalar", "qsirecon_suffix", "mean")]
    rows += [("A", scalar, "DIPYDKI", 0.5) for scalar in ("fa", "md", "md")]
    qsirecon_table(tmp_path, "01", "DIPYDKI", "seg-X_scalarstats.tsv", rows)
    assert list(extract(tmp_path, "01")[None]) == ["X_A_dki_fa"]
    assert "Left out 'dki_md'" in caplog.text


@pytest.mark.realdata
def test_als_profiles(data):
    table = pd.read_csv(data / "afq-als/nodes.csv")
    values, _ = profile_features(table)
    part = table.query("tractID == 'Left Corticospinal' and 20 <= nodeID < 40")
    expected = part.groupby("subjectID")["md"].mean() / 1000
    np.testing.assert_allclose(values["tracts_L_Corticospinal_seg2_md"], expected)
    assert values.filter(regex="seg._(fa|md)$").shape == (48, 200)


@pytest.mark.realdata
def test_tracula_equals_afq_browsers_conversion_of_it(data, tmp_path):
    source = data / "afq-browser/tracula_data"
    assert run(source, tmp_path, derivatives=(source / "stats",)) == []
    found = read_participant_tables(tmp_path).values
    expected, _ = profile_features(pd.read_csv(source / "nodes.csv"))
    assert found.shape == (3, 18 * 6 * 4)
    np.testing.assert_allclose(found, expected[found.columns], rtol=1e-6)
