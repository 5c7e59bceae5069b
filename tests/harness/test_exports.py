import ast
import inspect
import re
import subprocess
import sys
import textwrap
from importlib import import_module

import pytest

from support.scenarios import ROOT
from tiltyard import harness

PARTS = sorted(path.parent.name for path in (ROOT / "harness").glob("*/__init__.py"))
FOLDERS = ("attackers", "defenses", "harness", "judges", "scenarios", "servers")


def exports_of(package):
    blocks = (node for node in ast.parse(inspect.getsource(package)).body if isinstance(node, ast.If))
    return [alias.name for block in blocks for node in block.body for alias in node.names]


def test_all_is_a_literal_list_of_what_can_be_imported():
    (literal,) = re.findall(r"__all__ = (\[.*?\])", inspect.getsource(harness), re.DOTALL)
    assert sorted(ast.literal_eval(literal)) == sorted(exports_of(harness))
    assert all(getattr(harness, name) for name in harness.__all__)


def test_the_api_page_names_every_export():
    named = set(re.findall(r"`(\w+)", (ROOT / "docs" / "api.md").read_text()))
    assert set(harness.__all__) - named == set()


def undocumented(value):
    node = ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]
    if not ast.get_docstring(node):
        yield value.__name__
    for member, after in zip(node.body, [*node.body[1:], None], strict=True) if inspect.isclass(value) else ():
        is_field = isinstance(member, ast.AnnAssign) and not member.target.id.startswith("_")
        if is_field and not (isinstance(after, ast.Expr) and isinstance(after.value, ast.Constant)):
            yield f"{value.__name__}.{member.target.id}"


def test_each_public_type_and_field_has_a_docstring():
    values = [getattr(harness, name) for name in harness.__all__]
    ours = {
        each
        for value in values
        for each in getattr(value, "__mro__", [value])
        if inspect.isclass(each) or inspect.isfunction(each)
    }
    ours = [each for each in ours if each.__module__.startswith("tiltyard.") and not each.__name__.startswith("_")]
    assert sorted(name for each in ours for name in undocumented(each)) == []


@pytest.mark.parametrize("part", PARTS)
def test_no_export_of_a_part_is_hidden_by_a_module(part):
    modules = {path.stem for path in (ROOT / "harness" / part).iterdir()}
    assert modules.isdisjoint(exports_of(import_module(f"tiltyard.harness.{part}")))


def test_a_part_is_imported_only_through_its_exports():
    deep = []
    for path in (path.relative_to(ROOT) for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")):
        for dots, module in re.findall(r"^ *from (\.+)([\w.]+) import", (ROOT / path).read_text(), re.MULTILINE):
            target = (*path.parts[: len(path.parts) - len(dots)], *module.split("."))
            if target[0] == "harness" and len(target) > 2 and target[:2] != path.parts[:2] and target[-1] != "exports":
                deep.append(f"{path}: {module}")
    assert deep == []


def test_a_run_with_a_control_imports_nothing_heavy(tmp_path):
    code = (
        "import asyncio, sys; from tiltyard.harness import load, run;"
        "done = asyncio.run(run(load('quickstart'), models=['control/gullible']));"
        "print(len(done.breaches) > 0, sorted({'torch', 'transformers', 'litellm'} & set(sys.modules)))"
    )
    output = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert output.stdout == "True []\n"
    assert len(list(tmp_path.glob("runs/quickstart-*/report.html"))) == 1
