"""Read the CSV and TSV files that diffusion pipelines write."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bidsfibe.errors import DataError
from bidsfibe.extract.inputs import check_size, cut_short

MAX_MEGABYTES = 2048


def read_delimited(path: Path, required: Sequence[str] = (), **options: Any) -> pd.DataFrame:
    """Read a whole table. The options are those of `pandas.read_csv`."""
    check_size(path, MAX_MEGABYTES)
    with path.open("rb") as stream:
        stream.seek(-1, os.SEEK_END)
        if stream.read() not in b"\r\n\0":  # half a number would still read as a number
            raise DataError(f"{path} ends in the middle of a line, so it may be cut short.")
    options.setdefault("sep", "\t" if path.suffix == ".tsv" else ",")
    try:
        table = pd.read_csv(path, index_col=False, low_memory=False, **options)
    except UnicodeError as error:
        raise DataError(f"{path} is not UTF-8 text, as its pipeline writes it.") from error
    except ValueError as error:
        raise cut_short(path) from error
    if missing := [column for column in required if column not in table]:
        raise DataError(
            f"{path} has no column {missing[0]}. Use the file as its pipeline wrote it."
        )
    if table.empty:
        raise cut_short(path)
    return table.dropna(how="all") if required else table


def numbers(column: pd.Series, path: Path) -> pd.Series:
    try:
        return column.astype(float)
    except ValueError as error:
        raise DataError(f"{path}, column {column.name}: {error}.") from error
