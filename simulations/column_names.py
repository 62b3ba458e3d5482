"""Check the names that we give consortia's columns against the consortia's own descriptions."""

import csv
import re
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from bidsfibe.atlases.columns import describe_columns
from bidsfibe.atlases.regions import known_regions, spelling_key
from bidsfibe.features import GLOBAL, NOT_APPLICABLE, Feature


class Entry(NamedTuple):
    """A column, as its dictionary describes it."""

    column: str
    atlases: str
    """Those that it may belong to, separated by spaces."""
    side: str
    region: str
    """In the dictionary's own words."""
    measure: str
    unit: str | None = None


class Tally(NamedTuple):
    columns: int
    missed: list[str]
    misnamed: list[str]


_UNITS = {"mm": "mm", "mm2": "mm²", "mm3": "mm³"}
_NO_REGION = re.compile(r"unknown|undetermined|interior|^corpuscallosum$", re.IGNORECASE)
# The same region in other words, where the two have too few words in common.
_SYNONYMS = {
    "all": "Cortex AllTracts",
    "allwithoutcorpuscallosum": "AllTractsNoCallosum",
    "icv": "tiv",
    "intracranialvolume": "tiv",
    "lateralventricles": "BothLateralVentricles",
    "parahpcmcingulum": "CingulumHippocampus",
    "corticalgray": "Cortex",
    "hemispherewhitematter": "HemisphereWhite Cortex",  # its area is the cortex's inner surface
    "insularcortex": "Insula",
    "cunealcortex": "Cuneus",
    "ventralstriatum": "Accumbens-area",
    "wholebrain": "BrainSeg",
    "totalsurface": "Cortex",
    "globalmeanthickness": "Cortex",
    "globalmeanmeanthickness": "Cortex",
    "holesbeforefixing": "SurfaceHoles",
}


def tally(entries: list[Entry], spell: Callable[[str], str] = str) -> Tally:
    found = describe_columns([spell(entry.column) for entry in entries])
    pairs = list(zip(entries, found, strict=True))
    return Tally(
        len(entries),
        [entry.column for entry, feature in pairs if not feature],
        [f"{entry} is {ours}" for entry, ours in pairs if ours and not agrees(entry, ours)],
    )


def as_in_r(name: str) -> str:
    """Do as R's `make.names` does."""
    return re.sub(r"^(?=\d)", "X", re.sub(r"[^\w.]", ".", name))


def agrees(entry: Entry, ours: Feature) -> bool:
    return (
        ours.atlas in entry.atlases.split()
        and (ours.hemisphere, ours.measure) == (entry.side, entry.measure)
        and entry.unit in (None, ours.unit)
        and ours.region in (entry.region, *_closest_regions(entry.atlases, entry.region))
    )


@cache
def _closest_regions(atlases: str, words: str) -> list[str]:
    """Return the regions whose id or name is most like a description."""
    if synonyms := _SYNONYMS.get(spelling_key(words)):
        return synonyms.split()
    likeness = {
        region: max(
            _likeness(words, text) for text in (region, known.name, *known.spellings.split())
        )
        for atlas in atlases.split()
        for region, known in known_regions(atlas).items()
    }
    best = max(likeness.values(), default=0)
    return [region for region, value in likeness.items() if value == best > 0]


def _likeness(one: str, other: str) -> float:
    """The share of three-letter sequences that two texts have in common."""
    ours, theirs = _trigrams(one), _trigrams(other)
    return len(ours & theirs) / len(ours | theirs)


@cache
def _trigrams(text: str) -> set[str]:
    key = " " + spelling_key(re.sub(r"\b(of|the|part)\b", "", text)) + " "
    return {key[start : start + 3] for start in range(len(key) - 2)}


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def _side(text: str) -> str:
    found = re.search(r"(?i:\b|_)(?:([Ll])eft|([Rr])ight|([lr])h(?:\b|_))", text)
    return "".join(found.groups("")).upper() if found else NOT_APPLICABLE


def _first(text: str, choices: dict[str, str]) -> str:
    return next((ours for theirs, ours in choices.items() if theirs in text), "")


def abcd(folder: Path, spelling: str) -> Iterator[Entry]:
    for row in _rows(folder / "abcd-hbcd/abcd_6.0_smri_dti.tsv"):
        what, _, where = row["label"].partition(": ")
        atlas = _first(
            what,
            {
                "Desikan": "desikan",
                "Destrieux": "destrieux",
                "Subcortical": "aseg",
                "AtlasTrack": "tracts",
                "genetically": "geneticclusters",
            },
        )
        if not atlas or row[spelling] == "n/a":
            continue
        scalar = _first(
            what,
            {
                "thickness": "thickness",
                "area": "area",
                "volume": "volume",
                "sulcal": "sulc",
                "T1": "t1w_intensity",
                "T2": "t2w_intensity",
                "anisotropy": "fa",
                "mean diff": "md",
                "longitudinal": "ad",
                "transvers": "rd",
                "radial": "rd",
            },
        )
        tissue = {"gray matter": "gm_{}", "white matter": "wm_{}", "contrast": "{}_gwc", "": "{}"}
        measure = "fullshell_" * ("full shell" in what) + _first(what, tissue).format(scalar)
        region = re.sub(r" \(\w+ hemisphere\)", "", where)
        if clusters := re.search(r"(\d+) clusters", what):
            region += clusters[1]
        elif atlas == "destrieux" and region != "all":  # DEAP's names are FreeSurfer's own
            region = row["name_deap"].split("_")[-1][:-3]
        unit = re.search(r"\((.*)\)", row["unit"])
        has_unit = unit and "contrast" not in what  # a contrast is a ratio
        yield Entry(
            row[spelling],
            f"{atlas} {GLOBAL}",
            _side(where),
            region,
            measure,
            unit[1] if has_unit else None,
        )


def hbcd(folder: Path) -> Iterator[Entry]:
    for row in _rows(folder / "abcd-hbcd/hbcd_2.0_anat.tsv"):
        label = row["name"].removeprefix(row["table_name"] + "_").split("_hash")[0]
        if label.endswith("_age") or _NO_REGION.search(label):
            continue
        side = re.match(r"(?:([LR])H?|(L)eft|(R)ight)[-_]", label)
        hemisphere = "".join(side.groups("")) if side else NOT_APPLICABLE
        bare = label[side.end() :] if side else label
        if segmentation := re.search(r"seg-(\w+?)_stat", row["table_name"]):
            atlas = segmentation[1].replace("Glasser", "glasser")
            is_network = atlas != "glasser" and re.search(r"_\d+$", label)
            yield Entry(
                row["name"], atlas, hemisphere, label if is_network else bare, "thickness", "mm"
            )
        else:
            yield Entry(row["name"], f"aseg {GLOBAL}", hemisphere, bare, "volume", "mm³")


def adni(folder: Path) -> Iterator[Entry]:
    rows = {row["FLDNAME"]: row for row in _rows(folder / "adni/UCSFFSX_dictionary.tsv")}
    for column, row in rows.items():
        what, _, where = row["TEXT"].partition(" of ")
        region = re.sub("^(Left|Right)", "", where)
        if re.match(r"ST\d", column) and not _NO_REGION.search(region):
            measure = _first(
                what,
                {
                    "Deviation": "thicknessstd",
                    "Thickness": "thickness",
                    "Area": "area",
                    "Volume": "volume",
                },
            )
            atlas = (
                "hippocampus"
                if "Subfields" in what
                else "aseg"
                if column.endswith("SV")
                else "desikan"
            )
            region = region.replace("GM", " gray").replace(
                "WM", " white matter " if region.endswith("WM") else "WM"
            )
            yield Entry(
                column, f"{atlas} {GLOBAL}", _side(where), region, measure, _UNITS[row["UNITS"]]
            )


def hcp(folder: Path) -> Iterator[Entry]:
    for row in _rows(folder / "hcp/S1200_freesurfer_dictionary.tsv"):
        text = row["fullDisplayName"]
        found = re.fullmatch(r"(?:Left.|Right.)?(.+) (Volume|Average Thickness|Surface Area)", text)
        if found:
            measure = found[2].split()[-1].lower()
            atlas = "aseg" if measure == "volume" else "desikan"
            yield Entry(row["columnHeader"], atlas, _side(text), found[1], measure)


_UKB_CATEGORIES = {
    "1102": "first",
    "1101": "harvardoxfordcortex harvardoxfordsubcortex diedrichsen",
    "134": "jhu",
    "135": "tracts",
    "190": "aseg global",
    "191": "amygdala hippocampus thalamus brainstem global",
    "192": "desikan global",
    "193": "desikan global",
    "194": "desikan",
    "195": "brodmann",
    "196": "dkt",
    "197": "destrieux",
}
_UKB_MEASURES = {
    "Volume-ratio": "ratio",
    "Volume": "volume",
    "Area": "area",
    "thickness": "thickness",
    "intensity": "intensity",
    "contrast": "contrast",
    "Number": "count",
    "L1": "ad",
}


def ukb(folder: Path, spelling: str) -> Iterator[Entry]:
    for row in _rows(folder / "ukb/fields.tsv"):
        title = re.fullmatch(
            r"(.+?) (?:of grey matter in|in tract|of|in) (.+?)(?: on FA skeleton)?"
            r"(?: \((left|right|whole|vermis)[ \w]*\))?",
            row["title"],
        )
        atlases = _UKB_CATEGORIES.get(row["main_category"])
        if title and atlases and not _NO_REGION.search(title[2]):
            measure = _first(title[1], _UKB_MEASURES) or title[1].split()[-1].lower()
            measure = "pial_area" if row["main_category"] == "193" else measure
            region = title[2].removesuffix(" Cerebellum")
            region = f"vermis {region}" if title[3] == "vermis" else region
            column, side = spelling.format(row["field_id"]), _side(title[3] or "")
            yield Entry(column, atlases, side, region, measure, _UNITS.get(row["units"]))


def ukb_pipeline(folder: Path) -> Iterator[Entry]:
    """The pipeline lists its FreeSurfer measures in the order of their fields."""
    fields = {entry.column: entry for entry in ukb(folder, "{}")}
    lines = (folder / "ukb/FS_headers_info.txt").read_text().splitlines()[1:]
    for field, line in enumerate(lines, 26500):
        if entry := fields.get(str(field)):
            yield entry._replace(column=line.split()[0])


def lists(folder: Path) -> dict[str, list[Entry]]:
    return {
        name: list(entries)
        for name, entries in {
            "ABCD 6": abcd(folder, "name"),
            "ABCD 5": abcd(folder, "name_nda"),
            "ABCD, DEAP": abcd(folder, "name_deap"),
            "HBCD": hbcd(folder),
            "ADNI": adni(folder),
            "HCP": hcp(folder),
            "UK Biobank": ukb(folder, "{}-2.0"),
            "UK Biobank, R": ukb(folder, "f.{}.3.0"),
            "UK Biobank, research platform": ukb(folder, "p{}_i2"),
            "UK Biobank, pipeline": ukb_pipeline(folder),
        }.items()
    }
