"""Each feature's weight, its link to the target, and how steadily it is chosen."""

from collections import Counter
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from bidsfibe.arrays import Bools, Floats, row_blocks, take_columns
from bidsfibe.data.data import AnalysisData, Loader
from bidsfibe.evaluation.inference.intervals import q_values
from bidsfibe.evaluation.preprocessing.least_squares import least_squares, with_intercept
from bidsfibe.evaluation.preprocessing.steps import prepare
from bidsfibe.results.store import FEATURE_COLUMNS
from bidsfibe.results.verdict import LEVEL
from bidsfibe.selection.scaling import observed_mean
from bidsfibe.selection.search import Selection

_STAND_IN_CORRELATION = 0.5
_COLUMNS_AT_ONCE = 64


class Described(NamedTuple):
    candidates: pd.DataFrame
    nogueira: float


def describe_candidates(load: Loader, final: Selection, folds: list[Selection]) -> Described:
    """Describe on all rows. Nothing here feeds a held-out score."""
    data = load()
    names, n_features = data.X.names, len(data.X.names)
    chosen = np.array([np.isin(np.arange(n_features), fold.selected) for fold in folds])
    preprocessing, training = prepare(data, np.arange(len(data.y)), standardize=True)
    first_columns = np.searchsorted(data.X.owners, np.arange(n_features))
    X = take_columns(training.X, first_columns)
    if data.X.levels:
        X = X * ~data.X.categorical  # A category has no one direction.

    confounds = preprocessing.confound_scaling.apply(data.confounds.values)
    parts = []
    for block in row_blocks(X.T, _COLUMNS_AT_ONCE):
        missing = np.isnan(data.X.values[:, first_columns[block]])
        parts.append(_associations(data, np.where(missing, np.nan, X[:, block]), confounds))
    r, p = np.concatenate(parts, axis=1)
    weight = pd.Series(final.weights, dtype=float).reindex(range(n_features), fill_value=0.0)
    rank = pd.Series({feature: i + 1 for i, feature in enumerate(final.selected)}, dtype="Int64")
    stand_ins = {
        feature: "; ".join(str(names[other]) for other in _stand_ins(X, feature, chosen))
        for feature in final.selected
    }
    table = pd.DataFrame(
        {
            "rank": rank.reindex(range(n_features)),
            "weight": weight,
            "relative_weight": weight / (weight.sum() or 1.0),
            "direction": pd.array(np.where(p <= LEVEL, np.sign(r), np.nan), dtype="Int64"),
            "r": r,
            "p": p,
            "q": q_values(p),
            "frequency": chosen.mean(axis=0),
            "chance_frequency": np.nan,
            "stand_ins": pd.Series({f: s for f, s in stand_ins.items() if s}, dtype=str),
        },
        index=range(n_features),
    )
    table = describe_features(data, names).join(table)
    return Described(table, nogueira_index(np.delete(chosen, list(data.keep), axis=1)))


def describe_features(data: AnalysisData, names: list[Any]) -> pd.DataFrame:
    """Return the columns that say what each feature is."""
    described = map(attrgetter("name", *FEATURE_COLUMNS[1:]), map(data.describe, names))
    return pd.DataFrame(described, columns=FEATURE_COLUMNS).assign(feature=names)


def nogueira_index(chosen: Bools) -> float:
    """Stability of subsets, one a row (Nogueira et al. 2018): 1 if identical, near 0 if random."""
    if len(chosen) < 2 or not chosen.any() or chosen.all():
        return np.nan
    share = chosen.mean()
    return float(1 - chosen.var(axis=0, ddof=1).mean() / (share * (1 - share)))


def _associations(data: AnalysisData, X: Floats, confounds: Floats) -> tuple[Floats, Floats]:
    """Pearson r and its p-value over each feature's observed rows, after the confounds."""
    target = data.task.as_numbers(data.y)
    if target.shape[1] > 1:
        return np.full(X.shape[1], np.nan), np.full(X.shape[1], np.nan)
    design = with_intercept(confounds)
    y = np.where(np.isnan(X), np.nan, target)
    X, y = (values - design @ least_squares(design, values) for values in (X, y))
    spread = observed_mean(X**2)
    # Related rows count once, which errs on the side of caution.
    n_units = (~np.isnan(X)).mean(axis=0) * len(np.unique(data.units))
    freedom = n_units - 1 - np.linalg.matrix_rank(design)
    with np.errstate(divide="ignore", invalid="ignore"):
        r = observed_mean(X * y) / np.sqrt(spread * observed_mean(y**2))
        r = np.where(spread > 1e-20, np.clip(r, -1, 1), np.nan)
        return r, 2 * stats.t.sf(np.abs(r) * np.sqrt(freedom / (1 - r**2)), freedom)


def _stand_ins(X: Floats, feature: int, chosen: Bools) -> list[int]:
    """In each training set that passed `feature` over, the closest one chosen, if it is close."""
    counts: Counter[int] = Counter()
    for subset in chosen[~chosen[:, feature]]:
        others = np.flatnonzero(subset)
        closeness = np.abs(X[:, feature] @ X[:, others]) / len(X)
        if closeness.max(initial=0.0) >= _STAND_IN_CORRELATION:
            counts[int(others[closeness.argmax()])] += 1
    return [other for other, _ in counts.most_common()]
