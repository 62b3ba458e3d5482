"""What the text in a cell means: nothing, a number, a band or a category."""

import re
import unicodedata
from collections.abc import Collection, Iterable

import numpy as np

from bidsfibe.arrays import Bools, Floats

MISSING = frozenset(
    {"", "n/a", "na", "n.a.", "nan", "<na>", "null", "missing", "unknown", ".", "-", "--", "?"}
    | {"–", "\N{EM DASH}", "#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#null!", "#name?"}
)
_SYNONYMS = {
    word: short
    for short, words in {
        "m": ("male", "man"),
        "f": ("female", "woman"),
        "o": ("other",),
        "y": ("yes", "true"),
        "n": ("no", "false"),
    }.items()
    for word in words
}
_DIGITS = r"\d+(?:[.,]\d+)?"
_BAND = re.compile(rf"({_DIGITS}) ?(?:-|–|to) ?({_DIGITS})")
_BOUND = re.compile(rf"(?:[<>]=?|[≤≥]) ?({_DIGITS})|({_DIGITS}) ?\+")
_WITH_UNIT = re.compile(r"([-+]?[\d.,]*\d) ?(%|[^\W\d_]+[23]?)")
_GROUPED = r"[-+]?[1-9]\d{0,2}(?:%s\d{3})+(?:%s\d*)?"
_THOUSANDS = {
    ".": re.compile(_GROUPED % ("[, '\N{RIGHT SINGLE QUOTATION MARK}]", r"\.")),
    ",": re.compile(_GROUPED % ("[. '\N{RIGHT SINGLE QUOTATION MARK}]", ",")),
}
_FRACTION = re.compile(r"[-+]?[\d.,\s']*([.,])\d+(?:[eE][-+]?\d+)?")
EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
"""A number such as 1,234, which is about one or about a thousand."""

_LOW_CODES = (-99, -777, -888, -999, -7777, -8888, -9999, -99999, -999999)
_FAR_CODES = (-9, 99, 777, 888, 999, 7777, 8888, 9999, 99999, 999999)


def fold(text: str) -> str:
    """Drop the differences that people do not see: letter case and stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()


def category_key(text: str) -> str:
    """Give the same key to all spellings of a category, such as M, m and male, or 1 and 1.0."""
    key = re.sub(r"^(-?\d+)[.,]0+$", r"\1", fold(text).removesuffix("."))
    return _SYNONYMS.get(key, key)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the decimal mark of most cells that can be read in only one way."""
    marks = [
        found[1]
        for cell in cells
        if (found := _FRACTION.fullmatch(cell.strip()))
        and not EITHER_WAY.fullmatch(found[0])
        and found[0].count(found[1]) == 1
    ]
    return max(".,", key=marks.count) if marks else None


def groups_thousands(text: str, decimal: str) -> bool:
    """Tell a number such as 1,234.5, whose separator can only be for thousands."""
    return bool(_THOUSANDS[decimal].fullmatch(text)) and not EITHER_WAY.fullmatch(text)


def parse_number(text: str, decimal: str) -> float | None:
    text = fold(text).replace("−", "-").removeprefix("'")
    if _THOUSANDS[decimal].fullmatch(text):
        text = re.sub(rf"[^-+\d{decimal}]", "", text)
    try:
        return None if "_" in text else float(text.replace(",", "."))
    except ValueError:
        return None


def bound_of(text: str) -> str | None:
    """Return the 89 of ``89+`` or ``>89``."""
    found = _BOUND.fullmatch(text)
    return found and (found[1] or found[2])


def band_centres(spellings: Collection[str]) -> dict[str, float] | None:
    """Place bands such as ``22-25`` and ``36+`` on their scale, if that is all there is."""
    centres, closed = {}, False
    for text in spellings:
        if band := _BAND.fullmatch(text):
            ends, closed = band.groups(), True
        elif bound := bound_of(text):
            ends = (bound,)
        else:
            return None
        centres[text] = float(np.mean([float(end.replace(",", ".")) for end in ends]))
    return centres if closed else None


def without_unit(spellings: Collection[str]) -> dict[str, str]:
    """Strip the unit from ``25 years`` or ``12%``, if most cells have it and none has another."""
    found = [match for text in spellings if (match := _WITH_UNIT.fullmatch(text))]
    if 2 * len(found) <= len(spellings) or len({fold(match[2]) for match in found}) > 1:
        return {}
    return {match[0]: match[1] for match in found} if len(found) > 2 else {}


def missing_codes(values: Floats) -> Bools:
    """Mark codes such as -9999, where they lie apart from the other values of their column."""
    codes = _LOW_CODES + _FAR_CODES
    marks = np.zeros(values.shape, dtype=bool)
    lowest, highest = (
        np.fmin.reduce(values, initial=np.inf),
        np.fmax.reduce(values, initial=-np.inf),
    )
    for column in np.flatnonzero(np.isin(lowest, codes) | np.isin(highest, codes)):
        cells = values[:, column]
        low_code, far_code = np.isin(cells, _LOW_CODES), np.isin(cells, _FAR_CODES)
        rest = cells[~(low_code | far_code | np.isnan(cells))]
        if not rest.size:
            marks[:, column] = low_code
            continue
        low, high = rest.min(), rest.max()
        gap = 3 * max(high - low, high / 2)
        far = (cells > high + gap) | (cells < low - gap)
        marks[:, column] = (low_code & (cells < 2 * min(low, 0))) | (far_code & far)
    return marks
