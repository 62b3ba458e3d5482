"""Score Gaussian naive Bayes, whose log-likelihood is a sum over columns.

Only the smoothing, a share of the largest variance, ties the columns together. It changes just the
weight of each squared deviation, so all the variants of a subset are one matrix product a class.
"""

import numpy as np
from scipy.special import softmax

from bidsfibe.arrays import Floats
from bidsfibe.scoring.kernels.swaps import Swaps, SwapScorer


class NaiveBayesScorer(SwapScorer):
    def outputs_swapping(self, fold: int, swaps: Swaps) -> Floats:
        train, test = self.problem.folds[fold]
        y, weights = self.problem.y[train], self.problem.weights(train)
        prior = self.problem.prior(train)
        values = np.vstack([swaps.columns, swaps.replacements])
        values -= values[:, :1].copy()  # A constant column becomes exactly 0.
        seen, unseen = values[:, : len(train)], values[:, len(train) :]
        # Each fit has the subset's columns that it keeps, and perhaps one of its own.
        kept = np.arange(swaps.spare) != np.append(swaps.spare, swaps.slots)[:, None]
        has_own = swaps.sizes() > swaps.spare
        spread = seen.var(axis=1)
        largest = np.maximum(
            (kept * spread[: swaps.spare]).max(axis=1, initial=0), spread[swaps.spare :]
        )
        smoothing = self.model.params["var_smoothing"] * np.where(largest > 0, largest, 1)
        scores = np.full((len(prior), len(kept), len(test)), -np.inf)
        for code in np.flatnonzero(prior):
            members, shares = seen[:, y == code], weights[y == code] / weights[y == code].sum()
            means = members @ shares
            variances = (members - means[:, None]) ** 2 @ shares
            squares = (unseen - means[:, None]) ** 2
            shared = variances[: swaps.spare] + smoothing[:, None]
            own = variances[swaps.spare :] + smoothing
            cost = (kept / shared) @ squares[: swaps.spare]
            cost += (has_own / own)[:, None] * squares[swaps.spare :]
            cost += ((kept * np.log(shared)).sum(axis=1) + has_own * np.log(own))[:, None]
            scores[code] = np.log(prior[code]) - (largest > 0)[:, None] * cost / 2
        return np.moveaxis(softmax(scores, axis=0), 0, -1)
