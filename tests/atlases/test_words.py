from dataclasses import astuple
from itertools import permutations

import numpy as np
import pytest

from bidsfibe.atlases.columns import describe_column, describe_columns, with_volume_unit
from bidsfibe.atlases.regions import known_regions


def meaning(feature):
    return feature and " ".join(astuple(feature)[2:7])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("lh middletemporal thickness", "desikan L middletemporal thickness mm"),
        ("thickness.left.entorhinal", "desikan L entorhinal thickness mm"),
        ("RightTemporalMiddleSurfaceArea", "desikan R middletemporal area mm²"),
        ("LEFTHIPPOCAMPUSVOLUME", "aseg L Hippocampus volume mm³"),
        ("Hippocampus, right (cm³)", "aseg R Hippocampus volume mL"),
        ("Accumbens_area_L_vol", "aseg L Accumbens-area volume mm³"),
        ("DKT_insula_R_CT", "dkt R insula thickness mm"),
        ("wm.lh.insula.volume", "wmparc L insula volume mm³"),
        ("aseg_Left_Hippocampus_volume", "aseg L Hippocampus volume mm³"),
        ("thalamus_VA_left", "thalamus L VA volume mm³"),
        ("left_CA1", "hippocampus L CA1 volume mm³"),
        ("rh.Whole_hippocampus", "global R Whole_hippocampus volume mm³"),
        ("FA_uncinate_left", "tracts L Uncinate fa n/a"),
        ("lHip_GM_Vol", "neuromorphometrics L Hip volume mL"),
        ("lhip_gm_vol", "neuromorphometrics L Hip volume mL"),
        ("r3thVen_CSF_Vol", "neuromorphometrics R 3thVen csf_volume mL"),
        ("lCSF_CSF_Vol", "neuromorphometrics L CSF csf_volume mL"),
        ("GM_Vol", "global n/a TotalGray volume mm³"),
        ("CSF_Vol", "global n/a TotalCSF volume mm³"),
        ("white matter volume (ml)", "global n/a TotalWhite volume mL"),
    ],
)
def test_names(name, expected):
    assert meaning(describe_column(name)) == expected


@pytest.mark.parametrize("atlas", ["desikan", "destrieux", "aseg", "hippocampus", "thalamus"])
def test_any_order_case_or_separator(atlas):
    regions = list(known_regions(atlas))
    spellings = [(" ", str), (".", str.upper), ("_", str.lower)] * 2
    for order, (separator, case) in zip(permutations(["Right", "{}", "Vol"]), spellings):  # noqa: B905
        names = [case(separator.join(order).format(region)) for region in regions]
        found = [meaning(one) for one in describe_columns(names)]
        assert found == [f"{atlas} R {region} volume mm³" for region in regions]


def test_other_columns_are_no_regions_even_beside_regions():
    others = """pain_intensity grip_left left_hip hip_l acc_left VA_right motor_left WM WM_total GM
    CA_125 cc_ad Pt CSF_tau left_hippocampus_score insula_left_right_volume hippocampus_volume_%
    lingual_strength vessel_area left_ventricle_volume L_1 tidal_volume ROI_1 rt_left
    left_volume OR_left MD fusiform_thickness_volume""".split()  # noqa: SIM905
    regions = [f"{region} left thickness" for region in known_regions("desikan")]
    for beside in ([], regions):
        found = describe_columns(others + beside)
        assert [one.name for one in found if one] == beside


def test_namesakes_in_an_unknown_atlas_get_no_cortical_map():
    lobes = ("Frontal", "Temporal", "Occipital")
    names = [f"{lobe}_{part}_L" for lobe in lobes for part in ("Sup", "Mid", "Inf")]
    assert not any(describe_columns([*names, "Insula_L", "Precentral_L"]))


@pytest.mark.parametrize(("size", "unit"), [(1400, "mL"), (1.4e6, "mm³")])
def test_head_size_tells_its_unit(size, unit):
    assert with_volume_unit(describe_column("tiv"), np.array([size, np.nan])).unit == unit
