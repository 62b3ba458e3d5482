import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bidsfibe.selection import fibe

LISTS = [[0, 1, 2, 3], [0, 4, 3], [5, 0, 6, 3], [1, 0], [0, 7, 6]]


def test_weights_count_down_from_the_longest_list():
    weights = fibe.feature_weights(LISTS)
    assert weights == {0: 18, 1: 7, 3: 4, 5: 4, 6: 4, 4: 3, 7: 3, 2: 2}
    assert list(weights) == [0, 1, 3, 5, 6, 4, 7, 2]


@pytest.mark.parametrize(
    ("rule", "kept"),
    [
        ("weighted", {0, 1, 3, 5, 6}),
        ("weighted-strict", {0, 3}),
        ("strict", {0, 3}),
        ("loose", {0, 1, 3, 6}),
        ("union", set(range(8))),
        ("conditional", {0, 3}),
    ],
)
def test_rules_on_a_worked_example(rule, kept):
    assert fibe.RULES[rule](LISTS) == kept


def test_conditional_falls_back_to_loose_and_then_to_union():
    pairs = [[0, 1, 2], [0, 1, 3], [4, 5, 6], [4, 5, 7], [8, 9, 10]]
    assert fibe.conditional(pairs) == {0, 1, 4, 5}
    disjoint = [list(range(5 * i, 5 * i + 5)) for i in range(5)]
    assert fibe.conditional(disjoint) == set(range(25))


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.lists(st.integers(0, 12), unique=True), min_size=2, max_size=7))
def test_rules_nest_whatever_the_lists(lists):
    assert fibe.weighted_strict(lists) <= fibe.strict(lists) <= fibe.loose(lists)
    assert fibe.strict(lists) <= fibe.weighted(lists) <= fibe.union(lists)
    assert fibe.weighted(lists) == fibe.weighted(lists[::-1])
