"""Fill the pages' templates."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from bidsfibe.report import claims, wording
from bidsfibe.report.gallery import Picture
from bidsfibe.report.summary import scoreboard

MANY_TARGETS = 4
"""From this many, the first screen is a table with an overview, and not a card for each."""
MAX_ROWS = 200
"""Longer lists end with a pointer to the file that has them whole."""


def render(template: str, pictures: list[Picture], **content: object) -> str:
    definitions = {key: markup for p in pictures for key, markup in p.definitions.items()}
    return _environment().get_template(template).render(content, definitions=definitions.values())


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("bidsfibe.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "words": wording,
        "claims": claims,
        "scoreboard": scoreboard,
        "MAX_ROWS": MAX_ROWS,
        "MANY_TARGETS": MANY_TARGETS,
    }
    environment.filters["method"] = wording.METHODS.__getitem__
    return environment
