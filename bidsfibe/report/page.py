"""Fill the page's templates."""

from dataclasses import dataclass
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from bidsfibe.report import wording
from bidsfibe.report.gallery import Picture
from bidsfibe.report.maps.draw import Maps
from bidsfibe.report.methods import MethodsText
from bidsfibe.report.saved import Result, Study, Target
from bidsfibe.report.summary import scoreboard

MANY_TARGETS = 4
"""From this many, the first screen is a table with an overview, and not a card for each."""
MAX_ROWS = 200
"""Longer lists end with a pointer to the file that has them whole."""


@dataclass(frozen=True)
class Charts:
    prediction: list[Picture]
    search: list[Picture]
    frequency: list[Picture]


@dataclass(frozen=True)
class Figures:
    maps: dict[Result, Maps]
    charts: dict[Result, Charts]
    comparisons: dict[Target, Picture]
    overviews: list[Picture]

    def all(self) -> list[Picture]:
        groups = [self.overviews, list(self.comparisons.values())]
        groups += [maps.weights + maps.frequencies for maps in self.maps.values()]
        groups += [c.prediction + c.search + c.frequency for c in self.charts.values()]
        return [picture for group in groups for picture in group]


def render_page(name: str, study: Study, figures: Figures, methods: MethodsText) -> str:
    definitions = {key: markup for p in figures.all() for key, markup in p.definitions.items()}
    return (
        _environment()
        .get_template("report.html")
        .render(
            name=name,
            study=study,
            figures=figures,
            methods=methods,
            definitions=definitions.values(),
        )
    )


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
        "scoreboard": scoreboard,
        "MAX_ROWS": MAX_ROWS,
        "MANY_TARGETS": MANY_TARGETS,
    }
    environment.filters["method"] = wording.METHODS.__getitem__
    return environment
