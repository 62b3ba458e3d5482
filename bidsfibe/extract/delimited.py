"""Read the text tables that pipelines write, and refuse those that are not whole."""

import csv
import io
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from bidsfibe.bids_names import participant_label
from bidsfibe.errors import DataError
from bidsfibe.extract.contract import check_size, cut_short
from bidsfibe.files import is_pointer, not_fetched
from bidsfibe.tables.cells import is_missing

MAX_MEGABYTES = 100
AS_WRITTEN = "Use the file as its pipeline wrote it, or give an edited one to --features-table."


def check_text(path: Path, max_megabytes: int = MAX_MEGABYTES, ended: bool = True) -> None:
    """Refuse a file that ends within a line or holds zero bytes, as a failed copy does."""
    check_size(path, max_megabytes)
    if is_pointer(path):
        raise not_fetched(path)
    with path.open("rb") as stream:
        for block in iter(lambda: stream.read(2**20), b""):
            if b"\0" in block:
                raise not_text(path)
    if ended and not block.endswith((b"\n", b"\r")):
        raise DataError(
            f"{path} ends in the middle of a line, so it may be cut short. Copy it again or, if "
            "it is whole, end its last line."
        )


def not_text(path: Path) -> DataError:
    return DataError(f"{path} is damaged, or is not UTF-8 text. {AS_WRITTEN}")


def read_text(path: Path, ended: bool = True) -> str:
    check_text(path, ended=ended)
    try:
        return path.read_text("utf-8-sig")
    except UnicodeError as error:
        raise not_text(path) from error


def require_columns(header: Sequence[str], required: Sequence[str], path: Path) -> None:
    between = {".csv": "commas", ".tsv": "tabs"}.get(path.suffix, "spaces")
    for column in required:
        if column not in header:
            raise DataError(
                f"{path} has no column {column} in its first row, between {between}. {AS_WRITTEN}"
            )


def check_last_group(sizes: Iterable[int], path: Path) -> None:
    """Notice a cut at the end of a line, where a pipeline gives each tract or region equal rows."""
    *others, last = sizes
    if others and last < min(others) == max(others):
        raise cut_short(path)


def read_cells(path: Path, delimiter: str = ",", ended: bool = True) -> list[list[str]]:
    """Return a table's rows, all as wide as its header, which is the first."""
    rows = _split_cells(read_text(path, ended), path, delimiter)
    if len(rows) < 2 or any(len(row) != len(rows[0]) for row in rows):
        raise cut_short(path)
    return rows


def study_rows(path: Path, whole: bool = True) -> list[list[str]]:
    """Return the rows of a CSV of all participants, read once for the jobs of a process.

    Rows may differ in width, so that a damaged one fails only its participant.
    """
    status = path.stat()
    return _study_rows(path, whole, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=2)
def _study_rows(path: Path, whole: bool, size: int, modified: int) -> list[list[str]]:
    check_size(path, MAX_MEGABYTES)
    text = read_text(path) if whole else path.read_text("utf-8-sig", errors="replace")
    return _split_cells(text, path)


def participant_rows(
    path: Path, label: str, subject: Callable[[str], str] = str
) -> list[list[str]]:
    """Return one participant's rows of such a CSV. `subject` reads a name from a first cell."""
    status = path.stat()
    return _by_participant(path, subject, status.st_size, status.st_mtime_ns).get(label, [])


@lru_cache(maxsize=2)
def _by_participant(
    path: Path, subject: Callable[[str], str], size: int, modified: int
) -> dict[str, list[list[str]]]:
    rows: dict[str, list[list[str]]] = {}
    for row in study_rows(path)[1:]:
        rows.setdefault(participant_label(subject(row[0])), []).append(row)
    return rows


def _split_cells(text: str, path: Path, delimiter: str = ",") -> list[list[str]]:
    try:
        lines = csv.reader(io.StringIO(text), delimiter=delimiter, strict=True)
        return list(filter(any, ([cell.strip() for cell in row] for row in lines)))
    except csv.Error as error:
        raise cut_short(path) from error


def read_rows(path: Path, required: Sequence[str], unused: str = "") -> list[dict[str, str]]:
    """Read a table whose rows are grouped by the first of the required columns.

    If its last column is the `unused` one, it needs no last line end: a cut there spoils no value.
    """
    header, *rows = read_cells(path, "\t" if path.suffix == ".tsv" else ",", ended=not unused)
    header = [name.lower() for name in header]
    if unused and header[-1] != unused:
        check_text(path)
    require_columns(header, required, path)
    key = header.index(required[0])
    if len(groups := Counter(row[key] for row in rows)) > 2:  # a lost row spoils no mean here
        check_last_group(groups.values(), path)
    return [dict(zip(header, row, strict=True)) for row in rows]


def number(row: dict[str, str], column: str, path: Path) -> float:
    try:
        return float(row[column])
    except ValueError as error:
        if is_missing(row[column]):
            return math.nan
        raise DataError(
            f"{path}: column {column} holds '{row[column][:40]}', which is not a number. "
            f"{AS_WRITTEN}"
        ) from error
