"""The columns that shape an analysis: confounds, site and groups."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bidsfibe.arrays import Bools, Floats
from bidsfibe.errors import DataError
from bidsfibe.features import NOT_APPLICABLE
from bidsfibe.phrases import quoted
from bidsfibe.study.study import Study
from bidsfibe.study.variable import Variable

_PLACES = re.compile(r"(site|scanner|cent(er|re))[ _]?(id|code|no|number)?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Design:
    confounds: list[Variable]
    site: Variable | None = None
    groups: Variable | None = None

    def roles(self) -> list[tuple[str, Variable]]:
        roles = [("confound", variable) for variable in self.confounds]
        others = (("site", self.site), ("group", self.groups))
        return roles + [(role, variable) for role, variable in others if variable]

    def gaps(self) -> dict[str, Bools]:
        """Mark the rows that lack each variable, under the reason for leaving them out."""
        return {
            f"no value for the {role} '{variable.name}'": variable.labels.isna()
            for role, variable in self.roles()
        }

    def take(self, rows: np.ndarray) -> "Design":
        return Design(
            [variable.take(rows) for variable in self.confounds],
            self.site and self.site.take(rows),
            self.groups and self.groups.take(rows),
        )


def read_design(
    study: Study, confounds: list[str], site: str | None, groups: str | None = None
) -> Design:
    return Design(
        read_predictors(study, confounds, "--confounds"),
        _read_site(study, site) if site else None,
        study.require(groups, "--groups") if groups else None,
    )


def _read_site(study: Study, name: str) -> Variable:
    """The report lists the sites by name, so a column of ids must not pass for them."""
    site = study.require(name, "--site")
    people = study.ids["participant_id"].groupby(site.labels, observed=True).nunique()
    if 2 * (people == 1).sum() > max(len(people), 10):
        raise DataError(
            f"--site: most values of '{site.name}' belong to one participant each, so it is no "
            "site. To keep related participants together, use --groups."
        )
    return site


def read_predictors(study: Study, names: list[str], option: str) -> list[Variable]:
    variables = {}
    for name in names:
        variable = study.require(name, option)
        if _PLACES.fullmatch(variable.name):  # site 3 is not three times site 1
            variable = replace(variable, categorical=True, stray=None)
        variable.refuse_stray()
        labels = list(variable.labels.categories)
        if variable.numbers is None and len(labels) > max(10, variable.labels.notna().sum() / 2):
            raise DataError(
                f"{option}: '{variable.name}' is text that few people share ({quoted(labels, 2)}), "
                "so it is neither a number nor a category."
            )
        variables[variable.name] = variable
    return list(variables.values())


def as_table(variables: list[Variable], n_rows: int) -> pd.DataFrame:
    columns = {variable.name: variable.as_predictor() for variable in variables}
    return pd.DataFrame(columns, index=pd.RangeIndex(n_rows))


def as_labels(variable: Variable | None) -> pd.Series | None:
    return variable and pd.Series(variable.labels, name=variable.name).astype("str")


def staying_together(participants: pd.Series, groups: Variable | None) -> pd.Series | None:
    """Number the sets of rows that share a participant or a group, if there are any."""
    people = pd.factorize(participants)[0]
    if groups is None:
        return pd.Series(people, name="participant") if participants.duplicated().any() else None
    # Somebody listed in two groups ties both together.
    roots = list(range(len(groups.labels.categories)))

    def root(group: int) -> int:
        while roots[group] != group:
            roots[group] = roots[roots[group]]
            group = roots[group]
        return group

    first: dict[int, int] = {}
    codes = groups.labels.codes.tolist()
    for person, group in zip(people.tolist(), codes, strict=True):
        roots[root(group)] = root(first.setdefault(person, group))
    return pd.Series(pd.factorize(np.array([root(group) for group in codes]))[0], name=groups.name)


def all_missing(values: Floats) -> Bools:
    return np.asarray(np.isnan(values).all(axis=1))


def leave_out(study: Study, gaps: dict[str, Bools]) -> tuple[np.ndarray, pd.DataFrame]:
    """Return the rows that stay, and everybody else with the first reason that applies."""
    scans = study.measures.scans
    gone = np.zeros(len(scans), dtype=bool)
    listed = []
    for reason, rows in gaps.items():
        listed += [(*scans[row], reason) for row in np.flatnonzero(rows & ~gone)]
        gone |= rows
    listed += [(who, NOT_APPLICABLE, "no imaging features") for who, _ in study.without_features]
    left_out = pd.DataFrame(listed, columns=["participant_id", "session_id", "reason"], dtype="str")
    return np.flatnonzero(~gone), left_out
