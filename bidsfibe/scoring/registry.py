"""Find the quickest scorer for a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pkgutil import resolve_name

import numpy as np

from bidsfibe.arrays import Floats, Ints
from bidsfibe.models.catalogue import Model
from bidsfibe.scoring.kernels.problem import Problem
from bidsfibe.scoring.scorer import FoldScorer, Scorer

FAST_SCORERS: dict[str, str] = {
    # "model name": "module:Class", imported on first use, since Numba is slow to load.
    "ridge": "bidsfibe.scoring.kernels.linear.ridge:RidgeScorer",
    "lasso": "bidsfibe.scoring.kernels.linear.lasso:LassoScorer",
    "lasso-lars": "bidsfibe.scoring.kernels.linear.lasso:LassoScorer",
    "elastic-net": "bidsfibe.scoring.kernels.linear.lasso:LassoScorer",
    "multitask-lasso": "bidsfibe.scoring.kernels.linear.lasso:LassoScorer",
    "lars": "bidsfibe.scoring.kernels.linear.lasso:LarsScorer",
    "tree": "bidsfibe.scoring.kernels.trees.forest:TreeScorer",
    "forest": "bidsfibe.scoring.kernels.trees.forest:TreeScorer",
    "extra-trees": "bidsfibe.scoring.kernels.trees.forest:TreeScorer",
    "gradient-boosting": "bidsfibe.scoring.kernels.boosting:GradientScorer",
    "xgboost": "bidsfibe.scoring.kernels.boosting:GradientScorer",
    "adaboost-tree": "bidsfibe.scoring.kernels.boosting:AdaTreeScorer",
    "adaboost-svm": "bidsfibe.scoring.kernels.boosting:AdaSvmScorer",
    "sgd": "bidsfibe.scoring.kernels.sgd:SgdScorer",
    "linear-svm": "bidsfibe.scoring.kernels.svm.linear:LinearSvmScorer",
    "rbf-svm": "bidsfibe.scoring.kernels.svm.rbf:RbfSvmScorer",
    "logistic": "bidsfibe.scoring.kernels.logistic:LogisticScorer",
    "logistic-l1": "bidsfibe.scoring.kernels.logistic:LogisticScorer",
    "kernel-ridge": "bidsfibe.scoring.kernels.kernel_ridge:KernelRidgeScorer",
    "gaussian-process": "bidsfibe.scoring.kernels.kernel_ridge:KernelRidgeScorer",
    "naive-bayes": "bidsfibe.scoring.kernels.naive_bayes:NaiveBayesScorer",
    "cox": "bidsfibe.scoring.kernels.cox:CoxScorer",
}


@dataclass(frozen=True)
class MeanScorer:
    """The mean loss of several models."""

    scorers: Sequence[Scorer]

    def loss(self, subset: Sequence[int]) -> float:
        return float(np.mean([scorer.loss(subset) for scorer in self.scorers]))

    def additions(self, subset: Sequence[int], candidates: Ints) -> Floats:
        return np.mean([scorer.additions(subset, candidates) for scorer in self.scorers], axis=0)

    def removals(self, subset: Sequence[int], candidates: Ints) -> Floats:
        return np.mean([scorer.removals(subset, candidates) for scorer in self.scorers], axis=0)


def model_scorer(problem: Problem, model: Model, n_jobs: int | None = 1) -> FoldScorer:
    """Return the model's fast scorer if it has one, else one that refits."""
    if model.estimator is None and model.name in FAST_SCORERS:
        fast = resolve_name(FAST_SCORERS[model.name])
        if fast.supports(problem, model):
            return fast(problem, model)
    from bidsfibe.scoring.refit import RefitScorer

    return RefitScorer(problem, model, n_jobs)


def make_scorer(problem: Problem, models: list[Model], n_jobs: int | None = 1) -> Scorer:
    """Return a scorer of the models' mean loss."""
    scorers = [model_scorer(problem, model, n_jobs) for model in models]
    return scorers[0] if len(scorers) == 1 else MeanScorer(scorers)
