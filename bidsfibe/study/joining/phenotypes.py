"""Tables about the participants. A column is read, and checked, only when it is used."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from bidsfibe.arrays import Ints
from bidsfibe.errors import BidsfibeError, DataError
from bidsfibe.features import NOT_APPLICABLE
from bidsfibe.notes import note
from bidsfibe.study.columns.declarations import UNDECLARED, Declaration, Declarations, Doubt
from bidsfibe.study.columns.variable import Variable, read_variable
from bidsfibe.study.joining import id_columns
from bidsfibe.study.joining.ids import Scan, loose_key, nothing_joins, respell, same_session
from bidsfibe.tables.cells import Sheet, fold, is_missing

logger = logging.getLogger(__name__)

_ARM = re.compile(r"_arm_\d+$| \(Arm \d.*")
_ENROLMENT = re.compile(r"baseline|enrol|screen|intake|consent|^ses-(visit|event)_?[01]$", re.I)
_COLUMNS_AT_ONCE = 500

Pairs = list[tuple[int, int]]
"""Each scan with each row that is about it."""


@dataclass(frozen=True, eq=False)
class Phenotypes:
    """One table, and once it is joined, which of its rows belong to which scan."""

    sheet: Sheet
    declarations: Declarations
    id_column: int | None = None
    session_column: int | None = None
    row_scans: Sequence[Scan | None] = ()
    doubts: Sequence[Doubt] = ()
    """About its ids."""
    pairs: Pairs = field(default_factory=list)
    person_pairs: Pairs = field(default_factory=list)
    """The same, whatever the session."""
    strangers: list[Scan] = field(default_factory=list)
    """Who is in this table, but has no features."""
    fault: BidsfibeError | None = None
    """Why the table could not be joined."""

    def declared(self, column: int) -> Declaration:
        return self.declarations.of(self.sheet.names[column], self.sheet)

    def narrowed(self, places: Mapping[int, int]) -> "Phenotypes":
        """Keep some of the scans, at their new places."""
        pairs, person_pairs = (
            [(places[scan], row) for scan, row in old if scan in places]
            for old in (self.pairs, self.person_pairs)
        )
        return replace(self, pairs=pairs, person_pairs=person_pairs)

    def find(self, name: str) -> list[int]:
        """Find a column by its name, or as ``FILE:name`` or ``SHEET:name``."""
        stem, _, rest = name.partition(":")
        is_mine = rest and fold(stem) in (fold(self.sheet.path.stem), fold(self.sheet.tab))
        return self.sheet.find(name) or (self.sheet.find(rest) if is_mine else [])


def join(
    sheet: Sheet, scans: list[Scan], declarations: Declarations, session_labels: Sequence[str]
) -> Phenotypes:
    """Join a table by its ids. Failing to is an error only once one of its columns is used."""
    participants = dict.fromkeys(scan.participant for scan in scans)
    try:
        id_column = id_columns.matching_id_column(sheet, declarations, participants)
        session = id_columns.session_column(sheet, declarations, id_column, scans)
        theirs = id_columns.read_scans(sheet, id_column, session)
        doubts = id_columns.rival_ids(sheet, id_column, declarations, loose_key)
        table = Phenotypes(sheet, declarations, id_column, session, theirs, doubts)
        joined = join_rows(table, scans, session_labels)
    except BidsfibeError as error:
        return Phenotypes(sheet, declarations, fault=error)
    if not joined.person_pairs:
        fault = nothing_joins(sheet.origin, [*filter(None, theirs)], scans)
        return Phenotypes(sheet, declarations, fault=fault)
    return joined


def join_rows(table: Phenotypes, scans: list[Scan], session_labels: Sequence[str]) -> Phenotypes:
    sheet, participants = table.sheet, dict.fromkeys(scan.participant for scan in scans)
    theirs = respell([*table.row_scans], participants, str(sheet.origin))
    sessions = {scan.session for scan in theirs if scan} - {NOT_APPLICABLE}
    listed, scanned = (
        set(map(same_session, sessions)),
        set(map(same_session, {scan.session for scan in scans})),
    )
    asked = listed.intersection(map(loose_key, session_labels)) or listed
    # Where the two sides share no session, the table can only speak of the whole participant.
    by_session = not listed.isdisjoint(scanned)
    rows_of: dict[str, list[int]] = {}
    for row, scan in enumerate(theirs):
        if scan:
            rows_of.setdefault(scan.participant, []).append(row)
    every = [(place, row) for place, (who, _) in enumerate(scans) for row in rows_of.get(who, ())]

    def is_about(scan: Scan, row: Scan | None) -> bool:
        if row is None or row.session == NOT_APPLICABLE:
            return True
        if by_session and scan.session != NOT_APPLICABLE:
            return same_session(row.session) == same_session(scan.session)
        return same_session(row.session) in asked

    if every and listed and not by_session and scanned != {NOT_APPLICABLE}:
        logger.warning(
            "%s has other sessions than the scans: joining by participant.", sheet.origin
        )
    pairs = (
        [pair for pair in every if is_about(scans[pair[0]], theirs[pair[1]])] if listed else every
    )
    strangers = [Scan(who) for who in rows_of if who not in participants]
    return replace(table, pairs=pairs, person_pairs=every, strangers=strangers)


def look_up(
    name: str, tables: Sequence[Phenotypes], scans: list[Scan], as_labels: bool = False
) -> Variable | None:
    """Give each scan its value, which must be the same in all rows and tables that have one."""
    holders = [(table, column) for table in tables for column in table.find(name)]
    if not holders:
        return None
    _check_tabs(name, [table for table, _ in holders])
    sheet, column = holders[0][0].sheet, holders[0][1]
    spelled = sheet.names[column] if sheet.find(name) else name
    owners, cells, origins, notes = [], [], [], set()
    is_given_once = True
    for table, column in holders:
        texts, pairs = table.sheet.text(column), table.pairs
        if _is_filled_once(table, spelled, texts):
            pairs = table.person_pairs
            notes.add(note("filled_at_one_event", name=spelled))
        visits = {(row, scans[place].session) for place, row in pairs}
        is_given_once &= len(visits) > len({row for row, _ in visits})
        owners += [place for place, _ in pairs]
        cells += [texts[row] for _, row in pairs]
        origins += [table.sheet.origin] * len(pairs)

    def where(cell: int) -> str:
        return f"{scans[owners[cell]]} in {origins[cell]}"

    declared = _shared_declaration(spelled, holders)
    variable = read_variable(spelled, cells, where, sheet.decimal, declared, as_labels)
    variable = variable.take(_agreed_cells(variable, np.array(owners, np.intp), where, len(scans)))
    doubts = [doubt for table, _ in holders for doubt in table.doubts]
    variable = replace(variable, is_given_once=is_given_once)
    return replace(variable, notes=(*variable.notes, *notes), doubts=(*doubts, *variable.doubts))


def cells_by_scan(table: Phenotypes, columns: list[int], n_scans: int) -> Iterator[np.ndarray]:
    """Yield many columns quickly and unchecked, with the first row that is about each scan."""
    rows = np.full(n_scans, -1)
    for place, row in reversed(table.pairs):
        rows[place] = row
    for start in range(0, len(columns), _COLUMNS_AT_ONCE):
        for texts in table.sheet.texts(columns[start : start + _COLUMNS_AT_ONCE]):
            yield np.array([*texts, ""], dtype=object)[rows]


def _is_filled_once(table: Phenotypes, name: str, texts: list[str]) -> bool:
    """Tell a REDCap or NDA field that is filled in at enrolment, or at one event without scans."""
    if table.session_column is None or "event" not in fold(table.sheet.names[table.session_column]):
        return False
    present = {text for text in set(texts) if not is_missing(text)}
    events = {
        scan.session
        for scan, text in zip(table.row_scans, texts, strict=True)
        if scan and text in present
    }
    reached, reachable = (
        {place for place, row in pairs if texts[row] in present}
        for pairs in (table.pairs, table.person_pairs)
    )
    if len(events := {_ARM.sub("", event) for event in events}) != 1 or reached == reachable:
        return False
    is_age = re.search(r"(?<![a-z])age(?![a-z])", fold(name))  # which differs at the next scan
    return not reached or bool(_ENROLMENT.search(events.pop()) and not is_age)


def _shared_declaration(name: str, holders: list[tuple[Phenotypes, int]]) -> Declaration:
    """Join what several tables declare about one column. They must agree on its unit."""
    shared = UNDECLARED
    for table, column in holders:
        own = table.declared(column)
        if own.unit and shared.unit and own.unit != shared.unit:
            raise DataError(
                f"'{name}' is in {own.unit} in {table.sheet.origin}, but in {shared.unit} in "
                "another table. Convert it to one unit."
            )
        given = {key: value for key, value in vars(own).items() if value}
        given["missing"] = tuple(dict.fromkeys(shared.missing + own.missing))
        given["levels"] = {**shared.levels, **own.levels}
        shared = replace(shared, **given)
    return shared


def _check_tabs(name: str, tables: list[Phenotypes]) -> None:
    """Other people on a later sheet may be another site, or those who were excluded."""
    first: dict[Path, Phenotypes] = {}
    for table in tables:
        earlier = first.setdefault(table.sheet.path, table)
        if earlier is not table and dict(table.pairs).keys() - dict(earlier.pairs):
            raise DataError(
                f"{table.sheet.path} has '{name}' on the sheets '{earlier.sheet.tab}' and "
                f"'{table.sheet.tab}', for different participants. Put all rows on one sheet, or "
                "hide the sheets that do not count."
            )


def _agreed_cells(
    variable: Variable, owners: Ints, where: Callable[[int], str], n_scans: int
) -> Ints:
    codes = variable.labels.codes
    present = np.flatnonzero(codes >= 0)
    chosen = np.full(n_scans, -1)
    chosen[owners[present[::-1]]] = present[::-1]
    if (clashes := present[codes[present] != codes[chosen[owners[present]]]]).size:
        one, other = chosen[owners[clashes[0]]], clashes[0]
        advice = (
            "Keep one row or column for each participant, name the column of visits with "
            "--session-column, or choose a session with --session-label."
            if where(one) == where(other)
            else f"Choose a table by naming the column as FILE:{variable.name}, FILE being the "
            "sheet's name, or the file's without its extension."
        )
        raise DataError(
            f"'{variable.name}' has two values: '{variable.labels[one]}' for {where(one)}, and "
            f"'{variable.labels[other]}' for {where(other)}. {advice}"
        )
    return chosen
