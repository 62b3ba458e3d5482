"""Whether a result is a finding, and the sentences that say so."""

from dataclasses import replace
from math import ceil, log10

from bidsfibe.models.catalogue import is_linear
from bidsfibe.phrases import counted, listed
from bidsfibe.results.records import Gain, Interval, MethodVerdict, Outcome, Verdict
from bidsfibe.results.store import MethodResults, Results
from bidsfibe.tasks.base import Task

LEVEL = 0.05
MIN_PERMUTATIONS = 19
"""With fewer, no p-value can reach the level, so the interval decides."""
_UNSCORED = "every test fold holds one class only, so the held-out score is undefined"


def judge(results: Results) -> Results:
    """Return the results with each method's verdict and warnings, and the target's verdict."""
    methods = [
        replace(
            method,
            verdict=_method_verdict(method, results.task),
            warnings=[*_warnings(method), *method.warnings],
        )
        for method in results.methods
    ]
    results = replace(results, methods=methods)
    return replace(results, verdict=target_verdict(results))


def target_verdict(results: Results) -> Verdict:
    """Conclude from the methods' verdicts and the baselines."""
    methods = results.methods
    best = max(methods, key=lambda one: (one.verdict.predicts, _gain_value(one)))
    test = best.permutation
    p_value = test.p_value_corrected if best.verdict.basis == "permutation" else None
    verdict = Verdict(
        p_value=p_value,
        p_is_bound=p_value is not None and _is_bound(p_value, test.n),
        method=best.method,
        cautions=_cautions(results),
    )
    if best.verdict.predicts:
        verdict = replace(verdict, outcome=Outcome.PREDICTS)
    elif best.score is not None:
        verdict = _without_finding(verdict, results, best)
    headline, *details = _sentences(verdict, results, best)
    return replace(
        verdict, headline=headline, details=" ".join(details), text=" ".join([headline, *details])
    )


def score_text(task: Task, score: float | None, interval: Interval) -> str:
    if score is None:
        return f"an undefined held-out {task.statistic_label}"
    return f"held-out {task.statistic_label} {score:z.2f}{_interval_text(interval)}"


def _gain(method: MethodResults) -> Gain:
    """Return what imaging adds: to the clinical columns if there are any, else to guessing."""
    return method.gains["clinical" if method.design.clinical else "dummy"] or Gain(None, None)


def _all_gains(results: Results) -> list[Gain]:
    return [*map(_gain, results.methods), *filter(None, [results.all_features_gain])]


def _gain_value(method: MethodResults) -> float:
    value = _gain(method).value
    return float("-inf") if value is None else value


def _method_verdict(method: MethodResults, task: Task) -> MethodVerdict:
    test, clinical = method.permutation, method.design.clinical
    permuted = test.n >= MIN_PERMUTATIONS or test.sequential
    p_value = test.p_value_corrected or 1.0
    rival = _columns(clinical) + " alone" if clinical else "a model that ignores the features"
    # Shuffles keep only the clinical columns' smooth, additive effects, and trees can read more.
    may_bend = bool(clinical) and not all(map(is_linear, method.models))
    if not _gain_value(method) > 0:
        doubt = f"no better than {rival}"
    elif permuted and p_value > LEVEL:
        doubt = f"within what shuffled outcomes give (p = {p_value:.2g})"
    elif (may_bend or not permuted) and not _gain(method).is_clear:
        doubt = f"not clearly better than {rival}"
    elif not method.n_inputs:
        doubt = "based on no stable set of features"
    else:
        doubt = ""

    subject = "The selected features" if method.description.suffices else "All features together"
    claim = method.outcome + (f" beyond {_columns(clinical)}" if clinical else "")
    if method.score is None:
        text = f"No verdict on {method.outcome}: {_UNSCORED}. Use folds that mix the classes."
    elif doubt:
        text = f"{subject} are not shown to predict {claim}: "
        text += f"{_evidence(method, task)}, which is {doubt}."
    else:
        text = f"{subject} predict {claim}: {_evidence(method, task)}"
        text += f", {_p_text(p_value, _is_bound(p_value, test.n))}." if permuted else "."
    lost = method.gains["all_features"]
    return MethodVerdict(
        predicts=not doubt,
        basis="permutation" if permuted else "interval",
        worse_than_all_features=bool(lost and lost.interval and lost.interval[1] < 0),
        text=text,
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
    if possible < useful and not best.exploratory:
        return replace(verdict, outcome=ruled_out, still_possible=possible)

    # Intervals narrow with the root of the sample, until one leaves out no effect or a useful one.
    gains = (min(_gain_value(best), possible - floor), possible - floor, useful - floor)
    estimate, highest, least = (task.effect_size(max(gain, 0.0)) for gain in gains)
    too_wide = (highest - estimate) / max(estimate, least - estimate)
    needed = max(best.n_participants * max(too_wide**2, 2), 100)
    step = 10 ** int(log10(needed)) // 2
    return replace(verdict, still_possible=possible, people_needed=ceil(needed / step) * step)


def _sentences(verdict: Verdict, results: Results, best: MethodResults) -> list[str]:
    task, target, clinical = results.task, best.outcome, _columns(best.design.clinical)
    if best.score is None:
        return [f"No verdict on {target}: {_UNSCORED}.", "Use folds that mix the classes."]
    name = task.statistic_label
    which = "The best method, " if len(results.methods) > 1 else ""
    found = f"{which}{best.description.label}{',' * bool(which)} has {_evidence(best, task)}"
    if verdict.p_value is None:
        found += ". This rests on intervals alone, since no permutation test could give a p-value."
    else:
        found += f", {_p_text(verdict.p_value, verdict.p_is_bound)}."
    if verdict.outcome is Outcome.PREDICTS:
        beyond = f" beyond {clinical}" if clinical else ""
        return [f"Brain measures predict {target}{beyond}.", found]

    people = counted(best.n_participants, "participant")
    if verdict.outcome is Outcome.ADDS_NOTHING:
        return [
            f"Brain measures add nothing useful to {clinical} in predicting {target}.",
            found,
            f"With {people} to learn from, a gain in {name} of {task.useful_gain} is ruled out.",
        ]
    if verdict.outcome is Outcome.NO_EFFECT:
        return [
            f"These brain measures do not usefully predict {target}.",
            found,
            f"With {people} to learn from, a held-out {name} of {task.useful_score:.2f} is "
            "ruled out.",
        ]
    question = f"add to {clinical} in predicting" if clinical else "predict"
    sentences = [f"This study cannot tell whether brain measures {question} {target}.", found]
    if verdict.still_possible is not None:
        is_gain = _baseline_predicts(results, "clinical")
        useful = task.useful_gain if is_gain else task.useful_score
        what = f"A gain in {name}" if is_gain else f"A held-out {name}"
        sentences.append(
            f"{what} of up to {verdict.still_possible:.2f} is still possible."
            if verdict.still_possible >= useful
            else f"With {people}, a model can fail to learn even a strong effect."
        )
        sentences.append(f"About {verdict.people_needed:,} participants would settle it.")
    return sentences


def _evidence(method: MethodResults, task: Task) -> str:
    gain = _gain(method)
    if gain.interval == [0.0, 0.0]:
        return "no brain measure selected in any training set"
    if not method.design.clinical or gain.value is None:
        return score_text(task, method.score, method.interval)
    return (
        f"a held-out gain in {task.statistic_label} of {gain.value:z.2f}"
        f"{_interval_text(gain.interval)}"
    )


def _interval_text(interval: Interval) -> str:
    return f" (95% interval {interval[0]:z.2f} to {interval[1]:z.2f})" if interval else ""


def _is_bound(p_value: float, n_shuffles: int) -> bool:
    """Say whether no shuffle did as well, so that p is the smallest that they could give."""
    return round(p_value * (n_shuffles + 1)) <= 1


def _p_text(p_value: float, is_bound: bool) -> str:
    return f"p {'≤' if is_bound else '='} {p_value:.2g}"


def _columns(names: list[str]) -> str:
    return listed(map(str, names)) if len(names) <= 4 else f"{len(names)} clinical columns"


def _baseline_predicts(results: Results, name: str) -> bool:
    baseline, task = results.baseline(name), results.task
    interval = baseline.intervals[task.statistic] if baseline else None
    return interval is not None and interval[0] > task.chance


def _all_features_predict(results: Results) -> bool:
    gain = results.all_features_gain
    return gain.is_clear if gain else _baseline_predicts(results, "all_features")


def _cautions(results: Results) -> list[str]:
    methods, first, task = results.methods, results.methods[0], results.task
    predicting = [method for method in methods if method.verdict.predicts]
    over_totals = [method.gains["covariates"] for method in predicting if not first.design.clinical]
    said = {
        "The selected regions add nothing clear to whole-brain measures.": (
            over_totals and all(gain and not gain.is_clear for gain in over_totals)
        ),
        "Whole-brain measures alone do predict it.": (
            not predicting
            and not first.design.clinical
            and _baseline_predicts(results, "covariates")
        ),
        "A model of all features does suggest an effect, which may be spread over many.": (
            not predicting and _all_features_predict(results)
        ),
        f"The gain is too small to be useful: {task.useful_gain} in {task.statistic_label} is "
        "ruled out.": predicting
        and all(one.interval and one.interval[1] < task.useful_gain for one in _all_gains(results)),
        "Confounds leak into the model.": any(
            method.confound_leak and method.confound_leak.leaks for method in methods
        ),
        "Site alone predicts the target.": first.sites and first.sites.site_alone.predicts,
    }
    return [sentence for sentence, applies in said.items() if applies]


def _warnings(method: MethodResults) -> list[str]:
    """Return the sentences that a reader must see beside a method's verdict."""
    unscored, n_folds = sum(fold.score is None for fold in method.folds), len(method.folds)
    by_site = method.sites and method.sites.site_alone.predicts
    test, leak = method.permutation, method.confound_leak
    said = {
        "The sample is small, so treat this result as exploratory.": method.exploratory,
        f"The score leaves out test folds that hold one class only: {unscored} of {n_folds}.": (
            0 < unscored < n_folds
        ),
        "Site alone predicts the target. Harmonising removes that part of the features, and any "
        "real effect that goes with it.": by_site and method.design.harmonized,
        "Site alone predicts the target, and the features are not harmonised. The p-value allows "
        "for that, but the score includes it.": by_site and not method.design.harmonized,
        "The model also predicts from shuffled features, so removing the confounds has leaked them "
        "into it. Prefer a linear model.": leak and leak.leaks,
        f"No p-value from fewer than {MIN_PERMUTATIONS} permutations can reach {LEVEL}, so the "
        "verdict rests on the interval.": 0 < test.n < MIN_PERMUTATIONS and not test.sequential,
    }
    return [sentence for sentence, applies in said.items() if applies]
