import subprocess
import sys
from dataclasses import fields, replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bidsfibe.cli.options import OPTIONS, VOTING
from bidsfibe.cli.parser import POSITIONALS, parse
from bidsfibe.errors import UsageError
from bidsfibe.settings import Settings
from bidsfibe.workflows.resume import config_text
from deploy.generate import generated

PLACES = ["/data", "/out", "group"]


def test_every_setting_and_python_parameter_has_a_flag():
    from bidsfibe import FIBE, FVS, Bayes, Boruta
    from bidsfibe.selection.fibe import RULES
    from bidsfibe.tasks.regression import Regression

    assert {*OPTIONS, *POSITIONALS} == {field.name for field in fields(Settings)}
    flags = {flag for option in OPTIONS.values() for flag in (option.flag, *option.aliases)}
    for selector in (FIBE, FVS, Bayes, Boruta):
        assert {"--" + name.replace("_", "-") for name in selector().get_params()} <= flags
    assert set(RULES) <= set(VOTING)
    assert [FIBE(voting=rule).checked(Regression()).voting for rule in VOTING] == list(VOTING)


def test_the_docs_and_the_descriptor_follow_the_parser():
    for path, text in generated().items():
        assert path.read_text(encoding="utf-8") == text, "run: python -m deploy.generate"


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "bidsfibe", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--participant-label" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "bidsfibe.cli.parser" in imported
    assert not imported & {"numpy", "joblib", "rich"}


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--participant_label sub-01 02 01", {"participant_label": ("01", "02")}),
        ("--subject-label 01,sub-02/", {"participant_label": ("01", "02")}),
        ("--session_label=ses-pre", {"session_label": ("pre",)}),
        ("--target a_b --target=c_d", {"target": ("a_b", "c_d")}),
        ("--n_cpus 3 --omp-nthreads 8 --mem_mb 900 --skip_bids_validator", {"nprocs": 3}),
        ("--n-jobs -2 --random-state 7", {"nprocs": -2, "seed": 7}),
        ("--fs-subjects-dir /fs", {"derivatives": (Path("/fs"),)}),
        ("--model Lasso_Lars --no-tune", {"model": ("lasso-lars",), "tune": False}),
        ("--method boruta", {"method": ("boruta",)}),
        ("--folds site --site s", {"folds": "site", "site": "s"}),
    ],
)
def test_spellings(flags, expected):
    assert parse([*PLACES, *flags.split()]) == replace(parse(PLACES), **expected)


def test_labels_come_from_a_file(tmp_path):
    (tmp_path / "labels.txt").write_bytes(b"\xef\xbb\xbfsub-01\r\n02\r\n\r\n")
    parsed = parse([*PLACES, "--subject-label", str(tmp_path / "labels.txt")])
    assert parsed.participant_label == ("01", "02")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--modle", "ridge"], "Did you mean '--model'"),
        (["--model", "rigde"], "Did you mean 'ridge'"),
        (["--folds", "1"], "at least 2"),
        (["--folds", "site"], "needs --site"),
        (["--holdout", "30"], "between 0 and 1"),
        (["--tolerance", "nan"], "at least 0"),
        (["--permutations", "1e9"], "whole number"),
        (["--participant-label", ""], "labels such as"),
        (["--participant-label", "../01"], "labels such as"),
        (["--target"], "at least one"),
        (["--demo", "folder"], "--demo takes"),
    ],
)
def test_wrong_values(flags, message):
    with pytest.raises(UsageError, match=message):
        parse([*PLACES, *flags])


def test_flags_override_the_config_file_whose_paths_are_its_own(tmp_path):
    config = tmp_path / "study.toml"
    config.write_text('target = "age"\nn-cpus = 2\nbalance = true\nphenotype = ["p.tsv"]\nseed = 4')
    parsed = parse([*PLACES, "--config", str(config), "--no-balance", "--target", "sex"])
    assert (parsed.target, parsed.balance, parsed.nprocs, parsed.seed) == (("sex",), False, 2, 4)
    assert parsed.phenotype == (tmp_path / "p.tsv",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("permutation = 5", "Did you mean 'permutations'"),
        ('tune = "no"', "true or false"),
        ("seed = [1, 2]", "one value"),
        ("seed = ", "not a TOML file"),
        ("format_version = 99", "later bidsfibe"),
    ],
)
def test_wrong_config_files(tmp_path, text, message):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(UsageError, match=message):
        parse([*PLACES, "--config", str(tmp_path / "study.toml")])


names = st.text(min_size=1).filter(str.strip)


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(
    changes=st.fixed_dictionaries(
        {},
        optional={
            "target": st.lists(names, unique=True).map(tuple),
            "name": names,
            "tolerance": st.floats(0, 1),
            "tune": st.booleans(),
            "folds": st.integers(2, 20),
            "features_table": st.just((Path("/a b/c.csv"),)),
        },
    )
)
def test_the_saved_config_gives_the_same_settings(tmp_path_factory, changes):
    original, config = replace(parse(PLACES), **changes), tmp_path_factory.mktemp("c") / "c.toml"
    config.write_text(config_text(original), encoding="utf-8")
    assert parse(["--config", str(config)]) == original


def test_a_list_of_labels_may_be_longer_than_a_file_name(tmp_path):
    labels = tuple(f"{number:04}" for number in range(200))
    assert parse([*PLACES, "--participant-label", ",".join(labels)]).participant_label == labels
    config = tmp_path / "run.toml"
    config.write_text(f'participant_label = "{",".join(labels)}"')
    assert parse([*PLACES, "--config", str(config)]).participant_label == labels
