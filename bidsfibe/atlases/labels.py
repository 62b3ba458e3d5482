"""Read label tables: BIDS TSV, FreeSurfer LUT, FSL XML, or a plain list of names."""

import csv
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from bidsfibe.errors import DataError, MissingInputError
from bidsfibe.features import NOT_APPLICABLE
from bidsfibe.files import decode

MAX_TABLE_BYTES = 10 * 2**20

# Headers, in order of preference.
_INDEX_COLUMNS = ("index", "id", "roiid", "labelid", "value", "number", "no", "label")
_NAME_COLUMNS = ("name", "roiname", "labelname", "regionname", "structname", "region", "label")
_SIDE_COLUMNS = ("hemisphere", "hemi")
_SIDES = {"left": "L", "lh": "L", "right": "R", "rh": "R"}
_BACKGROUND = re.compile(
    r"background|unknown|unclassified|unlabell?ed|none|clear label|\?+|n/a", re.IGNORECASE
)
_INDEX = re.compile(r"[0-9]{1,9}([.,]0+)?")
_NUMBER = re.compile(r"[-+0-9.,]*")


class Region(NamedTuple):
    name: str
    hemisphere: str  # "L", "R" or "n/a"


class LabelTable(NamedTuple):
    regions: dict[int, Region]  # by voxel value, without the background
    # Whether the table itself pins each name to a voxel value. A plain list does not, nor a table
    # that gives 0 to a region: such tables are trusted only if they fit the image exactly.
    numbered: bool


_Row = tuple[int, str, str]  # index, name, hemisphere as written


def read_label_table(path: Path) -> LabelTable:
    content = _read(path)
    if path.suffix.lower() == ".xml":
        return _table(_fsl_rows(content, path), path, numbered=True)
    lines = _lines(content, path)
    cells = _cells(lines, path)
    if (headed := _headed_rows(cells, path)) is not None:
        return _table(headed, path, numbered=True)
    rows = _numbered_rows(cells, path)
    return _table(rows or _listed_rows(cells, path), path, numbered=bool(rows))


def hemisphere_of(name: str) -> str:
    """Read the side from a name. A word wins over a letter: in HIP-head-l-rh, l is lateral."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    letters = re.split(r"[\W_]+", name)
    for sides in (
        {_SIDES[word.lower()] for word in words if word.lower() in _SIDES},
        {"L", "R"} & {*letters},
        {"L", "R"} & {letters[0].upper(), letters[-1].upper()},
    ):
        if sides:
            return sides.pop() if len(sides) == 1 else NOT_APPLICABLE
    return NOT_APPLICABLE


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_TABLE_BYTES + 1)
    except OSError as error:
        raise MissingInputError(f"Cannot read the label table {path}: {error}") from error
    if len(content) > MAX_TABLE_BYTES:
        raise DataError(f"{path} is larger than {MAX_TABLE_BYTES >> 20} MB, so no label table.")
    return content


def _fsl_rows(content: bytes, path: Path) -> list[_Row]:
    from defusedxml import ElementTree

    try:
        root = ElementTree.fromstring(content)
        # A probabilistic atlas numbers its volumes from 0, and its summary image from 1.
        offset = root.findtext("header/type", "").strip().lower().startswith("prob")
        return [
            (int(label.get("index", "")) + offset, label.text or "", "")
            for label in root.iterfind("data/label")
        ]
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise DataError(f"{path} is not an FSL atlas description: {error}") from error


def _lines(content: bytes, path: Path) -> list[str]:
    text = decode(content)
    if text is None:
        raise DataError(f"{path} is not text. Save the label table as TSV.")
    lines = (line for line in text.splitlines() if line.strip(' \t,;"\x1a'))
    return [line for line in lines if not line.lstrip(' "').startswith("#")]


def _cells(lines: list[str], path: Path) -> list[list[str]]:
    """Split on the delimiter that most lines have, else on spaces if lines start with a number."""
    for delimiter in "\t;,":
        if 2 * sum(delimiter in line for line in lines) > len(lines):
            try:
                rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=False)
                cells = [[cell.strip() for cell in row] for row in rows]
            except csv.Error as error:
                raise DataError(f"Cannot read the label table {path}: {error}") from error
            if len(cells) < len(lines):
                raise DataError(f"{path} has a quotation mark that is not closed on its line.")
            # FreeSurfer's LUT mixes tabs and spaces, and names may hold commas.
            if not any(re.match(r"[0-9]+ +\S", row[0]) for row in cells):
                return cells
    numbered = sum(bool(_INDEX.fullmatch(line.split()[0])) for line in lines if line.split())
    if 2 * numbered > len(lines):
        return [_spaced_cells(line) for line in lines]
    return [[line.strip().strip('"')] for line in lines]


def _spaced_cells(line: str) -> list[str]:
    """Split "17 Left Hippocampus 220 216 20 0" into its number and name, without the colour."""
    first, *words = line.split() or [""]
    if not _INDEX.fullmatch(first):
        return [first, *words]
    for count in (4, 3):
        if len(words) > count and all(map(_NUMBER.fullmatch, words[-count:])):
            return [first, " ".join(words[:-count])]
    if len(words) > 3 and all(map(_NUMBER.fullmatch, words[:3])):  # FSLeyes puts the colour first
        words = words[3:]
    return [first, " ".join(words).strip('"')]


def _headed_rows(cells: list[list[str]], path: Path) -> list[_Row] | None:
    for start, row in enumerate(cells[:10]):  # a title may stand above the header
        header = [re.sub(r"[\W_]", "", cell).lower() for cell in row]
        name = _column(header, _NAME_COLUMNS)
        index = _column([h if i != name else "" for i, h in enumerate(header)], _INDEX_COLUMNS)
        if name is not None and index is not None:
            side = _column(header, _SIDE_COLUMNS)
            padded = [row + [""] * len(header) for row in cells[start + 1 :]]
            return [
                (_index(row[index], path), row[name], "" if side is None else row[side])
                for row in padded
            ]
    return None


def _column(header: list[str], names: tuple[str, ...]) -> int | None:
    return next((header.index(name) for name in names if name in header), None)


def _numbered_rows(cells: list[list[str]], path: Path) -> list[_Row]:
    numbered = [bool(_INDEX.fullmatch(row[0])) for row in cells]
    if not any(numbered):
        return []
    return [
        (_index(row[0], path), next((c for c in row[1:] if not _NUMBER.fullmatch(c)), ""), "")
        for row in cells[numbered.index(True) :]
    ]


def _listed_rows(cells: list[list[str]], path: Path) -> list[_Row]:
    names = [", ".join(filter(None, row)) for row in cells]
    if names and names[0].lower() in _NAME_COLUMNS:
        names = names[1:]
    if any(len(row) > 1 and any(map(_INDEX.fullmatch, row)) for row in cells):
        raise DataError(f"{path}: cannot tell which column is which. Head them index and name.")
    first = 0 if names and _BACKGROUND.fullmatch(names[0]) else 1
    return [(index, name, "") for index, name in enumerate(names, first)]


def _index(cell: str, path: Path) -> int:
    if not _INDEX.fullmatch(cell):
        raise DataError(f"{path}: the label '{cell[:40]}' is not a whole number of 0 or more.")
    return int(re.split(r"[.,]", cell)[0])


def _table(rows: list[_Row], path: Path, numbered: bool) -> LabelTable:
    regions: dict[int, Region] = {}
    for index, written, side in rows:
        name = " ".join(written.replace("\0", "").split())
        if index == 0:
            numbered &= not name or bool(_BACKGROUND.fullmatch(name))
            continue
        if not name:
            raise DataError(f"{path}: label {index} has no name.")
        stated = hemisphere_of(side)
        region = Region(name, hemisphere_of(name) if stated == NOT_APPLICABLE else stated)
        if regions.setdefault(index, region) != region:
            raise DataError(f"{path}: label {index} is both '{regions[index].name}' and '{name}'.")
    if not regions:
        raise DataError(f"{path} names no regions. It needs the columns index and name.")
    counts = Counter(regions.values())
    distinct = {
        index: region._replace(name=f"{region.name}-{index}") if counts[region] > 1 else region
        for index, region in sorted(regions.items())
    }
    return LabelTable(distinct, numbered)
