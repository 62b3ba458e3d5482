"""Bayesian sparse regression as a selector, and its posterior mean, curved, as a predictor."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import qr

from bidsfibe.arrays import Bools, Floats, Ints
from bidsfibe.data.encoding import EncodedTable
from bidsfibe.models.catalogue import POSTERIOR_MEAN, Model
from bidsfibe.parallel.cache import shared
from bidsfibe.parallel.plan import Plan
from bidsfibe.scoring.kernels.estimators import fit_final
from bidsfibe.selection.base import Selector, every_feature
from bidsfibe.selection.curved import Bend, CurvedModel, Splines, Taming, Waves
from bidsfibe.selection.posterior.claims import confirm_features
from bidsfibe.selection.posterior.sampler import Effort, Posterior
from bidsfibe.selection.posterior.spectrum import Relatives, Spectrum, slopes
from bidsfibe.selection.search import Selection
from bidsfibe.selection.training import Source, Training
from bidsfibe.tasks.base import LinearFit, Task

# Short enough to run for every shuffle.
# On planted effects, far longer chains and more candidates add under 0.005 to R².
_EFFORT = Effort(candidates=250, chains=2, burn_in=50, draws=100, thin=2, fewest=0.2)
_COMPONENTS = 16
_LENGTH_SCALE = 1.4
"""Of the smooth part's Gaussian kernel, over the components' joint standard deviation."""
_FOURIER_PAIRS = 512
_SMOOTH_COLUMNS = 128
"""The smooth part is fitted in this many leading directions of its Fourier features."""
_ROWS_FOR_A_TERM = 40
_MAX_TERMS = 3
_CONTINUOUS_VALUES = 10
_MAX_LEVERAGE = 0.95
_BEND_TERMS = 2
_BEND_EVIDENCE = 6.2
"""A bend is shrunk to nothing below this chi-squared, which is as rare as two standard errors."""
# Prior standard deviations of the outputs' slope on the score, around 1, and of a change in it.
_SLOPE_SPREAD, _BEND_SPREAD = 0.1, 1.0
_NEWTON_STEPS = 8
# Normal noise makes a fit to few events, or to few of a class, too sure. So it is shrunk as if
# this much more information (events, or the sum of p(1 - p)) had shown no effect.
_PRIOR_INFORMATION = 10


@dataclass(eq=False, repr=False)
class Bayes(Selector):
    """Select the features whose effect a Bayesian linear model confirms.

    Every feature has a weak effect, and a few also have a strong one. The data choose the sizes
    of both and the number of strong effects, so there is nothing to tune. On average, at most a
    tenth of the confirmed features and sets are false. A set holds two or three correlated
    features of which at least one has an effect, and all its members are selected.

    In `evaluate`, predictions are the posterior mean, which reads all features and may curve.

    Parameters
    ----------
    max_features : int, optional
        Select at most this many of the confirmed features.
    keep : list of column names or positions, optional
        Always selected, and in the model without a penalty.
    balance : bool, default=False
        In `evaluate`, predict as if all classes were equally common.
    curve : bool, default=True
        In `evaluate`, tame skewed features and outliers, and let predictions curve. Without it,
        the model is linear and has `coefficients`. Confirmation is the same either way.
    task : {"regression", "classification", "survival"}, optional
        By default, text, categories and targets with two values are classes.
    positive_class : optional
        Of two classes, the one that a direction of 1 makes likelier. By default, not the controls.
    random_state : int, RandomState or None, default=0
        Seeds the chains.

    The parameters that other selectors use to score subsets, such as `model` and `cv`, are
    accepted and do not affect the selection.

    Attributes
    ----------
    confirmed_ : DataFrame
        `feature`, `direction`, `certainty`, `effect`, `effect_low`, `effect_high` and `set`.
    chains_agree_ : bool
        False if the certainties may depend on the seed.
    selected_ : list
        Single features and then the members of sets, the most certain first; then `keep`.
    weights_ : dict
        The certainty of each confirmed feature, or of its set.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 20))
    >>> Bayes().fit(X[:, 1:], X[:, 3] + X[:, 0]).selected_
    [2]
    """

    curve: bool = field(default=True, kw_only=True)

    method = "bayes"
    label = "Bayes"
    confirms = True

    def models(self, task: Task) -> list[Model]:
        return [Model(POSTERIOR_MEAN, task.family, {}, fixed=True)]

    def fit_final(self, training: Training, selection: Selection) -> tuple[Any, list[Model]]:
        X, y, task = training.X, training.y, training.task
        if not X.shape[1] or not np.ptp(y):
            problem = self.problem(training, [])
            return fit_final(problem, selection.models, np.arange(0)), selection.models
        if self.curve:
            return _curved_model(training, self.balance, self.random_state), selection.models
        fit = posterior_mean(
            X,
            training.columns(training.keep),
            task.as_numbers(y),
            training.groups,
            self.random_state,
        )
        return task.linear_estimator(fit, y, self.balance), selection.models

    def _select(self, source: Source, models: list[Model]) -> Plan[Selection]:
        """Confirm nothing here: shuffles need only predictions, and evaluation adds the rest."""
        [selection] = yield [partial(every_feature, source, models)]
        return selection

    def _fit_selection(self, training: Training, table: EncodedTable) -> Selection:
        task, seed = training.task, self.checked(training.task).random_state
        candidates = ~np.isin(np.arange(training.n_features), training.keep)
        confirmed = confirm_features(
            table, candidates, table.values[:, :0], task, training.y, training.groups, seed
        )
        self.confirmed_, self.chains_agree_ = confirmed.table, confirmed.chains_agree
        kept = Selection(list(training.keep), self.models(task))
        return confirmed.added_to(kept, self.max_features)


def posterior_mean(
    X: Floats, kept: Ints, outcomes: Floats, groups: Ints | None, seed: int
) -> LinearFit:
    """Fit each column of `outcomes` linearly. The `kept` columns of X are not penalised."""
    unpenalised = X[:, kept]
    spectrum = Spectrum.shared(X, unpenalised, Relatives.of(groups, outcomes, unpenalised))
    fit = _fit(spectrum, X, unpenalised, None, outcomes, seed)
    fit.linear[kept] = fit.unpenalised
    return LinearFit(fit.linear, fit.intercept, fit.error)


class _Fit(NamedTuple):
    """Weights of three kinds of column, with a column for each outcome."""

    linear: Floats
    unpenalised: Floats
    smooth: Floats
    intercept: Floats
    error: Floats
    held_out: Floats
    """About what each training row would be predicted, had it been left out."""


def _fit(
    spectrum: Spectrum,
    X: Floats,
    unpenalised: Floats,
    smooth: Floats | None,
    outcomes: Floats,
    seed: int,
    trust: Floats | float = 1.0,
) -> _Fit:
    """`trust` multiplies each outcome's penalised weights."""
    columns = X[:, :0] if smooth is None else smooth
    linear, weights = (np.zeros((part.shape[1], outcomes.shape[1])) for part in (X, columns))
    # Without the intercept's leverage, which would make weak predictions oppose their outcomes.
    fixed = (spectrum.basis**2).sum(axis=1) - 1 / len(spectrum.basis)
    leverages = np.zeros((len(fixed), outcomes.shape[1]))
    for k, y in enumerate(outcomes.T):
        if posterior := Posterior.sample(spectrum, y, _EFFORT, seed, smooth):
            linear[spectrum.varying, k] = (posterior.mean() * spectrum.gain)[spectrum.varying]
            leverages[:, k] = posterior.leverages()
            if smooth is not None:
                weights[:, k] = posterior.smooth_mean()
    linear, weights, leverages = trust * linear, trust * weights, trust * leverages + fixed[:, None]
    left = outcomes - X @ linear - columns @ weights
    free = slopes(unpenalised, left)
    left -= unpenalised @ free
    intercept = left.mean(axis=0)
    errors = _held_out_errors(left - intercept, leverages, spectrum.relatives)
    error = np.minimum((errors**2).mean(axis=0), outcomes.var(axis=0))
    return _Fit(linear, free, weights, intercept, error, outcomes - errors)


def _held_out_errors(residuals: Floats, leverages: Floats, relatives: Relatives | None) -> Floats:
    """Approximate each row's error, had it been left out."""
    leverages = np.clip(leverages, 0, _MAX_LEVERAGE)
    odds = leverages / (1 - leverages)
    if relatives is None:
        return residuals + odds * residuals
    return residuals + relatives.restore(odds * relatives.decorrelate(residuals))


def _curved_model(training: Training, balance: bool, seed: int) -> CurvedModel:
    y, task, groups = training.y, training.task, training.groups
    kept, outcomes = training.columns(training.keep), task.as_numbers(y)
    taming, X = shared(_tamed, training.X, kept)
    curves = _kept_curves(X, kept, groups)
    unpenalised = np.hstack([X[:, kept], curves.apply(X)])
    spectrum = Spectrum.shared(X, unpenalised, Relatives.of(groups, outcomes, unpenalised))
    waves, directions, smooth = _smooth_part(spectrum, X, seed)
    classes, shift, trust = None, np.zeros(1), np.ones(1)
    if task.has_link:
        # Curves in a class's indicator would be spent on its floor and ceiling. So fit a linear
        # model first, and then its working response, which is on the scale of the outputs.
        first = _fit(spectrum, X, unpenalised, None, outcomes, seed)
        numbers = LinearFit(np.eye(len(first.error)), np.zeros(len(first.error)), first.error)
        asked, link = (task.linear_estimator(numbers, y, one) for one in (balance, False))
        classes, shift = getattr(link, "classes_", None), asked.intercept_ - link.intercept_
        outputs = first.held_out @ np.atleast_2d(link.coef_).T + link.intercept_
        slope, curvature = task.residuals(y, outputs)
        outcomes = outputs + slope / curvature.mean(axis=0)
        information = curvature.sum(axis=0)
        trust = information / (information + _PRIOR_INFORMATION)
    fit = _fit(spectrum, X, unpenalised, smooth, outcomes, seed, trust)
    fit.linear[kept], curve_weights = np.split(fit.unpenalised, [len(kept)])
    scores = fit.held_out - fit.intercept
    bend = _bend(scores, lambda outputs: task.residuals(y, fit.intercept + outputs), groups)
    return CurvedModel(
        taming=taming,
        linear_weights=fit.linear,
        kept_curves=curves,
        kept_weights=curve_weights,
        smooth=waves,
        smooth_weights=directions @ fit.smooth,
        bend=replace(bend, intercept=bend.intercept + fit.intercept + shift),
        classes_=classes,
    )


def _tamed(X: Floats, kept: Ints) -> tuple[Taming, Floats]:
    taming = Taming.fit(X, ~np.isin(np.arange(X.shape[1]), kept))
    return taming, taming.apply(X)


def _kept_curves(X: Floats, kept: Ints, groups: Ints | None) -> Splines:
    """Share out among the continuous columns as many terms as the independent rows allow."""
    continuous = kept[[len(np.unique(X[:, at])) >= _CONTINUOUS_VALUES for at in kept]]
    n_rows = len(X if groups is None else np.unique(groups))
    n_terms = n_rows // (_ROWS_FOR_A_TERM * max(len(continuous), 1))
    return Splines.fit(X, continuous, min(n_terms, _MAX_TERMS))


def _smooth_part(spectrum: Spectrum, X: Floats, seed: int) -> tuple[Waves, Floats, Floats]:
    """Return Fourier features, their leading directions, and the rows' values along those."""
    rng = np.random.default_rng(seed)
    loadings = spectrum.loadings(_COMPONENTS) * spectrum.gain[:, None]
    components = X @ loadings
    size = components.var(axis=0).sum() ** 0.5 or 1.0
    frequencies = rng.standard_normal((loadings.shape[1], _FOURIER_PAIRS)) / _LENGTH_SCALE
    waves = Waves(loadings / size, components.mean(axis=0) / size, frequencies)
    features = waves.apply(X)
    means = features.mean(axis=0)
    features -= means
    # Subspace iteration comes near enough to the leading eigenvectors, and is far quicker.
    start = rng.standard_normal((features.shape[1], min(_SMOOTH_COLUMNS, len(X))), np.float32)
    for _ in range(2):
        start = qr(features.T @ (features @ start), mode="economic")[0]
    directions = start / np.float32(_FOURIER_PAIRS**0.5)
    values = (features @ directions).astype(float) + means @ directions
    return waves, directions.astype(float), values


def _bend(
    scores: Floats, residuals: Callable[[Floats], tuple[Floats, Floats]], groups: Ints | None
) -> Bend:
    """Fit outputs to held-out scores: by a line, and by a spline as far as evidence goes."""
    outputs = np.arange(scores.shape[1])
    splines = Splines.fit(scores, outputs, _BEND_TERMS)
    design = np.column_stack([np.ones((len(scores), len(outputs))), scores, splines.apply(scores)])
    owned = np.concatenate([outputs, outputs, splines.columns])[:, None] == outputs
    counts = [len(outputs), len(outputs), len(splines.columns)]
    is_term = np.repeat([False, False, True], counts)[:, None]
    precision = np.repeat([1e-6, _SLOPE_SPREAD**-2, _BEND_SPREAD**-2], counts)

    def fitted(free: Bools) -> Floats:
        weights = np.zeros(free.shape)
        for _, k in np.ndindex(_NEWTON_STEPS, len(outputs)):
            slope, curvature = (part[:, k] for part in residuals(scores + design @ weights))
            at = free[:, k]
            information = design[:, at].T * curvature @ design[:, at] + np.diag(precision[at])
            pull = slope @ design[:, at] - precision[at] * weights[at, k]
            step = np.linalg.solve(information, pull)
            weights[at, k] += step / max(np.abs(step).max(), 1)
        return weights

    line = fitted(owned & ~is_term)
    slope, curvature = residuals(scores + design @ line)
    shares = np.zeros(len(outputs))
    for k in outputs:
        straight, terms = (design[:, (owned & kind)[:, k]] for kind in (~is_term, is_term))
        evidence = _score_test(straight, terms, slope[:, k], curvature[:, k], groups)
        shares[k] = 1 - _BEND_EVIDENCE / max(evidence, _BEND_EVIDENCE)
    weights = line + shares * (fitted(owned) - line) if shares.any() else line
    intercept, stretch, bends = np.split(weights, np.cumsum(counts[:2]))
    return Bend(np.diag(intercept).copy(), 1 + np.diag(stretch), splines, bends)


def _score_test(
    fitted: Floats, added: Floats, slope: Floats, curvature: Floats, groups: Ints | None
) -> float:
    """Return the chi-squared for adding columns, allowing for relatives and unequal spread."""
    root = curvature[:, None] ** 0.5
    pulls = (added - fitted @ np.linalg.lstsq(fitted * root, added * root)[0]) * slope[:, None]
    if groups is not None:
        pulls = pd.DataFrame(pulls).groupby(groups).sum().to_numpy()
    return float((pulls @ np.linalg.lstsq(pulls, np.ones(len(pulls)))[0]).sum())
