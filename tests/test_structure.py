"""The rules of docs/contributing.md that a search can check."""

import ast
import re
import tomllib
from collections import Counter
from dataclasses import fields
from pathlib import Path

import pytest

from bidsfibe.cli.options import OPTIONS
from bidsfibe.notes import TEMPLATES
from bidsfibe.settings import Question

PACKAGE = TEMPLATES.parent
MODULES = sorted(PACKAGE.rglob("*.py"))
TREES = {path.relative_to(PACKAGE).as_posix(): ast.parse(path.read_text()) for path in MODULES}


def test_the_package_is_small_enough_to_hold():
    assert len(MODULES) <= 250
    assert max(Counter(path.parent for path in MODULES).values()) <= 20


def test_only_tasks_models_and_kernels_ask_what_kind_of_task_they_have():
    kinds = re.compile(
        r"task\.(n_classes|classes|name|family)\b|Regression|Classification|Survival\b"
        r"|'(regression|classification|survival)'"
    )
    asking = [
        (name, node.lineno)
        for name, tree in TREES.items()
        if not name.startswith(("tasks/", "models/", "scoring/kernels/"))
        for node in ast.walk(tree)
        if isinstance(node, ast.If | ast.IfExp) and kinds.search(ast.unparse(node.test))
    ]
    assert not asking


@pytest.mark.parametrize("option", [one.name for one in fields(Question)])
def test_a_design_option_is_a_field_of_the_question_and_a_row_of_the_option_table(option):
    assert option in OPTIONS


def test_the_question_is_the_only_class_that_holds_the_design():
    design = {"where", "adapt_on", "change_of", "keep", "contrast", "event", "horizon"}
    holders = [
        node.name
        for tree in TREES.values()
        for node in ast.walk(tree)
        if isinstance(node, ast.ClassDef)
        if len(design & {one.target.id for one in node.body if isinstance(one, ast.AnnAssign)}) > 2
    ]
    assert holders == ["Question"]


def test_no_method_stands_in_for_its_target():
    files = [*MODULES, *(PACKAGE / "report/templates").rglob("*.*")]
    assert not [path for path in files if "methods[0]" in path.read_text()]


def test_every_kind_of_note_has_one_template():
    kinds = [kind for path in TEMPLATES.glob("*.toml") for kind in tomllib.loads(path.read_text())]
    used = {
        node.args[0].value
        for tree in TREES.values()
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "note"
        if isinstance(node.args[0], ast.Constant)
    }
    assert len(kinds) == len(set(kinds)) and used <= set(kinds)


def test_tests_and_benchmarks_do_not_import_each_other():
    root = Path(__file__).parents[1]
    for folder, other in (("tests", "benchmarks"), ("benchmarks", "tests")):
        for path in (root / folder).rglob("*.py"):
            assert not re.search(rf"(?m)^\s*(from|import) {other}\b", path.read_text()), path
