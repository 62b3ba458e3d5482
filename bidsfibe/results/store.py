"""What an analysis found, in memory and on disk as docs/outputs.md lays it out."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeVar, get_type_hints

import msgspec
import pandas as pd

from bidsfibe import __version__, files
from bidsfibe.errors import DataError
from bidsfibe.features import HEAD_SIZE, NOT_APPLICABLE, Feature
from bidsfibe.results import records
from bidsfibe.results.records import (
    BaselineResult,
    Interval,
    ParticipantTable,
    ScoreSet,
    SubgroupScore,
)
from bidsfibe.tasks.base import GapTrend, Task
from bidsfibe.tasks.classification import DiagnosticAccuracy
from bidsfibe.tasks.survival import SurvivalResults
from bidsfibe.tasks.target import stored_task

FORMAT_VERSION = 1
FEATURE_COLUMNS = ["feature", "source", "atlas", "hemisphere", "region", "measure", "unit"]
_BESIDE = {
    *("predictions", "candidates", "methods", "comparison", "confirmed", "targets"),
    *("task", "effects", "other_baselines"),
    *("families", "by_size"),
}
"""The fields that a record's own JSON file does not hold as they are."""
_IN_METHOD_FILES = ("n_participants", "n_rows", "n_features", "exploratory", "design")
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

    method: str
    models: list[str]
    selected: list[Any]
    statistic: str
    performance: ScoreSet
    intervals: dict[str, Interval]
    gains: dict[str, records.Gain | None]
    permutation: records.PermutationTest
    parameters: dict[str, Any]
    search: records.Search
    folds: list[records.FoldResult]
    calibration: dict[str, Any] = field(default_factory=dict)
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
    gap_trend: GapTrend | None = None
    contrasts: list[records.Contrast] = field(default_factory=list)
    diagnostic: DiagnosticAccuracy | None = None
    subgroups: list[SubgroupScore] = field(default_factory=list)
    survival: SurvivalResults | None = None
    predictions: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    """Held out, indexed by the rows' ids. With --train-on, `scored` is 0 for the other rows."""
    candidates: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    by_size: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    """Empty unless the method orders its list."""

    @property
    def score(self) -> float | None:
        return self.performance[self.statistic]

    @property
    def interval(self) -> Interval:
        return self.intervals[self.statistic]

    @property
    def selection(self) -> pd.DataFrame:
        return self.candidates.dropna(subset="rank").sort_values("rank", ignore_index=True)

    def save_tables(self, folder: Path) -> None:
        files.write_tsv(folder / "selection.tsv", self.selection)
        files.write_tsv(folder / "candidates.tsv", self.candidates)
        if len(self.by_size):
            files.write_tsv(folder / "by_size.tsv", self.by_size)
        _write_predictions(folder, self.predictions)

    @classmethod
    def load(cls, folder: Path, saved: dict[str, Any], task: Task) -> Self:
        """`saved` is the content of the folder's results.json."""
        added_later = {
            "description": {"label": saved["method"].upper()},
            "n_inputs": len(saved["selected"]),
        }
        predictions, candidates = (
            _read_predictions(folder, task),
            _read_features(folder / "candidates.tsv"),
        )
        by_size = _read_if_written(folder / "by_size.tsv", {"size": int})
        return from_json(
            cls,
            added_later | saved,
            predictions=predictions,
            candidates=candidates,
            by_size=by_size,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Results:
    """All methods on one target: summary.json and the files beside it."""

    target: str
    task: Task
    design: records.StudyDesign
    n_participants: int
    n_rows: int
    n_features: int
    exploratory: bool
    unit: str | None = None
    column_labels: dict[str, str] = field(default_factory=dict)
    """By column, the plain name that --columns gives it."""
    class_labels: dict[str, str] = field(default_factory=dict)
    """What each class means, where a sidecar says so."""
    verdict: records.Verdict = field(default_factory=records.Verdict)
    association: records.PermutationTest | None = None
    """The direct test. A method that was not rerun on shuffles has it as its `permutation`."""
    other_columns: records.OtherColumns | None = None
    """Only a finding is held against them."""
    confirmation: records.Confirmation | None = None
    baselines: list[BaselineResult]
    """Those to show beside the methods, in order."""
    other_baselines: list[BaselineResult] = field(default_factory=list)
    """Those that only the methods' results.json list."""
    all_features_gain: records.Gain | None = None
    """What ridge on all imaging features adds to the clinical columns, where there are any."""
    left_out: dict[str, int]
    """Rows by the reason for leaving them out, in the order that the reasons were applied."""
    n_participants_found: int | None = None
    """With those who were left out."""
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
    families: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    """Empty where all measures are of one kind."""
    confirmed: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    """`FEATURE_COLUMNS`, direction, certainty, effect, effect_low, effect_high, set, and r."""
    effects: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    """Each imaging feature taken alone. Results of earlier releases have none."""

    @property
    def lead(self) -> MethodResults:
        """The method that the verdict quotes."""
        return self.method(self.verdict.method)

    @property
    def rival(self) -> BaselineResult:
        """The baseline that imaging must beat: the clinical columns, or else guessing."""
        return next(filter(None, map(self.baseline, ("clinical", "dummy"))))

    @property
    def outcome(self) -> str:
        """What was predicted, in words."""
        return self.design.outcome or self.target_label

    @property
    def target_label(self) -> str:
        return self.label(self.target)

    def label(self, column: object) -> str:
        """Return what sentences and figures call a column."""
        plain = "intracranial volume" if column == HEAD_SIZE else str(column)
        return self.column_labels.get(str(column), plain)

    @property
    def folder_name(self) -> str:
        return target_folder(self.target)

    def method(self, name: str) -> MethodResults:
        return next(one for one in self.methods if one.method == name)

    def baseline(self, name: str) -> BaselineResult | None:
        return next(
            (one for one in (*self.baselines, *self.other_baselines) if one.name == name), None
        )

    def method_json(self, method: MethodResults) -> dict[str, Any]:
        """Return a method's results.json, which repeats what describes the target."""
        own, baselines = as_json(self), [*self.baselines, *self.other_baselines]
        return {
            "format_version": FORMAT_VERSION,
            "target": self.target,
            **_task_json(self.task),
            **{key: own[key] for key in _IN_METHOD_FILES},
            **as_json(method),
            "baselines": {"covariates": None} | {one.name: one.performance for one in baselines},
            "baseline_intervals": {one.name: one.intervals[method.statistic] for one in baselines},
        }

    def save(self, folder: Path) -> None:
        for method in self.methods:
            place = folder / files.path_part(method.method)
            method.save_tables(place)
            files.write_json(place / "results.json", self.method_json(method))
        files.write_json(folder / "comparison.json", as_json(self.comparison))
        if len(self.families):
            files.write_tsv(folder / "families.tsv", self.families)
        if len(self.confirmed.columns):
            files.write_tsv(folder / "confirmed.tsv", self.confirmed)
        if len(self.effects.columns):
            files.write_tsv(folder / "effects.tsv", self.effects)
        summary = {
            key: value for key, value in as_json(self).items() if key not in _IN_METHOD_FILES
        }
        methods = [method.method for method in self.methods]
        files.write_json(folder / "summary.json", summary | {"methods": methods})

    @classmethod
    def load(cls, folder: Path) -> "Results":
        """Open a target's folder, as this or any earlier release wrote it."""
        has_summary = (folder / "summary.json").is_file()
        saved = _read_json(folder / "summary.json") if has_summary else _study_entry(folder)
        places = [folder / files.path_part(name) for name in saved["methods"]]
        contents = [_read_json(place / "results.json") for place in places]
        shared, confirmed = contents[0], folder / "confirmed.tsv"
        effects = folder / "effects.tsv"
        task = stored_task(shared["task"], shared["classes"], {})
        results = from_json(
            cls,
            saved | {key: shared[key] for key in _IN_METHOD_FILES},
            task=task,
            methods=[
                MethodResults.load(*pair, task) for pair in zip(places, contents, strict=True)
            ],
            comparison=from_json(records.Comparison, _read_json(folder / "comparison.json")),
            families=_read_if_written(folder / "families.tsv", {"family": str, "n_features": int}),
            confirmed=_read_features(confirmed) if confirmed.is_file() else pd.DataFrame(),
            effects=_read_features(effects) if effects.is_file() else pd.DataFrame(),
        )
        others = [one for one in _baselines_in(shared) if not results.baseline(one.name)]
        if has_summary:
            return replace(results, other_baselines=others)
        # Before summary.json existed, only the methods had verdicts.
        best = max(results.methods, key=lambda one: one.verdict.predicts)
        outcome = (
            records.Outcome.PREDICTS if best.verdict.predicts else records.Outcome.INCONCLUSIVE
        )
        text, p_value = best.verdict.text, best.permutation.p_value_corrected
        verdict = records.Verdict(outcome, p_value, text, text, method=best.method)
        return replace(results, baselines=others, verdict=verdict)


@dataclass(frozen=True, eq=False, kw_only=True)
class CohortResults:
    """A saved model in a new cohort: results.json and predictions.tsv."""

    version: str
    target: str
    outcome: str
    short_outcome: str = ""
    unit: str | None
    task: Task
    method: str
    class_labels: dict[str, str]
    column_labels: dict[str, str] = field(default_factory=dict)
    verdict: records.Verdict = field(default_factory=records.Verdict)
    n_participants: int
    n_rows: int
    n_in_training: int
    n_outside_training: int
    n_adapted_on: int
    left_out: dict[str, int]
    participants: ParticipantTable
    n_features: int
    selected: list[str]
    features: list[Feature]
    n_scored: int = 0
    performance: ScoreSet | None = None
    intervals: dict[str, Interval] = field(default_factory=dict)
    interval_coverage: float | None = None
    diagnosis: records.CohortDiagnosis | None = None
    calibration: dict[str, Any] = field(default_factory=dict)
    survival: SurvivalResults | None = None
    diagnostic: DiagnosticAccuracy | None = None
    subgroups: list[SubgroupScore] = field(default_factory=list)
    gap_trend: GapTrend | None
    contrasts: list[records.Contrast]
    warnings: list[str]
    predictions: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)

    @property
    def score(self) -> float | None:
        return self.performance[self.task.statistic] if self.performance else None

    @property
    def interval(self) -> Interval:
        return self.intervals.get(self.task.statistic)

    def save(self, folder: Path) -> None:
        _write_predictions(folder, self.predictions)
        about = _task_json(self.task) | {"statistic": self.task.statistic}
        files.write_json(folder / "results.json", as_json(self) | about)

    @classmethod
    def load(cls, folder: Path) -> Self:
        saved = _read_json(folder / "results.json")
        task = stored_task(saved["task"], saved["classes"], {})
        return from_json(cls, saved, task=task, predictions=_read_predictions(folder, task))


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
                "n_participants": results.n_participants,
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


def left_out_table(reasons: pd.Series) -> pd.DataFrame:
    return reasons.reset_index().reindex(columns=[*_IDS, "reason"])


def as_json(record: Any) -> dict[str, Any]:
    """Return the content of a record's JSON file."""
    inside = {name: value for name, value in vars(record).items() if name not in _BESIDE}
    content = msgspec.to_builtins(inside, str_keys=True, enc_hook=files.builtin)
    return {"format_version": FORMAT_VERSION, **files.plain(content)}


def from_json(kind: type[T], content: dict[str, Any], **beside: Any) -> T:
    """Check a file's content against a record's types. `beside` has the fields that it lacks."""
    types = get_type_hints(kind)
    inside = content.keys() & types.keys() - _BESIDE
    return kind(**{key: msgspec.convert(content[key], types[key]) for key in inside}, **beside)


def as_saved(record: T) -> T:
    """Return a record as it would be loaded: with plain numbers, and None for undefined ones."""
    beside = {name: value for name, value in vars(record).items() if name in _BESIDE}
    return from_json(type(record), as_json(record), **beside)


def _task_json(task: Task) -> dict[str, Any]:
    return files.plain({"task": task.name, **task.class_keys})


def _baselines_in(saved: dict[str, Any]) -> list[BaselineResult]:
    intervals = saved.get("baseline_intervals", {})
    return [
        BaselineResult(
            name,
            name.replace("_", " ").capitalize(),
            scores,
            {saved["statistic"]: intervals.get(name)},
        )
        for name, scores in saved["baselines"].items()
        if scores
    ]


def _write_predictions(folder: Path, table: pd.DataFrame) -> None:
    files.write_tsv(
        folder / "predictions.tsv", table.reset_index(names=_IDS[: table.index.nlevels])
    )


def _read_predictions(folder: Path, task: Task) -> pd.DataFrame:
    table = _read_table(folder / "predictions.tsv", [*_IDS, "contrast", *task.label_columns])
    return table.set_index([name for name in _IDS if name in table])


def _read_json(path: Path) -> dict[str, Any]:
    saved = files.read_json(path)
    if saved["format_version"] > FORMAT_VERSION:
        raise DataError(f"{path} was written by a later bidsfibe. Upgrade to read it.")
    return saved


def _read_table(path: Path, text: Iterable[str]) -> pd.DataFrame:
    table = files.read_tsv(path)
    return table.astype(dict.fromkeys(table.columns.difference(list(text)), float))


def _read_if_written(path: Path, types: dict[str, type]) -> pd.DataFrame:
    """The columns without a type are floats."""
    return _read_table(path, types).astype(types) if path.is_file() else pd.DataFrame()


def _read_features(path: Path) -> pd.DataFrame:
    table = _read_table(path, [*FEATURE_COLUMNS, "stand_ins", "class", "reference", "level"])
    table[FEATURE_COLUMNS] = table[FEATURE_COLUMNS].astype(object).fillna(NOT_APPLICABLE)
    return table


def _study_entry(folder: Path) -> dict[str, Any]:
    """Before summary.json existed, study.json alone described a target."""
    entries = _read_json(folder.resolve().parent / "study.json")["targets"]
    [entry] = (one for one in entries if one["folder"] == folder.resolve().name)
    return entry | {"baselines": []}
