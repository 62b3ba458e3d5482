"""Convert whole columns of plain numbers at once. Other columns are left to be read by the cell."""

import csv
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import filterfalse

import msgspec
import numpy as np
import pandas as pd

from bidsfibe.arrays import Floats
from bidsfibe.tables.cells import SEPARATOR, Sheet, is_missing

_BLOCK = 100_000  # cells; blocks grow while pandas, which has a cost for each column, reads them
_LARGEST_BLOCK = 2_000_000
_PLAIN = re.compile(r" *[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|inf) *", re.A | re.I)
_THOUSANDS = re.compile(r",(?<=\d,)(?=\d{3}(?:,\d{3})*\.\d)")
_FLOATS = msgspec.json.Decoder(list[float])
_SWAP_MARKS = str.maketrans(",.", ".,")


def plain_numbers(sheet: Sheet, columns: Sequence[int]) -> tuple[Floats, list[int]]:
    """Convert these columns, given in order. Also list those that hold more than numbers."""
    values = np.empty((len(sheet.lines), len(columns)), order="F")
    plain, gaps = dict(enumerate(columns)), {"", "n/a", "NA"}
    start, cells = 0, _BLOCK
    while plain and start < len(sheet.lines):
        end = start + max(8, cells // len(sheet.names))
        block = _with_points(sheet.lines[start:end], sheet.decimal)
        try:
            converted = _convert_complete(block, len(sheet.names), [*plain.values()])
        except ValueError:
            converted = _convert_with_gaps(block, len(sheet.names), plain, gaps)
            cells = min(8 * cells, _LARGEST_BLOCK)
        places = slice(None) if len(plain) == len(columns) else np.fromiter(plain, int)
        values[start:end, places] = converted
        start = end
    irregular = [place for place in range(len(columns)) if place not in plain]
    values[:, irregular] = np.nan
    return values, [columns[place] for place in irregular]


def _with_points(lines: list[str], decimal: str | None) -> list[str]:
    """Write 1.234,5 and 1,234.5 as 1234.5. A separator that may be either stays a comma."""
    if decimal == ",":
        lines = [line.translate(_SWAP_MARKS) for line in lines]
    return [_THOUSANDS.sub("", line) if "," in line else line for line in lines]


def _convert_complete(lines: list[str], width: int, columns: list[int]) -> Floats:
    """Without gaps, NumPy is several times quicker than pandas, and a JSON parser quicker still."""
    if columns[0] + len(columns) == width and not any("," in line for line in lines):
        cells = (line.split(SEPARATOR, columns[0])[-1].replace(SEPARATOR, ",") for line in lines)
        with suppress(msgspec.DecodeError):  # JSON has no .5, +5 or inf.
            rows = [_FLOATS.decode(f"[{row}]") for row in cells]
            return np.array([np.fromiter(row, float, len(columns)) for row in rows])
    return np.loadtxt(lines, delimiter=SEPARATOR, usecols=columns, comments=None, ndmin=2)


def _convert_with_gaps(
    lines: list[str], width: int, plain: dict[int, int], gaps: set[str]
) -> Floats:
    """Add the spellings of missing that occur to `gaps`, and take text columns out of `plain`."""
    content = "\n".join(lines).encode()
    while plain:
        table = pd.read_csv(
            io.BytesIO(content),
            sep=SEPARATOR,
            names=range(width),
            usecols=[*plain.values()],
            index_col=False,
            quoting=csv.QUOTE_NONE,
            na_values=[*gaps],
            keep_default_na=False,
            skip_blank_lines=False,
            low_memory=False,
        )
        others = {column for column, dtype in table.dtypes.items() if dtype.kind not in "iuf"}
        found = set[str]()
        for place, column in list(plain.items()):
            if column in others:
                words = set(
                    filterfalse(_PLAIN.fullmatch, map(str, table[column].dropna().unique()))
                )
                if words - gaps and all(map(is_missing, words)):
                    found |= words
                else:
                    del plain[place]
        if not found:
            return (table[[*plain.values()]] if others else table).to_numpy(float)
        gaps |= found
    return np.empty((len(lines), 0))
