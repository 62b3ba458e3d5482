import io
import re
import zipfile

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from bidsfibe.errors import DataError
from bidsfibe.study.load import load_study
from bidsfibe.tables import read
from bidsfibe.tables.read import read_sheets
from tests.study import studies
from tests.study.studies import N, features, people, question

CODEBOOK = pd.DataFrame({"variable": ["age", "sex"], "meaning": ["in years", "at birth"]})


def workbook(change=lambda book: None, **sheets):
    book, content = Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, table in sheets.items():
        sheet = book.create_sheet(name)
        for row in [list(table), *table.astype(object).to_numpy().tolist()]:
            sheet.append(row)
    change(book)
    book.save(content)
    return content.getvalue()


def rewritten(content, edit, **more):
    """Edit the XML of the sheets, and add members to xl/."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(result, "w") as copy:
        members = {name: source.read(name) for name in source.namelist()}
        for name, xml in (members | {f"xl/{name}.xml": xml for name, xml in more.items()}).items():
            copy.writestr(name, edit(xml) if "worksheets/" in name else xml)
    return result.getvalue()


def test_outcomes_come_from_any_visible_sheet(tmp_path):
    def hide(book):
        book["old"].sheet_state = "hidden"

    scores = features(names=[]).assign(score=range(N))
    old = people().assign(age=range(N))
    book = workbook(hide, old=old, codebook=CODEBOOK, people=people(), scores=scores)
    found = question(tmp_path, phenotype=[book], confounds=("score",))
    assert found.y.tolist() == people()["age"].tolist()
    assert found.confounds["score"].tolist() == list(range(N))


def test_sheets_that_disagree_need_a_choice(tmp_path):
    book = workbook(first=people(), later=people().assign(age=range(N)))
    with pytest.raises(DataError, match=r"two values.*/first.*/later"):
        question(tmp_path, phenotype=[book])
    assert question(tmp_path, phenotype=[book], target="later:age").y.tolist() == list(range(N))


def test_people_on_a_second_sheet_are_neither_lost_nor_slipped_in(tmp_path):
    with pytest.raises(DataError, match="sheets 'main' and 'more'"):
        question(tmp_path, phenotype=[workbook(main=people()[:25], more=people()[25:])])
    with pytest.raises(DataError, match="sheets 'main' and 'more'"):
        question(tmp_path, [workbook(main=features()[:25], more=features()[25:])])


def test_features_come_from_the_sheets_that_name_regions(tmp_path):
    left, right = features(names=["lh_insula_area"]), features(seed=1, names=["rh_insula_area"])
    book = workbook(codebook=CODEBOOK, lh=left, rh=right, scores=features(names=["mmse"]))
    study = load_study(studies.settings(tmp_path, [book]))
    pd.testing.assert_frame_equal(study.table(), left.merge(right))
    assert "No features were taken from 2 sheets" in study.notes[0]


def test_a_merged_cell_holds_for_each_of_its_rows(tmp_path):
    def merge(book):
        book["s"].merge_cells("D2:D13")
        book["s"].merge_cells("D14:D31")

    groups = ["ALS"] * 12 + ["HC"] * 18
    book = workbook(merge, s=people(group=groups))
    assert question(tmp_path, phenotype=[book], target="group").y.tolist() == groups


def test_a_formula_needs_its_result(tmp_path):
    book = workbook(s=people(score=[*range(N - 1), "=40+5"]))
    with pytest.raises(DataError, match="formulas without their results"):
        question(tmp_path, phenotype=[book], target="score")
    saved = rewritten(book, lambda xml: re.sub(rb"</f><v ?/>|</f><v></v>", b"</f><v>45</v>", xml))
    assert question(tmp_path, phenotype=[saved], target="score").y.iloc[-1] == 45


def test_workbooks_past_a_limit_are_refused(tmp_path, monkeypatch):
    def refused(content, message):
        with pytest.raises(DataError, match=message):
            read_sheets(studies.save(tmp_path / "t.xlsx", content))

    book = workbook(s=people())
    entity = b'<!DOCTYPE w [<!ENTITY e "1">]>'
    refused(rewritten(book, lambda xml: entity + xml), "XML entities")
    refused(workbook(lambda book: book["s"].cell(2**20, 2**14, "far"), s=people()), "Cell limit")
    monkeypatch.setattr(read, "MAX_UNPACKED", 100_000)
    refused(rewritten(book, lambda xml: xml + b" " * 100_000), "when unpacked")
    repeats = b'<c t="s"><v>0</v></c>' * 200
    long = b"<sst><si><t>" + b"x" * 1000 + b"</t></si></sst>"
    refused(rewritten(book, lambda xml: xml + repeats, sharedStrings=long), "when unpacked")


@settings(max_examples=20, derandomize=True, deadline=None)
@given(
    st.lists(
        st.integers(-(10**12), 10**12).map(lambda n: n / 8) | st.text("a<&é'1", min_size=1),
        min_size=1,
        max_size=5,
    )
)
def test_cells_come_back_as_they_were_written(tmp_path_factory, cells):
    table = pd.DataFrame({"id": studies.ids(len(cells)), "x": pd.Series(cells, dtype=object)})
    (sheet,) = read_sheets(studies.save(tmp_path_factory.getbasetemp() / "t", workbook(s=table)))
    assert [type(cell)(text) for cell, text in zip(cells, sheet.text(1), strict=True)] == cells


BOOK = workbook(lambda book: book["s"].merge_cells("B2:B3"), s=people(3))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.integers(0, 10_000), st.sampled_from([*b'<>"/09AZ\x00\xff']), st.booleans())
def test_a_damaged_workbook_is_read_or_explained(tmp_path_factory, place, byte, in_xml):
    def damage(content):
        at = place % len(content)
        return content[:at] + bytes([byte]) + content[at + 1 :]

    content = rewritten(BOOK, damage) if in_xml else damage(BOOK)
    try:
        (sheet,) = read_sheets(studies.save(tmp_path_factory.getbasetemp() / "bad", content))
    except DataError as error:
        assert "bad" in str(error)
    else:
        assert len(sheet.lines) <= 4


@pytest.mark.parametrize(
    "notes",
    [
        {"item": ["version", "scanners"], "value": [2, 3]},
        {"participant_id": ["unit"], "a": ["mm"], "b": ["mm"], "c": ["mL"]},
    ],
)
def test_a_sheet_of_notes_gives_no_features(tmp_path, notes):
    book = workbook(notes=pd.DataFrame(notes), data=features())
    pd.testing.assert_frame_equal(question(tmp_path, [book]).X, features().iloc[:, 1:])


def test_numbered_notes_do_not_stop_the_join(tmp_path):
    notes = pd.DataFrame({"item": range(1, N + 1), "page": range(N, 0, -1)})
    found = question(tmp_path, phenotype=[workbook(people=people(), notes=notes)])
    assert found.y.tolist() == people()["age"].tolist()
