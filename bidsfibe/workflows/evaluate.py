"""The nested evaluation, from Python."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import check_cv

from bidsfibe.atlases.columns import describe_column
from bidsfibe.data.change import Visits, at_session, with_change
from bidsfibe.data.checks import prepare_data
from bidsfibe.data.conditions import met_by_row, parse_conditions
from bidsfibe.data.encoding import aligned_column, aligned_confounds, as_frame, find_columns
from bidsfibe.data.user_data import UserData
from bidsfibe.errors import DataError, UsageError
from bidsfibe.evaluation.run import Analysis, run_analyses
from bidsfibe.evaluation.splits import AUTO, Resampling
from bidsfibe.parallel.runner import Runner
from bidsfibe.selection.base import as_selector
from bidsfibe.study.columns.codes import distant_codes, may_hold_codes, spell_codes
from bidsfibe.workflows.python_result import Evaluation


def evaluate(
    selector: Any,
    X: Any,
    y: Any,
    *,
    event: Any = None,
    horizon: float | None = None,
    groups: Any = None,
    site: Any = None,
    confounds: Any = None,
    clinical: Sequence[Any] = (),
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
    unknown ones that a condition names, are then no candidates.

    Parameters
    ----------
    selector : FIBE, FVS, Bayes, Boruta, or any object with `fit` and `get_support`
        Its `random_state` seeds everything. Another library's selector sees imputed, standardised
        features, and ridge is fitted to those that it supports.
    X : array or DataFrame of shape (n_rows, n_features)
        Rows that share an index level named ``participant_id`` are one person's scans.
    y : array or Series
        Numbers or classes; with `event`, times. Rows without a value are left out.
    event : array or Series, optional
        1 where the time ended in the event, and 0 where it was censored.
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
        Remove the sites' effects with ComBat.
    adapt_on : str, list of str or boolean array, optional
        Estimate a held-out site's effect from these of its rows, which are then not scored.
    folds : int, "site", splitter or list of (train, test), optional
        The outer folds. By default, the selector's `cv` if that is a splitter, else 5.
    repeats : int, default=1
        Repeats of the outer split.
    holdout : float, optional
        Hold out this share of the rows, instead of using folds.
    permutations : int or "auto", default="auto"
        Shuffles for the p-value. "auto" stops once the verdict is settled, and 0 runs none.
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
    >>> result = evaluate(FVS(), X[:, 1:], X[:, 1] + 0.3 * X[:, 0], permutations=19)
    >>> result.verdict["outcome"], result.verdict["p_value"]
    ('predicts', 0.05)
    """
    selector, table = as_selector(selector), as_frame(X)
    site, groups, event, contrast, confounds = (
        _by_name(one, table) for one in (site, groups, event, contrast, confounds)
    )
    # With `change`, y may have later sessions than X.
    outcomes, y = y, y.reindex(table.index) if change and isinstance(y, pd.Series) else y
    rows = X if isinstance(X, pd.DataFrame) else range(len(table))
    names = list(table.columns)
    described = {name: describe_column(name, "") for name in names if isinstance(name, str)}
    given = UserData(
        X=table,
        y=aligned_column(y, rows, "y"),
        confounds=aligned_confounds(confounds, rows),
        site=None if site is None else aligned_column(site, rows, "site"),
        groups=None if groups is None else aligned_column(groups, rows, "groups"),
        harmonize=harmonize,
        event=None if event is None else aligned_column(event, rows, "event"),
        horizon=horizon,
        contrast=None if contrast is None else aligned_column(contrast, rows, "contrast"),
        keep=[names[at] for at in find_columns(selector.keep, names)],
        clinical=[names[at] for at in find_columns(clinical, names)],
        task=selector.asked_task,
        positive_class=selector.positive_class,
        features={name: feature for name, feature in described.items() if feature},
    )
    adapt = _conditions_met(adapt_on, "adapt_on", given, rows)
    given = replace(
        given,
        where=_conditions_met(where, "where", given, rows),
        train_on=_conditions_met(train_on, "train_on", given, rows),
        adapt=None if adapt is None else adapt.all(axis=1),
    )
    labels = (given.site, given.groups, given.event, given.contrast)
    aside = [one.column for one in parse_conditions(_texts(where, train_on, adapt_on))]
    aside += [str(one.name) for one in labels if one is not None]
    if change_of != "outcome" and not change:
        raise UsageError("change_of needs change=(from, to).")
    if change:
        outcomes = outcomes if isinstance(outcomes, pd.Series) else given.y
        visits = _visits(given, outcomes, change, change_of)
        given = with_change(_without_columns(given, [*aside, "age"]), visits)
    else:
        given = _without_columns(given, aside)
    _refuse_codes(given)
    if folds is None:
        folds = selector.cv if hasattr(selector.cv, "split") and holdout is None else 5
    data = prepare_data(given, folds)
    if not isinstance(folds, Integral | str) and not hasattr(folds, "split"):
        if len(data.y) < len(table):
            raise UsageError(
                f"folds lists rows by position, but {len(table) - len(data.y)} rows are left out "
                "or not trained on. Drop those rows first."
            )
        folds = check_cv(folds)

    n_jobs = selector.n_jobs if n_jobs is None else n_jobs
    selector = selector.checked(data.task).set_params(n_jobs=None)
    resampling = Resampling(
        folds, repeats, holdout, permutations, published_protocol, selector.random_state
    )
    with Runner(n_jobs) as runner:
        [(results, [model])] = run_analyses([Analysis(data, [selector])], resampling, runner)
    return Evaluation(results, model, data.left_out)


def _refuse_codes(given: UserData) -> None:
    """The command line reads such codes as missing. Here the caller has the data at hand."""
    for table in (given.y.to_frame(), given.confounds, given.X):
        numbers = table.select_dtypes("number")
        values = numbers.to_numpy(float, na_value=np.nan)
        for at in np.flatnonzero(may_hold_codes(values)):
            if codes := distant_codes(set(values[np.isfinite(values[:, at]), at].tolist())):
                raise DataError(
                    f"In '{numbers.columns[at]}', {' and '.join(spell_codes(codes))} lies far from "
                    "the other values, as a code for a missing value does. Replace it with NaN, "
                    "or make the column categorical."
                )


def _texts(*arguments: Any) -> list[str]:
    """List the names or conditions among arguments that may also be arrays."""
    lists = (one if isinstance(one, list | tuple) else [one] for one in arguments)
    return [text for items in lists for text in items if isinstance(text, str)]


def _by_name(argument: Any, X: pd.DataFrame) -> Any:
    """Look up an argument that names columns of X. A list as long as X holds values instead."""
    names = _texts(argument)
    if not names or (not isinstance(argument, str) and len(argument) == len(X)):
        return argument
    return X.iloc[:, find_columns(names, list(X.columns))]


def _without_columns(given: UserData, names: list[str]) -> UserData:
    """Keep columns that only describe the rows from passing for brain measures."""
    wanted = {*given.keep, *given.clinical, *given.features}
    aside = [name for name in dict.fromkeys(names) if name in given.X and name not in wanted]
    dropped = dict.fromkeys(aside, "describes the rows; list it in clinical to make it a candidate")
    return replace(given, X=given.X.drop(columns=aside), dropped=dropped) if aside else given


def _named_columns(given: UserData) -> pd.DataFrame:
    others = (given.y, given.confounds, given.site, given.groups, given.contrast, given.event)
    table = pd.concat([given.X, *others, given.X.index.to_frame()], axis=1)
    return table.loc[:, ~table.columns.duplicated()]


def _conditions_met(asked: Any, what: str, given: UserData, rows: Any) -> pd.DataFrame | None:
    if asked is None or not len(asked):
        return None
    if texts := _texts(asked):
        return met_by_row(texts, _named_columns(given))
    marks = aligned_column(asked, rows, what)
    if not pd.api.types.is_bool_dtype(marks):
        raise UsageError(f"{what} must be conditions, or True or False for each row.")
    return marks.fillna(False).astype(bool).to_frame(what)


def _visits(given: UserData, y: pd.Series, change: Sequence[Any], change_of: str) -> Visits:
    if isinstance(change, str) or len(change) != 2:
        raise UsageError("change needs two sessions, (from, to).")
    first, last = map(str, change)
    outcomes = pd.concat([at_session(y, first), at_session(y, last)], axis=1, keys=[0, 1])
    age, years = _named_columns(given).get("age"), None
    if change_of != "outcome" and age is not None and pd.api.types.is_numeric_dtype(age):
        years = at_session(age, last) - at_session(age, first)
    return Visits(first, last, change_of, outcomes, years)
