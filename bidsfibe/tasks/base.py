"""What every kind of outcome must answer, and its held-out predictions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from bidsfibe.arrays import Bools, Floats, Ints, group_sums
from bidsfibe.errors import DataError, UsageError
from bidsfibe.models.metrics import METRICS, mean_of_defined
from bidsfibe.notes import note
from bidsfibe.phrases import quoted
from bidsfibe.scoring.kernels.estimators import linear_estimator
from bidsfibe.scoring.kernels.final_model import Predictions
from bidsfibe.settings import Question, as_tuple
from bidsfibe.tables.column import Column

TASKS: "dict[str, type[Task]]" = {}
"""Every subclass of `Task` that has a name of its own."""
Scores = dict[str, Floats]
"""For each score, one value a weighting; NaN where undefined."""
_CALIBRATION_BINS = 10
_KNOT_QUANTILES = (0.05, 0.35, 0.65, 0.95)
_ROWS_TO_BEND, _VALUES_TO_BEND = 40, 10


class Score(NamedTuple):
    """A held-out score that results report."""

    metric: str
    label: str
    by_fold: bool = False
    """Averaged over folds: they differ in their mean prediction, so pooling would bias it."""
    of_labels: bool = False
    """Reads the predicted class, which after a vote need not be the most probable one."""
    min_rows: int = 2
    """A smaller fold is left out of the average."""


@dataclass(frozen=True)
class Estimate:
    value: float | None
    interval: list[float] | None


@dataclass(frozen=True)
class GapTrend:
    """What predicted minus observed averages in held-out training rows: a line, bend and site."""

    intercept: float
    slope: float
    """A true gap of 1 shows as about 1 + slope, since a weak model pulls towards the mean."""
    knots: list[float] = field(default_factory=list)
    bend: list[float] = field(default_factory=list)
    """A natural cubic spline's height above the line, at each knot."""
    sites: dict[str, float] = field(default_factory=dict)
    """What a site adds. Any other site adds nothing, and so has the average site's trend."""

    @classmethod
    def fit(cls, held_out: "HeldOut", site: np.ndarray | None = None) -> Self:
        """`site` names the site of each prediction."""
        x, gap = held_out.observed, held_out.predicted - held_out.observed
        names, codes = np.unique(np.zeros(len(x)) if site is None else site, return_inverse=True)

        def within_sites(terms: Floats, y: Floats) -> Floats:
            means = pd.DataFrame(terms).groupby(codes).transform("mean").to_numpy()
            return np.linalg.lstsq(terms - means, y, rcond=1e-9)[0]

        [slope] = within_sites(x[:, None], gap)
        gap, knots, bend = gap - slope * x, np.unique(np.quantile(x, _KNOT_QUANTILES)), np.empty(0)
        if held_out.n_rows >= _ROWS_TO_BEND and len(set(x)) >= _VALUES_TO_BEND and len(knots) > 2:
            basis = _natural_spline(x, knots)
            bend = within_sites(basis, gap)
            bend -= (basis @ bend).mean()
            gap = gap - basis @ bend
        offsets = np.bincount(codes, gap - gap.mean()) / np.bincount(codes)
        return cls(
            intercept=float(gap.mean()),
            slope=float(slope),
            knots=knots.tolist() if len(bend) else [],
            bend=bend.tolist(),
            sites={} if site is None else dict(zip(names.tolist(), offsets.tolist(), strict=True)),
        )

    def only_sites(self, names: list[str]) -> Self:
        return replace(self, sites={name: self.sites[name] for name in names if name in self.sites})

    def gap(self, predicted: Floats, observed: Floats, site: np.ndarray | None = None) -> Floats:
        trend = self.intercept + self.slope * observed
        if self.knots:
            trend = trend + _natural_spline(observed, np.array(self.knots)) @ self.bend
        if site is not None:
            trend = trend + np.array([self.sites.get(name, 0.0) for name in site])
        return predicted - observed - trend


def _natural_spline(x: Floats, knots: Floats) -> Floats:
    """Return a column for each knot. Beyond the outer knots, each goes on as a straight line."""
    from scipy.interpolate import CubicSpline

    spline = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
    inside = np.clip(x, knots[0], knots[-1])
    return np.asarray(spline(inside) + (x - inside)[:, None] * spline(inside, 1))


class LinearFit(NamedTuple):
    """A linear fit to `Task.as_numbers`, with a column for each of those."""

    coef: Floats
    intercept: Floats
    error: Floats
    """The mean squared error to expect in new rows."""


@dataclass(frozen=True)
class Task(ABC):
    """A kind of outcome. The defaults suit one column of numbers.

    A `table` holds the task's `columns` as `read` gives them. `y` is its encoding as one array, and
    `outputs` has one row a prediction.
    """

    classes: tuple[Any, ...] = ()
    """Of two, the positive one is last."""

    name: ClassVar[str]
    family: ClassVar[str]
    """Whose models and metrics fit `y`: regression, classification or survival."""
    scores: ClassVar[dict[str, Score]]
    statistic: ClassVar[str]
    """The headline score, with its value by chance, and the least useful score and gain."""
    chance: ClassVar[float]
    useful_score: ClassVar[float]
    useful_gain: ClassVar[float] = 0.05
    default_loss: ClassVar[str]
    effect: ClassVar[Literal["partial_r", "cohens_d", "hazard_ratio"]] = "partial_r"
    """How a single feature's effect is given."""
    is_time: ClassVar[bool] = False
    """The target is a time, so a column named `months` gives its unit."""
    charts: ClassVar[tuple[str, ...]] = ()
    """The report's charts of its predictions, by name. A notebook draws the first."""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            TASKS[cls.name] = cls

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @property
    def positive_class(self) -> Any:
        return None

    @property
    def statistic_label(self) -> str:
        return self.scores[self.statistic].label

    @property
    def class_keys(self) -> dict[str, Any]:
        """What results.json says of the classes."""
        return {"classes": list(self.classes) or None, "positive_class": self.positive_class}

    @property
    def settings(self) -> dict[str, Any]:
        """What a saved model stores of the task, beside its name and classes."""
        return {name: value for name, value in vars(self).items() if name != "classes"}

    # Columns and their encoding

    @classmethod
    def asked(cls, question: Question) -> Self:
        """Return the task before it has seen any data."""
        if question.event is not None:
            raise UsageError(f"--event makes the task survival, so leave out --task {cls.name}.")
        refuse_options_of_events(question)
        return cls()

    def in_new_cohort(self, question: Question) -> Self:
        """Return the fitted task for a new cohort, and refuse options that would change it."""
        for option in ("event", "competing", "entry", "horizon", "positive_class"):
            for value in as_tuple(getattr(question, option)):
                if not self.agrees(option, value):
                    raise UsageError(
                        f"--{option.replace('_', '-')} {value} does not apply to this model of "
                        f"{self.name}, which --apply cannot change. Leave the option out."
                    )
        return self

    def agrees(self, option: str, value: Any, labels: Mapping[str, str] | None = None) -> bool:
        """Say whether the fitted task follows this value of an option."""
        return False

    def columns(self, target: str) -> dict[str, str]:
        """Name the outcome's columns, by the option that names each. The target is first."""
        return {"--target": target}

    def read(self, option: str, column: Column) -> Any:
        column.refuse_stray()
        return column.labels if column.numbers is None else column.numbers

    def fitted(self, table: pd.DataFrame, question: Question, labels: Mapping[str, str]) -> Self:
        """Settle what the rows decide, such as the classes. `labels` say what values mean."""
        count_values(table.iloc[:, 0])
        return self

    def reviewed(self, table: pd.DataFrame, ages: Callable[[], pd.DataFrame]) -> list[str]:
        """Stop where the outcome's meaning is in doubt, and else note how it was read."""
        return []

    def encode(self, table: pd.DataFrame) -> Floats:
        """Return one number a row, or NaN where the outcome is unknown."""
        column = table.iloc[:, 0]
        if not pd.api.types.is_numeric_dtype(pd.Index(column.dropna().tolist() or [0])):
            found = quoted(sorted(map(str, column.dropna().unique())))
            raise UsageError(
                f"The task {self.name} needs numbers, but '{column.name}' holds {found}."
            )
        return column.to_numpy(float, na_value=np.nan)

    def as_known(self, y: Floats) -> np.ndarray:
        """Give an encoding without NaN the type that models expect."""
        return y

    def check_strata(self, sizes: pd.Series, least: int, target: str, unit: str) -> None:  # noqa: B027
        """Refuse a stratum with too few participants or groups to stand in every fold."""

    def check_test_rows(self, y: np.ndarray, fold: str) -> None:  # noqa: B027 (optional)
        """Refuse a fold that cannot be scored."""

    def check_gaps(self, target: str) -> None:
        """Refuse --train-on and --contrast, unless `gap_trend` gives one."""
        raise UsageError(
            f"--train-on and --contrast need a continuous target, and '{target}' is none."
        )

    # Views of y

    def strata(self, y: np.ndarray) -> np.ndarray:
        """Return the codes that every fold should hold in the same proportions."""
        return np.zeros(len(y), dtype=np.intp)

    def cases(self, y: np.ndarray) -> Bools:
        """Mark the rows whose number limits what can be learnt: here, the smallest stratum."""
        strata = self.strata(y)
        present, sizes = np.unique(strata, return_counts=True)
        return strata == present[sizes.argmin()]

    def as_numbers(self, y: np.ndarray) -> Floats:
        """Return the columns that a linear fit to y would regress on, with shape (rows, k)."""
        return y[:, None]

    @property
    def number_names(self) -> tuple[Any, ...]:
        """Name the columns of `as_numbers`, where there are several."""
        return ()

    def as_covariates(self, y: np.ndarray) -> Floats:
        """Like `as_numbers`, but each row's values depend on its own outcome alone."""
        return self.as_numbers(y)

    def as_plain(self, y: np.ndarray) -> np.ndarray:
        """Return the target for a method that knows only values and classes."""
        return self.as_numbers(y)[:, 0]

    def originals(self, y: np.ndarray) -> list[tuple[np.ndarray, bool]]:
        """List the columns of which no feature may be a copy, and whether each is ordered."""
        return [(column, True) for column in self.observed_table(y).to_numpy(float).T]

    def measured_values(self, y: np.ndarray) -> Floats | None:
        """Return y if it is a quantity, whose range a new cohort should share."""
        return None

    def groups(self, y: np.ndarray, target: str, labels: Mapping[str, str]) -> pd.Series | None:
        """Return the groups by which a table of participants is split."""
        return None

    def outcome_groups(self, y: np.ndarray) -> dict[str, Bools]:
        """Name and mark the groups that one person's prediction is set against: here, thirds."""
        values = self.as_numbers(y)[:, 0]
        third = np.searchsorted(np.quantile(values, [1 / 3, 2 / 3]), values)
        return {
            note("training_third", third=at, mean=values[third == at].mean()): third == at
            for at in np.unique(third)
        }

    def exposure(self, y: np.ndarray) -> Floats | None:
        """Return a column that sets the outcome's spread by design, for shuffles to match."""
        return None

    def exchangeable(self, y: np.ndarray, explained: Floats) -> np.ndarray:
        """Return the part of y that a shuffle moves, given the covariates' fit to `as_numbers`."""
        return y

    # Models

    has_link: ClassVar[bool] = False
    """A linear estimator's outputs are on another scale than `as_numbers`, such as log odds."""

    def offset_and_scale(self, y: np.ndarray) -> tuple[float, float] | None:
        """Return what standardises y, if models should see it standardised."""
        return None

    def linear_estimator(self, fit: LinearFit, y: np.ndarray, balance: bool) -> Any:
        """Turn a fit to `as_numbers` into an estimator of the task's outputs."""
        return linear_estimator(fit.coef[:, 0], fit.intercept[0])

    def residuals(self, y: np.ndarray, outputs: Floats) -> tuple[Floats, Floats]:
        """Return the log likelihood's slope and curvature in a linear estimator's outputs."""
        errors = self.as_numbers(y) - outputs
        variance = max(np.mean(errors**2), 1e-12 * y.var())
        return errors / variance, np.full_like(outputs, 1 / variance)

    def output_scale(self, y: np.ndarray, fitted: Callable[[], Floats]) -> float:
        """Return what to multiply a model's outputs by, before `output_offset` is added."""
        return 1.0

    def output_offset(self, y: np.ndarray, fitted: Callable[[], Floats]) -> float:
        """Return what to add to a model's outputs, given a function that predicts its rows."""
        return 0.0

    def within_sites(self, y: np.ndarray, site: Ints) -> np.ndarray:
        """Return y without the sites' differences, if it can be so changed."""
        return y

    def site_intercepts(self, y: np.ndarray, outputs: Floats, site: Ints, n_sites: int) -> Floats:
        """Return what to add to the outputs at each site, given those of the training rows."""
        return site_means(self.as_numbers(y) - outputs, site, n_sites)

    def predicted(self, outputs: Floats) -> np.ndarray:
        return outputs[:, 0]

    def certain_outputs(self, predicted: np.ndarray) -> Floats:
        """Return the outputs of a model that is sure of these predictions."""
        return predicted[:, None]

    def threshold(self, y: np.ndarray, balanced: bool) -> float | None:
        """Return the output above which a row counts as positive, given the training outcomes."""
        return None

    # Results

    def observed_table(self, y: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"observed": y})

    def prediction_table(self, outputs: Floats, predicted: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"predicted": predicted})

    @property
    def label_columns(self) -> list[str]:
        """The columns of those two tables that hold text."""
        return []

    @abstractmethod
    def sections(self, held_out: "HeldOut", units: Ints, estimate: "Estimator") -> dict[str, Any]:
        """Return the task's own fields of the results: `calibration`, and any others.

        `units` is each row's participant or family.
        """

    def fold_statistic(self, y: np.ndarray, outputs: Floats, fold: np.ndarray) -> float:
        """Score the predictions at the positions `fold`."""
        return float(METRICS[self.scores[self.statistic].metric].score(y[fold], outputs[fold]))

    def highest_plausible(self, intervals: dict[str, list[float] | None]) -> float | None:
        """Return the highest statistic that a model's intervals leave possible."""
        interval = intervals.get(self.statistic)
        return interval[1] if interval else None

    def effect_size(self, gain: Any) -> Any:
        """Put a gain in the statistic on a scale where errors shrink with the root of n."""
        return gain

    def prediction_margin(self, held_out: "HeldOut") -> float | None:
        """Return half the width of a 95% prediction interval, where there is one."""
        return None

    def gap_trend(self, held_out: "HeldOut", site: np.ndarray | None) -> GapTrend | None:
        return None


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Every held-out prediction of a pipeline, split after split."""

    task: Task
    rows: Ints
    split: Ints
    observed: np.ndarray
    outputs: Floats
    predicted: np.ndarray
    site: Ints | None = None
    """Where sites are known, scores are within them, so that a scanner earns nothing."""
    guessed: Floats | None = None
    """For values: each prediction's site mean, from which R² and correlations are measured."""
    threshold: Floats | None = None
    """Of two classes: the probability above which each prediction is positive."""
    statistic_only: bool = False
    """Leave out the other scores, which take most of a bootstrap's time."""

    @property
    def wanted_scores(self) -> dict[str, Score]:
        names = [self.task.statistic] if self.statistic_only else self.task.scores
        return {name: self.task.scores[name] for name in names}

    @classmethod
    def gather(
        cls, task: Task, y: np.ndarray, tests: list[Ints], predictions: list[Predictions]
    ) -> Self:
        rows = np.concatenate(tests)
        thresholds = [part.threshold for part in predictions if part.threshold is not None]
        return cls(
            task=task,
            rows=rows,
            split=np.repeat(np.arange(len(tests)), list(map(len, tests))),
            observed=y[rows],
            outputs=np.concatenate([part.outputs for part in predictions]),
            predicted=np.concatenate([part.predicted for part in predictions]),
            threshold=np.concatenate(thresholds) if thresholds else None,
        )

    @property
    def n_rows(self) -> int:
        """How many different rows were predicted."""
        return len(np.unique(self.rows))

    def only(self, marked: Bools) -> Self:
        arrays: dict[str, Any] = {
            name: one for name, one in vars(self).items() if isinstance(one, np.ndarray)
        }
        return replace(self, **{name: array[marked] for name, array in arrays.items()})

    def compared_cases(self) -> Bools:
        """Mark the cases that the statistic can compare with someone of their own site and fold."""
        cases = self.task.cases(self.observed)
        if self.site is None or self.guessed is not None:
            return cases
        cells = pd.Series(self.observed).groupby([self.split, self.site])
        return cases & (cells.transform("nunique").to_numpy() > 1)

    def once(self) -> Self:
        """Keep each row's first prediction, since later repeats are the same people."""
        return self.only(~pd.Index(self.rows).duplicated())

    def scores(self, weights: Floats) -> Scores:
        """Score under each row of `weights`, which has one column a prediction."""
        return {name: self._score(score, weights) for name, score in self.wanted_scores.items()}

    def performance(self) -> dict[str, float]:
        scores = self.scores(np.ones((1, len(self.rows))))
        return {name: float(values[0]) for name, values in scores.items()}

    def statistic(self) -> float:
        score = self.task.scores[self.task.statistic]
        return float(self._score(score, np.ones((1, len(self.rows))))[0])

    def fold_statistics(self) -> Floats:
        if self.site is not None and self.guessed is None:
            return np.array([self.only(self.split == k).statistic() for k in np.unique(self.split)])
        observed, outputs = self._from_guess(self.outputs)
        return np.array(
            [self.task.fold_statistic(observed, outputs, fold) for fold in _cells(self.split)]
        )

    def scores_of(self, outputs: Floats) -> Scores:
        """Score other outputs for the same rows, of shape (sets, rows, outputs)."""
        certain = np.stack(
            [self.task.certain_outputs(self._predicted_from(one)) for one in outputs]
        )
        return {
            name: self._score_outputs(score, certain if score.of_labels else outputs, None)
            for name, score in self.wanted_scores.items()
        }

    def _predicted_from(self, outputs: Floats) -> np.ndarray:
        if self.threshold is None:
            return self.task.predicted(outputs)
        return (outputs[:, 1] > self.threshold).astype(np.intp)

    def _score(self, score: Score, weights: Floats) -> Floats:
        outputs = self.task.certain_outputs(self.predicted) if score.of_labels else self.outputs
        return self._score_outputs(score, outputs, weights)

    def _score_outputs(self, score: Score, outputs: Floats, weights: Floats | None) -> Floats:
        metric, (observed, outputs) = METRICS[score.metric], self._from_guess(outputs)
        if not score.by_fold:
            return metric.score(observed, outputs, weights)
        by_site = self.site is not None and self.guessed is None
        cells = _cells(self.split, self.site) if by_site else _cells(self.split)
        cells = [cell for cell in cells if len(cell) >= score.min_rows]
        if not cells:
            return np.full(len(outputs if weights is None else weights), np.nan)
        parts = [None if weights is None else weights[:, cell] for cell in cells]
        scores = np.column_stack(
            [
                metric.score(observed[cell], outputs[..., cell, :], part)
                for cell, part in zip(cells, parts, strict=True)
            ]
        )
        if self.site is None:
            return mean_of_defined(scores)
        return mean_of_defined(scores, np.column_stack(list(map(_size, cells, parts))))

    def _from_guess(self, outputs: Floats) -> tuple[np.ndarray, Floats]:
        if self.guessed is None:
            return self.observed, outputs
        beyond = outputs - self.guessed[:, None]
        is_rounding = np.abs(beyond) < 1e-11 * np.abs(self.observed).max()
        return self.observed - self.guessed, np.where(is_rounding, 0.0, beyond)


def _cells(*keys: Any) -> list[Ints]:
    """Return the positions that share each combination of the keys."""
    order = np.lexsort(keys[::-1])
    return np.split(order, np.flatnonzero(np.diff(np.array(keys)[:, order]).any(axis=0)) + 1)


def _size(cell: Ints, weights: Floats | None) -> Floats:
    """Weigh a cell by its pairs per row. Unlike its rows, those vary as much in a bootstrap of a
    tiny cell as its score would in new samples."""
    if weights is None:
        return np.array([len(cell) - 1.0])
    total = weights.sum(axis=1)
    return np.asarray(total - np.square(weights).sum(axis=1) / total)


def site_means(values: Floats, site: Ints, n_sites: int = 0) -> Floats:
    """Return the mean of each site's rows, and 0 for a site without any."""
    sizes = np.bincount(site, minlength=n_sites)
    return np.asarray((group_sums(values, site, n_sites).T / np.maximum(sizes, 1)).T)


Estimator = Callable[[HeldOut], Estimate]
"""Gives the headline score of the predictions' task, with its interval."""


def refuse_options_of_events(question: Question) -> None:
    if question.horizon is not None or question.entry is not None or question.competing:
        raise UsageError("A time to event needs --event, the column that is 0 where censored.")


def count_values(target: pd.Series) -> pd.Series:
    """Return how many rows have each value, and refuse a target that has nothing to predict."""
    if target.isna().any() or (pd.api.types.is_numeric_dtype(target) and np.isinf(target).any()):
        raise DataError(
            f"The target '{target.name}' contains NaN or infinity. Leave those rows out."
        )
    sizes = target.value_counts().sort_index()
    sizes = sizes[sizes > 0]
    if len(sizes) < 2:
        raise DataError(
            f"The target '{target.name}' is constant (one class or value, "
            f"{quoted([*map(str, sizes.index)])}), so there is nothing to predict."
        )
    return sizes


def probability_bins(chance: Floats, n_bins: int) -> Ints:
    """Number bins of about equal size, two to ten of them. Equal chances share a bin."""
    n_bins = np.clip(n_bins, 2, _CALIBRATION_BINS)
    edges = np.quantile(chance, np.arange(1, n_bins) / n_bins)
    return np.unique(np.searchsorted(edges, chance), return_inverse=True)[1]
