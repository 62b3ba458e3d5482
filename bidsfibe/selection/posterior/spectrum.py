"""The part of the model that the outcome does not affect: one decomposition of the features."""

from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import orth

from bidsfibe.arrays import Floats, Ints, row_blocks
from bidsfibe.parallel.cache import shared
from bidsfibe.scoring.penalty import eigenvectors
from bidsfibe.selection.posterior.relatives import Relatives
from bidsfibe.selection.posterior.unpenalised import RANK_TOLERANCE, design_matrix
from bidsfibe.selection.scaling import Scaling

# A sum of squares this small, for each row of standardised values, is rounding error.
ROUNDING = 1e-9


class Spectrum(NamedTuple):
    X: Floats
    """Standardised features on independent rows, less what the unpenalised columns explain."""
    rotated: Floats
    """The rows of `X` along its principal axes."""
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
        """Treat an outcome as `X` was treated, but keep its unit."""
        if self.relatives:
            y = self.relatives.decorrelate(y[:, None])[:, 0]
        return y - self.basis @ (self.basis.T @ y)

    def rotate(self, y: Floats) -> tuple[Floats, float]:
        """Return the outcome along the principal axes, and its sum of squares outside them."""
        y = self.adjust(y)
        along = self.rotated @ (y @ self.X) / self.eigenvalues
        return along, max(float(y @ y - along @ along), 0.0)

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
    wide = X.shape[0] <= X.shape[1]
    eigenvalues, axes = eigenvectors(X @ X.T if wide else X.T @ X)
    first = np.searchsorted(eigenvalues, ROUNDING * len(X), side="right")
    eigenvalues, axes = eigenvalues[first:], axes[:, first:]
    rotated = axes.T @ X if wide else (axes * np.sqrt(eigenvalues)).T
    varying = np.flatnonzero(np.einsum("ij,ij->j", rotated, rotated) > ROUNDING * len(X))
    return rotated, eigenvalues, varying
