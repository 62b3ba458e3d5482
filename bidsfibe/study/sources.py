"""The two sources of `Columns`: a study that was read from files, and tables from Python."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from bidsfibe.arrays import Floats
from bidsfibe.atlases.columns import describe_columns, in_current_names, with_volume_unit
from bidsfibe.data.change import at_session, later_waves, wave_column
from bidsfibe.data.columns import PARTICIPANT, Measures, Unused
from bidsfibe.data.encoding import checked_frame
from bidsfibe.errors import DataError, UsageError, did_you_mean
from bidsfibe.features import GLOBAL, HEAD_SIZE, NOT_APPLICABLE, Feature
from bidsfibe.notes import note
from bidsfibe.phrases import quoted
from bidsfibe.settings import Question, Settings
from bidsfibe.study.candidates import choose_candidates, hold_back
from bidsfibe.study.columns.codes import HEAD_SIZE_NAMES, distant_codes, may_hold_codes
from bidsfibe.study.columns.declarations import UNDECLARED
from bidsfibe.study.feature_columns import mark_covariates, scan_columns
from bidsfibe.study.joining.ids import Scan, same_session
from bidsfibe.study.joining.measures import COVARIATE, OWN, identity
from bidsfibe.study.joining.people import PRIVATE_NAME, joins_participants
from bidsfibe.study.joining.phenotypes import Phenotypes, cells_by_scan, join_rows, look_up
from bidsfibe.study.study import Study
from bidsfibe.tables.cells import ID_NAME, fold, is_missing
from bidsfibe.tables.column import Column, as_text

_FEW_ROWS = 5  # may all lack a measure by chance
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_STRAY_SHARE = 0.1  # of words among numbers
_MOST_CELLS = 2 * 10**7  # of unused columns, which take a few seconds to read


class _FeatureFinder:
    measures: Measures

    def position_of(self, feature: Feature) -> int | None:
        """Find a feature by its name or by what it measures, whichever tool wrote it."""
        feature, (have, by_name, by_meaning) = in_current_names(feature), self._index
        at = by_name.get(feature.name, by_name.get(fold(feature.name)))
        if at is None or _are_namesakes(have[at], feature):
            at = by_meaning.get(identity(feature))
        if at is None or self.measures.names[at] in self.measures.faults:
            return at
        values = self.measures.values[:, at]
        return None if len(values) >= _FEW_ROWS and np.isnan(values).all() else at

    @cached_property
    def _index(self) -> tuple[list[Feature], dict[str, int], dict[str, int]]:
        have = list(map(in_current_names, self.measures.features))
        by_name = {key(one.name): at for key in (fold, str) for at, one in enumerate(have)}
        return have, by_name, {identity(one): at for at, one in enumerate(have)}


class StudyColumns(_FeatureFinder):
    """A study, with the candidates that the command's options choose."""

    def __init__(self, study: Study, settings: Settings, targets: Sequence[str] = ()) -> None:
        self.targets = targets
        self.study, self.ids = study, study.ids.set_index(list(study.ids)).index
        features, self.notes = study.measures.features, list[str]()
        chosen, held_back = np.zeros(len(features), dtype=bool), dict[Any, str]()
        if not settings.apply:
            chosen, held_back, self.notes = choose_candidates(features, settings)
        for at in (at for name in targets for at in study.columns_of(name)):
            chosen[at], held_back[features[at].name] = False, note("has_role", role="target")
        self._change = settings.change
        waves = [name for name in targets if self._waves(name)]
        self._has_waves = bool(waves)
        later = {
            one
            for name in waves
            for one in later_waves(self.study.column_names(), name, self._change)
        }
        for at in (at for at, one in enumerate(features) if one.name in later):
            chosen[at], held_back[features[at].name] = False, note("other_wave")
        self.measures = Measures(
            study.measures.values,
            [one.name for one in features],
            features,
            chosen,
            study.not_measures | held_back,
            study.measures.faults,
            scan_columns(features, chosen),
        )

    @property
    def family(self) -> Column | None:
        return self.study.family and self._placed(self.study.family)

    @cached_property
    def unused(self) -> Unused:
        study, cells = self.study, dict[str, np.ndarray]()
        for table in (*chain(*study.phenotypes), *study.beside_features):
            columns = self._other_columns(table)[
                : max(_MOST_CELLS // len(self.ids) - len(cells), 0)
            ]
            for column, own in zip(
                columns, cells_by_scan(table, columns, len(self.ids)), strict=True
            ):
                if codes := table.declared(column).codes:
                    own[np.isin(own, list(codes))] = ""
                if table.sheet.decimal == ",":
                    own = np.array([cell.replace(",", ".") for cell in own], dtype=object)
                # Stacked tables each hold some of the people.
                earlier = cells.get(name := table.sheet.names[column])
                cells[name] = own if earlier is None else np.where(earlier == "", own, earlier)
        versions = {
            name: np.array([f"version {one}" for one in column], dtype=object)
            for name, column in study.versions.items()
        }
        unused = as_unused(versions | _other_numbers(self.measures) | cells)
        return unused._replace(versions=tuple(versions)).without(self.targets)

    def _other_columns(self, table: Phenotypes) -> list[int]:
        if table.fault:
            return []
        is_beside = table in self.study.beside_features
        return [
            column
            for column, name in enumerate(table.sheet.names)
            if name and column not in (table.id_column, table.session_column)
            if not self.study.columns_of(name)
            and (not is_beside or name in self.study.not_measures)
            if table.declared(column).role not in ("ignore", "id")
        ]

    @property
    def left_out(self) -> pd.Series:
        """Those whom only the phenotype tables list."""
        people = pd.DataFrame(
            {PARTICIPANT: [who for who, _ in self.study.without_features]}, dtype=str
        )
        people = people.assign(session_id=NOT_APPLICABLE, reason=str(note("no_features")))
        return people.set_index(list(self.study.ids))["reason"]

    def names(self) -> list[str]:
        return [*self.study.variable_names(), *self.measures.names]

    def has(self, name: str) -> bool:
        return self.study.read(name) is not None or bool(self._waves(name))

    def find(self, name: str, as_labels: bool = False) -> Column | None:
        if waves := self._waves(name):
            found = self.find(waves[0], as_labels)
            return found and replace(found, name=name)
        found = self.study.find(name, as_labels)
        return found and self._placed(found)

    def require(self, name: str, option: str) -> Column:
        if name in self.study.ids:
            return column_of(self.study.ids[name])
        if waves := self._waves(name):
            return replace(self.require(waves[0], option), name=name)
        return self._placed(self.study.require(name, option))

    def column_labels(self, names: Iterable[Any]) -> dict[str, str]:
        study = self.study
        if not study.declarations.has_labels:
            return {}
        in_tables = {
            name: label
            for table in (*chain(*study.phenotypes), *study.beside_features)
            for at, name in enumerate(table.sheet.names)
            if (label := table.declared(at).label)
        }
        # An option may call a column by another name, as `tiv` does.
        for column in study.columns_read():
            own = (study.measures.features[at].name for at in study.columns_of(column.name))
            if label := column.declared.label or in_tables.get(next(own, "")):
                in_tables[column.name] = label
        labels = {name: in_tables.get(name) or study.declarations.of(name).label for name in names}
        return {name: label for name, label in labels.items() if label}

    def sessions(self, asked: Sequence[str]) -> list[str]:
        if self._has_waves:
            return list(asked)
        tables = [*chain(*self.study.phenotypes), *self.study.beside_features]
        scans = [*self.study.measures.scans, *(scan for one in tables for scan in one.row_scans)]
        present = {same_session(one.session): one.session for one in scans if one}
        present.pop(NOT_APPLICABLE, None)
        for session in asked:
            if same_session(session) not in present:
                there = f"There are {quoted(sorted(present.values()))}." if present else ""
                hint = there or "No table has sessions; name their column with --session-column."
                raise DataError(f"--change: nobody has the session '{session}'. {hint}")
        return [present[same_session(session)] for session in asked]

    def at_sessions(self, name: str, people: pd.Index, sessions: list[str]) -> Column | None:
        if waves := self._waves(name):
            columns = [self.require(one, "--change") for one in waves]
            both = (
                one.as_predictor().set_axis(self.ids).groupby(level=0).first().reindex(people)
                for one in columns
            )
            return replace(column_of(pd.concat(both)), name=name, unit=columns[0].unit)
        scans = [Scan(who, session) for session in sessions for who in people]
        for rank in (*self.study.phenotypes, self.study.beside_features):
            tables = [join_rows(one, scans, ()) for one in rank if not one.fault and one.find(name)]
            if found := look_up(name, tables, scans):
                return found
        return None

    def _waves(self, name: str) -> list[str]:
        return _wave_columns(self.study, name, self._change)

    def _placed(self, column: Column) -> Column:
        return replace(column, positions=tuple(self.study.columns_of(column.name)))


def target_name(study: Study, settings: Settings, name: str) -> str:
    """Spell a target as its table does. With --change, it may have a column for each session."""
    if _wave_columns(study, name, settings.change):
        return name
    if settings.change and study.read(name) is None and not study.unreadable:
        first, last = (f"{name}_{one}" for one in settings.change)
        raise UsageError(
            f"--change needs a column '{name}' with a row for each session, or the two columns "
            f"'{first}' and '{last}'.{did_you_mean(name, study.variable_names())}"
        )
    return study.require(name, "--target").name


def _wave_columns(study: Study, name: str, sessions: Sequence[str]) -> list[str]:
    """Return a variable's column for each session, if it has those and none of its own."""
    found = [wave_column(study.column_names(), name, one) for one in sessions]
    return [*filter(None, found)] if found and all(found) and study.read(name) is None else []


@dataclass(eq=False)
class FrameColumns(_FeatureFinder):
    """A table from Python, whose columns are judged as those of a --features-table are."""

    X: pd.DataFrame
    question: Question
    given: Mapping[str, Sequence[pd.Series]] = field(default_factory=dict)
    """By option, the columns that came as arguments of their own, with the rows of X."""
    outcomes: pd.Series | None = None
    """The target, if it has sessions that X lacks."""
    target: Any = None

    def __post_init__(self) -> None:
        self.X = X = checked_frame(self.X)
        self.ids, self.left_out = X.index, pd.Series(index=X.index[:0], dtype="str", name="reason")
        numeric, faults = _numeric_columns(X)
        names, values = list(numeric.columns), numeric.to_numpy(float, na_value=np.nan)
        features = _describe(names, values)
        given = [one.name for one in chain(*self.given.values())] + [self.target]
        chosen, held_back, self.notes = hold_back(features, self.question, targets=given)
        chosen &= np.array([not ID_NAME.fullmatch(one.name) for one in features], dtype=bool)
        text = X.columns.difference(numeric.columns, sort=False)
        reasons = dict.fromkeys(text, note("column_holds_categories")) | held_back
        self.measures = Measures(
            values, names, features, chosen, reasons, faults, scan_columns(features, chosen)
        )
        self._positions = {name: at for at, name in enumerate(names)}

    @cached_property
    def family(self) -> Column | None:
        has_people = PARTICIPANT in self.ids.names
        people = self.ids.get_level_values(PARTICIPANT) if has_people else range(len(self.ids))
        for name in filter(PRIVATE_NAME.fullmatch, self.names()):
            labels = as_text(self.X[name])
            if joins_participants(labels.dropna().to_dict(), [*map(str, people)], False):
                alone = "only " + pd.Series(people, dtype=str)
                found = column_of(labels.fillna(alone).rename(name))
                return replace(self._placed(found), notes=(note("family_column", name=name),))
        return None

    @cached_property
    def unused(self) -> Unused:
        text = [name for name in self.names() if name not in self._positions]
        columns = {name: self.X[name].to_numpy() for name in text}
        return as_unused(columns | _other_numbers(self.measures))

    def names(self) -> list[str]:
        return [name for name in self.X if isinstance(name, str)]

    def column_labels(self, names: Iterable[Any]) -> dict[str, str]:
        return {}

    def has(self, name: str) -> bool:
        return self._series(name) is not None

    def find(self, name: str, as_labels: bool = False) -> Column | None:
        series = self._series(name)
        return None if series is None else self._placed(column_of(series), name)

    def require(self, name: Any, option: str) -> Column:
        own = [one for one in self.given.get(option, ()) if one.name == name]
        # Arithmetic on a Series keeps its name, so a target need not be its namesake in X.
        if own and option == "--target" and not own[0].equals(self.X.get(name)):
            return column_of(own[0])
        if own:
            return self._placed(column_of(own[0]))
        if found := self.find(name):
            return found
        hint = did_you_mean(str(name), map(str, self.X.columns))
        names = quoted([*map(str, self.X.columns)], 20)
        raise UsageError(f"{option}: '{name}' is not a column of X.{hint} It has {names}.")

    def sessions(self, asked: Sequence[str]) -> list[str]:
        return list(asked)

    def at_sessions(self, name: str, people: pd.Index, sessions: list[str]) -> Column | None:
        is_target = self.outcomes is not None and name == self.outcomes.name
        if (series := self.outcomes if is_target else self._series(name)) is None:
            return None
        return column_of(pd.concat([at_session(series, one).reindex(people) for one in sessions]))

    def _series(self, name: Any) -> pd.Series | None:
        if name in self.X:
            return self.X[name]
        known = {one.name: one for one in chain(*self.given.values())}
        if name in known:
            return known[name]
        if name in self.ids.names:
            return self.ids.to_frame()[name]
        if not isinstance(name, str):
            return None
        wanted = HEAD_SIZE_NAMES if fold(name) == HEAD_SIZE else (fold(name),)
        names = [one for one in self.names() if fold(one) in wanted]
        if fold(name) == HEAD_SIZE:
            features = self.measures.features
            names += [
                one.name for one in features if (one.atlas, one.region) == (GLOBAL, HEAD_SIZE)
            ]
        return self.X[names[0]] if names else None

    def _placed(self, column: Column, asked: Any = None) -> Column:
        at = self._positions.get(column.name)
        name = HEAD_SIZE if asked == HEAD_SIZE else column.name
        return replace(column, name=name, positions=() if at is None else (at,))


def column_of(series: pd.Series) -> Column:
    """Convert a column from Python, whose labels keep their own types."""
    name: Any = series.name
    labels = pd.Categorical(series).remove_unused_categories().as_unordered()
    is_numeric = pd.api.types.is_numeric_dtype(labels.categories.infer_objects())
    numbers = (
        np.append(labels.categories.to_numpy(float), np.nan)[labels.codes] if is_numeric else None
    )
    return Column(name, numbers, labels, series.dtype == "category" or not is_numeric)


def _other_numbers(measures: Measures) -> dict[str, np.ndarray]:
    """Return the feature tables' numeric columns that are not taken for brain measures."""
    return {
        one.name: measures.values[:, at]
        for at, one in enumerate(measures.features)
        if not measures.is_candidate[at] and one.atlas == NOT_APPLICABLE
        if one.source == COVARIATE or measures.names[at] in measures.held_back
    }


def as_unused(columns: dict[str, np.ndarray]) -> Unused:
    """Leave out what measures the brain, such as a head size among the phenotypes."""
    names = [
        name
        for name, feature in zip(columns, describe_columns(list(columns)), strict=True)
        if feature is None and fold(name) not in HEAD_SIZE_NAMES
    ]
    if not names:
        return Unused.none()
    numbers, is_text = zip(*(_as_numbers(columns[name]) for name in names), strict=True)
    values = np.array(numbers).T
    values[np.isinf(values)] = np.nan
    for at in np.flatnonzero(may_hold_codes(values) & ~np.array(is_text)):
        column = values[:, at]
        codes = distant_codes(set(column[~np.isnan(column)].tolist()))
        column[np.isin(column, list(codes))] = np.nan
    # A flag is often left blank where it does not apply.
    is_flag = np.fmin.reduce(values) == np.fmax.reduce(values)
    values[:, is_flag] = ~np.isnan(values[:, is_flag])
    return Unused(names, values, np.array(is_text))


def _as_numbers(cells: np.ndarray) -> tuple[Floats, bool]:
    """Return numbers or dates as floats, and else number the texts. Also say if it was text."""
    if cells.dtype.kind in "mM":
        return np.where(np.isnat(cells), np.nan, cells.astype(np.int64)), False
    with suppress(TypeError, ValueError):
        return cells.astype(float), False
    codes, distinct = pd.factorize(cells.astype(str), sort=True)
    numbers = pd.to_numeric(distinct, errors="coerce").astype(float)
    is_word = np.isnan(numbers)
    is_word[is_word] = [not is_missing(text) for text in distinct[is_word]]
    is_word[codes[pd.isna(cells)]] = False
    if is_word.any() and all(map(_ISO_DATE.match, distinct[is_word])):
        dates = pd.to_datetime(distinct, errors="coerce", format="ISO8601", utc=True)
        return _as_numbers(dates.tz_localize(None).to_numpy()[codes])
    if is_text := is_word[codes].sum() > _STRAY_SHARE * (~np.isnan(numbers[codes])).sum():
        numbers = np.where(is_word | ~np.isnan(numbers), np.arange(len(distinct)), np.nan)
    return numbers[codes], bool(is_text)


def _numeric_columns(X: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return the columns of numbers, also if stored as text, and the fault of any with a word."""
    converted, faults = {}, {}
    for name, column in X.select_dtypes(["object", "string"]).items():
        numbers = pd.to_numeric(column, errors="coerce")
        if 2 * numbers.count() > column.count() or not column.count():
            converted[name] = numbers
            if len(words := column[numbers.isna()].dropna()):
                faults[name] = f"'{name}' holds '{words.iloc[0]}' among its numbers. Make that NaN."
    X = X.copy(deep=False)
    for name, numbers in converted.items():
        X[name] = numbers
    return X.select_dtypes(["number", "bool"]), faults


def _describe(names: list[Any], values: np.ndarray) -> list[Feature]:
    """An array's columns have no names, and are all taken for brain measures."""
    texts = list(map(str, names))
    if not all(isinstance(name, str) for name in names):
        return [Feature(text, OWN) for text in texts]
    known = describe_columns(texts)
    features = [feature or Feature(text, OWN) for text, feature in zip(texts, known, strict=True)]
    features = list(map(with_volume_unit, features, values.T))
    return mark_covariates(features, values, [UNDECLARED] * len(features), ())


def _are_namesakes(one: Feature, other: Feature) -> bool:
    """Tell apart features of one name, such as a structure's volume and its intensity."""
    pairs = ((one.atlas, other.atlas), (one.measure, other.measure))
    known = NOT_APPLICABLE not in (one.measure, other.measure)
    return known and any(ours != theirs for ours, theirs in pairs)
