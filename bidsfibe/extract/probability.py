"""Grey-matter probability maps of sMRIPrep, fMRIPrep and QSIPrep, native and in templates."""

from collections.abc import Iterator

from bidsfibe.extract.inputs import Derivative, Participant
from bidsfibe.extract.readers import READERS
from bidsfibe.extract.records import Extraction
from bidsfibe.extract.voxels.grey_matter import measure_volumes, probability_map, volume_map
from bidsfibe.extract.voxels.measure import measure
from bidsfibe.extract.voxels.scans import OWN_SPACES, group_scans, space_of
from bidsfibe.settings import Settings


def read(
    derivative: Derivative, participant: Participant, settings: Settings
) -> Iterator[Extraction]:
    files = derivative.named(READERS["probability"])
    native = [file for file in files if space_of(derivative, file) in OWN_SPACES]
    yield from measure_volumes(list(map(volume_map, native)), derivative, participant, settings)
    warped = (probability_map(file) for file in files if file not in native)
    yield from measure(group_scans(warped, derivative, participant), settings)
