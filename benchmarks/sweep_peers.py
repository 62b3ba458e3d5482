"""What a user could run instead of a sweep, timed on a sample. See sweeps.py.

This imports nothing of bidsfibe, so that another environment can run it with scikit-learn-intelex.
"""

import pickle
import sys
import time
import warnings
from pathlib import Path
from pkgutil import resolve_name

import numpy as np

SAMPLE_SECONDS = 0.4
SLOW_FIT_SECONDS = 0.02


def timed(work):
    """Return the CPU seconds that some work takes, and its result."""
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def mean_seconds(work):
    """Repeat quick work, so that the first call's set-up does not count."""
    first, _ = timed(work)
    if first > 2 * SAMPLE_SECONDS:
        return first
    repeats = max(1, int(SAMPLE_SECONDS / first))
    return timed(lambda: [work() for _ in range(repeats)])[0] / repeats


def bare_loop(estimators, X, y, folds):
    """Seconds a fit and prediction. `estimators` maps sizes of subset to an estimator."""

    def work():
        for (size, estimator), (train, test) in zip(estimators.items(), folds, strict=False):
            columns = X[:, :size]
            estimator.fit(columns[train], y[train]).predict(columns[test])

    return mean_seconds(work) / len(estimators)


def selector(library, estimator, X, y, folds):
    """Seconds a candidate and fold, in one step of a sequential selector over the columns of X."""
    train, test = folds[0]
    estimator.fit(X[train], y[train]).predict(X[test])
    if timed(lambda: estimator.fit(X[train], y[train]))[0] > SLOW_FIT_SECONDS:
        folds = folds[:1]  # beside such a fit, the selector's cost for each candidate is nothing
    size = X.shape[1] - 1
    if library == "mlxtend":
        from mlxtend.feature_selection import SequentialFeatureSelector

        step = SequentialFeatureSelector(estimator, size, forward=False, cv=folds)
        subsets = size + 2  # it also scores the set that it starts from
    else:
        from sklearn.feature_selection import SequentialFeatureSelector

        step = SequentialFeatureSelector(
            estimator, n_features_to_select=size, direction="backward", cv=folds
        )
        subsets = size + 1
    return mean_seconds(lambda: step.fit(X, y)) / (subsets * len(folds))


def other_algorithms(X, y, size):
    """Seconds for fastcan and abess to choose that many features, without cross-validation."""
    from abess import LinearRegression
    from fastcan import FastCan

    selectors = {"fastcan": FastCan(size, verbose=0), "abess": LinearRegression(support_size=size)}
    y = np.asarray(y, dtype=float)
    return {name: mean_seconds(lambda s=s: s.fit(X, y)) for name, s in selectors.items()}


def main(path):
    """Replace a file of requests with their timings."""
    import daal4py
    from sklearnex import patch_sklearn

    warnings.simplefilter("ignore")
    patch_sklearn(verbose=False)
    daal4py.daalinit(1)
    selections, tables = pickle.loads(path.read_bytes())
    intelex = {
        key: selector("mlxtend", resolve_name(estimator)(**params), *data)
        for key, (estimator, params, data) in selections.items()
    }
    context = {name: other_algorithms(*table) for name, table in tables.items()}
    path.write_bytes(pickle.dumps((intelex, context)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
