from dataclasses import replace

import numpy as np

from bidsfibe.workflows.resume import digest
from tests.evaluation.helpers import unchecked_data


def test_checkpoints_belong_to_every_part_of_the_data():
    X = np.random.default_rng(0).normal(size=(30, 3))
    data, again = (unchecked_data(X, X[:, 0]) for _ in range(2))
    assert data.X.names  # a cached view is no part of it
    assert digest([data]) == digest([again])
    changes = ({"adapt": X[:, 1] > 0}, {"groups": np.arange(30)}, {"others": again}, {"y": X[:, 1]})
    assert len({digest([replace(data, **change)]) for change in ({}, *changes)}) == 5
