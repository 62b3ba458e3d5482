"""What the pages work out from saved results, such as a target's scores on one axis."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bidsfibe.features import GLOBAL, NOT_APPLICABLE
from bidsfibe.phrases import listed
from bidsfibe.report import wording
from bidsfibe.results.records import Contrast, Interval, ParticipantTable, ScoreSet
from bidsfibe.results.store import MethodResults, Results
from bidsfibe.results.verdict import LEVEL, outcome_unit

_LOWEST_SHOWN = -1.0  # R² has no floor, and one failure must not squeeze the other lines


class ScoreLine(NamedTuple):
    """A method or a baseline."""

    label: str
    explanation: str
    performance: ScoreSet
    intervals: dict[str, Interval]
    kind: str
    """``predicts``, ``method`` or ``baseline``."""


@dataclass(frozen=True)
class Scoreboard:
    lines: list[ScoreLine]
    low: float

    def place(self, value: float) -> float:
        """Return a value's position on the axis in percent.

        The axis always ends at a perfect score, so that a small effect looks small.
        """
        return round(min(max(100 * (value - self.low) / (1 - self.low), 0), 100), 1)


def scoreboard(
    results: Results, earlier: Sequence[Results] = (), lead_only: bool = False
) -> Scoreboard:
    """Lines that `earlier` targets have explained are not explained again."""
    lines = [
        ScoreLine(
            method.description.label,
            method.description.summary,
            method.performance,
            method.intervals,
            "predicts" if method.verdict.predicts else "method",
        )
        for method in ([results.lead] if lead_only else results.methods)
    ]
    for one in results.baselines:
        columns = wording.baseline_columns(one, results)
        explanation = ": ".join(filter(None, (one.description, columns)))
        lines.append(ScoreLine(one.label, explanation, one.performance, one.intervals, "baseline"))
    known = {line.explanation for one in earlier for line in scoreboard(one, (), lead_only).lines}
    lines = [one._replace(explanation="") if one.explanation in known else one for one in lines]
    name = results.task.statistic
    ends = [v for one in lines for v in (one.performance[name], *(one.intervals.get(name) or ()))]
    lowest = min([results.task.chance, *(value for value in ends if value is not None)])
    return Scoreboard(lines, max(lowest - 0.04, _LOWEST_SHOWN))


def explained(targets: Sequence[Results]) -> set[str]:
    """Return the names of the lead methods and baselines that these targets' cards explain."""
    methods = {one.lead.method for one in targets if one.lead.description.summary}
    return methods | {b.name for one in targets for b in one.baselines if b.description}


def claims(results: Results) -> list[list[SimpleNamespace]]:
    """Return the rows of each confirmed claim: one feature, or the members of a set."""
    if results.confirmed.empty:
        return []
    members: dict[tuple[str, float], list[SimpleNamespace]] = {}
    for place, row in enumerate(wording.feature_rows(results.confirmed, results)):
        key = ("set", row.set) if wording.is_defined(row.set) else ("row", place)
        members.setdefault(key, []).append(row)
    return list(members.values())


def is_spread_thinly(results: Results) -> bool:
    """Whether a map of the confirmed features alone would leave out most of the signal."""
    share = results.confirmation.share if results.confirmation else None
    return results.confirmed.empty or (share is not None and share < 0.5)


def differing(results: Results) -> pd.DataFrame:
    """Return the effects to colour, strongest first. `signed` is 0 where there is no effect."""
    if results.effects.empty or results.verdict.explained_by:
        return pd.DataFrame(columns=["feature", "atlas", "region", "measure", "signed"])
    table = signed_effects(results)
    return table[table["q"] <= LEVEL]


def signed_effects(results: Results) -> pd.DataFrame:
    table = results.effects
    signed = np.log(table["effect"]) if results.task.effect == "hazard_ratio" else table["effect"]
    return table.assign(signed=signed).sort_values("signed", key=abs, ascending=False)


def own_directions(results: Results) -> dict[str, float]:
    """Return the sign of each feature that is clearly lower or higher, taken alone."""
    if results.effects.empty:
        table = results.lead.candidates.dropna(subset="direction")
        return dict(zip(table["feature"].astype(str), table["direction"], strict=True))
    table = differing(results)
    return dict(zip(table["feature"].astype(str), np.sign(table["signed"]), strict=True))


def n_regional_measures(table: pd.DataFrame) -> int:
    regional = (table["region"] != NOT_APPLICABLE) & ~table["atlas"].isin([GLOBAL, NOT_APPLICABLE])
    return len(table.loc[regional, ["atlas", "measure"]].drop_duplicates())


def also_selected_by(results: Results, method: MethodResults, feature: str) -> str:
    others = map(results.method, results.comparison.shared.get(feature, []))
    return listed(o.description.label for o in others if o is not method and o.description.suffices)


def shared_warnings(results: Results) -> list[str]:
    """Return the warnings that all methods have, so that the page shows them once."""
    first, *others = results.methods
    return [text for text in first.warnings if all(text in one.warnings for one in others)]


def with_same_data(targets: list[Results]) -> list[list[Results]]:
    """Group targets whose Data sections would be the same."""
    groups: dict[str, list[Results]] = {}
    for one in targets:
        sizes = (
            one.n_rows,
            one.n_participants,
            one.n_features,
            n_unscored(one.lead),
        )
        key = repr((sizes, one.left_out, one.dropped, one.missing, one.notes))
        groups.setdefault(key, []).append(one)
    return list(groups.values())


def participant_tables(targets: list[Results]) -> list[tuple[ParticipantTable, list[str]]]:
    """Return each distinct table of who was studied, with the targets that have it."""
    tables: dict[str, tuple[ParticipantTable, list[str]]] = {}
    for one in targets:
        if one.participants:
            tables.setdefault(repr(one.participants), (one.participants, []))[1].append(
                one.target_label
            )
    return list(tables.values())


def n_unscored(method: MethodResults) -> int:
    """Count the rows outside --train-on."""
    table = method.predictions
    return int(((table["scored"] == 0) & (table["repeat"] == 1)).sum()) if "scored" in table else 0


class Gaps(NamedTuple):
    table: pd.DataFrame
    """Predictions, with `gap`, `scored`, and `contrast` if there are contrasts."""
    outcome: str
    unit: str | None
    slope: float
    contrasts: list[Contrast]


def gaps_of(results: Results, method: MethodResults) -> Gaps | None:
    if not method.gap_trend:
        return None
    once = method.predictions.query("repeat == 1")
    return Gaps(
        once, results.outcome, outcome_unit(results), method.gap_trend.slope, method.contrasts
    )


def directed(selection: pd.DataFrame, results: Results) -> pd.DataFrame:
    """Give selected features the first map's directions, since their r is not adjusted."""
    if results.effects.empty or selection.empty:
        return selection
    return selection.assign(direction=selection["feature"].astype(str).map(own_directions(results)))
