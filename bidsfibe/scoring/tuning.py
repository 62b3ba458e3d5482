"""Choose a model's settings for a subset, on training rows only."""

from collections.abc import Sequence

import numpy as np

from bidsfibe.models.catalogue import Model
from bidsfibe.scoring.kernels.penalty import penalty_errors
from bidsfibe.scoring.kernels.problem import Problem
from bidsfibe.scoring.registry import model_scorer
from bidsfibe.scoring.scorer import Scorer


class Tuner:
    """Tunes one model on subset after subset, sharing what its scorers have in common."""

    def __init__(self, problem: Problem, model: Model, n_jobs: int | None = 1) -> None:
        self.problem = problem
        self.model = model
        self._scorer = model_scorer(problem, model, n_jobs)

    def best(self, subset: Sequence[int]) -> tuple[Model, float]:
        """Return the tuned model, and its loss on the inner folds."""
        if self.model.fixed or self.model.name == "ridge" or not len(subset):
            model = tuned(self.problem, self.model, subset)
            return model, self.scorer(model).loss(subset)
        return self._scorer.best_variant(self.model.variants(self.problem.seed), subset)

    def scorer(self, model: Model) -> Scorer:
        """Return a scorer for the settings that `best` gave."""
        if model != self._scorer.model:
            self._scorer = self._scorer.with_model(model)
        return self._scorer


def tuned(problem: Problem, model: Model, subset: Sequence[int]) -> Model:
    """Return the model with its best settings for the subset."""
    if model.fixed or not len(subset):
        return model
    if model.name != "ridge":
        return Tuner(problem, model).best(subset)[0]
    alphas = np.array(model.recipe.space["alpha"])
    errors = penalty_errors(problem, problem.columns(subset), alphas)
    return model.with_params(alpha=float(alphas[np.argmin(errors)]))
