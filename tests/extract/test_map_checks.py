"""Maps and label tables that are not what they are called."""

import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import from_matvec

from bidsfibe.atlases.lookup import atlas_files
from bidsfibe.errors import DataError, MissingInputError
from bidsfibe.extract.tables import existing_tables, read_participant_tables
from bidsfibe.settings import Settings
from simulations import phantom
from simulations.cases_tables import write
from simulations.phantom import LEFT, MNI, RAS, RIGHT, paint, save, save_atlas, save_map
from tests.extract.helpers import extract, output_of, run, values
from tests.extract.test_images import LABELS, anat, dwi

RANKED = np.searchsorted([0, *phantom.CUBES], LABELS).astype(np.int16)  # labels 1 to 5


def test_an_unnamed_skeleton_is_averaged_over_its_voxels(tmp_path):
    save(dwi(tmp_path, f"space-{MNI}_FA"), paint(LABELS) * (np.arange(16) % 4 == 0))
    found = extract(tmp_path, "01", atlas=save_atlas(tmp_path))[None]
    assert (found[f"{RIGHT}_fa"].value, found[f"{RIGHT}_fa"].coverage) == pytest.approx((0.3, 0.25))
    assert "mine+skeleton" in existing_tables(output_of(tmp_path), "01")[None].read_text("utf-8")


@pytest.mark.parametrize("slices", [0, 7])
def test_a_map_without_any_value_fails_and_says_why(tmp_path, caplog, slices):
    save(dwi(tmp_path, f"space-{MNI}_FA"), paint(LABELS, background=0.5) * (np.arange(16) < slices))
    assert run(tmp_path, atlas=save_atlas(tmp_path)) == ["01"]
    assert "No value could be extracted. Low coverage: sub-01_space" in caplog.text


def test_a_map_that_no_atlas_reaches_fails_and_says_why(tmp_path, caplog):
    save_map(dwi(tmp_path, "FA"))
    assert run(tmp_path) == ["01"]
    assert "No atlas reaches sub-01_FA.nii.gz" in caplog.text


def test_swapped_tissue_classes_fail_that_participant(tmp_path, caplog):
    save_map(anat(tmp_path, f"space-{MNI}_label-GM_probseg.nii.gz"), scale=0.3)
    save_map(anat(tmp_path, f"space-{MNI}_label-CSF_probseg.nii.gz"))
    assert run(tmp_path, atlas=save_atlas(tmp_path)) == ["01"]
    assert "does not look like grey matter" in caplog.text
    assert "does not look like grey" in (output_of(tmp_path) / "sub-01.html").read_text("utf-8")


@pytest.mark.parametrize("scale", [1, 0.25])  # modulation leaves a newborn a quarter
def test_the_icbm_templates_white_matter_and_fluid_are_not_grey(tmp_path, scale):
    from nilearn import datasets

    loaders = (datasets.load_mni152_gm_template, datasets.load_mni152_wm_template)
    images = [load(1).slicer[::3, ::3, ::3] for load in loaders]
    grey, white = (image.get_fdata(dtype=np.float32) for image in images)
    fluid = (1 - grey - white).clip(0) * (grey + white > 0.01)
    path = anat(tmp_path, f"space-{MNI}_label-GM_desc-modulated_probseg.nii")
    save(path, grey * scale, images[0].affine)
    assert 2000 < values(tmp_path, "01")["aseg_L_Hippocampus_volume"] / scale < 6000
    for other in (white, fluid):
        save(path, other * scale, images[0].affine)
        with pytest.raises(DataError, match="does not look like grey matter"):
            values(tmp_path, "01")


def test_a_mix_of_binary_and_graded_maps_is_reported(tmp_path, caplog):
    for label, data in (("01", paint(LABELS)), ("02", np.float32(LABELS > 0))):
        name = f"derivatives/prep/sub-{label}/anat/sub-{label}_space-{MNI}_label-GM_probseg.nii"
        save(tmp_path / name, data)
    run(tmp_path, atlas=save_atlas(tmp_path))
    (note,) = read_participant_tables(output_of(tmp_path)).notes
    assert "Binary and graded" in note
    assert "maps of sub-02 are binary" in caplog.text


@pytest.mark.parametrize(
    ("data", "rows", "cause"),
    [
        (RANKED, 7, "names labels 6 to 7, which .* lacks.* confirm it by deleting"),
        (np.where(RANKED > 2, RANKED + 2, RANKED), 5, "does not fit"),
    ],
)
def test_a_table_numbered_otherwise_than_its_image_is_refused(tmp_path, data, rows, cause):
    save_map(dwi(tmp_path, f"space-{MNI}_FA"))
    atlas = save_atlas(tmp_path, names={n: f"area{n}" for n in range(1, rows + 1)}, data=data)
    with pytest.raises(DataError, match=cause):
        values(tmp_path, "01", atlas=atlas)


def test_a_mirrored_atlas_is_refused(tmp_path):
    save_map(dwi(tmp_path, f"space-{MNI}_FA"))
    with pytest.raises(DataError, match="other hemisphere"):
        values(tmp_path, "01", atlas=save_atlas(tmp_path, data=LABELS[::-1]))


def test_qsirecons_renumbered_table_names_the_labels_in_order(tmp_path):
    labels = phantom.save_labels(dwi(tmp_path, "space-ACPC_seg-toy_dseg", "qsirecon"))
    names = "".join(f"{n}\t{name}\n" for n, name in enumerate(phantom.NAMES.values(), 1))
    write(labels.with_name("sub-01_space-ACPC_seg-toy_dseg.txt"), names)
    save_map(dwi(tmp_path, "space-ACPC_model-tensor_param-fa_dwimap", "qsirecon"))
    found = values(tmp_path, "01")
    assert (found[f"{LEFT}_fa"], found[f"{RIGHT}_fa"]) == pytest.approx((0.2, 0.3))


def test_labels_stored_with_a_scale_factor(tmp_path):
    save_map(dwi(tmp_path, f"space-{MNI}_FA"))
    atlas, slope = save_atlas(tmp_path), 3001 / 32767
    image = nib.Nifti1Image(np.rint(LABELS / slope).astype(np.int16), RAS)
    image.header.set_slope_inter(slope, 0)
    nib.save(image, atlas[0])
    assert values(tmp_path, "01", atlas=atlas)[f"{LEFT}_fa"] == pytest.approx(0.2)


def test_an_empty_placeholder_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("TEMPLATEFLOW_HOME", str(tmp_path / "home"))
    path = write(tmp_path / f"home/tpl-{MNI}/tpl-{MNI}_atlas-toy_dseg.nii.gz", "")
    for atlas in ("toy", str(path)):
        with pytest.raises(MissingInputError, match=f"{path.name} is an empty placeholder"):
            atlas_files(atlas, Settings(tmp_path, tmp_path / "out", level="participant"))


def test_two_measures_called_msd_stay_apart(tmp_path):
    for model, scale in (("msdki", 4), ("mapmri", 0.00075)):
        save_map(dwi(tmp_path, f"space-{MNI}_model-{model}_param-msd_dwimap"), scale=scale)
    found = values(tmp_path, "01", atlas=save_atlas(tmp_path))
    assert (found[f"{LEFT}_msdki_msd"], found[f"{LEFT}_msd"]) == pytest.approx((0.0008, 0.00015))


def test_freesurfers_labels_of_a_t2w_do_not_serve_the_t1w(tmp_path):
    write(anat(tmp_path, "from-fsnative_to-T2w_mode-image_xfm.txt", "NiBabies"), "")
    save_map(anat(tmp_path, "desc-preproc_T1w.nii.gz", "NiBabies"), from_matvec(2 * np.eye(3)))
    phantom.save_labels(tmp_path / "derivatives/freesurfer/sub-01/mri/aseg.mgz")
    assert values(tmp_path, "01") == {}
