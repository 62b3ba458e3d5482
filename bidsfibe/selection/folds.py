"""Folds that keep groups whole and classes in proportion, for every level of splitting."""

from copy import copy
from numbers import Integral
from typing import Any, Protocol

import numpy as np

from bidsfibe.arrays import Fold, Ints
from bidsfibe.errors import DataError, UsageError
from bidsfibe.parallel.cache import ArrayCache
from bidsfibe.tasks.base import Task

_NUDGE = 4  # the most positions by which `perturb` moves a group
_recent: ArrayCache[tuple[Fold, ...]] = ArrayCache(2**23)


class Rows(Protocol):
    """What splitting needs to know."""

    @property
    def y(self) -> np.ndarray: ...
    @property
    def task(self) -> Task: ...
    @property
    def groups(self) -> Ints | None: ...


def make_folds(cv: Any, rows: Rows, seed: Any, perturb: bool = False) -> list[Fold]:
    """Split into `cv` folds (fewer if there are fewer groups), or as a splitter says."""
    if not isinstance(cv, Integral):
        return _ask_splitter(cv, rows.y, rows.groups, seed)
    strata = rows.task.strata(rows.y)
    # Shuffles of a continuous outcome ask for the same folds again and again.
    groups = None if rows.groups is None else rows.groups.tobytes()
    key = int(cv), len(strata), strata.tobytes(), groups, repr(seed), perturb
    return list(
        _recent.get(key, lambda: _assign_folds(stratified_order(rows, seed, perturb), int(cv)))
    )


def _assign_folds(place: Ints, n_folds: int) -> tuple[Fold, ...]:
    n_folds = min(n_folds, place.max() + 1)
    if n_folds < 2:
        raise DataError("Too few samples or groups to cross-validate: one is left to split.")
    return tuple(folds_of(place % n_folds))


def holdout_split(rows: Rows, fraction: float, seed: Any, perturb: bool = False) -> Fold:
    """Return training and test rows, stratified by class, with groups kept whole."""
    place = stratified_order(rows, seed, perturb)
    held = np.floor((place + 1) * fraction + 0.5) > np.floor(place * fraction + 0.5)
    if held.sum() < 2:
        raise DataError(f"A holdout of {fraction} leaves fewer than 2 test rows. Hold out more.")
    return np.flatnonzero(~held), np.flatnonzero(held)


def folds_of(labels: Ints) -> list[Fold]:
    """Leave out each label in turn."""
    rows = np.arange(len(labels))
    return [(rows[~tested], rows[tested]) for tested in labels == np.unique(labels)[:, None]]


def stratified_order(rows: Rows, seed: Any, perturb: bool = False) -> Ints:
    """Give each row its group's position in a random order, sorted by class and then by size.

    Taking every k-th position spreads each class, and the large groups, evenly over k folds. A
    group unlike any other always gets the same position, so repeats `perturb` it a little.
    """
    y, groups = rows.y, rows.groups
    unit = np.arange(len(y)) if groups is None else np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(unit)
    class_mix = np.bincount(unit, weights=rows.task.strata(y)) / sizes
    rng = np.random.default_rng(seed)
    order = np.lexsort((rng.random(len(sizes)), -sizes, class_mix))
    if perturb:
        kinds = np.column_stack([sizes, class_mix])[order]
        _, kind, counts = np.unique(kinds, axis=0, return_inverse=True, return_counts=True)
        moves = (counts[kind] == 1) * rng.uniform(-_NUDGE, _NUDGE, len(order))
        order = order[np.argsort(np.arange(len(order)) + moves)]
    return np.argsort(order)[unit]


def _ask_splitter(splitter: Any, y: np.ndarray, groups: Ints | None, seed: Any) -> list[Fold]:
    if not hasattr(splitter, "split") or isinstance(splitter, str):
        raise UsageError(f"Give a number of folds or a scikit-learn splitter, not {splitter!r}.")
    if getattr(splitter, "random_state", 0) is None:
        splitter = copy(splitter)
        splitter.random_state = int(np.random.default_rng(seed).integers(2**31))
    folds = list(splitter.split(np.empty((len(y), 1)), y, groups))
    if any(np.max(part, initial=0) >= len(y) for fold in folds for part in fold):
        raise UsageError(
            "These splits name fixed rows, so they cannot split a subset of the rows, as nested "
            "folds and left-out rows require. Give a number of folds, or a splitter such as KFold."
        )
    if any(np.isin(train, test).any() for train, test in folds):
        raise UsageError("A split has the same row in training and in test.")
    if groups is not None and any(np.isin(groups[a], groups[b]).any() for a, b in folds):
        raise UsageError(
            f"{type(splitter).__name__} puts rows of one group on both sides of a split. "
            "Give a number of folds, or a splitter such as GroupKFold."
        )
    return folds
