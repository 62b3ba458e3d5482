"""One Gibbs chain over the strong effects, with the weak background integrated out."""

# ruff: noqa: NPY002
# In compiled code `np.random` is Numba's own generator, one for each thread.

import math
from typing import NamedTuple

import numpy as np

from bidsfibe.arrays import Floats, Ints
from bidsfibe.scoring.kernels.compiling import compilers
from bidsfibe.scoring.kernels.vectorised import decay, inlined, inner

kernel, _, _ = compilers(fastmath=True, allocates=True)
_JUMPS_PER_SWEEP = 3
_BATCH = 32


class Likelihood(NamedTuple):
    """The data, whitened once for each size of the background, which is the first axis."""

    gram: Floats
    diagonal: Floats
    products: Floats
    """Of each candidate with the outcome."""
    squares: Floats
    """The outcome's sum of squares."""
    log_weight: Floats
    """The size's log prior, less half the log determinant of the outcome's covariance."""
    dof: float


class Prior(NamedTuple):
    """Equally likely values. A strong effect is normal around plus or minus a slab's centre."""

    centres: Floats
    variances: Floats
    shares: Floats
    """Of strong effects among all features."""
    n_features: int


class Chain(NamedTuple):
    """The states that are kept, one a row."""

    strong: Floats
    scores: Floats
    """Each candidate's product with the whitened residual."""
    level: Ints
    """The index of the background's size."""
    noise: Floats


class _Scales(NamedTuple):
    noise: float
    centre: float
    variance: float


@kernel
def run_chain(
    data: Likelihood, prior: Prior, chain: Chain, level: int, burn_in: int, thin: int, seed: int
) -> None:
    """Fill `chain`, starting from no strong effects and the background's size at `level`."""
    np.random.seed(seed)
    n_levels, size = data.products.shape
    strong, scores, active = np.zeros(size), np.zeros(size), np.zeros(size, np.intp)
    residuals, log_variances = np.zeros(n_levels), np.zeros(len(prior.variances))
    for i in range(len(log_variances)):
        log_variances[i] = math.log(prior.variances[i])
    work = np.zeros((2, size + n_levels + len(prior.centres) + len(prior.shares)))
    slab, share = len(prior.centres) // 2, prior.shares[0]
    noise, n_active, scored_level = data.squares[level] / data.dof, 0, -1

    for step in range(-burn_in, len(chain.level) * thin):
        gram, diagonal = data.gram[level], data.diagonal[level]
        if level != scored_level:
            for j in range(size):
                scores[j] = data.products[level, j]
            for i in range(n_active):
                _subtract(scores, strong[active[i]], gram[active[i]])
            scored_level = level

        scales = _Scales(noise, prior.centres[slab], prior.variances[slab])
        n_active = _sweep(gram, diagonal, strong, scores, scales, share, active, work)
        for _ in range(min(n_active, _JUMPS_PER_SWEEP)):
            i = int(np.random.random() * n_active)
            active[i] = _jump(gram, diagonal, strong, scores, scales, active[i], work)

        if step >= 0 and step % thin == 0:
            row = step // thin
            chain.level[row], chain.noise[row] = level, noise
            for j in range(size):
                chain.strong[row, j], chain.scores[row, j] = strong[j], scores[j]

        # Draw the background's size with the noise variance integrated out, then that variance.
        for i in range(n_levels):
            residuals[i] = _residual(data, i, strong, active, n_active)
            work[0, i], work[1, i] = data.log_weight[i] - data.dof / 2 * math.log(residuals[i]), 1
        level = _choose(work, n_levels)
        noise = residuals[level] / (2 * np.random.standard_gamma(data.dof / 2))

        total, squares = _slab_sums(strong, active, n_active, scales)
        for i in range(len(prior.centres)):
            deviance = squares + prior.centres[i] * (n_active * prior.centres[i] - 2 * total)
            work[0, i] = -(n_active * log_variances[i] + deviance / prior.variances[i]) / 2
            work[1, i] = 1
        slab = _choose(work, len(prior.centres))

        n_weak = prior.n_features - n_active
        for i in range(len(prior.shares)):
            work[0, i] = n_active * math.log(prior.shares[i])
            work[0, i] += n_weak * math.log(1 - prior.shares[i])
            work[1, i] = 1
        share = prior.shares[_choose(work, len(prior.shares))]


@inner
def _sweep(
    gram: Floats,
    diagonal: Floats,
    strong: Floats,
    scores: Floats,
    scales: _Scales,
    share: float,
    active: Ints,
    work: Floats,
) -> int:
    """Redraw each strong effect given the others. List those that are not 0, and count them."""
    n_active = 0
    odds = share / (1 - share) * math.exp(-(scales.centre**2) / (2 * scales.variance))
    against, evidence, known = work[0], work[1], 0
    for j in range(len(strong)):
        if j == known:
            # Few effects change, so the next features' odds are worked out together.
            known = min(j + _BATCH, len(strong))
            for i in range(np.uintp(j), np.uintp(known)):
                exponent, factor = _evidence(
                    scores[i] + diagonal[i] * strong[i], diagonal[i], scales
                )
                against[i], evidence[i] = decay(exponent), factor
        uniform, effect = np.random.random(), 0.0
        if uniform * against[j] < (1 - uniform) * odds * evidence[j]:
            effect = _draw_effect(scores[j] + diagonal[j] * strong[j], diagonal[j], scales)
            active[n_active] = j
            n_active += 1
        if effect != strong[j]:
            _subtract(scores, effect - strong[j], gram[j])
            strong[j], known = effect, j + 1
    return n_active


@inner
def _jump(
    gram: Floats,
    diagonal: Floats,
    strong: Floats,
    scores: Floats,
    scales: _Scales,
    source: int,
    work: Floats,
) -> int:
    """Move a strong effect to any free feature, and return that feature.

    Without this move, correlated features would seldom trade places.
    """
    _subtract(scores, -strong[source], gram[source])
    strong[source] = 0.0
    exponents, weights = work[0], work[1]
    for j in range(len(strong)):
        exponent, factor = _evidence(scores[j], diagonal[j], scales)
        free = strong[j] == 0
        exponents[j], weights[j] = exponent * free, factor * free
    target = _choose(work, len(strong))
    strong[target] = _draw_effect(scores[target], diagonal[target], scales)
    _subtract(scores, strong[target], gram[target])
    return target


@inlined
def _evidence(score: float, diagonal: float, scales: _Scales) -> tuple[float, float]:
    """Return e and f, where the Bayes factor of a strong effect is proportional to f exp(e)."""
    variance = 1 / (1 / scales.variance + diagonal / scales.noise)
    pull, centre = abs(score) / scales.noise, scales.centre / scales.variance
    both_sides = (1 + decay(2 * variance * pull * centre)) / 2
    return variance * (pull + centre) ** 2 / 2, math.sqrt(variance / scales.variance) * both_sides


@inner
def _draw_effect(score: float, diagonal: float, scales: _Scales) -> float:
    variance = 1 / (1 / scales.variance + diagonal / scales.noise)
    pull, centre = score / scales.noise, scales.centre / scales.variance
    mean = variance * (pull + centre * _draw_side(variance * pull * centre))
    return mean + math.sqrt(variance) * np.random.standard_normal()


@inner
def _slab_sums(strong: Floats, active: Ints, n_active: int, scales: _Scales) -> tuple[float, float]:
    """Draw each effect's side of the slab. Return the sum of side x effect, and of squares."""
    total = squares = 0.0
    for i in range(n_active):
        effect = strong[active[i]]
        total += effect * _draw_side(effect * scales.centre / scales.variance)
        squares += effect * effect
    return total, squares


@inner
def _draw_side(tilt: float) -> float:
    """Draw 1 or -1, with chances proportional to exp(tilt) and exp(-tilt)."""
    likelier = math.copysign(1.0, tilt)
    return likelier if np.random.random() * (1 + decay(2 * abs(tilt))) < 1 else -likelier


@inner
def _residual(data: Likelihood, level: int, strong: Floats, active: Ints, n_active: int) -> float:
    """Return the whitened residual sum of squares."""
    total = data.squares[level]
    for i in range(n_active):
        j = active[i]
        overlap = strong[j] * data.diagonal[level, j] / 2 - data.products[level, j]
        for other in range(i):
            overlap += strong[active[other]] * data.gram[level, j, active[other]]
        total += 2 * strong[j] * overlap
    return max(total, 1e-12 * data.squares[level])


@inner
def _choose(work: Floats, count: int) -> int:
    """Draw an index below `count`, with chances proportional to `exp(work[0]) * work[1]`."""
    exponents, weights = work[0], work[1]
    highest, total = exponents[0], 0.0
    for i in range(count):
        highest = max(highest, exponents[i])
    for i in range(count):
        weights[i] *= decay(highest - exponents[i])
        total += weights[i]
    position, last = total * np.random.random(), 0
    for i in range(count):
        if weights[i]:
            position, last = position - weights[i], i
            if position < 0:
                break
    return last


@inner
def _subtract(scores: Floats, effect: float, row: Floats) -> None:
    for j in range(len(scores)):
        scores[j] -= effect * row[j]
