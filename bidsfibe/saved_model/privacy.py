"""What a model may reveal of its training people, and whether its trees are sound."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bidsfibe.arrays import Floats, Ints
from bidsfibe.data.data import AnalysisData
from bidsfibe.evaluation.pipeline import Predictor
from bidsfibe.evaluation.preprocessing.steps import MIN_SITE_ROWS, Inputs

# Estimators that keep only weights or means, and those that only combine others.
_AGGREGATING = (
    "bidsfibe.selection.curved",
    "sklearn.dummy",
    "sklearn.ensemble._stacking",
    "sklearn.ensemble._voting",
    "sklearn.frozen",
    "sklearn.linear_model",
    "sklearn.naive_bayes",
    "sklearn.preprocessing._label",
)


def holds_rows(estimator: Any) -> bool:
    """Return whether a participant's values may be recoverable from the estimator.

    Kernels keep rows, and a tree's leaf can be one person's outcome. So may anything unknown.
    """
    fitted = (part for part in parts_of(estimator) if hasattr(part, "fit"))
    return not all(type(part).__module__.startswith(_AGGREGATING) for part in fitted)


def parts_of(estimator: Any) -> list[Any]:
    return [part for part, _ in _parts(estimator, 0)]


def check_trees(estimator: Any, n_columns: int) -> None:
    """Raise ValueError if a node points outside its tree or table, which compiled code follows."""
    for part, width in _parts(estimator, n_columns):
        if type(part).__name__ == "Tree":
            if not 0 < part.node_count <= part.capacity:
                raise ValueError("a tree has the wrong number of nodes")
            _check_nodes(part.children_left, part.children_right, part.feature, width)
        elif type(part).__name__ == "Booster":
            booster = json.loads(part.save_raw("json"))["learner"]["gradient_booster"]
            for tree in booster.get("gbtree", booster)["model"].get("trees", []):
                keys = ("left_children", "right_children", "split_indices")
                left, right, feature = (np.array(tree[key]) for key in keys)
                _check_nodes(left, right, feature, width)


def _check_nodes(left: Ints, right: Ints, feature: Ints, n_columns: int) -> None:
    splits = left != -1
    children = np.concatenate([left[splits], right[splits]])
    # With one parent each and none for the root, no path from the root is a loop.
    if ((children < 1) | (children >= len(left))).any() or len(np.unique(children)) < len(children):
        raise ValueError("a tree's node points to no node below it")
    if ((feature[splits] < 0) | (feature[splits] >= n_columns)).any():
        raise ValueError("a tree's node points to no column")


def _parts(value: Any, width: int) -> Iterator[tuple[Any, int]]:
    """Yield every object within `value`, with the number of columns that it can be given."""
    if isinstance(value, np.ndarray):
        inner = list(value.ravel()) if value.dtype == object else []
    elif isinstance(value, dict):
        inner = list(value.values())
    elif isinstance(value, list | tuple):
        inner = list(value)
    else:
        yield value, width
        attributes = {} if callable(value) else getattr(value, "__dict__", {})
        width = min(width, attributes.get("n_features_in_", width))
        inner = list(attributes.values())
        if type(value).__name__ == "Pipeline":  # Its steps may add columns.
            for _, step in value.steps:
                yield from _parts(step, getattr(step, "n_features_in_", width))
            return
    for part in inner:
        yield from _parts(part, width)


def reveals_participants(predictor: Predictor, training: Inputs) -> bool:
    """Besides the estimator, a stored mean or slope can rest on one person alone."""
    if not training.X.shape[1]:
        return False
    blocks = [training.X, training.confounds]
    effects = predictor.preprocessing.sites
    if effects is not None and training.site is not None:
        for site in np.flatnonzero(np.bincount(training.site) >= MIN_SITE_ROWS):
            shifted = (effects.shift[site] != 0) & (effects.stretch[site] != 0)
            blocks.append(training.X[np.ix_(training.site == site, shifted)])
    return holds_rows(predictor.model.estimator) or any(map(_singles_out, blocks))


def _singles_out(X: Floats) -> bool:
    """Return whether, in some column, one row differs from all the others or alone has a value."""
    counts = [np.fmin.reduce(X) < X, np.fmax.reduce(X) > X, ~np.isnan(X)]
    return any((marks.sum(axis=0) == 1).any() for marks in counts)


def without_small_sites(
    predictor: Predictor, data: AnalysisData
) -> tuple[Predictor, dict[str, int]]:
    """Forget the smallest sites, which then count as new ones. Return the others' sizes too."""
    steps, model = predictor.preprocessing, predictor.model
    if data.site is None or model.site_intercepts is None:
        return predictor, {}
    sizes = np.bincount(data.site.codes)
    known = np.flatnonzero(sizes >= MIN_SITE_ROWS)
    stored = Predictor(
        replace(steps, sites=steps.sites and steps.sites.only_sites(known)),
        replace(model, site_intercepts=model.site_intercepts[np.append(known, -1)]),
    )
    return stored, {data.site.names[at]: int(sizes[at]) for at in known}
