"""Spell made-up measurements as FreeSurfer and pyAFQ would have written them."""

from collections.abc import Mapping, Sequence

_VERSION = "# cvs_version 7.4.1"


def aparc_stats(regions: Mapping[str, Sequence[float]]) -> str:
    """Give ?h.aparc.stats, from each region's area, volume, thickness and curvature."""
    total_area = sum(area for area, *_ in regions.values())
    mean_thickness = sum(row[0] * row[2] for row in regions.values()) / total_area
    lines = [
        "# Table of FreeSurfer cortical parcellation anatomical statistics",
        "# generating_program mris_anatomical_stats",
        _VERSION,
        f"# Measure Cortex, WhiteSurfArea, White Surface Total Area, {total_area:.1f}, mm^2",
        f"# Measure Cortex, MeanThickness, Mean Thickness, {mean_thickness:.5f}, mm",
        "# ColHeaders StructName NumVert SurfArea GrayVol ThickAvg ThickStd MeanCurv GausCurv "
        "FoldInd CurvInd",
    ]
    lines += (
        f"{name:40} {1.5 * area:5.0f} {area:6.0f} {volume:6.0f} {thickness:6.3f} 0.550 "
        f"{curvature:9.3f}     0.025       20     2.0"
        for name, (area, volume, thickness, curvature) in regions.items()
    )
    return "\n".join(lines) + "\n"


def aseg_stats(volumes: Mapping[str, float], head_size: float) -> str:
    lines = [
        "# Title Segmentation Statistics",
        "# generating_program mri_segstats",
        _VERSION,
        "# Measure EstimatedTotalIntraCranialVol, eTIV, Estimated Total Intracranial Volume, "
        f"{head_size:.6f}, mm^3",
        f"# NRows {len(volumes)}",
        "# ColHeaders  Index NVoxels Volume_mm3 StructName",
    ]
    lines += (
        f"{index:3} {1.02 * volume:9.0f} {volume:10.1f}  {name}"
        for index, (name, volume) in enumerate(volumes.items(), 1)
    )
    return "\n".join(lines) + "\n"


def profiles_csv(tracts: Mapping[str, Sequence[Sequence[float]]]) -> str:
    """Give pyAFQ's profiles, from the FA and MD of each tract's nodes."""
    lines = ["tractID,nodeID,dti_fa,dti_md"]
    for tract, nodes in tracts.items():
        lines += (f"{tract},{node},{fa:.5g},{md:.5g}" for node, (fa, md) in enumerate(nodes))
    return "\n".join(lines) + "\n"
