"""The tables that a consortium's conventions rewrite, and the edits that they share."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

from bidsfibe.features import FeatureParts
from bidsfibe.tables.cells import SEPARATOR, Sheet


@dataclass
class Export:
    features: list[Sheet]
    phenotypes: list[Sheet]
    is_ignored: Callable[[str], bool]
    where: Sequence[str]
    notes: list[str] = field(default_factory=list)

    def rating(self, sheet: Sheet, *names: str) -> list[str] | None:
        """Return the cells of a quality rating in lower case, unless it is absent or ignored."""
        column = find_column(sheet, *names)
        if column is None or self.is_ignored(sheet.names[column]):
            return None
        return [cell.lower() for cell in sheet.text(column)]


def find_column(sheet: Sheet, *names: str) -> int | None:
    """Return the first column with one of these names, which are in order of preference."""
    return next((column for name in names for column in sheet.find(name)), None)


def brain_measures(
    sheet: Sheet, describe: Callable[[str], FeatureParts | None]
) -> dict[int, FeatureParts]:
    return {column: parts for column, name in enumerate(sheet.names) if (parts := describe(name))}


def with_column(sheet: Sheet, name: str, cells: Sequence[str]) -> Sheet:
    """Put a column in front of the others, unless the table has one of that name."""
    if sheet.find(name):
        return sheet
    lines = [cell + SEPARATOR + line for cell, line in zip(cells, sheet.lines, strict=True)]
    return replace(sheet, names=[name, *sheet.names], lines=lines)


def with_rows(sheet: Sheet, kept: Sequence[bool]) -> Sheet:
    return replace(sheet, lines=list(compress(sheet.lines, kept)))


def with_blanks(sheet: Sheet, columns_by_row: Sequence[Collection[int]]) -> Sheet:
    lines = []
    for line, columns in zip(sheet.lines, columns_by_row, strict=True):
        if columns:
            cells = line.split(SEPARATOR)
            for column in columns:
                cells[column] = ""
            line = SEPARATOR.join(cells)
        lines.append(line)
    return replace(sheet, lines=lines)
