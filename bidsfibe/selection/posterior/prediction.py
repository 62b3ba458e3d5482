"""The posterior mean as a linear model, from chains short enough to run for every shuffle."""

from typing import NamedTuple

import numpy as np

from bidsfibe.arrays import Floats, Ints
from bidsfibe.selection.posterior.relatives import Relatives
from bidsfibe.selection.posterior.sampler import Effort, Posterior
from bidsfibe.selection.posterior.spectrum import Spectrum
from bidsfibe.selection.posterior.unpenalised import residuals, slopes

# On planted effects, far longer chains and more candidates add under 0.005 to R².
_EFFORT = Effort(candidates=250, chains=2, burn_in=50, draws=100, thin=2)


class LinearFit(NamedTuple):
    """One column for each outcome."""

    coef: Floats
    intercept: Floats
    error: Floats
    """The mean squared error to expect in new rows."""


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
