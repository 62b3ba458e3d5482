"""Models and methods side by side, on the same folds."""

from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from bidsfibe.evaluation.trials import Bench, Trial
from bidsfibe.evaluation.uncertainty import corrected_t_test, q_values
from bidsfibe.models.catalogue import Model
from bidsfibe.parallel.plan import Plan
from bidsfibe.selection.base import Selector

_METHOD_LABELS = {"none": "no selection", "fibe": "FIBE", "fvs": "FVS", "boruta": "Boruta"}


class Entry(NamedTuple):
    method: str
    model: str
    trial: Trial

    @property
    def label(self) -> str:
        return f"{self.model}, {_METHOD_LABELS[self.method]}"


def method_entry(selector: Selector, trial: Trial, n_classes: int) -> Entry:
    names = [model.name for model in selector.models(n_classes)]
    if len(names) == 1:
        return Entry(selector.method, names[0], trial)
    how = "mean" if selector.method == "fibe" else "best"
    return Entry(selector.method, f"{how} of {len(names)} models", trial)


def model_entries(
    bench: Bench, selectors: list[Selector], trials: list[Trial]
) -> Plan[list[Entry]]:
    """Run each model alone: with no selection and, to compare methods, with Boruta and FVS."""
    models = selectors[0].models(bench.n_classes)
    plans = {}
    for model in models:
        if model.name != "ridge":  # That one is a baseline already.
            plans["none", model.name] = bench.without_selection(selectors[0], model)
        for selector, trial in zip(selectors, trials, strict=True):
            if selector.method != "fibe" and len(models) > 1 and len(selectors) > 1:
                plans[selector.method, model.name] = _with_model(bench, selector, trial, model)
    results = yield list(plans.values())
    return [Entry(*key, trial) for key, trial in zip(plans, results, strict=True)]


def _with_model(bench: Bench, selector: Selector, trial: Trial, model: Model) -> Plan[Trial]:
    if selector.method == "boruta":  # What Boruta confirms does not depend on the model.
        return bench.refit(selector, [replace(made, models=[model]) for made in trial.selections])
    return bench.run(clone(selector).set_params(model=model))


def compare(bench: Bench, entries: list[Entry], selected: dict[str, list[Any]]) -> dict[str, Any]:
    statistic = bench.data().statistic
    test_to_train = float(np.mean([len(split.test) / len(split.train) for split in bench.splits]))
    by_fold = [entry.trial.scored.held_out.fold_statistics() for entry in entries]
    pairs = list(combinations(range(len(entries)), 2))
    p = np.array([corrected_t_test(by_fold[a] - by_fold[b], test_to_train) for a, b in pairs])
    shared: dict[Any, list[str]] = {}
    for method, features in selected.items():
        for feature in features:
            shared.setdefault(feature, []).append(method)
    return {
        "format_version": 1,
        "statistic": statistic,
        "entries": [
            {
                "label": entry.label,
                "method": entry.method,
                "model": entry.model,
                "n_selected": float(np.mean([len(s.selected) for s in entry.trial.selections])),
                "performance": entry.trial.scored.performance,
                "interval": entry.trial.scored.intervals()[statistic],
            }
            for entry in entries
        ],
        "tests": [
            {
                "a": entries[a].label,
                "b": entries[b].label,
                "difference": entries[a].trial.scored.performance[statistic]
                - entries[b].trial.scored.performance[statistic],
                "p_value": p_value,
                "q_value": q_value,
            }
            for (a, b), p_value, q_value in zip(pairs, p, q_values(p), strict=True)
        ],
        "shared": dict(sorted(shared.items(), key=lambda item: -len(item[1]))),
    }
