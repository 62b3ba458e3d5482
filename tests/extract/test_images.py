"""Ways in which regional values go silently wrong."""

import math

import numpy as np
import pytest
from nibabel.affines import from_matvec

from bidsfibe.extract.tables import existing_tables
from bidsfibe.files import read_tsv
from simulations import phantom
from simulations.phantom import (
    LAS,
    LEFT,
    LPS,
    MNI,
    RAS,
    RIGHT,
    derivative,
    labels_at,
    paint,
    save,
    save_atlas,
    save_labels,
    save_map,
    world,
)
from tests.extract.helpers import extract, output_of, run

LABELS = labels_at(world())


def dwi(bids_dir, name, producer="mine"):
    return derivative(bids_dir, producer) / "sub-01/dwi" / f"sub-01_{name}.nii.gz"


def anat(bids_dir, name, producer="fMRIPrep", version="24.1.0"):
    return derivative(bids_dir, producer, version) / "sub-01/anat" / f"sub-01_{name}"


def values(bids_dir, session=None, **settings):
    records = extract(bids_dir, "01", **settings)[session]
    return {name: round(record.value, 6) for name, record in records.items()}


@pytest.mark.parametrize(("atlas_affine", "map_affine"), [(RAS, LAS), (LAS, RAS), (LPS, LAS)])
def test_left_stays_left(tmp_path, caplog, atlas_affine, map_affine):
    save_map(dwi(tmp_path, f"space-{MNI}_FA"), map_affine)
    found = values(tmp_path, atlas=save_atlas(tmp_path, affine=atlas_affine))
    assert (found[f"{LEFT}_fa"], found[f"{RIGHT}_fa"]) == (0.2, 0.3)
    assert "hemisphere" not in caplog.text


def test_a_left_region_on_the_right_is_reported(tmp_path, caplog):
    save_map(dwi(tmp_path, f"space-{MNI}_FA"))
    extract(tmp_path, "01", atlas=save_atlas(tmp_path, names=phantom.NAMES | {53: "Left lost"}))
    assert "other hemisphere (1 in all): Left lost" in caplog.text


def test_another_template_is_refused_naming_both(tmp_path, caplog):
    save_map(dwi(tmp_path, f"space-{MNI}_FA"))
    assert run(tmp_path, atlas=save_atlas(tmp_path, "MNI152NLin6Asym")) == ["01"]
    assert "space MNI152NLin6Asym" in caplog.text
    assert f"space {MNI}" in caplog.text
    assert not existing_tables(output_of(tmp_path), "01")


def test_an_atlas_of_no_known_space_needs_the_users_word(tmp_path, caplog):
    save_map(dwi(tmp_path, f"space-{MNI}_FA"))
    atlas = (
        str(save_labels(tmp_path / "toy.nii.gz")),
        str(tmp_path / "atlases/atlas-toy_dseg.tsv"),
    )
    save_atlas(tmp_path)
    assert run(tmp_path, atlas=atlas) == ["01"]
    assert f"--atlas-space {MNI}" in caplog.text
    assert values(tmp_path, atlas=atlas, atlas_space=MNI)[f"{LEFT}_fa"] == 0.2


def test_an_atlas_need_not_suit_every_pipeline(tmp_path):
    save_map(dwi(tmp_path, "space-MNI152NLin6Asym_FA"))
    save_map(anat(tmp_path, f"space-{MNI}_label-GM_probseg.nii.gz"))
    found = values(tmp_path, atlas=save_atlas(tmp_path, "MNI152NLin6Asym"))
    assert {name.rpartition("_")[2] for name in found} == {"fa"}


def test_an_atlas_is_not_refused_for_maps_that_would_not_use_it(tmp_path):
    save_labels(anat(tmp_path, "desc-aseg_dseg.nii.gz"))
    save_map(anat(tmp_path, "desc-preproc_T1w.nii.gz"))
    assert "aseg_L_Hippocampus_t1w" in values(tmp_path, atlas=save_atlas(tmp_path))


def test_old_cat12_maps_are_in_another_template(tmp_path, caplog):
    root = tmp_path / "derivatives/cat"
    save_map(root / "mri/mwp1sub-01_T1w.nii")
    (root / "report").mkdir()
    (root / "report/cat_sub-01_T1w.xml").write_text(
        "<S><parameter><extopts><darteltpm><item>/cat12/Template_1_IXI555_MNI152.nii</item>"
        "</darteltpm></extopts></parameter>"
        "<subjectmeasures><vol_TIV>1400</vol_TIV></subjectmeasures></S>"
    )
    assert run(tmp_path, atlas=save_atlas(tmp_path)) == ["01"]
    assert "space IXI555" in caplog.text


def old_qsiprep(tmp_path, producer="qsirecon"):
    """Plant a map whose anatomy lies 4 mm to the right of FreeSurfer's."""
    name = "space-T1w_desc-preproc_desc-dti_fa_gqiscalar"
    save_map(dwi(tmp_path, name, producer), LPS, to_atlas=lambda points: points - [4, 0, 0])
    save_labels(tmp_path / "derivatives/freesurfer/sub-01/mri/wmparc.mgz", LPS)
    return anat(tmp_path, "from-T1wNative_to-T1wACPC_mode-image_xfm.mat", "qsiprep", "0.19.1")


@pytest.mark.parametrize("producer", ["qsirecon", "dtifit"])
def test_qsipreps_t1w_space_is_not_freesurfers(tmp_path, caplog, producer):
    old_qsiprep(tmp_path, producer)
    save_labels(anat(tmp_path, "desc-aparcaseg_dseg.nii.gz"))
    save_map(anat(tmp_path, "desc-preproc_T1w.nii.gz"))
    assert not any(name.endswith("_fa") for name in values(tmp_path))
    assert "FreeSurfer's T1w space" in caplog.text
    assert "QSIPrep's AC-PC space (space-T1w)" in caplog.text


def test_qsipreps_transform_brings_freesurfers_labels(tmp_path):
    phantom.save_euler(old_qsiprep(tmp_path), (0, 0, 0), (4, 0, 0))
    found = values(tmp_path)
    assert found["aseg_L_Hippocampus_fa"] == 0.2
    assert found["desikan_L_bankssts_fa"] == 0.1
    assert found["wmparc_L_bankssts_fa"] == 0.4
    assert found["desikan_L_bankssts_fa_contrast"] == 1.2


def test_freesurfers_labels_must_land_on_qsipreps_own(tmp_path, caplog):
    transform = phantom.save_euler(old_qsiprep(tmp_path), (0, 0, 0), (0, 0, 0))
    own = labels_at(world(LPS) - [4, 0, 0])
    save(transform.with_name("sub-01_desc-aseg_dseg.nii.gz"), own, LPS)
    found = values(tmp_path)
    assert found["aseg_L_Hippocampus_fa"] == 0.2
    assert "desikan_L_bankssts_fa" not in found
    assert "by only 50%" in caplog.text


def test_fmripreps_warp_does_not_serve_qsipreps_maps(tmp_path):
    save_map(dwi(tmp_path, "space-T1w_model-tensor_param-fa_dwimap", "qsirecon"), LPS)
    phantom.save_registration(anat(tmp_path, f"from-{MNI}_to-T1w_mode-image_xfm.h5"))
    assert run(tmp_path, atlas=save_atlas(tmp_path)) == ["01"]


def test_an_unregistered_map_gets_no_labels(tmp_path, caplog):
    save_map(dwi(tmp_path, "FA"), from_matvec(2 * np.eye(3), [-22, -19, -15]))
    save_labels(tmp_path / "derivatives/freesurfer/sub-01/mri/wmparc.mgz")
    save_map(anat(tmp_path, "desc-preproc_T1w.nii.gz"))
    assert not any(name.endswith("_fa") for name in values(tmp_path))
    assert "No atlas reaches sub-*_FA.nii.gz" in caplog.text


def test_longitudinal_labels_are_not_in_a_sessions_space(tmp_path):
    subjects = tmp_path / "derivatives/freesurfer"
    save(subjects / "sub-01_ses-1.long.sub-01/mri/wmparc.mgz", LABELS[::-1])
    save_labels(subjects / "sub-01_ses-1/mri/aseg.mgz")
    save_map(derivative(tmp_path, "mine") / "sub-01/ses-1/dwi/sub-01_ses-1_space-T1w_FA.nii")
    found = values(tmp_path, "1")
    assert found["aseg_L_Hippocampus_fa"] == 0.2
    assert "desikan_L_bankssts_fa" not in found


def test_fastsurfers_labels_are_dkt_under_any_name(tmp_path):
    regions = [side + n for side in (1000, 2000) for n in range(2, 36) if n not in (4, 32, 33)]
    labels = np.resize(regions, phantom.SHAPE).astype(np.int16)
    for name in ("aparc+aseg", "aparc.DKTatlas+aseg.mapped"):
        save(tmp_path / f"derivatives/fastsurfer/sub-01/mri/{name}.mgz", labels)
    save_map(dwi(tmp_path, "space-T1w_FA"))
    found = values(tmp_path, atlas=("dkt",))
    assert [name.partition("_")[0] for name in found] == ["dkt"] * 62


def test_labels_join_by_index(tmp_path):
    save_map(dwi(tmp_path, f"space-{MNI}_FA"))
    sparse = np.where(np.isin(LABELS, (2, 17, 1001)), LABELS, 0).astype(np.float32)
    names = {1001: "a", 2: "b", 17: "c", 5: "unused"}
    found = values(tmp_path, atlas=save_atlas(tmp_path, names=names, data=sparse))
    assert found == {"toy_a_fa": 0.1, "toy_b_fa": 0.5, "toy_c_fa": 0.2}


def test_fractional_labels_are_refused(tmp_path, caplog):
    save_map(dwi(tmp_path, f"space-{MNI}_FA"))
    blurred = np.where(LABELS == 2, 2.5, LABELS).astype(np.float32)
    assert run(tmp_path, atlas=save_atlas(tmp_path, data=blurred)) == ["01"]
    assert "labels such as 2.5" in caplog.text


def test_labels_that_fmriprep_interpolated_are_not_used(tmp_path, caplog):
    save(anat(tmp_path, "desc-aparcaseg_dseg.nii.gz", version="20.2.3"), LABELS[::-1])
    save_map(anat(tmp_path, "label-GM_probseg.nii.gz", version="20.2.3"))
    save_labels(tmp_path / "derivatives/freesurfer/sub-01/mri/aseg.mgz")
    assert values(tmp_path)["aseg_L_Hippocampus_volume"] == pytest.approx(0.2 * 512)
    assert "interpolated its labels" in caplog.text


def test_a_region_lost_in_resampling_is_missing(tmp_path):
    fine = from_matvec(np.eye(3), [-23, -19, -15])
    labels = labels_at(world(fine, (48, 40, 32)) + 0.25)
    labels[1, 1, 1] = 7  # between the map's voxels
    save_map(dwi(tmp_path, f"space-{MNI}_FA"))
    atlas = save_atlas(tmp_path, names=phantom.NAMES | {7: "speck"}, affine=fine, data=labels)
    speck = extract(tmp_path, "01", atlas=atlas)[None]["toy_speck_fa"]
    assert math.isnan(speck.value)
    assert speck.coverage == 0


@pytest.mark.parametrize("outside", [0, np.nan, "mask"])
def test_voxels_outside_the_mask_are_not_averaged(tmp_path, outside):
    x, y, _ = np.moveaxis(world(), -1, 0)
    brain = (x < 10) & (y < 6)  # three quarters of the left cube, and 3/16 of the right
    if outside == "mask":
        save(dwi(tmp_path, f"space-{MNI}_desc-brain_mask"), brain.astype(np.uint8))
    noise = 0.9 if outside == "mask" else outside
    save(dwi(tmp_path, f"space-{MNI}_FA"), np.where(brain, paint(LABELS), noise))
    records = extract(tmp_path, "01", atlas=save_atlas(tmp_path))[None]
    left, right = records[f"{LEFT}_fa"], records[f"{RIGHT}_fa"]
    assert (left.value, left.coverage) == pytest.approx((0.2, 0.75))
    assert (right.value, right.coverage) == pytest.approx((np.nan, 3 / 16), nan_ok=True, abs=1e-3)


def test_true_zeros_are_averaged(tmp_path):
    stripes = paint(LABELS) * (np.arange(16) % 2)
    save(dwi(tmp_path, f"space-{MNI}_model-noddi_param-isovf_dwimap"), stripes)
    save(dwi(tmp_path, f"space-{MNI}_model-noddi_param-od_dwimap"), paint(LABELS, {17: 0.5}))
    save(anat(tmp_path, f"space-{MNI}_label-GM_probseg.nii.gz"), stripes)
    found = values(tmp_path, atlas=save_atlas(tmp_path))
    assert found[f"{LEFT}_isovf"] == found[f"{LEFT}_gm_probability"] == 0.1


def test_a_region_cut_by_the_field_of_view_has_no_volume(tmp_path):
    data = paint(LABELS, {17: 0.2, 53: 0.3})[:19]
    save(tmp_path / "derivatives/cat/mri/mwp1sub-01.nii", data)
    records = extract(tmp_path, "01", atlas=save_atlas(tmp_path))[None]
    assert records[f"{LEFT}_volume"].value == pytest.approx(0.2 * 512)
    assert math.isnan(records[f"{RIGHT}_volume"].value)
    assert records[f"{RIGHT}_volume"].coverage == 0.75
    assert math.isnan(records["toy_Under_volume"].value)  # all zeros is no volume of 0


@pytest.mark.parametrize("written", [0.0008, 0.8, 800])
def test_diffusivity_comes_in_one_unit(tmp_path, written):
    name = f"space-{MNI}_model-tensor_param-md_dwimap"
    save_map(dwi(tmp_path, name, "qsirecon"), scale=written / 0.2)
    record = extract(tmp_path, "01", atlas=save_atlas(tmp_path))[None][f"{LEFT}_md"]
    assert (record.value, record.unit) == (pytest.approx(0.0008), "mm²/s")


def test_a_rescaled_fa_is_refused(tmp_path, caplog):
    save_map(dwi(tmp_path, f"space-{MNI}_FA"), scale=10_000)
    assert run(tmp_path, atlas=save_atlas(tmp_path)) == ["01"]
    assert "too much for fa" in caplog.text


@pytest.mark.parametrize(
    ("producer", "name", "measure"),
    [
        ("qsirecon", "desc-preproc_desc-md_gqiscalar", "md"),
        ("qsirecon", "desc-preproc_desc-fa0_gqiscalar", "qa"),
        ("qsirecon", "desc-preproc_desc-FA_DKI", "dki_fa"),
        ("qsirecon", "model-tensor_mdp-fa_dwimap", "fa"),
        ("qsirecon", "fit-GQI_mdp-gfa_dwimap", "gfa"),
        ("qsirecon", "model-dki_param-md_dwimap", "dki_md"),
        ("qsirecon-DIPYDKI", "model-tensor_param-fa_dwimap", "dki_fa"),
        ("qsirecon", "model-noddi_param-icvf_desc-modulated_dwimap", "icvf_modulated"),
        ("mine", "model-DTI_desc-WLS_FA", "fa"),
    ],
)
def test_each_naming_gives_its_measure(tmp_path, producer, name, measure):
    save_map(dwi(tmp_path, f"space-{MNI}_{name}", producer))
    save_map(dwi(tmp_path, f"space-{MNI}_model-tensor_mfp-txx_dwimap", producer))
    vectors = np.ones((*phantom.SHAPE, 3), np.float32)
    save(dwi(tmp_path, f"space-{MNI}_model-noddi_param-direction_dwimap", producer), vectors)
    records = extract(tmp_path, "01", atlas=save_atlas(tmp_path))[None]
    assert {record.measure for record in records.values()} == {measure}


def test_the_first_run_at_its_finest_is_used_and_said(tmp_path, caplog):
    coarse = from_matvec(4 * np.eye(3), [-22, -18, -14])
    save_map(dwi(tmp_path, f"run-2_space-{MNI}_res-a_FA"), coarse, scale=0.5)
    save_map(dwi(tmp_path, f"run-2_space-{MNI}_res-b_FA"))
    save_map(dwi(tmp_path, f"run-10_space-{MNI}_res-b_FA"), scale=0.25)
    assert values(tmp_path, atlas=save_atlas(tmp_path))[f"{LEFT}_fa"] == 0.2
    assert "not sub-*_run-10" in caplog.text
    assert "res-a" in caplog.text


def test_native_space_comes_before_a_template(tmp_path):
    save_map(dwi(tmp_path, f"space-{MNI}_FA"), scale=0.5)
    save_map(dwi(tmp_path, "space-T1w_FA"), to_atlas=phantom.registered)
    phantom.save_registration(anat(tmp_path, f"from-{MNI}_to-T1w_mode-image_xfm.h5"))
    assert values(tmp_path, atlas=save_atlas(tmp_path))[f"{LEFT}_fa"] == 0.2


def test_sessions_stay_apart_and_share_their_anatomy_once(tmp_path):
    save_labels(anat(tmp_path, "desc-aseg_dseg.nii.gz"))
    save_map(anat(tmp_path, "label-GM_probseg.nii.gz"))
    for session in (1, 2):
        name = f"sub-01/ses-{session}/dwi/sub-01_ses-{session}_space-T1w_FA.nii.gz"
        save_map(derivative(tmp_path, "mine") / name, scale=1 / session)
    scans = extract(tmp_path, "01")
    fa = [scans[session]["aseg_L_Hippocampus_fa"].value for session in "12"]
    assert fa == pytest.approx([0.2, 0.1])
    assert [session for session in scans if "aseg_L_Hippocampus_volume" in scans[session]] == [None]


def test_qsirecons_own_atlases_are_used(tmp_path):
    labels = save_labels(dwi(tmp_path, "space-ACPC_seg-AAL116_dseg", "qsirecon"), LPS)
    names = "".join(f"{index} {name}\n" for index, name in phantom.NAMES.items())
    labels.with_name("sub-01_space-ACPC_seg-AAL116_dseg.txt").write_text(names)
    save_map(dwi(tmp_path, "space-ACPC_model-tensor_param-fa_dwimap", "qsirecon-DSIStudio"), LPS)
    assert values(tmp_path)["AAL116_R_Right deep_fa"] == 0.3


@pytest.mark.parametrize("space", [MNI, "MNI152NLin6Asym"])
def test_template_maps_get_the_bundled_atlases(tmp_path, space):
    affine = from_matvec(4 * np.eye(3), [-90, -126, -72])
    x, y, _ = np.moveaxis(world(affine, (46, 55, 46)), -1, 0)
    data = np.where(x < 0, 0.2, 0.4) + np.where(y < -50, 0.3, 0)
    save(anat(tmp_path, f"space-{space}_label-GM_probseg.nii.gz"), data, affine)
    found = values(tmp_path)
    assert len(found) == 68 + 18
    assert found["aseg_L_Putamen_gm_probability"] == 0.2
    assert found["desikan_R_parsopercularis_gm_probability"] == 0.4
    assert found["desikan_L_lateraloccipital_gm_probability"] == 0.5
    table = read_tsv(existing_tables(output_of(tmp_path), "01")[None])
    assert set(table["source"]) == {"fmriprep+bundled"}


def test_a_map_is_read_once_for_all_atlases(tmp_path, monkeypatch):
    from bidsfibe.extract.voxels import scans

    path, reads, read_volume = save_map(dwi(tmp_path, f"space-{MNI}_FA")), [], scans.read_volume
    monkeypatch.setattr(scans, "read_volume", lambda path: reads.append(path) or read_volume(path))
    found = values(tmp_path, atlas=(*save_atlas(tmp_path), "desikan", "aseg"))
    assert {name.partition("_")[0] for name in found} == {"toy", "desikan", "aseg"}
    assert reads == [path]
