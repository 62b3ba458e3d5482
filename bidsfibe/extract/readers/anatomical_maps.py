"""Grey-matter and intensity maps of sMRIPrep, fMRIPrep, QSIPrep, FSL-VBM and CAT12."""

import re
from collections.abc import Iterator
from dataclasses import replace

from bidsfibe.atlases.images import ICBM_SPACE, read_grid
from bidsfibe.atlases.names import resolve_atlas_name
from bidsfibe.extract.contract import Derivative, Extraction, File, ReaderInput, check_size
from bidsfibe.extract.readers.cat12 import MAX_MEGABYTES
from bidsfibe.extract.voxels.measure import measure, measure_volumes
from bidsfibe.extract.voxels.scans import NATIVE, OWN_SPACES, Kind, Map, space_of
from bidsfibe.extract.voxels.segmentations import WHITE_MATTER, Segmentation

_CAT12_OLD_SPACE = "IXI555"
_CAT12_OLD_SHAPE = (121, 145, 121)
_CAT12_TEMPLATE = re.compile(r"<(?:shooting|dartel)tpm>\s*(?:<item>)?([^<]*\.nii)")


def read_grey_matter(given: ReaderInput) -> Iterator[Extraction]:
    native = [file for file in given.files if space_of(given.derivative, file) in OWN_SPACES]
    yield from measure_volumes(dict.fromkeys(native), given)
    # These were warped without modulation, and so have lost their volumes.
    warped = (file for file in given.files if file not in native)
    yield from measure((Map(file, "gm_probability", Kind.PROBABILITY) for file in warped), given)


def read_intensity(given: ReaderInput) -> Iterator[Extraction]:
    """Measure in the participant's own segmentation, relative to the white matter."""
    maps = (
        Map(file, "t1w" if "_desc-preproc_T1w." in file.name else "t2w", Kind.INTENSITY)
        for file in given.files
        if space_of(given.derivative, file) in OWN_SPACES
    )
    # Other atlases have no white matter to compare with, so their space does not matter here.
    atlases = tuple(filter(resolve_atlas_name, given.settings.atlas))
    given = replace(given, settings=replace(given.settings, atlas=atlases))
    for extraction in measure(maps, given, lambda one, _: isinstance(one.source, Segmentation)):
        # The white matter is the reference, and so all but constant.
        extraction.records = [row for row in extraction.records if row.region != WHITE_MATTER]
        yield extraction


def read_fsl_vbm(given: ReaderInput) -> Iterator[Extraction]:
    """Modulated grey-matter maps with BIDS-like names, as FSL-VBM studies share them."""
    # A modulated map lies in a template, so one that names no space is not in the T1w's.
    spaces = {file: None if "_space-" in file.name else NATIVE for file in given.files}
    return measure_volumes(spaces, given)


def read_cat12(given: ReaderInput) -> Iterator[Extraction]:
    """CAT12's modulated grey-matter maps, mwp1."""
    derivative = replace(given.derivative, producer="cat12")  # folders are named after its version
    spaces = {file: _cat12_space(file, derivative) for file in given.files}
    for extraction in measure_volumes(spaces, replace(given, derivative=derivative)):
        if derivative.named(r"(^|/)catROI_"):  # the atlas may be there to draw these regions
            extraction.refusals = {}
        yield extraction


def _cat12_space(file: File, derivative: Derivative) -> str:
    """Read the template from the report. Without one, the grid tells CAT12's two apart."""
    scan = re.escape(file.name.removeprefix("mwp1").partition(".nii")[0])
    for report in derivative.named(rf"(^|/)cat_{scan}\.xml$"):
        check_size(report.path, MAX_MEGABYTES)
        if templates := " ".join(_CAT12_TEMPLATE.findall(report.path.read_text(errors="replace"))):
            known = (space for space in (_CAT12_OLD_SPACE, ICBM_SPACE) if space in templates)
            return next(known, "CAT12custom")
    return _CAT12_OLD_SPACE if read_grid(file.path).shape == _CAT12_OLD_SHAPE else ICBM_SPACE
