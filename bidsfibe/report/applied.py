"""The pages of --apply: one for the cohort, which names nobody, and one for each person."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

from bidsfibe.atlases.readable import readable_measure, readable_name
from bidsfibe.features import GLOBAL, NOT_APPLICABLE
from bidsfibe.files import path_part, write_text
from bidsfibe.notes import note
from bidsfibe.report import wording
from bidsfibe.report.charts.base import ChartRow, RowChart
from bidsfibe.report.charts.prediction import ScoredPredictions, prediction_plots, without_ids
from bidsfibe.report.colours import ColourScale
from bidsfibe.report.drawing import MUTED
from bidsfibe.report.gallery import FIGURES, Gallery, Picture, Plot, update_index
from bidsfibe.report.maps.draw import BrainMap, by_atlas_and_measure, find_layout, placed
from bidsfibe.report.maps.panel import MapLayout, Mark, Panel
from bidsfibe.report.summary import Gaps
from bidsfibe.report.templating import render
from bidsfibe.report.wording import class_names_of
from bidsfibe.results.records import Outcome
from bidsfibe.results.store import CohortResults
from bidsfibe.results.verdict import FEWEST_JUDGED, outcome_unit
from bidsfibe.saved_model.explanations import Explanation
from bidsfibe.saved_model.model import Application, TrainedModel
from bidsfibe.settings import Settings

_DRIVERS, _MOST_MAPS = 10, 6
_COLOURED, _UNUSUAL, _DEEPEST_COLOUR = 1.0, 1.96, 4.0  # sizes of z


def write_applied_report(folder: Path, place: Path, all_figures: bool) -> Path:
    """`folder` is group/NAME, and `place` the folder within it that holds results.json."""
    results = CohortResults.load(place)
    task, names = results.task, class_names_of(results)
    subject = f"{wording.method_label(results.method)} · {results.target} · new cohort"
    figures = f"{FIGURES}/{place.relative_to(folder).as_posix()}"
    gallery = Gallery(folder, figures, subject, png=all_figures)
    charts, gaps = [], None
    if results.contrasts and results.gap_trend:
        table = results.predictions.query("in_training == 0").assign(scored=1)
        slope = results.gap_trend.slope
        gaps = Gaps(table, results.outcome, outcome_unit(results), slope, results.contrasts)
    if results.n_scored >= FEWEST_JUDGED:
        scored = _scored_predictions(results, names)
        charts = list(map(gallery.add, prediction_plots(task, scored, gaps, results.diagnostic)))
    content = {"name": folder.name, "result": results, "task": task, "gaps": gaps, "charts": charts}
    features = _feature_labels(results)
    page = render("applied.html", charts, features=features, names=names, **content)
    write_text(folder / "report.html", page)
    update_index(folder, charts)
    return folder / "report.html"


def _feature_labels(results: CohortResults) -> list[str]:
    return [results.column_labels.get(one.name) or readable_name(one) for one in results.features]


def _scored_predictions(results: CohortResults, names: dict[str, str]) -> ScoredPredictions:
    table = without_ids(results.predictions)
    return ScoredPredictions(
        table[table.pop("scored") == 1].assign(fold=1, repeat=1),
        results.short_outcome or results.outcome,
        outcome_unit(results),
        names,
        results.class_labels,
        results.score,
        results.calibration,
        results.verdict.outcome is Outcome.PREDICTS,
        results.survival,
    )


@dataclass(frozen=True, eq=False)
class PersonalPages:
    """Each page is one file, with its figures inside, and shows nobody else."""

    model: TrainedModel
    results: CohortResults
    applied: Application
    explanation: Explanation
    settings: Settings

    def write(self, folder: Path) -> None:
        people = self.results.predictions.index.get_level_values(0)
        content = {"model": self.model, "result": self.results, "names": self._names}
        cautions = [*self.applied.cautions, *self.applied.z_cautions]
        content |= {"cautions": cautions, "note": note, "UNUSUAL": _UNUSUAL}
        for person in people.unique():
            scans = [self._scan(int(row)) for row in np.flatnonzero(people == person)]
            pictures = [one for scan in scans for one in (scan.against, *scan.drove, *scan.maps)]
            page = render("person.html", pictures, person=person, scans=scans, **content)
            write_text(folder / f"{path_part(str(person))}.html", page)

    @cached_property
    def _names(self) -> dict[str, str]:
        return class_names_of(self.results)

    @cached_property
    def _labels(self) -> list[str]:
        return _feature_labels(self.results)

    @cached_property
    def _layouts(self) -> dict[str, MapLayout]:
        atlases = {one.atlas for one in self.model.features} - {GLOBAL, NOT_APPLICABLE}
        return {atlas: find_layout(atlas, self.settings) for atlas in atlases}

    def _scan(self, row: int) -> SimpleNamespace:
        table, site = self.results.predictions, self.applied.site[row]
        gallery, predicted = Gallery(None, str(row)), table.iloc[row]
        features = pd.DataFrame(
            {
                "label": self._labels,
                "value": self.explanation.values.iloc[row].to_numpy(),
                "unit": [self.model.training.units.get(one.name) for one in self.model.features],
                "z": self.explanation.z[row],
                "contribution": self.explanation.contributions[row],
            }
        )
        drivers = features.loc[features["contribution"].abs().nlargest(_DRIVERS).index]
        z = features["z"].dropna().abs()
        made, n_classes = self.applied.predictions, len(self.model.classes)
        column = int(made.predicted[row]) if n_classes > 2 else -1
        value = self._shown(made.outputs[row], column)
        similar = min(
            self.model.calibration, key=lambda one: abs(one.predicted - value), default=None
        )
        return SimpleNamespace(
            session=table.index[row][1] if table.index.nlevels > 1 else None,
            row=predicted.to_dict(),
            value=value,
            explained=self._names[str(self.model.classes[column])] if n_classes else None,
            similar=similar,
            site=self.model.sites[site] if site >= 0 else None,
            is_new_site=self.applied.is_new_site[row],
            of_site=self.explanation.site[row],
            of_others=features["contribution"].drop(drivers.index).sum(),
            n_missing=features["value"].isna().sum(),
            n_compared=len(z),
            n_unusual=(z > _UNUSUAL).sum(),
            drivers=list(drivers.itertuples()),
            unusual=list(features.loc[z[z > _UNUSUAL].nlargest(_DRIVERS).index].itertuples()),
            against=gallery.add(self._against(value, column, predicted)),
            drove=[gallery.add(_drivers_plot(drivers))] if len(drivers) else [],
            maps=self._maps(features["z"][features["z"].abs() > _COLOURED], gallery),
        )

    def _shown(self, outputs: np.ndarray | list[float], column: int) -> float:
        """Return an output as the page gives it: a value, or the chance of a class or the event."""
        if self.model.classes:
            return float(outputs[column])
        values = np.array(outputs)
        return float(self.model.task.prediction_table(values[None], values).iloc[0].to_numpy()[-1])

    def _against(self, value: float, column: int, predicted: pd.Series) -> Plot:
        interval = [predicted["lower"], predicted["upper"]] if "lower" in predicted else None
        rows = [ChartRow("This person", value, interval)]
        for group in self.model.groups:
            low, middle, high = (
                self._shown(one, column) for one in (group.low, group.middle, group.high)
            )
            name = f"{self._names.get(group.name, group.name)}, n = {group.n}"
            rows.append(ChartRow(name, middle, [low, high], MUTED))
        chart = RowChart(rows, "Predicted probability", value, limits=(0, 1), spell=wording.percent)
        if interval:
            outcome = self.results.short_outcome or self.results.outcome
            chart = RowChart(rows, f"Predicted {outcome}", value)
        caption = note("training_groups" if self.model.groups else "no_training_groups")
        return Plot("against", "Against the training groups", [chart.drawing()], caption)

    def _maps(self, z: pd.Series, gallery: Gallery) -> list[Picture]:
        features, labels = self.model.features, self._labels
        marks = [
            Mark(features[at], value, f"{labels[at]}: z = {wording.number(value, signed=True)}")
            for at, value in zip(z.index, z, strict=True)
            if features[at].atlas in self._layouts and features[at].region != NOT_APPLICABLE
        ]
        directions = ("Lower than expected", "Higher than expected")
        scale = ColourScale("z-score", _DEEPEST_COLOUR, directions)
        maps: list[BrainMap] = []
        for (atlas, measure), own in list(by_atlas_and_measure(marks).items())[:_MOST_MAPS]:
            title = "regions" if measure == NOT_APPLICABLE else readable_measure(measure)
            name, panel = path_part(f"{atlas}_{measure}"), Panel(own[::-1], scale)
            layout, detail = self._layouts[atlas], f"coloured beyond ±{_COLOURED:g}"
            maps += placed(BrainMap(name, wording.capital(title), atlas, detail, panel, layout))
        return [one.save(gallery, with_values=False) for one in maps]


def _drivers_plot(drivers: pd.DataFrame) -> Plot:
    rows = [
        ChartRow(label, amount)
        for label, amount in zip(drivers["label"], drivers["contribution"], strict=True)
    ]
    chart = RowChart(rows, "Contribution to the prediction", reference=0, bars=True)
    return Plot("drivers", "The largest contributions", [chart.drawing()])
