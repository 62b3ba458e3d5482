"""The TRIPOD+AI checklist (Collins et al. 2024), with the items that an analysis can answer."""

from collections.abc import Callable
from typing import NamedTuple

from bidsfibe.phrases import counted, listed
from bidsfibe.report import wording
from bidsfibe.report.tasks import view_of
from bidsfibe.results.store import Results, StudyResults


class ChecklistItem(NamedTuple):
    number: str
    topic: str
    answer: str = ""
    to_add: str = ""
    """What only the authors know."""


def checklist(study: StudyResults) -> list[ChecklistItem]:
    def each(say: Callable[[Results], str]) -> str:
        """Join the targets' answers, naming the targets where answers differ."""
        targets: dict[str, list[str]] = {}
        for results in study.targets:
            targets.setdefault(say(results), []).append(results.target)
        if len(targets) == 1:
            return wording.capital(next(iter(targets))) + "."
        return " ".join(f"{listed(names)}: {answer}." for answer, names in targets.items())

    first = study.targets[0].lead
    labels = listed(method.description.label for method in study.targets[0].methods)
    outcomes = "; ".join(view_of(results).outcome(results) for results in study.targets)
    balanced = study.targets[0].design.balance and any(one.task.classes for one in study.targets)
    sites = first.sites and counted(len(first.sites.scores), "site")
    groups = listed(dict.fromkeys(one.column for one in first.subgroups))
    items = [
        ("1, 2", "Title and abstract", "", "both, naming the population and the outcome"),
        ("3a–c", "Background", "", "the clinical context, intended use and known inequalities"),
        ("4", "Objectives", "Development, with internal evaluation on held-out participants.", ""),
        (
            "5a, 5b",
            "Data",
            study.dataset or "",
            "their source, why they were used, and their dates",
        ),
        ("6a", "Setting", f"{sites}." if sites else "", "the kind and location of the centres"),
        ("6b", "Eligibility", "Data lists who was left out, and why.", "the study's own criteria"),
        ("6c", "Treatments", "", "any that participants received"),
        ("7", "Data preparation", "Methods and Data, the same for everyone.", "image processing"),
        ("8a–c", "Outcome", f"{outcomes}.", "how, when and by whom it was assessed; blinding"),
        ("9a", "Choice of predictors", each(_candidates), ""),
        ("9b, 9c", "Predictors", "Defined in candidates.tsv.", "how and when scans were acquired"),
        ("10", "Sample size", each(_sample_size), "how that size was arrived at"),
        ("11", "Missing data", each(_missing), ""),
        ("12a", "Use of the data", each(_splits), ""),
        ("12b", "Handling of predictors", "See Methods; every step saw training rows only.", ""),
        ("12c", "Model building", f"{labels}; Methods gives the models and their tuning.", ""),
        ("12d", "Clusters", "Scores by site." if sites else "No site column was given.", ""),
        ("12e", "Measures of performance", each(_measures), ""),
        ("12f, 24", "Model updating", "None.", ""),
        ("12g", "Calculating predictions", "By each training set's own fitted pipeline.", ""),
        ("13", "Class imbalance", "Classes were weighted." if balanced else "No correction.", ""),
        (
            "14",
            "Fairness",
            f"Scores by {groups}." if groups else "",
            "which groups matter, and any steps taken for them",
        ),
        ("15", "Model output", each(lambda one: view_of(one).output), ""),
        ("16", "Training and evaluation data", "Both come from this one study.", ""),
        ("17", "Ethics", "", "the approval and consent"),
        ("18a–e", "Open science", "", "funding, conflicts, protocol, registration, data sharing"),
        ("18f", "Code", f"bidsfibe {study.version}; config.toml repeats the run.", ""),
        ("19", "Patient and public involvement", "", "any, or that there was none"),
        (
            "20a, 20b",
            "Participants",
            "Data has their flow and their characteristics.",
            "dates and treatments",
        ),
        ("20c", "Comparison with development data", "Not applicable: no external cohort.", ""),
        ("21", "Numbers analysed", each(_fold_sizes), ""),
        (
            "22",
            "Model specification",
            "Each method's model folder, for --apply; coefficients.tsv if it is linear.",
            "terms of use",
        ),
        ("23a", "Performance", each(_performance), ""),
        (
            "23b",
            "Differences between clusters",
            "See each method's scores by site." if sites else "Not examined.",
            "",
        ),
        ("25, 26", "Interpretation and limitations", "", "both; no external cohort was tested"),
        ("27a–c", "Usability", "", "how poor scans are handled, who would use it, next steps"),
    ]
    return [ChecklistItem(*item) for item in items]


def _candidates(results: Results) -> str:
    design = results.design
    screening = f"prescreened in each training set to at most {design.prescreen_size:,}"
    candidates = counted(results.n_features, "candidate")
    return f"{candidates}, {screening if design.prescreen else 'without prescreening'}"


def _sample_size(results: Results) -> str:
    text = counted(results.n_participants, "participant")
    needed = results.verdict.people_needed
    return f"{text}; about {needed:,} would settle the question" if needed else text


def _missing(results: Results) -> str:
    if not results.missing:
        return "no candidate had missing values"
    return f"{counted(len(results.missing), 'candidate')} imputed by the training mean"


def _splits(results: Results) -> str:
    design = results.design
    if design.holdout:
        return f"{wording.percent(design.holdout)} held out for evaluation"
    folds = (
        "one site left out at a time" if design.folds == "site" else f"{design.folds} outer folds"
    )
    return f"nested cross-validation, with {folds}"


def _measures(results: Results) -> str:
    labels = [score.label for score in results.task.scores.values()]
    if results.lead.diagnostic:
        labels += ["sensitivity", "specificity", "predictive values", "Brier score", "net benefit"]
    return listed([*labels, "calibration"])


def _fold_sizes(results: Results) -> str:
    method = results.lead
    tested = sorted({fold.n_test for fold in method.folds})
    sizes = f"{tested[0]:,}" + f" to {tested[-1]:,}" * (len(tested) > 1)
    return f"{counted(results.n_rows, 'scan')}, of which {sizes} in each test fold"


def _performance(results: Results) -> str:
    method = results.lead
    score = f"{results.task.statistic_label} {wording.number(method.score)}"
    return f"{score} (95% interval {wording.span(method.interval)}) by {method.description.label}"
