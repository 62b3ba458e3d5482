"""Set the priors, run the chains, and turn their states into effects.

A feature's effect is a weak normal background, which all have, plus a strong effect, which few
have. The background's variance is a multiple of the noise's, so it can be integrated out.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from bidsfibe.arrays import Floats, Ints
from bidsfibe.selection.posterior.gibbs import Chain, Likelihood, Prior, run_chain
from bidsfibe.selection.posterior.spectrum import ROUNDING, Relatives, Spectrum, residuals, slopes
from bidsfibe.tasks.base import LinearFit

# The background's sizes, as shares of the largest that the data allow. They are closest
# together at the top, where the likelihood is sharpest.
_LEVELS = np.linspace(0, 1, 10) ** 2.5
_WIDTHS = np.gradient(np.log(_LEVELS[1:]))
_LOG_PRIOR = np.log([1, *_WIDTHS / _WIDTHS.sum()])
"""No background has half the prior; the rest is uniform on a log scale."""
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


@dataclass(frozen=True, eq=False)
class Posterior:
    """Draws of the effects of standardised features on one outcome."""

    spectrum: Spectrum
    along: Floats
    outside: float
    backgrounds: Floats
    candidates: Ints
    rotated: Floats
    """The candidates' columns along the principal axes."""
    diagonal: Floats
    states: Chain
    """The chains, one after another."""

    @classmethod
    def sample(cls, spectrum: Spectrum, y: Floats, effort: Effort, seed: int) -> Self | None:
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
        prior = _prior(len(spectrum.varying), spectrum.dof, total / spectrum.dof)

        n_states = effort.chains * effort.draws
        strong, scores = np.empty((2, n_states, len(candidates)))
        states = Chain(strong, scores, np.empty(n_states, np.intp), np.empty(n_states))
        for i, start in enumerate(np.random.default_rng(seed).integers(2**31, size=effort.chains)):
            chain = Chain._make(part[i * effort.draws : (i + 1) * effort.draws] for part in states)
            # Chains start at opposite ends, so that their agreement means something.
            level = 0 if i % 2 else len(backgrounds) - 1
            run_chain(data, prior, chain, level, effort.burn_in, effort.thin, start)
        return cls(
            spectrum, along, outside, backgrounds, candidates, rotated, data.diagonal, states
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

    def unexplained(self) -> float:
        """Estimate the share of variance left in new rows, by generalised cross-validation."""
        shares, _, residuals = self._by_level()
        weights = self.spectrum.whitening(self.backgrounds)
        dof, n_strong = self.spectrum.dof, np.count_nonzero(self.states.strong, axis=1).mean()
        free = (dof - (1 - weights).sum(axis=1)) * max(1 - n_strong / dof, 0.1)
        errors = (self.outside + ((weights * residuals) ** 2).sum(axis=1)) * (dof / free) ** 2
        return float(np.clip(shares @ errors / (self.outside + self.along @ self.along), 0, 1))

    def _by_level(self) -> tuple[Floats, Floats, Floats]:
        """Return each background's share of states, its mean strong effects, and their residual."""
        member = self.states.level == np.arange(len(self.backgrounds))[:, None]
        strong = member @ self.states.strong / np.maximum(member.sum(axis=1, keepdims=True), 1)
        fitted = strong @ self.rotated.T
        return member.mean(axis=1), strong, self.along - fitted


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


def _prior(n_features: int, dof: int, variance: float) -> Prior:
    sizes = np.sqrt(variance * np.geomspace(min(_SMALLEST_SLAB / dof, 0.5), 1, 24))
    centres = np.repeat(sizes, len(_SLAB_SPREADS))
    spreads = np.outer(sizes, _SLAB_SPREADS).ravel()
    # From one strong effect to a quarter of the features, or of the rows if those are fewer.
    highest = min(n_features, dof) / 4 / n_features
    shares = np.geomspace(min(1 / n_features, highest), highest, 12)
    return Prior(centres, spreads**2, shares, n_features)


# Short enough to run for every shuffle.
# On planted effects, far longer chains and more candidates add under 0.005 to R².
_EFFORT = Effort(candidates=250, chains=2, burn_in=50, draws=100, thin=2)


def posterior_mean(
    X: Floats, kept: Ints, outcomes: Floats, groups: Ints | None, seed: int
) -> LinearFit:
    """Fit each column of `outcomes`. The `kept` columns of X are not penalised."""
    centre, mean = X.mean(axis=0), outcomes.mean(axis=0)
    unpenalised = X[:, kept]
    spectrum = Spectrum.shared(X, unpenalised, Relatives.of(groups, outcomes, unpenalised))
    coef, unexplained = np.zeros((X.shape[1], len(mean))), np.ones(len(mean))
    for k, y in enumerate(outcomes.T):
        if posterior := Posterior.sample(spectrum, y, _EFFORT, seed):
            coef[:, k], unexplained[k] = posterior.mean() * spectrum.gain, posterior.unexplained()
    coef[kept] = 0
    coef[kept] = slopes(unpenalised, outcomes - X @ coef)
    error = unexplained * residuals(unpenalised, outcomes).var(axis=0)
    return LinearFit(coef, mean - centre @ coef, error)
