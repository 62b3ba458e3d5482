"""Find a table's columns of participant ids and sessions."""

import logging
import re
from collections.abc import Callable, Collection, Sequence

from bidsfibe.atlases.columns import describe_column
from bidsfibe.errors import DataError, UsageError
from bidsfibe.features import NOT_APPLICABLE
from bidsfibe.phrases import quoted
from bidsfibe.study.columns.declarations import Declarations, Doubt
from bidsfibe.study.joining.ids import (
    Scan,
    loose_key,
    one_spelling,
    parse_scan,
    same_session,
    squeezed,
)
from bidsfibe.tables.cells import ID_NAME, PERSON_NAME, SEPARATOR, Sheet
from bidsfibe.tables.layout import without_summaries

logger = logging.getLogger(__name__)

# In order of preference. ADNI's VISCODE2 is its VISCODE, made the same in all its phases.
_SESSION_NAMES = (
    re.compile(r"session_id|viscode2", re.IGNORECASE),
    re.compile(
        r"(session|ses|visit|time[ _]?point)[ _.-]?(id|label|code)?|viscode"
        r"|(redcap_)?event[ _]?name",
        re.IGNORECASE,
    ),
)
_SCAN_NAME = re.compile(r"(scan|image|mri?|exam|series)[ _.-]?u?id", re.IGNORECASE)
_LIKE_AN_ID = re.compile(
    r"[a-z]ID$|(?i:subj|particip|(^|[ _.-])id($|[ _.-])"
    rf"|^({ID_NAME.pattern})$|^measure[:.]|^[lr]h\.)"  # the last two are FreeSurfer's first headers
)
_COUNTER_NAMES = ("", "x", "index", "row", "#", "no", "no.", "nr", "level_0", "...1")
_ADVICE = "Name the column of ids with --id-column, or call it participant_id."
_MOST_TRIED = 50  # columns
_MOSTLY = 0.8  # of the rows, which allows for a few totals and footnotes
_FRACTION = re.compile(r"-?\d*[.,]0*[1-9]\d*")


def read_scans(sheet: Sheet, id_column: int, session: int | None) -> list[Scan | None]:
    """Return each row's scan, or None for a row without a participant's id."""
    ids = without_summaries(sheet, id_column)
    if session is None or session == id_column:
        return one_spelling(map(parse_scan, ids))
    return one_spelling(map(parse_scan, ids, sheet.text(session)))


def session_column(
    sheet: Sheet,
    declarations: Declarations,
    id_column: int | None = None,
    scans: Sequence[Scan] = (),
) -> int | None:
    """Find the sessions. A likely name must also part somebody's rows, or agree with `scans`."""
    standard, likely = (named_like(one, sheet, declarations, (None,)) for one in _SESSION_NAMES)
    if certain := declarations.with_role("session", sheet) or standard:
        return certain[0]
    if not likely:
        return None
    if id_column is None:
        id_column = (declarations.with_role("id", sheet) or [_person_column(sheet, declarations)])[
            0
        ]
    rows = {}
    for column in likely:
        found = filter(None, read_scans(sheet, id_column, column))
        rows[column] = {scan for scan in found if scan.session != NOT_APPLICABLE}
    repeats = {c: len(found) - len({who for who, _ in found}) for c, found in rows.items()}
    if any(repeats.values()):
        return max(likely, key=repeats.__getitem__)
    return next((c for c in likely if _are_sessions(sheet, c, rows[c], scans)), None)


def _are_sessions(sheet: Sheet, column: int, rows: set[Scan], scans: Sequence[Scan]) -> bool:
    """Judge a column with one value a person, which could be a trait such as social status."""
    labels = {scan.session for scan in rows}
    if len(labels) < 2 or any(text.startswith("ses-") for text in sheet.text(column)):
        return True
    scanned = {(loose_key(who), same_session(at)) for who, at in scans if at != NOT_APPLICABLE}
    people = {who for who, _ in scanned}
    theirs = [(loose_key(who), same_session(at)) for who, at in rows if loose_key(who) in people]
    if not theirs:  # Nothing to compare with, and only this name has a second meaning.
        return sheet.names[column].lower() != "ses"
    # Words such as m12 that some scans share are visits, whereas any two scales share 1 and 2.
    if any(one in scanned and not one[1].isdecimal() for one in theirs):
        return True
    if not (agrees := _mostly([one in scanned for one in theirs])):
        logger.warning(
            "In %s, '%s' has one value a participant, and not that of their scans, so it is taken "
            "for no session. If it is one, name it with --session-column.",
            sheet.origin,
            sheet.names[column],
        )
    return agrees


def named_like(
    pattern: re.Pattern[str],
    sheet: Sheet,
    declarations: Declarations,
    roles: Collection[str | None] = (None, "covariate"),
) -> list[int]:
    """Return the columns whose name suggests a role, unless --columns gives them another."""
    return [
        column
        for column, name in enumerate(sheet.names)
        if pattern.fullmatch(name) and declarations.of(name, sheet).role in roles
    ]


def rival_ids(
    sheet: Sheet, id_column: int, declarations: Declarations, key: Callable[[str], str] = str
) -> list[Doubt]:
    """Doubt the ids where a second column holds the same ids in other rows, spelled by `key`."""
    rivals = [c for c in named_like(PERSON_NAME, sheet, declarations) if c != id_column]
    if not rivals or declarations.with_role("id", sheet):
        return []
    ours, *others = ([*map(key, texts)] for texts in sheet.texts([id_column, *rivals]))
    for rival, theirs in zip(rivals, others, strict=True):
        shared = set(ours).intersection(theirs) - {""}
        moved = sum(
            one != other and other in shared for one, other in zip(ours, theirs, strict=True)
        )
        if moved and len(shared) > _MOSTLY * len(set(ours)):
            one, other = sheet.names[id_column], sheet.names[rival]
            question = (
                f"In {sheet.origin}, '{one}' and '{other}' hold the same ids, but disagree in "
                f"{moved} rows. Which says whose a row is? Give that one the role id, or name it "
                "with --id-column."
            )
            return [Doubt(one, question, "role", "id")]
    return []


def is_counter(sheet: Sheet, column: int) -> bool:
    """Tell a row number that pandas or R left behind."""
    if sheet.names[column].lower() not in _COUNTER_NAMES:
        return False
    texts = sheet.text(column)
    return _mostly([text.isdecimal() and int(text[:19]) <= 10 * len(texts) for text in texts])


def own_id_column(sheet: Sheet, session: int | None, declarations: Declarations) -> int:
    """Choose the ids of a feature table: those of its people, or of scans where people repeat."""
    declared = declarations.with_role("id", sheet)
    columns = declared or [
        _person_column(sheet, declarations),
        *named_like(_SCAN_NAME, sheet, declarations),
    ]
    if len(columns) > 1:
        sessions = [""] * len(sheet.lines) if session is None else sheet.text(session)
        sizes = [len({*zip(ids, sessions, strict=True)}) for ids in sheet.texts(columns)]
        return columns[sizes.index(max(sizes))]
    return columns[0]


def _person_column(sheet: Sheet, declarations: Declarations) -> int:
    if named := _participant_id_column(sheet, declarations) or sheet.find(
        "subjectkey"
    ):  # the NDA's
        return named[0]
    filled = (column for column, name in enumerate(sheet.names) if name or any(sheet.text(column)))
    first = next(filled, 0)
    known = named_like(ID_NAME, sheet, declarations)
    is_constant = len(sheet.lines) > 2 and len({*sheet.text(first)[1:]}) == 1  # as a study's id is
    is_other = is_constant or declarations.of(sheet.names[first], sheet).role is not None
    if known and (is_other or not _LIKE_AN_ID.search(sheet.names[first])):
        return known[0]
    possible = _possible_id_columns(sheet)
    if first not in possible:
        raise DataError(
            f"The first column of {sheet.origin}, '{sheet.names[first]}', does not hold ids. "
            + _ADVICE
        )
    if first + 1 in possible and is_counter(sheet, first) and _holds_ids(sheet, first + 1):
        return first + 1
    return first


def _holds_ids(sheet: Sheet, column: int) -> bool:
    """Judge the column after small numbers, which may be row numbers or the ids themselves."""
    name, texts = sheet.names[column], set(sheet.text(column))
    if _LIKE_AN_ID.search(name):
        return True
    if len(texts) < min(10, len(sheet.lines)) or describe_column(name, ""):
        return False
    if _mostly([not text.isdecimal() for text in texts]):
        return True
    if 2 * len(texts) > len(sheet.lines):
        raise DataError(
            f"In {sheet.origin}, the ids could be the first column or '{name}'. {_ADVICE}"
        )
    return False


def _mostly(marks: list[bool]) -> bool:
    return sum(marks) >= _MOSTLY * len(marks)


def matching_id_column(
    sheet: Sheet, declarations: Declarations, participants: Collection[str]
) -> int:
    """Choose the ids of a phenotype table: `participant_id`, or the column that matches ours."""
    if named := declarations.with_role("id", sheet) or _participant_id_column(sheet, declarations):
        matches = _matches(sheet, named, participants) if len(named) > 1 else {named[0]: []}
        return max(matches, key=lambda column: len(set(matches[column]) - {None}))
    possible = [
        c for c in _possible_id_columns(sheet) if not declarations.of(sheet.names[c], sheet).role
    ]
    id_like = [column for column in possible if _LIKE_AN_ID.search(sheet.names[column])]
    if sheet.find("redcap_event_name") and 0 not in id_like:  # REDCap puts ids first, by any name
        id_like.insert(0, 0)
    others = [column for column in possible[:_MOST_TRIED] if not is_counter(sheet, column)]
    # Ages, scores and row numbers also match ids such as 1 to 50, so id-like names are tried first.
    pools = [(id_like, 1.0), (others, 1.0)]
    if all(loose_key(who).isdecimal() for who in participants):
        half = min(len(participants), len(sheet.lines)) / 2
        pools = pools[:1] if id_like else [(possible, half)]
    for pool, enough in pools:
        matches = _matches(sheet, pool[:_MOST_TRIED], participants)
        counts = {column: len(set(found) - {None}) for column, found in matches.items()}
        if (best := max(counts.values(), default=0)) >= enough:
            break
    else:
        return [*id_like, 0][0]  # the likeliest, for the caller to show if nothing joins
    rivals = sorted((c for c in counts if 2 * counts[c] > best), key=lambda c: -counts[c])
    # What looks like row numbers is considered only if no other column matches as many ids.
    if any(counts[column] == best for column in rivals if not is_counter(sheet, column)):
        rivals = [column for column in rivals if not is_counter(sheet, column)]
    for rival in rivals[1:]:
        pairs = zip(matches[rivals[0]], matches[rival], strict=True)
        if any(one and other and one != other for one, other in pairs):
            names = quoted([sheet.names[column] for column in rivals])
            raise UsageError(f"In {sheet.origin}, each of {names} could be the ids. {_ADVICE}")
    return rivals[0]


def _matches(
    sheet: Sheet, columns: list[int], participants: Collection[str]
) -> dict[int, list[str | None]]:
    """For each column, tell which of our participants each row would be."""
    known = {key(who): who for key in (loose_key, squeezed) for who in participants}

    def ours(text: str) -> str | None:
        if (scan := parse_scan(text)) is None:
            return None
        return known.get(squeezed(scan.participant)) or known.get(loose_key(scan.participant))

    cells = zip(columns, sheet.texts(columns), strict=True)
    return {column: list(map(ours, texts)) for column, texts in cells}


def _participant_id_column(sheet: Sheet, declarations: Declarations) -> list[int]:
    is_undeclared = declarations.of("participant_id", sheet).role is None
    return sheet.find("participant_id")[:1] if is_undeclared else []


def _possible_id_columns(sheet: Sheet) -> list[int]:
    """Return the columns whose first rows could be ids: no fractions, and not all alike."""
    head = [line.split(SEPARATOR) for line in sheet.lines[:: max(1, len(sheet.lines) // 20)]]
    return [
        column
        for column in range(len(sheet.names))
        if not any(_FRACTION.fullmatch(row[column].strip()) for row in head)
        and (column < 3 or 4 * len({row[column] for row in head}) >= len(head))
    ]
