"""T1w and T2w intensity in a participant's own segmentation, relative to the white matter."""

from collections.abc import Iterator
from dataclasses import replace

from bidsfibe.atlases.names import resolve_atlas_name
from bidsfibe.extract.inputs import Derivative, Participant
from bidsfibe.extract.readers import READERS
from bidsfibe.extract.records import Extraction
from bidsfibe.extract.voxels.measure import measure
from bidsfibe.extract.voxels.scans import OWN_SPACES, Kind, Map, group_scans, space_of
from bidsfibe.extract.voxels.segmentations import WHITE_MATTER, Segmentation
from bidsfibe.settings import Settings


def read(
    derivative: Derivative, participant: Participant, settings: Settings
) -> Iterator[Extraction]:
    maps = (
        Map(file, "t1w" if "_desc-preproc_T1w." in file.name else "t2w", Kind.INTENSITY)
        for file in derivative.named(READERS["intensity"])
        if space_of(derivative, file) in OWN_SPACES
    )
    scans = group_scans(maps, derivative, participant)
    # Other atlases have no white matter to compare with, so their space does not matter here.
    settings = replace(settings, atlas=tuple(filter(resolve_atlas_name, settings.atlas)))
    for extraction in measure(scans, settings, lambda one, _: isinstance(one.source, Segmentation)):
        # The white matter is the reference, and so all but constant.
        extraction.records = [row for row in extraction.records if row.region != WHITE_MATTER]
        yield extraction
