"""Decide what kind of target a column is, and encode it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bidsfibe.errors import DataError, UsageError, require_choice
from bidsfibe.phrases import quoted
from bidsfibe.tables.cells import category_key
from bidsfibe.tasks.base import Classification, Regression, Task
from bidsfibe.tasks.survival import Survival

TASKS: dict[str, type[Task]] = {task.name: task for task in (Regression, Classification, Survival)}
_CONTROL = re.compile(
    r"^(0|n|-)$|\b(controls?|ctrl|ctl|con|hc|hv|cn|nc|tdc?|healthy|normal|(neuro)?typical(ly)?"
    r"|unaffected|neg(ative)?|absent|sham|placebo|kontrolle|gesund|no|non|not|without)\b"
)


def encode_target(
    y: pd.Series,
    task: str | None = None,
    positive_class: Any = None,
    labels: Mapping[str, str] | None = None,
) -> tuple[np.ndarray, Task]:
    """Return floats or class codes, and the task. `labels` say what each class means."""
    is_numeric = pd.api.types.is_numeric_dtype(y)
    if y.isna().any() or (is_numeric and np.isinf(y).any()):
        raise DataError(f"The target '{y.name}' contains NaN or infinity. Leave those rows out.")
    sizes = y.value_counts().sort_index()
    sizes = sizes[sizes > 0]
    classes = sizes.index.tolist()
    if len(classes) < 2:
        raise DataError(
            f"The target '{y.name}' is constant (one class or value, {quoted([*map(str, classes)])}"
            "), so there is nothing to predict."
        )
    if task is None:
        task = Regression.name if is_numeric and len(classes) > 2 else Classification.name
    require_choice("task", task, list(TASKS))
    if task != Classification.name:
        if not pd.api.types.is_numeric_dtype(pd.Index(classes)):
            raise UsageError(
                f"--task {task} needs numbers, but '{y.name}' holds {quoted([*map(str, classes)])}."
            )
        return y.to_numpy(float), TASKS[task]()
    if len(classes) == 2:
        positive = _positive_class(sizes, positive_class, labels or {})
        classes.sort(key=lambda name: name == positive)
    return pd.Index(classes).get_indexer(y), Classification(tuple(classes))


def find_class(name: Any, classes: Sequence[Any], labels: Mapping[str, str]) -> Any:
    """Find a class by any spelling of it or by its label. Return None if there is none."""
    wanted = category_key(str(name))
    exact = [one for one in classes if one == name]
    return next(iter(exact or [one for one in classes if wanted in _keys(one, labels)]), None)


def _positive_class(sizes: pd.Series, asked: Any, labels: Mapping[str, str]) -> Any:
    """Take the class asked for, else the one not named like a control, else the rarer."""
    classes = sizes.index.tolist()
    if asked is None:
        is_control = [any(map(_CONTROL.search, _keys(name, labels))) for name in classes]
        return classes[min((1, 0), key=lambda at: (is_control[at], sizes.iloc[at]))]
    if (found := find_class(asked, classes, labels)) is None:
        raise UsageError(
            f"The positive class '{asked}' is not one of {quoted([*map(str, classes)])}."
        )
    return found


def _keys(name: Any, labels: Mapping[str, str]) -> list[str]:
    return [category_key(text) for text in (str(name), labels.get(str(name))) if text]
