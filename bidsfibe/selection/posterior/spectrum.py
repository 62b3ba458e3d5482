"""The part of the model that the outcome does not affect: one decomposition of the features."""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import orth
from scipy.linalg.blas import strmm

from bidsfibe.arrays import Floats, Ints, group_sums, row_blocks, take_columns
from bidsfibe.parallel.cache import shared
from bidsfibe.scoring.kernels.penalty import (
    MANY_COLUMNS,
    WELL_CONDITIONED,
    eigenvectors,
    is_very_tall,
    single_gram,
)
from bidsfibe.selection.scaling import Scaling

# A sum of squares this small, for each row of standardised values, is rounding error.
ROUNDING = 1e-9
# The leverage along further axes is much alike in all rows, and costly to compute.
_EXACT_AXES = 64


class Relatives(NamedTuple):
    """Makes the rows of relatives, or of one person's repeat scans, independent."""

    groups: Ints
    correlation: float
    """Between the outcomes of two rows of a group."""

    @classmethod
    def of(cls, groups: Ints | None, outcomes: Floats, unpenalised: Floats) -> Self | None:
        """Estimate the correlation from the outcomes, one a column. None if there is none."""
        if groups is None:
            return None
        groups = np.unique(groups, return_inverse=True)[1]
        if groups.max() + 1 == len(groups):
            return None
        # A column that changes between visits would hide that the outcome itself does not.
        versions = (outcomes - outcomes.mean(axis=0), residuals(unpenalised, outcomes))
        share = min(_within_share(groups, version) for version in versions)
        correlation = math.ceil((1 - share) / _STEP) * _STEP
        return cls(groups, correlation) if correlation > 0 else None

    def decorrelate(self, X: np.ndarray) -> Floats:
        """Whiten for a random intercept. At a correlation of 1, each group becomes its mean."""
        means = _means(self.groups, X)
        if self.correlation == 1:
            return means
        ratio = self.correlation / (1 - self.correlation)
        taken = 1 - (1 + np.bincount(self.groups) * ratio) ** -0.5
        return X - (means * taken[:, None])[self.groups]

    def restore(self, values: Floats) -> Floats:
        """Undo `decorrelate`. At a correlation of 1, each row gets its group's value."""
        if self.correlation == 1:
            return values[self.groups]
        ratio = self.correlation / (1 - self.correlation)
        added = (1 + np.bincount(self.groups) * ratio) ** 0.5 - 1
        return values + (_means(self.groups, values) * added[:, None])[self.groups]


class Spectrum(NamedTuple):
    X: Floats
    """Standardised features on independent rows, less what the unpenalised columns explain."""
    axes: Floats
    """The eigenvectors of the rows' Gram matrix if `X` is wide, and else of the columns'."""
    eigenvalues: Floats
    varying: Ints
    """The features of which something is left."""
    basis: Floats
    """Orthonormal columns that span the intercept and the unpenalised columns."""
    gain: Floats
    """What each feature was multiplied by."""
    relatives: Relatives | None

    @classmethod
    def of(
        cls,
        X: Floats,
        unpenalised: Floats,
        relatives: Relatives | None = None,
        in_place: bool = False,
    ) -> Self:
        X, basis, gain = _adjusted(X, unpenalised, relatives, in_place)
        return cls(X, *_decomposed(X), basis, gain, relatives)

    @classmethod
    def shared(cls, X: Floats, unpenalised: Floats, relatives: Relatives | None) -> Self:
        """Decompose a training set once for all its shuffles and targets, while memory allows."""
        X, basis, gain = shared(_adjusted, X, unpenalised, relatives)
        return cls(X, *shared(_decomposed, X), basis, gain, relatives)

    @property
    def dof(self) -> int:
        return self.basis.shape[0] - self.basis.shape[1]

    def adjust(self, y: Floats) -> Floats:
        """Treat an outcome, or several columns, as `X` was treated, but keep the unit."""
        if self.relatives:
            y = self.relatives.decorrelate(y.reshape(len(y), -1)).reshape(-1, *y.shape[1:])
        return y - self.basis @ (self.basis.T @ y)

    def rotate(self, y: Floats) -> tuple[Floats, float]:
        """Return the outcome along the principal axes, and its sum of squares outside them."""
        y = self.adjust(y)
        along = self.along(y)
        return along, max(float(y @ y - along @ along), 0.0)

    def along(self, rows: Floats) -> Floats:
        """Return adjusted vectors, one a row, along the principal axes."""
        return rows @ self.axes if _is_wide(self.X) else rows @ self.X @ self.axes / self._lengths

    def loadings(self, count: int) -> Floats:
        """Return the directions of the leading components among the features, one a column."""
        if _is_wide(self.X):
            return self.X.T @ self.axes[:, -count:] / self._lengths[-count:]
        return self.axes[:, -count:]

    def leverages(self, shares: Floats) -> Floats:
        """Return each row's leverage in a fit that takes these shares of the principal axes."""
        if _is_wide(self.X):
            return self.axes**2 @ shares
        leading, rest = slice(-_EXACT_AXES, None), slice(-_EXACT_AXES)
        axes = self.X @ (self.axes[:, leading] / self._lengths[leading])
        return axes**2 @ shares[leading] + shares[rest].sum() / len(axes)

    def rotated(self, features: Ints) -> Floats:
        """Return some columns of `X` along the principal axes."""
        if _is_wide(self.X):
            return self.axes.T @ take_columns(self.X, features)
        return (self.axes[features] * self._lengths).T

    def products(self, along: Floats) -> Floats:
        """Return every feature's product with vectors that are given along the principal axes."""
        if _is_wide(self.X):
            return along @ self.axes.T @ self.X
        return along * self._lengths @ self.axes.T

    def squares(self, background: float) -> Floats:
        """Return every feature's whitened sum of squares, precisely enough to rank them."""
        if not background:
            return np.einsum("ij,ij->j", self.X, self.X)
        [weights] = self.whitening(np.array([background]))
        if not _is_wide(self.X):
            return self.axes**2 @ (self.eigenvalues * weights)
        # A triangular factor in single precision takes a quarter of the time of rotating them all.
        factor = np.linalg.cholesky(np.eye(len(self.X)) - self.axes * (1 - weights) @ self.axes.T)
        columns = self.X.T.astype(np.float32)
        whitened = strmm(1.0, factor, columns, side=1, lower=True, overwrite_b=True)
        return np.einsum("ji,ji->j", whitened, whitened).astype(float)

    @property
    def _lengths(self) -> Floats:
        return np.sqrt(self.eigenvalues)

    def whitening(self, backgrounds: Floats) -> Floats:
        """Return the weight of each principal axis, with a row for each size of background."""
        return 1 / (1 + np.outer(backgrounds, self.eigenvalues))


def _adjusted(
    X: Floats, unpenalised: Floats, relatives: Relatives | None, in_place: bool = False
) -> tuple[Floats, Floats, Floats]:
    scaling = Scaling.fit(X)
    X, design = scaling.apply(X, in_place), design_matrix(unpenalised)
    if relatives:
        X, design = relatives.decorrelate(X), relatives.decorrelate(design)
    basis = orth(design, rcond=RANK_TOLERANCE)
    explained = basis.T @ X
    for rows in row_blocks(X):
        X[rows] -= basis[rows] @ explained
    return X, basis, scaling.gain


def _decomposed(X: Floats) -> tuple[Floats, Floats, Ints]:
    eigenvalues, axes = _eigenvectors_of_products(X)
    first = np.searchsorted(eigenvalues, ROUNDING * len(X), side="right")
    varying = np.flatnonzero(np.einsum("ij,ij->j", X, X) > ROUNDING * len(X))
    return axes[:, first:], eigenvalues[first:], varying


def _eigenvectors_of_products(X: Floats) -> tuple[Floats, Floats]:
    if is_very_tall(X) and X.shape[1] >= MANY_COLUMNS:
        eigenvalues, axes = eigenvectors(single_gram(X))
        # Single precision cannot tell near copies of a column apart.
        if eigenvalues[0] > WELL_CONDITIONED * eigenvalues[-1]:
            return eigenvalues.astype(float), axes.astype(float)
    return eigenvectors(X @ X.T if _is_wide(X) else X.T @ X)


def _is_wide(X: Floats) -> bool:
    return X.shape[0] <= X.shape[1]


# Correlations are rounded up to a multiple of this: that errs towards less evidence, and lets
# shuffled outcomes share a decomposition.
_STEP = 0.25


def _within_share(groups: Ints, centred: Floats) -> float:
    within = ((centred - _means(groups, centred)[groups]) ** 2).sum()
    total = max((centred**2).sum(), np.finfo(float).tiny)
    return float(within / total * len(groups) / (len(groups) - groups.max() - 1))


def _means(groups: Ints, X: Floats) -> Floats:
    return group_sums(X, groups) / np.bincount(groups)[:, None]


# A category's indicators sum to the intercept, so the columns are seldom of full rank.
RANK_TOLERANCE = 1e-8


def design_matrix(columns: Floats) -> Floats:
    """Return an intercept and the standardised columns."""
    return np.column_stack([np.ones(len(columns)), Scaling.fit(columns).apply(columns)])


def slopes(columns: Floats, outcomes: Floats) -> Floats:
    standard = np.linalg.lstsq(design_matrix(columns), outcomes, rcond=RANK_TOLERANCE)[0]
    return standard[1:] * Scaling.fit(columns).gain[:, None]


def residuals(columns: Floats, outcomes: Floats) -> Floats:
    design = design_matrix(columns)
    return outcomes - design @ np.linalg.lstsq(design, outcomes, rcond=RANK_TOLERANCE)[0]
