"""What a clinical journal asks for, as a whole evaluation gives it."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import r2_score

from bidsfibe import FIBE, FVS
from tests.evaluation.helpers import evaluate


def people(seed, n=90):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(4000, 400, (n, 4))).add_prefix("roi")
    table["hand"] = rng.choice(["left", "right"], n)
    table["score"] = (table["roi0"] - table["roi1"]) / 200 + rng.normal(table["hand"] == "left")
    table["ill"] = np.where(table["score"] > 1.5, "ill", "well")
    table["band"] = pd.qcut(table["score"], 3, labels=["low", "mid", "high"]).astype(str)
    table["age"], table["sex"] = rng.uniform(20, 80, n), rng.choice(["F", "M"], n)
    table["site"] = np.resize([*"ABC"], n)
    table["roi0"] = (
        table["roi0"] * table["site"].map({"A": 1, "B": 1.3, "C": 0.9}) - 9 * table["age"]
    )
    return table


def by_hand(coefficients, person):
    """Sum the terms of one formula, as docs/cohorts.md tells a reader to."""
    total = 0
    for term, level, coefficient in coefficients[["term", "level", "coefficient"]].to_numpy():
        value = 1 if term == "(intercept)" else person[term]
        total += coefficient * (value if pd.isna(level) else value == level)
    return total


@pytest.mark.parametrize("adjusted", [False, True])
@pytest.mark.parametrize(
    ("target", "model"),
    [
        *(("score", model) for model in ("ridge", "lasso-lars", "linear-svm", "linear")),
        *(("ill", model) for model in ("ridge", "logistic", "linear-svm")),
        ("band", "ridge"),
    ],
)
def test_a_reader_can_recompute_a_prediction(target, model, adjusted, tmp_path):
    old, new, columns = people(0), people(1).head(6), ["roi0", "roi1", "roi2", "hand"]
    design = {"confounds": old[["age", "sex"]], "site": old["site"]} if adjusted else {}
    selector = FIBE(model=model, keep=["hand"], cv=2, tune=False)
    trained = evaluate(selector, old[columns], old[target], folds=2, **design).model
    trained.save(tmp_path)
    table = pd.read_csv(tmp_path / "coefficients.tsv", sep="\t")
    predicted = trained.predict(new, new, new["site"])

    for row, person in new.iterrows():
        own = table[table["site"] == person["site"]] if adjusted else table
        if target == "score":
            assert by_hand(own, person) == pytest.approx(predicted.loc[row, "predicted"])
            continue
        sums = pd.Series({name: by_hand(part, person) for name, part in own.groupby("class")})
        expected = predicted.loc[row, "probability_" + sums.index].tolist()
        chances = expit(sums) if target == "ill" else softmax(sums)
        assert list(chances) == pytest.approx(expected)


def test_a_model_that_bends_has_no_coefficients(tmp_path):
    old = people(0)
    (tmp_path / "coefficients.tsv").write_text("of an earlier model")
    selector = FVS(model="kernel-ridge", max_features=1, cv=2, tune=False)
    evaluate(selector, old[["roi0", "roi1"]], old["score"], folds=2).model.save(tmp_path)
    assert not (tmp_path / "coefficients.tsv").exists()


def test_each_fold_is_called_at_the_threshold_of_its_training_rows():
    old = people(0)
    run = evaluate(FIBE(), old.filter(like="roi"), old["ill"], site=old["site"], folds="site")
    table, ill = run.predictions, old["ill"] == "ill"
    threshold = table["fold"].map(lambda fold: ill[table["fold"] != fold].mean())
    called = table["probability_ill"] > threshold
    assert threshold.nunique() > 1
    assert table["threshold"].tolist() == pytest.approx(threshold.tolist())
    assert (called == (table["predicted"] == "ill")).all()
    assert run.diagnostic["threshold"] == pytest.approx(threshold.mean())
    assert run.diagnostic["sensitivity"]["value"] == pytest.approx(called[ill].mean())
    assert run.diagnostic["npv"]["value"] == pytest.approx(1 - ill[~called].mean())
    assert run.summary.participants.groups == ["All", "ill: well", "ill: ill"]


def test_scores_are_given_by_sex_and_site():
    old = people(0)
    run = evaluate(
        FIBE(), old.filter(like="roi"), old["score"], confounds=old["sex"], site=old["site"]
    )
    assert [one["level"] for one in run.subgroups] == [*"FMABC"]
    site, fold = old["site"], run.predictions["fold"]
    guess = [
        old["score"][(site == s) & (fold != k)].mean() for s, k in zip(site, fold, strict=True)
    ]
    within = run.predictions[["observed", "predicted"]].sub(guess, axis=0)
    for one in run.subgroups:
        part = within[old[one["column"]] == one["level"]]
        low, high = one["intervals"]["r2"]
        assert one["n"] == len(part) and low < one["performance"]["r2"] < high
        assert one["performance"]["r2"] == pytest.approx(
            r2_score(part["observed"], part["predicted"])
        )
    rows = {(row.name, row.level): row.cells for row in run.summary.participants.rows}
    assert rows["site", "B"] == ["30 (33%)"] and ("score", None) in rows


def test_a_reader_can_recompute_the_chance_of_an_event():
    old, new = people(0), people(1).head(3)
    time = np.random.default_rng(0).exponential(np.exp(-old["score"] / 2))
    run = evaluate(FIBE(cv=2), old[["roi0", "roi1"]], time, event=old["age"] < 70, folds=2)
    sums = [by_hand(run.model.coefficients, person) for _, person in new.iterrows()]
    expected = run.model.predict(new)["probability_event"].to_numpy()
    assert 1 - np.exp(-np.exp(sums)) == pytest.approx(expected)
