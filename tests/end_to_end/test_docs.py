"""The manual's commands, examples and links work."""

import doctest
import inspect
import re
import runpy
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bidsfibe
from bidsfibe.cli.main import main
from bidsfibe.cli.parser import parse
from bidsfibe.files import read_json, read_tsv
from bidsfibe.selection.base import Selector
from bidsfibe.workflows.demo import PLANTED, study_files
from deploy.api_page import documented_methods, entries, sections
from simulations.saved_results import words

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GUIDE = ROOT / "docs/guide.md"
PUBLIC = {name: getattr(bidsfibe, name) for name in bidsfibe.__all__}
SHORT_SEARCH = ["--permutations", "0", "--cv", "2", "--max-features", "5"]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(script):
    lines = script.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("bidsfibe ")]


def quickly(command, *more):
    """Shorten a command's searches. One that has none refuses their options."""
    if "--apply" in command or command[-2:] == ["--method", "bayes"]:
        return [*command, "--nprocs", "1"]
    return [*command, "--nprocs", "1", *SHORT_SEARCH, *more]


def documented(thing, heading):
    found = entries(sections(thing).get(heading, ""))
    return {name.lstrip("*") for names, _, _ in found for name in names.split(", ")}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_lead_somewhere(page):
    for command in commands("".join(blocks(page, "sh"))):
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


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_has_its_parameters_and_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    thing = PUBLIC[name]
    is_selector = inspect.isclass(thing) and issubclass(thing, Selector)
    called = [*documented_methods(thing).values(), *[thing] * (is_selector or name.islower())]
    for one in called:
        own, taken = documented(one, "Parameters"), set(inspect.signature(one).parameters)
        shared = documented(Selector, "Parameters") if inspect.isclass(one) else {"self"}
        assert own <= taken <= own | shared
    assert name.islower() or documented(thing, "Attributes")

    names = {"np": np, "pd": pd, **PUBLIC}
    example = doctest.DocTestParser().get_doctest(thing.__doc__, names, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


def test_the_demo_finds_what_it_planted_and_writes_the_listed_files(tmp_path):
    assert main(["--demo", str(tmp_path), "--nprocs", "1"]) == 0
    subprocess.run([ROOT / "deploy/check-outputs.sh", tmp_path / "out"], check=True)
    group = tmp_path / "out/group/main"
    for target, effects in PLANTED.items():
        results = read_json(group / target / "fibe/results.json")
        assert results["verdict"]["predicts"]
        assert results["selected"][0] in effects
    assert not read_json(group / "sex/fibe/results.json")["verdict"]["predicts"]
    for target in PLANTED:
        files = [*(group / target).rglob("*.*"), *(group / "figures" / target).rglob("*.*")]
        assert len(files) <= 45
    assert not re.search(r"[a-z]\.[A-Z][a-z]", words((group / "report.html").read_text("utf-8")))


@pytest.fixture
def practice(tmp_path, monkeypatch):
    """The guide's folder of tables. Reports have their own tests, and take most of the time."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("bidsfibe.report.build.write_report", lambda folder, *_: folder)
    runpy.run_path(str(ROOT / "docs/example_tables.py"), run_name="__main__")
    Path("columns.tsv").write_text(*blocks(GUIDE, "tsv"))
    return tmp_path / "out/group"


def test_the_guides_commands_say_what_it_quotes_and_find_what_was_planted(practice, capsys):
    for name, text in study_files(n_participants=30):
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        Path("data", name).write_text(text)
    examples = re.findall(
        r"```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?", GUIDE.read_text(), re.DOTALL
    )
    for script, quoted in examples:
        for command in commands(script.replace(" /data /out ", " data data-out ")):
            if "--demo" not in command:
                assert main(quickly(command)) == 0, command
        log = " ".join(capsys.readouterr().err.split())
        assert [line for line in quoted.splitlines() if line.removesuffix("...") not in log] == []

    leading = {
        **dict.fromkeys(["main/memory", "adds/memory"], "Lhippo"),
        **dict.fromkeys(["change/memory", "conversion/months"], "L_entorhinal_thickavg"),
    }
    for target, feature in leading.items():
        assert feature in read_tsv(practice / target / "confirmed.tsv")["feature"].tolist()
    assert "Lhippo" not in (practice / "change/memory/confirmed.tsv").read_text()
    [contrast] = read_json(practice / "brain-age/age/bayes/results.json")["contrasts"]
    assert 0 < contrast["interval"][0] < contrast["difference"] < 5
    assert not undocumented_keys(practice)


def undocumented_keys(folder):
    """Return the keys and columns of the results that docs/outputs.md does not name."""
    keys = {key for path in folder.glob("*/*/**/*.json") for key in read_json(path)}
    for name in ("confirmed", "candidates", "predictions"):
        keys |= {key for path in folder.rglob(f"{name}.tsv") for key in read_tsv(path)}
    text = "".join((ROOT / "docs" / page).read_text() for page in ("outputs.md", "survival.md"))
    named = set(re.findall(r"`(\w+)[`.]", text))
    return {key for key in keys - named if not key.startswith("probability_")}


def test_the_other_pages_commands_for_those_tables_run(practice):
    script = "".join(block for page in PAGES if page != GUIDE for block in blocks(page, "sh"))
    chosen = [command for command in commands(script) if "features.csv" in command]
    assert chosen
    for command in chosen:
        assert main(quickly(command, "--folds", "2", "--max-features", "1")) == 0
        assert list((practice / parse(command).name).glob("memory/*/results.json"))
