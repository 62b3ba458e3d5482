from dataclasses import replace

import numpy as np
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

from bidsfibe.models.catalogue import resolve_models
from bidsfibe.models.recipes import RECIPES
from bidsfibe.scoring.kernels.estimators import fit_final, platt, predict_final
from tests.scoring.problems import make_problem, model_for, task_of

pytestmark = pytest.mark.filterwarnings("error")
COLUMNS = np.arange(3)


def final(problem, name, columns=COLUMNS):
    models = [
        model.with_params(n_estimators=8) if "n_estimators" in model.params else model
        for model in resolve_models(name, task_of(problem.n_classes))
    ]
    estimator = fit_final(problem, models, columns)
    return estimator, *predict_final(estimator, problem.X[:, columns], problem.n_classes)


@pytest.mark.parametrize(
    ("name", "n_classes"),
    [(name, n) for name in RECIPES for n in (0, 2, 3) if task_of(n) in RECIPES[name]],
)
def test_every_model_beats_the_dummy_on_its_training_rows(name, n_classes):
    problem = make_problem(n_classes, balance=n_classes == 3)
    estimator, outputs, predicted = final(problem, name)
    dummy = final(problem, name, COLUMNS[:0])[1]
    assert estimator.predict(problem.X[:, COLUMNS]).shape == predicted.shape == (48,)
    assert problem.metric.loss(problem.y, outputs) < problem.metric.loss(problem.y, dummy)
    assert not n_classes or np.allclose(outputs.sum(1), 1)


@pytest.mark.parametrize(("name", "n_classes"), [("ridge", 2), ("consensus", 0), ("consensus", 3)])
def test_a_saved_model_holds_no_class_of_ours(name, n_classes):
    problem = make_problem(n_classes)
    estimator, outputs, predicted = final(problem, name)
    saved = skops.io.dumps(estimator)
    unknown = skops.io.get_untrusted_types(data=saved)
    assert all(kind.startswith("sklearn.") for kind in unknown)
    again = predict_final(skops.io.loads(saved, trusted=unknown), problem.X[:, COLUMNS], n_classes)
    assert_array_equal(again[0], outputs)
    assert_array_equal(again[1], predicted)


@pytest.mark.parametrize(("name", "plain"), [("ridge", RidgeClassifier()), ("rbf-svm", SVC())])
@pytest.mark.parametrize("seed", range(5))
def test_calibration_keeps_the_order_of_decision_values_even_on_noise(name, plain, seed):
    problem = make_problem(2, seed=seed)
    if seed:
        np.random.default_rng(seed).shuffle(problem.y)
    X = problem.X[:, COLUMNS]
    decisions = plain.fit(X, problem.y).decision_function(X)
    assert_array_equal(np.argsort(final(problem, name)[1][:, 1]), np.argsort(decisions))


def test_calibration_recovers_a_planted_slope():
    rng = np.random.default_rng(0)
    decisions, offsets = rng.normal(size=(20_000, 3)) / 100, np.array([0, 0.5, -1])
    y = np.argmax(150 * decisions + offsets + rng.gumbel(size=decisions.shape), axis=1)
    slope, fitted = platt(decisions, y, np.ones(len(y)))
    assert_allclose(
        softmax(slope * decisions + fitted, 1), softmax(150 * decisions + offsets, 1), atol=0.02
    )


def test_a_heavy_penalty_does_not_flatten_the_probabilities():
    problem = make_problem(2)
    model = model_for("ridge", problem).with_params(alpha=1e5)
    estimator = fit_final(problem, [model], COLUMNS)
    assert np.ptp(estimator.predict_proba(problem.X[:, COLUMNS])[:, 1]) > 0.5


def test_consensus_predicts_by_majority():
    problem = make_problem(2, rows=90)
    estimator, _, predicted = final(problem, "consensus")
    votes = sum(member.predict(problem.X[:, COLUMNS]) for member in estimator.estimators_)
    assert ((votes == 1) | (votes == 2)).any()
    assert_array_equal(predicted, votes >= 2)


@pytest.mark.parametrize("name", ["ridge", "xgboost", "consensus"])
def test_classes_that_are_absent_or_have_one_row(name):
    problem = make_problem(2)
    y = problem.y * 3
    y[0] = 2
    _, outputs, predicted = final(replace(problem, y=y, n_classes=4), name)
    assert outputs.shape == (48, 4)
    assert not outputs[:, 1].any()
    assert np.mean(predicted == y) > 0.7


def test_balancing_favours_the_rare_class():
    problem = make_problem(2, rows=200)
    problem = replace(problem, y=problem.y * (np.arange(200) % 3 == 0))
    shares = [final(replace(problem, balance=on), "ridge")[1][:, 1].mean() for on in (False, True)]
    assert shares[0] == pytest.approx(problem.y.mean(), abs=0.03)
    assert shares[1] > 0.3


def test_a_sparse_logistic_model_with_no_weights_predicts_the_class_shares():
    problem = make_problem(2)
    model = model_for("logistic-l1", problem).with_params(C=1e-4)
    outputs, _ = predict_final(fit_final(problem, [model], COLUMNS), problem.X[:, COLUMNS], 2)
    assert_allclose(outputs[:, 1], problem.y.mean())


def test_an_estimator_that_works_in_place_leaves_the_shared_rows_alone():
    problem = make_problem(2)
    before = problem.X.copy()
    estimator = make_pipeline(MinMaxScaler(copy=False), RidgeClassifier())
    models = resolve_models(estimator, "classification")
    fit_final(problem, models, np.arange(problem.X.shape[1]))
    assert (before == problem.X).all()
