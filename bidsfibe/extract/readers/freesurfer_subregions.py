"""Parts of the hippocampus, amygdala, thalamus, brainstem and cerebellum, in subject folders."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

from bidsfibe.atlases.names import split_hemisphere
from bidsfibe.atlases.regions import find_region
from bidsfibe.extract.contract import Extraction, File, ReaderInput, Record, cut_short
from bidsfibe.extract.delimited import read_text
from bidsfibe.extract.freesurfer_files import folder_of, passed_over, read_stats, subject_folders
from bidsfibe.features import GLOBAL, NOT_APPLICABLE

# Each atlas, with how the names of its files start in mri/ and in stats/.
_ATLASES = {
    "hippocampus": "hippoSfVolumes|hipposubfields",
    "amygdala": "amygNucVolumes|amygdalar-nuclei",
    "thalamus": "ThalamicNuclei|thalamic-nuclei",
    "brainstem": "brainstemSs(?:Volumes|Labels)|brainstem",
}
_SIDE = re.compile(r"(?:^|\.)([lr])h(?=\.)")

# Two rows are sums of others. The white matter has aseg's name, but is segmented differently.
_CEREBNET_RENAMED = {
    "Cerebellum-Cortex": (GLOBAL, "CerebellumCortex"),
    "Vermis": (GLOBAL, "Vermis"),
    "Cerebellum-White-Matter": ("cerebnet", "Corpus_Medullare"),
}


def read(given: ReaderInput) -> Iterator[Extraction]:
    for atlas, start in _ATLASES.items():
        files = [file for file in given.files if re.search(start, file.name)]
        for session, (folder, *others) in subject_folders(given.derivative, files).items():
            # The lists in mri/ come first. The tables in stats/ repeat them.
            found = [file for file in files if folder_of(file) == folder]
            found = [file for file in found if file.path.suffix == found[0].path.suffix]
            variants = list(dict.fromkeys(_variant(file, start) for file in found))
            paths = [file.path for file in found if _variant(file, start) == variants[0]]
            records = [record for path in paths for record in _subregion_records(path, atlas)]
            notes = passed_over(folder, others) + passed_over(variants[0], variants[1:])
            # Releases and input contrasts give other volumes, so they count as versions.
            yield Extraction(f"freesurfer-{atlas}", session, records, paths, variants[0], notes)


def _variant(file: File, start: str) -> str:
    """Return `T1.v21` for lh.hippoSfVolumes-T1.v21.txt."""
    rest = re.sub(rf"{start}|\.volumes|\.(txt|stats)$", "", _SIDE.sub("", file.name)).strip(".-")
    return rest if re.search(r"v\d", rest) else f"segment_subregions {rest}".strip()


def _subregion_records(path: Path, atlas: str) -> Iterator[Record]:
    rows = [line.split() for line in read_text(path).splitlines() if not line.startswith("#")]
    pairs = (row[4:2:-1] if path.suffix == ".stats" else row for row in rows if row)
    try:
        volumes = [(name, float(volume)) for name, volume in pairs]
    except ValueError as error:
        raise cut_short(path) from error
    if not any("Whole_" in name for name, _ in volumes):  # the totals come last
        raise cut_short(path)
    file_side = _SIDE.search(path.name)
    for name, volume in volumes:
        side, region = split_hemisphere(name)
        side = file_side[1].upper() if file_side and side == NOT_APPLICABLE else side
        if region.startswith("Whole_"):
            yield Record(GLOBAL, side, region, "volume", volume or math.nan, "mm³")
        else:
            yield Record(atlas, side, find_region(atlas, region) or region, "volume", volume, "mm³")


def read_cerebnet(given: ReaderInput) -> Iterator[Extraction]:
    """FastSurfer's CerebNet: the lobules of the cerebellum."""
    paths = {folder_of(file): file.path for file in given.files}
    for session, (folder, *_) in subject_folders(given.derivative, given.files).items():
        table = read_stats(paths[folder])
        records = []
        for name, volume in zip(table.regions, table.numbers("Volume_mm3"), strict=True):
            side, region = split_hemisphere(name.removeprefix("Cbm_"))
            atlas, region = _CEREBNET_RENAMED.get(region, ("cerebnet", region))
            records.append(Record(atlas, side, region, "volume", volume, "mm³"))
        version = table.version if table.writer == "fastsurfer" else None
        yield Extraction("fastsurfer", session, records, [table.path], version)
