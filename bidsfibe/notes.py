"""Notes on what was decided or noticed, and the other sentences of templates/*.toml.

Code names a kind and gives its values, and never reads the sentence that results.
"""

import tomllib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined, Template

from bidsfibe import phrases

TEMPLATES = Path(__file__).with_name("templates")


class Note(str):
    """A sentence that knows its kind. It is a `str`, since results hand notes to users as text."""

    kind: str
    statement: str
    """The sentence without its advice on options, as a paper would have it."""
    topic: str
    """The paragraph of the methods text that repeats the statement, if any does."""


def note(kind: str, **values: Any) -> Note:
    """Fill a template: a string, or a table with `text` and perhaps `advice` and `topic`."""
    entry = _entries()[kind]
    entry = {"text": entry} if isinstance(entry, str) else entry
    statement, advice = (_filled(entry.get(part, ""), values) for part in ("text", "advice"))
    separator = " " if statement.endswith(".") else "; "
    made = Note(separator.join(filter(None, (statement, advice))))
    made.kind, made.statement, made.topic = kind, statement, entry.get("topic", "")
    return made


def statements_by_topic(notes: Iterable[str]) -> dict[str, list[str]]:
    topics: dict[str, list[str]] = {}
    for one in dict.fromkeys(notes):
        if isinstance(one, Note) and one.topic:
            topics.setdefault(one.topic, []).append(one.statement)
    return topics


@cache
def _entries() -> dict[str, Any]:
    files = (tomllib.loads(path.read_text("utf-8")) for path in sorted(TEMPLATES.glob("*.toml")))
    return {kind: entry for file in files for kind, entry in file.items()}


def _filled(source: str, values: dict[str, Any]) -> str:
    return _template(source).render(values).strip()


@cache
def _template(source: str) -> Template:
    """A template's line breaks count as spaces."""
    environment = Environment(undefined=StrictUndefined)
    environment.filters |= {
        "counted": phrases.counted,
        "listed": phrases.listed,
        "quoted": phrases.quoted,
        "shortened": phrases.shortened,
        "as": format,
    }
    return environment.from_string(" ".join(source.split()))
