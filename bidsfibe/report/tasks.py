"""How each kind of outcome is put into words and charts. A new task adds one class here."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

from bidsfibe.phrases import counted, listed
from bidsfibe.report import wording
from bidsfibe.report.charts import prediction, survival
from bidsfibe.report.charts.prediction import ScoredPredictions
from bidsfibe.report.charts.xy import XYChart
from bidsfibe.report.labels import class_names_of, positive_name, short_outcome
from bidsfibe.results.store import MethodResults, Results


class TaskView(ABC):
    meaning: ClassVar[str]
    """What the headline score means, for a reader who has not met it."""
    other_scores: ClassVar[str]
    """What the other scores mean."""
    output: ClassVar[str]
    """What the model gives for a new person."""
    site_score: ClassVar[str]
    """The score that compares sites, whose ranges of outcomes differ."""
    within_site_score: ClassVar[str]
    """A score that a site's mean outcome cannot raise."""
    charts: ClassVar[dict[str, Callable[[ScoredPredictions], XYChart]]]
    """By file name. The first is the one that a notebook draws."""

    @abstractmethod
    def definition(self, results: Results, cite: Callable[[str], str]) -> str:
        """Return the methods text on how the scores were computed."""

    @abstractmethod
    def outcome(self, results: Results) -> str:
        """Return a phrase that names what was predicted."""

    @abstractmethod
    def how_well(self, results: Results, method: MethodResults) -> str:
        """Return sentences that give a defined score in the outcome's own terms."""

    @abstractmethod
    def directions(self, results: Results) -> tuple[str, str] | None:
        """Return what a negative and a positive direction of a feature mean."""

    def correlate(self, results: Results) -> str:
        """Return what a feature with a positive r rises with."""
        return positive_name(results) or results.outcome


class RegressionView(TaskView):
    meaning = (
        "R² is the share of the differences between people that predictions explain: 1 is perfect, "
        "and 0 or less is no better than guessing the average."
    )
    other_scores = (
        "The mean absolute error is the average miss, in the outcome's units. Pearson r and "
        "Spearman ρ are correlations of predicted with observed values."
    )
    output = "a predicted value with a 95% prediction interval"
    site_score, within_site_score = "mae", "pearson_r"
    charts: ClassVar = {"predicted_observed": prediction.scatter}

    def definition(self, results: Results, cite: Callable[[str], str]) -> str:
        return (
            "R² is 1 − SSE/SST over all held-out predictions; "
            "correlations were averaged over folds."
        )

    def outcome(self, results: Results) -> str:
        return results.outcome + (f" (in {results.unit})" if results.unit else "")

    def how_well(self, results: Results, method: MethodResults) -> str:
        guessing = dummy.performance.get("mae") if (dummy := results.baseline("dummy")) else None
        error, rival = wording.amounts(method.performance["mae"], guessing)
        unit = f" {results.unit}" if results.unit else ""
        text = f"In held-out people, whom the model had not seen, it was off by {error}{unit}"
        text += f" on average, against {rival} by guessing." if guessing else " on average."
        score = method.score or 0
        share = wording.percent(score) if score >= 0.005 else "none"
        return f"{text} It explains {share} of the differences between people (R²)."

    def directions(self, results: Results) -> tuple[str, str]:
        name = short_outcome(results)
        name = name if len(name) <= 24 else "outcome"
        return f"Lower with higher {name}", f"Higher with higher {name}"


class ClassificationView(TaskView):
    meaning = (
        "AUC is how often the model tells two people of different groups apart the right way "
        "round: 1 is always, and 0.5 is a coin toss."
    )
    other_scores = (
        "The others count predictions of the most probable class: accuracy is the share that is "
        "right, and balanced accuracy its mean over the classes; recall is the share of a class "
        "that is found, precision the share of those found that belong, and F1 combines the two."
    )
    output = "the probability of each class, and a predicted class"
    site_score = within_site_score = "roc_auc"
    charts: ClassVar = {
        "roc": prediction.roc,
        "confusion": prediction.confusion,
        "calibration": prediction.calibration,
    }

    def definition(self, results: Results, cite: Callable[[str], str]) -> str:
        return "The area under the ROC curve (AUC) was averaged over folds."

    def outcome(self, results: Results) -> str:
        table = results.lead.predictions
        counts = table["observed"][~table.index.duplicated()].astype(str).value_counts()
        groups = [
            name.removeprefix(f"{results.target} = ")
            + f" (n = {counts.get(code, 0):,})" * bool(counts.sum() == results.n_rows)
            for code, name in class_names_of(results).items()
        ]
        if len(groups) == 2:
            return f"{results.outcome}: {groups[1]} or {groups[0]}"
        kinds = listed(groups) if len(groups) <= 6 else f"{len(groups)} classes"
        return f"{results.outcome}: one of {kinds}"

    def how_well(self, results: Results, method: MethodResults) -> str:
        pair = "one held-out person of each group"
        if results.task.n_classes > 2:
            pair = "one held-out person of a group and one outside it"
        return (
            f"Given {pair}, whom it had not seen, the model told which was which "
            f"{100 * (method.score or 0):.0f} times in 100 (the AUC), against 50 by guessing."
        )

    def directions(self, results: Results) -> tuple[str, str] | None:
        # With more than two classes, a feature has no single direction.
        positive = positive_name(results)
        return None if positive is None else (f"Lower in {positive}", f"Higher in {positive}")


class SurvivalView(TaskView):
    meaning = (
        "The C-index is how often, of two people, the one with the higher predicted risk has the "
        "event first: 1 is always, and 0.5 is a coin toss."
    )
    other_scores = ""
    output = "a risk score, and the probability of the event by the horizon"
    site_score = within_site_score = "c_index"
    charts: ClassVar = {"kaplan_meier": survival.kaplan_meier, "calibration": survival.calibration}

    def definition(self, results: Results, cite: Callable[[str], str]) -> str:
        horizon = survival.duration(results.lead.calibration["horizon"], results.unit)
        return (
            "The searches and baselines used ridge-penalised Cox proportional hazards "
            f"models ({cite('Cox 1972')}), with Efron's rule for ties. Harrell's C-index "
            f"({cite('Harrell et al. 1982')}) was averaged over folds. The probability of the "
            f"event by {horizon} used Breslow's baseline hazard of the training rows, and was "
            "compared with Kaplan-Meier estimates. Censoring was taken to be uninformative."
        )

    def outcome(self, results: Results) -> str:
        followed = results.lead.survival
        assert followed
        time = results.target + (f", in {results.unit}" if results.unit else "")
        events = counted(followed.n_events, "event")
        return f"the time ({time}) until the event in {followed.event}, with {events}"

    def how_well(self, results: Results, method: MethodResults) -> str:
        return (
            "Given two held-out people, whom it had not seen, the model told who would have the "
            f"event first {100 * (method.score or 0):.0f} times in 100 (the C-index), against 50 "
            "by guessing."
        )

    def directions(self, results: Results) -> tuple[str, str]:
        return "Lower with higher risk", "Higher with higher risk"

    def correlate(self, results: Results) -> str:
        return "the risk of an earlier event"


VIEWS: dict[str, TaskView] = {
    "regression": RegressionView(),
    "classification": ClassificationView(),
    "survival": SurvivalView(),
}


def view_of(results: Results) -> TaskView:
    return VIEWS[results.task.name]
