"""Match column names to regions by their words, in any order, case or separator.

Every word must be part of the region or say something about it, such as its side or measure. A name
with any other word matches nothing.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

from bidsfibe.atlases.names import TRACTS, UNITS
from bidsfibe.atlases.regions import known_regions, read_rows, region_spellings
from bidsfibe.features import GLOBAL, NOT_APPLICABLE

_CAT12 = "neuromorphometrics"
_SUBREGIONS = ("hippocampus", "amygdala", "thalamus", "brainstem")
_CORTICAL = ("desikan", "dkt", "destrieux")
# In order of preference.
_ATLASES = ("aseg", "desikan", "destrieux", *_SUBREGIONS, TRACTS, _CAT12, "glasser", GLOBAL)
_DIFFUSION = ("fa", "md", "rd", "ad")
_TISSUE_TOTALS = {"gm": "TotalGray", "wm": "TotalWhite", "csf": "TotalCSF"}
_ALSO_OUTSIDE_THE_BRAIN = ("lingual", "vessel", "Mask", "Cortex", "Skeleton", "Medulla")

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]|\d+|%")
_ONE_WORD = re.compile(r"\b([mc]m [23²³]|a 2009 s)\b")
_JOINED_END = re.compile(r"(?<=[a-z]{4})(?=(volume|thickness|left|right)\b)")
_JOINED_SIDES = ("left", "right", "lh", "rh", "l", "r")
_LOBE = re.compile(r"frontal|temporal|parietal|occipital|cingul", re.IGNORECASE)
_MOST_WORDS = 14
_MOST_REORDERED = 4
# Abbreviations such as `VA` or `Hip` are regions in a table that has this much of their atlas.
_FEWEST_REGIONS = 8
_SMALLEST_SHARE = 0.3


class Reading(NamedTuple):
    atlas: str
    hemisphere: str
    region: str
    measure: str
    unit: str
    is_clear: bool
    """Whether the name can mean nothing else, whatever the other columns are."""


def match_names(names: Sequence[str]) -> dict[str, Reading]:
    """Read the names of one table. A name that several atlases have goes to the best covered."""
    words = {name: _words(name) for name in names}
    readings = {name: _readings(own) for name, own in words.items()}
    regions = {(one.atlas, one.region) for own in readings.values() for one in own}
    covered = Counter(atlas for atlas, _ in regions if atlas != GLOBAL)
    present = {
        atlas
        for atlas, count in covered.items()
        if count >= max(_FEWEST_REGIONS, _SMALLEST_SHARE * len(known_regions(atlas)))
    }
    found = {}
    for name, own in readings.items():
        if likely := [one for one in own if one.is_clear or one.atlas in present]:
            found[name] = max(likely, key=lambda one: covered[one.atlas])
    return _without_other_atlases(found, words)


def _without_other_atlases(
    found: dict[str, Reading], words: dict[str, list[str]]
) -> dict[str, Reading]:
    """Drop `Insula_L` among `Frontal_Sup_L` and the like, which are of an atlas that we lack."""
    cortical = {name for name, one in found.items() if one.atlas in _CORTICAL}
    if not cortical:
        return found
    unknown = [name for name in words if name not in found and _LOBE.search(name)]
    ours, others = (
        Counter(_said(words[name], "measure") for name in names if _said(words[name], "side"))
        for names in (cortical, unknown)
    )
    foreign = {measure for measure, n in others.items() if n >= max(_FEWEST_REGIONS, ours[measure])}
    return {
        name: one
        for name, one in found.items()
        if name not in cortical or _said(words[name], "measure") not in foreign
    }


def _words(name: str) -> list[str]:
    text = " ".join(_WORD.findall(name.replace("&", " and "))).lower()
    text = _ONE_WORD.sub(lambda parts: parts[0].replace(" ", ""), text)
    return _JOINED_END.sub(" ", text).split()


def _readings(words: list[str]) -> list[Reading]:
    # No region has a long number, as most names of a very wide table do.
    if not 0 < len(words) <= _MOST_WORDS or any(len(w) > 2 and w.isdigit() for w in words):
        return []
    found = list(_read(words))
    for side in _JOINED_SIDES:
        if not found and words[0].startswith(side) and words[0] != side:
            found = list(_read([side, words[0].removeprefix(side), *words[1:]]))
    return found


def _read(words: list[str]) -> Iterator[Reading]:
    for region_words, others in _splits(words):
        for atlas, region, spelling in _regions(region_words):
            if reading := _reading(atlas, region, spelling, others):
                yield reading
    if all(word in _vocabulary() for word in words) and _said(words, "measure") == {"volume"}:
        tissues = _said(words, "tissue")
        total = _TISSUE_TOTALS[min(tissues)] if len(tissues) == 1 else None
        if total and (reading := _reading(GLOBAL, total, total, words)):
            yield reading


def _splits(words: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    """Yield the words that may be the region, the most first, with the remaining words.

    A region's own words may look like a measure or a side, as in `Accumbens-area` and `L-Sg`.
    """
    own = [at for at, word in enumerate(words) if word not in _vocabulary()]
    first, last = (own[0], own[-1]) if own else (len(words) - 1, 0)
    for start in range(first + 1):
        for end in range(len(words), max(last, start), -1):
            yield words[start:end], words[:start] + words[end:]
    if own and len(own) <= last - first:
        yield [words[at] for at in own], [word for word in words if word in _vocabulary()]


def _regions(words: list[str]) -> list[tuple[str, str, str]]:
    """Return each atlas, region and spelling that consists of these words."""
    joined = "".join(words)
    if not (anagrams := _by_letters().get("".join(sorted(joined)))):
        return []
    # The order of an abbreviation's letters and numbers matters.
    may_move = len(words) <= _MOST_REORDERED and max(map(len, words)) > 3
    orders = set(map("".join, permutations(words))) if may_move else {joined}
    return [one for one in anagrams if one[2] in orders]


def _reading(atlas: str, region: str, spelling: str, others: list[str]) -> Reading | None:
    """Describe a region by the other words of its name, unless they contradict each other."""
    said = [_said(others, kind) for kind in ("side", "measure", "tissue", "unit", "atlas")]
    if any(len(values) > 1 for values in said):
        return None
    side, measure, tissue, unit, stated = (min(values, default="") for values in said)
    if stated == "dkt" and atlas == "desikan":
        atlas = stated
    elif tissue == "wm" and atlas == "desikan":
        atlas, tissue = "wmparc", ""
    elif stated and stated != atlas and (atlas != GLOBAL or stated in _SUBREGIONS):
        return None
    if atlas == GLOBAL and tissue and _TISSUE_TOTALS[tissue] != region:
        return None
    if not side and atlas in ("glasser", _CAT12):
        return None

    if atlas == _CAT12:
        is_clear = bool(tissue and measure)
    elif atlas == TRACTS:
        is_clear = measure in _DIFFUSION and (bool(side) or len(spelling) > 5)
    elif atlas == "glasser" or (spelling.isalpha() and len(spelling) <= 3) or atlas == "thalamus":
        is_clear = False
    elif region in _ALSO_OUTSIDE_THE_BRAIN:
        is_clear = bool(side and measure)
    else:
        is_clear = bool(side or measure)

    if not measure and (unit in ("mm³", "mL") or atlas in _SUBREGIONS or "Whole_" in region):
        measure = "volume"
    if not unit:
        unit = "mL" if (atlas, measure) == (_CAT12, "volume") else UNITS.get(measure, "")
    if measure and tissue in ("wm", "csf") and atlas not in (GLOBAL, TRACTS):
        measure = f"{tissue}_{measure}"
    side, measure, unit = (part or NOT_APPLICABLE for part in (side, measure, unit))
    return Reading(atlas, side, region, measure, unit, is_clear or bool(stated))


def _said(words: list[str], kind: str) -> frozenset[str]:
    """Return the sides, measures, tissues, units or atlases that these words name."""
    meanings = (_vocabulary().get(word, {}) for word in words)
    return frozenset(meaning[kind] for meaning in meanings if kind in meaning)


@cache
def _vocabulary() -> dict[str, dict[str, str]]:
    vocabulary: dict[str, dict[str, str]] = {}
    for kind, value, words in read_rows(Path(__file__).with_name("name_words.tsv")):
        for word in words.split():
            vocabulary.setdefault(word, {})[kind] = value
    return vocabulary


@cache
def _by_letters() -> dict[str, list[tuple[str, str, str]]]:
    """Index the spellings by their sorted letters, which no order of the words changes."""
    index: dict[str, list[tuple[str, str, str]]] = {}
    for atlas in _ATLASES:
        for spelling, region in region_spellings(atlas).items():
            index.setdefault("".join(sorted(spelling)), []).append((atlas, region, spelling))
    return index
