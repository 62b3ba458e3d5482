"""A linear model as a formula in the inputs' own units, from which a reader can predict."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from bidsfibe.arrays import Floats
from bidsfibe.evaluation.pipeline import FinalModel, Predictor
from bidsfibe.evaluation.preprocessing.steps import Inputs


def linear_formula(predictor: Predictor, site: int | None) -> Floats | None:
    """Return the intercept, then a slope for each feature and confound column, if it is linear.

    There is one column of the prediction, of the positive class's log odds, or of each class's
    log odds up to a shared constant.
    """
    steps = predictor.preprocessing
    p, k = len(steps.scaling.mean), len(steps.confound_scaling.mean)
    weights = _checked_weights(predictor.model, p)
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
    predictor: Predictor, terms: pd.DataFrame, classes: list[Any], sites: list[str]
) -> pd.DataFrame | None:
    """Return a block of `terms` for each site, then for any other, and for each of many classes."""
    blocks = []
    for code, site in [*enumerate(sites), (None, None)]:
        if (formula := linear_formula(predictor, code)) is None:
            return None
        for name, column in zip(classes[-formula.shape[1] :] or [None], formula.T, strict=True):
            block = terms.assign(coefficient=column, site=site, **{"class": name})
            blocks.append(block[["site", "class", *terms, "coefficient"]])
    table = pd.concat(blocks, ignore_index=True)
    return table.drop(columns=["site"] * (not sites) + ["class"] * (not classes))


def _checked_weights(model: FinalModel, n_columns: int) -> Floats | None:
    """Return the estimator's intercept and weights, if they do give its predictions."""
    weights = _weights(model.estimator)
    width = model.n_classes if model.n_classes > 2 else 1
    if weights is None or weights.shape != (1 + n_columns, width):
        return None
    if not model.n_classes:
        weights = weights * model.y_scale
        weights[0] += model.y_offset
    X = np.random.default_rng(0).normal(size=(4, n_columns))
    expected = weights[0] + X @ weights[1:]
    if model.n_classes:
        expected = softmax(np.pad(expected, ((0, 0), (model.n_classes - width, 0))), axis=1)
    return (
        weights if np.allclose(model.predict(X).outputs[:, : expected.shape[1]], expected) else None
    )


def _weights(estimator: Any) -> Floats | None:
    if hasattr(estimator, "coef_") and hasattr(estimator, "intercept_"):
        slopes = np.atleast_2d(estimator.coef_).T
        return np.vstack([np.broadcast_to(estimator.intercept_, slopes.shape[1]), slopes])
    kind = type(estimator).__name__
    if kind not in ("StackingClassifier", "VotingRegressor"):
        return None
    members = [found for one in estimator.estimators_ if (found := _weights(one)) is not None]
    if len(members) < len(estimator.estimators_):
        return None
    if kind == "VotingRegressor":
        return np.asarray(np.mean(members, axis=0))
    layer = _weights(estimator.final_estimator_)
    if layer is None or len(layer) != 1 + members[0].shape[1]:
        return None
    weights = members[0] @ layer[1:]
    weights[0] += layer[0]
    return weights
