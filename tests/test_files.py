import numpy as np
import pandas as pd
import pytest

from bidsfibe import files


def test_a_table_comes_back_exactly_and_holds_no_formula(tmp_path):
    table = pd.DataFrame(
        {
            "=name": ["=1+1", "'@x", 'a\t"b"', None],
            "kind": pd.Categorical(["-", "+", None, "x"]),
            "rank": pd.array([1, None, -3, 4], dtype="Int64"),
            "value": [0.1 + 0.2, -1e-300, np.nan, 2.0],
        }
    )
    files.write_tsv(tmp_path / "table.tsv", table)
    assert (tmp_path / "table.tsv").read_text().splitlines()[:2] == [
        "'=name\tkind\trank\tvalue",
        "'=1+1\t'-\t1\t0.30000000000000004",
    ]
    read = files.read_tsv(tmp_path / "table.tsv")
    pd.testing.assert_frame_equal(read.astype(table.dtypes), table, check_exact=True)


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf, -0.0, 5e-324])
def test_floats_of_any_size_come_back_exactly(special, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_CELLS_AT_ONCE", 50)
    rng = np.random.default_rng(0)
    values = rng.normal(size=(40, 6)) * 10.0 ** rng.integers(-30, 30, (40, 6))
    values[25, [0, 3, 5]] = special
    files.write_tsv(tmp_path / "table.tsv", pd.DataFrame(values, columns=list("abcdef")))
    read = files.read_tsv(tmp_path / "table.tsv")
    np.testing.assert_array_equal(read.map(float), values)


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    files.write_text(tmp_path / "a", "earlier")
    with pytest.raises(OSError, match="full"), files.atomic(tmp_path / "a") as scratch:
        scratch.write_text("half")
        raise OSError("full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_awkward_names_become_distinct_plain_file_names():
    parts = [files.path_part(name) for name in ("a/b", "a_b", "../x", "..", "<script>", "é")]
    assert len(set(parts)) == 6
    assert all(part[0].isalnum() and "/" not in part for part in parts)
