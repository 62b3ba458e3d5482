"""The first screen: a target's saved results in plain sentences, and its scores on one axis."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bidsfibe.features import GLOBAL, NOT_APPLICABLE
from bidsfibe.phrases import counted, listed
from bidsfibe.report import wording
from bidsfibe.report.gallery import Picture
from bidsfibe.report.gap import contrasts_answer, gaps_of
from bidsfibe.report.tasks import view_of
from bidsfibe.report.wording import number
from bidsfibe.results.records import Interval, Outcome, ParticipantTable, ScoreSet
from bidsfibe.results.store import MethodResults, Results

_LOWEST_SHOWN = -1.0  # R² has no floor, and one failure must not squeeze the other lines
_TERMS = {
    "95%": "The 95% interval is the range of true scores that fit these data.",
    "ridge": "Ridge is a standard regression, restrained so that it does not fit noise.",
    "fold": "A fold is one of the parts into which the people are split.",
    "confound": "A confound is a column whose effect is removed from the features.",
}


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


def scoreboard(results: Results, earlier: Sequence[Results] = ()) -> Scoreboard:
    """Lines that `earlier` targets have explained are not explained again."""
    lines = [
        ScoreLine(
            method.description.label,
            method.description.summary,
            method.performance,
            method.intervals,
            "predicts" if method.verdict.predicts else "method",
        )
        for method in results.methods
    ]
    for one in results.baselines:
        columns = wording.variables(one.columns)
        explanation = ": ".join(filter(None, (one.description, columns)))
        lines.append(ScoreLine(one.label, explanation, one.performance, one.intervals, "baseline"))
    known = {line.explanation for one in earlier for line in scoreboard(one).lines}
    lines = [one._replace(explanation="") if one.explanation in known else one for one in lines]
    name = results.task.statistic
    ends = [v for one in lines for v in (one.performance[name], *(one.intervals.get(name) or ()))]
    lowest = min([results.task.chance, *(value for value in ends if value is not None)])
    return Scoreboard(lines, max(lowest - 0.04, _LOWEST_SHOWN))


def new_terms(results: Results, earlier: Sequence[Results]) -> str:
    """Explain the technical words of a target's scoreboard that `earlier` targets have not used."""

    def terms(one: Results) -> list[str]:
        text = " ".join(["95%", *(line.explanation for line in scoreboard(one).lines)])
        return [view_of(one).meaning, *(_TERMS[word] for word in _TERMS if word in text)]

    known = {term for one in earlier for term in terms(one)}
    return " ".join(term for term in terms(results) if term not in known)


def answers(results: Results) -> dict[str, str]:
    """Return the questions that a reader asks first, each with its answer."""
    method = results.lead
    scored = method.score is not None
    said = {
        "What": _what(results, method),
        "How well": scored and _how_well(results, method),
        "How sure": _how_sure(results),
        "Does imaging add?": scored and _imaging_adds(results, method),
        "Does the gap differ?": scored and contrasts_answer(gaps_of(results, method)),
        "Is it just the scanner?": scored and _scanner(results, method),
    }
    return {question: answer for question, answer in said.items() if answer}


def regions_sentence(results: Results) -> str:
    if results.verdict.outcome is not Outcome.PREDICTS:
        claim = "add anything" if results.design.clinical else "predict"
        return f"None is marked, because brain measures were not shown to {claim}."
    if results.confirmation is None:
        return "Single regions were not tested in this analysis."
    text, share = results.confirmation.text, results.confirmation.share
    if len(results.confirmed) and is_spread_thinly(results):
        part = wording.percent(max(share or 0, 0))
        text += f" That accounts for only {part} of the score: most of the signal is spread thinly."
    return text


def is_spread_thinly(results: Results) -> bool:
    """Whether a map of the confirmed features alone would leave out most of the signal."""
    share = results.confirmation.share if results.confirmation else None
    return results.confirmed.empty or (share is not None and share < 0.5)


def confirmed_alone(results: Results) -> str:
    """Say how much of the score the confirmed features reach by themselves."""
    confirmation = results.confirmation
    if confirmation is None or confirmation.score is None:
        return ""
    score = f"{results.task.statistic_label} {number(confirmation.score)}"
    clinical = wording.variables(results.design.clinical)
    how = f"Added to {clinical}" if clinical else "By themselves"
    text = f"{how}, the features that each training set confirms reach {score}"
    if confirmation.share is not None:
        text += (
            f": {wording.percent(min(max(confirmation.share, 0), 1))} of what the best method gains"
        )
    return f"{text}."


def measures_not_mapped(results: Results, maps: list[Picture]) -> str:
    table = results.lead.candidates
    regional = table[(table["region"] != NOT_APPLICABLE) & (table["atlas"] != GLOBAL)]
    n_measures = len(regional[["atlas", "measure"]].drop_duplicates())
    n_shown = len({picture.plot.name.removesuffix("_other") for picture in maps})
    if n_shown >= n_measures:
        return ""
    return (
        f"Of {n_measures} measures, the {n_shown} with the strongest correlations are drawn; "
        "candidates.tsv has them all."
    )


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
            tables.setdefault(repr(one.participants), (one.participants, []))[1].append(one.target)
    return list(tables.values())


def n_unscored(method: MethodResults) -> int:
    """Count the rows outside --train-on."""
    table = method.predictions
    return int(((table["scored"] == 0) & (table["repeat"] == 1)).sum()) if "scored" in table else 0


def _what(results: Results, method: MethodResults) -> str:
    people = counted(results.n_participants, "participant")
    if results.n_rows != results.n_participants:
        people += f" ({counted(results.n_rows, 'scan')})"
    if method.sites:
        people += f" at {counted(len(method.sites.scores), 'site')}"
    text = f"The outcome is {view_of(results).outcome(results)}, in {people}"
    if conditions := results.design.train_on:
        text += f" who meet {listed(f'“{one}”' for one in conditions)}"
        text += f"; {counted(n_unscored(method), 'other scan')} were predicted but not trained on"
    text += "."
    if results.design.change_of in ("features", "both"):
        text += " Each brain measure is its change between the two sessions."
    text += f" There were {counted(results.n_features, 'measure')} (features) to choose from"
    confounds = wording.variables(results.design.confounds)
    return f"{text}, adjusted for {confounds}." if confounds else f"{text}."


def _how_well(results: Results, method: MethodResults) -> str:
    text = view_of(results).how_well(results, method)
    clinical = wording.variables(
        [n for n in results.design.clinical if n not in results.design.confounds]
    )
    return f"{text} That model could use {clinical} as well as the brain." if clinical else text


def _how_sure(results: Results) -> str:
    verdict = results.verdict
    text = wording.with_minus_signs(verdict.text.removeprefix(verdict.headline).strip())
    if verdict.p_value is None:
        return text
    return f"{text} The p-value is how often shuffled outcomes, with nothing to find, did as well."


def _imaging_adds(results: Results, method: MethodResults) -> str:
    clinical, gain = results.baseline("clinical"), method.gains.get("clinical")
    if not (clinical and gain):
        return ""
    name, label = results.task.statistic, results.task.statistic_label
    answer = {Outcome.PREDICTS: "Yes.", Outcome.ADDS_NOTHING: "No.", Outcome.NO_EFFECT: "No."}
    text = f"{answer.get(results.verdict.outcome, 'That is still open.')} {label} is "
    text += (
        f"{number(clinical.performance[name])} from {wording.variables(results.design.clinical)}"
    )
    text += f" alone, and changes by {number(gain.value, signed=True)} "
    text += f"({wording.gain_span(gain.interval)}) when brain measures are added."
    if imaging := results.baseline("imaging"):
        text += f" Brain measures alone reach {number(imaging.performance[name])}."
    return text


def _scanner(results: Results, method: MethodResults) -> str:
    if not (sites := method.sites):
        return ""
    task, key = results.task, view_of(results).within_site_score
    sentences = []
    if sites.site_alone.score is not None:
        alone = f"{task.statistic_label} {number(sites.site_alone.score)}"
        does = "does predict" if sites.site_alone.predicts else "is not shown to predict"
        sentences.append(f"Knowing only the site {does} the outcome ({alone}).")
    scored = [(one.performance[key], one.n) for one in sites.scores]
    if defined := [pair for pair in scored if pair[0] is not None]:
        values, sizes = np.array(defined, float).T
        chance = task.chance if key == task.statistic else 0
        sentences.append(
            f"Within single sites, {task.scores[key].label} averages "
            f"{number(np.average(values, weights=sizes))} (chance is {chance:g}), and is above "
            f"chance at {np.sum(values > chance)} of {len(values)}."
        )
    if results.design.folds == "site":
        sentences.append("Each site was predicted by a model that was trained without it.")
    if method.verdict.predicts and method.verdict.basis == "permutation":
        if "within each site" in method.permutation.scheme:
            sentences.insert(0, "No: the model beats outcomes that were shuffled within each site.")
    elif method.verdict.predicts:
        sentences.insert(0, "Only a permutation test could rule that out.")
    return " ".join(sentences)
