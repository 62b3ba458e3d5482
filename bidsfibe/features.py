"""What a feature is: one measure of one region."""

from dataclasses import dataclass
from typing import Any

NOT_APPLICABLE = "n/a"
GLOBAL = "global"
"""The atlas of whole-brain totals and head size, which are covariates and not candidates."""
CLINICAL = "clinical"
"""The source of the columns that --clinical, --keep and --confounds name."""
DECLARED = "declared"
"""The source of a column that names no known region, and that the user calls a brain measure."""
HEAD_SIZE = "tiv"
"""The name under which options such as --confounds find head size."""

FeatureParts = tuple[str, str, str, str]
"""Atlas, hemisphere, region and measure."""
Families = dict[str, frozenset[Any]]
"""The names of the features in each kind of measure that is compared with the others."""


@dataclass(frozen=True, slots=True)
class Feature:
    """A column of the study table. A user's own column may have nothing but its name."""

    name: str
    source: str = NOT_APPLICABLE
    atlas: str = NOT_APPLICABLE
    hemisphere: str = NOT_APPLICABLE
    region: str = NOT_APPLICABLE
    measure: str = NOT_APPLICABLE
    unit: str = NOT_APPLICABLE

    @property
    def is_brain_measure(self) -> bool:
        return self.atlas != NOT_APPLICABLE or self.source == DECLARED


def feature_name(atlas: str, hemisphere: str, region: str, measure: str) -> str:
    """Name an extracted feature, as in ``desikan_L_insula_thickness``."""
    parts = (atlas, hemisphere, region, measure)
    return "_".join(part for part in parts if part != NOT_APPLICABLE)
