"""One participant from each producer of subregions, parcels, tracts and infants' measures."""

import math

import numpy as np

from bidsfibe.atlases.regions import DESIKAN
from bidsfibe.workflows.demo import aseg_stats
from simulations import phantom
from simulations.cases_tables import freesurfer_subject, surface, write
from simulations.phantom import CUBE_VOLUME, LAS, LEFT, RIGHT

SYNTHSEG = "total intracranial,left cerebral white matter,left cerebral cortex,"
SYNTHSEG += "left inferior lateral ventricle,csf,right ventral DC,brain-stem,ctx-rh-insula"
SYNTHSEG_ROW = "1400000.125,220000.125,240000.125,400.125,300000.125,4000.125,20000.125,6500.125"
SYNTHSEG_VALUES = {
    "global_tiv_volume": 1.4e6,
    "global_L_Cortex_volume": 2.4e5,
    "aseg_L_Inf-Lat-Vent_volume": 400,
    "aseg_R_VentralDC_volume": 4000,
    "aseg_Brain-Stem_volume": 20000,
    "desikan_R_insula_volume": 6500,
}
TISSUES = "CSF,Cortical gray matter,White matter,Background,Ventricles,Cerebellum,Deep Gray Matter"
TISSUES += ",Brainstem,Hippocampi and Amygdala"


def subject(bids_dir, label, pipeline="freesurfer"):
    return bids_dir / f"derivatives/{pipeline}/sub-{label}"


def subregions(bids_dir, label):
    mri = subject(bids_dir, label) / "mri"
    write(mri / "lh.hippoSfVolumes-T1.v21.txt", "CA1-head 520.5\nWhole_hippocampus 3400\n")
    write(mri / "rh.hippoSfVolumes-T1.v21.txt", "CA1-head 540.5\nWhole_hippocampus 3500\n")
    write(mri / "rh.amygNucVolumes.txt", "Basal-nucleus 407.25\nWhole_amygdala 1647\n")
    write(mri / "brainstemSsLabels.volumes.txt", "Pons 14000\nWhole_brainstem 25000\n")
    nuclei = "Left-MV(Re) 11.5\nRight-LGN 250\nLeft-Whole_thalamus 6800\n"
    expected = {
        "hippocampus_L_CA1-head_volume": 520.5,
        "hippocampus_R_CA1-head_volume": 540.5,
        "amygdala_R_Basal-nucleus_volume": 407.25,
        "brainstem_Pons_volume": 14000,
        "thalamus_L_MV(Re)_volume": 11.5,
        "thalamus_R_LGN_volume": 250,
        "global_L_Whole_thalamus_volume": 6800,
        "global_R_Whole_hippocampus_volume": 3500,
    }
    return {}, expected, write(mri / "ThalamicNuclei.v12.T1.volumes.txt", nuclei)


def subregion_stats(bids_dir, label):
    text = "# Hippocampal subfields\n 1 1 0 520.5 CA1-head\n 2 2 0 3400.0 Whole_hippocampus\n"
    path = write(subject(bids_dir, label) / "stats/hipposubfields.lh.T1.v21.stats", text)
    return {}, {"hippocampus_L_CA1-head_volume": 520.5}, path


def added_parcellations(bids_dir, label):
    stats = freesurfer_subject(subject(bids_dir, label)).parent
    write(stats / "lh.curv.stats", "Raw Mean Curvature: 0.1\n")
    write(stats / "rh.HCP-MMP1.stats", surface(["???", "R_V1_ROI", "R_a9-46v_ROI"], 2.1))
    parcels = [f"7Networks_LH_Vis_{number}" for number in range(1, 10)]
    wall = "Background+FreeSurfer_Defined_Medial_Wall"
    name = "lh.Schaefer2018_400Parcels_7Networks_order.stats"
    expected = {
        "glasser_R_a9-46v_thickness": 2.1,
        "schaefer400x7_L_7Networks_LH_Vis_9_thickness": 2.2,
        "schaefer400x7_L_7Networks_LH_Vis_1_area": 1000,
    }
    return {}, expected, write(stats / name, surface([wall, *parcels], 2.2))


def cerebnet(bids_dir, label):
    volumes = {"Left-Cerebellum-White-Matter": 12000, "Left-Cerebellum-Cortex": 52000}
    volumes |= {"Cbm_Right_CrusI": 11000, "Cbm_Vermis_VI": 1500, "Cbm_Vermis": 5000}
    path = subject(bids_dir, label, "fastsurfer") / "stats/cerebellum.CerebNet.stats"
    expected = {
        "cerebnet_L_Corpus_Medullare_volume": 12000,
        "cerebnet_R_CrusI_volume": 11000,
        "cerebnet_Vermis_VI_volume": 1500,
        "global_L_CerebellumCortex_volume": 52000,
        "global_Vermis_volume": 5000,
    }
    return {}, expected, write(path, aseg_stats(volumes, 0))


def synthseg(bids_dir, label):
    path = subject(bids_dir, label, "clinical") / "stats/synthseg.vol.csv"
    return {}, SYNTHSEG_VALUES, write(path, f"subject,{SYNTHSEG}\r\norig,{SYNTHSEG_ROW}\r\n")


def xcpd(bids_dir, label):
    name = f"anat/sub-{label}_space-fsLR_seg-Glasser_stat-mean_desc-thickness_morph.tsv"
    text = "Left_V1\tRight_V1\tRight_MST\n1.875\t2.125\tn/a\n"
    expected = {"glasser_L_V1_thickness": 1.875, "glasser_R_MST_thickness": math.nan}
    return {}, expected, write(subject(bids_dir, label, "xcp_d") / name, text)


def clinica(bids_dir, label):
    folder = f"subjects/sub-{label}/ses-M000/t1/spm/dartel/group-A/atlas_statistics"
    name = f"sub-{label}_ses-M000_T1w_space-AAL2_map-graymatter_statistics.tsv"
    text = "\tlabel_name\tmean_scalar\n0\tBackground\t0.001\n1\tPrecentral_L\t0.3125\n"
    return {}, {"AAL2_L_Precentral_L_gm_density": 0.3125}, write(bids_dir / folder / name, text)


def enigma_dti(bids_dir, label):
    rows = {"AverageFA": 0.4, "GCC": 0.6, "CST-R": 0.55, "FX/ST-L": 0.45}
    for scalar, scale in (("_MD", 0.002), ("", 1)):
        text = "".join(f"{tract},{value * scale},100\n" for tract, value in rows.items())
        name = f"derivatives/enigma/ENIGMA_ROI_part1/sub-{label}{scalar}_ROIout.csv"
        path = write(bids_dir / name, f"Tract,Average,nVoxels\n{text}")
    expected = {
        "global_Skeleton_fa": 0.4,
        "enigmadti_GCC_fa": 0.6,
        "enigmadti_L_FXST_fa": 0.45,
        "enigmadti_R_CST_md": 0.0011,
    }
    return {}, expected, path


def tractseg(bids_dir, label):
    rows = "".join(f"{position / 10:.6e};0.000000e+00\n" for position in range(1, 11))
    path = subject(bids_dir, label, "tractseg") / "Tractometry_FA.csv"
    expected = {
        "tracts_L_Corticospinal_fa": 0.55,
        "tracts_L_Corticospinal_seg1_fa": 0.15,
        "tracts_R_Uncinate_fa": math.nan,
    }
    return {}, expected, write(path, f"CST_left;UF_right\n{rows}")


def skeleton(scale=1):
    """Return one slice in four of the phantom."""
    return phantom.paint(phantom.labels_at(phantom.world(LAS)), scale=scale) * (
        np.arange(16) % 4 == 0
    )


def enigma_skeleton(bids_dir, label):
    name = f"FA_individ/sub-{label}/stats/sub-{label}_masked_FAskel.nii.gz"
    path = phantom.save(bids_dir / "derivatives/enigma" / name, skeleton(), LAS)
    settings = {"atlas": phantom.save_atlas(bids_dir), "atlas_space": "FMRIB58"}
    return settings, {f"{LEFT}_fa": 0.2, f"{RIGHT}_fa": 0.3}, path


def tbss(bids_dir, label):
    root = bids_dir / f"derivatives/tbss-{label}"
    for run in (1, 2):
        write(root / f"FA/{label}_ses-{run}_FA_FA_mask.nii.gz", "")
    volumes = np.stack([skeleton(), skeleton()], axis=-1)
    path = phantom.save(root / "stats/all_FA_skeletonised.nii.gz", volumes, LAS)
    settings = {"atlas": phantom.save_atlas(bids_dir), "atlas_space": "FMRIB58"}
    return settings, {f"{LEFT}_fa": 0.2, f"{RIGHT}_fa": 0.3}, path


def dhcp_measures(bids_dir, label):
    columns = {"volume": 350000}
    columns |= {f"volume - {name}": 50000 for name in TISSUES.split(",")}
    columns |= {"rel-volume - CSF": 0.1, "volume - Hippocampus left": 750, "thickness": 1.1}
    columns |= {"thickness - Insula right GM": 1.25, "GI - Frontal lobe left (merged region)": 2}
    header = f"subject ID, session ID, age at scan,{','.join(columns)},volume - CSF\n"
    cells = ",".join(f"{value:.40f}" for value in (*columns.values(), 49000))
    path = bids_dir / f"derivatives/dhcp-{label}/reports/pipeline_all_measures.csv"
    expected = {
        "global_BrainSegNotVent_volume": 350000,
        "global_tiv_volume": 400000,
        "global_Cortex_thickness": 1.1,
        "drawem_CSF_volume": 50000,
        "drawem87_CSF_volume": 49000,
        "drawem87_L_Hippocampus_volume": 750,
        "drawem87_R_Insula GM_thickness": 1.25,
    }
    return {}, expected, write(path, f"{header}{label},1000,40.5,{cells}\n")


def drawem_labels(bids_dir, label):
    stem = subject(bids_dir, label, "dhcp") / f"ses-1/anat/sub-{label}_ses-1_desc-drawem"
    tissues = np.resize(np.arange(10, dtype=np.uint8), phantom.SHAPE)
    phantom.save(stem.with_name(f"{stem.name}9_dseg.nii.gz"), tissues)
    table = (
        "index\tname\n1\tHippocampus, left\n2\tHippocampus, right\n3\tExtra-cranial background\n"
    )
    write(bids_dir / "derivatives/dhcp/desc-drawem87_dseg.tsv", table)
    regions = (phantom.labels_at(phantom.world()) == 17).astype(np.uint8)
    expected = {
        "drawem_White matter_volume": 768 * 8,
        "global_tiv_volume": 8 * 768 * 8,
        "drawem87_L_Hippocampus_volume": CUBE_VOLUME,
        "drawem87_R_Hippocampus_volume": math.nan,
    }
    return {}, expected, phantom.save(stem.with_name(f"{stem.name}87_dseg.nii.gz"), regions)


def infant_freesurfer(bids_dir, label):
    folder = subject(bids_dir, label, "infantfs")
    write(folder / "stats/lh.aparc.stats", surface(DESIKAN, 1.2))
    write(folder / "stats/eTIV.txt", "412345.5\n")
    expected = {
        "global_tiv_volume": 412345.5,
        "aseg_L_Hippocampus_volume": 900,
        "desikan_L_insula_thickness": 1.2,
    }
    return {}, expected, write(folder / "aseg.stats", aseg_stats({"Left-Hippocampus": 900}, 1.6e6))


def mcribs(bids_dir, label):
    stats = subject(bids_dir, label, "nibabies/sourcedata/mcribs") / "stats"
    segments = (
        "# Measure Mask, MaskVol, Mask Volume, 450000.5, mm^3\n"
        " SegId NVoxels Volume_mm3 StructName normMean\n"
        " 17 7200 900.0 Left-Hippocampus 80.1\n 1035 0 0.0 ctx-lh-insula 0\n"
    )
    write(stats / "aseg.stats", segments)
    rows = "".join(f"{name},900,310.5,420.25,1.125,0.1\n" for name in (*DESIKAN, "Medial_Wall"))
    header = "StructName,NumVert,SurfArea,GrayVol,ThickAvg,MeanCurv\n"
    expected = {
        "desikan_L_insula_thickness": 1.125,
        "desikan_L_insula_area": 310.5,
        "aseg_L_Hippocampus_volume": 900,
        "global_Mask_volume": 450000.5,
    }
    return {}, expected, write(stats / "lh.aparc.stats", header + rows)


def nibabies(bids_dir, label):
    stem = phantom.derivative(bids_dir, "NiBabies") / f"sub-{label}/ses-1/anat/sub-{label}_ses-1"
    phantom.save_labels(stem.with_name(f"{stem.name}_space-T2w_desc-aseg_dseg.nii.gz"))
    phantom.save_map(stem.with_name(f"{stem.name}_space-T2w_label-GM_probseg.nii.gz"))
    path = phantom.save_map(stem.with_name(f"{stem.name}_desc-preproc_T2w.nii.gz"), scale=700)
    expected = {
        "aseg_L_Hippocampus_volume": 0.2 * CUBE_VOLUME,
        "aseg_L_Hippocampus_t2w": 0.2 / 0.45,
    }
    return {}, expected, path


CASES = {
    build.__name__: build
    for build in (
        *(subregions, subregion_stats, added_parcellations, cerebnet, synthseg, xcpd, clinica),
        *(enigma_dti, tractseg, enigma_skeleton, tbss),
        *(dhcp_measures, drawem_labels, infant_freesurfer, mcribs, nibabies),
    )
}
