"""Sensitivity, specificity, predictive values, the Brier score and the decision curve."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from scipy.special import betaincinv

from bidsfibe.arrays import Bools, Floats, Ints
from bidsfibe.evaluation.inference.intervals import Scored, score
from bidsfibe.results.records import DecisionCurve, DiagnosticAccuracy, Estimate
from bidsfibe.tasks.base import Classification, Score

_CURVE_THRESHOLDS = np.arange(1, 100) / 100


class _BrierOnly(Classification):
    scores: ClassVar = {"brier": Score("brier", "Brier score")}
    statistic = "brier"


def decision_threshold(y: np.ndarray, balanced: bool) -> float:
    """Return the share of positives that a model was trained on, after any class weights.

    For calibrated probabilities this maximises sensitivity plus specificity (Youden's index),
    without the noise of searching for that maximum.
    """
    return 0.5 if balanced else float(np.mean(y == 1))


def diagnostic_accuracy(
    scored: Scored, threshold: Floats | float, units: Ints, seed: int
) -> DiagnosticAccuracy:
    """`units` is each row's participant or family; `threshold` may differ between predictions."""
    held_out = replace(scored.held_out, task=_BrierOnly(scored.held_out.task.classes))
    brier = score(held_out, units, seed, scored.n_train, scored.probes)
    positive, probability = held_out.observed == 1, held_out.outputs[:, 1]
    called, prevalence, units = (
        probability > threshold,
        float(positive.mean()),
        units[held_out.rows],
    )
    return DiagnosticAccuracy(
        threshold=float(np.mean(threshold)),
        prevalence=prevalence,
        sensitivity=_share(called[positive], units[positive]),
        specificity=_share(~called[~positive], units[~positive]),
        ppv=_share(positive[called], units[called]),
        npv=_share(~positive[~called], units[~called]),
        brier=Estimate(brier.statistic, brier.intervals()["brier"]),
        brier_by_chance=prevalence * (1 - prevalence),
        decision_curve=_decision_curve(positive, probability),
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
