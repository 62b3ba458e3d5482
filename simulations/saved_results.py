"""Small results with whatever a test wants to plant, and their report."""

import re
from dataclasses import asdict, is_dataclass, replace

import numpy as np
import pandas as pd

from bidsfibe.features import Feature, feature_name
from bidsfibe.parallel.runner import Runner
from bidsfibe.report import notebook
from bidsfibe.report.build import write_report
from bidsfibe.results import records
from bidsfibe.results.store import FEATURE_COLUMNS, MethodResults, Results, StudyResults
from bidsfibe.results.verdict import judge
from bidsfibe.settings import Settings
from bidsfibe.tasks.base import TASKS

N = 40
IDS = [f"sub-private{number:03}" for number in range(N)]
NO_GAIN = {"gains": {"dummy": records.Gain(0.01, [-0.1, 0.1])}}


def region(atlas, hemisphere, name, measure="volume"):
    label = feature_name(atlas, hemisphere, name, measure)
    return Feature(label, "freesurfer", atlas, hemisphere, name, measure, "mm")


def shuffles(n=99, p=0.01, **changes):
    null = [None, *np.linspace(-0.2, 0.1, n - 1)]
    test = {"n": n, "p_value": p, "p_value_corrected": p, "null": null}
    return {"permutation": test | changes}


def method_results(selected, name="fibe", classes=None, others=None, n=N, **changes):
    """`selected` maps features to their r, most important first; `others` to their frequency.

    Return the method's results, and what they say of the target.
    """
    task = TASKS["classification" if classes else "regression"](tuple(classes or ()))
    gain = records.Gain(0.2, [0.1, 0.3])
    method = MethodResults(
        method=name,
        models=["ridge"],
        selected=[feature.name for feature in selected],
        statistic=task.statistic,
        performance=dict.fromkeys(task.scores, 0.71) | ({} if classes else {"mae": 6.04}),
        intervals={score: [0.62, 0.83] for score in task.scores},
        gains={"dummy": gain, "all_features": gain, "covariates": None},
        permutation=records.PermutationTest(0, None, None, [], "shuffled between participants"),
        parameters={"standardize": True, "keep": [], "max_features": 50},
        search=records.Search("mae", False, [], [], [], {"ridge": {"alpha": 10.0}}),
        folds=[records.FoldResult(1, 1, 8, 3, [], 0.7)],
        calibration={"predicted": [0.2, 0.8], "observed": [0.1, 0.9], "n": [20, 20]}
        if classes
        else {"slope": 0.9, "intercept": 1.0},
        stability={"nogueira": 0.5},
        sites=None,
        confound_leak=None,
        published_protocol=None,
        warnings=[],
        description=records.MethodDescription(name.upper(), f"{name.upper()} searched.", ["Ref."]),
        n_inputs=len(selected),
        predictions=_predictions(classes, n),
        candidates=_candidates(selected, others or {Feature("never chosen"): 0}),
    )
    about = {
        "task": task,
        "design": records.StudyDesign(5, 1, None, False, [], [], None, None, 1000, False, 0),
        "n_participants": n,
        "n_rows": n,
        "n_features": len(selected) + len(others or [0]),
        "exploratory": False,
    }
    about = {name: _merged(value, changes.pop(name, value)) for name, value in about.items()}
    return replace(method, **{k: _merged(getattr(method, k), v) for k, v in changes.items()}), about


def target_results(*methods, target="age", confirmed=None, share=0.9, **changes):
    """`confirmed` maps features to their effects. An empty mapping is a thinly spread signal."""
    (first, about), methods = methods[0], [method for method, _ in methods]
    task = about["task"]
    baselines = {
        "dummy": dict.fromkeys(task.scores) | {task.statistic: task.chance, "mae": 11.2},
        "all_features": dict.fromkeys(task.scores, 0.66),
    }
    entries = [
        records.ComparedPipeline(one.method, one.method, "ridge", 3, one.performance, one.interval)
        for one in methods
    ]
    shared = {name: [m.method for m in methods if name in m.selected] for name in first.selected}
    test = records.PairedTest("a", "b", 0.0, 0.5, None)
    results = Results(
        target=target,
        **about,
        methods=methods,
        comparison=records.Comparison(first.statistic, entries, [test], shared),
        baselines=[
            records.BaselineResult(name, name.title(), scores, {first.statistic: [-0.1, 0.4]})
            for name, scores in baselines.items()
        ],
        **{"left_out": {}, "dropped": {}, "missing": {}, "notes": []},
    )
    if confirmed is not None:
        text = f"{len(confirmed)} confirmed." if confirmed else "The signal is spread thinly."
        about = records.MethodDescription("Confirmation", "Features were confirmed.")
        results = replace(
            results,
            confirmed=_confirmed(first.candidates, confirmed),
            confirmation=records.Confirmation(text, True, 0.64, [0.5, 0.7], share, about),
        )
    has_gain = (first.gains.get("clinical") or first.gains["dummy"]).is_clear
    association = records.PermutationTest(
        9999, *[0.0001 if has_gain else 0.4] * 2, [0.1, -0.2], "shuffled", "association", 9.0
    )
    association = replace(association, of_residuals=first.permutation.of_residuals)
    results = replace(
        results, verdict=records.Verdict(method=first.method), association=association
    )
    return judge(replace(results, **changes))


def report(folder, *targets, **settings):
    StudyResults(list(targets)).save(folder)
    return write_report(folder, Settings(folder, folder, **settings), Runner(1))


def words(html):
    return " ".join(re.sub(r"<(style|script|svg)\b.*?</\1>|<[^>]+>", " ", html, flags=re.S).split())


def page_of(results, tmp_path):
    return notebook.write_html(results, tmp_path / "page.html").read_text()


def _merged(value, change):
    if not isinstance(change, dict) or value is None:
        return change
    return replace(value, **change) if is_dataclass(value) else value | change


def _confirmed(candidates, effects):
    rows = candidates.set_index("feature", drop=False).loc[[feature.name for feature in effects]]
    effect = np.array([*effects.values()], float)
    return (
        rows[[*FEATURE_COLUMNS, "r"]]
        .reset_index(drop=True)
        .assign(
            direction=np.sign(effect),
            certainty=0.97,
            effect=effect,
            effect_low=effect - 0.1,
            effect_high=effect + 0.1,
            set=np.nan,
        )
    )


def _candidates(selected, others):
    features = [*selected, *others]
    weight = np.r_[len(selected) : 0 : -1, np.zeros(len(others))]
    r = np.array([*selected.values(), *[0.01] * len(others)], float)
    table = pd.DataFrame(map(asdict, features)).rename(columns={"name": "feature"})
    return table.assign(
        rank=pd.Series(range(1, len(selected) + 1)),
        weight=weight,
        relative_weight=weight / (weight.sum() or 1),
        direction=np.where(np.abs(r) > 0.05, np.sign(r), np.nan),
        r=r,
        p=0.01,
        q=0.02,
        frequency=[*[0.8] * len(selected), *others.values()],
        chance_frequency=np.nan,
        stand_ins=None,
    )


def _predictions(classes, n):
    rng = np.random.default_rng(0)
    ids = pd.Index([f"sub-private{number:03}" for number in range(n)], name="participant_id")
    table = pd.DataFrame({"fold": np.arange(n) % 5 + 1, "repeat": 1}, ids)
    if not classes:
        observed = rng.normal(50, 10, n)
        return table.assign(observed=observed, predicted=observed + rng.normal(0, 5, n))
    codes = np.arange(n) % len(classes)
    chances = rng.dirichlet(np.ones(len(classes)), n) / 2 + np.eye(len(classes))[codes] / 2
    names = np.array(classes)
    columns = {f"probability_{name}": chances[:, at] for at, name in enumerate(classes)}
    return table.assign(observed=names[codes], predicted=names[chances.argmax(1)], **columns)
