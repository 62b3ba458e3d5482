"""The methods text and the checklist say what ran, and nothing else."""

import re

from bidsfibe.report.methods import checklist, describe_methods
from bidsfibe.results.records import MethodDescription, RankedModel
from bidsfibe.results.store import StudyResults
from simulations.saved_results import method_results, region, shuffles, target_results

INSULA = {region("desikan", "L", "insula", "thickness"): 0.5}


def methods(*targets):
    return describe_methods(StudyResults(list(targets))).as_markdown()


def test_plain_run_cites_only_what_it_used():
    text = methods(target_results(method_results(INSULA)))
    for said in ("5 outer folds", "FIBE searched.", "- Ref.", "Desikan RS", "tested directly"):
        assert said in text
    unsaid = ["ComBat", "FVS", "Freedman", "regressed", "published", " ,", "None", "segment"]
    assert [word for word in [*unsaid, "left out", "missing", "confirmed"] if word in text] == []


def test_design_choices_are_told():
    tract = {region("tracts", "L", f"Arcuate{part}", "fa"): 0.3 for part in ("", "_seg1", "_seg2")}
    method = method_results(
        tract,
        "fvs",
        design={"folds": "site", "site": "centre", "confounds": ["tiv"], "prescreen": "univariate"},
        search={"model_ranking": [RankedModel("lasso", 0.4), RankedModel("ridge", 0.5)]},
        **shuffles(199, of_residuals=True),
    )
    about = {
        "n_participants_found": 45,
        "left_out": {"age < 18": 3, "no outcome": 2},
        "missing": {"a": 0.1},
    }
    about["notes"] = ["In IQ, -9999 was a code for missing. For missing ones, give --x.", "Odd."]
    about["statements"] = {"missing": ["In IQ, -9999 was a code for missing."]}
    about["dropped_counts"] = {"constant": 2}
    text = methods(target_results(method, confirmed={}, **about))
    said = [
        *("one site at a time", "harmonised with ComBat"),
        *(
            "of intracranial volume were then",
            "at most 1,000",
            "199 shuffles",
            "Freedman D, Lane D",
        ),
        *("every score beside it is held out", "FVS chose the lasso model for age"),
        *(
            "Of 45 participants",
            r"3 were left out (age \< 18), then 2 (no outcome).",
            "at most 10.0%",
        ),
        *(
            "each whole tract and over each of 2 segments",
            "Features were confirmed.",
            "-9999 was a code",
            "did not include 2 columns (constant).",
            "fractional anisotropy (FA) of white-matter tracts",
        ),
    ]
    assert [phrase for phrase in said if phrase not in text] == []
    assert "FIBE" not in text and "no claim" not in text and "--x" not in text and "Odd" not in text


def test_a_sentence_names_its_targets_only_where_they_differ():
    def target(name, folds, loss):
        description = MethodDescription("Own", "It searched.", setup=f"the loss was {loss}.")
        method = method_results(INSULA, "own", description=description, design={"folds": folds})
        return target_results(method, target=name)

    text = methods(target("a", 5, "MSE"), target("b", 3, "Brier"), target("c", 5, "MSE"))
    assert "It searched. For a and c, the loss was MSE. For b, the loss was Brier." in text
    assert re.search(
        r"For a and c, performance [^.]* 5 outer [^.]*\. For b, performance [^.]* 3 outer [^.]*\. "
        r"Features were standardised\. All",
        text,
    )


def test_the_checklist_covers_all_27_items_and_fills_in_ours():
    items = checklist(StudyResults([target_results(method_results(INSULA))]))
    numbers = {int(number) for item in items for number in re.findall(r"\d+", item.number)}
    answers = {item.number: item.answer for item in items}
    assert numbers == set(range(1, 28)) and all(item.answer or item.to_add for item in items)
    assert answers["23a"] == "R² 0.71 (95% interval 0.62 to 0.83) by FIBE."
    assert answers["10"] == "40 participants." and not answers["17"]
