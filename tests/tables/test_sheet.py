import csv
import io
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bidsfibe.errors import BidsfibeError, DataError, MissingInputError
from bidsfibe.study.columns.variable import read_variable
from bidsfibe.tables import bulk, read
from bidsfibe.tables.cells import SEPARATOR, Sheet
from bidsfibe.tables.read import read_sheets
from tests.study import studies

TABLE = studies.features(names=("Größe µm²", "b", "c"))
TABLE.loc[[3, 4], ["b", "c"]] = np.nan
CLEAN = TABLE.to_csv(index=False)


def workbook(**options):
    content = io.BytesIO()
    TABLE.to_excel(content, index=False, **options)
    return content.getvalue()


SAVED_AS = {
    "tabs": TABLE.to_csv(index=False, sep="\t", na_rep="n/a"),
    "decimal commas": TABLE.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": TABLE.to_csv(index=False, decimal=","),
    "spaces": TABLE.to_csv(index=False, sep=" ", na_rep="NA"),
    "all quoted": TABLE.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "cr": CLEAN.replace("\n", "\r"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "title": f"Volumes of our study\nExported:,2024-01-05,,\n\n{CLEAN}",
    "empty rows": CLEAN.replace("\n", "\n,,,\n\n"),
    "unnamed columns": CLEAN.replace("\n", ",,\n"),
    "stray spaces": CLEAN.replace(",", " , "),
    "row numbers": TABLE.to_csv(),
    "row numbers of R": TABLE.to_csv(sep="\t", index_label=False),
    "units and totals": CLEAN.replace("\n", "\n,mm,mm,mm\n", 1) + "Total,1,2,3\nFrom the lab\n",
    "sep=;": "sep=;\r\n" + TABLE.to_csv(index=False, sep=";", decimal=","),
    "R's write.table": TABLE.to_csv(sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC),
    "a row that groups the columns": f"ID,Volumes,,\n{CLEAN}",
    "captions": CLEAN.replace("\n", "\nunit,(mm),(mm),(mm)\n", 1) + "Legend:,1 = yes,,\n",
    "summaries": CLEAN + "Mittelwert,1,2,3\nStd. Dev.,1,2,3\nMean (SD),1,2,3\n* twice, see notes\n",
    "notes of several lines": TABLE.assign(notes="seen on\nday 1 and\nday 2").to_csv(index=False),
    "decomposed accents": normalize("NFD", CLEAN),
    "invisible marks": CLEAN.replace("\n", "\n\u200b").replace(",", "\xa0,"),
    "repeated rows": CLEAN + CLEAN,
    "xlsx": workbook(),
    "xlsx off the corner": workbook(startrow=2, startcol=1),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, way):
    found = studies.question(tmp_path, [SAVED_AS[way]])
    pd.testing.assert_frame_equal(found.X, TABLE.iloc[:, 1:], check_exact=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("id,a\n", "no rows"),
        ("id,a,b\n1,2,3\n2,3,4\n3,4\n", "Line 4 .* 2 cells"),
        ("id,a,b\n1,2,3\n2,3,4\n\n3,4,5,6\n", "Line 5 .* 4 cells"),
        ("s1,2.5,3.5\ns2,3.5,4.5\n", "header row"),
        ('id,a,note\n1,2,"moved\n2,3,fine\n3,4,fine\n', "quotation mark"),
        ("id,a,b\n1,2,3\n2,3,4\n3;4;5\n", "Line 4 .* 1 cell,"),
        ('"id,a,b"\n"1,2,3"\n', "each row is one cell"),
        (bytes(range(256)), "not a text table"),
        (workbook()[:300], "not a readable xlsx"),
    ],
    ids=range(10),
)
def test_a_broken_table_is_explained(tmp_path, content, message):
    with pytest.raises(DataError, match=message):
        read_sheets(studies.save(tmp_path / "table.csv", content))


def test_a_missing_table_is_named(tmp_path):
    with pytest.raises(MissingInputError, match=r"nowhere\.csv"):
        read_sheets(tmp_path / "nowhere.csv")


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ROWS", "MAX_COLUMNS"])
def test_a_table_past_a_limit_is_refused(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(read, limit, 2)
    with pytest.raises(DataError, match="the limit"):
        read_sheets(studies.save(tmp_path / "table.csv", CLEAN))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.text("−–µ²é€ß水", min_size=1, max_size=2), st.integers(1, 60))
def test_valid_utf_8_is_never_taken_for_another_encoding(tmp_path_factory, sign, n_rows):
    rows = "".join(f"sub-{row},{sign}0.{row}3,{row}\n" for row in range(n_rows))
    path = studies.save(tmp_path_factory.getbasetemp() / "utf.csv", f"id,a,b\n{rows}")
    assert read_sheets(path)[0].text(1)[0] == f"{sign}0.03"


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(*[st.text('a1 ,;"\t', max_size=5)] * 2), min_size=2, max_size=5),
    st.sampled_from(",;\t"),
)
def test_quoted_text_comes_back_as_the_csv_module_wrote_it(tmp_path_factory, cells, delimiter):
    text = io.StringIO()
    rows = [(f"s{row}", *pair) for row, pair in enumerate(cells)]
    writer = csv.writer(text, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([("id", "a", "b"), *rows])
    (found,) = read_sheets(studies.save(tmp_path_factory.getbasetemp() / "q.csv", text.getvalue()))
    assert found.texts([1, 2]) == [[row[column].strip() for row in rows] for column in (1, 2)]


def test_points_that_may_group_thousands_are_not_taken_for_decimals(tmp_path):
    volumes = studies.features(names=[]).assign(v=["987", "1.033", "950"] * 10)
    with pytest.raises(DataError, match="thousands"):
        studies.question(tmp_path, [volumes.to_csv(index=False, sep="\t")])


def test_text_that_first_appears_late_marks_only_its_column(tmp_path, monkeypatch):
    monkeypatch.setattr(bulk, "_BLOCK", 1)
    table = TABLE.astype({"b": object})
    table.loc[25, "b"] = "failed"
    (found,) = read_sheets(studies.save(tmp_path / "t.csv", table))
    values, irregular = bulk.plain_numbers(found, [1, 2, 3])
    assert irregular == [2]
    np.testing.assert_array_equal(values[:, [0, 2]], TABLE.iloc[:, [1, 3]])


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    rows=st.lists(st.tuples(*[st.floats(allow_infinity=False)] * 3), min_size=1, max_size=12),
    dialect=st.sampled_from([(",", "."), ("\t", "."), (";", "."), (";", ",")]),
    gap=st.sampled_from(["", "n/a", "NA", "#N/A"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    end=st.sampled_from(["\n", "\r", "\r\n"]),
)
def test_numbers_come_back_exactly(tmp_path_factory, rows, dialect, gap, encoding, end):
    table = pd.DataFrame([(0.25, 0.5, 0.75), *rows], columns=["é", "b", "c"]).rename_axis("id")
    text = table.to_csv(sep=dialect[0], decimal=dialect[1], na_rep=gap, lineterminator=end)
    path = studies.save(tmp_path_factory.getbasetemp() / "exact.csv", text.encode(encoding))
    (found,) = read_sheets(path)
    assert found.names == ["id", "é", "b", "c"]
    np.testing.assert_array_equal(bulk.plain_numbers(found, [1, 2, 3])[0], table)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 200), st.text('\n\r\t,;" #-+.e1a_/\x1f\xa0é²', max_size=4)))
)
def test_a_damaged_table_is_read_or_explained(tmp_path_factory, edits):
    text = CLEAN
    for place, piece in edits:
        text = text[:place] + piece + text[place + 1 :]
    try:
        found = studies.question(tmp_path_factory.getbasetemp() / "damaged", [text])
    except BidsfibeError as error:
        assert str(error)
    else:
        assert found.ids["participant_id"].is_unique
        assert not np.isinf(found.X.to_numpy()).any()


@settings(max_examples=80, derandomize=True, deadline=None)
@given(
    st.lists(
        st.sampled_from(
            [
                "1",
                "2.5",
                "3,5",
                "1,234",
                "1.234",
                "1,234.5",
                "1.234,5",
                "-1e3",
                "",
                "NA",
                "x",
                "4_5",
            ]
        ),
        min_size=1,
        max_size=6,
    ),
    st.sampled_from(".,"),
)
def test_the_fast_conversion_agrees_with_reading_by_the_cell(cells, decimal):
    sheet = Sheet(Path("t"), ["id", "x"], [f"s{SEPARATOR}{cell}" for cell in cells], decimal)
    values, irregular = bulk.plain_numbers(sheet, [1])
    if not irregular:
        np.testing.assert_array_equal(values[:, 0], read_variable("x", cells, str, decimal).numbers)
