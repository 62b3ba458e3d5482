"""`fit`, `evaluate` and `predict` take what users of pandas, polars and scikit-learn expect."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import KFold, PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bidsfibe
from bidsfibe import FIBE, FVS, Bayes, evaluate
from bidsfibe.errors import DataError, UsageError
from bidsfibe.evaluation.preprocessing import steps as preprocessing

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(60, 5)), [f"p{row}" for row in range(60)]).add_prefix("roi")
y = (X["roi0"] + X["roi1"] + 0.3 * rng.normal(size=60)).rename("score")


def run(selector=None, X=X, y=y, **options):
    return evaluate(selector or FIBE(cv=2), X, y, permutations=0, **options)


def test_rows_are_paired_by_label_and_predictions_keep_it():
    assert FIBE(cv=2).fit(X, y.sort_values()).weights_ == FIBE(cv=2).fit(X, y).weights_
    predictions = run(y=y.sort_values(), confounds=X["roi4"][::-1].rename("age")).predictions
    pd.testing.assert_series_equal(predictions["observed"], y, check_names=False)


def test_labels_that_do_not_match_are_refused():
    with pytest.raises(DataError, match="does not name each row"):
        FIBE().fit(X, y.add_prefix("other"))
    with pytest.raises(DataError, match="different orders"):
        FIBE().fit(X.reset_index(drop=True), y.reset_index(drop=True).sort_values())


def test_polars_keeps_its_column_names():
    table = pl.DataFrame({name: X[name].to_numpy() for name in X})
    assert FIBE(cv=2).fit(table, y).selected_ == FIBE(cv=2).fit(X, y).selected_
    result = run(X=table, y=pl.Series("score", y.to_numpy()))
    assert (result.target, result.selected) == ("score", run().selected)
    assert result.model.predict(table[:, ::-1]).equals(result.model.predict(table))


def test_weights_are_refused_also_inside_a_pipeline():
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(FIBE(), Ridge().set_fit_request(sample_weight=True))
        with pytest.raises(UsageError, match="cannot use sample_weight"):
            pipeline.fit(X, y, sample_weight=np.ones(60))


@pytest.mark.parametrize(
    "splits",
    [
        lambda: KFold(3).split(X),
        lambda: list(KFold(3).split(X)),
        lambda: PredefinedSplit(np.arange(60) // 20),
    ],
)
def test_fixed_splits_serve_as_outer_folds_and_are_refused_as_inner_ones(splits):
    assert run(folds=splits()).predictions["fold"].tolist() == [1] * 20 + [2] * 20 + [3] * 20
    with pytest.raises(UsageError, match=r"^.{0,200}$"):
        FIBE(cv=splits()).fit(X, y)
    with pytest.raises(UsageError, match="left"):
        run(y=y.where(y > y.min()), folds=splits())


def test_a_model_that_names_columns_is_refused():
    step = make_column_transformer(("passthrough", ["roi0"]))
    with pytest.raises(UsageError, match="before FIBE"):
        FIBE(model=make_pipeline(step, Ridge())).fit(X, y)


class FirstTwo:
    def fit(self, X, y):
        self.n = X.shape[1]

    def get_support(self):
        return np.arange(self.n) < 2


@pytest.mark.parametrize("selector", [SelectKBest(f_regression, k=2), FirstTwo()])
def test_any_selector_is_evaluated(selector):
    result = run(selector)
    assert result.selected == ["roi0", "roi1"]
    assert result.performance["r2"] > 0.9


def test_a_new_site_is_announced():
    site = np.resize(["a", "b"], 60)
    with pytest.warns(UserWarning, match="common intercept: c"):
        run(site=site).model.predict(X, site=np.resize(["a", "c"], 60))


def test_preprocessing_is_fitted_once_for_each_training_set(monkeypatch):
    widths, fit = [], preprocessing._fit
    monkeypatch.setattr(
        preprocessing,
        "_fit",
        lambda data, *rest: widths.append(len(data.X.names)) or fit(data, *rest),
    )
    evaluate(FVS(cv=2), X, y, permutations=2)
    assert widths.count(5) == 6


def test_a_list_of_methods_with_a_pipeline_shares_its_folds():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(80, 5))).add_prefix("x")
    y, pipeline = rng.normal(2 * X["x0"]), make_pipeline(StandardScaler(), LinearRegression())
    run = evaluate([pipeline, Bayes()], X, y)
    own = run.methods["linearregression"]
    assert run.method == "bayes" and own.predictions["fold"].equals(run.predictions["fold"])
    folds = PredefinedSplit(own.predictions["fold"])
    assert own.predictions["predicted"].to_numpy() == pytest.approx(
        cross_val_predict(pipeline, X, y, cv=folds)
    )
    assert own.model.predict(X)["predicted"].to_numpy() == pytest.approx(
        pipeline.fit(X, y).predict(X)
    )
    with pytest.raises(ValueError, match="must agree on `keep`"):
        evaluate([Bayes(keep=["x1"]), FIBE(keep=["x2"])], X, y)


def test_a_classifier_is_evaluated_and_reported(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(80, 5))).add_prefix("x")
    run = evaluate(LogisticRegression(), X, rng.normal(3 * X["x0"]) > 0)
    assert run.verdict["outcome"] == "predicts"
    assert "LogisticRegression was fitted" in run.to_html(tmp_path / "r.html").read_text()


def test_the_package_lists_its_public_names():
    assert {"evaluate", "Bayes", "TrainedModel"} <= set(dir(bidsfibe))
