import numpy as np
import pytest
from sklearn.metrics import roc_curve

from bidsfibe.report.charts.prediction import true_positive_rates


@pytest.mark.parametrize("decimals", [0, 1, 8])
def test_the_roc_curve_is_scikit_learns_also_with_ties(decimals):
    rng, grid = np.random.default_rng(decimals), np.linspace(0, 1, 201)
    cases = rng.random(60) < 0.4
    chances = (0.7 * rng.random(60) + 0.3 * cases).round(decimals)
    expected = np.interp(grid, *roc_curve(cases, chances)[:2])
    np.testing.assert_allclose(true_positive_rates(cases, chances, grid), expected)
