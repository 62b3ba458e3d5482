"""Default FIBE, from the files as they are, against an independent prototype on another split."""

from dataclasses import replace

import pytest

from bidsfibe import FIBE
from bidsfibe.settings import Settings
from bidsfibe.study.load import load_study
from tests.evaluation.helpers import evaluate
from tests.study.studies import analyses

AOMIC = "derivatives/fs_stats/*type-a"
STUDIES = {
    "hcp-brainnetome": (["ROI*.csv"], "Meta_test.csv", ["*"]),
    "nc-abide1": (["stats/*.tsv"], "Phenotypic_V1_0b_preprocessed1.csv", ["*"]),
    "aomic-piop2": ([f"{AOMIC}parc_*", f"{AOMIC}seg_measure-volume*"], "participants.tsv", ["*"]),
    "afq-als": (["nodes.csv"], "subjects.csv", ["*_seg?_fa", "*_seg?_md"]),
}


@pytest.mark.realdata
@pytest.mark.parametrize(
    ("study", "target", "reference", "noise"),
    [
        ("hcp-brainnetome", "AgeTag", 0.157, 0.01),
        ("hcp-brainnetome", "Gender", 0.946, 0.01),
        ("nc-abide1", "AGE_AT_SCAN", 0.685, 0.01),
        ("nc-abide1", "DX_GROUP", 0.626, 0.01),
        ("aomic-piop2", "sex", 0.872, 0.05),
        ("afq-als", "class", 0.778, 0.1),
    ],
)
def test_default_fibe_reaches_the_reference_score(data, tmp_path, study, target, reference, noise):
    patterns, phenotype, include = STUDIES[study]
    settings = Settings(
        tmp_path,
        tmp_path,
        features_table=tuple(
            path for glob in patterns for path in sorted((data / study).glob(glob))
        ),
        phenotype=(data / study / phenotype,),
        target=(target,),
    )
    loaded = load_study(settings)
    totals = [one.name for one in loaded.measures.features if one.atlas == "global"]
    [question] = analyses(loaded, replace(settings, include=(*include, *totals)))
    # One split moves the score by as much as the tightest tolerance, so three are averaged there.
    selector, repeats = FIBE(positive_class=question.positive_class), 3 if noise == 0.01 else 1
    # As an array, since the reference also had the whole-brain totals as candidates.
    run = evaluate(selector, question.X.to_numpy(), question.y, repeats=repeats)
    assert run.performance[run.statistic] == pytest.approx(reference, abs=noise)
