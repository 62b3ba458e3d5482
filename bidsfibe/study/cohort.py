"""A new cohort, laid out as a saved model expects it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from bidsfibe.arrays import Bools, Ints
from bidsfibe.atlases.columns import in_current_names
from bidsfibe.data import rows
from bidsfibe.data.repeat_scans import join_repeat_scans
from bidsfibe.errors import DataError, UsageError
from bidsfibe.features import NOT_APPLICABLE, Feature
from bidsfibe.phrases import quoted
from bidsfibe.results.records import ChangeDesign
from bidsfibe.settings import Settings
from bidsfibe.study.build import CLINICAL
from bidsfibe.study.cohort_change import follow
from bidsfibe.study.columns.variable import Variable
from bidsfibe.study.conditions import conditions_met, rows_meeting
from bidsfibe.study.joining.measures import COVARIATE, identity
from bidsfibe.study.predictors import (
    as_labels,
    as_table,
    demographics,
    read_predictors,
    row_ids,
    without_features,
)
from bidsfibe.study.review import stop_on_doubts
from bidsfibe.study.study import Study
from bidsfibe.study.targets import outcome
from bidsfibe.tables.cells import category_key
from bidsfibe.tasks.base import Regression, Task
from bidsfibe.tasks.survival import Survival, encode_follow_up


@dataclass(frozen=True)
class ModelColumns:
    """What a model asks of a cohort."""

    features: list[Feature]
    confounds: list[str]
    site: str | None
    target: str
    task: Task
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The model's names for the categories of each column, the site and the target included."""
    units: Mapping[str, str] = field(default_factory=dict)
    optional: Sequence[str] = ()
    """Further measures to pass on, if the cohort has them."""
    change: ChangeDesign | None = None


@dataclass(frozen=True, eq=False)
class Cohort:
    """All tables but `left_out` share the rows' ids as their index, and have the model's names."""

    X: pd.DataFrame
    confounds: pd.DataFrame
    site: pd.Series | None
    units: Ints
    """A code for each row's participant or family."""
    y: pd.Series | None
    """None if no table has the target, and missing where it is unknown."""
    adapt: Bools | None
    contrast: pd.Series | None
    demographics: pd.DataFrame
    left_out: pd.Series

    @property
    def ids(self) -> pd.DataFrame:
        return self.X.index.to_frame()


def new_cohort(study: Study, settings: Settings, model: ModelColumns) -> Cohort:
    _refuse_other_designs(settings, model)
    ids, site = row_ids(study), _site(study, settings.site or model.site, model)
    X, others, y, is_first = _inputs(study, settings, model)
    family = study.require(settings.groups, "--groups") if settings.groups else study.family
    groups, confounds = as_labels(family, ids), others[model.confounds]

    gaps = rows.unmet(conditions_met(study, settings.where, "--where"))
    gaps |= rows.missing_values(confounds, site, groups)
    if measures := [one.name for one in model.features if one.name in X]:
        gaps["no value for any feature of the model"] = X[measures].isna().all(axis=1).to_numpy()
    kept, left_out = _leave_out(study, gaps, is_first)
    adapt = rows_meeting(study, settings.adapt_on, "--adapt-on")
    contrast = study.require(settings.contrast, "--contrast") if settings.contrast else None
    return Cohort(
        X=pd.concat([X, others.drop(columns=list(X), errors="ignore")], axis=1).iloc[kept],
        confounds=confounds.iloc[kept],
        site=None if site is None else site.iloc[kept],
        units=_related(study, kept, groups, site),
        y=None if y is None or y.iloc[kept].isna().all() else y.iloc[kept],
        adapt=None if adapt is None else adapt.iloc[kept].to_numpy(),
        contrast=contrast.as_predictor().iloc[kept] if contrast else None,
        demographics=demographics(study, ids).iloc[kept],
        left_out=left_out,
    )


def _inputs(
    study: Study, settings: Settings, model: ModelColumns
) -> tuple[pd.DataFrame, pd.DataFrame, pd.Series | None, Bools]:
    """Return each scan's measures, other inputs and outcome, and which scans to predict from."""
    earlier = model.change.earlier if model.change else None
    features = [one for one in model.features if one.name != earlier]
    columns = _columns(study, [one for one in features if one.source != CLINICAL])
    clinical = [one.name for one in features if one.source == CLINICAL]
    needed = [name for name in (*clinical, *model.confounds) if name != earlier]
    _require_columns(study, needed)
    target, ids = (*settings.target, model.target)[0], row_ids(study)
    measures = {name: study.measures.features[at] for name, at in columns.items()}
    stop_on_doubts(study, settings, [*(one.name for one in measures.values()), *needed, target])

    columns = {name: at for name in model.optional for at in study.columns_of(name)} | columns
    X = pd.DataFrame(study.measures.values[:, list(columns.values())], ids, list(columns))
    read = {name: read_predictors(study, [name], "--apply")[0] for name in needed}
    if model.change:
        followed = follow(study, settings, model.change, X, target)
        (X, is_first, observed, _), y = followed, followed.outcomes(model.change, model.task)
    else:
        is_first, observed = np.ones(len(ids), dtype=bool), study.find(target)
        y = _outcomes(study, settings, model, observed)
    if earlier and (earlier in model.confounds or len(features) < len(model.features)):
        if observed is None:
            raise DataError(f"The model needs the earlier '{target}', which no table has.")
        read[earlier] = observed
    stated = {name: one.unit for name, one in (measures | read).items()}
    _refuse_other_units(stated | {model.target: observed.unit if observed else None}, model.units)
    others = as_table([_as_trained(one, name, model.levels) for name, one in read.items()], ids)
    return X, others, y, is_first


def _require_columns(study: Study, names: list[str]) -> None:
    if absent := [name for name in names if study.read(name) is None]:
        raise DataError(f"The model needs the columns {quoted(absent, 20)}, which no table has.")


def _refuse_other_designs(settings: Settings, model: ModelColumns) -> None:
    if settings.train_on:
        raise UsageError("--apply trains nothing. To choose who is predicted, use --where.")
    if settings.change and not model.change:
        raise UsageError("The model was trained without --change, so leave that option out.")
    if model.change and settings.change_of not in (Settings.change_of, model.change.change_of):
        raise UsageError(f"The model was trained with --change-of {model.change.change_of}.")


def _leave_out(study: Study, gaps: dict[str, Bools], wanted: Bools) -> tuple[Ints, pd.Series]:
    """Return the `wanted` rows without a gap, and the reason for each other one."""
    gaps = {reason: marks[wanted] for reason, marks in gaps.items()}
    kept, left_out = rows.leave_out(gaps, row_ids(study)[wanted])
    left_out = pd.concat([left_out, without_features(study)])
    if not kept.size:
        raise DataError(f"Nobody can be predicted: {'; '.join(left_out.unique())}.")
    return np.flatnonzero(wanted)[kept], left_out


def _site(study: Study, column: str | None, model: ModelColumns) -> pd.Series | None:
    if column is None:
        return None
    _require_columns(study, [column])
    site = _respelled(study.require(column, "--site"), model.site or column, model.levels)
    return as_labels(site, row_ids(study))


def _related(study: Study, kept: Ints, groups: pd.Series | None, site: pd.Series | None) -> Ints:
    """Number the sets of rows that share a participant, a family or a brain."""
    codes = rows.related_rows(row_ids(study)[kept], None if groups is None else groups.iloc[kept])
    imaging = np.flatnonzero([one.source != COVARIATE for one in study.measures.features])
    sites = None if site is None else pd.factorize(site.iloc[kept])[0]
    return join_repeat_scans(study.measures.values[np.ix_(kept, imaging)], codes, sites)


def _outcomes(
    study: Study, settings: Settings, model: ModelColumns, target: Variable | None
) -> pd.Series | None:
    y = None
    if target:
        y = outcome(_respelled(target, model.target, model.levels), model.task.name, row_ids(study))
        if isinstance(model.task, Regression) and y.dtype == "category":
            raise UsageError(f"The model predicts numbers, but '{target.name}' holds text here.")
    return _follow_up(study, settings, model.task, y) if isinstance(model.task, Survival) else y


def _follow_up(
    study: Study, settings: Settings, task: Survival, time: pd.Series | None
) -> pd.Series | None:
    """Return signed times, if the cohort has been followed up."""
    if settings.horizon not in (None, task.horizon):
        raise UsageError(
            f"The model predicts the event by {task.horizon:g}. Leave out --horizon, or train a "
            f"model with --horizon {settings.horizon:g}."
        )
    if time is None:
        return None
    event = as_labels(study.require(settings.event or task.event, "--event"), time.index)
    assert event is not None
    times = encode_follow_up(time, event, settings.positive_class or task.event_value)
    return pd.Series(times, time.index, name=time.name)


def _columns(study: Study, wanted: list[Feature]) -> dict[str, int]:
    """Find each feature by its name or by what it measures, whichever tool wrote it."""
    have = list(map(in_current_names, study.measures.features))
    by_meaning = {identity(feature): column for column, feature in enumerate(have)}
    columns, missing = {}, []
    for feature in map(in_current_names, wanted):
        named = [c for c in study.columns_of(feature.name) if not _differ(have[c], feature)]
        column = named[0] if named else by_meaning.get(identity(feature))
        if column is not None and have[column].name in study.measures.faults:
            raise DataError(study.measures.faults[have[column].name])
        if column is None or np.isnan(study.measures.values[:, column]).all():
            missing.append(feature.name)
        else:
            columns[feature.name] = column
    if missing:
        raise DataError(
            f"The new cohort lacks {len(missing)} of the model's features: {quoted(missing, 20)}. "
            "Give it the same derivatives, tables and --atlas as the study that made the model."
        )
    return columns


def _differ(one: Feature, other: Feature) -> bool:
    """Tell namesakes, such as a structure's volume and its intensity."""
    pairs = ((one.atlas, other.atlas), (one.measure, other.measure))
    known = NOT_APPLICABLE not in (one.measure, other.measure)
    return known and any(ours != theirs for ours, theirs in pairs)


def _refuse_other_units(stated: Mapping[str, str | None], trained: Mapping[str, str]) -> None:
    faults = [
        f"'{name}' is in {stated[name]}, not {unit}"
        for name, unit in trained.items()
        if stated.get(name) not in (None, NOT_APPLICABLE, unit)
    ]
    if faults:
        raise DataError(
            f"The new cohort has other units than the model: {'; '.join(faults[:20])}. Convert "
            "the values, and change their stated units to match."
        )


def _respelled(variable: Variable, name: str, levels: Mapping[str, Iterable[str]]) -> Variable:
    """Give a column the model's name, and its spellings of the categories."""
    spellings = list(levels.get(name, ()))
    known = {category_key(level): level for level in spellings}
    labels = variable.labels.map(
        lambda label: label if label in spellings else known.get(category_key(label), label),
        na_action="ignore",
    )
    return replace(variable, name=name, classes=pd.Categorical(labels))


def _as_trained(variable: Variable, name: str, levels: Mapping[str, Iterable[str]]) -> Variable:
    """Make a column the kind that the model knows, whatever this cohort's sidecar says."""
    if name not in levels and variable.numbers is not None:
        return replace(variable, name=name, categorical=False)
    respelled = _respelled(variable, name, levels)
    return replace(respelled, classes=respelled.labels.as_unordered(), categorical=True)
