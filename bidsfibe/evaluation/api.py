"""The nested evaluation, from Python."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bidsfibe.errors import DataError, UsageError
from bidsfibe.evaluation.analysis import Target, analyse
from bidsfibe.evaluation.design import Design
from bidsfibe.evaluation.results import Evaluation
from bidsfibe.evaluation.sample import make_sample
from bidsfibe.parallel.runner import Runner
from bidsfibe.selection.base import Selector


def evaluate(
    selector: Selector,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    site: Any = None,
    confounds: Any = None,
    clinical: Sequence[Any] = (),
    folds: Any = None,
    repeats: int = 1,
    holdout: float | None = None,
    permutations: int = 0,
    published_protocol: bool = False,
    n_jobs: int | None = None,
) -> Evaluation:
    """Score a selector on rows that neither it nor any preprocessing has seen.

    `groups` and `site` give a label for each row, and `confounds` a table. `clinical` names the
    columns of X that no scanner measured. `folds` is a number, ``"site"`` or a splitter; unset,
    the selector's `cv` if that is a splitter, else 5. The seed is the selector's `random_state`.
    """
    if not isinstance(selector, Selector):
        raise UsageError("The first argument is a selector, as in evaluate(FIBE(), X, y).")
    if isinstance(X, pd.DataFrame) and isinstance(y, pd.Series) and y.equals(X.get(y.name)):
        raise DataError(f"The target '{y.name}' is also a column of X. Drop it from X.")
    sample = make_sample(
        selector, X, y, groups=groups, site=site, confounds=confounds, clinical=clinical
    )
    n_jobs = selector.n_jobs if n_jobs is None else n_jobs
    selector = selector.checked(sample.n_classes).set_params(n_jobs=None)
    if folds is None:
        folds = selector.cv if hasattr(selector.cv, "split") and holdout is None else 5
    design = Design(
        folds, repeats, holdout, permutations, published_protocol, selector.random_state
    )
    with Runner(n_jobs) as runner:
        [analysis] = analyse([Target(sample, [selector], np.arange(len(sample.y)))], design, runner)
    return analysis.evaluations[0]
