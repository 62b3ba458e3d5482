"""Harmonise sites, remove confounds, impute and scale: all fitted on training rows."""

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np

from bidsfibe.arrays import Floats, Ints
from bidsfibe.evaluation.combat import Combat
from bidsfibe.evaluation.regression import least_squares, with_intercept
from bidsfibe.evaluation.sample import Sample
from bidsfibe.selection.scaling import Scaling, observed_mean
from bidsfibe.selection.training import Training


class Inputs(NamedTuple):
    """All that a prediction may use. The target is not among it."""

    X: Floats
    confounds: Floats
    site: Ints | None

    @classmethod
    def of(cls, sample: Sample, rows: Ints) -> Self:
        site = None if sample.site is None else sample.site[rows]
        return cls(sample.X.values[rows], sample.confounds.values[rows], site)


@dataclass(frozen=True, eq=False)
class Preprocessing:
    confound_scaling: Scaling
    combat: Combat | None
    confound_slopes: Floats
    scaling: Scaling

    def apply(self, inputs: Inputs) -> Floats:
        confounds = self.confound_scaling.apply(inputs.confounds)
        X = _harmonised(self.combat, inputs, confounds)
        return self.scaling.apply(_without(X, confounds, self.confound_slopes))

    def only_columns(self, columns: Ints) -> Self:
        def cut(step: Any) -> Any:
            arrays = {field.name: getattr(step, field.name) for field in fields(step)}
            return replace(step, **{name: array[..., columns] for name, array in arrays.items()})

        return replace(
            self,
            combat=self.combat and cut(self.combat),
            confound_slopes=self.confound_slopes[:, columns],
            scaling=cut(self.scaling),
        )


class Prepared(NamedTuple):
    preprocessing: Preprocessing
    training: Training


def prepare(sample: Sample, rows: Ints, standardize: bool) -> Prepared:
    """Fit the preprocessing to `rows`, and hand those rows over for selection."""
    inputs = Inputs.of(sample, rows)
    confound_scaling = Scaling.fit(inputs.confounds)
    confounds = confound_scaling.apply(inputs.confounds)
    combat = None
    if inputs.site is not None:
        n_sites = len(sample.site_names)
        combat = Combat.fit(inputs.X, inputs.site, n_sites, confounds, sample.imaging)
    X = _harmonised(combat, inputs, confounds)

    slopes, size = np.zeros((0, X.shape[1])), None
    if confounds.size:
        slopes = least_squares(with_intercept(confounds), X)[1:] * sample.adjusted
        size = observed_mean(np.abs(X))
    # Imputing last matters: a mean with the confounds' effect taken off would be the confounds.
    X = _without(X, confounds, slopes)
    scaling = Scaling.fit(X, standardize, size)

    training = Training(
        X=scaling.apply(X),
        owners=sample.X.owners,
        y=sample.y[rows],
        n_classes=sample.n_classes,
        groups=None if sample.groups is None else sample.groups[rows],
        keep=sample.keep,
    )
    if standardize:
        training = training.with_standard_target()
    return Prepared(Preprocessing(confound_scaling, combat, slopes, scaling), training)


def _harmonised(combat: Combat | None, inputs: Inputs, confounds: Floats) -> Floats:
    if combat is None or inputs.site is None:
        return inputs.X
    return combat.apply(inputs.X, inputs.site, confounds)


def _without(X: Floats, confounds: Floats, slopes: Floats) -> Floats:
    return X - confounds @ slopes if len(slopes) else X
