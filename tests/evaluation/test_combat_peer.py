import numpy as np
import pandas as pd
import pytest
from neuroCombat import neuroCombat

from bidsfibe.evaluation.preprocessing.site_effects import Combat


def test_sites_are_harmonised_as_neurocombat_does():
    rng = np.random.default_rng(0)
    site, age = rng.choice(4, 300, p=[0.1, 0.2, 0.3, 0.4]), rng.normal(size=(300, 1))
    X = rng.normal(size=(300, 20)) * rng.uniform(0.5, 2, (4, 20))[site]
    X += 10 + rng.normal(size=(4, 20))[site] + age

    people = pd.DataFrame({"site": site, "age": age[:, 0]})
    expected = neuroCombat(X.T, people, "site", continuous_cols=["age"])["data"].T
    ours = Combat.fit(X, site, 4, age, np.ones(20, bool)).apply(X, site, age)
    assert ours == pytest.approx(expected, abs=1e-5)
