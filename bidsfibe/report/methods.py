"""The methods text, made from what the saved results say was run."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from bidsfibe.atlases.names import TRACTS
from bidsfibe.atlases.readable import readable_measure
from bidsfibe.atlases.volumes import atlas_family
from bidsfibe.features import GLOBAL, NOT_APPLICABLE
from bidsfibe.phrases import counted, listed
from bidsfibe.report import wording
from bidsfibe.report.labels import positive_name
from bidsfibe.report.references import ATLAS_PAPERS, REFERENCES
from bidsfibe.report.summary import n_unscored
from bidsfibe.report.tasks import view_of
from bidsfibe.results.records import MethodDescription
from bidsfibe.results.store import Results, StudyResults

_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z])")
_EXACT = " Every candidate was scored at each step."
_RACED = (
    " Where a step was costly, a cheaper version of the model ranked the candidates, and only the "
    "best were scored exactly."
)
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


def describe_methods(study: StudyResults) -> MethodsText:
    references: set[str] = set()

    def cite(key: str) -> str:
        references.add(REFERENCES[key])
        return key

    def paragraph(description: MethodDescription) -> str:
        references.update(description.references)
        return description.paragraph or f"Features were selected by {description.label}."

    def method_paragraph(name: str, results: Results) -> str:
        method = results.method(name)
        could_race = method.description.suffices and "exhaustive" in method.parameters
        return paragraph(method.description) + (
            _RACED if method.search.raced else _EXACT * could_race
        )

    helpers = {"words": wording, "view_of": view_of, "positive_name": positive_name}
    helpers["n_unscored"] = n_unscored
    text: Any = _template().make_module(
        {"cite": cite, "reasons": _count_reasons, "handling": _about, **helpers}
    )
    names = [method.method for method in study.targets[0].methods]
    has_correlations = any(one.lead.candidates["q"].notna().any() for one in study.targets)
    by_target = partial(_by_target, study)
    paragraphs = [
        text.data(study, _describe_features(study, cite)),
        by_target(text.exclusions),
        by_target(text.evaluation),
        *(by_target(partial(method_paragraph, name)) for name in names),
        _chosen_models(study),
        by_target(text.gap),
        by_target(text.baselines),
        by_target(partial(text.test, study=study)),
        by_target(lambda one: paragraph(one.confirmation.description) if one.confirmation else ""),
        text.features(study, has_correlations),
    ]
    return MethodsText(list(filter(None, map(_tidy, paragraphs))), sorted(references))


@cache
def _template() -> Template:
    environment = Environment(loader=PackageLoader("bidsfibe.report"), undefined=StrictUndefined)
    return environment.get_template("methods.txt")


def _by_target(study: StudyResults, say: Callable[[Results], str]) -> str:
    """Say each sentence once, and name its targets only where targets differ."""
    targets: dict[str, list[str]] = {}
    places: dict[str, int] = {}
    for results in study.targets:
        for place, text in enumerate(dict.fromkeys(_SENTENCE_END.split(_tidy(say(results))))):
            targets.setdefault(text, []).append(results.target)
            places[text] = max(place, places.get(text, 0))
    ordered = sorted(filter(None, targets), key=places.__getitem__)
    runs = ((names, " ".join(run)) for names, run in groupby(ordered, targets.__getitem__))
    return " ".join(
        text if len(names) == len(study.targets) else _for(names, text) for names, text in runs
    )


def _for(targets: list[str], sentence: str) -> str:
    is_word = re.match(r"[A-Z][a-z]*,? ", sentence)  # and no acronym or name such as ComBat
    return f"For {listed(targets)}, {sentence[0].lower() + sentence[1:] if is_word else sentence}"


def _chosen_models(study: StudyResults) -> str:
    """Name the final model, where a method chose among several."""
    chosen: dict[str, dict[str, list[str]]] = {}
    for results in study.targets:
        for method in results.methods:
            if len(ranking := method.search.model_ranking) > 1:
                models = chosen.setdefault(method.description.label, {})
                models.setdefault(ranking[0].model, []).append(results.target)
    return " ".join(
        f"On the whole sample, {label} chose "
        + "; ".join(f"the {model} model for {listed(names)}" for model, names in models.items())
        + "."
        for label, models in chosen.items()
    )


def _about(notes: list[str], topic: str) -> str:
    """Return the notes' sentences on a topic, but for advice on options."""
    sentences = (sentence for note in notes for sentence in _SENTENCE_END.split(note))
    return " ".join(text for text in sentences if topic in text and " --" not in text)


def _count_reasons(dropped: dict[str, str]) -> Counter[str]:
    """Count columns by reason, without the advice that follows a semicolon."""
    return Counter(reason.partition(";")[0] for reason in dropped.values())


def _describe_features(study: StudyResults, cite: Callable[[str], str]) -> list[str]:
    table = pd.concat([one.lead.candidates for one in study.targets])
    table = table.drop_duplicates("feature")
    phrases = []
    for atlas, rows in table.groupby("atlas", sort=False):
        known = rows["measure"][rows["measure"] != NOT_APPLICABLE].unique()
        measures = listed(map(readable_measure, known)) or "values"
        if atlas == NOT_APPLICABLE:
            phrases.append(counted(len(rows), "variable") + " from tables")
        elif atlas == GLOBAL:
            phrases.append(counted(len(rows), "whole-brain measure"))
        elif atlas == TRACTS:
            numbers = rows["region"].str.extract(r"_seg(\d+)$")[0]
            phrase = f"{measures} of white-matter tracts"
            if n_segments := numbers.nunique():
                phrase += (
                    ", averaged over each whole tract and" if numbers.hasnans else ", averaged"
                )
                phrase += f" over each of {counted(n_segments, 'segment')} along it"
            phrases.append(phrase)
        else:
            paper = ATLAS_PAPERS.get(atlas_family(str(atlas)))
            phrase = f"{measures} in the regions of the {wording.atlas_name(str(atlas))} atlas"
            phrases.append(f"{phrase} ({cite(paper)})" if paper else phrase)
    return phrases


def _tidy(text: str) -> str:
    """The template's line breaks are not the text's."""
    return re.sub(r" ([,;.])(?= |$)", r"\1", " ".join(wording.printable(str(text)).split()))
