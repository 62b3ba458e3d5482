"""Centre within sites, remove confounds, impute and scale: all fitted on training rows."""

import weakref
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np

from bidsfibe.arrays import Bools, Floats, Ints
from bidsfibe.data.data import AnalysisData, Role
from bidsfibe.evaluation.preprocessing.least_squares import least_squares, with_intercept
from bidsfibe.evaluation.preprocessing.site_effects import SiteEffects
from bidsfibe.parallel.cache import ArrayCache
from bidsfibe.selection.scaling import Scaling, observed_mean
from bidsfibe.selection.training import Training


class Inputs(NamedTuple):
    """All that a prediction may use. The target is not among it."""

    X: Floats
    confounds: Floats
    site: Ints | None

    @classmethod
    def of(cls, data: AnalysisData, rows: Ints, columns: Ints | None = None) -> Self:
        X = data.X.values[rows] if columns is None else data.X.values[np.ix_(rows, columns)]
        site = None if data.site is None else data.site.codes[rows]
        return cls(X, data.confounds.values[rows], site)


@dataclass(frozen=True, eq=False)
class Preprocessing:
    confound_scaling: Scaling
    sites: SiteEffects | None
    confound_slopes: Floats
    scaling: Scaling

    def apply(self, inputs: Inputs) -> Floats:
        confounds = self.confound_scaling.apply(inputs.confounds)
        X = _harmonised(self.sites, inputs, confounds)
        return self.scaling.apply(_without(X, confounds, self.confound_slopes))

    def harmonised(self, inputs: Inputs) -> Floats:
        return _harmonised(self.sites, inputs, self.confound_scaling.apply(inputs.confounds))

    def only_columns(self, columns: Ints) -> Self:
        def cut(step: Any) -> Any:
            arrays = {field.name: getattr(step, field.name) for field in fields(step)}
            return replace(step, **{name: array[..., columns] for name, array in arrays.items()})

        return replace(
            self,
            sites=self.sites and cut(self.sites),
            confound_slopes=self.confound_slopes[:, columns],
            scaling=cut(self.scaling),
        )


class Prepared(NamedTuple):
    preprocessing: Preprocessing
    training: Training


_fitted: ArrayCache[tuple[Preprocessing, Floats]] = ArrayCache(2**27)


def prepare(data: AnalysisData, rows: Ints, standardize: bool) -> Prepared:
    """Fit the preprocessing to `rows`, and hand those rows over for selection."""
    # It never reads the target, so all jobs and shuffles with these training rows share one fit.
    site = data.harmonize and data.site and data.site.codes.tobytes()
    key = (weakref.ref(data.table), data.roles.tobytes(), site, rows.tobytes(), standardize)
    preprocessing, X = _fitted.get(key, lambda: _fit(data, rows, standardize))
    y = data.y[rows]
    if data.harmonize and data.site is not None:
        y = data.task.within_sites(y, data.site.codes[rows])
    training = Training(
        X=X,
        owners=data.X.owners,
        y=y,
        task=data.task,
        groups=None if data.groups is None else data.groups[rows],
        keep=data.keep,
    )
    return Prepared(preprocessing, training.with_standard_target() if standardize else training)


def evict_cached_fits() -> None:
    """Forget a large training set, before a job that makes a copy of its own."""
    _fitted.shrink()


def scanned_columns(data: AnalysisData) -> Bools:
    """Mark the columns of the candidates that a scanner can have shifted."""
    return (data.candidates_in(Role.IMAGING) & ~data.X.categorical)[data.X.owners]


def _fit(data: AnalysisData, rows: Ints, standardize: bool) -> tuple[Preprocessing, Floats]:
    inputs, owners = Inputs.of(data, rows), data.X.owners
    confound_scaling = Scaling.fit(inputs.confounds)
    confounds = confound_scaling.apply(inputs.confounds)
    sites = None
    if data.harmonize and data.site is not None and inputs.site is not None:
        scanned = scanned_columns(data)
        sites = SiteEffects.fit(inputs.X, inputs.site, len(data.site.names), confounds, scanned)
    X = _harmonised(sites, inputs, confounds)

    # What is constant within sites, or given the confounds, is left as rounding error.
    size = observed_mean(np.abs(inputs.X)) if sites or confounds.size else None
    slopes = np.zeros((0, X.shape[1]))
    if confounds.size:
        adjusted = ~data.candidates_in(Role.KEPT)[owners]
        slopes = least_squares(with_intercept(confounds), X)[1:] * adjusted
    # Impute after removing confounds; otherwise imputed cells would encode them.
    X = _without(X, confounds, slopes)
    scaling = Scaling.fit(X, standardize, size)
    return Preprocessing(confound_scaling, sites, slopes, scaling), scaling.apply(X, in_place=True)


def _harmonised(sites: SiteEffects | None, inputs: Inputs, confounds: Floats) -> Floats:
    if sites is None or inputs.site is None:
        return inputs.X
    return sites.apply(inputs.X, inputs.site, confounds)


def _without(X: Floats, confounds: Floats, slopes: Floats) -> Floats:
    return X - confounds @ slopes if len(slopes) else X
