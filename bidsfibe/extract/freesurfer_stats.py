"""Parse the .stats files of mri_segstats and mris_anatomical_stats."""

import re
from dataclasses import dataclass
from pathlib import Path

from bidsfibe.extract.inputs import check_size, cut_short

MAX_MEGABYTES = 5


@dataclass(frozen=True)
class Stats:
    path: Path
    measures: dict[str, float]  # the totals in the header, by name
    version: str | None
    columns: dict[str, tuple[str, ...]]

    @property
    def regions(self) -> tuple[str, ...]:
        return self.columns["StructName"]

    def numbers(self, column: str) -> list[float]:
        try:
            return [float(cell) for cell in self.columns[column]]
        except (KeyError, ValueError) as error:
            raise cut_short(self.path) from error


def read_stats(path: Path) -> Stats:
    check_size(path, MAX_MEGABYTES)
    lines = path.read_text("utf-8-sig", errors="replace").splitlines()
    rows = [line.split() for line in lines if not line.startswith("#") and line.strip()]
    comments = [" ".join(line[1:].split()).partition(" ") for line in lines if line.startswith("#")]
    header = {key: text for key, _, text in comments}
    names = header.get("ColHeaders", "").split()
    whole = rows and header.get("NRows", str(len(rows))) == str(len(rows))
    if not whole or "StructName" not in names or any(len(row) != len(names) for row in rows):
        raise cut_short(path)
    try:
        measures = dict(_measure(text) for key, _, text in comments if key == "Measure")
    except (IndexError, ValueError) as error:
        raise cut_short(path) from error
    columns = dict(zip(names, zip(*rows, strict=True), strict=True))
    version = header.get("FastSurfer_version") or _version(header.get("cvs_version", ""))
    return Stats(path, measures, version, columns)


def _measure(text: str) -> tuple[str, float]:
    """Read "key, name, description, value, unit". FreeSurfer 6 may omit the second comma."""
    fields = text.split(",")
    return fields[1].split()[0], float(fields[-2])


def _version(text: str) -> str | None:
    """Before FreeSurfer 7, the files give only the revision of the program that wrote them."""
    if revision := re.search(r"(\w+)\.c,v ([\d.]+)", text):
        return f"{revision[1]} {revision[2]}"
    return text or None
