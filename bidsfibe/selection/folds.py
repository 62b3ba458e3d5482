"""Folds that keep groups whole and classes in proportion, for every level of splitting."""

from copy import copy
from numbers import Integral
from typing import Any, Protocol

import numpy as np

from bidsfibe.arrays import Fold, Ints
from bidsfibe.errors import DataError, UsageError

_NUDGE = 4  # places


class Rows(Protocol):
    """What splitting needs to know."""

    @property
    def y(self) -> np.ndarray: ...
    @property
    def n_classes(self) -> int: ...
    @property
    def groups(self) -> Ints | None: ...


def make_folds(cv: Any, rows: Rows, seed: Any, again: bool = False) -> list[Fold]:
    """Split into `cv` folds (fewer if there are fewer groups), or as a splitter says."""
    if not isinstance(cv, Integral):
        return _ask_splitter(cv, rows.y, rows.groups, seed)
    place = dealing_order(rows, seed, again)
    n_folds = min(int(cv), place.max() + 1)
    if n_folds < 2:
        raise DataError("Too few samples or groups to cross-validate: one is left to split.")
    return folds_of(place % n_folds)


def folds_of(labels: Ints) -> list[Fold]:
    """Leave out each label in turn."""
    return [
        (np.flatnonzero(labels != label), np.flatnonzero(labels == label))
        for label in np.unique(labels)
    ]


def dealing_order(rows: Rows, seed: Any, again: bool = False) -> Ints:
    """Give each row its group's place in a shuffled deck, sorted by class and then by size.

    Dealing that deck in turn spreads every class, and the large groups, evenly over the folds.
    A group that is one of a kind would always get the same place, so `again` moves it a little.
    """
    y, groups = rows.y, rows.groups
    unit = np.arange(len(y)) if groups is None else np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(unit)
    class_mix = np.bincount(unit, weights=y) / sizes if rows.n_classes else np.zeros(len(sizes))
    rng = np.random.default_rng(seed)
    deck = np.lexsort((rng.random(len(sizes)), -sizes, class_mix))
    if again:
        kinds = np.column_stack([sizes, class_mix])[deck]
        _, kind, counts = np.unique(kinds, axis=0, return_inverse=True, return_counts=True)
        moves = (counts[kind] == 1) * rng.uniform(-_NUDGE, _NUDGE, len(deck))
        deck = deck[np.argsort(np.arange(len(deck)) + moves)]
    return np.argsort(deck)[unit]


def _ask_splitter(splitter: Any, y: np.ndarray, groups: Ints | None, seed: Any) -> list[Fold]:
    if not hasattr(splitter, "split") or isinstance(splitter, str):
        raise UsageError(f"Give a number of folds or a scikit-learn splitter, not {splitter!r}.")
    if getattr(splitter, "random_state", 0) is None:
        splitter = copy(splitter)
        splitter.random_state = int(np.random.default_rng(seed).integers(2**31))
    folds = list(splitter.split(np.empty((len(y), 1)), y, groups))
    if groups is not None and any(np.isin(groups[a], groups[b]).any() for a, b in folds):
        raise UsageError(
            f"{type(splitter).__name__} puts rows of one group on both sides of a split. "
            "Give a number of folds, or a splitter such as GroupKFold."
        )
    return folds
