import gzip

import nibabel as nib
import numpy as np
import pytest

from bidsfibe.atlases.images import read_labels, read_volume
from bidsfibe.atlases.lookup import atlas_files
from bidsfibe.atlases.regions import DESIKAN
from bidsfibe.atlases.volumes import default_atlases, find_atlas, load_atlases
from bidsfibe.errors import DataError, MissingInputError, UsageError
from bidsfibe.settings import Settings
from simulations.phantom import MNI, RAS, save

THREE = np.arange(4, dtype=np.uint8).repeat(2).reshape(2, 2, 2)
TABLE = "index\tname\n1\tSFG_L_7_1\n2\tSFG_R_7_1\n3\tStem\n"


@pytest.fixture(autouse=True)
def templateflow(tmp_path, monkeypatch):
    monkeypatch.setenv("TEMPLATEFLOW_HOME", str(tmp_path / "cache/templateflow"))
    return tmp_path / "cache/templateflow"


def given(folder, *atlas, **others):
    return Settings(folder, folder / "out", atlas=tuple(map(str, atlas)), **others)


def write(folder, image, table, text=TABLE):
    path = save(folder / image, THREE)
    (folder / table).write_text(text)
    return path


@pytest.mark.parametrize(
    ("image", "table", "name", "space"),
    [
        ("mine.nii", "mine.csv", "mine", None),
        ("BN_Atlas_246_2mm.nii.gz", "BN_Atlas_246_LUT.txt", "BN_Atlas_246", None),
        ("Sub_S1_2009cAsym.nii.gz", "Sub_S1_label.txt", "Sub_S1", MNI),
        ("S_order_FSLMNI152_1mm.nii.gz", "S_order.txt", "S_order", "MNI152NLin6Asym"),
        ("a/tpl-T_cohort-2_atlas-A_scale-9_res-1_dseg.nii", "atlas-A_dseg.tsv", "A-9", "T+2"),
        ("aseg.mgz", "aseg.tsv", "custom-aseg", None),
    ],
)
def test_id_space_and_table_come_from_the_name(tmp_path, image, table, name, space):
    path = write(tmp_path, image, table)
    for other in ("atlas-B_dseg.tsv", "atlas-A_scalarstats.tsv", "Sub_S10_label.txt", "min.tsv"):
        (path.parent / other).write_text("index\tname\n1\twrong\n")
    (atlas,) = load_atlases(given(tmp_path, path))
    assert (atlas.name, atlas.space, atlas.regions[1]) == (name, space, ("SFG_L_7_1", "L"))
    np.testing.assert_array_equal(atlas.image.dataobj, THREE)


def test_a_table_is_named_after_its_image(tmp_path):
    image, table = write(tmp_path, "a.nii", "names.txt"), tmp_path / "names.txt"
    assert atlas_files(str(image), given(tmp_path, image, table)) == [image, table]
    with pytest.raises(MissingInputError, match="No label table"):
        load_atlases(given(tmp_path, image))
    with pytest.raises(UsageError, match="label image before it"):
        load_atlases(given(tmp_path, table, image))


def test_two_images_cannot_share_an_id(tmp_path):
    images = [write(tmp_path, f"a_{size}mm.nii", "a.tsv") for size in (1, 2)]
    with pytest.raises(UsageError, match="both be called a"):
        load_atlases(given(tmp_path, *images))


def test_templateflow_atlases_are_found_by_name(tmp_path, templateflow):
    for space in "AB":
        for size in (100, 200):
            for res in (1, 2):
                stem = f"tpl-{space}/tpl-{space}_{{}}atlas-Sch_desc-{size}Parcels_dseg"
                write(templateflow, stem.format(f"res-0{res}_") + ".nii", stem.format("") + ".tsv")
    (templateflow / "tpl-B/tpl-B_res-01_atlas-Sch_desc-100Parcels_dseg.nii").write_bytes(b"")

    atlases = load_atlases(given(tmp_path, "sch_100parcels"))
    assert [atlas.path.name[:12] for atlas in atlases] == ["tpl-A_res-01", "tpl-B_res-02"]
    (stated,) = load_atlases(given(tmp_path, "Sch-100Parcels", atlas_space="B"))
    assert stated.path == atlases[1].path
    with pytest.raises(UsageError, match="Sch-100Parcels, Sch-200Parcels"):
        load_atlases(given(tmp_path, "Sch"))
    with pytest.raises(UsageError, match="Did you mean 'Sch-200Parcels'"):
        atlas_files("Sch-200Parcel", given(tmp_path, level="participant"))
    assert atlas_files("neuromorphometrics", given(tmp_path, level="group")) == []


def test_a_bids_atlas_dataset_is_found_among_the_derivatives(tmp_path):
    stem = "derivatives/atlas-AAL/tpl-Colin/anat/tpl-Colin_atlas-AAL_res-1_dseg"
    write(tmp_path, f"{stem}.nii.gz", f"{stem}.tsv")
    (atlas,) = load_atlases(given(tmp_path, "AAL", "destrieux", "neuromorphometrics"))
    assert (atlas.name, atlas.space) == ("AAL", "Colin")


@pytest.mark.parametrize("text", ["a\nb\n", "a\nb\nc\nd\n", "0\ta\n1\tb\n2\tc\n", "7\ta\n8\tb\n"])
def test_a_table_that_may_be_shifted_is_refused(tmp_path, text):
    (atlas,) = load_atlases(given(tmp_path, write(tmp_path, "a.nii", "a.txt", text)))
    with pytest.raises(DataError, match="does not fit"):
        _ = atlas.image


def test_other_programs_find_their_regions(tmp_path):
    settings = given(tmp_path, write(tmp_path, "BN_Atlas_246_1mm.nii", "BN_Atlas_246_1mm.tsv"))
    atlas = find_atlas("bna", settings)
    assert atlas.index_of("BNA002SFG_R_7_1") == atlas.index_of("rSFG_7_1") == 2
    assert atlas.index_of("SFG_7_1", "L") == atlas.index_of("SFG_L_7_1", "L") == 1
    assert atlas.index_of("BNA001SFG_R_7_1") is atlas.index_of("SFG_7_1") is None
    assert find_atlas("neuromorphometrics", settings) is None


def test_the_bundled_atlases_have_the_shared_names_on_their_sides(tmp_path):
    settings = given(tmp_path)
    regions = find_atlas("desikan", settings).regions
    assert {*regions.values()} == {(name, side) for name in DESIKAN for side in "LR"}
    assert find_atlas("aseg", settings).regions[10] == ("Thalamus", "L")
    assert [atlas.wrong_sides for atlas in default_atlases(settings)] == [[]] * 4


def test_scaled_values_and_a_trailing_axis_are_read(tmp_path):
    data = np.linspace(0, 1, 8).reshape(2, 2, 2, 1)
    nib.Nifti1Image(data, RAS, dtype=np.int16).to_filename(tmp_path / "a.nii.gz")
    np.testing.assert_allclose(read_volume(tmp_path / "a.nii.gz").data, data[..., 0], atol=1e-4)


def test_an_oversized_image_is_refused_from_its_header(tmp_path):
    header = nib.Nifti1Header()
    header.set_data_shape((30_000, 30_000, 30_000))
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(4))
    with pytest.raises(DataError, match="up to 134,217,728 voxels"):
        read_volume(tmp_path / "a.nii")


@pytest.mark.parametrize(
    ("data", "affine", "cause"),
    [
        (THREE, None, "left and right are unknown"),
        (np.stack([THREE, THREE], axis=-1), RAS, "three-dimensional"),
        (0 * THREE, RAS, "labels run from 1"),
        (-THREE.astype(np.int16), RAS, "labels run from 1"),
        (THREE * np.float32(1e9), RAS, "labels run from 1"),
    ],
)
def test_an_unusable_label_image_names_the_cause(tmp_path, data, affine, cause):
    with pytest.raises(DataError, match=cause):
        read_labels(save(tmp_path / "a.nii", data, affine))


@pytest.mark.parametrize("suffix", [".nii.gz", ".mgz"])
def test_a_flipped_bit_never_changes_the_values(tmp_path, suffix):
    rng = np.random.default_rng(0)
    data = rng.random((8, 8, 8), np.float32)
    path = save(tmp_path / f"a{suffix}", data)
    whole = gzip.compress(gzip.decompress(path.read_bytes()))
    for position in rng.integers(10, len(whole), 40):
        damaged = bytearray(whole)
        damaged[position] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        with pytest.raises(DataError, match=path.name):
            read_volume(path)
