"""Tables about the participants. A column is read, and checked, only when somebody asks for it."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from bidsfibe.arrays import Ints
from bidsfibe.errors import BidsfibeError, DataError
from bidsfibe.features import NOT_APPLICABLE
from bidsfibe.settings import Settings
from bidsfibe.study import rows
from bidsfibe.study.cells import fold
from bidsfibe.study.ids import Scan, loose_key, same_session
from bidsfibe.study.measures import nothing_joins
from bidsfibe.study.sheet import SEPARATOR, Sheet, read_sheet
from bidsfibe.study.sidecars import read_levels
from bidsfibe.study.variable import Variable, read_variable

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Phenotypes:
    """One table, joined to the scans of the study."""

    sheet: Sheet
    pairs: list[tuple[int, int]] = field(default_factory=list)
    """Each scan with each row that is about it."""
    strangers: list[Scan] = field(default_factory=list)
    """Who is in this table, but has no features."""
    fault: BidsfibeError | None = None
    """Why the table could not be joined."""

    def find(self, name: str) -> list[int]:
        """Find a column by its name, or as ``FILE:name``."""
        stem, _, rest = name.partition(":")
        is_mine = rest and fold(stem) == fold(self.sheet.path.stem)
        return self.sheet.find(name) or (self.sheet.find(rest) if is_mine else [])


def join(sheet: Sheet, scans: list[Scan], settings: Settings) -> Phenotypes:
    """Join a table by its ids. Failing to is an error only once one of its columns is used."""
    participants = dict.fromkeys(scan.participant for scan in scans)
    try:
        id_column = rows.matching_id_column(sheet, settings.id_column, participants)
        theirs = rows.read_scans(sheet, id_column)
        joined = join_rows(sheet, theirs, scans, settings)
    except BidsfibeError as error:
        return Phenotypes(sheet, fault=error)
    if not joined.pairs:
        message = nothing_joins(sheet.path, [scan for scan in theirs if scan], scans)
        return Phenotypes(sheet, fault=DataError(message))
    logger.info("%s: ids are in the column '%s'.", sheet.path, sheet.names[id_column])
    return joined


def join_rows(
    sheet: Sheet, theirs: list[Scan | None], scans: list[Scan], settings: Settings
) -> Phenotypes:
    participants = dict.fromkeys(scan.participant for scan in scans)
    theirs = rows.respell(theirs, participants, str(sheet.path))
    rows_of: dict[str, list[tuple[int, str]]] = {}
    for row, scan in enumerate(theirs):
        if scan:
            rows_of.setdefault(scan.participant, []).append((row, same_session(scan.session)))
    listed = {session for found in rows_of.values() for _, session in found} - {NOT_APPLICABLE}
    scanned = {same_session(scan.session) for scan in scans}
    asked = listed.intersection(map(loose_key, settings.session_label)) or listed
    if listed and listed.isdisjoint(scanned) and scanned != {NOT_APPLICABLE}:
        logger.warning("%s has other sessions than the scans: joining by participant.", sheet.path)
    pairs = []
    for place, scan in enumerate(scans):
        # Where the two sides share no session, the table can only speak of the whole participant.
        by_session = scan.session != NOT_APPLICABLE and not listed.isdisjoint(scanned)
        wanted = {same_session(scan.session)} if by_session else asked
        pairs += [
            (place, row)
            for row, session in rows_of.get(scan.participant, ())
            if session == NOT_APPLICABLE or session in wanted
        ]
    strangers = [Scan(who) for who in rows_of if who not in participants]
    return Phenotypes(sheet, pairs, strangers)


def look_up(name: str, tables: Sequence[Phenotypes], scans: list[Scan]) -> Variable | None:
    """Give each scan its value, which must be the same in all rows and tables that have one."""
    holders = [(table, column) for table in tables for column in table.find(name)]
    if not holders:
        return None
    owners, cells, places, levels = [], [], [], dict[str, str]()
    for table, column in holders:
        texts, path = table.sheet.text(column), table.sheet.path
        owners += [place for place, _ in table.pairs]
        cells += [texts[row] for _, row in table.pairs]
        places += [f"{scans[place]} in {path}" for place, _ in table.pairs]
        for described, meanings in read_levels(path).items():
            if fold(described) == fold(table.sheet.names[column]):
                levels |= meanings
    sheet, column = holders[0][0].sheet, holders[0][1]
    spelled = sheet.names[column] if sheet.find(name) else name
    variable = read_variable(spelled, cells, places, sheet.decimal, levels)
    return variable.take(
        _agreed_cells(variable, np.array(owners, dtype=np.intp), places, len(scans))
    )


def _agreed_cells(variable: Variable, owners: Ints, places: list[str], n_scans: int) -> Ints:
    codes = variable.labels.codes
    present = np.flatnonzero(codes >= 0)
    chosen = np.full(n_scans, -1)
    chosen[owners[present[::-1]]] = present[::-1]
    if (clashes := present[codes[present] != codes[chosen[owners[present]]]]).size:
        one, other = chosen[owners[clashes[0]]], clashes[0]
        advice = (
            "Keep one row or column for each participant, or choose a session with --session-label."
            if places[one] == places[other]
            else f"Choose a table by naming the column as FILE:{variable.name}, FILE being the "
            "file's name without its extension."
        )
        raise DataError(
            f"'{variable.name}' has two values: '{variable.labels[one]}' for {places[one]}, and "
            f"'{variable.labels[other]}' for {places[other]}. {advice}"
        )
    return chosen


def read_dataset(
    root: Path, scans: list[Scan], unreadable: list[str]
) -> tuple[list[list[Sheet]], list[Path]]:
    """Read a BIDS dataset's own tables, by rank. One that is broken may well not be needed."""
    paths: list[Path] = []

    def read(candidates: Iterable[Path]) -> list[Sheet]:
        sheets = []
        for path in candidates:
            if path.name.startswith(".") or not path.is_file():
                continue
            try:
                sheets.append(read_sheet(path))
            except BidsfibeError as error:
                logger.warning("%s", error)
                unreadable.append(str(error))
            paths.extend(filter(Path.is_file, (path, path.with_suffix(".json"))))
        return sheets

    participants = read([root / "participants.tsv"])
    instruments = read(sorted(root.glob("phenotype/*.tsv")))
    sessions = read([root / "sessions.tsv"])
    people = {loose_key(scan.participant) for scan in scans}
    folders = sorted(folder for folder in root.glob("sub-*") if loose_key(folder.name) in people)
    if each := read(folder / f"{folder.name}_sessions.tsv" for folder in folders):
        sessions.append(_stack_sessions(each, root))
    if any(scan.session != NOT_APPLICABLE for scan in scans):
        return [sessions, participants, instruments], paths
    return [participants, instruments, sessions], paths


def _stack_sessions(sheets: list[Sheet], root: Path) -> Sheet:
    """Make one table of every participant's sessions.tsv."""
    names = {fold(name): name for sheet in reversed(sheets) for name in sheet.names if name}
    names.pop("participant_id", None)
    lines = []
    for sheet in sheets:
        columns = [next(iter(sheet.find(name)), None) for name in names]
        for line in sheet.lines:
            cells = line.split(SEPARATOR)
            ordered = ("" if column is None else cells[column] for column in columns)
            lines.append(SEPARATOR.join([sheet.path.parent.name, *ordered]))
    header = ["participant_id", *names.values()]
    return replace(sheets[0], path=root / "sessions.tsv", names=header, lines=lines)
