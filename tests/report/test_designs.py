"""The report of each study design, from real evaluations."""

import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from bidsfibe import FIBE
from bidsfibe.cli.main import main
from bidsfibe.report import notebook, summary
from bidsfibe.report.charts.base import Points
from bidsfibe.report.charts.prediction import ScoredPredictions, gap_chart, kaplan_meier, scatter
from bidsfibe.report.methods import checklist
from bidsfibe.report.templating import answers, task_words
from bidsfibe.report.wording import feature_rows
from bidsfibe.results.store import Results, StudyResults
from bidsfibe.results.verdict import age_gap, judge, outcome_unit
from simulations.saved_results import page_of, words
from simulations.studies import brain_age_study
from tests.evaluation.helpers import evaluate

QUICK = FIBE(cv=2)


def reloaded(run, folder):
    StudyResults([run.summary]).save(folder)
    return Results.load(folder / run.summary.folder_name)


@pytest.mark.parametrize("contrast", ["dx", "code", "dose", None])
def test_brain_age_scores_the_training_group_and_compares_gaps(tmp_path, contrast):
    X, age, dx = brain_age_study(0, gap=8.0)
    ill = np.asarray(dx) != "control"
    people = pd.DataFrame({"age": age, "dx": dx, "code": 1.0 + ill, "dose": ill * age})
    people = people.rename_axis("participant_id")
    given = {"contrast": people[contrast]} if contrast else {}
    run = evaluate(QUICK, pd.DataFrame(X, people.index), people["age"], train_on=~ill, **given)

    for results in (run.summary, reloaded(run, tmp_path)):
        [method] = results.methods
        assert len(ScoredPredictions.of(results, method).table) == (~ill).sum()
        items = gap_chart(summary.gaps_of(results, method)).items
        points = [item.y for item in items if isinstance(item, Points)]
        assert len(points) == 2
        observed = next(
            item.x
            for item in scatter(ScoredPredictions.of(results, method)).items
            if isinstance(item, Points)
        )
        ages = np.sort(np.asarray(age)[~ill])
        assert ages[:5].mean() - 1e-3 <= min(observed) < max(observed) <= ages[-5:].mean() + 1e-3
        assert points[1].mean() > points[0].mean() + 3
    text = words(page_of(results, tmp_path))
    assert f"{len(ill)} participants found {ill.sum()} predicted, but not trained on" in text
    answers_of = {one.number: one.answer for one in checklist(StudyResults([results]))}
    assert f"{ill.sum()} other scans predicted but not trained on" in answers_of["20a, 20b"]
    assert ("a comparison of predicted less observed" in answers_of["4"]) == bool(contrast)
    assert ("Older or younger?" in text) == ("The gap was regressed" in text) == bool(contrast)
    if contrast == "dx":
        [found] = results.lead.contrasts
        assert f"look {found.difference:.1f} years older than" in results.verdict.headline
        assert "{:.1f} to {:.1f}, p".format(*found.interval) in results.verdict.headline
        younger = replace(found, difference=-0.5, interval=[-0.9, -0.2], p_value=0.004)
        assert age_gap(results, replace(younger, level="patient")) == (
            "Brains in the patient group look 0.5 years younger than in the control group "
            "(95% interval 0.2 to 0.9, p = 0.004)."
        )
        unclear = age_gap(results, replace(younger, interval=[-1.4, 0.4]))
        assert "neither clearly older" in unclear and "1.4 younger to 0.4 older" in unclear
        flat = replace(method, gap_trend=replace(method.gap_trend, slope=-0.9))
        assert "too weak to trust" in judge(replace(results, methods=[flat])).verdict.headline


def test_a_change_is_called_a_change_everywhere(tmp_path):
    rng = np.random.default_rng(0)
    ids = pd.MultiIndex.from_product([range(80), [1, 2]], names=["participant_id", "session_id"])
    X = pd.DataFrame(rng.normal(size=(80, 3)).repeat(2, axis=0), ids, list("abc"))
    memory = (3 * X["b"] * np.resize([0, 1], 160) + rng.normal(size=160)).rename("memory")
    results = evaluate(QUICK, X, memory, change=(1, 2)).summary
    assert "The outcome is the change in memory from 1 to 2" in answers(results)["What"]
    html = page_of(results, tmp_path)
    assert "Observed change in memory" in html and "Higher with higher change in memory" in html
    assert "scan at the first session" in html


def test_three_classes_name_the_class_that_a_feature_is_confirmed_for(tmp_path):
    rng = np.random.default_rng(0)
    y = np.arange(150) % 3
    X = rng.normal(size=(150, 4))
    X[:, 2] += 3 * (y == 1)
    kind = pd.Series(np.array(["red", "green", "blue"])[y], name="kind").rename_axis(
        "participant_id"
    )
    run = evaluate(QUICK, pd.DataFrame(X, kind.index), kind)
    for results in (run.summary, reloaded(run, tmp_path)):
        assert re.search(r"2, for (kind = )?green", notebook.summary_html(results))
        labels = [row.label for row in feature_rows(results.effects, results)]
        assert all(label.endswith(" against blue") for label in labels) and labels
        assert "one of" in words(page_of(results, tmp_path))


def test_kaplan_meier_curves_step_at_each_event(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 3))
    days, died = rng.exponential(300 * np.exp(-1.5 * X[:, 0])), rng.random(90) < 0.8
    results = evaluate(QUICK, X, days, event=died, horizon=200).summary
    axes = notebook.plot_predictions(results, ax=Figure().add_subplot())
    low, _, high = (line.get_xydata() for line in axes.lines[1:4])
    assert np.interp(200, *low.T) > np.interp(200, *high.T) + 0.3
    assert not (np.diff(high, axis=0) != 0).all(axis=1).any()  # steps, and no slopes
    html = page_of(results, tmp_path)
    for said in ("Cox DR", "event by time 200", "risk of an earlier event", f"{died.sum()} events"):
        assert said in html
    assert "predict the risk of the event" in results.verdict.headline
    thirds, said = results.lead.survival.curves, answers(results)
    for third in thirds:
        free = third.survival[np.searchsorted(third.times, 200, "right") - 1]
        assert third.observed == pytest.approx(1 - free)
    chances = results.lead.predictions["probability_event"]
    assert sum(one.n * one.predicted for one in thirds) == pytest.approx(chances.sum())
    shares = "{:.0%}, {:.0%} and {:.0%} had the event".format(*(one.observed for one in thirds))
    assert shares in said["What is the risk?"]
    assert f"{results.effects['effect'].max():.2f} (95% interval" in said["Hazard ratios"]
    assert 1 < thirds[1].hazard_ratio < thirds[2].hazard_ratio
    assert f"{thirds[2].hazard_ratio:.2f} (" in said["What is the risk?"]
    assert not replace(thirds[0], predicted=0.95).came_true


def test_a_new_cohorts_page_compares_its_gaps(tmp_path):
    for seed, name in enumerate(("old", "new")):
        X, age, dx = brain_age_study(seed, gap=8.0)
        ids = pd.Index([f"{name}{row}" for row in range(len(X))], name="participant_id")
        pd.DataFrame(X, ids).add_prefix("roi").to_csv(tmp_path / "X.csv")
        people = pd.DataFrame({"age": age, "dx": 1 + (dx == "patient")}, ids)
        people.to_csv(tmp_path / "people.csv")
        (tmp_path / "people.json").write_text(
            '{"dx": {"Levels": {"1": "control", "2": "patient"}}}'
        )
        options = {
            "old": ["--train-on", "dx == 1", "--method", "fibe", "--contrast", "dx"],
            "new": ["--apply", tmp_path / "old/group/main/age/fibe/model", "--contrast", "dx"],
        }[name]
        tables = ["--features-table", tmp_path / "X.csv", "--phenotype", tmp_path / "people.csv"]
        command = [tmp_path, tmp_path / name, "group", "--target", "age", "--nprocs", "1"]
        assert main(list(map(str, [*command, *tables, *options]))) == 0
        text = words((tmp_path / name / "group/main/report.html").read_text())
        assert re.search(r"patient group look [\d.]+ years older than in the control group", text)
        assert "Gap by dx" in text and "To name the groups" not in text
    assert not list(tmp_path.rglob("*.png"))


@pytest.mark.parametrize(
    ("target", "is_time", "typical", "unit"),
    [
        ("age", False, 60, "years"),
        ("age", False, 720, None),
        ("age_months", False, 30, "months"),
        ("MMSE_12months", False, 25, None),
        ("followup_yrs", True, 0, "years"),
        ("days_to_relapse_2years", True, 0, "days"),
        ("time", True, 0, None),
    ],
)
def test_a_unit_is_taken_from_a_name_only_where_that_is_clear(target, is_time, typical, unit):
    results = SimpleNamespace(target=target, outcome=target, unit=None, column_labels={})
    results.task = SimpleNamespace(is_time=is_time)
    results.predictions = pd.DataFrame({"predicted": [typical]})
    assert outcome_unit(results) == unit


def test_the_risk_thirds_are_counted_and_worded_rightly_with_tied_times(tmp_path):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(120, 3))
    years = np.ceil(rng.exponential(3 * np.exp(-X[:, 0])))
    results = evaluate(QUICK, X, years, event=years < 9, horizon=3).summary
    caption = kaplan_meier(ScoredPredictions.of(results, results.lead)).caption
    followed = re.search(r"after which (\d+), (\d+) and (\d+)", caption).groups()
    assert sum(map(int, followed)) == (years > 3).sum()

    survival = results.lead.survival
    wrong = [replace(one, predicted=1.5, n_events=0, hazard_ratio=None) for one in survival.curves]
    text = task_words(results.task).risks(replace(survival, curves=wrong, entry="age"), "years")
    for said in ("too high for those at low, medium and high risk.", "no event", "first entry"):
        assert said in text
