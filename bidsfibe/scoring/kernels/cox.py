"""Cox's proportional hazards model with a ridge penalty, fitted by BFGS.

A variant of a subset inherits its solution and inverse Hessian, and so needs about three passes
over the rows. The gradient is always exact: a poor Hessian changes the path, never the optimum.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator

from bidsfibe.arrays import Floats, Ints
from bidsfibe.models.catalogue import Model
from bidsfibe.models.survival import ROUNDING, RiskSets
from bidsfibe.scoring.kernels.problem import Problem
from bidsfibe.scoring.kernels.vectorised import (
    assign,
    combine,
    decay,
    dot,
    inlined,
    inner,
    kernel,
    project,
)
from bidsfibe.scoring.scorer import FoldScorer

MAX_STEPS = 500
MAX_HALVINGS = 40


class PartialLikelihood(NamedTuple):
    columns: Floats
    """Training values, a column to a row, with people in the order of `sets`."""
    sets: RiskSets
    alpha: float
    precision: float
    """Stop after a step this short, in standard errors."""


class Workspace(NamedTuple):
    residuals: Floats
    """Observed minus expected events of each row, at the coefficients evaluated last."""
    hazards: Floats
    running: Floats
    increments: Floats
    absent: Floats
    refunds: Floats
    """Like `running` and `increments`, for those who have yet to enter."""
    descent: Floats
    """Minus the gradient."""
    change: Floats
    step: Floats
    image: Floats
    inverse: Floats

    @classmethod
    def of(cls, n_columns: int, n_rows: int) -> Self:
        vectors = (np.zeros(size) for size in (*[n_rows] * 2, *[n_rows + 1] * 4, *[n_columns] * 4))
        return cls._make([*vectors, np.zeros((n_columns, n_columns))])


@kernel
def fit_variants(
    objective: PartialLikelihood,
    work: Workspace,
    last_columns: Floats,
    inverse: Floats,
    updates: Floats,
    scales: Floats,
    coefs: Floats,
) -> None:
    """Move each row of `coefs` to its optimum, with its own last column if any are given.

    Variant i starts from the inverse Hessian `inverse + scales[i] * outer(updates[i], updates[i])`.
    """
    for variant in range(len(coefs)):
        if len(last_columns):
            assign(objective.columns[-1], last_columns[variant])
        update = updates[variant]
        for j in range(len(update)):
            scaled = scales[variant] * update[j]
            for k in range(len(update)):
                work.inverse[j, k] = inverse[j, k] + scaled * update[k]
        _minimise(objective, work, coefs[variant])


@inlined
def _minimise(objective: PartialLikelihood, work: Workspace, coef: Floats) -> None:
    loss, step = _evaluate(objective, work, coef), work.step
    for _ in range(MAX_STEPS):
        project(work.inverse, work.descent, step)
        gain = dot(step, work.descent)
        for j in range(len(coef)):
            coef[j] += step[j]
        if gain < objective.precision**2:
            return
        assign(work.change, work.descent)
        # Sums of many rows are too coarse to show the gain of the last few steps.
        previous, loss = loss + 1e-13 * (abs(loss) + 1), _evaluate(objective, work, coef)
        for _ in range(MAX_HALVINGS):
            if loss <= previous - 1e-4 * gain:
                break
            gain /= 2
            for j in range(len(coef)):
                step[j] /= 2
                coef[j] -= step[j]
            loss = _evaluate(objective, work, coef)
        _update_inverse(work)


@inlined
def _update_inverse(work: Workspace) -> None:
    step, change, image = work.step, work.change, work.image
    for j in range(len(step)):
        change[j] -= work.descent[j]
    curvature = dot(step, change)
    if curvature <= 0:  # By rounding alone, as the objective is strictly convex.
        return
    project(work.inverse, change, image)
    along = (1 + dot(change, image) / curvature) / 2
    for j in range(len(step)):
        image[j] = (along * step[j] - image[j]) / curvature
    for j in range(len(step)):
        own_step, own_image = step[j], image[j]
        for k in range(len(step)):
            work.inverse[j, k] += own_step * image[k] + own_image * step[k]


@inner
def _evaluate(objective: PartialLikelihood, work: Workspace, coef: Floats) -> float:
    """Return the objective, and leave the residuals and the descent in `work`."""
    sets, risk, hazards = objective.sets, work.residuals, work.hazards
    running, increments = work.running, work.increments
    combine(coef, objective.columns, risk)
    highest = risk[0]
    for row in range(len(risk)):
        highest = max(highest, risk[row])
    for row in range(len(risk)):
        hazards[row] = decay(highest - risk[row])
        increments[row + 1] = 0.0
    total = 0.0
    for row in range(len(risk)):
        total += hazards[row]
        running[row + 1] = total
    late, absent, refunds = sets.late, work.absent, work.refunds
    for at in range(len(late)):
        absent[at + 1], refunds[at + 1] = absent[at] + hazards[late[at]], 0.0

    # Multiply terms and take few logarithms, which are slow. Unsigned indices skip sign checks.
    loss, product = objective.alpha * dot(coef, coef) / 2, 1.0
    for at in range(len(sets.events)):
        start, stop, share = np.uintp(sets.start[at]), np.uintp(sets.stop[at]), sets.share[at]
        at_risk = running[start] * (1 - share) + running[stop] * share
        if len(late):
            at_risk = max(at_risk - absent[sets.waiting[at]], ROUNDING * at_risk)
            refunds[sets.waiting[at]] += 1 / at_risk
        increment = 1 / at_risk
        increments[start] += (1 - share) * increment
        increments[stop] += share * increment
        loss += highest - risk[np.uintp(sets.events[at])]
        product *= at_risk
        if not 1e-100 < product < 1e100:
            loss, product = loss + math.log(product), 1.0

    total = 0.0
    for row in range(len(risk) - 1, -1, -1):
        total += increments[np.uintp(row + 1)]
        work.residuals[np.uintp(row)] = -total * hazards[np.uintp(row)]
    total = 0.0
    for at in range(len(late) - 1, -1, -1):
        total += refunds[at + 1]
        work.residuals[late[at]] += total * hazards[late[at]]
    for event in sets.events:
        work.residuals[np.uintp(event)] += 1
    project(objective.columns, work.residuals, work.descent)
    for j in range(len(coef)):
        work.descent[j] -= objective.alpha * coef[j]
    return loss + math.log(product)


FIT_PRECISION = 1e-6
SWEEP_PRECISION = 5e-3


def cox_path(columns: Floats, sets: RiskSets, alphas: Sequence[float]) -> Floats:
    """Return coefficients of shape (penalties, columns). Each fit starts from the one before.

    `columns` holds a column to a row, with people in the order of `sets`. They are rotated to
    their principal components, which are never more than the people, and whose Hessian is nearly
    diagonal.
    """
    columns = columns - columns.mean(axis=1, keepdims=True)
    n_rows = columns.shape[1]
    if len(columns) <= n_rows:
        squares, rotation = np.linalg.eigh(columns @ columns.T)
    else:
        squares, scores = np.linalg.eigh(columns.T @ columns)
        kept = squares > 1e-12 * squares[-1]
        squares, rotation = squares[kept], columns @ (scores[:, kept] / np.sqrt(squares[kept]))
    components = rotation.T @ columns
    work, coef = Workspace.of(*components.shape), np.zeros((1, len(components)))
    information = np.abs(squares) * len(sets.events) / n_rows
    path = []
    for alpha in alphas:
        objective = PartialLikelihood(components, sets, float(alpha), FIT_PRECISION)
        inverse = np.diag(1 / (information + alpha))
        fit_variants(objective, work, components[:0], inverse, 0 * coef, np.zeros(1), coef)
        path.append(rotation @ coef[0])
    return np.array(path)


class SubsetFit(NamedTuple):
    """A subset's solution, from which its variants start."""

    objective: PartialLikelihood
    coef: Floats
    residuals: Floats
    """From just before the last step, which is close enough for a start."""
    expected: Floats
    """Each row's expected events, which weigh the rows in the approximate Hessian."""
    inverse: Floats

    @classmethod
    def of(cls, columns: Floats, sets: RiskSets, alpha: float) -> Self:
        columns = columns - columns.mean(axis=1, keepdims=True)
        coefs, work = np.zeros((1, len(columns))), Workspace.of(*columns.shape)
        start = _inverse(columns @ columns.T * (len(sets.events) / columns.shape[1]), alpha)
        precise = PartialLikelihood(columns, sets, float(alpha), FIT_PRECISION)
        fit_variants(precise, work, columns[:0], start, 0 * coefs, np.zeros(1), coefs)
        objective = precise._replace(precision=SWEEP_PRECISION)
        expected = -work.residuals
        expected[sets.events] += 1
        centred = _centred(columns, expected)
        inverse = _inverse(centred * expected @ centred.T, alpha)
        return cls(objective._replace(columns=centred), coefs[0], work.residuals, expected, inverse)

    def adding(self, extra: Floats) -> Floats:
        """Return the coefficients with each row of `extra` as a last column."""
        columns, extra = self.objective.columns, _centred(extra, self.expected)
        cross = extra @ (columns * self.expected).T
        explained = cross @ self.inverse
        unexplained = np.square(extra) @ self.expected - np.vecdot(cross, explained)
        scales = 1 / (np.maximum(unexplained, 0) + self.objective.alpha)
        updates = np.column_stack([-explained, np.ones(len(extra))])
        coefs = np.append(self.coef, 0) + updates * (scales * (extra @ self.residuals))[:, None]
        grown = self.objective._replace(columns=np.vstack([columns, extra[:1]]))
        inverse = np.zeros((len(columns) + 1,) * 2)
        inverse[:-1, :-1] = self.inverse
        work = Workspace.of(*grown.columns.shape)
        fit_variants(grown, work, extra, inverse, updates, scales, coefs)
        return coefs

    def dropping(self, positions: Ints) -> Floats:
        """Return the coefficients with each position held at 0."""
        columns, updates = self.objective.columns, self.inverse[positions]
        scales = -1 / self.inverse[positions, positions]
        coefs = self.coef + updates * (scales * self.coef[positions])[:, None]
        work = Workspace.of(*columns.shape)
        fit_variants(self.objective, work, columns[:0], self.inverse, updates, scales, coefs)
        return coefs


def _centred(columns: Floats, expected: Floats) -> Floats:
    return columns - (columns @ expected / (expected.sum() or 1.0))[:, None]


def _inverse(information: Floats, alpha: float) -> Floats:
    information.flat[:: len(information) + 1] += alpha
    return np.asarray(np.linalg.inv(information), dtype=float)


class CoxRegression(BaseEstimator):
    """Maximise Efron's log partial likelihood minus `alpha / 2` times the squared coefficients.

    `y` holds times, negative where censored. A prediction is the log hazard ratio against the
    mean training row.
    """

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha

    def fit(self, X: Floats, y: Floats) -> Self:
        sets = RiskSets.of(y)
        [self.coef_] = cox_path(X[sets.order].T, sets, [self.alpha])
        self.intercept_ = -X.mean(axis=0) @ self.coef_
        return self

    def predict(self, X: Floats) -> Floats:
        return X @ self.coef_ + self.intercept_


class CoxScorer(FoldScorer):
    tolerance = 2e-5

    def __init__(self, problem: Problem, model: Model) -> None:
        super().__init__(problem, model)
        self._sets = [RiskSets.of(problem.y[train]) for train, _ in problem.folds]
        self._test_sets = [RiskSets.of(problem.y[test]) for _, test in problem.folds]

    def variant_losses(self, variants: list[Model], subset: Sequence[int]) -> Floats:
        columns, folds = self.problem.columns(subset), range(len(self._sets))
        alphas = [variant.params["alpha"] for variant in variants]
        return np.mean([self.fold_loss(f, self._path(f, columns, alphas)) for f in folds], axis=0)

    def fold_loss(self, fold: int, outputs: Floats) -> Floats:
        if self.problem.metric.name != "partial-likelihood":
            return super().fold_loss(fold, outputs)
        return self._test_sets[fold].loss(outputs[..., 0])

    def outputs(self, fold: int, columns: Ints) -> Floats:
        return self._path(fold, columns, [self.model.params["alpha"]])[0]

    def outputs_adding(self, fold: int, columns: Ints, extra: Ints) -> Floats:
        (fit, test), (extra_train, extra_test) = self._fit(fold, columns), self._values(fold, extra)
        coefs = fit.adding(extra_train)
        return (coefs[:, :-1] @ test + coefs[:, -1:] * extra_test)[..., None]

    def outputs_dropping(self, fold: int, columns: Ints, positions: Ints) -> Floats:
        fit, test = self._fit(fold, columns)
        return (fit.dropping(positions) @ test)[..., None]

    def _path(self, fold: int, columns: Ints, alphas: list[float]) -> Floats:
        train, test = self._values(fold, columns)
        return (cox_path(train, self._sets[fold], alphas) @ test)[..., None]

    def _fit(self, fold: int, columns: Ints) -> tuple[SubsetFit, Floats]:
        train, test = self._values(fold, columns)
        return SubsetFit.of(train, self._sets[fold], self.model.params["alpha"]), test

    def _values(self, fold: int, columns: Ints) -> tuple[Floats, Floats]:
        """Return training and test values, a column to a row."""
        values, (train, test) = self.problem.X.T[columns], self.problem.folds[fold]
        return values.take(train[self._sets[fold].order], axis=1), values.take(test, axis=1)
