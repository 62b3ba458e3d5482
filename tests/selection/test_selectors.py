import json

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import parametrize_with_checks

from bidsfibe import FIBE, FVS, Boruta
from bidsfibe.errors import UsageError
from bidsfibe.models.recipes import RECIPES
from bidsfibe.selection.fibe import RULES


def planted(n=80, p=12, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, p))).add_prefix("x")
    return X, 3 * X["x2"] - 2 * X["x0"] + 0.5 * rng.normal(size=n)


@pytest.mark.filterwarnings("ignore:No features were selected")
@parametrize_with_checks([FIBE(), FVS(max_features=3), Boruta(max_iter=10)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.realdata
@pytest.mark.parametrize("case", [0, 1])
def test_fold_lists_equal_those_of_the_authors_program(data, case):
    reference = json.loads((data / "fibe-reference-selections.json").read_text())[case]
    study = data / "aomic-piop2"
    tables = [
        pd.read_csv(study / "derivatives/fs_stats" / name, sep="\t", index_col=0).iloc[:, :34]
        for name in reference["tables"]
    ]
    y = pd.read_csv(study / "participants.tsv", sep="\t", index_col=0)[reference["target"]].dropna()
    cv = KFold(5, shuffle=True, random_state=99)
    fibe = FIBE(cv=cv, tune=False, max_iter=1, max_features=None)
    fibe.fit(pd.concat(tables, axis=1).loc[y.index], y)
    assert fibe.fold_selections_ == reference["fold_selections"]


@pytest.mark.parametrize("voting", [*RULES, "two-stage-union", "two-stage-weighted", "best-fold"])
def test_every_vote_finds_the_planted_features_in_order(voting):
    fibe = FIBE(voting=voting).fit(*planted())
    assert fibe.selected_[:2] == ["x2", "x0"]
    assert len(fibe.fold_selections_) == (10 if voting.startswith("two-stage") else 5)
    assert sum(fibe.relative_weights_.values()) == pytest.approx(1)


def test_first_step_is_one_greedy_pass_in_column_order():
    X, y = planted(p=40)
    cv = KFold(3)
    rows = next(cv.split(X))[0]
    Z, target = scale(X)[rows], y.to_numpy()[rows]

    def loss(columns):
        scoring = "neg_mean_absolute_error"
        inputs = Z[:, columns] if columns else np.zeros((len(Z), 1))
        return -cross_val_score(Ridge(), inputs, target, cv=cv, scoring=scoring).mean()

    chosen = []
    for column in range(40):
        if loss([*chosen, column]) < loss(chosen):
            chosen.append(column)
    for column in list(chosen):
        if loss([c for c in chosen if c != column]) < loss(chosen):
            chosen.remove(column)
    fibe = FIBE(step="first", cv=cv, tune=False, max_iter=1).fit(X.to_numpy(), y)
    assert fibe.fold_selections_[0] == chosen


def test_fvs_adds_what_scikit_learn_adds():
    X, y = planted()
    fvs = FVS(model="ridge", tune=False, cv=KFold(3), max_features=4, stop="paper").fit(X, y)
    peer = SequentialFeatureSelector(
        Ridge(), n_features_to_select=4, cv=KFold(3), scoring="neg_mean_squared_error"
    ).fit(scale(X), y)
    assert set(fvs.history_["feature"]) == set(X.columns[peer.get_support()])
    assert len(fvs.selected_) == fvs.history_["loss"].argmin() + 1


def test_fvs_ranks_models_and_takes_the_best():
    X, y = planted()
    fvs = FVS(model=["tree", "ridge"], max_features=2).fit(X, y)
    assert list(fvs.model_ranking_) == ["ridge", "tree"]
    assert fvs.best_model_ == "ridge"
    assert "alpha" in fvs.best_params_


@pytest.mark.parametrize("method", [FIBE, FVS])
@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (name, n_classes)
        for name, tasks in RECIPES.items()
        for n_classes in (0, 2, 3)
        if ("classification" if n_classes else "regression") in tasks
    ],
)
def test_every_model_finds_a_planted_feature(method, model, n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(72, 2))
    y = X[:, 1] + 0.1 * rng.normal(size=72)
    if n_classes:
        y = pd.qcut(y, n_classes, labels=False).astype(str)
    selector = method(model=model, cv=2, max_features=1, tune=False).fit(X, y)
    assert selector.selected_ == [1]


def test_a_users_classifier_makes_numbers_classes():
    X, y = planted(p=4)
    bands = pd.qcut(y, 3, labels=False)
    assert FIBE(model=KNeighborsClassifier(), cv=2, max_features=1).fit(X, bands).selected_ == [
        "x2"
    ]


@pytest.mark.parametrize("selector", [FIBE(), FVS(), Boruta()])
def test_a_category_enters_whole_and_kept_columns_stay(selector):
    X, y = planted(p=5)
    X["hand"] = np.resize(["left", "right", "both"], len(X))
    y = y + 8 * (X["hand"] == "both") - 8 * (X["hand"] == "left")
    X.iloc[3, 2] = np.nan
    selector.set_params(keep=["x4"]).fit(X, y)
    assert selector.selected_[0] == "hand"
    assert {"x2", "x4"} <= set(selector.get_feature_names_out())
    assert selector.transform(X).shape == (len(X), len(selector.selected_))


def test_of_two_copies_the_earlier_is_chosen_and_a_constant_never():
    X, y = planted(p=4)
    X = X.assign(copy=X["x2"], flat=0.1)
    lists = FIBE().fit(X, y).fold_selections_
    assert all(features[0] == "x2" and "flat" not in features for features in lists)


def test_an_empty_vote_is_a_result():
    fibe = FIBE().fit(np.ones((30, 3)), np.arange(30.0))
    assert fibe.selected_ == []
    assert not fibe.get_support().any()


@pytest.mark.parametrize("prescreen", ["univariate", "boruta"])
def test_prescreened_features_keep_their_names(prescreen):
    X, y = planted(p=60)
    fibe = FIBE(prescreen=prescreen, prescreen_size=5, keep=["x40"]).fit(X.iloc[:, ::-1], y)
    assert fibe.selected_[:2] == ["x2", "x0"]
    assert fibe.selected_[-1] == "x40"


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        (FIBE(voting="weigthed"), "Did you mean 'weighted'"),
        (FIBE(keep=["x22"]), "not a column"),
        (FIBE(cv=1), "at least 2"),
        (FVS(model="logistic"), "cannot do regression"),
    ],
)
def test_wrong_parameters_are_named(selector, message):
    with pytest.raises(UsageError, match=message):
        selector.fit(*planted())
