import numpy as np
import pandas as pd
import pytest

from bidsfibe import Bayes, TrainedModel, evaluate
from bidsfibe.data.assemble import assemble
from bidsfibe.saved_model.norms import Norms
from bidsfibe.settings import Question
from bidsfibe.study.sources import FrameColumns

NAMES = ["lh_insula_thickness", "Left-Lateral-Ventricle", "Left-Hippocampus"]


def cohort(n, seed, sites=("a", "b")):
    """Return the measures, the people, their sites, and the z-scores that made the measures."""
    rng = np.random.default_rng(seed)
    age, male, z = rng.uniform(20, 80, n), rng.random(n) < 0.5, rng.normal(size=(n, 3))
    head, site = rng.normal(1.4e6 + 1.5e5 * male, 1e5), rng.choice(sites, n).astype(object)
    scanner = pd.Series(site).map({"a": 0, "b": 1, "c": -2}).to_numpy()
    measures = [
        3 - ((age - 20) / 80) ** 2 + 0.1 * scanner + (0.05 + age / 1000) * z[:, 0],
        np.exp(8 + age / 50 + 0.2 * scanner + 0.5 * z[:, 1]),
        head / 400 + 100 * male + 200 * scanner + 250 * z[:, 2],
    ]
    people = pd.DataFrame({"age": age, "sex": np.where(male, "m", "f"), "head size": head})
    return pd.DataFrame(dict(zip(NAMES, measures, strict=True))), people, site, z


def scored(norms, X, people, site, n_adapting=0):
    return norms.z(X, people, site, np.isin(site, norms.sites), np.arange(len(X)) < n_adapting)


@pytest.fixture(scope="module")
def norms():
    X, people, site, _ = cohort(2000, 0)
    return Norms.of(X.mask(np.random.default_rng(0).random(X.shape) < 0.1), people, site)


@pytest.mark.parametrize(("sites", "n_adapting"), [(("a", "b"), 0), (("c",), 200)])
def test_z_is_the_noise_that_made_the_measures(norms, sites, n_adapting):
    X, people, site, truth = cohort(1000, 1, sites)
    z, cautions = scored(norms, X, people, site, n_adapting)
    assert np.abs(z - truth).mean(axis=0).max() < 0.15
    assert not cautions


@pytest.mark.parametrize(
    ("name", "value"), [("age", np.nan), ("sex", np.nan), ("sex", "1"), ("head size", 1500.0)]
)
def test_an_unknown_covariate_widens_the_norm_and_is_named(norms, name, value):
    X, people, site, _ = cohort(3000, 2)
    z, [caution] = scored(norms, X, people.assign(**{name: value}), site)
    assert z.std(axis=0) == pytest.approx(1, abs=0.08)
    assert caution.kind == "z_without"


def test_ages_in_months_get_no_z(norms):
    X, people, site, _ = cohort(5, 3)
    z, [caution] = scored(norms, X, people.assign(age=12 * people["age"]), site)
    assert np.isnan(z).all()
    assert caution.kind == "z_beyond_ages"


@pytest.mark.parametrize(("trained_at", "n_adapting"), [("a", 0), ("n/a", 4)])
def test_a_site_without_enough_controls_is_named(trained_at, n_adapting):
    X, people, site, _ = cohort(60, 6, ("a",))
    norms = Norms.of(X, people, np.full_like(site, trained_at))
    [caution] = scored(norms, *cohort(10, 7, ("c",))[:3], n_adapting).cautions
    assert caution.kind == "z_at_new_site"


def test_a_saved_model_compares_with_its_controls(tmp_path):
    def study(n, seed, site):
        X, people, _, z = cohort(n, seed, (site,))
        ill = np.arange(n) % 2 == 1
        X[NAMES[2]] -= 500 * ill
        z[:, 2] -= 2 * ill
        table = X.join(people.rename(columns={"head size": "eTIV"}))
        return table, pd.Series(np.where(ill, "AD", "control"), name="group"), z

    X, y, _ = study(400, 4, "a")
    evaluate(Bayes(), X, y, folds=2, permutations=0).model.save(tmp_path)
    model = TrainedModel.load(tmp_path)
    assert (model.norms.given, model.norms.of_whom) == (["age", "sex", "head size"], "control")
    for site, question in {"a": Question(), "c": Question(adapt_on=("age > 0",))}.items():
        X, y, truth = study(200, 5, site)
        X["sex"] = X["sex"].map({"m": "Male", "f": "Female"})
        data = assemble(FrameColumns(X.join(y), question), "group", question, like=model)
        applied = model.apply(data)
        z = pd.DataFrame(applied.z, columns=[one.name for one in model.features])
        assert np.abs(z[NAMES] - truth).mean().max() < 0.3
        assert not applied.z_cautions
