import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bidsfibe.atlases.columns import describe_column
from bidsfibe.atlases.names import (
    parcel_atlas,
    resolve_atlas_name,
    split_hemisphere,
    split_parcel,
    split_tract,
)
from bidsfibe.atlases.readable import readable_name, structure_of
from bidsfibe.atlases.regions import (
    REGIONS,
    find_region,
    known_atlases,
    known_regions,
    without_rivals,
)
from bidsfibe.features import Feature, feature_name


def parts(feature):
    return feature and (feature.atlas, feature.hemisphere, feature.region, feature.measure)


def test_atlas_aliases():
    names = ("aparc", "Desikan-Killiany", "DK", "aparc.a2009s", "DKTatlas", "Schaefer", "aseg.mgz")
    assert [resolve_atlas_name(name) for name in names] == [
        *["desikan"] * 3,
        "destrieux",
        "dkt",
        None,
        None,
    ]


def test_label_names_across_versions():
    assert split_hemisphere("Left-Thalamus-Proper") == split_hemisphere("Left-Thalamus")
    assert split_hemisphere("ctx_rh_G&S_paracentral") == ("R", "G_and_S_paracentral")


@pytest.mark.parametrize(
    ("column", "header", "expected"),
    [
        ("lh_insula_meancurv", "lh.aparc.meancurv", "desikan L insula curvature"),
        ("rh_insula_area", "rh.aparc.DKTatlas.area", "dkt R insula area"),
        ("lh_G&S_subcentral_volume", "id", "destrieux L G_and_S_subcentral volume"),
        ("lh_MeanThickness_thickness", "lh.aparc.thickness", "global L Cortex thickness"),
        ("Left.Thalamus.Proper", "id", "aseg L Thalamus volume"),
        ("X3rd.Ventricle", "id", "aseg n/a 3rd-Ventricle volume"),
        ("Right-Putamen", "Measure:mean", "aseg R Putamen intensity"),
        ("wm-lh-insula", "Measure:volume", "wmparc L insula volume"),
        ("lhCorticalWhiteMatterVol", "Measure:volume", "global L CerebralWhiteMatter volume"),
        ("BrainSegVolNotVent", "lh.aparc.area", "global n/a BrainSegNotVent volume"),
        ("eTIV", "id", "global n/a tiv volume"),
        ("ICV", "id", "global n/a tiv volume"),
        ("tracts_L_Arcuate_seg2_dki_md", "id", "tracts L Arcuate_seg2 dki_md"),
        ("age", "Measure:volume", None),
        ("global_cognition_score", "id", None),
        ("CSF", "id", None),
    ],
)
def test_columns(column, header, expected):
    assert parts(describe_column(column, header)) == (expected and tuple(expected.split()))


def test_our_own_names_are_recognised():
    for atlas, regions in REGIONS.items():
        for region in regions:
            what = (atlas, "L", region, "wm_fa")
            assert parts(describe_column(feature_name(*what), "participant_id")) == what


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.text("lrhLR_.- Vvoinsula&/", max_size=14), st.text(max_size=8))
def test_any_text_has_a_readable_name(column, header):
    feature = describe_column(column, header) or Feature(column)
    assert feature.name == column
    assert readable_name(feature) or not column
    assert split_tract(column)[0] in ("L", "R", "n/a")


@pytest.mark.parametrize(
    "name",
    [
        "CST_L",
        "Left Corticospinal",
        "lh.cst_AS",
        "ProjectionBrainstem_CorticospinalTractL",
        "Corticospinal_Tract_L",
    ],
)
def test_one_name_for_a_tract(name):
    assert split_tract(name) == ("L", "Corticospinal")


@pytest.mark.parametrize(
    ("what", "expected"),
    [
        ("desikan L superiorfrontal thickness", "Left superior frontal gyrus, thickness"),
        ("destrieux R S_central area", "Right central sulcus, surface area"),
        ("aseg n/a Brain-Stem volume", "Brainstem, volume"),
        ("tracts L Arcuate_seg2 fa", "Left arcuate fasciculus, segment 2, FA"),
        ("tracts R FrontalAslantTract md", "Right frontal aslant tract, MD"),
        ("bna L SFG_L_7_1 volume", "Left superior frontal gyrus, part 1 of 7, volume"),
        ("bna R Tha_R_8_2 n/a", "Right thalamus, part 2 of 8"),
        ("mine L XYZ_L_7_1 volume", "XYZ L 7 1, volume"),
        ("global n/a tiv volume", "Intracranial volume"),
        ("hippocampus L CA1-head volume", "Left CA1 (head), volume"),
        ("glasser R a9-46v thickness", "Right area a9-46v, thickness"),
        ("schaefer200x17 L 17Networks_LH_ContA_IPS_2 n/a", "Left control network A, IPS 2"),
        ("4S156Parcels R RH_Vis_5 n/a", "Right visual network, parcel 5"),
    ],
)
def test_readable_names(what, expected):
    assert readable_name(Feature("x", "table", *what.split())) == expected


@pytest.mark.parametrize(
    ("what", "expected"),
    [
        ("dkt L precuneus", "Parietal lobe"),
        ("thalamus R MV(Re)", "Thalamus"),
        ("tracts L Arcuate_seg2", "Association tracts"),
        ("Gordon L L_SMhand_3", "Somatomotor network"),
        ("bna L Hipp_L_2_1", "Hippocampus"),
        ("mine L blob", ""),
    ],
)
def test_structures(what, expected):
    assert structure_of(Feature("x", "table", *what.split())) == expected


def test_each_spelling_belongs_to_one_region():
    for atlas in known_atlases():
        for region, known in known_regions(atlas).items():
            assert known.name and known.structure
            assert {find_region(atlas, s) for s in (region, *known.spellings.split())} == {region}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Commissure_CorpusCallosum_ForcepsMajor", "n/a ForcepsMajor"),
        ("ProjectionBasalGanglia_ThalamicRadiationL_Anterior", "L AnteriorThalamic"),
        ("ST_PREM_right", "R StriatoPremotor"),
        ("SLF_II_left", "L SuperiorLongitudinalII"),
        ("CC_7", "n/a CallosumSplenium"),
    ],
)
def test_tracts_of_dsi_studio_and_tractseg(name, expected):
    assert split_tract(name) == tuple(expected.split())


def test_parcels():
    assert parcel_atlas("Schaefer2018_400Parcels_17Networks_order") == "schaefer400x17"
    assert parcel_atlas("Schaefer2018_1000Parcels_7Networks") == "schaefer1000x7"
    assert [parcel_atlas(label) for label in ("HCP-MMP1", "Gordon")] == ["glasser", "Gordon"]
    assert split_parcel("glasser", "L_V1_ROI") == split_parcel("glasser", "Left_V1") == ("L", "V1")
    assert split_parcel("schaefer100x7", "7Networks_RH_Vis_1") == ("R", "7Networks_RH_Vis_1")
    assert len(known_regions("glasser")) == 180


def test_one_atlas_is_kept_for_each_part_of_the_brain():
    offered = ["first", "destrieux", "jhu", "thalamus", "aseg", "mine", "desikan"]
    assert without_rivals(offered) == ["jhu", "thalamus", "aseg", "mine", "desikan"]
    assert without_rivals(["Gordon", "4S156Parcels", "glasser"]) == ["glasser"]
