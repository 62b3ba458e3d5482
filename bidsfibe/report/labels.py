"""Readable names of a target's features and classes."""

from collections import Counter
from functools import lru_cache
from types import SimpleNamespace

import pandas as pd

from bidsfibe.atlases.readable import readable_name
from bidsfibe.features import Feature
from bidsfibe.report.wording import printable
from bidsfibe.results.store import FEATURE_COLUMNS, Results


@lru_cache(maxsize=32)
def _described(results: Results) -> dict[str, tuple[Feature, str]]:
    rows = results.lead.candidates[FEATURE_COLUMNS].to_numpy().tolist()
    features = [Feature(*map(str, row)) for row in rows]
    labels = list(map(readable_name, features))
    uses = Counter(labels)  # Two atlases can name a region alike.
    return {
        feature.name: (feature, f"{label} ({feature.atlas})" if uses[label] > 1 else label)
        for feature, label in zip(features, labels, strict=True)
    }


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
            row.label += f", for {class_names_of(results).get(str(code), code)}"
    return rows


def feature_label(name: object, results: Results) -> str:
    return _described(results).get(str(name), (None, str(name)))[1]


def class_names(target: str, classes: list | None, labels: dict[str, str]) -> dict[str, str]:
    """Return each class code's name. A bare code such as 1, F or yes is named with its column."""
    codes = list(map(str, classes or ()))
    bare = all(_is_bare(code) for code in codes if code not in labels)
    return {
        code: printable(labels.get(code) or (f"{target} = {code}" if bare else code))
        for code in codes
    }


def class_names_of(results: Results) -> dict[str, str]:
    return class_names(results.target, list(results.task.classes), results.class_labels)


def positive_name(results: Results) -> str | None:
    positive = results.task.positive_class
    return None if positive is None else class_names_of(results)[str(positive)]


def short_outcome(results: Results) -> str:
    return shortened_outcome(results.outcome, results.target)


def shortened_outcome(outcome: str, target: str) -> str:
    """Name what was predicted, for an axis or a key: a change is named without its sessions."""
    return f"change in {target}" if outcome.startswith(f"the change in {target} ") else outcome


def _is_bare(code: str) -> bool:
    return len(code) <= 3 or code.casefold() in ("true", "false") or code[-1].isdigit()
