"""What the readers of grey-matter maps share."""

from collections.abc import Iterator

from bidsfibe.atlases.regions import REGIONS
from bidsfibe.extract.inputs import Derivative, File, Participant
from bidsfibe.extract.records import Extraction
from bidsfibe.extract.voxels.measure import measure
from bidsfibe.extract.voxels.scans import Kind, Map, group_scans
from bidsfibe.settings import Settings


def volume_map(file: File, space: str | None = None) -> Map:
    """Describe a native or modulated map, whose voxels add up to the participant's own volume."""
    return Map(file, "volume", Kind.AMOUNT, "mm³", space)


def probability_map(file: File) -> Map:
    """Describe a map that was warped without modulation, and so has lost its volumes."""
    return Map(file, "gm_probability", Kind.PROBABILITY)


def measure_volumes(
    maps: list[Map], derivative: Derivative, participant: Participant, settings: Settings
) -> Iterator[Extraction]:
    """Leave the volumes of FreeSurfer's atlases to FreeSurfer, where it has measured them."""
    scans = group_scans(maps, derivative, participant)
    if any(other.named(r"stats/aseg\.stats$") for other in participant.derivatives):
        return measure(scans, settings, lambda labelling, atlas: atlas not in REGIONS)
    return measure(scans, settings)
