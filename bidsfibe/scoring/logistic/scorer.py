"""Score logistic regression, starting every candidate from the subset's own solution."""

import numpy as np
from scipy.special import softmax

from bidsfibe.arrays import Floats, Ints
from bidsfibe.scoring.active_set import ActiveSet, empty_set
from bidsfibe.scoring.logistic.newton import Fit, Objective, clear_column, minimise, renew
from bidsfibe.scoring.refit import RefitScorer
from bidsfibe.scoring.swaps import Swaps, SwapScorer
from bidsfibe.scoring.vectorised import assign, kernel

SUBSET_PRECISION = 1e-7
VARIANT_PRECISION = 1e-4
"""The last step, in log-odds. What is left after it is several times smaller."""
MAX_DENSE_WEIGHTS = 300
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
        weights = _fit(self._objective(train, present, swaps), swaps)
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


def _fit(objective: Objective, swaps: Swaps) -> Floats:
    """Return the weights of the subset and each variant, as (fits, outputs, columns)."""
    n_outputs, n_variables = len(objective.targets), len(objective.l1)
    fit = Fit(*np.zeros((3, n_variables)), *np.zeros((5, *objective.targets.shape)))
    fit.anchor[:] = 1 / max(n_outputs, 2)
    active = empty_set(n_variables, n_variables)
    size = minimise(objective, fit, active, 0, SUBSET_PRECISION)
    weights = np.tile(fit.weights, (1 + len(swaps.slots), 1))
    changed = np.flatnonzero(_may_change(objective, fit, swaps))
    if len(changed):
        renew(objective, fit, active, size)
        saved = active.members[:size].copy(), active.factor[:size, :size].copy(), fit.anchor.copy()
        bounds = active.lower.copy(), active.upper.copy()
        _sweep(objective, fit, active, (*saved, *bounds), swaps, changed, weights)
    return weights.reshape(len(weights), n_outputs, -1)


def _may_change(objective: Objective, fit: Fit, swaps: Swaps) -> np.ndarray:
    """Mark the variants for which the subset's solution is not already optimal."""
    errors = objective.costs * (objective.targets - fit.shares)
    slopes = swaps.replacements[:, : errors.shape[1]] @ errors.T
    in_use = fit.weights.reshape(len(errors), -1).any(axis=0)
    return in_use[swaps.slots] | (abs(slopes) > objective.l1[0] * (1 + 1e-6)).any(axis=1)


@kernel
def _sweep(
    objective: Objective,
    fit: Fit,
    active: ActiveSet,
    saved: tuple[Ints, Floats, Floats, Floats, Floats],
    swaps: Swaps,
    changed: Ints,
    weights: Floats,
) -> None:
    members, factor, anchor, lower, upper = saved
    for index in changed:
        for position in range(len(members)):
            active.members[position] = members[position]
            assign(active.factor[position, : len(members)], factor[position])
        for output in range(len(anchor)):
            assign(fit.anchor[output], anchor[output])
        assign(active.lower, lower)
        assign(active.upper, upper)
        assign(fit.weights, weights[0])
        slot = swaps.slots[index]
        size = clear_column(objective, fit, active, len(members), slot)
        assign(objective.columns[slot], swaps.replacements[index])
        minimise(objective, fit, active, size, VARIANT_PRECISION)
        assign(weights[1 + index], fit.weights)
        assign(objective.columns[slot], swaps.columns[slot])


def _test_scores(weights: Floats, swaps: Swaps, n_train: int) -> Floats:
    """Return shape (outputs, fits, test rows)."""
    weights = weights.swapaxes(0, 1)
    columns = swaps.columns[:, n_train:]
    scores = weights[..., :-1] @ columns + weights[..., -1:]
    swapped = weights[:, 1 + np.arange(len(swaps.slots)), swaps.slots]
    scores[:, 1:] += swapped[..., None] * (swaps.replacements[:, n_train:] - columns[swaps.slots])
    return scores
