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
from bidsfibe.features import DECLARED, GLOBAL, NOT_APPLICABLE, Feature
from bidsfibe.settings import Settings
from bidsfibe.study.columns.declarations import Declaration, read_features
from bidsfibe.study.consortia.columns import not_brain_measures
from bidsfibe.study.joining.measures import COVARIATE, OWN, standard_name
from bidsfibe.tables.cells import Sheet

_WORD = re.compile(r"[A-Z]{2,}(?![a-z])|[^\W\d_][^\W\d_A-Z]*|\d+")
# A word may hold a column back. None admits one.
_PERSONAL = re.compile(
    r"\b(age|sex|gender|group|diagnosis|dx|site(num)?|scanner|visit|edu\w*|bmi|weight|height"
    r"|hand\w*|[fvp]?iq|mmse|moca|cdr\w*|adas|updrs|alsfrs|edss|nihss|panss|apoe|motion|score"
    r"|family|u?id$|mrn|date|euler|holes|q[ac]$|[sc]nr$)\b|^q[ac]\b"
)
_SERIES = 5  # columns that share their first or last word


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
    is_personal = named_as_personal(features)
    is_new = np.array([feature.name not in saved for feature in features], dtype=bool)
    guesses = is_personal | (is_new & _held_back(features, values, is_personal))
    for feature, declaration, guess in zip(features, declared, guesses, strict=True):
        source = feature.source
        if declaration.role == "feature" and feature.atlas == NOT_APPLICABLE:
            source = DECLARED
        elif declaration.role == "feature":
            source = OWN if source == COVARIATE else source
        elif declaration.role in ("covariate", "family"):
            source = source if feature.atlas == GLOBAL else COVARIATE
        elif guess and source != DECLARED:
            source = COVARIATE
        marked.append(feature if source == feature.source else replace(feature, source=source))
    return marked


def named_as_personal(features: Sequence[Feature]) -> Bools:
    """Mark the unknown columns that are named as a person's details, a test or bookkeeping."""
    names = [_words(one.name) if one.atlas == NOT_APPLICABLE else "" for one in features]
    found = {name: bool(_PERSONAL.search(name)) for name in set(names)}
    listed = not_brain_measures(features)
    marks = [found[name] or one.name in listed for name, one in zip(names, features, strict=True)]
    return np.array(marks, dtype=bool)


def scan_columns(features: Sequence[Feature], chosen: Bools) -> Bools:
    """Mark the columns that tell scans apart: all measures, so that --include moves no fold."""
    usual = np.array([one.source != COVARIATE and one.atlas != GLOBAL for one in features], bool)
    return usual | chosen if (chosen & ~usual).sum() > usual.sum() else usual


def _held_back(features: list[Feature], values: Floats, is_personal: Bools) -> Bools:
    """Beside known regions, mark all unknown columns. Without any, mark the odd ones."""
    unknown = np.array([feature.atlas == NOT_APPLICABLE for feature in features], dtype=bool)
    if not unknown.any() or any(one.atlas not in (NOT_APPLICABLE, GLOBAL) for one in features):
        return unknown
    held = is_personal.copy()
    if len(rest := np.flatnonzero(unknown & ~held)):
        names = [_words(features[column].name) for column in rest]
        held[rest] = _unlike_the_rest(names, values if len(rest) == len(held) else values[:, rest])
    return held


def _unlike_the_rest(names: list[str], values: Floats) -> Bools:
    """Mark whole numbers among fractions, and values outside those of a series such as roi1."""
    is_coarse = _is_coarse(values)
    if (~is_coarse).sum() < max(_SERIES, len(names) / 2):  # the measures may be counts themselves
        is_coarse[:] = False
    in_series = _in_series(names, ~is_coarse)
    unlike = ~in_series & is_coarse
    if in_series.sum() >= max(_SERIES, len(names) / 2) and not in_series.all():
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        low, high = np.fmin.reduce(low[in_series]), np.fmax.reduce(high[in_series])
        for column in np.flatnonzero(~in_series):
            present = values[~np.isnan(values[:, column]), column]
            unlike[column] |= len(np.unique(present)) == 2
            unlike[column] |= bool(present.size) and not low <= np.median(present) <= high
    return unlike


def _words(name: str) -> str:
    """Spell ``ageAtScan_12`` as ``age at scan 0``, so that a numbered series has one spelling."""
    return " ".join("0" if word.isdigit() else word for word in _WORD.findall(name)).lower()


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
