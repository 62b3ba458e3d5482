"""Models by name. The command line reads this, so it imports nothing heavy until one is built."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from pkgutil import resolve_name
from random import Random
from typing import Any

from bidsfibe.errors import UsageError, did_you_mean
from bidsfibe.models.recipes import RECIPES, Recipe

SETS = {
    "consensus": ("forest", "linear-svm", "rbf-svm"),
    "linear": ("ridge", "lasso-lars", "elastic-net", "logistic", "cox"),
    "all": tuple(RECIPES),
}
"""A set holds those of its members that suit the task."""
POSTERIOR_MEAN = "bayes"
"""A model without a recipe, which only the method of that name fits."""
MODEL_NAMES = (*RECIPES, *SETS)
METRIC_NAMES = (
    *("mae", "mse", "mape", "r2", "pearson", "spearman"),
    *("accuracy", "balanced-accuracy", "precision", "recall", "f1"),
    *("auc", "brier", "log-loss", "roc-corner"),
    *("partial-likelihood", "c-index"),
)
RANDOM_DRAWS = 8


@dataclass(frozen=True)
class Model:
    name: str
    task: str
    params: Mapping[str, Any]
    fixed: bool = False
    """Never tuned."""
    estimator: Any = None
    """A user's own, in place of a catalogue entry."""

    @property
    def recipe(self) -> Recipe:
        return RECIPES[self.name][self.task]

    @property
    def is_linear(self) -> bool:
        """A user's own estimator is not known to be."""
        return self.estimator is None and is_linear(self.name)

    @property
    def is_covered_by_direct_test(self) -> bool:
        return self.estimator is None and direct_test_covers(self.name)

    def with_params(self, **params: Any) -> "Model":
        return replace(self, params={**self.params, **params})

    def variants(self, seed: int) -> list["Model"]:
        """List the settings that tuning tries: the whole grid, or a seeded sample of it."""
        if self.fixed:
            return [self]
        space = self.recipe.space
        grid = [dict(zip(space, values, strict=True)) for values in product(*space.values())]
        if self.recipe.random_search:
            drawn = Random(int(seed)).sample(range(len(grid)), RANDOM_DRAWS)
            grid = [grid[index] for index in sorted(drawn)]
        return [self.with_params(**params) for params in grid]

    def build(self, seed: int = 0, n_columns: int = 1) -> Any:
        """Return an unfitted, seeded estimator for that many columns."""
        from sklearn.base import clone

        estimator = (
            self._from_recipe(n_columns) if self.estimator is None else clone(self.estimator)
        )
        unseeded = {
            name: seed
            for name, value in estimator.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        }
        return estimator.set_params(**unseeded)

    def _from_recipe(self, n_columns: int) -> Any:
        recipe = self.recipe
        params = {**recipe.solver, **self.params}
        if recipe.boosts:
            params["estimator"] = resolve_name(recipe.boosts)()
        if "width" in params:
            from sklearn.gaussian_process.kernels import RBF

            # Distances between standardised rows grow with the root of the number of columns.
            params["kernel"] = RBF(params.pop("width") * n_columns**0.5, "fixed")
        estimator = resolve_name(recipe.estimator)()
        if "C" in params and hasattr(estimator, "alpha"):  # scikit-learn 1.10's logistic regression
            params["alpha"] = 1 / params.pop("C")
        return estimator.set_params(**params)


def is_linear(name: str) -> bool:
    """Say whether the model of this name, as results store it, is known to be linear."""
    recipes = RECIPES.get(name, {}).values()
    return any(recipe.is_linear for recipe in recipes)


def direct_test_covers(name: str) -> bool:
    """Say whether the direct test of association looks for all that this model can find."""
    return name == POSTERIOR_MEAN or is_linear(name)


def task_of(estimator: Any) -> str | None:
    """Return the task of a scikit-learn regressor or classifier, and None for anything else."""
    from sklearn.utils import get_tags

    if isinstance(estimator, type) or not hasattr(estimator, "__sklearn_tags__"):
        return None
    tasks = {"classifier": "classification", "regressor": "regression"}
    return tasks.get(get_tags(estimator).estimator_type)


def resolve_models(model: Any, task: str) -> list[Model]:
    """Turn a name, a set's name, a scikit-learn estimator or a list of them into models."""
    if isinstance(model, Model):
        return [model]
    if isinstance(model, str):
        return _named(model, task)
    if not isinstance(model, list | tuple):
        return [_own(model, task)]
    if not model:
        raise UsageError("The list of models is empty. Name at least one, such as 'ridge'.")
    models = [member for part in model for member in resolve_models(part, task)]
    return [member for index, member in enumerate(models) if member not in models[:index]]


def _named(spelling: str, task: str) -> list[Model]:
    name = spelling.lower().replace("_", "-")
    if name not in MODEL_NAMES:
        raise UsageError(f"Unknown model '{spelling}'.{did_you_mean(name, MODEL_NAMES)}")
    if (name, task) == ("ridge", "survival"):
        name = "cox"  # The linear model with a ridge penalty, and so the default.
    members = [member for member in SETS.get(name, (name,)) if task in RECIPES[member]]
    if not members:
        suitable = ", ".join(known for known in RECIPES if task in RECIPES[known])
        raise UsageError(f"The model '{name}' cannot do {task}. Choose from: {suitable}.")
    fixed = name == "consensus"
    return [Model(member, task, dict(RECIPES[member][task].settings), fixed) for member in members]


def _own(estimator: Any, task: str) -> Model:
    if isinstance(estimator, type) or not hasattr(estimator, "__sklearn_tags__"):
        raise UsageError(f"A model is a name or a scikit-learn estimator, not {estimator!r}.")
    name = type(estimator).__name__
    if task_of(estimator) != task:
        raise UsageError(f"The estimator {name} cannot do {task}.")
    return Model(name, task, {}, fixed=True, estimator=estimator)
