"""A value is named and chosen as its producer means it."""

import json

import pytest

from bidsfibe.atlases.columns import in_current_names
from bidsfibe.errors import DataError
from bidsfibe.extract.tables import read_participant_tables, table_path
from bidsfibe.features import Feature
from simulations.cases_tables import freesurfer_subject, surface, write
from tests.extract.helpers import extract, output_of, run, values

HIPPOCAMPUS = "aseg_L_Hippocampus_volume"
POINTERS = ["/annex/objects/MD5E-s9--0a.stats\n", "version https://git-lfs.github.com/spec/v1\n"]


def synthseg(path, volumes):
    rows = "".join(f"{image},230000,320000,{volume}\n" for image, volume in volumes.items())
    write(path, f"subject,left cerebral white matter,csf,left hippocampus\n{rows}")


def notes(bids_dir):
    sidecar = table_path(output_of(bids_dir), "01", None).with_suffix(".json")
    return " ".join(json.loads(sidecar.read_text("utf-8"))["Notes"])


def stats(bids_dir, name, regions, thickness, command=""):
    freesurfer_subject(bids_dir / "sub-01")
    text = f"{surface(regions, thickness)}# cmdline mris_anatomical_stats {command}\n"
    write(bids_dir / f"sub-01/stats/lh.{name}.stats", text)


@pytest.mark.parametrize("apart", [False, True])
def test_synthseg_prefers_the_t1w_and_names_the_other(tmp_path, apart):
    volumes = {"sub-01_FLAIR": 3000, "sub-01_run-10_T1w": 3500, "sub-01_run-2_T1w": 4000}
    folder = tmp_path / "derivatives/synthseg"
    tables = {f"{image}_volumes.csv": {image: volume} for image, volume in volumes.items()}
    for name, rows in (tables if apart else {"volumes.csv": volumes}).items():
        synthseg(folder / name, rows)
    assert extract(tmp_path, "01")[None][HIPPOCAMPUS].value == 4000
    assert "sub-01_FLAIR" in notes(tmp_path)
    query = write(tmp_path / "filter.json", '{"run": 10}')
    assert extract(tmp_path, "01", bids_filter_file=query)[None][HIPPOCAMPUS].value == 3500


def test_cat12_prefers_the_t1w(tmp_path):
    for image, size in (("FLAIR", 1400), ("T1w", 1500)):
        text = f"<S><subjectmeasures><vol_TIV>{size}</vol_TIV></subjectmeasures></S>"
        write(tmp_path / f"derivatives/cat12/report/cat_sub-01_{image}.xml", text)
    assert values(tmp_path, "01") == {"global_tiv_volume": 1.5e6}


@pytest.mark.parametrize("csf", ["csf", "24"])
def test_synthsegs_csf_is_not_freesurfers(tmp_path, csf):
    path = tmp_path / "derivatives/synthseg/volumes.csv"
    write(path, f"subject,2,3,4,5,7,{csf}\nsub-01,1,2,3,4,5,9\n")
    found = values(tmp_path, "01")
    assert found["global_ExtraventricularCSF_volume"] == 9
    assert "aseg_CSF_volume" not in found


@pytest.mark.parametrize(
    ("command", "measures"),
    [
        ("-a x.annot -t surf/lh.pial_lgi sub-01 lh", {"pial_lgi": "n/a"}),
        ("-t lh.volume.mgh sub-01 lh", {"mean_volume": "n/a"}),
        ("-th3 -t thickness sub-01 lh white", {"area": "mm²", "curvature": "1/mm"}),
        ("-th3 sub-01 lh pial ", {"pial_area": "mm²", "pial_curvature": "1/mm"}),
    ],
)
def test_a_measure_is_named_after_the_command_that_made_it(tmp_path, command, measures):
    stats(tmp_path, "mine", ["insula"], 3.5, command)
    scan = extract(tmp_path, "01")[None]
    shared = {"thickness": "mm", "volume": "mm³"} if "-th3" in command else {}
    assert {r.measure: r.unit for r in scan.values() if r.atlas == "mine"} == measures | shared
    assert scan[f"mine_L_insula_{next(iter(shared or measures))}"].value == 3.5


def test_kongs_naming_is_an_atlas_of_its_own(tmp_path):
    stats(tmp_path, "Schaefer2018_100Parcels_17Networks_order", ["17Networks_LH_VisCent_1"], 2)
    kong = "17networks_LH_VisualA_1"
    stats(tmp_path, "Schaefer2018_100Parcels_Kong2022_17Networks_order", [kong], 3)
    found = values(tmp_path, "01")
    assert {name: found[name] for name in found if "schaefer" in name and "thick" in name} == {
        "schaefer100x17_L_17Networks_LH_VisCent_1_thickness": 2,
        f"schaefer100x17kong_L_{kong}_thickness": 3,
    }


def test_two_files_of_one_atlas_are_not_blended(tmp_path):
    stats(tmp_path, "HCP-MMP1", ["L_V1_ROI"], 2)
    stats(tmp_path, "glasser", ["L_V1_ROI", "L_V2_ROI"], 3)
    scan = extract(tmp_path, "01")[None]
    assert scan["glasser_L_V1_thickness"].value == 2
    assert "glasser_L_V2_thickness" not in scan
    assert "lh.glasser.stats" in notes(tmp_path)


def test_saved_models_find_renamed_features():
    csf = Feature("aseg_CSF_volume", "synthseg", "aseg", region="CSF")
    assert in_current_names(csf).region == "ExtraventricularCSF"
    assert in_current_names(Feature("x", "freesurfer", "aseg", region="CSF")).region == "CSF"
    kong = Feature("x", "freesurfer", "schaefer100x17", "L", "17networks_LH_VisualA_1")
    assert in_current_names(in_current_names(kong)).atlas == "schaefer100x17kong"


@pytest.mark.parametrize("outside", ["Unknown", "Left_???", "Background+FreeSurfer_Medial_Wall"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("space-JHU_map-FA_statistics", "label_name\tmean_scalar\n{}\t0.04\nFornix\t0.5\n"),
        ("seg-mine_desc-thickness_morph", "{}\tFornix\n0.04\t0.5\n"),
        ("seg-mine_scalarstats", "node\tscalar\tmean\n{}\tfa\t0.04\nFornix\tfa\t0.5\n"),
    ],
)
def test_what_lies_outside_the_regions_is_no_region(tmp_path, name, text, outside):
    write(tmp_path / f"derivatives/any/sub-01/sub-01_{name}.tsv", text.format(outside))
    assert list(values(tmp_path, "01").values()) == [0.5]


def test_enigma_needs_no_last_line_end_after_its_voxel_count(tmp_path):
    path = tmp_path / "derivatives/enigma/sub-01_ROIout.csv"
    write(path, "Tract,Average,nVoxels\rGCC,0.61,900\rBCC,0.52,900")
    assert values(tmp_path, "01") == {"enigmadti_GCC_fa": 0.61, "enigmadti_BCC_fa": 0.52}
    for cut in ("Tract,Average,nVoxels\rGCC,0.61,900\rBCC,0.5", "Tract,Average\rGCC,0.6"):
        write(path, cut)
        with pytest.raises(DataError, match="cut short"):
            values(tmp_path, "01")


@pytest.mark.parametrize("pointer", POINTERS)
@pytest.mark.parametrize(
    "name", ["freesurfer/sub-01/stats/lh.mine.stats", "synthseg/volumes.csv", "afq/nodes.csv"]
)
def test_a_pointer_is_never_passed_over(tmp_path, name, pointer):
    freesurfer_subject(tmp_path / "derivatives/freesurfer/sub-01")
    write(tmp_path / "derivatives" / name, pointer)
    with pytest.raises(DataError, match="not fetched"):
        values(tmp_path, "01")


@pytest.mark.parametrize(
    ("row", "stops"),
    [
        ("aseg_CSF_volume synthseg aseg n/a CSF volume", True),
        ("JHU_Unknown_fa clinica-dwi JHU n/a Unknown fa", True),
        ("lgi_L_insula_thickness freesurfer lgi L insula thickness", True),
        ("dkt_L_insula_thickness freesurfer dkt L insula thickness", False),
    ],
)
def test_tables_of_earlier_readers_open_but_are_not_mixed_unseen(tmp_path, row, stops):
    for label in ("01", "02"):
        freesurfer_subject(tmp_path / f"sub-{label}")
    run(tmp_path)
    table = table_path(output_of(tmp_path), "01", None)
    write(table, table.read_text("utf-8") + "\t".join([*row.split(), "7", "mm", "n/a\n"]))
    write(table.with_suffix(".json"), '{"FormatVersion": 1, "Producers": {}}')
    alone = read_participant_tables(output_of(tmp_path), ["01"])
    assert alone.values[row.split()[0]].tolist() == [7]
    if stops:
        with pytest.raises(DataError, match="sub-01 are from an earlier bidsfibe"):
            read_participant_tables(output_of(tmp_path))
    else:
        (one,) = read_participant_tables(output_of(tmp_path)).notes
        assert one.kind == "earlier_tables"
