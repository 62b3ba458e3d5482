"""How the report spells numbers and names."""

import math
import re
from collections.abc import Iterable

from bidsfibe.atlases.volumes import atlas_family
from bidsfibe.features import GLOBAL, HEAD_SIZE
from bidsfibe.phrases import counted
from bidsfibe.report.saved import Result, Standing

UNDEFINED = "–"
METHODS = {"fibe": "FIBE", "fvs": "FVS", "boruta": "Boruta", "none": "No selection"}
ATLASES = {
    "desikan": "Desikan-Killiany",
    "dkt": "Desikan-Killiany-Tourville",
    "destrieux": "Destrieux",
    "aseg": "FreeSurfer aseg",
    "wmparc": "FreeSurfer wmparc",
    "brainnetome": "Brainnetome",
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
    Standing.UNSUPPORTED: "Not shown to predict",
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


def gain_span(interval: list[float] | None) -> str:
    """Verdicts turn on the sign of an end, so none is rounded to zero."""
    if not interval:
        return UNDEFINED
    ends = (f"{end:.3f}" if 0 < abs(end) < 0.005 else number(end) for end in interval)
    return " to ".join(ends).replace("-", "−")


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


def variables(names: list[str], most: int | None = 4) -> str:
    """List covariates, counting the whole-brain measures, of which there may be dozens."""
    own = [name for name in names if not name.startswith(f"{GLOBAL}_")]
    totals = [name for name in names if name not in own]
    head_size = [name for name in totals if name.startswith(f"{GLOBAL}_{HEAD_SIZE}_")]
    others = len(totals) - len(head_size)
    words = ["intracranial volume" if name == HEAD_SIZE else name for name in own]
    words += ["intracranial volume"] * bool(head_size)
    if most and len(words) > most + 1:
        words[most:] = [counted(len(words) - most, "other")]
    return listed(words + [counted(others, "whole-brain measure")] * bool(others))


def atlas_name(atlas: str) -> str:
    return ATLASES.get(atlas_family(atlas), atlas.replace("_", " "))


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
