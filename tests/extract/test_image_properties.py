"""Seeded random images, surfaces and transforms: however stored, and however damaged."""

import gzip

import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from nibabel.orientations import apply_orientation, inv_ornt_aff
from scipy.io import savemat
from scipy.spatial.transform import Rotation

from bidsfibe.atlases.images import read_volume
from bidsfibe.errors import DataError
from bidsfibe.extract.voxels.transforms import Route, load_transform, move
from simulations import cases_images, phantom
from tests.extract.helpers import values

KINDS = {".nii": nib.Nifti2Image, ".nii.gz": nib.Nifti1Image, ".mgz": nib.MGHImage}


@pytest.fixture(params=cases_images.CASES)
def build(request):
    return cases_images.CASES[request.param]


def store_another_way(path, rng):
    """Permute and flip the axes, leaving every voxel at its place in the world."""
    image = nib.load(path, mmap=False)
    turn = np.column_stack([rng.permutation(3), rng.choice([-1, 1], 3)])
    data = apply_orientation(np.asarray(image.dataobj), turn)
    phantom.save(path, data, image.affine @ inv_ornt_aff(turn, image.shape))


@pytest.mark.parametrize("seed", range(2))
def test_values_do_not_depend_on_the_order_of_axes(build, seed, tmp_path):
    settings, expected, _ = build(tmp_path, "01")
    order = np.random.default_rng(seed).integers(999, size=2)
    for path in sorted([*tmp_path.rglob("*.nii*"), *tmp_path.rglob("*.mgz")]):
        is_label = "dseg" in path.name or "aseg" in path.name or path.suffix == ".mgz"
        store_another_way(path, np.random.default_rng(order[int(is_label)]))
    found = values(tmp_path, "01", **settings)
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-3)


def test_any_file_cut_anywhere_is_named_or_changes_nothing(build, tmp_path):
    settings, _, _ = build(tmp_path, "01")
    expected, rng = values(tmp_path, "01", **settings), np.random.default_rng(0)
    for path in sorted(tmp_path.rglob("*")):
        if path.is_file() and path.suffix not in (".json", ".tsv"):
            content = path.read_bytes()
            for length in (rng.integers(min(80, len(content))), rng.integers(len(content))):
                path.write_bytes(content[:length])
                try:
                    found = values(tmp_path, "01", **settings)
                except DataError as error:
                    assert path.name in str(error)
                else:
                    assert found == pytest.approx(expected, nan_ok=True)
            path.write_bytes(content)


@pytest.mark.parametrize("suffix", KINDS)
@pytest.mark.parametrize("seed", range(4))
def test_volumes_are_read_as_nibabel_reads_them(tmp_path, suffix, seed):
    rng = np.random.default_rng(seed)
    dtype = np.dtype(["u1", "i2", "i4", "f4"][seed])
    data = rng.uniform(0, 99, rng.integers(1, 6, 3))
    affine = from_matvec(Rotation.random(rng=rng).as_matrix() * [1, -2, 3], rng.normal(size=3))
    if suffix == ".mgz":
        image = nib.MGHImage(data.astype(dtype), affine)
    else:  # scaled to the type, in either byte order, behind an extension, with only a qform
        image = KINDS[suffix](data, affine, KINDS[suffix].header_class(endianness="<>"[seed % 2]))
        image.set_data_dtype(dtype)
        image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"x" * 99 * seed))
        image.set_qform(affine, 1)
        image.set_sform(affine, seed // 2)
    nib.save(image, tmp_path / f"a{suffix}")
    found, expected = read_volume(tmp_path / f"a{suffix}"), nib.load(tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(found.data, expected.dataobj)
    np.testing.assert_allclose(found.grid.affine, expected.affine, atol=1e-5)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("suffix", [".nii", ".mgh"])
def test_a_damaged_header_is_read_or_named(tmp_path, suffix):
    rng, path = np.random.default_rng(0), tmp_path / f"a{suffix}"
    kind = nib.MGHImage if suffix == ".mgh" else nib.Nifti1Image
    nib.save(kind(np.ones((4, 4, 4), np.float32), phantom.RAS), path)
    whole = np.frombuffer(path.read_bytes(), np.uint8)
    for _ in range(100):
        content = whole.copy()
        content[rng.integers(90 if suffix == ".mgh" else 348, size=4)] = rng.choice(
            [0, 127, 255], 4
        )
        path.write_bytes(content.tobytes())
        try:
            assert read_volume(path).grid.voxel_volume > 0
        except DataError as error:
            assert path.name in str(error)


@pytest.mark.parametrize(
    ("name", "field", "value", "message"),
    [
        ("a.mgz", "dims", (600, 600, 600, 1), "134,217,728 voxels"),
        ("a.nii.gz", "dim", (3, 600, 600, 600, 1, 1, 1, 1), "134,217,728 voxels"),
        ("a.nii.gz", "vox_offset", 2**30, "limit of 100 MB"),
    ],
)
def test_a_compressed_giant_is_refused_without_unpacking_it(tmp_path, name, field, value, message):
    header = KINDS[name[1:]](np.ones((2, 2, 2), np.uint8), phantom.RAS).header
    header[field] = value
    # Whoever unpacks more than the header stumbles on the end, which is no gzip data.
    (tmp_path / name).write_bytes(gzip.compress(header.binaryblock + bytes(2**20)) + b"no gzip")
    with pytest.raises(DataError, match=message):
        read_volume(tmp_path / name)


@pytest.mark.parametrize("suffix", [".txt", ".mat"])
@pytest.mark.parametrize("seed", range(3))
def test_affines_move_points_as_itk_defines(tmp_path, suffix, seed):
    rng, path = np.random.default_rng(seed), tmp_path / f"xfm{suffix}"
    matrix, shift, centre = np.eye(3) + rng.normal(0, 0.2, (3, 3)), *rng.normal(0, 9, (2, 3))
    parameters = np.array([*matrix.ravel(), *shift])
    if suffix == ".mat":
        content = {"AffineTransform_double_3_3": parameters[:, None], "fixed": centre[:, None]}
        savemat(path, content, format="4")
    else:
        text = "#Insight Transform File V1.0\n#Transform 0\nTransform: AffineTransform_float_3_3\n"
        for name, numbers in {"Parameters": parameters, "FixedParameters": centre}.items():
            text += f"{name}: {' '.join(map(str, numbers))}\n"
        path.write_bytes(text.replace("\n", ["\n", "\r\n"][seed % 2]).encode())
    points, flip = rng.normal(0, 50, (5, 3)), np.array([-1, -1, 1])
    expected = (apply_affine(from_matvec(matrix, centre + shift), points * flip - centre)) * flip

    def moved(start, backwards=False):
        return np.transpose(move(list(start.T), load_transform(Route(path, backwards))))

    np.testing.assert_allclose(moved(points), expected, atol=1e-3)
    np.testing.assert_allclose(moved(expected, backwards=True), points, atol=1e-3)
    whole = path.read_bytes()
    for length in range(len(whole) - 2, 0, -7):
        path.write_bytes(whole[:length])
        with pytest.raises(DataError, match=path.name):
            moved(points)


@pytest.mark.parametrize("seed", range(3))
def test_the_tensors_solver_equals_dipys(seed):
    from dipy.core.gradients import gradient_table
    from dipy.reconst.dti import TensorModel

    from bidsfibe.extract.readers.diffusion_maps import _weighted_least_squares

    rng = np.random.default_rng(seed)
    bvecs = rng.normal(size=([7, 20, 64][seed], 3))
    bvecs /= np.linalg.norm(bvecs, axis=1, keepdims=True)
    table = gradient_table(np.sign(np.arange(len(bvecs))) * 1000, bvecs=bvecs)
    decay = np.exp(-table.bvals * (rng.uniform(1e-4, 3e-3, (300, 3)) @ bvecs.T**2))
    signal = 500 * decay + rng.normal(0, 20, decay.shape)  # at times below zero
    ours, theirs = (
        TensorModel(table, fit_method=method).fit(signal)
        for method in (_weighted_least_squares, "WLS")
    )
    np.testing.assert_allclose(ours.evals, theirs.evals, rtol=1e-6, atol=1e-10)


def test_directions_in_one_plane_give_no_tensor(tmp_path):
    _, _, series = cases_images.tensor_fit(tmp_path, "01")
    angles = np.linspace(0, 3, 16)
    np.savetxt(next(series.parent.glob("*.bvec")), [np.cos(angles), np.sin(angles), 0 * angles])
    with pytest.raises(DataError, match="too few directions"):
        values(tmp_path, "01")


def test_radial_diffusivity_of_bids_named_eigenvalues(tmp_path):
    for name, scale in {"l2": 0.004, "l3": 0.002}.items():
        stem = f"sub-01/dwi/sub-01_space-{phantom.MNI}_param-{name}"
        phantom.save_map(tmp_path / f"derivatives/dti/{stem}_dwimap.nii.gz", scale=scale)
    found = values(tmp_path, "01", atlas=phantom.save_atlas(tmp_path))
    assert found[f"{phantom.LEFT}_rd"] == pytest.approx(0.0006)
