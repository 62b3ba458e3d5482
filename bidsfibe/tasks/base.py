"""What kind of outcome is predicted, and all that depends on the kind."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from bidsfibe.arrays import Bools, Floats, Ints
from bidsfibe.models.metrics import METRICS
from bidsfibe.results.records import SurvivalResults

_CALIBRATION_BINS = 10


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
class Task(ABC):
    """`y` is always one array, and `outputs` has one row a prediction."""

    classes: tuple[Any, ...] = ()
    """Of two, the positive one is last."""

    name: ClassVar[str]
    scores: ClassVar[dict[str, Score]]
    statistic: ClassVar[str]
    """The headline score, with its value by chance, and the least useful score and gain."""
    chance: ClassVar[float]
    useful_score: ClassVar[float]
    useful_gain: ClassVar[float] = 0.05
    default_loss: ClassVar[str]
    charts: ClassVar[tuple[str, ...]] = ()
    """The report's charts of its predictions, by name. A notebook draws the first."""
    is_additive: ClassVar[bool] = False
    """Whether y is a fit plus a residual, so that it can be standardised and residuals shuffled."""

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @property
    def positive_class(self) -> Any:
        return self.classes[1] if self.n_classes == 2 else None

    @property
    def statistic_label(self) -> str:
        return self.scores[self.statistic].label

    @abstractmethod
    def strata(self, y: np.ndarray) -> np.ndarray:
        """Return the codes that every fold should hold in the same proportions."""

    @abstractmethod
    def as_numbers(self, y: np.ndarray) -> Floats:
        """Return the columns that a linear fit to y would regress on, with shape (rows, k)."""

    @abstractmethod
    def observed_table(self, y: np.ndarray) -> pd.DataFrame: ...

    @abstractmethod
    def prediction_table(self, outputs: Floats, predicted: np.ndarray) -> pd.DataFrame: ...

    @abstractmethod
    def calibration(self, y: np.ndarray, outputs: Floats, n_rows: int) -> dict[str, Any]:
        """Compare held-out predictions of `n_rows` different rows with what was observed."""

    def cases(self, y: np.ndarray) -> Bools:
        """Mark the rows whose number limits what can be learnt: here, the smallest stratum."""
        strata = self.strata(y)
        present, sizes = np.unique(strata, return_counts=True)
        return strata == present[sizes.argmin()]

    def as_covariates(self, y: np.ndarray) -> Floats:
        """Like `as_numbers`, but each row's values depend on its own outcome alone."""
        return self.as_numbers(y)

    def fold_statistic(self, y: np.ndarray, outputs: Floats, fold: np.ndarray) -> float:
        """Score the predictions at the positions `fold`."""
        return float(METRICS[self.scores[self.statistic].metric].score(y[fold], outputs[fold]))

    def output_offset(self, y: np.ndarray, fitted: Callable[[], Floats]) -> float:
        """Return what to add to a model's outputs, given a function that predicts its rows."""
        return 0.0

    def check_test_rows(self, y: np.ndarray, fold: str) -> None:  # noqa: B027 (optional)
        """Refuse a fold that cannot be scored."""

    def risk_groups(self, y: Floats, outputs: Floats, split: Ints) -> SurvivalResults | None:
        return None

    def highest_plausible(self, intervals: dict[str, list[float] | None]) -> float | None:
        """Return the highest statistic that a model's intervals leave possible."""
        interval = intervals.get(self.statistic)
        return interval[1] if interval else None

    def effect_size(self, gain: Any) -> Any:
        """Put a gain in the statistic on a scale where errors shrink with the root of n."""
        return gain

    def prediction_margin(self, y: np.ndarray, outputs: Floats, n_rows: int) -> float | None:
        """Return half the width of a 95% prediction interval, where there is one."""
        return None


class Regression(Task):
    name = "regression"
    scores: ClassVar = {
        "mae": Score("mae", "Mean absolute error"),
        "mse": Score("mse", "Mean squared error"),
        "r2": Score("r2", "R²"),
        "pearson_r": Score("pearson", "Pearson r", by_fold=True, min_rows=3),
        "spearman_rho": Score("spearman", "Spearman ρ", by_fold=True, min_rows=3),
    }
    statistic, chance, useful_score = "r2", 0.0, 0.05
    default_loss = "mse"
    charts = ("predicted_observed",)
    is_additive = True

    def strata(self, y: np.ndarray) -> np.ndarray:
        return np.zeros(len(y), dtype=np.intp)

    def as_numbers(self, y: np.ndarray) -> Floats:
        return y[:, None]

    def observed_table(self, y: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"observed": y})

    def prediction_table(self, outputs: Floats, predicted: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"predicted": predicted})

    def calibration(self, y: np.ndarray, outputs: Floats, n_rows: int) -> dict[str, Any]:
        """Return the line of observed on predicted."""
        from scipy.stats import linregress

        if not np.ptp(outputs):
            return {"slope": None, "intercept": None}
        line = linregress(outputs[:, 0], y)
        return {"slope": line.slope, "intercept": line.intercept}

    def fold_statistic(self, y: np.ndarray, outputs: Floats, fold: np.ndarray) -> float:
        """Use the variance of all rows, which is less noisy than the fold's own."""
        return float(1 - METRICS["mse"].score(y[fold], outputs[fold]) / y.var())

    def highest_plausible(self, intervals: dict[str, list[float] | None]) -> float | None:
        """Allow r² too: a model that overfits or shrinks has a low R² even if it ranks well."""
        r2, r = super().highest_plausible(intervals), intervals.get("pearson_r")
        return max(r2, max(r[1], 0) ** 2) if r and r2 is not None else r2

    def effect_size(self, gain: Any) -> Any:
        return gain**0.5

    def prediction_margin(self, y: np.ndarray, outputs: Floats, n_rows: int) -> float | None:
        share = min(0.95 * (n_rows + 1) / n_rows, 1.0)
        return float(np.quantile(np.abs(outputs[:, 0] - y), share, method="higher"))


class Classification(Task):
    name = "classification"
    scores: ClassVar = {
        "accuracy": Score("accuracy", "Accuracy", of_labels=True),
        "balanced_accuracy": Score("balanced-accuracy", "Balanced accuracy", of_labels=True),
        "roc_auc": Score("auc", "AUC", by_fold=True),
        "precision": Score("precision", "Precision", of_labels=True),
        "recall": Score("recall", "Recall", of_labels=True),
        "f1": Score("f1", "F1", of_labels=True),
    }
    statistic, chance, useful_score = "roc_auc", 0.5, 0.6
    default_loss = "brier"
    charts = ("roc", "confusion", "calibration")

    def strata(self, y: np.ndarray) -> np.ndarray:
        return y

    def as_numbers(self, y: np.ndarray) -> Floats:
        return np.eye(self.n_classes)[y, int(self.n_classes == 2) :]

    def observed_table(self, y: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"observed": pd.Index(self.classes)[y]})

    def prediction_table(self, outputs: Floats, predicted: np.ndarray) -> pd.DataFrame:
        chances = {f"probability_{name}": outputs[:, at] for at, name in enumerate(self.classes)}
        return pd.DataFrame({"predicted": pd.Index(self.classes)[predicted], **chances})

    def calibration(self, y: np.ndarray, outputs: Floats, n_rows: int) -> dict[str, Any]:
        """Return the share observed in each bin of predicted probability."""
        if self.n_classes == 2:
            chance, happened = outputs[:, 1], y == 1
        else:
            chance, happened = outputs.max(axis=1), outputs.argmax(axis=1) == y
        bins = probability_bins(chance, n_rows // 10)
        n = np.bincount(bins)
        return {
            "predicted": np.bincount(bins, chance) / n,
            "observed": np.bincount(bins, happened) / n,
            "n": n,
        }


def probability_bins(chance: Floats, n_bins: int) -> Ints:
    """Number bins of about equal size, two to ten of them. Equal chances share a bin."""
    n_bins = np.clip(n_bins, 2, _CALIBRATION_BINS)
    edges = np.quantile(chance, np.arange(1, n_bins) / n_bins)
    return np.unique(np.searchsorted(edges, chance), return_inverse=True)[1]
