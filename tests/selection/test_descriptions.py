from pkgutil import resolve_name

import pandas as pd
import pytest
from sklearn.feature_selection import SelectKBest

from bidsfibe import FIBE, FVS
from bidsfibe.selection import METHODS
from bidsfibe.selection.base import as_selector
from bidsfibe.selection.descriptions import describe_selector
from bidsfibe.selection.fibe import VOTING
from bidsfibe.tasks.target import encode_target

_, TASK = encode_target(pd.Series(range(30), dtype=float), None, None)


def paragraph(selector):
    return describe_selector(selector, TASK)["paragraph"]


@pytest.mark.parametrize("method", METHODS)
def test_every_method_cites_the_reference_that_it_lists(method):
    described = describe_selector(resolve_name(METHODS[method])(), TASK)
    [reference] = described["references"]
    assert reference.split()[0] in described["paragraph"]
    assert described["summary"] and described["suffices"] == (method != "bayes")


def test_every_voting_rule_has_its_own_words():
    paragraphs = {paragraph(FIBE(voting=voting)) for voting in VOTING}
    assert len(paragraphs) == len(VOTING)
    assert not any("was kept ." in text for text in paragraphs)


def test_a_paragraph_follows_the_parameters():
    selector = FVS(model=["ridge", "lasso"], cv=3, tune=False, stop="paper", max_features=None)
    assert paragraph(selector) == (
        "Forward variable selection (FVS; Dang et al. 2023) added the best candidate at each step, "
        "judged in 3-fold cross-validation. It stopped after 10 steps without "
        "improvement, and kept the best subset."
    )
    assert describe_selector(selector, TASK)["setup"] == (
        f"the loss was the {selector.loss(TASK).label} of the best, on all features, of the "
        "models ridge and lasso."
    )


@pytest.mark.parametrize("method", METHODS)
def test_a_paragraph_is_the_same_for_every_task(method):
    selector = resolve_name(METHODS[method])()
    _, classes = encode_target(pd.Series(["a", "b"] * 15), None, None)
    assert describe_selector(selector, classes)["paragraph"] == paragraph(selector)


def test_another_librarys_selector_is_named():
    assert paragraph(as_selector(SelectKBest())) == (
        "Features were selected by SelectKBest, and given to a ridge model."
    )
