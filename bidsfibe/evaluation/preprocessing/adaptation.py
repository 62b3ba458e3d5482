"""Estimate a new site's effect from a few of its rows, whose outcomes are known and not scored."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bidsfibe.arrays import Bools, Floats, Ints
from bidsfibe.data.data import AnalysisData
from bidsfibe.evaluation.preprocessing.least_squares import least_squares, with_intercept
from bidsfibe.evaluation.preprocessing.steps import Inputs, scanned_columns
from bidsfibe.evaluation.splits import Split
from bidsfibe.selection.scaling import Scaling, observed_mean

MIN_ADAPT_ROWS = 5


@dataclass(frozen=True, eq=False)
class SiteReference:
    """The measures that training expects of a person, given their confounds and outcome.

    Without the outcome, a site of older or sicker people would pass for a different scanner.
    """

    scaling: Scaling
    trend: Floats
    scanned: Bools

    @classmethod
    def fit(cls, inputs: Inputs, outcomes: Floats, scanned: Bools) -> Self:
        """`inputs` are the training rows, after any harmonisation."""
        covariates = np.hstack([inputs.confounds, outcomes])
        scaling = Scaling.fit(covariates)
        trend = least_squares(with_intercept(scaling.apply(covariates)), inputs.X)
        return cls(scaling, trend, scanned)

    def shift(self, inputs: Inputs, outcomes: Floats) -> Floats:
        """Return how far these rows of one site lie, on average, from what is expected."""
        covariates = self.scaling.apply(np.hstack([inputs.confounds, outcomes]))
        enough = (~np.isnan(inputs.X)).sum(axis=0) >= MIN_ADAPT_ROWS
        shift = observed_mean(inputs.X - with_intercept(covariates) @ self.trend)
        return shift * (self.scanned & enough)


def held_out_inputs(
    data: AnalysisData,
    split: Split,
    columns: Ints | None = None,
    tested: AnalysisData | None = None,
) -> Inputs:
    """Return the test rows' inputs, less the effect of each new site that has rows to adapt on.

    The test rows are those of `tested`, if that is given.
    """
    inputs = Inputs.of(tested or data, split.test, columns)
    if data.adapt is None or data.site is None or inputs.site is None:
        return inputs
    site, outcomes, scanned = (
        data.site.codes,
        data.task.as_covariates(data.y),
        scanned_columns(data),
    )
    reference = SiteReference.fit(
        Inputs.of(data, split.train, columns),
        outcomes[split.train],
        scanned if columns is None else scanned[columns],
    )
    for code in np.setdiff1d(inputs.site, site[split.train]):
        rows = np.flatnonzero(data.adapt & (site == code))
        inputs.X[inputs.site == code] -= reference.shift(
            Inputs.of(data, rows, columns), outcomes[rows]
        )
    return inputs
