"""Mistakes that no option warns of must not give a finding."""

import numpy as np
import pandas as pd
import pytest

from bidsfibe import FIBE, evaluate
from bidsfibe.cli.main import main
from bidsfibe.errors import DataError
from bidsfibe.files import read_json
from bidsfibe.results.store import Results


def cohort(seed, n=120):
    rng = np.random.default_rng(seed)
    ids = pd.Index([f"sub-{row:03}" for row in range(n)], name="participant_id")
    table = pd.DataFrame(rng.normal(10, 1, (n, 8)), ids).add_prefix("roi")
    return table.assign(score=table["roi0"] + rng.normal(size=n)).round(3)


def run(folder, table, name, *options):
    table.to_csv(folder / f"{name}.csv")
    files = [folder, folder / "out", "group", "--features-table", folder / f"{name}.csv"]
    quick = ["--method", "fvs", "--model", "ridge", "--cv", 2, "--folds", 2]
    quick = ["--nprocs", 1, *([] if "--apply" in options else quick)]
    assert main(list(map(str, [*files, *quick, "--name", name, *options]))) == 0
    return folder / "out/group" / name


def test_a_site_column_that_no_option_names_still_keeps_scanners_from_predicting(tmp_path):
    table, second = cohort(0), np.arange(120) % 2
    ill = np.random.default_rng(1).random(120) < 0.15 + 0.7 * second
    table = table.assign(roi3=table["roi3"] + 3 * second, Site=second + 1, diagnosis=ill * 1)
    results = Results.load(run(tmp_path, table, "main", "--target", "diagnosis") / "diagnosis")
    assert results.lead.score < 0.6 and not results.verdict.outcome.is_finding
    assert results.lead.sites.site_alone.predicts


def test_later_scans_of_the_training_people_are_not_scored_but_namesakes_are(tmp_path):
    table = cohort(0)
    model = (
        run(tmp_path, table, "main", "--target", "score", "--permutations", 0) / "score/fvs/model"
    )
    later = table + np.random.default_rng(2).normal(0.1, 0.1, table.shape)
    for name, new, expected in (("later", later, 0), ("namesakes", cohort(1), 120)):
        folder = run(tmp_path, new, name, "--apply", model)
        assert read_json(folder / "score/fvs/results.json")["n_scored"] == expected


def test_python_refuses_a_missing_value_code():
    table = cohort(0)
    y = table.pop("score").mask(np.arange(120) < 6, -999)
    with pytest.raises(DataError, match="'score', -999 lies far"):
        evaluate(FIBE(), table, y)
