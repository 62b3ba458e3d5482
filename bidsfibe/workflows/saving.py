"""Write the group level's results, as docs/outputs.md lays them out."""

import hashlib
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd

from bidsfibe import __version__, files
from bidsfibe.evaluation.analysis import Analysis
from bidsfibe.evaluation.results import FORMAT_VERSION, Evaluation
from bidsfibe.settings import Settings
from bidsfibe.study.question import Question
from bidsfibe.study.study import Study

# A target of one of these names must not take the place of the analysis's own files.
_TAKEN = (
    *("figures", "report.html", "methods.md", "study.json", "features.tsv", "left_out.tsv"),
    *("features.json", "config.toml", "provenance.json"),
)


def digest(questions: list[Question]) -> str:
    """Fingerprint the data as they are analysed."""
    tables = [
        table
        for q in questions
        for table in (q.ids, q.y, q.X, q.confounds, q.covariates, q.site, q.groups)
        if table is not None
    ]
    return digest_tables(tables, [(q.task, q.positive_class, q.features) for q in questions])


def digest_tables(tables: list[Any], context: Any) -> str:
    total = hashlib.sha256(repr(context).encode())
    for table in map(pd.DataFrame, tables):
        numbers, text = table.select_dtypes("number"), table.select_dtypes(exclude="number")
        total.update(repr(list(table.columns)).encode())
        total.update(numbers.to_numpy(float).tobytes())
        total.update(text.to_csv().encode())
    return total.hexdigest()


def target_folder(target: str) -> str:
    return files.path_part(f"{target} target" if target.casefold() in _TAKEN else target)


def save_study(folder: Path, study: Study, questions: list[Question], settings: Settings) -> None:
    files.write_tsv(folder / "features.tsv", study.table())
    files.write_json(folder / "features.json", study.sidecar())
    left_out = pd.concat([q.left_out.assign(target=q.target) for q in questions])
    files.write_tsv(folder / "left_out.tsv", left_out)
    files.write_json(
        folder / "study.json",
        {
            "format_version": FORMAT_VERSION,
            "version": __version__,
            "dataset": study.dataset,
            "notes": study.notes,
            "targets": [_about_target(question, settings) for question in questions],
        },
    )


def _about_target(question: Question, settings: Settings) -> dict[str, Any]:
    missing = question.X.isna().mean()
    return {
        "target": question.target,
        "folder": target_folder(question.target),
        "methods": settings.method,
        "n_participants": question.ids["participant_id"].nunique(),
        "left_out": question.left_out["reason"].value_counts().to_dict(),
        "dropped": question.dropped,
        "missing": missing[missing > 0].to_dict(),
        "notes": question.notes,
    }


def save_analysis(folder: Path, question: Question, analysis: Analysis) -> None:
    folder = folder / target_folder(question.target)
    for evaluation in analysis.evaluations:
        _save_evaluation(folder / evaluation.method, question, evaluation)
    files.write_json(folder / "comparison.json", analysis.comparison)


def _save_evaluation(folder: Path, question: Question, evaluation: Evaluation) -> None:
    described = pd.DataFrame(map(asdict, question.features.values()))
    described = described.rename(columns={"name": "feature"})
    for name, table in (("selection", evaluation.selection), ("candidates", evaluation.candidates)):
        files.write_tsv(folder / f"{name}.tsv", described.merge(table, how="right", on="feature"))
    predictions = question.ids.iloc[evaluation.predictions.index].reset_index(drop=True)
    predictions = predictions.join(evaluation.predictions.reset_index(drop=True))
    files.write_tsv(folder / "predictions.tsv", predictions)

    features = [question.features[feature.name] for feature in evaluation.model.features]
    replace(evaluation.model, features=features).save(folder / "model")
    n_participants = question.ids["participant_id"].nunique()
    files.write_json(
        folder / "results.json", evaluation.results | {"n_participants": n_participants}
    )
