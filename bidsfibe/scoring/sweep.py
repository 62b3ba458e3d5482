"""The sweep interface: all that a search knows about models."""

from collections.abc import Sequence
from typing import Protocol

from bidsfibe.arrays import Floats, Ints

TIE = 1e-10
"""Losses this close, relatively, differ by rounding alone."""


class Scorer(Protocol):
    """Mean loss over the inner folds, lower being better, of subsets of features.

    An answer depends on the arguments alone, whatever was asked before: scorers cache, but a
    resumed search must find what an unbroken one finds. The empty subset predicts the training
    mean, or the class shares.

    A scorer may also offer `look_ahead(subset, most, loss, patience)`: the next best additions with
    their losses, in one call. The limits only say how far the search is likely to follow them.
    """

    def loss(self, subset: Sequence[int]) -> float:
        """Score one subset."""

    def additions(self, subset: Sequence[int], candidates: Ints) -> Floats:
        """Score `subset` with each candidate added in turn."""

    def removals(self, subset: Sequence[int], candidates: Ints) -> Floats:
        """Score `subset` with each candidate, a member of it, removed in turn."""
