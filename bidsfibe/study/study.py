"""A study: its features and its tables joined by id, and how each column was understood."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from bidsfibe.errors import DataError, UsageError, did_you_mean
from bidsfibe.features import DECLARED, GLOBAL, HEAD_SIZE, NOT_APPLICABLE, Feature
from bidsfibe.notes import note
from bidsfibe.study.columns.codes import HEAD_SIZE_NAMES
from bidsfibe.study.columns.declarations import (
    HEADER,
    UNSETTLED,
    Declaration,
    Declarations,
    Doubt,
    features_sidecar,
    raise_doubts,
)
from bidsfibe.study.columns.variable import Variable
from bidsfibe.study.feature_tables import FeatureTable
from bidsfibe.study.joining import phenotypes
from bidsfibe.study.joining.ids import Scan
from bidsfibe.study.joining.measures import COVARIATE, OWN, Measures, standard_name
from bidsfibe.study.joining.people import family_column
from bidsfibe.study.joining.phenotypes import Phenotypes
from bidsfibe.tables.cells import fold

_LABEL_OPTIONS = ("--site", "--groups")
_Row = dict[str, str | None]


@dataclass(frozen=True, eq=False)
class Study:
    dataset: str | None
    """The `Name` in dataset_description.json."""
    measures: Measures
    phenotypes: list[list[Phenotypes]]
    """In order of precedence. Tables of the same rank must agree."""
    beside_features: list[Phenotypes]
    """The feature tables again, for the outcomes and covariates that they may hold."""
    feature_tables: list[FeatureTable]
    declarations: Declarations
    person_column: str | None
    """The column that named each scan's person, where the ids name scans."""
    not_measures: dict[str, str]
    without_features: list[Scan]
    unreadable: list[str]
    """What is wrong with each table of the dataset that was passed over."""
    notes: tuple[str, ...]
    inputs: list[Path]
    versions: dict[str, list[str]] = field(default_factory=dict)
    """Columns such as ``freesurfer_version``."""
    _cache: dict[tuple[str, bool], Variable | None] = field(default_factory=dict, init=False)
    """What `read` has returned, by its arguments."""

    @cached_property
    def ids(self) -> pd.DataFrame:
        ids = pd.DataFrame(self.measures.scans, columns=["participant_id", "session_id"])
        has_sessions = (ids["session_id"] != NOT_APPLICABLE).any()
        return ids if has_sessions else ids[["participant_id"]]

    @cached_property
    def family(self) -> Variable | None:
        """Each scan's family, if a table makes some participants relatives. None is missing."""
        people = [scan.participant for scan in self.measures.scans]
        found = family_column(chain(*self.phenotypes, self.beside_features), people)
        if found is None:
            return None
        name, families = found
        notes = (note("family_column", name=name),)
        return Variable(name, None, families, categorical=True, notes=notes)

    def table(self) -> pd.DataFrame:
        """Return the ids and every feature, one row a scan."""
        names = [feature.name for feature in self.measures.features]
        values = pd.DataFrame(self.measures.values, columns=names, copy=False)
        return pd.concat([self.ids, values], axis="columns")

    def sidecar(self) -> dict[str, Any]:
        """Return the JSON that goes beside the table, and tells what each column is."""
        return features_sidecar(self.measures.features)

    def columns_of(self, name: str) -> list[int]:
        """Find the feature of this name or standard name, or those that hold head size."""
        if fold(name) == HEAD_SIZE:
            parts = [(feature.atlas, feature.region) for feature in self.measures.features]
            return [column for column, part in enumerate(parts) if part == (GLOBAL, HEAD_SIZE)]
        return [self._columns[fold(name)]] if fold(name) in self._columns else []

    def read(self, name: str, as_labels: bool = False) -> Variable | None:
        """Give every scan its value of a column, from whichever table has it, with its doubts."""
        if (name, as_labels) not in self._cache:
            self._cache[name, as_labels] = self._look_up(name, as_labels)
        return self._cache[name, as_labels]

    def columns_read(self) -> list[Variable]:
        """Return the columns that have been read so far, which are those that a run uses."""
        return list(filter(None, self._cache.values()))

    def find(self, name: str, as_labels: bool = False) -> Variable | None:
        """Return a column, unless --columns ignores it. Stop if it is in doubt."""
        variable = self.read(name, as_labels)
        if variable is None or variable.declared.role == "ignore":
            return None
        raise_doubts(variable.doubts)
        return variable

    def require(self, name: str, option: str) -> Variable:
        """Return the column that an option names. Stop if it is absent or in doubt."""
        if variable := self.read(name, as_labels=option in _LABEL_OPTIONS):
            raise_doubts(variable.doubts)
            return variable
        if fold(name) == HEAD_SIZE:
            raise UsageError(f"{option} {name}: no table has a head size (eTIV, TIV or ICV).")
        if self.unreadable:
            raise DataError(f"No readable table has a column '{name}'. {self.unreadable[0]}")
        features = (feature.name for feature in self.measures.features)
        hint = did_you_mean(name, [*features, *self.variable_names()])
        raise UsageError(f"{option}: no table has a column '{name}'.{hint}")

    def column_names(self) -> list[str]:
        """List every column that a glob in --columns could match."""
        beside = (name for table in self.beside_features for name in table.sheet.names)
        return [*self.variable_names(), *beside, *(one.name for one in self.measures.features)]

    def variable_names(self) -> list[str]:
        """List the columns that are likely outcomes or covariates."""
        names = (name for rank in self.phenotypes for table in rank for name in table.sheet.names)
        return [name for name in dict.fromkeys([*names, *self.not_measures]) if name]

    def _look_up(self, name: str, as_labels: bool) -> Variable | None:
        is_head_size = fold(name) == HEAD_SIZE
        for spelling in self._head_size_names() if is_head_size else [name]:
            if found := next(filter(None, self._sources(spelling, as_labels)), None):
                return replace(found, name=HEAD_SIZE) if is_head_size else found
        return None

    def _head_size_names(self) -> list[str]:
        tables = [table for rank in self.phenotypes for table in rank if not table.fault]
        declared = (
            name
            for table in tables
            for column, name in enumerate(table.sheet.names)
            if fold(table.declared(column).name or "") in HEAD_SIZE_NAMES
        )
        return [*declared, *HEAD_SIZE_NAMES]

    def _sources(self, name: str, as_labels: bool) -> Iterator[Variable | None]:
        """Yield what each source has of this column, in order of precedence."""
        scans = self.measures.scans
        for rank in self.phenotypes:
            joined = [table for table in rank if not table.fault]
            yield phenotypes.look_up(name, joined, scans, as_labels)
        is_beside = any(table.find(name) for table in self.beside_features)
        for column in self.columns_of(name):
            feature = self.measures.features[column]
            if is_beside and feature.atlas == NOT_APPLICABLE:
                continue  # it may be an outcome, so its cells are read by the rules for outcomes
            if feature.name in self.measures.faults:
                raise DataError(self.measures.faults[feature.name])
            yield Variable(
                feature.name,
                self.measures.values[:, column],
                unit=None if feature.unit == NOT_APPLICABLE else feature.unit,
                doubts=tuple(self.measures.doubts.get(feature.name, ())),
            )
        yield phenotypes.look_up(name, self.beside_features, scans, as_labels)
        if name in self.versions:
            yield Variable(name, None, pd.Categorical(self.versions[name]), categorical=True)
        for table in chain(*self.phenotypes):
            if table.fault and table.find(name):
                raise table.fault

    @cached_property
    def _columns(self) -> dict[str, int]:
        features = list(enumerate(self.measures.features))
        standard = {fold(standard_name(feature)): column for column, feature in features[::-1]}
        return standard | {fold(feature.name): column for column, feature in features}


def list_columns(study: Study, doubts: Iterable[Doubt] = ()) -> pd.DataFrame:
    """Return columns.tsv. A column of a phenotype table that was not read has only its role."""
    tables = [(one.rows, one) for one in study.feature_tables if one.rows]
    others = [(table, None) for table in chain(*study.phenotypes) if not table.fault]
    used = {fold(one.name): one for one in study.columns_read()}
    rows: dict[str, dict[str, _Row]] = {}  # by column, then by table
    for table, features in (*tables, *others):
        for name, row in _table_rows(study, table, features, used):
            stem = table.sheet.tab or table.sheet.path.stem
            # A feature table may be given as a phenotype table too, which knows no features.
            rows.setdefault(name, {}).setdefault(stem, row)
    in_tables = {one for table, _ in tables for one in table.sheet.names}
    in_tables.update(one.name for table in study.feature_tables for one in table.features)
    for feature in study.measures.features:
        if feature.name not in in_tables and feature.source not in (OWN, DECLARED, COVARIATE):
            declared = study.declarations.of(feature.name)
            rows.setdefault(feature.name, {"": _with_declared(_feature_row(feature), declared)})
    unsettled = {(fold(doubt.column), doubt.field) for doubt in doubts}
    listed = []
    for name, by_table in rows.items():
        first = next(iter(by_table.values()))
        is_alike = all(row == first for row in by_table.values())
        marks = {field: UNSETTLED for field in HEADER if (fold(name), field) in unsettled}
        for stem, row in ({"": first} if is_alike else by_table).items():
            listed.append({"column": f"{stem}:{name}" if stem else name} | row | marks)
    return pd.DataFrame(listed, columns=HEADER, dtype=object)


def _table_rows(
    study: Study, table: Phenotypes, own: FeatureTable | None, used: dict[str, Variable]
) -> Iterator[tuple[str, _Row]]:
    features = {feature.name: feature for feature in own.features} if own else {}
    family = study.family and study.family.name
    for column, name in enumerate(table.sheet.names):
        row: _Row
        if not name:
            continue
        if column == table.id_column or name == study.person_column:
            yield name, {"role": "id"}
            continue
        if column == table.session_column:
            yield name, {"role": "session"}
            continue
        if name == family:
            row = {"role": "family"}
        elif own and name in features:
            codes = [code for code in own.codes.get(name, ()) if "inf" not in code]
            row = _feature_row(features[name]) | {"missing": ";".join(codes) or None}
        else:
            is_skipped = own and name not in own.not_measures  # another id, or a row number
            row = {"role": "ignore" if is_skipped else "covariate"}
        if fold(name) in used and not row.get("name") and name != family:
            row |= _variable_row(used[fold(name)])
        yield name, _with_declared(row, table.declared(column))


def _feature_row(feature: Feature) -> _Row:
    role: str | None = "feature"
    if feature.source == COVARIATE or feature.atlas == GLOBAL:
        role = "covariate"
    elif (feature.source, feature.atlas) == (OWN, NOT_APPLICABLE):
        role = None  # or passing the file back would declare it a brain measure
    return {
        "role": role,
        "type": None if feature.source == COVARIATE else "number",
        "unit": None if feature.unit == NOT_APPLICABLE else feature.unit,
        "name": None if feature.region == NOT_APPLICABLE else standard_name(feature),
    }


def _variable_row(variable: Variable) -> _Row:
    kind = "category" if variable.categorical else "number"
    return {
        "role": "covariate",
        # As a declared category, its spellings would be kept apart.
        "type": None if variable.is_respelled or variable.stray else kind,
        "missing": ";".join(variable.codes) or None,
        "unit": variable.unit,
    }


def _with_declared(row: _Row, declared: Declaration) -> _Row:
    codes = [*(declared.missing or declared.codes), *(row.get("missing") or "").split(";")]
    given = {
        "role": declared.role,
        "type": declared.type,
        "unit": declared.unit,
        "name": declared.name,
        "label": declared.label,
    }
    given["missing"] = ";".join(dict.fromkeys(filter(None, codes)))
    return {field: cell for field in HEADER[1:] if (cell := given[field] or row.get(field))}
