"""Modulated grey-matter maps with BIDS-like names, as FSL-VBM studies share them."""

from collections.abc import Iterator

from bidsfibe.extract.inputs import Derivative, Participant
from bidsfibe.extract.readers import READERS
from bidsfibe.extract.records import Extraction
from bidsfibe.extract.voxels.grey_matter import measure_volumes, volume_map
from bidsfibe.extract.voxels.scans import NATIVE
from bidsfibe.settings import Settings


def read(
    derivative: Derivative, participant: Participant, settings: Settings
) -> Iterator[Extraction]:
    # A modulated map lies in a template, so one that names no space is not in the T1w's.
    maps = [
        volume_map(file, None if "_space-" in file.name else NATIVE)
        for file in derivative.named(READERS["modulated"])
    ]
    return measure_volumes(maps, derivative, participant, settings)
