"""A kind of outcome that the package has never met runs to a report and a saved model."""

from typing import ClassVar

import numpy as np
import pandas as pd

from bidsfibe import FIBE, Bayes, TrainedModel, evaluate, notes
from bidsfibe.tasks.base import Score, Task


class Counts(Task):
    """Events such as seizures, modelled on a log scale and judged by their ranks."""

    name, family = "counts", "regression"
    scores: ClassVar = {"rho": Score("spearman", "Rank correlation", by_fold=True, min_rows=3)}
    statistic, chance, useful_score = "rho", 0.0, 0.2
    default_loss = "mse"

    def encode(self, table):
        return np.log1p(super().encode(table))

    def observed_table(self, y):
        return pd.DataFrame({"observed": np.expm1(y)})

    def prediction_table(self, outputs, predicted):
        return pd.DataFrame({"predicted": np.expm1(predicted)})

    def sections(self, held_out, units, estimate):
        return {"calibration": {"mean_error": np.mean(held_out.predicted - held_out.observed)}}


def test_a_fourth_task_needs_no_edit_to_the_package(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(100, 6))).add_prefix("roi")
    y = pd.Series(rng.poisson(np.exp(2 + X["roi1"])), name="seizures")
    for selector in (FIBE(task="counts"), Bayes(task="counts")):
        run = evaluate(selector, X, y, confounds=rng.normal(size=100), permutations=19)
        assert run.task == "counts" and run.verdict["outcome"] == "predicts"
        assert run.confirmed["feature"].tolist() == ["roi1"]
        assert "Rank correlation" in run.to_html(tmp_path / "report.html").read_text()
    run.model.save(tmp_path / "model")
    predicted = TrainedModel.load(tmp_path / "model").predict(X, confounds=np.zeros(100))
    assert np.corrcoef(predicted["predicted"], y)[0, 1] > 0.9


def test_rewording_a_note_keeps_it_in_the_methods_text(tmp_path, monkeypatch):
    entry = notes._entries()["sparse_scans"] | {"text": "Gaps were filled in {{ n }} scans."}
    monkeypatch.setitem(notes._entries(), "sparse_scans", entry)
    X = np.random.default_rng(0).normal(size=(40, 4))
    X[:2, 1:] = np.nan
    page = evaluate(FIBE(), X, X[:, 0] + np.arange(40) % 3, permutations=0).to_html(
        tmp_path / "a.html"
    )
    assert page.read_text().count("Gaps were filled in 2 scans.") == 2  # under Data and Methods
