"""From tables on disk to checked data, beside pandas merely reading the same files.

Run as ``python -m benchmarks.tables [PATTERN]``. The pattern picks rows by their first two cells.
Times are CPU seconds, and memory is the peak above that of the imports.
"""

import logging
import re
import resource
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain
from multiprocessing import get_context
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
from openpyxl import Workbook

from bidsfibe.extract.contract import Extraction, Record
from bidsfibe.extract.tables import format_table, table_path
from bidsfibe.files import write_json, write_text
from bidsfibe.settings import Settings
from bidsfibe.study.load import load_study
from bidsfibe.workflows.check import assemble_targets

Peer = Callable[[Path], object]
Written = tuple[list[Path], Peer]
TRACTS, NODES = 20, 100


def draw_rows(n_rows: int, n_columns: int, spell: str, odd: tuple[str, ...]) -> Iterator[list[str]]:
    """Yield a header and rows, in which one cell in a hundred is odd."""
    rng = np.random.default_rng(0)
    cells = np.array([spell.format(value) for value in rng.normal(3000, 300, 50_000)], dtype=object)
    if odd:
        cells[:500] = rng.choice(odd, 500).tolist()
    yield ["participant_id", *(f"f{column}" for column in range(n_columns))]
    for row in range(n_rows):
        yield [f"sub-{row}", *rng.choice(cells, n_columns).tolist()]


def text(
    folder: Path,
    n_rows: int,
    n_columns: int,
    spell: str = "{:.2f}",
    odd: tuple[str, ...] = (),
    quote: str = "",
    **dialect: str,
) -> Written:
    path, delimiter = folder / "features.csv", dialect.get("sep", ",")
    with path.open("w") as table:
        for first, *cells in draw_rows(n_rows, n_columns, spell, odd):
            line = delimiter.join([f"{quote}{first}{quote}", *cells])
            print(line.replace(".", dialect.get("decimal", ".")), file=table)
    return [path], partial(pd.read_csv, index_col=0, **dialect)


def uk_biobank(folder: Path, n_rows: int, n_columns: int, quote: str = "") -> Written:
    """FreeSurfer's fields at both imaging visits. A tenth of the people came to the second."""
    path, n_fields = folder / "features.csv", n_columns // 2
    rows = draw_rows(n_rows, n_columns, "{:.2f}", ())
    header = [f"{26521 + column // 2}-{2 + column % 2}.0" for column in range(len(next(rows)) - 1)]
    with path.open("w") as table:
        for row, (_, *cells) in enumerate(chain([["", *header]], rows), -1):
            if row > 0 and row % 10:
                cells[1::2] = [""] * n_fields
            line = f"{quote},{quote}".join(["eid" if row < 0 else str(row), *cells])
            print(f"{quote}{line}{quote}", file=table)
    return [path], partial(pd.read_csv, index_col=0)


def workbook(folder: Path, n_rows: int, n_columns: int, odd: tuple[str, ...] = ()) -> Written:
    book, path = Workbook(write_only=True), folder / "features.xlsx"
    sheet = book.create_sheet()
    for row in draw_rows(n_rows, n_columns, "{:.2f}", odd):
        sheet.append([float(cell) if cell[0].isdigit() else cell for cell in row])
    book.save(path)
    return [path], partial(pd.read_excel, index_col=0, engine="calamine")


def profiles(folder: Path, n_rows: int, n_scalars: int) -> Written:
    path, rows = folder / "nodes.csv", draw_rows(n_rows, n_scalars, "0.{:.0f}", ("",))
    with path.open("w") as table:
        print("subjectID,tractID,nodeID", *next(rows)[1:], sep=",", file=table)
        for row, (_, *cells) in enumerate(rows):
            who, tract = divmod(row // NODES, TRACTS)
            table.write(f"sub-{who},Tract {tract},{row % NODES},{','.join(cells)}\n")
    return [path], pd.read_csv


def extracted(folder: Path, n_rows: int, n_columns: int) -> Written:
    paths = [table_path(folder / "out", str(row), None) for row in range(n_rows)]
    for path, values in zip(
        paths, np.random.default_rng(0).random((n_rows, n_columns)), strict=True
    ):
        records = [
            Record("mine", "L", f"r{region}", "volume", value, "mm³")
            for region, value in enumerate(values.tolist())
        ]
        write_text(path, format_table([Extraction("maps", None, records, [])]))
        write_json(path.with_suffix(".json"), {"FormatVersion": 1, "Producers": {}})
    return paths, partial(pd.read_csv, sep="\t", usecols=["feature", "value"])


SHAPES = ((1000, 500), (10_000, 500))
CASES: dict[str, tuple[Callable[..., Written], tuple[tuple[int, int], ...]]] = {
    "Text": (
        text,
        (*SHAPES, (1000, 5000), (100, 30_000), (1000, 30_000), (10_000, 20), (100_000, 20)),
    ),
    "Text, quoted ids": (partial(text, quote='"'), SHAPES),
    "Text, decimal commas": (partial(text, sep=";", decimal=","), SHAPES),
    "Text, missing codes": (partial(text, odd=("", "n/a", "-9999")), SHAPES),
    "Text, `<2000` in each column": (partial(text, odd=("<2000", "none")), SHAPES),
    "Text, thousands": (partial(text, spell="{:,.2f}", sep="\t", thousands=","), SHAPES),
    "UK Biobank": (uk_biobank, ((10_000, 2000), (40_000, 2000))),
    "UK Biobank, quoted": (partial(uk_biobank, quote='"'), ((10_000, 2000), (40_000, 2000))),
    "Workbook": (workbook, ((200, 500), (2000, 500))),
    "Workbook, `<2000` and codes": (
        partial(workbook, odd=("<2000", "n/a", "-9999")),
        ((200, 500), (2000, 500)),
    ),
    "Tract profiles": (profiles, ((100_000, 4), (1_000_000, 4))),
    "Participant outputs": (extracted, ((200, 1000), (2000, 1000))),
}


def ours(folder: Path, paths: list[Path]) -> float:
    """Load and check, and return the time at which the study was loaded."""
    own = tuple(path for path in paths if path.parent == folder)
    settings = Settings(folder, folder / "out", features_table=own)
    study = load_study(settings)
    loaded = process_time()
    assemble_targets(study, settings)
    return loaded


def theirs(read: Peer, paths: list[Path]) -> float:
    list(map(read, paths))
    return process_time()


def measure(work: Callable[[], float]) -> tuple[float, float, float]:
    """Return the seconds before and after the time that `work` returns, and the megabytes."""
    memory, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, process_time()
    middle = work()
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - memory
    return middle - start, process_time() - middle, grown / 1024


def apart(function: Callable[..., Any], *arguments: object) -> Any:
    """Call in a process of its own, which has its own peak of memory."""
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def write_ages(folder: Path, n_rows: int) -> None:
    ages = np.random.default_rng(1).uniform(20, 80, n_rows)
    lines = (f"sub-{row}\t{age:.1f}\n" for row, age in enumerate(ages))
    write_text(folder / "participants.tsv", f"participant_id\tage\n{''.join(lines)}")


def main(pattern: str = "") -> None:
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore", pd.errors.DtypeWarning)
    with tempfile.TemporaryDirectory() as name:  # so that no row pays for imports
        write_ages(Path(name), 30)
        ours(Path(name), text(Path(name), 30, 3)[0])
    print("| Table | Size | Load | Build | pandas | Load / pandas | Memory | pandas' memory |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for case, (write, shapes) in CASES.items():
        for n_rows, n_columns in shapes:
            if not re.search(pattern, title := f"{case} | {n_rows:,} × {n_columns:,}"):
                continue
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                paths, read = apart(write, folder, n_rows, n_columns)
                apart(write_ages, folder, n_rows // (TRACTS * NODES if write is profiles else 1))
                load, build, memory = apart(measure, partial(ours, folder, paths))
                peer, _, peer_memory = apart(measure, partial(theirs, read, paths))
            print(
                f"| {title} | {load:.2f} s | {build:.2f} s | {peer:.2f} s | {load / peer:.1f} "
                f"| {memory:.0f} MB | {peer_memory:.0f} MB |",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
