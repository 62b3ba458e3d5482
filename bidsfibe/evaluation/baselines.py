"""What the methods are compared with, on the same folds. The report shows whichever apply."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from bidsfibe.data.data import CANDIDATES, NOT_IMAGING, AnalysisData, Role
from bidsfibe.data.encoding import encode_table
from bidsfibe.evaluation.cross_validation import Change, CrossValidation, Trial
from bidsfibe.evaluation.inference.intervals import Scored
from bidsfibe.parallel.plan import Plan
from bidsfibe.results.records import Gain
from bidsfibe.selection.base import Selector
from bidsfibe.selection.bayes import Bayes
from bidsfibe.selection.search import Selection

T = TypeVar("T")


@dataclass(frozen=True)
class Baseline:
    name: str
    label: str
    description: str
    change: Change
    """Gives the data that it predicts from."""
    needs: tuple[Role, ...] = CANDIDATES
    """It runs where some column has one of these roles."""
    is_lead: bool = False
    """It is the lead model on all of those columns, and else ridge."""
    is_added_to: bool = False
    """A method's gain is what its features add to these columns, not how far it beats them."""

    def applies(self, data: AnalysisData) -> bool:
        return bool(np.isin(data.roles, self.needs).any())

    def repeats_clinical(self, data: AnalysisData) -> bool:
        """Say whether it has just the clinical baseline's columns, and so its results."""
        is_alike = self.is_added_to and self is not CLINICAL
        return is_alike and np.array_equal(self.change(data).roles, CLINICAL.change(data).roles)

    def run(self, cv: CrossValidation, like: Selector) -> Plan[Trial]:
        cv = cv.on(self.change)
        return cv.run(lead_model(like)) if self.is_lead else cv.without_selection(like)


class PairedScores(NamedTuple):
    """A model with the selected features, and its rival without them."""

    model: Scored
    baseline: Scored

    @property
    def gain(self) -> Gain:
        return self.model.gain_over(self.baseline)


def lead_model(like: Selector) -> Selector:
    return Bayes(balance=like.balance, random_state=like.random_state)


def _only(*roles: Role) -> Change:
    return partial(_with_roles, roles)


def _with_roles(roles: tuple[Role, ...], data: AnalysisData) -> AnalysisData:
    return data.only(*roles)


def _unchanged(data: AnalysisData) -> AnalysisData:
    return data


def _site_only(data: AnalysisData) -> AnalysisData:
    assert data.site is not None
    table = encode_table(data.site.codes[:, None] == np.arange(len(data.site.names)))
    return replace(data, table=table, roles=np.full(len(table.names), Role.CLINICAL), site=None)


_COVARIATES = (Role.KEPT, Role.CONFOUND, Role.COVARIATE)

DUMMY = Baseline("dummy", "Guessing", "a model that ignores the features", _only())
CLINICAL = Baseline(
    "clinical",
    "Clinical alone",
    "the lead model on the clinical, kept and confound columns alone",
    _only(*NOT_IMAGING),
    NOT_IMAGING,
    is_lead=True,
    is_added_to=True,
)
SITE_ALONE = Baseline("site", "Site alone", "a ridge model on the site alone", _site_only)
ALL_FEATURES = Baseline("all_features", "All features", "a ridge model on all features", _unchanged)
BASELINES = (
    ALL_FEATURES,
    Baseline(
        "imaging",
        "Imaging alone",
        "the lead model on all imaging features alone",
        _only(Role.IMAGING),
        NOT_IMAGING,
        is_lead=True,
    ),
    CLINICAL,
    Baseline(
        "covariates",
        "Whole-brain measures",
        "the lead model on head size and whole-brain measures alone",
        _only(*_COVARIATES),
        _COVARIATES,
        is_lead=True,
        is_added_to=True,
    ),
    DUMMY,
)


def run_baselines(cv: CrossValidation, like: Selector) -> Plan[dict[Baseline, Trial]]:
    baselines = [baseline for baseline in BASELINES if baseline.applies(cv.load())]
    return _for_each(baselines, cv.load(), lambda one: one.run(cv, like))


def gains_over(
    baselines: dict[Baseline, Trial], cv: CrossValidation, selector: Selector, trial: Trial
) -> Plan[dict[str, Gain]]:
    pairs = yield from _for_each(
        [*baselines],
        cv.load(),
        lambda one: paired_with(cv, selector, trial, one, baselines[one].scored),
    )
    return {one.name: pair.gain for one, pair in pairs.items()}


def _for_each(
    baselines: list[Baseline], data: AnalysisData, plan: Callable[[Baseline], Plan[T]]
) -> Plan[dict[Baseline, T]]:
    """Run each baseline's plan. One that repeats the clinical baseline shares its result."""
    distinct = [one for one in baselines if not one.repeats_clinical(data)]
    done = dict(zip(distinct, (yield [*map(plan, distinct)]), strict=True))
    return {one: done.get(one) or done[CLINICAL] for one in baselines}


def all_features_gain(
    cv: CrossValidation, like: Selector, baselines: dict[Baseline, Trial]
) -> Plan[Gain | None]:
    """Return what all features add to the clinical columns, which a short list may miss."""
    if CLINICAL not in baselines:
        return None
    everything, rival = baselines[ALL_FEATURES].selections, baselines[CLINICAL].scored
    return (yield from add_to(cv, like.with_model("ridge"), everything, CLINICAL, rival)).gain


def paired_with(
    cv: CrossValidation, selector: Selector, trial: Trial, baseline: Baseline, rival: Scored
) -> Plan[PairedScores]:
    if not baseline.is_added_to:
        return PairedScores(trial.scored, rival)
    return (yield from add_to(cv, selector, trial.selections, baseline, rival))


def add_to(
    cv: CrossValidation,
    selector: Selector,
    selections: list[Selection],
    baseline: Baseline,
    rival: Scored,
) -> Plan[PairedScores]:
    """Add the selected features to a baseline's columns, which alone have the score `rival`."""
    data, cv = cv.load(), replace(cv, statistic_only=True)
    as_lead = all(model.is_covered_by_direct_test for made in selections for model in made.models)
    if as_lead:  # A straight line would leave the curve of age to any feature that follows it.
        selector = lead_model(selector)
        models = selector.models(data.task)
        selections = [Selection(made.model_features, models) for made in selections]
    both = yield from cv.refit_beside(baseline.change, selector, selections)
    if not as_lead or baseline.change(data).names(Role.CLINICAL):
        # Without the features, this model differs from the baseline's and may be the better one.
        without = [Selection([], made.models) for made in selections]
        own = yield from cv.refit_beside(baseline.change, selector, without)
        rival = max(rival, own.scored, key=lambda scored: scored.statistic)
    return PairedScores(both.scored, rival)
