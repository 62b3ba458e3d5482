"""Set the priors, run the chains, and turn their states into effects.

A feature's effect is a weak normal background, which all have, plus a strong effect, which few
have. The background's variance is a multiple of the noise's, so it can be integrated out.
So can a smooth part, which is a second background over columns of its own.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from bidsfibe.arrays import Floats, Ints
from bidsfibe.selection.posterior.gibbs import Chain, Likelihood, Prior, run_chain
from bidsfibe.selection.posterior.spectrum import ROUNDING, Spectrum

# The background's sizes, as shares of the largest that the data allow. They are closest
# together at the top, where the likelihood is sharpest.
_LEVELS = np.linspace(0, 1, 10) ** 2.5
_WIDTHS = np.gradient(np.log(_LEVELS[1:]))
_LOG_PRIOR = np.log([1, *_WIDTHS / _WIDTHS.sum()])
"""No background has half the prior; the rest is uniform on a log scale."""
_SMOOTH_SIZES = np.array([0, 0.2, 1, 5])
"""The smooth part's variance, over the noise's. None has half the prior."""
_SMOOTH_LOG_PRIOR = np.log([3, 1, 1, 1])
_SLAB_SPREADS = np.array([0.25, 0.5, 1.0])
"""The standard deviation of the strong effects' sizes, over their mean."""
_SMALLEST_SLAB = 10
"""A typical strong effect has at least this squared z score, in a feature unlike all others."""


class Effort(NamedTuple):
    candidates: int
    """At most this many features may have a strong effect."""
    chains: int
    burn_in: int
    draws: int
    """Kept from each chain."""
    thin: int
    fewest: float = 1
    """The lowest number of strong effects that the prior expects."""


class _SmoothPart(NamedTuple):
    """The smooth part's columns, whitened for each size of the background: the first axis."""

    rotated: Floats
    """Along the principal axes, and not whitened."""
    axes: Floats
    eigenvalues: Floats
    """With `axes`, of the columns' Gram matrix. The products below are along those axes."""
    with_candidates: Floats
    with_outcome: Floats

    @classmethod
    def of(
        cls, spectrum: Spectrum, columns: Floats, y: Floats, candidates: Floats, weights: Floats
    ) -> Self:
        columns, y = spectrum.adjust(columns), spectrum.adjust(y)
        rotated = spectrum.along(columns.T)
        taken = rotated * (1 - weights[:, None])
        eigenvalues, axes = np.linalg.eigh(columns.T @ columns - taken @ rotated.T)
        with_candidates = axes.mT @ ((rotated - taken) @ candidates)
        with_outcome = np.einsum("lij,li->lj", axes, y @ columns - taken @ spectrum.along(y))
        return cls(rotated.T, axes, np.maximum(eigenvalues, 0), with_candidates, with_outcome)

    @property
    def variances(self) -> Floats:
        """Of the posterior of the weights, by size of background, size of smooth part and axis."""
        return _SMOOTH_SIZES[:, None] / (1 + _SMOOTH_SIZES[:, None] * self.eigenvalues[:, None])

    def integrated_out(self, data: Likelihood) -> Likelihood:
        """Return the likelihood for every pair of sizes, by Woodbury's identity."""
        variances = self.variances
        gram = np.empty((len(variances) * len(_SMOOTH_SIZES), *data.gram.shape[1:]))
        for level, (background, size) in enumerate(np.ndindex(variances.shape[:2])):
            taken = self.with_candidates[background] * variances[background, size, :, None] ** 0.5
            np.subtract(data.gram[background], taken.T @ taken if size else 0, out=gram[level])
        weights = variances * self.with_outcome[:, None]
        products = data.products[:, None] - weights @ self.with_candidates
        squares = data.squares[:, None] - (weights * self.with_outcome[:, None]).sum(axis=2)
        volumes = np.log1p(_SMOOTH_SIZES[:, None] * self.eigenvalues[:, None]).sum(axis=2)
        return Likelihood(
            gram=gram,
            diagonal=np.einsum("ljj->lj", gram).copy(),
            products=products.reshape(len(gram), -1),
            squares=squares.ravel(),
            log_weight=(data.log_weight[:, None] + _SMOOTH_LOG_PRIOR - volumes / 2).ravel(),
            dof=data.dof,
        )

    def weights(self, strong: Floats) -> Floats:
        """Return the mean weights for every pair of sizes, given its strong effects."""
        strong = strong.reshape(len(self.axes), len(_SMOOTH_SIZES), -1)
        left = self.with_outcome[:, None] - strong @ self.with_candidates.mT
        return (self.variances * left @ self.axes.mT).reshape(-1, self.axes.shape[1])

    def dof(self) -> Floats:
        return (self.variances * self.eigenvalues[:, None]).sum(axis=2).ravel()


@dataclass(frozen=True, eq=False)
class Posterior:
    """Draws of the effects of standardised features on one outcome."""

    spectrum: Spectrum
    along: Floats
    outside: float
    backgrounds: Floats
    """The size at each of the chains' levels."""
    candidates: Ints
    rotated: Floats
    """The candidates' columns along the principal axes."""
    diagonal: Floats
    states: Chain
    """The chains, one after another."""
    smooth: _SmoothPart | None
    strong_dof: float
    """What the strong effects, and the search for them, take of the degrees of freedom."""

    @classmethod
    def sample(
        cls, spectrum: Spectrum, y: Floats, effort: Effort, seed: int, smooth: Floats | None = None
    ) -> Self | None:
        """Return None if the unpenalised columns leave nothing to explain, or nothing to use."""
        along, outside = spectrum.rotate(y)
        total = outside + float(along @ along)
        if spectrum.dof < 2 or not spectrum.varying.size or total <= ROUNDING * y.var() * len(y):
            return None
        backgrounds = _largest_background(spectrum, along, outside) * _LEVELS
        weights = spectrum.whitening(backgrounds)
        candidates = _candidates(spectrum, along, backgrounds[[0, -1]], effort.candidates)
        rotated = spectrum.rotated(candidates)
        data = _likelihood(rotated, along, outside, weights, spectrum.dof)
        prior = _prior(len(spectrum.varying), spectrum.dof, total / spectrum.dof, effort.fewest)
        part = None
        if smooth is not None:
            part = _SmoothPart.of(spectrum, smooth, y, rotated, weights)
            data = part.integrated_out(data)
            backgrounds = np.repeat(backgrounds, len(_SMOOTH_SIZES))

        n_states = effort.chains * effort.draws
        strong, scores = np.empty((2, n_states, len(candidates)))
        states = Chain(strong, scores, np.empty(n_states, np.intp), np.empty(n_states))
        for i, start in enumerate(np.random.default_rng(seed).integers(2**31, size=effort.chains)):
            chain = Chain._make(one[i * effort.draws : (i + 1) * effort.draws] for one in states)
            # Chains start at opposite ends, so that their agreement means something.
            level = 0 if i % 2 else len(backgrounds) - 1
            run_chain(data, prior, chain, level, effort.burn_in, effort.thin, start)
        dof = _strong_dof(data, states)
        return cls(
            spectrum,
            along,
            outside,
            backgrounds,
            candidates,
            rotated,
            data.diagonal,
            states,
            part,
            dof,
        )

    def effects(self, members: list[int] | slice = slice(None)) -> tuple[Floats, Floats]:
        """Return the mean and standard deviation of candidates' whole effects, in each state."""
        strong, scores, level, noise = self.states
        background = self.backgrounds[level, None]
        unknown = np.maximum(1 - background * self.diagonal[:, members][level], 0)
        mean = strong[:, members] + background * scores[:, members]
        return mean, np.sqrt(noise[:, None] * background * unknown)

    def mean(self) -> Floats:
        """Return the posterior mean effect of every feature."""
        shares, strong, residuals = self._by_level()
        shrunk = self.backgrounds[:, None] * self.spectrum.whitening(self.backgrounds) * residuals
        mean = self.spectrum.products(shares @ shrunk)
        mean[self.candidates] += shares @ strong
        return mean

    def smooth_mean(self) -> Floats:
        """Return the posterior mean weight of each of the smooth part's columns."""
        assert self.smooth is not None
        shares, strong, _ = self._by_level()
        return shares @ self.smooth.weights(strong)

    def leverages(self) -> Floats:
        """Return how far each row pulls its own fit. Only the background's pull differs by row."""
        shares, dof = self._by_level()[0], self.spectrum.dof
        weak = self.spectrum.leverages(1 - shares @ self.spectrum.whitening(self.backgrounds))
        smooth_dof = shares @ self.smooth.dof() if self.smooth else 0
        return 1 - (1 - weak) * (1 - smooth_dof / dof) * max(1 - self.strong_dof / dof, 0.1)

    def _by_level(self) -> tuple[Floats, Floats, Floats]:
        """Return each background's share of states, its mean strong effects, and their residual."""
        member = self.states.level == np.arange(len(self.backgrounds))[:, None]
        strong = member @ self.states.strong / np.maximum(member.sum(axis=1, keepdims=True), 1)
        fitted = strong @ self.rotated.T
        if self.smooth:
            fitted += self.smooth.weights(strong) @ self.smooth.rotated.T
        return member.mean(axis=1), strong, self.along - fitted


def _strong_dof(data: Likelihood, states: Chain) -> float:
    """A posterior mean's degrees of freedom are the variance of its fit, over the noise's."""
    total = 0.0
    for level in np.unique(states.level):
        strong, noise = (part[states.level == level] for part in (states.strong, states.noise))
        used = np.flatnonzero(strong.any(axis=0))
        deviations, gram = strong[:, used] - strong[:, used].mean(axis=0), data.gram[level]
        total += (deviations @ gram[np.ix_(used, used)] * deviations).sum(axis=1) @ (1 / noise)
    return total / len(states.level)


def _largest_background(spectrum: Spectrum, along: Floats, outside: float) -> float:
    """Return the upper confidence limit of the background, were it to explain everything."""
    sizes = np.geomspace(0.01, 300, 60) / len(spectrum.varying)
    weights = spectrum.whitening(sizes)
    deviance = spectrum.dof * np.log(outside + weights @ along**2) - np.log(weights).sum(axis=1)
    return float(sizes[deviance < deviance.min() + 3][-1])


def _candidates(spectrum: Spectrum, along: Floats, backgrounds: Floats, limit: int) -> Ints:
    """Return the features with the highest z scores, beside any of the backgrounds."""
    if len(spectrum.varying) <= limit:
        return spectrum.varying
    products = spectrum.products(spectrum.whitening(backgrounds) * along)[:, spectrum.varying]
    squares = np.array([spectrum.squares(size) for size in backgrounds])[:, spectrum.varying]
    ranks = np.argsort(np.argsort(-(products**2) / squares, axis=1), axis=1).min(axis=0)
    return spectrum.varying[np.sort(np.argsort(ranks, kind="stable")[:limit])]


def _likelihood(
    rotated: Floats, along: Floats, outside: float, weights: Floats, dof: int
) -> Likelihood:
    gram = np.empty((len(weights), rotated.shape[1], rotated.shape[1]))
    for level, weight in enumerate(weights):
        whitened = rotated * np.sqrt(weight)[:, None]
        np.matmul(whitened.T, whitened, out=gram[level])
    return Likelihood(
        gram=gram,
        diagonal=np.einsum("ljj->lj", gram).copy(),
        products=weights * along @ rotated,
        squares=outside + weights @ along**2,
        log_weight=_LOG_PRIOR + np.log(weights).sum(axis=1) / 2,
        dof=float(dof),
    )


def _prior(n_features: int, dof: int, variance: float, fewest: float) -> Prior:
    sizes = np.sqrt(variance * np.geomspace(min(_SMALLEST_SLAB / dof, 0.5), 1, 24))
    centres = np.repeat(sizes, len(_SLAB_SPREADS))
    spreads = np.outer(sizes, _SLAB_SPREADS).ravel()
    # From the fewest to a quarter of the features, or of the rows if those are fewer.
    highest = min(n_features, dof) / 4 / n_features
    shares = np.geomspace(min(fewest / n_features, highest), highest, 12)
    return Prior(centres, spreads**2, shares, n_features)
