import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bidsfibe import files
from bidsfibe.errors import DataError, MissingInputError, NoMatchError, UsageError
from bidsfibe.extract.contract import Extraction, Record
from bidsfibe.extract.tables import format_table, table_path
from bidsfibe.study.joining.ids import Scan, match, parse_scan
from bidsfibe.study.load import load_study
from tests.study import studies
from tests.study.studies import N, features, people, question, save


@pytest.mark.parametrize(
    "spelling", ["{:03d}", "{}", "{}.0", "SUB-{:02d}", "/fs/sub-{:03d}/", "sub_{:03d}", "sub{}"]
)
def test_rows_join_by_id_and_not_by_order(tmp_path, spelling):
    table = people().assign(participant_id=[spelling.format(k) for k in range(1, N + 1)])
    found = question(tmp_path, [features()[::-1]], [table.sample(frac=1, random_state=0)])
    assert found.ids["participant_id"].tolist() == studies.ids()
    assert found.y.tolist() == people()["age"].tolist()
    assert found.X["a"].tolist() == features()["a"].tolist()


def test_ids_join_loosely_only_where_that_is_clear():
    assert match(["007", "7"], ["7", "sub-007"], "t") == {"7": "7", "sub-007": "007"}
    assert match(["sub-UM10050"], ["UM_1_0050"], "t") == {"UM_1_0050": "sub-UM10050"}
    assert match(["1_11"], ["11_1"], "t") == {}
    with pytest.raises(DataError, match="007 and 07"):
        match(["007", "07"], ["7"], "t")


@settings(max_examples=100, derandomize=True, deadline=None)
@given(*[st.sets(st.text("01a_", min_size=1, max_size=3), max_size=6)] * 2)
def test_no_two_people_are_ever_matched_to_one(ours, theirs):
    try:
        pairs = match(sorted(ours), sorted(theirs), "t")
    except DataError:
        return
    assert len(set(pairs.values())) == len(pairs)
    assert all(pairs[text] == text for text in ours & theirs)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    *[st.from_regex(r"[A-Za-z]{0,3}[0-9]{1,4}", fullmatch=True)] * 2,
    st.sampled_from(["sub-{0}_ses-{1}", "/fs/sub-{0}/ses-{1}/", "sub-{0}_ses-{1}.long.sub-{0}"]),
)
def test_an_id_gives_its_participant_and_session(who, when, spelling):
    assert parse_scan(spelling.format(who, when)) == Scan(f"sub-{who}", f"ses-{when}")


def test_a_name_is_a_summary_only_among_numbered_ids(tmp_path):
    names = ["Max", *("x" * (k + 1) for k in range(N - 1))]
    everything = features().merge(people())
    assert len(question(tmp_path, [everything.assign(participant_id=names)], []).y) == N
    everything.loc[N - 1, "participant_id"] = "Max"
    study = load_study(studies.settings(tmp_path, [everything], []))
    assert len(study.ids) == N - 1
    assert study.notes[0].endswith("skipped: 1 row.")


@pytest.mark.parametrize(("label", "statistic"), [("Total", "sum"), ("Mean", "mean"), ("", "sum")])
def test_a_summary_row_with_a_number_for_an_id(tmp_path, label, statistic):
    table = features().assign(participant_id=np.arange(N) + 101.0)
    table.loc[N] = table.agg(statistic)
    table.insert(0, "site", [*["A"] * N, label])
    text = table.to_csv(index=False, float_format="%g")
    study = load_study(studies.settings(tmp_path, [text], []))
    assert study.table()["a"].tolist() == features()["a"].tolist()


def test_redcap_events_are_sessions(tmp_path):
    later = people().assign(age=range(N), redcap_event_name="year_1_arm_1")
    export = pd.concat([people(redcap_event_name="baseline_arm_1"), later])
    export = export.rename(columns={"participant_id": "record_id"})
    found = question(tmp_path, phenotype=[export], session_label=("year1arm1",))
    assert found.y.tolist() == list(range(N))


def test_a_transposed_freesurfer_table(tmp_path):
    table = features(names=["lh_insula_area", "lh_cuneus_area", "eTIV"]).set_index("participant_id")
    found = question(tmp_path, [table.T.to_csv(sep="\t", index_label="lh.aparc.area")])
    np.testing.assert_array_equal(found.X, table.iloc[:, :2])


JSON = st.recursive(
    st.sampled_from([None, 1, "1", "Levels"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["a", "1", "Levels", "bidsfibe", "FormatVersion", "Features", "name"]),
            inner,
        )
    ),
    max_leaves=6,
)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(JSON, st.sampled_from(["Levels", "Features"]))
def test_any_sidecar_is_used_passed_over_or_explained(tmp_path_factory, content, key):
    folder = tmp_path_factory.getbasetemp() / "sidecar"
    entry = {
        "FormatVersion": 1,
        key: [{"name": "a", "atlas": content}] if key == "Features" else content,
    }
    save(folder / "f0.json", json.dumps({"a" if key == "Levels" else "bidsfibe": entry}))
    try:
        assert "b" in question(folder, include=("b",)).X
    except DataError as error:
        assert "f0.json" in str(error)


def test_when_nothing_joins_both_sides_are_shown(tmp_path):
    table = people().assign(participant_id=[f"P{k}" for k in range(N)])
    with pytest.raises(DataError, match=r"P0, P1.*sub-001, sub-002"):
        question(tmp_path, phenotype=[table])


def test_the_id_column_is_found_by_its_values(tmp_path):
    table = people().drop(columns="participant_id")[::-1]
    table.insert(0, "score", range(1, N + 1))
    table["subject"] = range(N, 0, -1)
    assert question(tmp_path, phenotype=[table]).y.tolist() == people()["age"].tolist()

    table["scan_id"] = range(1, N + 1)
    with pytest.raises(UsageError, match="--id-column"):
        question(tmp_path, phenotype=[table])
    settled = question(tmp_path, phenotype=[table], id_column="Subject")
    assert settled.y.tolist() == people()["age"].tolist()
    with pytest.raises(UsageError, match="Did you mean 'subject'"):
        question(tmp_path, phenotype=[table], id_column="subjetc")


def test_row_numbers_are_never_taken_for_ids(tmp_path):
    table = features().rename(columns={"participant_id": "Proband"})[::-1].reset_index(drop=True)
    for text in (table.to_csv(), table.to_csv() + "* see notes,,,,\n"):
        for margin in ("", ","):
            saved = "".join(f"{margin}{line}\n" for line in text.splitlines())
            assert question(tmp_path, [saved]).X["a"].tolist() == features()["a"].tolist()
    numbered = table.assign(Proband=range(N, 0, -1)).to_csv()
    with pytest.raises(DataError, match="first column or 'Proband'"):
        question(tmp_path, [numbered])


def test_repeated_rows_must_agree_but_only_in_the_columns_used(tmp_path):
    twice = pd.concat([people(), people().assign(age=99.5)])
    assert len(question(tmp_path, phenotype=[twice], target="sex").y) == N
    with pytest.raises(DataError, match=r"two values.*sub-001"):
        question(tmp_path, phenotype=[twice])
    with pytest.raises(DataError, match="different values for sub-001"):
        question(tmp_path, [pd.concat([features(), features(seed=1)])])


def test_repeated_headers_must_agree(tmp_path):
    same = pd.concat([features(), features()["a"]], axis=1)
    assert list(question(tmp_path, [same]).X) == ["a", "b", "c"]
    other = pd.concat([features(), features(seed=1)["a"]], axis=1)
    with pytest.raises(DataError, match="columns named 'a'"):
        question(tmp_path, [other])
    assert list(question(tmp_path, [other], exclude=("a",)).X) == ["b", "c"]


def test_tables_stack_and_namesakes_are_told_apart(tmp_path):
    stacked = question(tmp_path, [features()[:12], features()[12:]])
    pd.testing.assert_frame_equal(stacked.X, features().iloc[:, 1:])
    with pytest.raises(DataError, match="A few ids are in both"):
        question(tmp_path, [features()[:13], features(seed=1)[12:]])
    beside = question(tmp_path, [features(names=["a"]), features(seed=1, names=["a"])])
    assert list(beside.X) == ["f0:a", "f1:a"]


def test_freesurfer_tables_share_their_totals(tmp_path):
    def table(header, seed, *names):
        own = features(seed=seed, names=names).rename(columns={"participant_id": header})
        return own.assign(eTIV=features(seed=9)["a"] * 1e6)

    thickness = table("lh.aparc.thickness", 2, "lh_insula_thickness", "lh_MeanThickness_thickness")
    thickness.iloc[0, 1] = 0
    tables = [
        table("Measure:volume", 0, "Left-Amygdala"),
        table("Measure.mean", 1, "Left-Amygdala"),
    ]
    found = question(tmp_path, [*tables, thickness])
    names = ["aseg_L_Amygdala_volume", "aseg_L_Amygdala_intensity", "lh_insula_thickness"]
    assert list(found.X) == names
    assert found.X["lh_insula_thickness"].isna().tolist() == [True] + [False] * (N - 1)
    assert found.features["lh_insula_thickness"].atlas == "desikan"
    assert list(found.covariates) == ["eTIV", "lh_MeanThickness_thickness"]


def two_sessions():
    first, second = features().assign(session_id="ses-1"), features(seed=1).assign(session_id="2")
    return pd.concat([first, second])


def test_sessions_get_their_own_values_and_stay_together(tmp_path):
    save(tmp_path / "participants.tsv", people())
    for number, who in enumerate(studies.ids()):
        rows = f"session_id\tscore\nses-02\t{number + 100}\nses-01\t{number}\n"
        save(tmp_path / who / f"{who}_sessions.tsv", rows)
    found = question(tmp_path, [two_sessions()], [], target="score", confounds=("sex",))
    assert found.ids["session_id"].tolist() == ["ses-1", "ses-2"] * N
    assert found.y[:4].tolist() == [0, 100, 1, 101]
    assert found.groups.tolist() == np.repeat(range(N), 2).tolist()

    with pytest.raises(DataError, match="--session-label"):
        question(tmp_path, phenotype=[], target="score")
    for tables in ([features()], [two_sessions()]):
        later = question(tmp_path, tables, [], target="score", session_label=("2",))
        assert later.y.tolist() == list(range(100, 100 + N))


def test_shared_anatomy_is_counted_once(tmp_path):
    anatomy = features(names=["anatomy"])
    found = question(tmp_path, [anatomy, two_sessions()], target="sex")
    assert found.X["anatomy"].notna().tolist() == [True, False] * N
    copied = pd.concat([anatomy.assign(session="1"), anatomy.assign(session="2")])
    found = question(tmp_path, [copied])
    assert len(found.y) == N
    assert set(found.left_out["reason"]) == {"the same measures as an earlier session"}


def test_participant_labels(tmp_path):
    labels = tuple(f"{k:03d}" for k in range(5, 29))
    found = question(tmp_path, participant_label=labels)
    assert found.y.tolist() == people()["age"][4:28].tolist()
    assert found.left_out.empty
    with pytest.raises(NoMatchError, match="sub-001"):
        question(tmp_path, participant_label=("nobody",))


def test_the_tables_of_a_dataset(tmp_path):
    save(tmp_path / "participants.tsv", people(notes=["12", "oops", "7"] * 10))
    stage = pd.DataFrame({"participant_id": studies.ids(), "stage": [1, 2, 3] * 10, "total": 1})
    save(tmp_path / "phenotype/exam.tsv", stage)
    levels = {"1": "mild", "2": {"Description": "moderate"}, "3": "severe"}
    save(tmp_path / "phenotype/exam.json", json.dumps({"stage": {"Levels": levels}}))
    save(tmp_path / "phenotype/mood.tsv", stage[["participant_id"]].assign(total=range(N)))
    save(tmp_path / "phenotype/broken.tsv", "")

    staged = question(tmp_path, phenotype=[], target="stage")
    assert staged.task == "classification"
    assert "2 is moderate" in " ".join(staged.notes)
    with pytest.raises(DataError, match="FILE:total"):
        question(tmp_path, phenotype=[], target="total")
    assert question(tmp_path, phenotype=[], target="mood:total").y.tolist() == list(range(N))
    with pytest.raises(DataError, match=r"broken\.tsv"):
        question(tmp_path, phenotype=[], target="anxiety")


@pytest.mark.parametrize("given", ["", "bids"])
def test_the_tables_of_a_nipoppy_study(tmp_path, given):
    unprefixed = people().assign(participant_id=range(1, N + 1), visit_id="BL")
    save(tmp_path / "manifest.tsv", unprefixed[["participant_id", "visit_id"]])
    save(tmp_path / "bids/participants.tsv", people()[["participant_id", "sex"]])
    save(tmp_path / "tabular/demographics.tsv", unprefixed.drop(columns="sex"))
    save(tmp_path / "tabular/assessments/moca.tsv", unprefixed.iloc[:, :1].assign(moca=range(N)))
    study = load_study(replace(studies.settings(tmp_path, None, []), bids_dir=tmp_path / given))
    assert study.find("age").numbers.tolist() == people()["age"].tolist()
    assert study.find("moca").numbers.tolist() == list(range(N))
    assert list(study.find("sex").labels) == people()["sex"].tolist()


def extract(folder, atlases=("desikan", "dkt", "destrieux", "aseg", "wmparc")):
    rng = np.random.default_rng(0)
    for row, who in enumerate(studies.ids()):
        records = [
            Record(atlas, "L", f"r{region}", "volume", rng.normal(50 if row == 4 else 9), "mm³")
            for atlas in atlases
            for region in range(2)
        ]
        records.append(Record("global", "n/a", "tiv", "volume", rng.normal(1e6, 1e5), "mm³"))
        path = table_path(folder / "out", who.removeprefix("sub-"), None)
        files.write_text(path, format_table([Extraction("freesurfer", None, records, [])]))
        sidecar = {"FormatVersion": 1, "Producers": {"freesurfer": "6.0" if row < 3 else "7.4"}}
        files.write_json(path.with_suffix(".json"), sidecar)


@pytest.mark.parametrize(
    ("options", "atlases"),
    [
        ({}, {"desikan", "aseg"}),
        ({"atlas": ("aparc.a2009s", "wmparc")}, {"destrieux", "wmparc"}),
        ({"include": ("*_r0_*",)}, {"desikan", "aseg"}),
        ({"include": ("dkt_*",)}, {"dkt"}),
        ({"include": ("*",)}, {"desikan", "aseg"}),
    ],
)
def test_atlases_among_extracted_features(tmp_path, options, atlases):
    extract(tmp_path)
    found = question(tmp_path, [], **options)
    assert {feature.atlas for feature in found.features.values()} == atlases


def test_outliers_and_versions_are_noted_without_ids(tmp_path, caplog):
    extract(tmp_path)
    study = load_study(studies.settings(tmp_path, []))
    notes = " ".join(study.notes)
    assert "in 1 of 30 scans" in notes
    assert "7.4 (27 scans), 6.0 (3 scans)" in notes
    assert "sub-" not in notes
    assert "Outlying scans: sub-005." in caplog.text
    assert len(study.inputs) == N + 1


def test_the_saved_table_gives_the_same_questions(tmp_path):
    extract(tmp_path)
    odd = features(names=["=1+1", "<script>", "../x"]).assign(third=lambda table: table["../x"] / 3)
    told = studies.settings(tmp_path, [odd], confounds=("tiv",))
    study = load_study(told)
    files.write_tsv(tmp_path / "features.tsv", study.table())
    files.write_json(tmp_path / "features.json", study.sidecar())
    again = replace(told, output_dir=tmp_path / "new", features_table=(tmp_path / "features.tsv",))
    first, second = studies.analyses(study, told)[0], studies.analyses(load_study(again), again)[0]
    assert "=1+1" in first.features
    assert first.features == second.features
    pd.testing.assert_frame_equal(first.X, second.X, check_exact=True)
    pd.testing.assert_frame_equal(first.confounds, second.confounds, check_exact=True)


def test_tract_profiles(tmp_path):
    rows = [
        (who, "Left Corticospinal", node, 0.3 + row / 100 + node / 1000)
        for row, who in enumerate(studies.ids())
        for node in range(10)
    ]
    nodes = pd.DataFrame(rows, columns=["subjectID", "tractID", "nodeID", "fa"])
    found = question(tmp_path, [nodes.to_csv(sep=";", decimal=",") + ";Total;;;12\n"])
    assert found.X.shape == (N, 6)
    np.testing.assert_allclose(found.X.iloc[:, 0], 0.3045 + np.arange(N) / 100)


def test_no_features_at_all(tmp_path):
    with pytest.raises(MissingInputError, match="--features-table"):
        question(tmp_path, [])


def test_an_atlas_is_chosen_by_its_image_and_table(tmp_path):
    extract(tmp_path, atlases=("desikan", "mine"))
    atlas = tuple(str(save(tmp_path / name, "")) for name in ("mine.nii.gz", "names.txt"))
    assert list(question(tmp_path, [], atlas=atlas).X) == ["mine_L_r0_volume", "mine_L_r1_volume"]
    with pytest.raises(UsageError, match="Did you mean 'mine'"):
        question(tmp_path, [], atlas=("mnie",))


def test_ids_that_look_like_row_numbers(tmp_path):
    own, ages = features().iloc[:, 1:].to_csv(), people()[["age"]]
    assert question(tmp_path, [own], [ages.to_csv()]).y.tolist() == ages["age"].tolist()
    scores = ages.assign(score=range(N + 4, 4, -1))  # most of which are ids too
    with pytest.raises(UsageError, match="could be the ids"):
        question(tmp_path, [own], [scores.to_csv()])
    named = ages.assign(Proband=range(N))[::-1].reset_index(drop=True)
    assert question(tmp_path, [own], [named.to_csv()]).y.tolist() == ages["age"].tolist()


def test_a_measure_named_like_row_numbers_is_a_feature(tmp_path):
    table = features()
    table.insert(1, "index", range(N))
    table.insert(1, "NO", np.random.default_rng(0).integers(0, 20, N))
    assert list(question(tmp_path, [table]).X) == ["NO", "a", "b", "c"]


def test_many_measures_with_the_same_columns_keep_apart_and_still_merge(tmp_path):
    tables = [features(seed=seed, names=["a"]) for seed in range(5)]
    repeat = tables[3].assign(a=tables[3]["a"] * (1 + 1e-6))
    later = tables[4].copy()
    later.loc[0, "a"] = np.nan
    found = question(tmp_path, [*tables[:4], later, repeat, tables[4], tables[4]])
    np.testing.assert_array_equal(found.X.T, [table["a"] for table in tables])
