"""Turn what ran on one target into its `Results`, all but the verdict."""

from collections import Counter
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bidsfibe.data.data import NOT_IMAGING, AnalysisData, Role
from bidsfibe.evaluation.baselines import CLINICAL, Baseline
from bidsfibe.evaluation.cross_validation import CrossValidation, Trial
from bidsfibe.evaluation.inference.confirmation import ConfirmationRun
from bidsfibe.evaluation.inference.diagnostics import scores_by_site
from bidsfibe.evaluation.inference.permutation import Rerun
from bidsfibe.evaluation.pipeline import Fitted
from bidsfibe.evaluation.splits import Resampling
from bidsfibe.evaluation.summaries.brain_age import contrasts_by_method, with_gaps
from bidsfibe.evaluation.summaries.candidates import Described
from bidsfibe.evaluation.summaries.participants import participants
from bidsfibe.evaluation.summaries.subgroups import score_sections
from bidsfibe.notes import Note, statements_by_topic
from bidsfibe.results import records
from bidsfibe.results.store import MethodResults, Results, as_saved
from bidsfibe.selection.base import Selector
from bidsfibe.selection.descriptions import describe_selector
from bidsfibe.selection.search import Selection
from bidsfibe.tasks.base import GapTrend, HeldOut

# Below these, a held-out score moves by 0.1 or more with the split.
_EXPLORATORY_UNITS = 100
_EXPLORATORY_CLASS = 25


@dataclass(frozen=True, eq=False)
class MethodRun:
    selector: Selector
    trial: Trial
    final: Selection
    """The selection on all rows, with its model in `fitted`."""
    fitted: Fitted
    described: Described
    gains: dict[str, records.Gain]
    confound_leak: records.ConfoundLeak | None
    published_protocol: records.PublishedScores | None
    others: HeldOut | None
    """The predictions of the rows outside --train-on."""
    by_size: pd.DataFrame

    @property
    def tested_statistic(self) -> float:
        gain = self.gains.get(CLINICAL.name)
        return self.trial.scored.statistic if gain is None or gain.value is None else gain.value


@dataclass(frozen=True, eq=False)
class TargetRun:
    cv: CrossValidation
    resampling: Resampling
    like: Selector
    """Whose settings the baselines share."""
    methods: list[MethodRun]
    baselines: dict[Baseline, Trial]
    all_features_gain: records.Gain | None
    site_alone: records.SiteAlone | None
    confirmation: ConfirmationRun | None
    comparison: records.Comparison
    families: pd.DataFrame

    @property
    def lead(self) -> MethodRun:
        """The method that the verdict quotes, which no data decide: Bayes, or else the first."""
        return max(self.methods, key=lambda one: one.selector.confirms)


def summarise(
    run: TargetRun, association: records.PermutationTest, reruns: dict[str, Rerun]
) -> Results:
    data = run.cv.load()
    missing = dict(zip(data.X.names, np.isnan(data.X.as_codes()).mean(axis=0), strict=True))
    baselines = _baselines(run, data)
    # Without whole-brain measures, that baseline only repeats the clinical one.
    hidden = [
        one for one in baselines if one.name == "covariates" and not data.names(Role.COVARIATE)
    ]
    reasons = (one.statement if isinstance(one, Note) else one for one in data.dropped.values())
    predicted = [(one.trial.scored.held_out, one.others) for one in run.methods]
    results = Results(
        target=data.target,
        task=data.task,
        design=_design(run, data),
        n_participants=data.n_participants,
        n_rows=len(data.y),
        n_features=len(data.X.names),
        exploratory=_is_exploratory(data),
        unit=data.unit,
        column_labels=data.column_labels,
        class_labels=data.class_labels,
        baselines=[one for one in baselines if one not in hidden],
        other_baselines=hidden,
        all_features_gain=run.all_features_gain,
        left_out=data.left_out.value_counts(sort=False).to_dict(),
        n_participants_found=data.n_participants_found,
        dropped={str(name): reason for name, reason in data.dropped.items()},
        missing={str(name): share for name, share in missing.items() if share},
        notes=data.notes,
        statements=statements_by_topic(data.notes),
        dropped_counts=dict(Counter(reasons)),
        participants=participants(data),
        verdict=records.Verdict(method=run.lead.selector.method),
        association=association,
        methods=[
            replace(
                as_saved(_method_results(run, one, association, reruns.get(one.selector.method))),
                contrasts=list(map(as_saved, contrasts)),
            )
            for one, contrasts in zip(
                run.methods, contrasts_by_method(data, predicted), strict=True
            )
        ],
        comparison=as_saved(run.comparison),
        families=run.families,
    )
    return as_saved(results)


def _baselines(run: TargetRun, data: AnalysisData) -> list[records.BaselineResult]:
    shown = []
    for baseline, (scored, _) in run.baselines.items():
        columns = baseline.change(data).X.names if baseline.is_added_to else []
        shown.append(
            records.BaselineResult(
                baseline.name,
                baseline.label,
                {**scored.performance},
                scored.intervals(),
                baseline.description,
                list(map(str, columns)),
            )
        )
    return list(map(as_saved, shown))


def _method_results(
    run: TargetRun, method: MethodRun, association: records.PermutationTest, rerun: Rerun | None
) -> MethodResults:
    data, selector, scored = run.cv.load(), method.selector, method.trial.scored
    task, held_out, final = data.task, scored.held_out, method.final.renamed(data.X.names)
    absent = {"covariates": None}
    predictions, trend = _predictions(run.cv, held_out, method.others)
    return MethodResults(
        method=selector.method,
        models=[model.name for model in selector.models(task)],
        selected=final.selected,
        statistic=task.statistic,
        performance={**scored.performance},
        intervals=scored.intervals(),
        gains=absent | method.gains,
        permutation=rerun.test if rerun else association,
        parameters=_parameters(selector),
        search=_search(method, final, data),
        folds=_folds(run.cv, method.trial),
        stability={"nogueira": method.described.nogueira},
        sites=records.SiteResults(scores_by_site(data, held_out), run.site_alone)
        if run.site_alone
        else None,
        **score_sections(data, scored, run.cv.seed),
        confound_leak=method.confound_leak,
        published_protocol=method.published_protocol,
        warnings=[],
        description=records.MethodDescription(**describe_selector(selector, task)),
        n_inputs=len(final.model_features),
        gap_trend=trend,
        predictions=predictions,
        by_size=method.by_size,
        candidates=_with_chance_frequency(method.described.candidates, rerun, len(run.cv.splits)),
    )


def _is_exploratory(data: AnalysisData) -> bool:
    cases = np.unique(data.units[data.task.cases(data.y)])
    return len(np.unique(data.units)) < _EXPLORATORY_UNITS or len(cases) < _EXPLORATORY_CLASS


def _design(run: TargetRun, data: AnalysisData) -> records.StudyDesign:
    resampling, selector = run.resampling, run.like
    return records.StudyDesign(
        folds="site" if resampling.folds == "site" else len(run.cv.splits) // resampling.repeats,
        repeats=resampling.repeats,
        holdout=resampling.holdout,
        grouped=data.groups is not None,
        confounds=data.confounds.names,
        covariates=[*dict.fromkeys(data.confounds.names + data.names(Role.KEPT, Role.COVARIATE))],
        site=data.site.column if data.site else None,
        prescreen=selector.prescreen,
        prescreen_size=selector.prescreen_size,
        balance=selector.balance,
        seed=resampling.seed,
        clinical=data.names(*NOT_IMAGING),
        harmonized=data.harmonize,
        within_sites=data.site is not None,
        train_on=data.train_on,
        outcome=data.outcome,
        change_of=data.change.change_of if data.change else None,
        short_outcome=(data.change and data.change.short_outcome(data.label(data.target)))
        or data.outcome,
        adapted=data.adapt is not None,
        known_measures=all(
            data.describe(name).is_brain_measure for name in data.names(Role.IMAGING)
        ),
    )


def _parameters(selector: Selector) -> dict[str, Any]:
    def shown(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [shown(item) for item in value]
        return value if isinstance(value, Real | str | None) else repr(value)

    parameters = selector.get_params(deep=False)
    return {name: shown(value) for name, value in parameters.items() if name != "n_jobs"}


def _search(method: MethodRun, final: Selection, data: AnalysisData) -> records.Search:
    alone = len(final.histories) == 1
    return records.Search(
        metric=method.selector.loss(data.task).name,
        cap_hit=final.cap_hit,
        fold_selections=final.fold_selections,
        curves=[
            records.SearchCurve(
                final.models[0].name if alone else f"voting fold {at + 1}",
                [step.size for step in steps],
                [step.loss for step in steps],
            )
            for at, steps in enumerate(final.histories)
        ],
        model_ranking=[records.RankedModel(*ranked) for ranked in final.ranking],
        hyperparameters={model.name: dict(model.params) for model in method.fitted.models},
        raced=any(selection.raced for selection in (final, *method.trial.selections)),
    )


def _folds(cv: CrossValidation, trial: Trial) -> list[records.FoldResult]:
    names, statistics = cv.load().X.names, trial.scored.held_out.fold_statistics()
    return [
        records.FoldResult(
            repeat=split.repeat + 1,
            fold=split.fold + 1,
            n_test=len(split.test),
            n_selected=len(selection.selected),
            selected=[names[feature] for feature in selection.selected],
            score=statistic,
        )
        for split, selection, statistic in zip(cv.splits, trial.selections, statistics, strict=True)
    ]


def _predictions(
    cv: CrossValidation, held_out: HeldOut, others: HeldOut | None
) -> tuple[pd.DataFrame, GapTrend | None]:
    data, trend = cv.load(), None
    table, rows = _prediction_table(cv, data, held_out), held_out.rows
    if data.others and others:
        table = pd.concat([table, _prediction_table(cv, data.others, others)])
        rows = np.append(rows, len(data.y) + others.rows)
    if data.train_on or data.contrast is not None:
        table, trend = with_gaps(data, table, held_out, rows)
    return table.iloc[np.lexsort((rows, table["repeat"]))], trend


def _prediction_table(cv: CrossValidation, data: AnalysisData, held_out: HeldOut) -> pd.DataFrame:
    numbers = np.array([(split.fold + 1, split.repeat + 1) for split in cv.splits])
    parts = [
        pd.DataFrame(numbers[held_out.split], columns=["fold", "repeat"]),
        data.task.observed_table(held_out.observed),
        data.task.prediction_table(held_out.outputs, held_out.predicted),
    ]
    if held_out.threshold is not None:
        parts.append(pd.DataFrame({"threshold": held_out.threshold}))
    return pd.concat(parts, axis=1).set_axis(data.ids[held_out.rows])


def _with_chance_frequency(
    candidates: pd.DataFrame, rerun: Rerun | None, n_splits: int
) -> pd.DataFrame:
    if rerun is None:
        return candidates
    counts = np.array([rerun.selections[feature] for feature in candidates.index])
    return candidates.assign(chance_frequency=counts / (rerun.test.n * n_splits))
