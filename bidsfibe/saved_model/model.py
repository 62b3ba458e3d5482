"""A fitted pipeline that can be saved, and applied to another cohort without running its code."""

import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bidsfibe import files
from bidsfibe.arrays import Bools, Floats, Ints
from bidsfibe.data.assemble import assemble, is_clinical
from bidsfibe.data.change import ChangeDesign, given_confounds
from bidsfibe.data.data import AnalysisData
from bidsfibe.data.encoding import (
    Levels,
    aligned,
    aligned_column,
    aligned_confounds,
    as_frame,
)
from bidsfibe.errors import DataError, UsageError
from bidsfibe.evaluation.pipeline import Predictor
from bidsfibe.evaluation.preprocessing.sites import MIN_ADAPT_ROWS, SiteReference, own_intercepts
from bidsfibe.evaluation.preprocessing.steps import Inputs
from bidsfibe.evaluation.run import Finding
from bidsfibe.evaluation.summaries.brain_age import fit_gap_trend
from bidsfibe.evaluation.summaries.target import MethodRun
from bidsfibe.features import Feature
from bidsfibe.notes import note
from bidsfibe.results.store import MethodResults, Results
from bidsfibe.saved_model.explanations import (
    CalibrationBin,
    Explanation,
    TrainingGroup,
    coefficient_table,
    contributions,
)
from bidsfibe.saved_model.files import read_model, write_model
from bidsfibe.saved_model.norms import Norms
from bidsfibe.saved_model.privacy import reveals_participants, without_small_sites
from bidsfibe.saved_model.recognition import forget_namesake_sites, numeric_table, training_scans
from bidsfibe.saved_model.training_cohort import (
    Omissions,
    TrainingCohort,
    cohort_shift,
    new_site_spread,
    numeric_columns,
    prediction_spread,
)
from bidsfibe.scoring.kernels.final_model import Predictions
from bidsfibe.settings import Question
from bidsfibe.study.sources import FrameColumns
from bidsfibe.tables.cells import fold
from bidsfibe.tasks.base import Estimate, GapTrend, Task
from bidsfibe.tasks.target import stored_task

_ROWS_TO_BE_BLANK = 10  # Fewer may all lack a value by chance.


class Application(NamedTuple):
    predictions: Predictions
    outside: Bools
    """The rows with an input far outside the training range."""
    in_training: Bools | None
    """The rows that the model was trained on; None if it cannot tell."""
    site: Ints
    """The model's site as which each row was predicted, or -1."""
    is_new_site: Bools
    """The rows whose site is neither known nor adapted to."""
    cautions: list[str]
    inputs: Inputs
    """As the model read them: adapted, and without what it omits."""
    rescaled: list[str]
    """The columns that look like those of training times a small factor."""
    z: Floats | None
    """By row and feature, NaN where there is no norm or no value. None without `norms`."""
    z_cautions: list[str]
    """For whom `z` could not allow for age, sex, head size or site."""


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
        The confounds that it needs, and the sites that it has met.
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
    """The levels of `site` that have effects of their own."""
    margin: float | None
    """Half the width of the 95% prediction interval."""
    holds_training_rows: bool
    predicts: bool
    """The verdict on the pipeline that made it."""
    threshold: float | None = None
    """The probability above which a row is positive, before its site's intercept is added."""
    class_labels: dict[str, str] = field(default_factory=dict)
    column_labels: dict[str, str] = field(default_factory=dict)
    reference: SiteReference | None = None
    outcome: str = ""
    """With `change`, what is predicted, in words."""
    change: ChangeDesign | None = None
    gap_trend: GapTrend | None = None
    contrast_reference: str | None = None
    task_settings: dict[str, Any] = field(default_factory=dict)
    """For a time to event: the column of events, its value for the event, and the horizon."""
    site_sizes: list[int] = field(default_factory=list)
    new_site_spread: float = 0.0
    """Half the width of a 95% interval for a new site's mean error."""
    scores: dict[str, Estimate] = field(default_factory=dict)
    """Its method's held-out scores, in the study that made it."""
    prediction_spread: float = 0.0
    """Against which the cost of doing without a feature is measured."""
    norms: Norms | None = None
    """None in older models, and without brain measures or 20 controls."""
    groups: list[TrainingGroup] = field(default_factory=list)
    calibration: list[CalibrationBin] = field(default_factory=list)
    """With `groups`, what one person's prediction is compared with."""

    @classmethod
    def of(cls, data: AnalysisData, results: MethodResults, run: MethodRun) -> Self:
        (predictor, columns, _), rows, task = run.fitted, np.arange(len(data.y)), data.task
        X, inputs = data.X.take(np.unique(data.X.owners[columns])), Inputs.of(data, rows, columns)
        site, held_out = data.site, run.trial.scored.held_out
        stored, sites = without_small_sites(predictor, data)
        features = [replace(data.describe(name), name=str(name)) for name in X.names]
        return cls(
            predictor=stored,
            training=TrainingCohort.of(data, columns),
            target=data.target,
            task_name=task.name,
            task_settings=task.settings,
            method=results.method,
            predicts=results.verdict.predicts,
            classes=[*task.classes],
            features=features,
            norms=Norms.fit(data, features),
            levels={str(name): known for name, known in (X.levels | data.confounds.levels).items()},
            confounds=[str(name) for name in data.confounds.names],
            site=site.column if site else None,
            sites=list(sites),
            site_sizes=list(sites.values()),
            new_site_spread=new_site_spread(predictor, inputs, task.measured_values(data.y)),
            scores={
                name: Estimate(value, results.intervals.get(name))
                for name, value in results.performance.items()
            },
            prediction_spread=prediction_spread(predictor, inputs),
            groups=TrainingGroup.all_of(held_out),
            calibration=CalibrationBin.all_of(results.calibration, held_out.n_rows),
            margin=task.prediction_margin(held_out),
            holds_training_rows=reveals_participants(predictor, inputs),
            threshold=predictor.model.threshold,
            class_labels=data.class_labels,
            column_labels=data.column_labels,
            outcome=data.outcome,
            change=data.change,
            gap_trend=fit_gap_trend(data, held_out, by_site=data.harmonize and data.adapt is None),
            contrast_reference=next((one.reference for one in results.contrasts), None),
            reference=SiteReference.fit(data, rows, columns),
        )

    @property
    def task(self) -> Task:
        return stored_task(self.task_name, classes=self.classes, settings=self.task_settings)

    @property
    def identifying_columns(self) -> list[str]:
        prints, sketch = self.training.fingerprints, self.training.sketch
        names = [*(prints.columns if prints else ()), *(sketch.columns if sketch else ())]
        return list(dict.fromkeys(names))

    def question(self, asked: Question) -> Question:
        """Add the model's own columns to what is asked of a new cohort."""
        others = [name for name in asked.confounds if fold(name) not in map(fold, self.confounds)]
        clinical = (one.name for one in self.features if is_clinical(one, self.levels))
        return replace(
            asked,
            keep=(),
            clinical=tuple(clinical),
            confounds=(*given_confounds(self.confounds), *others),
            site=self.site if asked.site is None else asked.site,
            change_of=self.change.change_of if self.change else asked.change_of,
        )

    @property
    def coefficients(self) -> pd.DataFrame | None:
        """The content of coefficients.tsv, if the model is linear."""
        names = [*(feature.name for feature in self.features), *self.confounds]
        return coefficient_table(
            self.predictor, names, self.training.units, self.levels, self.sites, self.classes
        )

    def predict(
        self, X: Any, confounds: Any = None, site: Any = None, *, adapt_on: Any = None
    ) -> pd.DataFrame:
        """Predict new rows: values with their 95% interval, or classes with probabilities.

        Inputs in other units, codes or scale than in training raise `DataError`.

        Parameters
        ----------
        X : DataFrame, array or Series
            The model's features, by name. Other columns may be present. A Series is one person,
            and may hold the confounds too.
        confounds : DataFrame, Series or array, optional
            Needed if training had confounds.
        site : Series or array, optional
            A site that training lacked, or whose measures do not fit its name, counts as new.
        adapt_on : Series or array, optional
            The known outcomes of the rows that estimate each site's effect; missing elsewhere.
            For a time to event: the times, with the events as a second column or in X.

        Returns
        -------
        DataFrame
            With the index of X: `predicted`, and `lower` and `upper` or the probabilities.
            A row that lacks a confound, its site or all features has no prediction.
        """
        index, data, applied = self._apply_to_table(X, confounds, site, adapt_on)
        predicted = self.prediction_table(applied).set_axis(data.ids)
        return predicted.reindex(range(len(index))).set_axis(index)

    def explain(
        self, X: Any, confounds: Any = None, site: Any = None, *, adapt_on: Any = None
    ) -> pd.DataFrame:
        """Say what drove each row's prediction, and how unusual each of its measures is.

        Parameters
        ----------
        X, confounds, site, adapt_on
            As for `predict`.

        Returns
        -------
        DataFrame
            As explanations.tsv, with the index of X: `feature`, `value`, `z` and `contribution`.
            A row's contributions sum to its prediction, or log odds, less one constant.
        """
        index, data, applied = self._apply_to_table(X, confounds, site, adapt_on)
        for caution in self.z_cautions(applied):
            warnings.warn(caution, stacklevel=2)
        return self.explanation(data, applied).table(index[data.ids])

    def z_cautions(self, applied: Application) -> list[str]:
        return applied.z_cautions if self.norms else [note("no_norms")]

    def explanation(self, data: AnalysisData, applied: Application) -> Explanation:
        names = [feature.name for feature in self.features]
        table, made = data.X.named(names), applied.predictions
        starts = np.searchsorted(table.owners, np.arange(len(names)))
        values = pd.DataFrame(table.values[:, starts], columns=names)
        for name in self.levels.keys() & names:
            marks = table.values[:, table.owners == names.index(name)] == 1
            level = pd.Series(np.array(self.levels[name], dtype=object)[marks.argmax(axis=1)])
            values[name] = level.where(marks.any(axis=1))
        shares, site = contributions(self.predictor, applied.inputs, made)
        return Explanation(
            values,
            np.full(values.shape, np.nan) if applied.z is None else applied.z,
            np.add.reduceat(shares, starts, axis=1),
            site,
            np.array(self.classes, dtype=object)[made.predicted] if len(self.classes) > 2 else None,
        )

    def _apply_to_table(
        self, X: Any, confounds: Any, site: Any, adapt_on: Any
    ) -> tuple[pd.Index, AnalysisData, Application]:
        """Return the index of X too. The ids of the data are positions in it."""
        if isinstance(X, pd.Series) and X.index.map(str).isin(self.input_names).any():
            X = _one_row(X, X.name)
            if isinstance(confounds, dict | pd.Series):
                is_row = pd.Series(confounds).index.isin(self.confounds).any()
                confounds = _one_row(confounds, X.index[0]) if is_row else confounds
            site = [site] if np.isscalar(site) else site
        table = as_frame(X)
        if self.change and self.change.change_of != "outcome" and table.index.nlevels > 1:
            raise DataError(
                "The model predicts from the change between two scans. Give one row of changes for "
                "each participant, or use --apply with --change FROM TO."
            )
        table = table.loc[
            :, ~table.columns.duplicated() | table.columns.isin([one.name for one in self.features])
        ]
        known = (
            table.filter(self.confounds) if confounds is None else aligned_confounds(confounds, X)
        )
        if absent := [name for name in given_confounds(self.confounds) if name not in known]:
            raise DataError(f"The model needs these confounds: {', '.join(absent)}.")
        given = {"--confounds": [known[name] for name in given_confounds(self.confounds)]}
        question, target = self.question(Question()), None
        if site is not None:
            given["--site"] = [aligned_column(site, X, "site").rename("site")]
            question = replace(question, site="site")
        if adapt_on is not None:
            target, given = self.target, given | self._adapting_columns(adapt_on, X)
            question = replace(question, adapt_on=("adapt_on == True",))

        numbered = {key: [one.reset_index(drop=True) for one in own] for key, own in given.items()}
        source = FrameColumns(table.rename(columns=str).reset_index(drop=True), question, numbered)
        data = assemble(source, target, question, like=self)
        applied = self.apply(data)
        cautions = applied.cautions
        if len(data.left_out):
            cautions.append(
                note("not_predicted", n=len(data.left_out), reasons=data.left_out.unique())
            )
        for caution in cautions:
            warnings.warn(caution, stacklevel=3)
        return table.index, replace(data, ids=pd.Index(source.ids.get_indexer(data.ids))), applied

    def apply(self, data: AnalysisData, folder: Path | None = None) -> Application:
        """Check and predict a cohort that is assembled like the model, which lies in `folder`."""
        names = [feature.name for feature in self.features]
        tables = (data.X.named(names), data.confounds.named(self.confounds))
        labels = np.full(len(data.y), "n/a", dtype=object)
        if data.site:
            labels = np.array(data.site.names, dtype=object)[data.site.codes]
        codes = pd.Index(self.sites, dtype=object).get_indexer(labels)
        inputs = Inputs(tables[0].values, tables[1].values, codes)
        # These are views of the inputs, so each check sees what was omitted or adapted before it.
        columns = numeric_columns(tables[1]) | numeric_columns(tables[0])
        omitted = self._omissions(data, inputs)
        omitted.omit_or_refuse(
            self.training.other_stated_units(data, self.target),
            "Convert the values, and change their stated units to match.",
        )
        omitted.omit_or_refuse(
            self.training.other_units(columns, labels if data.site else None),
            "Convert or recode these columns to match.",
        )
        self.training.refuse_other_outcome(data, self.target)

        steps = self.predictor.preprocessing
        cautions = forget_namesake_sites(steps, inputs, self.sites, self.site_sizes)
        measured = pd.DataFrame(
            {name: columns.get(name, np.nan) for name in names}, pd.RangeIndex(len(labels))
        )
        adapted = [] if data.adapt is None else self._adapt(inputs, labels, data)
        omitted.omit_or_refuse(
            self.training.other_levels(columns),
            "Check their units and the software that measured them. If the scanner is the cause, "
            "estimate its effect from some controls with --adapt-on.",
        )
        if omitted.faults:
            cautions.append(note("did_without", faults=omitted.described(), cost=omitted.cost()))
        if rescaled := self.training.rescaled(columns):
            cautions.append(note("rescaled_inputs", columns=rescaled))
        if (shift := cohort_shift(steps, inputs)) > 1:
            cautions.append(note("shifted_inputs", shift=shift))
        outliers = self.training.outliers(columns)
        outside = np.any([np.zeros(len(labels), dtype=bool), *outliers.values()], axis=0)

        if new := sorted(set(labels) - {*self.sites, *adapted}):
            if data.adapt is not None:
                cautions.append(note("unadapted_sites", least=MIN_ADAPT_ROWS, sites=new))
            elif self.sites and data.site is None:
                cautions.append(note("no_site", column=self.site))
            elif self.sites:
                cautions.append(note("unmet_sites", sites=new))
        if outliers:
            cautions.append(note("far_outside", n=outside.sum(), columns=list(outliers)))
        X = numeric_table(data).drop(columns=list(omitted.faults))
        prints = self.training.fingerprints
        in_training = training_scans(X, data.target, prints, steps, inputs, folder)
        made = self.predictor.predict(inputs)
        if adapted and self.site_sizes and self.task.measured_values(data.y) is not None:
            rows = np.flatnonzero(data.adapt & ~np.isnan(data.y))
            made = made.plus(own_intercepts((data.y - made.predicted)[rows], labels[rows], labels))
        is_new_site = (codes < 0) & ~np.isin(labels, adapted)
        measured[list(omitted.faults)] = np.nan
        z = self.norms.score(data, measured, codes >= 0) if self.norms else (None, [])
        return Application(
            made, outside, in_training, codes, is_new_site, cautions, inputs, rescaled, *z
        )

    def prediction_table(self, applied: Application) -> pd.DataFrame:
        outputs, predicted, threshold = applied.predictions
        table = self.task.prediction_table(outputs, predicted)
        if threshold is not None:
            table["threshold"] = threshold
        if self.margin is not None:
            margin = np.hypot(self.margin, self.new_site_spread * applied.is_new_site)
            table["lower"] = table["predicted"] - margin
            table["upper"] = table["predicted"] + margin
        return table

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

    @property
    def input_names(self) -> list[str]:
        """Name each column of the encoded features, and then of the confounds."""
        names = [*(feature.name for feature in self.features), *self.confounds]
        return [name for name in names for _ in self.levels.get(name) or (None,)]

    def _omissions(self, data: AnalysisData, inputs: Inputs) -> Omissions:
        """Begin with the measures that the cohort lacks, or leaves blank in most rows."""
        position = {name: at for at, name in enumerate(self.input_names[: inputs.X.shape[1]])}
        measures = {
            one.name: position[one.name]
            for one in self.features
            if not is_clinical(one, self.levels)
        }
        is_telling = self.prediction_spread and len(inputs.X) >= _ROWS_TO_BE_BLANK
        is_blank = np.isnan(inputs.X).mean(axis=0) > 0.5
        blank = [name for name, at in measures.items() if is_telling and is_blank[at]]
        absent = [name for name in measures if name not in data.features]
        omitted = Omissions(self.predictor, inputs, measures, self.prediction_spread)
        omitted.omit_or_refuse(
            dict.fromkeys(blank, "has no value in most scans")
            | dict.fromkeys(absent, "is missing"),
            "Give it the same derivatives, tables and --atlas as the study that made the model.",
        )
        return omitted

    def _adapting_columns(self, adapt_on: Any, X: Any) -> dict[str, list[pd.Series]]:
        """Name the outcome's columns as training did. Any that are not given must be in X."""
        known = aligned(adapt_on, X, "adapt_on").infer_objects()
        names = self.task.columns(self.target).items()
        given = {
            option: [column.rename(name)]
            for (option, name), (_, column) in zip(names, known.items(), strict=False)
        }
        return given | {"--adapt-on": [known.iloc[:, 0].notna().rename("adapt_on")]}

    def _adapt(self, inputs: Inputs, sites: np.ndarray, data: AnalysisData) -> list[str]:
        """Remove, in place, the effect of each site with enough outcomes. Return those sites."""
        if self.reference is None:
            raise UsageError("This model is from bidsfibe 0.2.0, and cannot adapt. Train it again.")
        assert data.adapt is not None
        known = data.adapt & ~np.isnan(data.y)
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
            outcomes = self.task.as_covariates(self.task.as_known(data.y[rows]))
            controls = Inputs(inputs.X[rows], inputs.confounds[rows], None)
            inputs.X[here] -= self.reference.shift(controls, outcomes)
            inputs.site[here] = -1
        return adapted


def _one_row(values: Any, name: Any) -> pd.DataFrame:
    return pd.Series(values).to_frame(0 if name is None else name).T.infer_objects()


def with_models(finding: Finding) -> tuple[Results, list[TrainedModel]]:
    """Return each method's model, and results that say which models reveal participants."""
    results, data = finding.results, finding.run.cv.load()
    pairs = zip(results.methods, finding.run.methods, strict=True)
    models = [TrainedModel.of(data, saved, run) for saved, run in pairs]
    methods = [
        replace(saved, holds_training_rows=model.holds_training_rows)
        for saved, model in zip(results.methods, models, strict=True)
    ]
    return replace(results, methods=methods), models
