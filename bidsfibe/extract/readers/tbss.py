"""Means over the skeleton: TBSS's image of all participants, or ENIGMA-DTI's image of each."""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from bidsfibe.atlases.images import (
    FSL_SPACE,
    Volume,
    is_fsl_grid,
    read_grid,
    read_header,
    read_series,
)
from bidsfibe.atlases.volumes import VolumeAtlas
from bidsfibe.bids_names import labelled_subject, participant_label, session_of, subject_of
from bidsfibe.errors import DataError
from bidsfibe.extract.contract import Extraction, File, ReaderInput
from bidsfibe.extract.state import checksum
from bidsfibe.extract.study_tables import computed_once, summary_place
from bidsfibe.extract.units import scalar_in, scalar_measure
from bidsfibe.extract.voxels.labelling import Labelling
from bidsfibe.extract.voxels.measure import measure
from bidsfibe.extract.voxels.scans import NIFTI, Kind, Map
from bidsfibe.files import atomic

logger = logging.getLogger(__name__)

_OF_EVERYONE = re.compile(rf"all_(.+)_skeletonised{NIFTI}")


def read(given: ReaderInput) -> Iterator[Extraction]:
    given = replace(given, derivative=replace(given.derivative, producer="tbss"))
    for file in given.files:
        if match := _OF_EVERYONE.fullmatch(file.name):
            yield from _from_study(file, match[1].lower().replace("l1", "ad"), given)
        else:
            yield from _measure(_skeleton(file, scalar_in(file.name) or "fa"), given)


def subjects_in(path: Path, scratch: Path) -> tuple[str, ...]:
    try:
        scans = _scans(path)
    except DataError as error:  # often a copy of stats/ alone, beside other derivatives
        logger.warning("%s", error)
        return ()
    return tuple(dict.fromkeys(map(_subject, scans)))


def _subject(scan: str) -> str:
    return labelled_subject(scan) or subject_of(re.sub(r"(_dti(fit)?)?_FA$", "", scan))


def _scans(path: Path) -> list[str]:
    """Return the name of each volume. TBSS merges the images of FA/ in the order of their names."""
    folder = path.parents[1] / "FA"
    for ending in ("_FA_to_target", "_FA_mask"):  # one of each for every image that TBSS took
        names = sorted(image.name for image in folder.glob(f"*{ending}.nii*"))
        if names:
            return [name.rpartition(ending)[0] for name in names]
    raise DataError(f"{path} was not read: without {folder}, its volumes have no names.")


def _from_study(file: File, scalar: str, given: ReaderInput) -> Iterator[Extraction]:
    scans, volumes = _scans(file.path), read_header(file.path).volumes
    if len(scans) != volumes:
        raise DataError(
            f"{file.path} has {volumes} volumes, and its FA folder {len(scans)} images, so it is "
            "not known whose they are. Run TBSS again from tbss_3_postreg."
        )
    place = summary_place([file.path], given.settings.scratch)
    for number, scan in enumerate(scans):
        if participant_label(_subject(scan)) == given.participant.label:
            one = replace(
                _skeleton(file, scalar), compute=partial(_volume, file.path, place, number)
            )
            for extraction in _measure(one, given):
                extraction.session = session_of(scan) or file.session
                if extraction.records:
                    extraction.checksums[file.path] = _split_once(file.path, place)
                yield extraction


def _split_once(path: Path, place: Path) -> str:
    """Save each volume's skeleton, since reaching one means unpacking all before it.

    Return the image's checksum.
    """

    def split() -> str:
        for number, volume in enumerate(read_series(path)):
            flat = volume.data.ravel(order="F")
            voxels = np.flatnonzero(flat).astype(np.uint32)
            with atomic(place / f"{number}.npz") as scratch:
                np.savez(scratch, voxels=voxels, values=flat[voxels])
        return checksum(path)

    return computed_once(place.with_suffix(".json"), split)


def _volume(path: Path, place: Path, number: int) -> Volume:
    _split_once(path, place)
    grid = read_grid(path)
    flat = np.zeros(np.prod(grid.shape), np.float32)
    with np.load(place / f"{number}.npz") as saved:
        flat[saved["voxels"]] = saved["values"]
    return Volume(flat.reshape(grid.shape, order="F"), grid)


def _skeleton(file: File, scalar: str) -> Map:
    name, unit = scalar_measure(scalar)
    # Both protocols end on FSL's 1 mm template.
    space = FSL_SPACE if "_space-" not in file.name and is_fsl_grid(read_grid(file.path)) else None
    return Map(file, name, Kind.SKELETON, unit, space)


def _measure(one: Map, given: ReaderInput) -> Iterator[Extraction]:
    for extraction in measure([one], given, _is_users_atlas):
        if not extraction.records and not extraction.refusals:
            extraction.notes.append(
                "A skeleton needs an atlas of tracts, as in --atlas JHU-ICBM-labels-1mm.nii.gz."
            )
        yield extraction


def _is_users_atlas(labelling: Labelling, atlas: str) -> bool:
    """The bundled atlases are of grey matter."""
    return isinstance(labelling.source, VolumeAtlas) and not labelling.source.is_bundled
