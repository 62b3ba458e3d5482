import numpy as np

from bidsfibe.notes import Note, note, statements_by_topic
from bidsfibe.results.store import StudyResults
from bidsfibe.study.load import load_study
from tests.study.studies import N, features, people, settings


def test_only_the_handling_of_missing_values_is_repeated_in_the_methods(tmp_path):
    table = features().assign(hand=["left", "right"] * (N // 2))
    table.loc[:1, "a"], table.loc[2, "b"] = -9999, np.inf
    scores = people(iq=[-999, *range(90, 89 + N)], missing_teeth=["<1", *range(1, N)])
    study = load_study(settings(tmp_path, [table], [scores]))
    notes = [*study.notes, *study.read("iq").notes, *study.read("missing_teeth").notes]
    assert len(notes) == 4 and all(isinstance(one, Note) for one in notes)
    assert statements_by_topic(notes) == {
        "missing": [
            "In 1 measure, 2 missing-value codes were taken as missing.",
            "In 1 measure, 1 infinite value was taken as missing.",
            "In 'iq', -999 was taken as a code for missing (1 value).",
        ]
    }
    assert study.not_measures["hand"].statement == "holds categories"


def test_a_column_is_read_once_and_listed_as_read(tmp_path):
    study = load_study(settings(tmp_path))
    assert study.columns_read() == [] and study.read("absent") is None
    assert study.read("age") is study.read("age")
    assert study.columns_read() == [study.read("age")]


def test_a_note_is_saved_as_its_sentence(tmp_path):
    StudyResults([], notes=[note("more_table_notes", n_notes=2)]).save(tmp_path)
    assert StudyResults.load(tmp_path).notes == ["There are 2 more notes of this kind."]
