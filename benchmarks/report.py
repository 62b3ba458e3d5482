"""Time the report at the usual size and at ten times that, and one map beside nilearn's.

python -m benchmarks.report [WORD ...]

Each report is made in a new process from synthetic saved results, on one core, imports included.
Every target has a finding by two methods, the case with most figures: 50 features selected, and
twice as many that some training set chose; 5 are confirmed. One target may take 10 s and 5 MB.
"""

import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import nibabel as nib
import numpy as np

from bidsfibe.atlases import geometry
from bidsfibe.atlases.regions import REGIONS, known_regions
from bidsfibe.parallel.runner import Runner
from bidsfibe.report.build import write_report
from bidsfibe.report.gallery import Gallery
from bidsfibe.report.maps.draw import MapMaker
from bidsfibe.results.records import MethodDescription, SearchCurve
from bidsfibe.results.store import StudyResults
from bidsfibe.settings import Settings
from simulations.saved_results import method_results, region, shuffles, target_results

SURFACE_MEASURES = ("thickness", "area", "volume", "curvature", "contrast")
TRACT_MEASURES = ("fa", "md", "ad", "rd", "mk", "ak", "rk", "icvf", "isovf", "od")


def surface(folder, atlases=("desikan",)):
    cortex = [
        region(atlas, side, name, measure)
        for atlas in atlases
        for side, name, measure in product("LR", REGIONS[atlas], SURFACE_MEASURES)
    ]
    nuclei = ("Thalamus", "Caudate", "Putamen", "Pallidum", "Hippocampus", "Amygdala")
    return cortex + [region("aseg", side, name) for side in "LR" for name in nuclei]


def volume(folder, n_regions=246, measures=("volume",)):
    """The template's brain at 1 mm, cut into the parts nearest to random points."""
    from nibabel.processing import resample_to_output
    from scipy.spatial import KDTree

    brain = resample_to_output(nib.Nifti1Image(*geometry.template()), 1.0, order=0)
    inside = np.argwhere(np.asarray(brain.dataobj) > 45)
    centres = np.random.default_rng(0).choice(inside, n_regions, replace=False)
    labels = np.zeros(brain.shape, np.int16)
    labels[tuple(inside.T)] = KDTree(centres).query(inside)[1] + 1
    stem = folder / "tpl-MNI152NLin6Asym_atlas-parts_dseg"
    nib.Nifti1Image(labels, brain.affine).to_filename(f"{stem}.nii.gz")
    names = [f"part{label}" for label in range(1, n_regions + 1)]
    rows = (f"{label}\t{name}\n" for label, name in enumerate(names, 1))
    stem.with_suffix(".tsv").write_text("index\tname\n" + "".join(rows))
    return [region("parts", "n/a", name, measure) for name in names for measure in measures]


def tracts(folder, n_tracts=10, n_measures=2):
    segments = ["", *(f"_seg{n}" for n in range(1, 6))]
    choices = product(
        "LR", list(known_regions("tracts"))[:n_tracts], segments, TRACT_MEASURES[:n_measures]
    )
    return [region("tracts", side, tract + part, measure) for side, tract, part, measure in choices]


CASES = {
    "Surface": (surface, {}),
    "Surface, 1,000 participants": (surface, {"n": 1000}),
    "Surface, 10,000 participants": (surface, {"n": 10_000}),
    "Surface, 10,000 participants in two classes": (surface, {"n": 10_000, "classes": ["a", "b"]}),
    "Surface, four atlases": (lambda f: surface(f, ("desikan", "dkt", "destrieux", "wmparc")), {}),
    "Surface, 15 targets": (surface, {"n_targets": 15}),
    "Surface, default run": (surface, {"default": True}),
    "Surface, default run, 15 targets": (surface, {"default": True, "n_targets": 15}),
    "Volume": (volume, {}),
    "Volume, 1,000 regions, 3 measures": (lambda f: volume(f, 1000, TRACT_MEASURES[:3]), {}),
    "Volume, 1,000 regions, 500 selected": (lambda f: volume(f, 1000), {"n_selected": 500}),
    "Tracts": (tracts, {}),
    "Tracts, 46 tracts, 10 measures": (lambda f: tracts(f, 23, 10), {}),
}


def save_results(folder, features, n_targets=1, n_selected=50, default=False, **about):
    """A `default` run has a third method, which selects nothing, and a permutation test."""
    rng, targets = np.random.default_rng(1), []
    curve = SearchCurve("ridge", list(range(1, 51)), np.geomspace(1, 0.5).tolist())
    about |= shuffles() if default else {}
    for target in range(n_targets):
        methods = []
        for name in ("fibe", "fvs"):
            shuffled = [features[at] for at in rng.permutation(len(features))]
            selected = {feature: rng.uniform(-0.5, 0.5) for feature in shuffled[:n_selected]}
            others = {f: 0.2 * (at < 2 * n_selected) for at, f in enumerate(shuffled[n_selected:])}
            given = about | {"others": others, "search": {"curves": [curve] * 5}}
            methods.append(method_results(selected, name, **given))
        if default:
            description = MethodDescription("Bayes", suffices=False)
            given = about | {"others": others, "description": description}
            methods.append(method_results(selected, "bayes", **given))
        confirmed = dict(list(selected.items())[:5])
        targets.append(target_results(*methods, target=f"score{target}", confirmed=confirmed))
    StudyResults(targets).save(folder)


def settings_of(folder):
    return Settings(folder, folder, atlas=tuple(map(str, folder.glob("*_dseg.nii.gz"))))


def time_report(folder):
    write_report(folder, settings_of(folder), Runner(1))
    return time.process_time()


def time_our_map(folder, selected):
    """SVG, PNG and the data files, from the atlas as it lies on disk."""
    results, start = target_results(method_results(selected)), time.process_time()
    maker, [method] = MapMaker(results, settings_of(folder)), results.methods
    for brain_map in maker.weights(method) + maker.frequencies(method):
        brain_map.save(Gallery(folder), with_values=True)
    return time.process_time() - start


def time_nilearns_map(folder):
    """The same views of the values that we exported, as one PNG."""
    from matplotlib import pyplot
    from nilearn import datasets, plotting

    start = time.process_time()
    if images := list(folder.glob("figures/weight_*.nii.gz")):
        figure, (above, below) = pyplot.subplots(2, figsize=(7.2, 3.6))
        plotting.plot_glass_brain(images[0], display_mode="lyrz", plot_abs=False, axes=above)
        plotting.plot_stat_map(images[0], display_mode="z", cut_coords=6, axes=below)
    else:
        figure, row = pyplot.subplots(1, 4, figsize=(7.2, 1.9), subplot_kw={"projection": "3d"})
        mesh = datasets.load_fsaverage()["pial"]
        views = product(("left", "right"), ("lateral", "medial"))
        for axes, (side, view) in zip(row, views, strict=True):
            values = nib.load(next(folder.glob(f"figures/weight_*-{side[0].upper()}_*"))).agg_data()
            plotting.plot_surf_stat_map(mesh.parts[side], values, hemi=side, view=view, axes=axes)
    figure.savefig(folder / "nilearn.png", dpi=300)
    return time.process_time() - start


def in_new_process(work, *arguments):
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        return pool.submit(work, *arguments).result()


def report_row(folder, make_features, options):
    features = make_features(folder)
    save_results(folder, features, **options)
    seconds = in_new_process(time_report, folder)
    n_figures = len(list(folder.glob("figures/**/*.svg")))
    size = (folder / "report.html").stat().st_size / 1e6
    return f"{len(features):,} | {n_figures} | {seconds:.1f} | {size:.2f}"


def map_row(folder, make_features):
    features = [f for f in make_features(folder) if f.measure == "volume" and f.atlas != "aseg"]
    selected = {feature: (-1) ** at * 0.3 for at, feature in enumerate(features[::4])}
    ours = in_new_process(time_our_map, folder, selected)
    theirs = in_new_process(time_nilearns_map, folder)
    return f"{ours:.2f} | {theirs:.2f} | {theirs / ours:.1f}×"


def print_row(name, measure, *arguments):
    if all(word in name for word in sys.argv[1:]):
        with tempfile.TemporaryDirectory() as folder:
            print(f"| {name} | {measure(Path(folder), *arguments)} |", flush=True)


def main():
    print("One target and 100 participants, unless stated.\n")
    print("| Report | Features | Figures | CPU seconds | Page, MB |\n|---|--:|--:|--:|--:|")
    for name, (make_features, options) in CASES.items():
        print_row(name, report_row, make_features, {"n": 100} | options)
    print("\n| CPU seconds | bidsfibe: weight and frequency | nilearn: weight | Ratio |")
    print("|---|--:|--:|--:|")
    print_row("Maps of a surface atlas", map_row, surface)
    print_row("Maps of a volume atlas", map_row, volume)


if __name__ == "__main__":
    main()
