"""How the report spells numbers, and names features, classes and outcomes."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile
from pkgutil import resolve_name
from types import SimpleNamespace
from typing import TypeGuard

import pandas as pd

from bidsfibe.atlases.readable import readable_atlas, readable_measure, readable_name
from bidsfibe.atlases.volumes import atlas_family
from bidsfibe.features import GLOBAL, HEAD_SIZE, NOT_APPLICABLE, Feature
from bidsfibe.notes import note
from bidsfibe.phrases import counted, is_bare, listed
from bidsfibe.results.records import BaselineResult, Outcome
from bidsfibe.results.store import FEATURE_COLUMNS, CohortResults, Results
from bidsfibe.selection import METHODS

UNDEFINED = "–"
ATLASES = {
    "desikan": "Desikan-Killiany",
    "dkt": "Desikan-Killiany-Tourville",
    "destrieux": "Destrieux",
    "aseg": "FreeSurfer aseg",
    "wmparc": "FreeSurfer wmparc",
    "brainnetome": "Brainnetome",
    "tracts": "white-matter tracts",
}
_ABBREVIATIONS = {
    "fa": "fractional anisotropy",
    "md": "mean diffusivity",
    "ad": "axial diffusivity",
    "rd": "radial diffusivity",
    "mk": "mean kurtosis",
    "ak": "axial kurtosis",
    "rk": "radial kurtosis",
    "gfa": "generalised fractional anisotropy",
    "qa": "quantitative anisotropy",
    "icvf": "intracellular volume fraction",
    "isovf": "isotropic volume fraction",
    "od": "orientation dispersion",
}
OUTCOMES = {
    Outcome.PREDICTS: "Predicts",
    Outcome.WEAK: "Weak link",
    Outcome.ADDS_NOTHING: "Adds nothing",
    Outcome.NO_EFFECT: "No useful effect",
    Outcome.INCONCLUSIVE: "Inconclusive",
}


def is_defined(value: float | None) -> TypeGuard[float]:
    return value is not None and math.isfinite(value)


def number(value: float | None, signed: bool = False) -> str:
    """Two decimals, which is all that a correlation, R² or AUC can bear."""
    if not is_defined(value):
        return UNDEFINED
    return f"{value:{'+' if signed else '-'}z.2f}".replace("-", "−")


def amount(value: float | None) -> str:
    """Three digits of a value in the target's units, whatever their size."""
    if not is_defined(value):
        return UNDEFINED
    return (f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:#.3g}").replace("-", "−")


def amounts(first: float | None, second: float | None) -> tuple[str, str]:
    """Return two values for a sentence: to two digits, or to three where that tells them apart."""
    short = [
        f"{v:#.2g}".rstrip(".") if v and 0.01 <= v < 99 else amount(v) for v in (first, second)
    ]
    return (short[0], short[1]) if short[0] != short[1] else (amount(first), amount(second))


def tick(value: float) -> str:
    return f"{round(value, 12):z,.6g}".replace("-", "−")


def duration(value: float, unit: str | None) -> str:
    return f"{tick(value)} {unit}" if unit else f"time {tick(value)}"


def score(value: float | None, name: str) -> str:
    return amount(value) if name in ("mae", "mse") else number(value)


def span(interval: list[float] | None, name: str = "") -> str:
    return " to ".join(score(end, name) for end in interval) if interval else UNDEFINED


def amount_span(interval: list[float] | None) -> str:
    return " to ".join(map(amount, interval)) if interval else UNDEFINED


def holds_zero(interval: list[float] | None) -> bool:
    return interval is None or interval[0] <= 0 <= interval[1]


def is_range(interval: list[float] | None) -> bool:
    """Guessing has an AUC of exactly 0.5, which needs no interval."""
    return interval is not None and interval[1] - interval[0] > 1e-9


def gain_span(interval: list[float] | None) -> str:
    """Verdicts turn on the sign of an end, so none is rounded to zero."""
    if not interval:
        return UNDEFINED
    ends = (f"{end:.3f}" if 0 < abs(end) < 0.005 else number(end) for end in interval)
    return " to ".join(ends).replace("-", "−")


def percent(value: float | None, decimals: int = 0) -> str:
    return f"{value:z.{decimals}%}".replace("-", "−") if is_defined(value) else UNDEFINED


def percent_span(interval: list[float] | None) -> str:
    return " to ".join(map(percent, interval)) if interval else UNDEFINED


def share(value: float) -> str:
    return percent(value, 0 if abs(value) >= 0.1 or not value else 1)


def p_value(p: float | None) -> str:
    if not is_defined(p):
        return UNDEFINED
    return "< 0.0001" if p < 1e-4 else f"{p:.4f}" if p < 1e-3 else f"{p:.3f}"


def p_phrase(p: float, is_bound: bool = False) -> str:
    return "p < 0.0001" if p < 1e-4 else f"p {'≤' if is_bound else '='} {p:.2g}"


def setting(value: object) -> str:
    """A hyperparameter, or one for each of several models."""
    if isinstance(value, list):
        return ", ".join(map(setting, value))
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def shorten(text: str, length: int = 40) -> str:
    """Fit a user's text on one line of a figure. Both ends stay, since either may tell it apart."""
    text = printable(text)
    tail = length // 3
    return text if len(text) <= length else f"{text[: length - tail - 1]}…{text[-tail:]}"


def shorten_apart(texts: Sequence[str], length: int) -> list[str]:
    """Shorten texts. Those that would become equal lose the start that they share instead."""
    groups: dict[str, set[str]] = {}
    for text in texts:
        groups.setdefault(shorten(text, length), set()).add(text)
    short = {}
    for same, group in groups.items():
        shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*group, strict=False))
        start = max(len(list(shared)) - length // 3, 0)
        ends = {text: f"…{text[start:]}" if start else text for text in group}
        fits = len({shorten(end, length) for end in ends.values()}) == len(group)
        for text, end in ends.items():
            short[text] = same if len(group) == 1 else shorten(end, length if fits else len(end))
    return [short[text] for text in texts]


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else " " for letter in text)


def with_minus_signs(text: str) -> str:
    return re.sub(r"(?<= )-(?=\d+\.\d\d\b)", "−", text)


def variables(columns: Sequence[object], results: Results, most: int | None = 4) -> str:
    """List covariates, counting the whole-brain measures, of which there may be dozens."""
    names = list(map(results.label, columns))
    words = [name for name in names if not name.startswith(f"{GLOBAL}_")]
    totals = [name for name in names if name not in words]
    head_size = [name for name in totals if name.startswith(f"{GLOBAL}_{HEAD_SIZE}_")]
    others = len(totals) - len(head_size)
    if head_size:
        words.append("intracranial volume")
    if most and len(words) > most + 1:
        words[most:] = [counted(len(words) - most, "other")]
    if others:
        kind = "other whole-brain measure" if head_size else "whole-brain measure"
        words.append(counted(others, kind))
    return listed(words)


def baseline_columns(baseline: BaselineResult, results: Results, most: int | None = 4) -> str:
    """Name the columns that the user gave, and count the whole-brain measures beside them."""
    named = [name for name in baseline.columns if name in results.design.clinical]
    parts = [variables(named, results, most)] if named else []
    if others := len(baseline.columns) - len(named):
        parts.append(counted(others, "whole-brain measure" if named else "column"))
    return ", with ".join(parts)


def method_label(method: str) -> str:
    return resolve_name(METHODS[method]).label if method in METHODS else method


def atlas_name(atlas: str) -> str:
    return ATLASES.get(atlas_family(atlas)) or readable_atlas(atlas) or atlas.replace("_", " ")


@lru_cache(maxsize=32)
def _described(results: Results) -> dict[str, tuple[Feature, str]]:
    rows = results.lead.candidates[FEATURE_COLUMNS].to_numpy().tolist()
    features = [Feature(*map(str, row)) for row in rows]
    given = results.column_labels
    labels = [given.get(feature.name) or readable_name(feature) for feature in features]
    uses = Counter(labels)  # Two atlases can name a region alike, and a glob labels many columns.
    described = {}
    for feature, label in zip(features, labels, strict=True):
        aside = feature.name if feature.name in given else feature.atlas
        described[feature.name] = feature, f"{label} ({aside})" if uses[label] > 1 else label
    return described


def feature_rows(table: pd.DataFrame, results: Results) -> list[SimpleNamespace]:
    """Return a table's rows, each with its `described` Feature and its readable `label`."""
    described, columns = _described(results), list(table.columns)
    rows = [
        SimpleNamespace(**dict(zip(columns, row, strict=True)))
        for row in table.to_numpy(object, na_value=float("nan")).tolist()
    ]
    for row in rows:
        row.feature = str(row.feature)
        row.described, row.label = described.get(row.feature, (Feature(row.feature), row.feature))
        if pd.notna(level := getattr(row, "level", None)):
            row.label += f" = {level}"
        if pd.notna(code := getattr(row, "class", None)):
            names = class_names_of(results)
            row.label += f", for {names.get(str(code), code)}"
            if pd.notna(reference := getattr(row, "reference", None)):
                row.label += f" against {bare_class_name(reference, results.class_labels)}"
    return rows


def feature_label(name: object, results: Results) -> str:
    return _described(results).get(str(name), (None, results.label(name)))[1]


def class_names_of(results: Results | CohortResults) -> dict[str, str]:
    """Return each class code's name. A bare code such as 1, F or yes is named with its column."""
    target = results.column_labels.get(results.target, results.target)
    labels, codes = results.class_labels, [*map(str, results.task.classes)]
    bare = all(is_bare(code) for code in codes if code not in labels)
    return {
        code: printable(labels.get(code) or (f"{target} = {code}" if bare else code))
        for code in codes
    }


def positive_name(results: Results) -> str | None:
    positive = results.task.positive_class
    return None if positive is None else class_names_of(results)[str(positive)]


def bare_class_name(code: object, labels: dict[str, str]) -> str:
    """Name a class where its column is named already."""
    return labels.get(str(code)) or str(code)


def classes_with_sizes(results: Results) -> list[str]:
    """Sizes are given where every row has a held-out prediction to count."""
    table, classes = results.lead.predictions, list(map(str, results.task.classes))
    counts = table["observed"][~table.index.duplicated()].astype(str).value_counts()
    names = {code: bare_class_name(code, results.class_labels) for code in classes}
    if counts.sum() != results.n_rows:
        return list(names.values())
    unit = "" if results.n_rows == results.n_participants else " scans"
    return [f"{name} (n = {counts.get(code, 0):,}{unit})" for code, name in names.items()]


def short_outcome(results: Results) -> str:
    """Name what was predicted, for an axis or a key."""
    return results.design.short_outcome or results.target_label


def spelt_out(measure: str) -> str:
    """Name a measure at its first mention, as in "fractional anisotropy (FA)"."""
    short, long = readable_measure(measure), _ABBREVIATIONS.get(measure.rpartition("_")[2])
    return f"{long} ({short})" if long else short


def kinds_of_measures(candidates: pd.DataFrame) -> str:
    kinds = candidates["measure"].dropna().unique()
    return listed(spelt_out(one) for one in kinds if one != NOT_APPLICABLE)


def abbreviated_measures(results: Results) -> str:
    kinds = map(str, results.lead.candidates["measure"].unique())
    return listed(spelt_out(one) for one in kinds if spelt_out(one) != readable_measure(one))


def measures(results: Results) -> str:
    return note("measures", known=results.design.known_measures)


def unnamed_classes(results: Results) -> list[str]:
    codes = map(str, results.task.classes)
    return [code for code in codes if code not in results.class_labels and code.isdigit()]


def unnamed_groups(results: Results) -> list[str]:
    names = (one.name(one.level) for one in results.lead.contrasts if one.reference)
    return [name for name in names if name.isdigit()]
