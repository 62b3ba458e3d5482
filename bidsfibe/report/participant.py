"""The participant's page: what was extracted, from which files, and with what coverage."""

from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, Template

from bidsfibe import __version__
from bidsfibe.extract.tables import existing_tables
from bidsfibe.files import read_json, write_text


def write_participant_page(output_dir: Path, label: str, error: str | None = None) -> None:
    """Write sub-X.html from the saved sidecars, which other sessions' jobs may have written."""
    scans = []
    for session, table in existing_tables(output_dir, label).items():
        try:
            sidecar = read_json(table.with_suffix(".json"))
        except (OSError, ValueError):
            continue
        scans.append(sidecar | {"session": session, "table": table.relative_to(output_dir)})
    page = _template().render(label=label, scans=scans, error=error, version=__version__)
    write_text(output_dir / f"sub-{label}.html", page)


@cache
def _template() -> Template:
    loader = PackageLoader("bidsfibe.report")
    environment = Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.get_template("participant.html")
