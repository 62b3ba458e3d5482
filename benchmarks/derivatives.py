"""Made-up derivatives of each pipeline, at the size that real ones have, or `scale` times that.

A writer fills a study's `derivatives` folder for `count` participants, and may return the options
that reading it needs.
"""

from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path

import h5py
import nibabel as nib
import numpy as np
import pandas as pd
from nibabel.affines import from_matvec
from nibabel.freesurfer import write_annot, write_morph_data
from nibabel.processing import resample_from_to

from bidsfibe.atlases.images import ICBM_SPACE
from bidsfibe.atlases.lookup import BUNDLED_FOLDER
from bidsfibe.atlases.regions import ASEG, DESIKAN, DESTRIEUX, WMPARC
from bidsfibe.files import write_text
from bidsfibe.workflows.demo import aparc_stats, aseg_stats
from simulations import cases_regions
from simulations.cases_tables import cat_atlas, cat_report
from simulations.phantom import save, save_atlas

FIRST = "sub-00000"
FIELD_OF_VIEW, CORNER = np.array([193, 229, 193]), np.array([-96, -132, -78])
SCALARS = {"fa": 0.5, "md": 8e-4, "ad": 1.2e-3, "rd": 6e-4}
TRACTS = [f"{side}.tract{number}" for side in ("lh", "rh") for number in range(12)]

rng = np.random.default_rng(0)


def names(count: int) -> list[str]:
    return [f"sub-{number:05}" for number in range(count)]


def alike(write_first: Callable[[Path, int], None]) -> Callable[[Path, int, int], None]:
    """Make the other participants of links to the first one's files."""

    @wraps(write_first)
    def write(root: Path, count: int, scale: int) -> None:
        write_first(root, scale)
        files = [str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()]
        for name in names(count)[1:]:
            for file in files:
                link = root / file.replace(FIRST, name)
                link.parent.mkdir(parents=True, exist_ok=True)
                link.hardlink_to(root / file)

    return write


def near(typical: float, *shape: int) -> np.ndarray:
    return typical * rng.uniform(0.8, 1.2, shape)


@alike
def freesurfer(root: Path, scale: int) -> None:
    stats, row = root / "freesurfer" / FIRST / "stats", (1234, 3456, 2.567, 0.123)
    for side in ("lh", "rh"):
        for name, regions in (("", DESIKAN), (".DKTatlas", DESIKAN), (".a2009s", DESTRIEUX)):
            text = aparc_stats(dict.fromkeys(regions, row))
            write_text(stats / f"{side}.aparc{name}.stats", text)
        contrast = "".join(f"{region} 25.1234\n" for region in DESIKAN)
        write_text(stats / f"{side}.w-g.pct.stats", f"# ColHeaders StructName Mean\n{contrast}")
    for name, regions in (("aseg", ASEG), ("wmparc", WMPARC)):
        volumes = {f"{side}-{region}": 4321.5 for side in ("Left", "Right") for region in regions}
        write_text(stats / f"{name}.stats", aseg_stats(volumes, 1.5e6))


@alike
def cat12_xml(root: Path, scale: int) -> None:
    regions = [f"{side}Region{number}" for number in range(70 * scale) for side in "lr"]
    data = {tag: str(near(3, len(regions)).tolist()) for tag in ("Vgm", "Vwm")}
    atlases = "".join(cat_atlas(f"atlas{number}", regions, **data) for number in range(5))
    write_text(root / f"cat12/label/catROI_{FIRST}_T1w.xml", f"<S>{atlases}</S>")
    settings = "<parameter>" + "<setting>1</setting>" * 1500 + "</parameter></S>"
    report = cat_report(1400).replace("</S>", settings)
    write_text(root / f"cat12/report/cat_{FIRST}_T1w.xml", report)


@alike
def qsirecon_tables(root: Path, scale: int) -> None:
    stem = f"qsirecon/{FIRST}/dwi/{FIRST}_space-ACPC"
    scalars = [*SCALARS, "qa", "gfa", "iso", "icvf"]
    bundles = [f"Association_Bundle{number}{side}" for number in range(30 * scale) for side in "LR"]
    parcels = [f"{side}_Parcel_{number}" for number in range(100 * scale) for side in ("LH", "RH")]
    for name, keys in {
        "bundles-DSIStudio_scalarstats.tsv": {"bundle": bundles, "variable_name": scalars},
        "seg-Parcels_scalarstats.tsv": {"node": parcels, "scalar": scalars},
    }.items():
        table = _every_combination(keys, {"mean": 0.8, "masked_mean": 0.8, "zero_proportion": 0.1})
        write_text(root / f"{stem}_{name}", table.to_csv(sep="\t", index=False))
    shapes = {"total_volume_mm3": 9000, "mean_length_mm": 90}
    table = _every_combination({"bundle_name": bundles}, shapes)
    write_text(root / f"{stem}_model-gqi_bundlestats.csv", table.to_csv(index=False))


@alike
def pyafq(root: Path, scale: int) -> None:
    path = root / f"afq/{FIRST}/dwi/{FIRST}_desc-profiles_tractography.csv"
    write_text(path, _profiles(scale).to_csv())


def afq_study_table(root: Path, count: int, scale: int) -> None:
    header, *rows = _profiles(scale).to_csv(index=False).splitlines(keepends=True)
    people = (f"{name},".join(["", *rows]) for name in names(count))
    write_text(root / "afq/nodes.csv", f"subjectID,{header}" + "".join(people))


@alike
def tracula_subjects(root: Path, scale: int) -> None:
    for tract in TRACTS:
        table = pd.DataFrame({name.upper(): near(x, 60 * scale) for name, x in SCALARS.items()})
        rows = table.to_csv(sep=" ", index=False, float_format="%.6g")
        path = root / f"tracula/{FIRST}/dpath/{tract}_avg16_syn_bbr/pathstats.byvoxel.txt"
        write_text(path, f"# pathway start\n{rows}# pathway end\n")


def tracula_study_tables(root: Path, count: int, scale: int) -> None:
    for name, typical in SCALARS.items():
        rows = "".join(f"{value:.6g} " * count + "\n" for value in near(typical, 60 * scale))
        for tract in TRACTS:
            path = root / f"tracula/stats/{tract}.avg16_syn_bbr.{name.upper()}.txt"
            write_text(path, " ".join(names(count)) + f" \n{rows}")


@alike
def sulcal_depth(root: Path, scale: int) -> None:
    folder, regions = root / "freesurfer" / FIRST, ["unknown", *DESIKAN]
    colours = np.array([[number + 1, 0, 0, 0] for number in range(len(regions))])
    labels = rng.integers(len(regions), size=140_000 * scale)
    for part in ("surf", "label"):
        (folder / part).mkdir(parents=True)
    for side in ("lh", "rh"):
        write_annot(folder / f"label/{side}.aparc.annot", labels, colours, regions)
        write_morph_data(folder / f"surf/{side}.sulc", rng.normal(0, 5, len(labels)))


@alike
def cat12_maps(root: Path, scale: int) -> None:
    _save_map(root / f"cat12/mri/mwp1{FIRST}_T1w.nii", 1.5, scale, 0.5)


@alike
def modulated(root: Path, scale: int) -> None:
    _save_map(root / f"vbm/{FIRST}/{FIRST}_space-{ICBM_SPACE}_label-GM_mod.nii.gz", 2, scale, 0.5)


@alike
def template_probability(root: Path, scale: int) -> None:
    name = f"{FIRST}_space-{ICBM_SPACE}_label-GM_probseg.nii.gz"
    _save_map(root / "fmriprep" / FIRST / "anat" / name, 2, scale, 0.5)


@alike
def native_probability(root: Path, scale: int) -> None:
    anat = root / "smriprep" / FIRST / "anat"
    _save_map(anat / f"{FIRST}_label-GM_probseg.nii.gz", 1, scale, 0.5)
    save_warp(anat / f"{FIRST}_from-{ICBM_SPACE}_to-T1w_mode-image_xfm.h5")


@alike
def intensity(root: Path, scale: int) -> None:
    anat = root / "fmriprep" / FIRST / "anat"
    _save_map(anat / f"{FIRST}_desc-preproc_T1w.nii.gz", 1, scale, 700)
    save(anat / f"{FIRST}_desc-aparcaseg_dseg.nii.gz", *brain(1, scale))


@alike
def diffusion_maps(root: Path, scale: int) -> None:
    stem = f"{FIRST}/dwi/{FIRST}_space-ACPC"
    save(root / f"qsiprep/{stem}_desc-aseg_dseg.nii.gz".replace("dwi", "anat"), *brain(1))
    for name, typical in SCALARS.items():
        path = root / f"qsirecon/{stem}_model-tensor_param-{name}_dwimap.nii.gz"
        _save_map(path, 2, scale, typical)


@alike
def tensor_fit(root: Path, scale: int) -> None:
    stem = f"qsiprep/{FIRST}/dwi/{FIRST}_space-ACPC_desc"
    labels, affine = brain(2, scale)
    save(root / f"{stem}-aseg_dseg.nii.gz".replace("dwi", "anat"), *brain(1))
    save(root / f"{stem}-brain_mask.nii.gz", (labels > 0).astype(np.uint8), affine)
    bvals, bvecs = np.array([0] * 4 + [1000] * 60), rng.normal(size=(64, 3))
    bvecs /= np.linalg.norm(bvecs, axis=1, keepdims=True)
    series = np.zeros((*labels.shape, len(bvals)), np.int16, order="F")
    for volume, decay in enumerate(np.exp(-bvals * (bvecs**2 @ [0.0015, 0.0004, 0.0004]))):
        series[..., volume][labels > 0] = near(1000 * decay, np.count_nonzero(labels))
    save(root / f"{stem}-preproc_dwi.nii.gz", series, affine)
    np.savetxt(root / f"{stem}-preproc_dwi.bval", bvals[None])
    np.savetxt(root / f"{stem}-preproc_dwi.bvec", bvecs.T)


def conformance_case(name: str) -> Callable[[Path, int, int], None]:
    """Write a producer's small tables as its conformance case does."""

    def write(root: Path, count: int, scale: int) -> None:
        for participant in names(count):
            cases_regions.CASES[name](root.parent, participant.removeprefix("sub-"))

    write.__name__ = name
    return write


def synthseg_study_table(root: Path, count: int, scale: int) -> None:
    columns = [f"ctx-{side}-{region}" for side in ("lh", "rh") for region in DESIKAN]
    columns = ["total intracranial", "left cerebral white matter", *columns]
    table = pd.DataFrame(near(4000, count, len(columns)), names(count), columns)
    write_text(root / "synthseg/volumes.csv", table.to_csv(index_label="subject"))


def dhcp_study_table(root: Path, count: int, scale: int) -> None:
    regions = [*cases_regions.TISSUES.split(","), *(f"Region {n} left" for n in range(87))]
    columns = [f"{kind} - {region}" for kind in ("volume", "thickness") for region in regions]
    people = [(name.removeprefix("sub-"), 1000, 40.5) for name in names(count)]
    ids = pd.MultiIndex.from_tuples(people, names=["subject ID", " session ID", " age at scan"])
    table = pd.DataFrame(near(2, count, len(columns)), ids, columns)
    write_text(root / "dhcp/reports/pipeline_all_measures.csv", table.to_csv())


@alike
def drawem_labels(root: Path, scale: int) -> None:
    labels, affine = brain(1, scale)
    save(root / f"dhcp/{FIRST}/anat/{FIRST}_desc-drawem87_dseg.nii.gz", labels % 88, affine)


def tbss(root: Path, count: int, scale: int) -> list[str]:
    """Return the options that name an atlas of tracts."""
    labels, affine = brain(1, scale)
    skeleton = np.float32(0.5) * (labels > 0) * (np.arange(labels.shape[2]) % 8 == 0)
    volumes = np.broadcast_to(skeleton[..., None], (*skeleton.shape, count))
    save(root / "tbss/stats/all_FA_skeletonised.nii.gz", volumes, affine)
    for name in names(count):
        write_text(root / f"tbss/FA/{name}_FA_FA_mask.nii.gz", "")
    tracts = {label: f"Tract{label}" for label in range(1, 49)}
    atlas = save_atlas(root.parent, ICBM_SPACE, tracts, affine, labels % 49)
    return ["--atlas", *atlas, "--atlas-space", ICBM_SPACE]


@cache
def brain(millimetres: float, scale: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Give FreeSurfer's labels of the bundled template, with `scale` times the usual voxels."""
    size = millimetres / np.cbrt(scale)
    affine = from_matvec(size * np.eye(3), CORNER)
    grid = (tuple(np.ceil(FIELD_OF_VIEW / size).astype(int)), affine)
    parts = BUNDLED_FOLDER.glob(f"tpl-{ICBM_SPACE}_*")
    labels = np.max([resample_from_to(nib.load(part), grid, order=0).dataobj for part in parts], 0)
    return labels.astype(np.int16), affine


def save_warp(path: Path) -> None:
    """Write a 1 mm warp of the size that ANTs saves."""
    with h5py.File(path, "w") as file:
        file.create_group("TransformGroup/0")
        warp = file.create_group("TransformGroup/1")
        warp["TransformType"] = [b"DisplacementFieldTransform_double_3_3"]
        origin, directions = CORNER * [-1, -1, 1], np.diag([-1, -1, 1])
        warp["TransformFixedParameters"] = [*FIELD_OF_VIEW, *origin, 1, 1, 1, *directions.flat]
        warp["TransformParameters"] = np.full(3 * FIELD_OF_VIEW.prod(), 0.3)


def _save_map(path: Path, millimetres: float, scale: int, typical: float) -> None:
    labels, affine = brain(millimetres, scale)
    data = np.zeros(labels.shape, np.float32)
    data[labels > 0] = near(typical, np.count_nonzero(labels))
    save(path, data, affine)


def _profiles(scale: int) -> pd.DataFrame:
    keys = {"tractID": TRACTS, "nodeID": range(100 * scale)}
    return _every_combination(keys, {f"dti_{name}": SCALARS[name] for name in ("fa", "md")})


def _every_combination(keys: dict, typical: dict[str, float]) -> pd.DataFrame:
    table = pd.MultiIndex.from_product(keys.values(), names=keys).to_frame(index=False)
    return table.assign(**{name: near(value, len(table)) for name, value in typical.items()})
