"""Test directly whether imaging is related to the outcome, given the design's other columns.

Under the shuffles, any statistic gives an exact test. This one is a sum of Bayes factors, each a
function of a few matrix products, so that a batch of shuffles is the columns of one matrix.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh, orth
from scipy.stats import rankdata

from bidsfibe.arrays import Floats, Ints, row_blocks
from bidsfibe.data.data import NOT_IMAGING, AnalysisData, Loader, Role
from bidsfibe.evaluation.inference.shuffles import Places, Scheme, Shuffler, covariate_design
from bidsfibe.evaluation.preprocessing.least_squares import residuals
from bidsfibe.results.records import PermutationTest
from bidsfibe.selection.curved import fourier_features
from bidsfibe.selection.posterior.spectrum import Relatives
from bidsfibe.selection.scaling import Scaling

Singles = NDArray[np.float32]

MOST_SHUFFLES, FEWEST_SHUFFLES = 9999, 999
_BUDGET = 2.5e11  # multiplications for one target: a few seconds, on a table that takes minutes
_COST_OF_A_ROW = 1500  # to shuffle it and to meet the smooth features, in multiplications
_CLIP = 4  # standard deviations
_WEAK_SHARES = np.array([0.03, 0.07, 0.15, 0.3, 0.5, 0.7, 0.85])  # of the outcome's variance
_BACKGROUND = 3  # the one among those on which a strong effect is sought
_STRONG_SHARE = 0.15
_LOG_WEIGHTS = np.log([0.8, 0.3, 2.4, 0.5])
"""Of weak effects, a strong one, a strong one among weak ones, and a curve. They average 1."""
_COMPONENTS, _FOURIER_PAIRS = 16, 128
_TIE = 1e-3  # Statistics this close are equal but for rounding.
_SMOOTH = 6000  # sets this random stream apart


class Shuffled(NamedTuple):
    statistics: Floats
    """That of the real outcome, and then those of its shuffles."""
    scheme: Scheme


class Axes(NamedTuple):
    """The principal axes of some columns of length 1."""

    columns: Singles
    eigenvalues: Singles
    vectors: Singles
    """Among the rows if those are fewer than the columns, and else among the columns."""

    @classmethod
    def of(cls, columns: Singles) -> Self:
        n, p = columns.shape
        gram = columns @ columns.T if n < p else columns.T @ columns
        eigenvalues, vectors = eigh(gram, driver="evd")  # NumPy would use double precision.
        kept = eigenvalues > 1e-5 * eigenvalues.max(initial=0)
        return cls(columns, eigenvalues[kept], vectors[:, kept])

    @property
    def is_wide(self) -> bool:
        return self.columns.shape[0] < self.columns.shape[1]

    def along(self, Y: Singles, products: Singles) -> Singles:
        """Return outcomes along the axes, given also their products with the columns."""
        if self.is_wide:
            return self.vectors.T @ Y
        return self.vectors.T @ products / np.sqrt(self.eigenvalues)[:, None]

    def loadings(self) -> Singles:
        """Return the columns along the axes."""
        if self.is_wide:
            return self.vectors.T @ self.columns
        return (self.vectors * np.sqrt(self.eigenvalues)).T

    def fitted_shares(self) -> Singles:
        """Return how much of each axis ridge fits, with a row for each share of weak effects."""
        n, p = self.columns.shape
        signal = np.outer(_WEAK_SHARES / (1 - _WEAK_SHARES) * n / max(p, 1), self.eigenvalues)
        return (signal / (1 + signal)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Evidence:
    """All of the statistic that the outcome does not affect."""

    relatives: Relatives | None
    """Were a person's scans taken as independent, a model would fit any shuffle by recognising
    the person. Shuffles keep the groups' correlation, so allowing for it keeps the test exact."""
    basis: Singles
    """Orthonormal columns that span the covariates and sites."""
    weights: Singles
    """Higher in the rows whose features are extreme. Beside covariates the shuffles are not exact:
    outcomes may be more extreme in those same rows, and then count as longer."""
    linear: Axes
    smooth: Axes
    background: Singles
    """What the weak background takes from each feature, along each axis."""
    left: Singles
    """What it leaves of each feature's squared length."""

    @classmethod
    def of(cls, data: AnalysisData, basis: Floats, seed: int) -> Self:
        columns = _unit_residuals(basis, data.columns(Role.IMAGING).values)
        outcomes = residuals(basis, data.task.as_numbers(data.y))
        if relatives := Relatives.of(data.groups, outcomes, basis[:, :0]):
            basis = orth(relatives.decorrelate(basis), rcond=1e-8)
            blocks = (columns[:, block] for block in row_blocks(columns.T, 64))
            parts = [_unit_residuals(basis, relatives.decorrelate(block)) for block in blocks]
            columns = np.hstack([np.empty((len(basis), 0), np.float32), *parts])
        linear, has_covariates = Axes.of(columns), bool(data.names(*NOT_IMAGING))
        weights = np.einsum("ij,ij->i", linear.columns, linear.columns)
        weights = (
            (1 + weights / (weights.mean() or 1)) / 2 if has_covariates else np.ones_like(weights)
        )
        loadings = linear.loadings()
        smooth = _fourier_features(linear, loadings, np.random.default_rng([seed, _SMOOTH]))
        background = linear.fitted_shares()[_BACKGROUND, :, None] * loadings
        left = 1 - np.einsum("ij,ij->j", background, loadings)
        return cls(
            relatives,
            basis.astype(np.float32),
            weights,
            linear,
            Axes.of(_unit_residuals(basis, smooth)),
            background,
            left,
        )

    def statistics(self, outcomes: Singles) -> Floats:
        """Return the log Bayes factor of each row of `outcomes`."""
        if self.relatives:
            outcomes = self.relatives.decorrelate(outcomes.T).T.astype(np.float32)
        outcomes = outcomes - outcomes @ self.basis @ self.basis.T
        squares = np.square(outcomes)
        lengths = np.sqrt(np.maximum(squares.sum(axis=1), squares @ self.weights))[:, None]
        Y: Singles = (outcomes / np.where(lengths > 1e-4, lengths, np.inf)).T.astype(
            np.float32, copy=False
        )
        products = self.linear.columns.T @ Y
        along = self.linear.along(Y, products)
        weak, unexplained = self._weak_effects(self.linear, along)
        smooth, _ = self._weak_effects(self.smooth, self.smooth.along(Y, self.smooth.columns.T @ Y))
        beside_weak = (products - self.background.T @ along) / np.sqrt(unexplained[_BACKGROUND])
        terms = [
            _log_mean_exp(weak),
            self._one_strong_effect(products, np.ones_like(self.left)),
            weak[_BACKGROUND] + self._one_strong_effect(beside_weak, self.left),
            _log_mean_exp(smooth),
        ]
        return _log_mean_exp(np.array(terms) + _LOG_WEIGHTS[:, None]).astype(float)

    @property
    def _dof(self) -> int:
        return max(self.basis.shape[0] - self.basis.shape[1], 1)

    def _weak_effects(self, axes: Axes, along: Singles) -> tuple[Singles, Singles]:
        """Return ridge's log marginal likelihoods over the null's, and its residual squares."""
        fitted = axes.fitted_shares()
        unexplained = np.maximum(1 - fitted @ np.square(along), 1e-6)
        penalty = np.log1p(-np.minimum(fitted, 1 - 1e-7)).sum(axis=1, keepdims=True)
        return (penalty - self._dof * np.log(unexplained)) / 2, unexplained

    def _one_strong_effect(self, products: Singles, squares: Singles) -> Singles:
        prior = self._dof * _STRONG_SHARE / (1 - _STRONG_SHARE)
        shrinkage = (prior / (1 + prior * squares))[:, None]
        logs = np.log1p(-np.minimum(np.square(products) * shrinkage, 1 - 1e-6))
        logs *= -self._dof / 2
        logs -= np.log1p(prior * squares)[:, None] / 2
        return _log_mean_exp(logs)


def count_shuffles(targets: list[AnalysisData]) -> int:
    """Return fewer than the most only where the test would cost more than the nested evaluation."""
    shapes = (data.columns(Role.IMAGING).values.shape for data in targets)
    cost = max(p * (n + 2 * min(n, p)) + _COST_OF_A_ROW * n for n, p in shapes)
    return int(np.clip(_BUDGET // cost // 1000 * 1000 - 1, FEWEST_SHUFFLES, MOST_SHUFFLES))


def shuffled_statistics(load: Loader, places: Places, n_shuffles: int, seed: int) -> Shuffled:
    data = load()
    basis, shuffler = orth(covariate_design(data), rcond=1e-8), Shuffler.of(data, places)
    evidence = Evidence.of(data, basis, seed)
    # Residuals move for every task, since labels that left their covariates would be noisier.
    outcomes = _unit_residuals(basis, data.task.as_numbers(data.y)).T

    def statistics(donors: Ints) -> Floats:
        terms = (evidence.statistics(column[donors]) for column in outcomes)
        return sum(terms, np.zeros(len(donors)))

    found = list(map(statistics, shuffler.batches(seed, n_shuffles)))
    return Shuffled(np.concatenate(found), shuffler.scheme)


def association_tests(targets: list[Shuffled]) -> list[PermutationTest]:
    corrected = corrected_p_values([one.statistics for one in targets])
    return [
        PermutationTest(
            n=len(statistics) - 1,
            p_value=float(share_as_high(statistics)[0]),
            p_value_corrected=p_value,
            null=statistics[1 : 1 + FEWEST_SHUFFLES].round(3).tolist(),
            statistic="association",
            observed=round(float(statistics[0]), 3),
            tied_share=float(np.mean(np.abs(statistics[1:] - statistics[0]) <= _TIE)),
            **scheme._asdict(),
        )
        for (statistics, scheme), p_value in zip(targets, corrected, strict=True)
    ]


def share_as_high(statistics: Floats) -> Floats:
    """Return the p-value that each statistic would have, were it the real outcome's."""
    return (len(statistics) - np.sort(statistics).searchsorted(statistics - _TIE)) / len(statistics)


def corrected_p_values(by_target: list[Floats]) -> list[float]:
    """Compare each target's p-value with each shuffle's lowest (Westfall and Young 1993)."""
    p = np.array([share_as_high(statistics) for statistics in by_target])
    if len(p) == 1:
        return [float(p[0, 0])]
    # Every target has one draw at the lowest p-value, so the statistics themselves break ties.
    ties = np.round(np.array(by_target) / _TIE)
    order = rankdata(p, "dense") * p.size - rankdata(ties, "dense")
    order = order.reshape(p.shape)
    lowest = order.min(axis=0)
    return [
        max(float((lowest <= own[0]).mean()), own_p[0]) for own, own_p in zip(order, p, strict=True)
    ]


def _unit_residuals(basis: Floats, X: np.ndarray) -> Singles:
    """Return the columns that vary given the covariates, clipped, and at length 1."""
    found = np.empty(X.shape, np.float32, order="F")
    varies = np.zeros(X.shape[1], dtype=bool)
    for block in row_blocks(X.T, 64):
        values = X[:, block].astype(float)
        size = Scaling.fit(values).spread
        values = residuals(basis, values)
        values = Scaling.fit(values, size=size * 1e3).apply(values).clip(-_CLIP, _CLIP)
        values -= basis @ (basis.T @ values)
        lengths = np.linalg.norm(values, axis=0)
        varies[block] = (lengths > 0) & (size > 0)
        found[:, block] = values / np.where(varies[block], lengths, 1)
    return found if varies.all() else found[:, varies]


def _fourier_features(axes: Axes, loadings: Singles, rng: np.random.Generator) -> Singles:
    """Return random Fourier features of the leading components, for a Gaussian kernel."""
    eigenvalues = axes.eigenvalues[-_COMPONENTS:]
    scores = axes.columns @ (loadings[-_COMPONENTS:].T / np.sqrt(eigenvalues))
    scores *= np.sqrt(len(scores) / (eigenvalues.sum() or 1))
    frequencies = rng.standard_normal((len(eigenvalues), _FOURIER_PAIRS), np.float32)
    return fourier_features(scores, frequencies)


def _log_mean_exp(logs: Singles) -> Singles:
    if not len(logs):
        return np.zeros(logs.shape[1], np.float32)
    highest = logs.max(axis=0)
    return highest + np.log(np.exp(np.maximum(logs - highest, -80)).mean(axis=0))
