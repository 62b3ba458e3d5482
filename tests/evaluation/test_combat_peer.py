import numpy as np
import pandas as pd
import pytest

from bidsfibe.evaluation.combat import Combat


def test_new_rows_are_harmonised_as_combatlearn_does():
    combatlearn = pytest.importorskip("combatlearn")
    rng = np.random.default_rng(0)
    site, age = rng.choice(4, 300, p=[0.1, 0.2, 0.3, 0.4]), rng.normal(size=(300, 1))
    X = rng.normal(size=(300, 20)) * rng.uniform(0.5, 2, (4, 20))[site]
    X += 10 + rng.normal(size=(4, 20))[site] + age
    train, test = np.arange(200), np.arange(200, 300)

    ours = Combat.fit(X[train], site[train], 4, age[train], np.ones(20, bool))
    peer = combatlearn.ComBat(
        batch=pd.Series(site), continuous_covariates=pd.DataFrame(age), method="fortin"
    ).fit(pd.DataFrame(X).iloc[train])
    expected = np.asarray(peer.transform(pd.DataFrame(X).iloc[test]))
    assert ours.apply(X[test], site[test], age[test]) == pytest.approx(expected, abs=1e-3)
