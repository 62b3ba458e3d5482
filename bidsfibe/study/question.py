"""One target with everything that its evaluation needs, row for row."""

from dataclasses import dataclass

import pandas as pd

from bidsfibe.features import Feature

CLINICAL = "clinical"
"""The source of the --clinical and --keep variables."""


@dataclass(frozen=True, eq=False)
class Question:
    """All tables share one RangeIndex, sorted by participant and session."""

    target: str
    task: str
    """``regression`` or ``classification``."""
    positive_class: str | None
    """Set for two classes only."""
    ids: pd.DataFrame
    """``participant_id``, and ``session_id`` where there are sessions."""
    y: pd.Series
    """Floats or class names, never missing."""
    X: pd.DataFrame
    """Candidates and kept columns: floats or categories, with NaN where missing."""
    features: dict[str, Feature]
    """Describes each column of X. Clinical and kept variables have the source ``clinical``."""
    keep: list[str]
    confounds: pd.DataFrame
    covariates: pd.DataFrame
    """The covariates baseline: confounds and kept columns, else head size and brain totals."""
    site: pd.Series | None
    groups: pd.Series | None
    """Rows that stay together: families, or one participant's sessions."""
    left_out: pd.DataFrame
    """``participant_id``, ``session_id``, ``reason``. A reason names no participant."""
    dropped: dict[str, str]
    """Columns that are not candidates, each with its reason."""
    notes: list[str]
    """What was decided or noticed, for the log and the report. A note names no participant."""
