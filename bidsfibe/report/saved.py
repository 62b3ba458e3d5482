"""The saved results of one analysis, which are all that the report reads (docs/outputs.md)."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from bidsfibe.atlases.readable import readable_name
from bidsfibe.features import NOT_APPLICABLE, Feature
from bidsfibe.files import read_json, read_tsv

CHANCE = {"r2": 0.0, "roc_auc": 0.5}
_DESCRIPTION = ["feature", "source", "atlas", "hemisphere", "region", "measure", "unit"]
_NUMBERS = ["rank", "weight", "relative_weight", "direction", "r", "p", "q"]
_NUMBERS += ["frequency", "chance_frequency"]


class Standing(StrEnum):
    """What a selected list is worth. Only a supported one may look like a finding."""

    SUPPORTED = "supported"
    WEAKER = "weaker"  # than all features
    UNSUPPORTED = "unsupported"
    EMPTY = "empty"


@dataclass(frozen=True, eq=False)
class Result:
    """One method on one target. Indexing gives the keys of results.json."""

    folder: Path
    saved: dict[str, Any]

    def __getitem__(self, key: str) -> Any:
        return self.saved[key]

    @property
    def standing(self) -> Standing:
        if not self["selected"]:
            return Standing.EMPTY
        if not self["verdict"]["predicts"]:
            return Standing.UNSUPPORTED
        return Standing.WEAKER if self["verdict"]["worse_than_all_features"] else Standing.SUPPORTED

    @property
    def is_finding(self) -> bool:
        return self.standing is Standing.SUPPORTED

    @property
    def has_directions(self) -> bool:
        """A feature has no one correlation with more than two classes."""
        return len(self["classes"] or ()) <= 2

    @cached_property
    def selection(self) -> pd.DataFrame:
        return _read_features(self.folder / "selection.tsv")

    @cached_property
    def candidates(self) -> pd.DataFrame:
        return _read_features(self.folder / "candidates.tsv")

    @cached_property
    def labels(self) -> dict[str, str]:
        """The readable name of every candidate."""
        candidates = self.candidates
        return dict(zip(candidates["feature"], candidates["label"], strict=True))

    def predictions(self) -> pd.DataFrame:
        """The held-out predictions without their ids, so that no figure can show one."""
        table = read_tsv(self.folder / "predictions.tsv")
        table = table.drop(columns=["participant_id", "session_id"], errors="ignore")
        text = ["observed", "predicted"] if self["classes"] else []
        return table.astype(dict.fromkeys(table.columns.difference(text), float))


@dataclass(frozen=True, eq=False)
class Target:
    """Indexing gives the keys of its entry in study.json."""

    saved: dict[str, Any]
    results: list[Result]
    comparison: dict[str, Any]

    def __getitem__(self, key: str) -> Any:
        return self.saved[key]

    @property
    def finding(self) -> Result | None:
        """The first supported result in the order run, which is not to say the best."""
        return next((result for result in self.results if result.is_finding), None)

    @property
    def needs_all_features(self) -> bool:
        """No selection predicts, yet the whole interval of ridge on all features beats chance."""
        first, statistic = self.results[0], self.comparison["statistic"]
        intervals = {(e["method"], e["model"]): e["interval"] for e in self.comparison["entries"]}
        interval = intervals.get(("none", "ridge"))
        if not interval or any(result["verdict"]["predicts"] for result in self.results):
            return False
        rivals = [first["baselines"]["dummy"]]
        if self.holds_covariates:
            rivals.append(first["baselines"]["covariates"])
        scores = [rival[statistic] for rival in rivals if rival and rival[statistic] is not None]
        return interval[0] > max([CHANCE[statistic], *scores])

    @property
    def holds_covariates(self) -> bool:
        """Kept columns or leaked confounds could beat the dummy without any brain measure."""
        return bool(self.results[0]["parameters"]["keep"]) or self.leaks

    @property
    def leaks(self) -> bool:
        return any(one["confound_leak"] and one["confound_leak"]["leaks"] for one in self.results)

    @property
    def shared(self) -> list[tuple[str, list[str]]]:
        """The features that several methods selected, with those methods."""
        return [item for item in self.comparison["shared"].items() if len(item[1]) > 1]


@dataclass(frozen=True, eq=False)
class Study:
    """Indexing gives the keys of study.json."""

    saved: dict[str, Any]
    targets: list[Target]

    def __getitem__(self, key: str) -> Any:
        return self.saved[key]

    @property
    def results(self) -> list[Result]:
        return [result for target in self.targets for result in target.results]


def load_study(folder: Path) -> Study:
    saved = read_json(folder / "study.json")
    return Study(
        saved, [_load_target(folder / entry["folder"], entry) for entry in saved["targets"]]
    )


def _load_target(folder: Path, entry: dict[str, Any]) -> Target:
    places = [folder / method for method in entry["methods"]]
    results = [Result(place, read_json(place / "results.json")) for place in places]
    return Target(entry, results, read_json(folder / "comparison.json"))


def _read_features(path: Path) -> pd.DataFrame:
    """Read a feature table, adding each row's `described` Feature and readable `label`."""
    table = read_tsv(path).astype(dict.fromkeys(_NUMBERS, float))
    table[_DESCRIPTION] = table[_DESCRIPTION].astype(object).fillna(NOT_APPLICABLE)
    described = [Feature(*row) for row in table[_DESCRIPTION].to_numpy().tolist()]
    labels = pd.Series([readable_name(feature) for feature in described], dtype=str)
    # Two atlases can name a region alike.
    labels = labels.mask(
        labels.duplicated(keep=False), labels + " (" + table["atlas"].astype(str) + ")"
    )
    return table.assign(described=described, label=labels)
