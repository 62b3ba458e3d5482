"""Small, seeded problems for the scorers' tests."""

import numpy as np
from sklearn.model_selection import KFold

from bidsfibe.models.catalogue import resolve_models
from bidsfibe.models.metrics import get_metric
from bidsfibe.scoring.kernels.problem import Problem


def task_of(n_classes):
    return "classification" if n_classes else "regression"


def model_for(name, problem):
    return resolve_models(name, task_of(problem.n_classes))[0]


def make_problem(n_classes=0, rows=48, columns=8, metric=None, seed=0, n_folds=3, **fields):
    """Correlated columns, of which 0, 1 and 2 predict. Classes are unequal in size."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1))
    X = (X - X.mean(0)) / X.std(0)
    y = X[:, :3] @ [1.0, -0.7, 0.4] + 0.8 * rng.normal(size=rows)
    y = (y - y.mean()) / y.std()
    if n_classes:
        y = np.searchsorted(np.quantile(y, np.linspace(0, 1, n_classes + 1)[1:-1] ** 0.7), y)
    metric = get_metric(metric or ("brier" if n_classes else "mse"), task_of(n_classes))
    folds = list(KFold(n_folds, shuffle=True, random_state=seed).split(X))
    return Problem(X, y, n_classes, folds, metric, **fields)
