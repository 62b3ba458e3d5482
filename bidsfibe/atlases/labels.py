"""Read label tables: BIDS TSV, FreeSurfer LUT, FSL XML, AAL's forms, or a plain list of names."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from bidsfibe.errors import DataError, MissingInputError
from bidsfibe.features import NOT_APPLICABLE
from bidsfibe.tables.cells import SEPARATOR, is_missing
from bidsfibe.tables.read import read_lines

MAX_TABLE_BYTES = 10 * 2**20

# Headers, in order of preference.
_INDEX_COLUMNS = ("index", "id", "roiid", "labelid", "value", "number", "no", "label")
_NAME_COLUMNS = ("name", "roiname", "labelname", "regionname", "structname", "region", "label")
_SIDE_COLUMNS = ("hemisphere", "hemi")
_SIDES = {"left": "L", "lh": "L", "right": "R", "rh": "R"}
_BACKGROUND = re.compile(r"background|unclassified|unlabell?ed|none|clear label|\?+", re.I)
_INDEX = re.compile(r"[0-9]{1,9}([.,]0+)?")
_NUMBER = re.compile(r"[-+0-9.,]*")

_Row = tuple[int, str, str]  # index, name, hemisphere as written


class AtlasRegion(NamedTuple):
    name: str
    hemisphere: str  # "L", "R" or "n/a"


class LabelTable(NamedTuple):
    regions: dict[int, AtlasRegion]  # by voxel value, without the background
    # Whether the table itself pins each name to a voxel value. A plain list does not, nor a table
    # that gives 0 to a region: such tables are trusted only if they fit the image exactly.
    numbered: bool


def read_label_table(path: Path) -> LabelTable:
    if not path.is_file():
        raise MissingInputError(f"There is no label table {path}.")
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise DataError(f"{path} is larger than {MAX_TABLE_BYTES >> 20} MB, so no label table.")
    if path.suffix.lower() == ".xml":
        return _table(_fsl_rows(path), path, numbered=True)
    cells = _cells(path)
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


def _fsl_rows(path: Path) -> list[_Row]:
    from defusedxml import ElementTree

    try:
        root = ElementTree.fromstring(path.read_bytes())
        # A probabilistic atlas numbers its volumes from 0, and its summary image from 1.
        offset = root.findtext("header/type", "").strip().lower().startswith("prob")
        return [  # AAL has child elements where FSL has an attribute and text
            (
                int(label.findtext("index") or label.get("index", "")) + offset,
                label.findtext("name") or label.text or "",
                "",
            )
            for label in root.iterfind("data/label")
        ]
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise DataError(f"{path} is not an FSL or AAL atlas description: {error}") from error


def _cells(path: Path) -> list[list[str]]:
    """Return the cells of a delimited table or a LUT, or one cell for each line of a list."""
    separated, delimiter = read_lines(path)
    rows = [[cell.strip(" \t\x1a") for cell in line.split(SEPARATOR)] for line in separated]
    rows = [row for row in rows if any(row) and not row[0].startswith("#")]
    # FreeSurfer's LUT mixes tabs and spaces, and names may hold commas.
    if delimiter != " " and not any(re.match(r"[0-9]+ +\S", row[0]) for row in rows):
        return rows
    lines = [(", " if delimiter == "," else " ").join(row).strip() for row in rows]
    # AAL's tables have a name of one word between two codes. In "1 Area 1" the name has two.
    words = [line.split() for line in lines]
    if _has_aal_columns(words):
        return words
    if 2 * sum(bool(_INDEX.fullmatch(line.partition(" ")[0])) for line in lines) > len(lines):
        return [_spaced_cells(line) for line in lines]
    return [[line] for line in lines]


def _has_aal_columns(rows: list[list[str]]) -> bool:
    """Test for a code, a name that no other row has, and a number."""
    names = {row[1] for row in rows if len(row) == 3 and _INDEX.fullmatch(row[2])}
    return len(names) == len(rows) > 1 and not any(map(_NUMBER.fullmatch, names))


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
    if _has_aal_columns(cells):  # an abbreviation comes first, and the index last
        cells = [row if _INDEX.fullmatch(row[0]) else row[::-1] for row in cells]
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
    first = 0 if names and _is_background(names[0]) else 1
    return [(index, name, "") for index, name in enumerate(names, first)]


def _is_background(name: str) -> bool:
    return is_missing(name) or bool(_BACKGROUND.fullmatch(name))


def _index(cell: str, path: Path) -> int:
    if not _INDEX.fullmatch(cell):
        raise DataError(f"{path}: the label '{cell[:40]}' is not a whole number of 0 or more.")
    return int(re.split(r"[.,]", cell)[0])


def _table(rows: list[_Row], path: Path, numbered: bool) -> LabelTable:
    regions: dict[int, AtlasRegion] = {}
    for index, written, side in rows:
        name = " ".join(written.replace("\0", "").split())
        if index == 0:
            numbered &= _is_background(name)
            continue
        if not name:
            raise DataError(f"{path}: label {index} has no name.")
        stated = hemisphere_of(side)
        region = AtlasRegion(name, hemisphere_of(name) if stated == NOT_APPLICABLE else stated)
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
