"""The registry of readers.

A reader is a function from a `ReaderInput` to an iterable of `Extraction`, in a module of this
package. It is imported and called only for a derivative that has a file of its pattern. A
DataError fails that participant, and a UsageError stops the run.

A file belongs to the participant whose folder holds it or whose `sub-` label is in its name. Two
groups in a pattern cover other files. `subject` matches the subject in a file's name. `study`
marks a file of all participants, which the module's `subjects_in(path, scratch)` lists.

Where several extractions give the same measure of the same atlas in one session, the first is
kept. So readers are listed, and give their extractions, in order of preference.
"""

import pkgutil
import re
from typing import Any

_NIFTI = r"\.nii(\.gz)?$"

# Each function, with a regular expression that is searched for in paths below a derivative's root.
READERS = {
    "freesurfer:read": r"stats/(aseg|[lr]h\.)[^/]*\.stats$|/aseg\.stats$",
    "freesurfer_subregions:read": r"/mri/([lr]h\.(hippoSf|amygNuc)|brainstemSs|ThalamicNuclei)"
    r"[^/]*(?i:volumes)[^/]*\.txt$|/stats/(hipposubfields|amygdalar-nuclei|thalamic-nuclei"
    r"|brainstem)\.[^/]*stats$",
    "freesurfer_subregions:read_cerebnet": r"/stats/cerebellum\.CerebNet\.stats$",
    "synthseg:read": r"(?P<study>(?i:synthseg[^/]*|vol(ume)?s?))\.csv$",
    "drawem:read_measures": r"(?P<study>pipeline_all_measures|anat_group_measurements)\.csv$",
    "cat12:read": r"(^|/)cat(ROIs?)?_(?!avg_)(?P<subject>[^/]+)\.xml$",
    "regional_tables:read_xcpd": r"_(atlas|seg)-[^/]*_desc-[^/]*_morph\.tsv$",
    "regional_tables:read_clinica": r"_space-[^/]*_map-[^/]*_statistics\.tsv$",
    "regional_tables:read_qsirecon": r"_(scalarstats\.tsv|bundlestats\.csv)$",
    "tract_profiles:read_afq": r"((^|/)(?P<study>nodes|tract_profiles)"
    r"|[-_]profiles(_dwi|_tractography)?)\.csv$",
    "tracula:read": r"(pathstats\.byvoxel|(?P<study>\.avg\d+_\w+\.(FA|MD|AD|RD)))\.txt$",
    "tract_profiles:read_tractseg": r"Tractometry(_(?!(?i:fa|md|ad|rd)\.)(?P<subject>[^/]+?))?"
    r"(_(?i:fa|md|ad|rd))?\.csv$",
    "regional_tables:read_enigma_dti": r"(^|/)(?P<subject>[^/]+?)(_(FA|MD|AD|RD))?"
    r"_ROIout(_avg)?\.csv$",
    "drawem:read_labels": rf"_(drawem_(tissue|all)_labels|desc-drawem(9|87)_[^/]*dseg){_NIFTI}",
    "freesurfer:read_sulc": r"/surf/[lr]h\.sulc$",
    "anatomical_maps:read_cat12": rf"(^|/)mwp1(?!avg_)(?P<subject>[^/]+){_NIFTI}",
    "anatomical_maps:read_fsl_vbm": r"_(label-GM_(mod|desc-mod(ulated)?_probseg)"
    rf"|GMvolume){_NIFTI}",
    "anatomical_maps:read_grey_matter": rf"_label-GM_probseg{_NIFTI}",
    "anatomical_maps:read_intensity": rf"_desc-preproc_T[12]w{_NIFTI}",
    "diffusion_maps:read": r"_(dwimap|mdp|mfp|gqiscalar|DKI|NODDI|MAPMRI|(?i:fa|md|ad|rd)|L[12]|MO"
    rf"|GFA|[MAR]K|ICVF|ISOVF|ODI?|NDI|FW){_NIFTI}",
    "tbss:read": r"(^|/)((?P<study>all_\w+_skeletonised)"
    rf"|(?P<subject>[^/]+?)(_masked)?_(FA|MD|AD|RD)skel){_NIFTI}",
    "diffusion_maps:fit_tensors": rf"_desc-preproc_dwi{_NIFTI}",
}


def load_reader(name: str) -> Any:
    return pkgutil.resolve_name(f"{__name__}.{name}")


def has_reader(path: str) -> bool:
    return any(re.search(pattern, path) for pattern in READERS.values())
