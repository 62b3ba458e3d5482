"""SynthSeg's volumes: a table of one image, or of all images in a study."""

import logging
import math
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from bidsfibe.atlases.names import OUTER_CSF, split_hemisphere
from bidsfibe.atlases.regions import find_region
from bidsfibe.bids_names import labelled_subject, session_of, subject_of
from bidsfibe.errors import DataError
from bidsfibe.extract.contract import Extraction, ReaderInput, Record, cut_short, scan_order
from bidsfibe.extract.delimited import AS_WRITTEN, number, participant_rows, study_rows
from bidsfibe.features import GLOBAL, HEAD_SIZE, NOT_APPLICABLE
from bidsfibe.files import is_pointer, not_fetched

logger = logging.getLogger(__name__)

_SIGNS = re.compile(rb"left cerebral white matter|^(subject)?,2,3,4,5,7,", re.IGNORECASE)
_NO_SUBJECT = re.compile(r"(?i)t[12]w?|flair|orig|nu|norm|001|brain|mprage|anat")
_TOTALS = {
    "total intracranial": HEAD_SIZE,
    "cerebral white matter": "CerebralWhiteMatter",
    "cerebral cortex": "Cortex",
    "csf": OUTER_CSF,  # FreeSurfer's CSF is a small structure beside the third ventricle
}


class _Image(NamedTuple):
    name: str
    session: str | None
    path: Path
    cells: dict[str, str]


def read(given: ReaderInput) -> Iterator[Extraction]:
    sessions: dict[str | None, list[_Image]] = {}
    for image in sorted(_images(given), key=lambda image: scan_order(image.name)):
        sessions.setdefault(image.session, []).append(image)
    for session, (image, *others) in sessions.items():
        records = [
            Record(*place, "volume", number(image.cells, name, image.path) or math.nan, "mm³")
            for name in image.cells
            if (place := _describe(name))
        ]
        extraction = Extraction("synthseg", session, records, [image.path])
        if others:
            names = ", ".join(other.name for other in others)
            extraction.notes.append(f"Used SynthSeg's {image.name}, and not {names}.")
        yield extraction


def _images(given: ReaderInput) -> Iterator[_Image]:
    """Return the participant's rows, of whichever tables."""
    for file in given.files:
        # FreeSurfer 8 runs SynthSeg on the way to its own aseg.stats.
        if file.path.with_name("aseg.stats").is_file() or not _is_synthseg(file.path):
            continue
        header, *rows = study_rows(file.path)
        if not rows or not _is_as_written(header):
            raise _edited(file.path)
        if len(rows) > 1:
            rows = participant_rows(file.path, given.participant.label, _subject)
        for row in rows:
            if len(row) != len(header):
                raise cut_short(file.path)
            if given.passes(row[0]):
                cells = dict(zip(header[1:], row[1:], strict=True))
                name = f"{file.relative} ({row[0]})"
                yield _Image(name, file.session or session_of(row[0]), file.path, cells)


def subjects_in(path: Path, scratch: Path) -> tuple[str, ...]:
    if not path.stat().st_size or not _is_synthseg(path):
        return ()
    header, *rows = study_rows(path, whole=False)
    if not _is_as_written(header):  # the user's own table, beside which other derivatives are read
        logger.warning("%s", _edited(path))
        return ()
    subjects = [_subject(row[0]) for row in rows]
    images = [subject for subject in subjects if _NO_SUBJECT.fullmatch(subject)]
    if images and len(subjects) > 1:
        raise DataError(
            f"{path} names its rows after images such as '{images[0]}', and not after people. "
            "Put each participant's label in its first column."
        )
    folder = path.parent.parent if path.parent.name in ("stats", "mri") else path.parent
    return (subject_of(folder.name),) if images else tuple(dict.fromkeys(subjects))


def _is_synthseg(path: Path) -> bool:
    """Users choose the file's name, so its header decides."""
    if is_pointer(path):
        raise not_fetched(path)
    with path.open("rb") as stream:
        start = stream.read(4096)
    return bool(_SIGNS.search(start)) or (not start and "synthseg" in path.name.lower())


def _is_as_written(header: list[str]) -> bool:
    """An added column, such as an age, must not become a volume."""
    return len(header) > 1 and header[0] in ("", "subject") and all(map(_describe, header[1:]))


def _edited(path: Path) -> DataError:
    return DataError(f"{path} was not read: it is not SynthSeg's own table. {AS_WRITTEN}")


def _subject(image: str) -> str:
    stem = re.sub(r"(_T[12]w?|_FLAIR)?(\.nii(\.gz)?|\.mgz)?$", "", image)
    return labelled_subject(image) or subject_of(stem)


def _describe(column: str) -> tuple[str, str, str] | None:
    """Return the atlas, hemisphere and region of a column."""
    column = _label_names().get(column, column) if column.isdecimal() else column
    if column.startswith("ctx-"):
        return "desikan", *split_hemisphere(column)
    word, _, rest = column.partition(" ")
    side, name = (word[0].upper(), rest) if word in ("left", "right") else (NOT_APPLICABLE, column)
    if name in _TOTALS:
        return GLOBAL, side, _TOTALS[name]
    region = find_region("aseg", name)
    return ("aseg", side, region) if region else None


@cache
def _label_names() -> dict[str, str]:
    """Return SynthSeg's names for FreeSurfer's label numbers, which some versions write."""
    from bidsfibe.extract.voxels.segmentations import freesurfer_regions

    sides = {"L": "left ", "R": "right ", NOT_APPLICABLE: ""}
    names = {}
    for label, (value, *_) in freesurfer_regions("aseg", frozenset()).items():
        is_total = (spaced := label.region.lower().replace("-", " ")) in _TOTALS
        names[str(value)] = sides[label.hemisphere] + (spaced if is_total else label.region)
    for label, (value,) in freesurfer_regions("desikan", frozenset()).items():
        names[str(value)] = f"ctx-{label.hemisphere.lower()}h-{label.region}"
    return names | {"24": "csf"}
