"""Elastic nets on thousands of columns, by scikit-learn's coordinate descent."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import enet_path

from bidsfibe.arrays import Floats
from bidsfibe.scoring.fitting import quietly

LEAST_GROWTH = 100
"""How many columns a round may add to an empty model."""


def descend(X: Floats, y: Floats, settings: list[tuple[float, float]]) -> Floats:
    """Return a row of coefficients for each alpha and L1 ratio. X and y are centred."""
    X = np.asfortranarray(X)
    if X.shape[1] < len(X):
        solve = partial(_solve, X, y, precompute=X.T @ X, Xy=y @ X)
    else:
        solve = partial(_solve_growing, X, y)
    coefs = [np.zeros(X.shape[1])]
    with quietly():
        for alpha, l1_ratio in settings:
            coefs.append(solve(coefs[-1].copy(), alpha, l1_ratio))
    return np.array(coefs[1:])


def _solve(
    X: Floats, y: Floats, start: Floats, alpha: float, l1_ratio: float, **gram: Any
) -> Floats:
    options = {"precompute": False, "coef_init": start, "check_input": False} | gram
    return enet_path(X, y, l1_ratio=l1_ratio, alphas=[alpha], **options)[1][:, 0]


def _solve_growing(X: Floats, y: Floats, coef: Floats, alpha: float, l1_ratio: float) -> Floats:
    """Descend on a few columns, adding more until the rest meet the optimality conditions."""
    working = coef != 0
    while True:
        part = np.asfortranarray(X[:, working])
        if working.any():
            coef[working] = _solve(part, y, coef[working], alpha, l1_ratio)
        excess = np.abs((y - part @ coef[working]) @ X) - len(y) * alpha * l1_ratio
        breaking = np.flatnonzero((excess > 0) & ~working)
        if not len(breaking):
            return coef
        worst = breaking[np.argsort(-excess[breaking])]
        working[worst[: max(LEAST_GROWTH, part.shape[1])]] = True
