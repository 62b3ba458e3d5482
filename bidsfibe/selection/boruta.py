"""Boruta as a selector: keep the features that beat their shuffled shadows."""

from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from bidsfibe.errors import UsageError, require_count
from bidsfibe.models.catalogue import Model
from bidsfibe.parallel.plan import Plan
from bidsfibe.selection.base import Selector, narrow
from bidsfibe.selection.search import Selection
from bidsfibe.selection.training import Source


@dataclass(eq=False, repr=False)
class Boruta(Selector):
    """Keep the features that beat their shuffled copies in a forest (Kursa and Rudnicki 2010).

    Parameters
    ----------
    model : str, list of str or estimator, default="forest"
        What `evaluate` fits to the selected features. Importance always comes from a forest.
    max_iter : int, default=100
        The most rounds, each with a new forest.
    alpha : float, default=0.05
        The level of the binomial test.

    It also takes the parameters that all selectors share: see `Selector`, or docs/api.md.

    Attributes
    ----------
    selected_ : list
        Column names for a DataFrame and indices otherwise, the most important first.
    weights_ : dict
        The mean importance of each feature that passed the test.
    n_iter_ : int
        The rounds that ran.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 6))
    >>> Boruta().fit(X[:, 1:], X[:, 3] + 0.3 * X[:, 0]).selected_[0]
    2
    """

    model: Any = "forest"
    max_iter: int = 100
    alpha: float = 0.05

    method = "boruta"
    label = "Boruta"

    def _select(self, source: Source, models: list[Model]) -> Plan[Selection]:
        [(weights, keep, n_iter)] = yield [partial(self._confirm, source)]
        selected = [*list(weights)[: self.max_features], *keep]
        ranking = []
        if len(models) > 1 and selected:
            ranking = yield from self._rank(partial(narrow, source, selected), models)
        return Selection(
            selected=selected,
            models=[ranking[0][0] if ranking else models[0]],
            weights=weights,
            ranking=[(model.name, loss) for model, loss in ranking],
            cap_hit=len(weights) + len(keep) > len(selected),
            n_iter=n_iter,
        )

    def _confirm(self, source: Source) -> tuple[dict[int, float], tuple[int, ...], int]:
        from bidsfibe.scoring.kernels.screening import boruta_test  # Numba is slow to import.

        training = source()
        if not training.n_features:
            return {}, (), 0
        result = boruta_test(
            training.X,
            training.task.as_plain(training.y),
            n_classes=training.task.n_classes,
            seed=self.random_state,
            balance=self.balance,
            max_iter=self.max_iter,
            alpha=self.alpha,
            blocks=training.blocks,
        )
        ordered = np.argsort(-result.importance, kind="stable").tolist()
        confirmed = [f for f in ordered if result.confirmed[f] and f not in training.keep]
        return {f: float(result.importance[f]) for f in confirmed}, training.keep, result.n_iter

    def _check_parameters(self) -> None:
        super()._check_parameters()
        require_count("max_iter", self.max_iter)
        if not isinstance(self.alpha, Real) or not 0 < self.alpha < 1:
            raise UsageError(f"alpha must lie between 0 and 1, not {self.alpha!r}.")

    def _publish(self, selection: Selection) -> None:
        super()._publish(selection)
        self.n_iter_ = selection.n_iter
