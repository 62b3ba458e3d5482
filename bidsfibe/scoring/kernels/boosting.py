"""Boosting: each stage is one NumPy step over all candidates, around a compiled learner.

Gradient boosting follows Friedman (2001), and xgboost's second-order form Chen and Guestrin (2016).
AdaBoost is SAMME for classes (Zhu et al. 2009), and AdaBoost.R2 for values (Drucker 1997).
"""

from abc import abstractmethod
from collections.abc import Callable
from itertools import combinations

import numpy as np
from scipy.special import expit, logit, softmax

from bidsfibe.arrays import Floats
from bidsfibe.models.catalogue import Model
from bidsfibe.scoring.kernels.problem import Problem
from bidsfibe.scoring.kernels.svm.dual import classifying, regressing
from bidsfibe.scoring.kernels.svm.rbf import fits_in_memory, scale_gammas, separate_decisions
from bidsfibe.scoring.kernels.swaps import Swaps, SwapScorer
from bidsfibe.scoring.kernels.trees.shallow import StageRules, Trees

XGBOOST = StageRules(shrinkage=1.0, least_weight=1.0, least_gain=1e-6, midway=False)
Learner = Callable[[Floats], np.ndarray]
"""Given variants by weights of training rows, predicts every row's value or class code."""
EPSILON = np.finfo(float).eps
TUBE = 0.1
"""The epsilon of scikit-learn's SVR."""


class GradientScorer(SwapScorer):
    own_random_stream = True

    def outputs_swapping(self, fold: int, swaps: Swaps) -> Floats:
        problem, (train, test) = self.problem, self.problem.folds[fold]
        y, weights = problem.y[train], problem.weights(train)
        if not problem.n_classes:
            return self._boost(swaps, y[None], weights, 0)[0, :, :, None]
        present = np.unique(y)
        # Of two classes, only the second has a score.
        scored = present[1:] if len(present) == 2 else present
        shares = self._boost(swaps, 1.0 * (y == scored[:, None]), weights, len(present))
        outputs = np.zeros((problem.n_classes, shares.shape[1], len(test)))
        outputs[present[0]] = 1 - shares[0]
        outputs[scored] = shares
        return np.moveaxis(outputs, 0, -1)

    def _boost(self, swaps: Swaps, targets: Floats, weights: Floats, n_classes: int) -> Floats:
        """Return the expected targets, as targets by variants by test rows."""
        params, newton, n_train = self.model.params, self.model.name == "xgboost", len(weights)
        trees = Trees(swaps, n_train, params["max_depth"], XGBOOST if newton else StageRules())
        scores = np.empty((len(targets), 1 + len(swaps.slots), swaps.columns.shape[1]))
        scores[:] = _link(targets @ weights / weights.sum(), n_classes)[:, None, None]
        # Scores of many classes move together, which each library allows for in its own way.
        damping = 1 if n_classes <= 2 else 2 if newton else n_classes / (n_classes - 1)
        rng, share = np.random.default_rng(self.problem.seed), params["subsample"]
        bag = np.empty((scores.shape[1], n_train))
        for _ in range(params["n_estimators"]):
            if newton:  # xgboost draws each row by itself, and scikit-learn a fixed number of rows.
                bag[:] = weights * (rng.random(n_train) < share)
            else:
                bag[:] = weights * (rng.permutation(n_train) < max(int(share * n_train), 1))
            expected = _expected(scores[..., :n_train], n_classes)
            for score, target, mean in zip(scores, targets, expected, strict=True):
                slopes = ((target - mean) * bag)[:, None]
                curvatures = damping * mean * (1 - mean) * bag if n_classes else bag
                steps = trees.fit(curvatures if newton else bag, slopes, curvatures)
                score += params["learning_rate"] * steps[:, 0]
        return _expected(scores[..., n_train:], n_classes)


def _link(means: Floats, n_classes: int) -> Floats:
    return means if not n_classes else logit(means) if n_classes == 2 else np.log(means)


def _expected(scores: Floats, n_classes: int) -> Floats:
    return scores if not n_classes else expit(scores) if n_classes == 2 else softmax(scores, 0)


class AdaptiveScorer(SwapScorer):
    """A variant that has stopped stays in the arrays, with row weights and a stage weight of 0."""

    own_random_stream = True

    @abstractmethod
    def learner(self, swaps: Swaps, y: np.ndarray, n_classes: int) -> Learner:
        """Prepare to fit the subset and its variants to `y`, in which every class occurs."""

    def outputs_swapping(self, fold: int, swaps: Swaps) -> Floats:
        problem, (train, test) = self.problem, self.problem.folds[fold]
        y = problem.y[train]
        weights = np.tile(problem.weights(train), (1 + len(swaps.slots), 1))
        if not problem.n_classes:
            return self._median(self.learner(swaps, y, 0), y, weights)[..., None]
        present, y = np.unique(y, return_inverse=True)
        n_classes = len(present)
        votes = self._votes(self.learner(swaps, y, n_classes), y, weights)
        totals = votes.sum(axis=-1, keepdims=True)
        outputs = np.zeros((len(votes), len(test), problem.n_classes))
        sharpness = n_classes / (n_classes - 1) ** 2 / np.where(totals > 0, totals, 1)
        outputs[..., present] = softmax(votes * sharpness, axis=-1)
        return np.where(totals > 0, outputs, problem.prior(train))

    def draws(self, n_rows: int) -> Floats:
        """Return stages by rows of uniform numbers, from which the bootstraps are made."""
        shape = self.model.params["n_estimators"], n_rows
        return np.random.default_rng(self.problem.seed).random(shape)

    def _votes(self, learn: Learner, y: np.ndarray, weights: Floats) -> Floats:
        """Return variants by test rows by classes."""
        classes, running = np.arange(y.max() + 1), np.ones((len(weights), 1), bool)
        votes: Floats = np.zeros(1)
        for _ in range(self.model.params["n_estimators"]):
            weights = _normalised(weights)
            predicted = learn(weights * running)
            wrong = predicted[:, : len(y)] != y
            alpha, running = self._stage_weight(weights, wrong, running, rivals=len(classes) - 1)
            votes = votes + alpha[..., None] * (predicted[:, len(y) :, None] == classes)
            weights = np.where(wrong, weights * np.exp(alpha), weights)
            if not running.any():
                break
        return votes

    def _median(self, learn: Learner, y: Floats, weights: Floats) -> Floats:
        """Return variants by test rows: the median of the stages, weighted by alpha."""
        running, stages = np.ones((len(weights), 1), bool), []
        alphas: list[Floats] = []
        for draws in np.sort(self.draws(len(y))):
            weights = _normalised(weights)
            ends = weights.cumsum(axis=1)
            counts = np.diff(draws.searchsorted(ends / ends[:, -1:]), prepend=0.0)
            predicted = learn(counts * running)
            errors = abs(predicted[:, : len(y)] - y)
            errors /= errors.max(axis=1, keepdims=True).clip(EPSILON)
            alpha, running = self._stage_weight(weights, errors, running, rivals=1)
            # The first stage keeps some weight, so that even a poor one gives a prediction.
            alphas.append(alpha if alphas else alpha.clip(EPSILON))
            stages.append(predicted[:, len(y) :].copy())
            weights = weights * np.exp(alpha * errors)
            if not running.any():
                break
        values = np.stack(stages, axis=-1)
        order = values.argsort(axis=-1)
        mass = np.take_along_axis(np.stack(alphas, axis=-1), order, axis=-1).cumsum(axis=-1)
        middle = (mass >= mass[..., -1:] / 2).argmax(axis=-1, keepdims=True)
        return np.take_along_axis(values, np.take_along_axis(order, middle, -1), -1)[..., 0]

    def _stage_weight(
        self, weights: Floats, errors: np.ndarray, running: np.ndarray, rivals: int
    ) -> tuple[Floats, np.ndarray]:
        """Return a stage's weight, alpha. A perfect stage, or one at chance, stops a variant."""
        error = (weights * errors).sum(axis=1, keepdims=True)
        useful = running & (error < rivals / (rivals + 1) - 1e-12)
        goes_on = useful & (error > 0)
        odds = np.divide(rivals * (1 - error), error, out=np.ones_like(error), where=goes_on)
        return np.where(goes_on, self.model.params["learning_rate"] * np.log(odds), useful), goes_on


def _normalised(weights: Floats) -> Floats:
    return np.maximum(weights / weights.sum(axis=1, keepdims=True), EPSILON)


class AdaTreeScorer(AdaptiveScorer):
    def learner(self, swaps: Swaps, y: np.ndarray, n_classes: int) -> Learner:
        trees = Trees(swaps, len(y), self.model.params["estimator__max_depth"], StageRules())
        # Gini impurity is the variance of the classes' indicators, of which two need only one.
        targets = y == np.arange(n_classes)[:, None] if n_classes > 2 else y[None]

        def learn(weights: Floats) -> np.ndarray:
            means = trees.fit(weights, weights[:, None] * targets, weights)
            if n_classes > 2:
                return means.argmax(axis=1)
            return means[:, 0] > 0.5 if n_classes else means[:, 0]

        return learn


class AdaSvmScorer(AdaptiveScorer):
    @classmethod
    def supports(cls, problem: Problem, model: Model) -> bool:
        return fits_in_memory(problem.folds)

    def learner(self, swaps: Swaps, y: np.ndarray, n_classes: int) -> Learner:
        cost, centred = self.model.params["estimator__C"], swaps.centred(len(y))

        def regress(counts: Floats) -> Floats:
            # A row that is drawn twice is one row of twice the cost.
            duals = [regressing(y, costs, TUBE) for costs in cost * counts]
            return separate_decisions(duals, centred, scale_gammas(swaps, counts / len(y)))

        if not n_classes:
            return regress
        gammas = scale_gammas(swaps, np.full((1, len(y)), 1 / len(y)))

        def classify(weights: Floats) -> np.ndarray:
            wins = np.zeros((n_classes, len(weights), swaps.columns.shape[1]))
            for first, second in combinations(range(n_classes), 2):
                signs = 1.0 * (y == first) - (y == second)
                duals = [classifying(signs, costs) for costs in cost * weights]
                decisions = separate_decisions(duals, centred, gammas)
                wins[first] += decisions > 0
                wins[second] += decisions <= 0
            return wins.argmax(axis=0)

        return classify
