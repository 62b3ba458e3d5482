"""Who is who: scans of one person, families, visits, and the exports of NDA and REDCap."""

import numpy as np
import pandas as pd
import pytest

from bidsfibe.errors import DataError
from bidsfibe.study.columns.declarations import UnsettledError
from bidsfibe.study.load import load_study
from tests.study import studies
from tests.study.studies import N, features, people, save

PERSON, SCAN = np.arange(3 * N) // 3 + 1, np.arange(3 * N) % 3 + 1
AGES = people()["age"].repeat(3).tolist()


def load(folder, tables=None, phenotype=None, **options):
    return load_study(studies.settings(folder, tables, phenotype, **options))


def scans(**ids):
    return pd.DataFrame(ids).join(features(3 * N).drop(columns="participant_id"))


def assert_three_scans_each(study):
    assert study.ids.groupby("participant_id")["session_id"].nunique().tolist() == [3] * N


@pytest.mark.parametrize(
    "pattern",
    [
        "sub-{0:03}_ses-{1}_T1w",
        "sub-{0:03}_run-{1}",
        "/data/sub-{0:03}_ses-a_acq-mprage_run-0{1}_T1w.nii.gz",
        "{0}_MR{1}.long.{0}",
    ],
)
def test_ids_that_name_scans(tmp_path, pattern):
    ids = list(map(pattern.format, PERSON, SCAN))
    by_scan = pd.DataFrame({"participant_id": ids, "score": range(3 * N)})
    study = load(tmp_path, [scans(participant_id=ids)], [people(), by_scan[::-1]])
    assert_three_scans_each(study)
    assert study.find("age").numbers.tolist() == AGES
    assert study.find("score").numbers.tolist() == list(range(3 * N))
    assert not study.without_features


def test_runs_of_a_session_take_that_session_s_values(tmp_path):
    ids = [f"sub-{who:03}_ses-{1 + k // 3}_run-{k}" for who, k in zip(PERSON, SCAN, strict=True)]
    visits = pd.concat([people(session=1, score=10), people(session=2, score=20)])
    study = load(tmp_path, [scans(participant_id=ids)], [visits])
    assert study.find("score").numbers.tolist() == [10, 10, 20] * N
    assert study.ids["session_id"][:3].tolist() == ["ses-1run1", "ses-1run2", "ses-2"]


@pytest.mark.parametrize("where", ["first", "second", "phenotype"])
def test_a_person_column_beside_a_scan_column(tmp_path, where):
    ids = {"scan_id": range(1, 3 * N + 1), "subject_id": PERSON}
    table = scans(**(dict(reversed(ids.items())) if where == "first" else ids))
    by_scan = pd.DataFrame(ids).assign(score=range(3 * N))
    if where == "phenotype":
        table = table.drop(columns="subject_id")
    else:
        by_scan = by_scan.drop(columns="subject_id")
    by_person = people().rename(columns={"participant_id": "subject_id"})
    study = load(tmp_path, [table], [by_scan, by_person])
    assert_three_scans_each(study)
    assert study.find("age").numbers.tolist() == AGES
    assert study.find("score").numbers.tolist() == list(range(3 * N))


def test_a_person_column_can_be_named_or_ignored(tmp_path):
    table = scans(scan_id=range(3 * N), subject_id=PERSON // 2, Proband=PERSON)
    columns = save(tmp_path / "c.csv", "column,role\nscan_id,id\nProband,id\nsubject_id,ignore\n")
    assert_three_scans_each(load(tmp_path, [table], [], columns=columns))
    save(columns, "column,role\nsubject_id,ignore\n")
    assert load(tmp_path, [table], [], columns=columns).ids["participant_id"].nunique() == 3 * N


def test_declared_families(tmp_path):
    pairs = [f"F{row // 2}" for row in range(N - 2)] + ["", "n/a"]
    columns = save(tmp_path / "c.csv", "column,role\nSippe,family\n")
    family = load(tmp_path, phenotype=[people(Sippe=pairs)], columns=columns).family
    assert family.name == "Sippe"
    assert sorted(family.labels.value_counts()) == [1, 1] + [2] * (N // 2 - 1)
    assert load(tmp_path, phenotype=[people(Sippe=range(N))], columns=columns).family is None


@pytest.mark.parametrize(
    ("name", "labels"),
    [("MRN", PERSON + 4 * 10**6), ("patient", ["Ann " + "x" * who for who in PERSON])],
)
def test_names_and_record_numbers_group_scans_but_never_become_ids(tmp_path, name, labels):
    ids = [f"S{row}" for row in range(3 * N)]
    study = load(tmp_path, [scans(participant_id=ids, **{name: labels})], [])
    assert study.ids["participant_id"].tolist() == ids
    assert study.family.labels.value_counts().tolist() == [3] * N


def test_two_id_columns_that_disagree(tmp_path):
    table = people(subject_id=studies.ids()[::-1])
    with pytest.raises(UnsettledError, match="'participant_id' and 'subject_id'"):
        load(tmp_path, phenotype=[table]).find("age")
    settled = load(tmp_path, phenotype=[table], id_column="subject_id")
    assert settled.find("age").numbers.tolist() == table["age"][::-1].tolist()
    assert load(tmp_path, phenotype=[people(subject_id=studies.ids())]).find("age")


@pytest.mark.parametrize("name", ["VISCODE", "eventname", "Welle"])
def test_visit_columns(tmp_path, name):
    ids = {"RID": PERSON, name: ["bl", "m06", "m12"] * N}
    tables = [scans(**ids)], [pd.DataFrame(ids).assign(score=range(3 * N))[::-1]]
    options = {}
    if name == "Welle":
        with pytest.raises(DataError, match="--session-column"):
            load(tmp_path, *tables)
        options = {"session_column": "welle"}
    study = load(tmp_path, *tables, **options)
    assert_three_scans_each(study)
    assert study.find("score").numbers.tolist() == list(range(3 * N))


def test_an_nda_export(tmp_path):
    def export(table):
        about = pd.DataFrame([dict.fromkeys(table, "Described here in words")])
        return pd.concat([about, table]).to_csv(sep="\t", index=False, quoting=1)

    ids = {"collection_id": 7, "smri01_id": range(3 * N)}
    ids |= {"subjectkey": [f"NDAR_INV{who:08}" for who in PERSON], "eventname": SCAN}
    study = load(tmp_path, [export(scans(**ids))], [export(pd.DataFrame(ids).assign(age=AGES))])
    assert_three_scans_each(study)
    assert [one.name for one in study.measures.features if one.source == "table"] == [*"abc"]
    assert study.find("age").numbers.tolist() == AGES
    assert not study.without_features


@pytest.mark.parametrize("first", ["enrolment_arm_1", "baseline_arm_1"])
def test_a_redcap_field_filled_at_enrolment_holds_for_the_person(tmp_path, first):
    events = ["baseline_arm_1", "year_1_arm_1", "year_2_arm_1"]
    table = scans(record_id=PERSON, redcap_event_name=events * N)
    late = people(redcap_event_name=events[2], score=range(N)).drop(columns=["age", "sex"])
    export = pd.concat([people(redcap_event_name=first), late])
    study = load(tmp_path, [table], [export.rename(columns={"participant_id": "nummer"})])
    assert list(study.find("sex").labels) == people()["sex"].repeat(3).tolist()
    assert "one event only" in study.find("sex").notes[0]
    assert study.find("score").labels.notna().tolist() == [False, False, True] * N
    if first == events[0]:
        assert study.find("age").labels.notna().tolist() == [True, False, False] * N


def test_the_rows_of_a_scan_s_forms_are_one(tmp_path):
    forms = pd.concat([features().drop(columns="a"), features()[["participant_id", "a"]]])
    pd.testing.assert_frame_equal(load(tmp_path, [forms]).table(), features(), check_like=True)
