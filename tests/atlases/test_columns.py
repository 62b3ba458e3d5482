import csv

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bidsfibe.atlases.columns import describe_column, describe_columns, in_current_names
from bidsfibe.atlases.readable import readable_name, structure_of
from bidsfibe.atlases.regions import known_regions
from bidsfibe.features import Feature, feature_name
from simulations import column_names


def parts(feature):
    return feature and (feature.atlas, feature.hemisphere, feature.region, feature.measure)


def header(path):
    with path.open() as file:
        return next(csv.reader(file))


SAME_MEASURE = {
    "aseg L Hippocampus volume mm³": [
        *(
            "Lhippo",
            "ST29SV",
            "st29sv",
            "FS_L_Hippo_Vol",
            "left hippocampus",
            "smri_vol_scs_hpuslh",
        ),
        *("mr_y_smri__vol__aseg__hc__lh_sum", "ST29SV_UCSFFSX_11_02_15", "LEFT_HIPPOCAMPUS_VOLUME"),
        *("26562-2.0", "f.26562.3.0", "X26562.2.0", "p26562_i2", "participant.p26562_i2_a0"),
        *("n_26562_2_0", "x26562_2_0", "volume_of_hippocampus_f26562_2_0", "ukb26562"),
        "aseg_lh_volume_Hippocampus",
        "img_bibsnet_space.T2w_desc.aseg_volumes_Left.Hippocampus",
    ],
    "desikan R bankssts thickness mm": [
        *("R_bankssts_thickavg", "ST72TA", "FS_R_Bankssts_Thck", "26857-2.0"),
        *("smri_thick_cdk_banksstsrh", "mr_y_smri__thk__dsk__bstmps__rh_mean"),
        *("smri_thick_cort.desikan_bankssts.rh", "ctx.rh.bankssts_thickness"),
    ],
    "destrieux L G_and_S_frontomargin thickness mm": [
        *("mrisdp_1", "27403-2.0", "lh_G.S_frontomargin_thickness"),
        "aparc.a2009s_lh_thickness_G.S.frontomargin",
    ],
    "global n/a tiv volume mm³": [
        *("ST10CV", "26521-2.0", "FS_InterCranial_Vol", "smri_vol_scs_intracranialv"),
        *("mr_y_smri__vol__aseg__icv_sum", "total intracranial"),
    ],
    "global L Cortex area mm²": ["LSurfArea", "ST28SA", "26721-2.0", "smri_area_cdk_totallh"],
    "tracts L Corticospinal md mm²/s": ["25523-2.0", "dmri_dtimd_fiberat_cstlh"],
    "desikan L insula volume mm³": ["ctx-lh-insula", "ctx_lh_insula", "CTX_LH_INSULA_VOLUME"],
    "glasser L p9-46v thickness mm": ["lh_L_p9-46v_ROI_thickness", "L_p9.46v_ROI_thickness"],
}


@pytest.mark.parametrize("expected", SAME_MEASURE)
def test_every_spelling_of_a_measure(expected):
    for column in SAME_MEASURE[expected]:
        feature = describe_column(column)
        assert feature and (*parts(feature), feature.unit) == tuple(expected.split()), column


def test_names_that_only_resemble_a_consortiums():
    names = ["25011", "p25011", "25011-0.0", "ST999SV", "mrisdp_0", "mrisdp_1511", "FS_score"]
    names += ["CST_L", "CC", "SLF_R", "L_V1", "R_44", "L_hand_thickavg", "hippocampus_L_volume_z"]
    assert describe_columns(names) == [None] * len(names)


@pytest.mark.parametrize(
    ("file_name", "measure"),
    [("combinedROItable.csv", "fa"), ("combinedROItable_MD.csv", "md"), ("dti.csv", "n/a")],
)
def test_enigma_dti_takes_its_measure_from_a_name(file_name, measure):
    names = ["Age", "AverageFA", "FX/ST-L", "CST.R", "RD_GCC", *known_regions("enigmadti")]
    assert list(map(parts, describe_columns(names, "subjectID", file_name)[:5])) == [
        None,
        ("global", "n/a", "Skeleton", measure),
        ("enigmadti", "L", "FXST", measure),
        ("enigmadti", "R", "CST", measure),
        ("enigmadti", "n/a", "GCC", "rd"),
    ]


def test_schaefers_resolution_comes_from_the_header_or_the_count():
    names = [f"X7Networks_{side}H_Vis_{n}" for side in "LR" for n in range(1, 101)]
    assert {feature.atlas for feature in describe_columns(names)} == {"schaefer200x7"}
    assert {feature.atlas for feature in describe_columns(names[:30])} == {"schaefer"}
    stated = "rh.Schaefer2018_400Parcels_17Networks_order.area"
    feature = describe_column("rh_17Networks_RH_ContA_IPS_1_area", stated)
    assert parts(feature) == ("schaefer400x17", "R", "17Networks_RH_ContA_IPS_1", "area")


def test_glassers_areas_are_known_by_their_number():
    found = describe_columns([f"Right_{area}" for area in known_regions("glasser")])
    assert [feature.region for feature in found] == list(known_regions("glasser"))


@pytest.mark.parametrize(
    "what",
    [
        ("hippocampus", "L", "molecular_layer_HP-head", "volume"),
        ("schaefer100x7", "R", "7Networks_RH_Default_PFCm_2", "thickness"),
        ("jhu", "n/a", "GCC", "fa"),
    ],
)
def test_standard_names_of_other_atlases(what):
    assert parts(describe_column(feature_name(*what))) == what


@pytest.mark.parametrize(
    ("stored", "current"),
    [
        ("tracts n/a CorpusCallosumForcepsMajor", "tracts n/a ForcepsMajor"),
        ("tracts L Or_seg2", "tracts L OpticRadiation_seg2"),
        ("Schaefer2018_100Parcels_7Networks_order L x", "schaefer100x7 L x"),
        ("mine L Or", "mine L Or"),
    ],
)
def test_names_that_earlier_releases_stored(stored, current):
    old, new = (Feature("x", "table", *text.split()) for text in (stored, current))
    assert in_current_names(old) == in_current_names(new) == new


PIECES = ["ST", "29", "SV", "FS_", "L_", "R", "smri_", "vol_", "scs_", "lh", "_", "-2.0", "26521"]
PIECES += ["mrisdp_", "7Networks_", "LH_", "Vis_", "_ROI", "ctx-", "insula", "X", "\n", "²", "٣"]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=6).map("".join), max_size=4))
def test_any_header_can_be_described(names):
    for name, feature in zip(names, describe_columns(names), strict=True):
        assert feature is None or (feature.name == name and readable_name(feature))


@pytest.mark.realdata
def test_against_the_consortias_descriptions(data):
    for name, entries in column_names.lists(data / "dictionaries").items():
        for spell in (str, column_names.as_in_r):
            counts = column_names.tally(entries, spell)
            assert counts.columns > 150 and not counts.missed and not counts.misnamed, name
        found = describe_columns([entry.column for entry in entries])
        assert {one.region for one in found if not structure_of(one)} <= {"Vermis"}


@pytest.mark.realdata
def test_the_check_notices_a_neighbouring_field(data):
    entries = list(column_names.ukb(data / "dictionaries", "{}"))
    counts = column_names.tally(entries, lambda field: f"{int(field) + 1}-2.0")
    assert len(counts.missed) + len(counts.misnamed) == counts.columns


@pytest.mark.realdata
def test_real_headers(data):
    enigma = {name for path in data.glob("enigma-epilepsy/metr*") for name in header(path)[1:]}
    assert len({parts(describe_column(name)) for name in enigma} - {None}) == len(enigma) == 157
    hcp = header(data / "dictionaries/hcp/S1200_unrestricted_header.csv")
    assert [bool(one) for one in describe_columns(hcp)] == [name[:3] == "FS_" for name in hcp]
    lines = (data / "dictionaries/labels/synthseg_2.0.tsv").read_text().splitlines()[1:]
    assert all(describe_column(line.split("\t")[1], "Measure:volume") for line in lines)


@pytest.mark.realdata
def test_schaefers_label_tables(data):
    for path in data.glob("atlases/templateflow-tables/*/*.tsv"):
        names = [line.split("\t")[1] for line in path.read_text().splitlines()[1:]]
        parcels, networks = path.name.split("desc-")[1].split("Networks")[0].split("Parcels")
        found = describe_columns(names)
        assert {feature.atlas for feature in found} == {f"schaefer{parcels}x{networks}"}
        assert all(map(structure_of, found))
