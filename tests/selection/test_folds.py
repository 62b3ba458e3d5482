from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.model_selection import KFold

from bidsfibe.errors import UsageError
from bidsfibe.selection.folds import make_folds
from bidsfibe.tasks.classification import Classification
from bidsfibe.tasks.regression import Regression


@pytest.mark.parametrize("seed", range(10))
def test_folds_partition_the_rows_and_keep_groups_whole(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(0, 25, 80)
    rows = SimpleNamespace(y=rng.integers(0, 3, 80), task=Classification((0, 1, 2)), groups=groups)
    folds = make_folds(5, rows, seed)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(80))
    assert all(set(groups[train]).isdisjoint(groups[test]) for train, test in folds)


@pytest.mark.parametrize("seed", range(10))
def test_each_class_is_spread_evenly(seed):
    y = np.random.default_rng(seed).choice(3, 83, p=[0.7, 0.2, 0.1])
    folds = make_folds(5, SimpleNamespace(y=y, task=Classification((0, 1, 2)), groups=None), seed)
    counts = np.array([np.bincount(y[test], minlength=3) for _, test in folds])
    assert np.ptp(counts, axis=0).max() <= 1


@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_a_splitter_that_separates_a_group_is_refused():
    rows = SimpleNamespace(y=np.zeros(20), task=Regression(), groups=np.arange(20) % 10)
    with pytest.raises(UsageError, match="GroupKFold"):
        make_folds(KFold(2), rows, 0)


def test_a_splitter_without_a_seed_follows_ours():
    rows, splitter = SimpleNamespace(y=np.zeros(20), groups=None), KFold(2, shuffle=True)
    first, same, other = (make_folds(splitter, rows, seed)[0][1].tolist() for seed in (0, 0, 1))
    assert first == same != other
    assert splitter.random_state is None
