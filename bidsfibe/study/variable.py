"""Read one column as numbers or as categories."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from unicodedata import normalize

import numpy as np
import pandas as pd

from bidsfibe.arrays import Floats
from bidsfibe.errors import DataError
from bidsfibe.files import from_cell
from bidsfibe.study import cells as cell

_MANY = 5  # different numbers, which make a column numeric however many words it has


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    labels: pd.Categorical
    """Every value as a name, with one spelling for each category."""
    numbers: Floats | None = None
    """None for text. Bands are at their centres."""
    categorical: bool = False
    """Text, bands, or codes that a sidecar lists as ``Levels``."""
    meanings: Mapping[str, str] = field(default_factory=dict)
    """The sidecar's description of each category."""
    stray: str | None = None
    """Tells of a word among numbers. Such a column is good for nothing but labels."""
    notes: tuple[str, ...] = ()

    def take(self, rows: np.ndarray) -> "Variable":
        """Pick rows, where -1 gives a missing value."""
        labels = self.labels.take(rows, allow_fill=True).remove_unused_categories()
        numbers = None if self.numbers is None else np.append(self.numbers, np.nan)[rows]
        return replace(self, labels=labels, numbers=numbers)

    def as_predictor(self) -> pd.Series:
        """Return floats, or categories where the values have no order."""
        self.refuse_stray()
        as_labels = self.categorical and not self.labels.ordered
        return pd.Series(self.labels if as_labels else self.numbers, name=self.name)

    def refuse_stray(self) -> None:
        if self.stray:
            raise DataError(self.stray)


def from_numbers(name: str, numbers: Floats, notes: Sequence[str] = ()) -> Variable:
    codes, distinct = pd.factorize(numbers + 0.0, sort=True)  # adding turns -0.0 into 0.0
    names = [repr(value).removesuffix(".0") for value in distinct.tolist()]
    return Variable(name, pd.Categorical.from_codes(codes, names), numbers, notes=tuple(notes))


def read_variable(
    name: str,
    texts: Sequence[str],
    places: Sequence[str],
    decimal: str | None = ".",
    levels: Mapping[str, str] | None = None,
) -> Variable:
    """Interpret a column's cells. `places` tells a user where each one is."""
    counts = Counter(texts)
    for text in [text for text in counts if cell.fold(text) in cell.MISSING]:
        del counts[text]
    if centres := cell.band_centres(counts):
        return _bands(name, texts, centres)

    numbers, bounds = _numbers(name, list(counts), decimal)
    words = [text for text in counts if text not in numbers and cell.fold(text) != "none"]
    values, notes = _usable(name, np.array([numbers.get(text, np.nan) for text in texts]))
    if not words and (numbers or not counts):
        if bounds:
            notes.append(f"In '{name}', {quoted(bounds)} was read as the number in it.")
        return _with_levels(from_numbers(name, values, notes), levels or {})

    codes = {text for text, value in numbers.items() if value <= -99 and text.endswith("99")}
    variable = _categories(
        name, texts, Counter({t: n for t, n in counts.items() if t not in codes})
    )
    scores = [counts[text] for text in numbers if text not in codes]
    if len(scores) < _MANY and sum(scores) <= sum(counts[word] for word in words):
        return _with_levels(variable, levels or {})
    if levels and {cell.category_key(word) for word in words} <= set(
        map(cell.category_key, levels)
    ):
        return _with_levels(variable, levels)
    stray = (
        f"The column '{name}' holds numbers, but also {quoted(words)} "
        f"({places[texts.index(words[0])]}). Correct that, or write n/a for a missing value."
    )
    return replace(variable, stray=stray)


def quoted(texts: Sequence[str], most: int = 5) -> str:
    shown = ", ".join(f"'{text[:80]}'" for text in texts[:most])
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most} more"


def _numbers(
    name: str, texts: list[str], decimal: str | None
) -> tuple[dict[str, float], list[str]]:
    """Return the texts that are numbers, and which of them are bounds such as 89+."""
    bounds = {text: bound for text in texts if (bound := cell.bound_of(text))}
    bare = dict(zip(texts, texts, strict=True)) | cell.without_unit(texts) | bounds
    mark = cell.decimal_mark(bare.values()) or decimal or "."
    unclear = [t for t in bare.values() if mark not in t and cell.EITHER_WAY.fullmatch(t)]
    if unclear and not any(cell.groups_thousands(text, mark) for text in bare.values()):
        raise DataError(
            f"In the column '{name}', '{unclear[0]}' may have a decimal mark or a thousands "
            "separator. Save the table with one kind of decimal mark and no thousands separators."
        )
    parsed = {text: cell.parse_number(digits, mark) for text, digits in bare.items()}
    return {text: value for text, value in parsed.items() if value is not None}, list(bounds)


def _usable(name: str, values: Floats) -> tuple[Floats, list[str]]:
    notes = []
    if (infinite := np.isinf(values)).any():
        notes.append(f"In '{name}', {infinite.sum()} infinite values were taken as missing.")
        values[infinite] = np.nan
    if (coded := cell.missing_codes(values[:, None])[:, 0]).any():
        codes = " and ".join(f"{code:g}" for code in np.unique(values[coded]))
        notes.append(
            f"In '{name}', {codes} was taken as a code for missing ({coded.sum()} values)."
        )
        values[coded] = np.nan
    return values, notes


def _bands(name: str, texts: Sequence[str], centres: dict[str, float]) -> Variable:
    spelled = {text: text.replace("–", "-").replace("to", "-").replace(" ", "") for text in centres}
    order = sorted(centres, key=lambda text: (centres[text], text[0] not in "<≤"))
    categories = list(dict.fromkeys(spelled[text] for text in order))
    labels = pd.Categorical([spelled.get(text) for text in texts], categories, ordered=True)
    numbers = np.array([centres.get(text, np.nan) for text in texts])
    note = f"'{name}' holds ordered bands; where a number is needed, it is the band's centre."
    return Variable(name, labels, numbers, categorical=True, notes=(note,))


def _categories(name: str, texts: Sequence[str], counts: Counter[str]) -> Variable:
    """Spell each category in its most common way, and the sexes as M and F."""
    keys = {text: cell.category_key(from_cell(text)) for text in counts}
    spelling: dict[str, str] = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        spelling.setdefault(keys[text], " ".join(normalize("NFC", from_cell(text)).split()))
    if set(spelling) <= {"m", "f", "o"}:
        spelling = {key: key.upper() for key in spelling}
    spelled = {text: spelling[key] for text, key in keys.items()}
    categories = [spelling[key] for key in sorted(spelling)]
    labels = pd.Categorical([spelled.get(text) for text in texts], categories)
    return Variable(name, labels, categorical=True)


def _with_levels(variable: Variable, levels: Mapping[str, str]) -> Variable:
    """A sidecar's levels make a column categorical, unless they only annotate a few values."""
    described = {cell.category_key(level): meaning for level, meaning in levels.items()}
    categories = variable.labels.categories if described else []
    meanings = {
        label: described[key]
        for label in categories
        if (key := cell.category_key(label)) in described
    }
    if 2 * len(meanings) <= len(categories) or not meanings:
        return variable
    return replace(variable, categorical=True, meanings=meanings)
