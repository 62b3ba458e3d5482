"""Whose files are whose, in the folders that studies and pipelines really have."""

import json
from pathlib import Path

import numpy as np
import pytest

from bidsfibe.errors import DataError
from bidsfibe.extract.tables import read_participant_tables
from bidsfibe.workflows.demo import aseg_stats
from simulations import phantom
from simulations.cases_regions import SYNTHSEG, SYNTHSEG_ROW, skeleton, tractseg
from simulations.cases_tables import freesurfer_subject, write
from tests.extract.helpers import extract, output_of, run, values

INSULA = "desikan_L_insula_thickness"


def by_scan(bids_dir, name=INSULA, **settings):
    output = bids_dir.parent / "out"
    assert run(bids_dir, output, **settings) == []
    column = read_participant_tables(output).values[name]
    return {f"{who[4:]} {session[4:]}".strip(): value for (who, session), value in column.items()}


@pytest.fixture
def study(tmp_path):
    return tmp_path / "study"


@pytest.mark.parametrize("given", ["root", "bids", "output"])
def test_nipoppy_sessions_from_the_newest_version(study, given):
    output = study / "derivatives/freesurfer/10.1.0/output"
    for thickness, scan in enumerate(("ses-BL/sub-01", "ses-FU/sub-01", "ses-BL/sub-02"), 1):
        freesurfer_subject(output / scan, thickness)
    freesurfer_subject(study / "derivatives/freesurfer/6.0.1/output/ses-BL/sub-01", 9)
    write(study / "manifest.tsv", "participant_id\n01\n")
    (study / "bids/sub-01").mkdir(parents=True)
    settings = {"derivatives": (output,)} if given == "output" else {}
    found = by_scan(study / "bids" if given == "bids" else study, **settings)
    assert found == {"01 BL": 1, "01 FU": 2, "02 BL": 3}


def test_a_session_job_writes_what_nipoppys_tracker_looks_for(study):
    output = study / "derivatives/fmriprep/24.1.1/output"
    freesurfer_subject(output / "sourcedata/freesurfer/sub-01_ses-BL")
    freesurfer_subject(study / "derivatives/freesurfer/7.3.2/output/ses-FU/sub-01")
    tracker = json.loads((Path(__file__).parents[2] / "deploy/nipoppy/tracker.json").read_bytes())
    (pattern,) = tracker["PATHS"]
    pattern = pattern.replace("[[NIPOPPY_BIDS_PARTICIPANT_ID]]", "sub-01")
    for session in ("BL", "FU"):
        table = output_of(study) / pattern.replace("[[NIPOPPY_BIDS_SESSION_ID]]", f"ses-{session}")
        assert not table.exists()
        extract(study, "01", session_label=(session,))
        assert table.is_file()


def test_the_descriptor_has_the_ids_of_the_bids_execution_specification():
    path = Path(__file__).parents[2] / "deploy/nipoppy/descriptor.json"
    ids = {entry["id"] for entry in json.loads(path.read_bytes())["inputs"]}
    required = {"InputDataset", "OutputLocation", "AnalysisLevel", "Help", "ToolVersion"}
    assert ids >= required | {"SubjectLabel", "SessionLabel"}


def test_clinica_prefers_longitudinal_results(study, caplog):
    folders = {
        "ses-M000/t1/freesurfer_cross_sectional/sub-01_ses-M000": 1,
        "ses-M012/t1/freesurfer_cross_sectional/sub-01_ses-M012": 2,
        "ses-M012/t1/long-L/freesurfer_longitudinal/sub-01_ses-M012.long.sub-01_long-L": 3,
        "long-L/freesurfer_unbiased_template/sub-01_long-L": 9,
    }
    for folder, thickness in folders.items():
        freesurfer_subject(study / "subjects/sub-01" / folder, thickness)
    assert by_scan(study) == {"01 M000": 1, "01 M012": 3}
    assert "and not" not in caplog.text


def test_uk_biobank_instances_are_sessions(study):
    folders = ("1000011_20263_2_0", "1000011_20263_3_0", "1000022_20263_2_0", "1000033")
    for thickness, folder in enumerate(folders, 1):
        freesurfer_subject(study / folder / "FreeSurfer", thickness)
    assert by_scan(study) == {"1000011 2": 1, "1000011 3": 2, "1000022 2": 3, "1000033": 4}


def test_synthsegs_table_of_a_study(study):
    images = {"sub-01_ses-a_T1w": 1, "sub-01_ses-b_T1w": 2, "p7.nii.gz": 3}
    rows = "".join(f"{image},{SYNTHSEG_ROW[:-8]}{n}\n" for image, n in images.items())
    write(study / "derivatives/segmented/volumes.csv", f"subject,{SYNTHSEG}\n{rows}")
    write(study / "derivatives/segmented/p8/vol.csv", f",{SYNTHSEG}\nT1,{SYNTHSEG_ROW[:-8]}4\n")
    write(study / "derivatives/other/volumes.csv", "subject,tumour\np9,3\n")
    assert by_scan(study, "desikan_R_insula_volume") == {"01 a": 1, "01 b": 2, "p7": 3, "p8": 4}


def test_synthseg_rows_that_name_nobody_are_refused(study):
    write(study / "volumes.csv", f"subject,{SYNTHSEG}\n" + f"T1,{SYNTHSEG_ROW}\n" * 2)
    with pytest.raises(DataError, match="not after people"):
        run(study)


def test_a_column_added_to_synthsegs_table_is_no_volume(study):
    write(study / "sub-01/vol.csv", f"subject,{SYNTHSEG},age\nT1,{SYNTHSEG_ROW},54\n")
    with pytest.raises(DataError, match="--features-table"):
        values(study, "01")


@pytest.mark.realdata
def test_synthsegs_real_names_and_numbers_give_the_same_features(data, study):
    lines = (data / "dictionaries/labels/synthseg_2.0.tsv").read_text().splitlines()[1:]
    numbers, names = (
        ",".join(cells) for cells in zip(*(x.split("\t") for x in lines), strict=True)
    )
    write(study / "sub-01/vol.csv", f",{names}\nT1,{numbers}\n")
    write(study / "sub-02/vol.csv", f",{numbers}\nT1,{numbers}\n")
    assert values(study, "01") == values(study, "02")
    assert len(values(study, "01")) == 100


def test_synthseg_columns_may_be_label_numbers(study):
    write(study / "sub-01/vol.csv", ",2,3,4,5,7,53,1035\nT1,1,2,3,4,5,6,7\n")
    found = values(study, "01")
    assert found["global_L_CerebralWhiteMatter_volume"] == 1
    assert (found["aseg_R_Hippocampus_volume"], found["desikan_L_insula_volume"]) == (6, 7)


def test_tbss_volumes_follow_the_order_of_names(study):
    scales = {"B2": 1, "a10": 2, "a9": 3}  # capitals first, and 10 before 9
    for name in scales:
        write(study / f"tbss/FA/{name}_FA_FA_to_target.nii.gz", "")
    volumes = np.stack([skeleton(scale / 2) for scale in scales.values()], axis=-1)
    phantom.save(study / "tbss/stats/all_FA_skeletonised.nii.gz", volumes, phantom.LAS)
    settings = {"atlas": phantom.save_atlas(study), "atlas_space": "FMRIB58"}
    found = by_scan(study, f"{phantom.LEFT}_fa", **settings)
    assert found == pytest.approx({name: scale / 10 for name, scale in scales.items()})
    write(study / "tbss/FA/late_FA_FA_to_target.nii.gz", "")
    with pytest.raises(DataError, match="3 volumes, and its FA folder 4"):
        values(study, "a9", **settings)


def test_enigmas_averaged_table_gives_each_tract_once(study):
    text = "Tract,Average,nVoxels\rCC,0.6,9\rCR-L,0.4,9\rCST,0.5,9\rCST-L,0.5,9\rGCC,0.7,9\r"
    write(study / "USC_01_ROIout_avg.csv", text)
    assert values(study, "USC01") == {"enigmadti_L_CST_fa": 0.5, "enigmadti_GCC_fa": 0.7}
    write(study / "USC_01_ROIout_avg.csv", text.replace(",0.", ",0.000"))
    with pytest.raises(DataError, match="no FA"):
        values(study, "USC01")


def test_subregions_of_one_variant_and_the_longitudinal_stream(study, caplog):
    volumes = {
        "sub-01_ses-a/mri/lh.hippoSfVolumes.txt": 1,
        "sub-01_ses-a.long.sub-01/mri/lh.hippoSfVolumes.long.txt": 2,
        "sub-01_ses-b/mri/lh.hippoSfVolumes-T1-AN.v21.txt": 3,
        "sub-01_ses-b/mri/lh.hippoSfVolumes-T1.v21.txt": 4,
    }
    for name, volume in volumes.items():
        write(study / name, f"HATA {volume}\nWhole_hippocampus 3400\n")
    assert by_scan(study, "hippocampus_L_HATA_volume") == {"01 a": 2, "01 b": 3}
    assert "Used T1-AN.v21, and not T1.v21" in caplog.text


def test_fastsurfers_version_is_its_own(study):
    text = aseg_stats({"Left-Thalamus": 7000}, 1.4e6)
    write(study / "sub-01/stats/aseg.stats", text)
    write(study / "sub-01/stats/aseg+DKT.stats", f"# FastSurfer_version 2.3.0\n{text}")
    write(study / "sub-01/scripts/build-stamp.txt", "freesurfer-linux-x86_64-7.4.1-20230614")
    run(study)
    assert [*read_participant_tables(output_of(study)).versions.values()] == [
        {"fastsurfer": "2.3.0"}
    ]


def test_dsi_studios_tracts_have_the_shared_names(study):
    names = ["Commissure_CorpusCallosum_ForcepsMajor"]
    names += ["ProjectionBasalGanglia_ThalamicRadiationL_Anterior"]
    rows = "".join(f"{name},0.5\n" for name in names)
    write(study / "sub-01/dwi/sub-01_bundlestats.csv", f"bundle_name,dti_fa\n{rows}")
    assert [*values(study, "01")] == ["tracts_ForcepsMajor_fa", "tracts_L_AnteriorThalamic_fa"]


def test_tractseg_in_a_folder_of_any_name(study):
    _, _, path = tractseg(study, "01")
    write(study / "derivatives/tractseg/p2/tractseg_output/Tractometry.csv", path.read_text())
    assert values(study, "p2")["tracts_L_Corticospinal_tractometry"] == pytest.approx(0.55)


@pytest.mark.realdata
def test_real_tractseg_tables(data, tmp_path):
    assert run(data / "tractseg/reference", tmp_path) == []
    found = read_participant_tables(tmp_path).values.droplevel(1)
    assert found.shape == (6, 50 * 6)
    assert found.loc["sub-h1", "tracts_L_Corticospinal_tractometry"] == pytest.approx(0.4502, 2e-4)
    assert found.loc["sub-h1"].isna().sum() == 2 * 6  # both ICP bundles failed


@pytest.mark.realdata
def test_real_amygdala_nuclei_add_up(data, study):
    name = "rh.amygNucVolumes.txt"
    write(study / "sub-01/mri" / name, (data / "subregions" / name).read_text())
    found = values(study, "01")
    assert found.pop("global_R_Whole_amygdala_volume") == pytest.approx(1647.177)
    assert (len(found), sum(found.values())) == (9, pytest.approx(1647.177))
