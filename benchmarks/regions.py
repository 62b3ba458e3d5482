"""Regional means of a 1 mm map, beside nilearn's NiftiLabelsMasker, and a worker's peak memory.

Run as `python -m benchmarks.regions`. Times are CPU seconds, the best of three.
"""

import resource
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import nibabel as nib
import numpy as np

from benchmarks.derivatives import brain, save_warp
from bidsfibe.atlases.images import ICBM_SPACE
from bidsfibe.extract.contract import Participant
from bidsfibe.extract.discovery import find_participants
from bidsfibe.extract.scans import read_participant
from bidsfibe.extract.voxels import labelling as layers
from bidsfibe.settings import Settings

TARGET_SPEED_UP = 3
TARGET_MEGABYTES = 1000


def write_study(root: Path) -> tuple[Path, Path]:
    """Write 400 parcels of a brain on the 2009c grid, and an FA map."""
    from scipy.spatial import KDTree

    rng = np.random.default_rng(0)
    anatomy, affine = brain(1)
    inside = anatomy > 0
    voxels = np.argwhere(inside)
    labels, values = np.zeros(inside.shape, np.int16), np.zeros(inside.shape, np.float32)
    labels[inside] = 1 + KDTree(rng.choice(voxels, 400, replace=False)).query(voxels)[1]
    values[inside] = rng.uniform(0.1, 0.9, len(voxels))
    atlas = root / f"tpl-{ICBM_SPACE}_atlas-parcels_dseg.nii.gz"
    image = root / f"derivatives/dti/sub-01/dwi/sub-01_space-{ICBM_SPACE}_FA.nii.gz"
    image.parent.mkdir(parents=True)
    nib.Nifti1Image(labels, affine).to_filename(atlas)
    nib.Nifti1Image(values, affine).to_filename(image)
    (root / "atlas-parcels_dseg.tsv").write_text("".join(f"{i}\tp{i}\n" for i in range(1, 401)))
    return atlas, image


def write_native(root: Path, image: Path) -> None:
    """Write sub-02: a native map, and a 1 mm warp of the size that ANTs saves."""
    anat = root / "derivatives/smriprep/sub-02/anat"
    anat.mkdir(parents=True)
    (anat / "sub-02_label-GM_probseg.nii.gz").write_bytes(image.read_bytes())
    save_warp(anat / f"sub-02_from-{ICBM_SPACE}_to-T1w_mode-image_xfm.h5")


def extract(root: Path, atlas: Path, label: str) -> list[float]:
    """Do all that a reader does for one participant, the picture for the page included."""
    settings = Settings(root, root / "out", participant_label=(label,), atlas=(str(atlas),))
    derivatives = tuple(location.derivative for location in find_participants(settings)[label])
    extractions = read_participant(Participant(label, derivatives), settings, {})
    return [record.value for extraction in extractions for record in extraction.records]


def peak_megabytes(root: Path, atlas: Path, label: str) -> float:
    extract(root, atlas, label)
    status = Path("/proc/self/status")  # on Linux, getrusage also counts the parent's peak
    if status.exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 1000
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def best_of_three(call):
    times = []
    for _ in range(3):
        start = time.process_time()
        result = call()
        times.append(time.process_time() - start)
    return min(times), result


def main() -> None:
    from nilearn.maskers import NiftiLabelsMasker

    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        atlas, image = write_study(root)
        write_native(root, image)

        def masker():
            return NiftiLabelsMasker(atlas, standardize=None, reports=False)

        def first_map():
            layers._place_in_template.cache_clear()
            atlas.touch()
            return extract(root, atlas, "01")

        fitted = masker().fit(image)
        cases = {
            "each map of a study": (
                lambda: fitted.transform(image),
                lambda: extract(root, atlas, "01"),
            ),
            "the first, reading the atlas too": (lambda: masker().fit_transform(image), first_map),
        }
        print(f"| 1 mm map, 400 regions | nilearn | bidsfibe | Ratio (target {TARGET_SPEED_UP}) |")
        print("|---|---|---|---|")
        for name, calls in cases.items():
            (theirs, expected), (ours, found) = map(best_of_three, calls)
            np.testing.assert_allclose(found, np.ravel(expected), rtol=1e-5)
            print(
                f"| {name} | {theirs * 1000:.0f} ms | {ours * 1000:.0f} ms | {theirs / ours:.1f} |"
            )
        reading, _ = best_of_three(lambda: np.asarray(nib.load(image).dataobj))
        print(
            f"\nThe values are equal. Reading the map with nibabel takes {reading * 1000:.0f} ms.\n"
        )

        print(f"| 1 mm map | Peak memory of a worker (target {TARGET_MEGABYTES} MB) |\n|---|---|")
        for name, label in {"in the atlas's space": "01", "through a 1 mm warp": "02"}.items():
            with ProcessPoolExecutor(1, get_context("spawn")) as worker:
                peak = worker.submit(peak_megabytes, root, atlas, label).result()
            print(f"| {name} | {peak:.0f} MB |")


if __name__ == "__main__":
    main()
