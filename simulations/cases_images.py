"""One participant from each producer of images, for the conformance suite."""

import numpy as np
from nibabel.freesurfer import write_annot, write_morph_data

from bidsfibe.atlases.regions import DESIKAN
from simulations import phantom
from simulations.phantom import CUBE_VOLUME, LAS, LEFT, LPS, MNI, RIGHT, derivative, save_map

VOLUMES = {f"{LEFT}_volume": 0.2 * CUBE_VOLUME, f"{RIGHT}_volume": 0.3 * CUBE_VOLUME}
FA = {f"{LEFT}_fa": 0.2, f"{RIGHT}_fa": 0.3}
NATIVE_FA = {"aseg_L_Hippocampus_fa": 0.2, "desikan_L_bankssts_fa": 0.1}


def cat12_map(bids_dir, label):
    path = save_map(bids_dir / f"derivatives/CAT12.9_2577/mri/mwp1sub-{label}_T1w.nii", LAS)
    return {"atlas": phantom.save_atlas(bids_dir)}, VOLUMES, path


def modulated_map(bids_dir, label):
    name = f"derivatives/vbm/sub-{label}/sub-{label}_space-GM226_label-GM_mod.nii.gz"
    settings = {"atlas": phantom.save_atlas(bids_dir), "atlas_space": "GM226"}
    return settings, VOLUMES, save_map(bids_dir / name, LAS)


def native_probability(bids_dir, label):
    anat = derivative(bids_dir, "sMRIPrep") / f"sub-{label}/anat"
    save_map(anat / f"sub-{label}_label-GM_probseg.nii.gz", to_atlas=phantom.registered)
    warp = phantom.save_registration(anat / f"sub-{label}_from-{MNI}_to-T1w_mode-image_xfm.h5")
    (anat / f"sub-{label}_from-T1w_to-{MNI}_mode-image_xfm.h5").write_text("the wrong direction")
    return {"atlas": phantom.save_atlas(bids_dir)}, VOLUMES, warp


def template_probability(bids_dir, label):
    name = f"sub-{label}/anat/sub-{label}_space-{MNI}_res-2_label-GM_probseg.nii.gz"
    path = save_map(derivative(bids_dir, "fMRIPrep") / name)
    return {"atlas": phantom.save_atlas(bids_dir)}, {f"{LEFT}_gm_probability": 0.2}, path


def intensity(bids_dir, label):
    root = derivative(bids_dir, "fMRIPrep")
    path = save_map(root / f"sub-{label}/anat/sub-{label}_desc-preproc_T2w.nii.gz", scale=731)
    phantom.save_labels(root / f"sourcedata/freesurfer/sub-{label}/mri/wmparc.mgz", LAS)
    white = (0.5 + 0.4) / 2
    expected = {"aseg_L_Hippocampus_t2w": 0.2 / white, "desikan_L_bankssts_t2w_contrast": 1.2}
    return {}, expected, path


def qsirecon_map(bids_dir, label):
    anat = derivative(bids_dir, "qsiprep") / f"sub-{label}/anat"
    phantom.save_registration(anat / f"sub-{label}_from-{MNI}_to-ACPC_mode-image_xfm.h5")
    dwi = derivative(bids_dir, "qsirecon/derivatives/qsirecon-DSIStudio") / f"sub-{label}/ses-1/dwi"
    (dwi.parents[2] / "dataset_description.json").unlink()
    name = f"sub-{label}_ses-1_space-ACPC_model-tensor_param-fa_dwimap.nii.gz"
    path = save_map(dwi / name, LPS, to_atlas=phantom.registered)
    return {"atlas": phantom.save_atlas(bids_dir)}, FA, path


def dtifit(bids_dir, label):
    folder = bids_dir / f"derivatives/dtifit/sub-{label}"
    for name, scale in {"FA": 1, "L1": 0.006, "L2": 0.004, "L3": 0.002, "S0": 900}.items():
        save_map(folder / f"dti_{name}.nii.gz", LAS, scale)
    phantom.save_labels(folder / "aparc+aseg.nii.gz", LAS)
    expected = {"aseg_L_Hippocampus_ad": 0.0012, "aseg_L_Hippocampus_rd": 0.0006}
    return {}, NATIVE_FA | expected, folder / "dti_L3.nii.gz"


def tensor_fit(bids_dir, label):
    subject = derivative(bids_dir, "qsiprep") / f"sub-{label}"
    stem = f"sub-{label}_space-ACPC_desc-"
    labels = phantom.labels_at(phantom.world(LPS))
    phantom.save(subject / f"anat/{stem}aseg_dseg.nii.gz", labels, LPS)
    phantom.save(subject / f"dwi/{stem}brain_mask.nii.gz", (labels > 0).astype(np.uint8), LPS)
    bvecs = np.random.default_rng(0).normal(size=(16, 3))
    bvecs /= np.linalg.norm(bvecs, axis=1, keepdims=True)
    bvals = np.array([0] + [1000] * 12 + [3000] * 3)
    decay = np.exp(-bvals * (bvecs**2 @ [0.0015, 0.0003, 0.0003]))
    decay[bvals == 3000] = 0.5  # far from any tensor, and so to be left out
    series = np.where((labels == 17)[..., None], decay, np.exp(-bvals * 0.0009)) * 1000
    path = phantom.save(subject / f"dwi/{stem}preproc_dwi.nii.gz", series.astype(np.float32), LPS)
    np.savetxt(subject / f"dwi/{stem}preproc_dwi.bval", bvals[None])
    np.savetxt(subject / f"dwi/{stem}preproc_dwi.bvec", bvecs.T)
    left = {"fa": 0.7698, "md": 0.0007, "ad": 0.0015, "rd": 0.0003}
    expected = {f"aseg_L_Hippocampus_{name}": value for name, value in left.items()}
    return {}, expected | {"aseg_R_Hippocampus_md": 0.0009}, path


def sulcal_depth(bids_dir, label):
    folder = bids_dir / f"derivatives/freesurfer/sub-{label}"
    names = ["unknown", *DESIKAN]
    labels = np.arange(len(names)).repeat(4)
    colours = np.array([[index + 1, 0, 0, 0] for index in range(len(names))])
    for part in ("surf", "label"):
        (folder / part).mkdir(parents=True)
    write_annot(folder / "label/rh.aparc.annot", labels, colours, names)
    write_morph_data(folder / "surf/rh.sulc", labels / 2 + np.tile([-1, 1], len(labels) // 2))
    expected = {"desikan_R_bankssts_sulc": 0.5, "desikan_R_insula_sulc": 17}
    return {}, expected, folder / "surf/rh.sulc"


CASES = {
    build.__name__: build
    for build in (
        cat12_map,
        modulated_map,
        native_probability,
        template_probability,
        intensity,
        qsirecon_map,
        dtifit,
        tensor_fit,
        sulcal_depth,
    )
}
