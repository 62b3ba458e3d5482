"""The columns that options name as confounds, clinical columns, sites or groups."""

from collections.abc import Iterable
from contextlib import suppress

import pandas as pd

from bidsfibe.errors import DataError, UsageError
from bidsfibe.features import NOT_APPLICABLE
from bidsfibe.phrases import quoted
from bidsfibe.study.columns.variable import SITE_NAME, Variable
from bidsfibe.study.study import Study

_SITE_SIZE = 5  # participants, on average


def read_predictors(study: Study, names: Iterable[str], option: str) -> list[Variable]:
    variables = {}
    for name in names:
        variable = study.require(name, option)
        variable.refuse_stray()
        labels = list(variable.labels.categories)
        if variable.numbers is None and len(labels) > max(10, variable.labels.notna().sum() / 2):
            raise DataError(
                f"{option}: '{variable.name}' is text that few people share ({quoted(labels, 2)}), "
                "so it is neither a number nor a category."
            )
        variables[variable.name] = variable
    return list(variables.values())


def row_ids(study: Study) -> pd.Index:
    return study.ids.set_index(list(study.ids)).index


def as_table(variables: list[Variable], ids: pd.Index) -> pd.DataFrame:
    columns = {variable.name: variable.as_predictor().array for variable in variables}
    return pd.DataFrame(columns, index=ids)


def as_labels(variable: Variable | None, ids: pd.Index) -> pd.Series | None:
    return variable and pd.Series(variable.labels, ids, name=variable.name).astype("str")


def demographics(study: Study, ids: pd.Index) -> pd.DataFrame:
    """Return age and sex where a table has them. Nobody asked, so their faults stop nothing."""
    columns = {}
    for names in (("age",), ("sex", "gender")):
        with suppress(DataError, UsageError):
            if variable := next(filter(None, map(study.find, names)), None):
                columns[variable.name] = variable.as_predictor().array
    return pd.DataFrame(columns, index=ids)


def unnamed_site(study: Study, taken: list[str]) -> Variable | None:
    """Find a column of sites that no option names, since scanners alone can seem to predict."""
    names = [*study.variable_names(), *(feature.name for feature in study.measures.features)]
    for name in filter(SITE_NAME.fullmatch, names):
        with suppress(DataError, UsageError):
            site = study.find(name, as_labels=True)
            if site is None or site.name in taken:
                continue
            most = study.ids["participant_id"].nunique() / _SITE_SIZE
            if 2 <= len(site.labels.categories) <= most:
                labels = pd.Categorical(pd.Series(site.labels, dtype=object).fillna("unknown"))
                note = (
                    f"The p-value and the confirmed features allow for the sites in '{site.name}', "
                    f"which are not harmonised. To harmonise them, add --site {site.name}. To do "
                    "without, give the column the role ignore in --columns."
                )
                return Variable(site.name, None, labels, categorical=True, notes=(note,))
    return None


def without_features(study: Study) -> pd.Series:
    """Return the reason for leaving out those whom only the phenotype tables list."""
    people = pd.DataFrame({"participant_id": [who for who, _ in study.without_features]}, dtype=str)
    people = people.assign(session_id=NOT_APPLICABLE, reason="no imaging features")
    return people.set_index(list(study.ids))["reason"]
