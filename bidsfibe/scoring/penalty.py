"""Ridge in closed form, primal or dual. One eigendecomposition serves every penalty."""

import numpy as np
from scipy.linalg import eigh

from bidsfibe.arrays import Floats, Ints
from bidsfibe.scoring.problem import Problem


def ridge_targets(problem: Problem) -> Floats:
    """Return what ridge regresses on: the target, or class indicators (one for two classes)."""
    if problem.n_classes > 2:
        return np.eye(problem.n_classes)[problem.y]
    return problem.y[:, None].astype(float)


def penalty_errors(problem: Problem, columns: Ints, alphas: Floats) -> Floats:
    """Leave out one row at a time, or whole folds if rows are related."""
    X, Y = problem.X.take(columns, axis=1), ridge_targets(problem)
    weights = problem.weights(np.arange(len(Y)))
    if not problem.grouped:
        return _leave_one_out(X, Y, weights, alphas)
    errors = np.zeros(len(alphas))
    for train, test in problem.folds:
        predicted = _path(X[train], Y[train], problem.weights(train), X[test], alphas)
        errors += ((predicted - Y[test]) ** 2).sum(-1) @ weights[test]
    return errors


def ridge_fit(X: Floats, Y: Floats, weights: Floats, alpha: float) -> tuple[Floats, Floats]:
    """Return the coefficients, with shape (columns, targets), and the intercepts."""
    (X, x_mean), (Y, y_mean) = _whiten(X, weights), _whiten(Y, weights)
    penalty = alpha * np.eye(min(X.shape))
    if X.shape[1] < len(X):
        coef = np.linalg.solve(X.T @ X + penalty, X.T @ Y)
    else:
        coef = X.T @ np.linalg.solve(X @ X.T + penalty, Y)
    return np.asarray(coef, dtype=float), y_mean - x_mean @ coef


def ridge_dropping(
    X: Floats, Y: Floats, weights: Floats, new: Floats, alpha: float, positions: Ints
) -> Floats:
    """Predict new rows without each of some columns, with shape (positions, rows, targets)."""
    (X, x_mean), (Y, y_mean) = _whiten(X, weights), _whiten(Y, weights)
    units = np.equal.outer(np.arange(X.shape[1]), positions)
    penalty = alpha * np.eye(min(X.shape))
    # The coefficients, and those columns of the inverse of the penalised Gram matrix.
    if X.shape[1] < len(X):
        solved = np.linalg.solve(X.T @ X + penalty, np.hstack([X.T @ Y, units]))
        coef, inverse = np.hsplit(solved, [Y.shape[1]])
    else:
        solved = X.T @ np.linalg.solve(X @ X.T + penalty, np.hstack([Y, X[:, positions]]))
        coef, inverse = solved[:, : Y.shape[1]], (units - solved[:, Y.shape[1] :]) / alpha
    new = new - x_mean
    shifts = (new @ inverse / inverse[positions, np.arange(len(positions))]).T
    return y_mean + new @ coef - shifts[:, :, None] * coef[positions, None]


def _path(X: Floats, Y: Floats, weights: Floats, new: Floats, alphas: Floats) -> Floats:
    """Predict new rows, with shape (penalties, rows, targets)."""
    (X, x_mean), (Y, y_mean) = _whiten(X, weights), _whiten(Y, weights)
    new = new - x_mean
    if X.shape[1] < len(X):
        system, right, left = X.T @ X, X.T @ Y, new
    else:
        system, right, left = X @ X.T, Y, new @ X.T
    values, vectors = _spectrum(system)
    shrunk = (vectors.T @ right) / (values + alphas[:, None])[:, :, None]
    return y_mean + (left @ vectors) @ shrunk


def _leave_one_out(X: Floats, Y: Floats, weights: Floats, alphas: Floats) -> Floats:
    """A row's held-out residual is its fitted residual over one minus its leverage."""
    X, Y = _whiten(X, weights)[0], _whiten(Y, weights)[0]
    intercept_leverage = (weights / weights.sum())[:, None]
    if X.shape[1] < len(X):
        values, vectors = _spectrum(X.T @ X)
        basis, gain = X @ vectors, 1 / (values[:, None] + alphas)
    else:
        values, basis = _spectrum(X @ X.T)
        gain = values[:, None] / (values[:, None] + alphas)
    fitted = [basis @ (gain * loadings[:, None]) for loadings in Y.T @ basis]
    slack = 1 - intercept_leverage - np.square(basis, out=basis) @ gain
    residuals = (Y.T[:, :, None] - fitted) / np.maximum(slack, 1e-15)
    return (residuals**2).sum(axis=(0, 1))


def _whiten(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Centre and scale rows so that the weighted problem is a plain one with no intercept."""
    mean = weights @ values / weights.sum()
    centred = values - mean
    centred *= np.sqrt(weights)[:, None]
    return centred, mean


def _spectrum(system: Floats) -> tuple[Floats, Floats]:
    values, vectors = eigh(system.T, overwrite_a=True, check_finite=False, driver="evd")
    return np.maximum(values, 0), vectors
