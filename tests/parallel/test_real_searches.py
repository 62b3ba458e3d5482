"""Searches keep warm starts between their steps, which a resumed search does not have."""

from itertools import count

import numpy as np
import pytest

from bidsfibe import FIBE, FVS, Boruta
from bidsfibe.parallel import checkpoints
from bidsfibe.parallel.runner import Runner, Shared
from bidsfibe.selection.training import Training
from bidsfibe.tasks.classification import Classification
from bidsfibe.tasks.regression import Regression


@pytest.mark.parametrize(
    ("selector", "n_classes"),
    [
        (FIBE(cv=2), 0),
        (FIBE(cv=2, step="first"), 2),
        (FIBE(cv=2, model="consensus", max_features=4), 0),
        (FIBE(cv=2, model="logistic"), 2),
        (FVS(cv=2, model="lasso-lars", stop="paper"), 0),
        (FVS(cv=2, model="rbf-svm", max_features=5), 2),
        (Boruta(max_iter=12), 0),
    ],
    ids=lambda value: getattr(value, "model", value),
)
def test_a_search_stopped_again_and_again_selects_the_same(
    selector, n_classes, tmp_path, monkeypatch
):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 20))  # enough columns for the consensus to race
    y = X[:, :3].sum(axis=1) / 2 + rng.normal(size=50) / 2
    task = Classification((0, 1)) if n_classes else Regression()
    training = Training(
        X=X,
        owners=np.arange(20),
        y=(y > 0).astype(np.intp) if n_classes else y,
        task=task,
        groups=None,
        keep=(),
    )

    def select(folder):
        folder.mkdir(exist_ok=True)
        runner = Runner()
        with runner.checkpoints_in(folder):
            return runner.run("s", [selector.plan(Shared(training).get, task)])[0]

    def save_and_stop(self, save=checkpoints._Journal.save, saves=count(1)):  # noqa: B008
        save(self)
        if next(saves) % 3 == 0:
            raise KeyboardInterrupt

    expected = select(tmp_path / "whole")
    monkeypatch.setattr(checkpoints, "SAVE_EVERY", 0)
    monkeypatch.setattr(checkpoints._Journal, "save", save_and_stop)
    stops, resumed = 0, None
    while resumed is None and stops < 200:
        try:
            resumed = select(tmp_path / "stopped")
        except KeyboardInterrupt:
            stops += 1
    assert stops
    assert resumed == expected
