import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from bidsfibe.errors import UsageError
from bidsfibe.models.catalogue import direct_test_covers, is_linear, resolve_models
from bidsfibe.models.recipes import RECIPES

ENTRIES = [(name, task) for name, tasks in RECIPES.items() for task in tasks]


def names(model, task):
    return [member.name for member in resolve_models(model, task)]


def test_reading_the_catalogue_imports_no_numerical_library():
    code = "import sys, bidsfibe.models.catalogue; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_sets_follow_the_task():
    assert names("linear", "regression") == ["ridge", "lasso-lars", "elastic-net"]
    assert names(["ridge", "linear"], "classification") == ["ridge", "logistic"]
    assert all(model.variants(0) == [model] for model in resolve_models("consensus", "regression"))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("rigde", "Did you mean 'ridge'"),
        ("lasso", "cannot do classification"),
        (Ridge(), "cannot do classification"),
        (Ridge, "a name or a scikit-learn estimator"),
        ([], "empty"),
    ],
)
def test_a_wrong_model_is_explained(model, message):
    with pytest.raises(UsageError, match=message):
        resolve_models(model, "classification")


@pytest.mark.parametrize(("name", "task"), ENTRIES)
def test_every_variant_builds_and_pickles(name, task):
    [model] = resolve_models(name, task)
    variants = model.variants(3)
    assert len(variants) > 1
    assert pickle.loads(pickle.dumps(variants)) == model.variants(3)
    for variant in (variants[0], variants[-1]):
        params = variant.build(seed=3).get_params()
        assert params.get("random_state", 3) == 3
        assert params.get("n_jobs") in (None, 1)


def test_a_users_estimator_is_copied_and_seeded_unless_it_has_a_seed():
    own = make_pipeline(RandomForestRegressor())
    unseeded, seeded = resolve_models([own, RandomForestRegressor(random_state=1)], "regression")
    assert unseeded.build(7)[0].random_state == 7
    assert own[0].random_state is None
    assert seeded.build(7).random_state == 1


def describe(name, task):
    """Return the cells of the manual's row."""

    def values(options):
        shown = [f"{option:g}" if isinstance(option, float) else str(option) for option in options]
        return (
            ", ".join(shown) if len(shown) < 10 else f"{len(shown)} from {shown[0]} to {shown[-1]}"
        )

    recipe = RECIPES[name][task]
    settings = "; ".join(f"{key} {values([value])}" for key, value in recipe.settings.items())
    space = "; ".join(f"{key} {values(options)}" for key, options in recipe.space.items())
    search = "random" if recipe.random_search else "grid"
    return f"{settings} | {search}: {space}".replace("estimator__", "")


def manual_rows():
    for name, tasks in RECIPES.items():
        cells = {task: describe(name, task) for task in tasks}
        if len(cells) == 2 and len(set(cells.values())) == 1:
            cells = {"both": cells["regression"]}
        for task, text in cells.items():
            yield f"| `{name}` | {task} | {text} |"


def test_the_manual_lists_the_catalogue():
    manual = (Path(__file__).parents[2] / "docs" / "models.md").read_text(encoding="utf-8")
    section = manual.split("## Models")[1].split("\n#")[0]
    assert [line for line in section.splitlines() if line.startswith("| `")] == list(manual_rows())


@pytest.mark.parametrize("name", [name for name in RECIPES if name != "cox"])
def test_a_model_is_linear_if_its_estimator_has_coefficients(name):
    X = np.random.default_rng(0).normal(size=(20, 2))
    for task in RECIPES[name]:
        [model] = resolve_models(name, task)
        y = X[:, :1] if name == "multitask-lasso" else (X[:, 0] > 0) * 1
        if "n_estimators" in model.params:
            model = model.with_params(n_estimators=2)
        has_coefficients = hasattr(model.build().fit(X, y), "coef_")
        assert model.is_linear == is_linear(name) == model.recipe.is_linear == has_coefficients


def test_cox_is_linear_and_bayes_and_a_users_estimator_are_not():
    [own] = resolve_models(Ridge(), "regression")
    assert is_linear("cox") and direct_test_covers("bayes") and not is_linear("bayes")
    assert not own.is_linear and not is_linear(own.name)
