"""Choose each session's FreeSurfer subject folder, and parse its .stats files or M-CRIB-S's."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from bidsfibe.bids_names import session_of
from bidsfibe.extract.contract import Derivative, File, check_size, cut_short
from bidsfibe.extract.delimited import check_text

MAX_MEGABYTES = 5

_SUBJECT_FILE = re.compile(r"(.+)/(?:stats|mri|surf)/[^/]+")


@dataclass(frozen=True)
class Stats:
    path: Path
    measures: dict[str, float]  # the totals in the header, by name
    version: str | None
    writer: str  # freesurfer, fastsurfer or mcribs
    columns: dict[str, tuple[str, ...]]
    overlay: str | None  # the file that was measured in place of thickness, such as pial_lgi
    is_pial: bool  # whether area and curvature are the pial surface's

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
    lines = path.read_text("utf-8-sig", errors="replace").splitlines() or [""]
    separator = "," if lines[0].startswith("StructName,") else None
    rows = [line.split(separator) for line in lines if not line.startswith("#") and line.strip()]
    comments = [" ".join(line[1:].split()).partition(" ") for line in lines if line.startswith("#")]
    header = {key: text for key, _, text in comments}
    names = header.get("ColHeaders", "").split()
    writer = "fastsurfer" if "FastSurfer_version" in header else "freesurfer"
    if not names and rows:  # M-CRIB-S puts no # before its column names
        check_text(path)
        names, writer = rows.pop(0), "mcribs"
    whole = rows and header.get("NRows", str(len(rows))) == str(len(rows))
    if not whole or "StructName" not in names or any(len(row) != len(names) for row in rows):
        raise cut_short(path)
    try:
        # M-CRIB-S gives a count of ventricle voxels under the name of a brain volume.
        totals = (t for key, _, t in comments if key == "Measure" and not t.endswith("voxels"))
        measures = dict(map(_measure, totals))
    except (IndexError, ValueError) as error:
        raise cut_short(path) from error
    columns = dict(zip(names, zip(*rows, strict=True), strict=True))
    version = header.get("FastSurfer_version") or _version(header.get("cvs_version", ""))
    command = header.get("cmdline", "")
    is_pial = bool(re.search(r" [lr]h pial\S*$", command))
    return Stats(path, measures, version, writer, columns, _overlay(command), is_pial)


def _overlay(command: str) -> str | None:
    """Name the file that mris_anatomical_stats was given with -t, unless it is the thickness."""
    given = re.search(r"mris_anatomical_stats(?: .*)? -[tT] (?:\S*/)?(?:[lr]h\.)?(\S+)", command)
    stem = re.sub(r"\.(mg[hz]|gii|nii(\.gz)?)$", "", given[1]) if given else "thickness"
    return None if stem == "thickness" else re.sub(r"\W+", "_", stem.lower())


def _measure(text: str) -> tuple[str, float]:
    """Read "key, name, description, value, unit". FreeSurfer 6 may omit the second comma."""
    fields = text.split(",")
    return fields[1].split()[0], float(fields[-2])


def _version(text: str) -> str | None:
    """Before FreeSurfer 7, the files give only the revision of the program that wrote them."""
    if revision := re.search(r"(\w+)\.c,v ([\d.]+)", text):
        return f"{revision[1]} {revision[2]}"
    return text or None


def folder_of(file: File) -> str | None:
    match = _SUBJECT_FILE.fullmatch(file.relative)
    return match[1] if match else None


def subject_folders(derivative: Derivative, files: Iterable[File]) -> dict[str | None, list[str]]:
    """Return the folders of these files by session: finished ones first, then longitudinal ones."""
    folders = dict.fromkeys(filter(None, map(folder_of, files)))
    templates = {file.relative.rpartition("/")[0] for file in derivative.named("/base-tps[^/]*$")}
    finished = {file.relative.rpartition("/stats/")[0] for file in derivative.named("/stats/")}
    by_session: dict[str | None, list[str]] = {}
    for folder in sorted(folders, key=lambda name: (name not in finished, ".long." not in name)):
        if folder not in templates or ".long." in folder:
            by_session.setdefault(session_of(folder), []).append(folder)
    if len(by_session) > 1:  # a template again, in a copy that lacks base-tps
        by_session.pop(None, None)
    return by_session


def passed_over(folder: str, others: list[str]) -> list[str]:
    """Name the other runs of a session. A longitudinal result's own input is no other run."""
    base = folder.rpartition("/")[2].partition(".long.")
    runs = [other for other in others if not (base[1] and other.rpartition("/")[2] == base[0])]
    return [f"Used {folder}, and not {', '.join(runs)}."] if runs else []


def pipeline_of(derivative: Derivative) -> str:
    if derivative.named(r"aseg\+DKT|\.mapped\."):
        return "fastsurfer"
    return "mcribs" if derivative.root.name.lower().startswith("mcribs") else "freesurfer"
