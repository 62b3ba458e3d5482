"""The command, `evaluate`, --apply and `predict` read the same columns in the same way."""

import numpy as np
import pandas as pd
import pytest

from bidsfibe import FVS, Bayes, TrainedModel, evaluate
from bidsfibe.cli.main import main
from bidsfibe.results.store import CohortResults, Results

N = 120
NUCLEI = ("Hippocampus", "Amygdala", "Caudate", "Putamen", "Pallidum", "Thalamus")
REGIONS = [f"{side}-{name}" for side in ("Left", "Right") for name in NUCLEI]


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr("bidsfibe.report.build.write_report", lambda *_: "not drawn")


def cohort(seed, first=0):
    """Noise under FreeSurfer's names, beside a score that follows age alone."""
    rng = np.random.default_rng(seed)
    ids = pd.Index([f"sub-{first + row:03}" for row in range(N)], name="participant_id")
    table = pd.DataFrame(rng.normal(4000, 400, (N, len(REGIONS))).round(1), ids, REGIONS)
    age = rng.uniform(20, 80, N).round(1)[::2].repeat(2)  # twins
    return table.assign(
        age=age,
        sex=rng.choice(["F", "M"], N),
        site=np.resize(["north", "south", "west"], N),
        family_id=[f"F{first + row // 2}" for row in range(N)],
        EstimatedTotalIntraCranialVol=rng.normal(1.5e6, 1e5, N).round(),
        score=(age / 10 + rng.normal(0, 1, N)).round(2),
    )


def command(folder, table, *options):
    table.to_csv(folder / "data.csv")
    arguments = [folder, folder / "out", "group", "--features-table", folder / "data.csv"]
    return main(list(map(str, [*arguments, "--nprocs", 1, *options])))


@pytest.mark.parametrize("confounds", [[], ["tiv"]])
def test_a_whole_table_gives_one_answer_through_both_interfaces(tmp_path, confounds):
    table = cohort(0)
    options = ["--confounds", *confounds] if confounds else []
    assert command(tmp_path, table, "--target", "score", "--method", "bayes", *options) == 0
    saved = Results.load(tmp_path / "out/group/main/score")
    run = evaluate(Bayes(), table.drop(columns="score"), table["score"], confounds=confounds)

    assert run.summary.verdict == saved.verdict
    assert run.verdict["outcome"] != "predicts" and run.confirmed.empty
    assert run.candidates["feature"].tolist() == REGIONS
    assert run.design["site"] == "site" and run.design["grouped"]
    assert run.summary.baselines == saved.baselines
    assert run.summary.participants == saved.participants
    pd.testing.assert_frame_equal(saved.methods[0].predictions, run.predictions, check_dtype=False)


def test_apply_refuses_a_confound_that_names_no_column(tmp_path, capsys):
    table = cohort(0)
    evaluate(Bayes(), table[REGIONS], table["score"], permutations=0).model.save(tmp_path / "model")
    options = ["--apply", tmp_path / "model", "--contrast", "sex", "--confounds", "nonesuch"]
    assert command(tmp_path, cohort(1, first=N), *options) == 64
    assert "nonesuch" in capsys.readouterr().err


def followed(seed, first=0):
    table, rng = cohort(seed, first)[REGIONS], np.random.default_rng(seed)
    death = rng.exponential(90 * np.exp((table[REGIONS[0]] - 4000) / 400))
    last = rng.uniform(5, 60, N)
    return table.assign(months=np.minimum(death, last).round(1) + 0.1, died=1 * (death < last))


def test_adapting_a_survival_model_tells_events_from_censored_rows(tmp_path):
    train, new = followed(0), followed(1, first=N).assign(marked=np.arange(N) < N // 2)
    run = evaluate(Bayes(), train[REGIONS], train["months"], event=train["died"], permutations=0)
    run.model.save(tmp_path / "model")
    options = ["--apply", tmp_path / "model", "--adapt-on", "marked == True"]
    assert command(tmp_path, new, *options) == 0
    saved = pd.read_csv(tmp_path / "out/group/main/months/bayes/predictions.tsv", sep="\t")

    model = TrainedModel.load(tmp_path / "model")
    predicted = model.predict(new, adapt_on=new["months"].where(new["marked"]))
    np.testing.assert_allclose(predicted["probability_event"], saved["probability_event"])
    with pytest.raises(ValueError, match="died"):
        model.predict(new[REGIONS], adapt_on=new["months"].where(new["marked"]))


def test_two_solvers_of_one_model_get_one_verdict():
    rng = np.random.default_rng(2)
    X, age = rng.normal(size=(60, 8)), rng.normal(size=60)
    y = age + 0.45 * X[:, 0] + rng.normal(size=60)
    lasso, lars = (
        evaluate(FVS(model=model, stop="paper", patience=1), X, y, confounds=age, permutations=19)
        for model in ("lasso", "lasso-lars")
    )
    assert lasso.gains["clinical"]["value"] == pytest.approx(
        lars.gains["clinical"]["value"], abs=1e-3
    )
    assert lasso.verdict["predicts"] == lars.verdict["predicts"]


def test_apply_adjusts_a_contrast_for_confounds_and_refuses_what_it_cannot_use(tmp_path, capsys):
    train, new = cohort(0), cohort(1, first=N)
    for table in (train, new):
        table[REGIONS[:4]] -= (20 * table["age"] + 300 * (table["sex"] == "M")).to_numpy()[:, None]
    is_ill = np.random.default_rng(2).random(N) < np.where(new["sex"] == "M", 0.85, 0.15)
    new["diagnosis"] = np.where(is_ill, "AD", "HC")
    evaluate(Bayes(), train[REGIONS], train["age"], permutations=0).model.save(tmp_path / "model")
    options, p_values = ["--apply", tmp_path / "model", "--contrast", "diagnosis"], []
    for confounds in ([], ["--confounds", "sex"]):
        assert command(tmp_path, new, *options, *confounds) == 0
        results = CohortResults.load(tmp_path / "out/group/main/age/bayes")
        assert results.verdict.outcome == "predicts"
        p_values.append(results.contrasts[0].p_value)
    assert p_values[0] < 0.01 and p_values[1] > 0.05
    for unused in (["--keep", "sex"], ["--event", "sex"], ["--repeats", 2], ["--include", "Left*"]):
        assert command(tmp_path, new, *options, *unused) == 64
        assert unused[0] in capsys.readouterr().err


def test_an_option_of_a_method_that_does_not_run_is_refused(tmp_path, capsys):
    assert command(tmp_path, cohort(0), "--method", "bayes", "--voting", "strict") == 64
    assert "--voting is an option of fibe" in capsys.readouterr().err


def test_arguments_of_predict_outrank_their_namesakes_in_x():
    table = cohort(0)
    X, y, age, curve = (
        table[[*REGIONS, "age"]],
        table["score"],
        table["age"],
        (table["age"] - 50) ** 2,
    )
    model = evaluate(Bayes(), X, y, clinical=["age"], confounds=curve, permutations=0).model
    assert np.corrcoef(model.predict(X, curve)["predicted"], age)[0, 1] > 0.9
    known = y.where(age < 50)
    expected = model.predict(X, curve, adapt_on=known)
    pd.testing.assert_frame_equal(
        model.predict(X.assign(score=y + 9), curve, adapt_on=known), expected
    )
    with pytest.raises(ValueError, match="needs these confounds: age"):
        model.predict(X, curve.to_numpy())
    with pytest.raises(ValueError, match="Two columns are named 'age'"):
        evaluate(Bayes(), X, y, confounds=pd.concat([age, curve], axis=1))


def test_numbers_stored_as_text_are_measures_and_a_word_among_them_stops_the_run():
    table = cohort(0)
    X, y = table[REGIONS].astype(str), table[REGIONS[0]] + 100 * table["score"]
    run = evaluate(Bayes(), X, y, permutations=0)
    assert run.n_features == len(REGIONS)
    pd.testing.assert_frame_equal(run.model.predict(X), run.model.predict(table))
    X.iloc[3, 0] = "failed"
    with pytest.raises(ValueError, match="'Left-Hippocampus' holds 'failed'"):
        evaluate(Bayes(), X, y)
