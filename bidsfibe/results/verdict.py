"""Whether a result is a finding, and the sentences that say so."""

import re
from dataclasses import replace
from math import ceil, log10

import pandas as pd

from bidsfibe.data.columns import AGE_AT_SCAN
from bidsfibe.models.catalogue import direct_test_covers
from bidsfibe.notes import note, statements_by_topic
from bidsfibe.phrases import is_bare
from bidsfibe.results.records import (
    CohortDiagnosis,
    Contrast,
    Gain,
    Interval,
    MethodVerdict,
    Outcome,
    PermutationTest,
    Verdict,
)
from bidsfibe.results.store import CohortResults, MethodResults, Results
from bidsfibe.tasks.base import Task

LEVEL = 0.05
MIN_PERMUTATIONS = 19
"""With fewer, no p-value can reach the level, so a method's own shuffles do not decide."""
LEAST_GAP_SHOWN = 0.25
"""A clock that shows less of a true gap leaves a difference mostly to other causes than ageing."""
_TIME_UNITS = {"years": "years|yrs", "months": "months", "weeks": "weeks|wks", "days": "days"}
_DURATION = re.compile(rf"\d+[\W_]?({'|'.join(_TIME_UNITS.values())})")  # as in relapse_2years
_OLDEST = 120
FEWEST_JUDGED = 10
"""Of a new cohort's scans with a known outcome. Fewer say nothing of a model."""


def judge(results: Results) -> Results:
    """Return the results with each method's verdict and warnings, and the target's verdict."""
    methods = [
        replace(
            method,
            verdict=_method_verdict(results, method),
            warnings=[*_warnings(results, method), *method.warnings],
        )
        for method in results.methods
    ]
    warnings = statements_by_topic(one for method in methods for one in method.warnings)
    statements = {
        topic: [*warnings.get(topic, ()), *results.statements.get(topic, ())]
        for topic in results.statements | warnings
    }
    results = replace(results, methods=methods, statements=statements)
    results = replace(results, verdict=_target_verdict(results))
    return replace(results, verdict=_led_by_brain_age(results))


def is_age(results: Results | CohortResults) -> bool:
    """Say whether the outcome is age at the scan, so that a gap is older or younger."""
    label = results.column_labels.get(results.target, results.target)
    is_named = AGE_AT_SCAN.fullmatch(results.target) or AGE_AT_SCAN.fullmatch(label)
    return bool(is_named) and results.outcome in (label, results.target)


def outcome_unit(results: Results | CohortResults) -> str | None:
    """Return the unit as stated, or else as the column of an age or of a follow-up is named."""
    if results.unit or not (is_age(results) or results.task.is_time):
        return results.unit
    name = _DURATION.sub("", results.target.lower())
    named = [unit for unit, spelling in _TIME_UNITS.items() if re.search(spelling, name)]
    if named or not is_age(results):
        return named[0] if len(named) == 1 else None
    ages = pd.to_numeric(_lead(results).predictions["predicted"], errors="coerce")
    return None if ages.median() > _OLDEST else "years"


def age_gap(results: Results | CohortResults, contrast: Contrast) -> str:
    """Say how much older or younger brains look. The contrast has an estimate."""
    return note(
        "age_gap",
        one=contrast,
        column=results.column_labels.get(contrast.column, contrast.column),
        is_bare=is_bare(contrast.name(contrast.level)),
        unit=outcome_unit(results) or "units",
    )


def leading_contrast(results: Results | CohortResults) -> Contrast | None:
    """Return the clearest difference in brain age, if that is the study's question."""
    if not is_age(results) or _lead(results).score is None or results.verdict.explained_by:
        return None
    if isinstance(results, CohortResults) and (
        results.n_scored < FEWEST_JUDGED or _fault(results.diagnosis) not in (None, "shifted")
    ):
        return None
    estimated = (one for one in _lead(results).contrasts if one.interval)
    return min(estimated, key=lambda one: one.p_value or 0.0, default=None)


def is_weak_clock(results: Results | CohortResults) -> bool:
    trend, predicts = _lead(results).gap_trend, results.verdict.outcome is Outcome.PREDICTS
    if isinstance(results, CohortResults) and results.diagnosis:  # Gaps and shifts lower its R².
        predicts |= results.diagnosis.ranks_as_in_training
    return not predicts or (trend is not None and 1 + trend.slope < LEAST_GAP_SHOWN)


def other_contrasts(results: Results | CohortResults) -> list[Contrast]:
    """Return those that the verdict does not state."""
    stated = None if is_weak_clock(results) else leading_contrast(results)
    return [one for one in _lead(results).contrasts if one is not stated]


def _lead(results: Results | CohortResults) -> MethodResults | CohortResults:
    return results.lead if isinstance(results, Results) else results


def _led_by_brain_age(results: Results | CohortResults) -> Verdict:
    verdict = results.verdict
    if not (contrast := leading_contrast(results)):
        return verdict
    headline = note("weak_clock") if is_weak_clock(results) else age_gap(results, contrast)
    return _with_text(verdict, headline, verdict.text)


def _predicted(results: Results | CohortResults) -> str:
    """Name what is predicted: of a time to an event, that is the event's risk."""
    if not (survival := _lead(results).survival):
        return results.outcome
    return note("risk", column=survival.event, label=results.column_labels.get(survival.event))


def _target_verdict(results: Results) -> Verdict:
    lead, task = results.lead, results.task
    test = _deciding_test(results, lead) if not _is_covered(lead) else results.association
    assert test and test.p_value_corrected
    verdict = Verdict(p_value=test.p_value_corrected, p_is_bound=test.is_bound, method=lead.method)
    if lead.score is None:
        headline = note("unscored", target=results.outcome)
        verdict = replace(verdict, cautions=_cautions(results, verdict), p_value=None)
        return _with_text(verdict, headline, _unscored_details(results))
    if _explained_by(results):
        return _explained_away(verdict, results, test)
    if _is_related(results, lead, test):
        outcome = Outcome.PREDICTS if _is_useful(results, lead) else Outcome.WEAK
        verdict = replace(verdict, outcome=outcome)
    else:
        verdict = _without_finding(verdict, results, lead)
    if _cannot_shuffle(results) and not verdict.outcome.is_finding:
        verdict = replace(verdict, p_value=None, people_needed=None)
    is_gain = (
        bool(results.design.clinical)
        if verdict.outcome.is_finding
        else _baseline_predicts(results, "clinical")
    )
    known = results.design.known_measures
    measures = note("measures", known=known)
    details = note(
        "details",
        measures=measures,
        verdict=verdict,
        method=lead.description.label,
        evidence=_evidence(results, lead),
        p=verdict.p_value and _p_text(test),
        n=results.n_participants,
        label=task.statistic_label,
        is_gain=is_gain,
        useful=task.useful_gain if is_gain else task.useful_score,
    )
    headline = note(
        verdict.outcome,
        target=_predicted(results),
        clinical=_clinical(results),
        measures=measures,
        known=known,
    )
    return _with_text(replace(verdict, cautions=_cautions(results, verdict)), headline, details)


def _explained_by(results: Results) -> list[str]:
    examined = results.other_columns
    return [one.column for one in examined.explanations] if examined else []


def _explained_away(verdict: Verdict, results: Results, test: PermutationTest) -> Verdict:
    assert results.other_columns
    lead, columns = results.lead, _explained_by(results)
    measures = note("measures", known=results.design.known_measures)
    headline = note(
        "explained_away",
        target=_predicted(results),
        clinical=_clinical(results),
        measures=measures,
        is_useful=_is_useful(results, lead),
        columns=columns,
    )
    details = note(
        "explained_details",
        measures=measures,
        method=lead.description.label,
        evidence=_evidence(results, lead),
        p=_p_text(test),
        first=results.other_columns.explanations[0],
    )
    return _with_text(replace(verdict, explained_by=columns), headline, details)


def cohort_verdict(results: CohortResults) -> Verdict:
    return _led_by_brain_age(replace(results, verdict=_model_verdict(results)))


def _model_verdict(results: CohortResults) -> Verdict:
    """A fixed model predicts a new cohort if the interval of its score lies above chance."""
    verdict, task, target = Verdict(method=results.method), results.task, _predicted(results)
    if not results.n_scored:
        return _with_text(verdict, note("cohort_unscored", target=target), "")
    if results.n_scored < FEWEST_JUDGED:
        return _with_text(verdict, note("cohort_too_few", target=target, n=results.n_scored), "")
    if results.interval is not None and results.interval[0] > task.chance:
        verdict = replace(verdict, outcome=Outcome.PREDICTS)
    score = _score_text(task, results.score, results.interval)
    sentences = [note("cohort_details", n=results.n_scored, score=score)]
    headline = note(f"cohort_{verdict.outcome}", target=target)
    if not (found := results.diagnosis):
        return _with_text(verdict, headline, sentences[0])

    if found.training_score is not None:
        trained = _score_text(task, found.training_score, found.training_interval)
        sentences.append(note("cohort_training", score=trained))
    if results.contrasts:
        sentences.append(note("cohort_gaps_are_errors"))
    values = {
        "found": found,
        "target": target,
        "label": task.scores[found.ranking_statistic].label,
        "interval": note("interval", ends=found.ranking_interval),
        "unit": outcome_unit(results),
        "positive": note("the_event") if results.survival else task.positive_class,
        "is_time": task.is_time,
        "has_classes": task.positive_class is not None,
        "adapted": results.n_adapted_on,
        "is_age": is_age(results),
        "reference": next(
            (one.name(one.reference) for one in results.contrasts if one.reference), None
        ),
    }
    if fault := _fault(found):
        headline = note(f"cohort_{fault}", **values)
        if found.ranking is not None and found.ranking_statistic != task.statistic:
            sentences.append(note("cohort_ranking", **values))
        sentences.append(note(f"cohort_{fault}_cause", **values))
    return _with_text(verdict, headline, " ".join(sentences))


def _fault(found: CohortDiagnosis | None) -> str | None:
    """Each fault brings the later ones with it, so only the first is named."""
    if not found:
        return None
    faults = {
        "swapped": found.swapped_columns,
        "reversed": found.reversed,
        "rescaled": found.scale,
        "shifted": found.shifts,
    }
    return next((name for name, holds in faults.items() if holds), None)


def _unscored_details(results: Results) -> str:
    return note("site_is_outcome" if results.design.within_sites else "unscored_details")


def _with_text(verdict: Verdict, headline: str, details: str) -> Verdict:
    details = " ".join(details.split())
    return replace(
        verdict, headline=str(headline), details=details, text=f"{headline} {details}".strip()
    )


def _score_text(task: Task, score: float | None, interval: Interval) -> str:
    ends = note("interval", ends=interval)
    return note("score", label=task.statistic_label, score=score, interval=ends)


def _gain(results: Results, method: MethodResults) -> Gain:
    return method.gains[results.rival.name] or Gain(None, None)


def _all_gains(results: Results) -> list[Gain]:
    gains = [_gain(results, method) for method in results.methods]
    return [*gains, *filter(None, [results.all_features_gain])]


def _gain_value(results: Results, method: MethodResults) -> float:
    value = _gain(results, method).value
    return float("-inf") if value is None else value


def _is_covered(method: MethodResults) -> bool:
    return all(map(direct_test_covers, method.models))


def _deciding_test(results: Results, method: MethodResults) -> PermutationTest:
    """Return a method's own test if that had enough shuffles, and else the direct one."""
    own = method.permutation
    assert results.association
    return own if own.n >= MIN_PERMUTATIONS or own.sequential else results.association


def _is_related(results: Results, method: MethodResults, test: PermutationTest) -> bool:
    # Shuffles keep only the clinical columns' smooth, additive effects, and trees can read more.
    is_at_risk = results.design.clinical and not test.is_direct and not _is_covered(method)
    is_clear = not is_at_risk or _gain(results, method).is_clear
    return (test.p_value_corrected or 1.0) <= LEVEL and is_clear


def _is_useful(results: Results, method: MethodResults) -> bool:
    if results.design.clinical:
        return _gain_value(results, method) >= results.task.useful_gain
    useful = results.task.useful_score
    if (r := _r_within_left_out_sites(results, method)) is not None and max(r, 0) ** 2 < useful:
        return False
    return method.score is not None and method.score >= useful


def _r_within_left_out_sites(results: Results, method: MethodResults) -> float | None:
    """A left-out site has no training mean, so R² is across sites, and only r is within them."""
    is_across = results.design.within_sites and not results.design.has_site_means
    return method.performance.get("pearson_r") if is_across else None


def _cannot_shuffle(results: Results) -> bool:
    """Say whether the design fixes the outcome so far that no p-value could reach the level."""
    return results.association is not None and results.association.tied_share > LEVEL


def _method_verdict(results: Results, method: MethodResults) -> MethodVerdict:
    test, clinical = _deciding_test(results, method), _clinical(results)
    if not _gain_value(results, method) > 0:
        doubt = "no_better"
    elif (test.p_value_corrected or 1.0) > LEVEL:
        doubt = "within_chance"
    elif not _is_related(results, method, test):
        doubt = "not_clearly_better"
    elif _explained_by(results):
        doubt = "explained"
    elif not method.n_inputs:
        doubt = "unstable"
    else:
        doubt = "" if _is_useful(results, method) else "too_weak"

    text: str = note(
        "method_verdict",
        suffices=method.description.suffices,
        target=_predicted(results),
        clinical=clinical,
        evidence=_evidence(results, method),
        doubt=doubt
        and note(doubt, clinical=clinical, p=_p_text(test), columns=_explained_by(results)),
        p=not test.is_direct and _p_text(test),
    )
    if method.score is None:
        text = f"{note('unscored', target=results.outcome)} {_unscored_details(results)}"
    lost = method.gains["all_features"]
    return MethodVerdict(
        predicts=not doubt,
        worse_than_all_features=bool(lost and lost.interval and lost.interval[1] < 0),
        text=str(text),
    )


def _without_finding(verdict: Verdict, results: Results, lead: MethodResults) -> Verdict:
    """Tell evidence of absence from absence of evidence."""
    task = results.task
    all_features = results.baseline("imaging") or results.baseline("all_features")
    if _baseline_predicts(results, "clinical"):
        ends = [gain.interval[1] if gain.interval else None for gain in _all_gains(results)]
        ruled_out, floor, useful = Outcome.ADDS_NOTHING, 0.0, task.useful_gain
    else:
        ends = [task.highest_plausible(method.intervals) for method in results.methods]
        ends += [task.highest_plausible(all_features.intervals)] if all_features else []
        ruled_out, floor, useful = Outcome.NO_EFFECT, task.chance, task.useful_score
    possible = max((end for end in ends if end is not None), default=None)
    if possible is None:
        return verdict
    # A small sample can fail to learn even a strong effect, and its interval does not show that.
    if possible < useful and not results.exploratory:
        return replace(verdict, outcome=ruled_out, still_possible=possible)

    # Intervals narrow with the root of the sample, until one leaves out no effect or a useful one.
    gains = (min(_gain_value(results, lead), possible - floor), possible - floor, useful - floor)
    estimate, highest, least = (task.effect_size(max(gain, 0.0)) for gain in gains)
    too_wide = (highest - estimate) / max(estimate, least - estimate)
    needed = max(results.n_participants * max(too_wide**2, 2), 100)
    step = 10 ** int(log10(needed)) // 2
    return replace(verdict, still_possible=possible, people_needed=ceil(needed / step) * step)


def _evidence(results: Results, method: MethodResults) -> str:
    gain, task = _gain(results, method), results.task
    if gain.interval == [0.0, 0.0]:
        return note("nothing_selected")
    if not results.design.clinical or gain.value is None:
        return _score_text(task, method.score, method.interval)
    interval = note("interval", ends=gain.interval)
    return note("gain", label=task.statistic_label, gain=gain.value, interval=interval)


def _p_text(test: PermutationTest) -> str:
    return note("p_value", p=test.p_value_corrected, is_bound=test.is_bound)


def _clinical(results: Results) -> str:
    return note("clinical_columns", names=list(map(results.label, results.design.clinical)))


def _baseline_predicts(results: Results, name: str) -> bool:
    baseline, task = results.baseline(name), results.task
    interval = baseline.intervals[task.statistic] if baseline else None
    return interval is not None and interval[0] > task.chance


def _all_features_predict(results: Results) -> bool:
    gain = results.all_features_gain
    return gain.is_clear if gain else _baseline_predicts(results, "all_features")


def _cautions(results: Results, verdict: Verdict) -> list[str]:
    lead, is_finding = results.lead, verdict.outcome.is_finding
    over_totals = None if results.design.clinical else lead.gains["covariates"]
    leaks = (one.confound_leak and one.confound_leak.leaks for one in results.methods)
    applies = {
        "within_totals": verdict.outcome is Outcome.PREDICTS
        and over_totals
        and not over_totals.is_clear,
        "totals_predict": not is_finding
        and over_totals
        and _baseline_predicts(results, "covariates"),
        "spread_effect": verdict.outcome is not Outcome.PREDICTS
        and lead.description.suffices
        and _all_features_predict(results),
        "confounds_leak": any(leaks),
    }
    found: list[str] = [note(kind) for kind, holds in applies.items() if holds]
    return found + results.statements.get("left_out", [])


def _warnings(results: Results, method: MethodResults) -> list[str]:
    """Return the sentences that a reader must see beside a method's verdict."""
    n_unscored, n_folds = sum(fold.score is None for fold in method.folds), len(method.folds)
    test, leak = method.permutation, method.confound_leak
    r = _r_within_left_out_sites(results, method)
    applies = {
        "exploratory": results.exploratory,
        "unscored_folds": 0 < n_unscored < n_folds,
        "across_sites": r is not None,
        "leak": leak and leak.leaks,
        "few_permutations": test.n < MIN_PERMUTATIONS and not test.sequential,
    }
    values = {
        "n_unscored": n_unscored,
        "n_folds": n_folds,
        "least": MIN_PERMUTATIONS,
        "level": LEVEL,
        "r": r,
    }
    return [note(kind, **values) for kind, holds in applies.items() if holds]
