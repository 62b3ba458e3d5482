"""One entry a model: its estimator, fixed settings and search space for each task.

Search spaces suit standardised features and targets. Each lists the simplest model first, since
ties go to the earlier setting.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class Recipe:
    estimator: str
    """As "module:Class", so that reading the catalogue imports nothing."""
    settings: Mapping[str, Any]
    """What the model is when it is not tuned."""
    space: Mapping[str, tuple[Any, ...]]
    solver: Mapping[str, Any] = field(default_factory=dict)
    """Arguments that are neither tuned nor reported."""
    random_search: bool = False
    boosts: str | None = None
    """The estimator inside an AdaBoost."""
    is_linear: bool = False
    """It predicts from a weighted sum of the columns."""


def _regression(recipe: Recipe) -> dict[str, Recipe]:
    return {"regression": recipe}


def _classification(recipe: Recipe) -> dict[str, Recipe]:
    return {"classification": recipe}


def _both(recipe: Recipe, **for_classes: Any) -> dict[str, Recipe]:
    """Add the classifier that is named like the regressor."""
    for_classes.setdefault("estimator", recipe.estimator.replace("Regressor", "Classifier"))
    return {"regression": recipe, "classification": replace(recipe, **for_classes)}


def _svm(settings: dict[str, Any], epsilon: float, costs: tuple[float, ...]) -> dict[str, Recipe]:
    regressor = Recipe(
        "sklearn.svm:SVR",
        settings | {"epsilon": epsilon},
        {"C": costs},
        is_linear=settings["kernel"] == "linear",
    )
    return _both(regressor, estimator="sklearn.svm:SVC", settings=settings)


def _trees(estimator: str, **settings: Any) -> dict[str, Recipe]:
    space = {"max_depth": (2, 3, 5, 8), "min_samples_leaf": (10, 5, 3, 1)}
    settings |= {"max_depth": 5, "min_samples_leaf": 1}
    return _both(Recipe(estimator, settings, space, random_search=True))


def _lasso(name: str) -> dict[str, Recipe]:
    estimator = f"sklearn.linear_model:{name}"
    space = {"alpha": _SPARSITY}
    return _regression(Recipe(estimator, {"alpha": 0.01}, space, _MANY_ITERATIONS, is_linear=True))


_MANY_ITERATIONS = {"max_iter": 5000}
_SPARSITY = (0.2, 0.1, 0.05, 0.02, 0.01, 0.005)
_BOOSTING = {"n_estimators": 100, "learning_rate": 0.1, "max_depth": 3, "subsample": 1.0}
_BOOSTING_SPACE = {
    "learning_rate": (0.02, 0.05, 0.1),
    "max_depth": (1, 2, 3),
    "subsample": (0.6, 1.0),
}

RECIPES: dict[str, dict[str, Recipe]] = {
    "ridge": _both(
        Recipe(
            "sklearn.linear_model:Ridge",
            {"alpha": 1.0},
            {"alpha": tuple(10 ** (step / 4) for step in range(20, -5, -1))},
            is_linear=True,
        ),
        estimator="sklearn.linear_model:RidgeClassifier",
    ),
    "linear-svm": _svm({"kernel": "linear", "C": 1.0}, 0.2, (0.001, 0.01, 0.1, 1.0)),
    "rbf-svm": _svm({"kernel": "rbf", "C": 1.0, "gamma": "scale"}, 0.1, (0.1, 0.3, 1.0, 3.0, 10.0)),
    "tree": _trees("sklearn.tree:DecisionTreeRegressor"),
    "forest": _trees("sklearn.ensemble:RandomForestRegressor", n_estimators=100),
    "extra-trees": _trees("sklearn.ensemble:ExtraTreesRegressor", n_estimators=100),
    "gradient-boosting": _both(
        Recipe(
            "sklearn.ensemble:GradientBoostingRegressor",
            _BOOSTING,
            _BOOSTING_SPACE,
            random_search=True,
        )
    ),
    "xgboost": _both(
        Recipe(
            "xgboost:XGBRegressor",
            _BOOSTING,
            _BOOSTING_SPACE,
            {"n_jobs": 1, "verbosity": 0},
            random_search=True,
        )
    ),
    "sgd": _both(
        Recipe(
            "sklearn.linear_model:SGDRegressor",
            {"penalty": "elasticnet", "alpha": 0.01, "l1_ratio": 0.15},
            {"alpha": (1.0, 0.3, 0.1, 0.03, 0.01, 0.001), "l1_ratio": (0.5, 0.15, 0.0)},
            random_search=True,
            is_linear=True,
        ),
        solver={"loss": "log_loss"},
    ),
    "adaboost-tree": _both(
        Recipe(
            "sklearn.ensemble:AdaBoostRegressor",
            {"n_estimators": 50, "learning_rate": 1.0, "estimator__max_depth": 3},
            {"learning_rate": (0.1, 0.3, 1.0), "estimator__max_depth": (1, 2, 3)},
            random_search=True,
            boosts="sklearn.tree:DecisionTreeRegressor",
        ),
        boosts="sklearn.tree:DecisionTreeClassifier",
    ),
    "adaboost-svm": _both(
        Recipe(
            "sklearn.ensemble:AdaBoostRegressor",
            {"n_estimators": 10, "learning_rate": 1.0, "estimator__C": 1.0},
            {"learning_rate": (0.1, 0.3, 1.0), "estimator__C": (0.1, 1.0, 10.0)},
            random_search=True,
            boosts="sklearn.svm:SVR",
        ),
        # The classifier's row weights sum to 1, which divides C by the number of rows.
        settings={"n_estimators": 10, "learning_rate": 1.0, "estimator__C": 100.0},
        space={"learning_rate": (0.1, 0.3, 1.0), "estimator__C": (30.0, 100.0, 1000.0)},
        boosts="sklearn.svm:SVC",
    ),
    "lasso": _lasso("Lasso"),
    "lars": _regression(
        Recipe(
            "sklearn.linear_model:Lars",
            {"n_nonzero_coefs": 500},
            {"n_nonzero_coefs": (2, 5, 10, 20, 50, 100)},
            is_linear=True,
        )
    ),
    "lasso-lars": _lasso("LassoLars"),
    "elastic-net": _regression(
        Recipe(
            "sklearn.linear_model:ElasticNet",
            {"alpha": 0.01, "l1_ratio": 0.5},
            {"l1_ratio": (0.5, 0.1), "alpha": (1.0, 0.3, 0.1, 0.03, 0.01)},
            _MANY_ITERATIONS,
            is_linear=True,
        )
    ),
    "multitask-lasso": _lasso("MultiTaskLasso"),
    "kernel-ridge": _regression(
        Recipe(
            "sklearn.kernel_ridge:KernelRidge",
            {"kernel": "rbf", "alpha": 1.0},
            {"alpha": (10.0, 3.0, 1.0, 0.3, 0.1)},
        )
    ),
    "gaussian-process": _regression(
        Recipe(
            "sklearn.gaussian_process:GaussianProcessRegressor",
            {"width": 1.0, "alpha": 0.5},
            {"width": (4.0, 2.0, 1.0), "alpha": (1.0, 0.5, 0.1)},
            {"optimizer": None},
        )
    ),
    "logistic": _classification(
        Recipe(
            "sklearn.linear_model:LogisticRegression",
            {"C": 1.0, "l1_ratio": 0.0},
            {"C": (0.001, 0.01, 0.1, 1.0, 10.0)},
            _MANY_ITERATIONS,
            is_linear=True,
        )
    ),
    "logistic-l1": _classification(
        Recipe(
            "sklearn.linear_model:LogisticRegression",
            {"C": 1.0, "l1_ratio": 1.0},
            {"l1_ratio": (1.0, 0.5), "C": (0.03, 0.1, 0.3, 1.0)},
            _MANY_ITERATIONS | {"solver": "saga"},
            is_linear=True,
        )
    ),
    "cox": {
        "survival": Recipe(
            "bidsfibe.scoring.kernels.cox:CoxRegression",
            {"alpha": 1.0},
            {"alpha": tuple(10 ** (step / 2) for step in range(10, -1, -1))},
            is_linear=True,
        )
    },
    "naive-bayes": _classification(
        Recipe(
            "sklearn.naive_bayes:GaussianNB",
            {"var_smoothing": 1e-9},
            {"var_smoothing": (1.0, 0.1, 1e-9)},
        )
    ),
}
