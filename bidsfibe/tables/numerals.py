"""Numbers as people write them: with either decimal mark, separators, a unit, or as a bound."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import filterfalse, islice

from bidsfibe.errors import DataError
from bidsfibe.tables.cells import MANY_NUMBERS, fold

BARE = re.compile(r"[-+]?[0-9.,]*[0-9]")
"""Digits and marks only, as in most cells, which need no closer look."""

_DIGITS = r"\d+(?:[.,]\d+)?"
_TIME = r"(?: ?(?:years?|yrs?|y|months?))?"
_BAND = re.compile(rf"({_DIGITS}) ?(?:-|–|to) ?({_DIGITS}){_TIME}")
_BOUND = re.compile(
    rf"(?:[<>]=?|[≤≥]) ?({_DIGITS}){_TIME}"
    rf"|({_DIGITS}) ?(?:\+|(?:or|and) (?:older|over|more)){_TIME}"
)
_WITH_UNIT = re.compile(
    r"([$€£]?) ?([-+]?[\d.,]*\d) ?(|[%$€£]|/\d{2,3}|[^\W\d_]+[23]?(?:/[^\W\d_]+[23]?)?)"
)
_GROUPED = r"[-+]?[1-9]\d{0,2}(?:%s\d{3})+(?:%s\d*)?"
_THOUSANDS = {
    ".": re.compile(_GROUPED % ("[, '\N{RIGHT SINGLE QUOTATION MARK}]", r"\.")),
    ",": re.compile(_GROUPED % ("[. '\N{RIGHT SINGLE QUOTATION MARK}]", ",")),
}
_FRACTION = re.compile(r"[-+]?[\d.,\s']*([.,])\d+(?:[eE][-+]?\d+)?")
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234: about one, or about a thousand


def read_numerals(
    name: str, spellings: Collection[str], decimal: str | None
) -> tuple[dict[str, float], list[str]]:
    """Return the spellings in a column that are numbers, and which are bounds such as 89+."""
    odd = {text: _tidy(text) for text in filterfalse(BARE.fullmatch, spellings)}
    bounds = {text: bound for text, tidy in odd.items() if (bound := _bound(tidy))}
    odd |= _without_unit(odd, len(spellings)) | bounds
    mark = decimal_mark(odd.get(text, text) for text in spellings) or decimal or "."
    other = "," if mark == "." else "."
    bare = _ungrouped(name, {text: text for text in spellings if other in text} | odd, mark)
    numbers = {}
    for text in spellings:
        try:
            numbers[text] = float(bare.get(text, text).replace(",", "."))
        except ValueError:
            continue
    return numbers, list(bounds)


def _ungrouped(name: str, digits: dict[str, str], mark: str) -> dict[str, str]:
    """Drop thousands separators, if a number such as 1,234.5 shows that they are that."""
    unclear = [text for text in digits.values() if mark not in text and _EITHER_WAY.fullmatch(text)]
    grouped = set(filter(_THOUSANDS[mark].fullmatch, digits.values()))
    if unclear and grouped <= set(unclear):
        raise DataError(
            f"In the column '{name}', '{unclear[0]}' may have a decimal mark or a thousands "
            "separator. Save the table with one kind of decimal mark and no thousands separators."
        )
    separators = re.compile(rf"[^-+\d{mark}]")
    return {
        key: separators.sub("", text) if text in grouped else text for key, text in digits.items()
    }


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the usual decimal mark of the first cells that can be read in only one way."""
    clear = (
        found[1]
        for found in filter(None, map(_FRACTION.fullmatch, cells))
        if not _EITHER_WAY.fullmatch(found[0]) and found[0].count(found[1]) == 1
    )
    marks = list(islice(clear, 50))
    return max(".,", key=marks.count) if marks else None


def points_may_group(cells: Sequence[str]) -> bool:
    """Tell a column such as 987, 1.033 and 950, whose points are unlikely to be decimal."""
    hundreds = {cell for cell in cells if len(cell) == 3 and cell.isdecimal()}
    return len(hundreds) > 1 and any("." in cell and _EITHER_WAY.fullmatch(cell) for cell in cells)


def band_centres(spellings: Collection[str]) -> dict[str, float] | None:
    """Place bands such as ``0``, ``22-25`` and ``36+`` on their scale, if that is all there is."""
    centres, closed, single = {}, 0, 0
    for text in spellings:
        if band := _BAND.fullmatch(fold(text)):
            ends, closed = band.groups(), closed + 1
        elif bound := _bound(fold(text)):
            ends = (bound,)
        elif text.isdecimal() and single < 3:
            ends, single = (text,), single + 1
        else:
            return None
        centres[text] = sum(float(end.replace(",", ".")) for end in ends) / len(ends)
    return centres if closed >= max(single, 1) else None


def _tidy(text: str) -> str:
    """An underscore is doubled, since Python would read 4_5 as a number."""
    return re.sub("[−–]", "-", fold(text)).removeprefix("'").replace("_", "__")


def _bound(text: str) -> str | None:
    """Return the 89 of ``89+`` or ``>89``."""
    found = _BOUND.fullmatch(text)
    return found and (found[1] or found[2])


def _without_unit(odd: dict[str, str], n_spellings: int) -> dict[str, str]:
    """Strip the unit that most of a column has, as in ``25 years``. Another stays a word."""
    found = {text: match for text, tidy in odd.items() if (match := _WITH_UNIT.fullmatch(tidy))}
    units = {text: re.sub(r"(?<=...)s$", "", match[1] + match[3]) for text, match in found.items()}
    for usual, count in Counter(units.values()).most_common(1):
        if 2 * count > n_spellings and count >= (3 if count == len(units) else MANY_NUMBERS):
            return {text: found[text][2] for text, unit in units.items() if unit == usual}
    return {}
