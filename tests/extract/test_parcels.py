import io
import tracemalloc

import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import from_matvec
from nibabel.processing import resample_from_to
from PIL import Image
from scipy.spatial.transform import Rotation

from bidsfibe.atlases.images import Grid, Volume
from bidsfibe.errors import DataError
from bidsfibe.extract.voxels.parcels import draw_labels, place
from bidsfibe.extract.voxels.transforms import Route, load_transform, move
from simulations import phantom

POINTS = np.array([[3.0, -7, 5], [-11, 4.5, 0.5], [9, 9, -9]])


def volume(data, affine=phantom.RAS):
    return Volume(data, Grid.of(data.shape, affine))


def moved(route, points=POINTS):
    return np.transpose(move(list(points.T), load_transform(route)))


def test_a_composite_moves_points_as_itk_does(tmp_path):
    by_simpleitk = [[3, 5, 5], [-8.5, -7.5, 0.5], [-13, 17, -9]]
    path = phantom.save_registration(tmp_path / "xfm.h5")
    np.testing.assert_allclose(moved(Route(path)), by_simpleitk)


def test_a_rigid_transform_moves_points_as_itk_does(tmp_path):
    by_simpleitk = np.array(
        [[-8.0522, 6.8317, 0.0538], [-25.9143, 9.0439, -4.9008], [-10.5478, 17.8641, -18.9214]]
    )
    path = phantom.save_euler(tmp_path / "xfm.mat", (0.3, -0.2, 0.5), (4, -7, 2), (10, 20, -5))
    np.testing.assert_allclose(moved(Route(path)), by_simpleitk, atol=1e-4)
    np.testing.assert_allclose(moved(Route(path, backwards=True), by_simpleitk), POINTS, atol=1e-3)


@pytest.mark.parametrize("suffix", [".h5", ".mat", ".txt"])
@pytest.mark.parametrize("content", [b"", b"no transform\n" * 20, bytes(range(256))])
def test_a_damaged_transform_is_named(tmp_path, suffix, content):
    path = tmp_path / f"xfm{suffix}"
    path.write_bytes(content)
    with pytest.raises(DataError, match=path.name):
        load_transform(Route(path))


@pytest.mark.parametrize("seed", range(8))
def test_labels_land_where_nibabel_puts_them(seed):
    rng = np.random.default_rng(seed)
    labels = np.pad(rng.integers(0, 9, (12, 10, 8), np.uint8), 1)
    turn = Rotation.random(rng=rng).as_matrix() * rng.uniform(1, 3, 3) * rng.choice([-1, 1], 3)
    source, grid = from_matvec(turn, rng.normal(size=3)), Grid.of(phantom.SHAPE, phantom.LAS)
    (parcels,) = place([volume(labels, source)], grid)
    expected = resample_from_to(nib.Nifti1Image(labels, source), (grid.shape, grid.affine), order=0)
    assert np.mean(parcels.as_volume().data != expected.dataobj) < 1e-3


def test_midway_voxels_do_not_depend_on_how_the_atlas_is_stored():
    grid = Grid.of(phantom.SHAPE, from_matvec(2 * np.eye(3), [-22, -18, -14]))
    first, second = (
        place([volume(phantom.labels_at(phantom.world(affine)), affine)], grid)[0].as_volume()
        for affine in (phantom.RAS, phantom.LPS)
    )
    np.testing.assert_array_equal(first.data, second.data)


def test_a_header_in_metres_is_refused_without_using_memory():
    grid = Grid.of(phantom.SHAPE, np.diag([0.002, 0.002, 0.002, 1]))
    tracemalloc.start()
    with pytest.raises(DataError, match="millimetres"):
        place([volume(phantom.labels_at(phantom.world()))], grid)
    assert tracemalloc.get_traced_memory()[1] < 10e6
    tracemalloc.stop()


@pytest.mark.parametrize("affine", [phantom.RAS, phantom.LAS])
def test_the_preview_draws_left_on_the_left(affine):
    labels = (phantom.labels_at(phantom.world(affine)) == 17).astype(np.uint8)
    image = volume(labels, affine)
    picture = Image.open(io.BytesIO(draw_labels(image, *place([image], image.grid))))
    red, _, blue = np.moveaxis(np.asarray(picture.convert("RGB")), -1, 0)
    rows, columns = np.nonzero((red != blue)[:, :240])  # the axial slice
    assert columns.max() < 120
    assert rows.mean() < picture.height / 2  # and the front is up
