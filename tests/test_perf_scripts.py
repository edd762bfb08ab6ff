"""The scripts in perf/ are too slow to run here, but they must keep up with the names that they use."""

import ast
from importlib import import_module
from importlib.util import find_spec

import pytest

from tests.helpers import ROOT


@pytest.mark.parametrize("script", sorted((ROOT / "perf").glob("*.py")), ids=lambda script: script.name)
def test_what_a_script_imports_from_the_project_exists(script):
    for node in ast.walk(ast.parse(script.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] in ("reread", "perf", "tests"):
            module = import_module(node.module)
            for each in node.names:
                assert hasattr(module, each.name) or find_spec(f"{node.module}.{each.name}")
