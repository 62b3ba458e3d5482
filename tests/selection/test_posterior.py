from itertools import product

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from bidsfibe.selection.bayes import posterior_mean
from bidsfibe.selection.posterior import claims
from bidsfibe.selection.posterior.claims import confirmed_claims
from bidsfibe.selection.posterior.sampler import (
    _LOG_PRIOR,
    _SMOOTH_SIZES,
    Effort,
    Posterior,
    _prior,
)
from bidsfibe.selection.posterior.spectrum import Relatives, Spectrum
from bidsfibe.selection.scaling import imputed

NONE = np.zeros(0, dtype=np.intp)


def confirm(X, y, seed=0):
    return confirmed_claims(Spectrum.of(X, X[:, :0]), y[:, None], seed)


def test_the_chains_match_an_exact_sum_over_all_models():
    rng = np.random.default_rng(1)
    n, p = 14, 3
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    y = 0.8 * X[:, 0] - 0.3 * X[:, 2] + rng.normal(size=n)
    spectrum = Spectrum.of(X, X[:, :0])
    posterior = Posterior.sample(spectrum, y, Effort(p, 2, 100, 40_000, 2), seed=0)

    contrasts = np.linalg.svd(np.ones((1, n)))[2][1:]
    A, b = contrasts @ ((X - X.mean(0)) / X.std(0)), contrasts @ y
    prior = _prior(p, n - 1, y.var(ddof=1), fewest=1)
    noise = np.geomspace(0.05, 20, 20)[:, None, None, None, None]
    background = posterior.backgrounds[:, None, None, None]
    # Only the part of y in the span of the features depends on the effects.
    Q, R = np.linalg.qr(A)
    inside, outside = Q.T @ b, b @ b - b @ Q @ Q.T @ b
    evidence, means, models = [], [], list(product([-1, 0, 1], repeat=p))
    for sides in np.array(models):
        spread = noise * background * np.eye(p) + prior.variances[:, None, None] * np.diag(sides**2)
        covariance = noise * np.eye(p) + R @ spread @ R.T
        centre = prior.centres[:, None] * sides
        error = (inside - centre @ R.T)[..., None]
        solved = np.linalg.solve(covariance, error)
        k, variance = np.count_nonzero(sides), noise[..., 0, 0]
        deviance = (error * solved).sum((-2, -1)) + np.linalg.slogdet(covariance)[1]
        deviance += outside / variance + (n - 1 - p) * np.log(variance)
        chance = np.mean((prior.shares / 2) ** k * (1 - prior.shares) ** (p - k))
        evidence.append(np.log(chance) + _LOG_PRIOR[:, None] - deviance / 2)
        means.append(centre + (spread @ R.T @ solved)[..., 0])
    weights = np.exp(evidence - logsumexp(evidence))

    is_strong = weights.sum((1, 2, 3)) @ np.abs(models)
    assert 0.2 < is_strong.max() < 0.9
    assert (posterior.states.strong != 0).mean(0) == pytest.approx(is_strong, abs=0.01)
    levels = np.bincount(posterior.states.level) / len(posterior.states.level)
    assert levels == pytest.approx(weights.sum((0, 1, 3)), abs=0.01)
    exact = (weights[..., None] * means).sum((0, 1, 2, 3))
    assert posterior.mean() == pytest.approx(exact, abs=0.01)
    assert posterior.effects()[0].mean(0) == pytest.approx(exact, abs=0.01)


def test_features_that_cannot_be_told_apart_are_confirmed_as_a_set():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 30))
    X[:, 1] = -X[:, 0] + 0.01 * rng.normal(size=200)
    y = X[:, 0] + X[:, 5] + rng.normal(size=200)
    (single, pair), agreed = confirm(X, y)
    assert agreed
    assert (single.columns, single.directions) == ([5], [1])
    assert single.effects[0, 1] < 1 < single.effects[0, 2]
    assert dict(zip(pair.columns, pair.directions, strict=True)) == {0: 1, 1: -1}


def test_a_seed_fixes_the_result():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 20))
    y = X[:, 0] + rng.normal(size=60)
    first, other, again = (confirm(X, y, seed)[0][0].effects for seed in (1, 2, 1))
    assert (first == again).all() and (first != other).all()


def test_chains_too_short_to_agree_are_reported(monkeypatch):
    monkeypatch.setattr(claims, "_EFFORT", Effort(1000, 4, 0, 1, 1))
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 100)) + rng.normal(size=(300, 1))
    y = X[:, :20] @ rng.choice([-1, 1], 20) + 4 * rng.normal(size=300)
    assert not confirm(X, y)[1]


def test_a_wide_table_is_screened_without_losing_a_masked_effect():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 3000)) + 3 * rng.normal(size=(150, 1))
    y = X[:, 2500] - X[:, 2900] + 0.7 * rng.normal(size=150)
    assert sorted(claim.columns for claim in confirm(X, y)[0]) == [[2500], [2900]]


@pytest.mark.parametrize("n, p", [(2, 3), (3, 1), (5, 40), (30, 1)])
def test_tiny_and_degenerate_tables_give_finite_answers(n, p):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(n, p)), np.full(n, 7.0)])
    for y in (X[:, 0], rng.normal(size=n), np.ones(n)):
        assert all(p not in claim.columns for claim in confirm(X, y)[0])
        for kept in (NONE, np.array([0]), np.arange(p + 1)):
            fit = posterior_mean(X, kept, y[:, None], None, seed=0)
            assert all(np.isfinite(part).all() for part in fit)


def test_the_posterior_mean_ignores_units_and_leaves_kept_columns_unpenalised():
    rng = np.random.default_rng(0)
    X, kept = rng.normal(size=(80, 30)), np.array([3])
    y = (X[:, 0] + 0.1 * X[:, 3] + rng.normal(size=80))[:, None]
    fit = posterior_mean(X, kept, y, None, seed=0)
    assert X[:, 3] @ (y - X @ fit.coef - fit.intercept) == pytest.approx(0, abs=1e-8)
    units = 2.0 ** rng.integers(-10, 10, 30)
    scaled = posterior_mean(X * units, kept, 1024 * y, None, seed=0)
    assert scaled.coef * units[:, None] / 1024 == pytest.approx(fit.coef, abs=1e-6)


def test_the_smooth_part_is_integrated_out_exactly():
    rng = np.random.default_rng(0)
    n = 20
    X, smooth, y = rng.normal(size=(n, 4)), rng.normal(size=(n, 3)), rng.normal(size=n)
    posterior = Posterior.sample(Spectrum.of(X, X[:, :0]), y, Effort(4, 2, 10, 50, 1), 0, smooth)
    A, S, b = (X - X.mean(0)) / X.std(0), smooth - smooth.mean(0), y - y.mean()
    linear, weights = [], []
    for level, strong in zip(posterior.states.level, posterior.states.strong, strict=True):
        weak, size = posterior.backgrounds[level], _SMOOTH_SIZES[level % len(_SMOOTH_SIZES)]
        precision = np.linalg.inv(np.eye(n) + weak * A @ A.T + size * S @ S.T)
        assert posterior.diagonal[level] == pytest.approx(np.diag(A.T @ precision @ A))
        linear.append(strong + weak * A.T @ precision @ (b - A @ strong))
        weights.append(size * S.T @ precision @ (b - A @ strong))
    assert np.any(weights)
    assert posterior.mean() == pytest.approx(np.mean(linear, axis=0))
    assert posterior.smooth_mean() == pytest.approx(np.mean(weights, axis=0))


def test_decorrelated_rows_are_independent():
    groups = np.array([0, 0, 0, 1, 2, 2])
    covariance = 0.5 * np.eye(6) + 0.5 * (groups[:, None] == groups)
    whitening = Relatives(groups, 0.5).decorrelate(np.eye(6))
    assert whitening @ covariance @ whitening.T == pytest.approx(0.5 * np.eye(6))


def test_scans_with_one_outcome_count_once():
    rng = np.random.default_rng(0)
    groups = np.arange(60) // 3 * 5
    y, age = rng.normal(size=(100, 1))[groups], rng.normal(size=(60, 1))
    assert Relatives.of(groups, y, age).decorrelate(y) == pytest.approx(y[::3])
    assert Relatives.of(np.arange(60), y, age) is None


def test_missing_values_are_filled_nearly_as_well_as_by_the_true_covariance():
    covariance = 0.3 * np.eye(20) + 0.7
    X = multivariate_normal(cov=covariance, seed=0).rvs(300)
    holed = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    errors = (imputed(holed) - (X - X.mean(0)) / X.std(0))[np.isnan(holed)]
    assert np.mean(errors**2) < 1.25 / np.linalg.inv(covariance)[0, 0]


def test_one_row_that_is_extreme_in_a_feature_and_the_outcome_confirms_nothing():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 20)), rng.normal(size=100)
    X[0, 7] = y[0] = 12
    assert confirm(X, y)[0] == []


@pytest.mark.parametrize("shape", [(30, 80), (80, 30)])
def test_the_spectrum_whitens_as_the_inverse_covariance_does(shape):
    rng = np.random.default_rng(0)
    spectrum = Spectrum.of(rng.normal(size=shape), rng.normal(size=(shape[0], 2)))
    X, y = spectrum.X, spectrum.adjust(rng.normal(size=shape[0]))
    whitened = np.linalg.solve(np.eye(len(X)) + 0.3 * X @ X.T, X)
    [weights], (along, _) = spectrum.whitening(np.array([0.3])), spectrum.rotate(y)
    rotated = spectrum.rotated(np.arange(5))
    assert spectrum.products(weights * along) == pytest.approx(y @ whitened)
    assert spectrum.squares(0.3) == pytest.approx((X * whitened).sum(axis=0), rel=1e-5)
    assert rotated.T * weights @ rotated == pytest.approx(X[:, :5].T @ whitened[:, :5])


@pytest.mark.parametrize(("unshared", "n_axes"), [(1, 130), (0.002, 130), (0, 129)])
def test_a_very_tall_table_keeps_its_axes_and_its_posterior_mean(monkeypatch, unshared, n_axes):
    rng = np.random.default_rng(0)
    X = 3 * rng.normal(size=(5000, 1)) + rng.normal(size=(5000, 130))
    X[:, -1] = X[:, 5] + unshared * rng.normal(size=len(X))
    y = (X[:, 0] - X[:, 1] + 2 * rng.normal(size=len(X)))[:, None]
    single = Spectrum.of(X, X[:, :0])
    monkeypatch.setattr("bidsfibe.selection.posterior.spectrum.is_very_tall", lambda X: False)
    double = Spectrum.of(X, X[:, :0])
    assert len(single.eigenvalues) == len(double.eigenvalues) == n_axes
    means = [Posterior.sample(one, y[:, 0], claims._EFFORT, 0).mean() for one in (single, double)]
    assert means[0] == pytest.approx(means[1], abs=0.01) and means[0][0] > 2
