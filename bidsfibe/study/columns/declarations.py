"""What --columns, a sidecar or a consortium declares of a column, and what is left in doubt."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from difflib import get_close_matches
from fnmatch import translate
from pathlib import Path
from typing import Any

from bidsfibe.errors import DataError, MissingInputError, UsageError, did_you_mean
from bidsfibe.features import NOT_APPLICABLE, Feature
from bidsfibe.files import from_cell, read_json
from bidsfibe.phrases import counted, quoted
from bidsfibe.settings import Settings
from bidsfibe.study.consortia.columns import usual_codes
from bidsfibe.tables.cells import SEPARATOR, Sheet, fold, is_missing, means_no_answer, unit_spelling
from bidsfibe.tables.read import read_lines

logger = logging.getLogger(__name__)

HEADER = ("column", "role", "type", "missing", "unit", "name", "label")
UNSETTLED = "?"
"""Marks a cell of columns.tsv that is in doubt. It declares nothing."""
NONE = "none"

_CHOICES = {
    "role": ("id", "session", "family", "feature", "covariate", "ignore"),
    "type": ("number", "category"),
}
_FEW_COLUMNS = 3
FORMAT_VERSION = 1
_OUR_KEY = "bidsfibe"  # in the sidecar of a saved study table


@dataclass(frozen=True)
class Declaration:
    role: str | None = None
    type: str | None = None
    missing: tuple[str, ...] = ()
    """As --columns gives them. With `none` among them, the built-in rules find no others."""
    unit: str | None = None
    name: str | None = None
    label: str | None = None
    """What to call the column in sentences and figures."""
    levels: Mapping[str, str] = field(default_factory=dict)
    """The sidecar's description of each value."""
    usual_codes: tuple[float, ...] = ()
    """What the column's consortium writes for a missing value."""

    @property
    def codes(self) -> list[str]:
        """The values that are declared to mean missing."""
        if self.missing:
            return [code for code in self.missing if code != NONE]
        return [code for code, meaning in self.levels.items() if means_no_answer(meaning)]


UNDECLARED = Declaration()


class Declarations:
    """The rows of --columns, with --id-column and --session-column, over the sidecars."""

    def __init__(self, settings: Settings) -> None:
        self._path = settings.columns
        self._rows = _read_rows(self._path) if self._path else []
        self._options = {"id": settings.id_column, "session": settings.session_column}
        self._by_name: dict[str, list[dict[str, Any]]] = {}
        for column, cells in self._rows:
            self._by_name.setdefault(fold(column), []).append(cells)
        self._globs = [(_glob(column), cells) for column, cells in self._rows if _is_glob(column)]
        self._sidecars: dict[Path, dict[str, dict[str, Any]]] = {}

    def of(self, name: str, sheet: Sheet | None = None) -> Declaration:
        """Return all that is declared. A name outranks a glob, and a later row an earlier one."""
        cells = self._sidecar(sheet).get(fold(name), {}) if sheet else {}
        if self._rows:
            names = _spellings(name, sheet)
            rows = [row for glob, row in self._globs if glob.match(names[0])]
            for row in rows + [row for one in names for row in self._by_name.get(one, ())]:
                cells = cells | row
        if sheet and "missing" not in cells and (codes := usual_codes(name, sheet)):
            cells = cells | {"usual_codes": codes}
        return Declaration(**cells) if cells else UNDECLARED

    @property
    def has_labels(self) -> bool:
        return any("label" in cells for _, cells in self._rows)

    def with_role(self, role: str, sheet: Sheet) -> list[int]:
        """Return the column that the role's own option names, or else those of --columns."""
        if (name := self._options.get(role)) and (columns := sheet.find(name)):
            return columns[:1]
        if all(cells.get("role") != role for _, cells in self._rows):
            return []
        return [at for at, name in enumerate(sheet.names) if self.of(name, sheet).role == role]

    def check_options(self, sheets: Collection[Sheet]) -> None:
        for role, name in self._options.items():
            if name and sheets and not any(sheet.find(name) for sheet in sheets):
                hint = did_you_mean(name, _some_names(sheets))
                raise UsageError(f"--{role}-column: no table has a column '{name}'.{hint}")

    def check_rows(self, sheets: Collection[Sheet], extracted: Iterable[str]) -> None:
        """Refuse a row that matches no column, since a misspelt one would have no effect."""
        if not self._rows:
            return
        names = set(map(fold, extracted))
        names.update(
            one for sheet in sheets for name in sheet.names for one in _spellings(name, sheet)
        )
        for column, _ in self._rows:
            if fold(column) not in names and not any(map(_glob(column).match, names)):
                hint = did_you_mean(column, _some_names(sheets))
                raise UsageError(f"{self._path}: no table has a column '{column}'.{hint}")

    def _sidecar(self, sheet: Sheet) -> dict[str, dict[str, Any]]:
        if sheet.path not in self._sidecars:
            self._sidecars[sheet.path] = read_descriptions(sheet.path)
        return self._sidecars[sheet.path]


def _spellings(name: str, sheet: Sheet | None) -> list[str]:
    """Return a column's name alone, as ``FILE:name`` and as ``SHEET:name``."""
    tables = filter(None, (sheet.path.stem, sheet.tab)) if sheet else ()
    return [fold(name), *(fold(f"{table}:{name}") for table in tables)]


def _is_glob(column: str) -> bool:
    return not set("*?[").isdisjoint(column)


def _glob(column: str) -> re.Pattern[str]:
    return re.compile(translate(fold(column)))


def _some_names(sheets: Iterable[Sheet]) -> list[str]:
    return [name for sheet in sheets for name in sheet.names[:1000]]


def _read_rows(path: Path) -> list[tuple[str, dict[str, Any]]]:
    """Return each row's column, and the cells that declare something about it."""
    try:
        lines, _ = read_lines(path, head=1)  # the semicolons between codes are no delimiter
    except OSError as error:
        raise MissingInputError(f"Cannot read --columns {path}: {error.strerror}.") from error
    filled = [
        (number, [from_cell(cell.strip()) for cell in line.rstrip().split(SEPARATOR)])
        for number, line in enumerate(lines, 1)
        if line.strip()
    ]
    header = [fold(name) for name in filled[0][1]] if filled else []
    # Other columns may hold the user's remarks, but a misspelt field would declare nothing.
    is_misspelt = any(get_close_matches(name, HEADER, cutoff=0.7) for name in {*header} - {*HEADER})
    if "column" not in header or is_misspelt:
        raise UsageError(
            f"The first line of {path} must be a header: column, and any of "
            f"{', '.join(HEADER[1:])}. --check writes such a file."
        )
    return [_row(header, cells, f"Line {number} of {path}") for number, cells in filled[1:]]


def _row(header: list[str], row: list[str], where: str) -> tuple[str, dict[str, Any]]:
    cells: dict[str, Any] = {
        field: cell for field, cell in zip(header, row, strict=False) if field in HEADER
    }
    if len(row) > len(header):
        raise UsageError(f"{where} has more cells than the header. Join missing codes with ';'.")
    if not (column := " ".join(cells.pop("column", "").split())):
        raise UsageError(f"{where} names no column.")
    cells = {key: cell for key, cell in cells.items() if fold(cell) not in ("", "n/a", UNSETTLED)}
    for key in cells.keys() & _CHOICES:
        cells[key] = fold(cells[key])
        if cells[key] not in _CHOICES[key]:
            raise UsageError(
                f"{where}: '{cells[key]}' is no {key}. Write one of {', '.join(_CHOICES[key])}."
            )
    if "missing" in cells:
        cells["missing"] = tuple(filter(None, map(fold, cells["missing"].split(";"))))
        if any(re.search(r"\d(, ?-| -?|, |,\d\d)[\d.]*\d?", code) for code in cells["missing"]):
            raise UsageError(f"{where}: join missing codes with ';', as in -1;999.")
    if "label" in cells:
        cells["label"] = " ".join(cells["label"].split())
    if "unit" in cells:
        cells["unit"] = unit_spelling(cells["unit"])
    return column, cells


def features_sidecar(features: Iterable[Feature]) -> dict[str, Any]:
    """Give the sidecar with which a saved study table is read back as it was."""
    return {_OUR_KEY: {"FormatVersion": FORMAT_VERSION, "Features": list(map(asdict, features))}}


def read_features(table: Path) -> dict[str, Feature]:
    if (saved := _read_sidecar(table).get(_OUR_KEY)) is None:
        return {}
    try:
        if saved["FormatVersion"] > FORMAT_VERSION:
            raise DataError(f"{table} was written by a later bidsfibe. Upgrade to read it.")
        if not all(isinstance(part, str) for entry in saved["Features"] for part in entry.values()):
            raise TypeError
        return {entry["name"]: Feature(**entry) for entry in saved["Features"]}
    except (AttributeError, KeyError, TypeError) as error:
        sidecar = table.with_suffix(".json")
        raise DataError(f"{sidecar} is not as bidsfibe wrote it. Restore or delete it.") from error


def read_descriptions(table: Path) -> dict[str, dict[str, Any]]:
    """Map each column, by its folded name, to its `unit` and `levels`, where BIDS gives them."""
    columns: dict[str, dict[str, Any]] = {}
    for column, entry in _read_sidecar(table).items():
        if not isinstance(entry, dict):
            continue
        found = columns[fold(column)] = {}
        if isinstance(unit := entry.get("Units"), str) and not is_missing(unit):
            found["unit"] = unit_spelling(unit)
        if isinstance(levels := entry.get("Levels"), dict):
            found["levels"] = {
                level: str(meaning.get("Description", "") if isinstance(meaning, dict) else meaning)
                for level, meaning in levels.items()
            }
    return columns


def _read_sidecar(table: Path) -> dict[str, Any]:
    path = table.with_suffix(".json")
    if path == table or not path.is_file():
        return {}
    try:
        content = read_json(path)
    except (OSError, ValueError, RecursionError) as error:
        logger.warning("%s is not valid JSON and was passed over: %s", path, error)
        return {}
    return content if isinstance(content, dict) else {}


@dataclass(frozen=True)
class Doubt:
    column: str
    question: str
    """What was seen, and what to write if `proposal` is wrong."""
    field: str
    proposal: str
    """The likelier value for that field of columns.tsv."""


class UnsettledError(DataError):
    """A column that the run uses can be read in two ways."""


def raise_doubts(doubts: Iterable[Doubt], columns: Collection[str] = ()) -> None:
    """Stop with all the doubts, if there are any, and a --columns file that settles them.

    Given all the study's `columns`, a glob stands for many that are settled alike.
    """
    if not (doubts := list(dict.fromkeys(doubts))):
        return
    rows: dict[str, dict[str, str]] = {}
    for doubt in doubts:
        row = rows.setdefault(doubt.column, {})
        # Tables that are stacked may each have codes of their own.
        earlier = row.get(doubt.field, doubt.proposal).split(";")
        row[doubt.field] = ";".join(dict.fromkeys([*earlier, *doubt.proposal.split(";")]))
    fields = [field for field in HEADER if any(field in row for row in rows.values())]
    lines = [["column", *fields]]
    alike: dict[tuple[str, ...], list[str]] = {}
    for name, row in rows.items():
        alike.setdefault(tuple(row.get(f, NOT_APPLICABLE) for f in fields), []).append(name)
    lines += [[one, *cells] for cells, names in alike.items() for one in _globbed(names, columns)]
    raise UnsettledError(
        f"{counted(len(rows), 'column')} can be read in two ways, which would change the result.\n"
        + "".join(f"- {question}\n" for question in _questions(doubts))
        + "Save these lines as a file, correct any that is wrong, and add --columns FILE:\n\n"
        + "\n".join("\t".join(map(_quoted_if_needed, line)) for line in lines)
    )


def _questions(doubts: list[Doubt]) -> Iterator[str]:
    """Ask once about the many columns that have one cause."""
    by_answer: dict[tuple[str, str], list[Doubt]] = {}
    for doubt in doubts:
        by_answer.setdefault((doubt.field, doubt.proposal), []).append(doubt)
    for first, *others in by_answer.values():
        if len(others) < _FEW_COLUMNS:
            yield from (one.question for one in (first, *others))
        else:
            names = quoted([one.column for one in others], _FEW_COLUMNS)
            yield f"{first.question} The same goes for {names}."


def _globbed(names: list[str], columns: Collection[str]) -> list[str]:
    """Replace names by globs on their first or last word, where those match no other column."""
    if len(names) <= _FEW_COLUMNS or not columns:
        return names
    others = set(map(fold, columns)).difference(map(fold, names))
    globs: list[str] = []
    for word, shape in ((r"^[^\W\d_]+[_. -]?", "{}*"), (r"[_. -][^\W\d_]+$", "*{}")):
        words = Counter(found[0] for name in names if (found := re.search(word, name)))
        for glob in (shape.format(one) for one, count in words.items() if count > _FEW_COLUMNS):
            if not any(map((pattern := _glob(glob)).match, others)):
                globs.append(glob)
                names = [name for name in names if not pattern.match(fold(name))]
    return [*globs, *names]


def _quoted_if_needed(cell: str) -> str:
    """A terminal turns tabs into spaces, so a name with a space needs quotation marks."""
    return '"' + cell.replace('"', '""') + '"' if set(' "').intersection(cell) else cell
