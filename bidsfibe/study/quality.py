"""Checks across the group: outliers and mixed versions."""

import logging
from collections import Counter
from collections.abc import Mapping

import numpy as np

from bidsfibe.arrays import Floats
from bidsfibe.notes import note
from bidsfibe.study.joining.ids import Scan
from bidsfibe.study.joining.measures import Measures

logger = logging.getLogger(__name__)

_FAR = 4.0  # robust standard deviations
_SHARE = 0.1  # of a scan's measures
_MIN_FAR = 3  # measures
_MIN_SCANS = 10  # for a measure's median
_MAD_TO_SD = 1.4826
_MOST_COLUMNS = 500
_MOST_ROWS = 2000  # that give the medians


def outlier_notes(measures: Measures) -> list[str]:
    """Flag scans of which a tenth of the measures lie far from the median. None is removed."""
    values = measures.values[:, :: max(1, len(measures.features) // _MOST_COLUMNS)]
    sample = values[:: 1 + len(values) // _MOST_ROWS]
    enough = (~np.isnan(sample)).sum(axis=0) >= _MIN_SCANS
    if not enough.any():
        return []
    centre = _medians(sample)
    spread = _MAD_TO_SD * _medians(np.abs(sample - centre))
    far, present = np.zeros((2, len(values)), dtype=int)
    for column in np.flatnonzero(enough & (spread > 0)):
        distance = np.abs(values[:, column] - centre[column])
        far += distance > _FAR * spread[column]
        present += ~np.isnan(distance)
    flagged = np.flatnonzero(far >= np.maximum(_MIN_FAR, _SHARE * present))
    if not flagged.size:
        return []
    logger.warning("Outlying scans: %s.", ", ".join(str(measures.scans[row]) for row in flagged))
    return [note("outlying_scans", n_outliers=flagged.size, n_scans=len(values), distance=_FAR)]


def _medians(values: Floats) -> Floats:
    """Do as `np.nanmedian` does, several times faster."""
    ordered, counts = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0)
    middle = np.stack([(counts - 1) // 2, counts // 2])
    return np.asarray(np.take_along_axis(ordered, middle, axis=0).mean(axis=0))


def version_columns(
    versions: Mapping[Scan, Mapping[str, str]], scans: list[Scan]
) -> dict[str, list[str]]:
    """Return each producer's version for each scan, as a column that an option can name."""
    sources = sorted({source for producers in versions.values() for source in producers})
    return {
        f"{source}_version": [versions.get(scan, {}).get(source, "unknown") for scan in scans]
        for source in sources
    }


def version_notes(versions: Mapping[Scan, Mapping[str, str]]) -> list[str]:
    notes: list[str] = []
    for source in sorted({source for producers in versions.values() for source in producers}):
        used = {scan: found[source] for scan, found in versions.items() if source in found}
        counts = Counter(used.values()).most_common()
        if len(counts) > 1:
            rare = (
                f"{scan} ({version})" for scan, version in used.items() if version != counts[0][0]
            )
            logger.warning("Not processed with %s %s: %s.", source, counts[0][0], ", ".join(rare))
            notes.append(note("mixed_versions", source=source, counts=counts))
    return notes
