"""One name for each tract, across AFQ, pyAFQ's versions, TRACULA and DSI Studio."""

import re
from functools import lru_cache

from bidsfibe.features import NOT_APPLICABLE

TRACTS = "tracts"
"""The atlas of tract features."""

# Canonical name to its anatomical name, and its other spellings in lower case.
KNOWN_TRACTS = {
    "AnteriorThalamic": ("anterior thalamic radiation", "atr"),
    "Arcuate": ("arcuate fasciculus", "arc af"),
    "CingulumCingulate": ("cingulate part of the cingulum", "cgc ccg"),
    "CingulumHippocampus": ("hippocampal part of the cingulum", "hcc cab"),
    "Corticospinal": ("corticospinal tract", "cst"),
    "ForcepsMajor": ("forceps major", "fp fmajor callosumforcepsmajor"),
    "ForcepsMinor": ("forceps minor", "fa fminor callosumforcepsminor"),
    "InferiorFrontoOccipital": ("inferior fronto-occipital fasciculus", "ifo ifof"),
    "InferiorLongitudinal": ("inferior longitudinal fasciculus", "ilf"),
    "PosteriorArcuate": ("posterior arcuate fasciculus", "parc"),
    "SuperiorLongitudinal": ("superior longitudinal fasciculus", "slf"),
    "SuperiorLongitudinalParietal": ("parietal superior longitudinal fasciculus", "slfp"),
    "SuperiorLongitudinalTemporal": ("temporal superior longitudinal fasciculus", "slft"),
    "Uncinate": ("uncinate fasciculus", "unc uf"),
    "VerticalOccipital": ("vertical occipital fasciculus", "vof"),
    "CallosumAnteriorFrontal": ("anterior frontal corpus callosum", "antfrontal"),
    "CallosumMotor": ("motor corpus callosum", "motor"),
    "CallosumOccipital": ("occipital corpus callosum", "occipital"),
    "CallosumOrbital": ("orbital corpus callosum", "orbital"),
    "CallosumPosteriorParietal": ("posterior parietal corpus callosum", "postparietal"),
    "CallosumSuperiorFrontal": ("superior frontal corpus callosum", "supfrontal"),
    "CallosumSuperiorParietal": ("superior parietal corpus callosum", "supparietal"),
    "CallosumTemporal": ("temporal corpus callosum", "temporal"),
}
_CANONICAL = {
    spelling: tract
    for tract, (_, others) in KNOWN_TRACTS.items()
    for spelling in (tract.lower(), *others.split())
}
_SIDES = {"left": "L", "lh": "L", "l": "L", "right": "R", "rh": "R", "r": "R"}
# DSI Studio's families, and TRACULA's marks for how it samples the path.
_DECORATION = re.compile(r"^(Association|Projection[A-Za-z]*?|Commissure)_|_(AS|PP)$")


@lru_cache(maxsize=4096)
def split_tract(name: str) -> tuple[str, str]:
    """Split `Left Corticospinal`, `CST_L` or `lh.cst_AS` into ("L", "Corticospinal")."""
    # AFQ's "Thalamic Radiation" is the anterior one; DSI Studio's ThalamicRadiation is all of it.
    bare = re.sub("(?i)(?<=t) thalamic radiation$", " ATR", _DECORATION.sub("", name.strip()))
    bare = re.sub(r"(?<=[a-z])([LR])(?=_|$)", r"_\1", bare)  # ArcuateFasciculusL
    words = re.findall(r"[^\W_]+", bare)
    sides = [_SIDES[word.lower()] for word in words if word.lower() in _SIDES]
    tract = "".join(word[0].upper() + word[1:] for word in words if word.lower() not in _SIDES)
    if len(sides) > 1 or not tract:
        return NOT_APPLICABLE, "".join(words) or name
    key = re.sub("(fasciculus|tract)$", "", tract.lower())
    return sides[0] if sides else NOT_APPLICABLE, _CANONICAL.get(key, tract)
