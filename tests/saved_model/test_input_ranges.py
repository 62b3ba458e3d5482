"""Each rule for other units or codes, with a column on either side of its threshold."""

import numpy as np

from bidsfibe.saved_model.training_cohort import InputRange

THICKNESS = InputRange(2.0, 3.0, 0.25, [2.0, 2.5, 3.0], [])
WIDE = InputRange(10.0, 90.0, 25.0, [10.0, 40.0, 90.0], [])
Z_SCORE = InputRange(-2.0, 2.0, 1.0, [0.3, 0.8, 2.0], [])
LESIONS = InputRange(1.0, 1000.0, 300.0, [1.0, 30.0, 1000.0], [])


def column(values, counts=1):
    return np.repeat(np.array(values, float), counts)


def test_codes_are_stored_if_binary_or_each_is_common():
    assert InputRange.of(column([0, 1], [19, 1])).codes == [0, 1]
    assert InputRange.of(column([1, 2, 3], [9, 9, 5])).codes == [1, 2, 3]
    assert InputRange.of(column([1, 2, 3], [9, 9, 4])).codes == []
    assert InputRange.of(column(range(6), 5)).codes == []


def test_nothing_is_stored_of_fewer_than_ten_people():
    assert InputRange.of(column(range(9))) is None
    assert InputRange.of(column(range(10))).sizes == []
    assert InputRange.of(column(range(11))).sizes == [3, 4.5, 8]


def test_codes_differ_in_over_a_fifth_of_the_rows_or_as_a_pair():
    known = InputRange.of(column([0, 1], 10))
    assert known.other_units(column([0, 1, 2], [4, 4, 2])) is None
    assert "holds 0, 1, 2" in known.other_units(column([0, 1, 2], [4, 3, 3]))
    assert "holds 1, 2" in known.other_units(column([1, 2], [9, 1]))


def test_a_positive_measure_cannot_be_0_for_five_people():
    assert "is 0 for everyone" in THICKNESS.other_units(np.zeros(5))
    assert THICKNESS.other_units(np.zeros(4)) is None
    assert Z_SCORE.other_units(np.zeros(5)) is None


def test_another_scale_shows_in_a_fifth_of_the_rows_and_three_or_in_all():
    assert "10 times larger" in THICKNESS.other_scale(column([2.5, 25], [16, 4]))
    assert THICKNESS.other_scale(column([2.5, 25], [17, 3])) is None
    assert THICKNESS.other_scale(column([2.5, 25], [1, 2])) is None
    assert "10 times smaller" in THICKNESS.other_scale(column([0.25]))
    assert THICKNESS.other_scale(column([19], 20)) is None


def test_a_few_small_values_are_no_surprise_where_training_came_near_0():
    assert Z_SCORE.other_scale(column([0.008], 9)) is None
    assert "100 times smaller" in Z_SCORE.other_scale(column([0.008], 10))
    assert not Z_SCORE.outliers(column([1e-6])).any()


def test_only_its_largest_values_show_the_units_of_a_skewed_measure():
    lesions = np.geomspace(1, 1000, 100)
    assert LESIONS.other_scale(100 * lesions) is None
    assert "times larger" in LESIONS.other_scale(1000 * lesions)


def test_an_outlier_is_four_standard_deviations_beyond_the_range():
    assert THICKNESS.outliers(column([0.9, 1.1, 3.9, 4.1, np.nan])).tolist() == [1, 0, 0, 1, 0]


def test_where_0_is_no_outlier_only_a_tiny_value_is():
    assert WIDE.outliers(column([0, 1, 0.04])).tolist() == [0, 0, 1]


def test_another_level_needs_most_of_five_people():
    assert "10 standard deviations" in THICKNESS.other_level(column([2.5, 5], [2, 3]))
    assert THICKNESS.other_level(column([2.5, 5], 3)) is None
    assert THICKNESS.other_level(column([5], 4)) is None
