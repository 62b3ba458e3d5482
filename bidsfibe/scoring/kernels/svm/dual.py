"""The dual problem that regression and classification share.

    minimise  b'Kb / 2 - y'b + epsilon |b|  with  lower <= b <= upper  and  sum(b) = 0

With residuals r = y - Kb, raising a coefficient gains r + rise and lowering it gains -(r + fall).
At the optimum no r + rise exceeds any r + fall, and the intercept lies between the two.
"""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from bidsfibe.arrays import Floats, Ints
from bidsfibe.models.catalogue import Model
from bidsfibe.scoring.kernels.estimators import from_pairs
from bidsfibe.scoring.kernels.problem import Problem
from bidsfibe.scoring.kernels.vectorised import FAR, inlined


class Dual(NamedTuple):
    y: Floats
    lower: Floats
    upper: Floats
    epsilon: float


def regressing(y: Floats, costs: Floats, epsilon: float) -> Dual:
    return Dual(y, -costs, costs, float(epsilon))


def classifying(signs: Floats, costs: Floats) -> Dual:
    """Part the rows of sign 1 from those of sign -1. Rows of sign 0 take no part."""
    return Dual(signs, np.minimum(signs * costs, 0), np.maximum(signs * costs, 0), 0.0)


def machine_outputs(
    problem: Problem, model: Model, fold: int, decide: Callable[[Dual, Ints], Floats]
) -> Floats:
    """Run a fold's machines: one for regression, else one for each pair of classes.

    `decide` gets a machine's problem and its rows, training then test, as positions among the
    fold's. It returns decision values of shape (candidates, test rows).
    """
    train, test = problem.folds[fold]
    y, costs = problem.y[train], model.params["C"] * problem.weights(train)
    rows = np.arange(len(train) + len(test))
    if not problem.n_classes:
        centre = y.mean()
        dual = regressing(y - centre, costs, model.params["epsilon"])
        return centre + decide(dual, rows)[..., None]
    present = np.unique(y)
    pairs = []
    for first, second in combinations(present, 2):
        pair = np.flatnonzero((y == first) | (y == second))
        dual = classifying(np.where(y[pair] == first, 1.0, -1.0), costs[pair])
        pairs.append(decide(dual, np.concatenate([pair, rows[len(train) :]])))
    outputs = np.zeros((*pairs[0].shape, problem.n_classes))
    outputs[..., present] = from_pairs(np.stack(pairs, axis=-1), len(present))
    return outputs


@inlined
def rise_and_fall(dual: Dual, row: int, value: float) -> tuple[float, float]:
    """Return the two offsets for a coefficient. A move past a bound gains nothing."""
    rise = dual.epsilon if value < 0 else -dual.epsilon
    fall = -dual.epsilon if value > 0 else dual.epsilon
    return rise if value < dual.upper[row] else -FAR, fall if value > dual.lower[row] else FAR


@inlined
def stretch(dual: Dual, row: int, positive: bool) -> tuple[float, float]:
    """Return the range, on one side of zero, in which the objective is smooth."""
    return (0.0, dual.upper[row]) if positive else (dual.lower[row], 0.0)
