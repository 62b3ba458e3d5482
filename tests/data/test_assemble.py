import numpy as np
import pytest

from bidsfibe.errors import DataError, UsageError
from bidsfibe.study.load import load_study
from bidsfibe.workflows.check import assemble_targets
from tests.study import studies
from tests.study.studies import N, features, people, question, questions

AGE = people()["age"]


def test_default_targets_skip_the_unusable(tmp_path):
    table = people(Group="patient", DIAGNOSIS=["ALS", "control"] * 15).rename(
        columns={"age": "Age"}
    )
    told = studies.settings(tmp_path, phenotype=[table])
    study = load_study(told)
    built = [(one.target, one.task, one.positive_class) for one in studies.analyses(study, told)]
    assert built == [
        ("Age", "regression", None),
        ("sex", "classification", "M"),
        ("DIAGNOSIS", "classification", "ALS"),
    ]
    assert "'group' could not be used" in assemble_targets(study, told)[1][0]


def test_a_default_target_may_be_a_confound_instead(tmp_path):
    assert [one.target for one in questions(tmp_path, confounds=("age",))] == ["sex"]


def test_one_table_may_hold_everything(tmp_path):
    table = features().merge(people(scanner=["x", "y"] * 15)).assign(subject_id=range(N))
    built = questions(tmp_path, [table], [])
    assert [list(one.X) for one in built] == [["a", "b", "c"]] * 2
    assert "--clinical" in built[0].dropped["scanner"]


def test_task_and_positive_class(tmp_path):
    table = [people(two=[1, 2, 2] * 10, band=[1, 2, 3] * 10)]
    assert question(tmp_path, None, table, "two").positive_class == "1"
    assert question(tmp_path, None, table, "two", positive_class=("2.0",)).positive_class == "2"
    assert question(tmp_path, None, table, "sex", positive_class=("female",)).positive_class == "F"
    assert question(tmp_path, None, table, "two", task="regression").y.sum() == 50
    assert question(tmp_path, None, table, "band").task == "regression"
    assert set(question(tmp_path, None, table, "band", task="classification").y) == {"1", "2", "3"}


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"target": "aeg"}, UsageError, "Did you mean 'age'"),
        ({"target": "same"}, DataError, "constant"),
        ({"target": "few"}, DataError, r"Too few participants.*10.*no value for .few. \(20\)"),
        ({"target": "rare"}, DataError, "'c' has 2"),
        ({"target": "sex", "folds": 12}, DataError, "at least 12.*'M' has 10"),
        ({"target": "typo"}, DataError, "'4O'.*sub-030"),
        ({"target": "sex", "task": "regression"}, UsageError, "needs numbers"),
        ({"target": "sex", "positive_class": ("X",)}, UsageError, "'F', 'M'"),
        ({"confounds": ("AGE",)}, UsageError, "is the target"),
        ({"confounds": ("months",)}, UsageError, "copy of the target"),
        ({"keep": ("months",)}, UsageError, "copy of the target"),
        ({"keep": ("same",)}, DataError, "constant"),
        ({"confounds": ("tiv",)}, UsageError, "head size"),
        ({"groups": "sex"}, DataError, "2 groups"),
        ({"confounds": ("date",)}, DataError, "neither a number nor a category"),
        ({"include": ("z*",)}, UsageError, "matches no feature"),
        ({"exclude": ("*",)}, DataError, "No candidate"),
    ],
)
def test_a_question_that_cannot_be_asked(tmp_path, options, error, message):
    table = people(
        same=1,
        few=[*range(10), *[None] * 20],
        rare=["a", "b"] * 14 + ["c"] * 2,
        typo=[*range(N - 1), "4O"],
        months=AGE * 12,
        date=[f"2020-01-{day + 1:02d}" for day in range(N)],
    )
    with pytest.raises(error, match=message):
        question(tmp_path, phenotype=[table], **options)


def test_copies_of_the_target_are_no_candidates(tmp_path):
    is_male = (people()["sex"] == "M").astype(int)
    copies = {"months": AGE * 12, "born": 2020 - AGE, "log": np.log(AGE), "decade": AGE // 10}
    copies["patchy"] = AGE.where(AGE.index % 4 > 0)
    strong = {"close": AGE + 3 * features()["a"], "marker": 10 * is_male + features()["b"]}
    table = features().assign(**copies, **strong, tag=2 - is_male)
    coded = people(gender=np.where(is_male, "boy", "girl"))
    age, sex = questions(tmp_path, [table], [coded], clinical=("gender",), include=tuple(table)[1:])
    assert age.dropped == dict.fromkeys(copies, "a copy of the target")
    assert sex.dropped == dict.fromkeys(["tag", "gender"], "a copy of the target")


def test_each_target_has_its_own_rows_and_none_is_a_candidate(tmp_path):
    table = features().assign(
        iq=[-9999, *range(N - 1)], memory=[*features(seed=3)["a"][2:], "", ""]
    )
    iq, memory = questions(tmp_path, [table], [], target=("iq", "memory"))
    assert list(iq.X) == list(memory.X) == ["a", "b", "c"]
    assert iq.left_out["participant_id"].tolist() == ["sub-001"]
    assert memory.left_out["participant_id"].tolist() == ["sub-029", "sub-030"]


def test_useless_columns_are_listed_and_nothing_is_imputed(tmp_path):
    table = features().assign(flat=3, sparse=[1, 2, 3] + [None] * (N - 3))
    table.loc[0, "a"], table.loc[1, "a"] = np.inf, -9999
    found = question(tmp_path, [table])
    assert found.dropped == {"flat": "constant", "sparse": "mostly empty"}
    assert found.X["a"].isna().sum() == 2


def test_everyone_who_is_left_out_has_a_reason(tmp_path):
    table = people(N + 1, site="x", family=range(N + 1), icv=np.linspace(1, 2, N + 1)).astype(
        object
    )
    for row, column in enumerate(["age", "icv", "site", "family"]):
        table.loc[row, column] = None
    measures = features()
    measures.iloc[4, 1:] = np.nan
    found = question(
        tmp_path, [measures], [table], confounds=("tiv",), site="site", groups="family"
    )
    assert found.left_out.set_index("participant_id")["reason"].to_dict() == {
        "sub-001": "no value for 'age'",
        "sub-002": "no value for the confound 'tiv'",
        "sub-003": "no value for the site 'site'",
        "sub-004": "no value for the group 'family'",
        "sub-005": "no value for any candidate",
        "sub-031": "no imaging features",
    }
    assert len(found.y) == len(found.site) == len(found.confounds) == N - 5


def test_clinical_and_kept_variables(tmp_path):
    table = people(hand=["left", "right", "both"] * 10)
    found = question(tmp_path, None, [table], clinical=("hand",), keep=("sex", "b"))
    assert list(found.X) == list(found.features) == ["a", "c", "sex", "b", "hand"]
    assert found.keep == list(found.covariates) == ["sex", "b"]
    assert found.X["hand"].dtype == "category"
    assert found.features["hand"].source == "clinical"


def test_a_participant_in_two_groups_joins_them(tmp_path):
    table = features(2 * N).assign(participant_id=np.repeat(studies.ids(), 2), session=[1, 2] * N)
    table["family"] = [0, 1, *np.repeat(range(1, N), 2)]
    groups = question(tmp_path, [table], target="sex", groups="family").groups
    assert groups[:6].tolist() == [0, 0, 0, 0, 1, 1]
    assert groups.nunique() == N - 1


@pytest.mark.parametrize(
    ("atlas", "note"),
    [("DK", "--include 'desikan_*' does"), ("brainetome", "No column is named like a region")],
)
def test_an_atlas_that_does_nothing_for_own_tables_is_noted(tmp_path, atlas, note):
    told = studies.settings(tmp_path, atlas=(atlas,), target=("age",))
    study = load_study(told)
    assert studies.analyses(study, told)[0].X.shape[1] == 3
    assert note in " ".join(assemble_targets(study, told)[1])


def test_a_head_size_of_zero_is_missing_in_a_phenotype_table_too(tmp_path):
    table = people(ICV=[0, -9999, *(features(seed=4)["a"][2:] * 1e6)])
    found = question(tmp_path, phenotype=[table], confounds=("tiv",))
    assert found.left_out["participant_id"].tolist() == ["sub-001", "sub-002"]
