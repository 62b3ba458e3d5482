"""UK Biobank has a row for each participant and a column for each field at each visit."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from operator import itemgetter

from bidsfibe.atlases.dictionaries import ukb
from bidsfibe.errors import DataError
from bidsfibe.notes import note
from bidsfibe.study.consortia import Export, brain_measures, find_column, with_column
from bidsfibe.tables.cells import SEPARATOR, Sheet, is_missing, whole

EID_NAMES = ("eid", "f.eid", "n_eid", "participant.eid")
_IMAGING_VISITS = ("2", "3")
_IMAGING_FIELDS = (range(24360, 24487), range(25000, 25931), range(26500, 27773))
_LABEL, _EMPTY = -2, -1  # the cells that are appended to a split line
_USED_FLAIR = 26500
_TITLE = re.compile(r"(\| ?|[._]{3})Instance[ ._]\d", re.IGNORECASE)  # R writes dots for the signs


def is_imaging(field: int) -> bool:
    return any(field in fields for fields in _IMAGING_FIELDS)


def apply(export: Export) -> None:
    _refuse_titles(export)
    scans = [sheet for sheet in export.features if brain_measures(sheet, ukb.describe)]
    by_scan = {sheet.origin: _scan_rows(sheet) for sheet in scans if _imaging_visits(sheet)}
    if not by_scan:
        return
    visits = sorted({visit for sheet in scans for visit in _imaging_visits(sheet)})
    export.features, export.phenotypes = (
        [by_scan.get(sheet.origin) or _visit_rows(sheet, visits) for sheet in sheets]
        for sheets in (export.features, export.phenotypes)
    )
    export.notes.append(note("ukb_sessions"))
    export.notes += filter(None, map(_flair_note, export.features))


def _refuse_titles(export: Export) -> None:
    """A title names neither its atlas nor whether it is a brain measure."""
    for sheet in export.features:
        for name in filter(_TITLE.search, sheet.names):
            if not export.is_ignored(name):
                raise DataError(
                    f"{sheet.origin} has UK Biobank's titles for column names, such as '{name}'. "
                    "They tell neither the atlas nor which columns are brain measures. Export the "
                    "table with field ids (header style FIELD-NAME, as in p25011_i2)."
                )


def _fields(sheet: Sheet) -> dict[int, ukb.FieldColumn]:
    """Return the columns of the visits with imaging."""
    found = ((at, ukb.parse_field(name)) for at, name in enumerate(sheet.names))
    return {at: one for at, one in found if one and one.instance in _IMAGING_VISITS}


def _imaging_visits(sheet: Sheet) -> list[str]:
    return sorted({one.instance for one in _fields(sheet).values() if is_imaging(one.field)})


def _scan_rows(sheet: Sheet) -> Sheet:
    """Return a row for each scan. An imaging field at two visits becomes one column."""
    fields = _fields(sheet)
    imaging = {at: one for at, one in fields.items() if is_imaging(one.field)}
    needed = {
        visit: [at for at, one in imaging.items() if one.instance == visit]
        for visit in _imaging_visits(sheet)
    }
    if len(needed) > 1:
        return _reshaped(sheet, fields, imaging, needed)
    return _reshaped(sheet, {at: fields[at] for at in fields if at not in imaging}, (), needed)


def _visit_rows(sheet: Sheet, visits: list[str]) -> Sheet:
    """Return a row for each visit, in a table that has no scans."""
    if fields := _fields(sheet):
        return _reshaped(sheet, fields, (), {visit: [] for visit in visits})
    who = find_column(sheet, *EID_NAMES)
    return sheet if who is None else with_column(sheet, "participant_id", sheet.text(who))


def _reshaped(
    sheet: Sheet,
    fields: dict[int, ukb.FieldColumn],
    dropped: Collection[int],
    needed: dict[str, list[int]],
) -> Sheet:
    """Add a column such as `ukb21003` for each of `fields`, and repeat each row for each visit.

    `needed` gives each visit the columns of which one must be filled for it to have a row.
    """
    who = find_column(sheet, "participant_id", *EID_NAMES)
    if who is None or sheet.find("session_id"):
        return sheet
    # Splitting a line is slow, so the first visit keeps its line, under new names for its columns.
    first_visit = next(iter(needed))
    in_place = {at: fields[at].session_name for at in dropped if fields[at].instance == first_visit}
    moved = {*in_place.values()}
    added = [*dict.fromkeys(n for one in fields.values() if (n := one.session_name) not in moved)]
    names = [
        in_place.get(at, "" if at in dropped or name.lower() == "participant_id" else name)
        for at, name in enumerate(sheet.names)
    ]
    rows = []
    for visit, columns in needed.items():
        own = {one.session_name: at for at, one in fields.items() if one.instance == visit}
        front = [own.get(name, _EMPTY) for name in added]
        is_moved = in_place and visit != first_visit
        rest = [own.get(in_place[at], _EMPTY) if at in in_place else at for at in range(len(names))]
        pick = itemgetter(who, _LABEL, *(front + rest if is_moved else front))
        has_scan = _any_filled(columns)
        splits = -1 if is_moved else 1 + max([who, *front])
        for row, line in enumerate(sheet.lines):
            if has_scan(line):
                cells = pick([*line.split(SEPARATOR, splits), visit, ""])
                rows.append((row, SEPARATOR.join(cells if is_moved else (*cells, line))))
    lines = [line for _, line in sorted(rows, key=itemgetter(0))]
    return replace(sheet, names=["participant_id", "session_id", *added, *names], lines=lines)


def _any_filled(columns: list[int]) -> Callable[[str], bool]:
    """Return a test of whether a line has a value in these columns. With no column, all pass."""
    if not columns:
        return lambda _: True
    first, wanted = min(columns), set(columns)
    cells = ("(?:NA|)" if at in wanted else f"[^{SEPARATOR}]*+" for at in range(max(columns) + 1))
    blank = re.compile(f"{SEPARATOR.join(cells)}(?:{SEPARATOR}|$)")

    def is_filled(line: str) -> bool:
        """Two quick tests settle nearly every line."""
        if not is_missing(line.split(SEPARATOR, first + 1)[first]):
            return True
        if blank.match(line):
            return False
        cells = line.split(SEPARATOR)
        return not all(map(is_missing, {cells[column] for column in columns}))

    return is_filled


def _flair_note(sheet: Sheet) -> str | None:
    for column, found in enumerate(map(ukb.parse_field, sheet.names)):
        flags = set(sheet.text(column)) if found and found.field == _USED_FLAIR else set()
        if len({whole(flag) for flag in flags if not is_missing(flag)}) > 1:
            return note("ukb_flair", name=sheet.names[column])
    return None
