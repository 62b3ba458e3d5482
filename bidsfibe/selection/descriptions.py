"""What a paper's methods section says about a selector, from templates/methods.toml."""

from functools import partial
from numbers import Integral
from typing import Any, TypedDict

from bidsfibe.notes import note
from bidsfibe.selection import METHODS
from bidsfibe.selection.base import AdaptedSelector, PlainEstimator, Selector
from bidsfibe.selection.fvs import CHANCE_GAIN
from bidsfibe.selection.posterior.claims import FALSE_SHARE, MAX_DOUBT
from bidsfibe.tasks.base import Task


class Description(TypedDict, total=False):
    """The fields of the results' `MethodDescription`."""

    label: str
    paragraph: str
    references: list[str]
    suffices: bool
    summary: str
    setup: str


def describe_selector(selector: Selector, task: Task) -> Description:
    method, label = selector.method, selector.label
    if isinstance(selector, AdaptedSelector):
        return Description(label=label, paragraph=_text("adapted_selector_paragraph", label=label))
    if isinstance(selector, PlainEstimator):
        paragraph = _text("plain_estimator_paragraph", label=label)
        return Description(label=label, paragraph=paragraph, suffices=False)
    if method not in METHODS:
        return Description(label=label, paragraph=_text("own_selector_paragraph", label=label))
    models, cv = selector.models(task), selector.cv
    text = partial(
        _text,
        selector=selector,
        models=models,
        names=[model.name for model in models],
        folds=f"{cv}-fold" if isinstance(cv, Integral) else type(cv).__name__,
        loss=selector.loss(task).label,
        chance_gain=CHANCE_GAIN,
    )
    return Description(
        label=label,
        paragraph=text(f"{method}_paragraph"),
        setup=text(f"{method}_setup"),
        references=[_text(f"{method}_reference")],
        suffices=not selector.confirms,
        summary=_text(f"{method}_summary"),
    )


def describe_confirmation(beyond_head_size: bool) -> Description:
    return Description(
        label=_text("confirmation_label"),
        paragraph=_text(
            "confirmation_paragraph",
            certainty=1 - MAX_DOUBT,
            false_share=FALSE_SHARE,
            beyond_head_size=beyond_head_size,
        ),
        references=[_text("bayes_reference"), _text("confirmation_reference")],
        suffices=False,
    )


def _text(kind: str, **values: Any) -> str:
    return str(note(kind, **values))
