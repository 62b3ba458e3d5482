import numpy as np
import pandas as pd
import pytest

from bidsfibe.data.conditions import conditions_met
from bidsfibe.errors import UsageError
from bidsfibe.settings import Question
from bidsfibe.study.sources import FrameColumns

TABLE = pd.DataFrame(
    {
        "age": [17, 18, 40.5, np.nan],
        "site": ["A", "B", "C", None],
        "qc": ["pass", "fail", "pass", "pass"],
        "dx": [1.0, 2.0, 2.0, 1.0],
    }
)


@pytest.mark.parametrize(
    ("texts", "rows"),
    [
        (["age >= 18"], [1, 2]),
        (["age≥18", "qc == Pass"], [2]),
        (["age<18"], [0]),
        (["qc = 'fail'"], [1]),
        (["site in A, b"], [0, 1]),
        (["site NOT IN (A,B)"], [2]),
        (["site != A"], [1, 2]),
        (["dx == 2"], [1, 2]),
    ],
)
def test_conditions_pick_their_rows_and_never_a_missing_value(texts, rows):
    assert np.flatnonzero(met_by_row(texts, TABLE).all(axis=1)).tolist() == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("aeg > 3", "Did you mean 'age'.*'age', 'site', 'qc'"),
        ("qc == passed", "holds 'fail', 'pass'"),
        ("dx != 3", "holds '1', '2'"),
        ("site > A", "needs numbers"),
        ("age > 18 and age < 30", "on its own"),
        ("__import__('os').getcwd()", "not a condition"),
    ],
)
def test_a_mistake_shows_what_there_is(text, message):
    with pytest.raises(UsageError, match=message):
        met_by_row(text, TABLE)


def met_by_row(texts, table):
    return conditions_met(FrameColumns(table, Question()), texts, "--where")
