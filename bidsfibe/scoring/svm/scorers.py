"""Score support vector machines, starting every candidate from the subset's own solution."""

import numpy as np

from bidsfibe.arrays import Floats, Ints
from bidsfibe.models.catalogue import Model
from bidsfibe.scoring.problem import Problem
from bidsfibe.scoring.svm.dual import Dual, machine_outputs
from bidsfibe.scoring.svm.pivoting import linear_decisions
from bidsfibe.scoring.svm.rbf import fits_in_memory, rbf_decisions, scale_gammas
from bidsfibe.scoring.swaps import Swaps, SwapScorer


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
        return model.params["gamma"] == "scale" and fits_in_memory(problem.folds)

    def outputs_swapping(self, fold: int, swaps: Swaps) -> Floats:
        n_train = len(self.problem.folds[fold][0])
        gammas = scale_gammas(swaps, np.full((1, n_train), 1 / n_train))

        def decide(dual: Dual, rows: Ints) -> Floats:
            return rbf_decisions(dual, swaps.centred(len(dual.y), rows), gammas)

        return machine_outputs(self.problem, self.model, fold, decide)
