"""What results say of held-out predictions beyond their scores, such as scores by sex and site."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bidsfibe.arrays import Ints
from bidsfibe.data.data import AnalysisData
from bidsfibe.evaluation.inference.intervals import Scored, score
from bidsfibe.evaluation.summaries.participants import described_columns
from bidsfibe.results.records import SubgroupScore
from bidsfibe.tables.column import as_text
from bidsfibe.tasks.base import Estimate, HeldOut

_SEX = re.compile("sex|gender", re.IGNORECASE)
_MIN_UNITS = 10  # for an interval


def score_sections(data: AnalysisData, scored: Scored, seed: int) -> dict[str, Any]:
    """Return the task's own sections, and `subgroups`."""

    def estimate(held_out: HeldOut) -> Estimate:
        found = score(held_out, data.units, seed, scored.n_train, scored.probes)
        return Estimate(found.statistic, found.intervals()[held_out.task.statistic])

    held_out, site = scored.held_out, data.site.column if data.site else None
    people = described_columns(data)
    subgroups = subgroup_scores(held_out, people, site, data.units, seed, scored.n_train)
    return data.task.sections(held_out, data.units, estimate) | {"subgroups": subgroups}


def subgroup_scores(
    held_out: HeldOut,
    people: pd.DataFrame,
    site: str | None,
    units: Ints,
    seed: int,
    n_train: float = np.inf,
) -> list[SubgroupScore]:
    """Score each level of the columns of `people` that hold the sex or the `site`."""
    scores = []
    for name, level, part in _subgroups(held_out, people, site):
        intervals: dict[str, list[float] | None] = dict.fromkeys(held_out.task.scores)
        if len(np.unique(units[part.rows])) >= _MIN_UNITS:
            headline = replace(part, statistic_only=True)
            intervals |= score(headline, units, seed, n_train).intervals()
        scores.append(SubgroupScore(name, level, part.n_rows, {**part.performance()}, intervals))
    return scores


def _subgroups(
    held_out: HeldOut, people: pd.DataFrame, site: str | None
) -> Iterator[tuple[str, str, HeldOut]]:
    for name, column in people.items():
        if name == site or (_SEX.search(str(name)) and column.nunique() <= 10):
            codes, levels = pd.factorize(as_text(column).iloc[held_out.rows], sort=True)
            for code, level in enumerate(levels if len(levels) > 1 else ()):
                yield str(name), level, held_out.only(codes == code)
