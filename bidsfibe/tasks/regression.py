"""A quantity, such as age or a test score."""

from typing import Any, ClassVar

import numpy as np

from bidsfibe.arrays import Floats, Ints
from bidsfibe.models.metrics import METRICS
from bidsfibe.tasks.base import Estimator, GapTrend, HeldOut, Score, Task, site_means


class Regression(Task):
    name = family = "regression"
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

    def check_gaps(self, target: str) -> None:
        pass

    def measured_values(self, y: np.ndarray) -> Floats:
        return y

    def exchangeable(self, y: np.ndarray, explained: Floats) -> np.ndarray:
        """Move the residuals (Freedman and Lane)."""
        return y - explained[:, 0]

    def within_sites(self, y: np.ndarray, site: Ints) -> np.ndarray:
        """Leave each site as much of its difference as chance would give.

        Were its mean exact, a row would follow from the others, and models would fit the noise.
        """
        means = site_means(y, site)[site]
        chance = (y - means).std() / np.sqrt(np.bincount(site)[site])
        left = np.clip(means - y.mean(), -chance, chance)
        return y - means + left - left.mean() + y.mean()

    def offset_and_scale(self, y: np.ndarray) -> tuple[float, float]:
        # Every job comes here, and on few rows `mean` and `std` are mostly overhead.
        offset = float(y.sum()) / len(y)
        return offset, (float(np.square(y - offset).sum()) / len(y)) ** 0.5 or 1.0

    def sections(self, held_out: HeldOut, units: Ints, estimate: Estimator) -> dict[str, Any]:
        """Return the line of observed on predicted."""
        from scipy.stats import linregress

        if not np.ptp(held_out.outputs):
            return {"calibration": {"slope": None, "intercept": None}}
        line = linregress(held_out.outputs[:, 0], held_out.observed)
        return {"calibration": {"slope": line.slope, "intercept": line.intercept}}

    def fold_statistic(self, y: np.ndarray, outputs: Floats, fold: np.ndarray) -> float:
        """Use the variance of all rows, which is less noisy than the fold's own."""
        return float(1 - METRICS["mse"].score(y[fold], outputs[fold]) / y.var())

    def highest_plausible(self, intervals: dict[str, list[float] | None]) -> float | None:
        """Allow r² too: a model that overfits or shrinks has a low R² even if it ranks well."""
        r2, r = super().highest_plausible(intervals), intervals.get("pearson_r")
        return max(r2, max(r[1], 0) ** 2) if r and r2 is not None else r2

    def effect_size(self, gain: Any) -> Any:
        return gain**0.5

    def prediction_margin(self, held_out: HeldOut) -> float:
        share = min(0.95 * (held_out.n_rows + 1) / held_out.n_rows, 1.0)
        errors = np.abs(held_out.outputs[:, 0] - held_out.observed)
        return float(np.quantile(errors, share, method="higher"))

    def gap_trend(self, held_out: HeldOut, site: np.ndarray | None) -> GapTrend:
        return GapTrend.fit(held_out, site)
