import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.feature_selection import SelectKBest, f_classif, f_regression

from bidsfibe.scoring.kernels.screening import laplacian_score, prescreen
from tests.selection.test_importance import planted


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_univariate_is_the_f_test(n_classes):
    X, y = planted(n_classes, columns=200)
    X = X * np.arange(1, 201) + 50
    expected = SelectKBest(f_classif if n_classes else f_regression, k=40).fit(X, y)
    passed = prescreen("univariate", X, y, n_classes, size=40, seed=0)
    assert_array_equal(passed, expected.get_support(indices=True))


def test_laplacian_score_follows_its_definition(monkeypatch):
    monkeypatch.setattr("bidsfibe.scoring.kernels.screening.ROWS_AT_ONCE", 8)
    X, _ = planted(0, rows=30, columns=5)
    Z = (X - X.mean(0)) / X.std(0)
    distances = cdist(Z, Z, "sqeuclidean")
    near = np.isin(distances.argsort(1).argsort(1), range(1, 6))
    S = np.exp(-distances / distances[near].mean()) * (near | near.T)
    D = S.sum(1)
    expected = [
        (S * np.subtract.outer(f, f) ** 2).sum() / 2 / (D @ (f - D @ f / D.sum()) ** 2) for f in X.T
    ]
    assert_allclose(laplacian_score(X), expected)


@pytest.mark.parametrize("name", ["boruta", "laplacian", "univariate"])
def test_planted_columns_pass_and_constant_ones_do_not(name):
    X, y = planted(2, rows=120, columns=40)
    X[:, :3] = 0.1
    X[:, [7, 20, 21, 33]] += 8 * y[:, None]
    assert_array_equal(prescreen(name, X, y, 2, size=4, seed=0), [7, 20, 21, 33])
    assert set(prescreen(name, X, y, 2, size=2, seed=0)) < {7, 20, 21, 33}


@pytest.mark.parametrize(("name", "count"), [("boruta", 0), ("laplacian", 3), ("univariate", 3)])
def test_a_few_identical_rows_are_no_error(name, count):
    assert len(prescreen(name, np.ones((4, 3)), np.arange(4.0), 0, size=10, seed=0)) == count
