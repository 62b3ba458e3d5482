"""CAT12: every atlas in catROI and catROIs, and head size from the report."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException, ElementTree

from bidsfibe.atlases.labels import hemisphere_of
from bidsfibe.atlases.names import canonical_region, resolve_atlas_name
from bidsfibe.atlases.regions import REGIONS
from bidsfibe.errors import DataError
from bidsfibe.extract.contract import (
    Extraction,
    File,
    ReaderInput,
    Record,
    check_size,
    cut_short,
)
from bidsfibe.features import GLOBAL, HEAD_SIZE, NOT_APPLICABLE

MAX_MEGABYTES = 20
_MM3_PER_ML = 1000
_VOLUMES = {"Vgm": "volume", "Vwm": "wm_volume", "Vcsf": "csf_volume"}
_THICKNESSES = ("thickness", "Tgm", "ct")
_TISSUES = ("TotalCSF", "TotalGray", "TotalWhite")  # the order of vol_abs_CGW


def read(given: ReaderInput) -> Iterator[Extraction]:
    sessions: dict[str | None, dict[str, list[File]]] = {}
    # Tables first, so that a run which has them comes before one that has only a report.
    for file in sorted(given.files, key=lambda f: "ROI" not in f.name[:6]):
        scan = file.name.partition("_")[2].removesuffix(".xml")
        sessions.setdefault(file.session, {}).setdefault(scan, []).append(file)
    for session, scans in sessions.items():
        scan, *others = scans
        extraction = Extraction("cat12", session, [], [file.path for file in scans[scan]])
        for path in extraction.files:
            root = _parse(path)
            if path.name.startswith("catROI"):
                extraction.records += (
                    record for atlas in root for record in _regional(atlas, path)
                )
            else:
                extraction.records += _totals(root, path)
                extraction.version = root.findtext("software/version_cat")
        if others:
            extraction.notes.append(f"Used CAT12's {scan}, and not {', '.join(others)}.")
        yield extraction


def _parse(path: Path) -> Element:
    check_size(path, MAX_MEGABYTES)
    try:
        return ElementTree.parse(path, forbid_dtd=True).getroot()
    except DefusedXmlException as error:
        raise DataError(f"{path} declares XML entities, which CAT12 never does.") from error
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise cut_short(path) from error


def _vector(text: str | None, path: Path) -> list[float]:
    """Read MATLAB's text for a number, a row or a column."""
    try:
        return [float(cell) for cell in re.findall(r"[^\s;,\[\]]+", text or "")]
    except ValueError as error:
        raise cut_short(path) from error


def _totals(report: Element, path: Path) -> Iterator[Record]:
    # The same tags under subjectratings hold grades.
    head_size = _vector(report.findtext("subjectmeasures/vol_TIV"), path)
    if len(head_size) != 1:
        raise DataError(f"{path} holds no TIV, so CAT12 did not finish. See its log.")
    tissues = _vector(report.findtext("subjectmeasures/vol_abs_CGW"), path)
    for region, volume in zip((HEAD_SIZE, *_TISSUES), head_size + tissues, strict=False):
        value = volume * _MM3_PER_ML if volume > 0 else math.nan
        yield Record(GLOBAL, NOT_APPLICABLE, region, "volume", value, "mm³")


def _regional(element: Element, path: Path) -> Iterator[Record]:
    atlas = resolve_atlas_name(element.tag) or element.tag
    regions = _regions([(item.text or "").strip() for item in element.iterfind("names/item")])
    for data in element.iterfind("data/*"):
        values = _vector(data.text, path)
        if len(values) != len(regions):
            raise DataError(
                f"{path}: {element.tag} has {len(regions)} names and {len(values)} of {data.tag}."
            )
        for (hemisphere, region), value in zip(regions, values, strict=True):
            if atlas in REGIONS:
                region = canonical_region(region)
                if region not in REGIONS[atlas]:  # the medial wall
                    continue
            yield Record(atlas, hemisphere, region, *_measure(data.tag, value))


def _measure(tag: str, value: float) -> tuple[str, float, str]:
    if tag in _VOLUMES:
        return _VOLUMES[tag], value * _MM3_PER_ML, "mm³"
    if tag in _THICKNESSES:
        return "thickness", value or math.nan, "mm"
    return tag.lower(), value, NOT_APPLICABLE


def _regions(names: list[str]) -> list[tuple[str, str]]:
    """Split off the prefix l, r or b (both). An l is a side only where there is the same r."""
    present = set(names)
    paired = {name[1:] for name in names if {f"l{name[1:]}", f"r{name[1:]}"} <= present}
    regions = []
    for name in names:
        if name[:1] in ("l", "r") and name[1:] in paired:
            regions.append((name[0].upper(), name[1:]))
        elif paired and re.match("b[A-Z0-9]", name):
            regions.append((NOT_APPLICABLE, name[1:]))
        else:
            regions.append((hemisphere_of(name) if name else NOT_APPLICABLE, name))
    counts = Counter(regions)
    return [
        (side, name if name and counts[side, name] == 1 else f"{name or 'unnamed'}-{place}")
        for place, (side, name) in enumerate(regions, 1)
    ]
