"""Work out what each column of a feature table measures, and which are no brain measures."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from bidsfibe.arrays import Bools, Floats
from bidsfibe.atlases.columns import describe_column, describe_columns
from bidsfibe.atlases.regions import REGIONS
from bidsfibe.errors import UsageError
from bidsfibe.features import GLOBAL, NOT_APPLICABLE, Feature
from bidsfibe.settings import Settings
from bidsfibe.study.columns.declarations import Declaration, read_features
from bidsfibe.study.consortia.columns import not_brain_measures
from bidsfibe.study.joining.measures import COVARIATE, OWN, standard_name
from bidsfibe.tables.cells import Sheet

_ABOUT_THE_PERSON = re.compile(
    r"age|sex|gender|group|diagnosis|dx|site|scanner|family(_?id)?", re.IGNORECASE
)
_WORD = re.compile(r"[A-Z]{2,}(?![a-z])|[^\W\d_][^\W\d_A-Z]*|\d+")
_BOOKKEEPING = re.compile(r"\b(u?id$|mrn|date|euler|holes|q[ac]$|[sc]nr$)\b|^q[ac]\b")
_CLINICAL = re.compile(
    r"\b(age|sex|gender|group|diagnosis|dx|site(num)?|scanner|visit|edu\w*|bmi|weight|height"
    r"|hand\w*|[fvp]?iq|mmse|moca|cdr\w*|adas|updrs|alsfrs|edss|nihss|panss|apoe|motion|score)\b"
)
_BRAIN = re.compile(
    r"brain|cort(ex|ical)|cereb|gyr(us|i)|sulc|lob(e|ar|ule)|front|pariet|tempor|occipit|cingul"
    r"|insula|hippoc|amyg|thalam|caudate|putam|pallid|accumb|nucle|ventric|callos|fascic|tract"
    r"|lesion|thick|volum|curv|surf|intensit|myelin|diffusiv|perfus|suvr|matter|^csf$"
    r"|\b(roi|region|parcel|vol|area|[lr]h|left|right|[gw]m[vh]?|fa|md|rd|cbf|alff|reho)\b"
)
_SERIES = 5  # columns that share their first or last word
_RECOGNISED = 10  # regions, beside which an unknown column is more likely something else


def describe_features(
    sheet: Sheet, declared: dict[int, Declaration], id_column: int, settings: Settings
) -> list[Feature]:
    """Describe these columns by --columns, else by the sidecar, else by their names."""
    saved = read_features(sheet.path)
    atlases = []
    if settings.atlas:
        from bidsfibe.atlases.volumes import load_atlases

        atlases = [atlas for atlas in load_atlases(settings) if not atlas.is_bundled]

    def in_own_atlas(name: str, known: Feature | None = None) -> Feature | None:
        """Look the name up in the user's atlases, unless it is a region that we can map already."""
        # A name without a measure, such as Insula_L, is spelled alike in many atlases.
        is_mapped = (
            known and known.atlas in (*REGIONS, "tracts") and known.measure != NOT_APPLICABLE
        )
        for atlas in () if is_mapped else atlases:
            index = atlas.index_of(name)
            if index is None and known and known.region != NOT_APPLICABLE:
                index = atlas.index_of(known.region, known.hemisphere)
            if index is not None:
                region, side = atlas.regions[index]
                parts = (known.measure, known.unit) if known else ()
                return Feature(name, OWN, atlas.name, side, region, *parts)
        return known

    # R turns FreeSurfer's Measure:volume into Measure.volume.
    header = re.sub(r"^(?i:measure)\.", "Measure:", sheet.names[id_column])
    names = [sheet.names[column] for column in declared]
    recognised = describe_columns(names, header, sheet.path.name)
    features = []
    for name, known, declaration in zip(names, recognised, declared.values(), strict=True):
        found = saved.get(name) or in_own_atlas(name, known) or Feature(name, OWN)
        named = in_own_atlas(declaration.name) if declaration.name else None
        features.append(as_declared(found, declaration, named))
    return features


def as_declared(feature: Feature, declared: Declaration, named: Feature | None = None) -> Feature:
    """Apply a declared standard name and unit. `named` is that name's region in a user's atlas."""
    if declared.name and declared.name != standard_name(feature):
        if not (named := describe_column(declared.name, "") or named):
            raise UsageError(
                f"--columns names '{feature.name}' as '{declared.name}', which is neither a "
                "standard name such as desikan_L_insula_thickness nor a region of an --atlas."
            )
        feature = replace(named, name=feature.name, source=feature.source)
    return replace(feature, unit=declared.unit) if declared.unit else feature


def mark_covariates(
    features: list[Feature], values: Floats, declared: list[Declaration], saved: Collection[str]
) -> list[Feature]:
    """Give the source `COVARIATE` to each column that is, or is declared, no brain measure.

    The columns named in `saved` were judged when bidsfibe wrote the table.
    """
    marked = []
    guesses, listed = _unlike_measures(features, values), not_brain_measures(features)
    for feature, declaration, guess in zip(features, declared, guesses, strict=True):
        is_covariate = (
            feature.source == COVARIATE
            if feature.name in saved
            else guess or feature.name in listed
        )
        is_covariate |= bool(_ABOUT_THE_PERSON.fullmatch(feature.name))
        if declaration.role:
            is_covariate = declaration.role == "covariate" and feature.atlas != GLOBAL
        if is_covariate != (feature.source == COVARIATE):
            feature = replace(feature, source=COVARIATE if is_covariate else OWN)
        marked.append(feature)
    return marked


def _unlike_measures(features: Sequence[Feature], values: Floats) -> Bools:
    """Mark the unrecognised columns whose name or numbers are unlike the table's measures."""
    known = np.array([feature.atlas != NOT_APPLICABLE for feature in features], dtype=bool)
    if known.all():
        return ~known
    names = [_words(one.name) if one.atlas == NOT_APPLICABLE else "" for one in features]
    evident = known | _matches(_BRAIN, names) | _in_pairs(names)
    evident |= [feature.unit in ("mm", "mm²", "mm³") for feature in features]
    if sum(feature.atlas not in (NOT_APPLICABLE, GLOBAL) for feature in features) >= _RECOGNISED:
        unlike = ~evident
    else:
        unlike = _unlike_the_rest(names, values, evident)
    return ~known & (unlike | _matches(_BOOKKEEPING, names))


def _unlike_the_rest(names: list[str], values: Floats, evident: Bools) -> Bools:
    """Judge a table of unknown columns, in which a series such as roi1, roi2 holds measures."""
    is_coarse = _is_coarse(values)
    if (~is_coarse).sum() < max(_SERIES, len(names) / 2):  # the measures may be counts themselves
        is_coarse[:] = False
    evident = evident | _in_series(names, ~is_coarse)
    unlike = ~evident & (is_coarse | _matches(_CLINICAL, names))
    if evident.sum() >= max(_SERIES, len(names) / 2) and not evident.all():
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        low, high = np.fmin.reduce(low[evident]), np.fmax.reduce(high[evident])
        for column in np.flatnonzero(~evident):
            present = values[~np.isnan(values[:, column]), column]
            unlike[column] |= bool(present.size) and not low <= np.median(present) <= high
    return unlike


def _words(name: str) -> str:
    """Spell ``ageAtScan_12`` as ``age at scan 0``, so that a numbered series has one spelling."""
    return " ".join("0" if word.isdigit() else word for word in _WORD.findall(name)).lower()


def _matches(pattern: re.Pattern[str], names: list[str]) -> Bools:
    found = {name: bool(pattern.search(name)) for name in set(names)}
    return np.array([found[name] for name in names], dtype=bool)


def _in_pairs(names: list[str]) -> Bools:
    """Mark names such as ``precentral l`` that have a twin on the other side."""
    unsided = {name: re.sub(r"\b[lr]\b", "|", name) for name in set(names)}
    sides = Counter(unsided.values())
    return np.array([sides[unsided[name]] > 1 for name in names], dtype=bool)


def _in_series(names: list[str], counted: Bools) -> Bools:
    """Mark the names that share their first or last word with several `counted` ones."""
    ends = [(name.partition(" ")[0], name.rstrip(" 0").rpartition(" ")[2]) for name in names]
    firsts, lasts = (Counter(compress(words, counted)) for words in zip(*ends, strict=True))
    return np.array([max(firsts[first], lasts[last]) >= _SERIES for first, last in ends])


def _is_coarse(values: Floats) -> Bools:
    """Mark the columns of whole numbers and halves, as scores, ages and record numbers are."""
    marks = np.asarray(~(2 * values[:50] % 1 > 0).any(axis=0))
    marks[marks] = ~(2 * values[:, marks] % 1 > 0).any(axis=0)
    return marks
