"""Whether a result is a finding, and the sentence that says so."""

import re
from math import isfinite
from typing import Any

from bidsfibe.evaluation.combat import MIN_SITE_ROWS
from bidsfibe.evaluation.uncertainty import excludes_zero

LEVEL = 0.05
MIN_PERMUTATIONS = 19
"""With fewer, no p-value can reach the level, so the interval decides."""
_DENIAL = "Nothing predicts"


def reach_verdict(results: dict[str, Any], needs_covariate_gain: bool) -> dict[str, Any]:
    """`needs_covariate_gain`: the model holds covariates, which alone could beat the dummy."""
    gains, test = results["gains"], results["permutation"]
    permuted = test["n"] >= MIN_PERMUTATIONS
    target, score, beyond = results["target"], score_text(results), ""
    if not gains["dummy"]["value"] > 0:
        doubt = "is no better than a model that ignores the features"
    elif permuted and test["p_value_corrected"] > LEVEL:
        doubt = f"is within what shuffled outcomes give ({_p_text(test)})"
    elif not permuted and not excludes_zero(gains["dummy"]):
        doubt = "is not clearly better than a model that ignores the features"
    elif needs_covariate_gain and not excludes_zero(gains["covariates"]):
        # Also after permutation: shuffles retain only part of what the covariates explain.
        doubt, beyond = "is not clearly better than the covariates alone", " beyond the covariates"
    elif not results["selected"]:
        doubt = "rests on no stable set of features"
    else:
        doubt = ""

    if _one_class_folds(results) == len(results["folds"]):
        text = (
            f"No verdict on {target}: every test fold holds one class only, so the held-out AUC is "
            "undefined. Use folds that mix the classes."
        )
    elif doubt:
        text = f"{_DENIAL} {target}{beyond}: {score} {doubt}."
    elif permuted:
        text = f"Selected features predict {target}: {score}, {_p_text(test)}."
    else:
        low, high = gains["dummy"]["interval"]
        gain = f"a gain of {low:.2f} to {high:.2f} over the dummy baseline"
        text = f"Selected features predict {target}: {score}, {gain}."
    lost = gains["all_features"]["interval"]
    return {
        "predicts": not doubt,
        "basis": "permutation" if permuted else "interval",
        "worse_than_all_features": lost is not None and lost[1] < 0,
        "text": text,
    }


def score_text(results: dict[str, Any]) -> str:
    statistic = results["statistic"]
    name = "R²" if statistic == "r2" else "AUC"
    value = results["performance"][statistic]
    text = f"held-out {name} {value:.2f}" if isfinite(value) else f"an undefined held-out {name}"
    if interval := results["intervals"][statistic]:
        text += f" (95% interval {interval[0]:.2f} to {interval[1]:.2f})"
    return text


def narrow_denials(methods: list[dict[str, Any]]) -> None:
    """Where a baseline or another method predicts a target, deny it of the selection alone."""
    chance = 0.5 if methods[0]["classes"] else 0.0
    intervals = map(methods[0]["baseline_intervals"].get, ("all_features", "covariates"))
    verdicts = [results["verdict"] for results in methods]
    if any(v["predicts"] for v in verdicts) or any(i and i[0] > chance for i in intervals):
        for verdict in verdicts:
            verdict["text"] = re.sub(
                f"^{_DENIAL}", "The selected features do not predict", verdict["text"]
            )


def _one_class_folds(results: dict[str, Any]) -> int:
    return sum(not isfinite(fold["score"]) for fold in results["folds"] if results["classes"])


def _p_text(test: dict[str, Any]) -> str:
    text = f"permutation p = {test['p_value']:.3g}"
    if test["p_value_corrected"] != test["p_value"]:
        text += f", {test['p_value_corrected']:.3g} over all targets"
    return text


def cautions(results: dict[str, Any], movable_share: float, tiny_sites: int) -> list[str]:
    """The sentences that a reader must see beside the verdict."""
    sites, leak, n_shuffles = (
        results["sites"],
        results["confound_leak"],
        results["permutation"]["n"],
    )
    unscored, n_folds = _one_class_folds(results), len(results["folds"])
    said = {
        "The sample is small, so treat this result as exploratory.": results["exploratory"],
        f"The AUC leaves out test folds that hold one class only: {unscored} of {n_folds}.": (
            0 < unscored < n_folds
        ),
        "Site alone predicts the target. Harmonising removes that part of the features, and any "
        "real effect that goes with it.": sites and sites["site_alone"]["predicts"],
        f"Sites with fewer than {MIN_SITE_ROWS} training rows are not harmonised, so their effects "
        f"remain in the features. This study has {tiny_sites}.": tiny_sites,
        "The model also predicts from shuffled features, so removing the confounds has leaked them "
        "into it. Prefer a linear model.": leak and leak["leaks"],
        f"No p-value from fewer than {MIN_PERMUTATIONS} permutations can reach {LEVEL}, so the "
        "verdict rests on the interval.": 0 < n_shuffles < MIN_PERMUTATIONS,
        "Most rows have no group of the same size and site to be exchanged with, so the "
        "permutation test has little power.": n_shuffles and movable_share < 0.5,
    }
    return [sentence for sentence, applies in said.items() if applies]
