"""Racing: rank a sweep's candidates by a cheap model, and score only the best of them exactly."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bidsfibe.arrays import Floats, Ints
from bidsfibe.models.catalogue import Model
from bidsfibe.models.survival import times_and_events
from bidsfibe.scoring.kernels.problem import Problem
from bidsfibe.scoring.registry import model_scorer
from bidsfibe.scoring.scorer import Scorer

if TYPE_CHECKING:
    from bidsfibe.scoring.kernels.linear.ridge import RidgeScorer

FINALIST_SHARE, MIN_FINALISTS, MAX_FINALISTS = 1 / 16, 8, 32
MANY_ROWS = {"kernel-ridge": 200, "gaussian-process": 200, "rbf-svm": 500}
"""From this many training rows on, a kernel model's sweep is costly."""

_FORESTS = {"forest", "extra-trees"}
_BOOSTED = {"gradient-boosting", "xgboost", "adaboost-tree", "adaboost-svm"}

_Sweep = Callable[[Sequence[int], Ints], Floats]


@dataclass(frozen=True)
class RacingScorer:
    """Additions that the cheap sweeps rank low get an infinite loss. All other losses are exact."""

    exact: Scorer
    cheap: list[_Sweep]
    problem: Problem
    ridge: "RidgeScorer | None" = None
    """What ranks the candidates of a large table."""

    def loss(self, subset: Sequence[int]) -> float:
        return self.exact.loss(subset)

    def removals(self, subset: Sequence[int], candidates: Ints) -> Floats:
        return self.exact.removals(subset, candidates)

    def additions(self, subset: Sequence[int], candidates: Ints) -> Floats:
        count = int(np.clip(FINALIST_SHARE * len(candidates), MIN_FINALISTS, MAX_FINALISTS))
        finalists = ~self.problem.single_columns(candidates)  # Categories are always scored.
        entrants = np.flatnonzero(~finalists)
        if len(entrants) > 2 * count:
            rough = np.sum([sweep(subset, candidates[entrants]) for sweep in self.cheap], axis=0)
            entrants = entrants[_lowest(rough, count)]
        finalists[entrants] = True
        losses = np.full(len(candidates), np.inf)
        losses[finalists] = self.exact.additions(subset, candidates[finalists])
        return losses


def _lowest(values: Floats, count: int) -> Ints:
    """Find the lowest values without sorting them all. Ties go to the earlier."""
    low = np.flatnonzero(~(values > np.partition(values, count)[count]))
    return low[np.argsort(values[low], kind="stable")[:count]]


def races(problem: Problem, models: list[Model]) -> bool:
    """Say whether these models' sweeps are costly enough to race. Only the table's size counts."""

    def is_costly(model: Model) -> bool:
        if model.is_linear:
            return model.name == "sgd" or problem.is_large
        return model.name in _FORESTS | _BOOSTED or _has_many_rows(problem, model.name)

    known = all(model.estimator is None for model in models)
    costly = any(is_costly(model) for model in models)
    return known and costly and problem.n_features > 2 * MIN_FINALISTS


def racing(
    exact: Scorer, problem: Problem, models: list[Model], last: RacingScorer | None = None
) -> RacingScorer:
    """Wrap the scorer of these models' mean loss, once `races` has said that it pays.

    `last` raced other settings on the same problem, and lends its sums over the table.
    """
    if problem.is_large and all(model.is_linear for model in models):
        from bidsfibe.scoring.kernels.linear.ridge import RidgeScorer

        similar = _similar_ridge(problem, models[0])
        if isinstance(exact, RidgeScorer):
            ridge = exact
        elif last and last.ridge:
            ridge = last.ridge.with_model(similar)
        else:
            ridge = RidgeScorer(problem.uncensored(), similar)
        return RacingScorer(exact, [ridge.training_losses], problem, ridge)
    return RacingScorer(exact, [_cheap_scorer(problem, m).additions for m in models], problem)


def _cheap_scorer(problem: Problem, model: Model) -> Scorer:
    if _has_many_rows(problem, model.name):
        from bidsfibe.scoring.kernels.kernel_ridge import LandmarkScorer

        return LandmarkScorer(problem, model)
    if model.is_linear:
        model = _similar_ridge(problem, model)
    if model.name in _FORESTS | _BOOSTED:
        model = model.with_params(n_estimators=max(model.params["n_estimators"] // 10, 1))
    if model.name in ("gradient-boosting", "xgboost"):  # Fewer stages need longer steps.
        model = model.with_params(learning_rate=min(10 * model.params["learning_rate"], 0.4))
    return model_scorer(problem, model)


def _similar_ridge(problem: Problem, model: Model) -> Model:
    """Return a ridge model whose penalty is about this linear model's L2 penalty."""
    params, share = model.params, 1 - model.params.get("l1_ratio", 1.0)
    if model.name == "ridge":
        return model
    if model.name == "cox":
        # Cox's information per row is about the event rate, so divide the penalty by it.
        alpha = params["alpha"] / times_and_events(problem.y)[1].mean()
    elif "C" in params:
        alpha = (4 * share if "l1_ratio" in params else 1) / params["C"]
    else:
        alpha = share * params.get("alpha", 0) * len(problem.folds[0][0])
    return Model("ridge", model.task, {"alpha": max(alpha, 1.0)})


def _has_many_rows(problem: Problem, name: str) -> bool:
    return name in MANY_ROWS and len(problem.folds[0][0]) >= MANY_ROWS[name]
