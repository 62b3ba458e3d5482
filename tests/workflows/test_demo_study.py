import re

import pandas as pd
import pytest

from bidsfibe import Bayes
from bidsfibe.errors import OutputError
from bidsfibe.extract.tables import read_participant_tables
from bidsfibe.workflows.demo import PLANTED, write_study
from simulations.cases_tables import write
from tests.extract.helpers import run


def test_the_planted_effects_are_the_strongest_and_are_confirmed(tmp_path):
    bids_dir, output_dir = tmp_path / "bids", tmp_path / "out"
    write_study(bids_dir, output_dir)
    assert run(bids_dir, output_dir) == []
    write_study(bids_dir, output_dir)  # its own folders

    values = read_participant_tables(output_dir).values.droplevel("session_id")
    values = values.filter(regex="^(?!global)")
    unrepeated = values.filter(regex="^(?!.*_seg|desikan.*volume)")
    people = pd.read_csv(bids_dir / "participants.tsv", sep="\t", index_col=0)
    people["diagnosis"] = people["diagnosis"] == "patient"
    for target, effects in PLANTED.items():
        r = unrepeated.corrwith(people[target])
        assert set(r.abs().nlargest(len(effects)).index) == set(effects)
        assert all(r[name] * size > 0 for name, size in effects.items())
        selected = Bayes().fit(values, people[target]).selected_
        confirmed = {re.sub(r"_seg\d", "", name) for name in selected}
        assert confirmed >= set(effects) and len(confirmed) <= len(effects) + 1


@pytest.mark.parametrize("name", ["bids/participants.tsv", "out/notes.txt", "bids"])
def test_another_folder_is_never_overwritten(tmp_path, name):
    mine = write(tmp_path / name, "mine")
    with pytest.raises(OutputError, match="not the demo's own"):
        write_study(tmp_path / "bids", tmp_path / "out")
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [mine]
