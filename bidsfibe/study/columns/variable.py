"""Read one column as numbers or as categories."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse, repeat

import numpy as np
import pandas as pd

from bidsfibe.features import Feature
from bidsfibe.notes import note
from bidsfibe.phrases import quoted
from bidsfibe.study.columns.codes import CODES, find_codes, spell_codes
from bidsfibe.study.columns.declarations import NONE, UNDECLARED, Declaration, Doubt
from bidsfibe.tables.cells import (
    SITE_NAME,
    are_stray_words,
    case_variants,
    category_key,
    category_spellings,
    dashed,
    fold,
    is_missing,
    means_no_number,
)
from bidsfibe.tables.column import Column
from bidsfibe.tables.numerals import BARE, band_centres, read_numerals

_CLASS_NAME = re.compile(r"diagnosis|dx|group|race|ethnicity", re.IGNORECASE)
_FEW = 20  # categories


@dataclass(frozen=True, eq=False)
class Variable(Column):
    """A column of a file, with how its cells were read."""

    codes: tuple[str, ...] = ()
    """The values that were taken as codes for missing."""
    doubts: tuple[Doubt, ...] = ()
    declared: Declaration = UNDECLARED
    is_respelled: bool = False
    """Whether several spellings were read as one category."""


def read_variable(
    name: str,
    texts: Sequence[str],
    place: Callable[[int], str],
    decimal: str | None = ".",
    declared: Declaration = UNDECLARED,
    as_labels: bool = False,
) -> Variable:
    """Interpret a column's cells. `place` tells a user where a row is.

    With `as_labels`, as for sites and groups, a number such as 99 is a name and not a code.
    """
    as_labels |= declared.type == "category" or (
        declared.type is None and bool(SITE_NAME.fullmatch(name))
    )
    variable = parse_variable(name, texts, place, decimal, declared)
    if variable.classes is None:
        variable = _without_codes(variable, as_labels)
    if as_labels:
        return replace(variable, categorical=True, stray=None)
    if declared.type is None and _CLASS_NAME.fullmatch(name) and _is_numbered(variable):
        return replace(variable, categorical=True)
    return variable


def parse_variable(
    name: str,
    texts: Sequence[str],
    place: Callable[[int], str],
    decimal: str | None,
    declared: Declaration,
) -> Variable:
    """Read the cells as numbers, bands or categories. Codes among numbers are left in."""
    counts = _present(texts, declared)
    if centres := band_centres(counts):
        variable = _bands(name, texts, centres)
    else:
        numbers, bounds = read_numerals(name, counts, decimal)
        if len(bounds) == len(numbers) > len(set(numbers.values())) == 1:  # <65 and >=65
            numbers = {}
        words = [text for text in counts if text not in numbers and not means_no_number(text)]
        if not words and (numbers or not counts):
            variable = _numeric(name, texts, numbers, bounds)
        else:
            variable = _text(name, texts, counts, numbers, declared)
            if _are_stray(words, counts.keys() & numbers, counts, declared):
                stray = (
                    f"The column '{name}' holds numbers, but also {quoted(words)} "
                    f"({place(texts.index(words[0]))}). Correct that, or write n/a for a missing "
                    "value."
                )
                variable = replace(variable, stray=stray, doubts=())
    variable = _with_levels(replace(variable, unit=declared.unit, declared=declared))
    is_number = declared.type == "number" and variable.numbers is not None
    return replace(variable, categorical=False) if is_number else variable


def _present(texts: Sequence[str], declared: Declaration) -> Counter[str]:
    """Count the cells, but for those that say, or that are declared to say, they are missing."""
    counts = Counter(texts)
    missing = set(filter(is_missing, filterfalse(BARE.fullmatch, counts)))
    if "+" in counts:  # a test's result
        missing.discard("-")
    if NONE in declared.missing and not any(map(BARE.fullmatch, counts)):  # NA may be a category
        missing &= {"", "n/a"}
    if codes := set(map(category_key, declared.codes)):
        missing |= {text for text in counts if category_key(text) in codes}
    for text in missing:
        del counts[text]
    return counts


def _are_stray(
    words: list[str], numerals: set[str], counts: Counter[str], declared: Declaration
) -> bool:
    if declared.type:
        return declared.type == "number" and bool(words)
    is_described = set(map(category_key, words)) <= set(map(category_key, declared.levels))
    return not is_described and are_stray_words(words, numerals, counts)


def _numeric(
    name: str, texts: Sequence[str], numbers: dict[str, float], bounds: list[str]
) -> Variable:
    values = np.fromiter(map(numbers.get, texts, repeat(np.nan)), float, len(texts))
    notes = []
    if (infinite := np.isinf(values)).any():
        notes.append(note("infinity_as_missing", name=name, n_values=infinite.sum()))
        values[infinite] = np.nan
    if bounds:
        notes.append(note("bounds_as_numbers", name=name, bounds=bounds))
    return Variable(name, values, notes=tuple(notes))


def _without_codes(variable: Variable, as_labels: bool) -> Variable:
    assert variable.numbers is not None
    name, values = variable.name, variable.numbers
    codes, doubts = find_codes(Feature(name), values, variable.declared)
    if as_labels or variable.categorical:
        codes = [
            code
            for code, label in zip(codes, spell_codes(codes), strict=True)
            if label not in variable.meanings and (code < 0 or not as_labels)
        ]
    if as_labels or len(variable.meanings) >= len(variable.labels.categories) - len(codes):
        doubts = []
    coded = np.isin(values, codes)
    return replace(
        variable,
        numbers=np.where(coded, np.nan, values),
        notes=(*variable.notes, *_code_notes(name, spell_codes(codes), coded.sum())),
        codes=tuple(spell_codes(codes)),
        doubts=tuple(doubts),
    )


def _is_numbered(variable: Variable) -> bool:
    labels = variable.labels.categories
    return len(labels) <= _FEW and all(label.removeprefix("-").isdecimal() for label in labels)


def _code_notes(name: str, codes: list[str], n_values: int) -> list[str]:
    return [note("codes_as_missing", name=name, codes=codes, n_values=n_values)] if codes else []


def _text(
    name: str,
    texts: Sequence[str],
    counts: Counter[str],
    numbers: dict[str, float],
    declared: Declaration,
) -> Variable:
    """Make categories of words. Codes among them are missing, and are taken out of `counts`."""
    known = () if NONE in declared.missing else (*CODES, *declared.usual_codes)
    is_numbered = not set(numbers.values()).issubset(known)  # then 99 may be a family or a site
    codes = {
        text: counts.pop(text)
        for text, value in numbers.items()
        if value in known and (value < 0 or not is_numbered)
    }
    notes = _code_notes(name, [*codes], sum(codes.values()))
    # A sidecar that lists both AA and Aa says that case matters.
    as_written = declared.type == "category" or (
        len(set(map(fold, declared.levels))) < len(declared.levels)
    )
    spelled = category_spellings(counts, as_written)
    categories = list(dict.fromkeys(spelled.values()))
    classes = pd.Categorical([spelled.get(text) for text in texts], categories)
    doubts, is_respelled = [], len(categories) < len(spelled)
    if is_respelled and (variants := case_variants(counts)):
        question = (
            f"'{name}' has {quoted(variants)}, which differ only by case. Are they different "
            "categories? If not, spell them in one way in the table."
        )
        doubts = [] if as_written else [Doubt(name, question, "type", "category")]
    if is_respelled and len(categories) <= _FEW:  # more may be ids, which a note must not show
        merged = [text for text, spelling in spelled.items() if text != spelling]
        kept = [spelled[text] for text in merged]
        notes.append(note("merged_spellings", name=name, spellings=merged, categories=kept))
    return Variable(
        name,
        None,
        classes,
        categorical=True,
        notes=tuple(notes),
        codes=tuple(codes),
        doubts=tuple(doubts),
        is_respelled=is_respelled,
    )


def _bands(name: str, texts: Sequence[str], centres: dict[str, float]) -> Variable:
    spelled = {text: re.sub(r"\s(?![^\W\d])", "", dashed(text)) for text in centres}
    order = sorted(centres, key=lambda text: (centres[text], text[0] not in "<≤"))
    categories = list(dict.fromkeys(spelled[text] for text in order))
    classes = pd.Categorical([spelled.get(text) for text in texts], categories, ordered=True)
    numbers = np.array([centres.get(text, np.nan) for text in texts])
    notes = (note("ordered_bands", name=name),)
    return Variable(name, numbers, classes, categorical=True, notes=notes)


def _with_levels(variable: Variable) -> Variable:
    """A sidecar's levels make a column categorical, unless they only annotate a few values."""
    levels = variable.declared.levels
    described = {category_key(level): meaning for level, meaning in levels.items()}
    categories = variable.labels.categories if described else []
    meanings = {
        label: levels.get(label, described[key])
        for label in categories
        if (key := category_key(label)) in described
    }
    if 2 * len(meanings) <= len(categories) or not meanings:
        return variable
    return replace(variable, categorical=True, meanings=meanings)
