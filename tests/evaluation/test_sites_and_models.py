import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import scale

from bidsfibe import FIBE, FVS
from bidsfibe.errors import DataError, UsageError
from bidsfibe.evaluation.preprocessing.steps import SiteEffects
from bidsfibe.models.recipes import RECIPES
from bidsfibe.saved_model.model import TrainedModel
from bidsfibe.scoring.kernels.final_model import FinalModel
from bidsfibe.selection.search import Selection
from bidsfibe.selection.training import Training
from bidsfibe.tasks.classification import Classification
from bidsfibe.tasks.regression import Regression
from tests.evaluation.helpers import evaluate


def cohort(n=150, seed=0, p=12):
    rng = np.random.default_rng(seed)
    site = pd.Series(np.resize(["north", "south", "west"], n), name="site")
    confounds = pd.DataFrame({"age": rng.normal(size=n), "sex": rng.choice(["F", "M"], n)})
    brain = rng.normal(size=(n, p))
    code = site.factorize()[0][:, None]
    X = brain * (1 + code / 2) + code * np.linspace(1, 3, p) + confounds[["age"]].to_numpy()
    y = pd.Series(2 * brain[:, 0] + 0.5 * rng.normal(size=n), name="score")
    return pd.DataFrame(X).add_prefix("x"), y, confounds, site


def test_centring_removes_site_shifts_and_keeps_the_confound():
    X, _, confounds, site = cohort(n=3000)
    X, codes, age = X.to_numpy(), site.factorize()[0], confounds[["age"]].to_numpy()
    age = age + codes[:, None]
    X = X + codes[:, None]
    centred = SiteEffects.fit(X, codes, 4, age, np.ones(12, bool)).apply(X, codes, age)
    assert np.ptp(pd.DataFrame(centred - age).groupby(codes).mean(), axis=0).max() < 0.2
    assert np.polyfit(age[:, 0], centred, 1)[0] == pytest.approx(1, abs=0.1)


def test_unseen_sites_are_left_as_they_are():
    X, _, _, site = cohort()
    X, codes, nothing = X.to_numpy(), site.factorize()[0], np.empty((150, 0))
    effects = SiteEffects.fit(X, codes, 5, nothing, np.ones(12, bool))
    assert effects.apply(X[:2], np.array([4, -1]), nothing[:2]) == pytest.approx(X[:2])


def test_leaving_sites_out_scores_each_and_says_when_site_predicts():
    X, y, _, site = cohort()
    run = evaluate(FIBE(), X, y + 5 * (site == "west"), site=site, folds="site")
    assert (run.predictions.groupby(site)["fold"].nunique() == 1).all()
    assert [(s["site"], s["n"]) for s in run.sites["scores"]] == [
        ("north", 50),
        ("south", 50),
        ("west", 50),
    ]
    assert run.sites["site_alone"]["predicts"]
    assert not evaluate(FIBE(), X, y, site=site).sites["site_alone"]["predicts"]


def test_a_holdout_tests_its_share_of_each_class():
    X, y, _, _ = cohort(n=200)
    run = evaluate(
        FVS(max_features=2), X, np.where(y > y.quantile(0.8), "ill", "well"), holdout=0.3
    )
    assert run.predictions["observed"].value_counts().to_dict() == {"well": 48, "ill": 12}
    assert run.positive_class == "ill"
    assert run.predictions.filter(like="probability").sum(axis=1).to_numpy() == pytest.approx(1)


def test_mistakes_in_the_design_are_refused():
    X, y, _, _ = cohort()
    with pytest.raises(UsageError, match="copy of the target"):
        evaluate(FIBE(), X, y, confounds=2 * y.rename("twice"))
    with pytest.raises(DataError, match="different orders"):
        evaluate(FIBE(), X, y.sort_values())
    with pytest.raises(UsageError, match="--site"):
        evaluate(FIBE(), X, y, folds="site")


@pytest.mark.parametrize("average", [True, False])
def test_the_default_model_is_the_mean_of_scikit_learn_ridges(average):
    X, y, _, _ = cohort(n=60)
    run = evaluate(FIBE(average=average), X, y)
    lists = run.search["fold_selections"] if average else [run.selected]
    parts = [scale(X[[name for name in names if name in run.selected]]) for names in lists]
    fits = [RidgeCV(np.logspace(-1, 5, 25)).fit(part, y).predict(part) for part in parts]
    assert run.model.predict(X)["predicted"].to_numpy() == pytest.approx(np.mean(fits, axis=0))


@pytest.fixture(scope="module")
def trained():
    X, y, confounds, site = cohort()
    return evaluate(FIBE(), X, y, confounds=confounds, site=site).model


def test_a_saved_model_predicts_a_new_cohort_within_its_intervals(trained, tmp_path):
    trained.save(tmp_path)
    X, y, confounds, site = cohort(n=900, seed=1)
    predicted = TrainedModel.load(tmp_path).predict(X.iloc[:, ::-1], confounds, site)
    pd.testing.assert_frame_equal(predicted, trained.predict(X, confounds, site))
    assert np.corrcoef(predicted["predicted"], y)[0, 1] > 0.9
    assert 0.9 < y.between(predicted["lower"], predicted["upper"]).mean() < 0.99
    with pytest.raises(DataError, match="x0"):
        trained.predict(X.drop(columns="x0"), confounds, site)


def test_foreign_damaged_and_later_files_are_refused(trained, tmp_path):
    trained.save(tmp_path)
    skops.io.dump({"model": cohort}, tmp_path / "pipeline.skops")
    with pytest.raises(DataError, match="could run code"):
        TrainedModel.load(tmp_path)
    (tmp_path / "pipeline.skops").write_bytes(b"PK")
    with pytest.raises(DataError, match="damaged"):
        TrainedModel.load(tmp_path)
    (tmp_path / "model.json").write_text(json.dumps({"format_version": 99, "version": "9"}))
    with pytest.raises(DataError, match="later bidsfibe"):
        TrainedModel.load(tmp_path)


@pytest.mark.parametrize(
    ("model", "task"),
    [(name, task) for name, tasks in RECIPES.items() for task in tasks if name != "cox"]
    + [("consensus", "regression"), ("consensus", "classification")],
)
def test_every_model_survives_saving(trained, model, task, tmp_path):
    X = np.random.default_rng(0).normal(size=(30, 2))
    task = Regression() if task == "regression" else Classification((0, 1, 2))
    y = np.argsort(np.argsort(X[:, 0])) // 10 if task.classes else X[:, 0]
    selector = FIBE(model=model, tune=False, cv=2)
    training = Training(X, np.arange(2), y, task)
    estimator, _ = selector.fit_final(training, Selection([0, 1], selector.models(task)))
    final = FinalModel(estimator, task.n_classes, y_offset=0.0, y_scale=1.0)
    replace(trained, predictor=replace(trained.predictor, model=final)).save(tmp_path)
    loaded = TrainedModel.load(tmp_path).predictor.model
    assert np.array_equal(loaded.predict(X).outputs, final.predict(X).outputs)
