import csv
from pathlib import Path

import pytest

from bidsfibe.atlases.columns import describe_columns
from bidsfibe.errors import DataError
from bidsfibe.features import Feature
from bidsfibe.study.columns.declarations import Declaration
from bidsfibe.study.columns.variable import read_variable
from bidsfibe.study.consortia.columns import codes_among, not_brain_measures, usual_codes
from bidsfibe.study.consortia.conventions import apply_conventions
from bidsfibe.tables.cells import SEPARATOR, Sheet


def sheet(text, name="table.csv"):
    names, *lines = text.split()
    return Sheet(Path(name), names.split(","), [line.replace(",", SEPARATOR) for line in lines])


def cells(table, *names):
    columns = table.texts([table.find(name)[0] for name in names])
    return [",".join(row) for row in zip(*columns, strict=True)]


def test_other_tables_are_left_alone():
    own, scores = sheet("RID,VISCODE,Left-Caudate 1,sc,3"), sheet("eid,21003-2.0 1,60")
    assert apply_conventions([own], [scores]) == ([own], [scores], [])


def test_uk_biobanks_instances_become_sessions():
    scans = sheet(
        """eid,31-0.0,21003-2.0,21003-3.0,25011-2.0,25011-3.0,25012-2.0
        1,0,60,63,7000,6900,7100
        2,1,70,,7500,,7600
        3,1,55,58,NA,8000,
        4,0,,,,,"""
    )
    scans.lines[1] = scans.lines[1].replace(SEPARATOR, SEPARATOR + " ")
    scores = sheet("f.eid,f.20016.0.0,f.20016.2.0 1,5,6", "scores.csv")
    (scans,), (scores,), _ = apply_conventions([scans], [scores])
    keys = "participant_id", "session_id"
    assert cells(scans, *keys, "31-0.0", "21003-2.0", "ukb21003", "ukb25011", "ukb25012") == [
        "1,2,0,60,60,7000,7100",
        "1,3,0,60,63,6900,",
        "2,2,1,70,70,7500,7600",
        "3,3,1,55,58,8000,",
    ]
    assert not scans.find("25011-2.0")
    assert cells(scores, *keys, "f.20016.0.0", "ukb20016") == ["1,2,5,6", "1,3,5,"]


def test_one_instance_keeps_its_names():
    (scans,), _, notes = apply_conventions([sheet("eid,p26500_i3,p26521_i3 1,1,9 2,0,8 3,,")], [])
    assert cells(scans, "participant_id", "session_id", "p26521_i3") == ["1,3,9", "2,3,8"]
    assert "Add p26500_i3 to --confounds" in notes[-1]
    _, _, notes = apply_conventions([sheet("eid,p26500_i3,p26521_i3 1,1,9 2,1.0,8")], [])
    assert "FLAIR" not in notes[-1]


ADNI = """RID,VISCODE,VISCODE2,IMAGEUID,OVERALLQC,TEMPQC,ST26TA,ST56TA,ST29SV,ST10CV
1,v02,scmri,11,Pass,Pass,2.1,2.2,3000,15
2,v02,scmri,21,Fail,Fail,2.1,2.2,3000,15
3,v02,scmri,32,Partial,Fail,2.1,2.2,3000,15
4,v02,scmri,41,Hippocampus+Only,,2.1,2.2,3000,15
5,v11,m12,52,Partial,Fail,2.1,2.2,3000,15
5,v11,m12,51,Pass,Pass,2.5,2.6,3100,16
6,v11,m12,99,,,2.1,2.2,3000,15
6,v11,m12,100,,,2.7,2.8,3200,17"""


@pytest.mark.parametrize("order", [1, -1])
def test_adnis_ratings_and_repeated_scans(order):
    scans = sheet(ADNI)
    scans.lines[:] = [line.replace("+", " ") for line in scans.lines[::order]]
    (scans,), _, notes = apply_conventions([scans], [])
    assert cells(scans, "participant_id", "session_id", "ST26TA", "ST56TA", "ST29SV")[::order] == [
        "1,bl,2.1,2.2,3000",
        "3,bl,,2.2,3000",
        "4,bl,,,3000",
        "5,m12,2.5,2.6,3100",
        "6,m12,2.7,2.8,3200",
    ]
    assert len(notes) == 3


def test_an_ignored_rating_leaves_nobody_out():
    (scans,), _, _ = apply_conventions([sheet(ADNI)], [], lambda name: name.endswith("QC"))
    assert cells(scans, "RID", "ST26TA")[:3] == ["1,2.1", "2,2.1", "3,2.1"]


def test_adnis_screening_stands_in_for_a_missing_baseline():
    scores = sheet("PTID,RID,VISCODE2,DX a,1,sc,CN a,1,bl,MCI b,3,sc,AD b,3,m06,AD")
    _, (scores,), _ = apply_conventions([sheet(ADNI)], [scores])
    assert cells(scores, "participant_id", "session_id") == ["1,sc", "1,bl", "3,bl", "3,m06"]


def test_abcds_recommendations_are_by_visit_and_modality():
    scans = sheet(
        """src_subject_id,eventname,smri_vol_scs_aal,dmdtifp1_1
        A,baseline,555,0.4 A,year2,600,0.5 B,baseline,777,0.6"""
    )
    ratings = sheet(
        """src_subject_id,eventname,imgincl_t1w_include,imgincl_dmri_include
        A,baseline,1,0 A,year2,1,1 B,baseline,0,0"""
    )
    (kept,), _, _ = apply_conventions([scans], [ratings])
    assert cells(kept, *scans.names) == ["A,baseline,555,", "A,year2,600,0.5"]
    (kept,), _, notes = apply_conventions([scans], [])
    assert kept.lines == scans.lines and "imgincl_t1w_include" in notes[0]


@pytest.mark.parametrize("suffix", ["", ".1"])
def test_hcps_second_left_cerebellum_is_the_right(suffix):
    left = "FS_L_Cerebellum_Cort_Vol"
    (scans,), _, _ = apply_conventions([sheet(f"Subject,{left},{left}{suffix} 1,5,6")], [])
    assert cells(scans, left, "FS_R_Cerebellum_Cort_Vol") == ["5,6"]


@pytest.mark.parametrize(
    ("names", "values", "expected"),
    [
        ("RID,VISCODE,MMSCORE", [-4, -1, 20, 30], [-4, -1]),
        ("RID,VISCODE,ADNI_MEM", [-1, -0.3, 0.8], []),
        ("eid,1558-2.0", [-3, -7, 1, 6], [-3]),
        ("eid,25152-2.0", [-1, 0.5], []),
        ("participant_id,ab_p_demo__income__hhold_001", [1, 10, 777, 999], [777, 999]),
        ("src_subject_id,eventname,reaction_time", [400, 555, 700], []),
        ("src_subject_id,eventname,smri_vol_scs_aal", [200, 555], []),
        ("participant_id,score", [-4, 3, 555], []),
    ],
)
def test_missing_codes(names, values, expected):
    table = sheet(names)
    assert codes_among(values, usual_codes(table.names[-1], table)) == expected


def features(names):
    return [one or Feature(name) for name, one in zip(names, describe_columns(names), strict=True)]


def test_other_columns_are_judged_only_beside_their_consortium():
    names = ["p31", "STATUS", "p25026_i2", "lesion_load"]
    assert not_brain_measures(features(names)) == set()
    assert not_brain_measures(features([*names, "p25011_i2"])) == {"p31"}
    assert not_brain_measures(features([*names, "ST29SV"])) == {"STATUS"}


@pytest.mark.realdata
@pytest.mark.parametrize("pattern", ["adni/*51*.csv", "adni/*X6*.csv", "hcp/*.csv", "ukb/*.csv"])
def test_each_column_of_a_real_header_is_a_region_or_no_measure(data, pattern):
    (path,) = (data / "dictionaries").glob(pattern)
    with path.open() as file:
        found = features(next(csv.reader(file)))
    assert not_brain_measures(found) == {one.name for one in found if one.region == "n/a"}


@pytest.mark.parametrize("title", ["Volume of thalamus | Instance 2", "Age...Instance.2"])
def test_uk_biobanks_titles_stop_the_run(title):
    scans = Sheet(Path("export.csv"), ["Participant ID", title], [])
    with pytest.raises(DataError, match="field ids"):
        apply_conventions([scans], [])
    assert apply_conventions([], [scans]) == ([], [scans], [])


def test_answers_in_words_are_missing_as_their_codes_are():
    none = ["Do not know", "Prefer not to answer", "Don't know", "Refused to answer"]
    answers = read_variable("p2443_i2", ["Yes", "No", *none], str)
    assert list(answers.labels.categories) == ["No", "Yes"]
    hours = read_variable("p1160_i2", ["7", "8", *none], str)
    assert hours.stray is None
    assert hours.labels.isna().tolist() == [False] * 2 + [True] * 4
    assert len(read_variable("surgery", ["accepted", "refused"], str).labels.categories) == 2


def test_less_than_one_hour_is_not_minus_ten():
    declared = Declaration(usual_codes=usual_codes("p1070_i2", sheet("eid,p1070_i2")))
    hours = [*map(str, range(13)), "-3"]
    assert not read_variable("p1070_i2", hours, str, declared=declared).doubts
    (doubt,) = read_variable("p1070_i2", [*hours, "-10"], str, declared=declared).doubts
    assert "less than one" in doubt.question


TWO_STRENGTHS = """RID,VISCODE2,IMAGEUID,FIELD_STRENGTH,ST29SV
1,sc,1,1.5T,10 1,m12,2,1.5T,11 1,bl,8,3T,12 1,m12,9,3T,13
2,sc,3,1.5T,20 2,m12,4,1.5T,21"""


@pytest.mark.parametrize(
    ("where", "first"),
    [
        ((), ["1,bl,10", "1,m12,11"]),
        (("FIELD_STRENGTH == 1.5T",), ["1,bl,10", "1,m12,11"]),
        (("FIELD_STRENGTH == 3T", "age > 3"), ["1,bl,12", "1,m12,13"]),
    ],
)
def test_adni_keeps_one_field_strength_or_that_of_where(where, first):
    (scans,), _, notes = apply_conventions([sheet(TWO_STRENGTHS)], [], where=where)
    assert cells(scans, "RID", "session_id", "ST29SV") == [*first, "2,bl,20", "2,m12,21"]
    assert [one.kind for one in notes] == ["adni_repeated_scans"]


def test_mixed_field_strengths_are_counted():
    _, _, notes = apply_conventions([sheet(f"{TWO_STRENGTHS} 3,bl,5,3T,30")], [])
    assert "4 scans at 1.5 T, 1 scan at 3 T." in notes[-1]


def test_adnis_demographics_and_screening_hold_for_later_scans():
    scans = sheet("RID,VISCODE2,ST29SV 1,sc,10 1,m12,11 2,sc,20 2,m12,21")
    people = sheet("RID,VISCODE2,PTEDUCAT,PTAU 1,m48,13,1 1,sc,12,2 2,sc,16,3 2,m12,-4,4", "a.csv")
    genes = sheet("RID,VISCODE2,APGEN1,AGE 1,sc,3,70 2,sc,4,80", "b.csv")
    scores = sheet("RID,VISCODE2,TOTAL13 1,bl,9 2,bl,8", "c.csv")
    _, (people, genes, scores), _ = apply_conventions([scans], [people, genes, scores])
    keys = "participant_id", "session_id"
    assert cells(people, *keys, "PTEDUCAT", "PTAU")[3:] == ["2,m12,16,4", "1,m12,12,"]
    assert cells(genes, *keys, "APGEN1", "AGE")[2:] == ["1,m12,3,", "2,m12,4,"]
    assert cells(scores, *keys, "TOTAL13") == ["1,bl,9", "2,bl,8"]
