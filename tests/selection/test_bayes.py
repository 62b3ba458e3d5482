import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import CubicSpline
from scipy.optimize import minimize_scalar
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LassoCV, RidgeCV
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from bidsfibe import Bayes, TrainedModel
from bidsfibe.models.survival import partial_likelihood
from bidsfibe.selection.curved import Splines, Taming
from bidsfibe.selection.search import Selection
from bidsfibe.selection.training import Training
from bidsfibe.tasks.classification import Classification
from bidsfibe.tasks.regression import Regression
from bidsfibe.tasks.survival import Survival
from simulations.studies import planted
from tests.evaluation.helpers import evaluate


def final_model(X, y, task, kept=(), groups=None, **parameters):
    selector = Bayes(**parameters).checked(task)
    training = Training(X, np.arange(X.shape[1]), y, task, groups, kept)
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


def follow_up(risk, rng):
    time, end = rng.exponential(np.exp(-risk)), rng.exponential(1.5, len(risk))
    return np.where(time <= end, time, -end)


@pytest.mark.parametrize("curve", [True, False])
def test_risks_from_few_events_are_not_too_extreme(curve):
    studies = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(590, 60))
        y = follow_up(0.6 * X[:, :3].sum(axis=1), rng)
        model = final_model(X[:90], y[:90], Survival(), curve=curve)
        studies.append((y[90:], model.predict(X[90:])))
    slope = minimize_scalar(lambda b: sum(partial_likelihood(y, b * f) for y, f in studies)).x
    assert 0.9 < slope < 1.4


@pytest.mark.parametrize("task", [Regression(), Classification((0, 1)), Survival()])
@pytest.mark.parametrize("kept, groups", [((), None), ((3,), np.arange(400) // 2)])
def test_it_finds_an_interaction_that_the_linear_model_cannot(task, kept, groups):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 4))
    truth = 1.5 * X[:, 0] * X[:, 1]
    noisy = truth + rng.normal(size=900)
    y = {"regression": noisy, "classification": 1 * (noisy > 0), "survival": follow_up(truth, rng)}

    def auc(curve):
        model = final_model(X[:400], y[task.name][:400], task, kept, groups, curve=curve)
        new = model.predict_proba(X[400:])[:, 1] if task.n_classes else model.predict(X[400:])
        return roc_auc_score(truth[400:] > 0, new)

    assert auc(curve=True) > 0.85
    assert auc(curve=False) < 0.6


def test_the_bend_follows_a_floor_and_leaves_a_line_alone():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1600, 60))
    line, noise = X.sum(axis=1) / 60**0.5, 0.2 * rng.normal(size=1600)
    assert not final_model(X[:600], (line + noise)[:600], Regression()).bend.weights.any()
    y = np.maximum(line, 0) + noise
    # No linear model can pass 0.66.
    assert r2_score(y[600:], final_model(X[:600], y[:600], Regression()).predict(X[600:])) > 0.75


def test_a_kept_column_curves_where_the_rows_allow():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.uniform(-2, 2, 400), rng.integers(2, size=400)])
    y = X[:, 0] ** 2 + X[:, 1]
    model = final_model(X, y + 0.3 * rng.normal(size=400), Regression(), kept=(0, 1))
    assert r2_score(y, model.predict(X)) > 0.99
    assert model.kept_curves.columns.tolist() == [0, 0, 0]
    assert not final_model(X[:30], y[:30], Regression(), kept=(0, 1)).kept_curves.columns.size


def test_splines_span_the_natural_cubic_splines():
    x = np.random.default_rng(0).gamma(3, size=(200, 1))
    splines = Splines.fit(x, np.array([0]), n_terms=3)
    knots = np.unique(splines.knots)
    grid = np.linspace(knots[0], knots[-1])[:, None]
    expected = CubicSpline(knots, [1, -2, 0, 3, 1], bc_type="natural")(grid)
    design = np.hstack([np.ones_like(grid), grid, splines.apply(grid)])
    assert design @ np.linalg.lstsq(design, expected)[0] == pytest.approx(expected)


def test_taming_pulls_in_tails_and_leaves_the_rest():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.uniform(size=500), *rng.lognormal(sigma=1.5, size=(2, 500))])
    X[0] = np.nan
    taming = Taming.fit(X, np.array([True, True, False]))
    tamed = taming.apply(X)
    np.testing.assert_array_equal(tamed[:, [0, 2]], X[:, [0, 2]])
    assert np.isnan(tamed[0, 1]) and pd.Series(tamed[:, 1]).skew() < pd.Series(X[:, 1]).skew() / 2
    limit = np.nanmean(X[:, 0]) + 3 * np.nanstd(X[:, 0])
    assert taming.apply(np.full((1, 3), 1e9))[0, 0] == pytest.approx(limit)


@pytest.mark.parametrize("n, p", [(2, 3), (3, 1), (5, 40), (30, 1)])
@pytest.mark.parametrize("task", [Regression(), Classification((0, 1)), Survival()])
def test_tiny_and_degenerate_tables_give_finite_predictions(n, p, task):
    codes = np.arange(n) % 2
    y = codes if task.n_classes else (1.0 + np.arange(n)) * (1 - 2 * codes)
    varied = np.column_stack([np.random.default_rng(0).normal(size=(n, p)), np.ones(n), y])
    for X in (varied, np.zeros_like(varied)):
        for kept in ((), (0,), tuple(range(p + 2))):
            assert np.isfinite(final_model(X, y, task, kept).outputs(X)).all()


@pytest.mark.parametrize("curve", [True, False])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_a_saved_model_predicts_alike_and_holds_no_rows(curve, n_classes, tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).lognormal(size=(90, 5))).add_prefix("x")
    y = X["x0"] + X["x1"]
    y = pd.qcut(y, n_classes, labels=list("abc")[:n_classes]) if n_classes else y
    model = evaluate(Bayes(curve=curve, keep=["x1"]), X, y, folds=2).model
    model.save(tmp_path)
    loaded = TrainedModel.load(tmp_path)
    pd.testing.assert_frame_equal(loaded.predict(X), model.predict(X))
    assert not loaded.holds_training_rows
    assert (tmp_path / "coefficients.tsv").exists() != curve
