"""The group level: study table, nested evaluation, saved results, report."""

import logging
from dataclasses import fields
from typing import Any

import pandas as pd

from bidsfibe.evaluation.analysis import Target, analyse
from bidsfibe.evaluation.design import Design
from bidsfibe.evaluation.sample import make_sample
from bidsfibe.parallel.runner import Runner
from bidsfibe.selection.base import Selector
from bidsfibe.selection.boruta import Boruta
from bidsfibe.selection.fibe import FIBE
from bidsfibe.selection.fvs import FVS
from bidsfibe.settings import Settings
from bidsfibe.study.load import load_study
from bidsfibe.study.pose import pose_questions
from bidsfibe.study.question import CLINICAL, Question
from bidsfibe.workflows import saving
from bidsfibe.workflows.apply import apply_model
from bidsfibe.workflows.participant import (
    ensure_extracted,
    has_derivatives,
    write_dataset_description,
)
from bidsfibe.workflows.resume import lock_analysis, open_analysis

logger = logging.getLogger(__name__)

_SELECTORS: dict[str, type[Selector]] = {"fibe": FIBE, "fvs": FVS, "boruta": Boruta}


def run_group(settings: Settings, runner: Runner) -> list[str]:
    """Run the analysis, and return the participants whose extraction failed."""
    with lock_analysis(settings):
        write_dataset_description(settings)
        failed = []
        if not settings.features_table or has_derivatives(settings):
            failed = ensure_extracted(settings, runner)
        study = load_study(settings)
        if settings.apply:
            apply_model(study, settings, runner)
            return failed

        questions = pose_questions(study, settings)
        for note in study.notes:
            logger.info("%s", note)
        targets, design = _targets(questions, settings), _design(settings)
        content = saving.digest(questions)
        with open_analysis(settings, runner, content, study.inputs) as folder:
            saving.save_study(folder, study, questions, settings)
            if design.permutations:
                logger.info(
                    "%d permutations follow the nested evaluation, each nearly as much work.",
                    design.permutations,
                )
            analyses = analyse(targets, design, runner)
            for question, analysis in zip(questions, analyses, strict=True):
                saving.save_analysis(folder, question, analysis)
                for evaluation in analysis.evaluations:
                    _announce(evaluation.results)

            from bidsfibe.report.build import write_report

            logger.info("The report is %s", write_report(folder, settings, runner))
    return failed


def _targets(questions: list[Question], settings: Settings) -> list[Target]:
    scans = [pd.MultiIndex.from_frame(question.ids.fillna("")) for question in questions]
    all_scans = scans[0].append(scans[1:]).unique().sort_values()
    targets = []
    for question, own_scans in zip(questions, scans, strict=True):
        _introduce(question, settings)
        selectors = [_selector(method, question, settings) for method in settings.method]
        sample = make_sample(
            selectors[0],
            question.X,
            question.y.rename(question.target),
            groups=question.groups,
            site=None if question.site is None else question.site.rename(settings.site),
            confounds=question.confounds,
            covariates=question.covariates,
            clinical=[name for name, f in question.features.items() if f.source == CLINICAL],
        )
        targets.append(
            Target(
                sample=sample,
                selectors=[selector.checked(sample.n_classes) for selector in selectors],
                slots=all_scans.get_indexer(own_scans),
                compare_models=bool(settings.model),
            )
        )
    return targets


def _selector(method: str, question: Question, settings: Settings) -> Selector:
    """Give the method each setting that has a parameter's name, where the user made one."""
    selector = _SELECTORS[method]()
    shared = {field.name for field in fields(settings)} & set(selector.get_params())
    if method == "boruta" and "fibe" in settings.method:
        shared.remove("max_iter")  # FIBE's few rounds would leave Boruta too few to confirm any.
    given = {name: getattr(settings, name) for name in shared}
    return selector.set_params(
        **{name: value for name, value in given.items() if value not in (None, ())}
        | {
            "task": question.task,
            "positive_class": question.positive_class,
            "keep": question.keep,
            "random_state": settings.seed,
        }
    )


def _design(settings: Settings) -> Design:
    return Design(**{field.name: getattr(settings, field.name) for field in fields(Design)})


def _introduce(question: Question, settings: Settings) -> None:
    positive = question.positive_class and f" (positive class: {question.positive_class})"
    logger.info(
        "%s: %s%s, %d participants, %d candidates, by %s",
        question.target,
        question.task,
        positive or "",
        question.ids["participant_id"].nunique(),
        question.X.shape[1],
        " and ".join(settings.method),
    )
    for note in question.notes:
        logger.info("%s: %s", question.target, note)
    for reason, ids in question.left_out.groupby("reason")["participant_id"]:
        names = ids.unique().tolist()
        more = f" and {len(names) - 10} more (see left_out.tsv)" if len(names) > 10 else ""
        logger.info("%s: left out, %s: %s%s", question.target, reason, ", ".join(names[:10]), more)


def _announce(results: dict[str, Any]) -> None:
    logger.info("%s: %s", results["method"], results["verdict"]["text"])
    if results["verdict"]["predicts"]:
        selected = results["selected"]
        logger.info("  Selected: %d, led by %s", len(selected), ", ".join(selected[:5]))
        if results["search"]["cap_hit"]:
            logger.info("  A search stopped at --max-features.")
    if results["verdict"]["worse_than_all_features"]:
        logger.info("  Ridge on all features does better.")
    for warning in results["warnings"]:
        logger.info("  %s", warning)
