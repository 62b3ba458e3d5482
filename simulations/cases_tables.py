"""One participant in each format of table, with known values."""

import math

from bidsfibe.atlases.regions import DESIKAN, DESTRIEUX
from bidsfibe.workflows.demo import aparc_stats, aseg_stats, profiles_csv

DKT = [region for region in DESIKAN if region not in ("bankssts", "frontalpole", "temporalpole")]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def surface(regions, thickness=2.5):
    return aparc_stats(dict.fromkeys(regions, (1000, 3000, thickness, 0.125)))


def freesurfer_subject(folder, thickness=2.5, head_size=1.5e6):
    """The left cortex has the given thickness, and the right one 1 mm more."""
    write(folder / "stats/rh.aparc.stats", surface(DESIKAN, thickness + 1))
    write(folder / "stats/lh.aparc.stats", surface(DESIKAN, thickness))
    volumes = {"Left-Thalamus-Proper": 7000, "Right-Hippocampus": 4100, "5th-Ventricle": 0}
    return write(folder / "stats/aseg.stats", aseg_stats(volumes, head_size))


def freesurfer(bids_dir, label):
    folder = bids_dir / "derivatives/fmriprep/sourcedata/freesurfer" / f"sub-{label}"
    old_names = [region.replace("_and_", "&") for region in DESTRIEUX]
    write(folder / "stats/lh.aparc.a2009s.stats", surface(old_names, 2.25))
    write(folder / "stats/rh.aparc.DKTatlas40.stats", surface(DKT, 2.75))
    write(folder / "stats/wmparc.stats", aseg_stats({"wm-lh-insula": 9000}, 1.5e6))
    expected = {
        "desikan_L_insula_thickness": 2.5,
        "desikan_R_insula_thickness": 3.5,
        "desikan_L_insula_area": 1000,
        "desikan_L_insula_volume": 3000,
        "desikan_L_insula_curvature": 0.125,
        "destrieux_L_G_and_S_frontomargin_thickness": 2.25,
        "dkt_R_insula_thickness": 2.75,
        "aseg_L_Thalamus_volume": 7000,
        "aseg_5th-Ventricle_volume": 0,
        "wmparc_L_insula_volume": 9000,
        "global_tiv_volume": 1.5e6,
        "global_R_Cortex_thickness": 3.5,
    }
    return {}, expected, freesurfer_subject(folder)


def fastsurfer(bids_dir, label):
    stats = bids_dir / "derivatives/fastsurfer" / f"sub-{label}" / "stats"
    write(stats / "lh.aparc.DKTatlas.mapped.stats", surface(DKT))
    volumes = {"Left-Thalamus": 7000, "ctx-lh-insula": 1, "ctx-rh-insula": 6500}
    segments = write(stats / "aseg+DKT.stats", aseg_stats(volumes, 1.4e6))
    expected = {"dkt_L_insula_volume": 3000, "dkt_R_insula_volume": 6500}
    return {}, expected | {"aseg_L_Thalamus_volume": 7000}, segments


def cat_atlas(tag, names, **data):
    items = "".join(f"<item>{name}</item>" for name in names)
    vectors = "".join(f"<{key}>{text}</{key}>" for key, text in data.items())
    return f"<{tag}><names>{items}</names><data>{vectors}</data></{tag}>"


def cat_report(head_size):
    return (
        "<S><subjectratings><vol_TIV>1.04</vol_TIV></subjectratings><subjectmeasures>"
        f"<vol_TIV>{head_size}</vol_TIV><vol_abs_CGW>[200 700 500 0]</vol_abs_CGW>"
        "</subjectmeasures></S>"
    )


def cat12(bids_dir, label):
    root, scan = bids_dir / "derivatives/CAT12.9", f"sub-{label}_T1w"
    old = cat_atlas("lpba40", ["lHip", "rHip", "bBst"], Vgm="[3.5;NaN;1]", Vwm="[1;2;3]")
    new = cat_atlas("cobra", ["Left Amygdala", "lingula"], Vgm="[1.25;2]")
    cortex = cat_atlas(
        "aparc_DK40", ["lunknown", "runknown", "linsula", "rinsula"], thickness="[1 1 2.5 3]"
    )
    write(root / f"label/catROIs_{scan}.xml", f"<S>{cortex}</S>")
    write(root / f"report/cat_{scan}.xml", cat_report(1400))
    expected = {
        "lpba40_L_Hip_volume": 3500,
        "lpba40_R_Hip_volume": math.nan,
        "lpba40_Bst_wm_volume": 3000,
        "cobra_L_Left Amygdala_volume": 1250,
        "cobra_lingula_volume": 2000,
        "desikan_R_insula_thickness": 3,
        "global_tiv_volume": 1.4e6,
        "global_TotalGray_volume": 7e5,
    }
    return {}, expected, write(root / f"label/catROI_{scan}.xml", f"<S>{old}{new}</S>")


def qsirecon_table(bids_dir, label, suffix, ending, rows):
    folder = bids_dir / f"derivatives/qsirecon/derivatives/qsirecon-{suffix}/sub-{label}/dwi"
    separator = "\t" if ending.endswith(".tsv") else ","
    text = "".join(separator.join(map(str, row)) + "\n" for row in rows)
    return write(folder / f"sub-{label}_space-ACPC_{ending}", text)


def qsirecon_bundles(bids_dir, label):
    left, right = "Association_ArcuateFasciculusL", "Association_ArcuateFasciculusR"
    shapes = [("bundle_name", "total_volume_mm3", "dti_fa"), (left, 12000, 0.1), (right, "", "")]
    qsirecon_table(bids_dir, label, "DSIStudio", "model-gqi_bundlestats.csv", shapes)
    rows = [
        ("bundle", "variable_name", "zero_proportion", "mean", "masked_mean"),
        (left, "dti_fa", 0.25, 0.375, 0.5),
        (left, "md", 0.25, 0.6, 0.8),
        (right, "md", 0.9, 0.08, 0.8),
    ]
    expected = {
        "tracts_L_Arcuate_fa": 0.5,
        "tracts_L_Arcuate_md": 0.0008,
        "tracts_R_Arcuate_md": math.nan,
        "tracts_L_Arcuate_volume": 12000,
        "tracts_R_Arcuate_volume": math.nan,
    }
    ending = "bundles-DSIStudio_scalarstats.tsv"
    return {}, expected, qsirecon_table(bids_dir, label, "DSIStudio", ending, rows)


def qsirecon_parcels(bids_dir, label):
    rows = [
        ("node", "scalar", "qsirecon_suffix", "mean"),
        ("LH_Vis_1", "md", "TORTOISE", 800),
        ("RH_Vis_1", "md", "TORTOISE", 900),
        ("LH_Vis_1", "coverage", "TORTOISE", 1),
        ("RH_Vis_1", "coverage", "TORTOISE", 0.1),
    ]
    expected = {"4S156_L_LH_Vis_1_md": 0.0008, "4S156_R_RH_Vis_1_md": math.nan}
    ending = "seg-4S156_scalarstats.tsv"
    return {}, expected, qsirecon_table(bids_dir, label, "TORTOISE", ending, rows)


def rising_profiles():
    """FA is 0.1, 0.2, ... 1 along the tract."""
    return profiles_csv({"CST_L": [(node / 10, 0.0008) for node in range(1, 11)]})


def pyafq(bids_dir, label):
    folder = bids_dir / f"derivatives/afq/sub-{label}/dwi/sub-{label}_space-T1w_dwimap"
    path = write(folder / f"sub-{label}_desc-profiles_tractography.csv", rising_profiles())
    expected = {"tracts_L_Corticospinal_fa": 0.55, "tracts_L_Corticospinal_seg1_fa": 0.15}
    return {}, expected | {"tracts_L_Corticospinal_seg5_fa": 0.95}, path


def afq_browser(bids_dir, label):
    rows = [f"{label},Right ILF,{node},{0.7 + node / 10}\n" for node in range(5)]
    text = "subjectID,tractID,nodeID,md\n" + "".join(rows)
    path = write(bids_dir / f"derivatives/browser-{label}/nodes.csv", text)
    return {}, {"tracts_R_InferiorLongitudinal_md": 0.0009}, path


def tracula_study(bids_dir, label):
    stats = bids_dir / f"derivatives/tracula-{label}/stats"
    text = f"sub-{label} \nNaN \n0.2 \n0.3 \n0.4 \n0.5 \n"
    expected = {"tracts_ForcepsMajor_fa": 0.35, "tracts_ForcepsMajor_seg1_fa": math.nan}
    return {}, expected, write(stats / "fmajor_PP.avg33_mni_bbr.FA.txt", text)


def tracula_subject(bids_dir, label):
    folder = bids_dir / f"derivatives/tracula/sub-{label}/dpath/lh.unc_AS_avg33_mni_bbr"
    rows = "".join(f"1 2 3 0.0012 0.0006 0.0008 {fa} 0 0 0 0\n" for fa in (0.3, 0.4, 0.5))
    header = "# pathway start\nx y z AD RD MD FA AD_Avg RD_Avg MD_Avg FA_Avg\n"
    path = write(folder / "pathstats.byvoxel.txt", f"{header}{rows}# pathway end\n")
    return {}, {"tracts_L_Uncinate_fa": 0.4}, path


CASES = {
    build.__name__: build
    for build in (
        freesurfer,
        fastsurfer,
        cat12,
        qsirecon_bundles,
        qsirecon_parcels,
        pyafq,
        afq_browser,
        tracula_study,
        tracula_subject,
    )
}
