"""The page of a saved model on a new cohort, made from what --apply has saved."""

from pathlib import Path

from bidsfibe.atlases.readable import readable_name
from bidsfibe.files import write_text
from bidsfibe.report.charts.prediction import ScoredPredictions, prediction_plots, without_ids
from bidsfibe.report.gallery import FIGURES, Gallery, update_index
from bidsfibe.report.summary import Gaps
from bidsfibe.report.templating import render
from bidsfibe.report.wording import class_names_of
from bidsfibe.results.records import Outcome
from bidsfibe.results.store import CohortResults


def write_applied_report(folder: Path, place: Path) -> Path:
    """`folder` is group/NAME, and `place` the folder within it that holds results.json."""
    results = CohortResults.load(place)
    task, names = results.task, class_names_of(results)
    subject = f"{results.method.upper()} · {results.target} · new cohort"
    gallery = Gallery(folder, f"{FIGURES}/{place.relative_to(folder).as_posix()}", subject)
    charts, gaps = [], None
    if results.contrasts and results.gap_trend:
        table = results.predictions.query("in_training == 0").assign(scored=1)
        slope = results.gap_trend.slope
        gaps = Gaps(table, results.outcome, results.unit, slope, results.contrasts)
    if results.n_scored:
        scored = _scored_predictions(results, names)
        charts = list(map(gallery.add, prediction_plots(task, scored, gaps, results.diagnostic)))
    content = {"name": folder.name, "result": results, "task": task, "gaps": gaps, "charts": charts}
    features = [
        results.column_labels.get(one.name) or readable_name(one) for one in results.features
    ]
    page = render("applied.html", charts, features=features, names=names, **content)
    write_text(folder / "report.html", page)
    update_index(folder, charts)
    return folder / "report.html"


def _scored_predictions(results: CohortResults, names: dict[str, str]) -> ScoredPredictions:
    table = without_ids(results.predictions)
    return ScoredPredictions(
        table[table.pop("scored") == 1].assign(fold=1, repeat=1),
        results.short_outcome or results.outcome,
        results.unit,
        names,
        results.class_labels,
        results.score,
        results.calibration,
        results.verdict.outcome is Outcome.PREDICTS,
        results.survival,
    )
