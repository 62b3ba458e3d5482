"""What a paper says of its methods: the text, and the TRIPOD+AI checklist."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby, product
from typing import Any, NamedTuple

import pandas as pd

from bidsfibe.atlases.names import TRACTS
from bidsfibe.atlases.volumes import atlas_family
from bidsfibe.features import GLOBAL, NOT_APPLICABLE
from bidsfibe.phrases import listed
from bidsfibe.report import wording
from bidsfibe.report.templating import entries, fill
from bidsfibe.results.records import MethodDescription
from bidsfibe.results.store import Results, StudyResults

_KINDS = {NOT_APPLICABLE: "table", GLOBAL: "whole-brain", TRACTS: "tracts"}
_MARKDOWN = re.compile(r"[\\`*_\[\]<>&#|$~@]")


@dataclass(frozen=True)
class MethodsText:
    """Plain text, which each format escapes in its own way."""

    paragraphs: list[str]
    references: list[str]

    def as_markdown(self) -> str:
        paragraphs, references = (
            [_MARKDOWN.sub(r"\\\g<0>", text) for text in texts]
            for texts in (self.paragraphs, self.references)
        )
        listing = "\n".join(f"- {reference}" for reference in references)
        return "\n\n".join(["# Methods", *paragraphs, "## References", listing]) + "\n"


class ChecklistItem(NamedTuple):
    number: str
    topic: str
    answer: str
    to_add: str
    """What only the authors know."""


def describe_methods(study: StudyResults) -> MethodsText:
    text, references = entries("methods.toml"), set[str]()

    def cite(key: str) -> str:
        references.add(entries("references.toml")["works"][key])
        return key

    def describe(description: MethodDescription) -> str:
        references.update(description.references)
        return description.paragraph or fill(text["undescribed"], label=description.label)

    by_target = partial(_by_target, study, cite=cite, describe=describe)
    paragraphs = [
        fill(text["data"], study=study, cite=cite, candidates=_candidates_by_atlas(study)),
        by_target(text["exclusions"]),
        by_target(text["evaluation"]),
        *(by_target(text["method"], name=one.method) for one in study.targets[0].methods),
        fill(text["chosen_models"], chosen=_chosen_models(study)),
        *(by_target(text[part]) for part in ("gap", "baselines", "test", "confirmation")),
        fill(text["features"], study=study, cite=cite),
    ]
    return MethodsText(list(filter(None, paragraphs)), sorted(references))


def checklist(study: StudyResults) -> list[ChecklistItem]:
    items, first = [], _about(study, study.targets[0])
    for number, item in entries("checklist.toml").items():
        if "each" in item:
            answer = _answer_for_each(study, item["each"])
        else:
            answer = fill(item.get("answer", ""), **first)
        items.append(ChecklistItem(number, item["topic"], answer, item.get("to_add", "")))
    return items


def _about(study: StudyResults, results: Results) -> dict[str, Any]:
    """Return the names that a template on one target may use."""
    return {
        "study": study,
        "results": results,
        "task": results.task,
        "design": results.design,
        "lead": results.lead,
        "test": results.lead.permutation,
        "clinical": wording.variables(results.design.clinical, results, None),
    }


def _by_target(study: StudyResults, paragraph: list[Any], **values: object) -> str:
    """Say each sentence once, and name its targets only where targets differ."""
    targets: dict[tuple[str, str], list[str]] = {}
    for entry, results in product(paragraph, study.targets):
        names = _about(study, results) | values
        if isinstance(entry, str):
            joint, said = ",", [fill(entry, **names)]
        elif "stored" in entry:
            joint, said = ":", [fill(entry["stored"], **names)]
        else:
            joint, said = ":", results.statements.get(entry["statements"], [])
        for sentence in filter(None, said):
            targets.setdefault((joint, wording.printable(sentence)), []).append(
                results.target_label
            )
    sentences = []
    for subjects, [(joint, first), *rest] in groupby(targets, targets.__getitem__):
        if len(subjects) < len(study.targets):
            first = f"For {listed(subjects)}{joint} {first}"
        sentences += [first, *(sentence for _, sentence in rest)]
    return " ".join(map(wording.capital, sentences))


def _answer_for_each(study: StudyResults, source: str) -> str:
    """Join the targets' answers, naming the targets where answers differ."""
    targets: dict[str, list[str]] = {}
    for results in study.targets:
        targets.setdefault(fill(source, **_about(study, results)), []).append(results.target_label)
    if len(targets) == 1:
        return wording.capital(next(iter(targets))) + "."
    return " ".join(f"{listed(names)}: {answer}." for answer, names in targets.items())


def _chosen_models(study: StudyResults) -> dict[str, dict[str, list[str]]]:
    """Return targets by method and final model, where a method chose among several."""
    chosen: dict[str, dict[str, list[str]]] = {}
    for results in study.targets:
        for method in results.methods:
            if len(ranking := method.search.model_ranking) > 1:
                models = chosen.setdefault(method.description.label, {})
                models.setdefault(ranking[0].model, []).append(results.target_label)
    return chosen


def _candidates_by_atlas(study: StudyResults) -> Iterator[dict[str, object]]:
    table = pd.concat([one.lead.candidates for one in study.targets]).drop_duplicates("feature")
    for atlas, rows in table.groupby("atlas", sort=False):
        segments = rows["region"].astype(str).str.extract(r"_seg(\d+)$")[0]
        yield {
            "atlas": str(atlas),
            "kind": _KINDS.get(str(atlas), "regions"),
            "n": len(rows),
            "measures": wording.kinds_of_measures(rows),
            "paper": entries("references.toml")["atlases"].get(atlas_family(str(atlas))),
            "n_segments": segments.nunique(),
            "has_whole_regions": segments.hasnans,
        }
