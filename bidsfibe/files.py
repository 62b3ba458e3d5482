"""Write outputs whole or not at all, and keep users' text as text."""

import csv
import errno
import hashlib
import json
import math
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from bidsfibe.errors import DataError

if TYPE_CHECKING:
    import pandas as pd

# A spreadsheet runs a cell that starts like this; a leading apostrophe stops it.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_CELLS_AT_ONCE = 2**20


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which replaces `path` once the block has finished."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{secrets.token_hex(4)}-{path.name}")
    try:
        yield scratch
        os.replace(scratch, path)  # noqa: PTH105
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def locked(path: Path, blocking: bool = True) -> Iterator[bool]:
    """Hold a lock file, and yield False if the file system has no locks, as on some NFS mounts."""
    from filelock import FileLock

    # A soft lock would outlive a killed run, and keep every later one out.
    lock = FileLock(path, is_singleton=True, fallback_to_soft=False)
    try:
        held: AbstractContextManager[object] = lock.acquire(blocking=blocking)
    except OSError as error:
        if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
            raise
        held = nullcontext()
    with held:
        yield lock.is_locked


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, content: Any) -> None:
    """Write strict JSON: NumPy values become plain ones, and undefined numbers null."""
    write_text(path, json.dumps(plain(content), indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def decode(content: bytes) -> str | None:
    """Read a user's text in UTF-8, UTF-16 or Windows-1252."""
    from charset_normalizer import from_bytes

    # Numbers and abbreviations look like noise, so no sample is judged: the first valid one wins.
    encodings = ["utf_8", "utf_16", "cp1252"]
    text = from_bytes(content, steps=1, chunk_size=1, threshold=1, cp_isolation=encodings).best()
    return None if text is None else str(text)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_tsv(path: Path, table: "pd.DataFrame") -> None:
    """Write a BIDS table in which no cell is a spreadsheet formula."""
    step = 1 + _CELLS_AT_ONCE // max(table.shape[1], 1)
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        file.writelines(_csv_lines([list(map(as_cell, table.columns))]))
        for start in range(0, len(table), step):
            file.writelines(_table_lines(table.iloc[start : start + step]))


def _table_lines(table: "pd.DataFrame") -> list[str]:
    """Most of a wide table is its last columns of floats, which JSON spells ten times as fast."""
    import numpy as np
    from msgspec.json import encode

    split = 1 + max((at for at, dtype in enumerate(table.dtypes) if dtype != "float64"), default=0)
    floats = np.ascontiguousarray(table.iloc[:, split:], dtype=float)
    if not floats.size or np.isinf(floats).any():  # JSON would make infinities missing.
        return _csv_lines(_cells(table))
    # An empty last cell leaves the tab that the floats follow.
    starts = _csv_lines([[*cells, ""] for cells in _cells(table.iloc[:, :split])])
    ends = (
        encode(row.tolist())[1:-1].replace(b",", b"\t").replace(b"null", b"n/a") for row in floats
    )
    return [f"{start[:-1]}{end.decode()}\n" for start, end in zip(starts, ends, strict=True)]


def _cells(table: "pd.DataFrame") -> list[list[Any]]:
    cells = table.to_numpy(object, copy=True)
    cells[table.isna().to_numpy()] = "n/a"
    for at, dtype in enumerate(table.dtypes):
        if dtype.kind not in "biuf":
            cells[:, at] = [as_cell(cell) for cell in cells[:, at]]
    return cells.tolist()


def _csv_lines(rows: list[list[Any]]) -> list[str]:
    lines: list[str] = []
    writer = csv.writer(SimpleNamespace(write=lines.append), delimiter="\t", lineterminator="\n")
    writer.writerows(rows)
    return lines


def read_tsv(path: Path) -> "pd.DataFrame":
    """Read a table that `write_tsv` wrote, as text; callers convert their numeric columns."""
    import pandas as pd

    table = pd.read_csv(path, sep="\t", dtype=str, na_values=["n/a"], keep_default_na=False)
    return table.map(from_cell).rename(columns=from_cell)


def as_cell(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def from_cell(value: Any) -> Any:
    return value.removeprefix("'") if isinstance(value, str) and _FORMULA.match(value) else value


def path_part(name: str) -> str:
    """Make a user's name safe as one file name. Different names stay different."""
    if re.fullmatch(r"\w[\w.+-]{0,79}", name, re.ASCII):
        return name
    readable = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")[:60] or "name"
    return f"{readable}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def plain(value: Any) -> Any:
    """Return nested values as JSON holds them."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def is_pointer(path: Path) -> bool:
    """Test for the short text that git-annex or Git LFS leaves in place of a file."""
    try:
        with path.open("rb") as stream:
            return stream.read(40).startswith((b"/annex/objects/", b"version https://git-lfs"))
    except OSError:
        return False


def not_fetched(path: Path) -> DataError:
    return DataError(
        f"{path} is a link or pointer whose content is missing: DataLad, git-annex or Git LFS has "
        "not fetched it. Fetch it, as with `datalad get`."
    )


def builtin(value: Any) -> Any:
    """Give msgspec a plain form of NumPy's values, and of subclasses of `str`."""
    return str(value) if isinstance(value, str) else value.tolist()
