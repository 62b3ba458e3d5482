"""The parts of saved results, one class for each JSON object of docs/outputs.md.

An undefined number is None. A field with a default is one that earlier releases did not write.
"""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

Interval = list[float] | None
"""The ends of a 95% interval."""
ScoreSet = dict[str, float | None]


class Outcome(StrEnum):
    PREDICTS = "predicts"
    WEAK = "weak"
    ADDS_NOTHING = "adds-nothing"
    NO_EFFECT = "no-effect"
    INCONCLUSIVE = "inconclusive"

    @property
    def is_finding(self) -> bool:
        return self in (Outcome.PREDICTS, Outcome.WEAK)


@dataclass(frozen=True)
class Verdict:
    """The conclusion on one target."""

    outcome: Outcome = Outcome.INCONCLUSIVE
    p_value: float | None = None
    """Corrected over the run's targets."""
    text: str = ""
    headline: str = ""
    """The first sentence of `text`."""
    details: str = ""
    """The rest of `text`."""
    p_is_bound: bool = False
    """No shuffle did as well, so more shuffles could give a lower p."""
    method: str = ""
    """The lead method, which the text quotes."""
    still_possible: float | None = None
    """The highest score, or gain over the clinical columns, that the intervals allow."""
    people_needed: int | None = None
    cautions: list[str] = field(default_factory=list)
    """What else could explain the result."""
    explained_by: list[str] = field(default_factory=list)
    """The unused columns that explain a finding away, which leaves the outcome inconclusive."""


@dataclass(frozen=True)
class Explanation:
    column: str
    p_value: float
    """Of the direct test, given the column."""
    option: str
    """That allows for it: ``site`` or ``confounds``."""
    is_version: bool


@dataclass(frozen=True)
class OtherColumns:
    """The unused columns that a finding was held against."""

    n_examined: int
    explanations: list[Explanation]


@dataclass(frozen=True)
class CohortDiagnosis:
    """How a saved model's predictions depart from a new cohort's outcomes."""

    ranking_statistic: str
    """A score that no shift or scale changes: r, AUC or the C-index."""
    ranking: float | None
    ranking_interval: Interval
    training_ranking: float | None
    training_score: float | None
    training_interval: Interval
    ranks_as_in_training: bool = False
    reversed: bool = False
    shifts: list[float] = field(default_factory=list)
    """Where it matters: each site's mean of predicted less observed, in rising order."""
    scale: float | None = None
    """Where it matters: by how much the outcome rises with a unit of the prediction."""
    rescaled_columns: list[str] = field(default_factory=list)
    swapped_columns: list[str] = field(default_factory=list)
    """Inputs of two codes, whose exchange wins back half of the lost ranking or more."""


@dataclass(frozen=True)
class MethodVerdict:
    predicts: bool = False
    basis: str = "permutation"
    """Results of earlier releases may have ``interval``."""
    worse_than_all_features: bool = False
    text: str = ""


@dataclass(frozen=True)
class MethodDescription:
    label: str
    paragraph: str = ""
    """For a paper's methods section."""
    references: list[str] = field(default_factory=list)
    suffices: bool = True
    """Its list holds features that suffice to predict, and not features with a known error rate."""
    summary: str = ""
    """What it does, in one clause."""
    setup: str = ""
    """What follows `paragraph` and differs between tasks: the models, the loss and their tuning."""


@dataclass(frozen=True)
class Gain:
    value: float | None
    interval: Interval

    @property
    def is_clear(self) -> bool:
        return self.interval is not None and self.interval[0] > 0


@dataclass(frozen=True)
class PermutationTest:
    n: int
    p_value: float | None
    p_value_corrected: float | None
    null: list[float | None]
    scheme: str
    statistic: str = "score"
    """What `observed` and `null` are: the ``score``, its ``gain``, or the ``association``."""
    observed: float | None = None
    sequential: bool = False
    within_sites: bool = False
    of_residuals: bool = False
    """What the covariates explain stayed in place (Freedman-Lane)."""
    tied_share: float = 0.0
    """Of the shuffles, those that changed nothing."""

    @property
    def is_direct(self) -> bool:
        return self.statistic == "association"

    @property
    def is_bound(self) -> bool:
        """Whether no shuffle did as well, so that p is the smallest that they could give."""
        return round((self.p_value_corrected or 1.0) * (self.n + 1)) <= 1


@dataclass(frozen=True)
class StudyDesign:
    folds: int | str
    repeats: int
    holdout: float | None
    grouped: bool
    confounds: list[Any]
    covariates: list[Any]
    site: str | None
    prescreen: str | None
    prescreen_size: int
    balance: bool
    seed: int
    clinical: list[Any] = field(default_factory=list)
    """The columns that imaging must add to: clinical, kept and confounds."""
    harmonized: bool = True
    """With `site`: features were centred within sites. Without `within_sites`, by ComBat."""
    within_sites: bool = False
    """Each site has an intercept, and scores are within sites."""
    adapted: bool = False
    """Each held-out site's effect was estimated from rows of its own that are not scored."""
    train_on: list[str] = field(default_factory=list)
    """The conditions that the rows which were trained on and scored meet."""
    outcome: str = ""
    """What was predicted, where that is more than the target: its change, or its later value."""
    change_of: str | None = None
    short_outcome: str = ""
    """`outcome` without its sessions, for an axis or a key."""
    known_measures: bool = True
    """Every imaging candidate names a known region, or is declared a brain measure."""

    @property
    def has_site_means(self) -> bool:
        """Whether values are scored against their site's mean, which a left-out site lacks."""
        return self.within_sites and (self.folds != "site" or self.adapted)


@dataclass(frozen=True)
class SearchCurve:
    label: str
    sizes: list[int]
    losses: list[float | None]


@dataclass(frozen=True)
class RankedModel:
    model: str
    loss: float | None


@dataclass(frozen=True)
class Search:
    metric: str
    cap_hit: bool
    fold_selections: list[list[Any]]
    curves: list[SearchCurve]
    model_ranking: list[RankedModel]
    hyperparameters: dict[str, dict[str, Any]]
    raced: bool = False
    """Some sweep scored only the candidates that a cheap model ranked best."""


@dataclass(frozen=True)
class FoldResult:
    repeat: int
    fold: int
    n_test: int
    n_selected: int
    selected: list[Any]
    score: float | None


@dataclass(frozen=True)
class SiteScore:
    site: str
    n: int
    performance: ScoreSet


@dataclass(frozen=True)
class SiteAlone:
    score: float | None
    predicts: bool


@dataclass(frozen=True)
class SiteResults:
    scores: list[SiteScore]
    site_alone: SiteAlone


@dataclass(frozen=True)
class ConfoundLeak:
    score: float | None
    leaks: bool


@dataclass(frozen=True)
class PublishedScores:
    performance: ScoreSet
    shuffled: ScoreSet
    n_selected: int


@dataclass(frozen=True)
class Contrast:
    """The adjusted gap of a level less that of the reference or, without one, its slope."""

    level: str
    reference: str | None
    n: int
    difference: float | None
    interval: Interval
    p_value: float | None
    """Like the interval, corrected over the levels and the run's methods."""
    column: str = ""
    p_uncorrected: float | None = None
    labels: dict[str, str] = field(default_factory=dict)
    """The names that a sidecar gives to the column's codes."""

    def name(self, level: str) -> str:
        return self.labels.get(level) or level


@dataclass(frozen=True)
class ComparedPipeline:
    label: str
    method: str
    model: str
    n_selected: float
    performance: ScoreSet
    interval: Interval


@dataclass(frozen=True)
class PairedTest:
    a: str
    b: str
    difference: float | None
    p_value: float | None
    q_value: float | None


@dataclass(frozen=True)
class Comparison:
    statistic: str = ""
    entries: list[ComparedPipeline] = field(default_factory=list)
    tests: list[PairedTest] = field(default_factory=list)
    shared: dict[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class BaselineResult:
    name: str
    label: str
    performance: ScoreSet
    intervals: dict[str, Interval]
    description: str = ""
    """What it is, as in "a ridge model on all features"."""
    columns: list[str] = field(default_factory=list)
    """What it predicts from, unless that is the imaging features."""


@dataclass(frozen=True)
class Confirmation:
    """About confirmed.tsv. It exists only where the verdict is a finding."""

    text: str
    chains_agree: bool
    score: float | None
    """Held out, of a model on the features that each training set confirmed."""
    interval: Interval
    share: float | None
    """That score's part of the lead method's gain over the model without imaging."""
    description: MethodDescription
    beyond_head_size: bool = False


@dataclass(frozen=True)
class SubgroupScore:
    column: str
    level: str
    n: int
    performance: dict[str, float | None]
    intervals: dict[str, list[float] | None]


@dataclass(frozen=True)
class Characteristic:
    """One line of the table of who was studied."""

    name: str
    summary: str
    """``mean (SD)``, ``median [quartiles]``, ``n (%)``, or ``n`` for counts of people and scans."""
    cells: list[str]
    """One for each group."""
    level: str | None = None
    """A category, or ``missing``."""


@dataclass(frozen=True)
class ParticipantTable:
    groups: list[str]
    """``All``, then each class or other group."""
    rows: list[Characteristic]
