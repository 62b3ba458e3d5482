"""Gather all that one method found for one target into its results."""

from collections import Counter
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bidsfibe.evaluation.candidates import Described
from bidsfibe.evaluation.checks import count_tiny_sites, scores_by_site
from bidsfibe.evaluation.design import Design
from bidsfibe.evaluation.model import TrainedModel
from bidsfibe.evaluation.permutation import NullDistribution
from bidsfibe.evaluation.predictor import Fitted, prediction_table
from bidsfibe.evaluation.sample import Sample
from bidsfibe.evaluation.shuffles import Shuffler
from bidsfibe.evaluation.trials import Bench, Trial
from bidsfibe.evaluation.uncertainty import Scored, calibration, prediction_margin
from bidsfibe.evaluation.verdict import cautions, reach_verdict
from bidsfibe.files import plain
from bidsfibe.selection.base import Selector, task_name
from bidsfibe.selection.outcome import Selection

FORMAT_VERSION = 1
# Below these, a held-out score moves by 0.1 or more with the split.
_EXPLORATORY_UNITS = 100
_EXPLORATORY_CLASS = 25


@dataclass(frozen=True, eq=False)
class MethodRun:
    selector: Selector
    trial: Trial
    final: Selection
    baselines: dict[str, Trial]
    fitted: Fitted
    described: Described
    site_alone: dict[str, Any] | None
    confound_leak: dict[str, Any] | None
    with_covariates: Scored | None = None
    covariates_alone: Scored | None = None
    published_protocol: dict[str, Any] | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """One method on one target. docs/outputs.md describes the keys and the columns."""

    results: dict[str, Any]
    """The content of results.json. Each key is also an attribute, as in ``.performance``."""
    predictions: pd.DataFrame
    """Held-out predictions, indexed by the position of their row."""
    candidates: pd.DataFrame
    model: TrainedModel

    @property
    def selection(self) -> pd.DataFrame:
        return self.candidates.dropna(subset="rank").sort_values("rank", ignore_index=True)

    def __getattr__(self, key: str) -> Any:
        try:
            return vars(self)["results"][key]
        except KeyError:
            raise AttributeError(key) from None

    def __repr__(self) -> str:
        return f"<Evaluation: {self.results['verdict']['text']}>"


def assemble(
    bench: Bench,
    design: Design,
    run: MethodRun,
    shuffler: Shuffler,
    null: NullDistribution,
    test: dict[str, Any],
) -> Evaluation:
    sample, scored = bench.data(), run.trial.scored
    held_out, final = scored.held_out, run.final.renamed(sample.X.names)
    results = {
        **_about(sample, run),
        "selected": final.selected,
        "statistic": sample.statistic,
        "performance": scored.performance,
        "intervals": scored.intervals(),
        "baselines": {"covariates": None}
        | {name: trial.scored.performance for name, trial in run.baselines.items()},
        "baseline_intervals": {
            name: trial.scored.intervals()[sample.statistic]
            for name, trial in run.baselines.items()
        },
        "gains": _gains(run, sample.statistic),
        "permutation": {**test, "scheme": shuffler.scheme},
        "design": _design(bench, design, run.selector),
        "parameters": _parameters(run.selector),
        "search": _search(run, final, sample.n_classes),
        "folds": _folds(bench, run.trial),
        "calibration": calibration(held_out),
        "stability": {"nogueira": run.described.nogueira},
        "sites": run.site_alone
        and {"scores": scores_by_site(sample, held_out), "site_alone": run.site_alone},
        "confound_leak": run.confound_leak,
        "published_protocol": run.published_protocol,
    }
    leaks = bool(run.confound_leak and run.confound_leak["leaks"])
    holds_covariates = (leaks or bool(sample.keep)) and run.with_covariates is not None
    results["verdict"] = reach_verdict(results, holds_covariates)
    results["warnings"] = cautions(results, shuffler.movable_share, count_tiny_sites(bench))

    candidates = run.described.candidates.copy()
    if null.runs:
        chosen = sum((null_run.selections for null_run in null.runs), Counter())
        counts = np.array([chosen[feature] for feature in candidates.index])
        candidates["chance_frequency"] = counts / (len(null.runs) * len(bench.splits))
    model = TrainedModel.of(
        sample, results, run.final, run.fitted.predictor, prediction_margin(held_out)
    )
    return Evaluation(plain(results), _predictions(bench, scored), candidates, model)


def _about(sample: Sample, run: MethodRun) -> dict[str, Any]:
    few = len(np.unique(sample.units)) < _EXPLORATORY_UNITS
    rare = any(
        len(np.unique(sample.units[sample.y == code])) < _EXPLORATORY_CLASS
        for code in range(sample.n_classes)
    )
    return {
        "format_version": FORMAT_VERSION,
        "target": sample.target,
        "task": task_name(sample.n_classes),
        "method": run.selector.method,
        "models": [model.name for model in run.selector.models(sample.n_classes)],
        "classes": sample.classes or None,
        "positive_class": sample.classes[1] if sample.n_classes == 2 else None,
        "n_participants": len(sample.y),
        "n_rows": len(sample.y),
        "n_features": len(sample.X.names),
        "exploratory": few or rare,
    }


def _gains(run: MethodRun, statistic: str) -> dict[str, Any]:
    gains: dict[str, Any] = {"covariates": None}
    for name in ("dummy", "all_features"):
        gains[name] = run.trial.scored.gain_over(run.baselines[name].scored, statistic)
    if run.with_covariates and run.covariates_alone:
        gains["covariates"] = run.with_covariates.gain_over(run.covariates_alone, statistic)
    return gains


def _design(bench: Bench, design: Design, selector: Selector) -> dict[str, Any]:
    sample = bench.data()
    return {
        "folds": "site" if design.folds == "site" else len(bench.splits) // design.repeats,
        "repeats": design.repeats,
        "holdout": design.holdout,
        "grouped": sample.groups is not None,
        "confounds": sample.confounds.names,
        "covariates": sample.covariates.names,
        "site": sample.site_column,
        "prescreen": selector.prescreen,
        "prescreen_size": selector.prescreen_size,
        "balance": selector.balance,
        "seed": design.seed,
    }


def _parameters(selector: Selector) -> dict[str, Any]:
    def shown(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [shown(item) for item in value]
        return value if isinstance(value, Real | str | None) else repr(value)

    parameters = selector.get_params(deep=False)
    return {name: shown(value) for name, value in parameters.items() if name != "n_jobs"}


def _search(run: MethodRun, final: Selection, n_classes: int) -> dict[str, Any]:
    alone = len(final.histories) == 1
    return {
        "metric": run.selector.loss(n_classes).name,
        "cap_hit": final.cap_hit,
        "fold_selections": final.fold_selections,
        "curves": [
            {
                "label": final.models[0].name if alone else f"voting fold {at + 1}",
                "sizes": [step.size for step in steps],
                "losses": [step.loss for step in steps],
            }
            for at, steps in enumerate(final.histories)
        ],
        "model_ranking": [{"model": name, "loss": loss} for name, loss in final.ranking],
        "hyperparameters": {model.name: dict(model.params) for model in run.fitted.models},
    }


def _folds(bench: Bench, trial: Trial) -> list[dict[str, Any]]:
    names, statistics = bench.data().X.names, trial.scored.held_out.fold_statistics()
    return [
        {
            "repeat": split.repeat + 1,
            "fold": split.fold + 1,
            "n_test": len(split.test),
            "n_selected": len(selection.selected),
            "selected": [names[feature] for feature in selection.selected],
            "score": statistic,
        }
        for split, selection, statistic in zip(
            bench.splits, trial.selections, statistics, strict=True
        )
    ]


def _predictions(bench: Bench, scored: Scored) -> pd.DataFrame:
    held_out, classes = scored.held_out, bench.data().classes
    table = prediction_table(held_out.outputs, held_out.predicted, classes)
    observed = pd.Index(classes)[held_out.observed] if classes else held_out.observed
    table.insert(0, "observed", observed)
    table.insert(0, "repeat", [bench.splits[at].repeat + 1 for at in held_out.split])
    table.insert(0, "fold", [bench.splits[at].fold + 1 for at in held_out.split])
    return table.set_axis(pd.Index(held_out.rows, name="row")).sort_values(["repeat", "row"])
