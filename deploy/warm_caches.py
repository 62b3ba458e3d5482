"""Compile every kernel and list the fonts while the image is built, so that no run has to."""

import os
import tempfile
from pathlib import Path

from bidsfibe.parallel import environment


def use_every_kernel() -> None:
    import numpy as np

    from bidsfibe import FIBE, FVS, Bayes, Boruta
    from bidsfibe.models.recipes import RECIPES
    from bidsfibe.scoring.registry import FAST_SCORERS

    for n_rows in (30, 600):  # some solvers change method with the number of rows
        X = np.random.default_rng(0).normal(size=(n_rows, 4))
        y = X[:, :3].sum(axis=1)
        targets = {"regression": [y], "classification": [y > 0, np.digitize(y, [-0.5, 0.5])]}
        targets["survival"] = [np.exp(y)]
        for model in FAST_SCORERS:
            for task in RECIPES[model]:
                for target in targets[task]:
                    FIBE(model=model, task=task, cv=2, tune=False).fit(X, target)
                    if n_rows == 30:
                        FVS(model=model, task=task, cv=2, max_features=2).fit(X, target)
    FIBE(metric="pearson").fit(X, y)  # ridge on Gram matrices, as on a large table
    wide = np.random.default_rng(0).normal(size=(len(y), 140))
    FVS(model="lasso", max_features=1).fit(wide, y)  # coordinate descent
    FVS(model="kernel-ridge", tune=False, cv=2, max_features=1).fit(wide, y)  # racing
    for target in (y, y > 0):
        Boruta().fit(X[:30], target[:30])
        Bayes().fit(X[:30], target[:30])


if __name__ == "__main__":
    for variable, name in environment.CACHES.items():
        (environment.INSTALLED_CACHES / name).mkdir(parents=True)
        os.environ[variable] = str(environment.INSTALLED_CACHES / name)
    with tempfile.TemporaryDirectory() as folder:
        environment.prepare(Path(folder))
        use_every_kernel()
        import matplotlib.font_manager  # noqa: F401 (importing it writes the list)
