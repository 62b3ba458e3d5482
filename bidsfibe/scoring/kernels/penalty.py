"""Ridge in closed form, primal or dual. One eigendecomposition serves every penalty."""

from collections.abc import Callable
from functools import reduce
from operator import iadd

import numpy as np
from scipy.linalg import get_lapack_funcs

from bidsfibe.arrays import Floats, Fold, Ints, row_blocks, take_columns
from bidsfibe.parallel.cache import shared
from bidsfibe.scoring.kernels.problem import Problem

MANY_COLUMNS = 128
MANY_ROWS = 5000
"""From this many rows on, each gets the mean leverage (generalised cross-validation)."""
ENOUGH_TESTS = 1000
"""If those rows are related, folds are left out only until this many have been tested."""
WELL_CONDITIONED = 1e-4
"""Single precision is enough if no eigenvalue is below this share of the largest."""
_REFINEMENTS = 2
_GRAM_ROWS, _PRODUCT_ROWS = 2000, 64  # at a time


def ridge_targets(problem: Problem) -> Floats:
    """Return what ridge regresses on: the target, or class indicators (one for two classes)."""
    if problem.n_classes > 2:
        return np.eye(problem.n_classes)[problem.y]
    return problem.y[:, None].astype(float)


def penalty_errors(problem: Problem, columns: Ints, alphas: Floats) -> Floats:
    """Leave out one row at a time, or whole folds if rows are related."""
    X, Y = take_columns(problem.X, columns), ridge_targets(problem)
    weights = problem.weights(np.arange(len(Y)))
    if not problem.grouped:
        return _leave_one_out(X, Y, weights, alphas)
    errors, tested = np.zeros(len(alphas)), 0
    for train, test in problem.folds:
        predicted = _path(X, Y, (train, test), problem.weights(train), alphas)
        errors += ((predicted - Y[test]) ** 2).sum(-1) @ weights[test]
        tested += len(test)
        if len(X) >= MANY_ROWS and tested >= ENOUGH_TESTS:
            break
    return errors


def ridge_fit(X: Floats, Y: Floats, weights: Floats, alpha: float) -> tuple[Floats, Floats]:
    """Return the coefficients, with shape (columns, targets), and the intercepts."""
    rows, (Y, y_mean) = _Whitened(X, weights), _whiten(Y, weights)
    if is_very_tall(X) and X.shape[1] >= MANY_COLUMNS:
        values, vectors = shared(_spectrum, X, weights)  # Tuning has left them in the cache.
        if values[0] + alpha > WELL_CONDITIONED * values[-1]:
            coef = np.zeros((X.shape[1], Y.shape[1]))
            for _ in range(_REFINEMENTS):  # Each solves for the error of the one before.
                left = rows.products(Y - rows.times(coef) if coef.any() else Y) - alpha * coef
                coef += vectors @ (vectors.T @ left / (values[:, None] + alpha))
            return coef, y_mean - rows.mean @ coef
    system = _gram(X, weights)
    system.flat[:: len(system) + 1] += alpha
    solved = _solve(system, rows.products(Y) if rows.is_tall else Y)
    coef = solved if rows.is_tall else rows.products(solved)
    return coef, y_mean - rows.mean @ coef


def ridge_predictions(X: Floats, Y: Floats, fold: Fold, weights: Floats, alpha: float) -> Floats:
    """Predict a fold's test rows, from a Gram matrix that all the folds share."""
    train, test = fold
    shares, y_mean = weights / weights.sum(), np.average(Y[train], axis=0, weights=weights)
    if X.shape[1] < len(train):
        by_row = np.bincount(train, weights, len(X)).astype(float)
        system, rows = fold_gram(X, by_row), _Whitened(X, by_row)
        system.flat[:: len(system) + 1] += alpha
        products = rows.products(np.sqrt(by_row)[:, None] * (Y - y_mean))
        return y_mean + (X[test] - rows.mean) @ _solve(system, products)
    # Centre both sides of the rows' products on the training rows' mean.
    products = _shared(_row_gram, X)[0][:, train]
    products -= shares @ products[train]
    products -= (products @ shares)[:, None]
    system = products[train] + np.diag(alpha / weights)
    return y_mean + products[test] @ _solve(system, Y[train] - y_mean)


def fold_gram(X: Floats, weights: Floats) -> Floats:
    """Return the columns' centred Gram matrix, under a weight for every row."""
    if not np.isin(weights, (0, 1)).all():
        return _Whitened(X, weights).column_gram()
    # Take what the fold leaves out, and the shift of the mean, from the matrix of all rows.
    whole, mean = _shared(_column_gram, X)
    left_out = X[weights == 0] - mean
    left_out = np.vstack([left_out, left_out.sum(axis=0) / np.sqrt(weights.sum())])
    return whole - left_out.T @ left_out


def single_gram(X: Floats) -> np.ndarray:
    """Return `X.T @ X` in single precision, which is twice as fast to compute and to decompose."""
    blocks = (X[rows].astype(np.float32) for rows in row_blocks(X, _GRAM_ROWS))
    return reduce(iadd, (block.T @ block for block in blocks))


def _column_gram(X: Floats) -> tuple[Floats, Floats]:
    rows = _Whitened(X, np.ones(len(X)))
    return rows.column_gram(), rows.mean


def _row_gram(X: Floats) -> tuple[Floats]:
    centred = X - X.mean(axis=0)
    return (centred @ centred.T,)


def _solve(system: Floats, right: Floats) -> Floats:
    """Solve by Cholesky's factor, in half the time, unless rounding has hidden the penalty."""
    if not len(system):
        return right
    [solve] = get_lapack_funcs(["posv"], [system])
    _, solved, failed = solve(system.T, right)
    return np.asarray(np.linalg.solve(system, right) if failed else solved, float)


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


def eigenvectors(system: Floats) -> tuple[Floats, Floats]:
    """Decompose a Gram matrix in its own memory. The eigenvalues rise."""
    [solve] = get_lapack_funcs(["syevd"], [system])
    values, vectors, failed = solve(system.T, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("The eigenvalues did not converge.")
    return np.maximum(values, 0), vectors


class _Whitened:
    """Rows centred and scaled so that the weighted problem is a plain one with no intercept.

    They are made a block at a time, which spares a copy of the table.
    """

    def __init__(self, X: Floats, weights: Floats) -> None:
        self._X, self._roots = X, np.sqrt(weights)[:, None]
        self.mean = weights @ X / weights.sum()
        self.is_tall = X.shape[1] < len(X)

    def take(self, rows: slice = slice(None), dtype: type = float) -> Floats:
        block = np.subtract(self._X[rows], self.mean, out=np.empty(self._X[rows].shape, dtype))
        block *= self._roots[rows]
        return block

    def column_gram(self, dtype: type = float) -> Floats:
        blocks = (self.take(rows, dtype) for rows in row_blocks(self._X, _GRAM_ROWS))
        return reduce(iadd, (block.T @ block for block in blocks))

    def products(self, Y: Floats) -> Floats:
        """Return the product of each column with each of Y's."""
        return reduce(
            iadd, (Y[rows].T @ self.take(rows) for rows in row_blocks(self._X, _PRODUCT_ROWS))
        ).T

    def times(self, coefs: Floats) -> Floats:
        return np.concatenate(
            [self.take(rows) @ coefs for rows in row_blocks(self._X, _PRODUCT_ROWS)]
        )


def _path(X: Floats, Y: Floats, fold: Fold, weights: Floats, alphas: Floats) -> Floats:
    """Predict a fold's test rows, with shape (penalties, rows, targets)."""
    train, test = fold
    values, vectors = _shared(_fold_spectrum, X, train, weights)
    rows, (Y, y_mean) = _Whitened(X[train], weights), _whiten(Y[train], weights)
    new = X[test] - rows.mean
    right, left = (rows.products(Y), new) if rows.is_tall else (Y, rows.times(new.T).T)
    shrunk = (vectors.T @ right) / (values + alphas[:, None])[:, :, None]
    return y_mean + np.moveaxis(np.tensordot(left @ vectors, shrunk, (1, 1)), 1, 0)


def _leave_one_out(X: Floats, Y: Floats, weights: Floats, alphas: Floats) -> Floats:
    """A row's held-out residual is its fitted residual over one minus its leverage."""
    rows, Y = _Whitened(X, weights), _whiten(Y, weights)[0]
    vectors, gain, slack = _shared(_smoother, X, weights, alphas)
    errors = np.zeros(len(alphas))
    for y, loadings in zip(Y.T, (rows.products(Y) if rows.is_tall else Y).T @ vectors, strict=True):
        fitted = vectors @ (gain * loadings[:, None])
        fitted = rows.times(fitted) if rows.is_tall else fitted
        errors += (((y[:, None] - fitted) / slack) ** 2).sum(axis=0)
    return errors


def _smoother(X: Floats, weights: Floats, alphas: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the eigenvectors, their gain under each penalty, and one minus each leverage."""
    tall = X.shape[1] < len(X)
    values, vectors = _shared(_spectrum, X, weights)
    gain = (1 if tall else values[:, None]) / (values[:, None] + alphas)
    if is_very_tall(X):
        leverage = values @ gain / len(X)
    else:
        leverage = np.square(_whiten(X, weights)[0] @ vectors if tall else vectors) @ gain
    return vectors, gain, np.maximum(1 - (weights / weights.sum())[:, None] - leverage, 1e-15)


def is_very_tall(X: Floats) -> bool:
    return len(X) >= max(MANY_ROWS, 2 * X.shape[1])


def _whiten(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return all the whitened rows, and the mean that was taken from them."""
    rows = _Whitened(values, weights)
    return rows.take(), rows.mean


def _shared(decompose: Callable[..., tuple], X: Floats, *others: np.ndarray) -> tuple:
    """A few columns are a selection, which seldom comes again."""
    return decompose(X, *others) if X.shape[1] < MANY_COLUMNS else shared(decompose, X, *others)


def _fold_spectrum(X: Floats, train: Ints, weights: Floats) -> tuple[Floats, Floats]:
    return _spectrum(X[train], weights)


def _spectrum(X: Floats, weights: Floats) -> tuple[Floats, Floats]:
    if is_very_tall(X):
        # Twice as fast, and precise enough for columns of one scale.
        system = _Whitened(X, weights).column_gram(np.float32)
        if system.diagonal().max() < 100 * np.median(system.diagonal()):
            return eigenvectors(system)
    return eigenvectors(_gram(X, weights))


def _gram(X: Floats, weights: Floats) -> Floats:
    """Return the smaller of the whitened columns' and rows' Gram matrices, as a new array."""
    rows = _Whitened(X, weights)
    if (weights == 1).all():
        return _shared(_column_gram if rows.is_tall else _row_gram, X)[0].copy()
    if rows.is_tall:
        return rows.column_gram()
    whole = rows.take()
    return whole @ whole.T
