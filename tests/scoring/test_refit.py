from dataclasses import replace

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from bidsfibe.errors import DataError, UsageError
from bidsfibe.scoring import refit
from bidsfibe.scoring.kernels.estimators import from_pairs
from bidsfibe.scoring.refit import RefitScorer
from bidsfibe.scoring.registry import make_scorer
from tests.scoring.problems import make_problem, model_for


def cross_validated(estimator, problem, y, scoring):
    X = problem.X[:, [0, 3]]
    return -cross_val_score(estimator, X, y, cv=problem.folds, scoring=scoring).mean()


def test_losses_are_in_the_targets_units():
    problem = make_problem(metric="mape", y_offset=50.0, y_scale=4.0)
    scoring = "neg_mean_absolute_percentage_error"
    expected = cross_validated(Ridge(), problem, problem.y * 4 + 50, scoring)
    assert make_scorer(problem, [model_for(Ridge(), problem)]).loss([0, 3]) == pytest.approx(
        expected
    )


def test_balancing_equals_scikit_learns_class_weights():
    problem = make_problem(3, metric="log-loss", balance=True)
    weighted = LogisticRegression(class_weight="balanced")
    expected = cross_validated(weighted, problem, problem.y, "neg_log_loss")
    scorer = make_scorer(problem, [model_for(LogisticRegression(), problem)])
    assert scorer.loss([0, 3]) == pytest.approx(expected)
    assert scorer.loss([]) == pytest.approx(np.log(3))


def test_several_models_give_their_mean_loss():
    problem = make_problem()
    models = [model_for(Ridge(alpha), problem) for alpha in (1, 100)]
    each = [make_scorer(problem, [model]).additions([0], np.array([1, 2])) for model in models]
    assert_allclose(make_scorer(problem, models).additions([0], np.array([1, 2])), np.mean(each, 0))


def test_workers_do_not_change_the_losses():
    problem = make_problem()
    model, candidates = model_for(Ridge(), problem), np.arange(1, 8)
    with parallel_config("threading"):
        shared = RefitScorer(problem, model, n_jobs=2).additions([0], candidates)
    assert_array_equal(shared, RefitScorer(problem, model).additions([0], candidates))


def test_a_sweep_resumes_from_remembered_chunks(monkeypatch):
    problem = make_problem()
    scorer, candidates = RefitScorer(problem, model_for(Ridge(), problem)), np.arange(1, 6)
    expected = scorer.additions([0], candidates)
    saved = [[-1.0, -2.0]]
    monkeypatch.setattr(refit, "remember", lambda compute: saved.pop() if saved else compute())
    monkeypatch.setattr(refit, "CHUNK_SECONDS", 0)
    assert_array_equal(scorer.additions([0], candidates), [-1, -2, *expected[2:]])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["adaboost-svm", "adaboost-tree", "naive-bayes", "sgd"])
def test_a_constant_column_is_scored_not_raised(name):
    problem = make_problem(2, balance=True)
    problem.X[:, 0] = 0
    assert RefitScorer(problem, model_for(name, problem)).loss([0]) > 0.2


def test_a_class_scores_its_margin_over_its_closest_rival():
    assert_allclose(from_pairs(np.array([0.4, 1.0, -0.2]), 3), [0.7, 0.3, 0.0])


def test_what_cannot_be_scored_is_explained():
    problem = make_problem(2, balance=True)
    with pytest.raises(UsageError, match="cannot be balanced"):
        make_scorer(problem, [model_for(KNeighborsClassifier(), problem)]).loss([0])
    problem = replace(make_problem(metric="mape"), y=np.arange(48.0))
    with pytest.raises(DataError, match="MAPE"):
        make_scorer(problem, [model_for("ridge", problem)])
