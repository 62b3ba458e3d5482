"""FIBE's rules for turning the lists of its voting folds into one."""

from collections import Counter
from collections.abc import Callable
from itertools import chain

Lists = list[list[int]]


def feature_weights(lists: Lists) -> dict[int, int]:
    """Sum each feature's places, heaviest first: a list's first weighs the longest's length."""
    weights: dict[int, int] = {}
    longest = _longest(lists)
    for features in lists:
        for place, feature in enumerate(features):
            weights[feature] = weights.get(feature, 0) + longest - place
    return dict(sorted(weights.items(), key=lambda item: (-item[1], item[0])))


def union(lists: Lists) -> set[int]:
    return _common(lists, 0.0)


def loose(lists: Lists) -> set[int]:
    return _common(lists, 0.4)


def strict(lists: Lists) -> set[int]:
    return _common(lists, 0.6)


def weighted(lists: Lists) -> set[int]:
    return _heavy(lists) | strict(lists)


def weighted_strict(lists: Lists) -> set[int]:
    return _heavy(lists) & strict(lists)


def conditional(lists: Lists) -> set[int]:
    mean_length = sum(map(len, lists)) // len(lists)
    if 3 * len(strict(lists)) >= 2 * mean_length:
        return strict(lists)
    return union(lists) if len(loose(lists)) <= 2 and mean_length > 4 else loose(lists)


RULES: dict[str, Callable[[Lists], set[int]]] = {
    "weighted": weighted,
    "weighted-strict": weighted_strict,
    "strict": strict,
    "loose": loose,
    "union": union,
    "conditional": conditional,
}
"""The rules that need nothing but the lists. The others search or score again."""
DESCRIPTIONS = {
    "weighted": "if its summed weight reached the length of the longest list, or if it was in at "
    "least 60% of the lists",
    "weighted-strict": "if its summed weight reached the length of the longest list and it was in "
    "at least 60% of the lists",
    "strict": "if it was in at least 60% of the lists",
    "loose": "if it was in at least 40% of the lists",
    "union": "if it was in any list",
    "conditional": "if it was in at least 60% of the lists, or, where that kept too few, in 40% of "
    "them or in any",
    "two-stage-union": "if it was chosen again when the union of the lists was searched on new "
    "folds",
    "two-stage-weighted": "by a weighted vote over these lists and those from searching their "
    "union on new folds",
    "best-fold": "if it was in the list with the lowest loss on the other folds",
}
"""When each rule keeps a feature."""


def _common(lists: Lists, share: float) -> set[int]:
    least = round(share * len(lists))
    return {feature for feature, count in Counter(chain(*lists)).items() if count >= least}


def _heavy(lists: Lists) -> set[int]:
    longest = _longest(lists)
    return {f for f, weight in feature_weights(lists).items() if weight >= longest}


def _longest(lists: Lists) -> int:
    return max(map(len, lists))
