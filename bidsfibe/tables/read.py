"""Split a text table or a workbook into cells, judging by its content and not its extension."""

import csv
import logging
import re
import zipfile
import zlib
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from bidsfibe.errors import DataError, MissingInputError
from bidsfibe.files import decode
from bidsfibe.tables.cells import SEPARATOR, Sheet
from bidsfibe.tables.layout import find_table

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

logger = logging.getLogger(__name__)

MAX_BYTES = 2 * 10**9
MAX_UNPACKED = 10**9
MAX_ROWS = 10_000_000
MAX_COLUMNS = 200_000

_QUOTED = re.compile(r'"(?<![^\n\t,;| ]")(?:[^"]++|"")*+"')  # a whole cell, of any number of lines

# Scripts write formulas without their results, which would pass for empty cells.
_NO_RESULT = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")
_SHARED_TEXT = re.compile(rb't="s"[^<>]*><v>(\d{1,9})<')


def read_sheets(path: Path) -> list[Sheet]:
    """Return the table in a text file, or those in a workbook. There is at least one."""
    try:
        _refuse_past(path, path.stat().st_size, MAX_BYTES, "bytes")
        with path.open("rb") as file:
            is_workbook = file.read(4) == b"PK\x03\x04"
        if not is_workbook:
            return [find_table(path, *read_lines(path))]
        tabs = {name: lines for name, lines in _read_tabs(path).items() if any(lines)}
    except OSError as error:
        raise MissingInputError(f"Cannot read the table {path}: {error.strerror}.") from error
    sheets, errors = [], []
    for name, lines in tabs.items():
        try:
            sheets.append(find_table(path, lines, tab=name if len(tabs) > 1 else ""))
        except DataError as error:
            errors.append(error)
    if not sheets:
        raise errors[0] if errors else DataError(f"{path} has no rows below a header.")
    for fault in errors:
        logger.warning("A sheet was passed over. %s", fault)
    return sheets


def _refuse_past(path: Path, count: int, limit: int, things: str) -> None:
    if count > limit:
        raise DataError(f"{path} has {count:,} {things}; the limit for a table is {limit:,}.")


def read_lines(path: Path, head: int = 60) -> tuple[list[str], str]:
    """Return a line of cells for each line of the file, and the delimiter of its first `head`."""
    lines = _split(path, _decode(path, path.read_bytes()))
    first = _QUOTED.sub("x", "\n".join(islice(filter(str.strip, lines), head))).split("\n")
    delimiter = _delimiter(first)
    _refuse_past(path, max(_widths(first, delimiter), default=0), MAX_COLUMNS, "columns")
    try:
        _separate(lines, delimiter)
    except csv.Error as error:
        raise DataError(f"{path} has a quotation mark that is never closed ({error}).") from error
    return lines, delimiter


def _decode(path: Path, content: bytes) -> str:
    text = decode(content)
    if text is None or "\0" in text:
        raise DataError(
            f"{path} is not a text table in UTF-8, UTF-16 or Windows-1252, nor an xlsx workbook. "
            "Save it as CSV UTF-8 or xlsx."
        )
    return text


def _split(path: Path, text: str) -> list[str]:
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    _refuse_past(path, text.count("\n"), MAX_ROWS, "rows")
    return text.split("\n")


def _widths(lines: list[str], delimiter: str) -> Counter[int]:
    return Counter(
        len(line.split()) if delimiter == " " else line.count(delimiter) + 1 for line in lines
    )


def _delimiter(head: list[str]) -> str:
    """Choose the delimiter that cuts the most lines into the same number of cells."""

    def agreement(delimiter: str) -> int:
        return max((n for width, n in _widths(head, delimiter).items() if width > 1), default=0)

    # A few ragged rows must not hand a tab-separated table over to its decimal commas or spaces.
    odds = {"\t": 2.0, ";": 1.5, ",": 1.0, "|": 1.0, " ": 1.0}
    return max(odds, key=lambda delimiter: odds[delimiter] * agreement(delimiter))


def _separate(lines: list[str], delimiter: str) -> None:
    """Put separators between the cells, in place. A row of several lines leaves empty ones."""
    for start, line in enumerate(lines):
        if delimiter != " " and '"' not in line:
            lines[start] = line.replace(delimiter, SEPARATOR)
            continue
        # An export may quote every cell, and the csv module is slow on so many.
        if line[:1] == line[-1:] == '"' != line and delimiter != " ":
            cells = line[1:-1].replace(f'"{delimiter}"', SEPARATOR)
            if '"' not in cells:
                lines[start] = cells
                continue
        rest = (lines[number] for number in range(start, len(lines)))
        if delimiter == " ":
            rest = (line.replace("\t", " ").strip() for line in rest)
        rows = csv.reader(
            (f"{line}\n" for line in rest), delimiter=delimiter, skipinitialspace=True
        )
        row = next(rows)
        first, *more = SEPARATOR.join(row).split("\n")
        # A cell may hold a line break, but not a whole row.
        if any(part.count(delimiter) == len(row) - 1 > 0 for part in more):
            raise csv.Error(f"line {start + 1}")
        lines[start : start + rows.line_num] = [" ".join([first, *more])] + [""] * (
            rows.line_num - 1
        )


def _read_tabs(path: Path) -> dict[str, list[str]]:
    """Return the lines of cells of each visible sheet."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        _inspect(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            return {
                tab.name: _tab_lines(book.get_sheet_by_name(tab.name, load_merged_cells=True))
                for tab in book.sheets_metadata
                if tab.typ == SheetTypeEnum.WorkSheet and tab.visible == SheetVisibleEnum.Visible
            }
    except (
        CalamineError,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        RuntimeError,
    ) as error:
        raise DataError(
            f"{path} is not a readable xlsx workbook ({error}). Save it as xlsx or CSV."
        ) from error


def _inspect(path: Path) -> None:
    """Refuse what is too large once unpacked, or would be read as other than what Excel shows."""
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise zipfile.BadZipFile("it is an archive of another kind, such as ods")
        size = sum(member.file_size for member in archive.infolist())
        _refuse_past(path, size, MAX_UNPACKED, "bytes when unpacked")
        lengths, uses = list[int](), list[int]()
        for name in archive.namelist():
            xml = archive.read(name)
            if b"<!ENTITY" in xml:
                raise DataError(f"{path} declares XML entities, as no spreadsheet does.")
            _check_formulas(path, xml)
            uses += map(int, _SHARED_TEXT.findall(xml))
            if name.endswith("sharedStrings.xml"):
                lengths = [len(text) for text in xml.split(b"<si")[1:]]
    # A text is stored once, however many cells repeat it.
    size = sum(lengths[text] for text in uses if text < len(lengths))
    _refuse_past(path, size, MAX_UNPACKED, "bytes when unpacked")


def _check_formulas(path: Path, xml: bytes) -> None:
    for found in _NO_RESULT.finditer(xml):
        cell = xml[xml.rfind(b"<c", 0, found.start()) : found.start()]
        if b't="str"' not in cell:  # whose result is the empty text
            raise DataError(
                f"{path} has formulas without their results. Open it in Excel or LibreOffice, and "
                "save it again."
            )


def _tab_lines(tab: "CalamineSheet") -> list[str]:
    rows = tab.to_python(skip_empty_area=False)
    # A cell that is merged down a column holds for each of its rows.
    for (top, column), (bottom, _) in tab.merged_cell_ranges:
        for row in rows[top + 1 : bottom + 1] if column < len(rows and rows[0]) else ():
            row[column] = rows[top][column]
    return ["" if row.count("") == len(row) else SEPARATOR.join(map(_text, row)) for row in rows]


def _text(cell: object) -> str:
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else " ".join(str(cell).split())
