import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LassoCV, RidgeCV
from sklearn.metrics import r2_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from bidsfibe import Bayes
from bidsfibe.selection.search import Selection
from bidsfibe.selection.training import Training
from bidsfibe.tasks.classification import Classification
from bidsfibe.tasks.regression import Regression
from bidsfibe.tasks.survival import Survival
from simulations.studies import planted


def final_model(X, y, task, **parameters):
    selector = Bayes(**parameters).checked(task)
    training = Training(X, np.arange(X.shape[1]), y, task)
    return selector.fit_final(training, Selection([], selector.models(task)))[0]


@pytest.mark.filterwarnings("ignore:No features were selected")
@parametrize_with_checks([Bayes()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_transform_keeps_the_confirmed_and_the_kept_columns():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(150, 20))).add_prefix("x")
    X["hand"], X["eyes"] = rng.choice(["left", "right"], 150), rng.choice(list("abc"), 150)
    y = X["x0"] - X["x4"] + 2 * (X["hand"] == "left") + 2 * (X["eyes"] == "a")
    y += rng.normal(size=150)
    X.loc[:10, "x4"] = np.nan
    bayes = Bayes(keep=["x0"]).set_output(transform="pandas").fit(X, y)
    assert list(bayes.transform(X)) == ["x0", "x4", "hand", "eyes"]
    claims = bayes.confirmed_.set_index("feature")[["level", "direction"]].T.to_dict("list")
    assert claims == {"x4": [None, -1], "hand": ["right", -1], "eyes": ["a", 1]}
    assert bayes.chains_agree_
    assert len(Bayes(max_features=2).fit(X, y).selected_) == 2


def test_directions_refer_to_the_positive_class():
    X = np.random.default_rng(0).normal(size=(100, 5))
    y = np.where(X[:, 2] > 0, "high", "low")
    for positive, direction in (("high", 1), ("low", -1)):
        confirmed = Bayes(positive_class=positive).fit(X, y).confirmed_
        assert confirmed[["feature", "direction"]].to_numpy().tolist() == [[2, direction]]


def test_each_of_several_classes_is_compared_with_the_rest():
    rng = np.random.default_rng(0)
    y = np.arange(240) % 3
    X = rng.normal(size=(240, 10)) + 1.5 * np.eye(10)[y]
    confirmed = Bayes().fit(X, np.array(list("abc"))[y]).confirmed_.query("direction == 1")
    assert confirmed.set_index("class")["feature"].to_dict() == {"a": 0, "b": 1, "c": 2}


@pytest.mark.parametrize("n_effects, peer", [(3, LassoCV()), (60, RidgeCV(np.logspace(-1, 4)))])
def test_it_predicts_as_well_as_the_penalty_that_suits_the_signal(n_effects, peer):
    gains = []
    for seed in range(4):
        X, y = planted(2150, 60, n_effects, seed)
        models = final_model(X[:150], y[:150], Regression()), peer.fit(X[:150], y[:150])
        ours, theirs = (r2_score(y[150:], model.predict(X[150:])) for model in models)
        gains.append(ours - theirs)
    assert np.mean(gains) > -0.01


@pytest.mark.parametrize("shares", [[0.8, 0.2], [0.5, 0.3, 0.2]])
@pytest.mark.parametrize("balance", [False, True])
def test_probabilities_are_near_those_of_discriminant_analysis(shares, balance):
    rng, k = np.random.default_rng(0), len(shares)
    y = rng.choice(k, 3000, p=shares)
    X = rng.normal(size=(3000, 4)) + 1.2 * np.eye(4)[y]
    ours = final_model(X, y, Classification(tuple(range(k))), balance=balance)
    theirs = LinearDiscriminantAnalysis(priors=np.full(k, 1 / k) if balance else None).fit(X, y)
    assert np.abs(ours.predict_proba(X) - theirs.predict_proba(X)).mean() < 0.02


def test_a_class_that_training_lacks_is_never_predicted():
    X = np.random.default_rng(0).normal(size=(40, 3))
    y = 2 * (X[:, 0] > 0)
    assert np.mean(final_model(X, y, Classification((0, 1, 2))).predict(X) == y) > 0.9


def test_survival_predictions_are_log_hazard_ratios():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 10))
    time, end = rng.exponential(np.exp(-0.7 * X[:, 0])), rng.exponential(2, 1000)
    model = final_model(X, np.where(time <= end, time, -end), Survival(), curve=False)
    assert model.coef_ == pytest.approx(0.7 * np.eye(10)[0], abs=0.1)
