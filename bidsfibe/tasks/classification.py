"""Classes, such as a diagnosis, and the accuracy of a test between two of them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from bidsfibe.arrays import Bools, Floats, Ints
from bidsfibe.errors import DataError
from bidsfibe.phrases import shortened
from bidsfibe.scoring.kernels.estimators import class_probabilities, logistic_layer
from bidsfibe.scoring.kernels.final_model import with_log_odds
from bidsfibe.settings import Question
from bidsfibe.tables.cells import category_key
from bidsfibe.tables.column import Column, as_text
from bidsfibe.tasks.base import (
    Estimate,
    Estimator,
    HeldOut,
    LinearFit,
    Score,
    Task,
    count_values,
    probability_bins,
)

_CONTROL = re.compile(
    r"^(0|n|-)$|\b(controls?|ctrl|ctl|con|hc|hv|cn|nc|nl|cu|tdc?|healthy|normal|(neuro)?typical(ly)?"
    r"|unaffected|neg(ative)?|absent|sham|placebo|kontrolle|gesund|no|non\w*|not|without|un(impair|expos|treat)ed)\b"
)
_CURVE_THRESHOLDS = np.arange(1, 100) / 100
_SCALING_STEPS = 30
# Keeps the odds finite where the training rows separate the classes.
_LEAST_UNEXPLAINED = 0.02


@dataclass(frozen=True)
class DecisionCurve:
    """Net benefit at each probability above which one would act. Treating nobody gives 0."""

    thresholds: list[float]
    model: list[float]
    treat_all: list[float]


@dataclass(frozen=True)
class DiagnosticAccuracy:
    """Of a target with two classes, from held-out probabilities."""

    threshold: float
    """The mean over rows, each of which has that of its training rows and site."""
    prevalence: float
    """The share of positives among the scored rows, which `ppv` and `npv` hold for."""
    sensitivity: Estimate
    specificity: Estimate
    ppv: Estimate
    npv: Estimate
    brier: Estimate
    brier_by_chance: float
    """Of predicting the prevalence for everyone."""
    decision_curve: DecisionCurve


class Classification(Task):
    name = family = "classification"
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
    effect = "cohens_d"
    has_link = True
    charts = ("roc", "confusion", "calibration")

    @property
    def positive_class(self) -> Any:
        return self.classes[1] if self.n_classes == 2 else None

    def agrees(self, option: str, value: Any, labels: Mapping[str, str] | None = None) -> bool:
        if option != "positive_class" or self.n_classes != 2:
            return False
        return bool(find_class(value, self.classes, labels or {}) == self.positive_class)

    def read(self, option: str, column: Column) -> Any:
        return column.labels

    def fitted(self, table: pd.DataFrame, question: Question, labels: Mapping[str, str]) -> Self:
        sizes = count_values(table.iloc[:, 0])
        classes = sizes.index.tolist()
        if len(classes) == 2:
            positive = _positive_class(sizes, question.positive_class, labels)
            classes.sort(key=lambda name: name == positive)
        return replace(self, classes=tuple(classes))

    def encode(self, table: pd.DataFrame) -> Floats:
        """Number the classes, by any spelling. One that the task lacks is unknown."""
        codes, found = pd.factorize(table.iloc[:, 0])
        names = as_text(self.classes).tolist()
        known = [find_class(text, names, {}) for text in as_text(found)]
        return np.array([np.nan if one is None else names.index(one) for one in (*known, None)])[
            codes
        ]

    def as_known(self, y: Floats) -> np.ndarray:
        return y.astype(np.intp)

    def check_strata(self, sizes: pd.Series, least: int, target: str, unit: str) -> None:
        small = [f"'{self.classes[at]}' has {size}" for at, size in sizes[sizes < least].items()]
        if small:
            raise DataError(
                f"Each class of '{target}' needs at least {least} {unit}s, one for every fold, but "
                f"{shortened(small)}. Merge such classes, or set them to n/a to leave them out. "
                "For a score, use --task regression."
            )

    def strata(self, y: np.ndarray) -> np.ndarray:
        return y

    def as_numbers(self, y: np.ndarray) -> Floats:
        return np.eye(self.n_classes)[y, int(self.n_classes == 2) :]

    @property
    def number_names(self) -> tuple[Any, ...]:
        return self.classes if self.n_classes > 2 else ()

    def as_plain(self, y: np.ndarray) -> np.ndarray:
        return y

    def originals(self, y: np.ndarray) -> list[tuple[np.ndarray, bool]]:
        return [(y, False)]

    def groups(self, y: np.ndarray, target: str, labels: Mapping[str, str]) -> pd.Series:
        names = [f"{target}: {labels.get(str(name)) or name}" for name in self.classes]
        codes = np.nan_to_num(y, nan=-1).astype(int)
        return pd.Series(pd.Categorical.from_codes(codes, pd.Index(names)))

    def outcome_groups(self, y: np.ndarray) -> dict[str, Bools]:
        return {str(name): y == code for code, name in enumerate(self.classes)}

    def linear_estimator(self, fit: LinearFit, y: np.ndarray, balance: bool) -> Any:
        """Turn least squares on class indicators into log odds, as discriminant analysis does."""
        coef, intercept, error = fit
        if len(error) == 1:  # Of two classes, only the second has an indicator.
            coef, intercept = np.column_stack([-coef, coef]), np.append(1 - intercept, intercept)
            error = np.repeat(error, 2)
        present, counts = np.unique(y, return_counts=True)
        shares = counts / len(y)
        unexplained = np.clip(error[present] / (shares * (1 - shares)), _LEAST_UNEXPLAINED, 1)
        slopes = 1 / (shares * unexplained)
        midpoints = shares + (1 - shares) * (1 - unexplained) / 2
        log_prior = 0 if balance else np.log(shares)
        layer = logistic_layer(
            (slopes * coef[:, present]).T, slopes * (intercept[present] - midpoints) + log_prior
        )
        layer.classes_ = present
        return layer

    def residuals(self, y: np.ndarray, outputs: Floats) -> tuple[Floats, Floats]:
        chances = class_probabilities(outputs)
        residuals = (y[:, None] == np.unique(y)) - chances
        return residuals[:, -outputs.shape[1] :], (chances * (1 - chances))[:, -outputs.shape[1] :]

    def site_intercepts(self, y: np.ndarray, outputs: Floats, site: Ints, n_sites: int) -> Floats:
        """Leave out the common intercept, which would undo class weights."""
        observed = np.eye(self.n_classes)[y]
        common = _log_odds_to_add(observed, outputs, np.zeros_like(site), 1)
        return _log_odds_to_add(observed, with_log_odds(outputs, common), site, n_sites)

    def predicted(self, outputs: Floats) -> np.ndarray:
        return outputs.argmax(axis=1)

    def certain_outputs(self, predicted: np.ndarray) -> Floats:
        return np.eye(self.n_classes)[predicted]

    def threshold(self, y: np.ndarray, balanced: bool) -> float | None:
        """Return the share of positives that a model was trained on, after any class weights.

        For calibrated probabilities this maximises sensitivity plus specificity (Youden's index),
        without the noise of searching for that maximum.
        """
        if self.n_classes != 2:
            return None
        return 0.5 if balanced else float(np.mean(y == 1))

    def observed_table(self, y: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"observed": pd.Index(self.classes)[y]})

    def prediction_table(self, outputs: Floats, predicted: np.ndarray) -> pd.DataFrame:
        chances = {f"probability_{name}": outputs[:, at] for at, name in enumerate(self.classes)}
        return pd.DataFrame({"predicted": pd.Index(self.classes)[predicted], **chances})

    @property
    def label_columns(self) -> list[str]:
        return ["observed", "predicted"]

    def sections(self, held_out: HeldOut, units: Ints, estimate: Estimator) -> dict[str, Any]:
        y, outputs, n_rows = held_out.observed, held_out.outputs, held_out.n_rows
        if self.n_classes > 2:
            is_right = outputs.argmax(axis=1) == y
            return {"calibration": _calibration(outputs.max(axis=1), is_right, n_rows)}
        brier = estimate(replace(held_out, task=_BrierOnly(self.classes)))
        return {
            "calibration": _calibration(outputs[:, 1], y == 1, n_rows),
            "diagnostic": _accuracy(held_out, units[held_out.rows], brier),
        }


class _BrierOnly(Classification):
    scores: ClassVar = {"brier": Score("brier", "Brier score")}
    statistic = "brier"


def find_class(name: Any, classes: Sequence[Any], labels: Mapping[str, str]) -> Any:
    """Find a class by any spelling of it or by its label. Return None if there is none."""
    wanted = category_key(str(name))
    exact = [one for one in classes if one == name]
    return next(iter(exact or [one for one in classes if wanted in _keys(one, labels)]), None)


def control_class(classes: Sequence[Any], labels: Mapping[str, str]) -> Any:
    """Return the first class that is named like a control, or None."""
    return next((one for one in classes if any(map(_CONTROL.search, _keys(one, labels)))), None)


def _positive_class(sizes: pd.Series, asked: tuple[Any, ...], labels: Mapping[str, str]) -> Any:
    """Take the class asked for, else the one not named like a control, else the rarer."""
    classes = sizes.index.tolist()
    # In a run of several targets, the class that was asked for may be another target's.
    for value in asked:
        if (found := find_class(value, classes, labels)) is not None:
            return found
    is_control = [any(map(_CONTROL.search, _keys(name, labels))) for name in classes]
    return classes[min((1, 0), key=lambda at: (is_control[at], sizes.iloc[at]))]


def _keys(name: Any, labels: Mapping[str, str]) -> list[str]:
    return [category_key(text) for text in (str(name), labels.get(str(name))) if text]


def _log_odds_to_add(observed: Floats, outputs: Floats, site: Ints, n_sites: int) -> Floats:
    """Match each site's counts of classes, as if one more of each had been just as expected."""
    member, added = 1.0 * (site == np.arange(n_sites)[:, None]), np.zeros((n_sites, 1))
    counts = member @ observed
    for _ in range(_SCALING_STEPS):
        expected = member @ with_log_odds(outputs, added[site])
        added = np.log((counts + 1) / (expected * np.exp(-added) + 1))
    return added


def _calibration(chance: Floats, happened: Bools, n_rows: int) -> dict[str, Any]:
    """Return the share observed in each bin of predicted probability."""
    bins = probability_bins(chance, n_rows // 10)
    n = np.bincount(bins)
    return {
        "predicted": np.bincount(bins, chance) / n,
        "observed": np.bincount(bins, happened) / n,
        "n": n,
    }


def _accuracy(held_out: HeldOut, units: Ints, brier: Estimate) -> DiagnosticAccuracy:
    positive, called = held_out.observed == 1, held_out.predicted == 1
    prevalence = float(positive.mean())
    # Models of formats 1 and 2 predict the likelier class.
    threshold = 0.5 if held_out.threshold is None else held_out.threshold
    return DiagnosticAccuracy(
        threshold=float(np.mean(threshold)),
        prevalence=prevalence,
        sensitivity=_share(called[positive], units[positive]),
        specificity=_share(~called[~positive], units[~positive]),
        ppv=_share(positive[called], units[called]),
        npv=_share(~positive[~called], units[~called]),
        brier=brier,
        brier_by_chance=prevalence * (1 - prevalence),
        decision_curve=_decision_curve(positive, held_out.outputs[:, 1]),
    )


def _share(hits: Bools, units: Ints) -> Estimate:
    """Clopper and Pearson's interval. A unit's rows count as one, however many repeats it has."""
    if not hits.size:
        return Estimate(None, None)
    n = len(units) ** 2 / (np.bincount(units) ** 2).sum()
    share = float(hits.mean())
    low = betaincinv(n * share, n * (1 - share) + 1, 0.025) if share > 0 else 0
    high = betaincinv(n * share + 1, n * (1 - share), 0.975) if share < 1 else 1
    return Estimate(share, [float(low), float(high)])


def _decision_curve(positive: Bools, probability: Floats) -> DecisionCurve:
    """Net benefit (Vickers and Elkin 2006): true positives less odds times false ones."""
    odds, prevalence = _CURVE_THRESHOLDS / (1 - _CURVE_THRESHOLDS), positive.mean()
    true, false = (
        (len(part) - np.searchsorted(np.sort(part), _CURVE_THRESHOLDS)) / len(positive)
        for part in (probability[positive], probability[~positive])
    )
    return DecisionCurve(
        thresholds=_CURVE_THRESHOLDS.tolist(),
        model=(true - odds * false).tolist(),
        treat_all=(prevalence - odds * (1 - prevalence)).tolist(),
    )
