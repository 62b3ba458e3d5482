"""The list of readers.

A reader is a module of this package with one public function::

    def read(derivative: Derivative, participant: Participant, settings: Settings)
        -> Iterable[Extraction]

It is imported and called only for a derivative that has a file of its pattern. `derivative` holds
the files that pass --session-label and --bids-filter-file. A DataError costs that participant,
and a UsageError stops the run.

Where several extractions give the same measure of the same atlas in one session, the first is
kept. So readers are listed, and give their extractions, in order of preference.
"""

import re
from collections.abc import Callable, Iterable
from importlib import import_module
from pathlib import Path

from bidsfibe.extract.inputs import Derivative, Participant
from bidsfibe.extract.records import Extraction
from bidsfibe.settings import Settings

Reader = Callable[[Derivative, Participant, Settings], Iterable[Extraction]]

# Module name to a regular expression, which is searched for in paths below a derivative's root.
READERS = {
    "freesurfer": r"stats/(aseg|[lr]h\.aparc)[^/]*\.stats$",
    "cat12": r"(^|/)cat(ROIs?)?_[^/]+\.xml$",
    "qsirecon_tables": r"_(scalarstats\.tsv|bundlestats\.csv)$",
    "afq": r"([-_]profiles(_dwi|_tractography)?|(^|/)nodes)\.csv$",
    "tracula": r"(pathstats\.byvoxel|\.avg\d+_\w+\.(FA|MD|AD|RD))\.txt$",
    "sulcal_depth": r"/surf/[lr]h\.sulc$",
    "cat12_maps": r"(^|/)mwp1(?!avg_)[^/]+\.nii(\.gz)?$",
    "modulated": r"_(label-GM_(mod|desc-mod(ulated)?_probseg)|GMvolume)\.nii(\.gz)?$",
    "probability": r"_label-GM_probseg\.nii(\.gz)?$",
    "intensity": r"_desc-preproc_T[12]w\.nii(\.gz)?$",
    "diffusion": r"_(dwimap|mdp|mfp|gqiscalar|DKI|NODDI|MAPMRI|(?i:fa|md|ad|rd)|L[12]|MO|GFA|[MAR]K"
    r"|ICVF|ISOVF|ODI?|NDI|FW)\.nii(\.gz)?$",
    "tensor": r"_desc-preproc_dwi\.nii(\.gz)?$",
}

GROUP_TABLES = re.compile(r"^(nodes|tract_profiles)\.csv$|\.avg\d+_\w+\.(FA|MD|AD|RD)\.txt$")
"""Names of the files that hold all participants."""


def subjects_in_table(path: Path, scratch: Path) -> tuple[str, ...]:
    reader = "afq" if path.suffix == ".csv" else "tracula"
    return import_module(f"bidsfibe.extract.{reader}").subjects_in(path, scratch)


def load_reader(name: str) -> Reader:
    return import_module(f"bidsfibe.extract.{name}").read
