"""The page of a saved model on a new cohort, made from what --apply has saved."""

from pathlib import Path
from typing import Any

import msgspec

from bidsfibe.atlases.readable import readable_name
from bidsfibe.features import Feature
from bidsfibe.files import read_json, read_tsv, write_text
from bidsfibe.report.charts.prediction import ScoredPredictions, prediction_plots
from bidsfibe.report.gallery import FIGURES, Gallery, update_index
from bidsfibe.report.summary import Gaps
from bidsfibe.report.templating import render
from bidsfibe.report.wording import class_names
from bidsfibe.results.records import Contrast, DiagnosticAccuracy, SurvivalResults
from bidsfibe.tasks.target import TASKS


def write_applied_report(folder: Path, place: Path) -> Path:
    """`folder` is group/NAME, and `place` the folder within it that holds results.json."""
    saved = read_json(place / "results.json")
    task = TASKS[saved["task"]](tuple(saved["classes"] or ()))
    interval = saved["intervals"][task.statistic] if saved["n_scored"] else None
    predicts = interval is not None and interval[0] > task.chance
    subject = f"{saved['method'].upper()} · {saved['target']} · new cohort"
    gallery = Gallery(folder, f"{FIGURES}/{place.relative_to(folder).as_posix()}", subject)
    charts, gaps = [], None
    if saved["n_scored"]:
        scored = _scored_predictions(place, saved, predicts)
        accuracy = msgspec.convert(saved["diagnostic"], DiagnosticAccuracy | None)
        if saved["contrasts"]:
            contrasts = msgspec.convert(saved["contrasts"], list[Contrast])
            table, slope = scored.table.assign(scored=1), saved["gap_trend"]["slope"]
            gaps = Gaps(table, saved["outcome"], saved["unit"], slope, contrasts)
        charts = list(map(gallery.add, prediction_plots(task, scored, gaps, accuracy)))
    content = {"name": folder.name, "result": saved, "task": task, "gaps": gaps, "charts": charts}
    features = [readable_name(Feature(**feature)) for feature in saved["features"]]
    page = render(
        "applied.html",
        charts,
        predicts=predicts,
        features=features,
        names=_class_names(saved),
        **content,
    )
    write_text(folder / "report.html", page)
    update_index(folder, charts)
    return folder / "report.html"


def _class_names(saved: dict[str, Any]) -> dict[str, str]:
    return class_names(saved["target"], saved["classes"], saved["class_labels"])


def _scored_predictions(place: Path, saved: dict[str, Any], predicts: bool) -> ScoredPredictions:
    names = _class_names(saved)
    table = read_tsv(place / "predictions.tsv")
    table = table.drop(columns=["participant_id", "session_id"], errors="ignore")
    text = ["contrast", *(["observed", "predicted"] if names else [])]
    table = table.astype(dict.fromkeys(table.columns.difference(text), float))
    known = table["observed"].isin(names) if names else table["observed"].notna()
    is_new = ~table.filter(["in_training", "adapted_on"]).to_numpy().any(axis=1)
    table = table[known & is_new].assign(fold=1, repeat=1)
    followed = msgspec.convert(saved.get("survival"), SurvivalResults | None)
    score = saved["performance"][saved["statistic"]]
    outcome = saved.get("short_outcome") or saved["outcome"]
    about = (saved["class_labels"], score, saved["calibration"], predicts, followed)
    return ScoredPredictions(table, outcome, saved["unit"], names, *about)
