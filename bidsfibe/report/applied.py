"""The page of a saved model on a new cohort, made from what --apply has saved."""

from pathlib import Path

from bidsfibe.files import read_json, write_text
from bidsfibe.report.charts.prediction import prediction_charts
from bidsfibe.report.gallery import Gallery, update_index
from bidsfibe.report.page import render
from bidsfibe.report.saved import Applied
from bidsfibe.report.style import house_style


def write_applied_report(folder: Path, place: Path) -> Path:
    """`folder` is group/NAME, and `place` the folder within it that holds results.json."""
    result = Applied(place, read_json(place / "results.json"))
    gallery = Gallery.beside(folder, place)
    with house_style():
        charts = list(map(gallery.add, prediction_charts(result))) if result["n_scored"] else []
    page = render("applied.html", charts, name=folder.name, result=result, charts=charts)
    write_text(folder / "report.html", page)
    update_index(folder, charts)
    return folder / "report.html"
