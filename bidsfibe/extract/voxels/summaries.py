"""Check that a map is what its name says, and turn it and one layer of labels into records."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bidsfibe.atlases.images import Volume, read_volume
from bidsfibe.errors import DataError
from bidsfibe.extract.contract import MIN_COVERAGE, File, Record
from bidsfibe.extract.units import DIFFUSIVITY, diffusivity_scale
from bidsfibe.extract.voxels.labelling import LabelLayer
from bidsfibe.extract.voxels.parcels import Parcels, Sums
from bidsfibe.extract.voxels.scans import Kind, Map
from bidsfibe.extract.voxels.segmentations import (
    WHITE_MATTER,
    freesurfer_regions,
    holds_grey_matter,
)
from bidsfibe.features import NOT_APPLICABLE

MIN_VOLUME_COVERAGE = 0.95  # whatever is missing from a region is missing from its sum

GREY_MATTER_KINDS = (Kind.AMOUNT, Kind.PROBABILITY)
# No region averages more than this, unless the map was rescaled, as to bytes or by TBSS.
_CEILINGS = {"fa": 1.5, "gm_probability": 1.01, "volume": 10}

_HIPPOCAMPUS_AND_AMYGDALA = (17, 18, 53, 54)
_CORTEX = (3, 42, *range(1001, 1036), *range(2001, 2036))
_MIN_GREY = 0.25  # of the map's 99th percentile, so that modulation and brain size do not matter
_MAX_FLUID_TO_GREY = 1.5
_MIN_BINARY_SHARE = 0.95
_MAX_INNER_SHARE = 0.1


def summarise(
    one: Map, data: np.ndarray, inside: np.ndarray | None, layer: LabelLayer, on_skeleton: bool
) -> list[Record]:
    """`inside` marks the voxels that may count, where more is known than the map itself shows."""
    parcels = layer.parcels
    values = parcels.pick(data)
    valid = np.isfinite(values)
    if one.kind in (Kind.SCALAR, Kind.SKELETON, Kind.INTENSITY):
        valid &= values != 0
    if inside is not None:
        valid &= parcels.pick(inside)
    sums = parcels.add_up(values, valid)
    totals, counts = sums.totals.tolist(), sums.counts.tolist()
    scale, sizes = _scale(one, sums, layer), parcels.sizes.tolist()
    records, needed = [], 0 if on_skeleton else MIN_COVERAGE
    for label, indices in layer.regions.items():
        if one.kind in GREY_MATTER_KINDS and not holds_grey_matter(label):
            continue
        total, count, size = (sum(part[i] for i in indices) for part in (totals, counts, sizes))
        # A region without any grey matter lies outside the mask that the map was cut with.
        coverage = count / size if count and (total or one.kind not in GREY_MATTER_KINDS) else 0.0
        if one.kind is Kind.AMOUNT:
            value = total * scale if coverage >= MIN_VOLUME_COVERAGE else math.nan
        else:
            value = total * scale / count if coverage > 0 and coverage >= needed else math.nan
        records.append(Record(*label, one.measure, value, one.unit, coverage))
    return records


def low_coverage_notes(one: Map, labels: Path, records: list[Record]) -> list[str]:
    missing = sum(math.isnan(record.value) for record in records)
    if 2 * missing <= len(records):
        return []
    needed = MIN_VOLUME_COVERAGE if one.kind is Kind.AMOUNT else MIN_COVERAGE
    return [
        f"Low coverage: {one.file.name} has no value for most regions of {labels.name}, since a "
        f"region needs data in {needed:.0%} of its voxels. Check the map's field of view, mask and "
        "space."
    ]


def contrasts(records: list[Record]) -> Iterator[Record]:
    """Compare each cortical region with the white matter under it, relative to their mean."""
    under = {(r.hemisphere, r.region, r.measure): r for r in records if r.atlas == "wmparc"}
    cortex = "desikan" if any(record.atlas == "desikan" for record in records) else "dkt"
    for grey in records:
        white = under.get((grey.hemisphere, grey.region, grey.measure))
        if white and grey.atlas == cortex:
            mean = (white.value + grey.value) / 2
            yield grey._replace(
                measure=f"{grey.measure}_contrast",
                value=(white.value - grey.value) / mean if mean else math.nan,
                unit=NOT_APPLICABLE,
                coverage=min(grey.coverage, white.coverage),
            )


def _scale(one: Map, sums: Sums, layer: LabelLayer) -> float:
    """Return the factor that brings the map to its unit."""
    means = sums.totals[sums.counts > 0] / sums.counts[sums.counts > 0]
    if means.size and np.median(means) > _CEILINGS.get(one.measure, math.inf):
        raise DataError(
            f"{one.file.path} averages {np.median(means):.4g} in its regions, which is too much "
            f"for {one.measure}. Use the map as its pipeline wrote it, without rescaling."
        )
    if one.kind is Kind.AMOUNT:
        return layer.parcels.grid.voxel_volume
    if one.kind is Kind.INTENSITY:
        return 1 / _white_matter_mean(sums, layer.parcels.present)
    return diffusivity_scale(means) if one.unit == DIFFUSIVITY else 1


def _white_matter_mean(sums: Sums, present: frozenset[int]) -> float:
    white = [
        value
        for label, values in freesurfer_regions("aseg", present).items()
        if label.region == WHITE_MATTER
        for value in present.intersection(values)
    ]
    total = sums.totals[white].sum()
    return float(total / sums.counts[white].sum()) if total > 0 else math.nan


def check_grey_matter(file: File, volume: Volume, aseg: Parcels | None) -> None:
    """Refuse a map of fluid or white matter, and one that does not lie on the brain."""
    if aseg is not None and _covers_hippocampus_and_amygdala(aseg):
        sample = _sample(volume.data)
        values = np.nan_to_num(aseg.pick(volume.data))
        parts = (
            values[np.isin(aseg.labels, grey)] for grey in (_HIPPOCAMPUS_AND_AMYGDALA, _CORTEX)
        )
        grey = max(part.mean() for part in parts if part.size)
        if sample.size and grey < _MIN_GREY * (peak := np.percentile(sample, 99)):
            why = f"it averages {grey:.2g} in the hippocampus and amygdala, and reaches {peak:.2g}"
            raise _not_grey_matter(file, why)
        return
    fluid = file.path.with_name(file.name.replace("_label-GM_", "_label-CSF_"))
    if fluid == file.path or not fluid.is_file():
        return
    if _sample(read_volume(fluid).data).sum() > _MAX_FLUID_TO_GREY * _sample(volume.data).sum():
        raise _not_grey_matter(file, f"it holds much less tissue than {fluid.name}")


def is_binary(data: np.ndarray) -> bool:
    sample = _sample(data)
    return bool(sample.size and np.mean(np.abs(sample - 1) < 0.01) > _MIN_BINARY_SHARE)


def is_skeleton(data: np.ndarray, parcels: Parcels) -> bool:
    """Test for sheets one or two voxels thick that run through most regions, as TBSS leaves."""
    has_data = np.nan_to_num(parcels.pick(data)) != 0
    if not has_data.any() or has_data.mean() >= MIN_COVERAGE:
        return False
    from scipy.ndimage import binary_erosion

    reached = len(np.unique(parcels.labels[has_data])) / len(np.unique(parcels.labels))
    mask = np.nan_to_num(data) != 0
    return reached > 0.5 and binary_erosion(mask).sum() < _MAX_INNER_SHARE * mask.sum()


def _covers_hippocampus_and_amygdala(aseg: Parcels) -> bool:
    labels = list(_HIPPOCAMPUS_AND_AMYGDALA)
    if not aseg.present.issuperset(labels):
        return False
    on_grid = np.bincount(aseg.labels, minlength=len(aseg.sizes))[labels]
    return bool((on_grid > 0.9 * aseg.sizes[labels]).all())


def _sample(data: np.ndarray) -> np.ndarray:
    """Return the positive values among a seventh of the voxels."""
    some = data.ravel(order="K")[::7]
    return some[some > 0]


def _not_grey_matter(file: File, why: str) -> DataError:
    return DataError(
        f"{file.path} does not look like grey matter: {why}. Check that the tissue classes are not "
        "swapped, and that the map is in the space that its name says."
    )
