"""Conditions on rows, such as "age >= 18" or "site not in A,B". They are parsed, never run."""

import operator
import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bidsfibe.arrays import Bools
from bidsfibe.data.columns import Columns, count_participants
from bidsfibe.errors import UsageError, did_you_mean
from bidsfibe.phrases import quoted
from bidsfibe.tables.cells import ID_NAME, category_key
from bidsfibe.tables.column import as_text

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_SPELLINGS = {"=": "==", "≤": "<=", "≥": ">=", "≠": "!="}
_CONDITION = re.compile(
    r"(.+?)\s*(<=|>=|==|!=|[<>=≤≥≠]|(?<=\s)(?:not\s+)?in(?=\s))\s*(.+)", re.IGNORECASE
)
_OR_BLANK = re.compile(r"\s+or\s+blank$", re.IGNORECASE)
_FEW_PEOPLE = 5
_QUOTES = "\"'`“”‘’ "  # noqa: RUF001


@dataclass(frozen=True)
class Condition:
    column: str
    relation: str
    values: tuple[str, ...]
    or_blank: bool = False

    @property
    def text(self) -> str:
        text = f"{self.column} {self.relation} {','.join(self.values)}"
        return f"{text} or blank" if self.or_blank else text

    def holds(self, table: pd.DataFrame) -> Bools:
        """Mark the rows that meet it. A row without a value does so only by `or_blank`."""
        column = table[self.column]
        if self.relation in _ORDERINGS:
            met = _ORDERINGS[self.relation](self._numbers(column), self._number(self.values[0]))
        else:
            met = self._matches(column) ^ (self.relation in ("!=", "not in"))
        return np.where(column.isna(), self.or_blank, met)

    def _matches(self, column: pd.Series) -> Bools:
        labels = as_text(column)
        present = sorted(set(labels.dropna()))
        wanted: list[str] = []
        for value in self.values:
            alike = [label for label in present if spelling_key(label) == spelling_key(value)]
            if not alike and not (_is_measure(column) and np.isfinite(self._number(value))):
                raise UsageError(
                    f"In the condition '{self.text}', nobody has the value '{value}'."
                    f"{did_you_mean(value, present)} The column holds {quoted(present, 20)}."
                )
            wanted += [value] if value in alike else alike
        return labels.isin(wanted).to_numpy()

    def _numbers(self, column: pd.Series) -> np.ndarray:
        try:
            return pd.to_numeric(column.astype(object)).to_numpy(float, na_value=np.nan)
        except (ValueError, TypeError):
            held = quoted(sorted(set(as_text(column).dropna())), 20)
            raise UsageError(
                f"The condition '{self.text}' needs numbers, but the column holds {held}. "
                "List the values instead, as in 'site in A,B'."
            ) from None

    def _number(self, value: str) -> float:
        try:
            return float(value)
        except ValueError:
            raise UsageError(
                f"In the condition '{self.text}', '{value}' is not a number such as 18 or 2.5. "
                "Give each condition on its own."
            ) from None


def spelling_key(text: str) -> str:
    """Give one key to all spellings of a category, and to ``ses-01`` and ``1``."""
    return re.sub(r"^0+(?=\d+$)", "", category_key(re.sub("^(ses|sub)-", "", text)))


def parse_conditions(texts: str | Iterable[str]) -> list[Condition]:
    return [_parse(text) for text in ([texts] if isinstance(texts, str) else texts)]


def _parse(text: str) -> Condition:
    rest, or_blank = _OR_BLANK.subn("", text.strip())
    if not (found := _CONDITION.fullmatch(rest)):
        raise UsageError(
            f"'{text}' is not a condition. Write a column, then one of ==, !=, <, <=, >, >=, in "
            'or not in, then a value, all in quotes: "age >= 18" or "site in A,B".'
        )
    relation = " ".join(_SPELLINGS.get(found[2], found[2]).lower().split())
    values = found[3].strip("()[] ").split(",") if relation.endswith("in") else [found[3]]
    values = [value.strip(_QUOTES) for value in values]
    return Condition(found[1].strip(_QUOTES), relation, tuple(values), bool(or_blank))


def _is_measure(column: pd.Series) -> bool:
    """A measure may well lack some number, whereas a code that nobody has is a mistake."""
    return pd.api.types.is_numeric_dtype(column) and column.nunique() > 10


def conditions_met(source: Columns, texts: Iterable[str], option: str) -> pd.DataFrame:
    """Say for each row whether it meets each condition. The columns are named for a report."""
    met: dict[str, Bools] = {}
    for condition in parse_conditions(texts):
        column = source.require(condition.column, option)
        column.refuse_stray()
        table = pd.DataFrame({condition.column: column.values}, source.ids)
        marks = condition.holds(table)
        is_private = _may_name_somebody(condition, table)
        text = f"a condition on {condition.column}" if is_private else condition.text
        met[text] = met.get(text, True) & marks
    return pd.DataFrame(met, source.ids, dtype=bool)


def blank_cells(source: Columns, texts: Iterable[str], option: str) -> dict[str, Bools]:
    """Mark, by column, the rows that fail a condition only for want of a value."""
    names = (one.column for one in parse_conditions(texts) if not one.or_blank)
    return {name: np.asarray(source.require(name, option).labels.isna()) for name in names}


def _may_name_somebody(condition: Condition, table: pd.DataFrame) -> bool:
    """A report names no participant, and a value that few people have may be an id."""
    if ID_NAME.fullmatch(condition.column):
        return True
    if condition.relation in _ORDERINGS:
        return False
    holders = (Condition(condition.column, "==", (one,)).holds(table) for one in condition.values)
    return any(0 < count_participants(table.index[rows]) < _FEW_PEOPLE for rows in holders)
