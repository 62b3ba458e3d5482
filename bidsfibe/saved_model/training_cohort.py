"""What a model keeps of its training cohort, to check new ones against. It has no ids or rows."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from bidsfibe.arrays import Bools, Floats, Ints
from bidsfibe.data.data import AnalysisData
from bidsfibe.data.encoding import EncodedTable, Levels, as_text
from bidsfibe.errors import DataError
from bidsfibe.evaluation.preprocessing.steps import scanned_columns
from bidsfibe.features import NOT_APPLICABLE
from bidsfibe.phrases import quoted
from bidsfibe.saved_model.input_ranges import InputRange
from bidsfibe.saved_model.recognition import Fingerprints

_MOST_SHOWN = 20


@dataclass(frozen=True, eq=False)
class TrainingCohort:
    ranges: dict[str, InputRange]
    """Of the numeric features and confounds."""
    outcome: InputRange | None = None
    units: dict[str, str] = field(default_factory=dict)
    """Of the features, confounds and target, where a table or sidecar stated them."""
    fingerprints: Fingerprints | None = None

    @classmethod
    def of(cls, data: AnalysisData, rows: Ints, columns: Ints) -> Self:
        """`columns` are those of `data.X.values` that the model reads."""
        X = data.X.take_rows(rows)
        tables = (X.take(np.unique(X.owners[columns])), data.confounds.take_rows(rows))
        numbers = {name: values for one in tables for name, values in numeric_columns(one).items()}
        ranges = {name: InputRange.of(values) for name, values in numbers.items()}
        units = {str(name): data.describe(name).unit for one in tables for name in one.names}
        units[data.target] = data.unit or NOT_APPLICABLE
        imaging = np.flatnonzero(scanned_columns(data))
        names = [str(X.names[owner]) for owner in X.owners]
        return cls(
            ranges={name: found for name, found in ranges.items() if found},
            outcome=InputRange.of(data.y[rows]) if data.task.is_additive else None,
            units={name: unit for name, unit in units.items() if unit != NOT_APPLICABLE},
            fingerprints=Fingerprints.of(
                X.values, names, np.intersect1d(columns, imaging), imaging
            ),
        )

    def refuse_other_units(self, columns: dict[str, Floats], site: np.ndarray | None) -> None:
        faults = []
        for name, known in self.ranges.items():
            parts = {"": columns[name]}
            # One site's mistake may be too small a share of the cohort to show in the whole.
            if site is not None and not known.codes and known.outliers(columns[name]).sum() >= 3:
                sites = np.unique(site[known.outliers(columns[name])])
                parts |= {f" at site '{at}'": columns[name][site == at] for at in sites}
            found = ((where, known.other_units(values)) for where, values in parts.items())
            faults += [f"'{name}'{where} {fault}" for where, fault in found if fault][:1]
        _refuse(faults, "Convert or recode these columns to match.")

    def refuse_other_levels(self, columns: dict[str, Floats]) -> None:
        found = ((name, known.other_level(columns[name])) for name, known in self.ranges.items())
        _refuse(
            [f"'{name}' {fault}" for name, fault in found if fault],
            "Check their units and the software that measured them. If the scanner is the cause, "
            "estimate its effect from some controls with --adapt-on.",
        )

    def outliers(self, columns: dict[str, Floats]) -> dict[str, Bools]:
        """Mark the rows far outside the training range, for each column that has any."""
        marks = {name: known.outliers(columns[name]) for name, known in self.ranges.items()}
        return {name: rows for name, rows in marks.items() if rows.any()}


def numeric_columns(table: EncodedTable) -> dict[str, Floats]:
    starts = np.searchsorted(table.owners, np.arange(len(table.names)))
    return {
        str(name): table.values[:, start]
        for name, start in zip(table.names, starts, strict=True)
        if name not in table.levels
    }


def refuse_other_categories(table: pd.DataFrame, levels: Levels) -> None:
    """Refuse a category that training lacked, and text where training had numbers."""
    faults = []
    for name in table.columns.intersection(list(levels)):
        found = sorted(set(as_text(table[name]).dropna()))
        if not set(found) <= set(levels[name]):
            known = quoted(levels[name], _MOST_SHOWN)
            found.sort(key=levels[name].__contains__)
            faults.append(f"'{name}' holds {quoted(found, 10)}, but training had only {known}")
    for name, column in table.select_dtypes(exclude=["number", "bool"]).items():
        text = column[pd.to_numeric(column.astype(object), errors="coerce").isna()].dropna()
        if name not in levels and len(text):
            found = list(map(str, text.unique()))
            faults.append(f"'{name}' holds {quoted(found)}, but training had numbers")
    _refuse(faults, "Recode these columns to match, or leave out the people with other values.")


def _refuse(faults: list[str], remedy: str) -> None:
    if faults:
        lines = [f"  {fault}." for fault in faults[:_MOST_SHOWN]]
        lines += [f"  And {len(faults) - len(lines):,} more."] * (len(faults) > len(lines))
        heading = "The new cohort is unlike the one that the model was trained on:"
        raise DataError("\n".join([heading, *lines, remedy]))
