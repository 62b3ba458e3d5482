"""The manual's commands and links work."""

import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bidsfibe.cli.main import main
from bidsfibe.cli.parser import parse
from bidsfibe.files import read_json
from bidsfibe.workflows.demo_study import PLANTED

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    words = (shlex.split(line, comments=True) for line in lines if line.startswith("bidsfibe "))
    return [command[1:] for command in words]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_lead_somewhere(page):
    for command in commands(page):
        assert "--config" in command or parse(command).level
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks(ROOT / "docs/python.md", "python")), names)
    assert names["result"].verdict["predicts"]


def test_the_demo_finds_what_it_planted_and_writes_the_listed_files(tmp_path):
    assert main(["--demo", str(tmp_path), "--nprocs", "1"]) == 0
    subprocess.run([ROOT / "deploy/check-outputs.sh", tmp_path / "out"], check=True)
    group = tmp_path / "out/group/main"
    for target, effects in PLANTED.items():
        results = read_json(group / target / "fibe/results.json")
        assert results["verdict"]["predicts"]
        assert results["selected"][0] in effects
    assert not read_json(group / "sex/fibe/results.json")["verdict"]["predicts"]


def test_the_commands_for_tables_run(tmp_path, monkeypatch):
    """On small files of the documented names, with the fewest folds and permutations."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    ids = pd.Index([f"sub-{row}" for row in range(40)], name="participant_id")
    features = pd.DataFrame(rng.normal(size=(40, 3)), ids, ["a", "b", "c"])
    features.to_csv("features.csv")
    score = 3 * features["b"] + rng.normal(size=40)
    people = {"score": score, "age": rng.uniform(20, 60, 40), "site": ["x", "y"] * 20}
    pd.DataFrame(people).to_csv("outcomes.csv")
    (features + 0.1).to_csv("new-features.csv")
    pd.DataFrame(people).to_csv("new-outcomes.csv")
    documented = [command for page in PAGES for command in commands(page)]
    chosen = [
        command for command in documented if {"features.csv", "new-features.csv"} & {*command}
    ]
    assert len(chosen) >= 3
    for command in chosen:
        quick = ["--folds", "2", "--cv", "2", "--permutations", "1", "--nprocs", "1"]
        assert main([*command, *quick]) == 0
        folder = Path("out/group") / parse(command).name
        assert all("b" in read_json(path)["selected"] for path in folder.rglob("results.json"))
