"""A fitted pipeline that can be saved, and applied to another cohort without running its code."""

import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bidsfibe import files
from bidsfibe.arrays import Bools, Floats
from bidsfibe.data.data import AnalysisData
from bidsfibe.data.encoding import (
    EncodedTable,
    Levels,
    aligned_column,
    aligned_confounds,
    as_frame,
    as_text,
    encode_table,
)
from bidsfibe.errors import DataError, UsageError
from bidsfibe.evaluation.accuracy import decision_threshold
from bidsfibe.evaluation.inference.scores import HeldOut
from bidsfibe.evaluation.pipeline import Fitted, Predictions, Predictor
from bidsfibe.evaluation.preprocessing.adaptation import MIN_ADAPT_ROWS, SiteReference
from bidsfibe.evaluation.preprocessing.combat import MIN_SITE_ROWS
from bidsfibe.evaluation.preprocessing.steps import Inputs, scanned_columns
from bidsfibe.evaluation.summaries.brain_age import gap_trend
from bidsfibe.features import Feature
from bidsfibe.phrases import counted, quoted
from bidsfibe.results.records import ChangeDesign, GapTrend
from bidsfibe.results.store import MethodResults
from bidsfibe.saved_model.coefficients import coefficient_table
from bidsfibe.saved_model.files import read_model, write_model
from bidsfibe.saved_model.privacy import reveals_participants
from bidsfibe.saved_model.training_cohort import (
    TrainingCohort,
    numeric_columns,
    refuse_other_categories,
)
from bidsfibe.tasks.base import Task
from bidsfibe.tasks.target import TASKS


class Application(NamedTuple):
    predictions: Predictions
    outside: Bools
    """The rows with an input far outside the training range."""
    in_training: Bools | None
    """The rows that the model was trained on; None if it cannot tell."""
    cautions: list[str]


@dataclass(frozen=True, eq=False)
class TrainedModel:
    """A pipeline fitted to all rows of a study. Get one from `evaluate(...).model` or `load`.

    Attributes
    ----------
    target, method : str
        What it predicts, and the method that made it.
    features : list of Feature
        The columns that it reads, each with its `name` and `unit`.
    confounds, sites : list of str
        The confounds that it needs, and the sites that it can harmonise.
    classes : list
        Empty unless it predicts classes. Of two, the positive one is last.
    coefficients : DataFrame or None
        A linear model's formula, in the inputs' own units.
    predicts : bool
        Whether its method was shown to predict, in the study that made it.
    holds_training_rows : bool
        If true, participants' values may be recovered from it. Share it only as you would the data.

    Examples
    --------
    >>> X = pd.DataFrame(np.random.default_rng(0).normal(size=(70, 3)), columns=[*"abc"])
    >>> y = X["a"] + 0.3 * X.pop("c")
    >>> evaluate(FVS(), X[:60], y[:60], permutations=0).model.save("model")
    >>> TrainedModel.load("model").predict(X[60:]).columns.tolist()
    ['predicted', 'lower', 'upper']
    """

    predictor: Predictor
    training: TrainingCohort
    target: str
    task_name: str
    method: str
    classes: list[Any]
    features: list[Feature]
    levels: Levels
    """The categories of the categorical features and confounds."""
    confounds: list[str]
    site: str | None
    sites: list[str]
    """With `site`, what the model was harmonised by."""
    margin: float | None
    """Half the width of the 95% prediction interval."""
    holds_training_rows: bool
    predicts: bool
    """The verdict on the pipeline that made it."""
    threshold: float | None = None
    """The probability above which sensitivity and specificity count a row as positive."""
    class_labels: dict[str, str] = field(default_factory=dict)
    reference: SiteReference | None = None
    outcome: str = ""
    """With `change`, what is predicted, in words."""
    change: ChangeDesign | None = None
    gap_trend: GapTrend | None = None
    contrast_reference: str | None = None
    task_settings: dict[str, Any] = field(default_factory=dict)
    """For a time to event: the column of events, its value for the event, and the horizon."""

    @classmethod
    def of(
        cls, data: AnalysisData, results: MethodResults, fitted: Fitted, held_out: HeldOut
    ) -> Self:
        (predictor, columns, _), rows, task = fitted, np.arange(len(data.y)), data.task
        X, inputs = data.X.take(np.unique(data.X.owners[columns])), Inputs.of(data, rows, columns)
        site, y = data.site if predictor.preprocessing.combat else None, data.y[rows]
        stored, sites = _with_known_sites(predictor, data)
        return cls(
            predictor=stored,
            training=TrainingCohort.of(data, rows, columns),
            target=data.target,
            task_name=task.name,
            task_settings={name: value for name, value in vars(task).items() if name != "classes"},
            method=results.method,
            predicts=results.verdict.predicts,
            classes=list(task.classes),
            features=[replace(data.describe(name), name=str(name)) for name in X.names],
            levels={str(name): known for name, known in (X.levels | data.confounds.levels).items()},
            confounds=[str(name) for name in data.confounds.names],
            site=site.column if site else None,
            sites=sites,
            margin=task.prediction_margin(held_out.observed, held_out.outputs, held_out.n_rows),
            holds_training_rows=reveals_participants(predictor, inputs),
            threshold=decision_threshold(y, results.design.balance)
            if task.n_classes == 2
            else None,
            class_labels=data.class_labels,
            outcome=data.outcome,
            change=data.change,
            gap_trend=gap_trend(held_out) if task.is_additive else None,
            contrast_reference=next((one.reference for one in results.contrasts), None),
            reference=SiteReference.fit(
                inputs._replace(X=predictor.preprocessing.harmonised(inputs)),
                task.as_covariates(y),
                scanned_columns(data)[columns],
            ),
        )

    @property
    def task(self) -> Task:
        return TASKS[self.task_name](tuple(self.classes), **self.task_settings)

    @property
    def coefficients(self) -> pd.DataFrame | None:
        """The content of coefficients.tsv, if the model is linear."""
        names = [*(feature.name for feature in self.features), *self.confounds]
        terms = [
            (name, level, self.training.units.get(name))
            for name in names
            for level in self.levels.get(name) or (None,)
        ]
        table = pd.DataFrame(
            [("(intercept)", None, None), *terms], columns=["term", "level", "unit"]
        )
        return coefficient_table(self.predictor, table, self.classes, self.sites)

    def predict(
        self, X: Any, confounds: Any = None, site: Any = None, *, adapt_on: Any = None
    ) -> pd.DataFrame:
        """Predict new rows: values with their 95% interval, or classes with probabilities.

        Inputs in other units, codes or scale than in training raise `DataError`.

        Parameters
        ----------
        X : DataFrame or array
            The model's features, by name. Other columns may be present.
        confounds : DataFrame, Series or array, optional
            Needed if training had confounds.
        site : Series or array, optional
            Needed if training harmonised sites. A site that it lacked is left as it is.
        adapt_on : Series or array, optional
            The known outcomes of the rows that estimate each site's effect; missing elsewhere.

        Returns
        -------
        DataFrame
            With the index of X: `predicted`, and `lower` and `upper` or the probabilities.
        """
        y = None if adapt_on is None else self.encode(aligned_column(adapt_on, X, "adapt_on"))
        predictions, *_, cautions = self.apply(X, confounds, site, y)
        for caution in cautions:
            warnings.warn(caution, stacklevel=2)
        return self.prediction_table(predictions).set_axis(as_frame(X).index)

    def apply(self, X: Any, confounds: Any, site: Any, adapt_on: Floats | None) -> Application:
        """Check and predict new rows. `adapt_on` is as `encode` returns it."""
        tables = (
            self._table(X, [feature.name for feature in self.features], "features"),
            self._table(aligned_confounds(confounds, X), self.confounds, "confounds"),
        )
        if site is None and self.site is not None and adapt_on is None:
            raise DataError(f"The model was harmonised by '{self.site}': give each row's site.")
        labels = np.full(len(tables[0].values), "n/a", dtype=object)
        if site is not None:
            labels = as_text(aligned_column(site, X, "site")).fillna("n/a").to_numpy(object)
        columns = numeric_columns(tables[1]) | numeric_columns(tables[0])
        self.training.refuse_other_units(columns, None if site is None else labels)

        codes = pd.Index(self.sites, dtype=object).get_indexer(labels)
        inputs = Inputs(tables[0].values, tables[1].values, codes)
        # `columns` are views of the inputs, so the checks below see the adapted values.
        adapted = [] if adapt_on is None else self._adapt(inputs, labels, adapt_on)
        self.training.refuse_other_levels(columns)
        outliers = self.training.outliers(columns)
        outside = np.any([np.zeros(len(labels), dtype=bool), *outliers.values()], axis=0)

        cautions = []
        if new := sorted(set(labels) - {*self.sites, *adapted}):
            if adapt_on is not None:
                cautions.append(
                    f"Sites with under {MIN_ADAPT_ROWS} scans to adapt on are not harmonised: "
                    f"{', '.join(new)}."
                )
            elif self.site is not None:
                cautions.append(
                    f"Sites that the model has not met are not harmonised: {', '.join(new)}."
                )
        if outliers:
            cautions.append(
                f"The predictions for {counted(outside.sum(), 'scan')} rest on values far outside "
                f"the training range, of {quoted(list(outliers))}."
            )
        predictions = self.predictor.predict(inputs)
        return Application(predictions, outside, self._in_training(X, inputs), cautions)

    def prediction_table(self, predictions: Predictions) -> pd.DataFrame:
        table = self.task.prediction_table(*predictions)
        if self.margin is not None:
            table["lower"] = table["predicted"] - self.margin
            table["upper"] = table["predicted"] + self.margin
        return table

    def encode(self, outcomes: pd.Series) -> Floats:
        """Return values or class codes; NaN where unknown, or of a class that training lacked."""
        if self.classes:
            codes = pd.Index(as_text(self.classes)).get_indexer(as_text(outcomes))
            return np.where(codes < 0, np.nan, codes)
        y = outcomes.to_numpy(float, na_value=np.nan)
        if self.training.outcome and (fault := self.training.outcome.other_scale(y)):
            raise DataError(f"The outcome '{self.target}' {fault}. Convert it to match.")
        return y

    def save(self, folder: Path | str) -> None:
        """Write the model, for `load` and for ``--apply``.

        Parameters
        ----------
        folder : str or Path
            Gets model.json, pipeline.skops and, for a linear model, coefficients.tsv.
        """
        write_model(Path(folder), vars(self))
        if (table := self.coefficients) is not None:
            files.write_tsv(Path(folder) / "coefficients.tsv", table)
        else:
            (Path(folder) / "coefficients.tsv").unlink(missing_ok=True)

    @classmethod
    def load(cls, folder: Path | str) -> Self:
        """Open a model that this or an earlier release saved. No code in the files is run.

        Parameters
        ----------
        folder : str or Path
            Such as group/NAME/TARGET/METHOD/model. Your own estimator must be one skops trusts.

        Returns
        -------
        TrainedModel
        """
        return read_model(Path(folder), cls)

    def _table(self, table: Any, names: list[str], what: str) -> EncodedTable:
        frame = as_frame(table).rename(columns=str)
        if absent := [name for name in names if name not in frame]:
            raise DataError(f"The model needs these {what}: {', '.join(absent)}.")
        refuse_other_categories(frame[names], self.levels)
        return encode_table(frame[names], self.levels)

    def _in_training(self, X: Any, inputs: Inputs) -> Bools | None:
        frame, prints = as_frame(X).rename(columns=str), self.training.fingerprints
        if prints is not None and set(prints.columns) <= set(frame):
            return prints.match(encode_table(frame[prints.columns], {}).values)
        # Without fingerprints, the whole cohort still shows by its means, unless those are all 0.
        steps = self.predictor.preprocessing
        offset = np.abs(steps.apply(inputs).mean(axis=0) - steps.scaling.level)
        is_telling = (np.abs(steps.scaling.mean) * steps.scaling.gain > 1e-6).any()
        return np.ones(len(frame), dtype=bool) if is_telling and (offset < 1e-9).all() else None

    def _adapt(self, inputs: Inputs, sites: np.ndarray, y: Floats) -> list[str]:
        """Remove, in place, the effect of each site with enough outcomes. Return those sites."""
        if self.reference is None:
            raise UsageError("This model is from bidsfibe 0.2.0, and cannot adapt. Train it again.")
        known = ~np.isnan(y)
        counts = pd.Series(sites[known]).value_counts()
        adapted = counts.index[counts >= MIN_ADAPT_ROWS].tolist()
        if not adapted:
            raise DataError(
                f"--adapt-on needs at least {MIN_ADAPT_ROWS} scans of one site with a known "
                f"'{self.target}', and has {max(counts, default=0)}."
            )
        assert inputs.site is not None
        for site in adapted:
            here = sites == site
            rows = np.flatnonzero(known & here)
            outcomes = self.task.as_covariates(y[rows].astype(int) if self.classes else y[rows])
            controls = Inputs(inputs.X[rows], inputs.confounds[rows], None)
            inputs.X[here] -= self.reference.shift(controls, outcomes)
            inputs.site[here] = -1
        return adapted


def _with_known_sites(predictor: Predictor, data: AnalysisData) -> tuple[Predictor, list[str]]:
    """Forget the sites that were too small to harmonise, so that they count as new ones."""
    steps = predictor.preprocessing
    if steps.combat is None or data.site is None:
        return predictor, []
    known = np.flatnonzero(np.bincount(data.site.codes) >= MIN_SITE_ROWS)
    steps = replace(steps, combat=steps.combat.only_sites(known))
    return replace(predictor, preprocessing=steps), [data.site.names[at] for at in known]
