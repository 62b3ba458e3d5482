"""Score support vector machines, starting every candidate from the subset's own solution."""

import numpy as np

from bidsfibe.arrays import Floats, Ints
from bidsfibe.models.catalogue import Model
from bidsfibe.scoring.problem import Problem
from bidsfibe.scoring.svm.dual import Dual, machine_outputs
from bidsfibe.scoring.svm.pivoting import linear_decisions
from bidsfibe.scoring.svm.smo import rbf_decisions
from bidsfibe.scoring.swaps import Swaps, SwapScorer

MAX_KERNEL_VALUES = 2**26
"""Two single-precision matrices of this size take 512 MB. Past it, LIBSVM refits from its cache."""


class LinearSvmScorer(SwapScorer):
    tolerance = 1e-4

    def outputs_swapping(self, fold: int, swaps: Swaps) -> Floats:
        def decide(dual: Dual, rows: Ints) -> Floats:
            return linear_decisions(dual, swaps.centred(len(dual.y), rows))

        return machine_outputs(self.problem, self.model, fold, decide)


class RbfSvmScorer(SwapScorer):
    tolerance = 1e-3

    @classmethod
    def supports(cls, problem: Problem, model: Model) -> bool:
        sizes = (len(train) * (len(train) + len(test)) for train, test in problem.folds)
        return model.params["gamma"] == "scale" and max(sizes) <= MAX_KERNEL_VALUES

    def outputs_swapping(self, fold: int, swaps: Swaps) -> Floats:
        gammas = _scale_gammas(swaps, len(self.problem.folds[fold][0]))

        def decide(dual: Dual, rows: Ints) -> Floats:
            return rbf_decisions(dual, swaps.centred(len(dual.y), rows), gammas)

        return machine_outputs(self.problem, self.model, fold, decide)


def _scale_gammas(swaps: Swaps, n_train: int) -> Floats:
    """Return gamma="scale" for the subset and each variant: 1 / (columns x variance of all)."""

    def sums(power: int) -> Floats:
        old = (swaps.columns[:, :n_train] ** power).mean(axis=1)
        new = (swaps.replacements[:, :n_train] ** power).mean(axis=1)
        return old.sum() + np.append(0, new - old[swaps.slots])

    spread = sums(2) - sums(1) ** 2 / np.maximum(swaps.sizes(), 1)
    return 1 / np.where(spread > 1e-30, spread, 1)
