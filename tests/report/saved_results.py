"""Small saved results in the format of docs/outputs.md, with whatever a test wants to plant."""

from dataclasses import asdict

import numpy as np
import pandas as pd

from bidsfibe import files
from bidsfibe.features import Feature, feature_name
from bidsfibe.parallel.runner import Runner
from bidsfibe.report.build import write_report
from bidsfibe.settings import Settings

N = 40
IDS = [f"sub-private{number:03}" for number in range(N)]
VALUE_SCORES = ("r2", "mae", "mse", "pearson_r", "spearman_rho")
CLASS_SCORES = ("roc_auc", "accuracy", "balanced_accuracy", "precision", "recall", "f1")


def region(atlas, hemisphere, name, measure="volume"):
    label = feature_name(atlas, hemisphere, name, measure)
    return Feature(label, "freesurfer", atlas, hemisphere, name, measure, "mm")


def verdict(predicts, worse=False, basis="interval"):
    return {"predicts": predicts, "basis": basis, "worse_than_all_features": worse, "text": "So."}


def save_result(
    folder, selected, target="age", method="fibe", classes=None, others=None, n=N, **changes
):
    """`selected` maps features to their r, most important first; `others` to their frequency."""
    folder = folder / files.path_part(target) / method
    table = _candidates(selected, others or {Feature("never chosen"): 0})
    files.write_tsv(folder / "candidates.tsv", table)
    files.write_tsv(folder / "selection.tsv", table.dropna(subset="rank"))
    files.write_tsv(folder / "predictions.tsv", _predictions(classes, n))
    results = _results(target, method, classes) | {"selected": [f.name for f in selected]}
    for key, change in changes.items():
        merges = isinstance(results[key], dict) and change
        results[key] = results[key] | change if merges else change
    files.write_json(folder / "results.json", results)
    return folder


def save_study(folder, **about_targets):
    """Describe whatever `save_result` has written."""
    targets = []
    for place in sorted({path.parents[1] for path in folder.glob("*/*/results.json")}):
        results = [files.read_json(path) for path in sorted(place.glob("*/results.json"))]
        files.write_json(place / "comparison.json", _comparison(results))
        about = {"target": results[0]["target"], "folder": place.name, "n_participants": N}
        about |= {"methods": [result["method"] for result in results]}
        about |= {"left_out": {}, "dropped": {}, "missing": {}, "notes": []}
        targets.append(about | about_targets)
    study = {"format_version": 1, "version": "0.1", "dataset": None, "notes": []}
    files.write_json(folder / "study.json", study | {"targets": targets})


def report(folder, **about_targets):
    save_study(folder, **about_targets)
    return write_report(folder, Settings(folder, folder), Runner(1))


def _candidates(selected, others):
    features = [*selected, *others]
    weight = np.r_[len(selected) : 0 : -1, np.zeros(len(others))]
    r = np.array([*selected.values(), *[0.01] * len(others)], float)
    table = pd.DataFrame(map(asdict, features)).rename(columns={"name": "feature"})
    return table.assign(
        rank=pd.Series(range(1, len(selected) + 1)),
        weight=weight,
        relative_weight=weight / (weight.sum() or 1),
        direction=np.sign(r),
        r=r,
        p=0.01,
        q=0.02,
        frequency=[*[0.8] * len(selected), *others.values()],
        chance_frequency=np.nan,
        stand_ins=None,
    )


def _predictions(classes, n):
    rng = np.random.default_rng(0)
    ids = np.resize(IDS, n)
    table = pd.DataFrame({"participant_id": ids, "fold": np.arange(n) % 5 + 1, "repeat": 1})
    if not classes:
        observed = rng.normal(50, 10, n)
        return table.assign(observed=observed, predicted=observed + rng.normal(0, 5, n))
    codes = np.arange(n) % len(classes)
    chances = rng.dirichlet(np.ones(len(classes)), n) / 2 + np.eye(len(classes))[codes] / 2
    names = np.array(classes)
    columns = {f"probability_{name}": chances[:, at] for at, name in enumerate(classes)}
    return table.assign(observed=names[codes], predicted=names[chances.argmax(1)], **columns)


def _results(target, method, classes):
    names = CLASS_SCORES if classes else VALUE_SCORES
    gain = {"value": 0.2, "interval": [0.1, 0.3]}
    return {
        "format_version": 1,
        "target": target,
        "task": "classification" if classes else "regression",
        "method": method,
        "models": ["ridge"],
        "classes": classes,
        "positive_class": classes[1] if classes and len(classes) == 2 else None,
        "n_participants": N,
        "n_rows": N,
        "n_features": 10,
        "exploratory": False,
        "statistic": names[0],
        "performance": dict.fromkeys(names, 0.71),
        "intervals": {name: [0.62, 0.83] for name in names},
        "baselines": {
            "dummy": dict.fromkeys(names) | {names[0]: 0.5 if classes else 0.0},
            "all_features": dict.fromkeys(names, 0.66),
            "covariates": None,
        },
        "gains": {"dummy": gain, "all_features": gain, "covariates": None},
        "verdict": verdict(True),
        "permutation": {"n": 0, "p_value": None, "p_value_corrected": None, "null": []}
        | {"scheme": "shuffled between participants"},
        "design": {"folds": 5, "repeats": 1, "holdout": None, "grouped": False, "seed": 0}
        | {"confounds": [], "covariates": [], "site": None, "balance": False}
        | {"prescreen": None, "prescreen_size": 1000},
        "parameters": {"model": "ridge", "cv": 5, "tune": True, "standardize": True, "keep": []}
        | {"max_features": 50, "patience": 3, "max_iter": 3, "tolerance": 0.05, "alpha": 0.05}
        | {"voting": "weighted", "step": "best", "average": True},
        "search": {"metric": "mae", "cap_hit": False, "fold_selections": [], "curves": []}
        | {"model_ranking": [], "hyperparameters": {"ridge": {"alpha": 10.0}}},
        "folds": [{"repeat": 1, "fold": 1, "n_test": 8, "n_selected": 3, "score": 0.7}],
        "calibration": {"predicted": [0.2, 0.8], "observed": [0.1, 0.9], "n": [20, 20]}
        if classes
        else {"slope": 0.9, "intercept": 1.0},
        "stability": {"nogueira": 0.5},
        "sites": None,
        "confound_leak": None,
        "published_protocol": None,
        "warnings": [],
    }


def _comparison(results):
    entries = [
        {"label": result["method"], "method": result["method"], "model": "ridge", "n_selected": 3}
        | {"performance": result["performance"], "interval": [0.62, 0.83]}
        for result in results
    ]
    shared = {}
    for result in results:
        for feature in result["selected"]:
            shared.setdefault(feature, []).append(result["method"])
    test = {"a": "a", "b": "b", "difference": 0.0, "p_value": 0.5, "q_value": None}
    statistic = results[0]["statistic"]
    return {"statistic": statistic, "entries": entries, "tests": [test], "shared": shared}
