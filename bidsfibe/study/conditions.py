"""The columns that the conditions of --where, --train-on and --adapt-on name."""

from collections.abc import Iterable, Sequence

import pandas as pd

from bidsfibe.data.conditions import met_by_row, parse_conditions
from bidsfibe.study.predictors import row_ids
from bidsfibe.study.study import Study


def rows_meeting(study: Study, texts: Sequence[str], option: str) -> pd.Series | None:
    """Mark the scans that meet all the conditions. Return None if there is no condition."""
    met = conditions_met(study, texts, option)
    return None if met is None else met.all(axis=1)


def conditions_met(study: Study, texts: Sequence[str], option: str) -> pd.DataFrame | None:
    return met_by_row(texts, condition_table(study, texts, option)) if texts else None


def condition_table(study: Study, texts: Iterable[str], option: str) -> pd.DataFrame:
    """Return each column under the name that its condition uses, with a row for each scan."""
    columns = {}
    for name in (condition.column for condition in parse_conditions(texts)):
        if name in study.ids:
            columns[name] = study.ids[name].array
            continue
        variable = study.require(name, option)
        variable.refuse_stray()
        columns[name] = variable.labels if variable.categorical else variable.numbers
    return pd.DataFrame(columns, index=row_ids(study))
