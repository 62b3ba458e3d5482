"""Each rule for numbers that may mean missing, with a column on either side of its threshold."""

import numpy as np
import pytest

from bidsfibe.features import Feature
from bidsfibe.study.columns.codes import distant_codes, find_codes
from bidsfibe.study.columns.declarations import UNDECLARED


def doubted(*values, is_measure=False):
    """Return the values that the user would be asked about."""
    found = find_codes(Feature("x"), np.array(values, float), UNDECLARED, is_measure)
    return "".join(doubt.proposal for doubt in found.doubts)


def test_a_usual_code_is_certain_beyond_three_times_the_range():
    assert distant_codes([0, 24, 99]) == {99}
    assert distant_codes([0, 25, 99]) == set()


def test_a_negative_code_is_certain_at_twice_the_lowest_value():
    assert distant_codes([-99, -49, 500]) == {-99}
    assert distant_codes([-99, -50, 500]) == set()


def test_a_codes_neighbour_counts_only_beside_a_code():
    assert distant_codes([1, 5, 997, 999]) == {997, 999}
    assert distant_codes([1, 5, 997]) == set()


def test_a_small_negative_needs_less_of_a_gap_in_a_column_without_0():
    assert doubted(-1, 1, 2, 3) == "-1"
    assert doubted(-2, 0, 1, 2) == ""
    assert doubted(-3, 0, 1, 2) == "-3"


def test_a_measure_near_0_may_cross_it_in_two_rows():
    assert doubted(-5, -5, 0.5, 1.5, 2.5, is_measure=True) == ""
    assert doubted(-5, -5, -5, 0.5, 1.5, 2.5, is_measure=True) == "-5"
    assert doubted(-5, 1.5, 2.5, 3.5, is_measure=True) == "-5"


def test_a_change_thins_out_across_0_and_a_score_does_not():
    change = [*range(10), *[3] * 5]
    assert doubted(-1, *change) == ""
    assert doubted(-1, *change, 0, 0, 0) == "-1"
    assert doubted(-1, -1, -1, *change) == "-1"
    assert doubted(-4, *change) == "-4"
    assert doubted(-6, -5, -4, -1, *[*range(2, 24)] * 9) == ""
    assert doubted(-7, -3, -1, *[*range(2, 24)] * 9) == "-7;-3;-1"


def test_a_usual_code_just_beyond_the_others_must_pile_up():
    ages = [*range(60, 85)] * 8
    assert doubted(*ages, *[88] * 3) == ""
    assert doubted(*ages, *[88] * 17) == "88"


@pytest.mark.parametrize(
    ("code", "n_rows", "expected"), [(50, 3, "50"), (50, 2, ""), (50, 7, ""), (39, 3, "")]
)
def test_any_whole_number_must_be_far_repeated_and_a_minority(code, n_rows, expected):
    assert doubted(*range(1, 21), *[code] * n_rows) == expected


def test_in_a_measure_a_short_code_must_repeat():
    assert doubted(*range(1, 31), 88, is_measure=True) == ""
    assert doubted(*range(1, 31), 88, 88, 88, is_measure=True) == "88"
    assert doubted(*range(1, 301), 888, is_measure=True) == "888"


def test_in_a_variable_a_usual_code_repeats_or_lies_half_the_range_away():
    assert doubted(*range(20, 71), 88) == ""
    assert doubted(*range(20, 71), 88, 88, 88) == "88"
    assert doubted(*range(20, 61), 88) == "88"


@pytest.mark.parametrize(
    ("n_zeros", "highest", "is_asked"), [(2, 9.5, True), (1, 9.5, False), (2, 2.5, False)]
)
def test_zeros_are_missing_unless_they_look_like_a_lesion_load(n_zeros, highest, is_asked):
    values = np.r_[np.zeros(n_zeros), np.linspace(1.5, highest, 18)]
    found = find_codes(Feature("thickness"), values, UNDECLARED)
    assert (found.missing, len(found.doubts)) == (([], 1) if is_asked else ([0], 0))
