"""Score kernel ridge and the Gaussian process, whose mean is the same solve with a wider kernel.

A new column changes every entry of an RBF kernel, so only the distances are shared: each
candidate still needs a Cholesky factorisation.
"""

import numpy as np
from scipy.linalg.lapack import dposv

from bidsfibe.arrays import Floats
from bidsfibe.scoring.kernels.penalty import ridge_targets
from bidsfibe.scoring.kernels.svm.rbf import scale_gammas
from bidsfibe.scoring.kernels.swaps import Swaps, SwapScorer, each_fit, width_gammas
from bidsfibe.scoring.kernels.vectorised import decay, inlined, kernel


class KernelRidgeScorer(SwapScorer):
    def outputs_swapping(self, fold: int, swaps: Swaps) -> Floats:
        train, test = self.problem.folds[fold]
        y, n_rows, params = self.problem.y[train], len(train) + len(test), self.model.params
        gammas = width_gammas(swaps, params)
        swaps = swaps.centred(len(train))
        distances, system = np.empty((len(train), n_rows)), np.zeros((len(train), len(train)))
        outputs = np.zeros((len(gammas), len(test)))
        for index, column in each_fit(swaps, distances):
            _fill(distances, column, gammas[index], float(params["alpha"]), system)
            _, coefficients, _ = dposv(system.T, y, lower=True, overwrite_a=True)
            _predict(distances, column, gammas[index], coefficients, outputs[index])
        return outputs[..., None]


@kernel
def _fill(distances: Floats, column: Floats, gamma: float, alpha: float, system: Floats) -> None:
    """Write the upper triangle of the training rows' kernel, plus alpha on its diagonal."""
    for row in range(len(system)):
        system[row, row] = 1 + alpha
        for other in range(row + 1, len(system)):
            system[row, other] = _similarity(distances, column, gamma, row, other)


@kernel
def _predict(
    distances: Floats, column: Floats, gamma: float, coefficients: Floats, outputs: Floats
) -> None:
    n_train = len(coefficients)
    for row in range(n_train):
        coefficient = coefficients[row]
        for test in range(len(outputs)):
            outputs[test] += coefficient * _similarity(
                distances, column, gamma, row, n_train + test
            )


@inlined
def _similarity(distances: Floats, column: Floats, gamma: float, row: int, other: int) -> float:
    return decay(gamma * (distances[row, other] + (column[row] - column[other]) ** 2))


LANDMARKS, PER_COLUMN = 24, 2
JITTER = 1e-6


class LandmarkScorer(SwapScorer):
    """A cheap stand-in for any RBF model: kernel ridge on similarities to a few training rows.

    This is the subset-of-regressors (Nyström) approximation. All rows are fitted, at a cost that
    grows with their number and not with its cube.
    """

    def outputs_swapping(self, fold: int, swaps: Swaps) -> Floats:
        problem, params = self.problem, self.model.params
        train, test = problem.folds[fold]
        n, size = len(train), min(LANDMARKS + PER_COLUMN * swaps.spare, len(train))
        if "C" in params:
            alpha, gammas = 1 / params["C"], scale_gammas(swaps, np.full((1, n), 1 / n))
        else:
            alpha, gammas = params["alpha"], width_gammas(swaps, params)
        order = np.random.default_rng(problem.seed).permutation(n)  # The first are the landmarks.
        swaps = swaps.centred(n, np.append(order, np.arange(n, n + len(test))))
        Y, weights = ridge_targets(problem)[train[order]], problem.weights(train)[order]
        mean = weights @ Y / n
        roots = np.sqrt(np.append(weights, np.ones(len(test))))
        Y = (Y - mean) * roots[:n, None]

        distances, features = np.empty((2, size, len(roots)))
        seen, unseen, jitter = features[:, :n], features[:, n:], JITTER * np.eye(size)
        outputs = np.empty((len(gammas), len(test), len(mean)))
        for index, column in each_fit(swaps, distances):
            _similarities(distances, column, gammas[index], roots, features)
            system = seen @ seen.T + (alpha / roots[:size]) * features[:, :size] + jitter
            outputs[index] = unseen.T @ dposv(system, seen @ Y, overwrite_a=True)[1]
        outputs += mean
        return (
            np.concatenate([1 - outputs, outputs], axis=-1) if problem.n_classes == 2 else outputs
        )


@kernel
def _similarities(
    distances: Floats, column: Floats, gamma: float, scales: Floats, features: Floats
) -> None:
    for landmark in range(len(features)):
        own = column[landmark]
        for row in range(len(column)):
            squared = distances[landmark, row] + (column[row] - own) ** 2
            features[landmark, row] = scales[row] * decay(gamma * squared)
