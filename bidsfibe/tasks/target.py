"""Decide which task a question or a column is."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bidsfibe.errors import UsageError, require_choice
from bidsfibe.phrases import quoted
from bidsfibe.settings import Question, as_tuple
from bidsfibe.tables.column import Column
from bidsfibe.tasks.base import TASKS, Task, count_values, refuse_options_of_events
from bidsfibe.tasks.classification import Classification
from bidsfibe.tasks.regression import Regression
from bidsfibe.tasks.survival import Survival


def asked_task(question: Question) -> Task | None:
    """Return the task that the options imply, or None if the target's values must decide."""
    name = question.task
    if name is None and question.event is not None:
        name = Survival.name
    if name is None:
        refuse_options_of_events(question)
        return None
    require_choice("task", name, list(TASKS))
    return TASKS[name].asked(question)


def stored_task(name: str, classes: list[Any] | None, settings: Mapping[str, Any]) -> Task:
    return TASKS[name](tuple(classes or ()), **settings)


def likely_task(target: Column) -> Task:
    """Return the task by which to read a column. `inferred_task` then judges the rows in use."""
    has_classes = target.categorical or len(target.labels.categories) == 2
    if has_classes:
        target.refuse_stray()
    return Classification() if has_classes else Regression()


def inferred_task(target: pd.Series) -> Task:
    is_quantity = pd.api.types.is_numeric_dtype(target) and target.nunique() > 2
    return Regression() if is_quantity else Classification()


def encode_target(
    y: pd.Series, task: str | None = None, positive_class: Any = None
) -> tuple[np.ndarray, Task]:
    """Encode a target that has no missing value, as a selector's `fit` is given."""
    if task == Survival.name:  # The times are signed already.
        count_values(y)
        return Regression().encode(y.to_frame()), Survival()
    question, table = Question(task=task, positive_class=as_tuple(positive_class)), y.to_frame()
    fitted = (asked_task(question) or inferred_task(y)).fitted(table, question, {})
    if fitted.positive_class is not None:
        check_positive_class(question.positive_class, [(fitted, {})])
    return fitted.as_known(fitted.encode(table)), fitted


def check_positive_class(asked: Sequence[Any], tasks: list[tuple[Task, Mapping[str, str]]]) -> None:
    """Refuse a positive class that no task took. Each comes with the labels of its values."""
    for value in asked:
        if not any(task.agrees("positive_class", value, known) for task, known in tasks):
            classes = [str(one) for task, _ in tasks if task.n_classes == 2 for one in task.classes]
            if str(value) in classes:
                raise UsageError(f"Only one of {quoted(list(map(str, asked)))} can be positive.")
            raise UsageError(
                f"The positive class '{value}' is not a class of a two-class target."
                + (f" The classes are {quoted(classes)}." if classes else "")
            )
