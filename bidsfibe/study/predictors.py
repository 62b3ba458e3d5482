"""A target's share of the study's measures and clinical variables."""

import numpy as np
import pandas as pd

from bidsfibe.arrays import Ints
from bidsfibe.errors import DataError, UsageError
from bidsfibe.features import GLOBAL, HEAD_SIZE, NOT_APPLICABLE, Feature
from bidsfibe.study import screen
from bidsfibe.study.design import as_table
from bidsfibe.study.pool import Pool
from bidsfibe.study.question import CLINICAL
from bidsfibe.study.study import Study
from bidsfibe.study.variable import Variable


def predictors(
    pool: Pool, target: Variable, rows: Ints, keep: list[Variable]
) -> tuple[pd.DataFrame, dict[str, Feature], dict[str, str]]:
    """Return the table of predictors, what each column is, and why others were dropped."""
    study, dropped = pool.study, dict(pool.dropped)
    X, features, faults = _usable_measures(study, target, rows, pool.candidates)
    dropped |= faults
    extra = []
    for variable in (*keep, *(one.take(rows) for one in pool.clinical)):
        dropped.pop(variable.name, None)
        if fault := screen.fault(target, variable):
            if variable in keep:
                raise DataError(f"--keep: '{variable.name}' is {fault} for '{target.name}'.")
            dropped[variable.name] = fault
            continue
        extra.append(variable)
        features[variable.name] = _describe(study, variable.name)
    if len(features) == len(keep):
        why = "; ".join(f"'{name}': {reason}" for name, reason in [*dropped.items()][-3:])
        raise DataError(
            f"No candidate feature is left for '{target.name}'. Check --atlas, --include and "
            f"--exclude. {why}".strip()
        )
    return pd.concat([X, as_table(extra, len(rows))], axis=1) if extra else X, features, dropped


def _describe(study: Study, name: str) -> Feature:
    """A brain measure stays one when it is kept, so that it keeps its place on the maps."""
    for column in study.columns_of(name):
        feature = study.measures.features[column]
        if feature.name == name and feature.atlas != NOT_APPLICABLE:
            return feature
    return Feature(name, CLINICAL)


def _usable_measures(
    study: Study, target: Variable, rows: Ints, columns: Ints
) -> tuple[pd.DataFrame, dict[str, Feature], dict[str, str]]:
    values = study.measures.values.T[columns].T  # the study keeps each column in one piece
    if len(rows) < len(values):
        values = values.T.take(rows, axis=1).T
    features = [study.measures.features[column] for column in columns]
    faults = screen.faults(target, values)
    good = [place for place in range(len(features)) if place not in faults]
    described = {features[place].name: features[place] for place in good}
    table = pd.DataFrame(values[:, good] if faults else values, columns=[*described], copy=False)
    return table, described, {features[place].name: why for place, why in sorted(faults.items())}


def totals_baseline(study: Study, target: Variable, rows: Ints) -> pd.DataFrame:
    """Return head size and the whole-brain totals, as the baseline for regional measures."""
    totals = np.flatnonzero([feature.atlas == GLOBAL for feature in study.measures.features])
    table, features, _ = _usable_measures(study, target, rows, totals)
    if any(feature.region == HEAD_SIZE for feature in features.values()):
        return table
    try:
        head = study.find(HEAD_SIZE)
    except (DataError, UsageError):  # nobody asked for it, so its faults must not stop the run
        return table
    if head and head.numbers is not None and not screen.fault(target, head.take(rows)):
        table[HEAD_SIZE] = head.numbers[rows]
    return table
