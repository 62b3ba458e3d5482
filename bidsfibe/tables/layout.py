"""Find the header and the rows among titles, remarks and empty lines."""

import re
from collections import Counter
from pathlib import Path
from unicodedata import normalize

from bidsfibe.errors import DataError
from bidsfibe.files import from_cell
from bidsfibe.phrases import counted
from bidsfibe.tables.cells import ID_NAME, SEPARATOR, Sheet
from bidsfibe.tables.numerals import decimal_mark, points_may_group

_HEAD = 60  # the lines that settle the header and the decimal mark
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")
_REMARK = re.compile(r"[#*†]|notes?\b", re.IGNORECASE)
_SUMMARY = re.compile(
    r"(grand |sub|column |overall )?(totals?|sum|means?|averages?|avg|median|min(imum)?|max(imum)?"
    r"|range|count|n|all|overall|s\.?d|se|sem|std?\.? ?(dev)?|standard (deviation|error)"
    r"|mittel(wert)?|summe|gesamt|anzahl|standardabweichung|moyenne|somme|media)([ :(]\D*)?",
    re.IGNORECASE,
)
_STATISTIC = re.compile(  # those of _SUMMARY that cannot be a category, as N, SE or all can
    r"(grand |overall )?(totals?|sum|means?|average|median|std\.? ?dev\.?"
    r"|summe|gesamt|mittelwert):?",
    re.IGNORECASE,
)
_LABELS = 10  # columns before the ids, in which a row may be labelled
_DIGIT = re.compile(r"\d")
_FRACTION = re.compile(r"-?\d+[.,]\d+")


def find_table(path: Path, lines: list[str], delimiter: str = "\t", tab: str = "") -> Sheet:
    origin = path / tab
    filled = {
        number: line if line.isascii() else normalize("NFC", _INVISIBLE.sub("", line))
        for number, line in enumerate(lines, 1)
        if line and not line.isspace()
    }
    if len(filled) < 2:
        raise DataError(f"{origin} has no rows below a header.")
    numbers = list(filled)
    head = [filled[number].split(SEPARATOR) for number in numbers[:_HEAD]]
    start = _header_row(head)
    header, below = filled[numbers[start]], head[start + 1 :]
    names = _names(origin, head[start], below, delimiter)
    rows = [
        line
        for number in numbers[start + 1 :]
        if (line := filled[number]) != header
        and (
            line.count(SEPARATOR) == len(names) - 1
            or _is_row(line, len(names), len(head[start]), f"Line {number} of {origin}")
        )
    ]
    if not rows:
        raise DataError(f"{origin} has no rows below a header.")
    return Sheet(path, names, rows, _decimal(below, delimiter), tab)


def without_summaries(sheet: Sheet, id_column: int) -> list[str]:
    """Return the ids, with a blank for each row of totals, statistics or descriptions."""
    *labels, ids = (
        sheet.texts(range(id_column + 1)) if id_column < _LABELS else [sheet.text(id_column)]
    )
    unnumbered = [text for text in ids if not _DIGIT.search(text)]
    if 2 * len(unnumbered) >= len(ids):  # where ids are names, Max may be a participant
        return ids
    skipped = {text for text in set(unnumbered) if _SUMMARY.fullmatch(text) or text.count(" ") > 2}
    ids = ["" if text in skipped else text for text in ids]
    # A spreadsheet's formula is often dragged across numbered ids too, with its label to the left.
    for cells in labels:
        for text, count in Counter(cells).items():
            if count == 1 and _STATISTIC.fullmatch(text):
                ids[cells.index(text)] = ""
    numbers = [int(text) for text in ids if text.isdecimal() and len(text) < 19]
    if len(numbers) > 10 and 2 * (total := max(numbers)) == sum(numbers):
        ids = ["" if text == str(total) else text for text in ids]
    return ids


def _header_row(head: list[list[str]]) -> int:
    """Skip titles: the header names the ids, or is the first row as full as the table."""
    counts = [sum(map(bool, map(str.strip, row))) for row in head]
    width = Counter(map(len, reversed(head))).most_common(1)[0][0]
    wide = [row for row in range(len(head)) if len(head[row]) >= width - 1]
    with_ids = [
        row
        for row in wide[:12]
        if row + 1 < len(head)
        and 2 * counts[row] >= counts[row + 1]
        and any(ID_NAME.fullmatch(cell.strip()) for cell in head[row][:20])
    ]
    if with_ids:  # a row that groups the columns may stand above their names
        return max(with_ids, key=lambda row: counts[row] * (row <= with_ids[0] + 1))
    if len(head[0]) == width == 2 and not head[0][0]:  # an unnamed index and one column
        return 0
    fullest = max(counts[row] for row in wide)
    return next(row for row in wide if counts[row] > 0.6 * fullest or not fullest)


def _names(origin: Path, header: list[str], below: list[list[str]], delimiter: str) -> list[str]:
    names = [from_cell(" ".join(cell.split())) for cell in header]
    names = ["" if re.fullmatch(r"Unnamed: \d+(\.\d+)?", name) else name for name in names]
    if 2 * sum(bool(_FRACTION.fullmatch(name)) for name in names) >= len(names):
        raise DataError(
            f"{origin} starts with numbers. Give it a header row that names its columns."
        )
    is_longer = all(len(row) == len(names) + 1 for row in below)
    if delimiter != "," and is_longer and 2 * sum(bool(row[-1]) for row in below) > len(below):
        names.insert(0, "")  # R writes no header above its row names
    while len(names) > 1 and not names[-1]:
        names.pop()
    if len(names) == 1 and re.search("[,;]", names[0]):
        raise DataError(
            f"In {origin}, each row is one cell, such as '{names[0][:60]}'. Split it into columns "
            "(in Excel: Data, Text to Columns), and save it again."
        )
    return names


def _is_row(line: str, named: int, width: int, where: str) -> bool:
    """Judge a line that has more or fewer cells than the header has names."""
    cells = line.split(SEPARATOR)
    if len(cells) > named and not "".join(cells[max(named, width) :]).strip():
        return True
    is_undivided = named > 2 and any(line.count(other) == named - 1 for other in ",;\t")
    if _REMARK.match(line) or (len(cells) == 1 and not is_undivided):
        return False
    raise DataError(
        f"{where} has {counted(len(cells), 'cell')}, but its header has {named}. "
        "Give every row one cell for each column, with n/a where a value is missing."
    )


def _decimal(rows: list[list[str]], delimiter: str) -> str | None:
    columns = list(zip(*(row[:200] for row in rows if len(row) >= len(rows[0])), strict=False))
    if mark := decimal_mark(cell.strip() for row in rows for cell in row[:200]):
        return mark
    if delimiter == ";" or any(map(points_may_group, columns)):
        return ","
    return "." if delimiter == "," else None
