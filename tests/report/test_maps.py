"""Plant a region, and look for it in the exported pixels and values."""

import re
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nibabel.affines import apply_affine
from PIL import Image

from bidsfibe.atlases.regions import REGIONS
from bidsfibe.features import Feature
from bidsfibe.report import viewer
from bidsfibe.report.colours import ColourScale
from bidsfibe.report.gallery import Gallery
from bidsfibe.report.maps.draw import BrainMap, MapMaker, find_layout, placed
from bidsfibe.report.maps.panel import Mark, Panel, RegionBars
from bidsfibe.report.maps.surfaces import Cortex
from bidsfibe.report.maps.volumes import label_values
from bidsfibe.settings import Settings
from simulations.saved_results import method_results, region, target_results

KEY_ROWS = 132  # the title and the colour key, at 300 dpi
PLANTED_MM = np.array([-40, 24, 10])


def draw(folder, selected, atlas=(), **changes):
    results = target_results(method_results(selected, **changes))
    [method] = results.methods
    maker = MapMaker(results, Settings(folder, folder, atlas=atlas))
    sets = {"weights": maker.weights(method), "frequencies": maker.frequencies(method)}
    saved = {name: [one.save(Gallery(folder), True) for one in sets[name]] for name in sets}
    return SimpleNamespace(**saved)


def file_of(folder, picture, label):
    return folder / next(path for path, kind in picture.files.items() if kind == label)


def coloured(folder, picture):
    """The rows and columns below the key that are clearly red, and clearly blue."""
    with Image.open(file_of(folder, picture, "PNG")) as image:
        assert round(image.info["dpi"][0]) == 300
        pixels = np.asarray(image, int)[KEY_ROWS:]
    warmth = pixels[..., 0] - pixels[..., 2]
    return warmth > 60, warmth < -60


def centre(mask):
    """From 0 to 1, rightwards and downwards."""
    rows, columns = np.nonzero(mask)
    return columns.mean() / mask.shape[1], rows.mean() / mask.shape[0]


def centre_in_mm(path):
    image = nib.load(path)
    return apply_affine(image.affine, np.argwhere(image.get_fdata())).mean(axis=0)


def test_cortex_regions_are_on_their_side_and_in_their_place(tmp_path):
    frontal = region("desikan", "L", "rostralmiddlefrontal")
    [picture] = draw(tmp_path, {frontal: 0.5, region("desikan", "R", "cuneus"): -0.5}).weights
    red, blue = (np.array_split(mask, 4, axis=1) for mask in coloured(tmp_path, picture))

    assert not red[2].any() and not red[3].any()
    assert not blue[0].any() and not blue[1].any()
    assert centre(red[0])[0] < 0.25  # the left lateral view faces left
    assert centre(blue[2])[0] > 0.75  # and so does the right medial view
    assert "<title>Left rostral middle frontal" in file_of(tmp_path, picture, "SVG").read_text()


def test_gifti_holds_the_signed_weight_where_the_region_is(tmp_path):
    from nilearn.datasets import load_fsaverage

    [picture] = draw(tmp_path, {region("desikan", "L", "lateraloccipital"): -0.5}).weights
    left, right = (
        nib.load(file_of(tmp_path, picture, f"GIFTI {side}")).agg_data()
        for side in ("left", "right")
    )
    x, y, _ = load_fsaverage()["pial"].parts["left"].coordinates[left != 0].mean(axis=0)
    assert set(left) == {0, -1} and not right.any()
    assert x < -15 and y < -75


def test_subcortex_regions_are_on_their_side_and_in_their_place(tmp_path):
    selected = {region("aseg", "L", "Hippocampus"): 0.5, region("aseg", "R", "Caudate"): -0.5}
    [picture] = draw(tmp_path, selected).weights
    red, blue = coloured(tmp_path, picture)
    assert centre(red)[0] < 0.25 and centre(red)[1] > 0.5
    assert centre(blue)[0] > 0.75 and centre(blue)[1] < 0.35

    image = nib.load(file_of(tmp_path, picture, "NIfTI"))
    place = apply_affine(image.affine, np.argwhere(image.get_fdata() > 0)).mean(axis=0)
    assert np.linalg.norm(place - [-26, -22, -14]) < 6


@pytest.mark.parametrize(
    ("orientation", "space"),
    [("RAS", "MNI152NLin6Asym"), ("LAS", "MNI152NLin6Asym"), ("PIL", "Own")],
)
def test_label_image_region_is_on_the_left_however_it_is_stored(tmp_path, orientation, space):
    affine = nib.affines.from_matvec(4 * np.eye(3), [-80, -100, -50])
    places = apply_affine(affine, np.moveaxis(np.indices((41, 46, 31)), 0, -1))
    labels = np.zeros(places.shape[:3], np.int16)
    for label, middle in enumerate([PLANTED_MM, PLANTED_MM * [-1, -3, 1]], start=1):
        labels[np.linalg.norm(places - middle, axis=-1) < 11] = label
    turn = nib.orientations.ornt_transform(
        *map(nib.orientations.axcodes2ornt, ("RAS", orientation))
    )
    path = tmp_path / f"tpl-{space}_atlas-blobs_dseg.nii.gz"
    nib.Nifti1Image(labels, affine).as_reoriented(turn).to_filename(path)
    path.with_name(path.name.replace(".nii.gz", ".tsv")).write_text(
        "index\tname\n1\tA\n2\tLeft B\n"
    )

    maps = draw(tmp_path, {region("blobs", "n/a", "A"): 0.5}, atlas=(str(path),))

    [picture] = maps.weights
    # B lies on the right, but only a template has its midline at x = 0.
    assert ("such as Left B" in picture.plot.caption) == (space != "Own")
    red = coloured(tmp_path, picture)[0]
    glass, slices = red[:564], red[564:]
    left, coronal, axial, right = np.array_split(glass, 4, axis=1)
    assert not right.any()
    assert centre(left)[0] < 0.4  # in front, and this view faces left
    assert centre(coronal)[0] < 0.4
    assert centre(axial)[0] < 0.4 and centre(axial)[1] < 0.4
    assert centre(slices)[0] < 0.48 and centre(slices)[1] < 0.4  # the row of slices is centred
    assert np.allclose(centre_in_mm(file_of(tmp_path, picture, "NIfTI")), PLANTED_MM, atol=1)
    assert ("MNI152" in picture.plot.caption) == (space != "Own")


def test_tract_profile_marks_the_selected_segment(tmp_path):
    segments = {region("tracts", "L", f"Arcuate_seg{n}", "fa"): r for n, r in [(5, 0.5), (1, -0.5)]}
    [picture] = draw(tmp_path, segments).weights
    red, blue = map(centre, coloured(tmp_path, picture))
    assert blue[0] < red[0] and red[1] < blue[1]
    assert picture.tiles[0].label == "Left arcuate fasciculus"


def test_tracts_have_a_frequency_view_and_their_values_as_tables(tmp_path):
    selected = {region("tracts", "L", "Arcuate_seg5", "fa"): -0.5}
    others = {
        region("tracts", "L", "Arcuate", "fa"): 0,
        region("tracts", "L", "Arcuate_seg5", "md"): 0.2,
        region("tracts", "R", "Arcuate_seg1", "md"): 0.4,
    }
    maps = draw(tmp_path, selected, others=others)
    weights, frequencies = (
        pd.read_csv(file_of(tmp_path, picture, "TSV"), sep="\t", keep_default_na=False)
        for picture in maps.weights + maps.frequencies
    )
    assert weights[["segment", "r", "value"]].to_numpy().tolist() == [
        ["5", -0.5, -1],
        ["n/a", 0.01, 0],
    ]
    assert frequencies[["hemisphere", "measure", "value"]].to_numpy().tolist() == [
        ["L", "fa", 0.8],
        ["R", "md", 0.4],
    ]
    with Image.open(file_of(tmp_path, maps.frequencies[0], "PNG")) as image:
        pixels = np.asarray(image, int)[KEY_ROWS:]
    left, right = np.array_split(pixels[..., 2] - pixels[..., 1], 2, axis=1)  # how purple
    assert left.max() > right.max() > 30
    assert centre(left > 30)[0] > centre(right > 30)[0]  # the last segment, and the first


def test_one_panel_a_measure_and_every_region_has_a_place(tmp_path):
    selected = {
        region("desikan", "L", "insula", "thickness"): 0.5,
        region("desikan", "L", "insula", "area"): 0.5,
        region("aseg", "n/a", "CSF"): 0.5,
        region("unknown", "n/a", "Somewhere"): 0.5,
        Feature("education"): 0.5,
    }
    maps = draw(tmp_path, selected)
    names = ["desikan_thickness", "desikan_area", "aseg_volume_other", "unknown_volume"]
    assert [p.plot.name for p in maps.weights] == [f"weight_{name}" for name in names]
    for pictures in (maps.weights, maps.frequencies[1:]):
        assert ">Somewhere<" in pictures[-1].tiles[0].markup
    shown = set().union(*(picture.features for picture in maps.weights))
    assert {feature.name for feature in selected} - shown == {"education"}


def test_a_feature_without_a_direction_is_neither_red_nor_blue(tmp_path):
    [picture] = draw(tmp_path, {region("desikan", "L", "insula"): 0.01}).weights
    assert 'fill="#522494"' in picture.tiles[0].markup and "Purple" in picture.plot.caption


@pytest.mark.parametrize("atlas", ["desikan", "destrieux"])
def test_every_cortical_region_can_be_seen(atlas):
    cortex = Cortex(atlas, atlas, {"L": None, "R": None})
    regions = [region(atlas, side, name) for name in REGIONS[atlas] for side in "LR"]
    assert [feature.name for feature in regions if not cortex.holds(feature)] == []


def test_every_deep_nucleus_and_ventricle_can_be_seen():
    names = "Thalamus Caudate Putamen Pallidum Hippocampus Amygdala Accumbens-area VentralDC"
    names += " Lateral-Ventricle Inf-Lat-Vent choroid-plexus Cerebellum-Cortex"
    regions = [region("aseg", side, name) for name in names.split() for side in "LR"]
    assert [
        feature.name for feature in regions if not find_layout("aseg", None).holds(feature)
    ] == []


def test_each_subcortical_region_is_in_its_export_and_its_view_or_listed_as_undrawn():
    features = [
        region("aseg", side, name) for name in REGIONS["aseg"] for side in ("L", "R", "n/a")
    ]
    marks = [Mark(feature, value, "") for value, feature in enumerate(features, start=1)]
    panel = Panel(marks, ColourScale("", len(marks)))
    drawn, listed = placed(BrainMap("", "", "aseg", "", panel, find_layout("aseg", None)))

    [image], [table] = (one.layout.export(one.panel) for one in (drawn, listed))
    coloured = {mark.value for mark in drawn.panel.marks}
    labels, _ = viewer._coarse_anatomy(drawn.layout.volume, True)
    assert set(np.unique(image.values.dataobj)) == {0, *coloured}
    assert set(np.unique(label_values(drawn.layout.volume, drawn.panel)[labels])) == {0, *coloured}
    assert isinstance(listed.layout, RegionBars)
    assert set(table.values["value"]) == {mark.value for mark in marks} - coloured


def test_a_ventricle_is_exported_where_it_lies(tmp_path):
    [picture] = draw(tmp_path, {region("aseg", "n/a", "4th-Ventricle"): 0.5}).weights
    assert np.linalg.norm(centre_in_mm(file_of(tmp_path, picture, "NIfTI")) - [0, -46, -34]) < 6


def test_weights_take_the_direction_of_the_first_map():
    shrunk, unclear = region("aseg", "L", "Hippocampus"), region("aseg", "L", "Putamen")
    effects = pd.DataFrame(
        {"feature": [shrunk.name, unclear.name], "effect": -0.3, "q": [0.01, 0.6]}
    )
    results = target_results(method_results({shrunk: 0.5, unclear: 0.5}), effects=effects)
    [one] = MapMaker(results, None).weights(results.lead)
    marks = {mark.feature.name: mark for mark in one.panel.marks}
    assert marks[shrunk.name].value < 0 and not marks[unclear.name].signed


def test_a_tracts_bar_points_the_way_of_the_first_map():
    segment = region("tracts", "L", "Arcuate_seg5", "fa")
    effects = pd.DataFrame({"feature": [segment.name], "effect": -0.3, "q": 0.01})
    results = target_results(method_results({segment: 0.5}), effects=effects)
    [one] = MapMaker(results, None).weights(results.lead)
    bar, _ = one.plot().views[0].items[0].shapes
    (_, base), *_, (_, end) = bar.outline.parts[0]
    assert end < base


def test_a_saved_map_has_a_signed_key_and_no_text_under_7_points(tmp_path):
    [picture] = draw(tmp_path, {region("aseg", "L", "Hippocampus"): -0.5}).weights
    svg = file_of(tmp_path, picture, "SVG").read_text()
    assert ">−100%<" in svg and ">+100%<" in svg
    assert min(map(float, re.findall(r'font-size="(.*?)"', svg))) >= 7


@pytest.mark.parametrize("atlas", ["desikan", "dkt", "destrieux", "wmparc"])
def test_each_cortical_region_is_in_its_export_and_its_view(atlas):
    cortex = find_layout(atlas, None)
    features = [region(atlas, side, name) for name in REGIONS[cortex._labels] for side in "LR"]
    marks = [Mark(feature, value, "") for value, feature in enumerate(features, start=1)]
    scale = ColourScale("", len(marks))
    drawn, *_ = placed(BrainMap("", "", atlas, "", Panel(marks, scale), cortex))
    assert len(drawn.panel.marks) >= 60

    views = viewer.interactive_views(SimpleNamespace(plot=None, anchor=""), drawn)
    for side, file in zip(("left", "right"), cortex.export(drawn.panel), strict=True):
        [view] = [one for one in views if one.side == side]
        coloured = [m.value for m in drawn.panel.marks if m.feature.hemisphere == side[0].upper()]
        exported = file.values.agg_data()
        assert set(exported) == {0, *coloured} == {0, *(mark.value for mark in view.regions)}
        assert viewer._as_gifti(viewer._scaled(exported, scale)) in view.pieces


def test_a_one_voxel_region_of_a_label_image_is_in_its_export_and_its_view(tmp_path):
    labels = np.zeros((30, 30, 30), np.int16)
    labels[2:12, 2:28, 2:28] = 1
    for label, corner in enumerate(np.ndindex(2, 2, 2), start=2):
        labels[*(np.array(corner) * 5 + 18)] = label
    path = tmp_path / "tpl-Own_atlas-dots_dseg.nii.gz"
    nib.Nifti1Image(labels, np.eye(4)).to_filename(path)
    names = "".join(f"{label}\tA{label}\n" for label in range(1, 10))
    (tmp_path / "tpl-Own_atlas-dots_dseg.tsv").write_text(f"index\tname\n{names}")
    layout = find_layout("dots", Settings(tmp_path, tmp_path, atlas=(str(path),)))
    marks = [Mark(region("dots", "n/a", f"A{label}"), label, "") for label in range(1, 10)]
    [drawn] = placed(BrainMap("", "", "dots", "", Panel(marks, ColourScale("", 9)), layout))

    [image] = layout.export(drawn.panel)
    coarse, _ = viewer._coarse_anatomy(layout.volume, False)
    assert np.array_equal(image.values.dataobj, labels)
    assert set(np.unique(label_values(layout.volume, drawn.panel)[coarse])) == set(range(10))


def test_regions_without_a_drawing_have_their_own_title_and_count():
    names = [("L", "Hippocampus"), ("n/a", "CSF"), ("n/a", "WM-hypointensities")]
    effects = {region("aseg", *name): 0.4 for name in names}
    results = target_results(method_results(effects, "bayes"), confirmed=effects)
    plots = [one.plot() for one in MapMaker(results, None).confirmed()]
    assert [(plot.title, plot.subtitle) for plot in plots] == [
        ("Subcortical volume", "FreeSurfer aseg · 1 confirmed"),
        ("Subcortical volume, other regions", "FreeSurfer aseg · 2 confirmed"),
    ]
