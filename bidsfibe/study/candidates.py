"""Which features may be chosen, and the families that they form."""

import re
import shlex
from collections.abc import Sequence
from fnmatch import translate
from glob import escape
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bidsfibe.arrays import Bools
from bidsfibe.atlases import lookup
from bidsfibe.atlases.columns import CONSORTIA
from bidsfibe.atlases.names import TRACTS, UNITS, resolve_atlas_name
from bidsfibe.atlases.readable import readable_measure
from bidsfibe.atlases.regions import ANNOTS, known_atlases, without_resolution, without_rivals
from bidsfibe.data.conditions import parse_conditions
from bidsfibe.data.data import AnalysisData, Role
from bidsfibe.errors import DataError, UsageError, did_you_mean
from bidsfibe.features import DECLARED, GLOBAL, NOT_APPLICABLE, Families, Feature
from bidsfibe.notes import note
from bidsfibe.phrases import counted, quoted
from bidsfibe.settings import Question, Settings
from bidsfibe.study.columns.declarations import Declarations
from bidsfibe.study.feature_columns import named_as_personal
from bidsfibe.study.joining.measures import COVARIATE, OWN, standard_name
from bidsfibe.tables.cells import fold

DEFAULT_TARGETS = ("age", "sex", "group", "diagnosis")
_FAVOURITES = re.compile(
    r"brainnetome|^bna?(_|$)|neuromorphometrics|^4S156|^JHUDTI81", re.IGNORECASE
)
_WILDCARD = re.compile(r"[*?[]")
_MOST_GLOBS = 8
_DIFFUSION = re.compile(
    r"(^|_)(g?fa|[marl]d|[mar]k|mo|l[123]|qa|iso|icvf|isovf|odi?|ndi|fw"
    r"|dti|dki|msdki|gqi|noddi|mapmri|fullshell)(_|$)"
)
_GREY_MATTER = re.compile(r"thickness|area|volume|curv|fold|sulc|gyrification|^gm")
_WHITE_MATTER_ATLASES = ("wmparc", "bianca", "jhu", "enigmadti")
_MOST_FAMILIES = 3
"""Unless the user names more. Each costs two cross-validations of the lead model."""


class UnknownColumnsError(DataError):
    """Most columns beside the known regions may or may not be brain measures."""


def choose_candidates(
    features: list[Feature], settings: Settings
) -> tuple[Bools, dict[str, str], list[str]]:
    """Return the candidates, the reason for each column that is held back, and notes."""
    declarations = Declarations(settings)
    roles = [declarations.of(feature.name).role for feature in features]
    usual, notes = _in_chosen_atlases(features, settings)
    targets = settings.target or DEFAULT_TARGETS
    chosen, dropped, more_notes = hold_back(features, settings, roles, usual, targets)
    return chosen, dropped, [*notes, *more_notes]


def hold_back(
    features: list[Feature],
    question: Question,
    declared: Sequence[str | None] | None = None,
    usual: Bools | None = None,
    targets: Sequence[str] = (),
) -> tuple[Bools, dict[str, str], list[str]]:
    """Choose among the `usual` features, by their `declared` roles and by the question."""
    roles = np.array(declared or [None] * len(features), dtype=object)
    usual = np.ones(len(features), dtype=bool) if usual is None else usual
    totals = np.array([one.atlas == GLOBAL for one in features], dtype=bool) & (roles != "feature")
    personal = np.array([one.source == COVARIATE for one in features], dtype=bool)
    personal |= (roles == "covariate") & ~totals
    conditions = parse_conditions([*question.where, *question.train_on, *question.adapt_on])
    tested = {fold(condition.column) for condition in conditions}
    filters = np.array(
        [one.atlas == NOT_APPLICABLE and fold(one.name) in tested for one in features], dtype=bool
    )
    filters &= roles != "feature"
    chosen = usual & ~totals & ~personal & ~filters
    if question.include:
        picks = [_included(one, features, usual, totals, personal) for one in question.include]
        chosen = np.any(picks, axis=0)
    dropped: dict[str, str] = {}
    for kind, marks in (
        ("in_a_condition", filters),
        ("whole_brain", totals),
        ("not_a_brain_measure", personal),
    ):
        names = [features[column].name for column in np.flatnonzero(marks & ~chosen)]
        dropped |= dict.fromkeys(names, note(kind))
    named = (
        *targets,
        *question.confounds,
        *question.clinical,
        *question.keep,
        question.site,
        question.groups,
    )
    used = {fold(str(name)) for name in (*named, question.event, question.contrast) if name}
    unused = personal & ~chosen & ~filters
    unused[unused] = [fold(features[at].name) not in used for at in np.flatnonzero(unused)]
    notes: list[str] = []
    for pattern in question.exclude:
        if not (found := _matching(pattern, features)).any():
            notes.append(note("idle_exclude", pattern=pattern))
        chosen &= ~found
        unused &= ~found
    if unused.any():
        unknown = unused & (roles != "covariate") & ~named_as_personal(features)
        globs = _globs(features, unknown)
        if not question.include:
            _refuse_unknown_majority(features, unknown, ~personal & ~totals, globs)
        names = [features[at].name for at in np.flatnonzero(unused)]
        patterns = [*(question.include or ["*"]), *globs] if globs else []
        notes.insert(0, note("not_brain_measures", names=names, patterns=shlex.join(patterns)))
    return chosen, dropped, notes


def _included(
    pattern: str, features: list[Feature], usual: Bools, totals: Bools, personal: Bools
) -> Bools:
    """A name admits any column. A glob admits no total, and keeps to brain measures if it can."""
    found = _matching(pattern, features)
    if not found.any():
        hint = did_you_mean(pattern, (feature.name for feature in features[:5000]))
        raise UsageError(f"--include '{pattern}' matches no feature.{hint}")
    if _WILDCARD.search(pattern):
        if not (found & ~totals).any():
            names = quoted([features[at].name for at in np.flatnonzero(found)])
            raise UsageError(f"--include '{pattern}' matches only totals. Name each: {names}.")
        found &= ~totals
        if (found & ~personal).any():
            found &= ~personal
    # A pattern reaches into the other atlases only if it can mean nothing else.
    return found & usual if (found & usual).any() else found


def _matching(pattern: str, features: list[Feature]) -> Bools:
    glob = re.compile(f"{translate(fold(pattern))}|{re.escape(fold(pattern))}$")
    names = ((fold(feature.name), fold(standard_name(feature))) for feature in features)
    found = np.array([bool(glob.match(own) or glob.match(other)) for own, other in names], bool)
    # '*area' asks for a measure, which the volume of Left-Accumbens-area is not.
    ending = fold(pattern).rstrip("*").rpartition("*")[2].strip("_-.")
    if "*" in pattern and ending in UNITS:
        found &= [one.measure == NOT_APPLICABLE or ending in fold(one.measure) for one in features]
    return found


def choose_families(data: AnalysisData, compare: Sequence[str]) -> Families:
    """Group the imaging candidates as the NAME=GLOB entries say, or else by what they measure."""
    features = {name: data.describe(name) for name in data.names(Role.IMAGING)}
    if compare:
        return _named_families(features, compare)
    kinds = pd.Series(list(map(_modality, features.values())), dtype=object)
    if not {"grey matter", "diffusion"} <= set(kinds):
        kinds = pd.Series(list(map(_measure, features.values())), dtype=object)
    largest = kinds.value_counts().index
    if len(largest) > _MOST_FAMILIES:
        kinds = kinds.where(kinds.isin(largest[: _MOST_FAMILIES - 1]), "other")
    families = {kind: frozenset(compress(features, kinds == kind)) for kind in kinds.unique()}
    return families if len(families) > 1 else {}


def _modality(feature: Feature) -> str:
    if feature.atlas == TRACTS or _DIFFUSION.search(feature.measure):
        return "diffusion"
    if _GREY_MATTER.search(feature.measure) and feature.atlas not in _WHITE_MATTER_ATLASES:
        return "grey matter"
    return _measure(feature)


def _measure(feature: Feature) -> str:
    return "other" if feature.measure == NOT_APPLICABLE else readable_measure(feature.measure)


def _named_families(features: dict[Any, Feature], compare: Sequence[str]) -> Families:
    families: Families = {}
    for entry in compare:
        name, _, pattern = (part.strip() for part in str(entry).partition("="))
        if not name or not pattern:
            raise UsageError(f"--compare takes NAME=GLOB, such as 'FA=*_fa', and not '{entry}'.")
        found = frozenset(compress(features, _matching(pattern, list(features.values()))))
        if not found:
            hint = did_you_mean(pattern, map(str, list(features)[:5000]))
            raise UsageError(f"--compare '{entry}' matches no imaging candidate.{hint}")
        families[name] = families.get(name, frozenset()) | found
        if len(families[name]) == len(features):
            raise UsageError(
                f"In --compare, '{name}' holds every imaging candidate, which leaves none to "
                "compare it with. Narrow its pattern."
            )
    return families


def _globs(features: list[Feature], wanted: Bools) -> list[str]:
    """Return a few patterns that match the `wanted` columns and no others, or none."""
    left = [features[at].name for at in np.flatnonzero(wanted)]
    globs: list[str] = []
    while left and len(globs) < _MOST_GLOBS:
        words = re.findall(r"[^\W\d_]+|.", left[0])
        options = {left[0]: {left[0]}}
        for glob in (f"{escape(words[0])}*", f"*{escape(words[-1])}", f"*{''.join(words[-2:])}"):
            if not ((found := _matching(glob, features)) & ~wanted).any():
                options[glob] = {features[at].name for at in np.flatnonzero(found)}
        globs.append(max(options, key=lambda glob: len(options[glob].intersection(left))))
        left = [name for name in left if name not in options[globs[-1]]]
    return [] if left else globs


def _refuse_unknown_majority(
    features: list[Feature], unknown: Bools, known: Bools, globs: list[str]
) -> None:
    if not 0 < known.sum() < unknown.sum():
        return
    names = quoted([features[at].name for at in np.flatnonzero(unknown)])
    remedy = "give them the role feature in --columns"
    if globs:
        remedy = f"add --include {shlex.join(['*', *globs])}"
    raise UnknownColumnsError(
        f"{counted(unknown.sum(), 'column')} name no known region, and only {known.sum()} do: "
        f"{names}. If they are brain measures, {remedy}. To do without them, add --include '*'."
    )


def _in_chosen_atlases(features: list[Feature], settings: Settings) -> tuple[Bools, list[str]]:
    """Users' own tables are taken whole. Of what was extracted, some atlases are."""
    offered: dict[str, dict[str, None]] = {}
    for feature in features:
        if feature.source not in (OWN, DECLARED, COVARIATE) and feature.atlas != GLOBAL:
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
    notes: list[str] = [
        note("atlases_taken", source=source, taken=taken[source], others=rest)
        for source, atlases in offered.items()
        if (rest := [atlas for atlas in atlases if atlas not in taken[source]])
    ]
    if not offered:
        notes += _idle_atlases(features, settings)
    return np.array(chosen, dtype=bool), notes


def _idle_atlases(features: list[Feature], settings: Settings) -> list[str]:
    """With only their own tables, users may expect --atlas to choose columns, as it does not."""
    mapped = {feature.atlas for feature in features}
    notes: list[str] = []
    for text in settings.atlas:
        if atlas := resolve_atlas_name(text):
            notes.append(note("idle_atlas", text=text, atlas=atlas))
        elif not lookup.is_table(text) and mapped.isdisjoint(
            image.name for image in lookup.locate(text, settings)
        ):
            notes.append(note("unmatched_atlas", name=Path(text).name))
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
