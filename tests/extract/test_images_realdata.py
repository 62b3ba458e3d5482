"""Real images against what other programs make of them."""

import shutil

import nibabel as nib
import numpy as np
import pytest
from nibabel.freesurfer import read_annot

from bidsfibe.atlases.images import read_labels
from bidsfibe.atlases.names import split_hemisphere
from bidsfibe.atlases.volumes import load_atlases
from bidsfibe.extract.voxels.segmentations import freesurfer_regions
from bidsfibe.settings import Settings
from simulations.phantom import derivative, save
from tests.extract.helpers import extract

pytestmark = pytest.mark.realdata

SCHAEFER = "tpl-MNI152NLin6Asym_atlas-Schaefer2018v0143_res-02_desc-100Parcels17Networks_dseg"
ATLASES = {
    "nc-brainnetome/BN_Atlas_246_2mm": (246, "SFG_L_7_1"),
    "nc-jhu/JHU-ICBM-labels-1mm": (48, "Middle_Cerebellar_Peduncle"),
    f"schaefer/MNI152NLin6Asym/{SCHAEFER}": (100, "17Networks_LH_VisCent_ExStr_1"),
    "tian/Tian_Subcortex_S1_3T_1mm": (16, "HIP-rh"),
    "harvard-oxford/HarvardOxford/HarvardOxford-cortl-maxprob-thr25-2mm": (96, "Left Frontal Pole"),
}


def test_the_atlases_that_users_bring_give_nilearns_volumes(data, tmp_path):
    from nilearn.image import resample_to_img

    paths = tuple(f"{data}/atlases/{name}.nii.gz" for name in ATLASES)
    vbm = data / "aomic-piop2/derivatives/vbm"
    settings = {"derivatives": (vbm,), "atlas": paths, "atlas_space": "GM226"}
    records = extract(tmp_path, "0003", **settings)[None].values()
    image = nib.load(vbm / "subset/sub-0003/sub-0003_space-GM226_label-GM_mod.nii.gz")
    atlases = load_atlases(Settings(tmp_path, tmp_path, atlas=paths))
    for atlas, (count, first) in zip(atlases, ATLASES.values(), strict=True):
        assert (atlas.space, atlas.regions[1].name) == ("MNI152NLin6Asym", first)
        assert not atlas.wrong_sides
        labels = resample_to_img(atlas.path, image, "nearest").get_fdata().astype(int)
        expected = 8 * np.bincount(labels.ravel(), image.get_fdata().ravel())[1:]
        found = [record.value for record in records if record.atlas == atlas.name]
        assert len(found) == count
        np.testing.assert_allclose(np.nan_to_num(found), expected, rtol=1e-5)


def test_freesurfers_labels_give_freesurfers_volumes(data, tmp_path):
    """A map of ones on fMRIPrep's grid counts the voxels that FreeSurfer counted on its own."""
    real, anat = data / "aomic-piop2/derivatives", "sub-0001/anat/sub-0001_"
    root = derivative(tmp_path, "fmriprep")
    mask = nib.load(real / f"fmriprep/{anat}desc-brain_mask.nii.gz")
    save(root / f"{anat}label-GM_probseg.nii", np.ones(mask.shape, np.uint8), mask.affine)
    shutil.copy(next((real / "fmriprep").glob(f"{anat}*fsnative*")), root / "sub-0001/anat")
    mri = root / "sourcedata/freesurfer/sub-0001/mri"
    mri.mkdir(parents=True)
    shutil.copy(real / "freesurfer/sub-0001/mri/wmparc.mgz", mri)
    records = extract(tmp_path, "0001")[None]
    for _, _, voxels, _, name, *_ in _rows(real / "freesurfer/sub-0001/stats/aseg.stats"):
        if name.endswith(("Thalamus-Proper", "Putamen", "Hippocampus", "Cerebellum-Cortex")):
            side, region = split_hemisphere(name)
            found = records[f"aseg_{side}_{region}_volume"].value
            assert found == pytest.approx(int(voxels), rel=0.01)


def test_freesurfers_numbers_have_freesurfers_names(data):
    subject = data / "aomic-piop2/derivatives/freesurfer/sub-0001"
    present = frozenset(np.unique(read_labels(subject / "mri/aparc+aseg.mgz").data).tolist())
    for atlas in ("aseg", "wmparc"):
        rows = _rows(subject / f"stats/{atlas}.stats")
        theirs = {int(row[1]): split_hemisphere(row[4]) for row in rows}
        ours = {v[0]: label[1:] for label, v in freesurfer_regions(atlas, present).items()}
        assert ours.keys() - theirs.keys() <= {2, 3, 41, 42}
        assert all(theirs.get(value, name) == name for value, name in ours.items())
    for atlas, file, first in (("desikan", "aparc", 1000), ("destrieux", "aparc.a2009s", 11100)):
        names = read_annot(data / f"atlases/freesurfer/fsaverage5/label/lh.{file}.annot")[2]
        for label, (value,) in freesurfer_regions(atlas, present).items():
            assert label.atlas == atlas
            assert split_hemisphere(names[(value - first) % 1000].decode())[1] == label.region


def test_dkt_labels_are_recognised_under_another_name(data):
    path = data / "aomic-piop2/derivatives/freesurfer/sub-0001/mri/aparc.DKTatlas+aseg.mgz"
    present = frozenset(np.unique(read_labels(path).data).tolist())
    assert {label.atlas for label in freesurfer_regions("desikan", present)} == {"dkt"}


def test_cat26_maps_are_in_the_template_of_their_report(data, tmp_path):
    root = tmp_path / "derivatives/cat"
    shutil.copytree(data / "cat26-ds000114/reports", root / "report")
    affine = np.array([[-1.5, 0, 0, 90], [0, 1.5, 0, -126], [0, 0, 1.5, -72], [0, 0, 0, 1]])
    save(root / "mri/mwp1sub-01_ses-test_T1w.nii", np.ones((121, 145, 121), np.uint8), affine)
    assert 5000 < extract(tmp_path, "01")["test"]["aseg_L_Putamen_volume"].value < 9000


@pytest.mark.parametrize("name", ["small_64D.nii", "small_25.nii.gz", "small_101D.nii.gz"])
def test_the_tensor_fit_is_dipys(data, tmp_path, name):
    from dipy.core.gradients import gradient_table
    from dipy.io import read_bvals_bvecs
    from dipy.reconst.dti import TensorModel

    image, stem = nib.load(data / "dipy-small-dwi" / name), name.partition(".")[0]
    prefix = derivative(tmp_path, "qsiprep") / "sub-01/dwi/sub-01_space-ACPC_desc-"
    save(
        prefix.with_name(f"{prefix.name}aseg_dseg.nii"),
        np.full(image.shape[:3], 17, np.uint8),
        image.affine,
    )
    nib.save(image, f"{prefix}preproc_dwi.nii.gz")
    gradients = [
        shutil.copy(data / f"dipy-small-dwi/{stem}.{kind}", f"{prefix}preproc_dwi.{kind}")
        for kind in ("bval", "bvec")
    ]
    bvals, bvecs = read_bvals_bvecs(*gradients)
    used = bvals <= (2000 if stem == "small_25" else 1500)
    table = gradient_table(bvals[used], bvecs=np.nan_to_num(bvecs[used]))
    fit = TensorModel(table).fit(image.get_fdata()[..., used])
    records = extract(tmp_path, "01")[None]
    assert records["aseg_L_Hippocampus_fa"].value == pytest.approx(fit.fa[fit.fa > 0].mean(), 1e-4)
    assert records["aseg_L_Hippocampus_md"].value == pytest.approx(fit.md.mean(), 1e-4)


def _rows(path):
    return [line.split() for line in path.read_text().splitlines() if not line.startswith("#")]
