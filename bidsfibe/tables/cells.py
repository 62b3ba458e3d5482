"""Normalise a cell's text, and recognise missing values and the spellings of one category."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from unicodedata import combining, normalize

from bidsfibe.files import from_cell

MANY_NUMBERS = 5
"""So many different numbers make a column numeric, however many words it has."""

ID_NAME = re.compile(
    r"(participant|(src_)?subject|subj?)[ _.-]?(id|label|key)?|(patient|record|pt|e|r)?[ _]?id",
    re.I,
)
SITE_NAME = re.compile(r"(site|scanner|cent(er|re))[ _]?(id|code|no|num(ber)?)?", re.IGNORECASE)
PERSON_NAME = re.compile(
    r"(participant|subject|subj?|patient|person)[ _.-]?(id|label|key|code|no|number)?"
    r"|(record|pt|r)[ _]?id",
    re.I,
)
_MISSING = re.compile(
    r"|n/a|na|n\.a\.?|k\. ?a\.|-?nan|<na>|null|missing|unknown|unk|nask|asku|navu|\\n"
    r"|(do not|don.?t) know|(prefer not|declined?|refused?) to (answer|say)"
    r"|[?–\N{EM DASH}]|--?|\.[a-z]?"  # Stata has .a to .z
    r"|#(n/[abd]|nv)|#¡?(div/0|[^\W\d]+)[!?]|err:\d{3}"  # a spreadsheet's errors, in any language
)
_NO_NUMBER = {"none", "not available", "not applicable", "not done"}
_NO_ANSWER = re.compile(
    r"(refused?|declined? to|prefer not|(do not|does not|don.t) know|missing)\b.*"
    r"|not (available|applicable|done|known|assessed|answered|recorded)"
)
_UNITS = {
    spelling: unit
    for unit, spellings in {
        "years": "year yrs yr y",
        "months": "month mo",
        "weeks": "week wks wk",
        "days": "day d",
        "hours": "hour h",
        "mm": "millimeters millimetres millimeter millimetre",
        "mm²": "mm2",
        "mm³": "mm3",
        "mm²/s": "mm2/s",
        "mL": "ml cm3 cc",
    }.items()
    for spelling in (unit, *spellings.split())
}
_SYNONYMS = {
    word: short
    for short, words in {
        "m": ("male", "man", "mannlich"),
        "f": ("female", "woman"),
        "w": ("weiblich",),
        "o": ("other",),
        "y": ("yes", "true", "ja"),
        "n": ("no", "false", "nein"),
    }.items()
    for word in words
}
_WHOLE = re.compile(r"(-?\d+)[.,]0+")
_RANGE = re.compile(r"(?<=\d) ?(?:-|–|to) ?(?=\d)")
_JOINT = re.compile(r"(?<=[^\W\d])[-_](?=[^\W\d])")

_YES_OR_NO = {"1": "y", "t": "y", "y": "y", "0": "n", "f": "n", "n": "n"}
_SEXES = {"m", "f", "w", "o"}
_SYMBOL = re.compile(r"[^\W\d]{1,2}|(?:([^\W\d])\1)+")  # as in a genotype, where case matters
_FREQUENT = 5  # rows; a rarer spelling is a slip of the keyboard


def fold(text: str) -> str:
    """Return the text in lower case, with Unicode and white space normalised."""
    if text.isascii() and text.isidentifier():
        return text.lower()
    return " ".join(normalize("NFKC", text).split()).casefold()


def is_missing(text: str) -> bool:
    return bool(_MISSING.fullmatch(fold(text)))


def means_no_number(text: str) -> bool:
    """Tell words that are missing values among numbers, but categories among other words."""
    return fold(text) in _NO_NUMBER


def means_no_answer(description: str) -> bool:
    """Tell a sidecar's description of a missing-value code, such as `Refused to answer`."""
    return bool(description) and (
        is_missing(description) or bool(_NO_ANSWER.fullmatch(fold(description)))
    )


def unit_spelling(text: str) -> str:
    """Spell a common unit in one way, so that ``mm^3`` equals ``mm³``."""
    return _UNITS.get(re.sub(r"[\^*()]", "", fold(text)), text.strip())


def whole(text: str) -> str:
    """Undo a spreadsheet's 7.0."""
    return found[1] if (found := _WHOLE.fullmatch(text)) else text


def dashed(text: str) -> str:
    """Spell ``22 to 25`` as ``22-25``."""
    return _RANGE.sub("-", text)


def category_key(text: str) -> str:
    """Give the same key to all spellings of a category, such as M, m and male, or 1 and 1.0."""
    key = _JOINT.sub(" ", dashed(whole(fold(text).removesuffix("."))))
    bare = "".join(letter for letter in normalize("NFD", key) if not combining(letter))
    key = bare if bare.isascii() else key  # in other scripts, a mark makes another word
    return _SYNONYMS.get(key, key)


def category_spellings(counts: Counter[str], as_written: bool = False) -> dict[str, str]:
    """Map each cell to its category's most common spelling, in the order of the categories.

    `as_written` keeps all spellings apart, but for those of the sexes and of yes and no.
    """
    written = {text: " ".join(normalize("NFC", from_cell(text)).split()) for text in counts}
    keys = {text: category_key(written[text]) for text in counts}
    distinct = set(keys.values())
    if _is_yes_or_no(distinct):
        keys = {text: _YES_OR_NO[key] for text, key in keys.items()}
    elif not distinct <= _SEXES and (as_written or (len(distinct) == 1 and case_variants(counts))):
        keys = {text: f"{key}\0{whole(written[text])}" for text, key in keys.items()}
    spelling: dict[str, str] = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        spelling.setdefault(keys[text], written[text])
    if set(spelling) <= {"m", "f", "o"}:
        spelling = {key: key.upper() for key in spelling}
    return {text: spelling[keys[text]] for text in sorted(keys, key=keys.__getitem__)}


def case_variants(counts: Counter[str]) -> list[str]:
    """Return frequent symbols that differ only by case, such as `AA` and `Aa`."""
    groups: dict[str, list[str]] = {}
    for text, count in sorted(counts.items()):
        if count >= _FREQUENT and _SYMBOL.fullmatch(text.lower()):
            groups.setdefault(text.lower(), []).append(text)
    if groups and set(map(category_key, counts)) <= _SEXES | set(_YES_OR_NO):
        return []
    return [text for group in groups.values() if len(group) > 1 for text in group]


def are_stray_words(words: list[str], numerals: set[str], counts: Counter[str]) -> bool:
    """Tell words in a numeric column from categories such as 1, 2a and 2b."""
    if len(numerals) >= MANY_NUMBERS:
        return True
    if not numerals or _is_yes_or_no(set(map(category_key, counts))):
        return False
    is_recoded = set(map(category_key, words)) <= {"m", "f", "y", "n"}  # is 1 male or female?
    return is_recoded or sum(map(counts.__getitem__, numerals)) > sum(counts[w] for w in words)


def _is_yes_or_no(keys: set[str]) -> bool:
    """T and F count only beside both yes and no: F, T and N alone are three classes."""
    has_words = keys >= {"y", "n"} if keys & {"t", "f"} else bool(keys & {"y", "n"})
    return has_words and set(map(_YES_OR_NO.get, keys)) == {"y", "n"}


SEPARATOR = "\x1f"
"""Stands between the cells of a line, so that rows need no quotes and split fast."""


@dataclass(frozen=True, eq=False)
class Sheet:
    path: Path
    names: list[str]
    """May repeat, and is empty for an unnamed column."""
    lines: list[str]
    """One a row, each with at least as many cells as there are names."""
    decimal: str | None = "."
    """The decimal mark that the table uses, where its first rows tell."""
    tab: str = ""
    """Its name in a workbook of several sheets."""

    @property
    def origin(self) -> Path:
        """What messages call it, such as ``clinic.xlsx/baseline``."""
        return self.path / self.tab

    def find(self, name: str) -> list[int]:
        """Return the columns of this name, or else of this name in another letter case."""
        columns = self._columns.get(fold(name), [])
        return [column for column in columns if self.names[column] == name] or columns

    def text(self, column: int) -> list[str]:
        return [line.split(SEPARATOR, column + 1)[column].strip() for line in self.lines]

    def texts(self, columns: Sequence[int]) -> list[list[str]]:
        """Return the cells of each of these columns, in one pass over the table."""
        if len(columns) < 2:
            return [self.text(column) for column in columns]
        splits, pick = max(columns) + 1, itemgetter(*columns)
        cells = [
            cell.strip() for line in self.lines for cell in pick(line.split(SEPARATOR, splits))
        ]
        return [cells[place :: len(columns)] for place in range(len(columns))]

    @cached_property
    def _columns(self) -> dict[str, list[int]]:
        columns: dict[str, list[int]] = {}
        for column, name in enumerate(self.names):
            if name:
                columns.setdefault(fold(name), []).append(column)
        return columns
