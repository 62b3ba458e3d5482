"""A linear model as a formula in the inputs' own units, from which a reader can predict."""

from typing import Any

import numpy as np
import pandas as pd

from bidsfibe.arrays import Floats
from bidsfibe.data.encoding import Levels
from bidsfibe.evaluation.pipeline import Predictor
from bidsfibe.evaluation.preprocessing.steps import Inputs


def linear_formula(predictor: Predictor, site: int | None) -> Floats | None:
    """Return the intercept, then a slope for each feature and confound column, if it is linear.

    There is one column of the prediction, of the positive class's log odds, or of each class's
    log odds up to a shared constant.
    """
    steps = predictor.preprocessing
    p, k = len(steps.scaling.mean), len(steps.confound_scaling.mean)
    weights = predictor.model.linear_weights(p, site)
    if weights is None:
        return None
    # Preprocessing is affine and mixes no features, so a step in all of them gives each slope.
    X = np.tile(steps.scaling.mean, (2 + k, 1))
    confounds = np.tile(steps.confound_scaling.mean, (2 + k, 1))
    feature_steps = np.where(steps.scaling.spread > 0, steps.scaling.spread, 1.0)
    confound_steps = np.where(steps.confound_scaling.spread > 0, steps.confound_scaling.spread, 1.0)
    X[1] += feature_steps
    confounds[2:] += np.diag(confound_steps)
    Z = steps.apply(Inputs(X, confounds, None if site is None else np.full(2 + k, site)))
    slopes = np.vstack(
        [
            ((Z[1] - Z[0]) / feature_steps)[:, None] * weights[1:],
            (Z[2:] - Z[0]) / confound_steps[:, None] @ weights[1:],
        ]
    )
    intercept = weights[0] + Z[0] @ weights[1:] - np.append(X[0], confounds[0]) @ slopes
    return np.vstack([intercept, slopes])


def coefficient_table(
    predictor: Predictor,
    names: list[str],
    units: dict[str, str],
    levels: Levels,
    sites: list[str],
    classes: list[Any],
) -> pd.DataFrame | None:
    """Return a block of terms for each site, then for any other, and for each of many classes.

    `names` are the features and then the confounds.
    """
    rows = [
        (name, level, units.get(name)) for name in names for level in levels.get(name) or (None,)
    ]
    terms = pd.DataFrame([("(intercept)", None, None), *rows], columns=["term", "level", "unit"])
    blocks = []
    for code, site in [*enumerate(sites), (None, None)]:
        if (formula := linear_formula(predictor, code)) is None:
            return None
        for name, column in zip(classes[-formula.shape[1] :] or [None], formula.T, strict=True):
            block = terms.assign(coefficient=column, site=site, **{"class": name})
            blocks.append(block[["site", "class", *terms, "coefficient"]])
    table = pd.concat(blocks, ignore_index=True)
    return table.drop(columns=[name for name in ("site", "class") if table[name].isna().all()])
