import numpy as np
import pandas as pd
import pytest

from bidsfibe.data.encoding import encode_table
from bidsfibe.errors import DataError
from bidsfibe.settings import Question
from bidsfibe.tasks.classification import Classification
from bidsfibe.tasks.target import encode_target


def test_whole_number_categories_survive_a_missing_value():
    expected = [[1, 0], [0, 1], [np.nan, np.nan]]
    table = encode_table(pd.DataFrame({"grade": pd.Categorical([1, 2, None])}))
    np.testing.assert_array_equal(table.values, expected)
    as_floats = pd.DataFrame({"grade": [1.0, 2.0, np.nan]})
    np.testing.assert_array_equal(encode_table(as_floats, table.levels).values, expected)


def test_numbers_beside_pandas_missing_value_stay_numbers():
    table = encode_table(np.array([[1.5, pd.NA], [pd.NA, 3]], dtype=object))
    np.testing.assert_array_equal(table.values, [[1.5, np.nan], [np.nan, 3]])


def test_numbers_with_stray_text_are_not_taken_for_categories():
    with pytest.raises(DataError, match="'volume' is text"):
        encode_table(pd.DataFrame({"volume": ["unknown", *range(30)]}))


def test_a_categorical_boolean_target_has_two_classes():
    codes, task = encode_target(pd.Series([True, False, False], dtype="category"), None, None)
    assert (codes.tolist(), task.classes) == ([1, 0, 0], (False, True))


@pytest.mark.parametrize("n_first", [3, 5, 7])
@pytest.mark.parametrize(
    ("control", "patient", "labels"),
    [
        ("control", "patient", {}),
        ("Healthy Controls", "ALS", {}),
        ("non-converter", "converter", {}),
        ("No", "Yes", {}),
        (0, 1, {}),
        ("2", "1", {"1": "Autism", "2": "Typically developing"}),
    ],
)
def test_the_positive_class_is_not_the_controls_whichever_is_rarer(
    control, patient, labels, n_first
):
    y = pd.Series([control] * n_first + [patient] * (10 - n_first))
    assert Classification().fitted(y.to_frame(), Question(), labels or {}).positive_class == patient
