"""Whether a result is a finding, and the sentences that say so."""

from dataclasses import replace
from math import ceil, log10

from bidsfibe.models.catalogue import is_linear
from bidsfibe.notes import note, statements_by_topic
from bidsfibe.results.records import Gain, Interval, MethodVerdict, Outcome, Verdict
from bidsfibe.results.store import CohortResults, MethodResults, Results
from bidsfibe.tasks.base import Task

LEVEL = 0.05
MIN_PERMUTATIONS = 19
"""With fewer, no p-value can reach the level, so the interval decides."""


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
    return replace(results, verdict=target_verdict(results))


def target_verdict(results: Results) -> Verdict:
    """Conclude from the methods' verdicts and the baselines."""
    best = max(results.methods, key=lambda one: (one.verdict.predicts, _gain_value(results, one)))
    test = best.permutation
    p_value = test.p_value_corrected if best.verdict.basis == "permutation" else None
    verdict = Verdict(
        p_value=p_value,
        p_is_bound=p_value is not None and _is_bound(p_value, test.n),
        method=best.method,
        cautions=_cautions(results, best),
    )
    if best.score is None:
        headline = note("unscored", target=results.outcome)
        return _with_text(verdict, headline, note("unscored_details"))
    if best.verdict.predicts:
        verdict = replace(verdict, outcome=Outcome.PREDICTS)
    else:
        verdict = _without_finding(verdict, results, best)
    task, is_gain = results.task, _baseline_predicts(results, "clinical")
    details = note(
        "details",
        verdict=verdict,
        method=best.description.label,
        among_several=len(results.methods) > 1,
        evidence=_evidence(results, best),
        p=p_value and note("p_value", p=p_value, is_bound=verdict.p_is_bound),
        n=results.n_participants,
        label=task.statistic_label,
        is_gain=is_gain,
        useful=task.useful_gain if is_gain else task.useful_score,
    )
    headline = note(verdict.outcome, target=results.outcome, clinical=_clinical(results))
    return _with_text(verdict, headline, details)


def cohort_verdict(results: CohortResults) -> Verdict:
    """A fixed model predicts a new cohort if the interval of its score lies above chance."""
    verdict, task, target = Verdict(method=results.method), results.task, results.outcome
    if not results.n_scored:
        return _with_text(verdict, note("cohort_unscored", target=target), "")
    if results.interval is not None and results.interval[0] > task.chance:
        verdict = replace(verdict, outcome=Outcome.PREDICTS)
    score = _score_text(task, results.score, results.interval)
    details = note("cohort_details", target=target, n=results.n_scored, score=score)
    return _with_text(verdict, note(f"cohort_{verdict.outcome}", target=target), details)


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


def _method_verdict(results: Results, method: MethodResults) -> MethodVerdict:
    test, clinical = method.permutation, _clinical(results)
    permuted = test.n >= MIN_PERMUTATIONS or test.sequential
    p_value = test.p_value_corrected or 1.0
    # Shuffles keep only the clinical columns' smooth, additive effects, and trees can read more.
    is_nonlinear = not all(map(is_linear, method.models))
    needs_clear_gain = (clinical and is_nonlinear) or not permuted
    if not _gain_value(results, method) > 0:
        doubt = "no_better"
    elif permuted and p_value > LEVEL:
        doubt = "within_chance"
    elif needs_clear_gain and not _gain(results, method).is_clear:
        doubt = "not_clearly_better"
    else:
        doubt = "" if method.n_inputs else "unstable"

    text: str = note(
        "method_verdict",
        suffices=method.description.suffices,
        target=results.outcome,
        clinical=clinical,
        evidence=_evidence(results, method),
        doubt=doubt and note(doubt, clinical=clinical, p=p_value),
        p=permuted and note("p_value", p=p_value, is_bound=_is_bound(p_value, test.n)),
    )
    if method.score is None:
        text = f"{note('unscored', target=results.outcome)} {note('unscored_details')}"
    lost = method.gains["all_features"]
    return MethodVerdict(
        predicts=not doubt,
        basis="permutation" if permuted else "interval",
        worse_than_all_features=bool(lost and lost.interval and lost.interval[1] < 0),
        text=str(text),
    )


def _without_finding(verdict: Verdict, results: Results, best: MethodResults) -> Verdict:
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
    gains = (min(_gain_value(results, best), possible - floor), possible - floor, useful - floor)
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


def _is_bound(p_value: float, n_shuffles: int) -> bool:
    """Say whether no shuffle did as well, so that p is the smallest that they could give."""
    return round(p_value * (n_shuffles + 1)) <= 1


def _clinical(results: Results) -> str:
    return note("clinical_columns", names=results.design.clinical)


def _baseline_predicts(results: Results, name: str) -> bool:
    baseline, task = results.baseline(name), results.task
    interval = baseline.intervals[task.statistic] if baseline else None
    return interval is not None and interval[0] > task.chance


def _all_features_predict(results: Results) -> bool:
    gain = results.all_features_gain
    return gain.is_clear if gain else _baseline_predicts(results, "all_features")


def _cautions(results: Results, best: MethodResults) -> list[str]:
    methods, task, has_clinical = results.methods, results.task, bool(results.design.clinical)
    predicting = [method for method in methods if method.verdict.predicts]
    over_totals = [method.gains["covariates"] for method in predicting if not has_clinical]
    is_small = (one.interval and one.interval[1] < task.useful_gain for one in _all_gains(results))
    applies = {
        "within_totals": over_totals and all(gain and not gain.is_clear for gain in over_totals),
        "totals_predict": not (predicting or has_clinical)
        and _baseline_predicts(results, "covariates"),
        "spread_effect": not predicting and _all_features_predict(results),
        "small_gain": predicting and all(is_small),
        "confounds_leak": any(one.confound_leak and one.confound_leak.leaks for one in methods),
        "site_predicts": best.sites and best.sites.site_alone.predicts,
    }
    return [note(kind, task=task) for kind, holds in applies.items() if holds]


def _warnings(results: Results, method: MethodResults) -> list[str]:
    """Return the sentences that a reader must see beside a method's verdict."""
    n_unscored, n_folds = sum(fold.score is None for fold in method.folds), len(method.folds)
    by_site = method.sites and method.sites.site_alone.predicts
    test, leak = method.permutation, method.confound_leak
    applies = {
        "exploratory": results.exploratory,
        "unscored_folds": 0 < n_unscored < n_folds,
        "site_removed": by_site and results.design.harmonized,
        "site_in_score": by_site and not results.design.harmonized,
        "leak": leak and leak.leaks,
        "few_permutations": 0 < test.n < MIN_PERMUTATIONS and not test.sequential,
    }
    values = {
        "n_unscored": n_unscored,
        "n_folds": n_folds,
        "least": MIN_PERMUTATIONS,
        "level": LEVEL,
    }
    return [note(kind, **values) for kind, holds in applies.items() if holds]
