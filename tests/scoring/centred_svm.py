"""scikit-learn's SVMs, with the intercept made unique.

When no row lies on the margin, a whole interval of intercepts is optimal. LIBSVM means to take its
middle, but takes an end if rounding leaves a coefficient 1e-16 off its bound.
"""

from itertools import combinations

import numpy as np
from sklearn.svm import SVC, SVR


def middle_of_best(shifts, losses):
    best = shifts[losses <= losses.min() + 1e-10]
    return (best.min() + best.max()) / 2


class CentredSVR(SVR):
    def fit(self, X, y, sample_weight=None):
        errors = y - super().fit(X, y, sample_weight).predict(X)
        shifts = np.concatenate([errors - self.epsilon, errors + self.epsilon])
        losses = np.maximum(abs(errors - shifts[:, None]) - self.epsilon, 0).sum(axis=1)
        self._intercept_ += middle_of_best(shifts, losses)
        return self


class CentredSVC(SVC):
    def fit(self, X, y, sample_weight=None):
        super().fit(X, y, sample_weight)
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        decisions = self._dense_decision_function(np.ascontiguousarray(X))
        for pair, (first, second) in enumerate(combinations(self.classes_, 2)):
            rows = (y == first) | (y == second)
            signs = np.where(y[rows] == first, 1, -1)
            shifts = signs - decisions[rows, pair]
            losses = np.maximum(signs * (shifts - shifts[:, None]), 0) @ weights[rows]
            self._intercept_[pair] += middle_of_best(shifts, losses)
        return self


def centred_svm(model):
    # LIBSVM keeps its kernel in single precision, and can stall at a tighter tolerance.
    return (CentredSVR if model.task == "regression" else CentredSVC)(**model.params, tol=1e-5)
