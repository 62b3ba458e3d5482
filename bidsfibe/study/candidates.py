"""Which features may be chosen."""

import re
from collections.abc import Sequence
from fnmatch import translate
from pathlib import Path

import numpy as np

from bidsfibe.arrays import Bools
from bidsfibe.atlases import lookup
from bidsfibe.atlases.columns import CONSORTIA
from bidsfibe.atlases.names import resolve_atlas_name
from bidsfibe.atlases.regions import ANNOTS, known_atlases, without_resolution, without_rivals
from bidsfibe.errors import UsageError, did_you_mean
from bidsfibe.features import GLOBAL, Feature
from bidsfibe.phrases import quoted
from bidsfibe.settings import Settings
from bidsfibe.study.columns.declarations import Declarations
from bidsfibe.study.joining.measures import COVARIATE, OWN, standard_name
from bidsfibe.tables.cells import fold

DEFAULT_TARGETS = ("age", "sex", "group", "diagnosis")
_FAVOURITES = re.compile(
    r"brainnetome|^bna?(_|$)|neuromorphometrics|^4S156|^JHUDTI81", re.IGNORECASE
)


def choose_candidates(
    features: list[Feature], settings: Settings
) -> tuple[Bools, dict[str, str], list[str]]:
    """Return the candidates, the reason for each column that is held back, and notes."""
    declarations = Declarations(settings)
    roles = np.array([declarations.of(feature.name).role for feature in features], dtype=object)
    totals = np.array([one.atlas == GLOBAL for one in features], dtype=bool) & (roles != "feature")
    personal = np.array([one.source == COVARIATE for one in features], dtype=bool)
    personal |= (roles == "covariate") & ~totals
    usual, notes = _in_chosen_atlases(features, settings)
    chosen = usual & ~totals & ~personal
    if settings.include:
        chosen = np.zeros(len(features), dtype=bool)
        for pattern in settings.include:
            found = _matching(pattern, features)
            if not found.any():
                hint = did_you_mean(pattern, (feature.name for feature in features[:5000]))
                raise UsageError(f"--include '{pattern}' matches no feature.{hint}")
            if not set("*?[").isdisjoint(pattern) and (found & ~personal).any():
                found &= ~personal
            # A pattern reaches into the other atlases only if it can mean nothing else.
            chosen |= found & usual if (found & usual & ~totals).any() else found
    dropped = {
        features[column].name: reason
        for which, reason in (
            (
                totals,
                "whole-brain total or head size; name it with --include to make it a candidate",
            ),
            (personal, "not a brain measure; name it with --clinical to make it a candidate"),
        )
        for column in np.flatnonzero(which & ~chosen)
    }
    named = {
        *map(fold, (*settings.target, *settings.confounds, *settings.clinical, *settings.keep))
    }
    named |= {fold(settings.site or ""), fold(settings.groups or "")}
    named |= set() if settings.target else {*DEFAULT_TARGETS}
    unused = [features[column].name for column in np.flatnonzero(personal & ~chosen)]
    if unused := [name for name in unused if fold(name) not in named]:
        notes.append(
            f"Not brain measures, so no candidates: {quoted(unused, 10)}. Name one with --clinical "
            "to use it, or give it the role feature in --columns if it is a brain measure."
        )
    for pattern in settings.exclude:
        if not (found := _matching(pattern, features)).any():
            notes.append(f"--exclude '{pattern}' matches no feature.")
        chosen &= ~found
    return chosen, dropped, notes


def _matching(pattern: str, features: list[Feature]) -> Bools:
    glob = re.compile(f"{translate(fold(pattern))}|{re.escape(fold(pattern))}$")
    names = ((fold(feature.name), fold(standard_name(feature))) for feature in features)
    return np.array([bool(glob.match(own) or glob.match(other)) for own, other in names], bool)


def _in_chosen_atlases(features: list[Feature], settings: Settings) -> tuple[Bools, list[str]]:
    """Users' own tables are taken whole. Of what was extracted, some atlases are."""
    offered: dict[str, dict[str, None]] = {}
    for feature in features:
        if feature.source not in (OWN, COVARIATE) and feature.atlas != GLOBAL:
            offered.setdefault(feature.source, {})[feature.atlas] = None
    if offered and settings.atlas:
        taken = _asked_for(offered, settings)
    else:
        taken = {
            source: _default_atlases(source, [*atlases]) for source, atlases in offered.items()
        }
    chosen = [
        feature.source not in taken
        or feature.atlas == GLOBAL
        or feature.atlas in taken[feature.source]
        for feature in features
    ]
    notes = [
        f"From {source}, the analysis takes {', '.join(taken[source]) or 'nothing'}; "
        f"--atlas can pick {', '.join(rest)}."
        for source, atlases in offered.items()
        if (rest := [atlas for atlas in atlases if atlas not in taken[source]])
    ]
    if not offered:
        notes += _idle_atlases(features, settings)
    return np.array(chosen, dtype=bool), notes


def _idle_atlases(features: list[Feature], settings: Settings) -> list[str]:
    """With only their own tables, users may expect --atlas to choose columns, as it does not."""
    mapped = {feature.atlas for feature in features}
    notes = []
    for text in settings.atlas:
        if resolve_atlas_name(text):
            notes.append(
                f"--atlas {text} chooses no columns of a --features-table; "
                f"--include '{resolve_atlas_name(text)}_*' does."
            )
        elif not lookup.is_table(text) and mapped.isdisjoint(
            image.name for image in lookup.locate(text, settings)
        ):
            notes.append(f"No column is named like a region of --atlas {Path(text).name}.")
    return notes


def _default_atlases(source: str, atlases: Sequence[str]) -> list[str]:
    """Cover the brain once, since rival atlases only add copies of the same measures."""
    if source in CONSORTIA:
        return without_rivals(atlases)
    cortex = [atlas for atlas in ANNOTS if atlas in atlases][:1]
    others = [atlas for atlas in atlases if atlas not in ANNOTS]
    if source in ("freesurfer", "fastsurfer", "mcribs"):
        parcels = {name for name, known in known_atlases().items() if known.covers == "cortex"}
        cortex = [
            atlas for atlas in without_rivals(atlases) if without_resolution(atlas) in parcels
        ]
        others = [atlas for atlas in others if atlas == "aseg"]
    elif source.startswith(("cat", "xcpd", "clinica")):
        others = (sorted(filter(_FAVOURITES.search, others), key=fold) or others)[:1]
    return [*cortex, *others] or list(atlases)


def _asked_for(offered: dict[str, dict[str, None]], settings: Settings) -> dict[str, list[str]]:
    known = {fold(atlas): atlas for atlases in offered.values() for atlas in atlases}
    asked = {text: known.get(fold(resolve_atlas_name(text) or text)) for text in settings.atlas}
    wanted = set(asked.values())
    for text in [text for text, atlas in asked.items() if atlas is None]:
        images = lookup.locate(text, settings)
        if not images and not lookup.is_table(text):
            raise UsageError(
                f"--atlas {text}: no feature is from this atlas. There are "
                f"{', '.join(known.values())}.{did_you_mean(text, known.values())}"
            )
        wanted |= {image.name for image in images}
    return {source: [a for a in atlases if a in wanted] for source, atlases in offered.items()}
