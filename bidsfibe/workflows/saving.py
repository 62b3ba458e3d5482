"""Write the group level's results, as docs/outputs.md lays them out."""

import hashlib
from pathlib import Path
from typing import Any

import joblib
import pandas as pd

from bidsfibe import files
from bidsfibe.data.data import AnalysisData
from bidsfibe.evaluation.run import Findings
from bidsfibe.results.store import StudyResults
from bidsfibe.study.study import Study


def digest(analyses: list[AnalysisData]) -> str:
    """Fingerprint the data as they are analysed."""
    return str(joblib.hash(analyses, "sha1"))


def digest_table(table: pd.DataFrame, context: Any) -> str:
    return hashlib.sha256(f"{context!r}{table.to_csv()}".encode()).hexdigest()


def save_study(folder: Path, study: Study, analyses: list[AnalysisData]) -> None:
    files.write_tsv(folder / "features.tsv", study.table())
    files.write_json(folder / "features.json", study.sidecar())
    tables = [left_out_table(data.left_out).assign(target=data.target) for data in analyses]
    files.write_tsv(folder / "left_out.tsv", pd.concat(tables))


def left_out_table(reasons: pd.Series) -> pd.DataFrame:
    return reasons.reset_index().reindex(columns=["participant_id", "session_id", "reason"])


def save_results(
    folder: Path, dataset: str | None, notes: list[str], findings: list[Findings]
) -> None:
    StudyResults([results for results, _ in findings], dataset, notes).save(folder)


def save_models(folder: Path, findings: list[Findings]) -> None:
    for results, models in findings:
        for model in models:
            model.save(folder / results.folder_name / model.method / "model")
