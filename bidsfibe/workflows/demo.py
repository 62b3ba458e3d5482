"""--demo: write a seeded study, whose named regions depend on age and diagnosis, and run it."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bidsfibe.atlases.columns import describe_column
from bidsfibe.atlases.names import TRACTS, split_tract
from bidsfibe.atlases.readable import readable_name
from bidsfibe.atlases.regions import DESIKAN
from bidsfibe.errors import OutputError
from bidsfibe.features import Feature, feature_name
from bidsfibe.files import read_json, write_text
from bidsfibe.parallel.runner import Runner
from bidsfibe.settings import Settings
from bidsfibe.workflows.group import run_group
from bidsfibe.workflows.participant import run_participant

NAME = "Synthetic demo study (no real people)"
N_PARTICIPANTS = 120
N_NODES = 50

# In standard deviations of a feature's noise: for one of age, or for being a patient.
PLANTED = {
    "age": {
        "desikan_L_superiorfrontal_thickness": -0.9,
        "desikan_R_superiorfrontal_thickness": -0.9,
        "desikan_L_superiortemporal_thickness": -0.9,
        "aseg_R_Lateral-Ventricle_volume": 0.9,
        "tracts_ForcepsMinor_fa": -0.9,
    },
    "diagnosis": {
        "aseg_L_Hippocampus_volume": -1.6,
        "desikan_L_middletemporal_thickness": -1.6,
        "desikan_R_precuneus_thickness": -1.4,
        "tracts_L_Uncinate_fa": -1.4,
    },
}

_VOLUMES = {"Lateral-Ventricle": 9000, "Thalamus": 7400, "Caudate": 3600, "Putamen": 4900}
_VOLUMES |= {"Pallidum": 1950, "Hippocampus": 4100, "Amygdala": 1650, "Accumbens-area": 520}
_SIDES = {"L": "Left", "R": "Right"}
_TRACTS = [
    *(f"{side} {t}" for side in _SIDES.values() for t in ("Corticospinal", "Arcuate", "Uncinate")),
    "Forceps Minor",
    "Forceps Major",
]

_VERSION = "# cvs_version 7.4.1"


def study_files(n_participants: int = N_PARTICIPANTS, seed: int = 0) -> Iterator[tuple[str, str]]:
    """Give the path and text of every file, the study's description first."""
    yield "dataset_description.json", _description(NAME)
    yield "README", "\n".join([f"{NAME}, written by bidsfibe --demo.", *planted_effects(), ""])
    yield "derivatives/freesurfer/dataset_description.json", _description(NAME, "FreeSurfer")
    yield "derivatives/pyafq/dataset_description.json", _description(NAME, "pyAFQ")
    rng = np.random.default_rng(seed)
    cortex = {region: (rng.uniform(600, 5000), rng.uniform(2.2, 3.0)) for region in DESIKAN}
    rows = ["participant_id\tage\tsex\tdiagnosis"]
    for number in range(1, n_participants + 1):
        subject, age = f"sub-{number:03}", rng.integers(20, 81)
        is_patient, sex = rng.random() < 0.42, rng.choice(["F", "M"])
        rows.append(f"{subject}\t{age}\t{sex}\t{'patient' if is_patient else 'control'}")
        person = _Person(rng, {"age": (age - 50) / 17.6, "diagnosis": float(is_patient)})
        stats = f"derivatives/freesurfer/{subject}/stats"
        yield f"{stats}/aseg.stats", person.aseg()
        yield f"{stats}/lh.aparc.stats", person.aparc("L", cortex)
        yield f"{stats}/rh.aparc.stats", person.aparc("R", cortex)
        dwi = f"derivatives/pyafq/{subject}/dwi"
        yield f"{dwi}/{subject}_desc-profiles_tractography.csv", person.profiles()
    yield "participants.tsv", "\n".join(rows) + "\n"
    yield "participants.json", json.dumps({"age": {"Units": "years"}}, indent=2) + "\n"


def planted_effects() -> list[str]:
    """Say in sentences what an analysis should find."""
    sentences = []
    for target, effects in PLANTED.items():
        phrases = (
            f"{readable_name(describe_column(name, '') or Feature(name))} "
            f"({'higher' if size > 0 else 'lower'})"
            for name, size in effects.items()
        )
        sentences.append(f"Planted for {target}: {'; '.join(phrases)}.")
    return [*sentences, "Nothing is planted for sex, so nothing should predict it."]


def _description(name: str, pipeline: str | None = None) -> str:
    content: dict[str, object] = {"Name": name, "BIDSVersion": "1.10.0"}
    if pipeline:
        imitation = {"Name": pipeline, "Description": "Made-up values in this pipeline's format"}
        content |= {"DatasetType": "derivative", "GeneratedBy": [imitation]}
    return json.dumps(content, indent=2) + "\n"


class _Person:
    def __init__(self, rng: np.random.Generator, traits: dict[str, float]) -> None:
        self._rng = rng
        self._traits = traits
        self._size = rng.normal(1, 0.04)

    def _factor(self, spread: float, *name: str) -> float:
        """Draw a feature's ratio to its typical value."""
        feature = feature_name(*name)
        effect = sum(PLANTED[trait].get(feature, 0) * x for trait, x in self._traits.items())
        return 1 + spread * (effect + self._rng.normal())

    def aseg(self) -> str:
        volumes = {
            f"{word}-{region}": typical
            * self._size
            * self._factor(0.1, "aseg", side, region, "volume")
            for side, word in _SIDES.items()
            for region, typical in _VOLUMES.items()
        }
        return aseg_stats(volumes, 1.5e6 * self._size)

    def aparc(self, side: str, cortex: dict[str, tuple[float, float]]) -> str:
        regions = {}
        for region, (area, thickness) in cortex.items():
            area *= self._size * self._factor(0.12, "desikan", side, region, "area")
            thickness *= self._factor(0.04, "desikan", side, region, "thickness")
            curvature = 0.12 * self._factor(0.08, "desikan", side, region, "curvature")
            regions[region] = (area, area * thickness, thickness, curvature)
        return aparc_stats(regions)

    def profiles(self) -> str:
        arch = np.sin(np.linspace(0, np.pi, N_NODES))
        tracts = {}
        for tract in _TRACTS:
            fa = (0.35 + 0.2 * arch) * self._factor(0.05, TRACTS, *split_tract(tract), "fa")
            md = (8.6e-4 - 1e-4 * arch) * self._factor(0.04, TRACTS, *split_tract(tract), "md")
            noise = self._rng.normal(1, 0.1, (N_NODES, 2))
            tracts[tract] = (np.column_stack([fa, md]) * noise).tolist()
        return profiles_csv(tracts)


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


logger = logging.getLogger(__name__)


def run_demo(folder: Path, runner: Runner, nprocs: int) -> None:
    settings = Settings(folder / "bids", folder / "out", nprocs=nprocs)
    write_study(settings.bids_dir, settings.output_dir)
    logger.info("Wrote a synthetic study to %s. It holds no real people.", settings.bids_dir)
    run_participant(replace(settings, level="participant"), runner)
    run_group(settings, runner)
    for sentence in planted_effects():
        logger.info(sentence)


def write_study(bids_dir: Path, output_dir: Path) -> None:
    """Write what is missing or different, so that a second demo finds its work done."""
    if not _is_demo(bids_dir):
        for folder in (bids_dir, output_dir):
            if folder.is_file() or any(folder.glob("[!.]*")):
                raise OutputError(f"{folder} is not the demo's own. Give --demo a new folder.")
    for name, text in study_files():
        path = bids_dir / name
        if not path.is_file() or path.read_bytes() != text.encode():
            write_text(path, text)


def _is_demo(bids_dir: Path) -> bool:
    try:
        return read_json(bids_dir / "dataset_description.json")["Name"] == NAME
    except (OSError, ValueError, LookupError, TypeError):
        return False
