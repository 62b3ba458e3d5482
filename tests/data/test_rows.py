"""Who is left out, how change is measured, and which columns are asked about."""

import numpy as np
import pandas as pd
import pytest

from bidsfibe.data.change import FOLLOW_UP, later_waves
from bidsfibe.errors import UsageError
from bidsfibe.notes import statements_by_topic
from bidsfibe.study.columns.declarations import UnsettledError
from tests.study.studies import features, people, question, save

N = 120
RNG = np.random.default_rng(0)
SCORE, LATER = RNG.normal(size=(2, N)).round(3)
YEARS = RNG.uniform(0.5, 6, N).round(2)


def ask(folder, table, brain=None, **options):
    return question(folder, [features(N) if brain is None else brain], [table], "score", **options)


def cautions(data):
    return " ".join(statements_by_topic(data.notes).get("left_out", []))


def visits(**later):
    first = people(N, visit="bl", score=SCORE, again=2 * SCORE, **dict.fromkeys(later, 0))
    return pd.concat([first, first.assign(visit="y2", score=LATER, **later)])


def test_blank_cells_are_counted_apart_and_can_be_kept(tmp_path):
    table = people(N, score=SCORE, exclude=["yes"] * 10 + ["no"] * 40 + [""] * 70)
    data = ask(tmp_path, table, where=("exclude != yes",))
    assert data.left_out["reason"].value_counts().to_dict() == {
        "no value for the condition on 'exclude'": 70,
        "does not meet 'exclude != yes'": 10,
    }
    assert len(ask(tmp_path, table, where=("exclude != yes or blank",)).y) == 110


def test_a_caution_needs_those_left_out_to_differ(tmp_path):
    table = people(N, score=SCORE, motion=SCORE + LATER, luck=LATER)
    assert "in 'score'" in cautions(ask(tmp_path, table, where=("motion < 1",)))
    assert not cautions(ask(tmp_path, table, where=("luck < 1",)))
    assert not cautions(ask(tmp_path, table, where=("score < 1",)))
    assert "without imaging" in cautions(ask(tmp_path, table, features(N)[SCORE < 1]))
    untested = table.assign(score=np.where(LATER < 1, SCORE, np.nan), dx=LATER > 0.8)
    assert "in 'dx'" in cautions(ask(tmp_path, untested))


@pytest.mark.parametrize(("name", "per_year"), [("age_at_visit", 1), ("days_since_bl", 365.25)])
def test_unequal_follow_up_is_a_confound(tmp_path, name, per_year):
    data = ask(tmp_path, visits(**{name: YEARS * per_year}), change=("bl", "y2"))
    np.testing.assert_allclose(data.confounds[FOLLOW_UP], YEARS)
    np.testing.assert_allclose(data.y, LATER - SCORE)
    assert ask(tmp_path, visits(**{name: 2 * per_year}), change=("bl", "y2")).confounds.empty


@pytest.mark.parametrize(
    "option", [{"confounds": ("again",)}, {"keep": ("again",)}, {"contrast": "again"}], ids=str
)
def test_no_option_takes_a_copy_of_the_baseline(tmp_path, option):
    with pytest.raises(UsageError, match="regression to the mean"):
        ask(tmp_path, visits(), change=("bl", "y2"), **option)


@pytest.mark.parametrize("shape", ["{}_W{}", "w{1}.{0}"])
def test_waves_may_be_columns(tmp_path, shape):
    waves = {"score": (SCORE, LATER, LATER + YEARS), "age": (60, 60 + YEARS), "roi": (YEARS, LATER)}
    wide = {
        shape.format(name, wave): values
        for name, own in waves.items()
        for wave, values in enumerate(own, 1)
    }
    table, others = features(N).assign(**wide), people(N).drop(columns="age")
    data = ask(tmp_path, others, table, change=("W1", "W2"))
    np.testing.assert_allclose(data.y, LATER - SCORE)
    np.testing.assert_allclose(data.confounds[FOLLOW_UP], YEARS)
    assert list(data.X) == ["a", "b", "c", shape.format("roi", 1)]
    given = ask(tmp_path, others, table, change=("W1", "W2"), keep=("score",))
    np.testing.assert_allclose(given.y, LATER)
    np.testing.assert_allclose(given.X["score at W1"], SCORE)


def test_numbered_regions_are_no_waves():
    names = ["mmse_1", "mmse_2", "roi_1", "roi_2", "roi_3"]
    assert later_waves(names, "mmse", ["1", "2"]) == {"mmse_1", "mmse_2"}


@pytest.mark.parametrize("name", ["SES", "visit"])
def test_a_trait_is_no_session(tmp_path, name):
    table = people(N, score=SCORE, **{name: np.resize([1, 2, 3, 4], N)})
    assert len(ask(tmp_path, table, features(N).assign(session_id="ses-1")).y) == N


def test_the_session_is_the_column_that_parts_a_persons_rows(tmp_path):
    table = visits()
    table.insert(1, "SES", np.resize([1, 2, 3], 2 * N))
    np.testing.assert_allclose(ask(tmp_path, table, change=("bl", "y2")).y, LATER - SCORE)


def test_a_curve_over_many_whole_numbers_is_a_quantity_and_steps_are_not(tmp_path):
    grade, brain = np.resize(np.arange(6, 22), N), features(N)
    table = people(N, score=SCORE, grade=grade)
    curved = brain.assign(a=brain["a"] - ((grade - 13) / 3) ** 2)
    assert ask(tmp_path, table, curved, confounds=("grade",)).confounds["grade"].dtype == float
    with pytest.raises(UnsettledError, match="Are they categories"):
        ask(tmp_path, table, brain.assign(a=brain["a"] + grade * 7 % 5), confounds=("grade",))


@pytest.mark.parametrize(("other", "n_lines"), [("change", 2), ("roi_change", 21)])
def test_one_cause_is_one_question_and_a_glob_takes_no_other_column(tmp_path, other, n_lines):
    brain = features(N, names=[f"roi{number}" for number in range(20)])
    brain.iloc[:4, 1:] = -1
    table = people(N, score=SCORE, **{other: -1})
    with pytest.raises(UnsettledError) as stop:
        ask(tmp_path, table, brain)
    questions, lines = str(stop.value).split("\n\n")
    assert (questions.count("\n- "), len(lines.splitlines())) == (1, n_lines)
    settled = ask(tmp_path, table, brain, columns=save(tmp_path / "columns.tsv", lines))
    assert len(settled.y) == N - 4
