"""FIBE: forward inclusion and backward elimination on several folds, then a vote."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone

from bidsfibe.arrays import Fold, Ints
from bidsfibe.errors import UsageError, require_choice, require_count
from bidsfibe.models.catalogue import Model
from bidsfibe.parallel.plan import Plan
from bidsfibe.scoring.kernels.estimators import fit_final
from bidsfibe.scoring.racing import races, racing
from bidsfibe.scoring.registry import make_scorer
from bidsfibe.scoring.tuning import tuned
from bidsfibe.selection.base import PublishedProtocol, Selector, narrow
from bidsfibe.selection.folds import Rows
from bidsfibe.selection.search import (
    Selection,
    Walk,
    backward,
    best_additions,
    first_best,
    forward,
    single_pass,
)
from bidsfibe.selection.training import Source, Training
from bidsfibe.tasks.base import Task

_TWO_STAGE = ("two-stage-union", "two-stage-weighted")


@dataclass(eq=False, repr=False)
class FIBE(Selector):
    """Search each voting fold's training rows for a subset, and keep what the folds agree on.

    Parameters
    ----------
    max_features : int or None, default=50
        The most features in one voting fold's list.
    patience : int, default=3
        Stop after this many additions without a lower loss.
    tolerance : float, default=0.05
        Stop at once if the best addition raises the loss by more than this share.
    max_iter : int, default=3
        The most rounds of additions and removals.
    voting : str, default="weighted"
        How the folds' lists become one; docs/methods.md gives the rules.
    step : {"best", "first"}, default="best"
        Take the best candidate of each sweep, or each one that helps, in column order.
    average : bool, default=True
        With ridge, predict by the mean of one model for each voting fold.

    It also takes the parameters that all selectors share: see `Selector`, or docs/api.md.

    Attributes
    ----------
    selected_ : list
        Column names for a DataFrame and indices otherwise, heaviest first.
    fold_selections_ : list of lists
        Each voting fold's list.
    weights_, relative_weights_ : dict
        How early each feature entered the lists, and the same as shares of 1.
    history_ : DataFrame
        Each step of each search, with its loss.
    cap_hit_ : bool
        Whether `max_features` ended a search.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 20))
    >>> FIBE().fit(X[:, 1:], 2 * X[:, 3] - X[:, 8] + 0.5 * X[:, 0]).selected_[:2]
    [2, 7]
    """

    max_features: int | None = 50
    patience: int = 3
    max_iter: int = 3
    tolerance: float = 0.05
    voting: str = "weighted"
    step: str = "best"
    average: bool = True

    method = "fibe"
    label = "FIBE"

    def published_protocol(self, rows: Rows) -> PublishedProtocol:
        selector = clone(self).set_params(average=False, exhaustive=True)
        return PublishedProtocol(selector, self.voting_folds(rows))

    def voting_folds(self, rows: Rows, stage: int = 0) -> list[Fold]:
        return self.folds(rows, stage + 1)

    def fit_final(self, training: Training, selection: Selection) -> tuple[Any, list[Model]]:
        """Average one tuned ridge for each fold's list, less the features that lost the vote.

        A feature that few folds chose is shrunk accordingly, which one fit to the voted set cannot
        do: its penalty is tuned on the very rows that the features were picked to fit.
        """
        if not (self.averages_ridges(selection.models) and selection.fold_selections):
            return super().fit_final(training, selection)
        [ridge] = selection.models
        problem = self.problem(training, self.voting_folds(training))
        lists = [[*features, *training.keep] for features in selection.fold_selections]
        models = [tuned(problem, ridge, features) for features in lists]
        subsets = [training.columns(features) for features in lists]
        estimator = fit_final(problem, models, np.arange(training.X.shape[1]), subsets)
        return estimator, [ridge.with_params(alpha=[model.params["alpha"] for model in models])]

    def averages_ridges(self, models: list[Model]) -> bool:
        names = [model.name for model in models]
        return self.average and self.tune and names in (["ridge"], ["cox"])

    def _default_loss(self, task: Task) -> str:
        return "mae" if task.default_loss == "mse" else task.default_loss

    def _select(self, source: Source, models: list[Model]) -> Plan[Selection]:
        [(held, parts, new_parts)] = yield [partial(self._prepare, source, models)]
        walks = yield [partial(self._search, source, held, rows) for rows in parts]
        keep = walks[0].keep
        stages = [self._stage(walks, models)]
        lists = stages[0].fold_selections

        if self.voting in _TWO_STAGE:
            pooled = sorted({*union(lists), *keep})
            narrowed = partial(narrow, source, pooled)
            walks = yield [partial(self._search, narrowed, held, rows) for rows in new_parts]
            stages.append(self._stage(walks, models).renamed(pooled))
            new_lists = stages[1].fold_selections
            lists = lists + new_lists
            by_union = self.voting == "two-stage-union"
            voted = union(new_lists) if by_union else weighted(lists)
        elif self.voting == "best-fold":
            losses = yield [partial(self._judge, source, held, rows, lists) for rows in parts]
            elsewhere = np.sum(losses, axis=0) - np.diag(np.array(losses))
            voted = set(lists[first_best(elsewhere)])
        else:
            voted = RULES[self.voting](lists)

        weights = feature_weights(lists)
        return Selection(
            selected=[*(feature for feature in weights if feature in voted), *keep],
            models=models,
            weights=dict(weights),
            fold_selections=lists,
            histories=[steps for stage in stages for steps in stage.histories],
            cap_hit=any(stage.cap_hit for stage in stages),
            raced=any(stage.raced for stage in stages),
            n_iter=max(stage.n_iter for stage in stages),
        )

    def _prepare(
        self, source: Source, models: list[Model]
    ) -> tuple[list[Model], list[Ints], list[Ints]]:
        """Settle the models' settings, and the training part of each voting fold of each stage."""
        training = source()
        first = self.voting_folds(training)
        second = self.voting_folds(training, stage=1) if self.voting in _TWO_STAGE else []
        problem = self.problem(training, first)
        held = [self.tuned(problem, model) for model in models]
        return held, [rows for rows, _ in first], [rows for rows, _ in second]

    def _search(self, source: Source, models: list[Model], rows: Ints) -> Walk:
        training = source().only_rows(rows)
        problem = self.problem(training, self.folds(training))
        scorer = make_scorer(problem, models)
        walk = Walk(training.n_features, training.keep, scorer.loss(list(training.keep)))
        walk.raced = self.step == "best" and not self.exhaustive and races(problem, models)
        if walk.raced:
            scorer = racing(scorer, problem, models)
        cap = self.max_features or training.n_features
        while walk.rounds < self.max_iter:
            walk.rounds += 1
            before = set(walk.chosen)
            if self.step == "first":
                single_pass(walk, scorer, "add")
                single_pass(walk, scorer, "remove")
            else:
                additions = best_additions(walk, scorer, cap, self.patience)
                forward(walk, additions, cap, self.patience, self.tolerance)
                grown = len(walk.chosen)
                backward(walk, scorer)
                if len(walk.chosen) == grown:
                    break  # Nothing was removed, so another round would try the same additions.
            if set(walk.chosen) == before:
                break
        return walk

    def _judge(
        self, source: Source, models: list[Model], rows: Ints, lists: list[list[int]]
    ) -> list[float]:
        training = source().only_rows(rows)
        scorer = make_scorer(self.problem(training, self.folds(training)), models)
        return [scorer.loss([*training.keep, *features]) for features in lists]

    @staticmethod
    def _stage(walks: list[Walk], models: list[Model]) -> Selection:
        return Selection(
            selected=[],
            models=models,
            fold_selections=[walk.chosen for walk in walks],
            histories=[walk.steps for walk in walks],
            cap_hit=any(walk.cap_hit for walk in walks),
            raced=any(walk.raced for walk in walks),
            n_iter=max(walk.rounds for walk in walks),
        )

    def _check_parameters(self) -> None:
        super()._check_parameters()
        require_count("patience", self.patience)
        require_count("max_iter", self.max_iter)
        require_choice("voting", self.voting, list(VOTING))
        require_choice("step", self.step, ["best", "first"])
        if not isinstance(self.tolerance, Real) or not self.tolerance >= 0:
            raise UsageError(f"tolerance must be 0 or more, not {self.tolerance!r}.")

    def _publish(self, selection: Selection) -> None:
        super()._publish(selection)
        self.fold_selections_ = selection.fold_selections
        self.n_iter_ = selection.n_iter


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
VOTING = (*RULES, *_TWO_STAGE, "best-fold")


def _common(lists: Lists, share: float) -> set[int]:
    least = round(share * len(lists))
    return {feature for feature, count in Counter(chain(*lists)).items() if count >= least}


def _heavy(lists: Lists) -> set[int]:
    longest = _longest(lists)
    return {f for f, weight in feature_weights(lists).items() if weight >= longest}


def _longest(lists: Lists) -> int:
    return max(map(len, lists))
