"""Models, methods, families of measures and lengths of a list side by side, on the same folds."""

from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from bidsfibe.data.data import AnalysisData, Role
from bidsfibe.evaluation.baselines import lead_model
from bidsfibe.evaluation.cross_validation import CrossValidation, Trial
from bidsfibe.evaluation.inference.intervals import Scored, corrected_t_test, q_values
from bidsfibe.features import Families
from bidsfibe.models.catalogue import Model, resolve_models
from bidsfibe.parallel.plan import Plan
from bidsfibe.results.records import ComparedPipeline, Comparison, Interval, PairedTest
from bidsfibe.selection.base import Selector
from bidsfibe.selection.search import Selection

_FAMILY_COLUMNS = [
    *("family", "n_features", "alone", "alone_low", "alone_high"),
    *("adds", "adds_low", "adds_high"),
]
_SIZES = (1, 2, 3, 5, 10, 20, 50, 100, 200, 500)


class Entry(NamedTuple):
    selector: Selector | None
    model: str
    trial: Trial

    @property
    def label(self) -> str:
        if self.selector and self.selector.confirms:
            return self.selector.label
        return f"{self.model}, {self.selector.label if self.selector else 'no selection'}"


def method_entry(cv: CrossValidation, selector: Selector, trial: Trial) -> Entry:
    names = [model.name for model in selector.models(cv.load().task)]
    several = f"{'mean' if _averages_models(trial) else 'best'} of {len(names)} models"
    return Entry(selector, names[0] if len(names) == 1 else several, trial)


def model_entries(
    cv: CrossValidation, selectors: list[Selector], trials: list[Trial]
) -> Plan[list[Entry]]:
    """Run each model alone: without selection, and with each method that picks one model."""
    models = resolve_models(selectors[0].model, cv.load().task.family)
    plans: dict[tuple[Selector | None, str], Plan[Trial]] = {}
    for model in models:
        if model.name not in ("ridge", "cox"):  # That one is a baseline already.
            plans[None, model.name] = cv.without_selection(selectors[0], model)
        for selector, trial in zip(selectors, trials, strict=True):
            picks_one = len(selector.models(cv.load().task)) > 1 and not _averages_models(trial)
            if picks_one and len(selectors) > 1:
                plans[selector, model.name] = _with_model(cv, selector, trial, model)
    results = yield list(plans.values())
    return [Entry(*key, trial) for key, trial in zip(plans, results, strict=True)]


def _averages_models(trial: Trial) -> bool:
    return any(len(made.models) > 1 for made in trial.selections)


def _with_model(cv: CrossValidation, selector: Selector, trial: Trial, model: Model) -> Plan[Trial]:
    if any(made.histories for made in trial.selections):  # A search depends on its model.
        return cv.run(clone(selector).set_params(model=model))
    return cv.refit(selector, [replace(made, models=[model]) for made in trial.selections])


def compare(
    cv: CrossValidation, entries: list[Entry], selected: dict[str, list[Any]]
) -> Comparison:
    statistic, scored = cv.load().task.statistic, [entry.trial.scored for entry in entries]
    test_to_train = float(np.mean([len(split.test) / len(split.train) for split in cv.splits]))
    by_fold = [one.held_out.fold_statistics() for one in scored]
    pairs = list(combinations(range(len(entries)), 2))
    p = np.array([corrected_t_test(by_fold[a] - by_fold[b], test_to_train) for a, b in pairs])
    shared: dict[Any, list[str]] = {}
    for method, features in selected.items():
        for feature in features:
            shared.setdefault(str(feature), []).append(method)
    return Comparison(
        statistic,
        entries=[
            ComparedPipeline(
                label=entry.label,
                method=entry.selector.method if entry.selector else "none",
                model=entry.model,
                n_selected=float(np.mean([len(s.selected) for s in entry.trial.selections])),
                performance={**entry.trial.scored.performance},
                interval=entry.trial.scored.intervals()[statistic],
            )
            for entry in entries
        ],
        tests=[
            PairedTest(
                entries[a].label,
                entries[b].label,
                scored[a].statistic - scored[b].statistic,
                p_value,
                q_value,
            )
            for (a, b), p_value, q_value in zip(pairs, p, q_values(p), strict=True)
        ],
        shared=dict(sorted(shared.items(), key=lambda item: -len(item[1]))),
    )


def compare_families(
    cv: CrossValidation, families: Families, selectors: list[Selector], trials: list[Trial]
) -> Plan[pd.DataFrame]:
    """Score the lead model on each family alone, and on all the imaging features but those."""
    cv, everything = replace(cv, statistic_only=True), frozenset(cv.load().names(Role.IMAGING))
    lead, scored = lead_model(selectors[0]), {}
    for selector, trial in zip(selectors, trials, strict=True):
        if selector.confirms:
            lead, scored = selector, {everything: trial.scored}
    needed = (one for own in families.values() for one in (everything, own, everything - own))
    # Of two families, one alone is the other left out.
    subsets = [one for one in dict.fromkeys(needed) if one not in scored]
    done = yield [cv.on(partial(_without, everything - one)).run(lead) for one in subsets]
    scored |= {one: trial.scored for one, trial in zip(subsets, done, strict=True)}
    rows = []
    for name, own in families.items():
        gain = scored[everything].gain_over(scored[everything - own])
        rows.append([name, len(own), *_estimate(scored[own]), gain.value, *_ends(gain.interval)])
    return pd.DataFrame(rows, columns=_FAMILY_COLUMNS)


def _without(names: frozenset[Any], data: AnalysisData) -> AnalysisData:
    dropped = (data.roles == Role.IMAGING) & [name in names for name in data.table.names]
    return replace(data, roles=np.where(dropped, Role.UNUSED, data.roles))


def score_by_size(cv: CrossValidation, selector: Selector, trial: Trial) -> Plan[pd.DataFrame]:
    """Score the first features of each training set's own list. Only a search orders them."""
    cv, keep = replace(cv, statistic_only=True), cv.load().keep
    searches = [made for made in trial.selections if made.histories]
    longest = max((len(set(made.selected) - set(keep)) for made in searches), default=0)
    sizes = [size for size in _SIZES if size < longest]
    done = yield [cv.refit(selector, [_first(k, made, keep) for made in searches]) for k in sizes]
    rows = [[size, *_estimate(one.scored)] for size, one in zip(sizes, done, strict=True)]
    if longest:
        rows.append([longest, *_estimate(trial.scored)])
    return pd.DataFrame(rows, columns=["size", "score", "low", "high"])


def _first(size: int, selection: Selection, keep: tuple[int, ...]) -> Selection:
    chosen = [feature for feature in selection.selected if feature not in keep]
    return Selection([*chosen[:size], *keep], selection.models)


def _estimate(scored: Scored) -> list[float]:
    return [scored.statistic, *_ends(scored.intervals()[scored.held_out.task.statistic])]


def _ends(interval: Interval) -> list[float]:
    return interval or [np.nan, np.nan]
