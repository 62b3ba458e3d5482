"""How the report spells numbers, names and verdicts."""

import math
import re
from collections.abc import Iterable

from bidsfibe.features import GLOBAL, HEAD_SIZE
from bidsfibe.report.saved import Result, Standing, Target

UNDEFINED = "–"
METHODS = {"fibe": "FIBE", "fvs": "FVS", "boruta": "Boruta", "none": "No selection"}
ATLASES = {
    "desikan": "Desikan-Killiany",
    "dkt": "Desikan-Killiany-Tourville",
    "destrieux": "Destrieux",
    "aseg": "FreeSurfer aseg",
    "wmparc": "FreeSurfer wmparc",
    "tracts": "white-matter tracts",
}
BASELINES = {"all_features": "All features", "covariates": "Covariates", "dummy": "Dummy"}
SCORES = {
    "r2": "R²",
    "mae": "Mean absolute error",
    "mse": "Mean squared error",
    "pearson_r": "Pearson r",
    "spearman_rho": "Spearman ρ",
    "roc_auc": "AUC",
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
}
LOSSES = {
    "mae": "mean absolute error",
    "mse": "mean squared error",
    "mape": "mean absolute percentage error",
    "r2": "R²",
    "pearson": "Pearson's r",
    "spearman": "Spearman's ρ",
    "balanced-accuracy": "balanced accuracy",
    "f1": "F1",
    "auc": "AUC",
    "brier": "the Brier score",
    "log-loss": "log loss",
    "roc-corner": "distance to the ROC corner",
}
BADGES = {
    Standing.SUPPORTED: "Predicts",
    Standing.WEAKER: "Worse than all features",
    Standing.UNSUPPORTED: "Does not predict",
    Standing.EMPTY: "Nothing stable",
}
STAMPS = {
    Standing.WEAKER: "Unsupported: this selection predicts worse than all features",
    Standing.UNSUPPORTED: "Unsupported: this selection is not shown to predict the target",
}


def is_defined(value: float | None) -> bool:
    return value is not None and math.isfinite(value)


def number(value: float | None, signed: bool = False) -> str:
    """Two decimals, which is all that a correlation, R² or AUC can bear."""
    if value is None or not is_defined(value):
        return UNDEFINED
    return f"{value:{'+' if signed else '-'}z.2f}".replace("-", "−")


def amount(value: float | None) -> str:
    """Three digits of a value in the target's units, whatever their size."""
    if value is None or not is_defined(value):
        return UNDEFINED
    return (f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:#.3g}").replace("-", "−")


def score(value: float | None, name: str) -> str:
    return amount(value) if name in ("mae", "mse") else number(value)


def span(interval: list[float] | None, name: str = "") -> str:
    return " to ".join(score(end, name) for end in interval) if interval else UNDEFINED


def percent(share: float | None, decimals: int = 0) -> str:
    return f"{share:.{decimals}%}" if is_defined(share) else UNDEFINED


def p_value(p: float | None) -> str:
    if p is None or not is_defined(p):
        return UNDEFINED
    return "< 0.0001" if p < 1e-4 else f"{p:.4f}" if p < 1e-3 else f"{p:.3f}"


def setting(value: object) -> str:
    """A hyperparameter, or one for each of several models."""
    if isinstance(value, list):
        return ", ".join(map(setting, value))
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}" + ("" if n == 1 else "s")


def listed(names: Iterable[str]) -> str:
    *first, last = [*names] or [""]
    return f"{', '.join(first)} and {last}" if first else last


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def shorten(text: str, length: int = 40) -> str:
    """Fit a user's text on one line of a figure. Both ends stay, since either may tell it apart."""
    text = printable(text)
    tail = length // 3
    return text if len(text) <= length else f"{text[: length - tail - 1]}…{text[-tail:]}"


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def with_minus_signs(text: str) -> str:
    return re.sub(r"(?<= )-(?=\d+\.\d\d\b)", "−", text)


def variables(names: list[str]) -> str:
    """List covariates, counting the whole-brain measures, of which there may be dozens."""
    own = [name for name in names if not name.startswith(f"{GLOBAL}_")]
    totals = [name for name in names if name not in own]
    head_size = [name for name in totals if name.startswith(f"{GLOBAL}_{HEAD_SIZE}_")]
    others = len(totals) - len(head_size)
    words = ["intracranial volume" if name == HEAD_SIZE else name for name in own]
    words += ["intracranial volume"] * bool(head_size)
    return listed(words + [count(others, "whole-brain measure")] * bool(others))


def directions(result: Result) -> tuple[str, str]:
    """What a negative and a positive direction mean."""
    positive = result["positive_class"]
    if positive is None:
        ending = f"with higher {shorten(result['target'], 16)}"
    elif len(positive) > 3 and positive.casefold() not in ("true", "false"):
        ending = f"in {shorten(positive, 24)}"
    else:  # A code such as 1, F or yes needs its column.
        ending = f"in {shorten(result['target'], 16)} = {printable(positive)}"
    return f"Lower {ending}", f"Higher {ending}"


def headline(target: Target) -> str:
    """One sentence on all methods, so that the luckiest of them never speaks alone."""
    name, standings = target["target"], {result.standing for result in target.results}
    if standings == {Standing.SUPPORTED}:
        return f"Selected features predict {name}."
    if all(each["performance"][each["statistic"]] is None for each in target.results):
        return f"No verdict on {name}: its held-out score is undefined."
    if target.needs_all_features:
        return f"No selection predicts {name}, but all features together do."
    if standings == {Standing.EMPTY}:
        return f"Nothing stable was selected for {name}."
    if standings <= {Standing.UNSUPPORTED, Standing.EMPTY}:
        return f"Nothing predicts {name}{' beyond the covariates' * target.holds_covariates}."
    if standings == {Standing.WEAKER}:
        return f"Selected features predict {name}, but worse than all features together."
    outcomes = {
        Standing.SUPPORTED: "predicts it",
        Standing.WEAKER: "does worse than all features",
        Standing.UNSUPPORTED: "does not predict it",
        Standing.EMPTY: "selects nothing stable",
    }
    parts = (f"{METHODS[each['method']]} {outcomes[each.standing]}" for each in target.results)
    return f"The methods differ on {name}: {listed(parts)}."


def evidence(target: Target) -> str:
    """How sure the headline is."""
    first = target.results[0]
    if first["verdict"]["basis"] != "permutation":
        test = (
            "Too few permutations were run"
            if first["permutation"]["n"]
            else "No permutation test was run"
        )
        return (
            "Judged by the 95% interval of the gain over a dummy model. "
            f"{test}, so this is no claim of significance."
        )
    tests = {METHODS[result["method"]]: result["permutation"] for result in target.results}
    values = listed(
        f"{p_value(test['p_value_corrected'])} for {name}" for name, test in tests.items()
    )
    corrected = any(test["p_value_corrected"] != test["p_value"] for test in tests.values())
    scope = ", corrected over targets" if corrected else ""
    return f"In {count(first['permutation']['n'], 'permutation')}, p is {values}{scope}."


def doubts(target: Target) -> list[str]:
    """What else could explain a result, for the first screen."""
    results, sentences = target.results, []
    idle = [
        METHODS[result["method"]]
        for result in results
        if result["verdict"]["predicts"]
        and (gain := result["gains"]["covariates"])
        and not (gain["interval"] and gain["interval"][0] > 0)
    ]
    if idle:
        sentences.append(f"The features of {listed(idle)} add nothing clear to the covariates.")
    if target.leaks:
        sentences.append("Confounds leak into the model.")
    if (sites := results[0]["sites"]) and sites["site_alone"]["predicts"]:
        sentences.append("Site alone predicts the target.")
    return sentences
