"""The nested evaluation, from Python."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import check_cv

from bidsfibe.data.assemble import assemble
from bidsfibe.data.encoding import aligned_column, aligned_confounds, as_frame, find_columns
from bidsfibe.errors import DataError, UsageError
from bidsfibe.evaluation.run import Analysis, run_analyses
from bidsfibe.evaluation.splits import AUTO, Resampling
from bidsfibe.parallel.runner import Runner
from bidsfibe.saved_model.model import with_models
from bidsfibe.selection.base import Selector, as_selector
from bidsfibe.settings import Question, as_tuple
from bidsfibe.study.candidates import choose_families
from bidsfibe.study.columns.codes import distant_codes, may_hold_codes, spell_codes
from bidsfibe.study.sources import FrameColumns
from bidsfibe.tasks.target import check_positive_class
from bidsfibe.workflows.python_result import Evaluation


def evaluate(
    selector: Any,
    X: Any,
    y: Any,
    *,
    event: Any = None,
    competing: Any = None,
    entry: Any = None,
    horizon: float | None = None,
    groups: Any = None,
    site: Any = None,
    confounds: Any = None,
    clinical: Sequence[Any] = (),
    include: Sequence[str] = (),
    compare: Mapping[str, str | Sequence[str]] | Sequence[str] = (),
    where: Any = None,
    train_on: Any = None,
    contrast: Any = None,
    change: tuple[Any, Any] | None = None,
    change_of: str = "outcome",
    harmonize: bool = True,
    adapt_on: Any = None,
    folds: Any = None,
    repeats: int = 1,
    holdout: float | None = None,
    permutations: int | str = AUTO,
    published_protocol: bool = False,
    n_jobs: int | None = None,
) -> Evaluation:
    """Score a selector on rows that neither it nor any preprocessing has seen.

    This is the group level of the command line: the same checks, folds, p-value and verdict.
    pandas inputs are aligned with X by their index; others are paired by position. `event`,
    `groups`, `site`, `confounds` and `contrast` may also name columns of X. Those columns, and
    unknown ones that a condition names, are then no candidates. X is read as a table of features
    is: its age, sex, head size and text are no candidates, and its sites and families are found.

    Parameters
    ----------
    selector : FIBE, FVS, Bayes, Boruta, a scikit-learn selector or estimator, or a list of them
        Its `random_state` seeds everything. Another library's selector sees imputed, standardised
        features, and ridge is fitted to those that it supports. An estimator or `Pipeline` is
        fitted to all of them. A list shares its folds, and the result quotes `Bayes` or the first.
    X : array or DataFrame of shape (n_rows, n_features)
        Rows that share an index level named ``participant_id`` are one person's scans.
    y : array or Series
        Numbers or classes; with `event`, times. Rows without a value are left out.
    event : array or Series, optional
        1 where the time ended in the event, and 0 where it was censored.
    competing : value or list, optional
        The values of `event` that rule the event out. The selector's `positive_class` names those
        of the event itself.
    entry : array, Series or name of a column, optional
        The time at which each row came under observation, where times are ages.
    horizon : float, optional
        The time at which the risk of the event is predicted.
    groups : array or Series, optional
        Families, whose members stay together in every split.
    site : array or Series, optional
        The scanning site.
    confounds : array, Series or DataFrame, optional
        Removed from the features. The verdict then says whether imaging adds to them.
    clinical : list, optional
        The columns of X that no scanner measured. The verdict says whether imaging adds to them.
    include : list of str, optional
        Patterns for the candidates. They can admit a column that names no known region.
    compare : dict or list of str, optional
        Families of features, as ``{"FA": "*_fa"}`` or ``["FA=*_fa"]``, for `.families`.
    where : str, list of str or boolean array, optional
        Keep the rows that meet conditions such as ``"age >= 18"``. A condition can name a column
        of X, a level of its index, or any other argument that has a name.
    train_on : str, list of str or boolean array, optional
        Fit and score on these rows only. Every row gets a prediction and its `gap`.
    contrast : array or Series, optional
        Compare the gap between these groups, or along these values.
    change : (from, to), optional
        Predict the change between two sessions. X and y are indexed by participant and session.
    change_of : {"outcome", "features", "both"}, default="outcome"
        What `change` subtracts. Features become change per year if a column `age` shows the time.
    harmonize : bool, default=True
        Centre the features within sites.
    adapt_on : str, list of str or boolean array, optional
        Estimate a held-out site's effect from these of its rows, which are then not scored.
    folds : int, "site", splitter or list of (train, test), optional
        The outer folds. By default, the selector's `cv` if that is a splitter, else 5.
    repeats : int, default=1
        Repeats of the outer split.
    holdout : float, optional
        Hold out this share of the rows, instead of using folds.
    permutations : int or "auto", default="auto"
        Reruns on shuffled outcomes, beside the direct test. "auto" reruns only a nonlinear model.
    published_protocol : bool, default=False
        Also give the optimistic score of the method's paper.
    n_jobs : int, optional
        Processes, which never change the result.

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(60, 6))
    >>> result = evaluate(FVS(), X[:, 1:], X[:, 1] + 0.3 * X[:, 0])
    >>> result.verdict["outcome"], result.verdict["p_value"]
    ('predicts', 0.0001)
    """
    selectors, table = _sharing_one_question(selector), as_frame(X)
    selector = selectors[0]
    if change_of != "outcome" and not change:
        raise UsageError("change_of needs change=(from, to).")
    if change and (isinstance(change, str) or len(change) != 2):
        raise UsageError("change needs two sessions, (from, to).")
    if folds is None:
        folds = selector.cv if hasattr(selector.cv, "split") and holdout is None else 5
    arguments = _Arguments(table, X if isinstance(X, pd.DataFrame) else range(len(table)))
    # With `change`, y may have later sessions than X.
    has_own_rows = bool(change) and isinstance(y, pd.Series)
    target = arguments.column("target", y.reindex(table.index) if has_own_rows else y, "y")
    question = Question(
        task=selector.asked_task,
        positive_class=as_tuple(selector.positive_class),
        event=arguments.column("event", event),
        competing=as_tuple(competing),
        entry=str(entry) if isinstance(entry, Integral) else arguments.column("entry", entry),
        horizon=horizon,
        clinical=arguments.names(clinical),
        keep=arguments.names(selector.keep),
        include=(include,) if isinstance(include, str) else tuple(include),
        where=arguments.conditions("where", where),
        train_on=arguments.conditions("train_on", train_on),
        contrast=arguments.column("contrast", contrast),
        change=tuple(map(str, change or ())),
        change_of=change_of,
        confounds=arguments.confounds(confounds),
        site=arguments.column("site", site),
        harmonize=harmonize,
        adapt_on=arguments.conditions("adapt_on", adapt_on),
        groups=arguments.column("groups", groups),
        folds=folds,
    )
    source = FrameColumns(
        table, question, arguments.given, y.rename(target) if has_own_rows else None, target
    )
    _refuse_codes(source, target, question)
    data = assemble(source, target, question)
    data = replace(data, notes=[*source.notes, *data.notes])
    check_positive_class(question.positive_class, [(data.task, data.class_labels)])
    if not isinstance(folds, Integral | str) and not hasattr(folds, "split"):
        if len(data.y) < len(table):
            raise UsageError(
                f"folds lists rows by position, but {len(table) - len(data.y)} rows are left out "
                "or not trained on. Drop those rows first."
            )
        folds = check_cv(folds)

    n_jobs = selector.n_jobs if n_jobs is None else n_jobs
    seed = selector.checked(data.task).random_state
    selectors = [
        one.set_params(n_jobs=None, random_state=seed).checked(data.task) for one in selectors
    ]
    resampling = Resampling(folds, repeats, holdout, permutations, published_protocol, seed)
    if isinstance(compare, Mapping):
        compare = [f"{name}={one}" for name, globs in compare.items() for one in as_tuple(globs)]
    families = choose_families(data, as_tuple(compare))
    with Runner(n_jobs) as runner:
        [finding] = run_analyses([Analysis(data, selectors, families)], resampling, runner)
    results, models = with_models(finding)
    by_method = {model.method: model for model in models}
    return Evaluation(results, by_method, data.left_out, results.lead.method)


def _sharing_one_question(given: Any) -> list[Selector]:
    """Return copies of the methods, each with what any of them says of the question."""
    methods = [
        copy(as_selector(one)) for one in (given if isinstance(given, list | tuple) else [given])
    ]
    if len({one.method for one in methods}) < max(len(methods), 1):
        raise UsageError("Give a list of methods of different kinds, such as [Bayes(), FIBE()].")
    for name in ("keep", "task", "positive_class"):
        values = (one.asked_task if name == "task" else getattr(one, name) for one in methods)
        stated = [value for value in values if value is not None]
        if any(not np.array_equal(value, stated[0]) for value in stated):
            raise UsageError(f"The methods answer one question, so they must agree on `{name}`.")
        for one in methods if stated and len(methods) > 1 else ():
            one.set_params(**{name: stated[0]})
    return methods


@dataclass
class _Arguments:
    """Turns arguments that hold values into the names that a `Question` takes."""

    X: pd.DataFrame
    rows: Any
    """What other arguments are aligned with."""
    given: dict[str, list[pd.Series]] = field(default_factory=dict)

    def names(self, wanted: Any) -> tuple[Any, ...]:
        return tuple(self.X.columns[find_columns(wanted, list(self.X.columns))])

    def column(self, option: str, argument: Any, default_name: str = "") -> Any:
        if argument is None:
            return None
        if names := self._texts(argument):
            if len(names) > 1:
                raise DataError(f"{option} must be one column, and has {len(names)}.")
            return names[0]
        return self._add(option, aligned_column(argument, self.rows, default_name or option))

    def confounds(self, argument: Any) -> tuple[Any, ...]:
        if argument is None or not len(argument):
            return ()
        if names := self._texts(argument):
            return names
        table = aligned_confounds(argument, self.rows).infer_objects()
        return tuple(self._add("confounds", column) for _, column in table.items())

    def conditions(self, option: str, argument: Any) -> tuple[str, ...]:
        if argument is None or not len(argument):
            return ()
        if texts := self._texts(argument):
            return texts
        marks = aligned_column(argument, self.rows, option)
        if not pd.api.types.is_bool_dtype(marks):
            raise UsageError(f"{option} must be conditions, or True or False for each row.")
        return (f"{self._add(option, marks.fillna(False).astype(bool).rename(option))} == True",)

    def _texts(self, argument: Any) -> tuple[str, ...]:
        """Return an argument's names or conditions. A list as long as X holds values instead."""
        if isinstance(argument, str):
            return (argument,)
        is_list = isinstance(argument, list | tuple) and len(argument) != len(self.X)
        return tuple(one for one in argument if isinstance(one, str)) if is_list else ()

    def _add(self, option: str, column: pd.Series) -> Any:
        flag = "--" + option.replace("_", "-")
        self.given.setdefault(flag, []).append(column.set_axis(self.X.index))
        return column.name


def _refuse_codes(source: FrameColumns, target: str, question: Question) -> None:
    """The command line reads such codes as missing. Here the caller has the data at hand."""
    named = [source.require(target, "--target")]
    for option, names in (
        ("--confounds", question.confounds),
        ("--keep", (*question.keep, *question.clinical)),
    ):
        named += [source.require(name, option) for name in names]
    numbers = {one.name: one.numbers for one in named if not one.categorical}
    measures = source.measures
    suspects = np.flatnonzero(measures.is_candidate & may_hold_codes(measures.values))
    numbers |= {measures.names[at]: measures.values[:, at] for at in suspects}
    for name, values in numbers.items():
        if values is None or not may_hold_codes(values[:, None])[0]:
            continue
        if codes := distant_codes(set(values[np.isfinite(values)].tolist())):
            raise DataError(
                f"In '{name}', {' and '.join(spell_codes(codes))} lies far from the other values, "
                "as a code for a missing value does. Replace it with NaN, or make the column "
                "categorical."
            )
