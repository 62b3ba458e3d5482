"""Find the header and the rows in a table, however it was saved."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from pathlib import Path

import numpy as np

from bidsfibe.arrays import Floats
from bidsfibe.errors import DataError, MissingInputError
from bidsfibe.files import from_cell
from bidsfibe.study.cells import MISSING, decimal_mark, fold
from bidsfibe.study.ids import ID_NAME

MAX_BYTES = 2 * 10**9
MAX_ROWS = 10_000_000
MAX_COLUMNS = 200_000
SEPARATOR = "\x1f"
"""Stands between the cells of a line, so that rows need no quotes and split fast."""

_HEAD = 60  # the lines that settle the delimiter, the header and the decimal mark
_BLOCK = 50_000  # cells
_PLAIN = re.compile(r" *[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf) *", re.A | re.I)


@dataclass(frozen=True, eq=False)
class Sheet:
    """A table whose cells stay text until somebody asks for them."""

    path: Path
    names: list[str]
    """May repeat, and is empty for an unnamed column."""
    lines: list[str]
    """One a row, each with at least as many cells as there are names."""
    decimal: str | None = "."
    """The decimal mark that the table uses, where its first rows tell."""

    def find(self, name: str) -> list[int]:
        """Return the columns of this name, or else of this name in another letter case."""
        columns = self._columns.get(fold(name), [])
        return [column for column in columns if self.names[column] == name] or columns

    def text(self, column: int) -> list[str]:
        return self.texts([column])[0]

    def texts(self, columns: Sequence[int]) -> list[list[str]]:
        """Return the cells of each of these columns, in one pass over the table."""
        if not columns:
            return []
        splits, pick = max(columns) + 1, itemgetter(*columns, 0)
        rows = [pick(line.split(SEPARATOR, splits)) for line in self.lines]
        return [[row[place].strip() for row in rows] for place in range(len(columns))]

    def numbers(self, columns: Sequence[int]) -> tuple[Floats, list[int]]:
        """Convert these columns. Those that hold more than plain numbers are also listed."""
        values = np.full((len(self.lines), len(columns)), np.nan)
        plain, gaps = dict(enumerate(columns)), set[str]()
        step = max(8, _BLOCK // len(self.names))
        for start in range(0, len(self.lines), step):
            block = self.lines[start : start + step]
            if self.decimal == ",":  # a dot may then group thousands, so it must not convert
                block = [line.replace(".", "x").replace(",", ".") for line in block]
            try:
                converted = _convert(block, [*plain.values()], gaps)
            except ValueError:
                _learn_exceptions(block, plain, gaps)
                converted = _convert(block, [*plain.values()], gaps)
            places = slice(None) if len(plain) == len(columns) else np.fromiter(plain, int)
            values[start : start + step, places] = converted
        irregular = [place for place in range(len(columns)) if place not in plain]
        values[:, irregular] = np.nan
        return values, [columns[place] for place in irregular]

    @cached_property
    def _columns(self) -> dict[str, list[int]]:
        columns: dict[str, list[int]] = {}
        for column, name in enumerate(self.names):
            if name:
                columns.setdefault(fold(name), []).append(column)
        return columns


def _convert(lines: list[str], columns: list[int], gaps: set[str]) -> Floats:
    if not columns:
        return np.empty((len(lines), 0))
    for gap in gaps:
        cell, nan = f"{SEPARATOR}{gap}{SEPARATOR}", f"{SEPARATOR}nan{SEPARATOR}"
        # Twice, since neighbouring gaps share a separator.
        fenced = (f"{SEPARATOR}{line}{SEPARATOR}" for line in lines)
        lines = [line.replace(cell, nan).replace(cell, nan)[1:-1] for line in fenced]
    return np.loadtxt(lines, delimiter=SEPARATOR, usecols=columns, comments=None, ndmin=2)


def _learn_exceptions(lines: list[str], plain: dict[int, int], gaps: set[str]) -> None:
    """Add the spellings of missing that occur to `gaps`, and take text columns out of `plain`."""
    rows = [line.split(SEPARATOR) for line in lines]
    for place, column in list(plain.items()):
        for cell in [row[column] for row in rows if not _PLAIN.fullmatch(row[column])]:
            if fold(cell) in MISSING and len(gaps) < 8:
                gaps.add(cell)
            elif cell not in gaps:
                del plain[place]
                break


def read_sheet(path: Path) -> Sheet:
    """Read delimited text, or the first sheet of a workbook that has a table in it."""
    try:
        _refuse_past(path, path.stat().st_size, MAX_BYTES, "bytes")
        content = path.read_bytes()
    except OSError as error:
        raise MissingInputError(f"Cannot read the table {path}: {error.strerror}.") from error
    if content.startswith(b"PK\x03\x04"):
        return _find_table(path, _workbook_lines(path, content), "\t")
    text = _decode(path, content)
    del content
    _refuse_past(path, text.count("\n"), MAX_ROWS, "rows")
    lines = text.split("\n")
    del text
    try:
        delimiter = _delimiter([line for line in lines[: 10 * _HEAD] if line.strip()][:_HEAD])
        lines = _separate(lines, delimiter)
    except csv.Error as error:
        raise DataError(f"{path} has a quotation mark that is never closed ({error}).") from error
    return _find_table(path, lines, delimiter)


def _refuse_past(path: Path, count: int, limit: int, things: str) -> None:
    if count > limit:
        raise DataError(f"{path} has {count:,} {things}; the limit for a table is {limit:,}.")


def _decode(path: Path, content: bytes) -> str:
    from charset_normalizer import from_bytes

    # Tables of numbers look like noise to the detector, so only the encodings are restricted.
    found = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    text = None if found is None else str(found)
    if text is None or "\0" in text:
        raise DataError(f"{path} is not a text table or an xlsx workbook. Save it as CSV or xlsx.")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _delimiter(head: list[str]) -> str:
    """Choose the delimiter that cuts the most lines into the same number of cells."""
    unquoted = [re.sub(r'"[^"]*"', "x", line) for line in head]

    def agreement(delimiter: str) -> int:
        cuts = Counter(
            len(line.split()) - 1 if delimiter == " " else line.count(delimiter)
            for line in unquoted
        )
        return max((lines for count, lines in cuts.items() if count), default=0)

    # A few ragged rows must not hand a tab-separated table over to its decimal commas or spaces.
    odds = {"\t": 2.0, ";": 1.5, ",": 1.0, "|": 1.0, " ": 1.0}
    return max(odds, key=lambda delimiter: odds[delimiter] * agreement(delimiter))


def _separate(lines: list[str], delimiter: str) -> list[str]:
    if delimiter == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    elif not any('"' in line for line in lines):
        return [line.replace(delimiter, SEPARATOR) for line in lines]
    rows = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    separated: list[str] = []
    for row in rows:
        line = SEPARATOR.join(row)
        # A cell may hold a line break, but not a whole row.
        if any(rest.count(delimiter) == len(row) - 1 > 0 for rest in line.split("\n")[1:]):
            raise csv.Error(f"line {len(separated) + 1}")
        separated += [line.replace("\n", " ")] + [""] * (rows.line_num - len(separated) - 1)
    return separated


def _workbook_lines(path: Path, content: bytes) -> list[str]:
    from openpyxl import load_workbook

    lines: list[str] = []
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        _refuse_past(path, unpacked, MAX_BYTES // 2, "bytes when unpacked")
        for sheet in load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # writers often state a wrong size
            lines = [
                SEPARATOR.join(
                    "" if cell is None else " ".join(str(cell).split()) for cell in row
                ).rstrip()
                for row in sheet.iter_rows(values_only=True)
            ]
            if sum(SEPARATOR in line.strip() for line in lines) > 1:
                break
    except DataError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise DataError(f"{path} is not a readable xlsx workbook ({error}).") from error
    width = max((line.count(SEPARATOR) for line in lines), default=0)
    _refuse_past(path, width * sum(map(bool, lines)), MAX_BYTES // 20, "cells")
    return [line and line + SEPARATOR * (width - line.count(SEPARATOR)) for line in lines]


def _find_table(path: Path, lines: list[str], delimiter: str) -> Sheet:
    filled = [number for number, line in enumerate(lines) if line.strip()]
    if len(filled) < 2:
        raise DataError(f"{path} has no rows below a header.")
    _refuse_past(path, lines[filled[0]].count(SEPARATOR), MAX_COLUMNS, "columns")
    head = [lines[number].split(SEPARATOR) for number in filled[:_HEAD]]
    start = _header_row(head)
    names = [_column_name(cell) for cell in head[start]]
    _refuse_past(path, len(names), MAX_COLUMNS, "columns")
    if 2 * sum(bool(re.fullmatch(r"-?\d+[.,]\d+", name)) for name in names) >= len(names):
        raise DataError(f"{path} starts with numbers. Give it a header row that names its columns.")
    below = head[start + 1 :]
    is_longer = all(len(row) == len(names) + 1 for row in below)
    if delimiter != "," and is_longer and 2 * sum(bool(row[-1]) for row in below) > len(below):
        names.insert(0, "")  # R writes no header above its row names
    while len(names) > 1 and not names[-1]:
        names.pop()

    header, width, rows = lines[filled[start]], len(head[start]), []
    for number in filled[start + 1 :]:
        line = lines[number]
        cells = line.count(SEPARATOR) + 1
        is_remark = cells != len(names) and (cells == 1 or line.startswith("#"))
        if is_remark or line == header:
            continue
        beyond = cells - max(width, len(names))
        if cells < len(names) or (beyond > 0 and "".join(line.split(SEPARATOR)[-beyond:]).strip()):
            raise DataError(
                f"Line {number + 1} of {path} has {cells} cells, but its header has {len(names)}. "
                "Give every row one cell for each column, with n/a where a value is missing."
            )
        rows.append(line)
    if not rows:
        raise DataError(f"{path} has no rows below its header.")
    decimal = decimal_mark(cell for row in below for cell in row[:200])
    return Sheet(path, names, rows, decimal or {";": ",", ",": "."}.get(delimiter))


def _header_row(head: list[list[str]]) -> int:
    """Pass over titles: the header is the first row that is about as full as the table."""
    counts = [sum(map(bool, map(str.strip, row))) for row in head]
    width = Counter(map(len, reversed(head))).most_common(1)[0][0]
    wide = [row for row in range(len(head)) if len(head[row]) >= width - 1]
    full = [row for row in wide if counts[row] > 0.6 * max(counts[other] for other in wide)]
    for row in wide[:12]:
        above_data = row + 1 < len(head) and 2 * counts[row] >= counts[row + 1]
        if above_data and any(ID_NAME.fullmatch(cell.strip()) for cell in head[row][:20]):
            return row
    return full[0]


def _column_name(cell: str) -> str:
    name = from_cell(" ".join(cell.replace("\ufeff", "").split()))
    return "" if re.fullmatch(r"Unnamed: \d+(\.\d+)?", name) else name
