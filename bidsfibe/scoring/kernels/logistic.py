"""Logistic regression with L1 and L2 penalties, by proximal Newton steps that reuse a Hessian.

A variant inherits the subset's solution and Cholesky factor, so a step costs rows x columns. The
gradient is always exact: an old Hessian changes the path, never the optimum.

Variable `output * width + column` is one weight. Two classes have one output, and more have one
each. Under an L1 penalty a weight is a member of the active set only while it is not zero.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dtrsm
from scipy.linalg.lapack import dpstrf
from scipy.special import expit, softmax

from bidsfibe.arrays import Floats, Ints
from bidsfibe.models.catalogue import Model
from bidsfibe.scoring.kernels.swaps import Swaps, SwapScorer
from bidsfibe.scoring.kernels.vectorised import (
    FAR,
    ActiveSet,
    assign,
    combine,
    decay,
    descend,
    dot,
    empty_set,
    inlined,
    inner,
    join,
    kernel,
    leave,
    project,
)

MAX_STEPS = 1000
SLOW = 0.3
"""The Hessian is stale when a step is longer than this share of the one before."""
RIDGE = 1e-10


class Objective(NamedTuple):
    columns: Floats
    """Training values, a column to a row. The last is the intercept's."""
    targets: Floats
    """One-hot, of shape (outputs, rows)."""
    costs: Floats
    """C times each row's weight."""
    l1: Floats
    """By variable, as is `l2`."""
    l2: Floats


class NewtonFit(NamedTuple):
    weights: Floats
    previous: Floats
    slope: Floats
    """Minus the gradient, without the L1 penalty."""
    scores: Floats
    """This and the rest have shape (outputs, rows)."""
    shift: Floats
    shares: Floats
    anchor: Floats
    """The probabilities at which the Hessian was taken."""
    scratch: Floats


@inner
def minimise(
    objective: Objective, fit: NewtonFit, active: ActiveSet, size: int, precision: float
) -> int:
    """Step from an evaluated fit until every row's score is within `precision` of its optimum.

    Return the size of the active set.
    """
    last, age = FAR, 0
    for _ in range(MAX_STEPS):
        size = _admit_violators(objective, fit, active, size)
        assign(fit.previous, fit.weights)
        for position in range(size):
            variable = active.members[position]
            sign = 1.0 if active.upper[variable] > 0 else -1.0
            active.slope[position] = fit.slope[variable] - sign * objective.l1[variable]
        moved, size = size, descend(active, size, fit.weights, np.bool_(False))
        reach = _measure_step(objective, fit)
        # Steps shrink by a steady ratio, which tells what all the later ones would add up to.
        ratio = min(max(reach / last, 0.03), 0.99) if age else 0.5
        if reach * ratio / (1 - ratio) < precision:
            break
        shortened = _search_line(objective, fit, reach) < 1
        if shortened:  # Those that left have not reached zero after all.
            for position in range(size, moved):
                size = _admit(objective, fit, active, position, active.members[position])
        # A new Hessian must wait until the steps taken with the old one have cost half as much.
        stale = shortened or reach > SLOW * last
        last, age = reach, age + 1
        if stale and 8 * age * len(fit.weights) > size * size:
            renew(objective, fit, active, size)
            last, age = FAR, 0
    return size


@inner
def renew(objective: Objective, fit: NewtonFit, active: ActiveSet, size: int) -> None:
    """Take the members' Hessian at the probabilities that were evaluated last."""
    for output in range(len(fit.shares)):
        assign(fit.anchor[output], fit.shares[output])
    for position in range(size):
        _admit(objective, fit, active, position, active.members[position])


@inlined
def clear_column(
    objective: Objective, fit: NewtonFit, active: ActiveSet, size: int, column: int
) -> int:
    """Set a column's weights to zero and take them out of the active set."""
    for position in range(size - 1, -1, -1):
        variable = active.members[position]
        if variable % len(objective.columns) == column:
            fit.weights[variable] = 0.0
            size = leave(active, size, np.intp(position))
    return size


@inner
def score_rows(objective: Objective, weights: Floats, scores: Floats) -> None:
    width = len(objective.columns)
    for output in range(len(scores)):
        combine(weights[output * width :], objective.columns, scores[output])


@inner
def evaluate(objective: Objective, fit: NewtonFit) -> None:
    """Derive the probabilities and the slope from the scores."""
    if len(fit.scores) == 1:
        _sigmoid(fit.scores[0], fit.shares[0])
    else:
        _softmax(fit.scores, fit.shares, fit.scratch[0], fit.scratch[1])
    width, errors = len(objective.columns), fit.scratch[0]
    for output in range(len(fit.scores)):
        targets, shares = objective.targets[output], fit.shares[output]
        for row in range(len(errors)):
            errors[row] = objective.costs[row] * (targets[row] - shares[row])
        project(objective.columns, errors, fit.slope[output * width :])
    for variable in range(len(fit.slope)):
        fit.slope[variable] -= objective.l2[variable] * fit.weights[variable]


@inlined
def _sigmoid(scores: Floats, shares: Floats) -> None:
    for row in range(len(scores)):
        odds = decay(abs(scores[row]))
        shares[row] = (1.0 if scores[row] > 0 else odds) / (1 + odds)


@inlined
def _softmax(scores: Floats, shares: Floats, highest: Floats, total: Floats) -> None:
    for row in range(len(total)):
        highest[row], total[row] = -FAR, 0.0
    for output in range(len(scores)):
        for row in range(len(total)):
            highest[row] = max(highest[row], scores[output, row])
    for output in range(len(scores)):
        for row in range(len(total)):
            odds = decay(highest[row] - scores[output, row])
            shares[output, row] = odds
            total[row] += odds
    for output in range(len(scores)):
        for row in range(len(total)):
            shares[output, row] /= total[row]


@inlined
def _admit_violators(objective: Objective, fit: NewtonFit, active: ActiveSet, size: int) -> int:
    """Bring in zero weights whose slope beats their L1 penalty: the worst, if there are many."""
    excess = fit.previous
    for variable in range(len(excess)):
        excess[variable] = abs(fit.slope[variable]) - objective.l1[variable] * (1 + 1e-9)
    for position in range(size):
        excess[active.members[position]] = 0.0
    for _ in range(min(8 + size // 2, len(active.members) - size)):
        worst = 0
        for variable in range(len(excess)):
            if excess[variable] > excess[worst]:
                worst = variable
        if excess[worst] <= 0:
            break
        excess[worst] = 0.0
        free, rising = objective.l1[worst] == 0, fit.slope[worst] > 0
        active.lower[worst] = -FAR if free or not rising else 0.0
        active.upper[worst] = FAR if free or rising else 0.0
        size = _admit(objective, fit, active, size, np.intp(worst))
    return size


@inner
def _admit(
    objective: Objective, fit: NewtonFit, active: ActiveSet, size: int, variable: int
) -> int:
    width = len(objective.columns)
    values, own = objective.columns[variable % width], fit.anchor[variable // width]
    for output in range(len(fit.anchor)):
        same, other, curved = output == variable // width, fit.anchor[output], fit.scratch[output]
        for row in range(len(values)):
            curved[row] = objective.costs[row] * values[row] * own[row] * (same - other[row])
    active.members[size] = variable
    for position in range(size + 1):
        theirs, column = divmod(np.uint32(active.members[position]), np.uint32(width))
        active.scratch[position] = dot(objective.columns[column], fit.scratch[theirs])
    active.scratch[size] += objective.l2[variable]
    return join(active, size, variable, RIDGE * (active.scratch[size] + RIDGE))


@inlined
def _measure_step(objective: Objective, fit: NewtonFit) -> float:
    """Put the step's effect on the scores in `shift`, and return the largest."""
    score_rows(objective, fit.weights, fit.shift)
    reach = 0.0
    for output in range(len(fit.shift)):
        scores, shift = fit.scores[output], fit.shift[output]
        for row in range(len(shift)):
            shift[row] -= scores[row]
            reach = max(reach, abs(shift[row]))
    return reach


@inlined
def _search_line(objective: Objective, fit: NewtonFit, reach: float) -> float:
    """Halve the step until it surely lowers the objective, and return the share that was taken.

    Slopes alone decide, which spares the logarithms. A step may pass the minimum only a little,
    and only if it is too short for the curvature to change much.
    """
    initial = _slope_along(objective, fit)
    length = change = 1.0
    while True:
        for output in range(len(fit.shift)):
            scores, shift = fit.scores[output], fit.shift[output]
            for row in range(len(shift)):
                scores[row] += change * shift[row]
        evaluate(objective, fit)
        allowed = -0.4 * length * initial if length * reach < 1 else 0.0
        if _slope_along(objective, fit) >= allowed or length * reach < 1e-7:
            return length
        length /= 2
        change = -length
        for variable in range(len(fit.weights)):
            fit.weights[variable] = (fit.weights[variable] + fit.previous[variable]) / 2


@inner
def _slope_along(objective: Objective, fit: NewtonFit) -> float:
    total = 0.0
    for variable in range(len(fit.weights)):
        new, old = fit.weights[variable], fit.previous[variable]
        total += fit.slope[variable] * (new - old) - objective.l1[variable] * (abs(new) - abs(old))
    return total


WIDE, MANY_ROWS = 128, 200
CLEAR_RISE = 1.02
"""A loss this many times the lowest ends the tuning of so many columns and rows."""
MAX_DENSE_WEIGHTS = 500
"""Past this, L-BFGS fits one subset under an L2 penalty faster than Newton's method does."""
MAX_WEIGHTS = 10_000
"""Past this, the Cholesky factor could outgrow memory."""


class LogisticScorer(SwapScorer):
    tolerance = 2e-5

    def outputs(self, fold: int, columns: Ints) -> Floats:
        return self._path_outputs(fold, columns, [self.model])[0]

    def variant_losses(self, variants: list[Model], subset: Sequence[int]) -> Floats:
        columns = self.problem.columns(subset)
        paths = [list(path) for _, path in groupby(variants, lambda one: one.params["l1_ratio"])]
        return np.concatenate(
            [self._mean_losses(self._path_outputs, columns, path) for path in paths]
        )

    def best_variant(self, variants: list[Model], subset: Sequence[int]) -> tuple[Model, float]:
        """On many rows and columns, weaken an L2 penalty only until the loss clearly rises.

        The weakest cost most. On few rows, the loss can rise by chance before it falls.
        """
        is_costly = len(subset) > WIDE and len(self.problem.folds[0][0]) >= MANY_ROWS
        smooth = self.problem.metric.name in ("brier", "log-loss")
        if not (is_costly and smooth) or any(one.params["l1_ratio"] for one in variants):
            return super().best_variant(variants, subset)
        losses = self.variant_losses(variants[:2], subset)
        while len(losses) < len(variants) and losses[-1] < CLEAR_RISE * losses.min():
            losses = np.append(losses, self.variant_losses([variants[len(losses)]], subset))
        return variants[int(losses.argmin())], float(losses.min())

    def outputs_swapping(self, fold: int, swaps: Swaps) -> Floats:
        train, params = self.problem.folds[fold][0], self.model.params
        swaps = swaps.centred(len(train))
        objective = self._objective(train, swaps.columns, params["l1_ratio"])
        weights = fit_variants(objective, swaps, np.array([params["C"]]))
        return self._shares(train, _test_scores(weights, swaps, len(train)))

    def _path_outputs(self, fold: int, columns: Ints, models: list[Model]) -> Floats:
        """Return shape (models, test rows, classes), for models that differ only in C."""
        problem, ratio = self.problem, models[0].params["l1_ratio"]
        train = problem.folds[fold][0]
        width = len(columns) if ratio else min(len(columns), len(train))
        n_weights = width * (problem.n_classes if problem.n_classes > 2 else 1)
        if n_weights > (MAX_WEIGHTS if ratio else MAX_DENSE_WEIGHTS):
            from bidsfibe.scoring.refit import RefitScorer

            return np.stack(
                [RefitScorer(problem, model).outputs(fold, columns) for model in models]
            )
        values = self._values(fold, columns)
        values -= values[:, : len(train)].mean(axis=1, keepdims=True)
        if width < len(columns):
            values = _in_row_space(values, len(train))
        objective = self._objective(train, values, ratio)
        no_swaps = Swaps(values, columns[:0], values[:0])
        path = np.array([model.params["C"] for model in models])
        weights = fit_variants(objective, no_swaps, path).swapaxes(0, 1)
        return self._shares(train, weights[..., :-1] @ values[:, len(train) :] + weights[..., -1:])

    def _objective(self, train: Ints, values: Floats, l1_ratio: float) -> Objective:
        columns = np.vstack([values[:, : len(train)], np.ones(len(train))])
        present = np.unique(self.problem.y[train])
        modelled = present[1:] if len(present) == 2 else present
        targets = (self.problem.y[train] == modelled[:, None]).astype(float)
        penalised = np.ones((len(targets), len(columns)))
        penalised[:, -1] = 0
        l1, l2 = l1_ratio * penalised.ravel(), (1 - l1_ratio) * penalised.ravel()
        return Objective(columns, targets, self.problem.weights(train), l1, l2)

    def _shares(self, train: Ints, scores: Floats) -> Floats:
        """Turn scores, (outputs, fits, tests), into probabilities, (fits, tests, classes)."""
        if len(scores) == 1:
            shares = expit(np.concatenate([-scores, scores]))
        else:
            shares = softmax(scores, axis=0)
        outputs = np.zeros((*scores.shape[1:], self.problem.n_classes))
        outputs[..., np.unique(self.problem.y[train])] = shares.transpose(1, 2, 0)
        return outputs


def _in_row_space(values: Floats, n_train: int) -> Floats:
    """Rotate columns to a basis of the training rows, which an L2 penalty cannot tell apart.

    The weights lie in the span of those rows, so there are no more of them than rows.
    """
    products = values[:, :n_train].T @ values
    gram = products[:, :n_train]
    factor, order, rank, _ = dpstrf(gram, tol=1e-12 * gram.diagonal().max(), lower=True)
    # Transposed, since the kernel would be compiled again for columns in Fortran's order.
    rows = products[order[:rank] - 1].T
    return dtrsm(1.0, factor[:rank, :rank], rows, side=1, lower=True, trans_a=True).T


def _test_scores(weights: Floats, swaps: Swaps, n_train: int) -> Floats:
    """Return shape (outputs, fits, test rows)."""
    weights = weights.swapaxes(0, 1)
    columns = swaps.columns[:, n_train:]
    scores = weights[..., :-1] @ columns + weights[..., -1:]
    swapped = weights[:, 1 + np.arange(len(swaps.slots)), swaps.slots]
    scores[:, 1:] += swapped[..., None] * (swaps.replacements[:, n_train:] - columns[swaps.slots])
    return scores


SUBSET_PRECISION = 1e-6
VARIANT_PRECISION = 1e-4
"""In the log-odds of the worst training row."""


class WarmStart(NamedTuple):
    """What every variant inherits from the subset."""

    members: Ints
    factor: Floats
    by_variable: tuple[Floats, ...]
    by_row: tuple[Floats, ...]


def fit_variants(objective: Objective, swaps: Swaps, path: Floats) -> Floats:
    """Fit the subset with each C of the path, then each variant with the last.

    The objective's costs are those for a C of 1. Return the weights, as (fits, outputs, columns).
    """
    n_variables = len(objective.l1)
    fit = NewtonFit(*np.zeros((3, n_variables)), *np.zeros((5, *objective.targets.shape)))
    active = empty_set(n_variables, n_variables)
    by_variable = fit.weights, fit.slope, active.lower, active.upper
    by_row = fit.scores, fit.shares, fit.anchor
    live = WarmStart(active.members, active.factor, by_variable, by_row)
    saved = WarmStart(
        active.members.copy(),
        np.zeros(active.factor.shape),
        tuple(map(np.copy, by_variable)),
        tuple(map(np.copy, by_row)),
    )
    weights = np.empty((len(path) + len(swaps.slots), n_variables))
    _sweep(objective, fit, active, live, saved, swaps, np.outer(path, objective.costs), weights)
    return weights.reshape(len(weights), len(objective.targets), -1)


@kernel
def _sweep(
    objective: Objective,
    fit: NewtonFit,
    active: ActiveSet,
    live: WarmStart,
    saved: WarmStart,
    swaps: Swaps,
    costs: Floats,
    weights: Floats,
) -> None:
    size = np.intp(0)
    for at in range(len(costs)):  # Each fit starts from the one before.
        assign(objective.costs, costs[at])
        score_rows(objective, fit.weights, fit.scores)
        evaluate(objective, fit)
        renew(objective, fit, active, size)
        size = minimise(objective, fit, active, size, SUBSET_PRECISION)
        assign(weights[at], fit.weights)
    if not len(swaps.slots):
        return
    score_rows(objective, fit.weights, fit.scores)
    evaluate(objective, fit)
    renew(objective, fit, active, size)
    _copy(saved, live, size)
    for variant, slot in enumerate(swaps.slots):
        assign(objective.columns[slot], swaps.replacements[variant])
        kept = clear_column(objective, fit, active, size, slot)
        if kept < size:
            score_rows(objective, fit.weights, fit.scores)
            evaluate(objective, fit)
        moves = kept < size or _wants_column(objective, fit, slot)
        if moves:
            minimise(objective, fit, active, kept, VARIANT_PRECISION)
        assign(weights[len(costs) + variant], fit.weights)
        assign(objective.columns[slot], swaps.columns[slot])
        if moves:
            _copy(live, saved, size)


@inlined
def _wants_column(objective: Objective, fit: NewtonFit, column: int) -> bool:
    """Set a new column's slopes, and say whether any beats the L1 penalty."""
    values, wanted = objective.columns[column], False
    for output in range(len(fit.shares)):
        targets, shares, slope = objective.targets[output], fit.shares[output], 0.0
        for row in range(len(values)):
            slope += values[row] * objective.costs[row] * (targets[row] - shares[row])
        fit.slope[output * len(objective.columns) + column] = slope
        wanted |= abs(slope) > objective.l1[column] * (1 + 1e-5)
    return wanted


@inner
def _copy(target: WarmStart, source: WarmStart, size: int) -> None:
    for position in range(size):
        target.members[position] = source.members[position]
        assign(target.factor[position, :size], source.factor[position])
    for index in range(len(source.by_variable)):
        assign(target.by_variable[index], source.by_variable[index])
    for index in range(len(source.by_row)):
        for output in range(len(source.by_row[index])):
            assign(target.by_row[index][output], source.by_row[index][output])
