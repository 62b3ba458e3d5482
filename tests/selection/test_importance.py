import numpy as np
import pytest
from boruta import BorutaPy
from numpy.testing import assert_array_equal
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from bidsfibe.scoring.kernels.screening import boruta_test


def planted(n_classes, rows=250, columns=12, seed=0):
    """Columns 0, 1 and 2 predict."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    y = X[:, :3].sum(axis=1) + 0.3 * rng.normal(size=rows)
    if n_classes:
        y = np.searchsorted(np.quantile(y, np.arange(1, n_classes) / n_classes), y)
    return X, y


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_agrees_with_borutapy(n_classes):
    X, y = planted(n_classes)
    forest = (RandomForestClassifier if n_classes else RandomForestRegressor)(max_depth=5)
    peer = BorutaPy(forest, n_estimators=20, max_iter=11, random_state=0).fit(X, y)
    result = boruta_test(X, y, n_classes, seed=0, max_iter=10)
    assert_array_equal(result.confirmed, peer.support_)
    assert_array_equal(np.flatnonzero(result.confirmed), [0, 1, 2])
    assert (result.hits[:3] == result.n_iter).all()
    assert result.importance[:3].min() > 2 * result.importance[3:].max()


def test_a_seed_gives_one_result_in_any_units():
    X, y = planted(0)
    first, rescaled, reseeded = (
        boruta_test(X * scale, y, 0, seed=seed, max_iter=3).importance
        for scale, seed in [(1, 3), (2.0**-40, 3), (1, 4)]
    )
    assert_array_equal(first, rescaled)
    assert (first != reseeded).all()


def test_a_block_is_one_feature():
    X, _ = planted(0, columns=4)
    level = np.arange(len(X)) % 3
    X, y = np.column_stack([X, np.eye(3)[level]]), level + X[:, 0]
    blocks = tuple(map(np.array, ([1], [4, 5, 6], [2], [0], [3])))
    result = boruta_test(X, y, 0, seed=0, blocks=blocks)
    assert_array_equal(np.flatnonzero(result.confirmed), [1, 3])


def test_too_few_iterations_leave_good_features_tentative():
    result = boruta_test(*planted(2), 2, seed=0, max_iter=4)
    assert not result.confirmed.any()
    assert result.tentative[:3].all()
    assert result.tentative.sum() < 6


def test_constant_columns_and_targets_are_rejected():
    X, y = planted(0, rows=40, columns=3)
    for result in boruta_test(X * 0, y, 0, seed=0), boruta_test(X, y * 0, 0, seed=0):
        assert not (result.confirmed | result.tentative).any()
        assert result.n_iter == 8


def test_balance_raises_what_marks_a_rare_class():
    X, y = planted(2)
    y[:10], X[:10, 5] = 2, X[:10, 5] + 4
    plain, balanced = (boruta_test(X, y, 3, seed=0, max_iter=3, balance=b) for b in (False, True))
    assert balanced.importance[5] > 2 * plain.importance[5]
