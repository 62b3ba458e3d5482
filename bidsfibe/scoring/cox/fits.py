"""Cox fits to one training set: along a path of penalties, or with a column added or dropped."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from bidsfibe.arrays import Floats, Ints
from bidsfibe.models.survival import RiskSets
from bidsfibe.scoring.cox.bfgs import PartialLikelihood, Workspace, fit_variants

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
        # With an inverse Hessian of 0, this only evaluates the residuals.
        fit_variants(objective, work, columns[:0], 0 * work.inverse, coefs, np.zeros(1), coefs)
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
