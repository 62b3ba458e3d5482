"""What a clinical journal asks for beyond the scores, from one target's held-out predictions."""

from statistics import fmean

import numpy as np
import pandas as pd

from bidsfibe.data.data import NOT_IMAGING, PARTICIPANT, AnalysisData
from bidsfibe.data.encoding import as_text
from bidsfibe.evaluation.accuracy import decision_threshold, diagnostic_accuracy
from bidsfibe.evaluation.cross_validation import CrossValidation
from bidsfibe.evaluation.inference.intervals import Scored
from bidsfibe.evaluation.inference.scores import HeldOut
from bidsfibe.evaluation.summaries.participants import participant_table
from bidsfibe.evaluation.summaries.subgroups import subgroup_scores
from bidsfibe.results.records import DiagnosticAccuracy, ParticipantTable, SubgroupScore


def diagnostic(cv: CrossValidation, scored: Scored, balanced: bool) -> DiagnosticAccuracy | None:
    data = cv.load()
    if data.task.n_classes != 2:
        return None
    thresholds = np.array([decision_threshold(data.y[one.train], balanced) for one in cv.splits])
    return diagnostic_accuracy(scored, thresholds[scored.held_out.split], data.units, cv.seed)


def subgroups(cv: CrossValidation, held_out: HeldOut) -> list[SubgroupScore]:
    data, n_train = cv.load(), fmean(len(split.train) for split in cv.splits)
    site = data.site.column if data.site else None
    return subgroup_scores(held_out, _described(data), site, data.units, cv.seed, n_train)


def participants(data: AnalysisData) -> ParticipantTable:
    parts = [data, *filter(None, [data.others])]
    columns, group = pd.concat(map(_described, parts), ignore_index=True), None
    ids = data.ids.append([part.ids for part in parts[1:]])
    if data.task.classes:
        names = [
            f"{data.target}: {data.class_labels.get(str(name)) or name}"
            for name in data.task.classes
        ]
        group = pd.Series(pd.Categorical.from_codes(data.y, pd.Index(names)))
    elif data.task.is_additive:
        columns.insert(0, data.target, np.concatenate([part.y for part in parts]))
        group = _gap_groups(parts)
    people = ids.get_level_values(PARTICIPANT) if PARTICIPANT in ids.names else range(len(ids))
    return participant_table(columns, np.asarray(people), group)


def _gap_groups(parts: list[AnalysisData]) -> pd.Series | None:
    """Return the groups of --contrast or, without any, whether a row was trained on."""
    if parts[0].contrast is not None:
        values = pd.concat([part.contrast for part in parts], ignore_index=True)
        if values.nunique() == 2 or not pd.api.types.is_numeric_dtype(values):
            return (f"{values.name}: " + as_text(values).fillna("unknown")).astype("category")
    if len(parts) == 1:
        return None
    names = np.repeat(["Trained on", "Predicted only"], [len(part.y) for part in parts])
    return pd.Series(names, dtype="category")


def _described(data: AnalysisData) -> pd.DataFrame:
    """Return age, sex, the site and all other columns that are not imaging, but the target."""
    table = data.columns(*NOT_IMAGING)
    columns = {name: column.array for name, column in data.demographics.items()}
    for name, values in zip(table.names, table.as_codes().T, strict=True):
        codes = np.nan_to_num(values).astype(int) - 1 if name in table.levels else None
        levels = pd.Index(table.levels.get(name, []))
        columns.setdefault(
            name, values if codes is None else pd.Categorical.from_codes(codes, levels)
        )
    if data.site:
        columns[data.site.column] = pd.Categorical.from_codes(
            data.site.codes, pd.Index(data.site.names)
        )
    columns.pop(data.target, None)
    return pd.DataFrame(columns, pd.RangeIndex(len(data.y)))
