"""What an analysis found, in memory and on disk as docs/outputs.md lays it out."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec
import pandas as pd

from bidsfibe import __version__, files
from bidsfibe.errors import DataError
from bidsfibe.features import NOT_APPLICABLE
from bidsfibe.results import records
from bidsfibe.results.records import (
    BaselineResult,
    DiagnosticAccuracy,
    Interval,
    ParticipantTable,
    ScoreSet,
    SubgroupScore,
)
from bidsfibe.tasks.base import Task
from bidsfibe.tasks.target import TASKS

FORMAT_VERSION = 1
FEATURE_COLUMNS = ["feature", "source", "atlas", "hemisphere", "region", "measure", "unit"]
_OWN_FILES = ("predictions", "candidates", "methods", "comparison", "confirmed", "targets")
"""The fields that are saved beside a record's JSON file, and not in it."""
_IDS = ["participant_id", "session_id"]
# A target of one of these names must not take the place of the analysis's own files.
_TAKEN = (
    *("figures", "report.html", "methods.md", "study.json", "features.tsv", "left_out.tsv"),
    *("features.json", "config.toml", "provenance.json", "columns.tsv", "brains.html"),
)

T = TypeVar("T")


@dataclass(frozen=True, eq=False, kw_only=True)
class MethodResults:
    """One method on one target: results.json and its tables."""

    target: str
    task: str
    method: str
    models: list[str]
    classes: list[Any] | None
    positive_class: Any
    n_participants: int
    n_rows: int
    n_features: int
    exploratory: bool
    selected: list[Any]
    statistic: str
    performance: ScoreSet
    intervals: dict[str, Interval]
    baselines: dict[str, ScoreSet | None]
    baseline_intervals: dict[str, Interval] = field(default_factory=dict)
    gains: dict[str, records.Gain | None]
    permutation: records.PermutationTest
    design: records.StudyDesign
    parameters: dict[str, Any]
    search: records.Search
    folds: list[records.FoldResult]
    calibration: dict[str, Any]
    stability: dict[str, float | None]
    sites: records.SiteResults | None
    confound_leak: records.ConfoundLeak | None
    published_protocol: records.PublishedScores | None
    verdict: records.MethodVerdict = field(default_factory=records.MethodVerdict)
    warnings: list[str]
    description: records.MethodDescription
    n_inputs: int
    """How many features the final model reads, which may be more than it selected."""
    holds_training_rows: bool = False
    gap_trend: records.GapTrend | None = None
    contrasts: list[records.Contrast] = field(default_factory=list)
    diagnostic: DiagnosticAccuracy | None = None
    subgroups: list[SubgroupScore] = field(default_factory=list)
    survival: records.SurvivalResults | None = None
    predictions: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    """Held out, indexed by the rows' ids. With --train-on, `scored` is 0 for the other rows."""
    candidates: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)

    @property
    def outcome(self) -> str:
        """What was predicted, in words."""
        return self.design.outcome or self.target

    @property
    def score(self) -> float | None:
        return self.performance[self.statistic]

    @property
    def interval(self) -> Interval:
        return self.intervals[self.statistic]

    @property
    def selection(self) -> pd.DataFrame:
        return self.candidates.dropna(subset="rank").sort_values("rank", ignore_index=True)

    def save(self, folder: Path) -> None:
        files.write_tsv(folder / "selection.tsv", self.selection)
        files.write_tsv(folder / "candidates.tsv", self.candidates)
        files.write_tsv(
            folder / "predictions.tsv",
            self.predictions.reset_index(names=_IDS[: self.predictions.index.nlevels]),
        )
        files.write_json(folder / "results.json", as_json(self))

    @classmethod
    def load(cls, folder: Path) -> Self:
        saved = _read_json(folder / "results.json")
        added_later = {
            "description": {"label": saved["method"].upper()},
            "n_inputs": len(saved["selected"]),
        }
        labels = ["contrast", *(["observed", "predicted"] if saved["classes"] else [])]
        predictions = _read_table(folder / "predictions.tsv", [*_IDS, *labels])
        return replace(
            from_json(cls, added_later | saved),
            predictions=predictions.set_index([name for name in _IDS if name in predictions]),
            candidates=_read_features(folder / "candidates.tsv"),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Results:
    """All methods on one target: summary.json and the files beside it."""

    target: str
    unit: str | None = None
    class_labels: dict[str, str] = field(default_factory=dict)
    """What each class means, where a sidecar says so."""
    verdict: records.Verdict = field(default_factory=records.Verdict)
    confirmation: records.Confirmation | None = None
    baselines: list[BaselineResult]
    """Those to show beside the methods, in order."""
    all_features_gain: records.Gain | None = None
    """What ridge on all imaging features adds to the clinical columns, where there are any."""
    left_out: dict[str, int]
    """Rows by the reason for leaving them out, in the order that the reasons were applied."""
    dropped: dict[str, str]
    missing: dict[str, float]
    notes: list[str]
    statements: dict[str, list[str]] = field(default_factory=dict)
    """By topic, what the methods text repeats of the notes and warnings."""
    dropped_counts: dict[str, int] = field(default_factory=dict)
    """Columns by the reason for dropping them, without its advice."""
    participants: ParticipantTable | None = None
    methods: list[MethodResults] = field(default_factory=list)
    comparison: records.Comparison = field(default_factory=records.Comparison)
    confirmed: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    """`FEATURE_COLUMNS`, direction, certainty, effect, effect_low, effect_high, set, and r."""

    @property
    def task(self) -> Task:
        first = self.methods[0]
        return TASKS[first.task](tuple(first.classes or ()))

    @property
    def lead(self) -> MethodResults:
        return self.method(self.verdict.method or self.methods[0].method)

    @property
    def rival(self) -> BaselineResult:
        """The baseline that imaging must beat: the clinical columns, or else guessing."""
        return next(filter(None, map(self.baseline, ("clinical", "dummy"))))

    design = property(lambda self: self.methods[0].design)
    outcome = property(lambda self: self.methods[0].outcome)
    n_participants = property(lambda self: self.methods[0].n_participants)
    n_rows = property(lambda self: self.methods[0].n_rows)
    n_features = property(lambda self: self.methods[0].n_features)
    exploratory = property(lambda self: self.methods[0].exploratory)

    @property
    def folder_name(self) -> str:
        return target_folder(self.target)

    def method(self, name: str) -> MethodResults:
        return next(one for one in self.methods if one.method == name)

    def baseline(self, name: str) -> BaselineResult | None:
        return next((one for one in self.baselines if one.name == name), None)

    def save(self, folder: Path) -> None:
        for method in self.methods:
            method.save(folder / files.path_part(method.method))
        files.write_json(folder / "comparison.json", as_json(self.comparison))
        if len(self.confirmed.columns):
            files.write_tsv(folder / "confirmed.tsv", self.confirmed)
        methods = [method.method for method in self.methods]
        files.write_json(folder / "summary.json", as_json(self) | {"methods": methods})

    @classmethod
    def load(cls, folder: Path) -> "Results":
        """Open a target's folder, as this or any earlier release wrote it."""
        has_summary = (folder / "summary.json").is_file()
        saved = _read_json(folder / "summary.json") if has_summary else _study_entry(folder)
        methods = [MethodResults.load(folder / files.path_part(name)) for name in saved["methods"]]
        confirmed = folder / "confirmed.tsv"
        results = replace(
            from_json(cls, saved),
            methods=methods,
            comparison=from_json(records.Comparison, _read_json(folder / "comparison.json")),
            confirmed=_read_features(confirmed) if confirmed.is_file() else pd.DataFrame(),
        )
        return results if has_summary else _with_summary(results)


@dataclass(frozen=True, eq=False)
class StudyResults:
    """All targets of one analysis: study.json and their folders."""

    targets: list[Results]
    dataset: str | None = None
    notes: list[str] = field(default_factory=list)
    version: str = __version__
    statements: dict[str, list[str]] = field(default_factory=dict)

    def save(self, folder: Path) -> None:
        for results in self.targets:
            results.save(folder / results.folder_name)
        targets = [
            {
                "target": results.target,
                "folder": results.folder_name,
                "methods": [method.method for method in results.methods],
                "n_participants": results.methods[0].n_participants,
                **{key: vars(results)[key] for key in ("left_out", "dropped", "missing", "notes")},
            }
            for results in self.targets
        ]
        files.write_json(folder / "study.json", as_json(self) | {"targets": targets})

    @classmethod
    def load(cls, folder: Path) -> Self:
        saved = _read_json(folder / "study.json")
        targets = [Results.load(folder / entry["folder"]) for entry in saved["targets"]]
        return cls(
            targets, saved["dataset"], saved["notes"], saved["version"], saved.get("statements", {})
        )


def target_folder(target: str) -> str:
    return files.path_part(f"{target} target" if target.casefold() in _TAKEN else target)


def as_json(record: Any) -> dict[str, Any]:
    """Return the content of a record's JSON file."""
    inside = {name: value for name, value in vars(record).items() if name not in _OWN_FILES}
    content = msgspec.to_builtins(inside, str_keys=True, enc_hook=_builtin)
    return {"format_version": FORMAT_VERSION, **files.plain(content)}


def _builtin(value: Any) -> Any:
    """Convert what msgspec does not know: a `Note`, or NumPy's arrays and numbers."""
    return str(value) if isinstance(value, str) else value.tolist()


def from_json(kind: type[T], content: dict[str, Any]) -> T:
    return msgspec.convert({key: content[key] for key in content.keys() - _OWN_FILES}, kind)


def as_saved(record: T) -> T:
    """Return a record as it would be loaded: with plain numbers, and None for undefined ones."""
    beside = {name: value for name, value in vars(record).items() if name in _OWN_FILES}
    return replace(from_json(type(record), as_json(record)), **beside)  # type: ignore[type-var]


def _read_json(path: Path) -> dict[str, Any]:
    saved = files.read_json(path)
    if saved["format_version"] > FORMAT_VERSION:
        raise DataError(f"{path} was written by a later bidsfibe. Upgrade to read it.")
    return saved


def _read_table(path: Path, text: Iterable[str]) -> pd.DataFrame:
    table = files.read_tsv(path)
    return table.astype(dict.fromkeys(table.columns.difference(list(text)), float))


def _read_features(path: Path) -> pd.DataFrame:
    table = _read_table(path, [*FEATURE_COLUMNS, "stand_ins", "class", "level"])
    table[FEATURE_COLUMNS] = table[FEATURE_COLUMNS].astype(object).fillna(NOT_APPLICABLE)
    return table


def _study_entry(folder: Path) -> dict[str, Any]:
    """Before summary.json existed, study.json alone described a target."""
    entries = _read_json(folder.resolve().parent / "study.json")["targets"]
    [entry] = (one for one in entries if one["folder"] == folder.resolve().name)
    return entry | {"baselines": []}


def _with_summary(results: Results) -> Results:
    """Fill in what summary.json would hold, from the methods' own results and verdicts."""
    from bidsfibe.results.verdict import target_verdict

    first = results.methods[0]
    baselines = [
        BaselineResult(
            name,
            name.replace("_", " ").capitalize(),
            scores,
            {first.statistic: first.baseline_intervals.get(name)},
        )
        for name, scores in first.baselines.items()
        if scores
    ]
    results = replace(results, baselines=baselines)
    return replace(results, verdict=target_verdict(results))
