"""Read a --features-table: wide, or along-tract profiles."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from bidsfibe.arrays import Floats
from bidsfibe.atlases.columns import describe_columns, with_volume_unit
from bidsfibe.errors import DataError
from bidsfibe.extract.profiles import (
    NODE,
    SESSION,
    SUBJECT,
    TRACT,
    is_profile_table,
    key_column,
    profile_features,
)
from bidsfibe.features import GLOBAL, Feature
from bidsfibe.notes import note
from bidsfibe.phrases import counted, quoted
from bidsfibe.settings import Settings
from bidsfibe.study.columns.codes import find_codes, may_hold_codes, spell_codes
from bidsfibe.study.columns.declarations import Declaration, Declarations, Doubt, read_features
from bidsfibe.study.columns.variable import parse_variable
from bidsfibe.study.consortia import with_rows
from bidsfibe.study.feature_columns import describe_features, mark_covariates
from bidsfibe.study.joining import id_columns
from bidsfibe.study.joining.ids import Scan, parse_scan
from bidsfibe.study.joining.measures import Measures
from bidsfibe.study.joining.phenotypes import Phenotypes
from bidsfibe.tables.bulk import plain_numbers
from bidsfibe.tables.cells import ID_NAME, SEPARATOR, SITE_NAME, Sheet
from bidsfibe.tables.numerals import BARE
from bidsfibe.tables.read import read_sheets

logger = logging.getLogger(__name__)


_CAUSES = {"0": "zero", "inf": "infinity", "-inf": "infinity"}  # any other value is a code
_MOST_NOTES = 5
_FREESURFER = re.compile(r"measure:|[lr]h\.", re.IGNORECASE)
_FEW_ROWS = 10  # a shorter sheet before a longer one holds notes


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """How a table was read. Its values are kept apart, since joining may copy them."""

    features: list[Feature]
    notes: list[str]
    rows: Phenotypes | None = None
    """The same sheet, for the outcomes and covariates that it may hold. None for profiles."""
    not_measures: dict[str, str] = field(default_factory=dict)
    """Named columns that hold no measure, each with the reason."""
    codes: dict[str, Counter[str]] = field(default_factory=dict)
    """For each feature, how often each value was taken as missing."""


def read_feature_table(
    sheet: Sheet, settings: Settings, declarations: Declarations
) -> tuple[FeatureTable, Measures]:
    if len(sheet.names) < 1000 and is_profile_table(sheet.names):
        return _read_profiles(sheet, declarations)
    session = id_columns.session_column(sheet, declarations)
    id_column = id_columns.own_id_column(sheet, session, declarations)
    sheet, owners, skipped_rows = _rows_with_ids(sheet, id_column, session)
    id_doubts = id_columns.rival_ids(sheet, id_column, declarations)
    rows = Phenotypes(sheet, declarations, id_column, session, owners, id_doubts)
    declared = {
        column: one
        for column, name in enumerate(sheet.names)
        if name and column not in (id_column, session)
        if _may_be_measure(sheet, column, id_column, one := declarations.of(name, sheet))
    }

    values, text, faults, notes = _read_numbers(sheet, declared, owners)
    numeric = {column: one for column, one in declared.items() if sheet.names[column] not in text}
    features = describe_features(sheet, numeric, id_column, settings)
    scans, values = _one_row_a_scan(sheet, owners, values)
    codes, doubts = blank_codes(values, features, [*numeric.values()])
    features = [
        feature if one.unit else with_volume_unit(feature, values[:, at])
        for at, (feature, one) in enumerate(zip(features, numeric.values(), strict=True))
    ]
    features = mark_covariates(features, values, [*numeric.values()], read_features(sheet.path))
    if id_doubts:
        doubts |= {one.name: id_doubts + doubts.get(one.name, []) for one in features}
    measures = Measures(sheet.origin, scans, values, features, faults, doubts)
    not_measures: dict[str, str] = {name: note("column_holds_categories") for name in sorted(text)}
    return FeatureTable(features, skipped_rows + notes, rows, not_measures, codes), measures


def blank_codes(
    values: Floats, features: list[Feature], declared: list[Declaration]
) -> tuple[dict[str, Counter[str]], dict[str, list[Doubt]]]:
    """Turn codes into missing values, in place. Return each feature's codes and doubts."""
    codes, doubts = {}, {}
    suspects = may_hold_codes(values) | [bool(one.codes) for one in declared]
    for column in np.flatnonzero(suspects):
        feature, cells = features[column], values[:, column].copy()
        if SITE_NAME.fullmatch(feature.name):
            continue
        found = find_codes(feature, cells, declared[column], is_measure=True)
        if (coded := np.isin(cells, found.missing) | np.isinf(cells)).any():
            values[coded, column] = np.nan
            blanked, counts = np.unique(cells[coded], return_counts=True)
            codes[feature.name] = Counter(
                dict(zip(spell_codes(blanked), counts.tolist(), strict=True))
            )
        if found.doubts:
            doubts[feature.name] = found.doubts
    return codes, doubts


def table_notes(tables: list[FeatureTable]) -> list[str]:
    """Tell briefly how the cells of all these tables were read."""
    notes = [one for table in tables for one in table.notes]
    if len(notes) > _MOST_NOTES:
        hidden = slice(_MOST_NOTES - 1, None)
        notes[hidden] = [note("more_table_notes", n_notes=len(notes[hidden]))]
    blanked: dict[str, Counter[str]] = defaultdict(Counter)
    for table in tables:
        for name, counts in table.codes.items():
            for code, count in counts.items():
                blanked[_CAUSES.get(code, "code")][name] += count
    return notes + [
        note("measures_as_missing", cause=cause, n_values=counts.total(), names=[*counts])
        for cause, counts in blanked.items()
    ]


def _rows_with_ids(
    sheet: Sheet, id_column: int, session: int | None
) -> tuple[Sheet, list[Scan], list[str]]:
    """Skip totals, units and legends. Return the other rows, their scans, and a note."""
    found = id_columns.read_scans(sheet, id_column, session)
    kept = [
        scan is not None and not _is_caption(scan, line)
        for scan, line in zip(found, sheet.lines, strict=True)
    ]
    if not (scans := list(filter(None, compress(found, kept)))):
        raise DataError(f"No row of {sheet.origin} has both an id and numbers.")
    if all(kept):
        return sheet, scans, []
    n_rows = len(kept) - len(scans)
    logger.warning(
        "%s: skipped %s without a participant's id.", sheet.origin, counted(n_rows, "row")
    )
    return with_rows(sheet, kept), scans, [note("rows_without_id", n_rows=n_rows)]


def _is_caption(scan: Scan, line: str) -> bool:
    """Tell a row of units or descriptions, which has no digit in its id and no number beside."""
    if re.search(r"\d|^sub-", scan.participant):
        return False
    return not any(BARE.fullmatch(cell.strip()) for cell in line.split(SEPARATOR))


def _may_be_measure(sheet: Sheet, column: int, id_column: int, declared: Declaration) -> bool:
    """Ids and row numbers often follow the diagnosis, so they must never be candidates."""
    if declared.role not in (None, "family"):
        return declared.role in ("feature", "covariate")
    if ID_NAME.fullmatch(sheet.names[column]):
        return False
    if column >= 3 or not id_columns.is_counter(sheet, column):
        return True
    # Row numbers rise. After the ids, an 'index' or 'NO' with repeated values, which falls in a
    # fifth of the rows, is a measure.
    cells = [cell.zfill(20) for cell in sheet.text(column)]
    falls = sum(later < earlier for earlier, later in pairwise(cells))
    return column > id_column and len(set(cells)) < len(cells) <= 5 * falls


def _read_numbers(
    sheet: Sheet, declared: dict[int, Declaration], owners: Sequence[object]
) -> tuple[Floats, set[str], dict[str, str], list[str]]:
    """Return the numeric columns, the names of text columns, unreadable columns, and notes."""
    columns = list(declared)
    values, irregular = plain_numbers(sheet, columns)
    text = {sheet.names[column] for column, one in declared.items() if one.type == "category"}
    described = (column for column, one in declared.items() if one.levels)
    irregular = sorted(c for c in {*irregular, *described} if sheet.names[c] not in text)
    places = {column: place for place, column in enumerate(columns)}
    faults, notes = {}, list[str]()

    def where(row: int) -> str:
        return f"{owners[row]} in {sheet.origin}"

    for column, cells in zip(irregular, sheet.texts(irregular), strict=True):
        name = sheet.names[column]
        try:
            variable = parse_variable(name, cells, where, sheet.decimal, declared[column])
            variable.refuse_stray()
        except DataError as error:
            faults[name] = str(error)
            continue
        if variable.categorical:
            text.add(name)
        else:
            values[:, places[column]] = variable.numbers
            notes += variable.notes
    numeric = [sheet.names[column] not in text for column in columns]
    return values if all(numeric) else values.T[numeric].T, text, faults, notes


def _one_row_a_scan(
    sheet: Sheet, scans: Sequence[Scan | None], values: Floats
) -> tuple[list[Scan], Floats]:
    first: dict[Scan, int] = {}
    for row, scan in enumerate(scans):
        earlier = first.setdefault(scan, row) if scan else row
        if earlier == row:
            continue
        # REDCap gives each form a row of its own, with the other forms' cells empty.
        if (np.abs(values[earlier] - values[row]) > 0).any():
            raise DataError(
                f"{sheet.origin} has two rows with different values for {scan}. Keep one, or "
                "name the column that tells them apart with --session-column."
            )
        values[earlier] = np.fmax(values[earlier], values[row])
    return list(first), values if len(first) == len(values) else values[list(first.values())]


def _read_profiles(sheet: Sheet, declarations: Declarations) -> tuple[FeatureTable, Measures]:
    named = {column: key_column(name) for column, name in enumerate(sheet.names) if name}
    keys = {column: name for column, name in named.items() if name in (SUBJECT, SESSION, TRACT)}
    labels = dict(zip(keys.values(), sheet.texts([*keys]), strict=True))
    if nobody := {text for text in set(labels[SUBJECT]) if text and not parse_scan(text)}:
        kept = [text not in nobody for text in labels[SUBJECT]]
        return _read_profiles(with_rows(sheet, kept), declarations)
    declared = {column: declarations.of(sheet.names[column], sheet) for column in named}
    scalars = {
        column: one
        for column, one in declared.items()
        if column not in keys and (named[column] == NODE or one.role in (None, "feature"))
    }
    values, text, faults, notes = _read_numbers(sheet, scalars, labels[SUBJECT])
    if faults:
        raise DataError(next(iter(faults.values())))
    numeric = [column for column in scalars if sheet.names[column] not in text]
    names, doubts = [sheet.names[column] for column in numeric], []
    for place in np.flatnonzero(may_hold_codes(values) | [bool(scalars[c].codes) for c in numeric]):
        if key_column(names[place]) != NODE:
            found = find_codes(
                Feature(names[place]), values[:, place], scalars[numeric[place]], True
            )
            values[np.isin(values[:, place], found.missing), place] = np.nan
            doubts += found.doubts
    table = pd.DataFrame(values, columns=names)
    for name, cells in labels.items():
        table[name] = pd.Series(cells, dtype=object).replace("", None)
    try:
        wide, features = profile_features(table)
    except DataError as error:
        raise DataError(f"{sheet.origin}: {error}") from error
    scans = [parse_scan(*key) if isinstance(key, tuple) else parse_scan(key) for key in wide.index]
    people, values = _one_row_a_scan(sheet, scans, wide.to_numpy(float, copy=True))
    described = [features[name] for name in wide.columns]
    doubted = dict.fromkeys(wide.columns, doubts) if doubts else {}
    measures = Measures(sheet.origin, people, values, described, doubts=doubted)
    return FeatureTable(described, notes), measures


def feature_sheets(path: Path) -> tuple[list[Sheet], list[str]]:
    """Return the first table of numbers and those that name brain regions, and a note."""
    sheets = [_untransposed(sheet) for sheet in read_sheets(path)]
    numeric = list(filter(_has_numbers, sheets))
    first = max(numeric or sheets, key=lambda sheet: len(sheet.lines) >= _FEW_ROWS)
    taken, left = [first], list[Sheet]()
    for sheet in sheets:
        twin = next(
            (one for one in taken if one is not sheet and _have_same_columns(one, sheet)), None
        )
        if twin and sheet in numeric:
            raise DataError(
                f"{path} has the same columns on the sheets '{twin.tab}' and '{sheet.tab}'. Put "
                "all rows on one sheet, or hide the sheets that do not count."
            )
        if sheet is not first:
            has_features = sheet in numeric and _are_regions(sheet.names[1:200], sheet)
            (taken if has_features else left).append(sheet)
    if not left:
        return taken, []
    logger.warning("%s: no features were taken from %s.", path, quoted([one.tab for one in left]))
    # A sheet may be named after a participant, which a note must not repeat.
    return taken, [note("unused_sheets", n_sheets=len(left))]


def _untransposed(sheet: Sheet) -> Sheet:
    """Undo FreeSurfer's --transpose, which writes a row for each region."""
    if not _FREESURFER.match(sheet.names[0]) or not _are_regions(sheet.text(0)[:200], sheet):
        return sheet
    rows = (line.split(SEPARATOR) for line in sheet.lines)
    names, *columns = zip(sheet.names, *rows, strict=False)
    lines = [SEPARATOR.join(column) for column in columns]
    return replace(sheet, names=[name.strip() for name in names], lines=lines)


def _are_regions(names: list[str], sheet: Sheet) -> bool:
    found = describe_columns(names, sheet.names[0])
    return 2 * sum(bool(one and one.atlas != GLOBAL) for one in found) > len(names)


def _has_numbers(sheet: Sheet) -> bool:
    return any(
        BARE.fullmatch(cell) for line in sheet.lines[:20] for cell in line.split(SEPARATOR)[1:]
    )


def _have_same_columns(one: Sheet, other: Sheet) -> bool:
    """FreeSurfer's volumes and intensities differ in nothing but their first header."""
    return (
        one.names[0] == other.names[0]
        and 2 * len({*one.names} & {*other.names}) > len(one.names) + 1
    )
