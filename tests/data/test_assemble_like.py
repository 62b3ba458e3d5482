from types import SimpleNamespace

import numpy as np
import pytest

from bidsfibe import TrainedModel
from bidsfibe.data.assemble import assemble
from bidsfibe.data.checks import refuse_unlike_training
from bidsfibe.errors import DataError
from bidsfibe.features import Feature
from bidsfibe.saved_model.training_cohort import TrainingCohort
from bidsfibe.study.load import load_study
from bidsfibe.study.sources import StudyColumns
from bidsfibe.tasks.classification import Classification
from bidsfibe.tasks.regression import Regression
from tests.study import studies
from tests.study.studies import N, as_frame, features, people

INSULA = Feature("desikan_L_insula_area", "freesurfer", "desikan", "L", "insula", "area", "mm²")
TABLE = features(names=["a", "lh_insula_area"])


def cohort(
    folder, wanted, table=None, confounds=(), site=None, target="age", levels=None, units=None
):
    """Assemble a study for a model that needs these columns."""
    told, levels = (
        studies.settings(folder, [TABLE], None if table is None else [table]),
        levels or {},
    )
    like = SimpleNamespace(
        task=Classification(("ALS",)) if target in levels else Regression(),
        features=wanted,
        levels=levels,
        confounds=list(confounds),
        sites=levels.get(site, []),
        site=site,
        change=None,
        target=target,
        identifying_columns=[],
    )
    data = assemble(
        StudyColumns(load_study(told), told), target, TrainedModel.question(like, told), like
    )
    faults = TrainingCohort({}, units=units or {}).other_stated_units(data, target)
    refuse_unlike_training([f"'{name}' {fault}" for name, fault in faults.items()], "")
    return data


def test_features_are_found_by_meaning(tmp_path):
    found = cohort(
        tmp_path,
        [Feature("Sex", "clinical"), INSULA, Feature("A", "table")],
        levels={"Sex": ["F", "M"]},
    )
    assert set(found.X.names) == {"Sex", INSULA.name, "A"}
    assert as_frame(found.X)[INSULA.name].tolist() == TABLE["lh_insula_area"].tolist()
    assert found.y.tolist() == people()["age"].tolist()


def test_categories_take_the_models_spelling(tmp_path):
    table = people(dx=["als", "ctrl", None] * 10, centre=[None] + ["pitt"] * (N - 1))
    table["sex"] = table["sex"].map({"M": "male", "F": "female"})
    found = cohort(
        tmp_path,
        [INSULA],
        table,
        ["sex"],
        "Centre",
        "dx",
        levels={"dx": ["ALS"], "Centre": ["PITT"], "sex": ["F", "M"]},
    )
    assert set(as_frame(found.confounds)["sex"]) == {"M", "F"}
    assert set(found.site.names) == {"PITT"}
    assert found.observed.value_counts(dropna=False).tolist() == [10, 10, 9]
    assert np.array_equal(found.y == 0, found.observed == "als")
    assert found.left_out.index.tolist() == ["sub-001"]


def test_outcomes_may_be_absent(tmp_path):
    assert cohort(tmp_path, [INSULA], target="iq").observed is None


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        (Feature("z", "table"), "lacks 1 .*'z'"),
        (Feature("iq", "clinical"), "needs the columns 'iq'"),
        (INSULA, "insula_area' is in mm², not cm²"),
    ],
)
def test_what_does_not_fit_is_refused_by_name(tmp_path, feature, message):
    with pytest.raises(DataError, match=message):
        cohort(tmp_path, [feature], units={INSULA.name: "cm²"})


def test_a_covariate_is_read_as_the_kind_that_the_model_knows(tmp_path):
    table = people(hand=[1.0, 2.0] * 15)
    coded = cohort(tmp_path, [INSULA], table, ["hand"], levels={"hand": ["1", "2"]})
    assert set(as_frame(coded.confounds)["hand"]) == {"1", "2"}
    assert set(cohort(tmp_path, [INSULA], table, ["hand"]).confounds.values[:, 0]) == {1, 2}
