"""Fill the templates: pages in HTML, and the sentences that they share in plain text."""

import re
import tomllib
from collections.abc import Callable
from functools import cache, partial
from importlib.resources import files
from types import SimpleNamespace
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from bidsfibe.report import summary, wording
from bidsfibe.report.drawing import short_hash
from bidsfibe.report.gallery import Picture
from bidsfibe.results import verdict
from bidsfibe.results.store import Results
from bidsfibe.tasks.base import Task

MANY_TARGETS = 4
"""From this many, the first screen also has an overview of features by target."""
MAX_ROWS = 200
"""Longer lists end with a pointer to the file that has them whole."""
MOST_EFFECT_MAPS = 6


def render(template: str, pictures: list[Picture], **content: object) -> str:
    definitions = {key: markup for p in pictures for key, markup in p.definitions.items()}
    page = _environment(html=True).get_template(template)
    return page.render(content, definitions=definitions.values())


def fill(source: str, **values: object) -> str:
    """Return the plain text of an entry of a TOML file."""
    return _one_line(_compiled(source).render, values) if "{" in source else source


@cache
def entries(name: str) -> dict[str, Any]:
    return tomllib.loads((files("bidsfibe.report") / "templates" / name).read_text("utf-8"))


def task_words(task: Task) -> SimpleNamespace:
    """Return the words for a task, which templates/tasks/generic.txt lists and explains."""
    return _exports(f"tasks/{task.name}.txt", "tasks/generic.txt")


def sentences() -> SimpleNamespace:
    return _exports("answers.txt")


def answers(results: Results) -> dict[str, str]:
    """Return the questions that a reader asks first, each with its answer."""
    said = {question: _one_line(say, results) for question, say in sentences().questions.items()}
    return {question: answer for question, answer in said.items() if answer}


def directions(results: Results) -> tuple[str, str] | None:
    """Return what a negative and a positive direction of a feature mean, if features have one."""
    ending = task_words(results.task).direction(results)
    return (f"Lower {ending}", f"Higher {ending}") if ending else None


@cache
def _exports(*names: str) -> SimpleNamespace:
    """Return the macros and values of the first template that exists, and the rest of the last."""
    environment = _environment(html=False)
    own, fallback = environment.select_template(names), environment.get_template(names[-1])
    exports = vars(fallback.module) | vars(own.module)
    # Called by a page directly, a macro would pass its text off as HTML that is already escaped.
    macros = {name: partial(_one_line, one) for name, one in exports.items() if callable(one)}
    return SimpleNamespace(**exports | macros)


def _one_line(template: Callable[..., str], *values: object) -> str:
    """A template's line breaks count as spaces, except before punctuation."""
    text = " ".join(wording.printable(template(*values)).split())
    return re.sub(r" ([,;.])(?= |$)", r"\1", text)


@cache
def _compiled(source: str) -> Template:
    return _environment(html=False).from_string(source)


@cache
def _environment(html: bool) -> Environment:
    environment = Environment(
        loader=PackageLoader("bidsfibe.report"),
        undefined=StrictUndefined,
        autoescape=html,
        trim_blocks=html,
        lstrip_blocks=html,
    )
    environment.globals |= {"words": wording, "plain": summary, "task_words": task_words}
    environment.globals["verdicts"] = verdict
    environment.filters["percent"] = wording.percent
    if html:
        environment.globals |= {
            "say": sentences(),
            "answers": answers,
            "directions": directions,
            "short_hash": short_hash,
            "MANY_TARGETS": MANY_TARGETS,
            "MAX_ROWS": MAX_ROWS,
            "MOST_EFFECT_MAPS": MOST_EFFECT_MAPS,
        }
    return environment
