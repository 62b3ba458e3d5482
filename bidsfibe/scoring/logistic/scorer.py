"""Score logistic regression, starting every candidate from the subset's own solution."""

import numpy as np
from scipy.special import softmax

from bidsfibe.arrays import Floats, Ints
from bidsfibe.scoring.logistic.newton import Objective
from bidsfibe.scoring.logistic.variants import fit_variants
from bidsfibe.scoring.refit import RefitScorer
from bidsfibe.scoring.swaps import Swaps, SwapScorer

MAX_DENSE_WEIGHTS = 150
"""Past this, L-BFGS fits one subset under an L2 penalty faster than Newton's method does."""
MAX_WEIGHTS = 10_000
"""Past this, the Cholesky factor could outgrow memory."""


class LogisticScorer(SwapScorer):
    tolerance = 2e-5

    def outputs(self, fold: int, columns: Ints) -> Floats:
        n_classes = self.problem.n_classes
        limit = MAX_WEIGHTS if self.model.params["l1_ratio"] else MAX_DENSE_WEIGHTS
        if len(columns) * (n_classes if n_classes > 2 else 1) > limit:
            return RefitScorer(self.problem, self.model).outputs(fold, columns)
        return super().outputs(fold, columns)

    def outputs_swapping(self, fold: int, swaps: Swaps) -> Floats:
        train, test = self.problem.folds[fold]
        swaps = swaps.centred(len(train))
        present = np.unique(self.problem.y[train])
        weights = fit_variants(self._objective(train, present, swaps), swaps)
        scores = _test_scores(weights, swaps, len(train))
        if len(present) == 2:
            scores = np.concatenate([np.zeros_like(scores), scores])
        outputs = np.zeros((len(weights), len(test), self.problem.n_classes))
        outputs[..., present] = np.moveaxis(softmax(scores, axis=0), 0, -1)
        return outputs

    def _objective(self, train: Ints, present: Ints, swaps: Swaps) -> Objective:
        columns = np.vstack([swaps.columns[:, : len(train)], np.ones(len(train))])
        modelled = present[1:] if len(present) == 2 else present
        targets = (self.problem.y[train] == modelled[:, None]).astype(float)
        penalised = np.tile(np.append(np.ones(len(swaps.columns)), 0), len(targets))
        costs = self.model.params["C"] * self.problem.weights(train)
        ratio = self.model.params["l1_ratio"]
        return Objective(columns, targets, costs, ratio * penalised, (1 - ratio) * penalised)


def _test_scores(weights: Floats, swaps: Swaps, n_train: int) -> Floats:
    """Return shape (outputs, fits, test rows)."""
    weights = weights.swapaxes(0, 1)
    columns = swaps.columns[:, n_train:]
    scores = weights[..., :-1] @ columns + weights[..., -1:]
    swapped = weights[:, 1 + np.arange(len(swaps.slots)), swaps.slots]
    scores[:, 1:] += swapped[..., None] * (swaps.replacements[:, n_train:] - columns[swaps.slots])
    return scores
