"""The methods text says what ran, and nothing else."""

import pytest

from bidsfibe.report.methods import describe_methods
from bidsfibe.report.saved import load_study
from bidsfibe.selection.voting import RULES
from tests.report.saved_results import region, save_result, save_study, verdict

INSULA = {region("desikan", "L", "insula", "thickness"): 0.5}


def methods(folder, **changes):
    save_result(folder, INSULA, **changes)
    save_study(folder)
    return describe_methods(load_study(folder)).as_markdown()


def test_plain_run_cites_only_what_it_used(tmp_path):
    text = methods(tmp_path)
    for said in (
        "5 outer folds",
        "within 5%",
        "Desikan RS",
        "no claim of statistical significance",
    ):
        assert said in text
    for unsaid in ("ComBat", "Boruta", "FVS", "Freedman", "regressed", "published", " ,", "None"):
        assert unsaid not in text


def test_design_choices_are_told(tmp_path):
    text = methods(
        tmp_path,
        method="fvs",
        design={"holdout": 0.3, "site": "centre", "confounds": ["tiv"], "prescreen": "univariate"},
        permutation={"n": 999, "scheme": "shuffled, keeping covariates (Freedman-Lane)"},
        verdict=verdict(True, basis="permutation"),
    )
    for said in (
        "30% of the sample",
        "over centre with ComBat",
        "of intracranial volume were then",
    ):
        assert said in text
    for said in ("at most 1,000", "999 times", "Freedman D, Lane D", "Dang T", "p ≤ 0.05"):
        assert said in text
    assert "FIBE" not in text and "no claim" not in text


def test_each_task_has_its_own_loss_and_models(tmp_path):
    save_result(tmp_path, INSULA, "sex", "boruta", ["F", "M"], models=["logistic"])
    text = methods(tmp_path, method="boruta")
    assert "the ridge model for regression, and the logistic model for classification" in text


@pytest.mark.parametrize("voting", [*RULES, "two-stage-union", "two-stage-weighted", "best-fold"])
def test_every_vote_has_words(tmp_path, voting):
    assert "list" in methods(tmp_path, parameters={"voting": voting}).split("was kept")[1][:110]
